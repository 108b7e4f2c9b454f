//! What each answer of the server means for a pod's removal.
//!
//! A detached pod has been taken from its ReplicaSet, which then starts another. A withdrawn pod is
//! marked not ready, and then settles: it runs on until the proxies have dropped it. A PDB's gate
//! lets one request at a time ask that PDB.

use std::time::Duration;

use tokio::time::Instant;

use super::Evictions;
use super::pod::{EvictionState, PodEviction, Refusal, Reservation};
use crate::cluster::ApiError;
use crate::drain::events::Event;
use crate::drain::execute::messages::PodWrite;
use crate::drain::execute::pdb_gates::{GateKey, PdbGates, RETRY, UNWATCHED_RETRY};
use crate::drain::operators;
use crate::drain::snapshot::Pdb;
use crate::drain::writes::eviction::{EvictionResponse, Precondition};

/// The first pause while the watch catches up with a pod that is gone or changed. It doubles each time.
const WATCH_CATCH_UP: Duration = Duration::from_millis(200);

/// The facts besides the answer itself that decide what an answer means.
pub(crate) struct ResponseContext<'c> {
    /// The pod's PDB, where a watch shows it.
    pub pdb: Option<&'c Pdb>,
    /// The server was out of reach a moment ago.
    pub is_server_restarting: bool,
    /// A refusal by the pod's PDB is not worth waiting out.
    pub gives_up_on_pdb: bool,
}

/// A write that has been answered, with all that the answer may change.
struct AnsweredWrite<'e> {
    write: PodWrite,
    eviction: &'e mut PodEviction,
    gates: &'e mut PdbGates,
    /// Until when the server wants no request at all.
    retry_after: &'e mut Option<Instant>,
    now: Instant,
}

impl Evictions {
    /// Takes in the answer to the pod's write. Returns the event that announces its first withdrawal.
    pub(crate) fn on_response(
        &mut self,
        uid: &str,
        response: EvictionResponse,
        context: &ResponseContext<'_>,
        now: Instant,
    ) -> Option<Event> {
        let eviction = self.pods.get_mut(uid)?;
        let EvictionState::Requested(write) = eviction.state.clone() else { return None };
        self.writes_in_flight -= 1;
        eviction.state = EvictionState::Queued;
        eviction.is_withdrawal_unconfirmed =
            matches!((&write, &response), (PodWrite::Withdraw(_), EvictionResponse::Busy(_)));
        if eviction.reservation != Reservation::Unavailable
            && let Some(reservation) = reservation_after(&write, &response)
        {
            eviction.reservation = reservation;
        }
        let answered = AnsweredWrite {
            write,
            eviction,
            gates: &mut self.gates,
            retry_after: &mut self.retry_after,
            now,
        };
        answered.apply(response, context)
    }
}

