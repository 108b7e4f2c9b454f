//! How many ready pods each workload must get back, and how long it has been short of them.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::time::Instant;

use crate::drain::plan::WorkloadPlan;
use crate::drain::policy::{Guards, SurgeRule};
use crate::drain::snapshot::record::Awaited;
use crate::drain::snapshot::{Workload, WorkloadRef};

#[derive(Default)]
pub struct Recovery(FxHashMap<WorkloadRef, WorkloadRecovery>);

#[derive(Clone, Debug, Default)]
pub struct WorkloadRecovery {
    /// Its ready replicas before the drain, or the most seen since.
    pub peak: usize,
    pub desired: Option<usize>,
    pub min_ready_time: Duration,
    pub quorum: usize,
    pub surge: SurgeRule,
    pub one_at_a_time: bool,
    /// It has been seen to reach its goal since the last of its pods was evicted.
    pub has_reached_goal: bool,
    /// Its ready replicas before their evictions.
    baseline: usize,
    /// How many of those the plan found no replacement for.
    unreplaced: usize,
    stall: Option<Stall>,
}

/// A wait for replacements, which starts anew with each that becomes ready.
#[derive(Clone, Copy, Debug)]
struct Stall {
    since: Instant,
    best: usize,
}

impl WorkloadRecovery {
    fn new(workload: Option<&Workload>) -> Self {
        Self {
            desired: workload.map(|it| if it.deleting { 0 } else { it.replicas as usize }),
            min_ready_time: Duration::from_secs(
                workload.map_or(0, |it| it.min_ready_seconds.into()),
            ),
            ..Self::default()
        }
    }

    /// How many must be ready, now that `lost` ready pods have gone that nothing replaces.
    pub fn goal(&self, lost: usize) -> usize {
        self.desired
            .map_or(self.baseline, |desired| desired.min(self.baseline))
            .saturating_sub(lost)
    }

    pub fn waited(&self, now: Instant) -> Option<Duration> {
        self.stall.map(|stall| now - stall.since)
    }
}

impl Recovery {
    pub fn get(&self, workload: &WorkloadRef) -> Option<&WorkloadRecovery> {
        self.0.get(workload)
    }

    /// If the drain is moving the workload already, the plan saw it short of the pods that have left.
    pub fn adopt(&mut self, plan: &WorkloadPlan<'_>, guards: &Guards) {
        let (replicas, ready) = (plan.replicas(guards), plan.ready_replicas());
        let mut recovery = WorkloadRecovery {
            peak: ready,
            baseline: ready,
            unreplaced: plan
                .pods
                .iter()
                .filter(|it| it.pod.is_ready() && !it.is_replaced())
                .count(),
            quorum: plan.quorum,
            surge: replicas.surge,
            one_at_a_time: replicas.one_at_a_time,
            ..WorkloadRecovery::new(plan.workload)
        };
        if let Some(earlier) = self.get(&plan.workload_ref) {
            recovery.peak = recovery.peak.max(earlier.peak);
            recovery.baseline = recovery.baseline.max(earlier.baseline);
            recovery.unreplaced += earlier.unreplaced;
            recovery.one_at_a_time |= earlier.one_at_a_time;
            recovery.stall = earlier.stall;
            if recovery.surge == SurgeRule::Never {
                recovery.surge = earlier.surge;
            }
        }
        self.0.insert(plan.workload_ref.clone(), recovery);
    }

    /// A ready pod that nothing replaces has gone, and its node is no longer part of the drain.
    pub fn forget_lost_pod(&mut self, workload: &WorkloadRef) {
        self.update(workload, |recovery| {
            recovery.baseline = recovery.baseline.saturating_sub(1);
            recovery.unreplaced = recovery.unreplaced.saturating_sub(1);
        });
    }

    pub fn keep_only(&mut self, workloads: &BTreeSet<WorkloadRef>) {
        self.0.retain(|workload, _| workloads.contains(workload));
    }

    /// For a workload that the plan may not have seen.
    pub fn add(&mut self, workload_ref: &WorkloadRef, workload: Option<&Workload>) {
        self.0.entry(workload_ref.clone()).or_insert_with(|| WorkloadRecovery::new(workload));
    }

    fn update(&mut self, workload: &WorkloadRef, change: impl FnOnce(&mut WorkloadRecovery)) {
        self.0.get_mut(workload).map(change);
    }

    /// These pods are not ready, as their node is down, and are awaited all the same.
    pub fn await_unready(&mut self, workload: &WorkloadRef, pods: usize) {
        self.update(workload, |it| (it.baseline, it.peak) = (it.baseline + pods, it.peak + pods));
    }

    /// Takes over what an unfinished drain was waiting for.
    pub fn resume(&mut self, workload: &WorkloadRef, earlier: &Awaited) {
        self.update(workload, |it| {
            it.baseline = it.baseline.max(earlier.ready.min(earlier.goal + it.unreplaced));
            it.peak = it.peak.max(earlier.ready);
        });
    }

