//! One attempt to put each replacement on a node.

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

pub struct Attempt<'a, 's> {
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
    pub fn new(problem: &'a Problem<'a, 's>) -> Self {
        Self {
            problem,
            placed: vec![None; problem.pods.len()],
            loads: FxHashMap::default(),
            changes: problem.rules.iter().map(|rule| rule.departed.clone()).collect(),
            not_full: RefCell::default(),
        }
    }

    pub fn node_of(&self, index: usize) -> Option<NodeId> {
        self.placed[index]
    }

    pub fn put(&mut self, index: usize, node: NodeId) {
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

    /// Takes room for a pod that is no replacement.
    pub fn reserve(&mut self, node: NodeId, demand: &Amounts) {
        self.loads.entry(node).or_default().amounts.add(demand);
    }

    /// The nodes that would take the pod now.
    pub fn open_to(&self, index: usize) -> impl Iterator<Item = NodeId> {
        let (pod, bounds) = (&self.problem.pods[index], self.bounds(index));
        let most = if self.full_domains(pod, &bounds).is_some() { 0 } else { usize::MAX };
        self.with_room(&pod.feasible)
            .take(most)
            .filter(move |node| self.failure(pod, &bounds, *node).is_none())
    }

    /// A rule of the pod that is known to leave it no node.
    fn full_domains(&self, pod: &PendingPod<'_>, bounds: &[i32]) -> Option<FullDomains<'a>> {
        let problem = self.problem;
        pod.bound_by.iter().zip(bounds).find_map(|(&rule, &bound)| {
            FullDomains::of(
                problem,
                &pod.feasible,
                &problem.rules[rule],
                &self.changes[rule],
                bound,
            )
        })
    }

    /// The feasible nodes that remain, and that the attempt has not filled.
    pub fn with_room(&self, feasible: &Rc<FeasibleNodes>) -> impl Iterator<Item = NodeId> {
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

    /// How many pods of this one's size the node has room for.
    pub fn copies(&self, index: usize, node: NodeId) -> f64 {
        let demand = self.problem.pods[index].feasible.needs.demand.iter();
        let fit =
            demand.map(|(name, size)| self.free(node, name).milli() as f64 / size.milli() as f64);
        fit.fold(f64::INFINITY, f64::min)
    }

    pub fn failures(&self, index: usize) -> FilterFailures {
        let Problem { scheduler, drained, pods, .. } = self.problem;
        let (pod, bounds) = (&pods[index], self.bounds(index));
        let mut failures = pod.feasible.failures(&scheduler.nodes, drained);
        if let Some(full) = self.full_domains(pod, &bounds) {
            full.add_failures(self.problem, &pod.feasible, &mut failures);
            return failures;
        }
        let feasible = (0..).map_while(|position| pod.feasible.nth(&scheduler.nodes, position));
        for node in feasible.filter(|node| self.problem.remains(*node)) {
            let failure = pod.feasible.needs.shortfall(|name| self.free(node, name));
            let failure = failure.map(FilterFailure::Lacks);
            failure
                .or_else(|| self.failure(pod, &bounds, node))
                .into_iter()
                .for_each(|it| failures.add(it));
        }
        failures
    }

    /// For each of the pod's rules, the count that it allows or demands now.
    pub fn bounds(&self, index: usize) -> Vec<i32> {
        let bound = |&rule: &usize| self.problem.rules[rule].bound(&self.changes[rule]);
        self.problem.pods[index].bound_by.iter().map(bound).collect()
    }

    /// What the node would lack for the pod if `freed` were given back.
    pub fn shortfall(
        &self,
        pod: &PendingPod<'_>,
        node: NodeId,
        freed: &Amounts,
    ) -> Option<Amounts> {
        let mut kept = Amounts::default();
        self.nominated(pod, node).for_each(|it| kept.add(&demand(&it.spec)));
        pod.feasible
            .needs
            .shortfall(|name| self.free(node, name) + freed.get(name) - kept.get(name))
    }

    /// The host ports of pods that are not on the node yet, and will be before this one.
    pub fn promised_ports(
        &self,
        pod: &PendingPod<'_>,
        node: NodeId,
    ) -> impl Iterator<Item = &Port> {
        let nominated = self.nominated(pod, node).flat_map(|it| host_ports(&it.spec));
        self.arrived(node).flat_map(|other| other.ports.iter().copied()).chain(nominated)
    }

    /// The scheduler keeps a nominated pod's room from pods of no higher priority.
    fn nominated(&self, pod: &PendingPod<'_>, node: NodeId) -> impl Iterator<Item = &Pod> {
        let (all, priority) = (&self.problem.scheduler.nodes[node].nominated, pod.priority);
        all.iter().copied().filter(move |it| it.spec.priority.unwrap_or(0) >= priority)
    }

    fn free(&self, node: NodeId, resource: &str) -> Quantity {
        let taken = self.loads.get(&node).map_or(Quantity::ZERO, |load| load.amounts.get(resource));
        self.problem.scheduler.nodes[node].free(resource) - taken
    }

    fn is_full(&self, feasible: &FeasibleNodes, node: NodeId) -> bool {
        self.loads.contains_key(&node)
            && feasible.needs.demand.iter().any(|(name, amount)| amount > self.free(node, name))
    }

    /// The replacements that it has put on the node.
    pub fn arrived(&self, node: NodeId) -> impl Iterator<Item = &'a PendingPod<'a>> {
        let pods = &self.problem.pods;
        self.loads.get(&node).into_iter().flat_map(|load| &load.pods).map(|index| &pods[*index])
    }

    /// Why a feasible node that is not full refuses the pod now.
    fn failure(&self, pod: &PendingPod<'a>, bounds: &[i32], node: NodeId) -> Option<FilterFailure> {
        let (info, rules) = (&self.problem.scheduler.nodes[node], &self.problem.rules);
        if !info.nominated.is_empty() && self.shortfall(pod, node, &Amounts::default()).is_some() {
            return Some(FilterFailure::Nominated);
        }
        let mut bound_by = pod.bound_by.iter().zip(bounds);
        let attached =
            info.attached.iter().chain(self.arrived(node).flat_map(|it| &it.attachments));
        pod.clash(info.ports.iter().copied().chain(self.promised_ports(pod, node)))
            .or_else(|| volumes::over_limit(info.csi_node, attached, &pod.attachments))
            .or_else(|| {
                bound_by.find_map(|(&it, bound)| rules[it].failure(&self.changes[it], *bound, node))
            })
    }
}
