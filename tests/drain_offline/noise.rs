//! What is said, and what is not said twice.

use crate::support::*;

fn with_volume(volume: Value) -> Dump {
    let container = json!({"name": "main", "image": "app:1", "volumeMounts": [{"name": "data"}]});
    dump("paced-drain-outlasts-timeout")
        .pod_spec("", json!({"volumes": [volume], "containers": [container]}))
}

fn with_bare_pod(dump: Dump) -> Dump {
    dump.copy(
        "Pod/broker-0",
        "debug",
        json!({"metadata": {"ownerReferences": null, "labels": null}}),
    )
}

#[test]
fn a_flag_is_consent() {
    let scratch = with_volume(json!({"name": "data", "emptyDir": {}}));
    scratch.drain("node-a --delete-emptydir-data").finds(&[]);
    scratch.drain("node-a --allow=emptydir-data").finds(&["warning emptydir-data"]);
    with_bare_pod(scratch)
        .drain("node-a --delete-emptydir-data --force")
        .finds(&[])
        .says("for good");

    with_volume(json!({"name": "data", "hostPath": {"path": "/srv"}}))
        .drain("node-a --delete-emptydir-data --force")
        .finds(&["warning local-data broker"]);
}

#[test]
fn a_single_replica_that_cannot_be_surged_is_one_finding() {
    let verdict = dump("zalando-single-instance").drain("node-a --surge");
    assert_eq!(verdict.warnings(), ["single-replica"]);
    verdict.says("--surge cannot help");
}

#[test]
fn a_drain_that_lacks_flags_ends_with_the_line_to_run() {
    let last_line = |dump: &Dump, line: &str| dump.text(line).lines().last().unwrap().to_owned();
    let lacking = with_bare_pod(with_volume(json!({"name": "data", "emptyDir": {}})));
    let line = last_line(&lacking, "node-a --timeout=5m");
    assert!(line.starts_with("  kubectl safeops drain node-a --timeout=5m "), "{line}");
    assert!(line.ends_with(" --delete-emptydir-data --force"), "{line}");
    assert!(!lacking.text("node-a --delete-emptydir-data --force").contains("missing flags"));

    let last_try = dump("budget-shields-a-job")
        .remove("PodDisruptionBudget/export")
        .patch("Job/export", json!({"spec": {"backoffLimit": 0}}));
    assert!(last_line(&last_try, "node-a").ends_with(" --wait-for-completion"));
}

#[test]
fn the_plan_fits_80_columns_with_names_of_30_characters() {
    let name = "kube-state-metrics-shard0";
    let long = dump("paced-drain-outlasts-timeout")
        .copy("PodDisruptionBudget/broker", name, json!({}))
        .remove("PodDisruptionBudget/broker")
        .copy("Pod/broker-0", name, json!({"metadata": {"ownerReferences": null, "labels": null}}))
        .pod_spec(name, json!({"volumes": [{"name": "data", "emptyDir": {}}]}));
    let output = long.text("node-a");
    let table = output.split("\n\n").nth(1).unwrap();
    assert!(table.lines().all(|line| line.len() <= 80), "{table}");
    insta::assert_snapshot!(table);
}
