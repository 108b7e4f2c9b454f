//! How many ready pods each workload must get back, and how long it has been short of them.
//!
//! A surge starts a pod's replacement before the pod is evicted.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::time::Instant;

use crate::drain::plan::WorkloadPlan;
use crate::drain::policy::{Guards, SurgeRule};
use crate::drain::snapshot::record::Awaited;
use crate::drain::snapshot::{Workload, WorkloadRef};

/// What the run remembers of each workload whose pods it moves.
#[derive(Default)]
pub(crate) struct Recovery(FxHashMap<WorkloadRef, WorkloadRecovery>);

/// The size that one workload must get back to, and the rules by which it moves.
#[derive(Clone, Debug, Default)]
pub(crate) struct WorkloadRecovery {
    /// The workload's ready replicas before the drain, or the most seen since.
    pub peak: usize,
    /// `spec.replicas`, where that is known.
    pub desired: Option<usize>,
    /// `spec.minReadySeconds`.
    pub min_ready_time: Duration,
    /// How many pods must be ready for the workload to work at all, or 0.
    pub quorum: usize,
    pub surge: SurgeRule,
    /// Whether the replacements may find no room, so that the workload moves one replica at a time.
    pub one_at_a_time: bool,
    /// The workload has been seen at its goal since the last of its pods was evicted.
    pub has_reached_goal: bool,
    /// The workload's ready replicas before their evictions.
    baseline: usize,
    /// How many pods of the `baseline` the plan found no replacement for.
    unreplaced: usize,
    wait: Option<ReplacementWait>,
}

/// A wait for replacements, which starts anew with each one that becomes ready.
#[derive(Clone, Copy, Debug)]
struct ReplacementWait {
    since: Instant,
    /// How many pods were ready at that time.
    ready: usize,
}

impl WorkloadRecovery {
    fn new(workload: Option<&Workload>) -> Self {
        let Some(workload) = workload else { return Self::default() };
        Self {
            desired: Some(if workload.deleting { 0 } else { workload.replicas as usize }),
            min_ready_time: Duration::from_secs(workload.min_ready_seconds.into()),
            ..Self::default()
        }
    }

    /// How many pods must be ready, now that `lost` ready pods have gone that nothing replaces.
    pub(crate) fn goal(&self, lost: usize) -> usize {
        let still_wanted = self.baseline.min(self.desired.unwrap_or(usize::MAX));
        still_wanted.saturating_sub(lost)
    }

    /// How long the drain has been waiting for the next ready pod, if it is waiting.
    pub(crate) fn waited(&self, now: Instant) -> Option<Duration> {
        self.wait.map(|wait| now - wait.since)
    }
}

