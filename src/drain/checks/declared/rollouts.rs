//! Deployments whose rolling update would wait for a claim that the old pod holds.
//!
//! By default, a Deployment of one replica stops its old pod only once the new one is ready. If the
//! new pod cannot mount their claim meanwhile, neither pod gives way.

use serde_json::Value;

use crate::drain::ids;
use crate::drain::snapshot::gather::manifests::{ManifestClaim, ManifestObjects, ManifestWorkload};
use crate::drain::snapshot::{PodSpec, Templates};
use crate::k8s::{FieldPath, Kind, ObjectRef};
use crate::report::{Finding, Fix, Severity};

/// Words in the names of StorageClasses whose volumes both pods can mount. NFS is not attached to a
/// node, and for a volume on a node's own disk the scheduler sends the new pod to that node.
const UNATTACHED_CLASS_WORDS: [&str; 6] = ["local", "hostpath", "lvm", "manual", "nfs", "zfs"];

pub(super) fn check(manifests: &ManifestObjects<'_>, templates: &Templates) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (namespace, workloads) in &manifests.workloads {
        for workload in workloads {
            // Several replicas that share such a claim show that it can be shared in some way.
            let replicas =
                templates.all.get(&workload.object).and_then(|template| template.replicas());
            if replicas.is_some_and(|replicas| replicas.count == 1) {
                findings.extend(waits_for_claim(manifests, namespace, workload, workloads));
            }
        }
    }
    findings
}

/// `neighbours` are all workloads of the namespace.
fn waits_for_claim(
    manifests: &ManifestObjects<'_>,
    namespace: &str,
    workload: &ManifestWorkload,
    neighbours: &[ManifestWorkload],
) -> Option<Finding> {
    let change = workload.starts_new_pod_first.clone()?;
    let mut claims = workload
        .spec
        .claims()
        .filter_map(|name| manifests.claims.get(namespace, name).ok().flatten())
        .filter(|claim| !is_shared(claim, workload, neighbours));
    let (claim, consequence) =
        claims.find_map(|claim| Some((claim, when_new_pod_waits(claim, &workload.spec)?)))?;
    let name = &claim.metadata.name;
    let message = format!(
        "Its rolling update keeps the old pod until the new one is ready, and the old pod holds the \
         {} claim {name}. {consequence}",
        claim.spec.access_modes.join(", ")
    );
    let strategy = FieldPath::of("spec.strategy");
    let recreate = change
        .set(strategy.key("type"), "Recreate")
        .set(strategy.key("rollingUpdate"), Value::Null);
    let finding = Finding::new(ids::ROLLOUT_WAITS_FOR_CLAIM, Severity::Warning, message)
        .on(workload.object.clone())
        .related([ObjectRef::of(&Kind::PVC, namespace, name)])
        .hint(
            "With the strategy Recreate the old pod stops first, so each rollout has a short gap.",
        );
    Some(finding.fix([Fix::Change(recreate)]))
}

/// Whether another Deployment or StatefulSet mounts the claim too. Then the claim can be shared in
/// some way, and stopping the old pod first would not free it.
fn is_shared(
    claim: &ManifestClaim,
    workload: &ManifestWorkload,
    neighbours: &[ManifestWorkload],
) -> bool {
    if claim.spec.access_modes == ["ReadWriteOncePod"] {
        return false;
    }
    neighbours.iter().any(|other| {
        other.object != workload.object
            && other.makes_new_pods
            && [Kind::DEPLOYMENT.name, Kind::STATEFUL_SET.name].contains(&other.object.kind)
            && other.spec.claims().any(|name| *name == claim.metadata.name)
    })
}

/// A sentence on when a second pod of this spec cannot mount the claim. `None` if it may be able to.
fn when_new_pod_waits(claim: &ManifestClaim, spec: &PodSpec) -> Option<&'static str> {
    let [access_mode] = &claim.spec.access_modes[..] else { return None };
    if access_mode == "ReadWriteOncePod" {
        return Some("So every rollout hangs.");
    }
    if access_mode != "ReadWriteOnce" || is_tied_to_one_node(spec) || may_need_no_attachment(claim)
    {
        return None;
    }
    Some("So a rollout hangs whenever the new pod gets another node.")
}

fn is_tied_to_one_node(spec: &PodSpec) -> bool {
    let has_required_affinity = spec.affinity.as_ref().is_some_and(|affinity| {
        affinity.node_affinity.required.is_some() || !affinity.pod_affinity.required.is_empty()
    });
    !spec.node_name.is_empty()
        || spec.node_selector.contains("kubernetes.io/hostname")
        || has_required_affinity
}

/// Whether the claim asks for a volume that someone made by hand, or for a class that is not attached
/// to one node at a time.
fn may_need_no_attachment(claim: &ManifestClaim) -> bool {
    let class = claim.spec.storage_class_name.as_deref();
    let is_static =
        !claim.spec.volume_name.is_empty() || claim.spec.selector.is_some() || class == Some("");
    is_static
        || class.is_some_and(|class| UNATTACHED_CLASS_WORDS.iter().any(|word| class.contains(word)))
}
