//! A Deployment's replacement starts before its pod leaves.

use crate::support::*;

/// One replica of `cart` on node a, behind a Service, under a budget that allows no eviction.
pub(crate) fn cart_under_zero_budget(name: &str) -> (Scope<'static>, String) {
    let (scope, node_a, _) = two_nodes(name);
    scope.run_on(scope.deployment("cart", 1), &node_a);
    scope.run(scope.service("cart"));
    add_pdb(&scope, "cart", json!({"maxUnavailable": 0}));
    wait_until("the Service has its endpoint", || {
        scope.list("EndpointSlice")[0]["endpoints"][0]["conditions"]["ready"] == true
    });
    (scope, node_a)
}

#[test]
fn one_replica_under_a_zero_budget_moves_with_no_gap() {
    let (scope, node_a) = cart_under_zero_budget("surge");
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "cart"});
    scope.create(scope.object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "cart",
        json!({"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 1}),
    ));
    set_pod_delays(&scope, 500);
    let refusal = assert_refused(&scope, &node_a, "budget-never-allows");
    assert!(text(&finding(&refusal, "budget-never-allows")["hint"]).contains("--surge"));
    let user = scope.lab().admin();
    let endpoints = scope.record("EndpointSlice");
    let before = scope.get("Deployment", "cart");

    let report = drain_as(&user, &format!("{node_a} {SURGE} -o json")).run().expect_code(0).json();

    assert_eq!((findings(&report).len(), text(&report["pods"][0]["action"])), (0, "surge"));
    assert_eq!(endpoints.least_ready("cart"), 1);
    assert_eq!(
        scope.get("Deployment", "cart")["metadata"]["generation"],
        before["metadata"]["generation"]
    );
    for write in user.writes() {
        let is_reservation =
            write.resource == "poddisruptionbudgets" && write.subresource == "status";
        assert!(is_reservation || ["nodes", "pods"].contains(&write.resource.as_str()));
        assert_ne!(write.verb, "delete");
    }
    assert!(scope.pods_on(&node_a).is_empty());
    assert_only_replicas(&scope, "cart", 1);
}

#[test]
fn several_replicas_under_a_zero_budget_never_dip() {
    let (scope, node_a, node_b) = two_nodes("several");
    scope.run_across(scope.deployment("web", 3), &[&node_a, &node_a, &node_b]);
    add_pdb(&scope, "web", json!({"maxUnavailable": 0}));
    set_pod_delays(&scope, 200);
    let pods = scope.record("Pod");

    assert_drains(&scope, &node_a, "--surge");

    assert_eq!(pods.least_ready("web"), 3);
    assert_only_replicas(&scope, "web", 3);
}

#[test]
fn a_replacement_that_is_not_ready_in_time_is_rolled_back() {
    let (scope, node_a) = cart_under_zero_budget("rollback");
    scope.behave(Behaviour::never_ready());
    let old = names(&scope.pods("cart"));

    let report = drain(&scope, &format!("{node_a} --surge --ready-timeout 2s -o json"))
        .run()
        .expect_code(1)
        .json();

    assert!(text(&finding(&report, "replacement-not-ready")["message"]).contains("keeps serving"));
    assert_only_replicas(&scope, "cart", 1);
    assert_eq!(names(&scope.pods("cart")), old);
    assert_in_service(&scope, &node_a);
}

#[test]
fn a_workload_that_must_not_be_surged_says_why_and_is_evicted() {
    let (scope, node_a, _) = two_nodes("unfit");
    let mut recreated = scope.deployment("cart", 1);
    recreated["spec"]["strategy"] = json!({"type": "Recreate"});
    scope.run_all_on(vec![recreated, scope.stateful_set("db", 1)], &node_a);
    let user = scope.lab().admin();

    let output = drain_as(&user, &format!("{node_a} --surge")).run().expect_code(0);

    assert!(
        output.stderr.contains("Recreate") && output.stderr.contains("it is a StatefulSet"),
        "{output}"
    );
    assert!(
        user.writes()
            .iter()
            .all(|write| write.resource == "nodes" || write.subresource == "eviction")
    );
}

#[test]
fn the_quota_must_hold_the_extra_pod() {
    let (scope, node_a) = cart_under_zero_budget("extra");
    add_quota(&scope, json!({"pods": "1"}));
    let line = format!("{node_a} --surge");
    let report = assert_refused(&scope, &line, "surge-blocked");

    scope.lab().kubectl_apply(&finding(&report, "surge-blocked")["remediation"][0].to_string());
    wait_until("the quota is raised", || {
        scope.get("ResourceQuota", "cap")["status"]["hard"]["pods"] == "2"
    });
    assert!(assert_drains(&scope, &node_a, SURGE).stdout.contains("surging pod"));
}

#[test]
fn the_replacement_must_fit_while_the_old_pod_runs() {
    let scope = Lab::shared().scope("zone");
    let [node_a, _] = ["a", "b"].map(|name| {
        let mut node = scope.node(name);
        node["metadata"]["labels"]["zone"] = json!(scope.namespace());
        name_of(&scope.create(node)).to_owned()
    });
    let mut cart = scope.deployment("cart", 1);
    let apart = json!([{"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "cart"}}}]);
    pod_spec(&mut cart)["affinity"] =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}});
    scope.run_on(cart, &node_a);

    assert_refused(&scope, &format!("{node_a} --surge"), "surge-blocked");
    assert_drains(&scope, &node_a, "--surge --allow surge-blocked");
}

#[test]
fn the_detach_gets_a_dry_run() {
    let (scope, node_a) = cart_under_zero_budget("frozen");
    let _webhook =
        scope.webhook(Admits::PodUpdate, |_| Verdict::Deny(403, "labels are frozen".into()));
    let report = assert_refused(&scope, &format!("{node_a} --surge"), "surge-blocked");
    assert!(text(&finding(&report, "surge-blocked")["message"]).contains("labels are frozen"));
}

#[test]
fn a_spread_that_only_the_old_pod_satisfies_is_surged() {
    let scope = Lab::shared().scope("zones");
    let [node_a, node_b] = [("a", "z1"), ("b", "z2")].map(|(name, zone)| {
        let mut node = scope.node(name);
        node["metadata"]["labels"]["zone"] = json!(zone);
        name_of(&scope.run(node)).to_owned()
    });
    let mut web = scope.deployment("web", 2);
    pod_spec(&mut web)["topologySpreadConstraints"] = json!([{
        "maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "web"}},
    }]);
    scope.run_across(web, &[&node_a, &node_b]);
    add_pdb(&scope, "web", json!({"maxUnavailable": 0}));
    assert_refused(&scope, &node_a, "no-room");
    let pods = scope.record("Pod");
    assert_drains(&scope, &node_a, "--surge");
    assert_eq!(pods.least_ready("web"), 2);
}
