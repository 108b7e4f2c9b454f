//! One node's way through a roll: the stages that a reply ends.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::health;
use super::lease::LeaseEvidence;
use super::messages::{CommandResult, DrainResult, Output, Reply, Request};
use crate::drain::settle_timer::SettleTimer;
use crate::k8s::{Kind, ObjectRef, Str, duration};
use crate::report::{Command, Finding, FindingId, Severity};
use crate::roll::cache::Cache;
use crate::roll::events::Event;
use crate::roll::ids;
use crate::roll::objects::{Lifecycle, Node};
use crate::roll::options::{OnBlocked, Options, Wait};
use crate::roll::pool::Group;
use crate::roll::record::{Phase, ReadyPods, RollRecord};
use crate::roll::writes::{self, RecordWrite};

/// What ssh exits with when its connection is cut.
pub const CONNECTION_LOST: i32 = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Pending,
    Draining,
    /// Until load balancers and Services send it no more requests.
    LeavingTraffic,
    Running,
    /// Until the node, or its replacement, is ready.
    Returning,
    Uncordoning,
    /// Until the replicas that had no room are back.
    Recovering,
    Soaking,
    /// It has failed after it was uncordoned.
    Cordoning,
    Done,
    Skipped,
    Deleted,
    Failed,
    Interrupted,
}

/// What is known of a command that has not been seen to succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// An earlier run started it.
    EarlierRun,
    ConnectionLost,
    TimedOut,
}

pub struct Member {
    pub place: usize,
    /// Its name and UID, or those of its replacement. Both are empty for a node deleted long ago.
    pub node: Str,
    pub uid: Str,
    pub group: Group,
    pub record: RollRecord,
    pub stage: Stage,
    /// The stage that follows the write of its record.
    pub next: Option<Stage>,
    /// When it entered the stage, when its turn began, and when its command did.
    pub since: Instant,
    pub began: Instant,
    pub command_began: Instant,
    pub ready_since: Option<Instant>,
    /// When the roll let load balancers have it back.
    pub rejoined: Option<Instant>,
    pub doubt: Option<Doubt>,
    /// Its drain is to be requested, with those of the other nodes that start now.
    pub needs_drain: bool,
    /// The settle time of its drain.
    pub settle: Duration,
    pub withdrawal: Option<Withdrawal>,
    pub lease: LeaseEvidence,
    /// Whether it had rebooted when it was found to be back. `None` until then, and for a replacement.
    pub was_rebooted: Option<bool>,
    /// Its check has failed once, perhaps for the other nodes that were out of service.
    pub was_refused: bool,
    pub has_company: bool,
    /// The watch may not show that yet.
    pub is_cordoned_again: bool,
    pub moved: usize,
    pub returning: Vec<ReadyPods>,
    /// The ready pods of each workload when its soak began.
    pub baseline: FxHashMap<ObjectRef, usize>,
    pub awaits: Option<(String, Instant)>,
    pub longest_wait: Option<(Duration, String)>,
}

/// The DaemonSet pods of one node that are kept out of their Services.
pub struct Withdrawal {
    /// Their UIDs.
    pub pods: BTreeSet<Str>,
    pub began: Instant,
    pub timer: SettleTimer,
    /// The kubelet has marked one of them ready again since then.
    pub was_put_back: bool,
    /// `None` while a request is under way.
    pub next_request: Option<Instant>,
}

/// All else that a step reads and writes.
pub struct Context<'r> {
    pub options: &'r Options,
    pub cache: &'r Cache,
    pub now: Instant,
    pub interrupted: Option<Instant>,
    /// The workloads of the nodes that are being drained.
    pub moving: &'r BTreeSet<ObjectRef>,
    /// No node has yet shown that the command does without a reboot, or one has rebooted.
    pub may_reboot_late: bool,
    pub outputs: &'r mut Vec<Output>,
    pub findings: &'r mut Vec<Finding>,
}

impl Member {
    pub fn new(place: usize, group: Group, record: RollRecord, now: Instant) -> Self {
        Self {
            place,
            node: Str::default(),
            uid: Str::default(),
            group,
            record,
            stage: Stage::Returning,
            next: None,
            since: now,
            began: now,
            command_began: now,
            ready_since: None,
            rejoined: None,
            doubt: None,
            needs_drain: false,
            settle: Duration::ZERO,
            withdrawal: None,
            was_rebooted: None,
            lease: LeaseEvidence::new(now, Duration::ZERO),
            was_refused: false,
            has_company: false,
            is_cordoned_again: false,
            moved: 0,
            returning: Vec::new(),
            baseline: FxHashMap::default(),
            awaits: None,
            longest_wait: None,
        }
    }

