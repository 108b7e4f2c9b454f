//! What a drain of some nodes would do to each pod. It is pure, and holds no finding.

mod fewest_ready;
mod initial_state;
mod node_loss;
mod pdb_release;
mod peers;
mod planner;
pub mod replacement;
mod settle;
mod simulation;
pub mod surge;

use rustc_hash::FxHashSet;

use super::policy::filters::FilterResult;
use super::policy::{self, Decision, Guards, Replicas, SurgeRule, WaitReason, Wave};
use super::quota;
use super::scheduler::Placement;
use super::snapshot::{ForbiddenWrites, Node, Pdb, Pod, Replacement, Workload, WorkloadRef};
use crate::k8s::Str;
use crate::report::{Fix, Severity};
pub use pdb_release::PdbRelease;
pub use peers::{PeerGroup, PeerGroups};
pub use planner::Planner;
pub use settle::NotSettled;

pub struct Plan<'a> {
    /// In the order in which they are drained.
    pub nodes: Vec<&'a Node>,
    /// Every pod on the nodes.
    pub pods: Vec<(&'a Pod, FilterResult)>,
    /// The pods that leave, or would if they were not blocked, in the order of their workloads.
    pub workloads: Vec<WorkloadPlan<'a>>,
    pub peers: PeerGroups<'a>,
    pub simulation: Simulation<'a>,
    pub forbidden: ForbiddenWrites,
}

/// The leaving pods of one workload.
pub struct WorkloadPlan<'a> {
    pub workload_ref: WorkloadRef,
    pub workload: Option<&'a Workload>,
    /// The workload's ready pods, on any node.
    pub ready: usize,
    /// The same, before an unfinished drain of these nodes began.
    pub once_ready: usize,
    /// Its pods that are not ready yet, but soon should be.
    pub starting: usize,
    /// How many members it has, if they must keep a quorum, or else 0.
    pub quorum_members: usize,
    /// How many pods must be ready for it to work at all, or 0. The policy keeps that many.
    pub quorum: usize,
    /// The drain never takes it below this many ready pods.
    pub fewest_ready: usize,
    pub pods: Vec<PodPlan<'a>>,
    pub surge: Surge,
}

/// A pod's place in a plan: that of its workload, and its own among that workload's pods.
type Position = (usize, usize);

pub struct PodPlan<'a> {
    pub pod: &'a Pod,
    /// The place of its node in the run.
    pub turn: usize,
    pub wave: Wave,
    pub replacement: Option<Replacement<'a>>,
    pub placement: Option<Placement>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Surge {
    Needless,
    /// It would help and could work, but only `--surge` makes it.
    Possible,
    Planned,
    /// The workload must not run an extra pod, for this reason.
    Unfit(String),
    /// Something else prevents the extra pod.
    Blocked(String, Option<Fix>),
}

/// The policy, played to the end. Where it would wait for good, the simulation notes that and lets
/// the pod go, so that one check finds every cause.
#[derive(Default)]
pub struct Simulation<'a> {
    /// Each detach, withdrawal and eviction, in order.
    pub steps: Vec<(&'a Pod, Decision)>,
    pub stuck: Vec<(&'a Pod, WaitReason)>,
    /// Pods of an ordered StatefulSet that are never replaced, each with the earlier pod that is missing.
    pub never_created: Vec<(&'a Pod, &'a Pod)>,
    /// One for each PDB that guards a leaving pod.
    pub pdbs: Vec<PdbOutcome<'a>>,
}

pub struct PdbOutcome<'a> {
    pub pdb: &'a Pdb,
    /// The leaving pods that it guards.
    pub pods: Vec<&'a Pod>,
    /// Those of them that no ready pod replaces.
    pub lost: Vec<(&'a Pod, Loss)>,
    /// How many ready pods it requires, where its controller can work that out.
    pub desired_healthy: Option<i64>,
    /// How many pods it can count on, once those that are starting are ready.
    pub attainable: i64,
    /// Whether an eviction waits for pods that were not ready to begin with.
    pub awaits_unready: bool,
    /// If an eviction of a ready pod is stuck: the most ready pods that it could require.
    pub most_desired: Option<i64>,
    /// What becomes of an eviction that is stuck, where the PDB is not the last word.
    pub hold: Option<PdbRelease>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    NoReplacement,
    NoRoom,
}

/// The fewest members that are more than half.
pub fn majority(members: usize) -> usize {
    members / 2 + 1
}

impl<'a> Plan<'a> {
    pub fn leaving(&self) -> impl Iterator<Item = &PodPlan<'a>> {
        self.workloads.iter().flat_map(|workload| &workload.pods)
    }

    pub fn workload(&self, workload_ref: &WorkloadRef) -> Option<&WorkloadPlan<'a>> {
        let position = self.workloads.binary_search_by(|it| it.workload_ref.cmp(workload_ref));
        self.workloads.get(position.ok()?)
    }

    /// The pods that leave a namespace and those that replace them, as its quotas see them.
    pub fn turnover<'p>(&'p self, namespace: &'p str) -> quota::QuotaChange<'p> {
        let start =
            self.workloads.partition_point(|it| it.workload_ref.namespace.as_str() < namespace);
        let within =
            self.workloads[start..].iter().take_while(|it| it.workload_ref.namespace == namespace);
        let pods = within.flat_map(|it| &it.pods).filter(|it| !it.pod.is_finished());
        let replacements = pods.clone().filter_map(|it| it.replacement.as_ref());
        quota::QuotaChange {
            namespace,
            freed: pods.map(|it| &*it.pod.spec).collect(),
            added: replacements.clone().map(|it| &*it.spec).collect(),
            usage: Default::default(),
            owners: replacements.filter_map(|it| it.owner).collect(),
        }
    }

    fn surge_is_planned(&self) -> bool {
        self.workloads.iter().any(|workload| workload.surge == Surge::Planned)
    }

    /// Whether `--surge` would spare a workload a gap or get it past its PDB.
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
}

