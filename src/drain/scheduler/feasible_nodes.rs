//! What a pod needs of a node whatever the other replacements do, and the nodes that have it.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::filter_failure::{FilterFailure, FilterFailures};
use super::kubelet::KubeletNeeds;
use super::node_info::{NodeId, NodeInfo, NodeInfos, demand};
use super::volumes;
use crate::drain::snapshot::{
    Amounts, Node, NodeFeature, NodeSelector, Pod, PodSpec, Snapshot, Taint, Toleration,
};
use crate::k8s::{Operator, Quantity, Requirement, Str, StringMap};

/// The nodes that a pod asks for, by name, by labels and by affinity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct NodeSelection {
    name: Str,
    labels: StringMap,
    affinity: Option<NodeSelector>,
}

/// Everything that a pod needs of a node, apart from ports, attach limits and rules about other
/// pods.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Needs {
    pub selection: NodeSelection,
    pub demand: Amounts,
    tolerations: Vec<Toleration>,
    volumes: Vec<NodeSelector>,
    has_local_volume: bool,
    features: Box<[NodeFeature]>,
    pub kubelet: KubeletNeeds,
}

/// The nodes that meet some needs. They are found as they are asked for: in a large cluster with
/// room to spare, the first few settle the matter.
pub(crate) struct FeasibleNodes {
    pub needs: Needs,
    /// Any of the specs that have these needs.
    spec: Arc<PodSpec>,
    scan: RefCell<Scan>,
    failures: OnceCell<FilterFailures>,
    /// The nodes whose kubelet could not start the pod. Many needs share them.
    refused_by_kubelet: Rc<OnceCell<Vec<NodeId>>>,
    unstartable: OnceCell<Vec<(NodeId, FilterFailure)>>,
}

/// How far the search for feasible nodes has got.
#[derive(Default)]
struct Scan {
    found: Vec<NodeId>,
    next: NodeId,
}

/// The feasible nodes for each distinct [`Needs`], which pods with the same needs share.
pub(crate) struct FeasibleNodesCache<'a> {
    cluster: &'a Snapshot,
    registered_drivers: FxHashSet<&'a str>,
    /// If no node declares any feature, the cluster is from before its scheduler filtered by them.
    has_declared_features: bool,
    by_needs: RefCell<FxHashMap<Needs, Rc<FeasibleNodes>>>,
    refused_by_kubelet: RefCell<FxHashMap<KubeletNeeds, Rc<OnceCell<Vec<NodeId>>>>>,
}

/// The endings of the labels whose value is that of one node alone, such as
/// `topology.topolvm.io/node`.
const NODE_IDENTITIES: [&str; 7] =
    ["hostname", "host", "node", "nodeid", "node-id", "nodename", "node-name"];

fn selects(selector: &NodeSelector, node: &Node) -> bool {
    selector.node_selector_terms.iter().any(|term| {
        !(term.match_expressions.is_empty() && term.match_fields.is_empty())
            && term.match_expressions.iter().all(|label| label.matches(&node.metadata.labels))
            && term.match_fields.iter().all(|name| name.accepts(Some(&node.metadata.name)))
    })
}

/// The first taint that keeps the pod off the node.
pub(crate) fn untolerated<'a>(spec: &PodSpec, node: &'a Node) -> Option<&'a Taint> {
    // A pod that names its node never meets the scheduler, only the kubelet.
    let bars = |taint: &Taint| {
        taint.effect == "NoExecute" || (taint.effect == "NoSchedule" && spec.node_name.is_empty())
    };
    node.spec.taints.iter().find(|taint| bars(taint) && !spec.tolerates(taint))
}

/// Whether the pod can land on a cordoned node: it names its node, or tolerates the cordon.
pub(crate) fn ignores_cordon(spec: &PodSpec) -> bool {
    !spec.node_name.is_empty() || spec.tolerates(&Taint::CORDON)
}

/// Whether a label belongs to one node alone.
fn identifies_node(cluster: &Snapshot, key: &str, value: &str) -> bool {
    key.rsplit(['/', '.']).next().is_some_and(|end| NODE_IDENTITIES.contains(&end))
        || cluster.node(value).is_some()
}

