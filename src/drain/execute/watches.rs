//! What a drain watches. Each watch is as narrow as the server can make it.

use std::collections::{BTreeMap, BTreeSet};

use crate::drain::snapshot::{Controller, WorkloadRef, Workloads};
use crate::k8s::{Kind, ListOptions, Operator, Requirement, Selector, Str};

/// Up to this many namespaces get a watch each, which spares a large cluster a watch of them all.
const MOST_NAMESPACES: usize = 8;
/// A selector with more values than this would make too long a URL.
const MOST_LABEL_VALUES: usize = 200;

/// The namespace that a watch covers, or `None` for all namespaces.
pub(crate) type WatchScope = Option<Str>;

/// A collection of objects that the executor follows.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Watch {
    /// The nodes of this drain, and of any other.
    CordonedNodes,
    /// The pods on the node with this name.
    PodsOn(Str),
    /// The pods of some workloads, on any node: those with the label, or with `None`, all pods.
    Replicas(WatchScope, Option<LabelValues>),
    Pdbs(WatchScope),
    VolumeAttachments,
    /// The EndpointSlices of a namespace, from when a pod there is to settle or to be surged.
    EndpointSlices(Str),
    /// The workloads of one kind in a namespace, from when one may have been scaled.
    Workloads(Controller, Str),
    /// The warnings of a namespace, from when a replacement there is slow to come.
    WarningEvents(Str),
}

/// A label selector of the form `key in (values)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct LabelValues {
    key: Str,
    values: Vec<Str>,
}

/// A watch of pods, and the workloads whose pods it shows.
pub(crate) struct ReplicaWatch {
    pub watch: Watch,
    pub workloads: Vec<WorkloadRef>,
}

/// The workloads whose selectors share a label key, and the values that they select.
#[derive(Default)]
struct LabelGroup<'w> {
    values: BTreeSet<&'w Str>,
    workloads: Vec<&'w WorkloadRef>,
}

impl Watch {
    /// Whether nothing may be evicted while this watch is stale.
    pub(crate) fn is_essential(&self) -> bool {
        matches!(self, Self::CordonedNodes | Self::PodsOn(_) | Self::Replicas(..))
    }

    /// The kind and the query to list and watch.
    pub(crate) fn collection(&self) -> (Kind, ListOptions) {
        let with_fields =
            |fields: &str| ListOptions { fields: Some(fields.into()), ..ListOptions::all() };
        let within =
            |scope: &WatchScope| ListOptions { namespace: scope.clone(), ..ListOptions::all() };
        match self {
            Self::CordonedNodes => (Kind::NODE, with_fields("spec.unschedulable=true")),
            Self::PodsOn(node) => (Kind::POD, with_fields(&format!("spec.nodeName={node}"))),
            Self::Replicas(scope, None) => (Kind::POD, within(scope)),
            Self::Replicas(scope, Some(label)) => {
                let LabelValues { key, values } = label.clone();
                let labels = Selector(vec![Requirement { key, operator: Operator::In, values }]);
                (Kind::POD, ListOptions { labels, ..within(scope) })
            }
            Self::Pdbs(scope) => (Kind::PDB, within(scope)),
            Self::VolumeAttachments => (Kind::VOLUME_ATTACHMENT, ListOptions::all()),
            Self::EndpointSlices(namespace) => {
                (Kind::ENDPOINT_SLICE, ListOptions::namespace(namespace))
            }
            Self::Workloads(controller, namespace) => {
                (controller.kind().clone(), ListOptions::namespace(namespace))
            }
            Self::WarningEvents(namespace) => {
                let namespace = Some(namespace.clone());
                (Kind::EVENT, ListOptions { namespace, ..with_fields("type=Warning") })
            }
        }
    }
}

