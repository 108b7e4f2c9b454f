//! Seeded mixes of faults. For a long run:
//!
//! `SAFEOPS_SOAK_SEEDS=0..100 cargo test --test protect soak:: -- --nocapture`

use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::support::*;

/// Returns how the troubled run ended, and what came after it.
fn run(seed: u64) -> (i32, &'static str) {
    let workloads = [("single", 1), ("pair", 2), ("strict", 1), ("three", 3)];
    let pool = Pool::new(Lab::shared(), &workloads);
    let scope = &pool.scope;
    scope.create(scope.service("single"));
    scope.run(scope.pdb("strict", json!({"minAvailable": 1})));
    scope.run(scope.pdb("three", json!({"maxUnavailable": 1})));
    let delay = Duration::from_millis(100);
    scope.behave(Behaviour { status_period: Some(20 * delay), ..Behaviour::delays(delay, delay) });
    let pods = scope.record("Pod");

    let mut random = fastrand::Rng::with_seed(seed);
    let faults = Mutex::new(random.fork());
    let user = scope.lab().admin();
    // A run makes some 15 writes, and may be stopped at any of them.
    let proxy = user.proxy(move |request| random_fault(&mut faults.lock().unwrap(), request, 3));
    let mut running = proxy.cmd(PLUGIN).args(pool.args("--surge")).spawn();
    wait_until("the run protects or has ended", || {
        running.stdout().contains(" protecting ") || !running.is_running()
    });

    // It may also be killed between two requests.
    let kill_after =
        if seed.is_multiple_of(4) { Duration::from_millis(random.u64(..2000)) } else { TIMEOUT };
    let cordoned_at = Instant::now();
    scope.set_cordon(&pool.a, true);
    wait_until("the node is empty or the run has ended", || {
        if cordoned_at.elapsed() > kill_after {
            running.signal(Signal::SIGKILL);
        }
        !running.is_running() || pool.evict_all(&pool.a)
    });
    let was_stopped_in_order = !running.is_running() && running.stdout().contains("WORKLOAD");
    let output = interrupt(running);
    // A write that the proxy has passed on may still be on its way.
    sleep(Duration::from_millis(300));

    let sequel = match seed % 3 {
        0 => {
            pool.protect("--undo").run().expect_code(0);
            "undo"
        }
        1 => {
            // The rerun finishes the surges that it finds.
            pool.protect("--surge -- true").run().expect_code(0);
            "rerun"
        }
        _ => {
            scope.set_cordon(&pool.a, false);
            let rerun = pool.start("--surge");
            scope.set_cordon(&pool.a, true);
            pool.empty(&pool.a);
            interrupt(rerun).expect_code(0);
            "rerun and drain"
        }
    };
    pool.assert_nothing_is_left();
    assert!(pods.least_ready("strict") >= 1 && pods.least_ready("three") >= 2, "{output}");
    // A run that a signal ends takes its PDBs away from under the drain.
    if !was_stopped_in_order {
        assert_eq!(["single", "pair"].map(|app| pods.least_ready(app).min(1)), [1, 1], "{output}");
    }
    for (app, replicas) in workloads {
        wait_until("the workload is whole", || {
            let pods = scope.pods(app);
            pods.len() == replicas as usize && pods.iter().all(is_ready)
        });
    }
    (output.code, sequel)
}

#[test]
fn no_mix_of_faults_leaves_anything_or_breaks_a_pdb() {
    soak(0..3, run);
}
