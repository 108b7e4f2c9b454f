//! Will the replacement get a node, and start there?

use crate::support::*;

fn volume_affinity(key: &str, value: &str) -> Value {
    let requirement = json!({"key": key, "operator": "In", "values": [value]});
    json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [requirement]}]}}}})
}

#[test]
fn an_autoscaler_adds_no_node_that_reaches_another_nodes_disk() {
    let stays_down = ["error no-room db"];
    let may_fit = ["unknown placement-unknown db"];
    dump("autoscaler-and-local-volume").finds(&stays_down);
    let zonal = || dump("autoscaler-and-zonal-volume");
    zonal().finds(&may_fit);
    let by =
        |key, value| zonal().patch("PersistentVolume/pv-data-db-0", volume_affinity(key, value));
    by("topology.ebs.csi.aws.com/zone", "east-1").finds(&may_fit);
    by("openebs.io/nodeid", "4f1c").finds(&stays_down);
    let local = json!({"spec": {"csi": null, "local": {"path": "/mnt"}}});
    by("example.com/shelf", "7").patch("PersistentVolume/pv-data-db-0", local).finds(&stays_down);
}

#[test]
fn an_autoscaler_adds_no_node_for_its_own_only_pod() {
    let own = || dump("autoscaler-has-no-room-itself");
    own().finds(&["error no-room cluster-autoscaler"]).says("adds no node without this pod");
    own()
        .copy(
            "Pod/cluster-autoscaler-hrcd-a",
            "cluster-autoscaler-hrcd-b",
            json!({"spec": {"nodeName": "node-b"}}),
        )
        .finds(&["unknown placement-unknown cluster-autoscaler"]);
}

#[test]
fn a_node_where_the_pod_cannot_start_is_no_room_and_beside_others_a_hazard() {
    let windows = || dump("destination-runs-windows");
    let mixed = || windows().node("node-c", json!({"kubernetes.io/os": "linux"}));
    windows().finds(&["error no-room cart"]).says("operating system windows");
    mixed().finds(&["warning replacement-fails cart"]).says("node-b has the operating system");
    mixed().pod_spec("cart", json!({"nodeSelector": {"kubernetes.io/os": "linux"}})).finds(&[]);
    let taint = json!({"spec": {"taints": [{"key": "os", "effect": "NoSchedule"}]}});
    mixed().patch("Node/node-b", taint).finds(&[]);

    let no_driver = || dump("destination-lacks-csi-driver");
    no_driver().finds(&["error no-room wiki"]).says("nfs.csi.k8s.io");
    no_driver().copy("CSINode/node-a", "node-b", json!({})).finds(&[]);
    let inline = json!({"volumes": [{"name": "data", "csi": {"driver": "nfs.csi.k8s.io"}}]});
    no_driver().pod_spec("wiki", inline).finds(&["error no-room wiki"]);

    let never = || dump("image-is-never-pulled");
    let images = |images| never().patch("Node/node-b", json!({"status": {"images": images}}));
    never().finds(&["error no-room cart"]).says("cart:dev");
    images(json!([{"names": ["example.com/cart:dev"]}])).finds(&[]);
    images(json!([])).finds(&["unknown placement-unknown cart"]);
}

#[test]
fn in_tree_and_ephemeral_volumes_count_against_the_drivers_limit() {
    let drivers =
        json!({"spec": {"drivers": [{"name": "ebs.csi.aws.com", "allocatable": {"count": 2}}]}});
    for name in ["in-tree-volume-over-limit", "ephemeral-volume-fills-limit"] {
        dump(name).finds(&["error no-room db"]).says("can attach no more volumes");
        dump(name).patch("CSINode/node-b", drivers.clone()).finds(&[]);
    }
    dump("ephemeral-volume-fills-limit").drain("node-b").finds(&["error no-room builder"]);
}

#[test]
fn a_read_write_once_claim_stays_with_the_pod_that_stays() {
    let shared = || dump("shared-claim-stays-attached");
    let web = "node-a --pod-selector=app=web";
    shared().drain(web).finds(&["warning replacement-fails web"]).says("thumbs-mvjn-a");
    let drivers =
        json!({"spec": {"drivers": [{"name": "ebs.csi.aws.com", "allocatable": {"count": 9}}]}});
    shared().patch("CSINode/node-a", drivers).drain(web).finds(&["error replacement-fails web"]);
    shared().and("shared-claim-on-many-nodes").drain(web).finds(&[]);
    shared().finds(&["warning replacement-fails thumbs"]).says("different nodes");
}

#[test]
fn nominated_and_stuck_pods_keep_their_room() {
    let nominated = || dump("nominated-pod-takes-the-room").remove("Pod/sweep-a");
    nominated().finds(&["error no-room cart"]).says("nominated");
    nominated().patch("Pod/trainer-ptpc-a", json!({"spec": {"priority": -1}})).finds(&[]);

    let ending = |at| {
        let patch = json!({"metadata": {"deletionTimestamp": at}});
        dump("stuck-pod-takes-the-room").patch("Pod/sweep-a", patch)
    };
    ending(LONG_AGO).finds(&["error no-room cart"]);
    ending(RECENTLY).finds(&[]);
}

#[test]
fn what_looks_like_no_room_and_is_not() {
    let unknown = ["unknown placement-unknown infer"];
    dump("extended-resource-from-dra").finds(&unknown);
    dump("extended-resource-from-dra").remove("DeviceClass/gpu").finds(&unknown);

    dump("neighbours-resize-is-infeasible").finds(&[]);
    let deferred = json!([{"type": "PodResizePending", "status": "True", "reason": "Deferred"}]);
    dump("neighbours-resize-is-infeasible")
        .patch("Pod/big-vnsb-a", json!({"status": {"conditions": deferred}}))
        .finds(&["error no-room cart"]);

    dump("toleration-greater-than").finds(&[]);
    let less =
        json!({"tolerations": [{"key": "example.com/sla", "operator": "Lt", "value": "995"}]});
    dump("toleration-greater-than").pod_spec("cart", less).finds(&["error no-room cart"]);
}

#[test]
fn a_pod_that_waits_for_the_claim_elsewhere_does_not_show_that_it_is_shared() {
    let pending =
        json!({"spec": {"nodeName": "node-b"}, "status": {"phase": "Pending", "conditions": []}});
    let shared =
        dump("shared-claim-stays-attached").copy("Pod/thumbs-mvjn-a", "thumbs-mvjn-b", pending);
    shared
        .drain("node-a --pod-selector=app=web")
        .finds(&["warning replacement-fails web"])
        .says("thumbs-mvjn-a");
}

#[test]
fn the_last_replica_keeps_an_attached_claim_only_while_it_is_held() {
    let two = json!({"spec": {"replicas": 2}});
    let pair = dump("shared-claim-stays-attached")
        .remove("Pod/thumbs-mvjn-a")
        .patch("Deployment/web", two.clone())
        .patch("ReplicaSet/web-zffw", two)
        .copy("Pod/web-zffw-a", "web-zffw-b", json!({}));
    let together = "warning all-replicas-on-node web";
    pair.finds(&["warning last-replica web"]);
    let drivers =
        json!({"spec": {"drivers": [{"name": "ebs.csi.aws.com", "allocatable": {"count": 9}}]}});
    let attached = pair.patch("CSINode/node-a", drivers);
    attached.finds(&["error last-replica web"]);
    attached.drain("node-a --allow=last-replica").finds(&[together]);
}
