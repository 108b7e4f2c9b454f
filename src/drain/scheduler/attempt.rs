//! One attempt to put each replacement on a node. A pod is known by its position in the problem.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::feasible_nodes::FeasibleNodes;
use super::filter_failure::{FilterFailure, FilterFailures};
use super::full_domains::FullDomains;
use super::node_info::{NodeId, demand, host_ports};
use super::pending_pod::PendingPod;
use super::problem::Problem;
use super::topology::Counts;
use super::volumes;
use crate::drain::snapshot::{Amounts, Pod, Port};
use crate::k8s::Quantity;

/// The nodes that replacements have been given so far, and what that has used up.
pub(crate) struct Attempt<'a, 's> {
    pub problem: &'a Problem<'a, 's>,
    placed: Vec<Option<NodeId>>,
    loads: FxHashMap<NodeId, Load>,
    /// For each rule, how its counts differ from those before the drain.
    pub changes: Vec<Counts>,
    not_full: RefCell<FxHashMap<*const FeasibleNodes, NotFull>>,
}

/// What the attempt has put on a node.
#[derive(Default)]
struct Load {
    amounts: Amounts,
    pods: Vec<usize>,
}

/// The feasible nodes seen so far, less those found full. A node never empties in an attempt, so
/// each is passed over only once.
#[derive(Default)]
struct NotFull {
    nodes: VecDeque<NodeId>,
    seen: usize,
}

impl<'a, 's> Attempt<'a, 's> {
    pub(crate) fn new(problem: &'a Problem<'a, 's>) -> Self {
        Self {
            problem,
            placed: vec![None; problem.pods.len()],
            loads: FxHashMap::default(),
            changes: problem.rules.iter().map(|rule| rule.departed.clone()).collect(),
            not_full: RefCell::default(),
        }
    }

    pub(crate) fn node_of(&self, index: usize) -> Option<NodeId> {
        self.placed[index]
    }

    /// Gives a pod a node, and counts the pod in that node's load and in its rules.
    pub(crate) fn put(&mut self, index: usize, node: NodeId) {
        let pod = &self.problem.pods[index];
        self.placed[index] = Some(node);
        let load = self.loads.entry(node).or_default();
        load.amounts.add(&pod.feasible.needs.demand);
        load.pods.push(index);
        for &rule in &pod.counted_by {
            if let Some(domain) = self.problem.rules[rule].topology.domain(node) {
                *self.changes[rule].entry(domain).or_default() += 1;
            }
        }
    }

    /// Takes room on a node for a pod that is no replacement, such as that of a preempted pod.
    pub(crate) fn reserve(&mut self, node: NodeId, demand: &Amounts) {
        self.loads.entry(node).or_default().amounts.add(demand);
    }

    /// The nodes that would take the pod now.
    pub(crate) fn open_to(&self, index: usize) -> impl Iterator<Item = NodeId> {
        let pod = &self.problem.pods[index];
        let bounds = self.bounds(index);
        let nodes_to_try = if self.full_domains(pod, &bounds).is_some() { 0 } else { usize::MAX };
        self.with_room(&pod.feasible)
            .take(nodes_to_try)
            .filter(move |node| self.failure(pod, &bounds, *node).is_none())
    }

