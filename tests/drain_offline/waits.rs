//! Will the wait end?

use crate::support::*;

#[test]
fn a_pdb_is_spent_for_good_when_what_it_waits_for_has_long_been_failing() {
    let spent = || dump("budget-spent-for-good");
    let since = |time| {
        let condition =
            json!({"type": "PodScheduled", "reason": "Unschedulable", "lastTransitionTime": time});
        spent().patch("Pod/store-2", json!({"status": {"conditions": [condition]}}))
    };
    since(LONG_AGO)
        .finds(&["error budget-spent store"])
        .says("store-2 has been unschedulable for 216h");
    since(RECENTLY).finds(&["warning budget-spent store"]).acts("store-0", "wait");
    spent().patch("Pod/store-2", waiting("CrashLoopBackOff")).finds(&["error budget-spent store"]);
    let unready = |time| {
        let condition = json!({"type": "Ready", "status": "False", "lastTransitionTime": time});
        let status = json!({"status": {"phase": "Running", "conditions": [condition]}});
        spent().patch("Pod/store-2", on_node("node-b")).patch("Pod/store-2", status)
    };
    unready(LONG_AGO).finds(&["error budget-spent store"]).says("has not been ready for 216h");
    unready(RECENTLY).finds(&["warning budget-spent store"]);
    let deleted = |time| {
        unready(RECENTLY).patch("Pod/store-2", json!({"metadata": {"deletionTimestamp": time}}))
    };
    deleted(LONG_AGO).finds(&["error budget-spent store"]).says("Terminating");
    deleted(RECENTLY).finds(&["warning budget-spent store"]);
    spent().patch("PodDisruptionBudget/store", json!({"spec": {"maxUnavailable": 2}})).finds(&[]);
    dump("budget-spent-for-now").finds(&["warning budget-spent cart"]);

    let rolling = || dump("stuck-rollout-without-budget").and("stuck-rollout-spends-budget");
    rolling().finds(&["error budget-spent cart"]).says("past its deadline");
    rolling().remove("Pod/cart-kddr-a").finds(&["error budget-spent cart"]);
    rolling()
        .patch("Deployment/cart", json!({"status": {"conditions": []}}))
        .finds(&["warning budget-spent cart"]);
}

#[test]
fn a_pdb_over_pods_that_run_once_is_a_wait() {
    let shield = || dump("budget-shields-a-job");
    let waits = ["warning budget-shields-work export"];
    shield().finds(&waits).acts("export-a", "wait").prints_no_fix();
    let none_down = json!({"spec": {"minAvailable": null, "maxUnavailable": 0}});
    shield().patch("PodDisruptionBudget/export", none_down).finds(&waits).prints_no_fix();

    let step = || dump("workflow-step-loses-its-work");
    step().finds(&["warning work-lost train-fit"]);
    step().and("workflow-step-has-finished").finds(&[]);
    let mut over_step = pdb(
        "train",
        json!({"workflows.argoproj.io/workflow": "train"}),
        json!({"minAvailable": 9}),
    );
    over_step["metadata"]["namespace"] =
        step().get("Pod/train-fit")["metadata"]["namespace"].clone();
    step().add(over_step).finds(&["warning budget-shields-work train"]);
}

#[test]
fn a_fix_does_not_count_on_a_pod_that_will_finish() {
    let verdict = dump("fix-counts-a-jobs-pod").finds(&["error budget-failing cart"]);
    assert_eq!(verdict.0["findings"][0]["remediation"][0]["spec"]["minAvailable"], 1);
}

#[test]
fn a_pdbs_surroundings_are_named() {
    dump("budget-selects-nothing").finds(&[]).says("cart-budget");
    dump("hpa-floor-equals-budget").finds(&["error budget-never-allows cart"]).says("cart-scaler");
}

#[test]
fn a_pod_that_has_long_been_terminating_will_not_go() {
    let held = || dump("pod-held-by-finalizer");
    let with = |metadata| held().patch("Pod/cart-cdvh-z", json!({"metadata": metadata}));
    held().finds(&["error pod-stuck cart-cdvh-z"]).says("example.com/deregister");
    held().drain("node-a --skip-wait-for-delete-timeout=60").finds(&[]);
    with(json!({"deletionTimestamp": RECENTLY})).finds(&[]);
    with(json!({"finalizers": null})).finds(&["warning pod-stuck cart-cdvh-z"]);
}

