//! Each node's way through a drain: its cordon, its turn, and the proof that it is empty.
//!
//! A node's turn is its position in the order in which the nodes drain. A node's awaited workloads
//! must have their ready pods back before it counts as drained.

use std::collections::BTreeSet;
use std::ops::Index;
use std::time::Duration;

use rustc_hash::FxHashSet;
use tokio::time::Instant;

use super::messages::{Cordoned, Presence};
use super::objects::CordonedNode;
use crate::drain::options::{Cordoning, Mode, Options};
use crate::drain::snapshot::WorkloadRef;
use crate::drain::writes::cordon::Placed;
use crate::k8s::Str;

/// A node that the watch does not show as cordoned is read this often.
const NODE_POLL: Duration = Duration::from_secs(1);
/// The pause between two lists of the pods on a node that looks drained.
const VERIFY_AGAIN: Duration = Duration::from_millis(200);
/// If the watch still shows a node's earlier record this long after our cordon, the watch is not
/// behind: another run has put that record back.
const LONGEST_WATCH_LAG: Duration = Duration::from_secs(10);

/// The nodes of a run, by index.
pub(crate) struct Nodes {
    all: Vec<NodeDrain>,
    /// The indexes of the nodes whose outcome has not been handed to the caller, in order.
    open: Vec<usize>,
    /// The names of the nodes that were deleted during the run.
    deleted: FxHashSet<Str>,
    /// How many nodes may drain at once.
    max_draining: usize,
    cordoning: Cordoning,
    mode: Mode,
    /// Nodes join as the caller sees fit. Each starts at once, and its failure stops no other.
    is_shared: bool,
    /// See [`Options::has_other_drainer`].
    has_other_drainer: bool,
}

/// What the plan says of a node that joins a run.
#[derive(Default)]
pub(crate) struct PlannedNode {
    pub name: Str,
    /// The workloads with a pod that must leave the node.
    pub workloads: BTreeSet<WorkloadRef>,
    pub awaited: BTreeSet<WorkloadRef>,
    pub volumes: BTreeSet<Str>,
}

/// How far the drain of one node has come.
pub(crate) struct NodeDrain {
    pub name: Str,
    pub stage: Stage,
    pub health: NodeHealth,
    /// The workloads whose pods the plan saw on the node.
    pub planned_workloads: BTreeSet<WorkloadRef>,
    /// The workloads that must recover before the node is drained.
    pub awaited: BTreeSet<WorkloadRef>,
    /// The PersistentVolumes that must detach before the node is drained.
    pub volumes: BTreeSet<Str>,
    /// Since when no pod has been left to evict.
    pub empty_since: Option<Instant>,
    /// Since when the node's kubelet has not reported.
    pub silent_since: Option<Instant>,
    operator_wait: Option<OperatorWait>,
    cordon: Option<AnsweredCordon>,
    /// The watch has shown our cordon, and so all that other drains had recorded by then.
    is_cordon_confirmed: bool,
    node_read: Poll,
    pod_list: Poll,
    /// A list has shown the node empty, and the watches have not shown otherwise since.
    is_verified: bool,
}

/// A wait for operators to release pods that their PDBs hold.
struct OperatorWait {
    pods: usize,
    /// Since when that many pods have been waiting.
    since: Instant,
}

struct AnsweredCordon {
    answer: Cordoned,
    time: Instant,
}

/// The stages of a node's drain, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Untouched,
    Cordoning,
    /// The node awaits its turn.
    Cordoned,
    Draining {
        since: Instant,
    },
    Drained,
    Failed,
}

/// Whether a node can still stop its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeHealth {
    Ready,
    KubeletSilent,
    Deleted,
}

/// What to start now on the node with this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    Cordon(usize),
    Drain(usize),
}

/// What the watch of cordoned nodes means for a node that is being drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CordonState {
    /// The node's pods may move.
    Confirmed,
    /// The node's pods wait for the watch, or for a read of the node.
    Unconfirmed,
    /// The watch does not show the node, so it is to be read: it may be uncordoned or deleted.
    NeedsRead,
}

/// How far the proof has come that a node is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verification {
    /// The node's pods are to be listed now.
    Due,
    Pending,
    Done,
}

/// A read that is repeated, one at a time.
#[derive(Clone, Copy)]
enum Poll {
    Due,
    InFlight,
    After(Instant),
}

