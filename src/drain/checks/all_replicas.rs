//! Workloads whose ready replicas are all on one of the nodes to drain.
//!
//! A detached pod has been taken from its ReplicaSet, which then starts another.

use serde_json::json;

use super::CheckContext;
use super::fixes::{change_to, new_pdb, selector_json};
use super::found::{Cause, Findings, Found};
use crate::drain::plan::WorkloadPlan;
use crate::drain::snapshot::{Controller, OwnerKind, Snapshot, Workload};
use crate::drain::{ids, operators};
use crate::k8s::{FieldPath, Selector};
use crate::report::{Finding, Fix, Severity};

/// The findings that say more exactly what it costs to have every replica on the node.
const CAUSES: [Cause; 2] = [Cause::Finding(ids::LAST_REPLICA), Cause::Finding(ids::QUORUM_LOST)];

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    for workload in &context.plan.workloads {
        if let Some(finding) = all_on_one_node(context, workload) {
            findings
                .add(Found::following_from(finding.on(workload.workload_ref.object()), &CAUSES));
        }
    }
    findings
}

fn all_on_one_node(context: &CheckContext<'_, '_>, workload: &WorkloadPlan<'_>) -> Option<Finding> {
    let node = &workload.pods().find(|pod| pod.is_ready())?.node;
    let on_node = workload
        .pods()
        .filter(|pod| pod.is_ready() && pod.node == *node && pod.detached().is_none())
        .count();
    if on_node < 2 || on_node < workload.ready {
        return None;
    }
    if workload.workload_ref.is(Controller::Job) || workload.pods().all(operators::runs_once) {
        return None;
    }
    let finding = |severity, consequence: &str| {
        let message = format!("All {on_node} ready replicas are on {node}. {consequence}");
        Finding::new(ids::ALL_REPLICAS_ON_NODE, severity, message)
    };
    if workload.pods().any(|pod| !context.planner.pdbs.covering(pod).is_empty()) {
        if !context.question.wants_notes() {
            return None;
        }
        let consequence = "Its PodDisruptionBudget paces the drain, but a failure of the node would take them all.";
        return Some(finding(Severity::Info, consequence));
    }
    if matches!(workload.workload_ref.owner_kind, OwnerKind::Custom(_)) {
        let hint = "A PodDisruptionBudget would pace them.";
        return Some(finding(Severity::Warning, "They leave together.").hint(hint));
    }
    if workload.replicas(&context.planner.guards).min_ready == 0 {
        return Some(finding(Severity::Warning, "They leave together."));
    }
    let consequence = "This drain holds the last until a replacement is ready; a failure of the \
        node, or another tool, would take them all.";
    let hint = "A PodDisruptionBudget and a topology spread constraint prevent that. Changing the \
        template rolls the workload.";
    let fixes = workload.controller.map(|workload| pdb_and_spread(context.cluster, workload));
    Some(finding(Severity::Warning, consequence).hint(hint).fix(fixes.unwrap_or_default()))
}

/// A PodDisruptionBudget and a spread constraint for the workload, as far as each can be added.
fn pdb_and_spread(cluster: &Snapshot, workload: &Workload) -> Vec<Fix> {
    let selector = if workload.selector.is_empty() {
        Selector::from(&*workload.template_labels)
    } else {
        workload.selector.clone()
    };
    let mut fixes = Vec::new();
    if can_add_pdb(cluster, workload, &selector) {
        fixes.push(new_pdb(&workload.namespace, &workload.name, &selector));
    }
    if workload.template.topology_spread_constraints.is_empty() {
        let spread = json!([{
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": selector_json(&selector),
        }]);
        let path = FieldPath::of("spec.template.spec.topologySpreadConstraints");
        fixes.push(Fix::Change(change_to(workload).set(path, spread)));
    }
    fixes
}

/// Whether the workload's name is free for a PDB, and no pod that the selector matches has one. The
/// server evicts no pod that has two.
fn can_add_pdb(cluster: &Snapshot, workload: &Workload, selector: &Selector) -> bool {
    let Ok(mut pdbs) = cluster.pdbs.within(&workload.namespace) else { return false };
    let pods = cluster.pods.within(&workload.namespace);
    let selected: Vec<_> = pods.iter().filter(|pod| selector.matches(&pod.labels)).collect();
    !pdbs
        .any(|pdb| pdb.metadata.name == workload.name || selected.iter().any(|pod| pdb.covers(pod)))
}
