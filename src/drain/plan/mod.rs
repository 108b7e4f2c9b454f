//! What a drain of some nodes would do to each pod.
//!
//! A [`Planner`] indexes a snapshot once, and makes a [`Plan`] for any set of its nodes. The terms:
//!
//! - A pod *leaves* if the drain evicts it, or would if it had the flag that the pod needs.
//! - Its *replacement* is the pod that its controller then creates, and the replacement's
//!   *placement* is the scheduler's verdict on it. A pod *is replaced* if it has a replacement that
//!   may find a node.
//! - A node's *turn* is its index in the order of the drain. A *wave* orders the pods of one node.
//! - A *surge* starts the replacement before the pod is evicted. To that end it *detaches* the pod
//!   from its ReplicaSet.
//! - A *withdrawn* pod is marked not ready. It then *settles*: it runs on until the proxies have
//!   dropped it.
//! - A workload is *awaited* if the drain ends only once its replacements are ready.
//! - The *simulation* runs the executor's own eviction policy to the end, and acts for the controllers.
//!   A pod is *stuck* if the policy would make it wait for ever.
//!
//! These invariants hold:
//!
//! - Planning does no I/O and reads no clock, so the same snapshot and options give the same plan.
//! - A plan holds facts and no finding. A fact that two checks need belongs here, because no check
//!   sees the result of another.
//! - A plan in which no pod is stuck can be executed to the end and breaks no PodDisruptionBudget
//!   (PDB), as long as each replacement that has room becomes ready.

mod fewest_ready;
mod node_loss;
mod pdb_recovery;
mod pdb_release;
mod peers;
mod planner;
pub(crate) mod replacement;
mod settle;
mod simulated_cluster;
mod simulation;
pub(crate) mod surge;
mod surge_rules;

use rustc_hash::FxHashSet;

use super::policy::filters::FilterResult;
use super::policy::{self, Decision, Guards, Replicas, SurgeRule, WaitReason, Wave};
use super::quota::QuotaChange;
use super::scheduler::Placement;
use super::snapshot::{
    ForbiddenWrites, Node, Pdb, Pod, PodSpec, Replacement, Workload, WorkloadRef,
};
use crate::k8s::Str;
use crate::report::{Fix, Severity};
pub(crate) use pdb_release::PdbRelease;
pub(crate) use peers::{PeerGroup, PeerGroups};
pub(crate) use planner::Planner;
pub(crate) use settle::NotSettled;

/// What a drain of some nodes would do to each of their pods.
pub struct Plan<'a> {
    /// The nodes, in the order in which they are drained.
    pub nodes: Vec<&'a Node>,
    /// Every pod on the nodes, with what the drain's filters make of it.
    pub pods: Vec<(&'a Pod, FilterResult)>,
    /// The workloads that have a leaving pod, sorted by their references.
    pub workloads: Vec<WorkloadPlan<'a>>,
    pub peers: PeerGroups<'a>,
    pub simulation: Simulation<'a>,
    /// The writes that the plan does without, because the caller may not make them.
    pub forbidden: ForbiddenWrites,
}

/// One workload's leaving pods, and its counts of pods in the whole cluster.
pub struct WorkloadPlan<'a> {
    pub workload_ref: WorkloadRef,
    /// The controller, if it is a built-in one that could be read.
    pub controller: Option<&'a Workload>,
    /// How many of its pods are ready, on any node.
    pub ready: usize,
    /// How many were ready before an unfinished drain of these nodes began. It is at least `ready`.
    pub ready_before_drain: usize,
    /// How many of its pods are not ready yet, but soon should be.
    pub starting: usize,
    /// How many members it has if they must keep a quorum, and otherwise 0.
    pub quorum_members: usize,
    /// How many ready pods the policy keeps for the sake of that quorum, or 0.
    pub quorum: usize,
    /// The drain never takes the workload below this many ready pods.
    pub fewest_ready: usize,
    pub pods: Vec<PodPlan<'a>>,
    pub surge: Surge,
    /// The PDB that would hang the drain once this workload's replacements have found no room.
    pub exhausted_pdb: Option<&'a Pdb>,
}

/// Where a [`PodPlan`] is in a [`Plan`].
#[derive(Clone, Copy)]
struct PodPosition {
    /// An index into [`Plan::workloads`].
    workload: usize,
    /// An index into that workload's [`WorkloadPlan::pods`].
    pod: usize,
}

