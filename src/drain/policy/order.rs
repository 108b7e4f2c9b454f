//! The order in which the pods of one node leave.

use crate::drain::operators::{self, Role};
use crate::drain::snapshot::{Backends, Pod, PodSpec, PodTerm, Snapshot};
use crate::k8s::Str;

/// Each wave starts when the one before is gone and has been replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wave {
    Ordinary,
    /// Their replacements have no room, and must not take that of others.
    Unreplaced,
    /// Other pods may need them in order to move.
    Infrastructure,
    /// They serve the other pods of their node for as long as those run.
    NodeHelpers,
}

#[derive(Clone, Copy)]
pub struct LeavingPod<'a> {
    pub pod: &'a Pod,
    /// The spec of its replacement.
    pub spec: &'a PodSpec,
    pub lacks_room: bool,
}

/// `system-cluster-critical`, and `system-node-critical` above it.
const CRITICAL: i32 = 2_000_000_000;

/// The wave of each of a node's leaving pods.
pub fn waves(pods: &[LeavingPod<'_>], cluster: &Snapshot, backends: &Backends<'_>) -> Vec<Wave> {
    let own_wave = |it: &LeavingPod<'_>| match it.lacks_room {
        _ if is_last(it.pod) => Wave::NodeHelpers,
        _ if is_infrastructure(it.pod, cluster, backends) => Wave::Infrastructure,
        true => Wave::Unreplaced,
        false => Wave::Ordinary,
    };
    let mut waves: Vec<Wave> = pods.iter().map(own_wave).collect();
    // A pod that keeps a replacement from starting cannot wait for that replacement.
    let mut pending: Vec<usize> = (0..pods.len()).filter(|at| may_depend(&pods[*at])).collect();
    while let Some(earlier) = pending.pop() {
        for later in 0..pods.len() {
            if waves[later] > waves[earlier] && depends_on(&pods[earlier], pods[later].pod, cluster)
            {
                waves[later] = waves[earlier];
                pending.push(later);
            }
        }
    }
    waves
}

/// Sorts the pods of one node. Placement gives out room in this order too.
pub fn eviction_order(pod: &Pod, wave: Wave, has_replica_elsewhere: bool) -> impl Ord + use<> {
    // A detached pod takes the place in its PDB that its replacement has made. Then come pods that
    // cost nothing, and then the workloads that need the room most. The name makes two runs on one
    // node hold the same last replica.
    let is_attached = pod.detached().is_none();
    (
        wave,
        is_attached,
        pod.is_ready(),
        has_replica_elsewhere,
        pod.namespace.clone(),
        pod.name.clone(),
    )
}

/// A helper with a claim of its own cannot outlast the storage behind that claim.
fn is_last(pod: &Pod) -> bool {
    operators::role(pod) == Role::NodeHelper && pod.spec.claims().next().is_none()
}

fn is_infrastructure(pod: &Pod, cluster: &Snapshot, backends: &Backends<'_>) -> bool {
    let is_storage = pod.spec.all_containers().any(|it| it.name.starts_with("csi-"))
        || pod.labels.contains("longhorn.io/component")
        || pod.labels.contains("ceph_daemon_type");
    // A primary is let go only once its standbys are off the node.
    is_storage
        || operators::role(pod) == Role::NodeHelper
        || operators::is_server(pod, &cluster.workloads)
        || operators::is_primary(pod)
        || pod.spec.priority.is_some_and(|priority| priority >= CRITICAL)
        || backends.include(pod)
}

fn affinity_terms(spec: &PodSpec) -> impl Iterator<Item = &PodTerm> {
    spec.affinity.iter().flat_map(|affinity| &affinity.pod_affinity.required)
}

fn may_depend(leaving: &LeavingPod<'_>) -> bool {
    affinity_terms(leaving.spec).next().is_some() || leaving.spec.claims().next().is_some()
}

/// Whether the replacement must run beside `other`, or needs a volume that `other` keeps attached.
fn depends_on(leaving: &LeavingPod<'_>, other: &Pod, cluster: &Snapshot) -> bool {
    let namespace = &leaving.pod.namespace;
    let selects = |term: &PodTerm| {
        let in_namespace = term.namespace_selector.is_some()
            || term.namespaces.contains(&other.namespace)
            || (term.namespaces.is_empty() && other.namespace == *namespace);
        in_namespace && term.label_selector.as_ref().is_some_and(|it| it.matches(&other.labels))
    };
    let keeps_attached = |name: &Str| {
        other.namespace == *namespace
            && other.spec.claims().any(|own| own == name)
            && !cluster.claims.get(namespace, name).ok().flatten().is_some_and(|it| it.is_shared())
    };
    affinity_terms(leaving.spec).any(selects) || leaving.spec.claims().any(keeps_attached)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::drain::sample::{self, node, object, pod};

    #[test]
    fn infrastructure_goes_last_unless_it_keeps_a_volume_from_an_earlier_pod() {
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "files"}}]);
        for (mode, expected) in
            [("ReadWriteOnce", Wave::Ordinary), ("ReadWriteMany", Wave::Infrastructure)]
        {
            let cluster = sample::cluster([
                node("a"),
                object("v1", "PersistentVolumeClaim", "files", json!({"accessModes": [mode]})),
                pod("dns-0", "a", json!({"priority": CRITICAL})),
                pod("indexer-0", "a", json!({"priority": CRITICAL, "volumes": volumes})),
                pod("web-0", "a", json!({"volumes": volumes})),
            ]);
            let pods = cluster.pods.on("a").map(|pod| LeavingPod {
                pod,
                spec: &pod.spec,
                lacks_room: false,
            });
            let waves = waves(&pods.collect::<Vec<_>>(), &cluster, &Backends::new(&cluster));
            assert_eq!(waves, [Wave::Infrastructure, expected, Wave::Ordinary]);
        }
    }
}
