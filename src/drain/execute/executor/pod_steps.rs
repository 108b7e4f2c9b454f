//! Asks the policy what to do with each pod, and turns its decisions into writes.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A withdrawn pod is marked not ready, and then
//! settles: it runs on until the proxies have dropped it. A node's turn is its position in the
//! order in which the nodes drain. The check is the simulation that runs before the drain. A node's
//! record is the annotation in which a drain notes its cordon and what it awaits.

use super::Executor;
use crate::drain::execute::evictions::PodEviction;
use crate::drain::execute::messages::{Output, PodWrite};
use crate::drain::execute::policy_input::PolicyInput;
use crate::drain::plan::surge;
use crate::drain::policy::{self, Decision, Health, WaitReason};
use crate::drain::snapshot::record::Detached;
use crate::k8s::Str;

/// The policy's decision on one pod.
struct PodStep {
    uid: Str,
    node: usize,
    decision: Decision,
    /// The pod would have settled before its eviction, had `--timeout` left the time.
    is_unsettled_for_timeout: bool,
}

impl Executor<'_, '_> {
    /// Takes the next step with each pod of these nodes.
    pub(super) fn move_pods(&mut self, nodes: &[usize]) {
        if nodes.is_empty() {
            return;
        }
        for step in self.next_steps(nodes) {
            // An earlier step may have failed the node.
            if !self.run.nodes[step.node].is_draining() {
                continue;
            }
            match step.decision {
                Decision::Wait(reason) => self.run.evictions.set_wait(&step.uid, Some(reason)),
                Decision::Blocked(blocker) => {
                    self.run.evictions.block(&step.uid, blocker);
                    if !self.is_best_effort() {
                        self.fail_node(step.node);
                    }
                }
                Decision::Detach | Decision::Withdraw | Decision::Evict => self.send_write(&step),
            }
        }
    }

    fn next_steps(&self, nodes: &[usize]) -> Vec<PodStep> {
        let PolicyInput { mut state, evictions } = PolicyInput::new(&self.view(), nodes);
        let mut steps = Vec::new();
        for (id, decision) in policy::next_steps(&mut state, &self.planner.guards) {
            steps.push(PodStep {
                uid: evictions[id].pod.uid.clone(),
                node: evictions[id].node,
                decision,
                is_unsettled_for_timeout: state.unsettled_for_timeout.contains(&id),
            });
        }
        steps
    }

    /// Sends the step's write, unless too many are in flight. The policy then decides afresh later.
    fn send_write(&mut self, step: &PodStep) {
        let uid = &step.uid;
        if !self.run.evictions.may_write(self.now.instant) {
            self.run.evictions.set_wait(uid, None);
            return;
        }
        let Some(write) = self.write_for(step) else {
            // A surge that cannot start never turns into a plain eviction.
            self.run.evictions.set_wait(uid, Some(WaitReason::Surge));
            return;
        };
        self.expect_replacement(uid);

        let Some(eviction) = self.run.evictions.get(uid) else { return };
        // The check has already told the user of the pods that it did not expect to settle.
        if step.is_unsettled_for_timeout && self.run.planned.pod(uid).is_none_or(|pod| pod.settles)
        {
            self.run.unsettled_workloads.insert(eviction.workload.clone());
        }
        let pod = Box::new(eviction.pod.clone());
        let pdb = eviction.pdb_in(&self.run.cache);
        if let Some(event) = self.run.evictions.on_request(uid, &write, pdb) {
            self.tell(event);
        }
        self.run.outputs.push(Output::Write(pod, write));
    }

    /// The write that carries the step out, or `None` for a pod that cannot be detached.
    fn write_for(&self, step: &PodStep) -> Option<PodWrite> {
        let eviction = self.run.evictions.get(&step.uid)?;
        match step.decision {
            Decision::Detach => {
                let ready = self.view().counts(&eviction.workload).ready_replicas;
                Some(PodWrite::Detach(self.detach_record(eviction, ready)?))
            }
            Decision::Withdraw => {
                let detach = self.record_to_detach_while_settling(eviction);
                Some(PodWrite::Withdraw(eviction.withdrawal(detach)))
            }
            Decision::Evict => Some(PodWrite::Evict(eviction.removal(self.planner.guards.settle))),
            Decision::Wait(_) | Decision::Blocked(_) => None,
        }
    }

    /// The record for a pod that is detached while its Deployment has this many `ready` pods.
    fn detach_record(&self, eviction: &PodEviction, ready: usize) -> Option<Detached> {
        surge::record_for(&eviction.pod, &self.planner.cluster.workloads, ready.max(1))
    }

    /// The record with which to detach a pod as it is withdrawn, where that is to be done.
    fn record_to_detach_while_settling(&self, eviction: &PodEviction) -> Option<Detached> {
        // Without a reserved place, a PDB counts the pod and its replacement whenever both are ready.
        if !self.run.planned.replaces_while_settling(&eviction.workload)
            || eviction.settles_unreserved()
        {
            return None;
        }
        let ready = self.run.recovery.get(&eviction.workload)?.goal(0);
        self.detach_record(eviction, ready)
    }

    /// Notes the size of the pod's workload just before a write to the pod, so that the run knows how
    /// many ready pods to await.
    fn expect_replacement(&mut self, uid: &Str) {
        let Some(eviction) = self.run.evictions.get(uid) else { return };
        let workload = &eviction.workload;
        let counts = self.view().counts(workload);
        if eviction.health == Health::Ready {
            if self.planner.guards.awaits_replacements(workload) {
                self.run.nodes.await_workload(eviction.node, workload);
            }
            let is_first_attempt = !eviction.may_be_going() && eviction.refusal.is_none();
            if is_first_attempt {
                self.run.recovery.on_removal(workload, counts.kept + counts.lost);
            }
        } else if eviction.is_replaced && policy::is_starting(&eviction.pod, self.now.timestamp) {
            let expected = counts.ready_replicas + counts.starting.max(1);
            self.run.recovery.on_removal_of_starting(workload, expected);
        }
    }
}
