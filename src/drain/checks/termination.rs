//! Pods that do not go in time.

use std::time::Duration;

use super::CheckContext;
use crate::drain::ids;
use crate::drain::options::Options;
use crate::drain::plan::WorkloadPlan;
use crate::drain::snapshot::{Pod, Snapshot};
use crate::k8s::duration;
use crate::report::{Command, Finding, Severity};
use crate::words;

/// Most pods have this grace period and use little of it, so it says nothing about them.
pub(super) const DEFAULT_GRACE: Duration = Duration::from_secs(30);

pub(super) fn check(context: &mut CheckContext<'_, '_>) {
    let (plan, options) = (context.plan, context.planner.options);
    context.findings.extend(plan.leaving().filter_map(|it| stuck(context.cluster, it.pod)));
    context.findings.extend(plan.workloads.iter().filter_map(|it| outlasts_timeout(it, options)));
}

fn stuck(cluster: &Snapshot, pod: &Pod) -> Option<Finding> {
    let age = duration::format(cluster.stuck_terminating(pod)?);
    let (severity, cause) = match &*pod.finalizers {
        // A node that is not ready has a finding of its own.
        [] if !cluster.node(&pod.node)?.is_ready() => return None,
        [] => (Severity::Warning, "its kubelet has not ended it".into()),
        finalizers => {
            (Severity::Error, format!("the finalizer {} holds it", words::list(finalizers)))
        }
    };
    let message = format!(
        "The drain would wait for this pod. Its grace period ended {age} ago, and {cause}."
    );
    Some(
        Finding::new(ids::POD_STUCK, severity, message)
            .on(pod.object())
            .hint("Repair what should release it, or leave it behind:")
            .command(Command::rerun(["--skip-wait-for-delete-timeout=60"])),
    )
}

fn grace_period(pod: &Pod, options: &Options) -> Duration {
    let seconds = options.grace_period.or(pod.spec.termination_grace_period_seconds);
    seconds.map_or(DEFAULT_GRACE, Duration::from_secs)
}

/// The time that the pod is sure to take to stop.
pub(super) fn pre_stop_sleep(pod: &Pod, options: &Options) -> Duration {
    Duration::from_secs(pod.spec.pre_stop_seconds()).min(grace_period(pod, options))
}

fn outlasts_timeout(workload_plan: &WorkloadPlan<'_>, options: &Options) -> Option<Finding> {
    let timeout = options.timeout?;
    let grace = |pod: &Pod| grace_period(pod, options);
    let running = workload_plan.pods().filter(|pod| pod.is_active() && pod.failure().is_none());
    let pod = running.max_by_key(|pod| grace(pod))?;
    let sleep = pre_stop_sleep(pod, options);
    let (severity, takes) = if sleep >= timeout {
        (Severity::Error, format!("sleeps {} in its preStop hook", duration::format(sleep)))
    } else if grace(pod) > timeout.max(DEFAULT_GRACE) {
        (Severity::Warning, format!("may take {} to stop", duration::format(grace(pod))))
    } else {
        return None;
    };
    let message = format!("{} {takes}, and --timeout is {}.", pod.name, duration::format(timeout));
    Some(
        Finding::new(ids::POD_STUCK, severity, message)
            .on(workload_plan.workload_ref.object())
            .related([pod.object()])
            .hint("Raise --timeout, or cut its terminationGracePeriodSeconds short with --grace-period."),
    )
}
