//! A roll as a state machine over the nodes' records. It does no I/O and reads no clock.

mod health;
mod lease;
mod member;
mod messages;
mod slots;
#[cfg(test)]
pub mod tests;
mod traffic;
mod user_check;
mod waits;

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::cache::Cache;
use super::events::{Event, NodeProgress, Progress};
use super::ids;
use super::objects::Node;
use super::options::{Options, Wait};
use super::order::Selection;
use super::pool::{self, Group, Pool};
use super::precedence::Precedence;
use super::record::{Phase, RollRecord};
use crate::cluster::WatchEvent;
use crate::k8s::{Kind, ObjectRef, Str, duration};
use crate::report::{Finding, FindingId, Severity};
pub use lease::{LeaseReading, USUAL_DURATION};
pub use member::Stage;
use member::{Context, Doubt, Member};
pub use messages::{CommandResult, DrainResult, Input, Output, Reply, Request};
use slots::Next;
use user_check::UserCheck;

/// An answer to a [`Selection`] stands this long, unless the question changes.
const SELECTION_LIFE: Duration = Duration::from_secs(30);

/// The order of the nodes is worked out again after this long, and whenever a node finishes.
const PRECEDENCE_LIFE: Duration = Duration::from_secs(5);

/// One run of a roll.
pub struct Roll<'r> {
    options: &'r Options,
    run: Str,
    width: usize,
    cache: Cache,
    /// In the planned order.
    members: Vec<Member>,
    /// The places of those that have begun, in the order taken.
    taken: Vec<usize>,
    selecting: Selecting,
    precedence: Precedence,
    precedence_made: Option<Instant>,
    check: UserCheck,
    /// `--check` has succeeded after the last node, or there is none.
    has_last_check: bool,
    /// Why the user wants no further node to start.
    halt: Option<String>,
    /// What keeps the next node from starting while none is in flight, and since when.
    held: Option<(String, Instant)>,
    has_given_up: bool,
    interrupted: Option<Instant>,
    /// How long each turn took that this run has finished.
    turns: Vec<Duration>,
    /// The workloads of the nodes that are being drained.
    moving: BTreeSet<ObjectRef>,
    may_reboot_late: bool,
    now: Instant,
    outputs: Vec<Output>,
    findings: Vec<Finding>,
}

enum Selecting {
    Idle,
    Asked(Selection),
    /// No node could start.
    Declined(Selection, Instant),
}

pub struct Outcome {
    pub nodes: Vec<NodeOutcome>,
    pub findings: Vec<Finding>,
    pub is_interrupted: bool,
    has_last_check: bool,
}

#[derive(Clone, Debug)]
pub struct NodeOutcome {
    pub name: Str,
    pub replacement: Option<Str>,
    pub stage: Stage,
    pub is_cordoned: bool,
    /// Whether the command is not known to have had its effect.
    pub needs_command: bool,
    pub moved: usize,
    pub longest_wait: Option<(Duration, String)>,
}

impl Outcome {
    /// Whether no node is left for the same line to resume.
    pub fn is_finished(&self) -> bool {
        self.has_last_check
            && self.nodes.iter().all(|node| matches!(node.stage, Stage::Done | Stage::Deleted))
    }
}

