//! Set-ups that resemble a blocker, and drain.

use crate::support::*;

#[track_caller]
fn assert_drains_quietly(scope: &Scope, node: &str) {
    let report = assert_drains(scope, node, "-o json").json();
    assert_eq!(findings(&report), [""; 0], "{report:#}");
}

#[test]
fn a_full_quota_that_the_old_pod_frees() {
    let (scope, node_a, node_b) = two_nodes("full");
    scope.run_across(requesting(scope.deployment("web", 2), "1"), &[&node_a, &node_b]);
    add_quota(&scope, json!({"requests.cpu": "2", "pods": "2"}));
    assert_drains_quietly(&scope, &node_a);
}

#[test]
fn an_optional_config_map_that_is_absent() {
    let (scope, node_a, node_b) = two_nodes("optional");
    let mut web = scope.deployment("web", 2);
    pod_spec(&mut web)["volumes"] =
        json!([{"name": "v", "configMap": {"name": "extras", "optional": true}}]);
    scope.run_across(web, &[&node_a, &node_b]);
    assert_drains_quietly(&scope, &node_a);
}

#[test]
fn a_budget_that_merely_slows_the_drain() {
    let (scope, node_a, _) = two_nodes("slow");
    scope.run_on(scope.deployment("web", 3), &node_a);
    add_pdb(&scope, "web", json!({"maxUnavailable": 1}));
    assert_drains_quietly(&scope, &node_a);
}

#[test]
fn three_replicas_spread_over_three_nodes_warn_and_drain() {
    let scope = Lab::shared().scope("spread");
    let [node_a, ..] = scope.nodes(["a", "b", "c"]);
    let mut web = scope.deployment("web", 3);
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}]);
    pod_spec(&mut web)["affinity"] =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}});
    scope.run(web);
    add_pdb(&scope, "web", json!({"maxUnavailable": 1}));

    assert_eq!(findings(&assert_drains(&scope, &node_a, "-o json").json()), ["warning no-room"]);

    // The next node is another matter: the budget is spent, and stays so.
    assert_refused(&scope, &scope.node_name("b"), "no-room");
}
