//! The decisions of a run: which temporary PDBs exist, which pods are surged, and when the run is over.
//! Nothing here does I/O or reads a clock.

mod assessing;
mod messages;
mod nodes;
mod outages;
mod phases;
mod pod_counts;
mod pod_watch;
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
use super::objects::Pod;
use super::record::RunRecord;
use crate::cluster::WatchEvent;
use crate::drain;
use crate::k8s::{Kind, ObjectRef, Str};
use crate::report::{Command, FailurePolicy, Finding, Severity};
use assessing::Assessing;
pub(crate) use messages::{
    Action, Change, Input, NodeOutcome, Outcome, Recovery, SurgeRequest, Task, WorkloadOutcome,
};
use nodes::{NodeState, Nodes};
use phases::Phase;
use pod_counts::PodCounts;
use pod_watch::PodWatch;
use store::{Store, Touched};
use temporary_pdbs::TemporaryPdbs;
use workload::Workload;

/// One for each of nodes, pods, PDBs and Jobs, and one for each kind of workload.
const WATCHES: usize = 4 + WORKLOAD_KIND_COUNT;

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
    pod_watch: PodWatch,
    /// The protected workloads that may have been down while the pods were not watched.
    unobserved: BTreeSet<ObjectRef>,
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
            pod_watch: PodWatch::default(),
            unobserved: BTreeSet::new(),
            store: Store::default(),
            workloads: BTreeMap::new(),
            assessing: Assessing::not_before(now),
            request_error: None,
            removed_pdbs: 0,
            findings: Vec::new(),
            actions: Vec::new(),
        }
    }

    /// Takes in what has happened since the last step, and returns what to do.
    pub(crate) fn step(&mut self, inputs: Vec<Input>, now: Instant) -> Vec<Action> {
        self.pod_watch.pass_time(self.now, now);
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
        if (Phase::Assessing..=Phase::Finishing).contains(&self.phase) {
            self.start_surges();
            self.start_rollbacks();
            self.start_assessment();
        }
        if (Phase::Placing..=Phase::Finishing).contains(&self.phase) {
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
        self.note_unobserved(&[]);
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
            unobserved: self.unobserved,
            was_placed: self.was_placed,
        }
    }

    fn tell(&mut self, event: Event) {
        self.actions.push(Action::Tell(event));
    }

    fn take_in(&mut self, input: Input) {
        match input {
            Input::Change(change) => self.on_change(change),
            Input::Assessed(result) => self.on_assessments(result),
            Input::Written { object, result } => {
                self.request_error = result.as_ref().err().map(ToString::to_string);
                // A write is repeated for ever where something keeps changing its object back.
                let is_progress = result.is_ok() && !self.pdbs.is_repeated(&object);
                if is_progress && self.phase == Phase::Placing {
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
            Change::NodeClaims(event) => {
                let changed_nodes = self.nodes.apply_claims(event);
                if changed_nodes.is_empty() {
                    return;
                }
                self.store.workloads_with(&|pod| changed_nodes.contains(&pod.node))
            }
            Change::Pods(event) => {
                self.note_watch(&Kind::POD.name, &event);
                if let WatchEvent::Replaced(pods) = &event {
                    self.note_unobserved(pods);
                }
                self.pod_watch.observe(&event, self.now);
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

    /// After a gap in the watch, only a pod that was ready before and is `listed` as ready now is taken
    /// to have served all along.
    fn note_unobserved(&mut self, listed: &[Pod]) {
        if !self.pod_watch.has_long_gap(self.now) {
            return;
        }
        let ready_now: BTreeSet<&Str> =
            listed.iter().filter(|pod| pod.is_ready).map(|pod| &pod.uid).collect();
        let has_served = |pod: &&Pod| pod.is_ready && ready_now.contains(&pod.uid);
        for (key, workload) in &self.workloads {
            if self.store.pods_of(key).filter(has_served).count() < workload.min_ready() {
                self.unobserved.insert(key.clone());
            }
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

    fn start_surges(&mut self) {
        let mut by_node: BTreeMap<&Str, BTreeSet<Str>> = BTreeMap::new();
        for workload in self.workloads.values().filter(|workload| workload.needs_surge()) {
            for (node, pods) in &workload.counts.pods_to_move {
                by_node.entry(node).or_default().extend(pods.iter().cloned());
            }
        }
        for (node, pods) in by_node {
            if let Some(request) = self.nodes.start_surge(node, pods, self.now) {
                self.actions.push(Action::Surge(request));
                self.assessing.delay_for_surge(self.now);
            }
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
            let go_on = Command::allow(&[ids::PROTECTION_REFUSED], None);
            finding = finding.hint("To go on without it:").command(go_on);
            self.stop(Recovery::Skipped);
        } else {
            self.tell(Event::Problem(Box::new(finding.clone())));
        }
        self.findings.push(finding);
    }

    fn count_protected(&self) -> usize {
        self.workloads.values().filter(|workload| workload.min_ready() > 0).count()
    }
}

fn nodes_with_detached_pod(workloads: &BTreeMap<ObjectRef, Workload>) -> BTreeSet<&Str> {
    workloads.values().flat_map(|workload| &workload.counts.surging_nodes).collect()
}
