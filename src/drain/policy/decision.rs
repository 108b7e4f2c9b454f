//! Whether a pod may go now. Every guarantee about a workload's replicas is kept here.

use rustc_hash::{FxHashMap, FxHashSet};

use super::filters::{Blocker, FilterResult};
use super::guards::Guards;
use super::order::Wave;
use super::state::{DrainState, EvictionStage, Health, PodId, PodState, Replicas, SurgeRule};
use crate::drain::options::Mode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Evict,
    /// Take it from its ReplicaSet, so that its replacement starts while it serves.
    Detach,
    /// Mark it not ready, so that its Services stop sending it requests.
    Withdraw,
    Wait(WaitReason),
    Blocked(Blocker),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitReason {
    /// It is marked to finish first.
    Completion,
    EarlierWave,
    /// Nothing will replace it, so pods of its workload or its PDB that are replaced go first.
    ReplacedPodsFirst,
    /// The replacement of a detached pod is not yet available.
    Surge,
    /// Its workload would be left with too few ready pods.
    MinReady,
    /// The same, as another drain may be evicting the rest.
    OtherDrain,
    /// Its workload moves one replica at a time.
    OneAtATime,
    Pdb,
    /// The pod that takes over from it is not yet in the EndpointSlices.
    Endpoints,
}

/// Decides on each pod that awaits a decision. `state` is left as if the steps had been begun, so
/// that no two of them count on the same spare replica.
pub fn next_steps(state: &mut DrainState, guards: &Guards) -> Vec<(PodId, Decision)> {
    let mut queue = Queue::new(state);
    let mut steps = Vec::new();
    for turn in 0..state.nodes.len() {
        let open = open_wave(state, &queue, turn, guards);
        for position in 0..state.nodes[turn].len() {
            let id = state.nodes[turn][position];
            let pod = &state.pods[id];
            if !matches!(pod.progress, EvictionStage::Queued | EvictionStage::Withdrawn) {
                continue;
            }
            let decision = match &pod.filter {
                FilterResult::Skip(_) => continue,
                FilterResult::Wait => Decision::Wait(WaitReason::Completion),
                FilterResult::Blocked(blockers) => match blockers.first() {
                    Some(blocker) => Decision::Blocked(*blocker),
                    None => continue,
                },
                FilterResult::Evict(_) if pod.wave > open => {
                    Decision::Wait(WaitReason::EarlierWave)
                }
                FilterResult::Evict(_) => decide(state, &queue, turn, pod, guards),
            };
            if decision == Decision::Detach {
                queue.surging.insert(pod.workload);
            }
            begin(state, id, decision);
            steps.push((id, decision));
        }
    }
    steps
}

/// What is still to be evicted, for the rules that put one pod behind another.
#[derive(Default)]
struct Queue {
    /// For each workload and each PDB, the first node with a pod that must go before those that
    /// nothing replaces.
    first_of_workload: FxHashMap<usize, usize>,
    first_of_pdb: FxHashMap<usize, usize>,
    /// The workloads with a surge under way.
    surging: FxHashSet<usize>,
    /// For each PDB, how many of its ready pods are still to go.
    ready_under_pdb: FxHashMap<usize, u32>,
}

impl Queue {
    fn new(state: &DrainState) -> Self {
        let mut queue = Self::default();
        for (turn, pods) in state.nodes.iter().enumerate() {
            for pod in pods.iter().map(|id| &state.pods[*id]) {
                let is_queued = !matches!(
                    pod.progress,
                    EvictionStage::Evicting | EvictionStage::Gone | EvictionStage::Abandoned
                );
                if !is_queued || !matches!(pod.filter, FilterResult::Evict(_)) {
                    continue;
                }
                if pod.detached.is_some() || pod.progress == EvictionStage::Detaching {
                    queue.surging.insert(pod.workload);
                }
                if pod.is_replaced && pod.health == Health::Ready {
                    queue.first_of_workload.entry(pod.workload).or_insert(turn);
                }
                if let (Some(pdb), Health::Ready) = (pod.pdb, pod.health) {
                    *queue.ready_under_pdb.entry(pdb).or_default() += 1;
                }
                let needs_pdb = pod.health == Health::NotReady
                    || (pod.health == Health::Ready && pod.is_replaced);
                if let Some(pdb) = pod.pdb.filter(|_| needs_pdb) {
                    queue.first_of_pdb.entry(pdb).or_insert(turn);
                }
            }
        }
        queue
    }

    /// A pod that nothing replaces takes its place in a PDB for good, so it goes last. It waits for
    /// no later node, whose turn may never come before this one is drained. So nodes that drain
    /// together finish whenever they would one by one.
    fn must_go_later(&self, pod: &PodState, turn: usize) -> bool {
        let is_ahead = |first: Option<&usize>| first.is_some_and(|first| *first <= turn);
        let pdb = pod.pdb.filter(|_| pod.health == Health::Ready);
        pod.health != Health::NotRunning
            && !pod.is_replaced
            && (is_ahead(self.first_of_workload.get(&pod.workload))
                || is_ahead(pdb.and_then(|pdb| self.first_of_pdb.get(&pdb))))
    }
}

