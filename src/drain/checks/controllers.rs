//! Workloads whose controller would not bring a pod back, although there is room for it.

use std::collections::BTreeMap;

use super::CheckContext;
use super::startup::is_attached;
use crate::drain::ids;
use crate::drain::plan::replacement::{ordinal, pods_of};
use crate::drain::plan::{Plan, WorkloadPlan};
use crate::drain::policy::WaitReason;
use crate::drain::snapshot::{KindFields, Pod, PodTerm, Snapshot, WorkloadRef};
use crate::report::{Finding, Severity};
use crate::words;

pub(super) fn check(context: &mut CheckContext<'_, '_>) {
    held_for_good(context);
    for workload_plan in &context.plan.workloads {
        let findings = [
            stalled(context.cluster, context.plan, workload_plan),
            blocked_by_last_replica(context, workload_plan),
        ];
        context.findings.extend(
            findings
                .into_iter()
                .flatten()
                .map(|finding| finding.on(workload_plan.workload_ref.object())),
        );
    }
}

/// The pods that the drain would hold until a replacement is ready, when none will be.
fn held_for_good(context: &mut CheckContext<'_, '_>) {
    let mut held: BTreeMap<WorkloadRef, Vec<&Pod>> = BTreeMap::new();
    for (pod, _) in
        context.plan.simulation.stuck.iter().filter(|(_, it)| *it == WaitReason::MinReady)
    {
        held.entry(WorkloadRef::of(pod, &context.cluster.workloads)).or_default().push(pod);
    }
    let policy = &context.planner.options.policy;
    let is_cause =
        |it: &Finding| it.id == ids::NO_ROOM && it.severity == Severity::Error && policy.fails(it);
    let causes = context.findings.iter().enumerate().filter(|(_, it)| is_cause(it));
    let causes: BTreeMap<_, _> = causes.map(|(index, it)| (it.object.clone(), index)).collect();
    for (workload, pods) in held {
        let held = words::list(pods.iter().map(|pod| &pod.name));
        let (purpose, remedy) = match context.plan.workload(&workload).filter(|it| it.quorum > 0) {
            Some(it) => (
                format!("Its quorum needs {} of {} members ready. ", it.quorum, it.quorum_members),
                "Repair its members or make room first.",
            ),
            None => (String::new(), "Make room first."),
        };
        let message = format!(
            "{purpose}The drain would hold {held} until a replacement is ready, and none will be."
        );
        let finding = Finding::new(ids::LAST_REPLICA, Severity::Error, message)
            .on(workload.object())
            .related(pods.iter().map(|pod| pod.object()))
            .hint(format!("{remedy} To evict all the same, and take the workload down:"))
            .offer_allow();
        match causes.get(&finding.object) {
            Some(&cause) => context.findings[cause].consequences.push(finding),
            None => context.findings.push(finding),
        }
    }
}

/// An ordered StatefulSet creates no pod while an earlier one is not ready.
fn stalled(
    cluster: &Snapshot,
    plan: &Plan<'_>,
    workload_plan: &WorkloadPlan<'_>,
) -> Option<Finding> {
    let set = workload_plan
        .workload
        .filter(|set| matches!(set.detail, KindFields::StatefulSet { ordered: true, .. }))?;
    let ready = || workload_plan.pods().filter(|pod| pod.is_ready());
    let after =
        |earlier: &Pod| Vec::from_iter(ready().filter(|pod| ordinal(pod) > ordinal(earlier)));
    let finding = |severity, earlier: &Pod, state: &str| {
        let later = words::list(after(earlier).iter().map(|pod| &pod.name));
        let message = format!(
            "It creates pods in order, and {} {state}, so {later} would not come back.",
            earlier.name
        );
        Finding::new(ids::STATEFULSET_STALLED, severity, message)
    };

    let mut never_created = plan.simulation.never_created.iter().map(|(_, earlier)| *earlier);
    if let Some(earlier) =
        never_created.find(|earlier| workload_plan.pods().any(|pod| pod.uid == earlier.uid))
    {
        let hint =
            format!("Drain the other nodes first, and {} in a run of its own.", earlier.node);
        return Some(finding(Severity::Error, earlier, "will have no room").hint(hint));
    }

    if workload_plan.ready >= set.replicas as usize {
        return None;
    }
    let unready = pods_of(cluster, set).filter(|pod| !pod.is_ready());
    let earlier = unready.min_by_key(|pod| ordinal(pod)).filter(|pod| !after(pod).is_empty())?;
    // A resumed drain still holds the last of the replicas that it began with.
    let severity = if after(earlier).len() >= workload_plan.once_ready {
        Severity::Error
    } else {
        Severity::Warning
    };
    Some(
        finding(severity, earlier, "is not ready").hint(format!("Repair {} first.", earlier.key())),
    )
}

/// The drain holds the last replica until a replacement is ready, and that pod can be in its way.
fn blocked_by_last_replica(
    context: &CheckContext<'_, '_>,
    workload_plan: &WorkloadPlan<'_>,
) -> Option<Finding> {
    let cluster = context.cluster;
    if workload_plan.workload_ref.replica_controller().is_none()
        || workload_plan.ready < 2
        || workload_plan.ready_elsewhere() > 0
        || workload_plan.replicas(&context.planner.guards).min_ready == 0
    {
        return None;
    }
    let (pod, replacement) = workload_plan.replacements().find(|(pod, _)| pod.is_ready())?;
    if workload_plan.pods().any(|other| other.node != pod.node) {
        return None;
    }
    let keeps_together = |term: &PodTerm| {
        let selects =
            |pod: &Pod| term.label_selector.as_ref().is_some_and(|it| it.matches(&pod.labels));
        let mut selected =
            cluster.pods.within(&pod.namespace).iter().filter(|it| it.is_active() && selects(it));
        term.topology_key == "kubernetes.io/hostname"
            && selects(pod)
            && selected.all(|it| it.node == pod.node)
    };
    let is_single_node = |name: &&crate::k8s::Str| {
        let claim = cluster.claims.get(&pod.namespace, name).ok().flatten();
        let volume = claim
            .filter(|it| !it.is_shared())
            .and_then(|it| cluster.volumes.get("", &it.spec.volume_name).ok()?);
        volume.is_some_and(|it| it.spec.csi.is_some())
            && workload_plan.pods().all(|pod| pod.spec.claims().any(|own| own == *name))
    };
    let mut terms =
        replacement.spec.affinity.iter().flat_map(|affinity| &affinity.pod_affinity.required);
    let (severity, cause) = if terms.any(keeps_together) {
        (Severity::Error, "Its pods must share a node".into())
    } else {
        let claim = replacement.spec.claims().find(is_single_node)?;
        (
            if is_attached(cluster, pod, claim) { Severity::Error } else { Severity::Warning },
            format!("Its pods share the claim {claim}, which one node at a time can use"),
        )
    };
    let message = format!("{cause}, so no replacement starts while the last replica is held.");
    let finding =
        Finding::new(ids::LAST_REPLICA, severity, message).on(workload_plan.workload_ref.object());
    Some(finding.hint("To move them together, with downtime:").offer_allow())
}
