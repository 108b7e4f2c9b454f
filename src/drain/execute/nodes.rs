//! Each node's way through a drain: its cordon, its turn, and the proof that it is empty.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::messages::{Cordoned, Presence};
use super::objects::CordonedNode;
use crate::drain::options::{Cordoning, Mode, Options};
use crate::drain::snapshot::WorkloadRef;
use crate::drain::writes::cordon::Placed;
use crate::k8s::Str;

/// A node that the watch does not show as cordoned is read this often.
const NODE_POLL: Duration = Duration::from_secs(1);
const VERIFY_AGAIN: Duration = Duration::from_millis(200);
/// By then the watch has shown our record, or another run has put the earlier one back.
const RECORD_SHOWN: Duration = Duration::from_secs(10);

pub struct Nodes {
    all: Vec<NodeDrain>,
    at_once: usize,
    cordoning: Cordoning,
    mode: Mode,
    /// Nodes join as the caller sees fit. Each starts at once, and fails alone.
    is_shared: bool,
}

pub struct NodeDrain {
    pub name: Str,
    pub stage: Stage,
    pub health: NodeHealth,
    /// The workloads whose pods the plan saw there.
    pub planned_workloads: BTreeSet<WorkloadRef>,
    /// The workloads that must recover.
    pub awaited: BTreeSet<WorkloadRef>,
    /// The PersistentVolumes that must detach.
    pub volumes: BTreeSet<Str>,
    /// Since when no pod has been left to evict.
    pub emptied: Option<Instant>,
    /// Since when its kubelet has not reported.
    pub silent_since: Option<Instant>,
    /// Its outcome has been handed to the caller, while other nodes go on.
    pub is_closed: bool,
    /// How many pods wait for their operators to release them, and since when that many have.
    handovers: Option<(usize, Instant)>,
    cordon: Option<(Cordoned, Instant)>,
    /// The watch has shown our cordon, and so all that other drains had recorded by then.
    is_confirmed: bool,
    read: Poll,
    verification: Poll,
    is_verified: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Untouched,
    Cordoning,
    Cordoned,
    Draining { since: Instant },
    Drained,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeHealth {
    Ready,
    KubeletSilent,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Cordon(usize),
    Drain(usize),
}

/// What the watch of cordoned nodes means for a node that is being drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CordonState {
    Holds,
    Unconfirmed,
    /// It is not there: the node is to be read.
    InDoubt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verification {
    Due,
    Pending,
    Done,
}

/// A read that is repeated, one at a time.
#[derive(Clone, Copy)]
enum Poll {
    Due,
    Pending,
    After(Instant),
}

impl Poll {
    /// Whether to send the read now.
    fn start(&mut self, now: Instant) -> bool {
        let is_due = match *self {
            Self::Due => true,
            Self::Pending => false,
            Self::After(time) => time <= now,
        };
        if is_due {
            *self = Self::Pending;
        }
        is_due
    }
}

impl NodeDrain {
    pub fn is_draining(&self) -> bool {
        matches!(self.stage, Stage::Draining { .. })
    }

    /// Whether it was schedulable until this run.
    pub fn is_newly_cordoned(&self) -> bool {
        self.cordon
            .as_ref()
            .is_some_and(|(it, _)| !it.was_cordoned && it.placed != Placed::NodeDeleted)
    }
}

impl Nodes {
    pub fn new(options: &Options) -> Self {
        let Options { nodes_at_once, cordoning, mode, .. } = *options;
        Self { all: Vec::new(), at_once: nodes_at_once.get(), cordoning, mode, is_shared: false }
    }

