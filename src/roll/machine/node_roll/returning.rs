//! The stage after a node's command, which ends on evidence that the node is back. First its
//! *maintenance* must be over: it has rebooted, has been replaced, or is known to have stayed up.
//! Then it must be Ready, with its DaemonSet and static pods.
//!
//! A *record* is the annotation in which a roll keeps a node's progress on the Node. To *withdraw*
//! a pod is to mark it not ready, so that it leaves its Services. An *awaited* text says what is
//! being waited for, as the user is shown it.

use std::time::Duration;

use tokio::time::Instant;

use super::command::SSH_CONNECTION_LOST;
use super::{Comeback, NodeRoll, Stage, StepContext, UnconfirmedCommand};
use crate::k8s::duration;
use crate::roll::cache::Cache;
use crate::roll::events::Event;
use crate::roll::ids;
use crate::roll::machine::health;
use crate::roll::machine::lease::{LeaseEvidence, LeaseReading};
use crate::roll::machine::messages::{CommandResult, Request};
use crate::roll::objects::Node;
use crate::roll::options::Wait;
use crate::roll::record::{Phase, RollRecord};

impl NodeRoll {
    /// Goes on to uncordon the node if it is back. Otherwise waits, until `--wait-timeout`.
    pub(super) fn await_return(&mut self, context: &mut StepContext<'_>) {
        let node = match self.find_current_node(context) {
            Ok(node) => node,
            Err(awaited) => {
                self.track_readiness(false, context.now);
                return self.wait_or_give_up(awaited, context);
            }
        };
        let is_over = self.is_maintenance_over(node, context.options.wait);
        let ready_for = self.track_readiness(node.is_ready && is_over, context.now);
        if !is_over {
            return self.await_maintenance(node, context);
        }
        self.withdrawal = None;
        match self.awaited_on_node(node, ready_for, context.cache) {
            Some(awaited) => self.wait_or_give_up(awaited, context),
            None => self.on_return(node, context),
        }
    }

