//! What a drain is waiting for, in the cluster's own words.
//!
//! A surge starts a pod's replacement before the pod is evicted. A withdrawn pod is marked not
//! ready, and then settles: it runs on until the proxies have dropped it. A PDB's gate lets one
//! request at a time ask that PDB.

use std::collections::BTreeMap;

use super::cache::Listed;
use super::evictions::{EvictionState, PodEviction, Refusal};
use super::nodes::{NodeDrain, NodeHealth};
use super::objects::ObservedPod;
use super::pdb_gates::GateKey;
use super::run_view::RunView;
use crate::drain::ids;
use crate::drain::policy::WaitReason;
use crate::drain::policy::filters::Blocker;
use crate::drain::snapshot::{Pod, WorkloadRef};
use crate::k8s::{Kind, ObjectRef, duration};
use crate::report::{Command, Finding, FindingId, Severity};
use crate::words;

const SKIP_WAIT_HINT: &str =
    "--skip-wait-for-delete-timeout=1 stops waiting for a pod once its grace period is over.";
const EVICT_ANYWAY_HINT: &str = "To evict it all the same, and take the workload down:";

/// Why a pod is still on its node, other than for want of a replacement.
pub(crate) struct Obstacle {
    pub id: &'static FindingId,
    pub cause: String,
}

/// The pods that one obstacle keeps on a node.
struct HeldPods<'e> {
    obstacle: Obstacle,
    pods: Vec<&'e PodEviction>,
}

impl Obstacle {
    fn refused(cause: impl Into<String>) -> Self {
        Self { id: ids::EVICTION_REFUSED, cause: cause.into() }
    }

    fn stuck(cause: impl Into<String>) -> Self {
        Self { id: ids::POD_STUCK, cause: cause.into() }
    }

    /// The server's refusal on behalf of a PDB, reworded so that it names the PDB once.
    fn refused_by_pdb(eviction: &PodEviction, cause: &str) -> Self {
        match &eviction.gate {
            Some(GateKey::Pdb { name, .. }) if !cause.contains(name.as_str()) => {
                Self::refused(format!("PDB {name}: {cause}"))
            }
            _ => Self::refused(cause.replacen("The disruption budget", "PDB", 1)),
        }
    }
}

/// What keeps the pod on its node. `None` if the pod is on its way, or only waits for other pods.
pub(crate) fn obstacle(view: &RunView<'_, '_>, eviction: &PodEviction) -> Option<Obstacle> {
    match eviction.state {
        EvictionState::Gone | EvictionState::Spared | EvictionState::Abandoned(Some(_)) => {
            return None;
        }
        EvictionState::Evicted => return Some(Obstacle::stuck(why_still_stopping(view, eviction))),
        _ => {}
    }
    match (eviction.wait, &eviction.refusal) {
        (Some(WaitReason::Completion), _) => {
            Some(Obstacle::stuck("awaited until it finishes, and still running"))
        }
        (_, Some(Refusal::ForGood(cause))) => Some(Obstacle::refused(cause)),
        (Some(wait), _) if wait != WaitReason::Pdb => None,
        (_, Some(Refusal::Pdb(cause))) => Some(Obstacle::refused_by_pdb(eviction, cause)),
        (_, Some(Refusal::ForNow(cause))) => Some(Obstacle::refused(cause)),
        // The pod waits at a gate at which another pod may have been refused.
        (Some(_), None) => {
            let cause = view.evictions.gates().refusal(eviction.gate.as_ref()?)?;
            Some(Obstacle::refused_by_pdb(eviction, cause))
        }
        (None, None)
            if eviction.state == EvictionState::Settling && !eviction.timer.is_running() =>
        {
            Some(Obstacle::stuck("marked not ready, but still in an EndpointSlice"))
        }
        (None, None) => None,
    }
}