/// One leaving pod: when it leaves, and what takes its place.
pub struct PodPlan<'a> {
    pub pod: &'a Pod,
    /// The index of its node in [`Plan::nodes`].
    pub turn: usize,
    pub wave: Wave,
    pub replacement: Option<Replacement<'a>>,
    /// The scheduler's verdict on the replacement, if there is one.
    pub placement: Option<Placement>,
}

/// Whether a workload's replacements start before its pods are evicted.
#[derive(Clone, Debug, PartialEq)]
pub enum Surge {
    /// A surge would prevent no downtime, and would get past no PDB.
    Needless,
    /// A surge would help and could work, but only `--surge` makes it.
    Possible,
    Planned,
    /// The workload must not run an extra pod, for this reason.
    Unfit(String),
    /// Something outside the workload prevents the extra pod: the reason, and any fix for it.
    Blocked(String, Option<Fix>),
}

/// The result of running the eviction policy to the end. Where a pod would wait for ever, the simulation records
/// that and lets the pod go, so that one run finds every cause.
#[derive(Default)]
pub struct Simulation<'a> {
    /// Each detach, withdrawal and eviction, in order.
    pub steps: Vec<(&'a Pod, Decision)>,
    /// The pods that would wait for ever, each with what it waits for.
    pub stuck: Vec<(&'a Pod, WaitReason)>,
    /// The ready pods of ordered StatefulSets that would be evicted and not created again.
    pub stalled: Vec<StalledPod<'a>>,
    /// One outcome for each PDB that selects a leaving pod.
    pub pdbs: Vec<PdbOutcome<'a>>,
}

/// A pod that its ordered StatefulSet does not create again.
pub struct StalledPod<'a> {
    pub pod: &'a Pod,
    /// The pod with a lower ordinal that has left before it, and that nothing replaces.
    pub predecessor: &'a Pod,
}

/// What one PDB does to the simulated evictions.
pub struct PdbOutcome<'a> {
    pub pdb: &'a Pdb,
    /// The leaving pods whose evictions need its consent.
    pub pods: Vec<&'a Pod>,
    /// The ones among `pods` that no ready pod replaces.
    pub lost: Vec<(&'a Pod, WhyLost)>,
    /// How many ready pods it requires, where its controller can work that out.
    pub desired_healthy: Option<i64>,
    /// How many ready pods it can count on, once the pods that are starting are ready.
    pub attainable: i64,
    /// Whether an eviction waits for pods that were not ready to begin with.
    pub awaits_unready: bool,
    /// Why too few of those awaited pods will ever be ready, if that is so.
    pub never_recovers: Option<String>,
    /// If the eviction of a ready pod is stuck: the most ready pods that the PDB could require and
    /// still let the drain finish.
    pub most_required: Option<i64>,
    /// What ends a stuck eviction, where an operator or the pods' completion has a say.
    pub release: Option<PdbRelease>,
}

/// Why no ready pod takes the place of an evicted one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhyLost {
    NoReplacement,
    NoRoom,
}

/// The fewest members that are more than half.
pub(crate) fn majority(members: usize) -> usize {
    members / 2 + 1
}

