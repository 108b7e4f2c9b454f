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
    Amounts, Node, NodeSelector, Pod, PodSpec, Snapshot, Taint, Toleration,
};
use crate::k8s::{Operator, Quantity, Requirement, Str, StringMap};

/// Which nodes a pod asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeSelection {
    name: Str,
    labels: StringMap,
    affinity: Option<NodeSelector>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Needs {
    pub selection: NodeSelection,
    pub demand: Amounts,
    tolerations: Vec<Toleration>,
    volumes: Vec<NodeSelector>,
    has_local_volume: bool,
    pub kubelet: KubeletNeeds,
}

/// The nodes that meet some needs. They are found as they are asked for: in a large cluster with
/// room to spare, the first few settle the matter.
pub struct FeasibleNodes {
    pub needs: Needs,
    /// Any of the specs that have these needs.
    spec: Arc<PodSpec>,
    scan: RefCell<Scan>,
    failures: OnceCell<FilterFailures>,
    /// The nodes whose kubelet could not start the pod. Many needs share them.
    refused_by_kubelet: Rc<OnceCell<Vec<NodeId>>>,
    unstartable: OnceCell<Vec<(NodeId, FilterFailure)>>,
}

#[derive(Default)]
struct Scan {
    found: Vec<NodeId>,
    next: NodeId,
}

/// Pods with the same needs share their feasible nodes.
pub struct FeasibleNodesCache<'a> {
    cluster: &'a Snapshot,
    registered_drivers: FxHashSet<&'a str>,
    by_needs: RefCell<FxHashMap<Needs, Rc<FeasibleNodes>>>,
    refused_by_kubelet: RefCell<FxHashMap<KubeletNeeds, Rc<OnceCell<Vec<NodeId>>>>>,
}

/// Taints by which other tools say that a node is about to go.
const LEAVING: [&str; 3] =
    ["karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler", "medik8s.io/drain"];

/// How labels end whose value is that of one node alone, such as `topology.topolvm.io/node`.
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
pub fn untolerated<'a>(spec: &PodSpec, node: &'a Node) -> Option<&'a Taint> {
    // A pod that names its node never meets the scheduler, only the kubelet.
    let bars = |taint: &Taint| {
        taint.effect == "NoExecute" || (taint.effect == "NoSchedule" && spec.node_name.is_empty())
    };
    node.spec.taints.iter().find(|taint| bars(taint) && !spec.tolerates(taint))
}

pub fn ignores_cordon(spec: &PodSpec) -> bool {
    !spec.node_name.is_empty() || spec.tolerates(&Taint::CORDON)
}

impl NodeSelection {
    pub fn admits(&self, node: &Node) -> bool {
        (self.name.is_empty() || self.name == node.metadata.name)
            && self.labels.iter().all(|(key, value)| node.metadata.labels.get(key) == Some(value))
            && self.affinity.as_ref().is_none_or(|affinity| selects(affinity, node))
    }
}

impl Needs {
    /// False where only certain existing nodes will do.
    pub fn fits_a_new_node(&self, cluster: &Snapshot) -> bool {
        let is_identity = |key: &str, value: &str| {
            key.rsplit(['/', '.']).next().is_some_and(|end| NODE_IDENTITIES.contains(&end))
                || cluster.node(value).is_some()
        };
        let is_listed = |it: &&Requirement| it.operator == Operator::In;
        let names_nodes = |selector: &NodeSelector| {
            selector.node_selector_terms.iter().all(|term| {
                let mut labels = term.match_expressions.iter().filter(is_listed);
                term.match_fields.iter().any(|it| is_listed(&it))
                    || labels.any(|it| it.values.iter().all(|value| is_identity(&it.key, value)))
            })
        };
        self.selection.name.is_empty()
            && !self.has_local_volume
            && self.kubelet.local_images.is_empty()
            && !self.selection.labels.iter().any(|(key, value)| is_identity(key, value))
            && !self.selection.affinity.iter().chain(&self.volumes).any(names_nodes)
    }

    /// What is missing of each resource, given what is `free`.
    pub fn shortfall(&self, free: impl Fn(&str) -> Quantity) -> Option<Amounts> {
        let missing = self.demand.iter().map(|(name, amount)| (name, amount - free(name)));
        let mut missing = missing.filter(|(_, amount)| *amount > Quantity::ZERO).peekable();
        missing.peek()?;
        Some(missing.map(|(name, amount)| (name.clone(), amount)).collect())
    }
}

impl<'a> FeasibleNodesCache<'a> {
    pub fn new(cluster: &'a Snapshot) -> Self {
        let drivers = cluster.csi_nodes.seen().flat_map(|node| &node.spec.drivers);
        let registered_drivers = drivers.map(|driver| driver.name.as_str()).collect();
        let (by_needs, refused_by_kubelet) = Default::default();
        Self { cluster, registered_drivers, by_needs, refused_by_kubelet }
    }

