//! How a workload's pods stand at one moment.

use std::collections::{BTreeMap, BTreeSet};

use super::nodes::{NodeState, Nodes};
use super::store::Store;
use crate::k8s::{ObjectRef, Str};
use crate::protect::objects::Pod;

/// A summary of one workload's pods, on any node.
#[derive(Clone, Debug, Default)]
pub(crate) struct PodCounts {
    /// `spec.replicas`, where that is known.
    pub desired: Option<usize>,
    /// A pod of a deleted node stays Ready for a while, but has left its Services and is not counted.
    pub ready: usize,
    /// Those of the ready pods that no surge has detached.
    ready_attached: usize,
    /// The pods that have no node yet.
    pub unscheduled: usize,
    /// The pods that have a node, and are not ready.
    pub starting: usize,
    /// The kubelet's reason for each pod whose containers have failed to start.
    pub failures: Vec<&'static str>,
    /// The watched nodes that have a replica of it.
    pub watched_nodes: BTreeSet<Str>,
    /// By draining node, the UIDs of its pods there that are ready or detached.
    pub pods_to_move: BTreeMap<Str, BTreeSet<Str>>,
    /// The nodes that have a detached pod of it.
    pub surging_nodes: BTreeSet<Str>,
    /// A pod of it is terminating on a draining node, or has lost its node.
    pub has_drained_pod: bool,
    /// A pod of it is on a node that Karpenter means to replace.
    pub is_on_drifted_node: bool,
    /// The name of a PDB, other than a temporary one, that selects one of its pods.
    pub own_pdb: Option<Str>,
}

impl PodCounts {
    pub(crate) fn of(workload: &ObjectRef, store: &Store, nodes: &Nodes) -> Self {
        let mut counts = Self { desired: store.desired_replicas(workload), ..Self::default() };
        let mut last_labels = None;
        for pod in store.pods_of(workload) {
            counts.add(pod, nodes.state(&pod.node));
            counts.is_on_drifted_node |= pod.is_active && nodes.is_drifted(&pod.node);
            // Replicas mostly have the same labels, and a namespace may have many PDBs.
            if pod.is_active && counts.own_pdb.is_none() && last_labels != Some(&pod.labels) {
                last_labels = Some(&pod.labels);
                let mut pdbs = store.pdbs_in(pod.namespace());
                let own_pdb = pdbs.find(|pdb| pdb.record.is_none() && pdb.selects(pod));
                counts.own_pdb = own_pdb.map(|pdb| pdb.name.clone());
            }
        }
        counts
    }

    fn add(&mut self, pod: &Pod, node: NodeState) {
        if !pod.is_active || node == NodeState::Deleted {
            self.has_drained_pod |= matches!(node, NodeState::Draining | NodeState::Deleted);
            return;
        }
        if pod.is_ready {
            self.ready += 1;
            self.ready_attached += usize::from(!pod.is_detached);
        } else if pod.node.is_empty() {
            self.unscheduled += 1;
        } else if !pod.is_detached {
            self.starting += 1;
        }
        self.failures.extend(pod.failure);
        if pod.is_replica && node.is_watched() {
            self.watched_nodes.insert(pod.node.clone());
        }
        if node == NodeState::Draining && (pod.is_ready || pod.is_detached) {
            self.pods_to_move.entry(pod.node.clone()).or_default().insert(pod.uid.clone());
        }
        if pod.is_detached {
            self.surging_nodes.insert(pod.node.clone());
        }
    }

    /// Whether a detached pod on a draining node has a ready replacement.
    pub(crate) fn has_replaced_pod_to_move(&self) -> bool {
        self.desired.is_some_and(|desired| self.ready_attached >= desired)
            && self.surging_nodes.iter().any(|node| self.pods_to_move.contains_key(node))
    }

    pub(crate) fn count_pods_to_move(&self) -> usize {
        self.pods_to_move.values().map(BTreeSet::len).sum()
    }

    /// What a missing replica waits for. It reads after "waiting for".
    pub(crate) fn awaited_replacement(&self) -> String {
        match self.failures.first() {
            Some(reason) => format!("a replacement that is in {reason}"),
            None if self.unscheduled > 0 => "a replacement to find a node".into(),
            None if self.starting > 0 => "a replacement to be ready".into(),
            None => "a replacement to be created".into(),
        }
    }
}
