//! All that the policy decides from, as plain numbers. Its parts refer to each other by position.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::filters::FilterResult;
use super::order::Wave;
use crate::drain::snapshot::{Phase, Pod};

pub type PodId = usize;

#[derive(Clone, Debug, Default)]
pub struct DrainState {
    /// The nodes whose turn has come, in the order of the run, each with its pods in the order of
    /// eviction.
    pub nodes: Vec<Vec<PodId>>,
    pub pods: Vec<PodState>,
    pub workloads: Vec<Replicas>,
    pub pdbs: Vec<PdbState>,
    pub services: Vec<ServiceState>,
}

#[derive(Clone, Debug)]
pub struct PodState {
    pub workload: usize,
    pub pdb: Option<usize>,
    /// It has been given a place in its PDB already, and needs no other.
    pub has_pdb_place: bool,
    /// The sets of endpoints that it is in, where the drain settles pods.
    pub services: Vec<usize>,
    /// Whether to take it out of its Services first, as long as others serve.
    pub may_settle: bool,
    /// What is left of its node's `--timeout`.
    pub time_left: Option<Duration>,
    pub filter: FilterResult,
    pub wave: Wave,
    /// As it was before the drain marked it not ready.
    pub health: Health,
    /// Whether a ready pod is expected to take its place.
    pub is_replaced: bool,
    /// For a pod that a surge has detached: its Deployment's ready pods before that.
    pub detached: Option<usize>,
    pub progress: EvictionStage,
    /// A request for its eviction got no clear answer, so it may be going.
    pub in_doubt: bool,
}

/// How the Eviction API sees a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    /// Pending, finished or terminating: no PDB is asked.
    NotRunning,
    NotReady,
    Ready,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvictionStage {
    Queued,
    /// Queued, but a request for it has just failed.
    BackingOff,
    Detaching,
    /// It is being taken out of its Services.
    Withdrawing,
    /// It has been out of its Services for the settle time.
    Withdrawn,
    /// Its eviction is requested, or it is terminating.
    Evicting,
    Gone,
    /// It will not leave.
    Abandoned,
}

/// The pods of one workload, on any node.
#[derive(Clone, Debug, Default)]
pub struct Replicas {
    /// Ready pods that no request of this drain or of another can take.
    pub ready: usize,
    /// Further ready pods, which another drain may be evicting.
    pub in_other_drains: usize,
    /// Ready pods that can take over from a detached one: held by a ReplicaSet, past
    /// `minReadySeconds`, and in their Services.
    pub available: usize,
    /// `spec.replicas`, where that is known.
    pub desired: Option<usize>,
    /// How many ready pods it has had, or is about to have.
    pub expected: usize,
    /// No eviction leaves it fewer ready pods.
    pub min_ready: usize,
    /// How many are ready once the replacements that the drain awaits are.
    pub goal: usize,
    pub surge: SurgeRule,
    /// Whether its replacements may find no room, so that it moves one replica at a time.
    pub one_at_a_time: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SurgeRule {
    #[default]
    Never,
    /// Should it come down to one replica in the course of the drain.
    IfSingle,
    Always,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PdbState {
    pub disruptions_allowed: i64,
    /// Whether it lets a running pod go that is not ready.
    pub allows_unready: bool,
}

/// The endpoints of a Service, or for a `Local` one, also those of a single node.
#[derive(Clone, Copy, Debug, Default)]
pub struct ServiceState {
    /// These are the endpoints of a drained node, which no replacement joins.
    pub is_of_node: bool,
    /// Ready endpoints that no request of this drain can take.
    pub ready: usize,
    /// Pods that have just become ready, and are not yet in its EndpointSlices.
    pub joining: usize,
}

/// A pod that is not ready this long after its start is taken to be broken. It is a Deployment's
/// default `progressDeadlineSeconds`.
const STARTUP: SignedDuration = SignedDuration::from_mins(10);

/// Whether the pod is not ready yet, but soon should be.
pub fn is_starting(pod: &Pod, now: Timestamp) -> bool {
    pod.is_active()
        && !pod.is_ready()
        && pod.started.is_some_and(|start| now.duration_since(start) < STARTUP)
}

/// How many ready pods a workload has had, or is about to have. `peak` is the most that it has had.
pub fn expected_replicas(
    peak: usize,
    desired: Option<usize>,
    ready: usize,
    starting: usize,
) -> usize {
    let had = desired.map_or(peak, |desired| desired.min(peak));
    if starting > 0 { had.max(ready + starting) } else { had }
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
    /// Whether nothing has been done yet that takes it out of service.
    pub fn is_untouched(&self) -> bool {
        use EvictionStage::{Abandoned, BackingOff, Detaching, Queued};
        matches!(self.progress, Queued | BackingOff | Detaching | Abandoned)
    }

    /// Whether it is among its workload's `ready` pods and its Services' `ready` endpoints.
    pub fn is_counted(&self) -> bool {
        self.health == Health::Ready && self.is_untouched() && !self.in_doubt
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

    pub fn allows(self, health: Health) -> bool {
        match health {
            Health::NotRunning => true,
            Health::NotReady => self.allows_unready,
            Health::Ready => self.disruptions_allowed > 0,
        }
    }
}
