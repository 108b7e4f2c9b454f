//! Pods that have room, and still would not come back.

use crate::support::*;

#[test]
fn a_job_that_an_eviction_would_fail() {
    let on_eviction = |action| json!({"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]});
    for (spec, fails) in [
        (json!({"backoffLimit": 0}), true),
        (json!({"podFailurePolicy": on_eviction("FailJob")}), true),
        (json!({"completionMode": "Indexed", "completions": 1, "backoffLimitPerIndex": 0}), true),
        (json!({"backoffLimit": 0, "podFailurePolicy": on_eviction("Ignore")}), false),
        (json!({"completionMode": "Indexed", "completions": 1, "backoffLimitPerIndex": 1}), false),
    ] {
        let (scope, node_a, _) = two_nodes("job");
        let mut job = scope.job("report");
        json_patch::merge(&mut job["spec"], &spec);
        scope.run_on(job, &node_a);
        let expected: &[&str] = if fails { &["error job-fails"] } else { &[] };
        assert_eq!(findings(&check(&scope, &node_a)), expected, "{spec}");
    }
}

#[test]
fn the_last_replica_of_a_stalled_stateful_set_stays() {
    let (scope, node_a, node_b) = two_nodes("stalled");
    scope.run_across(scope.stateful_set("db", 2), &[&node_a, &node_b]);
    scope.set_ready("db-0", false);
    assert_refused(&scope, &node_b, "statefulset-stalled");
}

#[test]
fn a_pool_is_drained_in_the_order_that_does_not_stall_a_stateful_set() {
    let scope = Lab::shared().scope("stalling");
    let [node_a, node_b, node_c, node_d] = scope.nodes(["a", "b", "c", "d"]);
    let mut db = scope.stateful_set("db", 3);
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "db"}}}]);
    pod_spec(&mut db)["affinity"] =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}});
    let modes = json!(["ReadWriteOnce"]);
    let size = json!({"storage": "1Gi"});
    let claim = json!({"accessModes": modes, "resources": {"requests": size}});
    db["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    for (ordinal, reach) in
        [vec![&node_a], vec![&node_b, &node_d], vec![&node_c]].into_iter().enumerate()
    {
        let hosts = json!([{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": reach}]}]);
        let volume = json!({
            "accessModes": modes, "capacity": size, "local": {"path": "/data"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": hosts}},
            "claimRef": {"namespace": scope.namespace(), "name": format!("data-db-{ordinal}")},
        });
        scope.create(scope.object(
            "v1",
            "PersistentVolume",
            &format!("{}-{ordinal}", scope.namespace()),
            volume,
        ));
    }
    scope.run_across(db, &[&node_a, &node_b, &node_c]);
    assert_eq!(findings(&check(&scope, &node_b)), [""; 0]);

    let report = drain(&scope, &format!("{node_a} {node_b} -o json")).run().expect_code(0).json();

    assert_eq!([0, 1].map(|turn| text(&report["nodes"][turn]["name"])), [&node_b, &node_a]);
    assert_eq!(ready(&scope, "db"), 2);
}

#[test]
fn replicas_that_must_share_a_node_move_only_together() {
    let (scope, node_a, _) = two_nodes("together");
    let mut web = scope.deployment("web", 2);
    let beside = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}]);
    pod_spec(&mut web)["affinity"] =
        json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": beside}});
    scope.run_on(web, &node_a);
    assert_refused(&scope, &node_a, "last-replica");
    assert_drains(&scope, &node_a, "--allow last-replica");
}

#[test]
fn a_replica_that_is_marked_to_finish_never_will() {
    let (scope, node_a, _) = two_nodes("endless");
    let mut web = scope.deployment("web", 1);
    annotate_pods(&mut web, "cluster-autoscaler.kubernetes.io/safe-to-evict", "on-completion");
    scope.run_on(web, &node_a);
    assert_eq!(findings(&check(&scope, &node_a)), ["warning pod-stuck"]);
}
