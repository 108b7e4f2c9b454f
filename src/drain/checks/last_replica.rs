//! The drain holds a workload's last ready replica, or its quorum, until a replacement is ready.
//! This check finds the workloads for which that wait would never end.
//!
//! A pod is stuck if the simulated drain would make it wait for ever.

use std::collections::BTreeMap;

use super::CheckContext;
use super::found::{Cause, Findings, Found};
use super::startup::driver_limits_attachments;
use crate::drain::ids;
use crate::drain::plan::WorkloadPlan;
use crate::drain::policy::WaitReason;
use crate::drain::snapshot::{Pod, PodTerm, Snapshot, WorkloadRef};
use crate::k8s::Str;
use crate::report::{Finding, Severity};
use crate::words;

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    let mut stuck: BTreeMap<WorkloadRef, Vec<&Pod>> = BTreeMap::new();
    for pod in context.plan.simulation.stuck_on(WaitReason::MinReady) {
        stuck.entry(WorkloadRef::of(pod, &context.cluster.workloads)).or_default().push(pod);
    }
    for (workload_ref, pods) in stuck {
        let Some(workload) = context.plan.workload(&workload_ref) else { continue };
        let finding = no_replacement_gets_ready(workload, &pods);
        findings.add(Found::following_from(finding, &[Cause::Finding(ids::NO_ROOM)]));
    }
    for workload in &context.plan.workloads {
        findings.add_all(held_replica_blocks_replacements(context, workload));
    }
    findings
}

/// Returns the finding on a workload whose `stuck` pods the drain would hold for ever.
fn no_replacement_gets_ready(workload: &WorkloadPlan<'_>, stuck: &[&Pod]) -> Finding {
    let names = words::list(stuck.iter().map(|pod| &pod.name));
    let mut message =
        format!("The drain would hold {names} until a replacement is ready, and none will be.");
    let mut remedy = "Make room first.";
    if workload.quorum > 0 {
        let WorkloadPlan { quorum, quorum_members, .. } = workload;
        message = format!("Its quorum needs {quorum} of {quorum_members} members ready. {message}");
        remedy = "Repair its members or make room first.";
    }
    Finding::new(ids::LAST_REPLICA, Severity::Error, message)
        .on(workload.workload_ref.object())
        .related(stuck.iter().map(|pod| pod.object()))
        .hint(format!("{remedy} To evict all the same, and take the workload down:"))
        .offer_allow()
}

/// Where all replicas must run on one node, the replica that is held keeps every replacement from
/// starting elsewhere.
fn held_replica_blocks_replacements(
    context: &CheckContext<'_, '_>,
    workload: &WorkloadPlan<'_>,
) -> Option<Finding> {
    let cluster = context.cluster;
    let holds_last_replica = workload.workload_ref.replica_controller().is_some()
        && workload.ready >= 2
        && workload.ready_elsewhere() == 0
        && workload.replicas(&context.planner.guards).min_ready > 0;
    if !holds_last_replica {
        return None;
    }
    let (pod, replacement) = workload.replacements().find(|(pod, _)| pod.is_ready())?;
    if workload.pods().any(|other| other.node != pod.node) {
        return None;
    }
    let mut affinity_terms =
        replacement.spec.affinity.iter().flat_map(|affinity| &affinity.pod_affinity.required);
    let (severity, cause) = if affinity_terms.any(|term| ties_to_node_of(cluster, term, pod)) {
        (Severity::Error, "Its pods must share a node".into())
    } else {
        let mut claims = replacement.spec.claims();
        let claim = claims.find(|claim| all_share_single_node_claim(cluster, workload, claim))?;
        let is_certain = driver_limits_attachments(cluster, pod, claim);
        let cause = format!("Its pods share the claim {claim}, which one node at a time can use");
        (if is_certain { Severity::Error } else { Severity::Warning }, cause)
    };
    let message = format!("{cause}, so no replacement starts while the last replica is held.");
    let finding = Finding::new(ids::LAST_REPLICA, severity, message)
        .on(workload.workload_ref.object())
        .hint("To move them together, with downtime:");
    Some(finding.offer_allow())
}

/// Whether this required pod affinity can be met only on the pod's node: it selects the pod, and no
/// pod on any other node.
fn ties_to_node_of(cluster: &Snapshot, term: &PodTerm, pod: &Pod) -> bool {
    let Some(selector) = &term.label_selector else { return false };
    let mut selected = cluster
        .pods
        .within(&pod.namespace)
        .iter()
        .filter(|other| other.is_active() && selector.matches(&other.labels));
    term.topology_key == "kubernetes.io/hostname"
        && selector.matches(&pod.labels)
        && selected.all(|other| other.node == pod.node)
}

/// Whether every leaving pod of the workload mounts this claim, and the claim is bound to a CSI
/// volume that one node at a time can use.
fn all_share_single_node_claim(
    cluster: &Snapshot,
    workload: &WorkloadPlan<'_>,
    name: &Str,
) -> bool {
    let Ok(Some(claim)) = cluster.claims.get(&workload.workload_ref.namespace, name) else {
        return false;
    };
    let Ok(Some(volume)) = cluster.volumes.get("", &claim.spec.volume_name) else { return false };
    !claim.is_shared()
        && volume.spec.csi.is_some()
        && workload.pods().all(|pod| pod.spec.claims().any(|mounted| mounted == name))
}
