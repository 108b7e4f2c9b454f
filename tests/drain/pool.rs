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
    let (scope, [node_a, node_b, node_c, new], old) = pool("pool");
    for app in ["web", "cart"] {
        scope.run_across(scope.deployment(app, 3), &[&node_a, &node_b, &node_c]);
    }
    add_pdb(&scope, "web", json!({"maxUnavailable": 1}));
    scope.set_cordon(&node_b, true);
    set_pod_delays(&scope, 200);
    let user = scope.lab().admin();
    let pods = scope.record("Pod");
    let before = names(&scope.list("Pod"));

    drain_as(&user, &format!("{old} --max-unavailable 3")).run().expect_code(0);

    assert_eq!(removals(&user), before);
    assert_eq!(scope.pods_on(&new).len(), 6);
    assert_eq!((pods.least_ready("web"), pods.least_ready("cart")), (2, 1));
    drain(&scope, &format!("{old} --undo")).run().expect_code(0);
    assert_eq!(
        [&node_a, &node_b, &node_c].map(|node| is_cordoned(&scope, node)),
        [false, true, false]
    );
}

#[test]
fn no_more_nodes_drain_at_once_than_asked() {
    let (scope, [node_a, node_b, node_c, _], old) = pool("limit");
    for (index, node) in [&node_a, &node_b, &node_c].into_iter().enumerate() {
        scope.run_on(scope.deployment(&format!("app{index}"), 1), node);
    }
    set_pod_delays(&scope, 500);
    let pods = scope.record("Pod");

    drain(&scope, &format!("{old} --max-unavailable 2")).run().expect_code(0);

    let leaving = pods.series(|pods| {
        pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_string()).count()
    });
    assert_eq!(leaving.into_iter().map(|(_, count)| count).max(), Some(2));
}

#[test]
fn no_node_of_the_set_is_a_destination() {
    let (scope, [node_a, _, _, new], old) = pool("set");
    scope.run_on(scope.deployment("web", 1), &node_a);
    scope.set_cordon(&new, true);
    assert_eq!(check(&scope, &node_a)["ok"], true);
    assert_refused(&scope, &old, "no-room");
}

#[test]
fn a_failure_starts_no_further_node_and_puts_the_untouched_back() {
    let (scope, [node_a, node_b, node_c, _], old) = pool("halt");
    scope.run_across(scope.deployment("web", 3), &[&node_a, &node_b, &node_c]);
    scope.behave(Behaviour::never_stop());

    let report = drain(&scope, &format!("{old} --timeout 3s -o json")).run().expect_code(1).json();

    let states: Vec<_> =
        report["nodes"].as_array().unwrap().iter().map(|node| text(&node["state"])).collect();
    assert_eq!(states, ["cordoned", "unchanged", "unchanged"]);
    assert_in_service(&scope, &node_b);
    assert_in_service(&scope, &node_c);
}

#[test]
fn cordon_each_cordons_a_node_on_its_turn() {
    let (scope, [node_a, node_b, node_c, new], old) = pool("each");
    scope.run_across(scope.deployment("web", 3), &[&node_a, &node_b, &node_c]);

    let stdout = drain(&scope, &format!("{old} --cordon each")).run().expect_code(0).stdout;

    let lines: Vec<_> = stdout.lines().filter(|line| line.starts_with("node/")).collect();
    assert_eq!(
        lines,
        [&node_a, &node_b, &node_c]
            .map(|node| ["cordoned", "drained"].map(|what| format!("node/{node} {what}")))
            .concat()
    );
    assert_eq!((scope.pods_on(&new).len(), ready(&scope, "web")), (3, 3));
}

#[test]
fn a_majority_of_the_control_plane_is_refused() {
    // No other test on the shared lab labels a node so.
    let (scope, [node_a, node_b, node_c, _], _) = pool("quorum");
    for node in [&node_a, &node_b, &node_c] {
        scope.patch(
            "Node",
            node,
            json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}),
        );
    }
    assert_refused(&scope, &format!("{node_a} {node_b}"), "control-plane-majority");
    assert_drains(&scope, &node_a, "");
}
