//! Will the PodDisruptionBudgets (PDBs) let the evictions through? A PDB that merely paces the drain
//! has no finding.

mod advice;
pub(super) mod cure;
mod evictions;
pub(super) mod overlap;
pub(super) mod selects_nothing;
pub(super) mod setting;
mod spent;
#[cfg(test)]
mod tests;
pub(super) mod too_strict;

use super::CheckContext;
use super::found::{Cause, Findings, Found};
use crate::cluster::Gap;
use crate::drain::ids;
use crate::drain::plan::PdbOutcome;
use crate::drain::policy::Health;
use crate::drain::snapshot::{Pod, WorkloadRef};
use crate::k8s::Str;
use crate::report::{Finding, Severity};
use crate::words;
use cure::SelectedWorkload;
use evictions::Evictions;

/// A finding on a PDB, with the leaving pods whose evictions it is about.
struct FindingOnEvictions<'a> {
    finding: Finding,
    pods: Vec<&'a Pod>,
}

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let CheckContext { cluster, planner, plan, .. } = *context;
    let mut findings = Findings::default();
    let needing_consent: Vec<&Pod> = plan
        .leaving()
        .map(|pod_plan| pod_plan.pod)
        .filter(|pod| Health::of(pod) != Health::NotRunning && planner.options.respects_pdbs(pod))
        .collect();

    let workloads_of = |pods: &[&Pod]| SelectedWorkload::all_of_pods(cluster, &planner.pdbs, pods);
    for overlap in overlap::find_all(&planner.pdbs, &needing_consent) {
        if let Some(finding) = overlap.finding(&planner.pdbs, &workloads_of) {
            findings.add(with_pods(context, FindingOnEvictions { finding, pods: overlap.pods }));
        }
    }
    for outcome in &plan.simulation.pdbs {
        for on_evictions in Evictions::new(context, outcome).findings() {
            let on_evictions = advice::name_ways_past(context, outcome, on_evictions);
            let mut found = with_pods(context, on_evictions);
            name_lack_of_room_as_cause(context, outcome, &mut found);
            findings.add(found);
        }
    }
    if context.question.wants_notes() {
        findings.add_all(selecting_nothing_beside_unprotected_pods(context));
    }
    findings.add_all(unreadable_pdbs(context, &needing_consent));
    findings
}

/// Names the pods in the finding, and drops any fix that an operator would undo.
fn with_pods(context: &CheckContext<'_, '_>, on_evictions: FindingOnEvictions<'_>) -> Found {
    let FindingOnEvictions { finding, pods } = on_evictions;
    let finding = advice::leave_to_operator(context.cluster, finding, &pods);
    let mut found = Found::from(finding.related(pods.iter().map(|pod| pod.object())));
    if found.finding.id != ids::pdb::UNKNOWN {
        found.delayed_pods = pods.iter().map(|pod| pod.uid.clone()).collect();
    }
    found
}

/// A PDB that runs out only because replacements have no room follows from the finding on that.
fn name_lack_of_room_as_cause(
    context: &CheckContext<'_, '_>,
    outcome: &PdbOutcome<'_>,
    found: &mut Found,
) {
    if found.finding.id != ids::pdb::RUNS_OUT || !outcome.loses_pods_only_for_room() {
        return;
    }
    for pod in outcome.ready_pods_without_room() {
        let workload = WorkloadRef::of(pod, &context.cluster.workloads);
        found.causes.push((Cause::Finding(ids::NO_ROOM), workload.object()));
    }
}

/// A misspelt selector leaves pods unprotected whose owner believes otherwise. So a PDB that selects
/// nothing gets a note where ready pods with no PDB leave its namespace.
fn selecting_nothing_beside_unprotected_pods(context: &CheckContext<'_, '_>) -> Vec<Finding> {
    let pdbs = &context.planner.pdbs;
    let mut namespaces: Vec<&Str> = context
        .plan
        .leaving()
        .map(|pod_plan| pod_plan.pod)
        .filter(|pod| pod.is_ready() && pdbs.covering(pod).is_empty())
        .map(|pod| &pod.namespace)
        .collect();
    namespaces.dedup();
    let mut findings = Vec::new();
    for namespace in namespaces {
        findings
            .extend(selects_nothing::finding(&pdbs.selecting_nothing(namespace), context.question));
    }
    findings
}

/// One finding for each reason why the PDBs over these pods could not be listed.
fn unreadable_pdbs(context: &CheckContext<'_, '_>, pods: &[&Pod]) -> Vec<Finding> {
    let mut gaps: Vec<&Gap> = Vec::new();
    for pod in pods {
        if let Err(gap) = context.cluster.pdbs.within(&pod.namespace)
            && !gaps.contains(&gap)
        {
            gaps.push(gap);
        }
    }
    let unknown = |gap: &Gap| {
        let message = format!("PodDisruptionBudgets were not checked, because {gap}.");
        Finding::new(ids::pdb::UNKNOWN, Severity::Unknown, message)
    };
    gaps.into_iter().map(unknown).collect()
}

/// The pods' names, as a sentence lists them.
fn pod_names(pods: &[&Pod]) -> String {
    words::list(pods.iter().map(|pod| &pod.name))
}

/// Such as "2 pods".
fn pod_count(number: i64) -> String {
    words::count(number.try_into().unwrap_or(0), "pod")
}
