//! What a node waits for after its command, and what its soak takes for harm.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::drain::etcd;
use crate::k8s::{Kind, ObjectRef, Str};
use crate::roll::cache::Cache;
use crate::roll::objects::{Lifecycle, Node, Pod, PodState};
use crate::roll::record::{ReadyPods, RollRecord};

/// A controller that has not created a pod in this time wants none.
const POD_CREATION: Duration = Duration::from_secs(15);
/// A kubelet that has been Ready for this long has reported each of its pods anew.
const STATUS_PASSES: Duration = Duration::from_secs(30);
/// A node's annotations may hold 256 KiB.
const MOST_FAILING: usize = 500;

/// Notes what is ready before a node's drain. What an earlier attempt noted still counts.
pub fn note_ready_pods(record: &mut RollRecord, node: &Node, cache: &Cache) {
    for pod in cache.pods_on(&node.name) {
        let is_ready = pod.is_ready();
        let (list, ready) = match pod.lifecycle {
            // On a node that is down none is ready, and all are expected back.
            Lifecycle::Stays => (&mut record.node_pods, usize::from(is_ready || !node.is_ready)),
            _ if pod.is_replica() && is_ready => {
                (&mut record.workloads, cache.ready(&pod.workload))
            }
            _ => continue,
        };
        expect(list, &pod.workload, ready);
    }
}

pub fn expect(list: &mut Vec<ReadyPods>, object: &ObjectRef, ready: usize) {
    match list.iter_mut().find(|it| it.object == *object) {
        Some(known) => known.ready = known.ready.max(ready),
        None => list.push(ReadyPods { object: object.clone(), ready }),
    }
}

/// A DaemonSet's pod or a static pod that is not back, on a node that has been Ready for so long.
/// One that was not ready before the drain is not awaited.
pub fn missing_node_pod(
    record: &RollRecord,
    node: &Node,
    ready_for: Duration,
    cache: &Cache,
) -> Option<ObjectRef> {
    let pods = || cache.pods_on(&node.name).filter(|pod| pod.lifecycle == Lifecycle::Stays);
    let was_unready =
        |pod: &Pod| record.node_pods.iter().any(|it| it.object == pod.workload && it.ready == 0);
    // A kubelet reports its new bootID before it reports that its pods have stopped.
    let may_be_stale =
        record.replaces.is_none() && node.has_rebooted(record) && ready_for < STATUS_PASSES;
    let is_stale =
        |pod: &Pod| may_be_stale && pod.started.is_some() && pod.started <= record.last_start;
    let is_back = |pod: &Pod| pod.state == PodState::Ready && !is_stale(pod);
    let unready =
        pods().find(|pod| pod.state != PodState::Ending && !is_back(pod) && !was_unready(pod));
    let unready = unready.map(|pod| &pod.workload);
    // A static pod's name ends in its node's, so on a new node it is another.
    let is_expected = |it: &&ReadyPods| {
        it.ready > 0 && (record.replaces.is_none() || it.object.kind != Kind::POD.name)
    };
    let absent = (record.node_pods.iter().filter(is_expected).map(|it| &it.object))
        .filter(|it| !pods().any(|pod| pod.workload == **it && pod.state == PodState::Ready))
        .find(|it| ready_for < POD_CREATION || cache.has_unscheduled_pod(it));
    unready.or(absent).cloned()
}

/// The nodes whose etcd members are down, if etcd would have no majority without this node's.
pub fn missing_etcd_members<'c>(node: &Node, cache: &'c Cache) -> Option<Vec<&'c Str>> {
    if !cache.pods_on(&node.name).any(|pod| pod.is_etcd_member) {
        return None;
    }
    let hosts = cache.nodes().map(|host| etcd::Host {
        name: &host.name,
        labels: &host.labels,
        is_control_plane: host.is_control_plane,
        is_ready: host.is_ready,
        is_member_ready: cache
            .pods_on(&host.name)
            .filter(|pod| pod.is_etcd_member)
            .map(Pod::is_ready)
            .min(),
    });
    etcd::lost_majority(hosts, |name| *name == node.name).map(|lost| lost.down)
}

/// A taint that keeps pods off a replacement, and that the old node lacked.
pub fn startup_taint<'n>(record: &RollRecord, node: &'n Node) -> Option<&'n Str> {
    record.replaces.as_ref()?;
    let known = record.taints.as_ref()?;
    node.taints.iter().find(|taint| !known.contains(*taint))
}

/// Whether a workload has fewer ready pods than it had, after a wait of so long. With no pod on its
/// way, it has been scaled down.
pub fn is_short(workload: &ReadyPods, waited: Duration, cache: &Cache) -> bool {
    cache.ready(&workload.object) < workload.ready
        && (waited < POD_CREATION || cache.unready_pods().any(|it| it.workload == workload.object))
}

/// What a pod's failure is held against. A DaemonSet's pod says nothing of those on other nodes.
fn subject(pod: &Pod) -> ObjectRef {
    let namespace = pod.workload.namespace.as_deref().unwrap_or_default();
    match pod.lifecycle {
        Lifecycle::Stays => ObjectRef::of(&Kind::POD, namespace, &pod.name),
        _ => pod.workload.clone(),
    }
}

/// Those on other cordoned nodes are in a maintenance of their own.
fn unready_pods<'c>(node: &str, cache: &'c Cache) -> impl Iterator<Item = &'c Pod> {
    cache.unready_pods().filter(move |pod| {
        pod.node == node || !cache.node(&pod.node).is_some_and(|it| it.is_cordoned)
    })
}

/// Notes what a soak is not to blame on the node, unless an earlier attempt has.
pub fn note_failing(record: &mut RollRecord, node: &str, cache: &Cache) {
    let failing = unready_pods(node, cache).filter(|pod| pod.state != PodState::Starting);
    record.failing.get_or_insert_with(|| {
        BTreeSet::from_iter(failing.map(subject)).into_iter().take(MOST_FAILING).collect()
    });
}

/// The unready pods that may be the doing of this node's maintenance.
pub fn suspect_pods<'c>(
    record: &RollRecord,
    node: &str,
    cache: &'c Cache,
) -> impl Iterator<Item = &'c Pod> {
    let was_failing = |pod: &Pod| record.failing.iter().any(|it| it.contains(&subject(pod)));
    unready_pods(node, cache).filter(move |pod| !was_failing(pod))
}
