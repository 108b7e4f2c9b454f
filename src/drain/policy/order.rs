//! The order in which the pods of one node leave.
//!
//! A detached pod has been taken from its ReplicaSet, which then starts another.

use crate::drain::operators::{self, Role};
use crate::drain::snapshot::{Backends, Pod, PodSpec, PodTerm, Snapshot};
use crate::k8s::Str;

/// The priority of `system-cluster-critical`. That of `system-node-critical` is higher.
const CRITICAL: i32 = 2_000_000_000;

/// A group of one node's pods. Each wave starts when the one before is gone and has been replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wave {
    Ordinary,
    /// Pods whose replacements have no room, and must not take the room of other replacements.
    Unreplaced,
    /// Pods that others may need in order to move, such as storage, DNS and webhooks.
    Infrastructure,
    /// Pods that serve the other pods of their node for as long as those run.
    NodeHelpers,
}

/// What decides the wave of a pod that leaves its node.
#[derive(Clone, Copy)]
pub(crate) struct LeavingPod<'a> {
    pub pod: &'a Pod,
    /// The spec of the pod's replacement.
    pub spec: &'a PodSpec,
    /// Whether no node has room for the replacement.
    pub lacks_room: bool,
}

/// The wave of each of a node's leaving pods, in the order of `pods`.
pub(crate) fn waves(
    pods: &[LeavingPod<'_>],
    cluster: &Snapshot,
    backends: &Backends<'_>,
) -> Vec<Wave> {
    let mut waves: Vec<Wave> =
        pods.iter().map(|leaving| wave_by_role(leaving, cluster, backends)).collect();
    // A pod that keeps another's replacement from starting cannot wait for that replacement. So the
    // pod moves up to the other's wave, and in turn pulls up the pods that it depends on.
    let mut dependents: Vec<usize> =
        (0..pods.len()).filter(|index| may_have_dependencies(&pods[*index])).collect();
    while let Some(dependent) = dependents.pop() {
        for other in 0..pods.len() {
            if waves[other] > waves[dependent]
                && depends_on(&pods[dependent], pods[other].pod, cluster)
            {
                waves[other] = waves[dependent];
                dependents.push(other);
            }
        }
    }
    waves
}

/// The key that sorts the pods of one node. Placement gives out room in this order too.
///
/// Within a wave, a detached pod is first, and takes the place in its PDB that its replacement has
/// made. Unready pods follow, as they cost nothing, and then the workloads with no replica elsewhere,
/// which need the room most. The name makes two runs on one node hold the same last replica.
pub(crate) fn eviction_order(
    pod: &Pod,
    wave: Wave,
    has_replica_elsewhere: bool,
) -> impl Ord + use<> {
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

/// The pod's wave, before its dependencies on other pods are taken into account.
fn wave_by_role(leaving: &LeavingPod<'_>, cluster: &Snapshot, backends: &Backends<'_>) -> Wave {
    let pod = leaving.pod;
    // A helper with a claim of its own cannot stay for longer than the storage behind that claim.
    if operators::role(pod) == Role::NodeHelper && pod.spec.claims().next().is_none() {
        Wave::NodeHelpers
    } else if is_infrastructure(pod, cluster, backends) {
        Wave::Infrastructure
    } else if leaving.lacks_room {
        Wave::Unreplaced
    } else {
        Wave::Ordinary
    }
}

fn is_infrastructure(pod: &Pod, cluster: &Snapshot, backends: &Backends<'_>) -> bool {
    let is_storage = pod.spec.all_containers().any(|container| container.name.starts_with("csi-"))
        || pod.labels.contains("longhorn.io/component")
        || pod.labels.contains("ceph_daemon_type");
    is_storage
        || operators::role(pod) == Role::NodeHelper
        || operators::is_server(pod, &cluster.workloads)
        // An operator releases a database's primary only once its standbys are off the node.
        || operators::is_primary(pod)
        || pod.spec.priority.is_some_and(|priority| priority >= CRITICAL)
        || backends.include(pod)
}

fn required_pod_affinity(spec: &PodSpec) -> impl Iterator<Item = &PodTerm> {
    spec.affinity.iter().flat_map(|affinity| &affinity.pod_affinity.required)
}

/// A quick test that spares most pods the comparison with every other pod of their node.
fn may_have_dependencies(leaving: &LeavingPod<'_>) -> bool {
    required_pod_affinity(leaving.spec).next().is_some() || leaving.spec.claims().next().is_some()
}

/// Whether the replacement must run beside `other`, or needs a volume that `other` keeps attached.
fn depends_on(leaving: &LeavingPod<'_>, other: &Pod, cluster: &Snapshot) -> bool {
    let namespace = &leaving.pod.namespace;
    let selects_other = |term: &PodTerm| {
        let is_in_namespace = term.namespace_selector.is_some()
            || term.namespaces.contains(&other.namespace)
            || (term.namespaces.is_empty() && other.namespace == *namespace);
        is_in_namespace
            && term.label_selector.as_ref().is_some_and(|selector| selector.matches(&other.labels))
    };
    let is_kept_attached_by_other = |claim_name: &Str| {
        if other.namespace != *namespace || !other.spec.claims().any(|name| name == claim_name) {
            return false;
        }
        let claim = cluster.claims.get(namespace, claim_name).ok().flatten();
        !claim.is_some_and(|claim| claim.is_shared())
    };
    required_pod_affinity(leaving.spec).any(selects_other)
        || leaving.spec.claims().any(is_kept_attached_by_other)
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