    /// For a pod with this spec that replaces `old`.
    pub fn of(&self, old: &Pod, spec: &Arc<PodSpec>) -> Rc<FeasibleNodes> {
        let (cluster, all) = (self.cluster, demand(spec));
        let listed = all.iter().filter(|(name, _)| !cluster.dra_resources.contains(*name));
        let needs = Needs {
            selection: NodeSelection {
                name: spec.node_name.clone(),
                labels: spec.node_selector.clone(),
                affinity: spec.affinity.as_ref().and_then(|all| all.node_affinity.required.clone()),
            },
            demand: listed.map(|(name, amount)| (name.clone(), amount)).collect(),
            tolerations: spec.tolerations.clone(),
            volumes: volumes::node_affinities(cluster, &old.namespace, spec),
            has_local_volume: volumes::has_local(cluster, &old.namespace, spec),
            kubelet: KubeletNeeds::new(cluster, &self.registered_drivers, old, spec),
        };
        let mut by_needs = self.by_needs.borrow_mut();
        let feasible = by_needs.entry(needs).or_insert_with_key(|needs| {
            let mut refused = self.refused_by_kubelet.borrow_mut();
            let refused_by_kubelet = refused.entry(needs.kubelet.clone()).or_default().clone();
            let (needs, spec) = (needs.clone(), spec.clone());
            let (scan, failures, unstartable) = Default::default();
            Rc::new(FeasibleNodes { needs, spec, scan, failures, refused_by_kubelet, unstartable })
        });
        feasible.clone()
    }
}

impl FeasibleNodes {
    /// Why the pod could not run on the node even if that were empty.
    pub fn mismatch(&self, info: &NodeInfo<'_>) -> Option<FilterFailure> {
        self.filter(info.node).or_else(|| self.needs.kubelet.failure(info))
    }

    /// The part of that which the scheduler sees.
    fn filter(&self, node: &Node) -> Option<FilterFailure> {
        let has_status = !node.status.conditions.is_empty();
        Some(if !self.needs.selection.admits(node) {
            FilterFailure::NotSelected
        } else if !self.needs.volumes.iter().all(|affinity| selects(affinity, node)) {
            FilterFailure::VolumeOutOfReach
        } else if has_status && !node.is_ready() {
            FilterFailure::NotReady
        } else if node.spec.unschedulable && !ignores_cordon(&self.spec) {
            FilterFailure::Cordoned
        } else if node.spec.taints.iter().any(|taint| LEAVING.contains(&taint.key.as_str())) {
            FilterFailure::Leaving
        } else {
            FilterFailure::Taint(untolerated(&self.spec, node)?.key.clone())
        })
    }

    fn lack(&self, info: &NodeInfo<'_>) -> Option<FilterFailure> {
        let Some(free) = &info.free else { return Some(FilterFailure::Unmeasured) };
        self.needs.shortfall(|name| free.get(name)).map(FilterFailure::Lacks)
    }

    /// Why the node is not feasible.
    pub fn failure(&self, info: &NodeInfo<'_>) -> Option<FilterFailure> {
        self.mismatch(info).or_else(|| self.lack(info))
    }

    /// The feasible node at this position, counting from the emptiest.
    pub fn nth(&self, nodes: &NodeInfos<'_>, position: usize) -> Option<NodeId> {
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
    pub fn unstartable(&self, nodes: &NodeInfos<'_>) -> &[(NodeId, FilterFailure)] {
        let failure = |id: NodeId| self.needs.kubelet.failure(&nodes[id]);
        let refused = || (0..nodes.all().len()).filter(|id| failure(*id).is_some()).collect();
        self.unstartable.get_or_init(|| {
            let refused = self.refused_by_kubelet.get_or_init(refused).iter().copied();
            let accepted = |id: &NodeId| {
                self.filter(nodes[*id].node).or_else(|| self.lack(&nodes[*id])).is_none()
            };
            refused.filter(accepted).filter_map(|id| Some((id, failure(id)?))).collect()
        })
    }

    /// Why each node that is not feasible is not, the `drained` ones aside.
    pub fn failures(&self, nodes: &NodeInfos<'_>, drained: &[NodeId]) -> FilterFailures {
        let of_all = || nodes.all().iter().filter_map(|info| self.failure(info)).collect();
        let mut failures = self.failures.get_or_init(of_all).clone();
        drained.iter().filter_map(|id| self.failure(&nodes[*id])).for_each(|r| failures.remove(&r));
        failures
    }
}
