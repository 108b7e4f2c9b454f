//! Whether a pod may go now. Every guarantee about a workload's replicas is kept here.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A withdrawn pod is marked not ready, and then
//! settles: it runs on until the proxies have dropped it. A node's turn is its position in the
//! order in which the nodes drain.

use super::filters::{Blocker, FilterResult};
use super::guards::Guards;
use super::order::Wave;
use super::queue::Queue;
use super::state::{DrainState, EvictionStage, Health, PodId, PodState, Replicas, SurgeRule};
use crate::drain::options::Mode;

/// What to do with one pod now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Evict,
    /// Take the pod from its ReplicaSet, so that its replacement starts while it serves.
    Detach,
    /// Mark the pod not ready, so that its Services stop sending it requests.
    Withdraw,
    Wait(WaitReason),
    Blocked(Blocker),
}

/// Why a pod may not go yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitReason {
    /// The pod is to finish by itself.
    Completion,
    /// A pod of an earlier wave has not left the node, or has not been replaced.
    EarlierWave,
    /// Nothing will replace the pod, so the pods of its workload or PDB that are replaced go first.
    ReplacedPodsFirst,
    /// The replacement of a detached pod is not yet available.
    Surge,
    /// The pod's workload would be left with too few ready pods.
    MinReady,
    /// The workload has enough ready pods only with those that another drain may be evicting.
    OtherDrain,
    /// The pod's workload moves one replica at a time.
    OneAtATime,
    /// The pod's PDB allows no disruption.
    Pdb,
    /// The pod that takes over is not yet in the EndpointSlices.
    Endpoints,
}

/// Decides on each pod that awaits a decision. `state` is left as if the steps had been begun, so
/// that no two of them count on the same spare replica.
pub(crate) fn next_steps(state: &mut DrainState, guards: &Guards) -> Vec<(PodId, Decision)> {
    let mut queue = Queue::new(state);
    let mut steps = Vec::new();
    for turn in 0..state.nodes.len() {
        let last_open_wave = last_open_wave(state, &queue, turn, guards);
        for position in 0..state.nodes[turn].len() {
            let id = state.nodes[turn][position];
            let pod = &state.pods[id];
            if !matches!(pod.stage, EvictionStage::Queued | EvictionStage::Withdrawn) {
                continue;
            }
            let decision = match &pod.filter {
                FilterResult::Skip(_) => continue,
                FilterResult::Wait => Decision::Wait(WaitReason::Completion),
                FilterResult::Blocked(blockers) => match blockers.first() {
                    Some(blocker) => Decision::Blocked(*blocker),
                    None => continue,
                },
                FilterResult::Evict(_) if pod.wave > last_open_wave => {
                    Decision::Wait(WaitReason::EarlierWave)
                }
                FilterResult::Evict(_) => decide(state, &queue, turn, pod, guards),
            };
            if decision == Decision::Detach {
                queue.mark_surging(pod.workload);
            }
            // Only a lack of time makes the policy evict a pod that could settle first.
            if decision == Decision::Evict && can_settle(state, pod, guards) {
                state.unsettled_for_timeout.push(id);
            }
            begin_step(state, id, decision);
            steps.push((id, decision));
        }
    }
    steps
}

/// The last wave that may move on the node of this turn.
fn last_open_wave(state: &DrainState, queue: &Queue, turn: usize, guards: &Guards) -> Wave {
    let mut last_open = Wave::NodeHelpers;
    for id in &state.nodes[turn] {
        let pod = &state.pods[*id];
        let delays_later_waves = if guards.mode == Mode::BestEffort {
            // A best-effort drain awaits nothing. It only lets an earlier wave have the first try.
            awaits_first_try(state, pod)
        } else if pod.stage == EvictionStage::Gone {
            let replicas = &state.workloads[pod.workload];
            replicas.ready + replicas.in_other_drains < replicas.goal
        } else {
            !queue.must_go_later(pod, turn)
        };
        if delays_later_waves {
            last_open = last_open.min(pod.wave);
        }
    }
    last_open
}

/// Whether the pod's eviction has yet to be requested, and its PDB would allow it.
fn awaits_first_try(state: &DrainState, pod: &PodState) -> bool {
    pod.stage == EvictionStage::Queued
        && matches!(pod.filter, FilterResult::Evict(_))
        && !pod.is_removal_unconfirmed
        && pdb_allows(state, pod)
}

fn pdb_allows(state: &DrainState, pod: &PodState) -> bool {
    pod.pdb.is_none_or(|pdb| state.pdbs[pdb].allows(pod.health))
}

/// Decides on a pod whose wave may move. Its workload has the first say, then its PDB, and then its
/// Services.
fn decide(
    state: &DrainState,
    queue: &Queue,
    turn: usize,
    pod: &PodState,
    guards: &Guards,
) -> Decision {
    if guards.mode != Mode::BestEffort {
        let replicas = &state.workloads[pod.workload];
        // An ordered StatefulSet would never create the other replacements once this pod is missing.
        let is_too_early = !pod.is_replaced
            && pod.health != Health::NotRunning
            && !has_all_replacements(pod, replicas);
        if is_too_early || queue.must_go_later(pod, turn) {
            return Decision::Wait(WaitReason::ReplacedPodsFirst);
        }
        if pod.health == Health::Ready
            && let Some(decision) = protect_replicas(pod, replicas, queue)
        {
            return decision;
        }
    }

    // A withdrawn pod has taken its place in the PDB already.
    let has_pdb_place = pod.has_pdb_place || pod.stage == EvictionStage::Withdrawn;
    if !has_pdb_place && !pdb_allows(state, pod) {
        return Decision::Wait(WaitReason::Pdb);
    }

    if can_settle(state, pod, guards)
        && guards.has_time_to_settle(pod.time_left, queue.pods_sharing_pdb(pod))
    {
        Decision::Withdraw
    } else if awaits_joining_endpoint(state, pod, guards) {
        Decision::Wait(WaitReason::Endpoints)
    } else {
        Decision::Evict
    }
}

