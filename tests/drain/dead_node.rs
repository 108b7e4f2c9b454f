//! A node whose machine is off.

use crate::support::*;

fn taints(scope: &Scope, node: &str) -> String {
    scope.get("Node", node)["spec"]["taints"].to_string()
}

#[test]
fn a_stateful_set_is_serving_again_after_one_command_and_the_taint_stays_until_the_node_is_back() {
    let (scope, node_a, node_b) = two_nodes("fenced");
    scope.run_all_on(vec![scope.stateful_set("db", 1), scope.deployment("web", 1)], &node_a);
    add_pdb(&scope, "db", json!({"minAvailable": 1}));
    assert_refused(&scope, &format!("{node_a} --out-of-service --yes"), "out-of-service");
    scope.lab().kill_kubelet(&node_a);
    let refusal = assert_refused(&scope, &format!("{node_a} --disable-eviction"), "node-not-ready");
    assert!(text(&finding(&refusal, "node-not-ready")["hint"]).contains("--out-of-service"));
    drain(&scope, &format!("{node_a} --out-of-service")).run().expect_code(2);
    let user = scope.lab().admin();

    drain_as(&user, &format!("{node_a} --out-of-service --yes")).run().expect_code(0);

    assert_eq!(scope.pods_on(&node_b).iter().filter(|pod| is_ready(pod)).count(), 2);
    assert!(removals(&user).is_empty());
    let early = scope.lab().admin();
    drain_as(&early, &format!("{node_a} --undo")).run().expect_code(1);
    assert!(early.writes().is_empty() && taints(&scope, &node_a).contains("out-of-service"));
    scope.lab().revive_kubelet(&node_a);
    // The taint is ours even once the cordon has gone.
    scope.set_cordon(&node_a, false);
    drain(&scope, &format!("{node_a} --undo")).run().expect_code(0);
    assert!(!taints(&scope, &node_a).contains("out-of-service"));
    assert_in_service(&scope, &node_a);
}

#[test]
fn a_taint_that_deletes_no_pod_is_not_taken_for_ours_and_is_kept() {
    let (scope, node_a, node_b) = two_nodes("no-schedule");
    scope.run_all_on(vec![scope.stateful_set("db", 1)], &node_a);
    scope.lab().kill_kubelet(&node_a);
    let taint = ["taint", "node", &node_a, "node.kubernetes.io/out-of-service=manual:NoSchedule"];
    scope.lab().kubectl().args(taint).run().expect_code(0);

    drain(&scope, &format!("{node_a} --out-of-service --yes")).run().expect_code(0);

    assert_eq!(scope.pods_on(&node_b).iter().filter(|pod| is_ready(pod)).count(), 1);
    let taints = taints(&scope, &node_a);
    assert!(taints.contains("manual") && taints.contains("nodeshutdown"), "{taints}");
}

#[test]
fn not_waiting_for_a_stateful_sets_pod_is_no_success() {
    let (scope, node_a, _) = two_nodes("stranded");
    let mut db = scope.stateful_set("db", 1);
    pod_spec(&mut db)["terminationGracePeriodSeconds"] = json!(1);
    scope.run_on(db, &node_a);
    scope.lab().kill_kubelet(&node_a);
    scope.delete("Pod", "db-0");
    let line = format!("{node_a} --skip-wait-for-delete-timeout 1");
    wait_until("the pod is skipped", || check(&scope, &line)["pods"][0]["action"] == "skip");
    assert_refused(&scope, &line, "node-not-ready");
}
