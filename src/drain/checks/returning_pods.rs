//! Workloads whose replacements ignore the cordon, and so can come back to the drained node.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::CheckContext;
use super::fixes::change_to;
use super::found::Findings;
use crate::drain::ids;
use crate::drain::plan::WorkloadPlan;
use crate::drain::scheduler::Placement;
use crate::drain::snapshot::{
    Controller, KindFields, PodSpec, Rollout, Snapshot, Taint, Toleration, Workload,
};
use crate::k8s::FieldPath;
use crate::report::{Finding, Fix, Severity};

const HOSTNAME: &str = "kubernetes.io/hostname";

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    for workload in &context.plan.workloads {
        findings.add_all(pod_returns(context.cluster, workload));
    }
    findings
}

fn pod_returns(cluster: &Snapshot, workload: &WorkloadPlan<'_>) -> Option<Finding> {
    let (node, spec) = workload.pods.iter().find_map(|pod_plan| {
        let Some(Placement::Returns(node)) = &pod_plan.placement else { return None };
        Some((node, &pod_plan.replacement.as_ref()?.spec))
    })?;
    let finding = |severity, message: String| {
        Finding::new(ids::POD_RETURNS, severity, message).on(workload.workload_ref.object())
    };
    let is_pinned = !spec.node_name.is_empty() || spec.node_selector.contains(HOSTNAME);
    let severity = if is_pinned { Severity::Error } else { Severity::Warning };

    // An old ReplicaSet keeps its template when its Deployment is corrected.
    if let Some(Workload { template, detail: KindFields::Deployment(rollout), .. }) =
        workload.controller
        && template.node_name.is_empty()
        && !template.tolerates(&Taint::CORDON)
    {
        let message = format!(
            "Its template is corrected, but its pods are of an older one that can come back to {node}."
        );
        return Some(if *rollout == Rollout::Paused {
            finding(severity, message).hint("It is paused. Resume it with kubectl rollout resume.")
        } else {
            finding(Severity::Warning, message).hint("Let its rollout finish first.")
        });
    }

    let message = if !spec.node_name.is_empty() {
        format!("Its template sets nodeName, so its replacement comes straight back to {node}.")
    } else if is_pinned {
        format!(
            "It tolerates the cordon and selects only {node}, so its replacement comes straight back."
        )
    } else {
        format!(
            "It tolerates the cordon, so its replacement can land on {node} again. The drain then fails."
        )
    };
    // The template of a Job cannot be changed.
    let editable = workload.controller.filter(|workload| workload.controller != Controller::Job);
    Some(
        finding(severity, message)
            .hint("--pod-selector can leave it out. To let a pod that returns stay:")
            .offer_allow()
            .fix(editable.and_then(|workload| respect_cordon(cluster, workload))),
    )
}

/// The fix that removes from the template whatever lets its pods ignore a cordon.
fn respect_cordon(cluster: &Snapshot, workload: &Workload) -> Option<Fix> {
    let template = &workload.template;
    let path = FieldPath::of("spec.template.spec");
    let mut change = change_to(workload);
    if !template.node_name.is_empty() {
        // On another node, the pod would start without the files that it keeps on this one.
        if template.volumes.iter().any(|volume| volume.host_path.is_some()) {
            return None;
        }
        change = change.remove(path.key("nodeName"));
    }
    if template.tolerates(&Taint::CORDON) && !template.node_selector.contains(HOSTNAME) {
        let mut tolerations = Vec::new();
        for toleration in &template.tolerations {
            tolerations.extend(without_cordon(cluster, toleration));
        }
        change = change.set(path.key("tolerations"), tolerations);
    }
    if change.edits.is_empty() { None } else { Some(Fix::Change(change)) }
}

/// Tolerations for all that this one tolerates today, except the cordon. No toleration can say "all
/// but one", so a wildcard becomes a list of the taints that the cluster has.
fn without_cordon(cluster: &Snapshot, toleration: &Toleration) -> Vec<Value> {
    let mut with_only_this = PodSpec::default();
    with_only_this.tolerations.push(toleration.clone());
    if !with_only_this.tolerates(&Taint::CORDON) {
        return vec![toleration_json(toleration)];
    }
    let mut keys = BTreeSet::new();
    for taint in cluster.nodes.iter().flat_map(|node| &node.spec.taints) {
        let is_cordon = taint.key == Taint::CORDON.key;
        if taint.effect == "NoSchedule" && !is_cordon && with_only_this.tolerates(taint) {
            keys.insert(&taint.key);
        }
    }
    let mut tolerations: Vec<Value> = keys
        .into_iter()
        .map(|key| json!({"key": key, "operator": "Exists", "effect": "NoSchedule"}))
        .collect();
    if toleration.key.is_empty() && toleration.effect.is_empty() {
        tolerations.push(json!({"operator": "Exists", "effect": "NoExecute"}));
    }
    tolerations
}

/// The toleration as the API writes it, without its empty fields.
fn toleration_json(toleration: &Toleration) -> Value {
    let Toleration { key, operator, value, effect, toleration_seconds } = toleration;
    let mut written = json!({});
    for (field, text) in
        [("key", key), ("operator", operator), ("value", value), ("effect", effect)]
    {
        if !text.is_empty() {
            written[field] = json!(text);
        }
    }
    if let Some(seconds) = toleration_seconds {
        written["tolerationSeconds"] = json!(seconds);
    }
    written
}
