//! What the machine is told, what it asks for, and how it ends.

use std::collections::BTreeSet;

use crate::cluster::{ApiError, WatchEvent};
use crate::drain::protection::Assessment;
use crate::k8s::{ObjectRef, Str};
use crate::protect::events::Event;
use crate::protect::objects::{Job, Node, NodeClaim, Pdb, Pod, Scale};
use crate::protect::writes::{Deletion, Write};
use crate::report::Finding;

/// Something that has happened.
pub(crate) enum Input {
    Change(Change),
    /// The reply to [`Task::Assess`], or why the cluster could not be read.
    Assessed(Result<Vec<Assessment>, String>),
    /// The reply to [`Task::Write`].
    Written {
        object: ObjectRef,
        result: Result<(), ApiError>,
    },
    /// The reply to [`Action::Surge`]. The findings say what kept a pod on the node.
    SurgeEnded {
        node: Str,
        findings: Vec<Finding>,
    },
    /// The reply to [`Task::RollBack`].
    RolledBack(Str),
    /// The reply to [`Task::CleanUp`], with what is left.
    CleanedUp(Vec<Finding>),
    /// The workloads need no more protection.
    End(Recovery),
}

/// What a watch reports.
pub(crate) enum Change {
    Nodes(WatchEvent<Node>),
    NodeClaims(WatchEvent<NodeClaim>),
    Pods(WatchEvent<Pod>),
    Pdbs(WatchEvent<Pdb>),
    Jobs(WatchEvent<Job>),
    /// With the name of the workloads' kind.
    Scales(Str, WatchEvent<Scale>),
}

/// Whether a run that ends waits for the workloads to get their ready pods back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recovery {
    Awaited,
    Skipped,
}

/// Something for the driver to do.
#[derive(Debug)]
pub(crate) enum Action {
    Tell(Event),
    Run(Task),
    Surge(SurgeRequest),
    /// The protection is in place.
    StartCommand,
    /// Roll back the surges that are under way.
    StopSurges,
}

/// Work that ends with one reply.
#[derive(Debug)]
pub(crate) enum Task {
    /// Assess the workloads on these nodes.
    Assess(Vec<Str>),
    Write(Write),
    /// Roll back the surges that have been left on this node.
    RollBack(Str),
    /// Roll back the surges on these nodes, and then delete these objects.
    CleanUp {
        nodes: Vec<Str>,
        deletions: Vec<Deletion>,
    },
}

/// Pods to move off a node, each once its replacement serves.
#[derive(Debug)]
pub(crate) struct SurgeRequest {
    pub node: Str,
    /// Their UIDs.
    pub pods: BTreeSet<Str>,
    /// An earlier request for this drain of the node has left pods there.
    pub is_retry: bool,
}

/// How a run went.
pub(crate) struct Outcome {
    pub workloads: Vec<WorkloadOutcome>,
    pub nodes: Vec<NodeOutcome>,
    pub findings: Vec<Finding>,
    /// The protected workloads that may have been down while the pods were not watched.
    pub unobserved: BTreeSet<ObjectRef>,
    /// Whether the protection was ever in place.
    pub was_placed: bool,
}

/// How one workload fared.
pub(crate) struct WorkloadOutcome {
    pub assessment: Assessment,
    /// Its ready pods at the end.
    pub ready: usize,
    pub fewest_ready: usize,
    /// It had fewer ready pods than its protection promised.
    pub went_down: bool,
}

/// What became of one selected node.
pub(crate) struct NodeOutcome {
    pub name: Str,
    /// Another tool began to drain it during the run.
    pub was_drained: bool,
    pub is_left_alone: bool,
}
