//! Moves a node from stage to stage: hands each step and each reply to the rules of the node's stage,
//! writes the record that must come before a stage, and starts the work of a stage that it enters.
//!
//! A node's *turn* lasts from its drain until it is back in service. A *record* is the annotation
//! in which a roll keeps a node's progress on the Node. The *driver* does all I/O for the roll's
//! state machine. To *withdraw* a pod is to mark it not ready, so that it leaves its Services. An
//! *awaited* text says what is being waited for, as the user is shown it.

use std::time::Duration;

use tokio::time::Instant;

use super::{CurrentWait, NodeRoll, Stage, StepContext};
use crate::report::{Command, Finding, FindingId, Severity};
use crate::roll::events::Event;
use crate::roll::ids;
use crate::roll::machine::messages::{Output, Reply, Request};
use crate::roll::machine::outcome::FinishedWait;
use crate::roll::objects::{Node, node_ref};
use crate::roll::record::{Phase, RollRecord};
use crate::roll::writes::{self, RecordWrite};

/// After Ctrl-C, a stage that only waits gets this long, in case the node is all but done.
const WAIT_AFTER_INTERRUPT: Duration = Duration::from_secs(1);

impl NodeRoll {
    /// Looks at the cache and the clock, and goes on if they end the node's stage.
    pub(crate) fn advance(&mut self, context: &mut StepContext<'_>) {
        if matches!(self.stage, Stage::Running { .. } | Stage::Returning(_)) {
            self.track_last_pod_start(context.cache);
            self.keep_withdrawn_until_reboot(context);
        }
        if self.is_writing_record() {
            return;
        }
        if let Some(interrupted_at) = context.interrupted_at
            && self.stage.only_waits()
            && context.now - self.stage_began.max(interrupted_at) >= WAIT_AFTER_INTERRUPT
        {
            return self.enter(Stage::Interrupted, context);
        }
        match self.stage {
            Stage::LeavingTraffic => self.await_end_of_traffic(context),
            Stage::Running { .. } => self.terminate_command_if_overdue(context),
            Stage::Returning(_) => self.await_return(context),
            Stage::Recovering(_) => self.await_recovery(context),
            Stage::Soaking { .. } => self.soak(context),
            _ => {}
        }
    }

    pub(crate) fn on_reply(&mut self, reply: Reply, context: &mut StepContext<'_>) {
        match reply {
            Reply::Recorded(result) => self.on_record_written(result, context),
            Reply::Drained(result) => self.on_drain_ended(result, context),
            Reply::Withdrawn(result) => self.on_pods_withdrawn(result, context),
            Reply::Exited(end) => self.on_command_ended(end, context),
            Reply::Lease(reading) => self.on_lease_read(reading, context),
            Reply::Uncordoned(Ok(is_schedulable)) => self.on_uncordoned(is_schedulable, context),
            Reply::Cordoned(Ok(())) => {
                self.enter(Stage::Failed { is_cordoned_again: true }, context);
            }
            Reply::Uncordoned(Err(error)) | Reply::Cordoned(Err(error)) => {
                let message = format!("Its cordon could not be changed: {error}.");
                self.fail(ids::ROLL_STOPPED, message, context);
            }
        }
    }

    /// Passes over a node that the plan has found to be blocked. The plan has told the user already.
    pub(crate) fn skip(&mut self) {
        self.stage = Stage::Skipped;
    }

    pub(crate) fn mark_deleted(&mut self, context: &mut StepContext<'_>) {
        self.enter(Stage::Deleted, context);
    }

    /// Makes a node pending again that was deleted before its command, and has registered as `new`.
    pub(crate) fn enrol_again(&mut self, new: &Node, context: &mut StepContext<'_>) {
        self.uid = new.uid.clone();
        self.record = self.record.for_new_node();
        self.stage = Stage::Pending;
        self.write_first_record(new, Stage::Pending, context);
    }

    /// Stores `self.record` on a Node that has none, and then enters the stage.
    pub(super) fn write_first_record(
        &mut self,
        node: &Node,
        next: Stage,
        context: &mut StepContext<'_>,
    ) {
        self.stage_after_write = Some(next);
        let write = RecordWrite::replacing_record_of(node, Some(self.record.clone()));
        self.request(Request::Record(Box::new(write)), context);
    }

    /// Stores the record on the Node, and then enters the stage.
    pub(super) fn write_record(
        &mut self,
        record: RollRecord,
        next: Stage,
        context: &mut StepContext<'_>,
    ) {
        self.stage_after_write = Some(next);
        let write = RecordWrite {
            node: self.name.clone(),
            uid: self.uid.clone(),
            expected: Some(self.record.clone()),
            record: Some(record),
        };
        self.request(Request::Record(Box::new(write)), context);
    }

