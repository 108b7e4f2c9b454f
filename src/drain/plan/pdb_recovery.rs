//! Whether the unready pods that a PodDisruptionBudget waits for will ever be ready.
//!
//! A PDB's attainable pods are those that are ready once all have started.

use super::PdbOutcome;
use crate::drain::pdb::PdbStatus;
use crate::drain::snapshot::{Controller, Pod, Snapshot, WorkloadRef};

/// Why the PDB will never have enough ready pods to allow the drain's evictions. The reason reads
/// after "and". `None` means that enough of its pods may still become ready.
pub(crate) fn why_never_recovers(
    cluster: &Snapshot,
    status: &PdbStatus<'_>,
    outcome: &PdbOutcome<'_>,
) -> Option<String> {
    let unready: Vec<&Pod> =
        status.pods.iter().copied().filter(|pod| pod.is_active() && !pod.is_ready()).collect();

    // This list has one cause for each pod that cannot be counted on.
    let mut causes = Vec::new();
    for pod in &unready {
        // A pod that leaves gets a replacement, which may fare better.
        let leaves = outcome.pods.iter().any(|leaving| leaving.uid == pod.uid);
        if !leaves {
            causes.extend(why_never_ready(cluster, pod));
        }
    }
    let mut terminating = 0;
    for pod in status.pods.iter().filter(|pod| blocks_own_replacement(cluster, pod)) {
        causes.push(format!("{} has long been Terminating", pod.name));
        terminating += 1;
    }
    let mut never_ready = causes.len() as i64;

    let missing = status.attainable - status.current_healthy - unready.len() as i64 - terminating;
    if missing > 0
        && let Some(cause) = outcome.pods.iter().find_map(|pod| stalled_rollout(cluster, pod))
    {
        causes.push(cause);
        never_ready += missing;
    }

    let reachable = (outcome.attainable - never_ready).max(status.current_healthy);
    let lost = outcome.lost.iter().filter(|(pod, _)| pod.is_ready()).count();
    let needed_disruptions = lost.max(1) as i64;
    if reachable - outcome.desired_healthy? >= needed_disruptions {
        return None;
    }
    causes.into_iter().next()
}

fn why_never_ready(cluster: &Snapshot, pod: &Pod) -> Option<String> {
    match cluster.lasting_failure(pod) {
        Some(failure) => Some(format!("{} {failure}", pod.name)),
        None => stalled_rollout(cluster, pod),
    }
}

/// Says that the rollout of the pod's Deployment is past its progress deadline, if it is.
fn stalled_rollout(cluster: &Snapshot, pod: &Pod) -> Option<String> {
    let workload = WorkloadRef::of(pod, &cluster.workloads);
    if !workload.workload(&cluster.workloads).found()?.past_deadline {
        return None;
    }
    Some(format!("the rollout of {workload} is past its deadline"))
}

/// Whether the pod is stuck in Terminating under a StatefulSet, which replaces no pod that exists.
fn blocks_own_replacement(cluster: &Snapshot, pod: &Pod) -> bool {
    cluster.stuck_terminating(pod).is_some()
        && WorkloadRef::of(pod, &cluster.workloads).is(Controller::StatefulSet)
}