impl<'a> Plan<'a> {
    /// The leaving pods of all workloads.
    pub fn leaving(&self) -> impl Iterator<Item = &PodPlan<'a>> {
        self.workloads.iter().flat_map(|workload| &workload.pods)
    }

    pub fn workload(&self, workload_ref: &WorkloadRef) -> Option<&WorkloadPlan<'a>> {
        self.workloads.get(self.workload_index(workload_ref)?)
    }

    fn workload_index(&self, workload_ref: &WorkloadRef) -> Option<usize> {
        self.workloads.binary_search_by(|workload| workload.workload_ref.cmp(workload_ref)).ok()
    }

    fn pod_at(&self, position: PodPosition) -> &PodPlan<'a> {
        &self.workloads[position.workload].pods[position.pod]
    }

    fn pod_at_mut(&mut self, position: PodPosition) -> &mut PodPlan<'a> {
        &mut self.workloads[position.workload].pods[position.pod]
    }

    /// The position of every leaving pod, workload by workload.
    fn positions(&self) -> Vec<PodPosition> {
        let mut positions = Vec::new();
        for (workload, workload_plan) in self.workloads.iter().enumerate() {
            for pod in 0..workload_plan.pods.len() {
                positions.push(PodPosition { workload, pod });
            }
        }
        positions
    }

    /// The pods that leave a namespace and the pods that replace them, as its quotas see them.
    pub fn quota_change<'p>(&'p self, namespace: &'p str) -> QuotaChange<'p> {
        let start = self
            .workloads
            .partition_point(|workload| workload.workload_ref.namespace.as_str() < namespace);
        let in_namespace = self.workloads[start..]
            .iter()
            .take_while(|workload| workload.workload_ref.namespace == namespace);
        let mut change = QuotaChange {
            namespace,
            freed: Vec::new(),
            added: Vec::new(),
            owners: Vec::new(),
            usage: Default::default(),
        };
        for pod_plan in in_namespace.flat_map(|workload| &workload.pods) {
            if pod_plan.pod.is_finished() {
                continue;
            }
            change.freed.push(&pod_plan.pod.spec);
            if let Some(replacement) = &pod_plan.replacement {
                change.added.push(&replacement.spec);
                change.owners.extend(replacement.owner);
            }
        }
        change
    }

    fn surge_is_planned(&self) -> bool {
        self.workloads.iter().any(|workload| workload.surge == Surge::Planned)
    }

    /// Whether `--surge` would spare a workload its downtime, or get it past its PDB.
    pub fn surge_would_help(&self) -> bool {
        self.workloads.iter().any(|workload| workload.surge == Surge::Possible)
    }
}

impl<'a> Simulation<'a> {
    /// The UIDs of the pods that are taken out of their Services before their eviction.
    pub fn withdrawn(&self) -> FxHashSet<&'a Str> {
        let withdrawals = self.steps.iter().filter(|(_, step)| *step == Decision::Withdraw);
        withdrawals.map(|(pod, _)| &pod.uid).collect()
    }

    /// The pods that would wait for ever for this reason.
    pub fn stuck_on(&self, reason: WaitReason) -> impl Iterator<Item = &'a Pod> {
        self.stuck.iter().filter(move |(_, waits_for)| *waits_for == reason).map(|(pod, _)| *pod)
    }

    /// The UIDs of the pods whose PDB, as it stands, never allows their eviction.
    pub fn stuck_on_pdb(&self) -> FxHashSet<&'a Str> {
        self.stuck_on(WaitReason::Pdb).map(|pod| &pod.uid).collect()
    }

    /// The UIDs of the pods that their PDB keeps from being evicted until they have finished.
    pub fn kept_until_finished(&self) -> FxHashSet<&'a Str> {
        let mut kept = FxHashSet::default();
        for outcome in &self.pdbs {
            if outcome.release == Some(PdbRelease::UntilFinished) {
                kept.extend(outcome.pods.iter().map(|pod| &pod.uid));
            }
        }
        kept.intersection(&self.stuck_on_pdb()).copied().collect()
    }
}

