//! Pods that do not terminate in time.

use std::time::Duration;

use super::found::Findings;
use super::{CheckContext, Question};
use crate::drain::ids;
use crate::drain::options::Options;
use crate::drain::plan::WorkloadPlan;
use crate::drain::snapshot::{Pod, Snapshot};
use crate::k8s::duration;
use crate::report::{Finding, Severity};
use crate::words;

/// The grace period of a pod that sets none.
pub(super) const DEFAULT_GRACE: Duration = Duration::from_secs(30);

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    for pod_plan in context.plan.leaving() {
        findings.add_all(stuck_terminating(context.cluster, pod_plan.pod, context.question));
    }
    for workload in &context.plan.workloads {
        findings.add_all(outlasts_timeout(workload, context.planner.options));
    }
    findings
}

/// Returns a finding if the pod is still there long after its grace period has ended.
fn stuck_terminating(cluster: &Snapshot, pod: &Pod, question: Question<'_>) -> Option<Finding> {
    let overdue = duration::format(cluster.stuck_terminating(pod)?);
    let (severity, cause) = if !pod.finalizers.is_empty() {
        (Severity::Error, format!("the finalizer {} holds it", words::list(&*pod.finalizers)))
    } else if cluster.node(&pod.node)?.is_ready() {
        (Severity::Warning, "its kubelet has not ended it".into())
    } else {
        // A node that is not ready has a finding of its own.
        return None;
    };
    let message = format!(
        "The drain would wait for this pod. Its grace period ended {overdue} ago, and {cause}."
    );
    Some(
        Finding::new(ids::POD_STUCK, severity, message)
            .on(pod.object())
            .hint("Repair what should release it, or leave it behind:")
            .command(question.drain_with("--skip-wait-for-delete-timeout=60")),
    )
}

/// The pod's own grace period, unless `--grace-period` overrides it.
fn grace_period(pod: &Pod, options: &Options) -> Duration {
    let seconds = options.grace_period.or(pod.spec.termination_grace_period_seconds);
    seconds.map_or(DEFAULT_GRACE, Duration::from_secs)
}

/// The time that the pod is sure to take to stop: its preStop sleep, within its grace period.
pub(super) fn pre_stop_sleep(pod: &Pod, options: &Options) -> Duration {
    Duration::from_secs(pod.spec.pre_stop_seconds()).min(grace_period(pod, options))
}

/// Returns a finding if the workload's slowest pod takes longer to stop than `--timeout`, or may.
fn outlasts_timeout(workload: &WorkloadPlan<'_>, options: &Options) -> Option<Finding> {
    let timeout = options.timeout?;
    let running = workload.pods().filter(|pod| pod.is_active() && pod.failure().is_none());
    let pod = running.max_by_key(|pod| grace_period(pod, options))?;
    let grace = grace_period(pod, options);
    let sleep = pre_stop_sleep(pod, options);
    // Most pods have the default grace period and use little of it, so only a longer one counts.
    let (severity, takes) = if sleep >= timeout {
        (Severity::Error, format!("sleeps {} in its preStop hook", duration::format(sleep)))
    } else if grace > timeout.max(DEFAULT_GRACE) {
        (Severity::Warning, format!("may take {} to stop", duration::format(grace)))
    } else {
        return None;
    };
    let message = format!("{} {takes}, and --timeout is {}.", pod.name, duration::format(timeout));
    let hint =
        "Raise --timeout, or cut its terminationGracePeriodSeconds short with --grace-period.";
    Some(
        Finding::new(ids::POD_STUCK, severity, message)
            .on(workload.workload_ref.object())
            .related([pod.object()])
            .hint(hint),
    )
}
