//! Takes each node as far as it can safely go: its cordon, its turn, and the end of its drain.
//!
//! A node's turn is its position in the order in which the nodes drain. An open node is one whose
//! outcome the run has not handed over yet. A node's awaited workloads must have their ready pods
//! back before it counts as drained.

use std::collections::BTreeSet;

use super::Executor;
use crate::drain::events::Event;
use crate::drain::execute::cache::{Cache, Listed};
use crate::drain::execute::evictions::{EvictionState, Evictions, PodEviction};
use crate::drain::execute::messages::Output;
use crate::drain::execute::nodes::{CordonState, NodeHealth, Stage, Turn, Verification};
use crate::drain::execute::watches::Watch;
use crate::drain::snapshot::WorkloadRef;
use crate::k8s::Str;

impl Executor<'_, '_> {
    /// Cordons the nodes that are due for it, and starts to drain those whose turn has come.
    pub(super) fn start_due_nodes(&mut self) {
        for turn in self.run.nodes.take_turns(self.now.instant) {
            match turn {
                Turn::Cordon(node) => {
                    let name = self.run.nodes[node].name.clone();
                    let intent = self.intent(node);
                    self.run.outputs.push(Output::Cordon { node, name, intent });
                }
                Turn::Drain(node) => self.watch(Watch::PodsOn(self.run.nodes[node].name.clone())),
            }
        }
    }

    /// Brings the run up to date with the watches, and returns the nodes whose pods may move.
    pub(super) fn observe_nodes(&mut self) -> Vec<usize> {
        let mut movable = Vec::new();
        for node in self.run.nodes.open_indexes() {
            match self.run.nodes[node].stage {
                Stage::Draining { since } => {
                    self.stop_if_out_of_time(node, since);
                    if !self.run.nodes[node].is_draining() || self.run.cache.stale().is_some() {
                        continue;
                    }
                    if self.confirm_cordon(node) {
                        movable.push(node);
                    }
                    self.sync_pods(node);
                }
                Stage::Drained if self.run.planned.may_return => self.fail_if_pod_returned(node),
                _ => {}
            }
        }
        // A pod that has just arrived may have opened a watch, which is stale until it has listed.
        if self.run.cache.stale().is_some() {
            return Vec::new();
        }
        self.observe_other_drains();
        self.observe_workloads();
        movable.retain(|node| self.run.nodes[*node].is_draining());
        movable
    }

    /// Returns whether the watch shows the node's cordon. If it does not, the node is read now and then.
    fn confirm_cordon(&mut self, node: usize) -> bool {
        let name = self.run.nodes[node].name.clone();
        let observed = self.run.cache.cordoned_node(&name);
        let state = self.run.nodes.observe(node, observed, self.now.instant);
        if state == CordonState::NeedsRead {
            self.run.outputs.push(Output::GetNode { node, name });
        }
        state == CordonState::Confirmed
    }

    /// Notes the drains of other runs, and tells them through our nodes' records that we have.
    fn observe_other_drains(&mut self) {
        let run = &mut self.run;
        let our_nodes: BTreeSet<&Str> = run.nodes.draining().map(|(_, node)| &node.name).collect();
        let other_nodes = run.cache.cordoned_nodes().filter(|node| !our_nodes.contains(&node.name));
        run.other_drains.observe(other_nodes, self.now.instant);

        for (index, node) in run.nodes.open() {
            if !matches!(node.stage, Stage::Cordoned | Stage::Draining { .. }) {
                continue;
            }
            let acknowledged =
                run.other_drains.acknowledgement(index, &node.awaited, |workloads| {
                    untouched_pods(&run.cache, &run.evictions, &node.name, workloads)
                });
            if let Some(acknowledged) = acknowledged {
                let name = node.name.clone();
                run.outputs.push(Output::Acknowledge { node: index, name, acknowledged });
            }
        }
    }

    /// The workloads of all the nodes that are draining.
    pub(super) fn draining_workloads(&self) -> BTreeSet<WorkloadRef> {
        let view = self.view();
        self.run.nodes.draining().flat_map(|(node, _)| view.workloads_of(node)).cloned().collect()
    }