impl AnsweredWrite<'_> {
    fn apply(mut self, response: EvictionResponse, context: &ResponseContext<'_>) -> Option<Event> {
        use EvictionResponse::{
            Accepted, Busy, Changed, Denied, Failed, Gone, NamespaceTerminating, OnlyWhileReady,
        };
        use PodWrite::{Detach, Evict, Withdraw};
        match (&self.write, response) {
            (Evict(_), Accepted | NamespaceTerminating) => self.on_eviction(),
            (Withdraw(_), Accepted) => return self.on_withdrawal(),
            (Detach(_), Accepted | Changed) | (Withdraw(_), Changed) => self.await_watch(),
            (_, EvictionResponse::Pdb { cause, retry_after }) => {
                self.on_pdb_refusal(cause, retry_after, context);
            }
            // The pod goes without settling. If more is wrong than the right to patch the pod, its
            // eviction will show that.
            (Withdraw(_), Denied { .. } | Failed(_) | NamespaceTerminating | OnlyWhileReady) => {
                self.eviction.may_settle = false;
            }
            (Detach(_), Denied { cause, .. }) => self.eviction.abandon(Refusal::ForGood(cause)),
            // An operator may deny an eviction and then move the pod itself.
            (Evict(_), Denied { cause, .. }) => {
                self.eviction.is_removal_unconfirmed = true;
                self.eviction.back_off(cause, RETRY, self.now);
            }
            (_, Failed(error))
                if context.is_server_restarting && matches!(error.code(), Some(401 | 403)) =>
            {
                self.on_transient_error(&error);
            }
            (_, Failed(error) | Busy(error @ ApiError::Credentials(_))) => {
                self.eviction.abandon(Refusal::ForGood(error.to_string()));
            }
            (_, Busy(error)) => self.on_transient_error(&error),
            (_, Gone | Changed | NamespaceTerminating | OnlyWhileReady) => self.on_outdated_pod(),
        }
        None
    }

    /// The gate of the PDB that the write asked for a place.
    fn charged_gate(&self) -> Option<GateKey> {
        match self.write {
            PodWrite::Detach(_) => None,
            PodWrite::Withdraw(_) | PodWrite::Evict(_) => self.eviction.charged_gate().cloned(),
        }
    }

    fn on_eviction(&mut self) {
        self.eviction.state = EvictionState::Evicted;
        self.eviction.refusal = None;
        // A withdrawn pod got its place earlier, so its eviction says nothing new about the PDB.
        let was_withdrawn = matches!(&self.write, PodWrite::Evict(removal) if removal.is_withdrawn);
        if !was_withdrawn && let Some(key) = self.charged_gate() {
            self.gates.on_acceptance(&key);
        }
    }

    fn on_withdrawal(&mut self) -> Option<Event> {
        self.await_watch();
        self.eviction.withdrawals += 1;
        if let Some(key) = self.charged_gate() {
            self.gates.on_acceptance(&key);
        }
        self.pause_gate_if_unreserved();
        if self.eviction.withdrawals == 1 {
            Some(Event::Withdrawing(self.eviction.pod.key()))
        } else {
            None
        }
    }

    /// Leaves the pod alone until the watch shows a newer version of it.
    fn await_watch(&mut self) {
        let version = self.eviction.pod.resource_version.clone();
        self.eviction.state = EvictionState::Patched { write: self.write.clone(), version };
        self.eviction.refusal = None;
    }

    /// Keeps other pods from a PDB whose status does not show yet that this pod was withdrawn.
    fn pause_gate_if_unreserved(&mut self) {
        if matches!(self.write, PodWrite::Withdraw(_))
            && self.eviction.settles_unreserved()
            && let Some(key) = self.charged_gate()
        {
            self.gates.pause(&key, self.now);
        }
    }

    fn on_pdb_refusal(
        &mut self,
        cause: String,
        retry_after: Option<Duration>,
        context: &ResponseContext<'_>,
    ) {
        let is_gated = self.charged_gate().is_some();
        let eviction = &mut *self.eviction;
        let soon = self.now + retry_after.unwrap_or(UNWATCHED_RETRY);
        // Where a watch shows the PDB, its gate opens early once the PDB allows a disruption.
        let reopens_at = if context.pdb.is_some() { self.now + RETRY } else { soon };
        let closed_until = if is_gated { Some(reopens_at) } else { None };
        let key = eviction.gate.get_or_insert_with(|| GateKey::Workload(eviction.workload.clone()));
        let refusals = self.gates.on_refusal(key, &cause, closed_until);

        eviction.is_removal_unconfirmed = false;
        // No gate holds a pod that is not ready, so such a pod must pause by itself.
        let is_held_by_gate = is_gated && !eviction.pod.is_withdrawn();
        eviction.not_before = if is_held_by_gate { None } else { Some(soon) };

        // A pod that runs once will finish, and then passes even a PDB that cannot be computed.
        if let Some(why) = context.pdb.and_then(Pdb::sync_failure)
            && refusals > 1
            && !operators::runs_once(&eviction.pod)
        {
            eviction.abandon(Refusal::ForGood(format!("its PDB cannot be computed: {why}")));
        } else if context.gives_up_on_pdb {
            eviction.abandon(Refusal::Pdb(cause));
        } else {
            eviction.refusal = Some(Refusal::Pdb(cause));
        }
    }

    /// Backs off after an error that leaves open whether the server has acted.
    fn on_transient_error(&mut self, error: &ApiError) {
        let pause = error.backoff(self.eviction.failures);
        if error.code() == Some(429) {
            *self.retry_after = (*self.retry_after).max(Some(self.now + pause));
        }
        if !matches!(self.write, PodWrite::Detach(_)) {
            self.eviction.is_removal_unconfirmed = true;
        }
        self.pause_gate_if_unreserved();
        self.eviction.back_off(error.to_string(), pause, self.now);
    }

    /// Backs off until the watch shows that the pod is gone or has changed, as the server says.
    fn on_outdated_pod(&mut self) {
        if matches!(self.write, PodWrite::Evict(_)) {
            self.eviction.is_removal_unconfirmed = true;
        }
        let pause = RETRY.min(WATCH_CATCH_UP * 2_u32.pow(self.eviction.failures.min(5)));
        let cause = "the server knows no such pod, yet still lists it";
        self.eviction.back_off(cause.into(), pause, self.now);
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