/// Whether every term of a selector lists nodes by their names, or by labels that identify them.
fn names_only_existing_nodes(cluster: &Snapshot, selector: &NodeSelector) -> bool {
    let lists_nodes = |label: &Requirement| {
        label.operator == Operator::In
            && label.values.iter().all(|value| identifies_node(cluster, &label.key, value))
    };
    selector.node_selector_terms.iter().all(|term| {
        term.match_fields.iter().any(|field| field.operator == Operator::In)
            || term.match_expressions.iter().any(lists_nodes)
    })
}

impl NodeSelection {
    pub(crate) fn admits(&self, node: &Node) -> bool {
        (self.name.is_empty() || self.name == node.metadata.name)
            && self.labels.iter().all(|(key, value)| node.metadata.labels.get(key) == Some(value))
            && self.affinity.as_ref().is_none_or(|affinity| selects(affinity, node))
    }
}

impl Needs {
    /// Whether a node that an autoscaler adds could meet the needs. False if only certain existing
    /// nodes can.
    pub(crate) fn fits_a_new_node(&self, cluster: &Snapshot) -> bool {
        let selection = &self.selection;
        let mut selectors = selection.affinity.iter().chain(&self.volumes);
        selection.name.is_empty()
            && !self.has_local_volume
            && self.kubelet.local_images.is_empty()
            && !selection.labels.iter().any(|(key, value)| identifies_node(cluster, key, value))
            && !selectors.any(|selector| names_only_existing_nodes(cluster, selector))
    }

    /// What is missing of each resource, given what is `free`.
    pub(crate) fn shortfall(&self, free: impl Fn(&str) -> Quantity) -> Option<Amounts> {
        let missing = self.demand.iter().map(|(name, amount)| (name, amount - free(name)));
        let mut missing = missing.filter(|(_, amount)| *amount > Quantity::ZERO).peekable();
        missing.peek()?;
        Some(missing.map(|(name, amount)| (name.clone(), amount)).collect())
    }
}

impl<'a> FeasibleNodesCache<'a> {
    pub(crate) fn new(cluster: &'a Snapshot) -> Self {
        let drivers = cluster.csi_nodes.seen().flat_map(|node| &node.spec.drivers);
        let registered_drivers = drivers.map(|driver| driver.name.as_str()).collect();
        let has_declared_features =
            cluster.nodes.iter().any(|node| node.status.declared_features.is_reported);
        Self {
            cluster,
            registered_drivers,
            has_declared_features,
            by_needs: RefCell::default(),
            refused_by_kubelet: RefCell::default(),
        }
    }

    /// The feasible nodes of a pod with this spec that replaces `old`.
    pub(crate) fn of(&self, old: &Pod, spec: &Arc<PodSpec>) -> Rc<FeasibleNodes> {
        let cluster = self.cluster;
        let whole_demand = demand(spec);
        // No node lists a resource that dynamic resource allocation provides.
        let listed = whole_demand.iter().filter(|(name, _)| !cluster.dra_resources.contains(*name));
        let needs = Needs {
            selection: NodeSelection {
                name: spec.node_name.clone(),
                labels: spec.node_selector.clone(),
                affinity: spec
                    .affinity
                    .as_ref()
                    .and_then(|affinity| affinity.node_affinity.required.clone()),
            },
            demand: listed.map(|(name, amount)| (name.clone(), amount)).collect(),
            tolerations: spec.tolerations.clone(),
            volumes: volumes::node_affinities(cluster, &old.namespace, spec),
            has_local_volume: volumes::has_local(cluster, &old.namespace, spec),
            features: if self.has_declared_features {
                spec.required_features.clone()
            } else {
                Box::default()
            },
            kubelet: KubeletNeeds::new(cluster, &self.registered_drivers, old, spec),
        };
        let mut by_needs = self.by_needs.borrow_mut();
        let feasible = by_needs.entry(needs).or_insert_with_key(|needs| {
            let mut refused = self.refused_by_kubelet.borrow_mut();
            let refused_by_kubelet = refused.entry(needs.kubelet.clone()).or_default().clone();
            Rc::new(FeasibleNodes {
                needs: needs.clone(),
                spec: spec.clone(),
                scan: RefCell::default(),
                failures: OnceCell::new(),
                refused_by_kubelet,
                unstartable: OnceCell::new(),
            })
        });
        feasible.clone()
    }
}

