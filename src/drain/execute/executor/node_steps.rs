//! Each node goes as far as it safely can, or runs out of time.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::Executor;
use crate::cluster::ApiError;
use crate::drain::events::Event;
use crate::drain::execute::cache::Listed;
use crate::drain::execute::evictions::{EvictionState, PodEviction};
use crate::drain::execute::messages::Output;
use crate::drain::execute::nodes::{CordonState, NodeHealth, Stage, Turn, Verification};
use crate::drain::execute::watches::Watch;
use crate::drain::execute::{OUTAGE, WARM_UP};
use crate::drain::operators;
use crate::drain::options::{Completion, WAIT_FLAG};
use crate::drain::policy::WaitReason;
use crate::drain::snapshot::{Controller, Pod, WorkloadRef};
use crate::k8s::{Str, duration};

/// After this long a wait for replacements asks whether they are still wanted, and why they do not come.
const LONG_WAIT: Duration = Duration::from_secs(2);

impl Executor<'_, '_> {
    pub(super) fn take_turns(&mut self) {
        for turn in self.nodes.take_turns(self.now) {
            match turn {
                Turn::Cordon(node) => {
                    let (name, intent) = (self.nodes.all()[node].name.clone(), self.intent(node));
                    self.outputs.push(Output::Cordon { node, name, intent });
                }
                Turn::Drain(node) => self.watch(Watch::PodsOn(self.nodes.all()[node].name.clone())),
            }
        }
    }

    /// Brings the nodes up to date, and returns those whose pods may move.
    pub(super) fn observe_nodes(&mut self) -> Vec<usize> {
        let mut movable = Vec::new();
        for node in 0..self.nodes.all().len() {
            let stage = self.nodes.all()[node].stage;
            match stage {
                Stage::Draining { since }
                    if self.is_in_time(node, since) && self.cache.stale().is_none() =>
                {
                    let name = self.nodes.all()[node].name.clone();
                    match self.nodes.observe(node, self.cache.cordoned_node(&name), self.now) {
                        CordonState::Holds => movable.push(node),
                        CordonState::Unconfirmed => {}
                        CordonState::InDoubt => self.outputs.push(Output::GetNode { node, name }),
                    }
                    self.sync_pods(node);
                }
                Stage::Drained if self.may_return && !self.nodes.all()[node].is_closed => {
                    self.check_still_empty(node);
                }
                _ => {}
            }
        }
        // The pods that have just arrived may have opened a watch.
        if self.cache.stale().is_some() {
            return Vec::new();
        }
        self.observe_other_drains();
        self.observe_workloads();
        movable.retain(|node| self.nodes.all()[*node].is_draining());
        movable
    }

    /// Stops the node if its time is up, or if the server has been out of reach for too long.
    fn is_in_time(&mut self, node: usize, since: Instant) -> bool {
        let options = self.planner.options;
        let limit = options.timeout.or(self.is_best_effort().then_some(options.ready_timeout));
        let outage =
            self.cache.stale().and_then(|it| Some((self.now - it.since, it.cause.as_ref()?)));
        if let Some(limit) = limit.filter(|limit| self.now - since >= *limit) {
            let cause = outage.map(|(_, cause)| format!(" Its pods could not be read: {cause}"));
            let message = format!(
                "It was not drained within {}.{}",
                duration::format(limit),
                cause.unwrap_or_default()
            );
            let flag = if options.timeout.is_some() { "--timeout" } else { "--ready-timeout" };
            self.stop(node, message, Some(format!("To wait longer, raise {flag}.")));
        } else if let Some((lasted, cause)) = outage
            && lasted >= if cause.is_transient() { OUTAGE } else { WARM_UP }
        {
            self.stop(node, format!("Its pods can no longer be read: {cause}"), cause.hint());
        } else if self.nodes.is_shared()
            && let Some(silent) = self.nodes.all()[node].silent_since
            && self.now - silent >= options.ready_timeout
        {
            // A drain of its own waits as kubectl does. Here other nodes wait behind this one.
            let limit = duration::format(options.ready_timeout);
            let message = format!("Its kubelet has not reported for {limit} (--ready-timeout).");
            self.stop(node, message, Some("Repair the node, or leave it out of the pool.".into()));
        }
        self.nodes.all()[node].is_draining()
    }

