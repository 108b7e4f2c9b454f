//! StatefulSets that create their pods in order, and so bring no pod back while one with a lower
//! ordinal is not ready.

use super::CheckContext;
use super::found::Findings;
use crate::drain::ids;
use crate::drain::plan::replacement::{ordinal, pods_of};
use crate::drain::plan::{StalledPod, WorkloadPlan};
use crate::drain::snapshot::{KindFields, Pod, Snapshot, Workload};
use crate::report::{Finding, Severity};
use crate::words;

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    for workload in &context.plan.workloads {
        let Some(set) = workload.controller else { continue };
        if matches!(set.detail, KindFields::StatefulSet { ordered: true, .. }) {
            let finding = earlier_pod_has_no_room(context, workload)
                .or_else(|| earlier_pod_is_unready(context.cluster, set, workload));
            findings.add_all(finding);
        }
    }
    findings
}

/// Returns the error for a StatefulSet in which one pod's replacement finds no node, so that the
/// pods with higher ordinals which leave after it are never created again.
fn earlier_pod_has_no_room(
    context: &CheckContext<'_, '_>,
    workload: &WorkloadPlan<'_>,
) -> Option<Finding> {
    let is_of_workload =
        |stalled: &&StalledPod<'_>| workload.pods().any(|pod| pod.uid == stalled.pod.uid);
    let all: Vec<&StalledPod<'_>> =
        context.plan.simulation.stalled.iter().filter(is_of_workload).collect();
    let earlier = all.iter().map(|stalled| stalled.predecessor).min_by_key(|pod| ordinal(pod))?;
    let mut later: Vec<&Pod> = all.iter().map(|stalled| stalled.pod).collect();
    later.sort_by_key(|pod| ordinal(pod));
    let hint = format!("Drain the other nodes first, and {} in a run of its own.", earlier.node);
    let cause = format!("{} will have no room", earlier.name);
    Some(stalled(workload, &cause, &later, Severity::Error).hint(hint))
}

/// Returns the finding for a StatefulSet that has an unready pod now, and whose ready pods with
/// higher ordinals leave. A pod that is missing altogether is not reported, since the controller
/// creates it at once.
fn earlier_pod_is_unready(
    cluster: &Snapshot,
    set: &Workload,
    workload: &WorkloadPlan<'_>,
) -> Option<Finding> {
    if workload.ready >= set.replicas as usize {
        return None;
    }
    let unready = pods_of(cluster, set).filter(|pod| !pod.is_ready());
    let earlier = unready.min_by_key(|pod| ordinal(pod))?;
    let later: Vec<&Pod> =
        workload.pods().filter(|pod| pod.is_ready() && ordinal(pod) > ordinal(earlier)).collect();
    if later.is_empty() {
        return None;
    }
    // It is an error if no ready pod would be left: db-0 is unready, and both db-1 and db-2 leave.
    // If an unfinished drain has evicted db-2 already, the count is still 2, and db-1 alone is a
    // warning. The resumed drain keeps that last replica until another is ready.
    let loses_all = later.len() >= workload.ready_before_drain;
    let severity = if loses_all { Severity::Error } else { Severity::Warning };
    let cause = format!("{} is not ready", earlier.name);
    let hint = format!("Repair {} first.", earlier.key());
    Some(stalled(workload, &cause, &later, severity).hint(hint))
}

/// Builds the finding that the `later` pods would not come back. `cause` is a clause on an earlier pod.
fn stalled(
    workload: &WorkloadPlan<'_>,
    cause: &str,
    later: &[&Pod],
    severity: Severity,
) -> Finding {
    let later = words::list(later.iter().map(|pod| &pod.name));
    let message = format!("It creates pods in order, and {cause}, so {later} would not come back.");
    Finding::new(ids::STATEFULSET_STALLED, severity, message).on(workload.workload_ref.object())
}
