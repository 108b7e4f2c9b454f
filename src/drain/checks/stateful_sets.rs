//! StatefulSets that create their pods in order, and so bring no pod back while one with a lower
//! ordinal is not ready.

use super::CheckContext;
use super::found::Findings;
use crate::drain::ids;
use crate::drain::plan::WorkloadPlan;
use crate::drain::plan::replacement::{ordinal, pods_of};
use crate::drain::snapshot::{KindFields, Pod, Snapshot, Workload};
use crate::report::{Finding, Severity};
use crate::words;

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    for workload in &context.plan.workloads {
        let Some(set) = workload.workload else { continue };
        if matches!(set.detail, KindFields::StatefulSet { ordered: true, .. }) {
            let finding = earlier_pod_has_no_room(context, workload)
                .or_else(|| earlier_pod_is_unready(context.cluster, set, workload));
            findings.add_all(finding);
        }
    }
    findings
}

fn earlier_pod_has_no_room(
    context: &CheckContext<'_, '_>,
    workload: &WorkloadPlan<'_>,
) -> Option<Finding> {
    let mut missing = context.plan.simulation.missing_predecessors.iter();
    let earlier = missing.find(|earlier| workload.pods().any(|pod| pod.uid == earlier.uid))?;
    let hint = format!("Drain the other nodes first, and {} in a run of its own.", earlier.node);
    Some(stalled(workload, earlier, "will have no room", Severity::Error).hint(hint))
}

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
    let not_coming_back = ready_pods_after(workload, earlier).len();
    if not_coming_back == 0 {
        return None;
    }
    // A resumed drain still holds the last of the replicas that it began with, so those count.
    let loses_all = not_coming_back >= workload.once_ready;
    let severity = if loses_all { Severity::Error } else { Severity::Warning };
    let hint = format!("Repair {} first.", earlier.key());
    Some(stalled(workload, earlier, "is not ready", severity).hint(hint))
}

/// The ready pods that leave and have a higher ordinal than `earlier`.
fn ready_pods_after<'a>(workload: &WorkloadPlan<'a>, earlier: &Pod) -> Vec<&'a Pod> {
    workload.pods().filter(|pod| pod.is_ready() && ordinal(pod) > ordinal(earlier)).collect()
}

/// `state` says what is wrong with the `earlier` pod.
fn stalled(workload: &WorkloadPlan<'_>, earlier: &Pod, state: &str, severity: Severity) -> Finding {
    let later = words::list(ready_pods_after(workload, earlier).iter().map(|pod| &pod.name));
    let message = format!(
        "It creates pods in order, and {} {state}, so {later} would not come back.",
        earlier.name
    );
    Finding::new(ids::STATEFULSET_STALLED, severity, message).on(workload.workload_ref.object())
}
