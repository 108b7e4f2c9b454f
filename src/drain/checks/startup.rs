//! Replacements that are created and get a node, and then do not start.

use rustc_hash::FxHashMap;

use super::CheckContext;
use super::found::Findings;
use crate::drain::ids;
use crate::drain::plan::WorkloadPlan;
use crate::drain::plan::replacement::{REVISION, is_outdated, pods_of};
use crate::drain::snapshot::{Phase, Pod, Snapshot, UNSCHEDULABLE, WorkloadRef};
use crate::k8s::{Kind, ObjectRef, Str};
use crate::report::{Command, Finding, Severity};

/// The workload of each leaving pod, by the pod's UID.
type LeavingPods<'p> = FxHashMap<&'p Str, &'p WorkloadRef>;

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let CheckContext { cluster, plan, .. } = *context;
    let mut leaving = LeavingPods::default();
    for workload in &plan.workloads {
        leaving.extend(workload.pods().map(|pod| (&pod.uid, &workload.workload_ref)));
    }
    let mut findings = Findings::default();
    for workload in &plan.workloads {
        let bad_template =
            broken_revision(cluster, workload).or_else(|| image_not_pulled(cluster, workload));
        let busy_claim = workload.replacements().find_map(|(pod, replacement)| {
            let mut claims = replacement.spec.claims();
            claims.find_map(|claim| claim_in_use(cluster, workload, pod, claim, &leaving))
        });
        for finding in bad_template.into_iter().chain(busy_claim) {
            findings.add(finding.on(workload.workload_ref.object()));
        }
    }
    findings
}

/// An evicted pod of a StatefulSet comes back at the newest revision, also in a stuck rollout.
fn broken_revision(cluster: &Snapshot, workload: &WorkloadPlan<'_>) -> Option<Finding> {
    let (outdated, set) = workload.replacements().find_map(|(pod, replacement)| {
        let set = replacement.owner?;
        (pod.is_ready() && is_outdated(set, pod)).then_some((pod, set))
    })?;
    let updated: Vec<&Pod> = pods_of(cluster, set)
        .filter(|pod| pod.labels.contains(REVISION) && !is_outdated(set, pod))
        .collect();
    if updated.iter().any(|pod| pod.is_ready()) {
        return None;
    }
    let (failing, failure) =
        updated.iter().find_map(|pod| Some((pod, failure_of_revision(cluster, pod)?)))?;
    let message = format!(
        "Its rollout is stuck: no pod of the new revision is ready, and {} is failing ({failure}). \
         The evicted {} would come back at that revision.",
        failing.name, outdated.name
    );
    let undo = Command::kubectl(["rollout", "undo", &format!("statefulset/{}", set.name)]);
    Some(
        Finding::new(ids::REPLACEMENT_FAILS, Severity::Error, message)
            .related([failing.object(), outdated.object()])
            .hint("Repair the template first, or go back to the one that works:")
            .command(undo.namespace(&set.namespace)),
    )
}

/// How an unready pod shows that its revision is broken. That it has no node shows nothing, since
/// the room for a replacement is judged by itself.
fn failure_of_revision<'p>(cluster: &Snapshot, pod: &'p Pod) -> Option<&'p str> {
    match pod.failure() {
        Some(UNSCHEDULABLE) => None,
        Some(failure) => Some(failure),
        None => cluster.is_long_unready(pod).then_some("not ready for long"),
    }
}

/// The running pod has its image on its node. A later pod from the same template can show that the
/// image is no longer to be had.
fn image_not_pulled(cluster: &Snapshot, workload: &WorkloadPlan<'_>) -> Option<Finding> {
    if workload.ready >= workload.controller?.replicas as usize {
        return None;
    }
    let mut of_ready_pods = workload.replacements().filter(|(pod, _)| pod.is_ready());
    let owner = of_ready_pods.find_map(|(_, replacement)| replacement.owner)?;
    let failing = pods_of(cluster, owner).find(|pod| {
        !is_outdated(owner, pod)
            && matches!(pod.failure(), Some("ImagePullBackOff" | "ErrImagePull"))
    })?;
    let message = format!(
        "{} cannot pull its image, and a replacement comes from the same template.",
        failing.name
    );
    let describe = Command::kubectl(["describe", "pod", &failing.name]);
    Some(
        Finding::new(ids::REPLACEMENT_FAILS, Severity::Warning, message)
            .related([failing.object()])
            .hint("Check that the image and its credentials still exist:")
            .command(describe.namespace(&failing.namespace)),
    )
}

