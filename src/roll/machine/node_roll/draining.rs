//! The start of a node's turn: recording how the node was, asking for its drain, and acting on how
//! the drain has ended.
//!
//! A node's *turn* lasts from its drain until it is back in service. The *settle time* is how long
//! proxies take to drop an endpoint.

use super::{NodeRoll, Stage, StepContext};
use crate::report::Finding;
use crate::roll::events::Event;
use crate::roll::ids;
use crate::roll::machine::health;
use crate::roll::machine::messages::{DrainRequest, DrainResult};
use crate::roll::objects::Node;
use crate::roll::options::OnBlocked;
use crate::roll::record::{Phase, RollRecord};

impl NodeRoll {
    /// Records the node's cordon, taints and healthy pods as they are before the drain. The drain is
    /// requested once that record is written.
    pub(crate) fn begin_turn(
        &mut self,
        pool_size: usize,
        has_concurrent_nodes: bool,
        context: &mut StepContext<'_>,
    ) {
        self.record.size = pool_size;
        let Some(node) = self.find_in(context.cache) else { return };
        self.turn_began = context.now;
        self.has_concurrent_nodes = has_concurrent_nodes;

        let mut record = RollRecord {
            phase: Phase::Draining,
            was_cordoned: self.has_foreign_cordon(node),
            drain_run: None,
            reboot_announced: false,
            taints: Some(node.taints.clone()),
            ..self.record.clone()
        };
        health::record_ready_pods(&mut record, node, context.cache);
        if !context.options.soak.is_zero() {
            health::record_failing_pods(&mut record, &node.name, context.cache);
        }
        self.write_record(record, Stage::Draining { is_requested: false }, context);
    }

    /// Whether the node has a cordon that no earlier attempt of this roll has placed.
    fn has_foreign_cordon(&self, node: &Node) -> bool {
        let is_first_attempt = self.record.phase == Phase::Pending;
        node.is_cordoned
            && (is_first_attempt
                || self.record.was_cordoned
                || node.is_drained_by_colleague(&self.record))
    }

    /// The request for the node's drain, if that is due. It is returned only once.
    pub(crate) fn take_drain_request(&mut self) -> Option<DrainRequest> {
        if !matches!(self.stage, Stage::Draining { is_requested: false }) {
            return None;
        }
        self.stage = Stage::Draining { is_requested: true };
        Some(DrainRequest { index: self.index, name: self.name.clone() })
    }

    pub(super) fn on_drain_ended(&mut self, result: DrainResult, context: &mut StepContext<'_>) {
        let is_interrupted = context.interrupted_at.is_some();
        match result {
            DrainResult::Drained { moved_pods, settle_time } => {
                self.settle_time = settle_time;
                self.moved_pods += moved_pods;
                self.announce(Event::Drained(moved_pods), context);
                if is_interrupted {
                    self.enter(Stage::Interrupted, context);
                } else {
                    self.start_leaving_traffic(context);
                }
            }
            _ if self.find_in(context.cache).is_none() => self.enter(Stage::Deleted, context),
            DrainResult::Refused(findings) => self.on_drain_refused(findings, context),
            DrainResult::Unfinished { moved_pods, findings } => {
                self.moved_pods += moved_pods;
                context.findings.extend(findings);
                let stage = if is_interrupted { Stage::Interrupted } else { Stage::failed() };
                self.enter(stage, context);
            }
        }
    }

    /// The first refusal may be due to the other nodes that are out of service, so the node goes back
    /// in the queue. After the second it is skipped, or fails.
    fn on_drain_refused(&mut self, findings: Vec<Finding>, context: &mut StepContext<'_>) {
        if !self.was_refused {
            self.was_refused = true;
            if self.has_concurrent_nodes {
                self.announce(Event::Deferred, context);
            }
            return self.enter(Stage::Pending, context);
        }
        context.findings.extend(findings);
        // A node that an earlier run left in mid-maintenance is unfit for service, so it is never skipped.
        let is_half_done = self.find_in(context.cache).is_some_and(Node::has_cordon_of_roll);
        if context.options.on_blocked == OnBlocked::Skip && !is_half_done {
            self.enter(Stage::Skipped, context);
        } else {
            self.fail(ids::ROLL_STOPPED, "It can no longer be drained safely.".into(), context);
        }
    }
}
