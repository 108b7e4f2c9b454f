//! Replacements that get their room by having the scheduler delete other pods, its victims.

use rustc_hash::{FxHashMap, FxHashSet};

use super::found::{Findings, Found};
use super::{CheckContext, Question};
use crate::drain::ids;
use crate::drain::plan::PodPlan;
use crate::drain::scheduler::{Placement, Preemption, Room, Victim};
use crate::drain::snapshot::{Snapshot, WorkloadRef};
use crate::k8s::Str;
use crate::report::{Finding, Severity};
use crate::words;

/// What a preemption does to its victims. The worst sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Harm {
    WorkloadDown,
    PodsPending,
    Uncertain,
    PodsMove,
}

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    let preemptions = context.plan.leaving().filter_map(preemption_for);
    let victims = preemptions.flat_map(|preemption| &preemption.victims);
    let down = workloads_that_go_down(context.cluster, victims);
    for workload in &context.plan.workloads {
        let judged = workload.pods.iter().filter_map(preemption_for).map(|one| judge(one, &down));
        let worst = judged.min_by_key(|(harm, finding)| (finding.severity, *harm));
        let Some((_, mut finding)) = worst else { continue };
        if let Question::Loss(nodes) = context.question {
            let message =
                format!("{nodes}, a replacement fits only if pods of lower priority are deleted.");
            finding = Finding::new(ids::REPLACEMENT_PREEMPTS, Severity::Warning, message);
        }
        findings.add(Found::on_replacement(finding.on(workload.workload_ref.object())));
    }
    findings
}

fn preemption_for<'p>(pod_plan: &'p PodPlan<'_>) -> Option<&'p Preemption> {
    match &pod_plan.placement {
        Some(Placement::Preempts(preemption)) => Some(preemption),
        _ => None,
    }
}

/// Returns the finding on one preemption, and how much its victims lose. `down` has the workloads
/// that the plan's preemptions together leave with no ready pod.
fn judge(preemption: &Preemption, down: &FxHashSet<&WorkloadRef>) -> (Harm, Finding) {
    let Preemption { no_room, node, is_only_node, victims } = preemption;
    let (harm, outcome) = fate_of_victims(victims, down);
    // With several nodes to choose from, the scheduler may pick other victims.
    let is_certain_outage = harm == Harm::WorkloadDown && *is_only_node;
    let severity = if is_certain_outage { Severity::Error } else { Severity::Warning };
    let message = format!(
        "No node has room for its replacement ({no_room}), so it preempts pods of lower priority{} \
         {} on {node}.\n{outcome}",
        if *is_only_node { ":" } else { ", such as" },
        words::list(victims.iter().map(|victim| victim.pod.key())),
    );
    let finding = Finding::new(ids::REPLACEMENT_PREEMPTS, severity, message)
        .related(victims.iter().map(|victim| victim.pod.clone()))
        .hint("Add or uncordon a node, or free capacity.");
    (harm, finding)
}

/// The worst that happens to any of the victims, and a sentence that says so.
fn fate_of_victims(victims: &[Victim], down: &FxHashSet<&WorkloadRef>) -> (Harm, String) {
    let with_room = |room: Room| victims.iter().filter(move |victim| victim.room == room);
    let names = |room: Room| words::list(with_room(room).map(|victim| victim.pod.key()));
    if let Some(victim) = with_room(Room::Nowhere).find(|victim| down.contains(&victim.workload)) {
        let pods = names(Room::Nowhere);
        let outcome = format!("No other node takes {pods}, so {} goes down.", victim.workload);
        return (Harm::WorkloadDown, outcome);
    }
    if with_room(Room::Nowhere).next().is_some() {
        return (Harm::PodsPending, format!("No other node takes {}.", names(Room::Nowhere)));
    }
    if with_room(Room::Unknown).next().is_some() {
        let pods = names(Room::Unknown);
        let outcome =
            format!("The volumes of {pods} could not be read, so there may be no other node.");
        return (Harm::Uncertain, outcome);
    }
    if with_room(Room::DependsOnPods).next().is_some() {
        let pods = names(Room::DependsOnPods);
        let outcome = format!(
            "The host ports, pod affinity or spread of {pods} may rule out every other node."
        );
        return (Harm::Uncertain, outcome);
    }
    for victim in victims {
        if let Room::NewNode(autoscaler) = victim.room {
            let pods = names(victim.room);
            let outcome = format!("No other node takes {pods}, but {autoscaler} may add one.");
            return (Harm::Uncertain, outcome);
        }
    }
    (Harm::PodsMove, "Another node has room for what it preempts.".into())
}

/// The workloads whose every ready pod is a victim that no other node takes. A Job is never among
/// them: its pod waits its turn, which is what a low priority is for.
fn workloads_that_go_down<'v>(
    cluster: &Snapshot,
    victims: impl Iterator<Item = &'v Victim>,
) -> FxHashSet<&'v WorkloadRef> {
    let mut lost_pods: FxHashMap<&WorkloadRef, FxHashSet<&Str>> = FxHashMap::default();
    for victim in victims {
        let is_replica = victim.workload.replica_controller().is_some();
        if is_replica && victim.is_ready && victim.room == Room::Nowhere {
            lost_pods.entry(&victim.workload).or_default().insert(&victim.pod.name);
        }
    }
    let mut down: FxHashSet<&WorkloadRef> = lost_pods.keys().copied().collect();
    let namespaces: FxHashSet<&Str> =
        lost_pods.keys().map(|workload| &workload.namespace).collect();
    let pods = namespaces.into_iter().flat_map(|namespace| cluster.pods.within(namespace));
    for pod in pods.filter(|pod| pod.is_ready()) {
        let workload = WorkloadRef::of(pod, &cluster.workloads);
        if lost_pods.get(&workload).is_some_and(|names| !names.contains(&pod.name)) {
            down.remove(&workload);
        }
    }
    down
}
