//! The time limits of a run, and the failure of a node that reaches one.

use std::time::Duration;

use rustc_hash::FxHashSet;
use tokio::time::Instant;

use super::Executor;
use crate::drain::execute::cache::StaleWatch;
use crate::drain::execute::evictions::{EvictionState, PodEviction};
use crate::drain::execute::nodes::Stage;
use crate::drain::execute::watches::Watch;
use crate::drain::execute::{LONGEST_OUTAGE, SERVER_WARM_UP};
use crate::drain::operators;
use crate::drain::options::{Completion, WAIT_FLAG};
use crate::drain::policy::WaitReason;
use crate::drain::snapshot::{Controller, WorkloadRef};
use crate::k8s::duration;

/// Once a wait for replacements has lasted this long, the run watches the workload and its Events, to
/// learn whether the replacements are still wanted and why they do not come.
const LONG_WAIT: Duration = Duration::from_secs(2);

/// Why a node's drain stops, and what the user can do about that.
struct StopReason {
    message: String,
    hint: Option<String>,
}

impl Executor<'_, '_> {
    /// Stops a node that has been draining `since` then if its time is up, or if the server or its
    /// kubelet has been out of reach for too long. These limits hold even while the watches are stale.
    pub(super) fn stop_if_out_of_time(&mut self, node: usize, since: Instant) {
        let reason = self
            .exceeded_timeout(since)
            .or_else(|| self.lasting_outage())
            .or_else(|| self.lasting_kubelet_silence(node));
        if let Some(StopReason { message, hint }) = reason {
            self.stop_node(node, message, hint);
        }
    }

    /// A best-effort drain with no `--timeout` is bounded by `--ready-timeout`.
    fn exceeded_timeout(&self, since: Instant) -> Option<StopReason> {
        let options = self.planner.options;
        let (limit, flag) = match options.timeout {
            Some(timeout) => (timeout, "--timeout"),
            None if self.is_best_effort() => (options.ready_timeout, "--ready-timeout"),
            None => return None,
        };
        if self.now.instant - since < limit {
            return None;
        }
        let mut message = format!("It was not drained within {}.", duration::format(limit));
        if let Some(StaleWatch { cause: Some(cause), .. }) = self.run.cache.stale() {
            message += &format!(" Its pods could not be read: {cause}");
        }
        Some(StopReason { message, hint: Some(format!("To wait longer, raise {flag}.")) })
    }

    fn lasting_outage(&self) -> Option<StopReason> {
        let stale = self.run.cache.stale()?;
        let cause = stale.cause.as_ref()?;
        let limit = if cause.is_transient() { LONGEST_OUTAGE } else { SERVER_WARM_UP };
        if self.now.instant - stale.since < limit {
            return None;
        }
        let message = format!("Its pods can no longer be read: {cause}");
        Some(StopReason { message, hint: cause.hint() })
    }

    /// A plain drain waits for a silent kubelet as kubectl does. In a roll, other nodes wait behind
    /// this one, so `--ready-timeout` bounds the wait.
    fn lasting_kubelet_silence(&self, node: usize) -> Option<StopReason> {
        let silent_since = self.run.nodes[node].silent_since?;
        let limit = self.planner.options.ready_timeout;
        if !self.run.nodes.is_shared() || self.now.instant - silent_since < limit {
            return None;
        }
        let limit = duration::format(limit);
        Some(StopReason {
            message: format!("Its kubelet has not reported for {limit} (--ready-timeout)."),
            hint: Some("Repair the node, or leave it out of the pool.".into()),
        })
    }

