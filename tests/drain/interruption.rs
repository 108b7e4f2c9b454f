//! A drain that is killed or interrupted is finished by a rerun, or taken back by `--undo`.

use std::time::Duration;

use crate::support::*;
use crate::surge::cart_under_zero_budget;

/// Kills a surge at each of its writes in turn, and hands what is left to `recover`.
fn at_every_write(recover: fn(&Scope, &str)) {
    for write in 1.. {
        for kill in [|| Action::KillBefore, || Action::KillAfter] {
            let (scope, node_a) = cart_under_zero_budget("killed");
            let delay = Duration::from_millis(100);
            let status_period = Some(Duration::from_secs(4));
            scope.behave(Behaviour { status_period, ..Behaviour::delays(delay, delay) });
            let endpoints = scope.record("EndpointSlice");
            let proxy = scope.lab().admin().proxy(move |call| {
                if call.write_number == Some(write) { kill() } else { Action::Pass }
            });
            let output = drain_through(&proxy, &format!("{node_a} {SURGE}")).run();
            if output.code == 0 {
                assert!(write > 5, "cordon, detach, withdraw, evict and tidy are five");
                return;
            }
            output.expect_code(137);

            recover(&scope, &node_a);

            assert_only_replicas(&scope, "cart", 1);
            assert_eq!(endpoints.least_ready("cart"), 1, "killed at write {write}");
        }
    }
}

#[test]
fn after_a_kill_at_any_write_a_rerun_finishes() {
    at_every_write(|scope, node_a| {
        assert_drains(scope, node_a, SURGE);
    });
}

#[test]
fn after_a_kill_at_any_write_undo_restores() {
    at_every_write(|scope, node_a| {
        drain(scope, &format!("{node_a} --undo --settle 100ms")).run().expect_code(0);
        assert_in_service(scope, node_a);
    });
}

#[test]
fn a_plain_drain_finishes_a_surge_without_force() {
    let (scope, node_a) = cart_under_zero_budget("plain");
    let proxy = scope
        .lab()
        .admin()
        .proxy(|call| if call.write_number == Some(2) { Action::KillAfter } else { Action::Pass });
    drain_through(&proxy, &format!("{node_a} {SURGE}")).run().expect_code(137);
    assert!(scope.pods_on(&node_a)[0]["metadata"]["annotations"][ON_POD].is_string());

    assert_drains(&scope, &node_a, "");
    assert_only_replicas(&scope, "cart", 1);
}

#[test]
fn ctrl_c_rolls_a_surge_back() {
    let (scope, node_a) = cart_under_zero_budget("ctrl-c");
    scope.behave(Behaviour::never_ready());
    let mut running = drain(&scope, &format!("{node_a} {SURGE}")).spawn();
    wait_until("the replacement exists", || scope.pods("cart").len() == 2);

    running.signal(Signal::SIGINT);

    assert!(running.wait().expect_code(130).stdout.contains("restored"));
    assert_only_replicas(&scope, "cart", 1);
    assert_eq!(scope.pods_on(&node_a).len(), 1);
    assert_in_service(&scope, &node_a);
}

#[test]
fn two_runs_on_one_node_do_no_harm() {
    let (scope, node_a) = cart_under_zero_budget("twice");
    scope.run_on(scope.deployment("web", 3), &node_a);
    set_pod_delays(&scope, 300);
    let pods = scope.record("Pod");

    let runs = [(); 2].map(|()| drain(&scope, &format!("{node_a} {SURGE}")).spawn());

    for run in runs {
        run.wait().expect_code(0);
    }
    assert_eq!((pods.least_ready("cart"), pods.least_ready("web")), (1, 1));
    assert_only_replicas(&scope, "cart", 1);
    drain(&scope, &format!("{node_a} --undo --settle 100ms")).run().expect_code(0);
    assert_in_service(&scope, &node_a);
}