/// Whether the claim's CSI driver limits how many volumes it attaches to the pod's node. Not every
/// driver enforces a claim's access mode, but one that counts its attachments does.
pub(super) fn driver_limits_attachments(cluster: &Snapshot, pod: &Pod, claim: &str) -> bool {
    let Some(driver) = csi_driver_of(cluster, pod, claim) else { return false };
    let Ok(Some(node)) = cluster.csi_nodes.get("", &pod.node) else { return false };
    node.driver(driver).is_some_and(|driver| driver.limit().is_some())
}

/// The CSI driver of the volume that one of the pod's claims is bound to.
fn csi_driver_of<'a>(cluster: &'a Snapshot, pod: &Pod, claim: &str) -> Option<&'a str> {
    let claim = cluster.claims.get(&pod.namespace, claim).ok().flatten()?;
    let volume = cluster.volumes.get("", &claim.spec.volume_name).ok().flatten()?;
    volume.csi_source().map(|(driver, _)| driver)
}

/// A ReadWriteOnce volume is attached to one node at a time. So the replacement of `pod` cannot start
/// if another user of the claim stays behind, and may not if another user moves separately.
fn claim_in_use(
    cluster: &Snapshot,
    workload: &WorkloadPlan<'_>,
    pod: &Pod,
    claim: &Str,
    leaving: &LeavingPods<'_>,
) -> Option<Finding> {
    if cluster.claims.get(&pod.namespace, claim).ok().flatten()?.is_shared() {
        return None;
    }
    csi_driver_of(cluster, pod, claim)?;
    // A pod that has not started on another node may be waiting for this very volume.
    let users: Vec<&Pod> = cluster
        .pods
        .using_claim(&pod.namespace, claim)
        .filter(|user| user.is_active() && (user.node == pod.node || user.phase == Phase::Running))
        .collect();
    // A volume that is in use on two nodes shows that its driver does not enforce the access mode.
    if users.iter().any(|user| user.node != pod.node) {
        return None;
    }
    let shared_with = |other: &Pod, severity, consequence: &str| {
        let message =
            format!("It shares the ReadWriteOnce claim {claim} with {}. {consequence}", other.name);
        Finding::new(ids::REPLACEMENT_FAILS, severity, message)
            .related([ObjectRef::of(&Kind::PVC, &pod.namespace, claim), other.object()])
    };
    if let Some(staying) = users.iter().find(|user| !leaving.contains_key(&user.uid)) {
        let is_certain = driver_limits_attachments(cluster, pod, claim);
        let severity = if is_certain { workload.severity_of_loss() } else { Severity::Warning };
        let consequence =
            format!("That pod stays on {}, so the replacement cannot start elsewhere.", pod.node);
        return Some(shared_with(staying, severity, &consequence).hint("Drain the two together."));
    }
    if has_pod_affinity(pod) {
        return None;
    }
    // Of two workloads that share the claim, only the one that sorts first gets the finding.
    let moving_apart = users.iter().find(|user| {
        let sorts_later =
            leaving.get(&user.uid).is_some_and(|other| **other > workload.workload_ref);
        sorts_later && !has_pod_affinity(user)
    })?;
    let consequence = "If their replacements get different nodes, one cannot start.";
    let hint = "Keep them on one node with a required pod affinity.";
    Some(shared_with(moving_apart, Severity::Warning, consequence).hint(hint))
}

fn has_pod_affinity(pod: &Pod) -> bool {
    pod.spec.affinity.as_ref().is_some_and(|affinity| !affinity.pod_affinity.required.is_empty())
}
