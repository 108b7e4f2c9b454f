//! Workloads that are left with no ready replica, until a replacement is ready or for ever.
//!
//! A surge starts a pod's replacement before the pod is evicted.

use super::found::{Cause, Findings, Found};
use super::{CheckContext, Question};
use crate::drain::options::Surging;
use crate::drain::plan::{Surge, WorkloadPlan};
use crate::drain::snapshot::{KindFields, OwnerKind, Rollout};
use crate::drain::{ids, operators};
use crate::report::{Finding, Severity};

/// The findings that already say that the workload goes down.
const CAUSES: [Cause; 2] =
    [Cause::Finding(ids::SURGE_BLOCKED), Cause::Finding(ids::WEBHOOK_BACKEND)];

/// The numbers that decide whether a workload goes down.
pub(crate) struct ReplicaCounts {
    /// How many replicas its controller wants. `None` for a pod with no controller, or with one
    /// that is not built in.
    pub desired: Option<usize>,
    /// How many of its replicas are ready, or are about to be.
    pub serving: usize,
    /// How many ready replicas are not on the nodes in question.
    pub elsewhere: usize,
}

/// The rule on single replicas. The caller puts the finding on its workload.
pub(crate) fn no_ready_replica(counts: &ReplicaCounts, question: Question<'_>) -> Option<Finding> {
    if counts.elsewhere > 0 {
        return None;
    }
    let message = match question {
        Question::Loss(nodes) => {
            let message = format!("{nodes}, it has no ready replica.");
            let finding = Finding::new(ids::NO_READY_REPLICA, Severity::Error, message);
            return Some(finding.hint(ids::NO_READY_REPLICA.fix));
        }
        // A drain holds the last of several replicas until a replacement is ready.
        _ if counts.serving != 1 => return None,
        Question::Audit if counts.desired == Some(1) => {
            "With one replica, a workload is down from its eviction until its replacement is ready."
        }
        Question::Drain | Question::Audit => {
            "It is down until the replacement is ready, as it has one ready replica."
        }
    };
    Some(downtime(message, question))
}

/// The finding on a pod whose work stops until it is replaced.
pub(crate) fn downtime(message: impl Into<String>, question: Question<'_>) -> Finding {
    question.as_cost(Finding::new(ids::SINGLE_REPLICA, Severity::Warning, message))
}

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    for workload in &context.plan.workloads {
        let found = if matches!(context.question, Question::Loss(_)) {
            [lost_with_nodes(context, workload), None]
        } else if matches!(workload.workload_ref.owner_kind, OwnerKind::Custom(_)) {
            [primary_without_standby(context, workload), only_server(context, workload)]
        } else {
            [evicted_before_replaced(context, workload), None]
        };
        for finding in found.into_iter().flatten() {
            findings
                .add(Found::following_from(finding.on(workload.workload_ref.object()), &CAUSES));
        }
    }
    findings
}

fn lost_with_nodes<'a>(
    context: &CheckContext<'_, 'a>,
    workload: &WorkloadPlan<'a>,
) -> Option<Finding> {
    let pod = workload.pods().find(|pod| pod.is_ready() && !operators::runs_once(pod))?;
    let elsewhere = match context.plan.peers.sibling_deployments(pod) {
        Some(peers) => peers.ready_elsewhere(),
        None => workload.ready_elsewhere(),
    };
    let counts = ReplicaCounts { desired: workload.desired(), serving: workload.ready, elsewhere };
    let mut finding = no_ready_replica(&counts, context.question)?;
    if workload.workload_ref.owner_kind == OwnerKind::None
        && let Question::Loss(nodes) = context.question
    {
        finding.message = format!("{nodes}, it is gone for good.");
        finding = finding.hint("Run it under a controller.");
    }
    Some(finding)
}

/// Returns a finding if a workload of a built-in controller is down until its replacement is ready.
/// If the replacement has no room, the finding on that is enough.
fn evicted_before_replaced<'a>(
    context: &CheckContext<'_, 'a>,
    workload: &WorkloadPlan<'a>,
) -> Option<Finding> {
    if !workload.has_downtime() || workload.surge == Surge::Planned || workload.lacks_room() {
        return None;
    }
    let is_declared_single = context
        .declared
        .is_some_and(|declared| declared.single_replicas.contains(&workload.workload_ref.object()));
    if is_declared_single {
        return None;
    }
    let siblings = workload.pods().find_map(|pod| context.plan.peers.sibling_deployments(pod));
    let counts = ReplicaCounts {
        desired: workload.desired(),
        serving: workload.expected(),
        elsewhere: siblings.map_or(0, |peers| peers.ready.saturating_sub(peers.leaving.len())),
    };
    let finding = no_ready_replica(&counts, context.question)?;
    if context.question != Question::Drain {
        return Some(finding);
    }
    Some(finding.hint(surge_hint(context, workload)))
}

/// Says whether `--surge` would spare the workload its downtime.
fn surge_hint(context: &CheckContext<'_, '_>, workload: &WorkloadPlan<'_>) -> String {
    if let Surge::Unfit(reason) | Surge::Blocked(reason, _) = &workload.surge {
        return format!("--surge cannot help: {reason}.");
    }
    let detail = workload.controller.map(|workload| &workload.detail);
    let rollouts_stop_first = matches!(detail, Some(KindFields::Deployment(Rollout::StopsFirst)));
    if rollouts_stop_first && context.planner.guards.surging == Surging::ByDefault {
        return "Its own rollouts may stop the old pod first. If the new one can be ready beside \
            it, --surge starts the replacement first."
            .into();
    }
    "--surge starts the replacement first.".into()
}

/// Returns a finding if a database's primary leaves and no standby can take over. This covers the
/// databases whose operator is itself the controller of their pods.
fn primary_without_standby<'a>(
    context: &CheckContext<'_, 'a>,
    workload: &WorkloadPlan<'a>,
) -> Option<Finding> {
    let primary = workload.pods().find(|pod| pod.is_ready() && operators::is_primary(pod))?;
    if context.plan.peers.group_of(primary)?.ready != 1 {
        return None;
    }
    let message = "It is down until its primary is ready again, as it has no ready standby.";
    Some(downtime(message, context.question))
}

/// Returns a finding if the pod is a sole server that only an operator replaces, such as the NFS
/// server of a shared volume.
fn only_server<'a>(context: &CheckContext<'_, 'a>, workload: &WorkloadPlan<'a>) -> Option<Finding> {
    let services = &context.planner.services;
    for pod in workload.pods() {
        let is_server = pod.is_ready() && context.cluster.workloads.servers.contains(&pod.uid);
        // An operator's pod that has peers is judged together with them.
        if !is_server || context.plan.peers.group_of(pod).is_some() {
            continue;
        }
        for service in services.selecting(pod) {
            if services.ready_endpoints(service, None) != 1 {
                continue;
            }
            let message = format!(
                "{} is the only ready pod of Service {}. Whatever uses that, such as a shared \
                 volume, stalls until the pod is replaced.",
                pod.name, service.metadata.name
            );
            return Some(downtime(message, context.question).related([pod.object()]));
        }
    }
    None
}