    fn observe_other_drains(&mut self) {
        let own: BTreeSet<&Str> = self.nodes.draining().map(|(_, node)| &node.name).collect();
        self.other_drains
            .observe(self.cache.cordoned_nodes().filter(|it| !own.contains(&it.name)), self.now);
        for (node, it) in self.nodes.all().iter().enumerate() {
            if !matches!(it.stage, Stage::Cordoned | Stage::Draining { .. }) {
                continue;
            }
            let untouched = |workloads: &BTreeSet<&WorkloadRef>| {
                let pods = workloads
                    .iter()
                    .flat_map(|it| self.cache.replicas(it))
                    .map(|(seen, _)| &seen.pod);
                let pods =
                    pods.filter(|pod| pod.node == it.name && pod.is_ready()).map(|pod| &pod.uid);
                pods.filter(|uid| self.evictions.get(uid).is_none_or(|it| !it.may_be_going()))
                    .cloned()
                    .collect()
            };
            if let Some(acknowledged) =
                self.other_drains.acknowledgement(node, &it.awaited, untouched)
            {
                self.outputs.push(Output::Acknowledge {
                    node,
                    name: it.name.clone(),
                    acknowledged,
                });
            }
        }
    }

    fn draining_workloads(&self) -> BTreeSet<WorkloadRef> {
        let state = self.state();
        self.nodes.draining().flat_map(|(node, _)| state.workloads_of(node)).cloned().collect()
    }

    fn observe_workloads(&mut self) {
        for workload in self.draining_workloads() {
            let desired = match self.cache.workload(&workload) {
                Listed::Yes(seen) => Some(seen.map_or(0, |it| it.desired)),
                Listed::NotYet | Listed::Unreadable => None,
            };
            let counts = self.state().counts(&workload);
            if self.recovery.observe(&workload, counts.ready_replicas, desired) {
                self.watch_workload(&workload);
            }
            let is_evicted = self.evictions.of(&workload).all(|it| it.is_evicted() || it.is_over());
            let is_at_goal = counts.ready >= self.state().goal(&workload, &counts);
            self.recovery.observe_goal(&workload, is_evicted.then_some(is_at_goal));
        }
    }

    fn watch_workload(&mut self, workload: &WorkloadRef) {
        if let Some(controller) = workload.replica_controller() {
            self.watch(Watch::Workloads(controller, workload.namespace.clone()));
        }
    }

    /// Ends the drain of each of these nodes that is done, or has waited for too long.
    pub(super) fn conclude_nodes(&mut self, nodes: &[usize]) {
        if nodes.is_empty() {
            return;
        }
        let overdue = self.time_waits();
        let limit = self.planner.options.ready_timeout;
        for &node in nodes {
            let Stage::Draining { since } = self.nodes.all()[node].stage else { continue };
            let handovers = self.evictions.on(node).filter(|pod| self.awaits_operator(pod)).count();
            let handover_time = self.nodes.time_handovers(node, handovers, self.now);
            let state = self.state();
            let is_unfinished = self.evictions.on(node).any(|it| {
                it.state == EvictionState::Queued && it.wait == Some(WaitReason::Completion)
            });
            let is_bounded = self.planner.options.completion == Completion::Marked;
            let waited = duration::format(limit);
            if overdue.iter().any(|it| state.lacks_replacement(node, it)) {
                self.fail(node);
            } else if is_unfinished && is_bounded && self.now - since >= limit {
                let message = format!("Its pods did not finish within {waited}.");
                let hint =
                    format!("Raise --ready-timeout, or pass {WAIT_FLAG}, which it does not bound.");
                self.stop(node, message, Some(hint));
            } else if handovers > 0 && handover_time >= limit {
                let message = format!("An operator did not release its pod within {waited}.");
                let hint = "Read the operator's log. To wait longer, raise --ready-timeout.";
                self.stop(node, message, Some(hint.into()));
            } else {
                self.conclude(node);
            }
        }
    }

