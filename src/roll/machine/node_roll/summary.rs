//! Describes one node's turn: for the display while it lasts, and for the report once it has ended.
//!
//! A node's *turn* lasts from its drain until it is back in service.

use tokio::time::Instant;

use super::{NodeRoll, Stage, UnconfirmedCommand};
use crate::roll::cache::Cache;
use crate::roll::events::NodeProgress;
use crate::roll::machine::outcome::{NodeOutcome, NodeState};
use crate::roll::record::Phase;

impl NodeRoll {
    pub(crate) fn progress(&self, now: Instant) -> NodeProgress {
        let activity = match self.stage {
            Stage::Pending | Stage::Draining { .. } | Stage::LeavingTraffic => "draining",
            Stage::Running { .. } => "running",
            Stage::Soaking { .. } => "soaking",
            _ => "waiting",
        };
        let awaits = match self.stage {
            // "running" says already that the command is awaited.
            Stage::Running { .. } => None,
            _ => self.current_wait.as_ref().map(|wait| wait.awaited.clone()),
        };
        NodeProgress {
            name: self.original_name().clone(),
            activity,
            elapsed: now - self.stage_began.max(self.turn_began),
            awaits,
        }
    }

    /// The result for a node that is not in flight.
    pub(crate) fn outcome(&self, cache: &Cache) -> NodeOutcome {
        let state = match self.stage {
            Stage::Done => NodeState::Done,
            Stage::Skipped => NodeState::Skipped,
            Stage::Deleted => NodeState::Deleted,
            Stage::Failed { .. } => NodeState::Failed,
            Stage::Interrupted => NodeState::Interrupted,
            _ => NodeState::Pending,
        };
        let is_cordoned = matches!(self.stage, Stage::Failed { is_cordoned_again: true })
            || self.find_in(cache).is_some_and(|node| node.is_cordoned);
        let is_only_awaited = self.record.phase == Phase::Waiting
            || self.record.reboot_announced
            || self.unconfirmed_command == Some(UnconfirmedCommand::ConnectionLost);
        NodeOutcome {
            name: self.original_name().clone(),
            replacement: self.record.replaces.is_some().then(|| self.name.clone()),
            state,
            is_cordoned,
            needs_command: !is_only_awaited,
            moved_pods: self.moved_pods,
            longest_wait: self.longest_wait.clone(),
        }
    }
}
