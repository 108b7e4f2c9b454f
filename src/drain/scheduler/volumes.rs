//! What a pod's claims say about where it can run.

use rustc_hash::FxHashSet;

use super::filter_failure::FilterFailure;
use crate::cluster::Gap;
use crate::drain::snapshot::{
    CsiNode, NodeSelector, NodeTerm, Pod, PodSpec, Snapshot, StorageClass, Volume,
};
use crate::k8s::{Operator, Requirement, Str};

/// A CSI volume, which counts against its driver's limit on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Attachment<'a> {
    pub driver: &'a str,
    identity: Identity<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Identity<'a> {
    Handle(&'a str),
    /// An ephemeral volume that is yet to be provisioned.
    New {
        old_pod: &'a str,
        volume: &'a str,
    },
}

/// The volume that a claim is bound to, or the reason why that is unknown. A claim that does not
/// exist gives `Ok(None)`, since another check reports missing objects.
fn bound_volume<'a>(
    cluster: &'a Snapshot,
    namespace: &str,
    claim: &str,
) -> Result<Option<&'a Volume>, String> {
    let unread = |gap: &Gap| format!("its claim {claim} cannot be followed, because {gap}");
    let Some(found) = cluster.claims.get(namespace, claim).map_err(unread)? else {
        return Ok(None);
    };
    let volume = cluster.volumes.get("", &found.spec.volume_name).map_err(unread)?;
    volume.map(Some).ok_or_else(|| format!("its claim {claim} is bound to no volume"))
}

/// The volumes of a spec's claims, as far as they are known.
fn bound_volumes<'a>(
    cluster: &'a Snapshot,
    namespace: &str,
    spec: &PodSpec,
) -> impl Iterator<Item = &'a Volume> {
    spec.claims().filter_map(move |claim| bound_volume(cluster, namespace, claim).ok().flatten())
}

fn attachment(volume: &Volume) -> Option<Attachment<'_>> {
    let (driver, handle) = volume.csi_source()?;
    Some(Attachment { driver, identity: Identity::Handle(handle) })
}

/// The name of each ephemeral volume that a class provisions, with that class.
fn provisioned<'a>(
    cluster: &'a Snapshot,
    spec: &'a PodSpec,
) -> impl Iterator<Item = (&'a Str, &'a StorageClass)> {
    spec.ephemeral_volumes().filter_map(|(name, ephemeral)| {
        let class = cluster.storage_class(ephemeral.storage_class_name()).ok().flatten()?;
        Some((name, class))
    })
}

/// The CSI volumes that a running pod has attached.
pub(crate) fn of_running<'a>(
    cluster: &'a Snapshot,
    pod: &'a Pod,
) -> impl Iterator<Item = Attachment<'a>> {
    let ephemeral = pod.spec.ephemeral_volumes().filter_map(|(name, _)| {
        bound_volume(cluster, &pod.namespace, &format!("{}-{name}", pod.name)).ok()?
    });
    bound_volumes(cluster, &pod.namespace, &pod.spec).chain(ephemeral).filter_map(attachment)
}

/// The CSI volumes that a pod with this spec attaches when it replaces `old`.
pub(crate) fn of_replacement<'a>(
    cluster: &'a Snapshot,
    old: &'a Pod,
    spec: &'a PodSpec,
) -> impl Iterator<Item = Attachment<'a>> {
    let new = provisioned(cluster, spec).map(|(volume, class)| Attachment {
        driver: class.driver(),
        identity: Identity::New { old_pod: &old.uid, volume },
    });
    bound_volumes(cluster, &old.namespace, spec).filter_map(attachment).chain(new)
}