impl Poll {
    /// Returns whether to send the read now, and if so, notes that it is in flight.
    fn start_if_due(&mut self, now: Instant) -> bool {
        let is_due = match *self {
            Self::Due => true,
            Self::InFlight => false,
            Self::After(time) => time <= now,
        };
        if is_due {
            *self = Self::InFlight;
        }
        is_due
    }
}

impl NodeDrain {
    pub(crate) fn is_draining(&self) -> bool {
        matches!(self.stage, Stage::Draining { .. })
    }

    /// Whether the node was schedulable until this run.
    pub(crate) fn is_newly_cordoned(&self) -> bool {
        self.cordon.as_ref().is_some_and(|cordon| {
            !cordon.answer.was_cordoned && cordon.answer.placed != Placed::NodeDeleted
        })
    }

    fn awaits_cordon(&self) -> bool {
        matches!(self.stage, Stage::Untouched | Stage::Cordoning)
    }

    /// Whether `observed` is the node as it was after our cordon, and not an earlier version.
    fn is_cordon_shown(&self, observed: &CordonedNode, now: Instant) -> bool {
        let Some(AnsweredCordon { answer, time }) = &self.cordon else { return true };
        let observed_run = observed.record.as_ref().map(|record| &record.run);
        answer.placed != Placed::Recorded
            || observed_run != answer.earlier_run.as_ref()
            || now - *time >= LONGEST_WATCH_LAG
    }
}

impl Index<usize> for Nodes {
    type Output = NodeDrain;

    fn index(&self, index: usize) -> &NodeDrain {
        &self.all[index]
    }
}

impl Nodes {
    pub(crate) fn new(options: &Options) -> Self {
        Self {
            all: Vec::new(),
            open: Vec::new(),
            deleted: FxHashSet::default(),
            max_draining: options.nodes_at_once.get(),
            cordoning: options.cordoning,
            mode: options.mode,
            is_shared: false,
            has_other_drainer: options.has_other_drainer,
        }
    }

