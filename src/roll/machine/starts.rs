//! Begins the turns of pending nodes. `slots` says which nodes are candidates. Where several could be
//! out of service at once, the driver is asked to select those that the cluster can spare together.
//!
//! A node's *turn* lasts from its drain until it is back in service. The *driver* does all I/O for
//! the roll's state machine. The *check* before a drain simulates that drain. *Precedence* puts the
//! nodes of primaries and of running Jobs after the others. An *awaited* text says what is being
//! waited for, as the user is shown it.

use std::time::Duration;

use tokio::time::Instant;

use super::Roll;
use super::messages::Output;
use super::node_roll::Stage;
use super::slots::{NextStart, Slots};
use crate::k8s::{Str, duration};
use crate::report::{Finding, FindingId, Severity};
use crate::roll::ids;
use crate::roll::objects::{Node, Pod};
use crate::roll::order::Selection;
use crate::roll::precedence::Precedence;

/// A selection that let no node start is not asked for again within this time, unless it changes.
const SELECTION_LIFE: Duration = Duration::from_secs(30);
/// The order of the nodes is worked out again after this long, and whenever a node finishes.
const PRECEDENCE_LIFE: Duration = Duration::from_secs(5);

/// Where the roll's last request to select nodes stands.
pub(super) enum SelectionState {
    Idle,
    /// The driver has not answered yet.
    Asked(Selection),
    /// At this time, none of the selection's candidates could start.
    Declined(Selection, Instant),
}

/// A time in which no node is in flight and none can start.
pub(super) struct Stall {
    /// What the roll waits for, to read after "waiting for".
    pub awaited: String,
    pub since: Instant,
}

