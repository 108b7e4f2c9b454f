//! The parts of a run read together: how each workload stands, and what each node waits for.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A withdrawn pod is marked not ready, and then
//! settles: it runs on until the proxies have dropped it. A node's awaited workloads must have
//! their ready pods back before it counts as drained.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::cache::{Cache, Listed};
use super::evictions::{EvictionState, Evictions, PodEviction};
use super::messages::Time;
use super::nodes::Nodes;
use super::other_drains::OtherDrains;
use super::recovery::Recovery;
use crate::drain::plan::Planner;
use crate::drain::policy::{self, Health, WaitReason};
use crate::drain::snapshot::{Pod, Service, WorkloadRef};
use crate::k8s::Str;

/// A read-only view of a run at one moment.
pub(crate) struct RunView<'r, 'a> {
    pub planner: &'r Planner<'a>,
    pub cache: &'r Cache,
    pub nodes: &'r Nodes,
    pub evictions: &'r Evictions,
    pub recovery: &'r Recovery,
    pub other_drains: &'r OtherDrains,
    pub now: Time,
}

/// The pods of one workload on all nodes, counted in the ways that the run needs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PodCounts {
    /// The pods that serve, less those whose eviction has been accepted.
    pub ready: usize,
    /// The `ready` pods that are not detached.
    pub ready_replicas: usize,
    /// The pods that were ready, that the drain has begun to remove, and that nothing replaces.
    pub lost: usize,
    /// The `ready_replicas` that are not among the `lost`.
    pub kept: usize,
    /// The `ready` pods that no request of this drain or of another can take.
    pub untouched: usize,
    /// The `ready` pods that this drain has not touched, but that another may be evicting.
    pub in_other_drains: usize,
    /// The pods that can take over from a detached one. They are counted only during a surge.
    pub available: usize,
    /// The pods that are not ready yet, but soon should be.
    pub starting: usize,
}

impl<'r> RunView<'r, '_> {
    pub(crate) fn counts(&self, workload: &WorkloadRef) -> PodCounts {
        let mut counts = PodCounts::default();
        let mut is_surging = false;
        for eviction in self.evictions.of_workload(workload) {
            counts.lost += usize::from(eviction.is_lost());
            is_surging |= eviction.is_surged && !eviction.is_over();
        }
        let min_ready_time = self.min_ready_time(workload);

        for replica in self.cache.replicas(workload) {
            let watched = &replica.observed.pod;
            let eviction = self
                .evictions
                .get(&watched.uid)
                .filter(|eviction| eviction.state != EvictionState::Spared);
            if eviction.is_some_and(PodEviction::is_evicted) {
                continue;
            }
            // A pod on one of our nodes is in a second watch too, which its eviction follows. Either
            // watch may be ahead, so the pod is ready only if both say so.
            let pod = eviction.map_or(watched, |eviction| &eviction.pod);
            if !pod.is_ready() || !watched.is_ready() {
                if !watched.is_withdrawn() && policy::is_starting(watched, self.now.timestamp) {
                    counts.starting += 1;
                }
                continue;
            }
            let may_be_going = eviction.is_some_and(PodEviction::may_be_going);
            // A pod that turned ready only after its eviction was sent is no replacement.
            if may_be_going && eviction.is_some_and(|eviction| eviction.health != Health::Ready) {
                continue;
            }

            counts.ready += 1;
            let is_attached = pod.detached().is_none();
            if is_attached {
                counts.ready_replicas += 1;
                counts.kept += usize::from(!eviction.is_some_and(PodEviction::is_lost));
            }
            // The pods of a deleted node stay Ready until they are garbage collected.
            if may_be_going || self.nodes.is_deleted(&pod.node) {
                continue;
            }
            if self.may_other_drain_evict(pod, workload) {
                counts.in_other_drains += 1;
            } else {
                counts.untouched += 1;
            }
            let is_past_min_ready =
                replica.ready_at.is_some_and(|since| since + min_ready_time <= self.now.instant);
            if is_surging && is_attached && is_past_min_ready && self.is_in_all_services(pod) {
                counts.available += 1;
            }
        }
        counts
    }

    /// How long a replacement must have been ready before a detached pod of the workload goes.
    fn min_ready_time(&self, workload: &WorkloadRef) -> Duration {
        let Some(recovery) = self.recovery.get(workload) else { return Duration::ZERO };
        self.planner.guards.min_ready_time(recovery.min_ready_time)
    }

    fn may_other_drain_evict(&self, pod: &Pod, workload: &WorkloadRef) -> bool {
        let our_nodes = self
            .nodes
            .draining()
            .filter(|(_, node)| node.awaited.contains(workload))
            .map(|(_, node)| &node.name);
        self.other_drains.may_evict(pod, workload, our_nodes, self.now.instant)
    }

    /// Whether every Service that selects the pod sends it requests, as far as can be told.
    fn is_in_all_services(&self, pod: &Pod) -> bool {
        let services = self.planner.services.selecting(pod);
        services.into_iter().all(|service| match self.endpoints(service) {
            Listed::NotYet => false,
            Listed::Unreadable | Listed::Yes(None) => true,
            Listed::Yes(Some(ready)) => ready.contains(&pod.uid),
        })
    }

    /// The UIDs of the Service's ready pods, or `Yes(None)` if the Service has no EndpointSlice.
    pub(crate) fn endpoints(&self, service: &Service) -> Listed<Option<FxHashSet<&'r Str>>> {
        self.cache.endpoints(&service.metadata.namespace, &service.metadata.name)
    }

    /// How many pods of the workload must be ready before a node counts as drained.
    pub(crate) fn goal(&self, workload: &WorkloadRef, counts: &PodCounts) -> usize {
        if !self.planner.guards.awaits_replacements(workload) {
            return 0;
        }
        self.recovery.get(workload).map_or(0, |recovery| recovery.goal(counts.lost))
    }

    /// Whether this run has no more replacements to await in the workload.
    pub(crate) fn has_recovered(&self, workload: &WorkloadRef) -> bool {
        let counts = self.counts(workload);
        if counts.ready >= self.goal(workload, &counts) {
            return true;
        }
        // If the workload was back at its goal, the pods lost since are the other drain's to await.
        self.recovery.get(workload).is_some_and(|recovery| recovery.has_reached_goal)
            && counts.ready > 0
            && !self.other_drains.nodes_of(workload).is_empty()
    }

    /// The workloads with pods that leave the node, or that left it in an earlier run.
    pub(crate) fn workloads_of(&self, node: usize) -> BTreeSet<&'r WorkloadRef> {
        let leaving = self.evictions.on_node(node).map(|eviction| &eviction.workload);
        leaving.chain(&self.nodes[node].awaited).collect()
    }

    /// A pod of the workload that the policy keeps on this node until another pod is ready.
    pub(crate) fn pod_awaiting_replacement(
        &self,
        node: usize,
        workload: &WorkloadRef,
    ) -> Option<&'r PodEviction> {
        use WaitReason::{MinReady, OtherDrain, Surge};
        self.evictions.of_workload(workload).find(|eviction| {
            eviction.node == node
                && matches!(eviction.state, EvictionState::Queued | EvictionState::Settling)
                && matches!(eviction.wait, Some(Surge | MinReady | OtherDrain))
        })
    }

    /// Whether the node waits for a replacement in this workload.
    pub(crate) fn lacks_replacement(&self, node: usize, workload: &WorkloadRef) -> bool {
        self.pod_awaiting_replacement(node, workload).is_some()
            || (self.nodes[node].awaited.contains(workload) && !self.has_recovered(workload))
    }
}