    /// Picks up where the record says that the node is.
    pub fn resume(&mut self, node: &Node, options: &Options) {
        (self.node, self.uid) = (node.name.clone(), node.uid.clone());
        self.lease = LeaseEvidence::new(self.since, options.scheduled_delay());
        self.settle = options.drain.settle(Duration::ZERO);
        (self.stage, self.doubt) = match self.record.phase {
            // It may be rebooting, and look Ready all the same.
            Phase::Running if options.wait != Wait::Replacement => {
                (Stage::Returning, Some(Doubt::EarlierRun))
            }
            Phase::Selected | Phase::Pending | Phase::Draining | Phase::Running => {
                (Stage::Pending, None)
            }
            Phase::Waiting => (Stage::Returning, None),
            Phase::Done => (Stage::Done, None),
        };
    }

    /// The name that it had when the roll began, where that is known.
    pub fn name(&self) -> &Str {
        static UNKNOWN: Str = Str::new_static("(deleted)");
        self.known_name().unwrap_or(&UNKNOWN)
    }

    pub fn known_name(&self) -> Option<&Str> {
        self.record.replaces.iter().chain([&self.node]).find(|it| !it.is_empty())
    }

    pub fn is_in_flight(&self) -> bool {
        use Stage::{Deleted, Done, Failed, Interrupted, Pending, Skipped};
        self.next.is_some()
            || !matches!(self.stage, Pending | Done | Skipped | Deleted | Failed | Interrupted)
    }

    /// The stage that it is in, or is about to enter.
    pub fn heading(&self) -> Stage {
        self.next.unwrap_or(self.stage)
    }

