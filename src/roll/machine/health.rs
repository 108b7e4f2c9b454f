//! Compares the pods in the cache with what a node's record says was healthy before its drain. The
//! answers say what the node still waits for after its command, and which pods fail its soak.
//!
//! A *record* is the annotation in which a roll keeps a node's progress on the Node.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::drain::{EtcdHost, etcd_lost_majority};
use crate::k8s::{Kind, ObjectRef, Str};
use crate::roll::cache::Cache;
use crate::roll::objects::{Lifecycle, Node, Pod, PodState};
use crate::roll::record::{ReadyPods, RollRecord};

/// A controller that has not created a pod within this time is taken to want none.
const POD_CREATION_TIME: Duration = Duration::from_secs(15);
/// A kubelet that has been Ready for this long has reported the status of each of its pods anew.
const STATUS_REFRESH_TIME: Duration = Duration::from_secs(30);
/// The most failing workloads that a record lists, since a node's annotations may hold only 256 KiB.
const MAX_RECORDED_FAILURES: usize = 500;

/// Writes into the record what is ready before the node's drain. Where an earlier attempt has
/// recorded a higher count, that count stays.
pub(crate) fn record_ready_pods(record: &mut RollRecord, node: &Node, cache: &Cache) {
    for pod in cache.pods_on(&node.name) {
        if pod.stays_on_node() {
            // No pod is ready on a node that is down, and all of them are expected back.
            let is_expected = pod.is_ready() || !node.is_ready;
            expect_at_least(&mut record.node_pods, &pod.workload, usize::from(is_expected));
        } else if pod.is_replica() && pod.is_ready() {
            expect_at_least(&mut record.workloads, &pod.workload, cache.ready_count(&pod.workload));
        }
    }
}

/// Raises the list's count of ready pods for the workload to `ready`, and adds it if it is missing.
pub(crate) fn expect_at_least(list: &mut Vec<ReadyPods>, workload: &ObjectRef, ready: usize) {
    match list.iter_mut().find(|entry| entry.object == *workload) {
        Some(entry) => entry.ready = entry.ready.max(ready),
        None => list.push(ReadyPods { object: workload.clone(), ready }),
    }
}

/// A DaemonSet or static pod that is not back on the node, which has been Ready for `ready_for`.
/// One that was not ready before the drain is not awaited.
pub(crate) fn missing_node_pod<'a>(
    record: &'a RollRecord,
    node: &Node,
    ready_for: Duration,
    cache: &'a Cache,
) -> Option<&'a ObjectRef> {
    unready_node_pod(record, node, ready_for, cache)
        .or_else(|| absent_node_pod(record, node, ready_for, cache))
}

/// The owner of a DaemonSet or static pod that is on the node, and is not known to be ready.
fn unready_node_pod<'c>(
    record: &RollRecord,
    node: &Node,
    ready_for: Duration,
    cache: &'c Cache,
) -> Option<&'c ObjectRef> {
    // A kubelet reports its new bootID before it reports that the reboot has stopped its pods.
    let statuses_may_be_stale =
        record.replaces.is_none() && node.has_rebooted(record) && ready_for < STATUS_REFRESH_TIME;
    for pod in cache.pods_on(&node.name) {
        if !pod.stays_on_node() || pod.state == PodState::Ending {
            continue;
        }
        let started_before_reboot = pod.started.is_some() && pod.started <= record.last_start;
        let is_back =
            pod.state == PodState::Ready && !(statuses_may_be_stale && started_before_reboot);
        let was_unready =
            record.node_pods.iter().any(|entry| entry.object == pod.workload && entry.ready == 0);
        if !is_back && !was_unready {
            return Some(&pod.workload);
        }
    }
    None
}

