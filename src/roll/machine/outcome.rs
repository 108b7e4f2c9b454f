//! How a run of a roll has ended, for the pool and for each node.
//!
//! An *awaited* text says what is being waited for, as the user is shown it.

use std::time::Duration;

use super::Roll;
use crate::k8s::Str;
use crate::report::{Finding, Severity};
use crate::roll::ids;

/// The result of one run.
pub(crate) struct Outcome {
    /// The nodes in the order in which they began, followed by those that never did.
    pub nodes: Vec<NodeOutcome>,
    pub findings: Vec<Finding>,
    /// Whether the user pressed Ctrl-C.
    pub is_interrupted: bool,
    has_passed_last_check: bool,
}

/// The result of one run for one node.
#[derive(Clone, Debug)]
pub(crate) struct NodeOutcome {
    /// The node's name when the roll began.
    pub name: Str,
    /// The name of the Node that has taken its place.
    pub replacement: Option<Str>,
    pub state: NodeState,
    pub is_cordoned: bool,
    /// Whether the next run would run the command there, and not only wait for the node.
    pub needs_command: bool,
    pub moved_pods: usize,
    pub longest_wait: Option<FinishedWait>,
}

/// Where a run has left a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeState {
    Pending,
    Done,
    /// The node could not be drained, and `--on-blocked skip` passed it over.
    Skipped,
    /// Someone else deleted the node before its command.
    Deleted,
    Failed,
    Interrupted,
}

/// A time that a node spent waiting for one thing. A longer wait compares as greater.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FinishedWait {
    pub duration: Duration,
    /// What was waited for, in words that follow "for".
    pub awaited: String,
}

impl Outcome {
    /// Whether nothing is left for the same line to resume.
    pub(crate) fn is_finished(&self) -> bool {
        let needs_nothing =
            |node: &NodeOutcome| matches!(node.state, NodeState::Done | NodeState::Deleted);
        self.has_passed_last_check && self.nodes.iter().all(needs_nothing)
    }
}

impl Roll<'_> {
    /// Call this once [`Roll::is_over`].
    pub(crate) fn into_outcome(mut self) -> Outcome {
        if self.has_pending_nodes()
            && let Some(reason) = self.stop_reason.take()
        {
            self.findings.push(Finding::new(ids::ROLL_STOPPED, Severity::Error, reason));
        }
        self.nodes.sort_by_cached_key(|node| {
            let position = self.start_order.iter().position(|index| *index == node.index());
            (position.unwrap_or(usize::MAX), node.group().clone())
        });
        Outcome {
            nodes: self.nodes.iter().map(|node| node.outcome(&self.cache)).collect(),
            findings: self.findings,
            is_interrupted: self.interrupted_at.is_some(),
            has_passed_last_check: self.has_passed_last_check,
        }
    }
}
