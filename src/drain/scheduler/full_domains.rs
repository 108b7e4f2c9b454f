//! Tells that a rule leaves a pod no node, without trying each node.
//!
//! A workload with pods on every node asks that question for the drain of every node, so trying
//! each would take time in proportion to the square of the cluster.

use std::rc::Rc;

use super::feasible_nodes::FeasibleNodes;
use super::filter_failure::{FilterFailure, FilterFailures};
use super::node_info::{NodeId, NodeInfos};
use super::problem::Problem;
use super::rule::{Rule, Test};
use super::topology::{Cache, Counts, InitialCounts, cached};

/// A pod's feasible nodes, by the count that one rule has for their domains before the drain.
#[derive(Default)]
pub(crate) struct NodesByCount {
    /// The lowest count first.
    ascending: Vec<(i32, NodeId)>,
    /// The nodes that are in no domain of the rule.
    unlabelled: Vec<NodeId>,
}

/// [`NodesByCount`] for each kind of pod, and each rule that counts pods on many nodes.
pub(crate) type NodesByCountCache =
    Cache<(*const FeasibleNodes, *const InitialCounts), NodesByCount>;

/// A rule that refuses a pod on each of its feasible nodes that remain.
pub(crate) struct FullDomains<'a> {
    rule: &'a Rule<'a>,
    nodes: Rc<NodesByCount>,
}

/// The shortcut is taken only for a rule that counts a pod for every so many nodes. Sorting the
/// nodes then costs no more than reading those pods did.
const NODES_PER_OCCUPIED_DOMAIN: usize = 4;

impl NodesByCount {
    fn new(nodes: &NodeInfos<'_>, feasible: &FeasibleNodes, rule: &Rule<'_>) -> Self {
        let mut sorted = Self::default();
        let no_change = Counts::default();
        for node in (0..).map_while(|position| feasible.nth(nodes, position)) {
            match rule.topology.domain(node) {
                Some(domain) => sorted.ascending.push((rule.count(&no_change, domain), node)),
                None => sorted.unlabelled.push(node),
            }
        }
        sorted.ascending.sort_unstable();
        sorted
    }
}

impl<'a> FullDomains<'a> {
    /// Finds that the rule refuses the pod on every node. `None` if the rule may leave a node, so
    /// that each must be tried. `change` and `bound` are the rule's in the attempt.
    pub(crate) fn detect(
        problem: &Problem<'_, '_>,
        feasible: &FeasibleNodes,
        rule: &'a Rule<'a>,
        change: &Counts,
        bound: i32,
    ) -> Option<Self> {
        let cluster_nodes = &problem.scheduler.nodes;
        let occupied = rule.before.ascending.len();
        if !rule.is_upper_bound()
            || occupied * NODES_PER_OCCUPIED_DOMAIN < cluster_nodes.all().len()
        {
            return None;
        }
        // Only a leaving pod lowers a count, which may open its domain. A domain of one node does
        // not open, since that node is the drained one.
        for &domain in rule.departed.keys() {
            if rule.topology.sizes[domain as usize] > 1 && rule.count(change, domain) <= bound {
                return None;
            }
        }
        let key = (std::ptr::from_ref(feasible), Rc::as_ptr(&rule.before));
        let nodes = cached(&problem.scheduler.nodes_by_count, key, |_| {
            NodesByCount::new(cluster_nodes, feasible, rule)
        });
        let is_open =
            |node: NodeId| problem.remains(node) && rule.failure(change, bound, node).is_none();
        let mut within_bound = nodes.ascending.iter().take_while(|(count, _)| *count <= bound);
        if within_bound.any(|(_, node)| is_open(*node)) {
            return None;
        }
        // A spread constraint refuses a node without its label, and an anti-affinity does not.
        if rule.test == Test::AntiAffinity && nodes.unlabelled.iter().any(|node| is_open(*node)) {
            return None;
        }
        Some(Self { rule, nodes })
    }

    /// Counts the rule's failure for each feasible node that remains.
    pub(crate) fn add_failures(
        &self,
        problem: &Problem<'_, '_>,
        feasible: &FeasibleNodes,
        failures: &mut FilterFailures,
    ) {
        let mut labelled = self.nodes.ascending.len();
        let mut unlabelled = self.nodes.unlabelled.len();
        for &node in &problem.drained {
            if feasible.failure(&problem.scheduler.nodes[node]).is_none() {
                match self.rule.topology.domain(node) {
                    Some(_) => labelled -= 1,
                    None => unlabelled -= 1,
                }
            }
        }
        let key = &self.rule.topology.key;
        let over_bound = match self.rule.test {
            Test::AntiAffinity => FilterFailure::AntiAffinity(key.clone()),
            _ => FilterFailure::Skew(key.clone()),
        };
        failures.add_for(labelled, over_bound);
        failures.add_for(unlabelled, FilterFailure::NoLabel(key.clone()));
    }
}
