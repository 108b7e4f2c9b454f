//! The rule on room: what the scheduler's verdicts on its replacements mean for each workload.

use super::found::{Findings, Found};
use super::{CheckContext, LostNodes, Question};
use crate::drain::ids;
use crate::drain::plan::{PodPlan, WorkloadPlan};
use crate::drain::scheduler::Placement;
use crate::drain::snapshot::Amounts;
use crate::k8s::Quantity;
use crate::report::{Command, Finding, Severity};
use crate::words;

/// How many of a workload's replacements find no node, and what that leaves it with.
struct Shortage<'p, 'a> {
    workload: &'p WorkloadPlan<'a>,
    /// The pods whose replacements find no node.
    stranded: Vec<&'p PodPlan<'a>>,
    /// The scheduler's reasons for the first of them.
    why: &'p str,
    /// How many of the stranded pods are ready now.
    lost: usize,
    /// How many replicas are ready afterwards.
    kept: usize,
    /// Who has the replicas that are kept: "It", or an operator that runs each as a Deployment.
    keeper: &'static str,
}

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    let unplaced_in_all = requests_without_room(context.plan.leaving());
    for workload in &context.plan.workloads {
        let object = || workload.workload_ref.object();
        if let Some(shortage) = Shortage::find(context, workload) {
            let finding = no_room(&shortage, &unplaced_in_all, context);
            findings.add(Found::on_replacement(finding.on(object())));
        }
        // That one replica has no room says nothing of the others.
        if let Some(finding) = may_lack_room(workload, context.question) {
            findings.add(Found::on_replacement(finding.on(object())));
        }
        if let Some(finding) = may_get_unfit_node(workload, context.question) {
            findings.add(finding.on(object()));
        }
    }
    findings
}

impl<'p, 'a> Shortage<'p, 'a> {
    /// Collects the workload's replacements that find no node. It is `None` if there are none.
    fn find(context: &CheckContext<'_, 'a>, workload: &'p WorkloadPlan<'a>) -> Option<Self> {
        let stranded: Vec<&PodPlan<'a>> =
            workload.pods.iter().filter(|pod_plan| pod_plan.lacks_room()).collect();
        let first = *stranded.first()?;
        let Some(Placement::NoRoom(why)) = &first.placement else { return None };
        let lost = stranded.iter().filter(|pod_plan| pod_plan.pod.is_ready()).count();
        let siblings = context.plan.peers.sibling_deployments(first.pod);
        Some(Self {
            workload,
            stranded,
            why: why.trim_end_matches('.'),
            lost,
            kept: siblings
                .map_or(workload.ready.saturating_sub(lost), |peers| peers.ready_afterwards()),
            keeper: siblings.map_or("It", |peers| peers.operator.name),
        })
    }

    /// Such as "2 of 3 replacements: 2 lack 1 CPU".
    fn summary(&self) -> String {
        let replacements = words::count(self.workload.replacements().count(), "replacement");
        format!("{} of {replacements}: {}", self.stranded.len(), self.why)
    }
}

/// Returns the finding on a workload whose replacements find no node. `unplaced_in_all` is what the
/// replacements with no room request, over all workloads.
fn no_room(
    shortage: &Shortage<'_, '_>,
    unplaced_in_all: &Requests,
    context: &CheckContext<'_, '_>,
) -> Finding {
    let finding = match context.question {
        Question::Loss(nodes) => no_room_after_loss(shortage, unplaced_in_all, nodes),
        Question::Drain | Question::Audit => {
            no_room_in_drain(shortage, context.planner.options.out_of_service)
        }
    };
    finding.related(shortage.stranded.iter().map(|pod_plan| pod_plan.pod.object()))
}

