//! Findings on node groups that are not scaled as their annotations ask.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::context::{CheckContext, generate_command};
use super::discoverer::{Discoverer, GroupContext};
use super::{machine_sets, sizes};
use crate::capi::autoscaler::{
    Assessment, CannotScaleFromZero, GroupStatus, first_to_read_v1beta2,
};
use crate::capi::ids;
use crate::capi::snapshot::{
    CPU_ANNOTATION, ClusterId, GroupKey, Inventory, MEMORY_ANNOTATION, OPENSHIFT_CAPACITY, Scalable,
};
use crate::report::{Command, Finding, Severity};
use crate::words;

/// A group with size annotations that no autoscaler scales.
struct UnmanagedGroup<'a> {
    group: &'a Scalable,
    /// The reason, as a suffix to the group's name. Empty if no autoscaler discovers the group.
    reason: &'static str,
}

pub(crate) fn check(context: &CheckContext<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for inventory in context.snapshot.inventories.values() {
        let assessments: Vec<_> = context
            .assessments
            .iter()
            .filter(|assessment| assessment.inventory.api_group == inventory.api_group)
            .collect();
        let groups = groups_with_discoverers(context, inventory, &assessments);
        for group in &groups {
            findings.extend(check_group(group));
        }
        findings.extend(check_unmanaged(context, inventory, &assessments, &groups));
    }
    findings
}

/// Pairs each group of the inventory with the autoscalers whose discovery matches it.
fn groups_with_discoverers<'a>(
    context: &CheckContext<'a>,
    inventory: &'a Inventory,
    assessments: &[&'a Assessment<'a>],
) -> Vec<GroupContext<'a>> {
    let mut discoverers: FxHashMap<GroupKey<'a>, Vec<Discoverer<'a>>> = FxHashMap::default();
    for &assessment in assessments {
        for matched in &assessment.matches {
            let discoverer = Discoverer { assessment, status: &matched.status };
            discoverers.entry(matched.group.key()).or_default().push(discoverer);
        }
    }
    let with_discoverers = |group: &'a Scalable| GroupContext {
        inventory,
        group,
        discoverers: discoverers.get(&group.key()).cloned().unwrap_or_default(),
        corrections: context.corrections,
    };
    inventory.groups.iter().map(with_discoverers).collect()
}

/// The findings on one group that a selected autoscaler discovers.
fn check_group(context: &GroupContext<'_>) -> Vec<Finding> {
    let group = context.group;
    let mut discoverers = context.discoverers.clone();
    discoverers.retain(|discoverer| discoverer.assessment.is_selected);
    if discoverers.is_empty() {
        return Vec::new();
    }
    if let Err(error) = &group.bounds {
        return vec![sizes::invalid_size(context, error)];
    }
    // The other faults matter only to an autoscaler that is meant to scale the group.
    discoverers.retain(|discoverer| !discoverer.assessment.is_foreign(group));
    if discoverers.is_empty() {
        return Vec::new();
    }

    let mut findings = Vec::new();
    if let Some(finding) =
        discoverers.iter().find_map(|discoverer| check_status(context, discoverer))
    {
        findings.push(finding.on(group.object()));
    }
    findings.extend(sizes::check_ignored_sizes(context));
    let is_resized = discoverers.iter().any(|Discoverer { assessment, status }| {
        **status == GroupStatus::Managed && !assessment.autoscaler.is_scaled_to_zero()
    });
    if is_resized {
        findings.extend(sizes::check_topology_replicas(context));
        findings.extend(check_paused(context.inventory, group));
    }
    findings
}

/// Reports what keeps one autoscaler from scaling the group up from zero, or down.
fn check_status(context: &GroupContext<'_>, discoverer: &Discoverer<'_>) -> Option<Finding> {
    match discoverer.status {
        GroupStatus::CannotScaleFromZero(reason) => {
            Some(cannot_scale_from_zero(discoverer.assessment, context.group, reason))
        }
        GroupStatus::CapacityUnknown(gap) => {
            let message = format!(
                "It has no replicas, and whether it can scale from zero is unknown: {gap}."
            );
            Some(Finding::new(ids::UNCHECKED, Severity::Unknown, message))
        }
        GroupStatus::Managed => machine_sets::check(context, discoverer.assessment),
        _ => None,
    }
}

/// Warns of a group that the autoscaler goes on resizing while it, or its Cluster, is paused.
fn check_paused(inventory: &Inventory, group: &Scalable) -> Option<Finding> {
    let cluster_is_paused =
        inventory.clusters.get(&group.cluster).is_some_and(|cluster| cluster.is_paused);
    let cause = if cluster_is_paused {
        format!("Its Cluster, {}, is paused", group.cluster)
    } else if group.is_paused {
        format!("It has the annotation {}", inventory.keys.paused)
    } else {
        return None;
    };
    let message = format!(
        "{cause}, so Cluster API makes and deletes none of its machines. The autoscaler still resizes it: it drains nodes that stay, and waits for nodes that never come."
    );
    let mut finding = Finding::new(ids::PAUSED, Severity::Warning, message).on(group.object());
    if cluster_is_paused {
        finding = finding.related([group.cluster.object()]);
    }
    Some(finding.hint(ids::PAUSED.fix))
}

