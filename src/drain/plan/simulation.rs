//! Plays the policy to the end, with the controllers' part: an eviction is charged to its PDB, and
//! a replacement that has room becomes ready.
//!
//! The nodes go one by one. The policy is such that they then finish at any width.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Simulation;
use super::initial_state::InitialState;
use crate::drain::policy::{
    Decision, EvictionStage, Guards, Health, PodId, WaitReason, next_steps,
};

struct Simulator<'a> {
    cluster: InitialState<'a>,
    /// The pods whose replacements are starting.
    replacing: Vec<PodId>,
    /// For each ordered StatefulSet, its earliest pod that is gone for good.
    missing: FxHashMap<usize, PodId>,
    /// The ready pods that their PDB no longer counts.
    charged: FxHashSet<PodId>,
    result: Simulation<'a>,
}

type Waits = Vec<(PodId, WaitReason)>;

pub fn simulate<'a>(mut initial: InitialState<'a>, guards: &Guards) -> Simulation<'a> {
    let nodes = std::mem::take(&mut initial.nodes);
    let (replacing, missing, charged, result) = Default::default();
    let mut simulator = Simulator { cluster: initial, replacing, missing, charged, result };
    (0..simulator.cluster.pdbs.len()).for_each(|pdb| simulator.count_healthy(pdb, 0));
    simulator.resume_surges();
    for pods in nodes {
        simulator.cluster.state.nodes = vec![pods];
        simulator.drain_node(guards);
    }
    let Simulator { cluster, mut result, .. } = simulator;
    result.pdbs = cluster.pdbs.into_iter().map(|counts| counts.outcome).collect();
    result.pdbs.retain(|outcome| !outcome.pods.is_empty());
    result.pdbs.sort_by_key(|it| (&it.pdb.metadata.namespace, &it.pdb.metadata.name));
    result
}