    /// Whether a PDB holds the pod, and its operator should soon release it.
    fn awaits_operator(&self, eviction: &PodEviction) -> bool {
        let is_held = match eviction.wait {
            Some(reason) => reason == WaitReason::Pdb,
            None => eviction.refusal.is_some(),
        };
        is_held
            && eviction.gate.is_some()
            && !eviction.is_evicted()
            && !eviction.is_over()
            && operators::releases_promptly(&eviction.pod, self.planner.cluster)
    }

    /// Returns the workloads that have been without a new ready pod for too long.
    fn time_waits(&mut self) -> Vec<WorkloadRef> {
        let (mut overdue, limit) = (Vec::new(), self.planner.options.ready_timeout);
        for workload in self.draining_workloads() {
            let state = self.state();
            // A StatefulSet replaces a pod only once it is gone, which kubectl waits for too.
            let is_stopping = workload.is(Controller::StatefulSet)
                && self.evictions.of(&workload).any(|it| it.state == EvictionState::Evicted);
            let waits = !is_stopping
                && self.nodes.draining().any(|(node, _)| state.lacks_replacement(node, &workload));
            let ready = waits.then(|| state.counts(&workload).ready);
            self.recovery.time_wait(&workload, ready, self.now);
            let Some(waited) = self.recovery.get(&workload).and_then(|it| it.waited(self.now))
            else {
                continue;
            };
            if waited >= LONG_WAIT.min(limit / 2) {
                self.watch_workload(&workload);
                self.watch(Watch::WarningEvents(workload.namespace.clone()));
            }
            overdue.extend((waited >= limit).then_some(workload));
        }
        overdue
    }

    fn conclude(&mut self, node: usize) {
        let is_abandoned = |it: &&_| matches!(it, EvictionState::Abandoned(_));
        let left = self.evictions.on(node).filter(|it| !it.is_over()).map(|it| &it.state);
        let (abandoned, pending): (Vec<_>, Vec<_>) = left.partition(is_abandoned);
        if pending.is_empty() && !abandoned.is_empty() {
            return self.fail(node);
        }
        let is_empty = pending.is_empty();
        self.nodes.set_empty(node, is_empty, self.now);
        let (state, it) = (self.state(), &self.nodes.all()[node]);
        let has_volumes = it.health != NodeHealth::Deleted
            && !self.cache.attached(&it.name, &it.volumes).is_empty();
        if has_volumes
            && it
                .emptied
                .is_some_and(|since| self.now - since >= self.planner.options.ready_timeout)
        {
            return self.fail(node);
        }
        let looks_drained =
            is_empty && !has_volumes && it.awaited.iter().all(|it| state.has_recovered(it));
        let name = it.name.clone();
        match self.nodes.verify(node, looks_drained, self.now) {
            Verification::Due => self.outputs.push(Output::Verify { node, name }),
            Verification::Pending => {}
            Verification::Done => {
                let watch = Watch::PodsOn(name.clone());
                if !self.may_return && self.cache.close(&watch) {
                    self.outputs.push(Output::StopWatch(watch));
                }
                self.tell(Event::Drained(name));
            }
        }
    }

    pub(super) fn on_verification(&mut self, node: usize, pods: Result<Vec<Pod>, ApiError>) {
        let is_empty = pods.as_ref().map(|pods| !pods.iter().any(|pod| self.must_leave(pod)));
        self.nodes.on_verification(node, is_empty.map_err(|error| error.backoff(3)), self.now);
        let it = &self.nodes.all()[node];
        if let (Err(error), Some(since), true) = (pods, it.emptied, it.is_draining()) {
            let patience =
                if error.is_transient() || self.is_restarting() { OUTAGE } else { WARM_UP };
            if self.now - since >= patience {
                self.stop(node, format!("It can no longer be read: {error}"), error.hint());
            }
        }
    }
}
