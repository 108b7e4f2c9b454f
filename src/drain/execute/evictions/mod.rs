//! The removal of each pod: the requests under way, what they were answered, and when to try again.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A withdrawn pod is marked not ready, and then
//! settles: it runs on until the proxies have dropped it. A PDB's gate lets one request at a time
//! ask that PDB.

mod pod;
mod responses;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::messages::PodWrite;
use super::pdb_gates::PdbGates;
use crate::drain::events::Event;
use crate::drain::policy::filters::Blocker;
use crate::drain::policy::{WaitReason, Wave};
use crate::drain::snapshot::{Pdb, WorkloadRef};
use crate::k8s::Str;
pub(crate) use pod::{EvictionState, Observation, PodEviction, Refusal, Reservation};
pub(crate) use responses::ResponseContext;

/// This is fewer than the client has connections, so that reads still get through.
const WRITES_AT_ONCE: usize = 12;

/// Every pod that the run must remove from its nodes.
#[derive(Default)]
pub(crate) struct Evictions {
    /// By the pod's UID.
    pods: FxHashMap<Str, PodEviction>,
    /// By a node's index, the UIDs of its pods in the order of eviction.
    by_node: FxHashMap<usize, Vec<Str>>,
    by_workload: FxHashMap<WorkloadRef, BTreeSet<Str>>,
    gates: PdbGates,
    writes_in_flight: usize,
    /// The server has asked for no further request until this time.
    retry_after: Option<Instant>,
}

impl Evictions {
    pub(crate) fn get(&self, uid: &str) -> Option<&PodEviction> {
        self.pods.get(uid)
    }

    /// The pods of the node with this index, in the order of eviction.
    pub(crate) fn on_node(&self, node: usize) -> impl Iterator<Item = &PodEviction> {
        self.by_node.get(&node).into_iter().flatten().filter_map(|uid| self.pods.get(uid))
    }

    pub(crate) fn of_workload(
        &self,
        workload: &WorkloadRef,
    ) -> impl Iterator<Item = &PodEviction> + use<'_> {
        self.by_workload.get(workload).into_iter().flatten().filter_map(|uid| self.pods.get(uid))
    }

    pub(crate) fn gates(&self) -> &PdbGates {
        &self.gates
    }

    pub(crate) fn has_writes_in_flight(&self) -> bool {
        self.writes_in_flight > 0
    }

    /// Adds a pod at the end of its node's order. A pod that is known already starts afresh.
    pub(crate) fn add(&mut self, mut eviction: PodEviction) {
        let uid = eviction.pod.uid.clone();
        eviction.arrived_late =
            !eviction.is_requested && self.on_node(eviction.node).any(|other| other.is_requested);
        self.by_workload.entry(eviction.workload.clone()).or_default().insert(uid.clone());
        let order = self.by_node.entry(eviction.node).or_default();
        let is_new = self.pods.insert(uid.clone(), eviction).is_none();
        if is_new {
            order.push(uid);
        }
    }

    /// Removes and returns the pods of a node that is drained, and so has no write in flight.
    pub(crate) fn remove_node(&mut self, node: usize) -> Vec<PodEviction> {
        let mut removed = Vec::new();
        for uid in self.by_node.remove(&node).unwrap_or_default() {
            let Some(eviction) = self.pods.remove(&uid) else { continue };
            if let Some(uids) = self.by_workload.get_mut(&eviction.workload) {
                uids.remove(&uid);
            }
            removed.push(eviction);
        }
        removed
    }

    /// Gives the node's pods these `waves`, which are in the pods' present order, and then sorts the
    /// pods by `key`.
    pub(crate) fn reorder<K: Ord>(
        &mut self,
        node: usize,
        waves: Vec<Wave>,
        key: impl Fn(&PodEviction) -> K,
    ) {
        let uids = self.by_node.entry(node).or_default();
        for (uid, wave) in uids.iter().zip(waves) {
            if let Some(eviction) = self.pods.get_mut(uid) {
                eviction.wave = wave;
            }
        }
        uids.sort_by_cached_key(|uid| self.pods.get(uid).map(&key));
    }

    /// Brings each pod of the node up to date with what `observe` says of it. Returns an event for
    /// each evicted pod that has now gone.
    pub(crate) fn sync<'o>(
        &mut self,
        node: usize,
        observe: impl Fn(&PodEviction) -> Observation<'o>,
        now: Instant,
    ) -> Vec<Event> {
        let mut events = Vec::new();
        for uid in self.by_node.get(&node).into_iter().flatten() {
            if let Some(eviction) = self.pods.get_mut(uid)
                && !eviction.is_over()
            {
                events.extend(eviction.observe(observe(eviction), now));
            }
        }
        events
    }

    /// Notes why the policy holds the pod, or with `None`, that the policy no longer does.
    pub(crate) fn set_wait(&mut self, uid: &str, wait: Option<WaitReason>) {
        if let Some(eviction) = self.pods.get_mut(uid) {
            eviction.wait = wait;
        }
    }

    /// Gives up on a pod that may not be evicted without a flag.
    pub(crate) fn block(&mut self, uid: &str, blocker: Blocker) {
        if let Some(eviction) = self.pods.get_mut(uid) {
            eviction.state = EvictionState::Abandoned(Some(blocker));
        }
    }

    /// Whether a further write may be sent now.
    pub(crate) fn may_write(&self, now: Instant) -> bool {
        self.writes_in_flight < WRITES_AT_ONCE && self.retry_after.is_none_or(|time| time <= now)
    }

    /// Notes that the write is being sent. `pdb` is the pod's PDB as the watch shows it. Returns the
    /// event that announces the pod's first detach or its first eviction.
    pub(crate) fn on_request(
        &mut self,
        uid: &str,
        write: &PodWrite,
        pdb: Option<&Pdb>,
    ) -> Option<Event> {
        let eviction = self.pods.get_mut(uid)?;
        eviction.state = EvictionState::Requested(write.clone());
        eviction.wait = None;
        self.writes_in_flight += 1;
        let asks_for_pdb_place = match write {
            PodWrite::Detach(_) => false,
            PodWrite::Withdraw(_) => true,
            PodWrite::Evict(removal) => !removal.is_withdrawn,
        };
        if asks_for_pdb_place && let Some(key) = eviction.charged_gate() {
            self.gates.on_request(key, pdb);
        }
        match write {
            PodWrite::Detach(_) if !eviction.is_surged => {
                eviction.is_surged = true;
                Some(Event::Surging(eviction.pod.key()))
            }
            PodWrite::Evict(_) if !eviction.is_requested => {
                eviction.is_requested = true;
                Some(Event::Evicting(eviction.pod.key()))
            }
            PodWrite::Detach(_) | PodWrite::Evict(_) => None,
            PodWrite::Withdraw(withdrawal) => {
                if withdrawal.reserve_in.is_some() {
                    eviction.reservation = Reservation::Held;
                }
                if withdrawal.detach.is_some() {
                    eviction.is_surged = true;
                    eviction.is_replaced_while_settling = true;
                }
                None
            }
        }
    }

    /// Queues the pod again after a write that was refused, and that its removal can do without.
    pub(crate) fn give_up_write(&mut self, uid: &str) {
        if let Some(eviction) = self.pods.get_mut(uid) {
            eviction.state = EvictionState::Queued;
            self.writes_in_flight -= 1;
        }
    }
}