impl Roll<'_> {
    /// Begins a node's turn, asks the driver to select nodes, or notes why none can start. After the
    /// last node it runs `--check` once more.
    pub(super) fn start_nodes(&mut self) {
        let stalled_since = self.stall.take().map_or(self.now, |stall| stall.since);
        match self.next_start() {
            NextStart::Nothing => {
                if !self.has_pending_nodes() && self.in_flight_count() == 0 {
                    self.has_passed_last_check = self.passes_user_check(stalled_since);
                }
            }
            _ if matches!(self.selection, SelectionState::Asked(_)) => {}
            NextStart::Begin(index) => {
                let name = self.nodes[index].current_name();
                if self.is_half_done(name) || self.passes_user_check(stalled_since) {
                    self.begin_turn(index, 1);
                }
            }
            NextStart::Select(selection) => self.ask_for_selection(selection, stalled_since),
            NextStart::Stalled(awaited) => {
                let id = if self.cache.is_current() {
                    ids::MAX_UNAVAILABLE_REACHED
                } else {
                    ids::ROLL_STOPPED
                };
                self.stall_or_give_up(id, awaited, stalled_since);
            }
        }
    }

    fn slots(&self) -> Slots<'_> {
        Slots {
            nodes: &self.nodes,
            cache: &self.cache,
            precedence: &self.precedence,
            width: self.width,
        }
    }

    fn next_start(&mut self) -> NextStart {
        if !self.has_pending_nodes() || self.in_flight_count() >= self.width {
            return NextStart::Nothing;
        }
        let is_outdated =
            self.precedence_time.is_none_or(|time| self.now - time >= PRECEDENCE_LIFE);
        if is_outdated && self.cache.is_current() {
            let pods: Vec<&Pod> = self.cache.pods().collect();
            self.precedence = Precedence::new(&pods, self.cache.services());
            self.precedence_time = Some(self.now);
        }
        self.slots().next_start()
    }

    fn ask_for_selection(&mut self, selection: Selection, stalled_since: Instant) {
        if let SelectionState::Declined(declined, time) = &self.selection
            && *declined == selection
            && self.now - *time < SELECTION_LIFE
        {
            return;
        }
        let are_half_done = selection.candidates.iter().all(|name| self.is_half_done(name));
        if are_half_done || self.passes_user_check(stalled_since) {
            self.selection = SelectionState::Asked(selection.clone());
            self.outputs.push(Output::Select(selection));
        }
    }

    /// Whether an earlier run has left the node cordoned. Such a node does not wait for `--check`,
    /// since its absence may be the reason that the check fails.
    fn is_half_done(&self, name: &str) -> bool {
        self.cache.node(name).is_some_and(Node::has_cordon_of_roll)
    }

    /// Whether `--check` lets a node start now. The check may fail because of the nodes in flight, so
    /// its failure counts against `--wait-timeout` only while there are none.
    fn passes_user_check(&mut self, stalled_since: Instant) -> bool {
        if self.options.check.is_none() || self.user_check.has_just_passed(self.now) {
            return true;
        }
        if self.user_check.start_if_due(self.now) {
            self.outputs.push(Output::Check);
        }
        if self.in_flight_count() == 0 {
            let awaited = match self.user_check.last_failure() {
                Some(failure) => format!("--check to succeed (it {failure})"),
                None => "--check to succeed".into(),
            };
            self.stall_or_give_up(ids::CHECK_FAILED, awaited, stalled_since);
        }
        false
    }

    /// Notes the stall. Once it has lasted for `--wait-timeout`, stops the roll with the finding `id`.
    fn stall_or_give_up(&mut self, id: &'static FindingId, awaited: String, since: Instant) {
        if self.now - since < self.options.wait_timeout {
            self.stall = Some(Stall { awaited, since });
            return;
        }
        let limit = duration::format(self.options.wait_timeout);
        let state =
            if self.has_pending_nodes() { "No node could start" } else { "No node is left" };
        let message = format!("{state}. Waited {limit} in vain for {awaited}.");
        self.findings.push(Finding::new(id, Severity::Error, message));
        self.has_given_up = true;
    }

    /// Begins the turns of the nodes that the driver has selected.
    pub(super) fn on_selection(&mut self, selected: &[Str]) {
        let state = std::mem::replace(&mut self.selection, SelectionState::Idle);
        let SelectionState::Asked(asked) = state else { return };
        // If nothing was selected though no node is out of service, the first candidate goes alone.
        // The check before its drain then says what is wrong.
        let names = if selected.is_empty() && asked.has_no_node_out() {
            asked.candidates.get(..1).unwrap_or_default()
        } else {
            selected
        };
        let mut begun = 0;
        for name in names {
            if let Some(index) = self.index_if_startable(name) {
                self.begin_turn(index, names.len());
                begun += 1;
            }
        }
        if begun >= selected.len()
            && let NextStart::Select(next) = self.next_start()
            && next.is_remainder_of(&asked, begun)
        {
            self.selection = SelectionState::Declined(next, self.now);
        }
    }

    /// The node's index, if it may still start. The pool may have changed while the driver selected.
    fn index_if_startable(&self, name: &Str) -> Option<usize> {
        let node = self.nodes.iter().find(|node| {
            node.current_name() == name && matches!(node.next_stage(), Stage::Pending)
        })?;
        (self.slots().has_slot_for(node) && !self.is_stopping()).then_some(node.index())
    }

    /// Starts the turn of the node at `index`, as one of `batch_size` nodes that start in this step.
    fn begin_turn(&mut self, index: usize, batch_size: usize) {
        let has_concurrent_nodes = batch_size > 1 || self.in_flight_count() > 0;
        let deleted = self.nodes.iter().filter(|node| matches!(node.stage(), Stage::Deleted));
        let pool_size = self.nodes.len() - deleted.count();
        self.user_check.discard_result();
        self.start_order.retain(|earlier| *earlier != index);
        self.start_order.push(index);
        self.update_node(index, |node, context| {
            node.begin_turn(pool_size, has_concurrent_nodes, context);
        });
    }
}
