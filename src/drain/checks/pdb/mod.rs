//! Will the PodDisruptionBudgets let the evictions through? One that merely slows the drain has no finding.

mod advice;
pub(super) mod cure;
mod evictions;
pub(super) mod overlap;
pub(super) mod relax;
mod spent;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::CheckContext;
use crate::cluster::Gap;
use crate::drain::ids;
use crate::drain::plan::{Loss, PdbOutcome, Surge};
use crate::drain::policy::Health;
use crate::drain::snapshot::{Pdb, Pod, WorkloadRef};
use crate::k8s::FieldPath;
use crate::report::{Finding, FindingId, Severity};
use crate::words;
use advice::{advise, leave_to_operator, name_hpa};
use cure::Covered;
use evictions::Evictions;

/// What a pod's PDB does to its eviction beyond slowing it, with the finding that says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PdbEffect {
    Delayed(&'static FindingId),
    Blocked(&'static FindingId),
}

/// A finding, and the leaving pods that it is about.
type Verdict<'a> = (Finding, Vec<&'a Pod>);

pub(super) fn check<'a>(context: &mut CheckContext<'_, 'a>) {
    let (plan, pdbs) = (context.plan, &context.planner.pdbs);
    let mut unread: Vec<&Gap> = Vec::new();
    let mut overlaps: BTreeMap<Vec<_>, (Vec<&Pdb>, Vec<&Pod>)> = BTreeMap::new();
    let is_guarded = |pod: &&Pod| {
        Health::of(pod) != Health::NotRunning && context.planner.options.respects_pdbs(pod)
    };
    for pod in plan.leaving().map(|it| it.pod).filter(is_guarded) {
        let gap = context.cluster.pdbs.within(&pod.namespace).err();
        unread.extend(gap.filter(|gap| !unread.contains(gap)));
        let covering = pdbs.covering(pod);
        if covering.len() > 1 {
            let key = covering.iter().map(|it| (&it.metadata.namespace, &it.metadata.name));
            overlaps.entry(key.collect()).or_insert((covering, Vec::new())).1.push(pod);
        }
    }
    for (all, pods) in overlaps.into_values() {
        let covered = Covered::of_pods(context.cluster, pdbs, &pods);
        if let Some(verdict) = overlap::verdict(pdbs, &all, pods, &covered) {
            report(context, verdict);
        }
    }
    for outcome in &plan.simulation.pdbs {
        let status = pdbs.status(outcome.pdb);
        for verdict in
            Evictions::new(context.cluster, pdbs, &status, outcome, &plan.simulation).verdicts()
        {
            report_with_plan(context, outcome, verdict);
        }
    }
    selecting_nothing(context);
    context.findings.extend(unread.into_iter().map(|gap| {
        let message = format!("PodDisruptionBudgets were not checked, because {gap}.");
        Finding::new(ids::pdb::UNKNOWN, Severity::Unknown, message)
    }));
}

/// Adds what the rest of the plan has to say: a lack of room is the cause, or `--surge` is a cure.
fn report_with_plan<'a>(
    context: &mut CheckContext<'_, 'a>,
    outcome: &PdbOutcome<'a>,
    (mut finding, pods): Verdict<'a>,
) {
    let workload_of = |pod: &Pod| WorkloadRef::of(pod, &context.cluster.workloads);
    if finding.severity == Severity::Error && finding.id != ids::pdb::PINS_UNREADY {
        let without_room =
            outcome.lost.iter().filter(|(pod, loss)| pod.is_ready() && *loss == Loss::NoRoom);
        let without_room: Vec<WorkloadRef> =
            without_room.map(|(pod, _)| workload_of(pod)).collect();
        let policy = &context.planner.options.policy;
        let reported = without_room
            .iter()
            .find(|it| !policy.allows(ids::NO_ROOM, Some(&it.object())))
            .cloned();
        context
            .beyond_pdb
            .extend(without_room.into_iter().map(|it| (it, &outcome.pdb.metadata.name)));
        let only_room = outcome.lost.iter().all(|(_, loss)| *loss == Loss::NoRoom);
        if let Some(workload) = reported.filter(|_| finding.id == ids::pdb::RUNS_OUT && only_room) {
            let finding = leave_to_operator(context, finding, &pods);
            let finding = finding.related(pods.iter().map(|pod| pod.object()));
            return context.after_no_room.entry(workload).or_default().push(finding);
        }
    }
    let can_surge = |pod: &&Pod| {
        context.plan.workload(&workload_of(pod)).is_some_and(|it| it.surge == Surge::Possible)
    };
    if finding.id == ids::pdb::NEVER_ALLOWS
        && outcome.needs_one_more_pod()
        && pods.iter().all(can_surge)
    {
        let offer = "--surge starts each replacement first, so the PDB can stay as it is.";
        finding = advise(finding, offer);
    }
    if finding.id == ids::pdb::NEVER_ALLOWS {
        finding = pods.iter().take(1).fold(finding, |it, pod| name_hpa(context, outcome, pod, it));
    }
    report(context, (finding, pods));
}

/// A misspelt selector leaves pods unprotected whose owner believes otherwise.
fn selecting_nothing(context: &mut CheckContext<'_, '_>) {
    let pdbs = &context.planner.pdbs;
    let unguarded = context
        .plan
        .leaving()
        .map(|it| it.pod)
        .filter(|pod| pod.is_ready() && pdbs.covering(pod).is_empty());
    let mut namespaces = Vec::from_iter(unguarded.map(|pod| &pod.namespace));
    namespaces.dedup();
    for namespace in namespaces {
        let idle = pdbs.selecting_nothing(namespace);
        let Some(first) = idle.first() else { continue };
        let message = format!(
            "No pod matches the selector of {}, and pods leave this namespace that have no \
             PodDisruptionBudget.",
            words::list(idle.iter().map(|pdb| &pdb.metadata.name))
        );
        let finding = Finding::new(ids::pdb::SELECTS_NOTHING, Severity::Info, message)
            .on(first.object())
            .related(idle.iter().skip(1).map(|pdb| pdb.object()))
            .field(first.object(), FieldPath::of("spec.selector"));
        context.findings.push(finding);
    }
}

fn names(pods: &[&Pod]) -> String {
    words::list(pods.iter().map(|pod| &pod.name))
}

fn report(context: &mut CheckContext<'_, '_>, (finding, pods): Verdict<'_>) {
    for pod in pods.iter().filter(|_| finding.id != ids::pdb::UNKNOWN) {
        let effect =
            context.pdb_effects.entry(pod.uid.clone()).or_insert(PdbEffect::Delayed(finding.id));
        if finding.severity == Severity::Error && matches!(effect, PdbEffect::Delayed(_)) {
            *effect = PdbEffect::Blocked(finding.id);
        }
    }
    let finding = leave_to_operator(context, finding, &pods);
    context.findings.push(finding.related(pods.iter().map(|pod| pod.object())));
}