    /// The nodes of a run that further nodes may join.
    pub(crate) fn shared(options: &Options) -> Self {
        Self { max_draining: usize::MAX, is_shared: true, ..Self::new(options) }
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub(crate) fn add(&mut self, planned: PlannedNode) {
        // A best-effort drain cordons before it plans.
        let is_cordoned = self.mode == Mode::BestEffort || self.has_other_drainer;
        let stage = if is_cordoned { Stage::Cordoned } else { Stage::Untouched };
        self.open.push(self.all.len());
        self.all.push(NodeDrain {
            name: planned.name,
            stage,
            health: NodeHealth::Ready,
            planned_workloads: planned.workloads,
            awaited: planned.awaited,
            volumes: planned.volumes,
            empty_since: None,
            silent_since: None,
            operator_wait: None,
            cordon: None,
            is_cordon_confirmed: false,
            node_read: Poll::Due,
            pod_list: Poll::Due,
            is_verified: false,
        });
    }

    /// Notes that the node's outcome has been handed to the caller, while other nodes go on.
    pub(crate) fn close(&mut self, index: usize) {
        self.open.retain(|open| *open != index);
        self.all[index].awaited.clear();
    }

    /// The nodes that are not closed, each with its index.
    pub(crate) fn open(&self) -> impl Iterator<Item = (usize, &NodeDrain)> {
        self.open.iter().map(|&index| (index, &self.all[index]))
    }

    pub(crate) fn open_indexes(&self) -> Vec<usize> {
        self.open.clone()
    }

    /// The nodes whose pods are being evicted or awaited, each with its index.
    pub(crate) fn draining(&self) -> impl Iterator<Item = (usize, &NodeDrain)> {
        self.open().filter(|(_, node)| node.is_draining())
    }

    pub(crate) fn is_deleted(&self, name: &Str) -> bool {
        self.deleted.contains(name)
    }

    /// After a failure no further node starts, unless the nodes are going away regardless.
    fn is_halted(&self) -> bool {
        self.mode != Mode::BestEffort
            && !self.is_shared
            && self.all.iter().any(|node| node.stage == Stage::Failed)
    }

    /// Whether no node is under way, and none will start.
    pub(crate) fn is_over(&self) -> bool {
        let is_halted = self.is_halted();
        self.open().all(|(_, node)| match node.stage {
            Stage::Cordoning | Stage::Draining { .. } => false,
            Stage::Untouched | Stage::Cordoned => is_halted,
            Stage::Drained | Stage::Failed => true,
        })
    }

    /// Starts the cordons and the drains that are due. Nodes start to drain in the order of the run,
    /// which the policy relies on.
    pub(crate) fn take_turns(&mut self, now: Instant) -> Vec<Turn> {
        let mut turns = Vec::new();
        if self.is_halted() {
            return turns;
        }
        let cordons_all_first = self.cordoning == Cordoning::AllFirst;
        let mut free_slots = self.max_draining.saturating_sub(self.draining().count());
        let mut is_cordon_pending =
            cordons_all_first && self.open().any(|(_, node)| node.awaits_cordon());
        for &index in &self.open {
            let node = &mut self.all[index];
            is_cordon_pending |= node.awaits_cordon();
            match node.stage {
                Stage::Untouched if cordons_all_first || free_slots > 0 => {
                    node.stage = Stage::Cordoning;
                    turns.push(Turn::Cordon(index));
                }
                Stage::Cordoned if free_slots > 0 && !is_cordon_pending => {
                    node.stage = Stage::Draining { since: now };
                    turns.push(Turn::Drain(index));
                }
                Stage::Untouched | Stage::Cordoning | Stage::Cordoned => {}
                Stage::Draining { .. } | Stage::Drained | Stage::Failed => continue,
            }
            // A node that still waits keeps a slot too, so that no later node overtakes it.
            free_slots = free_slots.saturating_sub(1);
        }
        turns
    }

    pub(crate) fn on_cordon(&mut self, index: usize, answer: Cordoned, now: Instant) {
        if answer.placed == Placed::NodeDeleted {
            self.mark_deleted(index);
        }
        let node = &mut self.all[index];
        node.stage = Stage::Cordoned;
        node.node_read = Poll::After(now + NODE_POLL);
        node.cordon = Some(AnsweredCordon { answer, time: now });
    }

    fn mark_deleted(&mut self, index: usize) {
        let node = &mut self.all[index];
        node.health = NodeHealth::Deleted;
        self.deleted.insert(node.name.clone());
    }

    /// Takes in the node as the watch of cordoned nodes shows it, or `None` if that lacks the node.
    pub(crate) fn observe(
        &mut self,
        index: usize,
        observed: Option<&CordonedNode>,
        now: Instant,
    ) -> CordonState {
        let node = &mut self.all[index];
        if node.health == NodeHealth::Deleted {
            return CordonState::Confirmed;
        }
        let Some(observed) = observed else {
            let needs_read = node.node_read.start_if_due(now);
            return if needs_read { CordonState::NeedsRead } else { CordonState::Unconfirmed };
        };
        if observed.is_ready {
            node.health = NodeHealth::Ready;
            node.silent_since = None;
        } else {
            node.health = NodeHealth::KubeletSilent;
            node.silent_since.get_or_insert(now);
        }
        node.is_cordon_confirmed |= node.is_cordon_shown(observed, now);
        if node.is_cordon_confirmed { CordonState::Confirmed } else { CordonState::Unconfirmed }
    }

    /// Takes in a read of the node. `presence` is `None` if the read failed.
    pub(crate) fn on_read(&mut self, index: usize, presence: Option<Presence>, now: Instant) {
        self.all[index].node_read = Poll::After(now + NODE_POLL);
        if presence == Some(Presence::Deleted) {
            self.mark_deleted(index);
        }
    }

    pub(crate) fn await_workload(&mut self, index: usize, workload: &WorkloadRef) {
        self.all[index].awaited.insert(workload.clone());
    }

    /// Notes how many pods wait for their operators, and returns for how long that many have waited.
    pub(crate) fn time_operator_wait(
        &mut self,
        index: usize,
        pods: usize,
        now: Instant,
    ) -> Duration {
        let node = &mut self.all[index];
        let since = match &node.operator_wait {
            Some(wait) if wait.pods == pods && pods > 0 => wait.since,
            _ => now,
        };
        node.operator_wait = Some(OperatorWait { pods, since });
        now - since
    }

    /// Notes whether the node has no pod left to evict.
    pub(crate) fn set_empty(&mut self, index: usize, is_empty: bool, now: Instant) {
        let node = &mut self.all[index];
        if is_empty {
            node.empty_since.get_or_insert(now);
        } else {
            node.empty_since = None;
        }
    }

    /// Marks the node drained once the watches show it so and a list agrees. A watch alone is no
    /// proof, since it can lag. Beside another drainer, the proof is left to that tool.
    pub(crate) fn verify(
        &mut self,
        index: usize,
        looks_drained: bool,
        now: Instant,
    ) -> Verification {
        let node = &mut self.all[index];
        if !looks_drained {
            node.is_verified = false;
            Verification::Pending
        } else if node.is_verified || node.health == NodeHealth::Deleted || self.has_other_drainer {
            node.stage = Stage::Drained;
            Verification::Done
        } else if node.pod_list.start_if_due(now) {
            Verification::Due
        } else {
            Verification::Pending
        }
    }

    /// Takes in whether a list of the node's pods had none that must leave.
    pub(crate) fn on_pod_list(&mut self, index: usize, is_empty: bool, now: Instant) {
        let node = &mut self.all[index];
        node.pod_list = Poll::After(now + VERIFY_AGAIN);
        node.is_verified = is_empty;
    }

    pub(crate) fn on_failed_pod_list(&mut self, index: usize, retry_at: Instant) {
        let node = &mut self.all[index];
        node.pod_list = Poll::After(retry_at);
        node.is_verified = false;
    }

    pub(crate) fn fail(&mut self, index: usize) {
        self.all[index].stage = Stage::Failed;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::drain::snapshot::record::{Cordon, NodeRecord};

    fn three_nodes(at_once: usize, cordoning: Cordoning) -> Nodes {
        let nodes_at_once = at_once.try_into().unwrap();
        let mut nodes = Nodes::new(&Options { nodes_at_once, cordoning, ..Options::default() });
        for name in ["a", "b", "c"] {
            nodes.add(PlannedNode { name: name.into(), ..PlannedNode::default() });
        }
        nodes
    }

    fn cordoned(earlier_run: Option<&str>) -> Cordoned {
        Cordoned {
            placed: Placed::Recorded,
            was_cordoned: earlier_run.is_some(),
            earlier_run: earlier_run.map(Str::from),
        }
    }

    #[test]
    fn nodes_start_in_their_order_however_their_cordons_are_answered() {
        use Turn::{Cordon, Drain};
        let now = Instant::now();
        for (cordoning, expected) in [
            (Cordoning::AllFirst, vec![Cordon(0), Cordon(1), Cordon(2)]),
            (Cordoning::EachInTurn, vec![Cordon(0), Cordon(1)]),
        ] {
            let mut nodes = three_nodes(2, cordoning);
            assert_eq!(nodes.take_turns(now), expected);
            for index in (1..expected.len()).rev() {
                nodes.on_cordon(index, cordoned(None), now);
                assert_eq!(nodes.take_turns(now), []);
            }
            nodes.on_cordon(0, cordoned(None), now);
            assert_eq!(nodes.take_turns(now), [Drain(0), Drain(1)]);
            nodes.fail(0);
            assert!(nodes.take_turns(now).is_empty() && !nodes.is_over());
            nodes.fail(1);
            assert!(nodes.is_over());
        }
    }

    #[test]
    fn a_cordon_is_confirmed_once_the_watch_has_shown_its_record() {
        let with_record = |run: &str| CordonedNode {
            name: "a".into(),
            is_ready: true,
            record: Some(NodeRecord::new(Cordon::Ours, run.into())),
        };
        let mut nodes = three_nodes(1, Cordoning::AllFirst);
        let now = Instant::now();
        nodes.on_cordon(0, cordoned(Some("old")), now);
        assert_eq!(nodes.observe(0, Some(&with_record("old")), now), CordonState::Unconfirmed);
        assert_eq!(nodes.observe(0, Some(&with_record("new")), now), CordonState::Confirmed);
        assert_eq!(nodes.observe(0, None, now + NODE_POLL), CordonState::NeedsRead);
        assert_eq!(nodes.observe(0, None, now + NODE_POLL), CordonState::Unconfirmed);
        nodes.on_read(0, Some(Presence::Deleted), now);
        assert_eq!(nodes.verify(0, true, now), Verification::Done);
    }
}
