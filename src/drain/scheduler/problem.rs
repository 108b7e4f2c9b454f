//! The replacements of one drain, as a packing problem.
//!
//! A surge starts a pod's replacement before the pod is evicted.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::feasible_nodes::FeasibleNodes;
use super::node_info::NodeId;
use super::pending_pod::PendingPod;
use super::rule::Rule;
use super::rule_builder::RuleBuilder;
use super::{Departure, Scheduler, SchedulingInput};
use crate::drain::snapshot::{Port, Replacement, Software};
use crate::k8s::Str;

/// The replacements of one drain, and the rules between them. `'s` is the life of the snapshot, and
/// `'a` that of the drain's input.
pub(crate) struct Problem<'a, 's> {
    pub scheduler: &'a Scheduler<'s>,
    /// The drained nodes, sorted.
    pub drained: Vec<NodeId>,
    pub pods: Vec<PendingPod<'a>>,
    pub rules: Vec<Rule<'a>>,
}

impl<'a, 's> Problem<'a, 's> {
    pub(crate) fn new(
        scheduler: &'a Scheduler<'s>,
        input: &SchedulingInput<'a>,
        departure: Departure,
    ) -> Self {
        let &SchedulingInput { nodes, leaving, surged, replacements } = input;
        let drained = nodes.iter().filter_map(|node| scheduler.nodes.named(&node.metadata.name));
        let mut drained: Vec<NodeId> = drained.collect();
        drained.sort_unstable();
        drained.dedup();
        let mut gone: FxHashSet<&Str> = leaving.iter().map(|pod| &pod.uid).collect();
        for pod in surged {
            gone.remove(&pod.uid);
        }

        let cordoned = if departure == Departure::Cordoned { drained.as_slice() } else { &[] };
        let pending = |replacement| PendingPod::new(scheduler, replacement, cordoned, &gone);
        let mut pods: Vec<PendingPod<'a>> = replacements.iter().copied().map(pending).collect();
        let mut builder = RuleBuilder::new(scheduler, &drained, departure);
        for pod in pods.iter_mut().filter(|pod| pod.foregone.is_none()) {
            pod.counted_by = builder.imposed_by(pod.replacement);
            match builder.binding(pod.replacement, &pod.feasible.needs.selection) {
                // A pod that names its node never meets the scheduler.
                Ok(_) if !pod.replacement.spec.node_name.is_empty() => {}
                Ok(rules) => pod.bound_by = rules,
                Err(gap) => {
                    pod.uncertainty = Some(format!("pod affinity selects namespaces, and {gap}"))
                }
            }
        }
        let gone = leaving.iter().copied().filter(|pod| gone.contains(&pod.uid));
        let rules = builder.finish(&mut pods, gone, surged);
        assign_classes(&mut pods);
        Self { scheduler, drained, pods, rules }
    }

    /// Whether another replacement can change what the pod's rules allow on nodes other than its
    /// own.
    pub(crate) fn depends_on_others(&self, index: usize) -> bool {
        let PendingPod { bound_by, counted_by, .. } = &self.pods[index];
        bound_by.iter().any(|rule| self.rules[*rule].arrivals > counted_by.contains(rule).into())
    }

    /// Whether the node is not drained.
    pub(crate) fn remains(&self, node: NodeId) -> bool {
        self.drained.binary_search(&node).is_err()
    }
}

/// All that decides how a node treats a replacement.
#[derive(PartialEq, Eq, Hash)]
struct ClassKey {
    feasible: *const FeasibleNodes,
    bound_by: Vec<usize>,
    ports: Vec<Port>,
    drivers: Vec<Str>,
    priority: i32,
    preemption_policy: Str,
    /// The position of a node autoscaler's own pod, which forms a class alone.
    autoscaler_pod: Option<usize>,
}

/// Sets each pod's class to the position of the first pod that every node treats the same.
fn assign_classes(pods: &mut [PendingPod<'_>]) {
    let mut first_of_class = FxHashMap::default();
    for (index, pod) in pods.iter_mut().enumerate() {
        let Replacement { old, spec, .. } = pod.replacement;
        let is_autoscaler = old.spec.software == Some(Software::NodeAutoscaler);
        let key = ClassKey {
            feasible: Rc::as_ptr(&pod.feasible),
            bound_by: pod.bound_by.clone(),
            ports: pod.ports.iter().copied().cloned().collect(),
            drivers: pod.attachments.iter().map(|attachment| attachment.driver.into()).collect(),
            priority: pod.priority,
            preemption_policy: spec.preemption_policy.clone(),
            autoscaler_pod: is_autoscaler.then_some(index),
        };
        pod.class = *first_of_class.entry(key).or_insert(index);
    }
}