/// Why an evicted pod has not gone yet.
fn why_still_stopping(view: &RunView<'_, '_>, eviction: &PodEviction) -> String {
    let node = &view.nodes[eviction.node];
    if view.planner.options.out_of_service {
        "the pod garbage collector has yet to remove it".into()
    } else if node.health == NodeHealth::KubeletSilent {
        format!("the kubelet of {} is not answering", node.name)
    } else if !eviction.pod.finalizers.is_empty() {
        format!("held by the finalizer {}", words::list(&eviction.pod.finalizers))
    } else {
        "still stopping".into()
    }
}

/// A clause on what has become of the workload's replacements.
pub(crate) fn describe_replacements(view: &RunView<'_, '_>, workload: &WorkloadRef) -> String {
    let pods: Vec<&ObservedPod> =
        view.cache.replicas(workload).into_iter().map(|replica| replica.observed).collect();
    let newest_unready = pods
        .iter()
        .filter(|ObservedPod { pod, .. }| pod.is_active() && !pod.is_ready() && !pod.is_withdrawn())
        .max_by_key(|observed| (observed.pod.started, &observed.pod.name));
    if let Some(unready) = newest_unready {
        return describe_unready_pod(view, unready);
    }
    let counts = view.counts(workload);
    let is_surging = pods.iter().any(|observed| observed.pod.detached().is_some());
    if is_surging && counts.ready > view.goal(workload, &counts) {
        "the replacement is not yet past minReadySeconds, or in every Service".into()
    } else if let Some(failure) = creation_failure(view, workload) {
        format!("its controller reports: {failure}")
    } else {
        "no replacement has been created".into()
    }
}

fn describe_unready_pod(view: &RunView<'_, '_>, observed: &ObservedPod) -> String {
    let Pod { name, namespace, node, uid, .. } = &observed.pod;
    let warning = match view.cache.warning(namespace, uid) {
        Some(message) => format!(": {message}"),
        None => String::new(),
    };
    match &observed.reason {
        Some(reason) if node.is_empty() => format!("{name} has no node: {reason}"),
        None if node.is_empty() => format!("{name} has no node yet"),
        Some(reason) => format!("{name} on {node} is in {reason}{warning}"),
        None => format!("{name} on {node} is not ready{warning}"),
    }
}

/// Why the workload's controller cannot create a pod. A Deployment says so in a condition, and a
/// StatefulSet only in an Event.
fn creation_failure<'r>(view: &RunView<'r, '_>, workload: &WorkloadRef) -> Option<&'r str> {
    if let Listed::Yes(Some(observed)) = view.cache.workload(workload)
        && let Some(failure) = &observed.failure
    {
        return Some(failure);
    }
    view.evictions
        .of_workload(workload)
        .filter_map(|eviction| eviction.pod.controller.as_ref())
        .filter_map(|owner| view.cache.warning(&workload.namespace, &owner.uid))
        .last()
}

/// The names of the volumes that are still attached to a node with no pod left, if there are any.
pub(crate) fn attached_volumes(view: &RunView<'_, '_>, node: &NodeDrain) -> Option<String> {
    node.empty_since?;
    let attached = view.cache.attached(&node.name, &node.volumes);
    if attached.is_empty() { None } else { Some(words::list(attached)) }
}

/// A finding for each thing that keeps the node with this index from being drained.
pub(crate) fn findings(view: &RunView<'_, '_>, index: usize) -> Vec<Finding> {
    let node = &view.nodes[index];
    let mut blocked: BTreeMap<Blocker, Vec<&Pod>> = BTreeMap::new();
    let mut held: BTreeMap<(&str, String), HeldPods<'_>> = BTreeMap::new();
    for eviction in view.evictions.on_node(index) {
        if let EvictionState::Abandoned(Some(blocker)) = eviction.state {
            blocked.entry(blocker).or_default().push(&eviction.pod);
        } else if let Some(obstacle) = obstacle(view, eviction) {
            let key = (obstacle.id.name, obstacle.cause.clone());
            held.entry(key).or_insert(HeldPods { obstacle, pods: Vec::new() }).pods.push(eviction);
        }
    }

    let mut findings = Vec::new();
    findings.extend(blocked.iter().map(|(blocker, pods)| blocker.finding(pods)));
    findings.extend(held.values().map(|pods| held_pods_finding(node, pods)));
    // A count from a watch that is not current could be false.
    if view.cache.stale().is_none() {
        for workload in view.workloads_of(index) {
            if view.lacks_replacement(index, workload) {
                findings.push(missing_replacement_finding(view, index, workload));
            }
        }
    }
    if let Some(volumes) = attached_volumes(view, node) {
        let message = format!("Still attached: {volumes}.");
        let finding = Finding::new(ids::VOLUME_ATTACHED, Severity::Error, message)
            .on(ObjectRef::of(&Kind::NODE, "", &node.name))
            .hint("Look at the CSI driver and its attachments, or go on without them:")
            .command(Command::kubectl(["get", "volumeattachments"]))
            .offer_allow();
        findings.push(finding);
    }
    findings
}