    pub fn observed<'c>(&self, cache: &'c Cache) -> Option<&'c Node> {
        cache.node(&self.node).filter(|node| node.uid == self.uid)
    }

    pub fn begin(&mut self, has_company: bool, context: &mut Context<'_>) {
        let Some(node) = self.observed(context.cache) else { return };
        let mut record = RollRecord { phase: Phase::Draining, ..self.record.clone() };
        let is_of_another = self.record.phase == Phase::Pending || node.is_drained_anew(&record);
        record.was_cordoned = node.is_cordoned && (record.was_cordoned || is_of_another);
        record.drain_run = None;
        record.taints = Some(node.taints.clone());
        health::note_ready_pods(&mut record, node, context.cache);
        (self.began, self.has_company) = (context.now, has_company);
        if !context.options.soak.is_zero() {
            health::note_failing(&mut record, &node.name, context.cache);
        }
        self.store(record, Stage::Draining, context);
    }

    pub fn adopt(&mut self, new: &Node, context: &mut Context<'_>) {
        let replaces = Some(self.known_name().cloned().unwrap_or_default());
        (self.node, self.uid) = (new.name.clone(), new.uid.clone());
        self.record = RollRecord {
            phase: Phase::Waiting,
            was_cordoned: false,
            excluded: false,
            drain_run: None,
            replaces,
            ..self.record.clone()
        };
        self.withdrawal = None;
        (self.next, self.doubt) = (Some(Stage::Returning), None);
        self.tell(Event::Replaced(new.name.clone()), context);
        let write = RecordWrite::on(new, Some(self.record.clone()));
        self.request(Request::Record(write.into()), context);
    }

    /// The node was deleted before its command, and its kubelet has registered it again.
    pub fn enrol_again(&mut self, new: &Node, context: &mut Context<'_>) {
        self.uid = new.uid.clone();
        self.record = self.record.for_new_node();
        self.stage = Stage::Pending;
        self.next = Some(Stage::Pending);
        let write = RecordWrite::on(new, Some(self.record.clone()));
        self.request(Request::Record(write.into()), context);
    }

    /// Keeps up the time after which a pod's start shows that its status is from after a reboot.
    pub fn note_last_start(&mut self, cache: &Cache) {
        let is_before_command = self.stage == Stage::LeavingTraffic;
        let is_same_boot = |node: &Node| is_before_command || !node.has_rebooted(&self.record);
        if cache.staleness().is_none() && self.observed(cache).is_some_and(is_same_boot) {
            let pods = cache.pods_on(&self.node);
            let pods = pods.filter(|pod| pod.lifecycle == Lifecycle::Stays && pod.is_ready());
            let latest = pods.filter_map(|pod| pod.started).max();
            self.record.last_start = self.record.last_start.max(latest);
        }
    }

    pub fn on_reply(&mut self, reply: Reply, context: &mut Context<'_>) {
        match reply {
            Reply::Recorded(result) => {
                self.on_record(result.map(|stored| stored.map(|record| *record)), context);
            }
            Reply::Drained(result) => self.on_drain(result, context),
            Reply::Withdrawn(result) => self.on_withdrawal(result, context),
            Reply::Lease(reading) => {
                let most_extra = if context.may_reboot_late {
                    context.options.wait_timeout / 3
                } else {
                    Duration::ZERO
                };
                self.lease.on_reading(reading, most_extra, context.now);
            }
            Reply::Exited(result) => self.on_exit(result, context),
            Reply::Uncordoned(Ok(true)) => {
                if self.record.replaces.is_none() {
                    self.tell(Event::Uncordoned, context);
                }
                self.enter(Stage::Recovering, context);
            }
            Reply::Uncordoned(Ok(false)) => {
                self.record.was_cordoned = true;
                self.enter(Stage::Uncordoning, context);
            }
            Reply::Cordoned(Ok(())) => {
                self.is_cordoned_again = true;
                self.enter(Stage::Failed, context);
            }
            Reply::Uncordoned(Err(error)) | Reply::Cordoned(Err(error)) => {
                self.stop(format!("Its cordon could not be changed: {error}."), context);
            }
        }
    }

    fn on_record(
        &mut self,
        result: Result<Option<RollRecord>, writes::Error>,
        context: &mut Context<'_>,
    ) {
        let Some(next) = self.next.take() else { return };
        match result {
            Ok(stored) => {
                self.record = stored.unwrap_or_default();
                self.enter(next, context);
            }
            Err(writes::Error::Deleted)
                if matches!(next, Stage::Draining | Stage::LeavingTraffic | Stage::Running) =>
            {
                self.enter(Stage::Deleted, context);
            }
            Err(writes::Error::StopRequested(user)) => {
                self.record.stop = Some(user);
                self.enter(Stage::Pending, context);
            }
            Err(writes::Error::Deleted) => self.enter(next, context),
            Err(error) => self.stop(format!("The roll cannot go on there: {error}."), context),
        }
    }

    fn on_drain(&mut self, result: DrainResult, context: &mut Context<'_>) {
        match result {
            DrainResult::Drained { moved, warnings, settle } => {
                self.settle = settle;
                self.moved += moved;
                // Beside other drains a check also warns of what they are about to make good.
                context.findings.extend(warnings.into_iter().filter(|_| !self.has_company));
                self.tell(Event::Drained(moved), context);
                match context.interrupted {
                    Some(_) => self.enter(Stage::Interrupted, context),
                    None => self.leave_traffic(context),
                }
            }
            _ if self.observed(context.cache).is_none() => self.enter(Stage::Deleted, context),
            DrainResult::Refused(_) if !self.was_refused => {
                self.was_refused = true;
                if self.has_company {
                    self.tell(Event::Deferred, context);
                }
                self.enter(Stage::Pending, context);
            }
            DrainResult::Refused(findings) => {
                context.findings.extend(findings);
                // One that is half done can be neither left nor put back in service.
                let is_begun = self.observed(context.cache).is_some_and(Node::has_cordon_of_roll);
                match context.options.on_blocked {
                    OnBlocked::Skip if !is_begun => self.enter(Stage::Skipped, context),
                    OnBlocked::Skip | OnBlocked::Stop => {
                        self.stop("It can no longer be drained safely.".into(), context)
                    }
                }
            }
            DrainResult::Unfinished { moved, findings } => {
                self.moved += moved;
                context.findings.extend(findings);
                let stage = context.interrupted.map_or(Stage::Failed, |_| Stage::Interrupted);
                self.enter(stage, context);
            }
        }
    }

    fn on_exit(&mut self, result: CommandResult, context: &mut Context<'_>) {
        self.lease = LeaseEvidence::new(context.now, context.options.scheduled_delay());
        match result {
            _ if self.doubt == Some(Doubt::TimedOut) => {
                let limit = duration::format(context.options.wait_timeout);
                let message =
                    format!("The command did not end within {limit}, and was terminated.");
                self.report(ids::COMMAND_FAILED, message, context);
                self.enter(Stage::Failed, context);
            }
            CommandResult::Status(0) => self.advance(Phase::Waiting, Stage::Returning, context),
            CommandResult::Status(CONNECTION_LOST) if context.options.wait != Wait::Replacement => {
                self.doubt = Some(Doubt::ConnectionLost);
                self.enter(Stage::Returning, context);
            }
            failure => self.fail_command(failure, context),
        }
    }

    pub fn fail_command(&mut self, result: CommandResult, context: &mut Context<'_>) {
        self.doubt = None;
        self.report(ids::COMMAND_FAILED, format!("The command {}.", result.describe()), context);
        self.advance(Phase::Draining, Stage::Failed, context);
    }

    /// Records the phase, and then enters the stage.
    pub fn advance(&mut self, phase: Phase, next: Stage, context: &mut Context<'_>) {
        let mut record = RollRecord { phase, ..self.record.clone() };
        if phase == Phase::Done {
            (record.workloads, record.node_pods, record.failing) = Default::default();
        }
        self.store(record, next, context);
    }

    pub fn store(&mut self, record: RollRecord, next: Stage, context: &mut Context<'_>) {
        let (node, uid, expected) =
            (self.node.clone(), self.uid.clone(), Some(self.record.clone()));
        self.next = Some(next);
        let write = RecordWrite { node, uid, expected, record: Some(record) };
        self.request(Request::Record(write.into()), context);
    }

    pub fn enter(&mut self, stage: Stage, context: &mut Context<'_>) {
        self.wait_for(None, context.now);
        (self.stage, self.since) = (stage, context.now);
        let node = self.node.clone();
        match stage {
            Stage::Draining | Stage::Running if context.interrupted.is_some() => {
                self.stage = Stage::Interrupted;
            }
            Stage::Draining => {
                self.tell(Event::Draining, context);
                self.needs_drain = true;
            }
            Stage::Running => {
                let Some(host) = self.observed(context.cache).map(Node::host) else {
                    return self.enter(Stage::Deleted, context);
                };
                (self.command_began, self.doubt) = (context.now, None);
                self.ready_since = None;
                self.wait_for(Some("the command".into()), context.now);
                self.tell(Event::Running, context);
                self.request(Request::Run(host), context);
            }
            Stage::Uncordoning if self.record.was_cordoned => {
                self.tell(Event::StaysCordoned, context);
                self.enter(Stage::Recovering, context);
            }
            Stage::Uncordoning => self.request(Request::Uncordon(node), context),
            Stage::Soaking => {
                health::note_failing(&mut self.record, &node, context.cache);
                self.baseline = context.cache.all_ready().clone();
                self.tell(Event::Soaking(context.options.soak), context);
            }
            Stage::Cordoning => self.request(Request::Cordon(node), context),
            Stage::Skipped | Stage::Deleted => self.tell(Event::Skipped, context),
            Stage::Failed => self.tell(Event::Failed, context),
            Stage::Pending | Stage::LeavingTraffic | Stage::Returning | Stage::Recovering => {}
            Stage::Done | Stage::Interrupted => {}
        }
    }

    pub fn wait_for(&mut self, what: Option<String>, now: Instant) {
        if self.awaits.as_ref().map(|(it, _)| it) != what.as_ref() {
            let ended = self.awaits.take().map(|(what, since)| (now - since, what));
            self.longest_wait = self.longest_wait.take().max(ended);
            self.awaits = what.map(|what| (what, now));
        }
    }

    fn stop(&mut self, message: String, context: &mut Context<'_>) {
        self.report(ids::ROLL_STOPPED, message, context);
        self.enter(Stage::Failed, context);
    }

    pub fn report(&self, id: &'static FindingId, message: String, context: &mut Context<'_>) {
        let finding = Finding::new(id, Severity::Error, message);
        context.findings.push(match self.node.as_str() {
            "" => finding
                .hint("A node of the pool was deleted before this run. To go on without a new one:")
                .command(Command::allow(&[ids::NODE_NOT_BACK], None)),
            node => finding.on(ObjectRef::of(&Kind::NODE, "", node)),
        });
    }

    pub fn tell(&self, event: Event, context: &mut Context<'_>) {
        context.outputs.push(Output::Tell(self.name().clone(), event));
    }

    pub fn request(&self, request: Request, context: &mut Context<'_>) {
        context.outputs.push(Output::Request(self.place, request));
    }
}
