//! The removal of each pod: the requests under way, what they were answered, and when to try again.

mod pod;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::messages::PodWrite;
use super::pdb_gates::{GateKey, PdbGates, RETRY, UNWATCHED_RETRY};
use crate::cluster::ApiError;
use crate::drain::events::Event;
use crate::drain::policy::filters::Blocker;
use crate::drain::policy::{WaitReason, Wave};
use crate::drain::snapshot::{Pdb, WorkloadRef};
use crate::drain::writes::eviction::{EvictionResponse, PodRemoval, Precondition};
use crate::k8s::Str;
pub use pod::{EvictionState, Observation, PodEviction, Refusal, Reservation};

/// Fewer than the connections there are, so that reads get through.
const WRITES_AT_ONCE: usize = 12;
const SOON: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Evictions {
    /// By the pod's UID.
    pods: FxHashMap<Str, PodEviction>,
    /// For each node, in the order of eviction.
    by_node: FxHashMap<usize, Vec<Str>>,
    by_workload: FxHashMap<WorkloadRef, BTreeSet<Str>>,
    gates: PdbGates,
    in_flight: usize,
    /// The server asked for a pause until then.
    retry_after: Option<Instant>,
}

/// What an answer is judged by.
pub struct ResponseContext<'c> {
    pub pdb: Option<&'c Pdb>,
    /// The server was out of reach a moment ago.
    pub is_restarting: bool,
    /// A refusal by the pod's PDB is not worth waiting out.
    pub gives_up_on_pdb: bool,
}

impl Evictions {
    pub fn get(&self, uid: &str) -> Option<&PodEviction> {
        self.pods.get(uid)
    }

    pub fn on(&self, node: usize) -> impl Iterator<Item = &PodEviction> + Clone {
        self.by_node.get(&node).into_iter().flatten().filter_map(|uid| self.pods.get(uid))
    }

