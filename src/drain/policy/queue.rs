//! What is still to be evicted, for the rules that put one pod behind another.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A pod settles when it runs on outside its Services
//! for a while before its eviction. A node's turn is its position in the order in which the nodes
//! drain.

use rustc_hash::{FxHashMap, FxHashSet};

use super::filters::FilterResult;
use super::state::{DrainState, EvictionStage, Health, PodState};

/// A summary of the pods whose eviction has not been requested yet. Workloads and PDBs are named by
/// their indexes in the [`DrainState`].
#[derive(Default)]
pub(crate) struct Queue {
    /// For each workload, the first turn with a ready pod that will be replaced.
    first_turn_of_workload: FxHashMap<usize, usize>,
    /// For each PDB, the first turn with a pod that must be evicted before any pod that nothing replaces.
    first_turn_of_pdb: FxHashMap<usize, usize>,
    /// The workloads with a surge under way.
    surging: FxHashSet<usize>,
    /// For each PDB, how many of its ready pods are still to go.
    ready_under_pdb: FxHashMap<usize, u32>,
}

impl Queue {
    pub(crate) fn new(state: &DrainState) -> Self {
        let mut queue = Self::default();
        for (turn, ids) in state.nodes.iter().enumerate() {
            for id in ids {
                let pod = &state.pods[*id];
                let has_left_queue = matches!(
                    pod.stage,
                    EvictionStage::Evicting | EvictionStage::Gone | EvictionStage::Abandoned
                );
                if !has_left_queue && matches!(pod.filter, FilterResult::Evict(_)) {
                    queue.add(pod, turn);
                }
            }
        }
        queue
    }

    /// Counts a pod that is still to be evicted from the node of this turn. Pods are added in the order
    /// of their turns, so the first turn that is stored for a workload or a PDB is the lowest.
    fn add(&mut self, pod: &PodState, turn: usize) {
        if pod.detached.is_some() || pod.stage == EvictionStage::Detaching {
            self.surging.insert(pod.workload);
        }
        let is_ready_and_replaced = pod.health == Health::Ready && pod.is_replaced;
        if is_ready_and_replaced {
            self.first_turn_of_workload.entry(pod.workload).or_insert(turn);
        }
        let Some(pdb) = pod.pdb else { return };
        if pod.health == Health::Ready {
            *self.ready_under_pdb.entry(pdb).or_default() += 1;
        }
        // A ready pod needs `disruptionsAllowed` above zero, and an unready one needs the PDB to have
        // its healthy pods. A pod that is evicted with no replacement could deny either one forever.
        if is_ready_and_replaced || pod.health == Health::NotReady {
            self.first_turn_of_pdb.entry(pdb).or_insert(turn);
        }
    }

    pub(crate) fn is_surging(&self, workload: usize) -> bool {
        self.surging.contains(&workload)
    }

    pub(crate) fn mark_surging(&mut self, workload: usize) {
        self.surging.insert(workload);
    }

    /// How many ready pods under this pod's PDB are still to be evicted, the pod itself included. A PDB
    /// may let only one of them settle at a time, so their settle times can add up.
    pub(crate) fn pods_sharing_pdb(&self, pod: &PodState) -> u32 {
        pod.pdb.and_then(|pdb| self.ready_under_pdb.get(&pdb).copied()).unwrap_or(1)
    }

    /// Whether the pod, on the node of this turn, must let other pods go first.
    ///
    /// A pod that nothing replaces lowers its PDB's `disruptionsAllowed` permanently, so it goes last. It
    /// waits for no later node, whose turn may not come until this node is drained.
    pub(crate) fn must_go_later(&self, pod: &PodState, turn: usize) -> bool {
        if pod.is_replaced || pod.health == Health::NotRunning {
            return false;
        }
        let is_due = |first_turn: Option<&usize>| first_turn.is_some_and(|first| *first <= turn);
        if is_due(self.first_turn_of_workload.get(&pod.workload)) {
            return true;
        }
        pod.health == Health::Ready
            && pod.pdb.is_some_and(|pdb| is_due(self.first_turn_of_pdb.get(&pdb)))
    }
}
