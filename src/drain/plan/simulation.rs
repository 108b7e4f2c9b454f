//! Runs the eviction policy to the end, and does what the controllers would do meanwhile: it lowers a
//! PodDisruptionBudget's (PDB's) count of healthy pods at each eviction, and makes each replacement
//! ready that finds a node.
//!
//! The nodes go one by one. The policy guarantees that a drain which finishes in that way also
//! finishes with several nodes at once.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A withdrawn pod is marked not ready, and then
//! settles: it runs on until the proxies have dropped it. A pod is stuck if the simulated drain
//! would make it wait for ever.

use rustc_hash::{FxHashMap, FxHashSet};

use super::simulated_cluster::{SimulatedCluster, SimulatedPod};
use super::{Plan, Planner, PodPosition, Simulation, StalledPod};
use crate::drain::policy::{
    Decision, EvictionStage, Guards, Health, PodId, WaitReason, next_steps,
};

/// A simulated drain that is under way.
#[derive(Default)]
struct Simulator<'a> {
    cluster: SimulatedCluster<'a>,
    /// The pods whose replacements are starting.
    being_replaced: Vec<PodId>,
    /// For each ordered StatefulSet, by its workload's index, the earliest pod that nothing replaces.
    earliest_missing: FxHashMap<usize, SimulatedPod<'a>>,
    /// The ready pods that their PDB no longer counts as healthy.
    charged: FxHashSet<PodId>,
    result: Simulation<'a>,
}

/// A pod that the policy makes wait.
#[derive(Clone, Copy)]
struct Wait {
    pod: PodId,
    reason: WaitReason,
}

impl<'a> Planner<'a> {
    /// Simulates the drain of a plan whose replacements are placed. `order` lists its leaving pods in
    /// the order of eviction.
    pub(super) fn simulate_evictions(
        &self,
        plan: &Plan<'a>,
        order: &[PodPosition],
    ) -> Simulation<'a> {
        simulate(SimulatedCluster::new(self, plan, order), &self.guards)
    }
}

fn simulate<'a>(mut cluster: SimulatedCluster<'a>, guards: &Guards) -> Simulation<'a> {
    let nodes = std::mem::take(&mut cluster.nodes);
    cluster.state.pdbs = cluster.pdbs.iter().map(|counts| counts.state()).collect();
    let mut simulator = Simulator { cluster, ..Simulator::default() };
    simulator.resume_surges();
    for pods in nodes {
        simulator.cluster.state.nodes = vec![pods];
        simulator.drain_node(guards);
    }
    let Simulator { cluster, mut result, .. } = simulator;
    result.pdbs = cluster.pdbs.into_iter().map(|counts| counts.outcome).collect();
    result.pdbs.retain(|outcome| !outcome.pods.is_empty());
    result
        .pdbs
        .sort_by_key(|outcome| (&outcome.pdb.metadata.namespace, &outcome.pdb.metadata.name));
    result
}

