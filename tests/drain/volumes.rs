//! The lab runs no attach controller, so these tests make and remove the attachment.

use crate::support::*;

/// `db-0` on node a, with a volume that is attached there.
fn with_attached_volume(name: &str) -> (Scope<'static>, String) {
    let (scope, node_a, _) = two_nodes(name);
    let volume = scope.namespace().to_owned();
    let modes = json!(["ReadWriteOnce"]);
    let size = json!({"storage": "1Gi"});
    let csi = json!({"driver": "disk.example.com", "volumeHandle": volume});
    scope.create(scope.object(
        "v1",
        "PersistentVolume",
        &volume,
        json!({"accessModes": modes, "capacity": size, "csi": csi}),
    ));
    scope.create(scope.object(
        "v1",
        "PersistentVolumeClaim",
        "data",
        json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": volume}),
    ));
    wait_until("the claim is bound", || {
        scope.get("PersistentVolumeClaim", "data")["status"]["phase"] == "Bound"
    });
    let mut db = scope.stateful_set("db", 1);
    pod_spec(&mut db)["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    scope.run_on(db, &node_a);
    let attachment = json!({"attacher": "disk.example.com", "nodeName": node_a, "source": {"persistentVolumeName": volume}});
    scope.create(scope.object("storage.k8s.io/v1", "VolumeAttachment", &volume, attachment));
    (scope, node_a)
}

#[test]
fn the_node_is_drained_only_once_its_volumes_have_detached() {
    let (scope, node_a) = with_attached_volume("detach");
    let report =
        drain(&scope, &format!("{node_a} --ready-timeout 3s -o json")).run().expect_code(1).json();
    assert!(text(&finding(&report, "volume-attached")["message"]).contains(scope.namespace()));

    // The pod is gone by now, so this run knows of the volume from the record alone.
    let mut running = drain(&scope, &node_a).spawn();
    running.wait_for_output("to detach");
    scope.delete("VolumeAttachment", scope.namespace());
    running.wait().expect_code(0);
}

#[test]
fn a_volume_on_an_unreachable_node_keeps_a_deployments_replacement_from_starting() {
    let (scope, node_a) = with_attached_volume("unreachable");
    let mut web = scope.deployment("web", 1);
    pod_spec(&mut web)["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    scope.run_on(web, &node_a);
    scope.lab().kill_kubelet(&node_a);
    let report =
        assert_refused(&scope, &format!("{node_a} --pod-selector app=web"), "node-not-ready");
    assert!(text(&finding(&report, "node-not-ready")["message"]).contains("/web-"));
}

#[test]
fn a_claim_that_is_being_deleted_would_go_with_the_pod() {
    let (scope, node_a) = with_attached_volume("claim");
    scope.delete("PersistentVolumeClaim", "data");
    assert_refused(&scope, &node_a, "missing-reference");
}

#[test]
fn replicas_that_share_a_single_node_claim_are_a_warning() {
    let (scope, node_a) = with_attached_volume("shared");
    let mut web = scope.deployment("web", 2);
    pod_spec(&mut web)["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    scope.run_on(web, &node_a);
    let report = check(&scope, &node_a);
    let held = finding(&report, "last-replica");
    assert_eq!((&held["severity"], &held["object"]["name"]), (&json!("warning"), &json!("web")));
}
