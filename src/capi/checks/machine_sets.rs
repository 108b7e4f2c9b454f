//! The finding on MachineSets that lack the labels by which their MachineDeployment is discovered.
//!
//! The autoscaler traces a node to its MachineDeployment only through a MachineSet that matches
//! discovery too, and a MachineSet inherits only `spec.template.metadata.labels`.

use super::discoverer::GroupContext;
use crate::capi::autoscaler::Assessment;
use crate::capi::ids;
use crate::capi::snapshot::{DiscoverySpec, GroupKind, Inventory, Scalable};
use crate::k8s::{FieldPath, Str};
use crate::report::{Change, Finding, Fix, Severity};
use crate::words;

/// Checks that the group's present and future MachineSets match one autoscaler's discovery.
pub(crate) fn check(context: &GroupContext<'_>, assessment: &Assessment<'_>) -> Option<Finding> {
    let GroupContext { inventory, group, .. } = *context;
    if group.kind != GroupKind::Deployment || group.is_planned {
        return None;
    }
    let discovery = &assessment.autoscaler.discovery;
    let specs: Vec<_> = discovery.specs.iter().filter(|spec| spec.matches(group)).collect();
    let labels = &specs.first()?.labels;
    let template_matches = specs.iter().any(|spec| new_sets_would_match(inventory, group, spec));
    let active_sets: Vec<&Scalable> =
        group.machine_sets.iter().filter(|set| set.replicas != Some(0)).collect();
    let unmatched_sets: Vec<&Scalable> =
        active_sets.iter().copied().filter(|set| !discovery.matches(set)).collect();
    if template_matches && unmatched_sets.is_empty() {
        return None;
    }

    let pairs = words::list(labels.iter().map(|(key, value)| format!("{key}={value}")));
    let selection = format!("Autoscaler {} selects by {pairs}", assessment.name());
    let effect = "cannot be traced to the group, and are never scaled down";
    if unmatched_sets.is_empty() && !active_sets.is_empty() {
        let message = format!(
            "{selection}, which spec.template.metadata.labels lacks. After the next rollout its nodes {effect}."
        );
        return Some(Finding::new(ids::SET_UNMATCHED, Severity::Info, message));
    }
    let lacking = if unmatched_sets.is_empty() {
        "the template of its MachineSets".into()
    } else {
        words::list(&unmatched_sets)
    };
    let message = format!("{selection}, which is missing from {lacking}. The nodes {effect}.");

    let mut fixes = Vec::new();
    if !template_matches {
        fixes.push(add_labels(inventory, group, "spec.template.metadata.labels", labels));
    }
    for set in unmatched_sets {
        fixes.push(add_labels(inventory, set, "metadata.labels", labels));
    }
    let finding = Finding::new(ids::SET_UNMATCHED, Severity::Warning, message)
        .hint("Before Cluster API 1.4, changing the template's labels replaces the machines.");
    Some(context.offer_fixes(finding, fixes))
}

/// Whether a MachineSet made from the group's template would have every label that the spec asks for.
fn new_sets_would_match(inventory: &Inventory, group: &Scalable, spec: &DiscoverySpec) -> bool {
    spec.labels.iter().all(|(key, value)| {
        // Cluster API itself labels every MachineSet with its cluster and its MachineDeployment.
        let is_set_by_cluster_api = key.starts_with(inventory.api_group.as_str());
        is_set_by_cluster_api || group.template_labels.get(key) == Some(value)
    })
}

/// A fix that puts labels in one field of an object.
fn add_labels(inventory: &Inventory, object: &Scalable, field: &str, labels: &[(Str, Str)]) -> Fix {
    let mut change = Change::new(&inventory.kind(object.kind.name()), &object.meta);
    for (key, value) in labels {
        change = change.set(FieldPath::of(field).key(key), value.as_str());
    }
    Fix::Change(change)
}
