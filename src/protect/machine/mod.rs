//! The decisions of a run: which temporary PDBs exist, which pods are surged, and when the run is over.
//! Nothing here does I/O or reads a clock.

mod messages;
mod nodes;
mod pod_counts;
mod progress;
mod store;
mod temporary_pdbs;
#[cfg(test)]
mod tests;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::cluster::WORKLOAD_KIND_COUNT;
use super::events::Event;
use super::ids;
use super::record::RunRecord;
use crate::cluster::WatchEvent;
use crate::drain;
use crate::drain::protection::Assessment;
use crate::k8s::{Kind, ObjectRef, Str, duration};
use crate::report::{FailurePolicy, Finding, Severity};
pub(crate) use messages::{
    Action, Change, Input, NodeOutcome, Outcome, Recovery, SurgeRequest, Task, WorkloadOutcome,
};
use nodes::{NodeState, Nodes};
use pod_counts::PodCounts;
use store::{Store, Touched};
use temporary_pdbs::TemporaryPdbs;
use workload::Workload;

/// One for each of nodes, pods, PDBs and Jobs, and one for each kind of workload.
const WATCHES: usize = 4 + WORKLOAD_KIND_COUNT;
/// How long a starting run goes on without any answer that brings its protection nearer.
const PLACING_TIMEOUT: Duration = Duration::from_secs(120);
/// The shortest pause between two assessments.
const ASSESSMENT_PAUSE: Duration = Duration::from_millis(200);
const AFTER_FAILED_ASSESSMENT: Duration = Duration::from_secs(3);
/// At the end, a replacement that has no node or has failed is awaited for only this long.
const STUCK_REPLACEMENT_WAIT: Duration = Duration::from_secs(10);

/// What the machine needs to know of the run.
pub(crate) struct Settings {
    pub record: RunRecord,
    pub ready_timeout: Duration,
    pub policy: FailurePolicy,
}

/// The state of one run.
pub(crate) struct Machine {
    settings: Settings,
    phase: Phase,
    /// When the phase began, or while the PDBs are being placed, when the last write succeeded.
    phase_since: Instant,
    recovery: Recovery,
    was_placed: bool,
    now: Instant,
    /// The kinds whose watch has listed them.
    listed_kinds: BTreeSet<Str>,
    /// By kind, why its watch is failing.
    watch_errors: BTreeMap<Str, String>,
    store: Store,
    nodes: Nodes,
    workloads: BTreeMap<ObjectRef, Workload>,
    pdbs: TemporaryPdbs,
    assessing: Assessing,
    /// The last failure of an assessment or of a write, until one succeeds.
    request_error: Option<String>,
    /// How many PDBs the clean-up deletes.
    removed_pdbs: usize,
    findings: Vec<Finding>,
    actions: Vec<Action>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    /// The watches have not all listed their kinds.
    Listing,
    /// The first assessment is awaited.
    Assessing,
    /// The first PDBs are being created.
    Placing,
    Protecting,
    /// The surges are being rolled back, and the last writes answered.
    Stopping,
    CleaningUp,
    /// The PDBs are gone, and workloads are getting their ready pods back.
    Recovering,
    Over,
}

/// One assessment runs at a time.
enum Assessing {
    NotBefore(Instant),
    Running { workloads: BTreeSet<ObjectRef>, since: Instant },
}

impl Machine {
    pub(crate) fn new(settings: Settings, now: Instant) -> Self {
        Self {
            nodes: Nodes::new(settings.record.left_alone.clone()),
            pdbs: TemporaryPdbs::new(settings.record.clone()),
            settings,
            phase: Phase::Listing,
            phase_since: now,
            recovery: Recovery::Awaited,
            was_placed: false,
            now,
            listed_kinds: BTreeSet::new(),
            watch_errors: BTreeMap::new(),
            store: Store::default(),
            workloads: BTreeMap::new(),
            assessing: Assessing::NotBefore(now),
            request_error: None,
            removed_pdbs: 0,
            findings: Vec::new(),
            actions: Vec::new(),
        }
    }