impl FeasibleNodes {
    /// Why the pod could not run on the node even if the node were empty.
    pub(crate) fn mismatch(&self, info: &NodeInfo<'_>) -> Option<FilterFailure> {
        self.scheduler_mismatch(info.node).or_else(|| self.needs.kubelet.failure(info))
    }

    /// Why the scheduler would refuse the node even if the node were empty.
    fn scheduler_mismatch(&self, node: &Node) -> Option<FilterFailure> {
        if !self.needs.selection.admits(node) {
            return Some(FilterFailure::NotSelected);
        }
        if !self.needs.volumes.iter().all(|affinity| selects(affinity, node)) {
            return Some(FilterFailure::VolumeOutOfReach);
        }
        let has_status = !node.status.conditions.is_empty();
        if has_status && !node.is_ready() {
            return Some(FilterFailure::NotReady);
        }
        if node.spec.unschedulable && !ignores_cordon(&self.spec) {
            return Some(FilterFailure::Cordoned);
        }
        if node.is_tainted_for_removal() {
            return Some(FilterFailure::Leaving);
        }
        if let Some(taint) = untolerated(&self.spec, node) {
            return Some(FilterFailure::Taint(taint.key.clone()));
        }
        let missing = node.status.declared_features.first_missing(&self.needs.features);
        missing.map(FilterFailure::NoFeature)
    }

    /// Which resources the node lacks for the pod, before any replacement is placed.
    fn resource_failure(&self, info: &NodeInfo<'_>) -> Option<FilterFailure> {
        let Some(free) = &info.free else { return Some(FilterFailure::Unmeasured) };
        self.needs.shortfall(|name| free.get(name)).map(FilterFailure::Lacks)
    }

    /// Why the node is not feasible.
    pub(crate) fn failure(&self, info: &NodeInfo<'_>) -> Option<FilterFailure> {
        self.mismatch(info).or_else(|| self.resource_failure(info))
    }

    /// The feasible node at this position, counting from the emptiest.
    pub(crate) fn nth(&self, nodes: &NodeInfos<'_>, position: usize) -> Option<NodeId> {
        let Scan { found, next } = &mut *self.scan.borrow_mut();
        while found.len() <= position {
            if self.failure(nodes.all().get(*next)?).is_none() {
                found.push(*next);
            }
            *next += 1;
        }
        Some(found[position])
    }

    /// The nodes that the scheduler would accept, and on which the pod could not start.
    pub(crate) fn unstartable(&self, nodes: &NodeInfos<'_>) -> &[(NodeId, FilterFailure)] {
        let kubelet = &self.needs.kubelet;
        self.unstartable.get_or_init(|| {
            let refused = self.refused_by_kubelet.get_or_init(|| {
                (0..nodes.all().len()).filter(|id| kubelet.failure(&nodes[*id]).is_some()).collect()
            });
            let mut unstartable = Vec::new();
            for &id in refused {
                let info = &nodes[id];
                if self.scheduler_mismatch(info.node).is_none()
                    && self.resource_failure(info).is_none()
                    && let Some(failure) = kubelet.failure(info)
                {
                    unstartable.push((id, failure));
                }
            }
            unstartable
        })
    }

    /// Counts the reasons why nodes are not feasible, leaving out the `drained` nodes.
    pub(crate) fn failures(&self, nodes: &NodeInfos<'_>, drained: &[NodeId]) -> FilterFailures {
        let of_all = || nodes.all().iter().filter_map(|info| self.failure(info)).collect();
        let mut failures = self.failures.get_or_init(of_all).clone();
        for failure in drained.iter().filter_map(|id| self.failure(&nodes[*id])) {
            failures.remove(&failure);
        }
        failures
    }
}
