//! One node's turn in a roll. This file has the node's state and what the roll may ask of it.
//! `transitions` moves the node from stage to stage, and each other file has the rules of a stage.
//!
//! A node's *turn* lasts from its drain until it is back in service. A *record* is the annotation
//! in which a roll keeps a node's progress on the Node. The *check* before a drain simulates that
//! drain. The *settle time* is how long proxies take to drop an endpoint. To *withdraw* a pod is to
//! mark it not ready, so that it leaves its Services. An *awaited* text says what is being waited
//! for, as the user is shown it.

mod command;
mod draining;
mod recovery;
mod returning;
mod soak;
mod stage;
mod summary;
mod traffic;
mod transitions;

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::lease::LeaseEvidence;
use super::messages::Output;
use super::outcome::FinishedWait;
use crate::k8s::{ObjectRef, Str};
use crate::report::Finding;
use crate::roll::cache::Cache;
use crate::roll::ids;
use crate::roll::objects::{Node, node_ref};
use crate::roll::options::{Options, Wait};
use crate::roll::pool::Group;
use crate::roll::record::{Phase, RollRecord};
pub(crate) use stage::Stage;
use traffic::Withdrawal;

/// One node of the pool, and how far its turn has come.
pub(crate) struct NodeRoll {
    index: usize,
    /// The name and UID of the Node, or of its replacement once there is one. Both are empty for a
    /// node that was deleted before this run.
    name: Str,
    uid: Str,
    group: Group,
    /// The record as this run last stored it on the Node.
    record: RollRecord,

    stage: Stage,
    /// While a write of the record is under way, the stage that follows it.
    stage_after_write: Option<Stage>,
    stage_began: Instant,
    turn_began: Instant,
    command_began: Instant,

    /// Whether another node was in flight, or started too, when this turn began.
    has_concurrent_nodes: bool,
    /// Whether the check before the drain has failed once. The node then gets one more try, alone.
    was_refused: bool,
    /// How long this cluster's proxies take to drop an endpoint.
    settle_time: Duration,
    /// The DaemonSet pods that are kept not ready, and so out of their Services, from before the
    /// command until the node has rebooted or is known not to.
    withdrawal: Option<Withdrawal>,
    unconfirmed_command: Option<UnconfirmedCommand>,
    /// `None` until the node is back, and for a replacement.
    comeback: Option<Comeback>,

    moved_pods: usize,
    current_wait: Option<CurrentWait>,
    longest_wait: Option<FinishedWait>,
}

/// Why a command counts as successful only once its node has rebooted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum UnconfirmedCommand {
    /// An earlier run started the command, and did not record its end.
    EarlierRun,
    /// The command exited with status 255, as ssh does if a reboot cuts it off or it cannot connect.
    ConnectionLost,
    /// The command's output said that a reboot is scheduled.
    RebootAnnounced,
}

/// The evidence on which a node was found to be back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Comeback {
    /// The node had a new bootID.
    Rebooted,
    /// The node's kubelet went on renewing its Lease.
    StayedUp,
}

/// What a node is waiting for now.
struct CurrentWait {
    /// The words that follow "waiting for".
    awaited: String,
    since: Instant,
}

/// The parts of the roll that a node reads, and adds to, during one step.
pub(crate) struct StepContext<'r> {
    pub options: &'r Options,
    pub cache: &'r Cache,
    pub now: Instant,
    /// When the user pressed Ctrl-C.
    pub interrupted_at: Option<Instant>,
    /// The workloads that had a ready pod on a node that is being drained now.
    pub draining_workloads: &'r BTreeSet<ObjectRef>,
    /// Whether the command is known to do nothing, and this run has seen a node stay up after it.
    pub command_reboots_nothing: bool,
    pub outputs: &'r mut Vec<Output>,
    pub findings: &'r mut Vec<Finding>,
}