    /// Takes in what has happened since the last step, and returns what to do.
    pub(crate) fn step(&mut self, inputs: Vec<Input>, now: Instant) -> Vec<Action> {
        self.now = now;
        for input in inputs {
            self.take_in(input);
        }
        if self.phase == Phase::Listing && self.listed_kinds.len() == WATCHES {
            self.pdbs.inherit(&self.store);
            self.enter(Phase::Assessing);
        }
        for workload in self.workloads.values_mut() {
            let events = workload.pass_time(self.settings.ready_timeout, now);
            self.actions.extend(events.into_iter().map(Action::Tell));
        }
        if (Phase::Assessing..=Phase::Protecting).contains(&self.phase) {
            self.start_surges();
            self.start_rollbacks();
            self.start_assessment();
        }
        if (Phase::Placing..=Phase::Protecting).contains(&self.phase) {
            for write in self.pdbs.next_writes(&self.workloads, &self.store, now) {
                self.actions.push(Action::Run(Task::Write(write)));
            }
        }
        self.advance_phase();
        std::mem::take(&mut self.actions)
    }

    pub(crate) fn is_over(&self) -> bool {
        self.phase == Phase::Over
    }

    pub(crate) fn outcome(mut self) -> Outcome {
        for workload in self.workloads.values_mut() {
            workload.confirm_dip();
            self.findings.extend(workload.findings());
        }
        let mut workloads: Vec<_> = self.workloads.values().filter_map(Workload::outcome).collect();
        workloads.sort_by_cached_key(|workload| workload.assessment.object.key());
        Outcome {
            workloads,
            nodes: self.nodes.outcomes(),
            findings: self.findings,
            was_placed: self.was_placed,
        }
    }