/// The last wave of the node that may move.
fn open_wave(state: &DrainState, queue: &Queue, turn: usize, guards: &Guards) -> Wave {
    let holds_back = |pod: &&PodState| match pod.progress {
        // Nothing is awaited, so later waves only let earlier ones have the first try.
        progress if guards.mode == Mode::BestEffort => {
            progress == EvictionStage::Queued
                && matches!(pod.filter, FilterResult::Evict(_))
                && !pod.in_doubt
                && pod.pdb.is_none_or(|pdb| state.pdbs[pdb].allows(pod.health))
        }
        EvictionStage::Gone => {
            let replicas = &state.workloads[pod.workload];
            replicas.ready + replicas.in_other_drains < replicas.goal
        }
        _ => !queue.must_go_later(pod, turn),
    };
    let pods = state.nodes[turn].iter().map(|id| &state.pods[*id]);
    pods.filter(holds_back).map(|pod| pod.wave).min().unwrap_or(Wave::NodeHelpers)
}

fn decide(
    state: &DrainState,
    queue: &Queue,
    turn: usize,
    pod: &PodState,
    guards: &Guards,
) -> Decision {
    if guards.mode != Mode::BestEffort {
        let replicas = &state.workloads[pod.workload];
        // An ordered StatefulSet would never replace the others once this pod is missing.
        let is_early =
            !pod.is_replaced && pod.health != Health::NotRunning && !is_whole(pod, replicas);
        if is_early || queue.must_go_later(pod, turn) {
            return Decision::Wait(WaitReason::ReplacedPodsFirst);
        }
        if pod.health == Health::Ready
            && let Some(decision) = protect_replicas(pod, replicas, queue)
        {
            return decision;
        }
    }
    // A withdrawn pod has taken its place in the PDB already.
    let is_withdrawn = pod.progress == EvictionStage::Withdrawn;
    let has_place = is_withdrawn || pod.has_pdb_place;
    if !has_place && pod.pdb.is_some_and(|pdb| !state.pdbs[pdb].allows(pod.health)) {
        return Decision::Wait(WaitReason::Pdb);
    }
    if pod.health != Health::Ready || pod.services.is_empty() || guards.settle.is_zero() {
        return Decision::Evict;
    }
    let services = pod.services.iter().map(|id| state.services[*id]);
    let served_alone = services.filter(|it| it.ready <= usize::from(pod.is_counted()));
    let in_turn = pod.pdb.and_then(|pdb| queue.ready_under_pdb.get(&pdb).copied()).unwrap_or(1);
    let settles = pod.may_settle && guards.has_time_to_settle(pod.time_left, in_turn);
    match served_alone.map(|it| it.joining).max() {
        None if settles && !is_withdrawn => Decision::Withdraw,
        None => Decision::Evict,
        Some(1..) => Decision::Wait(WaitReason::Endpoints),
        // Withdrawing a last endpoint drops requests at once, while kube-proxy goes on using a
        // terminating one.
        Some(0) => Decision::Evict,
    }
}

/// Whether every replacement that the drain awaits in the pod's workload is ready.
fn is_whole(pod: &PodState, replicas: &Replicas) -> bool {
    let uncounted = usize::from(pod.health == Health::Ready && !pod.is_counted());
    replicas.ready + replicas.in_other_drains + uncounted >= replicas.goal
}

/// What must come before the eviction of a ready pod: a wait, a detach, or nothing.
fn protect_replicas(pod: &PodState, replicas: &Replicas, queue: &Queue) -> Option<Decision> {
    let wait = |reason| Some(Decision::Wait(reason));
    if let Some(before) = pod.detached {
        let needed = replicas.desired.map_or(before, |desired| desired.min(before));
        return if replicas.available < needed { wait(WaitReason::Surge) } else { None };
    }
    let others = replicas.ready.saturating_sub(pod.is_counted().into());
    let surges = match replicas.surge {
        SurgeRule::Never => false,
        SurgeRule::IfSingle => replicas.expected <= 1 && pod.is_replaced,
        SurgeRule::Always => true,
    };
    if surges && pod.progress == EvictionStage::Withdrawn {
        // It is detached once the kubelet has put it back into its Services.
        wait(WaitReason::Surge)
    } else if surges {
        let is_free = !queue.surging.contains(&pod.workload);
        if is_free { Some(Decision::Detach) } else { wait(WaitReason::OneAtATime) }
    } else if others + replicas.in_other_drains < replicas.min_ready {
        wait(WaitReason::MinReady)
    } else if others < replicas.min_ready {
        wait(WaitReason::OtherDrain)
    } else if replicas.one_at_a_time && !is_whole(pod, replicas) {
        wait(WaitReason::OneAtATime)
    } else {
        None
    }
}

fn begin(state: &mut DrainState, id: PodId, decision: Decision) {
    let pod = &mut state.pods[id];
    let next = match decision {
        Decision::Evict => EvictionStage::Evicting,
        Decision::Withdraw => EvictionStage::Withdrawing,
        Decision::Detach => EvictionStage::Detaching,
        Decision::Wait(_) | Decision::Blocked(_) => return,
    };
    if next != EvictionStage::Detaching && pod.health == Health::Ready && pod.is_untouched() {
        if let Some(pdb) = pod.pdb {
            state.pdbs[pdb].disruptions_allowed -= 1;
        }
        if pod.is_counted() {
            let replicas = &mut state.workloads[pod.workload];
            replicas.ready = replicas.ready.saturating_sub(1);
            replicas.available = replicas.available.saturating_sub(pod.detached.is_none().into());
            replicas.goal = replicas.goal.saturating_sub((!pod.is_replaced).into());
            for service in &pod.services {
                state.services[*service].ready = state.services[*service].ready.saturating_sub(1);
            }
        }
    }
    pod.progress = next;
}
