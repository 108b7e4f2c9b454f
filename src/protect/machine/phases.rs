//! The phases of a run, and what leads from one to the next.

use std::time::Duration;

use super::nodes::NodeState;
use super::workload::Workload;
use super::{Action, Machine, Recovery, Task, nodes_with_detached_pod};
use crate::k8s::{ObjectRef, duration};
use crate::protect::events::Event;
use crate::protect::ids;
use crate::report::{Finding, Severity};

/// How long a starting run goes on without any answer that brings its protection nearer.
const PLACING_TIMEOUT: Duration = Duration::from_secs(120);
/// At the end, a replacement that has no node or has failed is awaited for only this long.
const STUCK_REPLACEMENT_WAIT: Duration = Duration::from_secs(10);
/// At the end, the eviction of a pod whose replacement is ready is awaited for only this long.
const EVICTION_WAIT: Duration = Duration::from_secs(20);

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    /// The watches have not all listed their kinds.
    Listing,
    /// The first assessment is awaited.
    Assessing,
    /// The first PDBs are being created.
    Placing,
    Protecting,
    /// The run is to end, and the PDBs stay until the moves that are under way are done.
    Finishing,
    /// The surges are being rolled back, and the last writes answered.
    Stopping,
    CleaningUp,
    /// The PDBs are gone, and workloads are getting their ready pods back.
    Recovering,
    Over,
}

impl Machine {
    pub(super) fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.phase_since = self.now;
    }

    pub(super) fn stop(&mut self, recovery: Recovery) {
        if recovery == Recovery::Skipped {
            self.recovery = recovery;
        }
        if self.phase == Phase::Protecting {
            self.enter(Phase::Finishing);
        } else if self.phase < Phase::Protecting {
            self.stop_surges();
        }
    }

    fn stop_surges(&mut self) {
        self.enter(Phase::Stopping);
        self.actions.push(Action::StopSurges);
    }

    fn may_stop_surges(&self) -> bool {
        let awaits_watch = self.recovery == Recovery::Awaited && self.pod_watch.is_in_doubt();
        !awaits_watch && self.moving_workloads().next().is_none()
    }

    pub(super) fn advance_phase(&mut self) {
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
            Phase::Finishing if self.may_stop_surges() => self.stop_surges(),
            Phase::Stopping if !self.nodes.is_any_busy() && !self.pdbs.has_writes_in_flight() => {
                self.start_clean_up();
            }
            Phase::Recovering if self.recovering_workloads().next().is_none() => {
                self.enter(Phase::Over)
            }
            _ => {}
        }
    }

    fn start_protecting(&mut self) {
        self.enter(Phase::Protecting);
        self.was_placed = true;
        let has_pdb = |(key, workload): &(&ObjectRef, &Workload)| {
            let namespace = key.namespace.as_deref().unwrap_or_default();
            workload.wanted_pdb().is_some()
                && self.store.pdb(namespace, &workload.pdb_name).is_some()
        };
        let temporary_pdbs = self.workloads.iter().filter(has_pdb).count();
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

    /// The workloads for which a run that is to end keeps its PDBs and its surges. Without them, the
    /// other drainer would take their last pods at its next try.
    pub(super) fn moving_workloads(&self) -> impl Iterator<Item = &ObjectRef> {
        let may_await_eviction = self.now - self.phase_since < EVICTION_WAIT;
        let is_moving = move |workload: &Workload| {
            // A rollback would delete the ready replacement, on whose strength the PDB has just let
            // the other drainer evict the old pod. So even Ctrl-C waits for that eviction.
            (may_await_eviction && workload.counts.has_replaced_pod_to_move())
                || (workload.is_moving() && self.awaits_replacement_of(workload))
        };
        self.workloads.iter().filter(move |(_, workload)| is_moving(workload)).map(|(key, _)| key)
    }

    /// The workloads for whose replacements a run that has removed its PDBs still waits.
    pub(super) fn recovering_workloads(&self) -> impl Iterator<Item = &ObjectRef> {
        let is_awaited =
            |workload: &Workload| workload.is_recovering() && self.awaits_replacement_of(workload);
        self.workloads.iter().filter(move |(_, workload)| is_awaited(workload)).map(|(key, _)| key)
    }

    fn awaits_replacement_of(&self, workload: &Workload) -> bool {
        let waited = self.now - self.phase_since;
        self.recovery == Recovery::Awaited
            && waited < self.settings.ready_timeout
            && (waited < STUCK_REPLACEMENT_WAIT || !workload.is_stuck())
    }

    fn server_trouble(&self) -> Option<&str> {
        self.watch_errors.values().chain(&self.request_error).next().map(String::as_str)
    }
}
