//! Several nodes in one run.

use crate::support::*;

/// Three old nodes and a new one, with the selector of the old.
fn pool(name: &str) -> (Scope<'static>, [String; 4], String) {
    let scope = Lab::shared().scope(name);
    let nodes = scope.nodes(["a", "b", "c", "new"]);
    for node in &nodes[..3] {
        scope.patch("Node", node, json!({"metadata": {"labels": {"pool": "old"}}}));
    }
    let selector = format!("-l {},pool=old", scope.selector());
    (scope, nodes, selector)
}

#[test]
fn each_pod_moves_once_and_undo_leaves_a_cordon_that_was_there() {
    let (scope, [a, b, c, new], old) = pool("pool");
    for app in ["web", "cart"] {
        scope.run_across(scope.deployment(app, 3), &[&a, &b, &c]);
    }
    budget(&scope, "web", json!({"maxUnavailable": 1}));
    scope.set_cordon(&b, true);
    pace(&scope, 200);
    let (user, pods, before) =
        (scope.lab().admin(), scope.record("Pod"), names(&scope.list("Pod")));

    drain_as(&user, &format!("{old} --max-unavailable 3")).run().expect_code(0);

    assert_eq!(removals(&user), before);
    assert_eq!(scope.pods_on(&new).len(), 6);
    assert_eq!((pods.least_ready("web"), pods.least_ready("cart")), (2, 1));
    drain(&scope, &format!("{old} --undo")).run().expect_code(0);
    assert_eq!([&a, &b, &c].map(|node| is_cordoned(&scope, node)), [false, true, false]);
}

#[test]
fn no_more_nodes_drain_at_once_than_asked() {
    let (scope, [a, b, c, _], old) = pool("limit");
    [&a, &b, &c]
        .iter()
        .enumerate()
        .for_each(|(at, node)| drop(scope.run_on(scope.deployment(&format!("app{at}"), 1), node)));
    pace(&scope, 500);
    let pods = scope.record("Pod");

    drain(&scope, &format!("{old} --max-unavailable 2")).run().expect_code(0);

    let leaving = pods.series(|pods| {
        pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_string()).count()
    });
    assert_eq!(leaving.into_iter().map(|(_, count)| count).max(), Some(2));
}

#[test]
fn no_node_of_the_set_is_a_destination() {
    let (scope, [a, _, _, new], old) = pool("set");
    scope.run_on(scope.deployment("web", 1), &a);
    scope.set_cordon(&new, true);
    assert_eq!(check(&scope, &a)["ok"], true);
    assert_refused(&scope, &old, "no-room");
}

#[test]
fn a_failure_starts_no_further_node_and_puts_the_untouched_back() {
    let (scope, [a, b, c, _], old) = pool("halt");
    scope.run_across(scope.deployment("web", 3), &[&a, &b, &c]);
    scope.behave(Behaviour::never_stop());

    let report = drain(&scope, &format!("{old} --timeout 3s -o json")).run().expect_code(1).json();

    let states: Vec<_> =
        report["nodes"].as_array().unwrap().iter().map(|node| text(&node["state"])).collect();
    assert_eq!(states, ["cordoned", "unchanged", "unchanged"]);
    assert_in_service(&scope, &b);
    assert_in_service(&scope, &c);
}

#[test]
fn cordon_each_cordons_a_node_on_its_turn() {
    let (scope, [a, b, c, new], old) = pool("each");
    scope.run_across(scope.deployment("web", 3), &[&a, &b, &c]);

    let stdout = drain(&scope, &format!("{old} --cordon each")).run().expect_code(0).stdout;

    let lines: Vec<_> = stdout.lines().filter(|line| line.starts_with("node/")).collect();
    assert_eq!(
        lines,
        [&a, &b, &c]
            .map(|node| ["cordoned", "drained"].map(|what| format!("node/{node} {what}")))
            .concat()
    );
    assert_eq!((scope.pods_on(&new).len(), ready(&scope, "web")), (3, 3));
}

#[test]
fn a_majority_of_the_control_plane_is_refused() {
    // No other test on the shared lab labels a node so.
    let (scope, [a, b, c, _], _) = pool("quorum");
    for node in [&a, &b, &c] {
        scope.patch(
            "Node",
            node,
            json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}),
        );
    }
    assert_refused(&scope, &format!("{a} {b}"), "control-plane-majority");
    assert_drains(&scope, &a, "");
}