    /// Times each workload's wait for its next ready pod, and returns the workloads whose wait has
    /// reached `--ready-timeout`.
    pub(super) fn time_replacement_waits(&mut self) -> Vec<WorkloadRef> {
        let now = self.now.instant;
        let limit = self.planner.options.ready_timeout;
        let lacking = self.workloads_lacking_replacements();
        let mut overdue = Vec::new();
        for workload in self.draining_workloads() {
            let ready = if lacking.contains(&workload) && !self.awaits_old_pod(&workload) {
                Some(self.view().counts(&workload).ready)
            } else {
                None
            };
            self.run.recovery.time_wait(&workload, ready, now);
            let recovery = self.run.recovery.get(&workload);
            let Some(waited) = recovery.and_then(|recovery| recovery.waited(now)) else { continue };
            if waited >= LONG_WAIT.min(limit / 2) {
                self.watch_workload(&workload);
                self.watch(Watch::WarningEvents(workload.namespace.clone()));
            }
            if waited >= limit {
                overdue.push(workload);
            }
        }
        overdue
    }

    fn workloads_lacking_replacements(&self) -> FxHashSet<WorkloadRef> {
        let view = self.view();
        let mut lacking = FxHashSet::default();
        for (node, _) in view.nodes.draining() {
            for workload in view.workloads_of(node) {
                if !lacking.contains(workload) && view.lacks_replacement(node, workload) {
                    lacking.insert(workload.clone());
                }
            }
        }
        lacking
    }

    /// Whether the workload is a StatefulSet with an evicted pod that is still stopping. The
    /// replacement is created only once that pod is gone, which kubectl too awaits without limit.
    fn awaits_old_pod(&self, workload: &WorkloadRef) -> bool {
        let mut pods = self.run.evictions.of_workload(workload);
        workload.is(Controller::StatefulSet)
            && pods.any(|eviction| eviction.state == EvictionState::Evicted)
    }

    /// Fails the node if its wait for a replacement, for a pod to finish, or for an operator has
    /// reached `--ready-timeout`.
    pub(super) fn fail_if_wait_is_overdue(&mut self, node: usize, overdue: &[WorkloadRef]) {
        let Stage::Draining { since } = self.run.nodes[node].stage else { return };
        let now = self.now.instant;
        let limit = self.planner.options.ready_timeout;
        let pods = self.run.evictions.on_node(node);
        let held_by_operators = pods.filter(|eviction| self.awaits_operator(eviction)).count();
        let operator_wait = self.run.nodes.time_operator_wait(node, held_by_operators, now);

        if overdue.iter().any(|workload| self.view().lacks_replacement(node, workload)) {
            self.fail_node(node);
        } else if now - since >= limit && self.has_bounded_wait_for_completion(node) {
            let message = format!("Its pods did not finish within {}.", duration::format(limit));
            let hint =
                format!("Raise --ready-timeout, or pass {WAIT_FLAG}, which it does not bound.");
            self.stop_node(node, message, Some(hint));
        } else if held_by_operators > 0 && operator_wait >= limit {
            let message =
                format!("An operator did not release its pod within {}.", duration::format(limit));
            let hint = "Read the operator's log. To wait longer, raise --ready-timeout.";
            self.stop_node(node, message, Some(hint.into()));
        }
    }

    /// Whether the node waits for a pod to finish, without `--wait-for-completion` to lift the limit.
    fn has_bounded_wait_for_completion(&self, node: usize) -> bool {
        self.planner.options.completion == Completion::Marked
            && self.run.evictions.on_node(node).any(|eviction| {
                eviction.state == EvictionState::Queued
                    && eviction.wait == Some(WaitReason::Completion)
                    && !self.is_reading_job_of(&eviction.pod)
            })
    }

    /// Whether a PDB holds the pod, and the pod's operator should soon release it.
    fn awaits_operator(&self, eviction: &PodEviction) -> bool {
        let is_held_by_pdb = match eviction.wait {
            Some(reason) => reason == WaitReason::Pdb,
            None => eviction.refusal.is_some(),
        };
        is_held_by_pdb
            && eviction.gate.is_some()
            && !eviction.is_evicted()
            && !eviction.is_over()
            && operators::releases_promptly(&eviction.pod, self.planner.cluster)
    }
}