impl<'a> WorkloadPlan<'a> {
    pub fn pods(&self) -> impl Iterator<Item = &'a Pod> {
        self.pods.iter().map(|it| it.pod)
    }

    pub fn replacements(&self) -> impl Iterator<Item = (&'a Pod, &Replacement<'a>)> {
        self.pods.iter().filter_map(|it| Some((it.pod, it.replacement.as_ref()?)))
    }

    pub fn ready_elsewhere(&self) -> usize {
        self.ready.saturating_sub(self.pods().filter(|pod| pod.is_ready()).count())
    }

    /// Its ready replicas. A detached pod and its replacement are one.
    pub fn ready_replicas(&self) -> usize {
        let before_surge = self.pods().filter_map(|pod| Some(pod.detached()?.ready));
        before_surge.fold(self.ready, usize::min)
    }

    fn desired(&self) -> Option<usize> {
        self.workload.map(|it| if it.deleting { 0 } else { it.replicas as usize })
    }

    /// How many ready pods it has had, or is about to have.
    fn expected(&self) -> usize {
        let is_lost =
            |it: &&PodPlan<'_>| it.pod.is_active() && !it.pod.is_ready() && !it.is_replaced();
        let starting = self.starting.saturating_sub(self.pods.iter().filter(is_lost).count());
        policy::expected_replicas(self.once_ready, self.desired(), self.ready, starting)
    }

    /// Whether evicting leaves the workload with nothing ready. Of several replicas the last is held.
    pub fn has_gap(&self) -> bool {
        let replaced = self.replacements().any(|(pod, _)| pod.is_ready());
        self.workload_ref.replica_controller().is_some()
            && self.expected() == 1
            && replaced
            && self.ready_elsewhere() == 0
    }

    /// Whether the pod's replacement is to be ready before it goes.
    pub fn surges(&self, pod: &Pod) -> bool {
        (self.surge == Surge::Planned && pod.is_ready()) || pod.detached().is_some()
    }

    /// An error where something that serves now would be lost.
    pub fn severity_of_loss(&self) -> Severity {
        if self.pods().any(Pod::is_ready) { Severity::Error } else { Severity::Warning }
    }

    /// The workload as the policy sees it before the first eviction.
    pub fn replicas(&self, guards: &Guards) -> Replicas {
        let detached = self.pods().filter(|pod| pod.is_ready() && pod.detached().is_some());
        let is_awaited = guards.awaits_replacements(&self.workload_ref);
        let mut placements = self.pods.iter().filter_map(|it| it.placement.as_ref());
        Replicas {
            ready: self.ready,
            in_other_drains: 0,
            available: self.ready.saturating_sub(detached.count()),
            desired: self.desired(),
            expected: self.expected(),
            min_ready: guards.min_ready(&self.workload_ref, self.expected(), self.quorum),
            goal: if is_awaited { self.ready_replicas() } else { 0 },
            surge: if self.surge == Surge::Planned { SurgeRule::Always } else { SurgeRule::Never },
            one_at_a_time: placements.any(Placement::is_uncertain),
        }
    }
}

impl PodPlan<'_> {
    pub fn lacks_room(&self) -> bool {
        matches!(self.placement, Some(Placement::NoRoom(_)))
    }

    /// Whether a ready pod is expected to take its place.
    pub fn is_replaced(&self) -> bool {
        (self.replacement.is_some() && !self.lacks_room()) || self.pod.detached().is_some()
    }
}

impl PdbOutcome<'_> {
    /// Whether it holds a pod that it would let go if that pod's replacement were ready first.
    pub fn needs_one_more_pod(&self) -> bool {
        self.most_desired.is_some()
            && self.desired_healthy == Some(self.attainable)
            && self.lost.iter().all(|(_, loss)| *loss == Loss::NoRoom)
    }
}
