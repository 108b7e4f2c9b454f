//! Will the replacements fit on the nodes that remain?
//!
//! The scheduler's hard rules decide where a pod may go. Which of those nodes it picks, and which
//! pod it sees first, cannot be known. So where pods compete for room, they are placed many times,
//! in good orders and in bad ones. A pod fits if it gets a node every time, and has no room if even
//! the best attempt leaves it without one.
//!
//! # Terms
//!
//! - A *problem* is the replacements of one drain. An *attempt* is one try at placing them all.
//! - A node is *feasible* for a pod if it would take the pod were there no other replacement and no
//!   rule about other pods. A node *remains* if it is not drained.
//! - A *domain* is the nodes with one value of a topology key, such as a zone.
//! - A *rule* is a pod affinity, an anti-affinity or a spread constraint, expressed as a bound on
//!   how many pods of some sort a domain holds.
//! - A *class* is the replacements that every node treats alike, so that one can answer for all.
//!
//! # Invariants
//!
//! - A [`Scheduler`] caches only what depends on the snapshot alone. What a drain changes is in its
//!   problem and its attempts, so one `Scheduler` can judge the drain of each node in turn.
//! - An attempt only adds pods to nodes, so a node that is full stays full.
//! - The same snapshot always gets the same answer: every random choice is seeded.
//! - What could not be read or foreseen gives [`Placement::Unknown`], never [`Placement::Fits`].
//!
//! A surge starts a pod's replacement before the pod is evicted.

mod attempt;
mod feasible_nodes;
mod filter_failure;
mod full_domains;
mod kubelet;
mod node_autoscaler;
mod node_info;
mod pending_pod;
mod preemption;
mod problem;
mod rule;
mod rule_builder;
mod search;
#[cfg(test)]
mod tests;
mod topology;
mod volumes;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::snapshot::{Node, Pod, Replacement, Snapshot};
use crate::k8s::Str;
use attempt::Attempt;
use feasible_nodes::FeasibleNodesCache;
use filter_failure::FilterFailures;
use full_domains::NodesByCountCache;
use node_autoscaler::NodeAutoscaler;
use node_info::{NodeId, NodeInfos};
use preemption::Preemptions;
pub(crate) use preemption::{Preemption, Room, Victim};
use problem::Problem;
use topology::TopologyCounts;

/// A model of kube-scheduler for one snapshot.
pub struct Scheduler<'a> {
    cluster: &'a Snapshot,
    nodes: NodeInfos<'a>,
    /// The lowest priority of any pod on a node.
    lowest_priority: Option<i32>,
    feasible_nodes: FeasibleNodesCache<'a>,
    topology_counts: TopologyCounts<'a>,
    nodes_by_count: NodesByCountCache,
    node_autoscaler: Option<NodeAutoscaler<'a>>,
}

/// The nodes and pods of one drain.
pub struct SchedulingInput<'a> {
    /// The nodes that are drained. None of them is a destination.
    pub nodes: &'a [&'a Node],
    /// The pods that leave those nodes.
    pub leaving: &'a [&'a Pod],
    /// The leaving pods that run until their replacement is ready.
    pub surged: &'a [&'a Pod],
    pub replacements: &'a [&'a Replacement<'a>],
}

/// What becomes of the nodes that the pods leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    Cordoned,
    /// No pod can return to a deleted node, and no spread constraint counts one.
    Deleted,
}

/// The verdict on where one replacement can run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    /// The pod fits, for example on this node.
    Fits(Str),
    /// The pod tolerates the cordon, and may come back to this drained node.
    Returns(Str),
    /// No node takes the pod. The reason groups the nodes: "2 lack 1.5 CPU, 1 has taint team".
    NoRoom(String),
    /// The pod fits only if pods of lower priority are deleted.
    Preempts(Box<Preemption>),
    /// The pod fits, but the scheduler may also pick a node where it cannot start, for this reason.
    MayNotStart(String),
    /// Whether the pod fits cannot be foreseen, for this reason.
    Unknown(String),
}

impl Placement {
    /// Whether it is open if the replacement gets a node and starts there.
    pub fn is_uncertain(&self) -> bool {
        matches!(self, Self::Preempts(_) | Self::MayNotStart(_) | Self::Unknown(_))
    }
}

impl<'a> Scheduler<'a> {
    pub fn new(cluster: &'a Snapshot) -> Self {
        let nodes = NodeInfos::new(cluster);
        Self {
            cluster,
            topology_counts: TopologyCounts::new(cluster, &nodes),
            lowest_priority: nodes.all().iter().map(|info| info.lowest_priority).min(),
            nodes,
            feasible_nodes: FeasibleNodesCache::new(cluster),
            nodes_by_count: NodesByCountCache::default(),
            node_autoscaler: NodeAutoscaler::new(cluster),
        }
    }

