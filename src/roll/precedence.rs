//! Which nodes should go later than others: those with a primary, and those with work under way.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::objects::{Lifecycle, Pod, PodState};
use super::services;
use crate::drain::snapshot::Service;
use crate::k8s::{ObjectRef, Str};

/// What the pods, as they are placed now, say of the order of nodes.
#[derive(Default)]
pub struct Precedence {
    /// By node, for each primary on it, the other nodes that have its siblings.
    primaries: FxHashMap<Str, Vec<BTreeSet<Str>>>,
    /// The nodes with a pod that runs once, whose work an eviction would lose.
    busy: FxHashSet<Str>,
}

/// A node with a lower rank goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// How many of its primaries could fail over to a node that is still to come, and then again.
    pub primaries: usize,
    pub is_busy: bool,
}

impl Precedence {
    pub fn of<'a>(pods: &[&Pod], services: impl Iterator<Item = &'a Service>) -> Self {
        // Each member may have a Service of its own, so a primary is one that has more of them.
        let mut served_alone: FxHashMap<&Str, usize> = FxHashMap::default();
        for (_, ready) in services::endpoints(services, pods.iter().copied()) {
            if let [only] = ready[..] {
                *served_alone.entry(&only.uid).or_default() += 1;
            }
        }
        let weight = |pod: &Pod| {
            (pod.is_operators_primary, served_alone.get(&pod.uid).copied().unwrap_or_default())
        };

        let mut precedence = Self::default();
        let mut workloads: FxHashMap<&ObjectRef, Vec<&Pod>> = FxHashMap::default();
        for pod in pods {
            if pod.lifecycle == Lifecycle::RunsOnce && pod.state != PodState::Ending {
                precedence.busy.insert(pod.node.clone());
            } else if pod.is_replica() && pod.is_ready() {
                workloads.entry(&pod.workload).or_default().push(pod);
            }
        }
        for members in workloads.values() {
            let least = members.iter().map(|pod| weight(pod)).min().unwrap_or_default();
            for primary in members.iter().filter(|pod| weight(pod) > least) {
                let siblings = members.iter().filter(|pod| weight(pod) < weight(primary));
                let nodes = siblings.map(|pod| &pod.node).filter(|node| **node != primary.node);
                let on_node = precedence.primaries.entry(primary.node.clone()).or_default();
                on_node.push(nodes.cloned().collect());
            }
        }
        precedence
    }

    /// `is_to_come` says whether another node is still to be rolled.
    pub fn rank(&self, node: &Str, is_to_come: impl Fn(&Str) -> bool) -> Rank {
        let primaries = self.primaries.get(node).into_iter().flatten();
        Rank {
            primaries: primaries.filter(|siblings| siblings.iter().any(&is_to_come)).count(),
            is_busy: self.busy.contains(node),
        }
    }
}