    /// The Node as the server has it now. The error is what to wait for where that is not known, or
    /// where the Node is deleted.
    fn find_current_node<'r>(&self, context: &StepContext<'r>) -> Result<&'r Node, String> {
        if let Some(awaited) = context.cache.awaited_watch() {
            return Err(awaited);
        }
        self.find_in(context.cache).ok_or_else(|| match context.options.wait {
            Wait::Replacement => "a new node to be Ready".into(),
            Wait::Ready | Wait::Reboot => "the deleted node to register again".into(),
        })
    }

    /// Notes whether the node is ready now, and returns for how long it has been without a break.
    fn track_readiness(&mut self, is_ready: bool, now: Instant) -> Duration {
        let Stage::Returning(evidence) = &mut self.stage else { return Duration::ZERO };
        let ready_since = evidence.ready_since.unwrap_or(now);
        evidence.ready_since = is_ready.then_some(ready_since);
        now - ready_since
    }

    /// Whether the Lease shows that a reboot would have been seen by now.
    fn has_stayed_up(&self) -> bool {
        matches!(&self.stage, Stage::Returning(evidence) if evidence.lease.is_conclusive())
    }

    /// Whether what `--wait` asks for has been seen, readiness aside.
    fn is_maintenance_over(&self, node: &Node, wait: Wait) -> bool {
        if self.record.replaces.is_some() {
            return true;
        }
        let has_rebooted = node.has_rebooted(&self.record);
        match wait {
            Wait::Ready => {
                has_rebooted || (self.unconfirmed_command.is_none() && self.has_stayed_up())
            }
            Wait::Reboot => has_rebooted,
            Wait::Replacement => false,
        }
    }

    /// Waits for a reboot or a deletion, and reads the Lease where that can end the wait instead.
    fn await_maintenance(&mut self, node: &Node, context: &mut StepContext<'_>) {
        let wait = context.options.wait;
        let can_lease_decide = match self.unconfirmed_command {
            Some(UnconfirmedCommand::EarlierRun) => true,
            Some(UnconfirmedCommand::RebootAnnounced) => false,
            Some(UnconfirmedCommand::ConnectionLost) | None => wait == Wait::Ready,
        };
        if can_lease_decide {
            self.read_lease_if_due(context);
            if self.has_stayed_up() && node.is_ready {
                return self.on_command_without_effect(context);
            }
        }
        let awaited = match wait {
            Wait::Ready if can_lease_decide => "a reboot, or renewals of its Lease",
            Wait::Ready => "the reboot that its command has scheduled",
            Wait::Reboot => "the node to reboot, with a new bootID",
            Wait::Replacement => "the node to be deleted",
        };
        if node.is_ready && self.is_overdue(context) {
            self.give_up_on_untouched_node(awaited, context);
        } else {
            self.wait_or_give_up(awaited.into(), context);
        }
    }

    fn read_lease_if_due(&mut self, context: &mut StepContext<'_>) {
        if let Stage::Returning(evidence) = &mut self.stage
            && evidence.lease.start_read_if_due(context.now)
        {
            self.request(Request::ReadLease(self.name.clone()), context);
        }
    }

    pub(super) fn on_lease_read(&mut self, reading: LeaseReading, context: &StepContext<'_>) {
        let Stage::Returning(evidence) = &mut self.stage else { return };
        // A command may reboot only the nodes that need it, so one node says little of the next.
        let max_extra_wait = if context.command_reboots_nothing {
            Duration::ZERO
        } else {
            context.options.wait_timeout / 3
        };
        evidence.lease.on_reading(reading, max_extra_wait, context.now);
    }

    /// The node has stayed up after a command that only a reboot could have confirmed. The command
    /// of an earlier run is run again, and an ssh that lost its connection has failed.
    fn on_command_without_effect(&mut self, context: &mut StepContext<'_>) {
        if self.unconfirmed_command == Some(UnconfirmedCommand::EarlierRun) {
            self.enter(Stage::Pending, context);
        } else {
            self.fail_command(CommandResult::Status(SSH_CONNECTION_LOST), context);
        }
    }

    /// What a node whose maintenance is over still lacks before it can take pods.
    fn awaited_on_node(&self, node: &Node, ready_for: Duration, cache: &Cache) -> Option<String> {
        // Until the watch shows the run's last write, it may not show what the command did either.
        let is_watch_behind = node.phase() != Some(self.record.phase);
        if !node.is_ready || is_watch_behind {
            return Some("the node to be Ready".into());
        }
        if let Some(taint) = health::startup_taint(&self.record, node) {
            return Some(format!("{} to lose the taint {taint}", node.name));
        }
        let owner = health::missing_node_pod(&self.record, node, ready_for, cache)?;
        Some(format!("{owner} to be Ready there"))
    }

    /// Lets load balancers use the node again, and then uncordons it. The write also proves that no
    /// other run has taken the node over.
    fn on_return(&mut self, node: &Node, context: &mut StepContext<'_>) {
        if self.record.replaces.is_none() {
            let has_rebooted = node.has_rebooted(&self.record);
            self.comeback =
                Some(if has_rebooted { Comeback::Rebooted } else { Comeback::StayedUp });
        }
        let recovery = self.plan_recovery(context);
        let record = RollRecord {
            phase: Phase::Waiting,
            excluded: false,
            reboot_announced: false,
            ..self.record.clone()
        };
        self.write_record(record, Stage::Uncordoning(recovery), context);
    }

    fn wait_or_give_up(&mut self, awaited: String, context: &mut StepContext<'_>) {
        if self.is_overdue(context) {
            self.fail(ids::NODE_NOT_BACK, timeout_message(&awaited, context), context);
        } else {
            self.set_awaited(Some(awaited), context.now);
        }
    }

    /// Fails a node that is Ready at the timeout, and shows no effect of the command.
    fn give_up_on_untouched_node(&mut self, awaited: &str, context: &mut StepContext<'_>) {
        let mut message = timeout_message(awaited, context);
        if self.unconfirmed_command == Some(UnconfirmedCommand::ConnectionLost) {
            message += " The command had exited with status 255, as ssh does if it cannot connect.";
        } else if self.unconfirmed_command == Some(UnconfirmedCommand::RebootAnnounced) {
            message += " If that reboot was cancelled, go on with --allow node-not-back.";
        }
        self.report_error(ids::NODE_NOT_BACK, message, context);
        if context.options.wait == Wait::Ready {
            self.enter(Stage::failed(), context);
        } else {
            // From this phase the next run repeats the command, unless it has had its effect by then.
            self.write_phase(Phase::Running, Stage::failed(), context);
        }
    }

    /// Takes the Node `new` in place of the one that was deleted after its command.
    pub(crate) fn adopt(&mut self, new: &Node, context: &mut StepContext<'_>) {
        self.record = RollRecord {
            phase: Phase::Waiting,
            was_cordoned: false,
            excluded: false,
            drain_run: None,
            replaces: Some(self.first_known_name().cloned().unwrap_or_default()),
            ..self.record.clone()
        };
        self.name = new.name.clone();
        self.uid = new.uid.clone();
        self.withdrawal = None;
        self.unconfirmed_command = None;
        self.announce(Event::Replaced(new.name.clone()), context);
        let returning = Stage::returning(LeaseEvidence::new(context.now, Duration::ZERO));
        self.write_first_record(new, returning, context);
    }

    /// Until the node reboots, keeps in its record when a DaemonSet or static pod last started. After
    /// the reboot, a pod status with no later start is known to be stale.
    pub(super) fn track_last_pod_start(&mut self, cache: &Cache) {
        let Some(node) = self.find_in(cache) else { return };
        // Before the command, the bootID in the record may be that of an earlier attempt.
        let is_before_command = matches!(self.stage, Stage::LeavingTraffic);
        if !cache.is_current() || (!is_before_command && node.has_rebooted(&self.record)) {
            return;
        }
        for pod in cache.pods_on(&self.name).filter(|pod| pod.stays_on_node() && pod.is_ready()) {
            self.record.last_start = self.record.last_start.max(pod.started);
        }
    }

    /// Whether the node has rebooted in this run. `None` until it is back.
    pub(crate) fn has_come_back_rebooted(&self) -> Option<bool> {
        self.comeback.map(|comeback| comeback == Comeback::Rebooted)
    }

    /// Whether the node has rebooted after it was found to have stayed up. True only once.
    pub(crate) fn notice_late_reboot(&mut self, cache: &Cache) -> bool {
        let is_late = self.comeback == Some(Comeback::StayedUp)
            && self.find_in(cache).is_some_and(|node| node.has_rebooted(&self.record));
        if is_late {
            self.comeback = Some(Comeback::Rebooted);
        }
        is_late
    }
}

/// The message for a wait that has outlasted `--wait-timeout`.
pub(super) fn timeout_message(awaited: &str, context: &StepContext<'_>) -> String {
    let limit = duration::format(context.options.wait_timeout);
    format!("Waited {limit} (--wait-timeout) in vain for {awaited}.")
}
