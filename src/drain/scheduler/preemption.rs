//! Which pods of lower priority the scheduler would delete to make room for a replacement.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::attempt::Attempt;
use super::node_info::{NodeId, demand, host_ports, pods_on};
use super::volumes;
use crate::drain::snapshot::{Amounts, OwnerKind, Pod, PodSpec, WorkloadRef};
use crate::k8s::{ObjectRef, Str};

/// How the scheduler would make room for one replacement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Preemption {
    /// Why no node takes the pod as it is.
    pub no_room: String,
    /// The node that the scheduler is likeliest to pick.
    pub node: Str,
    pub is_only_node: bool,
    /// The victims on that node, those of earlier preemptions included. Pods of negative priority
    /// are left out, since they exist in order to be preempted.
    pub victims: Vec<Victim>,
}

/// A pod that the scheduler deletes in order to make room.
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
    /// The replacement fits only on a node that this autoscaler may add.
    NewNode(&'static str),
    /// The victim's volumes could not be read.
    Unknown,
    /// The victim has a host port, pod affinity or a spread constraint, which is not simulated.
    DependsOnPods,
    Nowhere,
}

/// The preemptions of one drain. Each takes its victims and their room from the later ones.
#[derive(Default)]
pub(crate) struct Preemptions<'a> {
    on_nodes: FxHashMap<NodeId, Preempted<'a>>,
    by_class: FxHashMap<usize, Candidates<'a>>,
}

/// The pods that have been preempted on one node.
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

/// A node on which deleting these victims makes room.
struct Candidate<'a> {
    node: NodeId,
    victims: Vec<&'a Pod>,
    /// How many replacements the node had been given when the victims were picked.
    arrivals: usize,
}

/// How many nodes are compared. The scheduler too compares only some of those where preemption
/// helps.
const MOST_CANDIDATES: usize = 16;

fn priority(pod: &Pod) -> i32 {
    pod.spec.priority.unwrap_or(0)
}

impl<'a> Preemptions<'a> {
    /// Gives a pod that no node takes the room of pods of lower priority, if the pod may preempt
    /// and that helps. `no_room` says why no node takes the pod.
    pub(crate) fn preempt(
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
        let harm = |candidate: &&Candidate<'_>| {
            (candidate.victims.iter().map(|pod| priority(pod)).max(), candidate.victims.len())
        };
        let Candidate { node, victims, .. } = candidates.iter().min_by_key(harm)?;
        let node = *node;
        let pods = victims.clone();
        let is_only_node = candidates.len() == 1;
        attempt.put(index, node);
        let preempted = self.on_nodes.entry(node).or_default();
        let important = pods.iter().filter(|pod| priority(pod) >= 0);
        preempted.victims.extend(important.map(|pod| displace(attempt, pod, node)));
        preempted.pods.extend(pods);
        let node = attempt.problem.scheduler.nodes[node].node.metadata.name.clone();
        Some(Preemption { no_room, node, is_only_node, victims: preempted.victims.clone() })
    }

    /// The first nodes on which preemption makes room for the pod, as the attempt stands.
    fn candidates(&mut self, attempt: &Attempt<'a, '_>, index: usize) -> &[Candidate<'a>] {
        let problem = attempt.problem;
        let pod = &problem.pods[index];
        let candidate = |node: NodeId| {
            let gone = self.on_nodes.get(&node).map_or(&[][..], |preempted| &preempted.pods);
            let victims = select_victims(attempt, index, node, gone)?;
            Some(Candidate { node, victims, arrivals: attempt.arrivals_on(node).count() })
        };
        let Candidates { nodes, seen } = self.by_class.entry(pod.class).or_default();
        // The victims on a node are picked again once another replacement has arrived there.
        let current = |earlier: Candidate<'a>| {
            let is_unchanged = attempt.arrivals_on(earlier.node).count() == earlier.arrivals;
            if is_unchanged { Some(earlier) } else { candidate(earlier.node) }
        };
        *nodes = std::mem::take(nodes).into_iter().filter_map(current).collect();
        while nodes.len() < MOST_CANDIDATES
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

