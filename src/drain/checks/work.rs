//! Pods that run once, whose work an eviction loses.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::{CheckContext, PdbEffect, on_pods};
use crate::drain::options::{FlagConsent, Removal, WAIT_FLAG};
use crate::drain::plan::WorkloadPlan;
use crate::drain::policy::WaitReason;
use crate::drain::snapshot::{Controller, JobFailure, KindFields, OwnerKind, Pod, Snapshot};
use crate::drain::{ids, operators};
use crate::k8s::duration;
use crate::report::{Finding, Severity};
use crate::words;

pub(super) fn check(context: &mut CheckContext<'_, '_>) {
    let cluster = context.cluster;
    let options = context.planner.options;
    let mut shielded = FxHashSet::default();
    for (pod, reason) in &context.plan.simulation.stuck {
        let effect = context.pdb_effects.get(&pod.uid);
        if *reason == WaitReason::Pdb && effect == Some(&PdbEffect::Delayed(ids::pdb::SHIELDS_WORK))
        {
            shielded.insert(&pod.uid);
        }
    }
    let mut unresumed = Vec::new();
    for workload_plan in &context.plan.workloads {
        // A pod on a machine that is off has lost its work already.
        let is_cut_short = |pod: &&Pod| {
            pod.is_active()
                && operators::will_finish(pod, &cluster.workloads)
                && !shielded.contains(&pod.uid)
                && !options.leaves_to_taint(pod)
        };
        let pods = Vec::from_iter(workload_plan.pods().filter(is_cut_short));
        match workload_plan.workload_ref.owner_kind {
            OwnerKind::BuiltIn(Controller::Job) => {
                let finding = job_fails(cluster, workload_plan, &pods, options.removal)
                    .or_else(|| job_starts_again(cluster, workload_plan, &pods));
                context.findings.extend(finding);
            }
            OwnerKind::Custom(_) => unresumed.extend(pods),
            // A pod with no controller needs --force, and has a finding that says so.
            OwnerKind::BuiltIn(_) | OwnerKind::None => {}
        }
    }
    report_unresumed(context, unresumed);
}

/// Such as "train-x7k2p has run for 20h", of the pod that has run longest, if that is long.
fn longest_run(cluster: &Snapshot, pods: &[&Pod]) -> Option<String> {
    let runs = pods.iter().filter_map(|pod| Some((cluster.long_run(pod)?, &pod.name)));
    let (time, name) = runs.max()?;
    Some(format!("{name} has run for {}", duration::format(time)))
}

fn job_fails(
    cluster: &Snapshot,
    workload_plan: &WorkloadPlan<'_>,
    pods: &[&Pod],
    removal: Removal,
) -> Option<Finding> {
    let job = workload_plan.workload.filter(|job| !job.deleting)?;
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
    let run = longest_run(cluster, pods).map(|run| format!(" {run}.")).unwrap_or_default();
    let message = format!("The Job would fail for good: {cause}.{run}");
    let finding = Finding::new(ids::JOB_FAILS, Severity::Error, message)
        .on(job.object())
        .related(pods.iter().map(|pod| pod.object()))
        .hint(format!("{WAIT_FLAG} lets it finish first. To let it fail:"));
    Some(finding.offer_allow())
}

fn job_starts_again(
    cluster: &Snapshot,
    workload_plan: &WorkloadPlan<'_>,
    pods: &[&Pod],
) -> Option<Finding> {
    let message =
        format!("{}, and its retry would start from nothing.", longest_run(cluster, pods)?);
    let finding = Finding::new(ids::WORK_LOST, Severity::Warning, message)
        .on(workload_plan.workload_ref.object())
        .related(pods.iter().map(|pod| pod.object()));
    Some(finding.hint(format!("{WAIT_FLAG} lets it finish first.")))
}

/// The pods of a workflow engine, a CI runner and the like. One that has just started has little to
/// lose, and is a note.
fn report_unresumed(context: &mut CheckContext<'_, '_>, pods: Vec<&Pod>) {
    let cluster = context.cluster;
    let is_audit = context.planner.options.consent == FlagConsent::Assumed;
    let mut by_severity: BTreeMap<Severity, Vec<&Pod>> = BTreeMap::new();
    for pod in pods {
        let is_new = pod.started.is_some() && cluster.long_run(pod).is_none();
        let severity = if is_new && !is_audit { Severity::Info } else { Severity::Warning };
        by_severity.entry(severity).or_default().push(pod);
    }
    let cause = "These pods run once, so evicting them loses the work that they have done";
    for (severity, pods) in by_severity {
        for group in context.groups(ids::WORK_LOST, pods, |pod| pod.object()) {
            let mut finding = on_pods(ids::WORK_LOST, severity, &group, cause);
            if let Some(run) = longest_run(cluster, &group) {
                finding.message += &format!(" {run}.");
            }
            context.findings.push(finding.hint(format!("{WAIT_FLAG} lets them finish first.")));
        }
    }
}