/// A drain may leave replacements Pending, as long as the workload keeps a ready replica and its
/// PodDisruptionBudget lets the evictions through.
fn no_room_in_drain(shortage: &Shortage<'_, '_>, is_out_of_service: bool) -> Finding {
    let Shortage { workload, lost, kept, keeper, .. } = *shortage;
    let (severity, outcome) = if workload.ready == 0 && is_out_of_service {
        (Severity::Error, "It would stay down.".into())
    } else if lost == 0 {
        (Severity::Warning, "Those pods are not ready now either.".into())
    } else if kept == 0 {
        (Severity::Error, "It would be left with no ready replica.".into())
    } else if let Some(pdb) = workload.exhausted_pdb {
        let pdb = &pdb.metadata.name;
        let outcome =
            format!("PodDisruptionBudget {pdb} cannot spare them, so the drain would hang.");
        (Severity::Error, outcome)
    } else {
        let kept = words::count(kept, "replica");
        let outcome =
            format!("{keeper} keeps {kept} ready, and the rest stay Pending until there is room.");
        (Severity::Warning, outcome)
    };
    let message = format!("No room for {}.\n{outcome}", shortage.summary());
    let finding = Finding::new(ids::NO_ROOM, severity, message);
    if severity != Severity::Error {
        return finding;
    }
    let mut to_allow = vec![ids::NO_ROOM];
    // Of several replicas, the drain would otherwise still hold the last.
    if kept == 0 && lost > 1 {
        to_allow.push(ids::LAST_REPLICA);
    }
    let hint = "Add or uncordon a node, or free capacity. If an autoscaler will add one, pass \
        --node-autoscaler yes. To accept the loss:";
    finding.hint(hint).command(Command::allow(&to_allow, Some(&workload.workload_ref.object())))
}

/// A cluster that is to survive the loss must have room for every replacement.
fn no_room_after_loss(
    shortage: &Shortage<'_, '_>,
    unplaced_in_all: &Requests,
    nodes: LostNodes<'_>,
) -> Finding {
    let mut message = format!("{nodes}, there is no room for {}.", shortage.summary());
    let unplaced = requests_without_room(shortage.stranded.iter().copied());
    if unplaced.cpu > Quantity::ZERO || unplaced.memory > Quantity::ZERO {
        message += &format!("\nIt is short of {}", unplaced.describe());
        if unplaced.describe() != unplaced_in_all.describe() {
            message += &format!("; all workloads, {}", unplaced_in_all.describe());
        }
        message += ".";
    }
    Finding::new(ids::NO_ROOM, Severity::Error, message)
        .hint("Add capacity elsewhere, or loosen the constraint named above.")
}

/// The CPU and memory that some pods request together.
struct Requests {
    cpu: Quantity,
    memory: Quantity,
}

impl Requests {
    fn describe(&self) -> String {
        format!("{} CPU and {} of memory", self.cpu, self.memory)
    }
}

/// What the replacements of these pods request, as far as they find no node.
fn requests_without_room<'p, 'a: 'p>(pods: impl Iterator<Item = &'p PodPlan<'a>>) -> Requests {
    let mut total = Amounts::default();
    for pod_plan in pods.filter(|pod_plan| pod_plan.lacks_room()) {
        if let Some(replacement) = &pod_plan.replacement {
            total.add(&replacement.spec.requests());
        }
    }
    Requests { cpu: total.get("cpu"), memory: total.get("memory") }
}

fn may_lack_room(workload: &WorkloadPlan<'_>, question: Question<'_>) -> Option<Finding> {
    let why = workload.placements().find_map(|placement| match placement {
        Placement::Unknown(why) => Some(why.trim_end_matches('.')),
        _ => None,
    })?;
    let message = if let Question::Loss(nodes) = question {
        format!("{nodes}, its replacements may or may not find a node: {why}.")
    } else {
        let is_paced =
            workload.pods.len() > 1 && workload.workload_ref.replica_controller().is_some();
        let pace = if is_paced { " It moves one replica at a time." } else { "" };
        format!("Could not tell whether its replacements find a node: {why}.{pace}")
    };
    Some(Finding::new(ids::PLACEMENT_UNKNOWN, Severity::Unknown, message))
}

/// The scheduler does not know that a node has the wrong operating system, or lacks a CSI driver.
fn may_get_unfit_node(workload: &WorkloadPlan<'_>, question: Question<'_>) -> Option<Finding> {
    let why = workload.placements().find_map(|placement| match placement {
        Placement::MayNotStart(why) => Some(why),
        _ => None,
    })?;
    let warning =
        |message: String| Finding::new(ids::REPLACEMENT_FAILS, Severity::Warning, message);
    Some(match question {
        Question::Loss(nodes) => {
            warning(format!("{nodes}, a replacement may get a node where it cannot start: {why}."))
        }
        Question::Drain | Question::Audit => warning(format!(
            "The scheduler may send its replacement to a node where it cannot start: {why}."
        ))
        .hint("Give it a nodeSelector for the nodes that it can run on, or taint the others."),
    })
}
