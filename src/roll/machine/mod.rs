//! A roll as a state machine. It does no I/O and reads no clock: [`Roll::step`] is given the time
//! and each [`Input`], and returns the [`Output`]s that the driver must carry out.
//!
//! # Terms
//!
//! The *pool* is the set of nodes to roll, and a node's *index* is its position in the planned
//! order. A *roll* lasts until every node is done or the user undoes it. A *run* is one process
//! that works on a roll. A [`NodeRoll`] takes one node through its *turn*: drain, leave traffic,
//! run the command, return, uncordon, recover and soak. The node is *in flight* for that time. Its
//! *stage* is where this run has it, and its *phase* is the coarser value in the record on the
//! Node, from which a later run resumes. The *width* is `--max-unavailable` as a number of nodes,
//! and a *slot* is one unit of the width.
//!
//! A *record* is the annotation in which a roll keeps a node's progress on the Node. The *driver*
//! does all I/O for the roll's state machine. The *check* before a drain simulates that drain.
//! *Precedence* puts the nodes of primaries and of running Jobs after the others.
//!
//! # Invariants
//!
//! - A phase is on the Node before the drain or the command that it announces starts. A node with
//!   a record write under way does nothing else until the reply comes.
//! - A node starts only in a free slot. A node of the pool that is down or cordoned takes a slot
//!   too, and a control-plane node goes alone.
//! - A node is uncordoned only on evidence that is newer than its command.
//! - No node starts, and none is found to be back, while a watch is failing.
//! - After a failure, a request to stop or Ctrl-C, no further node starts.

mod health;
mod lease;
mod messages;
mod node_changes;
mod node_roll;
mod outcome;
mod progress;
mod slots;
mod starts;
#[cfg(test)]
pub(crate) mod tests;
mod user_check;

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::cache::Cache;
use super::events::Event;
use super::objects::Node;
use super::options::Options;
use super::pool::Pool;
use super::precedence::Precedence;
use super::record::RollRecord;
use crate::cluster::WatchEvent;
use crate::k8s::{ObjectRef, Str};
use crate::report::Finding;
pub(crate) use lease::{DEFAULT_LEASE_DURATION, LeaseReading};
pub(crate) use messages::{
    CommandEnd, CommandResult, DrainRequest, DrainResult, Input, Output, PodName, Reply, Request,
};
use node_roll::{NodeRoll, Stage, StepContext};
pub(crate) use outcome::{NodeOutcome, NodeState, Outcome};
use starts::{SelectionState, Stall};
use user_check::UserCheck;

/// The state of one run of a roll.
pub(crate) struct Roll<'r> {
    options: &'r Options,
    /// The random name of this run, which is in each record that it writes.
    run: Str,
    width: usize,
    cache: Cache,
    /// The nodes of the pool, in the planned order.
    nodes: Vec<NodeRoll>,
    /// The indexes of the nodes whose turns have begun, in the order in which they began.
    start_order: Vec<usize>,
    selection: SelectionState,
    precedence: Precedence,
    /// When `precedence` was worked out. `None` means that it must be worked out again.
    precedence_time: Option<Instant>,
    user_check: UserCheck,
    /// Whether `--check` has succeeded after the last node. True if there is no `--check`.
    has_passed_last_check: bool,
    /// The sentence that says why the user wants no further node to start.
    stop_reason: Option<String>,
    stall: Option<Stall>,
    /// Whether an error that is no single node's failure has stopped the roll.
    has_given_up: bool,
    /// When the user pressed Ctrl-C.
    interrupted_at: Option<Instant>,
    /// How long each turn took that this run has finished.
    turn_durations: Vec<Duration>,
    /// The workloads that had a ready pod on a node that is being drained now.
    draining_workloads: BTreeSet<ObjectRef>,
    /// See [`StepContext::command_reboots_nothing`].
    command_reboots_nothing: bool,
    now: Instant,
    outputs: Vec<Output>,
    findings: Vec<Finding>,
}