/// A DaemonSet or static pod that was ready on the node before, and whose new pod may still come.
fn absent_node_pod<'r>(
    record: &'r RollRecord,
    node: &Node,
    ready_for: Duration,
    cache: &Cache,
) -> Option<&'r ObjectRef> {
    for ReadyPods { object: owner, ready } in &record.node_pods {
        // A static pod's name ends in that of its node, so a replacement never has the same pod.
        let is_static_pod_of_old_node = record.replaces.is_some() && owner.kind == Kind::POD.name;
        if *ready == 0 || is_static_pod_of_old_node {
            continue;
        }
        let is_back = cache.pods_on(&node.name).any(|pod| {
            pod.stays_on_node() && pod.workload == *owner && pod.state == PodState::Ready
        });
        if !is_back && (ready_for < POD_CREATION_TIME || cache.has_unscheduled_pod(owner)) {
            return Some(owner);
        }
    }
    None
}

/// If etcd would lose its majority without this node's member, the nodes whose members are down.
pub(crate) fn missing_etcd_members<'c>(node: &Node, cache: &'c Cache) -> Option<Vec<&'c Str>> {
    if !cache.pods_on(&node.name).any(|pod| pod.is_etcd_member) {
        return None;
    }
    let hosts = cache.nodes().map(|host| {
        let members = cache.pods_on(&host.name).filter(|pod| pod.is_etcd_member);
        EtcdHost {
            name: &host.name,
            labels: &host.labels,
            is_control_plane: host.is_control_plane,
            is_ready: host.is_ready,
            is_member_ready: members.map(Pod::is_ready).min(),
        }
    });
    etcd_lost_majority(hosts, |name| *name == node.name).map(|lost| lost.down)
}

/// A taint that keeps pods off a replacement node, and that the old node did not have.
pub(crate) fn startup_taint<'n>(record: &RollRecord, node: &'n Node) -> Option<&'n Str> {
    match (&record.replaces, &record.taints) {
        (Some(_), Some(old_taints)) => {
            node.taints.iter().find(|taint| !old_taints.contains(*taint))
        }
        _ => None,
    }
}

/// Whether the workload has fewer ready pods than it had, and more are on their way. A workload that
/// has no unready pod after a long wait has been scaled down.
pub(crate) fn lacks_replicas(before: &ReadyPods, waited: Duration, cache: &Cache) -> bool {
    let has_unready_pod = || cache.unready_pods().any(|pod| pod.workload == before.object);
    cache.ready_count(&before.object) < before.ready
        && (waited < POD_CREATION_TIME || has_unready_pod())
}

/// Writes into the record what is failing already, so that the soak does not blame the node for it.
/// A list from an earlier attempt stays.
pub(crate) fn record_failing_pods(record: &mut RollRecord, node: &str, cache: &Cache) {
    if record.failing.is_some() {
        return;
    }
    let failing: BTreeSet<ObjectRef> = unready_pods_in_service(node, cache)
        .filter(|pod| pod.state != PodState::Starting)
        .map(failure_key)
        .collect();
    record.failing = Some(failing.into_iter().take(MAX_RECORDED_FAILURES).collect());
}

/// The unready pods that were not failing before the node's drain, so its maintenance may be the cause.
pub(crate) fn newly_unready_pods<'c>(
    record: &RollRecord,
    node: &str,
    cache: &'c Cache,
) -> impl Iterator<Item = &'c Pod> {
    let was_failing = |pod: &Pod| {
        record.failing.as_ref().is_some_and(|failing| failing.contains(&failure_key(pod)))
    };
    unready_pods_in_service(node, cache).filter(move |pod| !was_failing(pod))
}

/// The object under which a record lists the pod's failure. That is its workload, except for a
/// DaemonSet's pod, whose failure says nothing of the DaemonSet's pods on other nodes.
fn failure_key(pod: &Pod) -> ObjectRef {
    if pod.lifecycle == Lifecycle::StaysOnNode {
        ObjectRef::of(&Kind::POD, &pod.namespace, &pod.name)
    } else {
        pod.workload.clone()
    }
}

/// The unready pods of the cluster, less those on cordoned nodes other than `own_node`. Such nodes
/// are in a maintenance of their own.
fn unready_pods_in_service<'c>(own_node: &str, cache: &'c Cache) -> impl Iterator<Item = &'c Pod> {
    cache.unready_pods().filter(move |pod| {
        pod.node == own_node || !cache.node(&pod.node).is_some_and(|node| node.is_cordoned)
    })
}