    /// Follows each workload's size, and notes which have been back at their goal.
    fn observe_workloads(&mut self) {
        for workload in self.draining_workloads() {
            let watched_desired = match self.run.cache.workload(&workload) {
                Listed::Yes(Some(observed)) => Some(observed.desired),
                Listed::Yes(None) => Some(0),
                Listed::NotYet | Listed::Unreadable => None,
            };
            let counts = self.view().counts(&workload);
            let may_be_scaled =
                self.run.recovery.observe(&workload, counts.ready_replicas, watched_desired);
            if may_be_scaled {
                self.watch_workload(&workload);
            }
            let has_pods_to_evict = self
                .run
                .evictions
                .of_workload(&workload)
                .any(|eviction| !eviction.is_evicted() && !eviction.is_over());
            let is_at_goal = if has_pods_to_evict {
                None
            } else {
                Some(counts.ready >= self.view().goal(&workload, &counts))
            };
            self.run.recovery.observe_goal(&workload, is_at_goal);
        }
    }

    /// Starts to follow the workload's own object, for its `spec.replicas` and its conditions.
    pub(super) fn watch_workload(&mut self, workload: &WorkloadRef) {
        if let Some(controller) = workload.replica_controller() {
            self.watch(Watch::Workloads(controller, workload.namespace.clone()));
        }
    }

    /// Ends the drain of each of these nodes that is done, or that has waited for too long.
    pub(super) fn conclude_nodes(&mut self, nodes: &[usize]) {
        if nodes.is_empty() {
            return;
        }
        let overdue_workloads = self.time_replacement_waits();
        for &node in nodes {
            self.fail_if_wait_is_overdue(node, &overdue_workloads);
            if self.run.nodes[node].is_draining() {
                self.end_if_done(node);
            }
        }
    }

    /// Fails the node if only abandoned pods are left, or if its volumes do not detach. Marks it
    /// drained once it is empty, its workloads have recovered, and a list agrees.
    fn end_if_done(&mut self, node: usize) {
        let mut has_abandoned_pods = false;
        let mut is_empty = true;
        for eviction in self.run.evictions.on_node(node) {
            if matches!(eviction.state, EvictionState::Abandoned(_)) {
                has_abandoned_pods = true;
            } else if !eviction.is_over() {
                is_empty = false;
            }
        }
        if is_empty && has_abandoned_pods {
            self.fail_node(node);
            return;
        }
        let now = self.now.instant;
        self.run.nodes.set_empty(node, is_empty, now);

        let drain = &self.run.nodes[node];
        let awaits_volumes = is_empty
            && drain.health != NodeHealth::Deleted
            && !self.run.cache.attached(&drain.name, &drain.volumes).is_empty();
        let ready_timeout = self.planner.options.ready_timeout;
        if awaits_volumes && drain.empty_since.is_some_and(|since| now - since >= ready_timeout) {
            self.fail_node(node);
            return;
        }

        let view = self.view();
        let looks_drained = is_empty
            && !awaits_volumes
            && drain.awaited.iter().all(|workload| view.has_recovered(workload));
        let name = drain.name.clone();
        match self.run.nodes.verify(node, looks_drained, now) {
            Verification::Due => self.run.outputs.push(Output::Verify { node, name }),
            Verification::Pending => {}
            Verification::Done => {
                if !self.run.planned.may_return {
                    self.stop_watching_pods_on(node);
                }
                self.tell(Event::Drained(name));
            }
        }
    }
}

/// The UIDs of these workloads' ready pods on the node, which no request has taken out of service.
fn untouched_pods(
    cache: &Cache,
    evictions: &Evictions,
    node: &Str,
    workloads: &BTreeSet<&WorkloadRef>,
) -> BTreeSet<Str> {
    let mut uids = BTreeSet::new();
    for replica in workloads.iter().flat_map(|workload| cache.replicas(workload)) {
        let pod = &replica.observed.pod;
        let may_be_going = evictions.get(&pod.uid).is_some_and(PodEviction::may_be_going);
        if pod.node == *node && pod.is_ready() && !may_be_going {
            uids.insert(pod.uid.clone());
        }
    }
    uids
}