    pub fn of(&self, workload: &WorkloadRef) -> impl Iterator<Item = &PodEviction> + use<'_> {
        self.by_workload.get(workload).into_iter().flatten().filter_map(|uid| self.pods.get(uid))
    }

    pub fn gates(&self) -> &PdbGates {
        &self.gates
    }

    pub fn has_writes_in_flight(&self) -> bool {
        self.in_flight > 0
    }

    pub fn add(&mut self, mut eviction: PodEviction) {
        let uid = eviction.pod.uid.clone();
        eviction.is_late =
            !eviction.is_requested && self.on(eviction.node).any(|it| it.is_requested);
        self.by_workload.entry(eviction.workload.clone()).or_default().insert(uid.clone());
        let on_node = self.by_node.entry(eviction.node).or_default();
        if self.pods.insert(uid.clone(), eviction).is_none() {
            on_node.push(uid);
        }
    }

    /// For a node that is drained, and so has no write in flight.
    pub fn remove_node(&mut self, node: usize) -> Vec<PodEviction> {
        let uids = self.by_node.remove(&node).unwrap_or_default();
        let removed = Vec::from_iter(uids.iter().filter_map(|uid| self.pods.remove(uid)));
        for eviction in &removed {
            if let Some(uids) = self.by_workload.get_mut(&eviction.workload) {
                uids.remove(&eviction.pod.uid);
            }
        }
        removed
    }

    /// `waves` are those of the node's pods in their present order, and `key` gives the new one.
    pub fn reorder<K: Ord>(
        &mut self,
        node: usize,
        waves: Vec<Wave>,
        key: impl Fn(&PodEviction) -> K,
    ) {
        let uids = self.by_node.entry(node).or_default();
        for (uid, wave) in uids.iter().zip(waves) {
            self.pods.entry(uid.clone()).and_modify(|it| it.wave = wave);
        }
        uids.sort_by_cached_key(|uid| self.pods.get(uid).map(&key));
    }

    /// Brings each pod of the node up to date, and tells which have gone.
    pub fn sync<'o>(
        &mut self,
        node: usize,
        observe: impl Fn(&PodEviction) -> Observation<'o>,
        now: Instant,
    ) -> Vec<Event> {
        let mut events = Vec::new();
        for uid in self.by_node.get(&node).into_iter().flatten() {
            if let Some(eviction) = self.pods.get_mut(uid).filter(|it| !it.is_over()) {
                events.extend(eviction.observe(observe(eviction), now));
            }
        }
        events
    }

    pub fn set_wait(&mut self, uid: &str, wait: Option<WaitReason>) {
        self.pods.get_mut(uid).into_iter().for_each(|it| it.wait = wait);
    }

    pub fn block(&mut self, uid: &str, blocker: Blocker) {
        self.pods
            .get_mut(uid)
            .into_iter()
            .for_each(|it| it.state = EvictionState::Abandoned(Some(blocker)));
    }

    pub fn may_write(&self, now: Instant) -> bool {
        self.in_flight < WRITES_AT_ONCE && self.retry_after.is_none_or(|time| time <= now)
    }

    /// Notes that the write is being sent. Returns what to tell, the first time.
    pub fn request(&mut self, uid: &str, write: &PodWrite, pdb: Option<&Pdb>) -> Option<Event> {
        let eviction = self.pods.get_mut(uid)?;
        (eviction.state, eviction.wait) = (EvictionState::Requested(write.clone()), None);
        self.in_flight += 1;
        if let Some(key) = eviction.charged_gate()
            && matches!(
                write,
                PodWrite::Withdraw(_) | PodWrite::Evict(PodRemoval { is_withdrawn: false, .. })
            )
        {
            self.gates.ask(key, pdb);
        }
        let is_first = |flag: &mut bool| !std::mem::replace(flag, true);
        match write {
            PodWrite::Detach(_) => {
                is_first(&mut eviction.is_surged).then(|| Event::Surging(eviction.pod.key()))
            }
            PodWrite::Evict(_) => {
                is_first(&mut eviction.is_requested).then(|| Event::Evicting(eviction.pod.key()))
            }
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
    pub fn give_up_write(&mut self, uid: &str) {
        if let Some(eviction) = self.pods.get_mut(uid) {
            eviction.state = EvictionState::Queued;
            self.in_flight -= 1;
        }
    }

    /// Returns what to tell.
    pub fn on_response(
        &mut self,
        uid: &str,
        response: EvictionResponse,
        context: &ResponseContext<'_>,
        now: Instant,
    ) -> Option<Event> {
        let it = self.pods.get_mut(uid)?;
        let EvictionState::Requested(write) = it.state.clone() else { return None };
        (it.state, self.in_flight) = (EvictionState::Queued, self.in_flight - 1);
        let evicts = matches!(write, PodWrite::Evict(_));
        let withdraws = matches!(write, PodWrite::Withdraw(_));
        let evicts_withdrawn = matches!(&write, PodWrite::Evict(removal) if removal.is_withdrawn);
        it.is_withdrawal_in_doubt = withdraws && matches!(response, EvictionResponse::Busy(_));
        if it.reservation != Reservation::Unavailable {
            it.reservation = reservation_after(&write, &response).unwrap_or(it.reservation);
        }
        let gate = it.charged_gate().filter(|_| !matches!(write, PodWrite::Detach(_))).cloned();
        match response {
            EvictionResponse::Accepted | EvictionResponse::NamespaceTerminating if evicts => {
                (it.state, it.refusal) = (EvictionState::Evicted, None);
                if let (Some(key), false) = (&gate, evicts_withdrawn) {
                    self.gates.accept(key);
                }
            }
            EvictionResponse::Accepted if withdraws => {
                (it.state, it.refusal) =
                    (EvictionState::Patched(write, it.pod.resource_version.clone()), None);
                it.withdrawals += 1;
                if let Some(key) = &gate {
                    self.gates.accept(key);
                    if it.settles_unreserved() {
                        self.gates.pause(key, now);
                    }
                }
                return (it.withdrawals == 1).then(|| Event::Withdrawing(it.pod.key()));
            }
            EvictionResponse::Accepted | EvictionResponse::Changed if !evicts => {
                (it.state, it.refusal) =
                    (EvictionState::Patched(write, it.pod.resource_version.clone()), None);
            }
            EvictionResponse::Pdb { cause, retry_after } => {
                let soon = now + retry_after.unwrap_or(UNWATCHED_RETRY);
                let again = if context.pdb.is_some() { now + RETRY } else { soon };
                let key = it.gate.get_or_insert_with(|| GateKey::Workload(it.workload.clone()));
                let refusals = self.gates.refuse(key, &cause, gate.is_some().then_some(again));
                // No gate holds a pod that is not ready, so it must pause by itself.
                let is_gated = gate.is_some() && !it.pod.is_withdrawn();
                (it.in_doubt, it.not_before) = (false, (!is_gated).then_some(soon));
                // A pod that finishes passes even a PDB that cannot be computed.
                let is_final = refusals > 1 && !crate::drain::operators::runs_once(&it.pod);
                match context.pdb.and_then(Pdb::sync_failure).filter(|_| is_final) {
                    Some(why) => {
                        it.abandon(Refusal::ForGood(format!("its PDB cannot be computed: {why}")))
                    }
                    None if context.gives_up_on_pdb => it.abandon(Refusal::Pdb(cause)),
                    None => it.refusal = Some(Refusal::Pdb(cause)),
                }
            }
            // The eviction itself will show what the matter is, if it is more than the right to patch.
            EvictionResponse::Denied { .. }
            | EvictionResponse::Failed(_)
            | EvictionResponse::NamespaceTerminating
            | EvictionResponse::OnlyWhileReady
                if withdraws =>
            {
                it.may_settle = false;
            }
            EvictionResponse::Denied { cause, .. } if !evicts => {
                it.abandon(Refusal::ForGood(cause))
            }
            EvictionResponse::Denied { cause, .. } => {
                it.in_doubt = true;
                it.back_off(cause, RETRY, now);
            }
            EvictionResponse::Failed(error)
                if !(context.is_restarting && matches!(error.code(), Some(401 | 403))) =>
            {
                it.abandon(Refusal::ForGood(error.to_string()));
            }
            EvictionResponse::Busy(error @ ApiError::Credentials(_)) => {
                it.abandon(Refusal::ForGood(error.to_string()))
            }
            EvictionResponse::Busy(error) | EvictionResponse::Failed(error) => {
                let pause = error.backoff(it.failures);
                self.retry_after =
                    self.retry_after.max((error.code() == Some(429)).then_some(now + pause));
                it.in_doubt |= !matches!(write, PodWrite::Detach(_));
                if let (Some(key), true) = (&gate, withdraws && it.settles_unreserved()) {
                    self.gates.pause(key, now);
                }
                it.back_off(error.to_string(), pause, now);
            }
            // The watch is about to show it gone or changed.
            _ => {
                it.in_doubt |= evicts;
                let pause = RETRY.min(SOON * (1 << it.failures.min(5)));
                it.back_off("the server knows no such pod, yet still lists it".into(), pause, now);
            }
        }
        None
    }
}

/// What an answer tells of the pod's place in its PDB, if it tells anything.
fn reservation_after(write: &PodWrite, response: &EvictionResponse) -> Option<Reservation> {
    match (write, response) {
        (
            PodWrite::Withdraw(_),
            EvictionResponse::Pdb { .. } | EvictionResponse::OnlyWhileReady,
        ) => Some(Reservation::NotHeld),
        (PodWrite::Evict(removal), EvictionResponse::Pdb { .. }) if !removal.is_withdrawn => {
            Some(Reservation::NotHeld)
        }
        // The server charges the PDB before it tests the version, and the answer may have been lost.
        (PodWrite::Evict(removal), EvictionResponse::Changed | EvictionResponse::Busy(_))
            if removal.precondition == Precondition::Version =>
        {
            Some(Reservation::Held)
        }
        _ => None,
    }
}