impl<'r> Roll<'r> {
    /// Each node of the pool holds [`Pool::record_for`] it. Those that are `blocked` are skipped.
    pub fn new(pool: &Pool, blocked: &[Str], options: &'r Options, now: Instant) -> Self {
        let mut members = Vec::new();
        for node in &pool.nodes {
            let group = Group::of(node, options);
            let mut member = Member::new(members.len(), group, pool.record_for(node), now);
            member.resume(node, options);
            if blocked.contains(&node.name) {
                member.stage = Stage::Skipped;
            }
            members.push(member);
        }
        for _ in 0..pool.unreplaced {
            let recorded = pool.nodes.iter().map(|node| {
                node.record().and_then(|record| record.taints.as_ref()).unwrap_or(&node.taints)
            });
            let taints = Some(recorded.flatten().cloned().collect());
            let record = RollRecord { phase: Phase::Waiting, taints, ..pool.record.clone() };
            members.push(Member::new(members.len(), Group::Unknown, record, now));
        }
        let begun = members.iter().filter(|it| it.stage == Stage::Done || it.is_in_flight());
        let mut taken = Vec::from_iter(begun.map(|it| it.place));
        taken.sort_by_key(|place| members[*place].stage != Stage::Done);
        Self {
            options,
            run: pool.record.run.clone(),
            width: pool.width(options).get(),
            cache: Cache::default(),
            members,
            taken,
            selecting: Selecting::Idle,
            precedence: Precedence::default(),
            precedence_made: None,
            check: UserCheck::default(),
            has_last_check: options.check.is_none(),
            halt: None,
            held: None,
            has_given_up: false,
            interrupted: None,
            turns: Vec::new(),
            moving: BTreeSet::new(),
            may_reboot_late: true,
            now,
            outputs: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// Takes in what has happened since the last step, and returns what to do.
    pub fn step(&mut self, inputs: impl IntoIterator<Item = Input>, now: Instant) -> Vec<Output> {
        self.now = now;
        inputs.into_iter().for_each(|input| self.take_in(input));
        self.moving = self.moving_workloads();
        self.follow_reboots();
        for place in self.in_flight() {
            let new = self.replacement_of(place);
            self.with(place, |member, context| match &new {
                Some(new) => member.adopt(new, context),
                None => member.observe(context),
            });
        }
        if !self.is_stopping() {
            self.follow_deletions();
            self.fill_slots();
        }
        self.request_drains();
        std::mem::take(&mut self.outputs)
    }

    pub fn is_over(&self) -> bool {
        self.in_flight().is_empty()
            && (self.is_stopping() || (!self.has_pending() && self.has_last_check))
    }

    /// A node whose record can show that this run is alive. The last is deleted last, if at all.
    pub fn node_to_renew(&self) -> Option<&Str> {
        let mut members = self.members.iter().rev();
        members.find(|member| member.observed(&self.cache).is_some()).map(|member| &member.node)
    }

    fn has_pending(&self) -> bool {
        self.members.iter().any(|member| member.stage == Stage::Pending)
    }

    fn is_stopping(&self) -> bool {
        let has_failed = |it: &Member| matches!(it.heading(), Stage::Failed | Stage::Cordoning);
        self.has_given_up
            || self.interrupted.is_some()
            || (self.halt.is_some() && self.has_pending())
            || self.members.iter().any(has_failed)
    }

    fn in_flight(&self) -> Vec<usize> {
        self.members.iter().filter(|it| it.is_in_flight()).map(|it| it.place).collect()
    }

    fn take_in(&mut self, input: Input) {
        match input {
            Input::Nodes(event) => {
                let nodes = match &event {
                    WatchEvent::Replaced(nodes) => nodes.as_slice(),
                    WatchEvent::Applied(node) => std::slice::from_ref(node),
                    WatchEvent::Deleted(_) | WatchEvent::Stale(_) => &[],
                };
                nodes.iter().filter_map(Node::record).for_each(|record| self.heed_stop(record));
                self.cache.apply_node(event);
            }
            Input::Services(event) => self.cache.apply_service(event),
            Input::Checked(result) => self.check.on_result(result, self.now),
            Input::WindowEnded => {
                self.halt.get_or_insert("The time of --until has come.".into());
            }
            Input::Pods(event) => self.cache.apply_pod(event),
            Input::Selected(nodes) => self.on_selection(&nodes),
            Input::Reply(place, reply) => {
                let was_done = self.members[place].stage == Stage::Done;
                self.with(place, |member, context| member.on_reply(reply, context));
                if self.members[place].record.stop.is_some() {
                    self.heed_stop(&self.members[place].record.clone());
                }
                let member = &self.members[place];
                if member.stage == Stage::Done && !was_done {
                    self.check.outdate();
                    self.precedence_made = None;
                    self.turns.push(self.now - member.began);
                    let Progress { done, total, .. } = self.progress();
                    self.outputs
                        .push(Output::Tell(member.name().clone(), Event::Done { done, total }));
                }
            }
            Input::DrainAwaits(place, what) => self.members[place].wait_for(what, self.now),
            Input::Interrupted => {
                self.interrupted = Some(self.now);
                let running = self.members.iter().filter(|it| it.heading() == Stage::Running);
                let running = running.filter(|it| it.next.is_none());
                self.outputs
                    .extend(running.map(|it| Output::Tell(it.name().clone(), Event::Finishing)));
            }
        }
    }

    fn heed_stop(&mut self, record: &RollRecord) {
        if let Some(user) = &record.stop
            && record.run == self.run
        {
            self.halt = Some(format!("{user} has asked the roll to stop."));
        }
    }

    /// A node that reboots after it was found to be back shows that no Lease can vouch for this command.
    fn follow_reboots(&mut self) {
        let has = |answer| self.members.iter().any(|member| member.was_rebooted == Some(answer));
        self.may_reboot_late = has(true) || !has(false);
        for member in self.members.iter_mut().filter(|member| member.was_rebooted == Some(false)) {
            if member.observed(&self.cache).is_some_and(|node| node.has_rebooted(&member.record)) {
                member.was_rebooted = Some(true);
                self.has_given_up = true;
                let message = "It rebooted long after its command, when it was in service again.";
                let finding = Finding::new(ids::NODE_NOT_BACK, Severity::Error, message)
                    .on(ObjectRef::of(&Kind::NODE, "", &member.node))
                    .hint("If the command schedules a reboot, go on with --resume --wait reboot.");
                self.findings.push(finding);
            }
        }
    }

    /// Nodes that start together are drained together, so each waits for the others' records.
    fn request_drains(&mut self) {
        if self.members.iter().any(|member| member.next == Some(Stage::Draining)) {
            return;
        }
        let mut nodes = Vec::new();
        for member in &mut self.members {
            if std::mem::take(&mut member.needs_drain) {
                nodes.push((member.place, member.node.clone()));
            }
        }
        if !nodes.is_empty() {
            self.outputs.push(Output::Drain(nodes));
        }
    }

    /// The workloads of the nodes that are being drained.
    fn moving_workloads(&self) -> BTreeSet<ObjectRef> {
        let is_waiting =
            |member: &Member| matches!(member.stage, Stage::Returning | Stage::Soaking);
        if !self.members.iter().any(is_waiting) {
            return BTreeSet::new();
        }
        let draining = self.members.iter().filter(|member| member.heading() == Stage::Draining);
        let workloads = draining.flat_map(|member| &member.record.workloads);
        workloads.map(|workload| workload.object.clone()).collect()
    }

    fn with(&mut self, place: usize, act: impl FnOnce(&mut Member, &mut Context<'_>)) {
        let Self { options, cache, now, interrupted, moving, outputs, findings, .. } = self;
        let (now, interrupted) = (*now, *interrupted);
        let may_reboot_late = self.may_reboot_late;
        let mut context = Context {
            options,
            cache,
            now,
            interrupted,
            moving,
            may_reboot_late,
            outputs,
            findings,
        };
        act(&mut self.members[place], &mut context);
    }

    /// A ready node that is in no roll, and can take the place of this deleted one.
    fn replacement_of(&self, place: usize) -> Option<Node> {
        let member = &self.members[place];
        let is_gone = self.cache.staleness().is_none() && member.observed(&self.cache).is_none();
        if !is_gone || member.stage != Stage::Returning || member.next.is_some() {
            return None;
        }
        let fits = |node: &&Node| match self.options.wait {
            Wait::Replacement => pool::is_selected(node, &self.options.drain.targets),
            Wait::Ready | Wait::Reboot => node.name == member.node,
        };
        let is_new = |node: &&Node| {
            matches!(node.record, Ok(None)) && self.members.iter().all(|it| it.uid != node.uid)
        };
        self.cache.nodes().filter(fits).filter(|it| !it.is_unavailable()).find(is_new).cloned()
    }

    /// A node that someone else deletes before its command has nothing left to roll, unless its kubelet
    /// registers it again.
    fn follow_deletions(&mut self) {
        if self.cache.staleness().is_some() {
            return;
        }
        for place in 0..self.members.len() {
            let member = &self.members[place];
            let is_before_command = matches!(member.stage, Stage::Pending | Stage::Deleted);
            if !is_before_command || member.next.is_some() || member.observed(&self.cache).is_some()
            {
                continue;
            }
            let is_same_machine = |node: &&Node| {
                matches!(node.record, Ok(None)) && self.options.wait != Wait::Replacement
            };
            if let Some(new) = self.cache.node(&member.node).filter(is_same_machine).cloned() {
                self.with(place, |member, context| member.enrol_again(&new, context));
            } else if member.stage == Stage::Pending {
                self.with(place, |member, context| member.enter(Stage::Deleted, context));
            }
        }
    }

    fn next(&mut self) -> Next {
        let has_slot = self.has_pending() && self.in_flight().len() < self.width;
        if !has_slot {
            return Next::Nothing;
        }
        let is_outdated =
            self.precedence_made.is_none_or(|made| self.now - made >= PRECEDENCE_LIFE);
        if is_outdated && self.cache.staleness().is_none() {
            let pods = Vec::from_iter(self.cache.pods());
            self.precedence = Precedence::of(&pods, self.cache.services());
            self.precedence_made = Some(self.now);
        }
        slots::next(&self.members, &self.cache, &self.precedence, self.width)
    }

    fn fill_slots(&mut self) {
        let since = self.held.take().map_or(self.now, |(_, since)| since);
        match (self.next(), &self.selecting) {
            (Next::Nothing, _) => {
                if !self.has_pending() && self.in_flight().is_empty() {
                    self.has_last_check = self.passes_check(since);
                }
            }
            (_, Selecting::Asked(_)) => {}
            (Next::Begin(place), _) => {
                if self.is_half_done(&self.members[place].node) || self.passes_check(since) {
                    self.begin(place, false);
                }
            }
            (Next::Select(new), Selecting::Declined(old, when))
                if new == *old && self.now - *when < SELECTION_LIFE => {}
            (Next::Select(selection), _) => {
                let are_half_done = selection.candidates.iter().all(|node| self.is_half_done(node));
                if are_half_done || self.passes_check(since) {
                    self.selecting = Selecting::Asked(selection.clone());
                    self.outputs.push(Output::Select(selection));
                }
            }
            (Next::Held(hold), _) => {
                let id = match self.cache.staleness() {
                    Some(_) => ids::ROLL_STOPPED,
                    None => ids::MAX_UNAVAILABLE_REACHED,
                };
                self.hold(id, hold, since);
            }
        }
    }

    /// An earlier run has left the node out of service, which may be why `--check` fails.
    fn is_half_done(&self, node: &str) -> bool {
        self.cache.node(node).is_some_and(Node::has_cordon_of_roll)
    }

    /// While nodes are in flight the check may fail because of them, so that time does not count.
    fn passes_check(&mut self, since: Instant) -> bool {
        if self.options.check.is_none() || self.check.passes(self.now, &mut self.outputs) {
            return true;
        }
        if self.in_flight().is_empty() {
            let failure = self.check.failure.as_ref().map(|how| format!(" (it {how})"));
            let awaited = format!("--check to succeed{}", failure.unwrap_or_default());
            self.hold(ids::CHECK_FAILED, awaited, since);
        }
        false
    }

    /// Waits, with no node in flight, until `--wait-timeout`.
    fn hold(&mut self, id: &'static FindingId, awaited: String, since: Instant) {
        if self.now - since < self.options.wait_timeout {
            self.held = Some((awaited, since));
            return;
        }
        let limit = duration::format(self.options.wait_timeout);
        let state = if self.has_pending() { "No node could start" } else { "No node is left" };
        let message = format!("{state}. Waited {limit} in vain for {awaited}.");
        self.findings.push(Finding::new(id, Severity::Error, message));
        self.has_given_up = true;
    }

    fn on_selection(&mut self, nodes: &[Str]) {
        let Selecting::Asked(asked) = std::mem::replace(&mut self.selecting, Selecting::Idle)
        else {
            return;
        };
        // With no answer and no other node out, the first goes alone: its own check decides.
        let is_first = asked.out.is_empty() && !asked.lacks_node;
        let alone = asked.candidates.iter().take(usize::from(is_first && nodes.is_empty()));
        let mut begun = 0;
        for node in nodes.iter().chain(alone) {
            // The pool may have changed since the question.
            let place = self
                .members
                .iter()
                .position(|it| it.node == *node && it.heading() == Stage::Pending);
            let may_start =
                |place: &usize| slots::may_start(&self.members, *place, &self.cache, self.width);
            if let Some(place) = place.filter(may_start).filter(|_| !self.is_stopping()) {
                self.begin(place, nodes.len() > 1);
                begun += 1;
            }
        }
        if begun < nodes.len() {
            return;
        }
        // What was not picked just now need not be asked about again at once.
        if let Next::Select(rest) = self.next()
            && rest.slots + begun == asked.slots
            && rest.out.len() == asked.out.len() + begun
            && rest.candidates.iter().all(|it| asked.candidates.contains(it))
        {
            self.selecting = Selecting::Declined(rest, self.now);
        }
    }

    fn begin(&mut self, place: usize, has_company: bool) {
        let has_company = has_company || !self.in_flight().is_empty();
        let size = self.members.iter().filter(|it| it.stage != Stage::Deleted).count();
        self.check.outdate();
        self.taken.retain(|it| *it != place);
        self.taken.push(place);
        self.with(place, |member, context| {
            member.record.size = size;
            member.begin(has_company, context);
        });
    }

    pub fn progress(&self) -> Progress {
        let count = |test: fn(&Member) -> bool| self.members.iter().filter(|it| test(it)).count();
        let flying =
            || self.taken.iter().map(|it| &self.members[*it]).filter(|it| it.is_in_flight());
        let time_left = (!self.turns.is_empty() && !self.is_stopping()).then(|| {
            let turn = self.turns.iter().sum::<Duration>().div_f64(self.turns.len() as f64);
            let rest = flying().map(|it| turn.saturating_sub(self.now - it.began));
            let to_come = turn.mul_f64(count(|it| it.heading() == Stage::Pending) as f64);
            let evenly =
                (to_come + rest.clone().sum::<Duration>()).div_f64(flying().count().max(1) as f64);
            evenly.max(rest.max().unwrap_or_default())
        });
        let row = |it: &Member| NodeProgress {
            name: it.name().clone(),
            phase: match it.stage {
                Stage::Pending | Stage::Draining | Stage::LeavingTraffic => "draining",
                Stage::Running => "running",
                Stage::Soaking => "soaking",
                _ => "waiting",
            },
            elapsed: self.now - it.since.max(it.began),
            awaits: it
                .awaits
                .as_ref()
                .filter(|_| it.stage != Stage::Running)
                .map(|it| it.0.clone()),
        };
        Progress {
            done: count(|it| it.stage == Stage::Done),
            total: count(|it| !matches!(it.stage, Stage::Skipped | Stage::Deleted)),
            time_left,
            awaits: self.held.as_ref().map(|(hold, _)| hold.clone()),
            nodes: flying().map(row).collect(),
        }
    }

    pub fn close(mut self) -> Outcome {
        if self.has_pending()
            && let Some(message) = self.halt.take()
        {
            self.findings.push(Finding::new(ids::ROLL_STOPPED, Severity::Error, message));
        }
        let taken = std::mem::take(&mut self.taken);
        self.members.sort_by_cached_key(|member| {
            let position = taken.iter().position(|it| *it == member.place);
            (position.unwrap_or(usize::MAX), member.group.clone())
        });
        let outcome = |it: Member| NodeOutcome {
            name: it.name().clone(),
            replacement: it.record.replaces.as_ref().map(|_| it.node.clone()),
            stage: it.stage,
            is_cordoned: it.is_cordoned_again
                || it.observed(&self.cache).is_some_and(|node| node.is_cordoned),
            needs_command: it.record.phase != Phase::Waiting
                && it.doubt != Some(Doubt::ConnectionLost),
            moved: it.moved,
            longest_wait: it.longest_wait,
        };
        Outcome {
            nodes: self.members.into_iter().map(outcome).collect(),
            findings: self.findings,
            is_interrupted: self.interrupted.is_some(),
            has_last_check: self.has_last_check,
        }
    }
}