/// Whether the pod gets requests through a Service, in a drain that settles pods.
fn has_traffic_to_move(pod: &PodState, guards: &Guards) -> bool {
    pod.health == Health::Ready && !pod.services.is_empty() && !guards.settle.is_zero()
}

/// Whether the set of endpoints with this index has no ready one besides the pod.
fn is_last_endpoint(state: &DrainState, pod: &PodState, service: usize) -> bool {
    state.services[service].ready <= usize::from(pod.is_counted())
}

/// Whether the pod would lose fewer requests by being withdrawn first. A last endpoint would not:
/// its withdrawal drops requests at once, while kube-proxy goes on using a terminating endpoint.
fn can_settle(state: &DrainState, pod: &PodState, guards: &Guards) -> bool {
    has_traffic_to_move(pod, guards)
        && pod.may_settle
        && pod.stage != EvictionStage::Withdrawn
        && !pod.services.iter().any(|service| is_last_endpoint(state, pod, *service))
}

/// Whether the pod is the last endpoint of a Service that another ready pod is about to join.
fn awaits_joining_endpoint(state: &DrainState, pod: &PodState, guards: &Guards) -> bool {
    has_traffic_to_move(pod, guards)
        && pod.services.iter().any(|service| {
            is_last_endpoint(state, pod, *service) && state.services[*service].joining > 0
        })
}

/// Whether every replacement that the drain awaits in the pod's workload is ready.
fn has_all_replacements(pod: &PodState, replicas: &Replicas) -> bool {
    let is_ready_but_uncounted = pod.health == Health::Ready && !pod.is_counted();
    replicas.ready + replicas.in_other_drains + usize::from(is_ready_but_uncounted) >= replicas.goal
}

/// What must come before the eviction of a ready pod: a wait, a detach, or nothing.
fn protect_replicas(pod: &PodState, replicas: &Replicas, queue: &Queue) -> Option<Decision> {
    let wait = |reason| Some(Decision::Wait(reason));
    if let Some(ready_before_surge) = pod.detached {
        let needed = ready_before_surge.min(replicas.desired.unwrap_or(usize::MAX));
        return if replicas.available < needed { wait(WaitReason::Surge) } else { None };
    }

    let needs_surge = match replicas.surge {
        SurgeRule::Never => false,
        SurgeRule::IfSingle => replicas.expected <= 1 && pod.is_replaced,
        SurgeRule::Always => true,
    };
    if needs_surge {
        return if pod.stage == EvictionStage::Withdrawn {
            // The pod is detached once the kubelet has put it back into its Services.
            wait(WaitReason::Surge)
        } else if queue.is_surging(pod.workload) {
            wait(WaitReason::OneAtATime)
        } else {
            Some(Decision::Detach)
        };
    }

    let other_ready = replicas.ready.saturating_sub(usize::from(pod.is_counted()));
    if other_ready + replicas.in_other_drains < replicas.min_ready {
        wait(WaitReason::MinReady)
    } else if other_ready < replicas.min_ready {
        wait(WaitReason::OtherDrain)
    } else if replicas.one_at_a_time && !has_all_replacements(pod, replicas) {
        wait(WaitReason::OneAtATime)
    } else {
        None
    }
}

/// Changes `state` as if the request for this decision had been sent.
fn begin_step(state: &mut DrainState, id: PodId, decision: Decision) {
    let next_stage = match decision {
        Decision::Evict => EvictionStage::Evicting,
        Decision::Withdraw => EvictionStage::Withdrawing,
        Decision::Detach => EvictionStage::Detaching,
        Decision::Wait(_) | Decision::Blocked(_) => return,
    };
    let pod = &state.pods[id];
    // A detached pod goes on serving.
    if decision != Decision::Detach && pod.health == Health::Ready && pod.is_untouched() {
        stop_counting_on(state, id);
    }
    state.pods[id].stage = next_stage;
}

/// Takes a ready pod out of the counts of its PDB, its workload and its Services.
fn stop_counting_on(state: &mut DrainState, id: PodId) {
    let pod = &state.pods[id];
    if let Some(pdb) = pod.pdb {
        state.pdbs[pdb].disruptions_allowed -= 1;
    }
    if !pod.is_counted() {
        return;
    }
    let replicas = &mut state.workloads[pod.workload];
    replicas.ready = replicas.ready.saturating_sub(1);
    if pod.detached.is_none() {
        replicas.available = replicas.available.saturating_sub(1);
    }
    if !pod.is_replaced {
        replicas.goal = replicas.goal.saturating_sub(1);
    }
    for index in &pod.services {
        let service = &mut state.services[*index];
        service.ready = service.ready.saturating_sub(1);
    }
}
