//! All that the policy decides from, as plain numbers.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A withdrawn pod is marked not ready, and then
//! settles: it runs on until the proxies have dropped it.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::filters::FilterResult;
use super::order::Wave;
use crate::drain::snapshot::{Phase, Pod};

/// A pod that is not ready this long after its start is taken to be broken. The value is a
/// Deployment's default `progressDeadlineSeconds`.
const LONGEST_STARTUP: SignedDuration = SignedDuration::from_mins(10);

/// An index into [`DrainState::pods`].
pub(crate) type PodId = usize;

/// A drain at one moment, as the policy sees it. Its parts refer to each other by index.
#[derive(Clone, Debug, Default)]
pub(crate) struct DrainState {
    /// The nodes whose turn has come, in the order of the run, each with its pods in the order of
    /// eviction.
    pub nodes: Vec<Vec<PodId>>,
    pub pods: Vec<PodState>,
    pub workloads: Vec<Replicas>,
    pub pdbs: Vec<PdbState>,
    pub services: Vec<ServiceState>,
    /// The policy adds each pod that it evicts without settling because `--timeout` is too near.
    pub unsettled_for_timeout: Vec<PodId>,
}

/// One pod that must leave its node.
#[derive(Clone, Debug)]
pub(crate) struct PodState {
    /// An index into [`DrainState::workloads`].
    pub workload: usize,
    /// An index into [`DrainState::pdbs`].
    pub pdb: Option<usize>,
    /// The pod has been given a place in its PDB already, and needs no other.
    pub has_pdb_place: bool,
    /// Indexes into [`DrainState::services`]. There are none in a drain that settles no pod.
    pub services: Vec<usize>,
    /// Whether to take the pod out of its Services first, as long as other pods serve.
    pub may_settle: bool,
    /// What is left of the `--timeout` of the pod's node.
    pub time_left: Option<Duration>,
    pub filter: FilterResult,
    pub wave: Wave,
    /// The pod's health before the drain marked it not ready.
    pub health: Health,
    /// Whether a ready pod is expected to take over from this one.
    pub is_replaced: bool,
    /// How many ready pods the Deployment had before a surge detached this pod, if one has.
    pub detached: Option<usize>,
    pub stage: EvictionStage,
    /// A request to evict or withdraw the pod got no clear answer, so the server may have acted.
    pub is_removal_unconfirmed: bool,
}

/// How the Eviction API sees a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    /// Pending, finished or terminating: no PDB is asked.
    NotRunning,
    NotReady,
    Ready,
}

/// How far the removal of a pod has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EvictionStage {
    Queued,
    /// The pod is queued, but gets no decision now, as after a request that failed.
    BackingOff,
    /// The pod is being taken from its ReplicaSet.
    Detaching,
    /// The pod is being taken out of its Services.
    Withdrawing,
    /// The pod has been out of its Services for the settle time.
    Withdrawn,
    /// The pod's eviction is requested, or it is terminating.
    Evicting,
    Gone,
    /// The drain has given up on the pod.
    Abandoned,
}

/// The pods of one workload, on any node.
#[derive(Clone, Debug, Default)]
pub struct Replicas {
    /// Ready pods that no request of this drain or of another can take.
    pub ready: usize,
    /// Further ready pods, which another drain may be evicting.
    pub in_other_drains: usize,
    /// Ready pods that can take over from a detached one: owned by a ReplicaSet, past
    /// `minReadySeconds`, and in their Services.
    pub available: usize,
    /// `spec.replicas`, where that is known.
    pub desired: Option<usize>,
    /// How many ready pods the workload has had, or is about to have.
    pub expected: usize,
    /// No eviction leaves the workload fewer ready pods than this.
    pub min_ready: usize,
    /// How many pods are ready once the replacements that the drain awaits are.
    pub goal: usize,
    pub surge: SurgeRule,
    /// Whether the replacements may find no room, so that the workload moves one replica at a time.
    pub one_at_a_time: bool,
}

/// When a workload's ready pods are surged in place of being evicted at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SurgeRule {
    #[default]
    Never,
    /// If the workload comes down to one replica in the course of the drain.
    IfSingle,
    Always,
}

/// What a PodDisruptionBudget allows now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PdbState {
    pub disruptions_allowed: i64,
    /// Whether the PDB lets a running pod go that is not ready.
    pub allows_unready: bool,
}

/// A set of endpoints: all those of a Service, or those that a `Local` Service has on one node.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ServiceState {
    /// These are the endpoints on a drained node, which no replacement joins.
    pub is_of_node: bool,
    /// Ready endpoints that no request of this drain can take.
    pub ready: usize,
    /// Pods that have just become ready, and are not yet in the Service's EndpointSlices.
    pub joining: usize,
}

/// Whether the pod is not ready yet, but soon should be.
pub(crate) fn is_starting(pod: &Pod, now: Timestamp) -> bool {
    pod.is_active()
        && !pod.is_ready()
        && pod.started.is_some_and(|start| now.duration_since(start) < LONGEST_STARTUP)
}

/// How many ready pods a workload has had, or is about to have. `peak` is the most that it has had.
pub(crate) fn expected_replicas(
    peak: usize,
    desired: Option<usize>,
    ready: usize,
    starting: usize,
) -> usize {
    let still_wanted = peak.min(desired.unwrap_or(usize::MAX));
    if starting > 0 { still_wanted.max(ready + starting) } else { still_wanted }
}

impl Health {
    pub fn of(pod: &Pod) -> Self {
        if !pod.is_active() || pod.phase == Phase::Pending {
            Self::NotRunning
        } else if pod.is_ready() {
            Self::Ready
        } else {
            Self::NotReady
        }
    }
}

impl PodState {
    /// Whether nothing has been done yet that takes the pod out of service.
    pub(crate) fn is_untouched(&self) -> bool {
        use EvictionStage::{Abandoned, BackingOff, Detaching, Queued};
        matches!(self.stage, Queued | BackingOff | Detaching | Abandoned)
    }

    /// Whether the pod is among its workload's `ready` pods and its Services' `ready` endpoints.
    pub(crate) fn is_counted(&self) -> bool {
        self.health == Health::Ready && self.is_untouched() && !self.is_removal_unconfirmed
    }
}

impl PdbState {
    /// What the Eviction API makes of a PDB's status.
    pub fn new(current_healthy: i64, desired_healthy: i64, always_allows_unready: bool) -> Self {
        Self {
            disruptions_allowed: (current_healthy - desired_healthy).max(0),
            allows_unready: always_allows_unready || current_healthy >= desired_healthy.max(1),
        }
    }

    /// Whether a pod with this health may be evicted.
    pub fn allows(self, health: Health) -> bool {
        match health {
            Health::NotRunning => true,
            Health::NotReady => self.allows_unready,
            Health::Ready => self.disruptions_allowed > 0,
        }
    }
}