impl<'r> Roll<'r> {
    /// Starts a run. Each node of the pool must hold the record of [`Pool::record_for`] already.
    /// The `blocked` nodes are skipped.
    pub(crate) fn new(pool: &Pool, blocked: &[Str], options: &'r Options, now: Instant) -> Self {
        let mut nodes = Vec::new();
        for node in &pool.nodes {
            let record = pool.record_for(node);
            let mut node_roll = NodeRoll::resume(nodes.len(), node, record, options, now);
            if blocked.contains(&node.name) {
                node_roll.skip();
            }
            nodes.push(node_roll);
        }
        for _ in 0..pool.missing_replacements {
            nodes.push(NodeRoll::await_replacement(
                nodes.len(),
                pool.record_of_deleted_node(),
                now,
            ));
        }
        let done = nodes.iter().filter(|node| node.is_done());
        let in_flight = nodes.iter().filter(|node| node.is_in_flight());
        let start_order = done.chain(in_flight).map(NodeRoll::index).collect();
        Self {
            options,
            run: pool.record.run.clone(),
            width: pool.width(options).get(),
            cache: Cache::default(),
            nodes,
            start_order,
            selection: SelectionState::Idle,
            precedence: Precedence::default(),
            precedence_time: None,
            user_check: UserCheck::default(),
            has_passed_last_check: options.check.is_none(),
            stop_reason: None,
            stall: None,
            has_given_up: false,
            interrupted_at: None,
            turn_durations: Vec::new(),
            draining_workloads: BTreeSet::new(),
            command_reboots_nothing: false,
            now,
            outputs: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// Takes in what has happened since the last step, and returns what the driver must do.
    pub(crate) fn step(
        &mut self,
        inputs: impl IntoIterator<Item = Input>,
        now: Instant,
    ) -> Vec<Output> {
        self.now = now;
        for input in inputs {
            self.on_input(input);
        }
        self.draining_workloads = self.find_draining_workloads();
        self.notice_late_reboots();
        self.command_reboots_nothing = self.has_seen_command_reboot_nothing();
        self.advance_nodes_in_flight();
        if !self.is_stopping() {
            self.notice_deleted_nodes();
            self.start_nodes();
        }
        self.request_drains();
        std::mem::take(&mut self.outputs)
    }

    /// Whether no node is in flight, and no other will start.
    pub(crate) fn is_over(&self) -> bool {
        let has_finished = !self.has_pending_nodes() && self.has_passed_last_check;
        self.in_flight_count() == 0 && (has_finished || self.is_stopping())
    }

    /// The node whose record the run renews to show that it is alive. The last node of the pool is
    /// chosen, because `--wait replacement` deletes that one last.
    pub(crate) fn node_to_renew(&self) -> Option<&Str> {
        let last = self.nodes.iter().rfind(|node| node.find_in(&self.cache).is_some());
        last.map(NodeRoll::current_name)
    }

    fn has_pending_nodes(&self) -> bool {
        self.nodes.iter().any(NodeRoll::is_pending)
    }

    fn in_flight_count(&self) -> usize {
        self.nodes.iter().filter(|node| node.is_in_flight()).count()
    }

    /// Whether no further node may start.
    fn is_stopping(&self) -> bool {
        self.has_given_up
            || self.interrupted_at.is_some()
            || (self.stop_reason.is_some() && self.has_pending_nodes())
            || self.nodes.iter().any(NodeRoll::has_failed)
    }

    fn on_input(&mut self, input: Input) {
        match input {
            Input::Nodes(event) => self.on_node_event(event),
            Input::Pods(event) => self.cache.apply_pod(event),
            Input::Services(event) => self.cache.apply_service(event),
            Input::Selected(names) => self.on_selection(&names),
            Input::Checked(result) => self.user_check.on_result(result, self.now),
            Input::Reply(index, reply) => self.on_reply(index, reply),
            Input::DrainAwaits(index, awaited) => self.nodes[index].set_awaited(awaited, self.now),
            Input::DrainCheckWarned(checked, warnings) => self.keep_warnings(&checked, warnings),
            Input::DrainsReported(findings) => self.findings.extend(findings),
            Input::WindowEnded => {
                self.stop_reason.get_or_insert_with(|| "The time of --until has come.".into());
            }
            Input::Interrupted => self.on_interrupt(),
        }
    }

    /// Adds to the report the warnings of the check before the drain of the `checked` nodes. While
    /// other nodes are in flight, that check also finds their workloads short of pods and PDBs used
    /// up. The roll itself causes that for a moment, so warnings on those objects are left out.
    fn keep_warnings(&mut self, checked: &[usize], warnings: Vec<Finding>) {
        let others: Vec<&NodeRoll> = self
            .nodes
            .iter()
            .filter(|node| node.is_in_flight() && !checked.contains(&node.index()))
            .collect();
        let is_disturbed = |object: &ObjectRef| {
            others.iter().any(|node| {
                object.kind == "PodDisruptionBudget"
                    || node.workloads().any(|workload| workload == object)
            })
        };
        for warning in warnings {
            if !warning.object.as_ref().is_some_and(is_disturbed) {
                self.findings.push(warning);
            }
        }
    }

    fn on_node_event(&mut self, event: WatchEvent<Node>) {
        let changed = match &event {
            WatchEvent::Replaced(nodes) => nodes.as_slice(),
            WatchEvent::Applied(node) => std::slice::from_ref(node),
            WatchEvent::Deleted(_) | WatchEvent::Stale(_) => &[],
        };
        for record in changed.iter().filter_map(Node::record) {
            if let Some(reason) = self.stop_requested_in(record) {
                self.stop_reason = Some(reason);
            }
        }
        self.cache.apply_node(event);
    }

    fn on_reply(&mut self, index: usize, reply: Reply) {
        let was_done = self.nodes[index].is_done();
        self.update_node(index, |node, context| node.on_reply(reply, context));
        if let Some(reason) = self.stop_requested_in(self.nodes[index].record()) {
            self.stop_reason = Some(reason);
        }
        if self.nodes[index].is_done() && !was_done {
            self.on_node_done(index);
        }
    }

    fn on_node_done(&mut self, index: usize) {
        self.user_check.discard_result();
        self.precedence_time = None;
        let node = &self.nodes[index];
        self.turn_durations.push(node.turn_duration(self.now));
        let event = Event::Done { done: self.done_count(), total: self.total_count() };
        self.outputs.push(Output::Event(node.original_name().clone(), event));
    }

    fn on_interrupt(&mut self) {
        self.interrupted_at = Some(self.now);
        for node in self.nodes.iter().filter(|node| node.is_running_command()) {
            self.outputs.push(Output::Event(node.original_name().clone(), Event::Finishing));
        }
    }

    /// The reason to stop, if `--stop` has left a request for this run in the record.
    fn stop_requested_in(&self, record: &RollRecord) -> Option<String> {
        let user = record.stop.as_ref()?;
        (record.run == self.run).then(|| format!("{user} has asked the roll to stop."))
    }

    fn advance_nodes_in_flight(&mut self) {
        for index in 0..self.nodes.len() {
            if !self.nodes[index].is_in_flight() {
                continue;
            }
            match self.find_replacement(index) {
                Some(new) => self.update_node(index, |node, context| node.adopt(&new, context)),
                None => self.update_node(index, NodeRoll::advance),
            }
        }
    }

    /// Asks for the drains of the nodes that have just begun. Nodes that start together are checked
    /// and drained together, so nothing is asked while one of them still writes its record.
    fn request_drains(&mut self) {
        if self.nodes.iter().any(NodeRoll::is_about_to_drain) {
            return;
        }
        let requests: Vec<_> =
            self.nodes.iter_mut().filter_map(NodeRoll::take_drain_request).collect();
        if !requests.is_empty() {
            self.outputs.push(Output::Drain(requests));
        }
    }

    /// The workloads that had a ready pod on a node that is being drained. Only a node that is
    /// returning or soaking needs them, so the set is left empty while there is no such node.
    fn find_draining_workloads(&self) -> BTreeSet<ObjectRef> {
        let reads_the_set =
            |node: &NodeRoll| matches!(node.stage(), Stage::Returning(_) | Stage::Soaking { .. });
        if !self.nodes.iter().any(reads_the_set) {
            return BTreeSet::new();
        }
        let draining = self.nodes.iter().filter(|node| node.is_draining());
        draining.flat_map(NodeRoll::workloads).cloned().collect()
    }

    /// Calls `update` with one node, and with the parts of the roll that a node may read and add to.
    fn update_node(
        &mut self,
        index: usize,
        update: impl FnOnce(&mut NodeRoll, &mut StepContext<'_>),
    ) {
        let mut context = StepContext {
            options: self.options,
            cache: &self.cache,
            now: self.now,
            interrupted_at: self.interrupted_at,
            draining_workloads: &self.draining_workloads,
            command_reboots_nothing: self.command_reboots_nothing,
            outputs: &mut self.outputs,
            findings: &mut self.findings,
        };
        update(&mut self.nodes[index], &mut context);
    }
}