    /// What a later run needs in order to [`resume`](Self::resume).
    pub fn record(&self, workload: &WorkloadRef) -> Option<Awaited> {
        let it = self.get(workload)?;
        let (kind, namespace, name) =
            (workload.kind().into(), workload.namespace.clone(), workload.name.clone());
        Some(Awaited {
            kind,
            namespace,
            name,
            ready: it.peak,
            goal: it.baseline.saturating_sub(it.unreplaced),
        })
    }

    pub fn allow_surge(&mut self, workload: &WorkloadRef) {
        self.update(workload, |it| {
            if it.surge == SurgeRule::Never {
                it.surge = SurgeRule::IfSingle;
            }
        });
    }

    pub fn forbid_surge(&mut self, workload: &WorkloadRef) {
        self.update(workload, |recovery| recovery.surge = SurgeRule::Never);
    }

    /// `desired` is from a watch of the workload. Without one, more ready replicas than it wanted
    /// mean that it may have been scaled; returns whether that is so.
    pub fn observe(
        &mut self,
        workload: &WorkloadRef,
        ready_replicas: usize,
        desired: Option<usize>,
    ) -> bool {
        let mut may_be_scaled = false;
        self.update(workload, |it| {
            may_be_scaled = desired.is_none() && it.desired.is_some_and(|it| it < ready_replicas);
            it.desired = desired.or(it.desired.map(|it| it.max(ready_replicas)));
            it.peak = it.peak.max(ready_replicas);
        });
        may_be_scaled
    }

    /// `is_at_goal` is `None` while a pod of it is still to be evicted.
    pub fn observe_goal(&mut self, workload: &WorkloadRef, is_at_goal: Option<bool>) {
        self.update(workload, |it| {
            it.has_reached_goal = is_at_goal.is_some_and(|now| now || it.has_reached_goal);
        });
    }

    /// A ready pod is about to go, of `replicas` that the drain has found ready.
    pub fn on_removal(&mut self, workload: &WorkloadRef, replicas: usize) {
        self.update(workload, |it| {
            // With no `desired` to cap it, a rollout's extra pod would be awaited for good.
            if it.desired.is_some() || it.baseline == 0 {
                it.baseline = it.baseline.max(replicas);
            }
            it.stall = None;
        });
    }

    /// A pod that is still starting is about to go. Until its replacement shows, nothing else says
    /// that the workload is to have this many.
    pub fn on_removal_of_starting(&mut self, workload: &WorkloadRef, expected: usize) {
        self.update(workload, |it| it.peak = it.peak.max(expected));
    }

    /// `ready` is `None` while nothing waits for the workload.
    pub fn time_wait(&mut self, workload: &WorkloadRef, ready: Option<usize>, now: Instant) {
        self.update(workload, |it| {
            it.stall = ready.map(|ready| {
                it.stall
                    .filter(|stall| ready <= stall.best)
                    .unwrap_or(Stall { since: now, best: ready })
            });
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::drain::snapshot::{Controller, OwnerKind};

    fn web(ready: usize, unreplaced: usize) -> (Recovery, WorkloadRef) {
        let web = WorkloadRef {
            namespace: "shop".into(),
            name: "web".into(),
            owner_kind: OwnerKind::BuiltIn(Controller::Deployment),
            custom_parent: None,
        };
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
        let (mut recovery, web) = web(3, 1);
        assert_eq!([0, 1].map(|lost| recovery.0[&web].goal(lost)), [3, 2]);
        assert!(recovery.observe(&web, 5, None), "more are ready than it wanted");
        recovery.on_removal(&web, 5);
        assert_eq!(recovery.0[&web].goal(0), 5);
        assert!(!recovery.observe(&web, 4, Some(1)));
        assert_eq!(recovery.0[&web].goal(0), 1);
    }

    #[test]
    fn a_goal_once_reached_counts_until_another_pod_is_to_go() {
        let (mut recovery, web) = web(3, 0);
        for (is_at_goal, expected) in
            [(Some(false), false), (Some(true), true), (Some(false), true), (None, false)]
        {
            recovery.observe_goal(&web, is_at_goal);
            assert_eq!(recovery.0[&web].has_reached_goal, expected);
        }
    }

    #[test]
    fn a_rerun_awaits_what_the_first_run_did() {
        let (first, web) = web(3, 1);
        let record = first.record(&web).unwrap();
        // The pod with no room is still on the node, or has gone.
        for (ready, unreplaced) in [(2, 1), (1, 0)] {
            let (mut rerun, _) = self::web(ready, unreplaced);
            rerun.resume(&web, &record);
            assert_eq!((rerun.0[&web].goal(unreplaced), rerun.0[&web].peak), (2, 3));
        }
    }

    #[test]
    fn a_wait_starts_anew_with_each_ready_pod() {
        let ((mut recovery, web), start) = (web(3, 0), Instant::now());
        for (seconds, ready, waited) in
            [(0, Some(1), Some(0)), (5, Some(0), Some(5)), (7, Some(2), Some(0)), (9, None, None)]
        {
            let now = start + Duration::from_secs(seconds);
            recovery.time_wait(&web, ready, now);
            assert_eq!(recovery.0[&web].waited(now).map(|it| it.as_secs()), waited);
        }
    }
}