/// What could not be read about the pod's volumes.
pub(crate) fn uncertainty(cluster: &Snapshot, old: &Pod, spec: &PodSpec) -> Option<String> {
    for claim in spec.claims() {
        if let Err(reason) = bound_volume(cluster, &old.namespace, claim) {
            return Some(reason);
        }
    }
    if let Some((name, _)) = spec.ephemeral_volumes().next()
        && let Err(gap) = cluster.storage_classes.within("")
    {
        return Some(format!("the class of its ephemeral volume {name} is unknown, because {gap}"));
    }
    if of_replacement(cluster, old, spec).next().is_some()
        && let Err(gap) = cluster.csi_nodes.within("")
    {
        return Some(format!("the nodes' limits on attached volumes are unknown, because {gap}"));
    }
    None
}

/// For each volume that only some nodes reach, a selector of those nodes.
pub(crate) fn node_affinities(
    cluster: &Snapshot,
    namespace: &str,
    spec: &PodSpec,
) -> Vec<NodeSelector> {
    let affinity_of =
        |volume: &Volume| volume.spec.node_affinity.required.clone().or_else(|| zones(volume));
    let new = provisioned(cluster, spec).filter_map(|(_, class)| class.node_selector());
    bound_volumes(cluster, namespace, spec).filter_map(affinity_of).chain(new).collect()
}

/// Whether a volume is on one node's own disk, by whatever label it says so.
pub(crate) fn has_local(cluster: &Snapshot, namespace: &str, spec: &PodSpec) -> bool {
    bound_volumes(cluster, namespace, spec)
        .any(|volume| volume.spec.local.is_some() && volume.spec.node_affinity.required.is_some())
}

/// A selector of the nodes in a volume's zones. An older volume states its zones in a label, joined
/// by `__`. The label does not bind a node that has no zone.
fn zones(volume: &Volume) -> Option<NodeSelector> {
    const ZONE: &str = "topology.kubernetes.io/zone";
    let labels = &volume.metadata.labels;
    let zones = labels.get(ZONE).or(labels.get("failure-domain.beta.kubernetes.io/zone"))?;
    let term = |operator, values| NodeTerm {
        match_expressions: vec![Requirement { key: ZONE.into(), operator, values }],
        match_fields: Vec::new(),
    };
    let within = term(Operator::In, zones.split("__").map(Str::from).collect());
    Some(NodeSelector { node_selector_terms: vec![within, term(Operator::DoesNotExist, vec![])] })
}

/// Whether the `new` volumes would exceed a driver's limit on the node.
pub(crate) fn over_limit<'a>(
    csi_node: Option<&CsiNode>,
    attached: impl Iterator<Item = &'a Attachment<'a>>,
    new: &[Attachment<'a>],
) -> Option<FilterFailure> {
    let limit = |driver| csi_node?.driver(driver)?.limit();
    if new.iter().all(|attachment| limit(attachment.driver).is_none()) {
        return None;
    }
    let mut all: FxHashSet<Attachment<'a>> = attached.copied().collect();
    let added: Vec<&str> = new
        .iter()
        .filter(|attachment| all.insert(**attachment))
        .map(|attachment| attachment.driver)
        .collect();
    let count = |driver| all.iter().filter(|attachment| attachment.driver == driver).count();
    let full = added
        .into_iter()
        .find(|driver| limit(driver).is_some_and(|limit| count(*driver) > limit))?;
    Some(FilterFailure::AttachLimit(full.into()))
}

/// Why no node will do, if a pod that `stays` uses one of the spec's ReadWriteOncePod claims.
pub(crate) fn held_by_another(
    cluster: &Snapshot,
    namespace: &Str,
    spec: &PodSpec,
    stays: impl Fn(&Pod) -> bool,
) -> Option<String> {
    let mut exclusive = spec.claims().filter(|name| {
        let claim = cluster.claims.get(namespace, name).ok().flatten();
        claim.is_some_and(|claim| {
            claim.spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod")
        })
    });
    exclusive.find_map(|claim| {
        let mut users = cluster.pods.using_claim(namespace, claim);
        let holder = users.find(|pod| cluster.occupies_node(pod) && stays(pod))?;
        Some(format!("pod {} holds the ReadWriteOncePod claim {claim}", holder.name))
    })
}
