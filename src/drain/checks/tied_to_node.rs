//! Pods that can come back only on their own node, where a roll is to delete that node.

use super::CheckContext;
use super::found::Findings;
use crate::drain::ids;
use crate::drain::plan::PodPlan;
use crate::drain::scheduler::{Placement, Scheduler};
use crate::drain::snapshot::Pod;
use crate::report::{Finding, Severity};
use crate::words;

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    if !context.planner.options.replaces_nodes {
        return findings;
    }
    for workload in &context.plan.workloads {
        let tied: Vec<&Pod> = workload
            .pods
            .iter()
            .filter(|pod_plan| is_tied_to_node(&context.planner.scheduler, pod_plan))
            .map(|pod_plan| pod_plan.pod)
            .collect();
        if tied.is_empty() {
            continue;
        }
        let message = format!(
            "{} would never come back, and data on a local volume would be lost: a volume, a \
             selector or an image rules out any new node.",
            words::list(tied.iter().map(|pod| &pod.name))
        );
        let finding = Finding::new(ids::TIED_TO_NODE, Severity::Error, message)
            .on(workload.workload_ref.object())
            .related(tied.iter().map(|pod| pod.object()))
            .hint("Move it first. If the command or an operator does that:");
        findings.add(finding.offer_allow());
    }
    findings
}

/// Whether the pod's replacement is sure of no other existing node, and no new node would take it.
fn is_tied_to_node<'a>(scheduler: &Scheduler<'a>, pod_plan: &PodPlan<'a>) -> bool {
    let Some(replacement) = &pod_plan.replacement else { return false };
    let lacks_other_node = matches!(
        pod_plan.placement,
        Some(Placement::NoRoom(_) | Placement::Returns(_) | Placement::Unknown(_))
    );
    lacks_other_node && !scheduler.fits_a_new_node(replacement)
}
