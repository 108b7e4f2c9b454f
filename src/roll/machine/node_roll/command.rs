//! The stage in which the user's command runs for a drained node: the last check before it, its
//! timeout, and what its end says about the node.
//!
//! The *driver* does all I/O for the roll's state machine. The *check* before a drain simulates
//! that drain. An *awaited* text says what is being waited for, as the user is shown it.

use super::{NodeRoll, Stage, StepContext, UnconfirmedCommand};
use crate::drain::ids::CONTROL_PLANE_MAJORITY;
use crate::k8s::duration;
use crate::roll::events::Event;
use crate::roll::ids;
use crate::roll::machine::health;
use crate::roll::machine::lease::LeaseEvidence;
use crate::roll::machine::messages::{CommandEnd, CommandResult, Output, Request};
use crate::roll::objects::node_ref;
use crate::roll::options::Wait;
use crate::roll::record::{Phase, RollRecord};
use crate::words;

/// The status with which ssh exits when its connection is cut, or cannot be made.
pub(super) const SSH_CONNECTION_LOST: i32 = 255;

impl NodeRoll {
    /// Records that the command starts, unless etcd needs this node's member. Another member may have
    /// failed since the check before the drain, and the node then waits for that one.
    pub(super) fn start_command_if_etcd_allows(&mut self, context: &mut StepContext<'_>) {
        let Some(awaited) = self.awaited_etcd_members(context) else {
            self.track_last_pod_start(context.cache);
            let running = Stage::Running { is_terminated: false };
            return self.write_phase(Phase::Running, running, context);
        };
        if context.now - self.stage_began < context.options.wait_timeout {
            self.set_awaited(Some(awaited), context.now);
        } else {
            let message = format!("It did not get the command. Waited in vain for {awaited}.");
            self.fail(CONTROL_PLANE_MAJORITY, message, context);
        }
    }

    /// What must happen before etcd can do without this node, to read after "waiting for".
    fn awaited_etcd_members(&self, context: &StepContext<'_>) -> Option<String> {
        let down = health::missing_etcd_members(self.find_in(context.cache)?, context.cache)?;
        let policy = &context.options.drain.policy;
        if policy.allows(CONTROL_PLANE_MAJORITY, Some(&node_ref(&self.name))) {
            return None;
        }
        Some(format!("etcd to be ready on {}", words::list(down)))
    }

    /// Has the driver run the command. The record says by now that it is running.
    pub(super) fn run_command(&mut self, context: &mut StepContext<'_>) {
        let Some(node) = self.find_in(context.cache) else {
            return self.enter(Stage::Deleted, context);
        };
        self.command_began = context.now;
        self.unconfirmed_command = None;
        self.set_awaited(Some("the command".into()), context.now);
        self.announce(Event::Running, context);
        self.request(Request::Run(node.host()), context);
    }

    /// Whether `--wait-timeout` has passed since the command began.
    pub(super) fn is_overdue(&self, context: &StepContext<'_>) -> bool {
        context.now - self.command_began >= context.options.wait_timeout
    }

    pub(super) fn terminate_command_if_overdue(&mut self, context: &mut StepContext<'_>) {
        if matches!(self.stage, Stage::Running { is_terminated: false }) && self.is_overdue(context)
        {
            self.stage = Stage::Running { is_terminated: true };
            context.outputs.push(Output::Terminate(self.index));
        }
    }

    /// After a command that has succeeded, or may have, the node is awaited. Where only a reboot can
    /// confirm the command, the phase stays `running`, so that a later run takes nothing for granted.
    pub(super) fn on_command_ended(&mut self, end: CommandEnd, context: &mut StepContext<'_>) {
        let options = context.options;
        if matches!(self.stage, Stage::Running { is_terminated: true }) {
            let limit = duration::format(options.wait_timeout);
            let message = format!("The command did not end within {limit}, and was terminated.");
            return self.fail(ids::COMMAND_FAILED, message, context);
        }
        self.unconfirmed_command = match end.result {
            CommandResult::Status(0 | SSH_CONNECTION_LOST)
                if end.has_announced_reboot && options.wait == Wait::Ready =>
            {
                Some(UnconfirmedCommand::RebootAnnounced)
            }
            CommandResult::Status(0) => None,
            CommandResult::Status(SSH_CONNECTION_LOST) if options.wait != Wait::Replacement => {
                Some(UnconfirmedCommand::ConnectionLost)
            }
            failure => return self.fail_command(failure, context),
        };
        let returning = Stage::returning(LeaseEvidence::new(context.now, options.reboot_delay));
        match self.unconfirmed_command {
            Some(UnconfirmedCommand::RebootAnnounced) => {
                let record = RollRecord { reboot_announced: true, ..self.record.clone() };
                self.write_record(record, returning, context);
            }
            Some(_) => self.enter(returning, context),
            None => self.write_phase(Phase::Waiting, returning, context),
        }
    }

    /// Reports the failure, and sets the phase back, so that the next run runs the command again.
    pub(super) fn fail_command(&mut self, result: CommandResult, context: &mut StepContext<'_>) {
        self.unconfirmed_command = None;
        let message = format!("The command {}.", result.describe());
        self.report_error(ids::COMMAND_FAILED, message, context);
        self.write_phase(Phase::Draining, Stage::failed(), context);
    }
}