impl<'a> WorkloadPlan<'a> {
    /// The workload's leaving pods.
    pub fn pods(&self) -> impl Iterator<Item = &'a Pod> {
        self.pods.iter().map(|pod_plan| pod_plan.pod)
    }

    /// Each leaving pod that has a replacement, with that replacement.
    pub fn replacements(&self) -> impl Iterator<Item = (&'a Pod, &Replacement<'a>)> {
        self.pods.iter().filter_map(|pod_plan| Some((pod_plan.pod, pod_plan.replacement.as_ref()?)))
    }

    /// Each leaving pod that has a replacement, with the spec of that replacement.
    fn replacement_specs(&self) -> impl Iterator<Item = (&Pod, &PodSpec)> {
        self.replacements().map(|(pod, replacement)| (pod, &*replacement.spec))
    }

    /// The scheduler's verdicts on the replacements.
    pub fn placements(&self) -> impl Iterator<Item = &Placement> {
        self.pods.iter().filter_map(|pod_plan| pod_plan.placement.as_ref())
    }

    /// Whether no node takes one of the replacements.
    pub fn lacks_room(&self) -> bool {
        self.pods.iter().any(PodPlan::lacks_room)
    }

    /// How many of the workload's ready pods do not leave.
    pub fn ready_elsewhere(&self) -> usize {
        self.ready.saturating_sub(self.pods().filter(|pod| pod.is_ready()).count())
    }

    /// How many replicas are ready. A detached pod and its replacement count as one.
    pub fn ready_replicas(&self) -> usize {
        let ready_before_surge = self.pods().filter_map(|pod| Some(pod.detached()?.ready));
        ready_before_surge.fold(self.ready, usize::min)
    }

    /// How many pods the controller wants, where it is known.
    pub fn desired(&self) -> Option<usize> {
        let controller = self.controller?;
        Some(if controller.deleting { 0 } else { controller.replicas as usize })
    }

    /// How many ready pods the workload has had, or is about to have.
    pub fn expected(&self) -> usize {
        let is_lost_while_starting = |pod_plan: &&PodPlan<'_>| {
            pod_plan.pod.is_active() && !pod_plan.pod.is_ready() && !pod_plan.is_replaced()
        };
        let lost = self.pods.iter().filter(is_lost_while_starting).count();
        let starting = self.starting.saturating_sub(lost);
        policy::expected_replicas(self.ready_before_drain, self.desired(), self.ready, starting)
    }

    /// Whether a plain eviction leaves the workload with no ready pod until the replacement is
    /// ready. That takes a single replica, because the policy holds the last of several.
    pub fn has_downtime(&self) -> bool {
        self.workload_ref.replica_controller().is_some()
            && self.expected() == 1
            && self.replacements().any(|(pod, _)| pod.is_ready())
            && self.ready_elsewhere() == 0
    }

    /// Whether the pod's replacement is to be ready before the pod is evicted.
    pub fn surges(&self, pod: &Pod) -> bool {
        (self.surge == Surge::Planned && pod.is_ready()) || pod.detached().is_some()
    }

    /// How bad it is if the pods do not come back: an error only if one of them serves now.
    pub fn severity_of_loss(&self) -> Severity {
        if self.pods().any(Pod::is_ready) { Severity::Error } else { Severity::Warning }
    }

    /// The workload as the policy sees it before the first eviction.
    pub fn replicas(&self, guards: &Guards) -> Replicas {
        let detached = self.pods().filter(|pod| pod.is_ready() && pod.detached().is_some()).count();
        let is_awaited = guards.awaits_replacements(&self.workload_ref);
        Replicas {
            ready: self.ready,
            in_other_drains: 0,
            available: self.ready.saturating_sub(detached),
            desired: self.desired(),
            expected: self.expected(),
            min_ready: guards.min_ready(&self.workload_ref, self.expected(), self.quorum),
            goal: if is_awaited { self.ready_replicas() } else { 0 },
            surge: if self.surge == Surge::Planned { SurgeRule::Always } else { SurgeRule::Never },
            one_at_a_time: self.placements().any(Placement::is_uncertain),
        }
    }
}

impl PodPlan<'_> {
    /// Whether the pod has a replacement that no node takes.
    pub fn lacks_room(&self) -> bool {
        matches!(self.placement, Some(Placement::NoRoom(_)))
    }

    /// Whether a ready pod is expected to take the pod's place.
    pub fn is_replaced(&self) -> bool {
        (self.replacement.is_some() && !self.lacks_room()) || self.pod.detached().is_some()
    }
}

impl<'a> PdbOutcome<'a> {
    /// Whether the PDB refuses an eviction that it would allow if the replacement were ready first.
    pub fn needs_one_more_pod(&self) -> bool {
        self.most_required.is_some()
            && self.desired_healthy == Some(self.attainable)
            && self.loses_pods_only_for_room()
    }

    /// Whether every pod that the PDB loses would be replaced if there were room.
    pub fn loses_pods_only_for_room(&self) -> bool {
        self.lost.iter().all(|(_, why)| *why == WhyLost::NoRoom)
    }

    /// The ready pods under the PDB whose replacements find no node.
    pub fn ready_pods_without_room(&self) -> impl Iterator<Item = &'a Pod> {
        let lost = self.lost.iter();
        lost.filter(|(pod, why)| pod.is_ready() && *why == WhyLost::NoRoom).map(|(pod, _)| *pod)
    }

    /// Whether the eviction of a ready pod would wait for this PDB for ever.
    fn hangs_drain(&self) -> bool {
        match &self.release {
            Some(release) => matches!(release, PdbRelease::Stays(_)),
            None => self.most_required.is_some() || self.never_recovers.is_some(),
        }
    }
}