    /// Stores the phase in the node's record, and then enters the stage.
    pub(super) fn write_phase(&mut self, phase: Phase, next: Stage, context: &mut StepContext<'_>) {
        self.write_record(RollRecord { phase, ..self.record.clone() }, next, context);
    }

    /// Records that the node is done, and drops from its record the lists that only a turn needs.
    pub(super) fn finish(&mut self, context: &mut StepContext<'_>) {
        let record = RollRecord {
            phase: Phase::Done,
            workloads: Vec::new(),
            node_pods: Vec::new(),
            failing: None,
            ..self.record.clone()
        };
        self.write_record(record, Stage::Done, context);
    }

    fn on_record_written(
        &mut self,
        result: Result<Option<Box<RollRecord>>, writes::Error>,
        context: &mut StepContext<'_>,
    ) {
        let Some(next) = self.stage_after_write.take() else { return };
        match result {
            Ok(stored) => {
                self.record = *stored.unwrap_or_default();
                self.enter(next, context);
            }
            Err(writes::Error::Deleted) => {
                // Once the command has started, it may be the command that has deleted the Node.
                let is_before_command = matches!(
                    next,
                    Stage::Draining { .. } | Stage::LeavingTraffic | Stage::Running { .. }
                );
                self.enter(if is_before_command { Stage::Deleted } else { next }, context);
            }
            Err(writes::Error::StopRequested(user)) => {
                self.record.stop = Some(user);
                self.enter(Stage::Pending, context);
            }
            Err(error) => {
                let message = format!("The roll cannot go on there: {error}.");
                self.fail(ids::ROLL_STOPPED, message, context);
            }
        }
    }

    /// Enters the stage at once, and starts its work.
    pub(super) fn enter(&mut self, stage: Stage, context: &mut StepContext<'_>) {
        self.set_awaited(None, context.now);
        self.stage = stage;
        self.stage_began = context.now;
        match self.stage {
            Stage::Draining { .. } if context.interrupted_at.is_some() => {
                self.stage = Stage::Interrupted;
            }
            // The record says that the command is running, and the command will not start. If that
            // phase stayed, the next run would take any reboot of the node for the command's work.
            Stage::Running { .. } if context.interrupted_at.is_some() => {
                self.write_phase(Phase::Draining, Stage::Interrupted, context);
            }
            Stage::Draining { .. } => self.announce(Event::Draining, context),
            Stage::Running { .. } => self.run_command(context),
            Stage::Uncordoning(_) => self.uncordon(context),
            Stage::Soaking { .. } => self.announce(Event::Soaking(context.options.soak), context),
            Stage::Cordoning => self.request(Request::Cordon(self.name.clone()), context),
            Stage::Skipped | Stage::Deleted => self.announce(Event::Skipped, context),
            Stage::Failed { .. } => self.announce(Event::Failed, context),
            Stage::Pending
            | Stage::LeavingTraffic
            | Stage::Returning(_)
            | Stage::Recovering(_)
            | Stage::Done
            | Stage::Interrupted => {}
        }
    }

    /// Notes what the node is waiting for, if anything, and keeps the longest wait that has ended.
    pub(crate) fn set_awaited(&mut self, awaited: Option<String>, now: Instant) {
        if self.current_wait.as_ref().map(|wait| &wait.awaited) == awaited.as_ref() {
            return;
        }
        if let Some(ended) = self.current_wait.take() {
            let ended = FinishedWait { duration: now - ended.since, awaited: ended.awaited };
            self.longest_wait = self.longest_wait.take().max(Some(ended));
        }
        self.current_wait = awaited.map(|awaited| CurrentWait { awaited, since: now });
    }

    /// Reports an error on the node, and ends its turn.
    pub(super) fn fail(
        &mut self,
        id: &'static FindingId,
        message: String,
        context: &mut StepContext<'_>,
    ) {
        self.report_error(id, message, context);
        self.enter(Stage::failed(), context);
    }

    /// Adds an error on the node to the report, and leaves the node in its stage. A node that was
    /// deleted before this run has no name, so its error says how to go on without a replacement.
    pub(super) fn report_error(
        &self,
        id: &'static FindingId,
        message: String,
        context: &mut StepContext<'_>,
    ) {
        let finding = Finding::new(id, Severity::Error, message);
        let finding = if self.was_deleted_before_run() {
            finding
                .hint("A node of the pool was deleted before this run. To go on without a new one:")
                .command(Command::allow(&[ids::NODE_NOT_BACK], None))
        } else {
            finding.on(node_ref(&self.name))
        };
        context.findings.push(finding);
    }

    /// Shows the event to the user.
    pub(super) fn announce(&self, event: Event, context: &mut StepContext<'_>) {
        context.outputs.push(Output::Event(self.original_name().clone(), event));
    }

    /// Hands the request to the driver. Its answer comes to [`Self::on_reply`].
    pub(super) fn request(&self, request: Request, context: &mut StepContext<'_>) {
        context.outputs.push(Output::Request(self.index, request));
    }
}
