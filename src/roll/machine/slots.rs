//! Which pending nodes may start, given the width of the roll, the order of its groups, and the
//! nodes in flight.
//!
//! *Precedence* puts the nodes of primaries and of running Jobs after the others. An *awaited* text
//! says what is being waited for, as the user is shown it.

use std::collections::BTreeSet;

use super::node_roll::{NodeRoll, Stage};
use crate::k8s::{ObjectRef, Str};
use crate::roll::cache::Cache;
use crate::roll::objects::{Node, Pod};
use crate::roll::order::{LOOKAHEAD, NodeOutOfService, Selection};
use crate::roll::pool::Group;
use crate::roll::precedence::{Precedence, Rank};
use crate::words;

/// What the roll can do next to start a node.
pub(crate) enum NextStart {
    /// The nodes in flight must get further, or no node is pending.
    Nothing,
    /// The node with this index starts, and is the only one in flight.
    Begin(usize),
    /// The driver must select among several candidates.
    Select(Selection),
    /// No node is in flight and none may start. The text reads after "waiting for".
    Stalled(String),
}

/// The facts that decide which nodes may start.
pub(crate) struct Slots<'s> {
    pub nodes: &'s [NodeRoll],
    pub cache: &'s Cache,
    pub precedence: &'s Precedence,
    /// The most nodes that may be out of service at once.
    pub width: usize,
}

/// The pending nodes of the first unfinished group, with the one to start first at the front.
struct Queue<'s> {
    group: &'s Group,
    nodes: Vec<&'s NodeRoll>,
    /// The names of all pending nodes of the group, even those that `nodes` leaves out.
    pending: BTreeSet<&'s Str>,
    /// The first node whose drain has been refused once. It gets its second try alone.
    refused: Option<&'s NodeRoll>,
    /// Whether `nodes` has only those that are down or cordoned already. They go before the others.
    is_out_already: bool,
}

impl<'s> Slots<'s> {
    /// Whether the width allows this node to start now.
    pub(crate) fn has_slot_for(&self, node: &NodeRoll) -> bool {
        self.cache.is_current() && self.free_slots(self.is_unavailable(node)) > 0
    }

    pub(crate) fn next_start(&self) -> NextStart {
        let Some(queue) = self.queue() else { return NextStart::Nothing };
        let in_flight: Vec<_> = self.nodes.iter().filter(|node| node.is_in_flight()).collect();
        let free_slots = self.free_slots(queue.is_out_already);
        let goes_alone = *queue.group == Group::ControlPlane
            || queue.refused.is_some()
            || in_flight.iter().any(|node| node.was_refused() && node.is_draining());

        if in_flight.is_empty() {
            if let Some(awaited) = self.cache.awaited_watch() {
                return NextStart::Stalled(awaited);
            }
            if free_slots == 0 {
                let unavailable = self.nodes.iter().filter(|node| self.is_unavailable(node));
                let names = words::list(unavailable.map(NodeRoll::current_name));
                return NextStart::Stalled(format!("{names} to be Ready and uncordoned"));
            }
            if goes_alone || free_slots == 1 || queue.nodes.len() == 1 {
                return NextStart::Begin(self.first_of(&queue).index());
            }
        } else if goes_alone
            || free_slots == 0
            || !self.cache.is_current()
            || in_flight.iter().any(|node| node.group() != queue.group)
        {
            return NextStart::Nothing;
        }

        let candidates = self.candidates(&queue, &in_flight, free_slots);
        if candidates.is_empty() {
            return NextStart::Nothing;
        }
        NextStart::Select(self.selection(candidates, &in_flight, free_slots))
    }

    fn is_unavailable(&self, node: &NodeRoll) -> bool {
        node.find_in(self.cache).is_some_and(Node::is_unavailable)
    }

    /// How many nodes may start. Starting a node that `is_out_already` takes nothing more out of
    /// service, so only the nodes in flight count against it.
    fn free_slots(&self, is_out_already: bool) -> usize {
        let takes_slot = |node: &&NodeRoll| {
            node.is_in_flight() || (!is_out_already && self.is_unavailable(node))
        };
        self.width.saturating_sub(self.nodes.iter().filter(takes_slot).count())
    }

