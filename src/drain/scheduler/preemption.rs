//! Which pods of lower priority the scheduler would delete to make room for a replacement.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::attempt::Attempt;
use super::node_info::{NodeId, demand, host_ports, pods_on};
use super::volumes;
use crate::drain::snapshot::{Amounts, OwnerKind, Pod, WorkloadRef};
use crate::k8s::{ObjectRef, Str};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Preemption {
    /// Why no node takes the pod as it is.
    pub no_room: String,
    /// The node that the scheduler is likeliest to pick.
    pub node: Str,
    pub is_only_node: bool,
    /// Those of earlier preemptions on the node too. Without pods of negative priority, which are there to be preempted.
    pub victims: Vec<Victim>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Victim {
    pub pod: ObjectRef,
    pub workload: WorkloadRef,
    pub is_ready: bool,
    pub room: Room,
}

/// Where a victim's own replacement can go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    /// Another node has the resources for it, besides those for the earlier victims.
    OtherNode,
    /// Only on a node that this autoscaler may add.
    NewNode(&'static str),
    /// Its volumes could not be read.
    Unknown,
    Nowhere,
}

/// The preemptions of one drain. Each takes its victims and their room from the later ones.
#[derive(Default)]
pub struct Preemptions<'a> {
    on_nodes: FxHashMap<NodeId, Preempted<'a>>,
    by_class: FxHashMap<usize, Candidates<'a>>,
}

#[derive(Default)]
struct Preempted<'a> {
    pods: Vec<&'a Pod>,
    victims: Vec<Victim>,
}

/// The nodes seen so far where preemption helps one class of pod.
#[derive(Default)]
struct Candidates<'a> {
    nodes: Vec<Candidate<'a>>,
    seen: usize,
}

struct Candidate<'a> {
    node: NodeId,
    victims: Vec<&'a Pod>,
    /// How many replacements the node had been given when the victims were picked.
    arrivals: usize,
}

/// The scheduler too compares only some of the nodes where preemption would help.
const CANDIDATES: usize = 16;

fn priority(pod: &Pod) -> i32 {
    pod.spec.priority.unwrap_or(0)
}

impl<'a> Preemptions<'a> {
    /// Puts a pod that no node takes in the place of others, if it may.
    pub fn preempt(
        &mut self,
        attempt: &mut Attempt<'a, '_>,
        index: usize,
        no_room: String,
    ) -> Option<Preemption> {
        let pod = &attempt.problem.pods[index];
        let outranks_none = attempt.problem.scheduler.lowest_priority? >= pod.priority;
        if outranks_none || pod.replacement.spec.preemption_policy == "Never" {
            return None;
        }
        let candidates = self.candidates(attempt, index);
        let harm = |it: &&Candidate<'_>| {
            (it.victims.iter().map(|pod| priority(pod)).max(), it.victims.len())
        };
        let Candidate { node, victims, .. } = candidates.iter().min_by_key(harm)?;
        let (node, pods, is_only_node) = (*node, victims.clone(), candidates.len() == 1);
        attempt.put(index, node);
        let preempted = self.on_nodes.entry(node).or_default();
        let important = pods.iter().filter(|pod| priority(pod) >= 0);
        preempted.victims.extend(important.map(|pod| displace(attempt, pod, node)));
        preempted.pods.extend(pods);
        let node = attempt.problem.scheduler.nodes[node].node.metadata.name.clone();
        Some(Preemption { no_room, node, is_only_node, victims: preempted.victims.clone() })
    }

    fn candidates(&mut self, attempt: &Attempt<'a, '_>, index: usize) -> &[Candidate<'a>] {
        let (problem, pod) = (attempt.problem, &attempt.problem.pods[index]);
        let candidate = |node: NodeId| {
            let gone = self.on_nodes.get(&node).map_or(&[][..], |it| &it.pods);
            let victims = victims(attempt, index, node, gone)?;
            Some(Candidate { node, victims, arrivals: attempt.arrived(node).count() })
        };
        let Candidates { nodes, seen } = self.by_class.entry(pod.class).or_default();
        let current = |it: Candidate<'a>| match attempt.arrived(it.node).count() == it.arrivals {
            true => Some(it),
            false => candidate(it.node),
        };
        *nodes = std::mem::take(nodes).into_iter().filter_map(current).collect();
        while nodes.len() < CANDIDATES
            && let Some(info) = problem.scheduler.nodes.all().get(*seen)
        {
            if info.lowest_priority < pod.priority
                && problem.remains(*seen)
                && pod.feasible.mismatch(info).is_none()
            {
                nodes.extend(candidate(*seen));
            }
            *seen += 1;
        }
        nodes
    }
}

