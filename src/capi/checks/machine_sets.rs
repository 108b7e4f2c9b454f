//! MachineSets that lack the labels by which their MachineDeployment is discovered.

use crate::capi::autoscaler::assessment::Assessment;
use crate::capi::checks::discoverer::{Discoverer, after_prerequisites};
use crate::capi::ids;
use crate::capi::snapshot::scalable::{GroupKind, Scalable};
use crate::k8s::{FieldPath, Str};
use crate::report::{Change, Finding, Fix, Severity};
use crate::words;

/// A node is traced to its MachineDeployment only through a MachineSet that matches as well.
pub fn unselected_sets(
    assessment: &Assessment<'_>,
    group: &Scalable,
    discoverers: &[Discoverer<'_, '_>],
) -> Option<Finding> {
    if group.kind != GroupKind::Deployment || group.is_planned {
        return None;
    }
    let discovery = &assessment.autoscaler.discovery;
    let specs = || discovery.0.iter().filter(|spec| spec.matches(group));
    let labels = &specs().next()?.labels;
    // Cluster API itself labels every MachineSet with its cluster and its MachineDeployment.
    let added = |key: &str| key.starts_with(assessment.inventory.api_group.as_str());
    let handed_down = specs().any(|spec| {
        spec.labels
            .iter()
            .all(|(key, value)| added(key) || group.template_labels.get(key) == Some(value))
    });
    let in_use = group.sets.iter().filter(|set| set.replicas != Some(0));
    let sets: Vec<&Scalable> = in_use.clone().filter(|set| !discovery.matches(set)).collect();
    if handed_down && sets.is_empty() {
        return None;
    }

    let wanted = words::list(labels.iter().map(|(key, value)| format!("{key}={value}")));
    let asks = format!("Autoscaler {} selects by {wanted}", assessment.key());
    let effect = "cannot be traced to the group, and are never scaled down";
    if sets.is_empty() && in_use.count() > 0 {
        let message = format!(
            "{asks}, which spec.template.metadata.labels lacks. After the next rollout its nodes {effect}."
        );
        return Some(Finding::new(ids::SET_UNMATCHED, Severity::Info, message));
    }
    let lacking = match sets.is_empty() {
        true => "the template of its MachineSets".into(),
        false => words::list(&sets),
    };
    let message = format!("{asks}, which is missing from {lacking}. The nodes {effect}.");
    let label = |object: &Scalable, field: &str| {
        let change = Change::new(&assessment.inventory.kind(object.kind.name()), &object.meta);
        let set = |change: Change, (key, value): &(Str, Str)| {
            change.set(FieldPath::of(field).key(key), value.as_str())
        };
        Fix::Change(labels.iter().fold(change, set))
    };
    let template = (!handed_down).then(|| label(group, "spec.template.metadata.labels"));
    let fixes = template.into_iter().chain(sets.iter().map(|set| label(set, "metadata.labels")));
    let finding = Finding::new(ids::SET_UNMATCHED, Severity::Warning, message)
        .hint("Before Cluster API 1.4, changing the template's labels replaces the machines.");
    Some(after_prerequisites(finding, discoverers, fixes.collect()))
}