impl Simulator<'_> {
    /// Starts the replacement of each pod that an earlier run detached. It is skipped where the
    /// workload has as many available pods again as before the surge, since it is then ready already.
    fn resume_surges(&mut self) {
        let SimulatedCluster { state, starting, pdbs, .. } = &mut self.cluster;
        for (id, pod) in state.pods.iter().enumerate() {
            let Some(available_before_surge) = pod.detached else { continue };
            if state.workloads[pod.workload].available >= available_before_surge {
                continue;
            }
            self.being_replaced.push(id);
            // The replacement was counted among the starting pods, and must not become ready twice.
            starting[pod.workload] = starting[pod.workload].saturating_sub(1);
            if let Some(pdb) = pod.pdb {
                pdbs[pdb].starting = (pdbs[pdb].starting - 1).max(0);
            }
        }
    }

    /// Takes the policy's steps until the node is empty. Whenever there is no step, time passes:
    /// first the replacements become ready, then the pods that were unready at the start. What still
    /// waits after that is stuck.
    fn drain_node(&mut self, guards: &Guards) {
        loop {
            let steps_before = self.result.steps.len();
            let mut waits = Vec::new();
            for (pod, decision) in next_steps(&mut self.cluster.state, guards) {
                match decision {
                    Decision::Wait(reason) => waits.push(Wait { pod, reason }),
                    step => self.take_step(pod, step),
                }
            }
            if self.result.steps.len() > steps_before {
                continue;
            }
            if !self.being_replaced.is_empty() {
                for pod in std::mem::take(&mut self.being_replaced) {
                    self.make_replacement_ready(pod);
                }
            } else if waits.is_empty() {
                return;
            } else if !self.make_awaited_pods_ready(&waits) {
                self.end_stuck_waits(&waits);
            }
        }
    }

    /// Records one step of the policy for a pod, and changes the counts as the cluster would.
    fn take_step(&mut self, id: PodId, step: Decision) {
        self.result.steps.push((self.cluster.pods[id].pod, step));
        match step {
            Decision::Detach => self.detach(id),
            Decision::Withdraw => {
                self.cluster.state.pods[id].stage = EvictionStage::Withdrawn;
                self.charge_pdb(id);
            }
            // Only `Evict` gets here. Waits are handled by the caller, and no pod is blocked, since
            // the simulation assumes every flag that a pod needs, such as --force.
            Decision::Evict | Decision::Blocked(_) | Decision::Wait(_) => {
                self.evict(id);
                self.charge_pdb(id);
            }
        }
    }

    /// Takes the pod from its ReplicaSet, which starts a replacement. The pod itself keeps running, so
    /// it goes back into the queue, where it waits for that replacement and then for its eviction.
    fn detach(&mut self, id: PodId) {
        let state = &mut self.cluster.state;
        let pod = &mut state.pods[id];
        let replicas = &mut state.workloads[pod.workload];
        pod.stage = EvictionStage::Queued;
        pod.detached = Some(replicas.available);
        replicas.available = replicas.available.saturating_sub(1);
        self.being_replaced.push(id);
    }

    fn evict(&mut self, id: PodId) {
        let simulated = self.cluster.pods[id];
        let pod = &mut self.cluster.state.pods[id];
        pod.stage = EvictionStage::Gone;
        if pod.is_replaced && pod.detached.is_none() {
            self.being_replaced.push(id);
        } else if !pod.is_replaced && simulated.ordinal.is_some() {
            let earliest = self.earliest_missing.entry(pod.workload).or_insert(simulated);
            if simulated.ordinal < earliest.ordinal {
                *earliest = simulated;
            }
        }
    }

    /// Stops counting a ready pod as healthy in its PDB, at its withdrawal or else at its eviction.
    fn charge_pdb(&mut self, id: PodId) {
        let pod = &self.cluster.state.pods[id];
        if let Some(pdb) = pod.pdb
            && pod.health == Health::Ready
            && self.charged.insert(id)
        {
            self.add_healthy(pdb, -1);
        }
    }

    fn add_healthy(&mut self, pdb: usize, change: i64) {
        self.cluster.pdbs[pdb].current_healthy += change;
        self.cluster.state.pdbs[pdb] = self.cluster.pdbs[pdb].state();
    }

    /// An ordered StatefulSet creates no replacement while a pod with a lower ordinal is missing.
    fn make_replacement_ready(&mut self, id: PodId) {
        let SimulatedPod { pod: evicted, ordinal } = self.cluster.pods[id];
        let state = &mut self.cluster.state;
        let pod = &state.pods[id];
        let replicas = &mut state.workloads[pod.workload];
        if let Some(missing) = self.earliest_missing.get(&pod.workload)
            && missing.ordinal < ordinal
        {
            if pod.health == Health::Ready {
                self.result.stalled.push(StalledPod { pod: evicted, predecessor: missing.pod });
                replicas.goal = replicas.goal.saturating_sub(1);
            }
            return;
        }
        replicas.ready += 1;
        replicas.available += 1;
        for &service in &pod.services {
            let endpoints = &mut state.services[service];
            if !endpoints.is_of_node {
                endpoints.ready += 1;
            }
        }
        if let Some(pdb) = pod.pdb {
            self.add_healthy(pdb, 1);
        }
    }

    /// Lets the pods become ready that were unready at the start, where one of the `waits` is for
    /// them. Returns whether there were any.
    fn make_awaited_pods_ready(&mut self, waits: &[Wait]) -> bool {
        let mut has_changed = false;
        for wait in waits {
            let pod = &self.cluster.state.pods[wait.pod];
            match (wait.reason, pod.pdb) {
                (WaitReason::MinReady, _) => {
                    let workload = pod.workload;
                    let started = std::mem::take(&mut self.cluster.starting[workload]);
                    let replicas = &mut self.cluster.state.workloads[workload];
                    replicas.ready += started;
                    replicas.available += started;
                    has_changed |= started > 0;
                }
                (WaitReason::Pdb, Some(pdb)) if pod.health == Health::Ready => {
                    has_changed |= self.make_pods_of_pdb_ready(pdb);
                }
                _ => {}
            }
        }
        has_changed
    }

    /// Makes ready those of the PDB's unready pods that can recover while the drain waits: the ones
    /// that do not leave, and the ones on later nodes. Returns whether there were any.
    fn make_pods_of_pdb_ready(&mut self, pdb: usize) -> bool {
        let SimulatedCluster { state, pdbs, .. } = &mut self.cluster;
        let mut started = std::mem::take(&mut pdbs[pdb].starting);
        // `state.nodes` holds only the node that is being drained, and pod ids ascend node by node.
        let first_on_later_node = state.nodes.iter().flatten().max().map_or(0, |last| last + 1);
        for id in std::mem::take(&mut pdbs[pdb].unready) {
            if id < first_on_later_node {
                continue;
            }
            state.pods[id].health = Health::Ready;
            let replicas = &mut state.workloads[state.pods[id].workload];
            replicas.ready += 1;
            replicas.available += 1;
            started += 1;
        }
        if started > 0 {
            pdbs[pdb].outcome.awaits_unready = true;
            self.add_healthy(pdb, started);
        }
        started > 0
    }

    /// Records the waits that would never end, and ends them. If a pod waits for a PDB or for a
    /// ready replica, the others only wait behind it, and are not recorded.
    fn end_stuck_waits(&mut self, waits: &[Wait]) {
        let is_cause = |wait: &Wait| matches!(wait.reason, WaitReason::Pdb | WaitReason::MinReady);
        let has_cause = waits.iter().any(is_cause);
        for wait in waits.iter().filter(|wait| is_cause(wait) || !has_cause) {
            self.result.stuck.push((self.cluster.pods[wait.pod].pod, wait.reason));
            let state = &mut self.cluster.state;
            let pod = &state.pods[wait.pod];
            match (wait.reason, pod.pdb) {
                (WaitReason::Pdb, Some(pdb)) if pod.health == Health::Ready => self.relax_pdb(pdb),
                (WaitReason::MinReady, _) => state.workloads[pod.workload].min_ready = 0,
                _ => self.take_step(wait.pod, Decision::Evict),
            }
        }
    }

    /// Lowers what the PDB requires until it allows one eviction, and records that number.
    fn relax_pdb(&mut self, pdb: usize) {
        let counts = &mut self.cluster.pdbs[pdb];
        counts.desired_healthy = counts.desired_healthy.min(counts.current_healthy - 1);
        counts.outcome.most_required = Some(counts.desired_healthy);
        self.cluster.state.pdbs[pdb] = counts.state();
    }
}
