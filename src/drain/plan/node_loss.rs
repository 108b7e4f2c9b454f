//! The plan for nodes that vanish at once. No flag, marker or PodDisruptionBudget has a say in it.

use super::{Plan, Planner};
use crate::drain::policy::filters::{FilterResult, SkipReason};
use crate::drain::scheduler::{Departure, SchedulingInput};
use crate::drain::snapshot::{DryRuns, Node, Pod, Replacement};

impl<'a> Planner<'a> {
    /// Places the replacements of the pods on `nodes`, as if those nodes were deleted. Nothing is
    /// evicted, so the plan's simulation is empty.
    pub fn plan_loss(&self, nodes: Vec<&'a Node>, dry_runs: &DryRuns) -> Plan<'a> {
        let mut pods = self.filter_pods(&nodes);
        for (_, filter) in &mut pods {
            if !needs_no_other_node(filter) {
                *filter = FilterResult::Evict(Vec::new());
            }
        }
        let mut plan = self.unplaced_plan(nodes, pods, dry_runs);

        let lost: Vec<&Pod> = plan.pods.iter().map(|(pod, _)| *pod).collect();
        let replacements: Vec<&Replacement<'_>> =
            plan.leaving().filter_map(|pod_plan| pod_plan.replacement.as_ref()).collect();
        let input = SchedulingInput {
            nodes: &plan.nodes,
            leaving: &lost,
            surged: &[],
            replacements: &replacements,
        };
        let placements = self.scheduler.place_after(Departure::Deleted, &input);
        let replaced = plan
            .workloads
            .iter_mut()
            .flat_map(|workload| &mut workload.pods)
            .filter(|pod_plan| pod_plan.replacement.is_some());
        for (pod_plan, placement) in replaced.zip(placements) {
            pod_plan.placement = Some(placement);
        }
        plan.peers = self.peers.groups(plan.leaving());
        plan
    }
}

/// Whether the pod belongs to its node or to another pod, so that nothing replaces it elsewhere.
fn needs_no_other_node(filter: &FilterResult) -> bool {
    use SkipReason::{DaemonSet, Mirror, OfPod, PerNode};
    matches!(filter, FilterResult::Skip(DaemonSet | Mirror | PerNode | OfPod))
}