    /// The node's rank, if the nodes `to_come` are those that are still to be rolled.
    fn rank(&self, node: &NodeRoll, to_come: &BTreeSet<&Str>) -> Rank {
        self.precedence.rank(node.current_name(), |other| to_come.contains(other))
    }

    /// `None` if no node is pending.
    fn queue(&self) -> Option<Queue<'s>> {
        let mut nodes: Vec<&NodeRoll> =
            self.nodes.iter().filter(|node| node.is_pending() && !node.is_in_flight()).collect();
        let group = nodes.iter().copied().map(NodeRoll::group).min()?;
        nodes.retain(|node| node.group() == group);
        let pending = nodes.iter().copied().map(NodeRoll::current_name).collect();
        nodes.sort_by_cached_key(|node| self.rank(node, &pending));
        let refused = nodes.iter().copied().find(|node| node.was_refused());
        let is_out_already = nodes.iter().any(|node| self.is_unavailable(node));
        if is_out_already {
            nodes.retain(|node| self.is_unavailable(node));
            // A node with no replicas to evict is back soonest, and then has room for other pods.
            nodes.sort_by_cached_key(|node| {
                self.cache.pods_on(node.current_name()).any(Pod::is_replica)
            });
        }
        Some(Queue { group, nodes, pending, refused, is_out_already })
    }

    /// The node to start when only one can.
    fn first_of(&self, queue: &Queue<'s>) -> &'s NodeRoll {
        match queue.refused {
            Some(refused) if self.is_unavailable(refused) == queue.is_out_already => refused,
            _ => queue.nodes[0],
        }
    }

    /// The names of the queued nodes that are worth trying beside those in flight, best first.
    fn candidates(
        &self,
        queue: &Queue<'s>,
        in_flight: &[&NodeRoll],
        free_slots: usize,
    ) -> Vec<Str> {
        let mut nodes = queue.nodes.clone();

        // A workload that lacks a replica until a node returns cannot spare a second one.
        let short: BTreeSet<&ObjectRef> =
            in_flight.iter().flat_map(|node| node.short_workloads(self.cache)).collect();
        if !short.is_empty() {
            nodes.retain(|node| {
                !self.cache.pods_on(node.current_name()).any(|pod| short.contains(&pod.workload))
            });
        }

        // A primary's node waits for the nodes of its siblings: always for those in flight, and for
        // the pending ones unless every node in the queue has such a primary.
        let flying_names = in_flight.iter().map(|node| node.current_name()).collect();
        let awaits_pending = |node: &NodeRoll| self.rank(node, &queue.pending).primaries > 0;
        let all_await_pending = nodes.iter().all(|node| awaits_pending(node));
        nodes.retain(|node| {
            let awaits_in_flight = self.rank(node, &flying_names).primaries > 0;
            !awaits_in_flight && (all_await_pending || !awaits_pending(node))
        });

        // A node with a running Job waits while idle nodes can fill the slots.
        let is_idle = |node: &NodeRoll| !self.rank(node, &queue.pending).is_busy;
        if nodes.iter().filter(|node| is_idle(node)).count() >= free_slots {
            nodes.retain(|node| is_idle(node));
        }

        nodes.truncate(free_slots + LOOKAHEAD);
        nodes.iter().map(|node| node.current_name().clone()).collect()
    }

    fn selection(&self, candidates: Vec<Str>, in_flight: &[&NodeRoll], slots: usize) -> Selection {
        let mut selection = Selection { candidates, slots, ..Selection::default() };
        for node in in_flight {
            let takes_pods_again = matches!(
                node.next_stage(),
                Stage::Recovering(_) | Stage::Soaking { .. } | Stage::Done
            );
            if takes_pods_again {
                continue;
            }
            if node.find_in(self.cache).is_some() {
                let name = node.current_name().clone();
                let workloads = node.workloads().cloned().collect();
                selection.out_of_service.push(NodeOutOfService { name, workloads });
            } else {
                selection.awaits_replacement = true;
            }
        }
        selection
    }
}
