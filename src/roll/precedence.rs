//! Which nodes should go later than others. A node with a primary goes after the nodes of its
//! *siblings*, the other pods of its workload, so that the primary fails over only once. A node with
//! a running Job goes after idle nodes, so that the Job has time to finish.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::objects::{Lifecycle, Pod, PodState};
use super::services;
use crate::drain::Service;
use crate::k8s::{ObjectRef, Str};

/// What the pods, as they are placed now, say about the order of nodes.
#[derive(Default)]
pub(crate) struct Precedence {
    primaries_by_node: FxHashMap<Str, Vec<Primary>>,
    /// The nodes with a pod that runs once, whose work an eviction would lose.
    busy_nodes: FxHashSet<Str>,
}

struct Primary {
    /// The other nodes to which the primary could fail over.
    sibling_nodes: BTreeSet<Str>,
}

/// A node's place in the order. A node with a lower rank goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    /// How many of its primaries could fail over to a node that is still to be rolled.
    pub primaries: usize,
    pub is_busy: bool,
}

/// The signs that a pod is a primary. A pod is one if it compares as greater than a sibling.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct PrimarySigns {
    has_operators_label: bool,
    /// How many Services have the pod as their only endpoint. Each sibling may have one of its own.
    exclusive_services: usize,
}

impl Precedence {
    pub(crate) fn new<'a>(pods: &[&'a Pod], services: impl Iterator<Item = &'a Service>) -> Self {
        let mut exclusive_services_by_uid: FxHashMap<&Str, usize> = FxHashMap::default();
        for endpoints in services::endpoints(services, pods.iter().copied()) {
            if let [only_pod] = endpoints.ready_pods[..] {
                *exclusive_services_by_uid.entry(&only_pod.uid).or_default() += 1;
            }
        }
        let signs_of = |pod: &Pod| PrimarySigns {
            has_operators_label: pod.is_operators_primary,
            exclusive_services: exclusive_services_by_uid
                .get(&pod.uid)
                .copied()
                .unwrap_or_default(),
        };

        let mut precedence = Self::default();
        let mut replicas_by_workload: FxHashMap<&ObjectRef, Vec<&Pod>> = FxHashMap::default();
        for pod in pods {
            if pod.lifecycle == Lifecycle::RunsOnce && pod.state != PodState::Ending {
                precedence.busy_nodes.insert(pod.node.clone());
            } else if pod.is_replica() && pod.is_ready() {
                replicas_by_workload.entry(&pod.workload).or_default().push(pod);
            }
        }
        for replicas in replicas_by_workload.values() {
            precedence.add_primaries(replicas, &signs_of);
        }
        precedence
    }

    /// Adds the primaries among the ready replicas of one workload.
    fn add_primaries(&mut self, replicas: &[&Pod], signs_of: &dyn Fn(&Pod) -> PrimarySigns) {
        let weakest = replicas.iter().map(|pod| signs_of(pod)).min().unwrap_or_default();
        for primary in replicas.iter().filter(|pod| signs_of(pod) > weakest) {
            let sibling_nodes = replicas
                .iter()
                .filter(|pod| signs_of(pod) < signs_of(primary) && pod.node != primary.node)
                .map(|pod| pod.node.clone())
                .collect();
            let on_node = self.primaries_by_node.entry(primary.node.clone()).or_default();
            on_node.push(Primary { sibling_nodes });
        }
    }

    /// The rank of the node. `is_to_come` says whether another node is still to be rolled.
    pub(crate) fn rank(&self, node: &Str, is_to_come: impl Fn(&Str) -> bool) -> Rank {
        let primaries = self.primaries_by_node.get(node).into_iter().flatten();
        let may_fail_over_twice =
            |primary: &&Primary| primary.sibling_nodes.iter().any(&is_to_come);
        Rank {
            primaries: primaries.filter(may_fail_over_twice).count(),
            is_busy: self.busy_nodes.contains(node),
        }
    }
}
