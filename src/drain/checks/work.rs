//! Pods that run once, whose work an eviction loses.

use super::found::{Findings, ListEntry, longest_run};
use super::{CheckContext, Question};
use crate::drain::options::{Removal, WAIT_FLAG};
use crate::drain::plan::WorkloadPlan;
use crate::drain::snapshot::{Controller, JobFailure, KindFields, OwnerKind, Pod, Snapshot};
use crate::drain::{ids, operators};
use crate::report::{Finding, Severity};
use crate::words;

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let CheckContext { cluster, planner, plan, question, .. } = *context;
    let kept_by_pdb = plan.simulation.kept_until_finished();
    // A pod that is left to the out-of-service taint is on a machine that is off, and has lost its
    // work already.
    let is_cut_short = |pod: &&Pod| {
        pod.is_active()
            && operators::will_finish(pod, &cluster.workloads)
            && !kept_by_pdb.contains(&pod.uid)
            && !planner.options.leaves_to_taint(pod)
    };
    let mut findings = Findings::default();
    let mut of_custom_controllers = Vec::new();
    for workload in &plan.workloads {
        let pods: Vec<&Pod> = workload.pods().filter(is_cut_short).collect();
        match workload.workload_ref.owner_kind {
            OwnerKind::BuiltIn(Controller::Job) => {
                let finding = job_fails(cluster, workload, &pods, planner.options.removal)
                    .or_else(|| job_starts_again(cluster, workload, &pods));
                findings.add_all(finding.map(|finding| question.as_cost(finding)));
            }
            OwnerKind::Custom(_) => of_custom_controllers.extend(pods),
            // A pod with no controller needs --force, and has a finding that says so.
            OwnerKind::BuiltIn(_) | OwnerKind::None => {}
        }
    }
    list_lost_work(context, &of_custom_controllers, &mut findings);
    findings
}

/// Says which of the pods has run longest, if that is long.
fn longest_run_among(cluster: &Snapshot, pods: &[&Pod]) -> Option<String> {
    longest_run(pods.iter().filter_map(|pod| Some((cluster.long_run(pod)?, &pod.name))))
}

/// Returns the finding on a Job that has no retry left for the removal of these pods.
fn job_fails(
    cluster: &Snapshot,
    workload: &WorkloadPlan<'_>,
    pods: &[&Pod],
    removal: Removal,
) -> Option<Finding> {
    let job = workload.controller.filter(|job| !job.deleting)?;
    let KindFields::Job(retries) = &job.detail else { return None };
    let (failure, removal) = match removal {
        Removal::Evict => (retries.after_evicting(pods)?, "an eviction"),
        Removal::Delete => (retries.after_deleting(pods)?, "a deletion"),
    };
    let cause = match failure {
        JobFailure::PodFailurePolicy => format!("its podFailurePolicy takes {removal} for fatal"),
        JobFailure::BackoffLimit { left: 0 } => {
            format!("{removal} counts as a failure, and its backoffLimit leaves no retry")
        }
        JobFailure::BackoffLimit { left } => format!(
            "{} would count as failed, and its backoffLimit spares only {left} more",
            words::count(pods.len(), "pod")
        ),
        JobFailure::BackoffLimitPerIndex => {
            format!("{removal} counts as a failure, and its backoffLimitPerIndex leaves no retry")
        }
    };
    let mut message = format!("The Job would fail for good: {cause}.");
    if let Some(run) = longest_run_among(cluster, pods) {
        message += &format!(" {run}.");
    }
    let finding = Finding::new(ids::JOB_FAILS, Severity::Error, message)
        .on(job.object())
        .related(pods.iter().map(|pod| pod.object()))
        .hint(format!("{WAIT_FLAG} lets it finish first. To let it fail:"));
    Some(finding.offer_allow())
}

/// Returns a finding on a Job that will retry, if one of these pods has long been running.
fn job_starts_again(
    cluster: &Snapshot,
    workload: &WorkloadPlan<'_>,
    pods: &[&Pod],
) -> Option<Finding> {
    let run = longest_run_among(cluster, pods)?;
    let message = format!("{run}, and its retry would start from nothing.");
    let finding = Finding::new(ids::WORK_LOST, Severity::Warning, message)
        .on(workload.workload_ref.object())
        .related(pods.iter().map(|pod| pod.object()));
    Some(finding.hint(format!("{WAIT_FLAG} lets it finish first.")))
}

/// Adds findings on the pods of a workflow engine, a CI runner and the like, whose work an eviction
/// loses. A pod that has just started has little to lose in a drain that starts now, and gets a
/// note.
fn list_lost_work(context: &CheckContext<'_, '_>, pods: &[&Pod], findings: &mut Findings) {
    let mut long_running = Vec::new();
    let mut just_started = Vec::new();
    for pod in pods {
        let entry = ListEntry { long_run: context.cluster.long_run(pod), ..ListEntry::pod(pod) };
        let is_new = pod.started.is_some() && entry.long_run.is_none();
        if is_new && context.question == Question::Drain {
            just_started.push(entry);
        } else {
            long_running.push(entry);
        }
    }
    let cause = "These pods run once, so evicting them loses the work that they have done";
    for (severity, entries) in [(Severity::Warning, long_running), (Severity::Info, just_started)] {
        if entries.is_empty() {
            continue;
        }
        let finding = Finding::new(ids::WORK_LOST, severity, cause)
            .hint(format!("{WAIT_FLAG} lets them finish first."));
        findings.add_list(context.question.as_cost(finding), entries);
    }
}
