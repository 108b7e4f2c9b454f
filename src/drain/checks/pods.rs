//! Pods that need a flag, that nothing replaces, or that carry a marker for drainers.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A workload is awaited if the drain ends only once its
//! replacements are ready.

use std::collections::BTreeMap;

use super::found::{Findings, ListEntry};
use super::{CheckContext, Question};
use crate::drain::findings::{Unchecked, on_pods};
use crate::drain::ids;
use crate::drain::policy::filters::{Blocker, FilterResult, SAFE_TO_EVICT};
use crate::drain::snapshot::{Controller, Lookup, OwnerKind, Pod, WorkloadRef};
use crate::k8s::ObjectRef;
use crate::report::{Finding, Severity};

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    findings.add_all(blocked_pods(context));
    findings.add_all(unreplaced_pods(context));
    note_unknown_controllers(context, &mut findings.unchecked);

    let cause =
        "The drain would await these pods, but they never finish unless something deletes them";
    let hint =
        "Remove their marker, narrow --wait-for-completion, or leave them out with --pod-selector.";
    let finding = Finding::new(ids::POD_STUCK, Severity::Warning, cause).hint(hint);
    findings.add_list(finding, awaited_replicas(context));

    let cause =
        "Marked safe-to-evict: \"false\" for the cluster autoscaler, and evicted all the same";
    let finding = Finding::new(ids::NOT_SAFE_TO_EVICT, Severity::Warning, cause);
    findings.add_list(context.question.as_cost(finding), marked_not_safe(context));
    findings
}

/// An error for the pods that each blocker keeps from being evicted, and a warning for those that
/// are evicted all the same, under `--allow` or `--best-effort`.
fn blocked_pods(context: &CheckContext<'_, '_>) -> Vec<Finding> {
    let mut blocked: BTreeMap<Blocker, Vec<&Pod>> = BTreeMap::new();
    let mut overruled: BTreeMap<Blocker, Vec<&Pod>> = BTreeMap::new();
    for (pod, filter) in &context.plan.pods {
        let (by_blocker, blockers) = match filter {
            FilterResult::Blocked(blockers) => (&mut blocked, blockers),
            FilterResult::Evict(blockers) => (&mut overruled, blockers),
            FilterResult::Wait | FilterResult::Skip(_) => continue,
        };
        for blocker in blockers {
            by_blocker.entry(*blocker).or_default().push(pod);
        }
    }
    let mut findings: Vec<Finding> =
        blocked.iter().map(|(blocker, pods)| blocker.finding(pods)).collect();
    for (blocker, pods) in overruled {
        // `unreplaced_pods` reports the pods that go without a controller, whichever flag let them.
        if matches!(blocker, Blocker::Orphan | Blocker::Unmanaged) {
            continue;
        }
        let warning = |pods: &[&Pod]| Finding {
            severity: Severity::Warning,
            hint: None,
            ..blocker.finding(pods)
        };
        findings.extend(one_for_each_exception(context, blocker, pods, &warning));
    }
    findings
}

/// The active pods that are evicted although they have no controller, or one that is gone.
fn unreplaced_pods(context: &CheckContext<'_, '_>) -> Vec<Finding> {
    let mut unmanaged = Vec::new();
    let mut orphaned = Vec::new();
    for (pod, filter) in &context.plan.pods {
        if !matches!(filter, FilterResult::Evict(_)) || !needs_replacement(pod) {
            continue;
        }
        match controller_of(context, pod) {
            None => unmanaged.push(*pod),
            Some(Lookup::Gone) => orphaned.push(*pod),
            Some(_) => {}
        }
    }
    // An audit takes `--force` for granted, so nobody has accepted the loss there.
    let is_accepted = context.planner.options.force && context.question == Question::Drain;
    let severity = if is_accepted { Severity::Info } else { Severity::Warning };
    let mut findings = Vec::new();
    for (blocker, pods, cause) in [
        (Blocker::Unmanaged, unmanaged, "Evicted for good, as no controller replaces them"),
        (Blocker::Orphan, orphaned, "Evicted for good, as their controller is gone"),
    ] {
        let finding = |pods: &[&Pod]| on_pods(blocker.id(), severity, pods, cause);
        findings.extend(one_for_each_exception(context, blocker, pods, &finding));
    }
    findings
}

/// Groups the pods by the object, a pod or its workload, for which the guards make an exception from
/// the blocker. Each group's finding is on that object, so that `--strict` spares it.
fn one_for_each_exception(
    context: &CheckContext<'_, '_>,
    blocker: Blocker,
    pods: Vec<&Pod>,
    finding_on: &dyn Fn(&[&Pod]) -> Finding,
) -> Vec<Finding> {
    let filters = &context.planner.guards.filters;
    let mut by_exception: BTreeMap<Option<ObjectRef>, Vec<&Pod>> = BTreeMap::new();
    for pod in pods {
        let exception = filters.exception(blocker, pod, &context.cluster.workloads);
        by_exception.entry(exception).or_default().push(pod);
    }
    let mut findings = Vec::new();
    for (exception, pods) in by_exception {
        let finding = finding_on(&pods);
        findings.push(Finding { object: exception.or(finding.object), ..finding });
    }
    findings
}

/// Notes the leaving pods of which it cannot be said what their controller will create.
fn note_unknown_controllers(context: &CheckContext<'_, '_>, unchecked: &mut Unchecked) {
    for (pod, filter) in &context.plan.pods {
        let leaves = matches!(filter, FilterResult::Evict(_) | FilterResult::Blocked(_))
            && pod.controller.as_deref().and_then(Controller::of) != Some(Controller::DaemonSet);
        if leaves
            && needs_replacement(pod)
            && let Some(Lookup::Unknown(gap)) = controller_of(context, pod)
        {
            unchecked.gap("the templates that replacements come from", gap);
        }
    }
    for workload in &context.plan.workloads {
        if let OwnerKind::Custom(kind) = &workload.workload_ref.owner_kind
            && workload.replacements().next().is_some()
        {
            let reason = format!("a {kind} is not a built-in controller");
            let namespace = workload.workload_ref.namespace.clone();
            unchecked.because("that every pod comes back", reason, Some(namespace));
        }
    }
}

/// A pod that a surge has detached has its replacement already.
fn needs_replacement(pod: &Pod) -> bool {
    pod.is_active() && pod.detached().is_none()
}

/// Looks up the pod's controller. It is `None` if the pod names none.
fn controller_of<'a>(context: &CheckContext<'_, 'a>, pod: &Pod) -> Option<Lookup<'a>> {
    Some(context.cluster.workloads.get(&pod.namespace, pod.controller.as_deref()?))
}

/// The pods that the drain would await although their controller restarts them whenever they end.
fn awaited_replicas(context: &CheckContext<'_, '_>) -> Vec<ListEntry> {
    let mut entries = Vec::new();
    for (pod, filter) in &context.plan.pods {
        if *filter == FilterResult::Wait
            && WorkloadRef::of(pod, &context.cluster.workloads).replica_controller().is_some()
        {
            entries.push(ListEntry::pod(pod));
        }
    }
    entries
}

fn marked_not_safe(context: &CheckContext<'_, '_>) -> Vec<ListEntry> {
    let leaving = context.plan.leaving().map(|pod_plan| pod_plan.pod);
    leaving
        .filter(|pod| pod.is_active() && pod.annotations.get(SAFE_TO_EVICT) == Some("false"))
        .map(ListEntry::pod)
        .collect()
}
