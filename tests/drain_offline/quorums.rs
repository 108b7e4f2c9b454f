//! What is lost when several members of one group leave?

use crate::support::*;

fn fewest_ready(verdict: &Verdict) -> &Value {
    &verdict.0["workloads"][0]["fewestReady"]
}

fn etcd_pdb(max_unavailable: usize) -> Value {
    let mut pdb = pdb("etcd", json!({"app": "etcd"}), json!({"maxUnavailable": max_unavailable}));
    pdb["metadata"]["namespace"] = json!("kv");
    pdb
}

#[test]
fn a_quorum_is_kept_by_pacing_or_is_an_error() {
    let etcd = || dump("quorum-on-one-node");
    assert_eq!(fewest_ready(&etcd().finds(&[]).acts("etcd-1", "wait")), 2);
    let other = json!({"containers": [{"name": "main", "image": "web:1"}]});
    assert_eq!(fewest_ready(&etcd().pod_spec("etcd", other).finds(&[])), 1);
    assert_eq!(fewest_ready(&etcd().add(etcd_pdb(2)).drain("node-a")), 2);
    etcd().drain("node-b").finds(&[]).acts("etcd-2", "evict");

    etcd()
        .patch("Pod/etcd-0", waiting("CrashLoopBackOff"))
        .drain("node-b")
        .finds(&["error last-replica etcd"])
        .says("quorum");
    etcd()
        .patch("Node/node-b", cordoned())
        .finds(&["error last-replica etcd", "warning no-room etcd"]);
}

#[test]
fn allowing_the_last_replica_hides_no_loss_of_quorum() {
    let etcd = || dump("quorum-on-one-node");
    let line = "node-a --allow=last-replica";
    etcd().drain(line).finds(&["warning quorum-lost etcd"]);
    etcd()
        .patch("Node/node-b", cordoned())
        .drain(line)
        .finds(&["error quorum-lost etcd", "warning no-room etcd"]);
    etcd().add(etcd_pdb(1)).drain(line).finds(&[]);
}

#[test]
fn two_members_spare_none() {
    dump("statefulset-pair-has-no-quorum").finds(&[]);
    let zookeeper = json!({"containers": [{"name": "main", "image": "zookeeper:3"}]});
    let pair = dump("statefulset-pair-has-no-quorum").pod_spec("web", zookeeper);
    pair.finds(&["warning quorum-lost web"]);
    pair.patch("Node/node-b", cordoned()).finds(&["error quorum-lost web", "warning no-room web"]);
}

#[test]
fn more_than_half_of_the_control_planes_must_remain() {
    let four = || dump("half-of-four-control-planes");
    four().drain("cp-1 cp-2").finds(&["error control-plane-majority"]);
    four().drain("cp-1").finds(&[]);
    four()
        .patch("Node/cp-2", cordoned())
        .drain("cp-1")
        .finds(&["warning control-plane-majority cp-1"]);
    let down = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    four().patch("Node/cp-2", down).drain("cp-1").finds(&["error control-plane-majority cp-1"]);
}

#[test]
fn etcds_majority_is_counted_by_its_ready_members() {
    let crashing =
        dump("half-of-four-control-planes").patch("Pod/etcd-cp-2", waiting("CrashLoopBackOff"));
    crashing
        .drain("cp-1")
        .finds(&["error control-plane-majority cp-1"])
        .says("no ready member on cp-2");
    crashing
        .clone()
        .remove("Pod/etcd-cp-2")
        .drain("cp-1")
        .finds(&["error control-plane-majority cp-1"]);
    crashing.drain("cp-2").finds(&[]);
    let scheduler = json!({"containers": [{"name": "main", "image": "kube-scheduler:v1"}]});
    crashing.pod_spec("etcd", scheduler).drain("cp-1").finds(&[]);
}
