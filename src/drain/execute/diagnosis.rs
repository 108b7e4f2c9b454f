//! What a drain is waiting for, in the cluster's own words.

use std::collections::BTreeMap;

use super::cache::Listed;
use super::evictions::{EvictionState, PodEviction, Refusal};
use super::nodes::{NodeDrain, NodeHealth};
use super::pdb_gates::GateKey;
use super::run_view::RunState;
use crate::drain::ids;
use crate::drain::policy::WaitReason;
use crate::drain::snapshot::WorkloadRef;
use crate::k8s::{Kind, ObjectRef, duration};
use crate::report::{Command, Finding, FindingId, Severity};
use crate::words;

const SKIP_WAIT: &str =
    "--skip-wait-for-delete-timeout=1 stops waiting for a pod once its grace period is over.";

/// Why a pod is still there, other than for want of a replacement.
pub struct Obstacle {
    pub id: &'static FindingId,
    pub cause: String,
}

pub fn obstacle(state: &RunState<'_, '_>, eviction: &PodEviction) -> Option<Obstacle> {
    let node = &state.nodes.all()[eviction.node];
    let refused = |cause: String| Some(Obstacle { id: ids::EVICTION_REFUSED, cause });
    let stuck = |cause: String| Some(Obstacle { id: ids::POD_STUCK, cause });
    let by_pdb = |cause: &str| match &eviction.gate {
        Some(GateKey::Pdb { name, .. }) if !cause.contains(name.as_str()) => {
            refused(format!("PDB {name}: {cause}"))
        }
        _ => refused(cause.replacen("The disruption budget", "PDB", 1)),
    };
    match (&eviction.state, eviction.wait, &eviction.refusal) {
        (EvictionState::Gone | EvictionState::Spared | EvictionState::Abandoned(Some(_)), ..) => {
            None
        }
        (EvictionState::Evicted, ..) if state.planner.options.out_of_service => {
            stuck("the pod garbage collector has yet to remove it".into())
        }
        (EvictionState::Evicted, ..) if node.health == NodeHealth::KubeletSilent => {
            stuck(format!("the kubelet of {} is not answering", node.name))
        }
        (EvictionState::Evicted, ..) if !eviction.pod.finalizers.is_empty() => {
            stuck(format!("held by the finalizer {}", words::list(&eviction.pod.finalizers)))
        }
        (EvictionState::Evicted, ..) => stuck("still stopping".into()),
        (_, Some(WaitReason::Completion), _) => {
            stuck("awaited until it finishes, and still running".into())
        }
        (_, _, Some(Refusal::ForGood(cause))) => refused(cause.clone()),
        (_, Some(wait), _) if wait != WaitReason::Pdb => None,
        (_, _, Some(Refusal::Pdb(cause))) => by_pdb(cause),
        (_, _, Some(Refusal::ForNow(cause))) => refused(cause.clone()),
        (_, Some(_), None) => by_pdb(state.evictions.gates().refusal(eviction.gate.as_ref()?)?),
        (EvictionState::Settling, None, None) if !eviction.timer.is_running() => {
            stuck("marked not ready, but still in an EndpointSlice".into())
        }
        (_, None, None) => None,
    }
}

/// What has become of the workload's replacements.
pub fn replacements(state: &RunState<'_, '_>, workload: &WorkloadRef) -> String {
    let pods = || state.cache.replicas(workload).map(|(seen, _)| seen);
    let unready =
        pods().filter(|it| it.pod.is_active() && !it.pod.is_ready() && !it.pod.is_withdrawn());
    let Some(seen) = unready.max_by_key(|it| (it.pod.started, &it.pod.name)) else {
        let counts = state.counts(workload);
        let is_surging = pods().any(|it| it.pod.detached().is_some());
        return match creation_failure(state, workload) {
            _ if is_surging && counts.ready > state.goal(workload, &counts) => {
                "the replacement is not yet past minReadySeconds, or in every Service".into()
            }
            Some(failure) => format!("its controller reports: {failure}"),
            None => "no replacement has been created".into(),
        };
    };
    let (name, node) = (&seen.pod.name, &seen.pod.node);
    let warning = state.cache.warning(&seen.pod.namespace, &seen.pod.uid);
    let warning = warning.map(|it| format!(": {it}")).unwrap_or_default();
    match &seen.reason {
        Some(reason) if node.is_empty() => format!("{name} has no node: {reason}"),
        None if node.is_empty() => format!("{name} has no node yet"),
        Some(reason) => format!("{name} on {node} is in {reason}{warning}"),
        None => format!("{name} on {node} is not ready{warning}"),
    }
}

/// A StatefulSet has no condition for it, but an Event.
fn creation_failure<'r>(state: &RunState<'r, '_>, workload: &WorkloadRef) -> Option<&'r str> {
    let condition = match state.cache.workload(workload) {
        Listed::Yes(Some(it)) => it.failure.as_deref(),
        _ => None,
    };
    let owners = state.evictions.of(workload).filter_map(|it| it.pod.controller.as_ref());
    condition.or_else(|| {
        owners.filter_map(|it| state.cache.warning(&workload.namespace, &it.uid)).last()
    })
}