impl Simulator<'_> {
    /// The replacement of a pod that an earlier run detached is on its way.
    fn resume_surges(&mut self) {
        let InitialState { state, starting, pdbs, .. } = &mut self.cluster;
        for (id, pod) in state.pods.iter().enumerate() {
            if pod.detached.is_some_and(|before| state.workloads[pod.workload].available < before) {
                self.replacing.push(id);
                starting[pod.workload] = starting[pod.workload].saturating_sub(1);
                if let Some(pdb) = pod.pdb {
                    pdbs[pdb].starting = (pdbs[pdb].starting - 1).max(0);
                }
            }
        }
    }

    fn drain_node(&mut self, guards: &Guards) {
        loop {
            let (mut waits, taken) = (Waits::new(), self.result.steps.len());
            for (id, decision) in next_steps(&mut self.cluster.state, guards) {
                match decision {
                    Decision::Wait(reason) => waits.push((id, reason)),
                    step => self.take(id, step),
                }
            }
            if self.result.steps.len() > taken {
                continue;
            }
            if !self.replacing.is_empty() {
                std::mem::take(&mut self.replacing).into_iter().for_each(|id| self.replace(id));
            } else if waits.is_empty() {
                return;
            } else if !self.start_awaited_pods(&waits) {
                self.overrule(&waits);
            }
        }
    }

    fn take(&mut self, id: PodId, step: Decision) {
        let (object, ordinal) = self.cluster.pods[id];
        self.result.steps.push((object, step));
        let state = &mut self.cluster.state;
        let pod = &mut state.pods[id];
        if step == Decision::Detach {
            let replicas = &mut state.workloads[pod.workload];
            (pod.stage, pod.detached) = (EvictionStage::Queued, Some(replicas.available));
            replicas.available = replicas.available.saturating_sub(1);
            return self.replacing.push(id);
        }
        pod.stage =
            if step == Decision::Withdraw { EvictionStage::Withdrawn } else { EvictionStage::Gone };
        if step == Decision::Evict && pod.is_replaced && pod.detached.is_none() {
            self.replacing.push(id);
        } else if step == Decision::Evict && !pod.is_replaced && ordinal.is_some() {
            let earliest = self.missing.entry(pod.workload).or_insert(id);
            *earliest = if ordinal < self.cluster.pods[*earliest].1 { id } else { *earliest };
        }
        if let Some(pdb) = pod.pdb.filter(|_| pod.health == Health::Ready)
            && self.charged.insert(id)
        {
            self.count_healthy(pdb, -1);
        }
    }

    fn replace(&mut self, id: PodId) {
        let (object, ordinal) = self.cluster.pods[id];
        let state = &mut self.cluster.state;
        let pod = &state.pods[id];
        let replicas = &mut state.workloads[pod.workload];
        let missing = self.missing.get(&pod.workload).map(|id| self.cluster.pods[*id]);
        if let Some((earlier, _)) = missing.filter(|(_, earlier)| *earlier < ordinal) {
            if pod.health == Health::Ready {
                self.result.never_created.push((object, earlier));
                replicas.goal = replicas.goal.saturating_sub(1);
            }
            return;
        }
        (replicas.ready, replicas.available) = (replicas.ready + 1, replicas.available + 1);
        for &service in &pod.services {
            let endpoints = &mut state.services[service];
            endpoints.ready += usize::from(!endpoints.is_of_node);
        }
        if let Some(pdb) = pod.pdb {
            self.count_healthy(pdb, 1);
        }
    }

    fn count_healthy(&mut self, pdb: usize, change: i64) {
        self.cluster.pdbs[pdb].current_healthy += change;
        self.cluster.state.pdbs[pdb] = self.cluster.pdbs[pdb].state();
    }

    /// Lets the pods become ready that were not at the start, where a wait is for them. Returns
    /// whether there were any.
    fn start_awaited_pods(&mut self, waits: &Waits) -> bool {
        let mut any = false;
        for &(id, reason) in waits {
            let InitialState { state, starting, pdbs, .. } = &mut self.cluster;
            let (workload, pdb, health) =
                (state.pods[id].workload, state.pods[id].pdb, state.pods[id].health);
            if reason == WaitReason::MinReady && starting[workload] > 0 {
                state.workloads[workload].ready += std::mem::take(&mut starting[workload]);
                any = true;
            }
            let Some(pdb) = pdb.filter(|_| reason == WaitReason::Pdb && health == Health::Ready)
            else {
                continue;
            };
            let mut started = std::mem::take(&mut pdbs[pdb].starting);
            // So may a pod that leaves, on a node whose turn is still to come.
            let later = state.nodes.iter().flatten().max().map_or(0, |last| last + 1);
            for other in
                std::mem::take(&mut pdbs[pdb].unready).into_iter().filter(|it| *it >= later)
            {
                state.pods[other].health = Health::Ready;
                let replicas = &mut state.workloads[state.pods[other].workload];
                (replicas.ready, replicas.available) = (replicas.ready + 1, replicas.available + 1);
                started += 1;
            }
            if started > 0 {
                pdbs[pdb].outcome.awaits_unready = true;
                self.count_healthy(pdb, started);
                any = true;
            }
        }
        any
    }

    /// Notes the waits that would never end, and ends them. Waits behind other pods end with these.
    fn overrule(&mut self, waits: &Waits) {
        let is_cause = |(_, reason): &&(PodId, WaitReason)| {
            matches!(reason, WaitReason::Pdb | WaitReason::MinReady)
        };
        let causes: Waits = waits.iter().filter(is_cause).copied().collect();
        for &(id, reason) in if causes.is_empty() { waits } else { &causes } {
            self.result.stuck.push((self.cluster.pods[id].0, reason));
            let pod = &mut self.cluster.state.pods[id];
            match (reason, pod.pdb) {
                (WaitReason::Pdb, Some(pdb)) if pod.health == Health::Ready => {
                    let counts = &mut self.cluster.pdbs[pdb];
                    counts.desired_healthy = counts.desired_healthy.min(counts.current_healthy - 1);
                    counts.outcome.most_desired = Some(counts.desired_healthy);
                    self.count_healthy(pdb, 0);
                }
                (WaitReason::MinReady, _) => {
                    self.cluster.state.workloads[pod.workload].min_ready = 0
                }
                _ => self.take(id, Decision::Evict),
            }
        }
    }
}
