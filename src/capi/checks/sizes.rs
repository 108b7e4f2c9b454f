//! Size annotations that are invalid or ignored, and replicas that a topology keeps resetting.

use crate::capi::checks::discoverer::{Discoverer, after_prerequisites};
use crate::capi::ids;
use crate::capi::snapshot::inventory::Inventory;
use crate::capi::snapshot::keys::TOPOLOGY_OWNED;
use crate::capi::snapshot::scalable::Scalable;
use crate::capi::snapshot::size_bounds::{BoundsError, count};
use crate::k8s::FieldPath;
use crate::report::{Change, Finding, Fix, Severity};
use crate::words;

/// The edits that set annotations of a node group, on the object that owns them.
struct AnnotationFix {
    change: Change,
    /// Says so, where that may be another object.
    note: Option<String>,
}

/// An annotation of a ClusterClass is overridden in the Cluster: the class serves other clusters too.
fn annotate(
    inventory: &Inventory,
    group: &Scalable,
    annotations: &[(&str, String)],
) -> AnnotationFix {
    let entry = group.topology.as_ref().filter(|entry| {
        group.is_planned || annotations.iter().any(|(key, _)| entry.may_set_annotation(key))
    });
    let (change, root, note) = match entry.zip(inventory.clusters.get(&group.cluster)) {
        Some((entry, cluster)) => {
            let mut change = Change::new(&inventory.kind("Cluster"), &cluster.meta);
            // Cluster API refuses an entry that has both replicas and size annotations.
            if entry.replicas.is_some() {
                change = change.remove(entry.path.key("replicas"));
            }
            let note = format!(
                "The topology of Cluster {} writes this group's annotations, so the change goes on its entry {}, which overrides the ClusterClass.",
                group.cluster, entry.name
            );
            (change, entry.path.clone(), Some(note))
        }
        None => {
            let is_owned = group.topology.is_none() && group.meta.labels.contains(TOPOLOGY_OWNED);
            let note = is_owned.then(|| format!(
                "The topology of Cluster {} owns this group, and was not read. If it or its ClusterClass sets the annotation, the change belongs there.",
                group.cluster
            ));
            (
                Change::new(&inventory.kind(group.kind.name()), &group.meta),
                FieldPath::default(),
                note,
            )
        }
    };
    let path = root.key("metadata").key("annotations");
    let set =
        |change: Change, (key, value): &(&str, String)| change.set(path.key(key), value.as_str());
    AnnotationFix { change: annotations.iter().fold(change, set), note }
}

impl AnnotationFix {
    fn offer(self, finding: Finding, hint: String, discoverers: &[Discoverer<'_, '_>]) -> Finding {
        let hint = Vec::from_iter([hint].into_iter().chain(self.note)).join(" ");
        after_prerequisites(finding.hint(hint), discoverers, vec![Fix::Change(self.change)])
    }
}

pub fn invalid_size(
    inventory: &Inventory,
    group: &Scalable,
    error: &BoundsError,
    discoverers: &[Discoverer<'_, '_>],
) -> Finding {
    let message = format!(
        "Autoscaler {} scales nothing: one invalid node group empties its whole list. This one is invalid: {error}.",
        words::list(discoverers.iter().map(|(assessment, _)| assessment.key()))
    );
    let keys = [&inventory.keys.min_size, &inventory.keys.max_size];
    let written = inventory.keys.sizes(&group.meta.annotations);
    let [min, max] = written.map(|text| count(text?.trim()));
    let replicas = group.replicas.unwrap_or(group.machines as u64);
    let min =
        min.unwrap_or(if written[0].is_some() { replicas.min(max.unwrap_or(replicas)) } else { 0 });
    let max = max.filter(|max| *max >= min).unwrap_or(replicas.max(min));

    let annotations: Vec<_> = (keys.into_iter().zip(written).zip([min, max]))
        .filter(|((_, written), size)| written.map_or(Some(0), count) != Some(*size))
        .map(|((key, _), size)| (key.as_str(), size.to_string()))
        .collect();
    let finding = Finding::new(ids::INVALID_SIZE, Severity::Error, message)
        .on(group.object())
        .related(discoverers.iter().map(|(it, _)| it.autoscaler.object()));
    let hint = format!(
        "The fix makes the bounds {min} to {max}, going by its present size. Put in those that you meant."
    );
    annotate(inventory, group, &annotations).offer(finding, hint, discoverers)
}

/// For a group that some picked autoscaler of its own cluster discovers.
pub fn ignored_sizes(
    inventory: &Inventory,
    group: &Scalable,
    discoverers: &[Discoverer<'_, '_>],
) -> Option<Finding> {
    let ignored = inventory.keys.ignored_sizes(&group.meta.annotations);
    let message = format!(
        "The autoscaler ignores its annotation {}: it reads sizes only under the prefix {}.",
        words::list(ignored.first().map(|_| ignored.iter().map(|it| it.written))?),
        inventory.api_group
    );
    let finding = Finding::new(ids::SIZE_IGNORED, Severity::Warning, message).on(group.object());
    // With sizes, it would be taken by every autoscaler that matches it.
    if let Some((other, _)) =
        discoverers.iter().find(|(it, _)| it.own.cluster() != Some(&group.cluster))
    {
        let other = other.autoscaler.object();
        let hint = format!(
            "First confine {other} to its own cluster: this fault is all that protects the group from it."
        );
        return Some(finding.hint(hint).related([other]));
    }
    let annotations: Vec<_> = ignored.iter().map(|it| (it.meant, it.value.to_string())).collect();
    let hint = "The fix gives the same sizes under that prefix.".into();
    Some(annotate(inventory, group, &annotations).offer(finding, hint, discoverers))
}

/// For a group that is autoscaled.
pub fn topology_replicas(
    inventory: &Inventory,
    group: &Scalable,
    discoverers: &[Discoverer<'_, '_>],
) -> Option<Finding> {
    let (entry, cluster) = (group.topology.as_ref()?, inventory.clusters.get(&group.cluster)?);
    let replicas = entry.replicas.filter(|it| {
        !group.bounds.as_ref().is_ok_and(|bounds| (bounds.min, bounds.max) == (*it, *it))
    })?;
    let message = format!(
        "Machines are made and deleted without end. Its topology sets replicas of entry {} to {replicas}, and {group} is autoscaled, so the topology controller undoes each resize.",
        entry.name
    );
    let path = entry.path.key("replicas");
    let change = Change::new(&inventory.kind("Cluster"), &cluster.meta).remove(path.clone());
    let finding = Finding::new(ids::TOPOLOGY_REPLICAS, Severity::Error, message)
        .on(group.cluster.object())
        .field(group.cluster.object(), path)
        .related((!group.is_planned).then(|| group.object()))
        .hint("Remove replicas from the entry. The group keeps its size while that is within its bounds.");
    Some(after_prerequisites(finding, discoverers, vec![Fix::Change(change)]))
}