/// Gives a victim's replacement what room is left.
fn displace(attempt: &mut Attempt<'_, '_>, pod: &Pod, from: NodeId) -> Victim {
    let scheduler = attempt.problem.scheduler;
    let (cluster, feasible) = (scheduler.cluster, scheduler.feasible_nodes.of(pod, &pod.spec));
    let workload = WorkloadRef::of(pod, &cluster.workloads);
    let other = attempt.with_room(&feasible).find(|node| *node != from);
    let autoscaler = (scheduler.node_autoscaler.as_ref())
        .filter(|it| it.obstacle(Some(pod)).is_none() && feasible.needs.fits_a_new_node(cluster));
    let room = match (other, autoscaler) {
        _ if workload.owner_kind == OwnerKind::None => Room::Nowhere,
        (None, None) => Room::Nowhere,
        _ if volumes::doubt(cluster, pod, &pod.spec).is_some() => Room::Unknown,
        (Some(node), _) => {
            attempt.reserve(node, &feasible.needs.demand);
            Room::OtherNode
        }
        (None, Some(autoscaler)) => Room::NewNode(autoscaler.name),
    };
    Victim { pod: pod.object(), workload, is_ready: pod.is_ready(), room }
}

/// As the scheduler picks them: all pods of lower priority go, and then as many as leave room are
/// spared, the most important first. `gone` are the victims of earlier preemptions on the node.
fn victims<'a>(
    attempt: &Attempt<'a, '_>,
    index: usize,
    node: NodeId,
    gone: &[&'a Pod],
) -> Option<Vec<&'a Pod>> {
    let (problem, pod) = (attempt.problem, &attempt.problem.pods[index]);
    let cluster = problem.scheduler.cluster;
    let on_node: Vec<&Pod> = pods_on(cluster, problem.scheduler.nodes[node].node).collect();
    let bounds = attempt.bounds(index);
    let fits_without = |victims: &[&'a Pod]| {
        let victims = [gone, victims].concat();
        let mut freed = Amounts::default();
        victims.iter().for_each(|victim| freed.add(&demand(&victim.spec)));
        let others = on_node.iter().filter(|other| !victims.iter().any(|it| it.uid == other.uid));
        let ports = others.flat_map(|other| host_ports(&other.spec));
        let is_met = |(&position, bound): (&usize, &i32)| {
            let rule = &problem.rules[position];
            let fewer =
                victims.iter().filter(|it| rule.is_upper_bound() && rule.counts(cluster, it));
            let bound = bound.saturating_add(fewer.count() as i32);
            rule.failure(&attempt.changes[position], bound, node).is_none()
        };
        attempt.shortfall(pod, node, &freed).is_none()
            && pod.clash(ports.chain(attempt.promised_ports(pod, node))).is_none()
            && pod.bound_by.iter().zip(&bounds).all(is_met)
    };
    // A pod that is stuck terminating frees nothing by being deleted again.
    let mut victims = on_node.clone();
    victims.retain(|other| other.is_active() && priority(other) < pod.priority);
    victims.retain(|other| !gone.iter().any(|it| it.uid == other.uid));
    if !fits_without(&victims) {
        return None;
    }
    victims.sort_by_key(|victim| (Reverse(priority(victim)), victim.started));
    let mut position = 0;
    while position < victims.len() {
        let spared = victims.remove(position);
        if !fits_without(&victims) {
            victims.insert(position, spared);
            position += 1;
        }
    }
    // With none left, what refuses the pod is something that this does not free.
    Some(victims).filter(|victims| !(victims.is_empty() && gone.is_empty()))
}