impl Recovery {
    /// How many workloads the run follows.
    pub(crate) fn workload_count(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn get(&self, workload: &WorkloadRef) -> Option<&WorkloadRecovery> {
        self.0.get(workload)
    }

    /// Takes in a workload of a plan. If the run is moving the workload already, the new plan saw it
    /// short of the pods that have left, so the larger counts are kept.
    pub(crate) fn add_planned(&mut self, plan: &WorkloadPlan<'_>, guards: &Guards) {
        let replicas = plan.replicas(guards);
        let ready = plan.ready_replicas();
        let unreplaced =
            plan.pods.iter().filter(|leaving| leaving.pod.is_ready() && !leaving.is_replaced());
        let mut recovery = WorkloadRecovery {
            peak: ready,
            baseline: ready,
            unreplaced: unreplaced.count(),
            quorum: plan.quorum,
            surge: replicas.surge,
            one_at_a_time: replicas.one_at_a_time,
            ..WorkloadRecovery::new(plan.controller)
        };
        if let Some(earlier) = self.get(&plan.workload_ref) {
            recovery.peak = recovery.peak.max(earlier.peak);
            recovery.baseline = recovery.baseline.max(earlier.baseline);
            recovery.unreplaced += earlier.unreplaced;
            recovery.one_at_a_time |= earlier.one_at_a_time;
            recovery.wait = earlier.wait;
            if recovery.surge == SurgeRule::Never {
                recovery.surge = earlier.surge;
            }
        }
        self.0.insert(plan.workload_ref.clone(), recovery);
    }

    /// Makes sure that there is an entry for a workload that the plan may not have seen.
    pub(crate) fn add_if_unknown(
        &mut self,
        workload_ref: &WorkloadRef,
        workload: Option<&Workload>,
    ) {
        self.0.entry(workload_ref.clone()).or_insert_with(|| WorkloadRecovery::new(workload));
    }

    pub(crate) fn keep_only(&mut self, workloads: &BTreeSet<WorkloadRef>) {
        self.0.retain(|workload, _| workloads.contains(workload));
    }

    /// Lowers the goal for good by a ready pod that nothing replaces, once its node has left the run.
    pub(crate) fn forget_lost_pod(&mut self, workload: &WorkloadRef) {
        let Some(recovery) = self.0.get_mut(workload) else { return };
        recovery.baseline = recovery.baseline.saturating_sub(1);
        recovery.unreplaced = recovery.unreplaced.saturating_sub(1);
    }

    /// Raises the goal by pods that are not ready only because their node is down.
    pub(crate) fn await_unready(&mut self, workload: &WorkloadRef, pods: usize) {
        let Some(recovery) = self.0.get_mut(workload) else { return };
        recovery.baseline += pods;
        recovery.peak += pods;
    }

    /// Takes over what an unfinished drain was waiting for.
    pub(crate) fn resume(&mut self, workload: &WorkloadRef, earlier: &Awaited) {
        let Some(recovery) = self.0.get_mut(workload) else { return };
        // The recorded goal leaves out the unreplaced pods, which count until they are evicted.
        let earlier_baseline = earlier.ready.min(earlier.goal + recovery.unreplaced);
        recovery.baseline = recovery.baseline.max(earlier_baseline);
        recovery.peak = recovery.peak.max(earlier.ready);
    }

    /// What a later run needs in order to [`resume`](Self::resume).
    pub(crate) fn record(&self, workload: &WorkloadRef) -> Option<Awaited> {
        let recovery = self.get(workload)?;
        Some(Awaited {
            kind: workload.kind().into(),
            namespace: workload.namespace.clone(),
            name: workload.name.clone(),
            ready: recovery.peak,
            goal: recovery.baseline.saturating_sub(recovery.unreplaced),
        })
    }

    /// Lets the policy surge the workload if it comes down to one replica.
    pub(crate) fn allow_surge(&mut self, workload: &WorkloadRef) {
        if let Some(recovery) = self.0.get_mut(workload)
            && recovery.surge == SurgeRule::Never
        {
            recovery.surge = SurgeRule::IfSingle;
        }
    }

    pub(crate) fn forbid_surge(&mut self, workload: &WorkloadRef) {
        if let Some(recovery) = self.0.get_mut(workload) {
            recovery.surge = SurgeRule::Never;
        }
    }

    /// Takes in the workload's ready replicas, and its `spec.replicas` if a watch shows that.
    ///
    /// Returns whether such a watch is needed: more ready replicas than the workload wanted mean that
    /// it may have been scaled.
    pub(crate) fn observe(
        &mut self,
        workload: &WorkloadRef,
        ready_replicas: usize,
        watched_desired: Option<usize>,
    ) -> bool {
        let Some(recovery) = self.0.get_mut(workload) else { return false };
        recovery.peak = recovery.peak.max(ready_replicas);
        if watched_desired.is_some() {
            recovery.desired = watched_desired;
            return false;
        }
        let may_be_scaled = recovery.desired.is_some_and(|desired| desired < ready_replicas);
        if may_be_scaled {
            recovery.desired = Some(ready_replicas);
        }
        may_be_scaled
    }

    /// Takes in whether the workload is at its goal, or `None` while a pod of it is still to be evicted.
    pub(crate) fn observe_goal(&mut self, workload: &WorkloadRef, is_at_goal: Option<bool>) {
        let Some(recovery) = self.0.get_mut(workload) else { return };
        match is_at_goal {
            Some(is_at_goal) => recovery.has_reached_goal |= is_at_goal,
            None => recovery.has_reached_goal = false,
        }
    }

    /// Notes that a ready pod is about to go, one of `replicas` that the drain has found ready.
    pub(crate) fn on_removal(&mut self, workload: &WorkloadRef, replicas: usize) {
        let Some(recovery) = self.0.get_mut(workload) else { return };
        // With no `desired` to cap the goal, a rollout's extra pod would be awaited for good.
        if recovery.desired.is_some() || recovery.baseline == 0 {
            recovery.baseline = recovery.baseline.max(replicas);
        }
        recovery.wait = None;
    }

    /// Notes that a pod that is still starting is about to go. Until its replacement appears, nothing
    /// else says that the workload is to have `expected` pods.
    pub(crate) fn on_removal_of_starting(&mut self, workload: &WorkloadRef, expected: usize) {
        if let Some(recovery) = self.0.get_mut(workload) {
            recovery.peak = recovery.peak.max(expected);
        }
    }

    /// Starts, restarts or ends the timer of the wait for replacements. `ready` is the number of ready
    /// pods, or `None` while no node waits for the workload.
    pub(crate) fn time_wait(&mut self, workload: &WorkloadRef, ready: Option<usize>, now: Instant) {
        let Some(recovery) = self.0.get_mut(workload) else { return };
        let Some(ready) = ready else {
            recovery.wait = None;
            return;
        };
        if recovery.wait.is_none_or(|wait| ready > wait.ready) {
            recovery.wait = Some(ReplacementWait { since: now, ready });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::drain::snapshot::{Controller, OwnerKind};

    /// The recovery of a Deployment that wants three replicas.
    fn deployment(ready: usize, unreplaced: usize) -> (Recovery, WorkloadRef) {
        let owner_kind = OwnerKind::BuiltIn(Controller::Deployment);
        let web = WorkloadRef::new(owner_kind, &"shop".into(), "web");
        let recovery = WorkloadRecovery {
            peak: ready,
            baseline: ready,
            unreplaced,
            desired: Some(3),
            ..WorkloadRecovery::default()
        };
        (Recovery([(web.clone(), recovery)].into_iter().collect()), web)
    }

    #[test]
    fn the_goal_follows_losses_and_scaling() {
        let (mut recovery, web) = deployment(3, 1);
        assert_eq!([0, 1].map(|lost| recovery.0[&web].goal(lost)), [3, 2]);
        assert!(recovery.observe(&web, 5, None), "more are ready than it wanted");
        recovery.on_removal(&web, 5);
        assert_eq!(recovery.0[&web].goal(0), 5);
        assert!(!recovery.observe(&web, 4, Some(1)));
        assert_eq!(recovery.0[&web].goal(0), 1);
    }

    #[test]
    fn a_goal_once_reached_counts_until_another_pod_is_to_go() {
        let (mut recovery, web) = deployment(3, 0);
        for (is_at_goal, expected) in
            [(Some(false), false), (Some(true), true), (Some(false), true), (None, false)]
        {
            recovery.observe_goal(&web, is_at_goal);
            assert_eq!(recovery.0[&web].has_reached_goal, expected);
        }
    }

    #[test]
    fn a_rerun_awaits_what_the_first_run_did() {
        let (first, web) = deployment(3, 1);
        let record = first.record(&web).unwrap();
        // The pod with no room is still on the node, or has gone.
        for (ready, unreplaced) in [(2, 1), (1, 0)] {
            let (mut rerun, _) = deployment(ready, unreplaced);
            rerun.resume(&web, &record);
            assert_eq!((rerun.0[&web].goal(unreplaced), rerun.0[&web].peak), (2, 3));
        }
    }

    #[test]
    fn a_wait_starts_anew_with_each_ready_pod() {
        let (mut recovery, web) = deployment(3, 0);
        let start = Instant::now();
        for (seconds, ready, expected) in
            [(0, Some(1), Some(0)), (5, Some(0), Some(5)), (7, Some(2), Some(0)), (9, None, None)]
        {
            let now = start + Duration::from_secs(seconds);
            recovery.time_wait(&web, ready, now);
            assert_eq!(recovery.0[&web].waited(now).map(|waited| waited.as_secs()), expected);
        }
    }
}