/// The scopes of the watches that cover these namespaces.
pub(crate) fn scopes(namespaces: BTreeSet<&Str>) -> Vec<WatchScope> {
    if namespaces.len() > MOST_NAMESPACES {
        return vec![None];
    }
    namespaces.into_iter().cloned().map(Some).collect()
}

/// A few watches that between them show every pod of these workloads.
pub(crate) fn replica_watches(workloads: &[WorkloadRef], known: &Workloads) -> Vec<ReplicaWatch> {
    let mut watches = Vec::new();
    for (key, group) in group_by_commonest_label(workloads, known) {
        let label = match key {
            Some(key) if group.values.len() <= MOST_LABEL_VALUES => Some(LabelValues {
                key: key.clone(),
                values: group.values.into_iter().cloned().collect(),
            }),
            _ => None,
        };
        let namespaces: BTreeSet<&Str> =
            group.workloads.iter().map(|workload| &workload.namespace).collect();
        // The label narrows the watch enough for one watch to cover every namespace.
        let scopes =
            if label.is_some() && namespaces.len() > 1 { vec![None] } else { scopes(namespaces) };
        for scope in scopes {
            let mut covered = Vec::new();
            for &workload in &group.workloads {
                if scope.as_ref().is_none_or(|namespace| *namespace == workload.namespace) {
                    covered.push(workload.clone());
                }
            }
            let watch = Watch::Replicas(scope, label.clone());
            watches.push(ReplicaWatch { watch, workloads: covered });
        }
    }
    watches
}

/// Groups each workload under the key of its selector that most of the workloads use. A workload with
/// no known selector comes under `None`.
fn group_by_commonest_label<'w>(
    workloads: &'w [WorkloadRef],
    known: &'w Workloads,
) -> BTreeMap<Option<&'w Str>, LabelGroup<'w>> {
    let mut uses: BTreeMap<&Str, usize> = BTreeMap::new();
    for workload in workloads {
        for requirement in required_labels(workload, known) {
            *uses.entry(&requirement.key).or_default() += 1;
        }
    }
    let mut groups: BTreeMap<Option<&Str>, LabelGroup<'w>> = BTreeMap::new();
    for workload in workloads {
        let commonest = required_labels(workload, known)
            .into_iter()
            .max_by_key(|&requirement| (uses.get(&requirement.key), &requirement.key));
        let group = groups.entry(commonest.map(|requirement| &requirement.key)).or_default();
        if let Some(requirement) = commonest {
            group.values.extend(&requirement.values);
        }
        group.workloads.push(workload);
    }
    groups
}

/// The parts of the workload's selector that name the values of a label.
fn required_labels<'w>(workload: &WorkloadRef, known: &'w Workloads) -> Vec<&'w Requirement> {
    let Some(workload) = workload.workload(known).found() else { return Vec::new() };
    workload.selector.0.iter().filter(|requirement| requirement.operator == Operator::In).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::drain::sample::{self, node, pod, replica_set, with};

    #[test]
    fn workloads_share_a_watch_by_their_commonest_label() {
        let mut objects = vec![node("n")];
        for (app, labels) in
            [("a", json!({"app": "a"})), ("b", json!({"app": "b", "tier": "x"})), ("c", json!({}))]
        {
            let selector = json!({"spec": {"selector": {"matchLabels": labels}}});
            objects.push(with(replica_set(app, 1), selector));
            objects.push(pod(&format!("{app}-0"), "n", json!({})));
        }
        let cluster = sample::cluster(objects);
        let workloads: Vec<_> =
            cluster.pods.all().iter().map(|pod| WorkloadRef::of(pod, &cluster.workloads)).collect();
        let mut selectors = Vec::new();
        for ReplicaWatch { watch, workloads } in replica_watches(&workloads, &cluster.workloads) {
            let (_, query) = watch.collection();
            selectors.push((query.labels.to_string(), workloads.len()));
        }
        assert_eq!(selectors, [(String::new(), 1), ("app in (a,b)".into(), 2)]);
    }
}