    /// For an executor that further nodes may join.
    pub fn shared(options: &Options) -> Self {
        Self { at_once: usize::MAX, is_shared: true, ..Self::new(options) }
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub fn close(&mut self, index: usize) {
        self.all[index].is_closed = true;
        self.all[index].awaited.clear();
    }

    pub fn add(
        &mut self,
        name: Str,
        planned_workloads: BTreeSet<WorkloadRef>,
        awaited: BTreeSet<WorkloadRef>,
        volumes: BTreeSet<Str>,
    ) {
        self.all.push(NodeDrain {
            name,
            // A best-effort drain cordons before it plans.
            stage: if self.mode == Mode::BestEffort { Stage::Cordoned } else { Stage::Untouched },
            health: NodeHealth::Ready,
            planned_workloads,
            awaited,
            volumes,
            emptied: None,
            silent_since: None,
            is_closed: false,
            handovers: None,
            cordon: None,
            is_confirmed: false,
            read: Poll::Due,
            verification: Poll::Due,
            is_verified: false,
        });
    }

    pub fn all(&self) -> &[NodeDrain] {
        &self.all
    }

    pub fn draining(&self) -> impl Iterator<Item = (usize, &NodeDrain)> {
        self.all.iter().enumerate().filter(|(_, node)| node.is_draining())
    }

    /// After a failure no further node starts, unless the nodes are going away regardless.
    fn is_halted(&self) -> bool {
        self.mode != Mode::BestEffort
            && !self.is_shared
            && self.all.iter().any(|node| node.stage == Stage::Failed)
    }

    pub fn is_over(&self) -> bool {
        let is_halted = self.is_halted();
        self.all.iter().all(|node| match node.stage {
            Stage::Cordoning | Stage::Draining { .. } => false,
            Stage::Untouched | Stage::Cordoned => is_halted,
            Stage::Drained | Stage::Failed => true,
        })
    }

    /// Moves on the nodes whose turn has come. They start in their order, which the policy relies on.
    pub fn take_turns(&mut self, now: Instant) -> Vec<Turn> {
        let mut turns = Vec::new();
        if self.is_halted() {
            return turns;
        }
        let all_first = self.cordoning == Cordoning::AllFirst;
        let mut free = self.at_once.saturating_sub(self.draining().count());
        let is_open = |node: &NodeDrain| matches!(node.stage, Stage::Untouched | Stage::Cordoning);
        let mut must_wait = all_first && self.all.iter().any(is_open);
        for (index, node) in self.all.iter_mut().enumerate() {
            must_wait |= is_open(node);
            match node.stage {
                Stage::Untouched if all_first || free > 0 => {
                    node.stage = Stage::Cordoning;
                    turns.push(Turn::Cordon(index));
                }
                Stage::Cordoned if free > 0 && !must_wait => {
                    node.stage = Stage::Draining { since: now };
                    turns.push(Turn::Drain(index));
                }
                Stage::Untouched | Stage::Cordoning | Stage::Cordoned => {}
                Stage::Draining { .. } | Stage::Drained | Stage::Failed => continue,
            }
            free = free.saturating_sub(1);
        }
        turns
    }

    pub fn on_cordon(&mut self, index: usize, cordoned: Cordoned, now: Instant) {
        let node = &mut self.all[index];
        if cordoned.placed == Placed::NodeDeleted {
            node.health = NodeHealth::Deleted;
        }
        (node.stage, node.read) = (Stage::Cordoned, Poll::After(now + NODE_POLL));
        node.cordon = Some((cordoned, now));
    }

    pub fn observe(
        &mut self,
        index: usize,
        seen: Option<&CordonedNode>,
        now: Instant,
    ) -> CordonState {
        let node = &mut self.all[index];
        match seen {
            _ if node.health == NodeHealth::Deleted => return CordonState::Holds,
            None if node.read.start(now) => return CordonState::InDoubt,
            None => return CordonState::Unconfirmed,
            Some(seen) => {
                node.health =
                    if seen.is_ready { NodeHealth::Ready } else { NodeHealth::KubeletSilent };
                node.silent_since = (!seen.is_ready).then(|| node.silent_since.unwrap_or(now));
                node.is_confirmed |= node.cordon.as_ref().is_none_or(|(cordon, time)| {
                    cordon.placed != Placed::Recorded
                        || seen.record.as_ref().map(|it| &it.run) != cordon.earlier_run.as_ref()
                        || now - *time >= RECORD_SHOWN
                });
            }
        }
        if node.is_confirmed { CordonState::Holds } else { CordonState::Unconfirmed }
    }

    /// `None` where the read failed.
    pub fn on_read(&mut self, index: usize, presence: Option<Presence>, now: Instant) {
        let node = &mut self.all[index];
        node.read = Poll::After(now + NODE_POLL);
        if presence == Some(Presence::Deleted) {
            node.health = NodeHealth::Deleted;
        }
    }

    pub fn await_workload(&mut self, index: usize, workload: &WorkloadRef) {
        self.all[index].awaited.insert(workload.clone());
    }

    /// Notes how many pods wait for their operators, and returns the time since that last changed.
    pub fn time_handovers(&mut self, index: usize, pods: usize, now: Instant) -> Duration {
        let node = &mut self.all[index];
        let since = match node.handovers {
            Some((before, since)) if before == pods && pods > 0 => since,
            _ => now,
        };
        node.handovers = Some((pods, since));
        now - since
    }

    pub fn set_empty(&mut self, index: usize, is_empty: bool, now: Instant) {
        let node = &mut self.all[index];
        node.emptied = is_empty.then(|| node.emptied.unwrap_or(now));
    }

    /// For a node that the watches show as drained, or not. A watch can lag, so a list has the last word.
    pub fn verify(&mut self, index: usize, looks_drained: bool, now: Instant) -> Verification {
        let node = &mut self.all[index];
        node.is_verified &= looks_drained;
        if looks_drained && (node.is_verified || node.health == NodeHealth::Deleted) {
            node.stage = Stage::Drained;
            Verification::Done
        } else if looks_drained && node.verification.start(now) {
            Verification::Due
        } else {
            Verification::Pending
        }
    }

    /// `Err` holds how long to wait after a list that failed.
    pub fn on_verification(
        &mut self,
        index: usize,
        is_empty: Result<bool, Duration>,
        now: Instant,
    ) {
        let node = &mut self.all[index];
        node.verification = Poll::After(now + is_empty.err().unwrap_or(VERIFY_AGAIN));
        node.is_verified = is_empty == Ok(true);
    }

    pub fn fail(&mut self, index: usize) {
        self.all[index].stage = Stage::Failed;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::drain::snapshot::record::{Cordon, NodeRecord};

    fn nodes(at_once: usize, cordoning: Cordoning) -> Nodes {
        let mut nodes = Nodes::new(&Options {
            nodes_at_once: at_once.try_into().unwrap(),
            cordoning,
            ..Options::default()
        });
        ["a", "b", "c"]
            .into_iter()
            .for_each(|name| nodes.add(name.into(), [].into(), [].into(), [].into()));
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
            let mut nodes = nodes(2, cordoning);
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
    fn a_cordon_holds_once_the_watch_has_shown_its_record() {
        let seen = |run: &str| CordonedNode {
            name: "a".into(),
            is_ready: true,
            record: Some(NodeRecord::new(Cordon::Ours, run.into())),
        };
        let (mut nodes, now) = (nodes(1, Cordoning::AllFirst), Instant::now());
        nodes.on_cordon(0, cordoned(Some("old")), now);
        assert_eq!(nodes.observe(0, Some(&seen("old")), now), CordonState::Unconfirmed);
        assert_eq!(nodes.observe(0, Some(&seen("new")), now), CordonState::Holds);
        assert_eq!(nodes.observe(0, None, now + NODE_POLL), CordonState::InDoubt);
        assert_eq!(nodes.observe(0, None, now + NODE_POLL), CordonState::Unconfirmed);
        nodes.on_read(0, Some(Presence::Deleted), now);
        assert_eq!(nodes.verify(0, true, now), Verification::Done);
    }
}
