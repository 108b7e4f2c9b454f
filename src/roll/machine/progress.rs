//! How far a running roll has come, for the display.
//!
//! A node's *turn* lasts from its drain until it is back in service.

use std::time::Duration;

use super::Roll;
use super::node_roll::{NodeRoll, Stage};
use crate::roll::events::RollProgress;

impl Roll<'_> {
    pub(crate) fn progress(&self) -> RollProgress {
        let started = self.start_order.iter().map(|index| &self.nodes[*index]);
        let in_flight: Vec<&NodeRoll> = started.filter(|node| node.is_in_flight()).collect();
        RollProgress {
            done: self.done_count(),
            total: self.total_count(),
            time_left: self.estimate_time_left(&in_flight),
            awaits: self.stall.as_ref().map(|stall| stall.awaited.clone()),
            nodes: in_flight.iter().map(|node| node.progress(self.now)).collect(),
        }
    }

    pub(super) fn done_count(&self) -> usize {
        self.nodes.iter().filter(|node| node.is_done()).count()
    }

    /// How many nodes are to be rolled in all. Those that are skipped or deleted do not count.
    pub(super) fn total_count(&self) -> usize {
        let counts = |node: &&NodeRoll| !matches!(node.stage(), Stage::Skipped | Stage::Deleted);
        self.nodes.iter().filter(counts).count()
    }

    /// Assumes that each turn takes as long as the mean of the finished ones, and that as many nodes
    /// stay in flight as are now. `None` before the first turn has ended, and once the roll is stopping.
    fn estimate_time_left(&self, in_flight: &[&NodeRoll]) -> Option<Duration> {
        if self.turn_durations.is_empty() || self.is_stopping() {
            return None;
        }
        let finished: Duration = self.turn_durations.iter().sum();
        let mean_turn = finished.div_f64(self.turn_durations.len() as f64);
        let pending = self.nodes.iter().filter(|node| matches!(node.next_stage(), Stage::Pending));

        let mut work_left = mean_turn.mul_f64(pending.count() as f64);
        let mut longest_rest = Duration::ZERO;
        for node in in_flight {
            let rest_of_turn = mean_turn.saturating_sub(node.turn_duration(self.now));
            work_left += rest_of_turn;
            longest_rest = longest_rest.max(rest_of_turn);
        }
        Some(work_left.div_f64(in_flight.len().max(1) as f64).max(longest_rest))
    }
}