    fn tell(&mut self, event: Event) {
        self.actions.push(Action::Tell(event));
    }

    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.phase_since = self.now;
    }

    fn take_in(&mut self, input: Input) {
        match input {
            Input::Change(change) => self.on_change(change),
            Input::Assessed(result) => self.on_assessments(result),
            Input::Written { object, result } => {
                self.request_error = result.as_ref().err().map(ToString::to_string);
                if result.is_ok() && self.phase == Phase::Placing {
                    self.phase_since = self.now;
                }
                if let Some(refusal) = self.pdbs.on_reply(&object, result, self.now) {
                    self.on_refusal(object, &refusal);
                }
            }
            Input::SurgeEnded { node, findings } => self.on_surge_end(&node, findings),
            Input::RolledBack(node) => self.nodes.end_rollback(&node),
            Input::CleanedUp(findings) => {
                if findings.is_empty() && self.removed_pdbs > 0 {
                    self.tell(Event::Removed { temporary_pdbs: self.removed_pdbs });
                }
                self.findings.extend(findings);
                self.enter(Phase::Recovering);
            }
            Input::End(recovery) => self.stop(recovery),
        }
    }

    fn on_change(&mut self, change: Change) {
        let touched = match change {
            Change::Nodes(event) => {
                self.note_watch(&Kind::NODE.name, &event);
                let mut changed_nodes = BTreeSet::new();
                for transition in self.nodes.apply(event) {
                    changed_nodes.insert(transition.node);
                    self.actions.extend(transition.event.map(Action::Tell));
                }
                if changed_nodes.is_empty() {
                    return;
                }
                self.store.workloads_with(&|pod| changed_nodes.contains(&pod.node))
            }
            Change::Pods(event) => {
                self.note_watch(&Kind::POD.name, &event);
                self.store.apply_pods(event)
            }
            Change::Pdbs(event) => {
                self.note_watch(&Kind::PDB.name, &event);
                self.store.apply_pdbs(event)
            }
            Change::Scales(kind, event) => {
                self.note_watch(&kind, &event);
                self.store.apply_scales(&kind, event)
            }
            Change::Jobs(event) => {
                self.note_watch(&Kind::JOB.name, &event);
                return self.pdbs.apply_jobs(event, self.now);
            }
        };
        self.recount(touched);
    }

    fn note_watch<T>(&mut self, kind: &Str, event: &WatchEvent<T>) {
        match event {
            WatchEvent::Replaced(_) => {
                self.listed_kinds.insert(kind.clone());
                self.watch_errors.remove(kind);
            }
            WatchEvent::Stale(error) => {
                self.watch_errors.insert(kind.clone(), error.to_string());
            }
            WatchEvent::Applied(_) | WatchEvent::Deleted(_) => {}
        }
    }

    /// A workload is followed from when it first has a replica on a watched node.
    fn recount(&mut self, touched: Touched) {
        for key in touched {
            let counts = PodCounts::of(&key, &self.store, &self.nodes);
            if !counts.watched_nodes.is_empty() || self.workloads.contains_key(&key) {
                let workload = self.workloads.entry(key).or_insert_with_key(Workload::new);
                workload.observe(counts, self.now);
            }
        }
    }

    fn start_assessment(&mut self) {
        if !matches!(self.assessing, Assessing::NotBefore(time) if time <= self.now) {
            return;
        }
        let mut workloads = BTreeSet::new();
        let mut nodes = BTreeSet::new();
        for (key, workload) in &mut self.workloads {
            if workload.assess_at.take_if(|time| *time <= self.now).is_some() {
                workloads.insert(key.clone());
                nodes.extend(workload.counts.watched_nodes.iter().cloned());
            }
        }
        if !nodes.is_empty() {
            self.assessing = Assessing::Running { workloads, since: self.now };
            self.actions.push(Action::Run(Task::Assess(nodes.into_iter().collect())));
        } else if self.phase == Phase::Assessing {
            self.enter(Phase::Placing);
        }
    }

    fn on_assessments(&mut self, result: Result<Vec<Assessment>, String>) {
        let idle = Assessing::NotBefore(self.now + AFTER_FAILED_ASSESSMENT);
        let Assessing::Running { workloads: asked, since } =
            std::mem::replace(&mut self.assessing, idle)
        else {
            return;
        };
        self.request_error = result.as_ref().err().cloned();
        let Ok(assessments) = result else {
            for key in &asked {
                if let Some(workload) = self.workloads.get_mut(key) {
                    workload.assess_at = Some(self.now);
                }
            }
            return;
        };
        // Assessments take at most a quarter of the time, however large and busy the cluster.
        let pause = (3 * (self.now - since)).clamp(ASSESSMENT_PAUSE, AFTER_FAILED_ASSESSMENT);
        self.assessing = Assessing::NotBefore(self.now + pause);

        // Any other workload on those nodes has been seen on only some of its own.
        for assessment in assessments.into_iter().filter(|new| asked.contains(&new.key)) {
            let namespace = assessment.key.namespace.clone().unwrap_or_default();
            let Some(workload) = self.workloads.get_mut(&assessment.key) else { continue };
            workload.assess(assessment, self.now);
            if self.phase == Phase::Assessing {
                let inherited = self.store.pdb(&namespace, &workload.pdb_name);
                if let Some(min_ready) = inherited.and_then(|pdb| pdb.min_available) {
                    workload.resume_pacing(min_ready, self.now);
                }
                workload.take_coverage_as_told();
            }
        }
        if self.phase == Phase::Assessing {
            self.enter(Phase::Placing);
        }
    }

    fn start_surges(&mut self) {
        let mut by_node: BTreeMap<&Str, BTreeSet<Str>> = BTreeMap::new();
        for workload in self.workloads.values().filter(|workload| workload.needs_surge()) {
            for (node, pods) in &workload.counts.pods_to_move {
                by_node.entry(node).or_default().extend(pods.iter().cloned());
            }
        }
        for (node, pods) in by_node {
            self.actions.extend(self.nodes.start_surge(node, pods, self.now).map(Action::Surge));
        }
    }

    fn start_rollbacks(&mut self) {
        let surging = nodes_with_detached_pod(&self.workloads);
        for node in self.nodes.start_rollbacks(&surging, self.now) {
            self.actions.push(Action::Run(Task::RollBack(node)));
        }
    }

    /// A surge that was cut short by an uncordon, or by the node's deletion, is no failure.
    fn on_surge_end(&mut self, node: &Str, findings: Vec<Finding>) {
        self.nodes.end_surge(node, self.now);
        if self.nodes.state(node) != NodeState::Draining {
            return;
        }
        for workload in self.workloads.values_mut() {
            if workload.counts.pods_to_move.contains_key(node) {
                workload.assess_at = Some(self.now);
            }
        }
        for finding in findings {
            let workload = finding.object.as_ref().and_then(|key| self.workloads.get_mut(key));
            match workload {
                Some(workload) if finding.id == drain::ids::REPLACEMENT_NOT_READY => {
                    self.actions.extend(workload.note_failure(finding).map(Action::Tell));
                }
                // The surge is tried again, so any other failure is only a warning.
                _ if self.phase < Phase::Stopping => {
                    self.tell(Event::Problem(Box::new(Finding {
                        severity: Severity::Warning,
                        ..finding
                    })));
                }
                _ => {}
            }
        }
    }

    /// Before the command has started, a refusal keeps it from starting.
    fn on_refusal(&mut self, object: ObjectRef, refusal: &str) {
        let severity = if self.was_placed { Severity::Warning } else { Severity::Error };
        let message = format!("The server refuses it, so a workload is not protected: {refusal}");
        let mut finding = Finding::new(ids::PROTECTION_REFUSED, severity, message).on(object);
        if self.settings.policy.fails(&finding) && !self.was_placed {
            let go_on = crate::report::Command::allow(&[ids::PROTECTION_REFUSED], None);
            finding = finding.hint("To go on without it:").command(go_on);
            self.stop(Recovery::Skipped);
        } else {
            self.tell(Event::Problem(Box::new(finding.clone())));
        }
        self.findings.push(finding);
    }

    fn stop(&mut self, recovery: Recovery) {
        if recovery == Recovery::Skipped {
            self.recovery = recovery;
        }
        if self.phase < Phase::Stopping {
            self.enter(Phase::Stopping);
            self.actions.push(Action::StopSurges);
        }
    }

    fn advance_phase(&mut self) {
        let elapsed = self.now - self.phase_since;
        match self.phase {
            Phase::Placing if self.pdbs.is_in_place() => self.start_protecting(),
            Phase::Listing | Phase::Assessing | Phase::Placing if elapsed >= PLACING_TIMEOUT => {
                let message = format!(
                    "The temporary PDBs were not in place after {}: {}",
                    duration::format(PLACING_TIMEOUT),
                    self.server_trouble().unwrap_or("the watches do not show them")
                );
                self.findings.push(Finding::new(ids::PROTECTION_REFUSED, Severity::Error, message));
                self.stop(Recovery::Skipped);
            }
            Phase::Stopping if !self.nodes.is_any_busy() && !self.pdbs.has_writes_in_flight() => {
                self.start_clean_up();
            }
            Phase::Recovering if self.awaited_workloads().next().is_none() => {
                self.enter(Phase::Over)
            }
            _ => {}
        }
    }

    fn start_protecting(&mut self) {
        self.enter(Phase::Protecting);
        self.was_placed = true;
        let with_pdb = self.workloads.values().filter(|workload| workload.wanted_pdb().is_some());
        let temporary_pdbs = with_pdb.count();
        self.tell(Event::Protecting { workloads: self.count_protected(), temporary_pdbs });
        self.actions.push(Action::StartCommand);
    }

    /// A detached pod on a node that this run has not surged belongs to a drain of our own.
    fn start_clean_up(&mut self) {
        self.enter(Phase::CleaningUp);
        let mut nodes = nodes_with_detached_pod(&self.workloads);
        nodes.retain(|node| {
            self.nodes.was_surged(node) || self.nodes.state(node) == NodeState::InService
        });
        let nodes = nodes.into_iter().cloned().collect();
        let deletions = self.pdbs.final_deletions(&self.store);
        self.removed_pdbs = deletions.iter().filter(|deletion| deletion.is_of_pdb()).count();
        self.actions.push(Action::Run(Task::CleanUp { nodes, deletions }));
    }

    /// The workloads for whose replacements a run that has removed its PDBs still waits.
    fn awaited_workloads(&self) -> impl Iterator<Item = &ObjectRef> {
        let waited = self.now - self.phase_since;
        let may_wait = self.recovery == Recovery::Awaited && waited < self.settings.ready_timeout;
        let is_awaited = move |workload: &Workload| {
            may_wait
                && workload.is_recovering()
                && (waited < STUCK_REPLACEMENT_WAIT || !workload.is_stuck())
        };
        self.workloads.iter().filter(move |(_, workload)| is_awaited(workload)).map(|(key, _)| key)
    }

    fn count_protected(&self) -> usize {
        self.workloads.values().filter(|workload| workload.min_ready() > 0).count()
    }

    fn server_trouble(&self) -> Option<&str> {
        self.watch_errors.values().chain(&self.request_error).next().map(String::as_str)
    }
}

fn nodes_with_detached_pod(workloads: &BTreeMap<ObjectRef, Workload>) -> BTreeSet<&Str> {
    workloads.values().flat_map(|workload| &workload.counts.surging_nodes).collect()
}