/// The volumes that an empty node still has.
pub fn attached_volumes(state: &RunState<'_, '_>, node: &NodeDrain) -> Option<String> {
    let attached = state.cache.attached(&node.name, &node.volumes);
    (node.emptied.is_some() && !attached.is_empty()).then(|| words::list(attached))
}

/// All that keeps a node from being drained.
pub fn findings(state: &RunState<'_, '_>, index: usize) -> Vec<Finding> {
    let node = &state.nodes.all()[index];
    let mut blocked: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut obstacles: BTreeMap<(&str, String), (&'static FindingId, Vec<&PodEviction>)> =
        BTreeMap::new();
    for eviction in state.evictions.on(index) {
        if let EvictionState::Abandoned(Some(blocker)) = eviction.state {
            blocked.entry(blocker).or_default().push(&eviction.pod);
        } else if let Some(Obstacle { id, cause }) = obstacle(state, eviction) {
            obstacles.entry((id.name, cause)).or_insert((id, Vec::new())).1.push(eviction);
        }
    }
    let mut findings: Vec<_> =
        blocked.iter().map(|(blocker, pods)| blocker.finding(pods)).collect();
    findings.extend(
        obstacles.into_iter().map(|((_, cause), (id, pods))| still_there(node, id, &cause, &pods)),
    );
    if state.cache.stale().is_none() {
        let lacking =
            state.workloads_of(index).into_iter().filter(|it| state.lacks_replacement(index, it));
        findings.extend(lacking.map(|workload| shortfall(state, index, workload)));
    }
    findings.extend(attached_volumes(state, node).map(|volumes| {
        Finding::new(ids::VOLUME_ATTACHED, Severity::Error, format!("Still attached: {volumes}."))
            .on(ObjectRef::of(&Kind::NODE, "", &node.name))
            .hint("Look at the CSI driver and its attachments, or go on without them:")
            .command(Command::kubectl(["get", "volumeattachments"]))
            .offer_allow()
    }));
    findings
}

fn still_there(
    node: &NodeDrain,
    id: &'static FindingId,
    cause: &str,
    pods: &[&PodEviction],
) -> Finding {
    let names = words::list(pods.iter().map(|it| it.pod.key()));
    let state = if id == ids::POD_STUCK { "Still on the node" } else { "Not evicted" };
    let message = format!("{state}: {names}.\nCause: {}.", cause.trim_end_matches('.'));
    let shared = pods
        .first()
        .map(|it| &it.workload)
        .filter(|first| pods.iter().all(|it| it.workload == **first));
    let is_silent = node.health == NodeHealth::KubeletSilent && cause.contains("kubelet");
    Finding {
        object: shared.map(WorkloadRef::object),
        hint: is_silent.then(|| SKIP_WAIT.into()),
        ..Finding::new(id, Severity::Error, message).related(pods.iter().map(|it| it.pod.object()))
    }
}

fn shortfall(state: &RunState<'_, '_>, node: usize, workload: &WorkloadRef) -> Finding {
    let why = replacements(state, workload);
    let waited = state.recovery.get(workload).and_then(|it| it.waited(state.now));
    let after =
        waited.filter(|it| it.as_secs() > 0).map(|it| format!(" after {}", duration::format(it)));
    let after = after.unwrap_or_default();
    // Where another limit or a signal ended the wait, a longer --ready-timeout would not help.
    let repair = if waited.is_some_and(|time| time >= state.planner.options.ready_timeout) {
        "Repair the replacement, or raise --ready-timeout."
    } else {
        "Repair the replacement, or give it more time."
    };
    let evict_anyway = "To evict it all the same, and take the workload down:";
    let counts = state.counts(workload);
    let held = state.held(node, workload).map(|it| (it.wait, &it.pod.name));
    let (id, message, hint) = match held {
        Some((Some(WaitReason::Surge), pod)) => (
            ids::REPLACEMENT_NOT_READY,
            format!("Its replacement is not ready{after}: {why}. {pod} keeps serving."),
            format!("{repair} If it cannot be ready beside the old pod, pass --surge=false."),
        ),
        Some((Some(WaitReason::OtherDrain), pod)) => (
            ids::LAST_REPLICA,
            format!(
                "{pod} is held, as another drain may be evicting its other replicas from {}.",
                words::list(state.other_drains.nodes_of(workload))
            ),
            format!("Let that drain finish, or undo it. {evict_anyway}"),
        ),
        Some((_, pod)) => {
            let role = if counts.ready > 1 {
                "is needed for its quorum"
            } else {
                "is its last ready replica"
            };
            let message = format!("{pod} {role}, and no replacement is ready{after}: {why}.");
            (ids::LAST_REPLICA, message, format!("Repair the replacement. {evict_anyway}"))
        }
        None => (
            ids::REPLACEMENT_NOT_READY,
            format!(
                "{} of {} replicas are ready{after}: {why}.",
                counts.ready,
                state.goal(workload, &counts)
            ),
            format!("{repair} To go on without it:"),
        ),
    };
    let finding = Finding::new(id, Severity::Error, message).on(workload.object()).hint(hint);
    if matches!(held, Some((Some(WaitReason::Surge), _))) { finding } else { finding.offer_allow() }
}
