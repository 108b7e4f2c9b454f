//! Seeded mixes of faults. For a long run:
//!
//! `SAFEOPS_SOAK_SEEDS=0..100 cargo test --test roll soak:: -- --nocapture`

use std::sync::Mutex;
use std::time::Duration;

use crate::support::*;

/// Returns how the troubled run ended, and what came after it.
fn run(seed: u64) -> (i32, &'static str) {
    let pool = Pool::serving(Lab::shared(), 4);
    for app in ["web", "logs"] {
        pool.scope.create(pool.scope.service(app));
    }
    let pace = Duration::from_millis(100);
    pool.scope
        .behave(Behaviour { status_period: Some(20 * pace), ..Behaviour::delays(pace, pace) });
    let (wait, power) =
        [("ready", "reboot"), ("reboot", "reboot"), ("replacement", "replace")][seed as usize % 3];
    let exposed = pool.scope.lab().file("exposed", "");
    pool.end_with(&format!(
        "k get node $1 | grep -q SchedulingDisabled || echo $1 >> {}
        k annotate --overwrite node $1 {POWER}={power}",
        exposed.display()
    ));
    let flags = format!("--max-unavailable 2 --settle 200ms --wait {wait}");
    let user = pool.scope.lab().admin();
    let random = Mutex::new(fastrand::Rng::with_seed(seed));
    // A roll makes some 100 writes, and may be stopped at any of them.
    let proxy = user.proxy(move |request| random_fault(&mut random.lock().unwrap(), request, 8));
    let output = proxy.cmd(PLUGIN).args(pool.args(&flags)).run();
    // A command outlives a run that is killed.
    std::thread::sleep(Duration::from_secs(3));
    wait_until("every machine is up", || {
        pool.scope.list("Node").iter().filter(|node| is_ready(node)).count() == 4
    });

    let is_recorded =
        pool.scope.list("Node").iter().any(|node| !pool.phase(name_of(node)).is_empty());
    let sequel = if !is_recorded && !pool.commands().is_empty() {
        pool.assert_each_had_the_command_once();
        "finished"
    } else if seed % 4 == 3 {
        let undo = ["roll", "-l", &pool.scope.selector(), "--undo"];
        user.cmd(PLUGIN).args(undo).run().expect_code(0);
        "undo"
    } else {
        let before = pool.commands();
        pool.roll(&flags).run().expect_code(0);
        let all = pool.commands();
        assert!(pool.names.iter().all(|node| all.contains(node)), "{all:?}\n{output}");
        let again = |node: &String| before.contains(node) || !pool.names.contains(node);
        assert!(!all[before.len()..].iter().any(again), "{all:?} after {before:?}\n{output}");
        "rerun"
    };
    pool.assert_nothing_is_left();
    assert!(pool.widest() <= 2 && pool.pods.least_ready("web") >= 3, "{output}");
    assert_eq!(std::fs::read_to_string(exposed).unwrap(), "", "in service during the command");
    assert_cordoned_through_each_reboot(&pool);
    (output.code, sequel)
}

/// Each node must be cordoned from the order to reboot until the new `bootID`.
fn assert_cordoned_through_each_reboot(pool: &Pool) {
    let events = pool.nodes.events();
    for name in &pool.names {
        let versions =
            events.iter().map(|event| &event.object).filter(|node| name_of(node) == name);
        let mut rebooting = versions
            .skip_while(|node| node["metadata"]["annotations"][POWER] != "reboot")
            .take_while(|node| node["status"]["nodeInfo"]["bootID"] == "0");
        assert!(rebooting.all(|node| node["spec"]["unschedulable"] == true), "{name} took pods");
    }
}

#[test]
fn no_mix_of_faults_does_a_node_twice_exceeds_the_width_or_breaks_a_pdb() {
    soak(0..3, run);
}