    /// One placement for each replacement, in their order, once the nodes are cordoned.
    pub fn place(&self, input: &SchedulingInput<'_>) -> Vec<Placement> {
        self.place_after(Departure::Cordoned, input)
    }

    /// One placement for each replacement, in their order, once the nodes are cordoned or deleted.
    pub fn place_after(&self, departure: Departure, input: &SchedulingInput<'_>) -> Vec<Placement> {
        let problem = Problem::new(self, input, departure);
        let mut outcome = search::run(&problem);
        let mut unplaced = self.judge_unplaced(&mut outcome.best);
        let mut placements = Vec::with_capacity(problem.pods.len());
        for (index, pod) in problem.pods.iter().enumerate() {
            if let Some(placement) = pod.foregone.clone().or_else(|| unplaced.remove(&index)) {
                placements.push(placement);
            } else if let Some(node) = outcome.best.node_of(index) {
                placements.push(self.judge_placed(&problem, index, node, outcome.certain[index]));
            }
        }
        placements
    }

    /// The verdict on a pod that the best attempt put on `node`. `is_certain` says whether the pod
    /// got a node in every attempt.
    fn judge_placed(
        &self,
        problem: &Problem<'_, '_>,
        index: usize,
        node: NodeId,
        is_certain: bool,
    ) -> Placement {
        let pod = &problem.pods[index];
        for (other, failure) in pod.feasible.unstartable(&self.nodes) {
            if problem.remains(*other) {
                let name = &self.nodes[*other].node.metadata.name;
                return Placement::MayNotStart(failure.sentence_about(name));
            }
        }
        let node = self.nodes[node].node;
        let kubelet = &pod.feasible.needs.kubelet;
        if let Some(reason) = pod.uncertainty.clone().or_else(|| kubelet.uncertainty(node)) {
            return Placement::Unknown(reason);
        }
        if !is_certain {
            let reason = "room is short, and whether it gets any depends on where the scheduler \
                          puts the other pods";
            return Placement::Unknown(reason.into());
        }
        Placement::Fits(node.metadata.name.clone())
    }

    /// The verdict on each pod that the attempt tried to place and could not, by the pod's
    /// position.
    fn judge_unplaced(&self, attempt: &mut Attempt<'_, '_>) -> FxHashMap<usize, Placement> {
        let pods = &attempt.problem.pods;
        let is_unplaced =
            |index: &usize| pods[*index].foregone.is_none() && attempt.node_of(*index).is_none();
        let mut unplaced: Vec<usize> = (0..pods.len()).filter(is_unplaced).collect();
        unplaced.sort_by_key(|index| Reverse(pods[*index].priority));
        // The failures are collected first, since each preemption changes the attempt.
        let mut failures_by_class: FxHashMap<usize, FilterFailures> = FxHashMap::default();
        for &index in &unplaced {
            failures_by_class.entry(pods[index].class).or_insert_with(|| attempt.failures(index));
        }
        let mut preemptions = Preemptions::default();
        let mut verdicts = FxHashMap::default();
        for index in unplaced {
            let failures = &failures_by_class[&pods[index].class];
            verdicts.insert(index, self.without_node(attempt, index, failures, &mut preemptions));
        }
        verdicts
    }

    /// Whether a node that an autoscaler adds could run the pod. False if only certain existing
    /// nodes can.
    pub fn fits_a_new_node(&self, replacement: &Replacement<'_>) -> bool {
        let feasible = self.feasible_nodes.of(replacement.old, &replacement.spec);
        feasible.needs.fits_a_new_node(self.cluster)
    }

    /// The verdict on a pod that no node takes: no room, unless preemption or an autoscaler may
    /// make some.
    fn without_node<'p>(
        &self,
        attempt: &mut Attempt<'p, '_>,
        index: usize,
        failures: &FilterFailures,
        preemptions: &mut Preemptions<'p>,
    ) -> Placement {
        let pod = &attempt.problem.pods[index];
        let unknown = |reason: &str| {
            Placement::Unknown(format!("no node has room now ({failures}), but {reason}"))
        };
        if failures.has_unmeasured_node() {
            return unknown("the input does not say how much room every node has");
        }
        if let Some(preemption) = preemptions.preempt(attempt, index, failures.to_string()) {
            if preemption.victims.is_empty() {
                let node = &preemption.node;
                return unknown(&format!("it may preempt placeholder pods, as on {node}"));
            }
            return Placement::Preempts(Box::new(preemption));
        }
        if let Some(autoscaler) = &self.node_autoscaler
            && pod.feasible.needs.fits_a_new_node(self.cluster)
        {
            return match autoscaler.obstacle(pod.evicted) {
                Some(obstacle) => Placement::NoRoom(format!("{failures}, and {obstacle}")),
                None => unknown(&format!("{} may add a node", autoscaler.name)),
            };
        }
        Placement::NoRoom(failures.to_string())
    }
}
