//! Will the replacements fit on the nodes that remain?
//!
//! The scheduler's hard rules decide where a pod may go. Which of those nodes it picks, and which
//! pod it sees first, is not ours to know. So where pods compete for room, they are placed many
//! times over, in good orders and in bad ones. A pod fits if it does every time, and has no room
//! if it is left over by the best packing.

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
use node_info::NodeInfos;
use preemption::Preemptions;
pub use preemption::{Preemption, Room, Victim};
use problem::Problem;
use topology::TopologyCounts;

pub struct Scheduler<'a> {
    cluster: &'a Snapshot,
    nodes: NodeInfos<'a>,
    /// Of the pods on any node.
    lowest_priority: Option<i32>,
    feasible_nodes: FeasibleNodesCache<'a>,
    topology_counts: TopologyCounts<'a>,
    nodes_by_count: NodesByCountCache,
    node_autoscaler: Option<NodeAutoscaler<'a>>,
}

pub struct SchedulingInput<'a> {
    /// The nodes that are drained. None of them is a destination.
    pub nodes: &'a [&'a Node],
    /// The pods that leave those nodes.
    pub leaving: &'a [&'a Pod],
    /// Those of them that run until their replacement is ready.
    pub surged: &'a [&'a Pod],
    pub replacements: &'a [&'a Replacement<'a>],
}

/// What becomes of the nodes that the pods leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    Cordoned,
    /// No pod can return to them, and no spread constraint counts them.
    Deleted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    /// With one of the nodes that would take it.
    Fits(Str),
    /// It tolerates the cordon, and may come back to this drained node.
    Returns(Str),
    /// Why, by group of nodes: "2 lack 1.5 CPU, 1 has taint team".
    NoRoom(String),
    /// It fits only if pods of lower priority are deleted.
    Preempts(Box<Preemption>),
    /// It fits, but the scheduler may also pick a node where it cannot start: "win-1 runs windows".
    MayNotStart(String),
    Unknown(String),
}

impl Placement {
    /// Whether the replacement may get a node and start there, and may not.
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

    /// One placement for each replacement, in their order.
    pub fn place(&self, input: &SchedulingInput<'_>) -> Vec<Placement> {
        self.place_after(Departure::Cordoned, input)
    }

    pub fn place_after(&self, departure: Departure, input: &SchedulingInput<'_>) -> Vec<Placement> {
        let problem = Problem::new(self, input, departure);
        let mut outcome = search::run(&problem);
        let mut left_over = self.left_over(&mut outcome.best);
        let placement = |index: usize| {
            let pod = &problem.pods[index];
            let verdict = pod.settled.clone().or_else(|| left_over.remove(&index));
            let (None, Some(node)) = (&verdict, outcome.best.node_of(index)) else {
                return verdict;
            };
            let node = self.nodes[node].node;
            let unstartable = pod.feasible.unstartable(&self.nodes);
            let unstartable = unstartable.iter().find(|(other, _)| problem.remains(*other));
            let doubt = pod.doubt.clone().or_else(|| pod.feasible.needs.kubelet.doubt(node));
            Some(match (unstartable, doubt) {
                (Some((other, failure)), _) => {
                    Placement::MayNotStart(failure.of(&self.nodes[*other].node.metadata.name))
                }
                (None, Some(doubt)) => Placement::Unknown(doubt),
                (None, None) if outcome.certain[index] => {
                    Placement::Fits(node.metadata.name.clone())
                }
                (None, None) => Placement::Unknown(
                    "room is short, and whether it gets any depends on where the scheduler puts \
                     the other pods"
                        .into(),
                ),
            })
        };
        (0..problem.pods.len()).filter_map(placement).collect()
    }

    /// The verdict on each pod that takes part in the packing and got no node.
    fn left_over(&self, attempt: &mut Attempt<'_, '_>) -> FxHashMap<usize, Placement> {
        let pods = &attempt.problem.pods;
        let is_left =
            |index: &usize| pods[*index].settled.is_none() && attempt.node_of(*index).is_none();
        let mut left = Vec::from_iter((0..pods.len()).filter(is_left));
        left.sort_by_key(|index| Reverse(pods[*index].priority));
        let mut failures: FxHashMap<usize, FilterFailures> = FxHashMap::default();
        for &index in &left {
            failures.entry(pods[index].class).or_insert_with(|| attempt.failures(index));
        }
        let mut preemptions = Preemptions::default();
        let verdict = |index: usize| {
            (
                index,
                self.without_node(attempt, index, &failures[&pods[index].class], &mut preemptions),
            )
        };
        left.into_iter().map(verdict).collect()
    }

    /// False where only certain existing nodes will do.
    pub fn fits_a_new_node(&self, replacement: &Replacement<'_>) -> bool {
        let feasible = self.feasible_nodes.of(replacement.old, &replacement.spec);
        feasible.needs.fits_a_new_node(self.cluster)
    }

    /// A pod that no node takes has no room, unless something may yet make some.
    fn without_node<'p>(
        &self,
        attempt: &mut Attempt<'p, '_>,
        index: usize,
        failures: &FilterFailures,
        preemptions: &mut Preemptions<'p>,
    ) -> Placement {
        let pod = &attempt.problem.pods[index];
        let unless = |hope: &str| {
            Placement::Unknown(format!("no node has room now ({failures}), but {hope}"))
        };
        if failures.has_unmeasured_node() {
            return unless("the input does not say how much room every node has");
        }
        let autoscaler = self.node_autoscaler.as_ref();
        match preemptions.preempt(attempt, index, failures.to_string()) {
            Some(it) if it.victims.is_empty() => {
                unless(&format!("it may preempt placeholder pods, as on {}", it.node))
            }
            Some(preemption) => Placement::Preempts(Box::new(preemption)),
            None => match autoscaler.map(|it| (it.name, it.obstacle(pod.evicted))) {
                Some(_) if !pod.feasible.needs.fits_a_new_node(self.cluster) => {
                    Placement::NoRoom(failures.to_string())
                }
                Some((name, None)) => unless(&format!("{name} may add a node")),
                Some((_, Some(obstacle))) => {
                    Placement::NoRoom(format!("{failures}, and {obstacle}"))
                }
                None => Placement::NoRoom(failures.to_string()),
            },
        }
    }
}