fn held_pods_finding(node: &NodeDrain, held: &HeldPods<'_>) -> Finding {
    let HeldPods { obstacle: Obstacle { id, cause }, pods } = held;
    let names = words::list(pods.iter().map(|eviction| eviction.pod.key()));
    let state = if *id == ids::POD_STUCK { "Still on the node" } else { "Not evicted" };
    let message = format!("{state}: {names}.\nCause: {}.", cause.trim_end_matches('.'));
    let mut finding = Finding::new(id, Severity::Error, message)
        .related(pods.iter().map(|eviction| eviction.pod.object()));
    if let Some(first) = pods.first()
        && pods.iter().all(|eviction| eviction.workload == first.workload)
    {
        finding = finding.on(first.workload.object());
    }
    if node.health == NodeHealth::KubeletSilent && cause.contains("kubelet") {
        finding = finding.hint(SKIP_WAIT_HINT);
    }
    finding
}

fn missing_replacement_finding(
    view: &RunView<'_, '_>,
    node: usize,
    workload: &WorkloadRef,
) -> Finding {
    let why = describe_replacements(view, workload);
    let counts = view.counts(workload);
    let waited = view.recovery.get(workload).and_then(|recovery| recovery.waited(view.now.instant));
    let after = match waited {
        Some(time) if time.as_secs() > 0 => format!(" after {}", duration::format(time)),
        _ => String::new(),
    };
    // Where another limit or a signal ended the wait, a longer --ready-timeout would not help.
    let repair = if waited.is_some_and(|time| time >= view.planner.options.ready_timeout) {
        "Repair the replacement, or raise --ready-timeout."
    } else {
        "Repair the replacement, or give it more time."
    };
    let error =
        |id, message: String| Finding::new(id, Severity::Error, message).on(workload.object());

    let Some(waiting) = view.pod_awaiting_replacement(node, workload) else {
        let goal = view.goal(workload, &counts);
        let message = format!("{} of {goal} replicas are ready{after}: {why}.", counts.ready);
        return error(ids::REPLACEMENT_NOT_READY, message)
            .hint(format!("{repair} To go on without it:"))
            .offer_allow();
    };
    let pod = &waiting.pod.name;
    match waiting.wait {
        Some(WaitReason::Surge) => {
            let message =
                format!("Its replacement is not ready{after}: {why}. {pod} keeps serving.");
            let hint =
                format!("{repair} If it cannot be ready beside the old pod, pass --surge=false.");
            error(ids::REPLACEMENT_NOT_READY, message).hint(hint)
        }
        Some(WaitReason::OtherDrain) => {
            let nodes = words::list(view.other_drains.nodes_of(workload));
            let message = format!(
                "{pod} is held, as another drain may be evicting its other replicas from {nodes}."
            );
            error(ids::LAST_REPLICA, message)
                .hint(format!("Let that drain finish, or undo it. {EVICT_ANYWAY_HINT}"))
                .offer_allow()
        }
        _ => {
            let role = if counts.ready > 1 {
                "is needed for its quorum"
            } else {
                "is its last ready replica"
            };
            let message = format!("{pod} {role}, and no replacement is ready{after}: {why}.");
            error(ids::LAST_REPLICA, message)
                .hint(format!("Repair the replacement. {EVICT_ANYWAY_HINT}"))
                .offer_allow()
        }
    }
}