fn cannot_scale_from_zero(
    assessment: &Assessment<'_>,
    group: &Scalable,
    reason: &CannotScaleFromZero<'_>,
) -> Finding {
    let cause = match reason {
        CannotScaleFromZero::TooOld => "scaling from zero needs autoscaler 1.25".into(),
        CannotScaleFromZero::BadAnnotation { key, value } => {
            format!("its annotation {key} is {value:?}, which is no quantity")
        }
        CannotScaleFromZero::TemplateNotUnderstood => {
            let needed = assessment.version.number.map(first_to_read_v1beta2);
            format!(
                "it has no CPU and memory annotations, and reading a v1beta2 template needs autoscaler {}",
                needed.map(|version| version.to_string()).unwrap_or_default()
            )
        }
        CannotScaleFromZero::NoCapacity => {
            "neither its annotations nor its template's status.capacity give both CPU and memory"
                .into()
        }
    };
    let message = format!(
        "It has no replicas and will never get one from autoscaler {}: {cause}.",
        assessment.name()
    );
    let finding = Finding::new(ids::NO_SCALE_FROM_ZERO, Severity::Warning, message)
        .related([assessment.autoscaler.object()]);
    if *reason == CannotScaleFromZero::TooOld {
        return finding.hint("Upgrade the autoscaler, or keep one replica.");
    }
    advise_capacity_annotations(finding, assessment.inventory, group)
}

/// Adds a hint on where to state the CPU and memory of the group's machines.
fn advise_capacity_annotations(
    finding: Finding,
    inventory: &Inventory,
    group: &Scalable,
) -> Finding {
    let [cpu, memory] = if inventory.is_openshift() {
        OPENSHIFT_CAPACITY
    } else {
        [CPU_ANNOTATION, MEMORY_ANNOTATION]
    };
    if let Some(entry) = &group.topology {
        return finding.hint(format!(
            "State what one of its machines offers, as {cpu} and {memory}. They belong in the annotations of topology entry {} in Cluster {}, or of its class in the ClusterClass.",
            entry.name, group.cluster
        ));
    }
    let resource = inventory.kind(group.kind.name()).resource();
    let annotate = Command::kubectl(["annotate", "--overwrite", &resource, &group.meta.name])
        .args([format!("{cpu}=CORES"), format!("{memory}=MEMORY")])
        .namespace(&group.meta.namespace);
    finding.hint("State what one of its machines offers:").command(annotate)
}

/// One finding for each cluster that has annotated groups which no autoscaler scales.
fn check_unmanaged<'a>(
    context: &CheckContext<'a>,
    inventory: &'a Inventory,
    assessments: &[&'a Assessment<'a>],
    groups: &[GroupContext<'a>],
) -> Vec<Finding> {
    // An autoscaler that was not read, or not understood, may scale any group.
    let all_are_known = context.snapshot.workload_gaps.is_empty()
        && assessments.iter().all(|assessment| assessment.autoscaler.settings_are_known());
    if !all_are_known {
        return Vec::new();
    }
    let mut watched_clusters = BTreeSet::new();
    let mut selected_clusters = BTreeSet::new();
    let mut discovered_once_corrected = FxHashSet::default();
    for assessment in assessments {
        watched_clusters.extend(assessment.own_cluster());
        if assessment.is_selected {
            selected_clusters.extend(assessment.own_cluster());
        }
        if let Some(discovery) = &context.corrections.get(assessment).discovery {
            for matched in assessment.version.discover(inventory, discovery) {
                discovered_once_corrected.insert(matched.group.key());
            }
        }
    }

    let mut unmanaged: BTreeMap<&ClusterId, Vec<UnmanagedGroup<'_>>> = BTreeMap::new();
    for GroupContext { group, discoverers, .. } in groups {
        let is_asked_about =
            !context.options.is_narrowed() || selected_clusters.contains(&group.cluster);
        // The finding on the faulty discovery flags already covers a group that they miss.
        let is_covered = discoverers.is_empty() && discovered_once_corrected.contains(&group.key());
        if !group.has_size_annotations() || !is_asked_about || is_covered {
            continue;
        }
        if let Some(reason) = unmanaged_reason(group, discoverers) {
            unmanaged.entry(&group.cluster).or_default().push(UnmanagedGroup { group, reason });
        }
    }
    let mut findings = Vec::new();
    for (cluster, groups) in unmanaged {
        let has_autoscaler = watched_clusters.contains(cluster);
        findings.push(unmanaged_finding(inventory, cluster, &groups, has_autoscaler));
    }
    findings
}

/// Why nothing scales the group, as a suffix to its name. `None` if something scales it, or if
/// another finding gives the reason.
fn unmanaged_reason(group: &Scalable, discoverers: &[Discoverer<'_>]) -> Option<&'static str> {
    let mut reason = "";
    for Discoverer { assessment, status } in discoverers {
        reason = match status {
            GroupStatus::Paused => " (paused)",
            GroupStatus::FixedSize => " (min-size equals max-size, which is skipped before 1.30)",
            GroupStatus::CannotScaleFromZero(_) if assessment.is_foreign(group) => continue,
            _ if assessment.autoscaler.is_scaled_to_zero() => " (its autoscaler is scaled to zero)",
            _ => return None,
        };
    }
    Some(reason)
}

fn unmanaged_finding(
    inventory: &Inventory,
    cluster: &ClusterId,
    groups: &[UnmanagedGroup<'_>],
    has_autoscaler: bool,
) -> Finding {
    let names = groups.iter().map(|UnmanagedGroup { group, reason }| format!("{group}{reason}"));
    let message =
        format!("No autoscaler here scales {}, despite the size annotations.", words::list(names));
    let finding = Finding::new(ids::UNMANAGED, Severity::Warning, message)
        .on(cluster.object())
        .related(groups.iter().map(|unmanaged| unmanaged.group.object()));
    if has_autoscaler {
        let hint = "If that is not intended, see the discovery flags and the version of this cluster's autoscaler.";
        return finding.hint(hint);
    }
    let hint = "One that runs elsewhere, as in the workload cluster, cannot be seen from here. If there is none:";
    finding.hint(hint).command(generate_command(inventory, cluster))
}
