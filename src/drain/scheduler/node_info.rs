//! Nodes, with what their pods have taken of them.

use std::ops::Index;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::volumes::{self, Attachment};
use crate::drain::snapshot::{Amounts, CsiNode, Node, Pod, PodSpec, Port, Snapshot};
use crate::k8s::{Quantity, Str};

/// A position in [`NodeInfos`].
pub(crate) type NodeId = usize;

/// Every node of the cluster, the emptiest first, as the scheduler prefers them.
pub(crate) struct NodeInfos<'a> {
    all: Vec<NodeInfo<'a>>,
    by_name: FxHashMap<&'a str, NodeId>,
}

/// A node, and what its pods use of it before the drain.
pub(crate) struct NodeInfo<'a> {
    pub node: &'a Node,
    pub csi_node: Option<&'a CsiNode>,
    /// `None` for a manifest without a status.
    pub free: Option<Amounts>,
    pub ports: Vec<&'a Port>,
    pub attached: Vec<Attachment<'a>>,
    /// Pending pods that have preempted others here, and wait for them to go.
    pub nominated: Vec<&'a Pod>,
    pub lowest_priority: i32,
}

/// The resource that limits the number of pods on a node.
pub(crate) const PODS: Str = Str::new_static("pods");

/// What a pod takes of a node: its requests, and one of the resource `pods`.
pub(crate) fn demand(spec: &PodSpec) -> Amounts {
    let requests = spec.requests();
    let asked = requests.iter().filter(|(_, amount)| *amount > Quantity::ZERO);
    asked.map(|(name, amount)| (name.clone(), amount)).chain([(PODS, Quantity::ONE)]).collect()
}

/// The host ports of a running pod. An init container that is no sidecar has ended, and holds none.
pub(crate) fn host_ports(spec: &PodSpec) -> impl Iterator<Item = &Port> {
    let sidecars = spec.init_containers.iter().filter(|init| init.is_sidecar());
    sidecars.chain(&spec.containers).flat_map(|container| &container.ports)
}

/// Whether two host ports cannot both be bound on one node.
pub(crate) fn ports_clash(left: &Port, right: &Port) -> bool {
    let everywhere = |port: &Port| port.host_ip.is_empty() || port.host_ip == "0.0.0.0";
    let tcp = |port: &Port| port.protocol.is_empty() || port.protocol == "TCP";
    left.host_port == right.host_port
        && (left.protocol == right.protocol || (tcp(left) && tcp(right)))
        && (left.host_ip == right.host_ip || everywhere(left) || everywhere(right))
}

/// The pods whose requests count against the node.
pub(crate) fn pods_on<'a>(
    cluster: &'a Snapshot,
    node: &Node,
) -> impl Iterator<Item = &'a Pod> + use<'a> {
    cluster.pods.on(&node.metadata.name).filter(|pod| cluster.occupies_node(pod))
}

fn allocatable(node: &Node) -> Option<&Amounts> {
    node.status.allocatable.as_ref().or(node.status.capacity.as_ref())
}

impl<'a> NodeInfos<'a> {
    pub(crate) fn new(cluster: &'a Snapshot) -> Self {
        let mut demands = Demands::default();
        let mut all: Vec<NodeInfo<'a>> =
            cluster.nodes.iter().map(|node| NodeInfo::new(cluster, node, &mut demands)).collect();
        all.sort_by_cached_key(|info| std::cmp::Reverse(info.emptiness()));
        let by_name = all.iter().enumerate().map(|(id, info)| (&*info.node.metadata.name, id));
        let by_name: FxHashMap<&str, NodeId> = by_name.collect();
        for pod in cluster.pods.on("").filter(|pod| pod.is_active()) {
            if let Some(node) = &pod.nominated_node
                && let Some(id) = by_name.get(node.as_str())
            {
                all[*id].nominated.push(pod);
            }
        }
        Self { all, by_name }
    }

    pub(crate) fn named(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    pub(crate) fn all(&self) -> &[NodeInfo<'a>] {
        &self.all
    }
}

impl<'a> Index<NodeId> for NodeInfos<'a> {
    type Output = NodeInfo<'a>;

    fn index(&self, id: NodeId) -> &NodeInfo<'a> {
        &self.all[id]
    }
}

/// The [`demand`] of each spec, by the address that replicas share.
type Demands = FxHashMap<*const PodSpec, Amounts>;

impl<'a> NodeInfo<'a> {
    fn new(cluster: &'a Snapshot, node: &'a Node, demands: &mut Demands) -> Self {
        let mut info = Self {
            node,
            csi_node: cluster.csi_nodes.get("", &node.metadata.name).ok().flatten(),
            free: None,
            ports: Vec::new(),
            attached: Vec::new(),
            nominated: Vec::new(),
            lowest_priority: i32::MAX,
        };
        let mut used = Amounts::default();
        for pod in pods_on(cluster, node) {
            used.add(demands.entry(Arc::as_ptr(&pod.spec)).or_insert_with(|| demand(&pod.spec)));
            info.ports.extend(host_ports(&pod.spec));
            info.attached.extend(volumes::of_running(cluster, pod));
            info.lowest_priority = info.lowest_priority.min(pod.spec.priority.unwrap_or(0));
        }
        if let Some(all) = allocatable(node) {
            // Every real node states a limit on pods, which replaces this. A manifest may not.
            let unlimited_pods = (PODS, Quantity::from_milli(i64::MAX.into()));
            let left = all.iter().map(|(name, amount)| (name.clone(), amount - used.get(name)));
            info.free = Some([unlimited_pods].into_iter().chain(left).collect());
        }
        info
    }

    pub(crate) fn free(&self, resource: &str) -> Quantity {
        self.free.as_ref().map_or(Quantity::ZERO, |free| free.get(resource))
    }

    /// How much is free, in thousandths, of the scarcest of CPU, memory and pods.
    fn emptiness(&self) -> Option<i128> {
        let all = allocatable(self.node)?;
        let share = |name| (self.free(name).milli() * 1000).checked_div(all.get(name).milli());
        ["cpu", "memory", "pods"].into_iter().filter_map(share).min()
    }
}
