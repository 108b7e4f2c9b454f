//! Keeps the eviction of a pod that the check has not seen from making its Job fail.
//!
//! The Job may be newer than the snapshot, or may have used up retries since. So the Job is read when
//! its pod arrives. The pod is evicted if the Job can spare it, and is awaited otherwise.
//!
//! An open node is one whose outcome the run has not handed over yet. The check is the simulation
//! that runs before the drain.

use super::Executor;
use crate::cluster::ApiError;
use crate::drain::execute::evictions::PodEviction;
use crate::drain::execute::messages::Output;
use crate::drain::options::Removal;
use crate::drain::plan::Planner;
use crate::drain::policy::filters::FilterResult;
use crate::drain::snapshot::{Controller, KindFields, Pod, Retries, WorkloadRef};
use crate::k8s::Str;

/// What the run knows of a Job's pod that reached a node after the check.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum JobPod {
    /// The Job is being read. The pods with these UIDs had gone by then, so its status counts them.
    Reading {
        counted: Vec<Str>,
    },
    Evictable,
    /// The Job might not survive the pod's eviction.
    Awaited,
}

/// Whether this is an active pod of a Job that the drain must not fail.
pub(crate) fn is_of_protected_job(planner: &Planner<'_>, pod: &Pod) -> bool {
    let workload = WorkloadRef::of(pod, &planner.cluster.workloads);
    workload.is(Controller::Job) && pod.is_active() && planner.guards.protects_job(&workload)
}

impl Executor<'_, '_> {
    /// Asks for the Job of a pod that the check has not seen.
    pub(super) fn read_job(&mut self, pod: &Pod, job: &WorkloadRef) {
        let pods = self.run.evictions.of_workload(job);
        let gone = pods.filter(|eviction| eviction.is_over());
        let counted = gone.map(|eviction| eviction.pod.uid.clone()).collect();
        self.run.job_pods.insert(pod.uid.clone(), JobPod::Reading { counted });
        self.run.outputs.push(Output::GetJob { uid: pod.uid.clone(), job: job.clone() });
    }

    pub(super) fn is_reading_job_of(&self, pod: &Pod) -> bool {
        matches!(self.run.job_pods.get(&pod.uid), Some(JobPod::Reading { .. }))
    }

    /// Decides on the pod with this UID, now that the read of its Job has been answered.
    pub(super) fn on_job_read(&mut self, uid: Str, retries: Result<Option<Retries>, ApiError>) {
        let Some(eviction) = self.run.evictions.get(&uid) else { return };
        let Some(JobPod::Reading { counted }) = self.run.job_pods.get(&uid) else { return };
        let may_evict = match retries {
            Ok(Some(retries)) => {
                self.survives(&retries, &self.pods_costing_a_retry(eviction, counted))
            }
            // The Job has been deleted, so there is nothing left to fail.
            Ok(None) => true,
            Err(_) => self.survives_by_snapshot(eviction),
        };
        let verdict = if may_evict { JobPod::Evictable } else { JobPod::Awaited };
        self.run.job_pods.insert(uid, verdict);
    }

    /// Judges by the Job as the check saw it. The pod may itself be a retry that the Job's status did
    /// not count then, so the Job must have one more retry to spare.
    fn survives_by_snapshot(&self, eviction: &PodEviction) -> bool {
        let job = eviction.workload.workload(&self.planner.cluster.workloads).found();
        let Some(KindFields::Job(retries)) = job.map(|job| &job.detail) else { return false };
        let mut pods = self.pods_costing_a_retry(eviction, &[]);
        pods.push(&eviction.pod);
        self.survives(retries, &pods)
    }

    fn survives(&self, retries: &Retries, lost_pods: &[&Pod]) -> bool {
        let failure = match self.planner.options.removal {
            Removal::Evict => retries.after_evicting(lost_pods),
            Removal::Delete => retries.after_deleting(lost_pods),
        };
        failure.is_none()
    }

    /// Lists the pods that will each cost the Job one retry if the `arrived` pod is evicted:
    ///
    /// - that pod itself;
    /// - the Job's other pods that this run has evicted or is cleared to evict, except those with a
    ///   UID in `counted`, whose failure the Job's status shows already;
    /// - the Job's pods on nodes of this run that have not started to drain.
    fn pods_costing_a_retry<'s>(
        &'s self,
        arrived: &'s PodEviction,
        counted: &[Str],
    ) -> Vec<&'s Pod> {
        let mut pods = vec![&arrived.pod];
        for other in self.run.evictions.of_workload(&arrived.workload) {
            let uid = &other.pod.uid;
            let is_evicted = matches!(other.filter, FilterResult::Evict(_))
                || self.run.job_pods.get(uid) == Some(&JobPod::Evictable);
            if is_evicted
                && *uid != arrived.pod.uid
                && !other.pod.is_finished()
                && !counted.contains(uid)
            {
                pods.push(&other.pod);
            }
        }
        // A node that has not started to drain has no evictions yet, so its pods come from the snapshot.
        let cluster = self.planner.cluster;
        for (_, node) in self.run.nodes.open() {
            if !node.planned_workloads.contains(&arrived.workload) {
                continue;
            }
            pods.extend(cluster.pods.on(&node.name).filter(|pod| {
                pod.is_active()
                    && self.run.evictions.get(&pod.uid).is_none()
                    && WorkloadRef::of(pod, &cluster.workloads) == arrived.workload
            }));
        }
        pods
    }
}
