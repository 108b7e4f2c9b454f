//! The stages of one node's turn, each with the state that only that stage needs.
//!
//! A node's *turn* lasts from its drain until it is back in service. The *driver* does all I/O for
//! the roll's state machine.

use rustc_hash::FxHashMap;
use tokio::time::Instant;

use crate::k8s::ObjectRef;
use crate::roll::machine::lease::LeaseEvidence;
use crate::roll::record::ReadyPods;

/// Where a node is in its turn. A turn that goes well passes from `Pending` to `Done` in this order.
pub(crate) enum Stage {
    Pending,
    Draining {
        /// Whether the driver has been asked for the drain.
        is_requested: bool,
    },
    /// Load balancers and Services are given time to stop sending requests to the node.
    LeavingTraffic,
    /// The user's command is running.
    Running {
        /// Whether the command has outlasted `--wait-timeout`, and has been told to end.
        is_terminated: bool,
    },
    /// The roll waits for evidence that the node, or its replacement, is back.
    Returning(ReturnEvidence),
    Uncordoning(Recovery),
    /// The roll waits for the replicas that had no room while the node was cordoned.
    Recovering(Recovery),
    /// For the time of `--soak`, the roll watches that the node stays Ready and that no pod fails.
    Soaking {
        /// Since when no watch has failed. Only the time since then counts towards `--soak`.
        watched_since: Instant,
        /// How many ready pods each workload had when the soak began.
        ready_at_start: FxHashMap<ObjectRef, usize>,
    },
    Done,

    /// The node failed after it was uncordoned, and is being cordoned again.
    Cordoning,
    Failed {
        /// Whether the roll has just cordoned the node, which the watch may not show yet.
        is_cordoned_again: bool,
    },
    /// The node cannot be drained, and `--on-blocked skip` passes it over.
    Skipped,
    /// Someone else deleted the node before its command.
    Deleted,
    /// Ctrl-C ended the node's turn.
    Interrupted,
}

/// What has been seen of a node since its command ended.
pub(crate) struct ReturnEvidence {
    pub(super) lease: LeaseEvidence,
    /// Since when the node has been Ready with its maintenance behind it.
    pub(super) ready_since: Option<Instant>,
}

/// What a node that is back must still wait for, once it is uncordoned.
#[derive(Default)]
pub(crate) struct Recovery {
    /// The workloads that have fewer ready pods than before the drain, each with the count it had.
    pub(super) short_workloads: Vec<ReadyPods>,
    /// When the roll removed the label that kept the node out of load balancers.
    pub(super) rejoined_balancers: Option<Instant>,
}

impl Stage {
    /// The stage of a node that has failed, and whose cordon the roll leaves as it is.
    pub(super) fn failed() -> Self {
        Self::Failed { is_cordoned_again: false }
    }

    pub(super) fn returning(lease: LeaseEvidence) -> Self {
        Self::Returning(ReturnEvidence { lease, ready_since: None })
    }

    /// Whether the node's turn has begun and has not ended.
    pub(super) fn is_in_flight(&self) -> bool {
        !matches!(
            self,
            Self::Pending
                | Self::Done
                | Self::Failed { .. }
                | Self::Skipped
                | Self::Deleted
                | Self::Interrupted
        )
    }

    /// Whether the stage only waits for the cluster or the clock, so that Ctrl-C can end it.
    pub(super) fn only_waits(&self) -> bool {
        matches!(
            self,
            Self::LeavingTraffic | Self::Returning(_) | Self::Recovering(_) | Self::Soaking { .. }
        )
    }
}