#[test]
fn a_grace_period_is_held_against_the_timeout() {
    let slow = || dump("grace-outlasts-timeout");
    slow().drain("node-a --timeout=5m").finds(&["error pod-stuck proxy"]);
    slow().drain("node-a --timeout=45m").finds(&["warning pod-stuck proxy"]);
    slow().drain("node-a --timeout=5m --grace-period=30").finds(&[]);
    slow().finds(&[]);
    dump("statefulset-pair-has-no-quorum").drain("node-a --timeout=10s").finds(&[]);
}

#[test]
fn the_steps_of_a_workflow_are_no_replicas() {
    let steps = dump("workflow-step-loses-its-work").copy("Pod/train-fit", "train-test", json!({}));
    steps.finds(&["warning work-lost"]);
}

#[test]
fn each_of_several_pods_can_be_allowed_by_name_under_strict() {
    let steps = dump("workflow-step-loses-its-work").copy("Pod/train-fit", "train-test", json!({}));
    let one = "node-a --strict --allow=drain-unchecked,work-lost=ml/train-fit";
    assert_eq!(steps.drain(one).0["ok"], false);
    assert_eq!(steps.drain(&format!("{one},work-lost=ml/train-test")).0["ok"], true);
}

#[test]
fn the_waits_of_pods_that_move_in_turn_add_up() {
    let halfway = ["error timeout-too-short broker"];
    let late = ["warning timeout-too-short broker"];
    let paced = || dump("paced-drain-outlasts-timeout");
    paced().drain("node-a --timeout=2m").finds(&halfway).says("at least 2m40s").says("4 rounds");
    paced().drain("node-a --timeout=150s").finds(&late);
    paced().drain("node-a --timeout=3m").finds(&[]);
    paced().drain("node-a --ready-timeout=30s").finds(&late).says("Raise --ready-timeout");

    let at_once =
        || paced().patch("PodDisruptionBudget/broker", json!({"spec": {"maxUnavailable": 4}}));
    at_once().drain("node-a --timeout=1m").finds(&[]);
    at_once()
        .patch("StatefulSet/broker", json!({"spec": {"podManagementPolicy": null}}))
        .drain("node-a --timeout=1m")
        .finds(&late);

    let sleeps = json!({"name": "main", "image": "app:1", "lifecycle": {"preStop": {"sleep": {"seconds": 20}}}});
    paced()
        .pod_spec("", json!({"containers": [sleeps]}))
        .drain("node-a --timeout=1m")
        .finds(&halfway);
}

#[test]
fn a_stalled_stateful_set_names_only_the_pods_that_would_not_come_back() {
    let mut dump = dump("autoscaler-and-local-volume")
        .patch("Node/node-a", json!({"metadata": {"labels": {"karpenter.sh/nodepool": null}}}))
        .node("node-c", json!({"topology.topolvm.io/node": "node-c"}))
        .copy("CSINode/node-b", "node-c", json!({}))
        .patch("StatefulSet/db", json!({"spec": {"replicas": 4}}));
    // db-0 and db-1 cannot leave their nodes. db-3 is replaced before db-0 goes, and db-2 is not.
    for (ordinal, node, is_local) in
        [(1, "node-b", true), (2, "node-b", false), (3, "node-a", false)]
    {
        let claim = format!("data-db-{ordinal}");
        let volume = format!("pv-{claim}");
        let here = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
        let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}});
        let volume_spec = json!({"nodeAffinity": is_local.then_some(affinity)});
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
        let pod_spec = json!({"nodeName": node, "volumes": volumes});
        dump = dump
            .copy("Pod/db-0", &format!("db-{ordinal}"), json!({"spec": pod_spec}))
            .copy(
                "PersistentVolumeClaim/data-db-0",
                &claim,
                json!({"spec": {"volumeName": volume}}),
            )
            .copy("PersistentVolume/pv-data-db-0", &volume, json!({"spec": volume_spec}));
    }
    dump.drain("node-a node-b").says("db-0 will have no room, so db-2 would not come back");
}