    /// A rule of the pod that is known to leave it no node.
    fn full_domains(&self, pod: &PendingPod<'_>, bounds: &[i32]) -> Option<FullDomains<'a>> {
        let problem = self.problem;
        pod.bound_by.iter().zip(bounds).find_map(|(&rule, &bound)| {
            let change = &self.changes[rule];
            FullDomains::detect(problem, &pod.feasible, &problem.rules[rule], change, bound)
        })
    }

    /// The feasible nodes that remain, and that the attempt has not filled.
    pub(crate) fn with_room(&self, feasible: &Rc<FeasibleNodes>) -> impl Iterator<Item = NodeId> {
        let mut position = 0;
        std::iter::from_fn(move || {
            let mut all = self.not_full.borrow_mut();
            let NotFull { nodes, seen } = all.entry(Rc::as_ptr(feasible)).or_default();
            loop {
                if position == nodes.len() {
                    nodes.push_back(feasible.nth(&self.problem.scheduler.nodes, *seen)?);
                    *seen += 1;
                }
                let node = nodes[position];
                if self.problem.remains(node) && !self.is_full(feasible, node) {
                    position += 1;
                    return Some(node);
                }
                nodes.remove(position);
            }
        })
    }

    /// How many pods of this pod's size the node has room for.
    pub(crate) fn copies(&self, index: usize, node: NodeId) -> f64 {
        let demand = self.problem.pods[index].feasible.needs.demand.iter();
        let fit =
            demand.map(|(name, size)| self.free(node, name).milli() as f64 / size.milli() as f64);
        fit.fold(f64::INFINITY, f64::min)
    }

    /// Why each remaining node refuses the pod now.
    pub(crate) fn failures(&self, index: usize) -> FilterFailures {
        let Problem { scheduler, drained, pods, .. } = self.problem;
        let pod = &pods[index];
        let bounds = self.bounds(index);
        let mut failures = pod.feasible.failures(&scheduler.nodes, drained);
        if let Some(full) = self.full_domains(pod, &bounds) {
            full.add_failures(self.problem, &pod.feasible, &mut failures);
            return failures;
        }
        let feasible = (0..).map_while(|position| pod.feasible.nth(&scheduler.nodes, position));
        for node in feasible.filter(|node| self.problem.remains(*node)) {
            if let Some(missing) = pod.feasible.needs.shortfall(|name| self.free(node, name)) {
                failures.add(FilterFailure::Lacks(missing));
            } else if let Some(failure) = self.failure(pod, &bounds, node) {
                failures.add(failure);
            }
        }
        failures
    }

    /// For each rule that binds the pod, the count that the rule allows or demands now.
    pub(crate) fn bounds(&self, index: usize) -> Vec<i32> {
        let bound = |&rule: &usize| self.problem.rules[rule].bound(&self.changes[rule]);
        self.problem.pods[index].bound_by.iter().map(bound).collect()
    }

    /// What the node would lack for the pod if `freed` were given back.
    pub(crate) fn shortfall(
        &self,
        pod: &PendingPod<'_>,
        node: NodeId,
        freed: &Amounts,
    ) -> Option<Amounts> {
        let mut kept = Amounts::default();
        for nominated in self.nominated(pod, node) {
            kept.add(&demand(&nominated.spec));
        }
        pod.feasible
            .needs
            .shortfall(|name| self.free(node, name) + freed.get(name) - kept.get(name))
    }

    /// The host ports of the pods that will reach the node before this pod: replacements and
    /// nominated pods.
    pub(crate) fn promised_ports(
        &self,
        pod: &PendingPod<'_>,
        node: NodeId,
    ) -> impl Iterator<Item = &Port> {
        let nominated = self.nominated(pod, node).flat_map(|other| host_ports(&other.spec));
        self.arrivals_on(node).flat_map(|other| other.ports.iter().copied()).chain(nominated)
    }

    /// The pods nominated to the node whose room the scheduler keeps from this pod: those of at
    /// least its priority.
    fn nominated(&self, pod: &PendingPod<'_>, node: NodeId) -> impl Iterator<Item = &Pod> {
        let nominated = &self.problem.scheduler.nodes[node].nominated;
        let priority = pod.priority;
        nominated.iter().copied().filter(move |other| other.spec.priority.unwrap_or(0) >= priority)
    }

    /// How much of a resource the node has left.
    fn free(&self, node: NodeId, resource: &str) -> Quantity {
        let taken = self.loads.get(&node).map_or(Quantity::ZERO, |load| load.amounts.get(resource));
        self.problem.scheduler.nodes[node].free(resource) - taken
    }

    /// Whether the attempt's pods leave the node too little for a pod with these needs.
    fn is_full(&self, feasible: &FeasibleNodes, node: NodeId) -> bool {
        self.loads.contains_key(&node)
            && feasible.needs.demand.iter().any(|(name, amount)| amount > self.free(node, name))
    }

    /// The replacements that the attempt has put on the node.
    pub(crate) fn arrivals_on(&self, node: NodeId) -> impl Iterator<Item = &'a PendingPod<'a>> {
        let pods = &self.problem.pods;
        self.loads.get(&node).into_iter().flat_map(|load| &load.pods).map(|index| &pods[*index])
    }

    /// Why a feasible node that is not full refuses the pod now.
    fn failure(&self, pod: &PendingPod<'a>, bounds: &[i32], node: NodeId) -> Option<FilterFailure> {
        let info = &self.problem.scheduler.nodes[node];
        if !info.nominated.is_empty() && self.shortfall(pod, node, &Amounts::default()).is_some() {
            return Some(FilterFailure::Nominated);
        }
        let taken_ports = info.ports.iter().copied().chain(self.promised_ports(pod, node));
        if let Some(failure) = pod.port_conflict(taken_ports) {
            return Some(failure);
        }
        let arriving = self.arrivals_on(node).flat_map(|other| &other.attachments);
        let attached = info.attached.iter().chain(arriving);
        if let Some(failure) = volumes::over_limit(info.csi_node, attached, &pod.attachments) {
            return Some(failure);
        }
        pod.bound_by.iter().zip(bounds).find_map(|(&rule, &bound)| {
            self.problem.rules[rule].failure(&self.changes[rule], bound, node)
        })
    }
}
