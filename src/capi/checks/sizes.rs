//! Findings on size annotations that are invalid or ignored, and on replicas that a topology resets.

use super::discoverer::GroupContext;
use crate::capi::ids;
use crate::capi::snapshot::{Bounds, BoundsError, TOPOLOGY_OWNED, parse_size};
use crate::k8s::FieldPath;
use crate::report::{Change, Finding, Fix, Severity};
use crate::words;

/// The key and the new value of an annotation.
type Annotation<'a> = (&'a str, String);

/// The finding on a group whose size annotations the autoscaler rejects.
pub(crate) fn invalid_size(context: &GroupContext<'_>, error: &BoundsError) -> Finding {
    let assessments = || context.discoverers.iter().map(|discoverer| discoverer.assessment);
    let message = format!(
        "Autoscaler {} scales nothing: one invalid node group empties its whole list. This one is invalid: {error}.",
        words::list(assessments().map(|assessment| assessment.name()))
    );
    let finding = Finding::new(ids::INVALID_SIZE, Severity::Error, message)
        .on(context.group.object())
        .related(assessments().map(|assessment| assessment.autoscaler.object()));

    let keys = &context.inventory.keys;
    let written = keys.written_sizes(&context.group.meta.annotations);
    let Bounds { min, max } = propose_bounds(written.min, written.max, context.group.size());
    let mut annotations = Vec::new();
    for (key, text, size) in
        [(&keys.min_size, written.min, min), (&keys.max_size, written.max, max)]
    {
        // A missing annotation counts as 0.
        if text.map_or(Some(0), parse_size) != Some(size) {
            annotations.push((key.as_str(), size.to_string()));
        }
    }
    let hint = format!(
        "The fix makes the bounds {min} to {max}, going by its present size. Put in those that you meant."
    );
    offer_annotations(context, finding, hint, &annotations)
}

/// Valid bounds that keep each written value that can be read, and take the group's present size
/// in place of any other.
fn propose_bounds(min_text: Option<&str>, max_text: Option<&str>, size: u64) -> Bounds {
    let readable_max = max_text.and_then(|text| parse_size(text.trim()));
    let min = match min_text {
        Some(text) => parse_size(text.trim()).unwrap_or(size.min(readable_max.unwrap_or(size))),
        None => 0,
    };
    let max = readable_max.filter(|max| *max >= min).unwrap_or(size.max(min));
    Bounds { min, max }
}

/// Warns of size annotations under a prefix that the autoscaler does not read.
pub(crate) fn check_ignored_sizes(context: &GroupContext<'_>) -> Option<Finding> {
    let GroupContext { inventory, group, .. } = *context;
    let ignored = inventory.keys.ignored_sizes(&group.meta.annotations);
    if ignored.is_empty() {
        return None;
    }
    let message = format!(
        "The autoscaler ignores its annotation {}: it reads sizes only under the prefix {}.",
        words::list(ignored.iter().map(|size| size.written_key)),
        inventory.api_group
    );
    let finding = Finding::new(ids::SIZE_IGNORED, Severity::Warning, message).on(group.object());

    // Once the group has sizes, every autoscaler that matches it takes it, whatever its cluster.
    for discoverer in &context.discoverers {
        if discoverer.assessment.own_cluster() != Some(&group.cluster) {
            let other = discoverer.assessment.autoscaler.object();
            let hint = format!(
                "First confine {other} to its own cluster: this fault is all that protects the group from it."
            );
            return Some(finding.hint(hint).related([other]));
        }
    }
    let annotations: Vec<_> =
        ignored.iter().map(|size| (size.correct_key, size.value.to_string())).collect();
    let hint = "The fix gives the same sizes under that prefix.".into();
    Some(offer_annotations(context, finding, hint, &annotations))
}

/// Gives a finding the fix that sets the group's annotations, on the object that owns them.
///
/// Where a topology writes them, the fix goes on the Cluster's entry. It never goes on the
/// ClusterClass, which serves other clusters too.
fn offer_annotations(
    context: &GroupContext<'_>,
    finding: Finding,
    mut hint: String,
    annotations: &[Annotation<'_>],
) -> Finding {
    let GroupContext { inventory, group, .. } = *context;
    let mut change = Change::new(&inventory.kind(group.kind.name()), &group.meta);
    let mut annotations_path = FieldPath::of("metadata.annotations");

    if let Some(entry) = &group.topology
        && (group.is_planned || annotations.iter().any(|(key, _)| entry.may_set_annotation(key)))
        && let Some(cluster) = inventory.clusters.get(&group.cluster)
    {
        change = Change::new(&inventory.kind("Cluster"), &cluster.meta);
        annotations_path = entry.path.key("metadata").key("annotations");
        // Cluster API refuses an entry that has both replicas and size annotations.
        if entry.replicas.is_some() {
            change = change.remove(entry.path.key("replicas"));
        }
        hint += &format!(
            " The topology of Cluster {} writes this group's annotations, so the change goes on its entry {}, which overrides the ClusterClass.",
            group.cluster, entry.name
        );
    } else if group.topology.is_none() && group.meta.labels.contains(TOPOLOGY_OWNED) {
        hint += &format!(
            " The topology of Cluster {} owns this group, and was not read. If it or its ClusterClass sets the annotation, the change belongs there.",
            group.cluster
        );
    }

    for (key, value) in annotations {
        change = change.set(annotations_path.key(key), value.as_str());
    }
    context.offer_fixes(finding.hint(hint), vec![Fix::Change(change)])
}

/// Reports a topology entry that sets the replicas of a group which the autoscaler resizes.
pub(crate) fn check_topology_replicas(context: &GroupContext<'_>) -> Option<Finding> {
    let GroupContext { inventory, group, .. } = *context;
    let entry = group.topology.as_ref()?;
    let cluster = inventory.clusters.get(&group.cluster)?;
    let replicas = entry.replicas?;
    // Bounds that allow only that number leave the autoscaler nothing to change.
    if group.bounds == Ok(Bounds { min: replicas, max: replicas }) {
        return None;
    }
    let message = format!(
        "Machines are made and deleted without end. Its topology sets replicas of entry {} to {replicas}, and {group} is autoscaled, so the topology controller undoes each resize.",
        entry.name
    );
    let path = entry.path.key("replicas");
    let change = Change::new(&inventory.kind("Cluster"), &cluster.meta).remove(path.clone());
    let mut finding = Finding::new(ids::TOPOLOGY_REPLICAS, Severity::Error, message)
        .on(group.cluster.object())
        .field(group.cluster.object(), path)
        .hint("Remove replicas from the entry. The group keeps its size while that is within its bounds.");
    if !group.is_planned {
        finding = finding.related([group.object()]);
    }
    Some(context.offer_fixes(finding, vec![Fix::Change(change)]))
}