impl NodeRoll {
    /// A node in the stage that the phase of its record calls for.
    pub(crate) fn resume(
        index: usize,
        node: &Node,
        record: RollRecord,
        options: &Options,
        now: Instant,
    ) -> Self {
        // A node whose command has started may be rebooting, and look Ready all the same.
        let may_be_rebooting = record.phase == Phase::Running && options.wait != Wait::Replacement;
        let stage = if may_be_rebooting || record.phase == Phase::Waiting {
            Stage::returning(LeaseEvidence::new(now, options.reboot_delay))
        } else if record.phase == Phase::Done {
            Stage::Done
        } else {
            Stage::Pending
        };
        // The command need not announce its reboot again if it is repeated, so the reboot is awaited.
        let awaits_announced_reboot = record.reboot_announced
            && !options.drain.policy.allows(ids::NODE_NOT_BACK, Some(&node_ref(&node.name)));
        let unconfirmed_command = if !may_be_rebooting {
            None
        } else if awaits_announced_reboot {
            Some(UnconfirmedCommand::RebootAnnounced)
        } else {
            Some(UnconfirmedCommand::EarlierRun)
        };
        Self {
            name: node.name.clone(),
            uid: node.uid.clone(),
            group: Group::of_node(node, options),
            stage,
            settle_time: options.drain.settle(Duration::ZERO),
            unconfirmed_command,
            ..Self::await_replacement(index, record, now)
        }
    }

    /// Stands for a node that was deleted before this run, and whose replacement has not been found.
    pub(crate) fn await_replacement(index: usize, record: RollRecord, now: Instant) -> Self {
        Self {
            index,
            name: Str::default(),
            uid: Str::default(),
            group: Group::Deleted,
            record,
            stage: Stage::returning(LeaseEvidence::new(now, Duration::ZERO)),
            stage_after_write: None,
            stage_began: now,
            turn_began: now,
            command_began: now,
            has_concurrent_nodes: false,
            was_refused: false,
            settle_time: Duration::ZERO,
            withdrawal: None,
            unconfirmed_command: None,
            comeback: None,
            moved_pods: 0,
            current_wait: None,
            longest_wait: None,
        }
    }

    pub(crate) fn index(&self) -> usize {
        self.index
    }

    /// The name of the Node, or of its replacement once there is one.
    pub(crate) fn current_name(&self) -> &Str {
        &self.name
    }

    /// The name that the node had when the roll began, which is the one shown to the user.
    pub(crate) fn original_name(&self) -> &Str {
        static UNKNOWN: Str = Str::new_static("(deleted)");
        self.first_known_name().unwrap_or(&UNKNOWN)
    }

    fn first_known_name(&self) -> Option<&Str> {
        self.record.replaces.iter().chain([&self.name]).find(|name| !name.is_empty())
    }

    /// Whether the Node was deleted before this run, and no replacement has been found yet.
    fn was_deleted_before_run(&self) -> bool {
        self.name.is_empty()
    }

    pub(crate) fn uid(&self) -> &Str {
        &self.uid
    }

    pub(crate) fn group(&self) -> &Group {
        &self.group
    }

    pub(crate) fn record(&self) -> &RollRecord {
        &self.record
    }

    /// The workloads that had a ready pod on the node before its drain.
    pub(crate) fn workloads(&self) -> impl Iterator<Item = &ObjectRef> {
        self.record.workloads.iter().map(|workload| &workload.object)
    }

    /// The Node as the cache has it. A new Node of the same name is another one.
    pub(crate) fn find_in<'c>(&self, cache: &'c Cache) -> Option<&'c Node> {
        cache.node(&self.name).filter(|node| node.uid == self.uid)
    }

    pub(crate) fn stage(&self) -> &Stage {
        &self.stage
    }

    /// The stage that follows the write of the node's record. With no write under way, its stage now.
    pub(crate) fn next_stage(&self) -> &Stage {
        self.stage_after_write.as_ref().unwrap_or(&self.stage)
    }

    pub(crate) fn is_writing_record(&self) -> bool {
        self.stage_after_write.is_some()
    }

    pub(crate) fn is_in_flight(&self) -> bool {
        self.is_writing_record() || self.stage.is_in_flight()
    }

    pub(crate) fn is_pending(&self) -> bool {
        matches!(self.stage, Stage::Pending)
    }

    /// Whether the node is being drained, or will be once its record is written.
    pub(crate) fn is_draining(&self) -> bool {
        matches!(self.next_stage(), Stage::Draining { .. })
    }

    pub(crate) fn is_about_to_drain(&self) -> bool {
        self.is_writing_record() && self.is_draining()
    }

    pub(crate) fn is_running_command(&self) -> bool {
        !self.is_writing_record() && matches!(self.stage, Stage::Running { .. })
    }

    pub(crate) fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Done)
    }

    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.next_stage(), Stage::Failed { .. } | Stage::Cordoning)
    }

    pub(crate) fn was_refused(&self) -> bool {
        self.was_refused
    }

    /// How long ago the node's turn began.
    pub(crate) fn turn_duration(&self, now: Instant) -> Duration {
        now - self.turn_began
    }
}
