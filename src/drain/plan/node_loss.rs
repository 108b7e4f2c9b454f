//! The plan for nodes that vanish at once. No flag, marker or budget has a say in it.

use super::peers::LeavingPeer;
use super::{PeerGroups, Plan, Planner, PodPlan, Simulation};
use crate::drain::policy::filters::{FilterResult, SkipReason};
use crate::drain::scheduler::{Departure, SchedulingInput};
use crate::drain::snapshot::{DryRuns, Node, Pod};

impl<'a> Planner<'a> {
    /// It has placements and peers, and no simulation.
    pub fn plan_loss(&self, nodes: Vec<&'a Node>, dry_runs: &DryRuns) -> Plan<'a> {
        let lost = |(pod, filter): (&'a Pod, FilterResult)| match filter {
            FilterResult::Skip(
                SkipReason::DaemonSet
                | SkipReason::Mirror
                | SkipReason::PerNode
                | SkipReason::OfPod,
            ) => (pod, filter),
            _ => (pod, FilterResult::Evict(Vec::new())),
        };
        let pods = self.classified(nodes.iter().map(|node| &node.metadata.name)).map(lost);
        let pods = Vec::from_iter(pods);
        let mut workloads = self.workloads(&nodes, &pods, dry_runs);

        let leaving = workloads.iter().flat_map(|it| &it.pods);
        let input = SchedulingInput {
            nodes: &nodes,
            leaving: &Vec::from_iter(pods.iter().map(|(pod, _)| *pod)),
            surged: &[],
            replacements: &Vec::from_iter(leaving.filter_map(|it| it.replacement.as_ref())),
        };
        let placements = self.scheduler.place_after(Departure::Deleted, &input);
        let leaving = workloads.iter_mut().flat_map(|it| &mut it.pods);
        for (pod, placement) in leaving.filter(|it| it.replacement.is_some()).zip(placements) {
            pod.placement = Some(placement);
        }

        let (peers, simulation) = (PeerGroups::default(), Simulation::default());
        let mut plan =
            Plan { nodes, pods, workloads, peers, simulation, forbidden: Default::default() };
        let peer =
            |it: &PodPlan<'a>| LeavingPeer { pod: it.pod, turn: 0, is_replaced: it.is_replaced() };
        plan.peers = self.peers.groups(plan.leaving().map(peer));
        plan
    }
}