/// Describes a pod that is preempted on the node `from`, and reserves room for its replacement.
fn displace(attempt: &mut Attempt<'_, '_>, pod: &Pod, from: NodeId) -> Victim {
    let workload = WorkloadRef::of(pod, &attempt.problem.scheduler.cluster.workloads);
    let is_replaced = workload.owner_kind != OwnerKind::None;
    let room = if is_replaced { reserve_elsewhere(attempt, pod, from) } else { Room::Nowhere };
    Victim { pod: pod.object(), workload, is_ready: pod.is_ready(), room }
}

/// Finds room for a victim's replacement on a node other than `from`, and takes that room.
fn reserve_elsewhere(attempt: &mut Attempt<'_, '_>, pod: &Pod, from: NodeId) -> Room {
    let scheduler = attempt.problem.scheduler;
    let cluster = scheduler.cluster;
    let feasible = scheduler.feasible_nodes.of(pod, &pod.spec);
    let other_node = attempt.with_room(&feasible).find(|node| *node != from);
    let autoscaler = scheduler.node_autoscaler.as_ref().filter(|autoscaler| {
        autoscaler.obstacle(Some(pod)).is_none() && feasible.needs.fits_a_new_node(cluster)
    });
    match (other_node, autoscaler) {
        (None, None) => Room::Nowhere,
        _ if volumes::uncertainty(cluster, pod, &pod.spec).is_some() => Room::Unknown,
        (Some(node), _) => {
            attempt.reserve(node, &feasible.needs.demand);
            if depends_on_other_pods(&pod.spec) { Room::DependsOnPods } else { Room::OtherNode }
        }
        (None, Some(autoscaler)) => Room::NewNode(autoscaler.name),
    }
}

/// Whether the pods on a node can rule that node out for this spec, whatever room they leave.
fn depends_on_other_pods(spec: &PodSpec) -> bool {
    let has_pod_affinity = spec.affinity.as_ref().is_some_and(|affinity| {
        !affinity.pod_affinity.required.is_empty()
            || !affinity.pod_anti_affinity.required.is_empty()
    });
    let mut spreads = spec.topology_spread_constraints.iter();
    has_pod_affinity
        || spreads.any(|spread| spread.when_unsatisfiable == "DoNotSchedule")
        || host_ports(spec).next().is_some()
}

/// The pods to delete on a node, as the scheduler picks them: every pod of lower priority goes, and
/// then as many as leave room are spared, the most important first. `gone` are the victims of
/// earlier preemptions on the node. `None` if preemption does not help there.
fn select_victims<'a>(
    attempt: &Attempt<'a, '_>,
    index: usize,
    node: NodeId,
    gone: &[&'a Pod],
) -> Option<Vec<&'a Pod>> {
    let problem = attempt.problem;
    let pod = &problem.pods[index];
    let cluster = problem.scheduler.cluster;
    let on_node: Vec<&Pod> = pods_on(cluster, problem.scheduler.nodes[node].node).collect();
    let bounds = attempt.bounds(index);
    let fits_without = |victims: &[&'a Pod]| {
        let victims = [gone, victims].concat();
        let mut freed = Amounts::default();
        for victim in &victims {
            freed.add(&demand(&victim.spec));
        }
        let others =
            on_node.iter().filter(|other| !victims.iter().any(|victim| victim.uid == other.uid));
        let ports = others.flat_map(|other| host_ports(&other.spec));
        let is_met = |(&position, bound): (&usize, &i32)| {
            let rule = &problem.rules[position];
            let fewer = victims
                .iter()
                .filter(|victim| rule.is_upper_bound() && rule.counts(cluster, victim));
            let bound = bound.saturating_add(fewer.count() as i32);
            rule.failure(&attempt.changes[position], bound, node).is_none()
        };
        attempt.shortfall(pod, node, &freed).is_none()
            && pod.port_conflict(ports.chain(attempt.promised_ports(pod, node))).is_none()
            && pod.bound_by.iter().zip(&bounds).all(is_met)
    };
    // A pod that is stuck terminating frees nothing by being deleted again.
    let mut victims = on_node.clone();
    victims.retain(|other| other.is_active() && priority(other) < pod.priority);
    victims.retain(|other| !gone.iter().any(|victim| victim.uid == other.uid));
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
    // If the pod seems to fit with no victim, then what refuses it is not modelled here, such as an
    // attach limit.
    if victims.is_empty() && gone.is_empty() { None } else { Some(victims) }
}
