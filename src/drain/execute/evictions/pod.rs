//! How far one pod's removal has come.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A withdrawn pod is marked not ready, and then
//! settles: it runs on until the proxies have dropped it. A place in a PDB is one of its
//! `disruptionsAllowed`. A PDB's gate lets one request at a time ask that PDB.

use std::time::Duration;

use tokio::time::Instant;

use crate::drain::events::Event;
use crate::drain::execute::cache::Cache;
use crate::drain::execute::messages::PodWrite;
use crate::drain::execute::nodes::NodeHealth;
use crate::drain::execute::pdb_gates::GateKey;
use crate::drain::policy::filters::{Blocker, FilterResult};
use crate::drain::policy::{EvictionStage, Health, WaitReason, Wave};
use crate::drain::settle_timer::{SettleTimer, most_withdrawals};
use crate::drain::snapshot::record::Detached;
use crate::drain::snapshot::{Pdb, Pod, WorkloadRef};
use crate::drain::writes::eviction::{PodRemoval, Precondition};
use crate::drain::writes::withdrawal::Withdrawal;
use crate::k8s::Str;

/// What this drain has of a place in the status of a pod's PDB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reservation {
    /// No known PDB has a say in the pod's removal, or the caller may not write its status.
    Unavailable,
    NotHeld,
    /// The PDB lists the pod as disrupted, or may.
    Held,
}

/// One pod that must leave its node, and what the drain has done about that.
pub(crate) struct PodEviction {
    /// The pod as the watch of its node last showed it.
    pub pod: Pod,
    /// The index of the pod's node.
    pub node: usize,
    pub workload: WorkloadRef,
    pub filter: FilterResult,
    /// The pod's health when the drain began to take it out of service.
    pub health: Health,
    /// Whether a ready pod is expected to take over from this one.
    pub is_replaced: bool,
    pub wave: Wave,
    /// `None` where no PDB is known to have a say in the pod's removal.
    pub gate: Option<GateKey>,
    pub state: EvictionState,
    /// Why the policy last held the pod.
    pub wait: Option<WaitReason>,
    /// The server's last refusal, unless it has accepted a write since.
    pub refusal: Option<Refusal>,
    /// The pod reached its node after evictions began there.
    pub arrived_late: bool,
    /// The pod's eviction has been requested, with whatever answer.
    pub is_requested: bool,
    /// A request to evict or withdraw the pod got no clear answer, so the server may have acted.
    pub is_removal_unconfirmed: bool,
    /// The pod is detached, or may be.
    pub is_surged: bool,
    /// The pod was detached only so that its replacement starts while it settles.
    pub is_replaced_while_settling: bool,
    /// Nothing in the plan, and no answer of the server, speaks against withdrawing the pod.
    pub may_settle: bool,
    pub reservation: Reservation,
    pub timer: SettleTimer,
    /// How often the drain has marked the pod not ready.
    pub(super) withdrawals: u64,
    /// The last withdrawal got no clear answer, so only the watch can show that it took effect.
    pub(super) is_withdrawal_unconfirmed: bool,
    /// How many writes have failed, which sets the length of the next pause.
    pub(super) failures: u32,
    /// No write is sent for the pod before this time.
    pub(super) not_before: Option<Instant>,
}

/// What is happening to a pod that must leave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum EvictionState {
    /// The pod awaits the policy's decision.
    Queued,
    /// This write is in flight.
    Requested(PodWrite),
    /// The watch has yet to show the outcome of `write`, which was made to this `version` of the pod.
    Patched {
        write: PodWrite,
        version: Str,
    },
    /// The pod is marked not ready.
    Settling,
    /// The pod is terminating.
    Evicted,
    Gone,
    /// The pod no longer has to leave.
    Spared,
    /// The drain has given up on the pod, because of this blocker or else of a [`Refusal`].
    Abandoned(Option<Blocker>),
}

/// Why the server refused a write, in the server's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// The pod's PDB allows no disruption.
    Pdb(String),
    /// Admission refused, or the request failed. The write is tried again.
    ForNow(String),
    /// Trying again would not help.
    ForGood(String),
}

/// What the watches say of a pod now.
pub(crate) struct Observation<'o> {
    /// The pod and what the filters make of it, or `None` once the pod is gone.
    pub current: Option<(&'o Pod, FilterResult)>,
    pub node: NodeHealth,
    /// Whether a withdrawn pod has yet to leave a Service, where the drain waits for that.
    pub is_in_endpoints: bool,
}

impl PodEviction {
    pub(crate) fn new(
        pod: Pod,
        node: usize,
        workload: WorkloadRef,
        filter: FilterResult,
        is_replaced: bool,
        gate: Option<GateKey>,
    ) -> Self {
        Self {
            health: Health::of(&pod),
            is_surged: pod.detached().is_some(),
            pod,
            node,
            workload,
            filter,
            is_replaced,
            gate,
            wave: Wave::Ordinary,
            state: EvictionState::Queued,
            wait: None,
            refusal: None,
            arrived_late: false,
            is_requested: false,
            is_removal_unconfirmed: false,
            is_replaced_while_settling: false,
            may_settle: true,
            reservation: Reservation::Unavailable,
            timer: SettleTimer::default(),
            withdrawals: 0,
            is_withdrawal_unconfirmed: false,
            failures: 0,
            not_before: None,
        }
    }

    /// Whether the drain has nothing more to do or to await for this pod.
    pub(crate) fn is_over(&self) -> bool {
        matches!(self.state, EvictionState::Gone | EvictionState::Spared)
    }

    pub(crate) fn is_evicted(&self) -> bool {
        matches!(self.state, EvictionState::Evicted | EvictionState::Gone)
    }

    /// Whether a request of this drain has taken the pod out of service, or may have.
    pub(crate) fn may_be_going(&self) -> bool {
        match &self.state {
            EvictionState::Requested(write) | EvictionState::Patched { write, .. } => {
                !matches!(write, PodWrite::Detach(_))
            }
            EvictionState::Settling | EvictionState::Evicted | EvictionState::Gone => true,
            EvictionState::Queued | EvictionState::Spared | EvictionState::Abandoned(_) => {
                self.is_removal_unconfirmed
            }
        }
    }

    /// Whether the pod was ready, may have been taken out of service, and will not be replaced.
    pub(crate) fn is_lost(&self) -> bool {
        self.health == Health::Ready && !self.is_replaced && self.may_be_going()
    }

    /// Whether the pod may be marked not ready, for the first time or once more.
    pub(crate) fn may_be_withdrawn(&self, settle: Duration) -> bool {
        self.may_settle && self.withdrawals < most_withdrawals(settle)
    }

    /// Whether the pod has been out of its Services for long enough. A pod that will not be withdrawn
    /// again gets less time, as it must go before the kubelet marks it ready again.
    fn has_settled(&self, settle: Duration, now: Instant) -> bool {
        if self.may_be_withdrawn(settle) {
            self.timer.has_settled(settle, now)
        } else {
            self.timer.has_settled_since_break(settle, now)
        }
    }

    /// The name of the PDB in which the drain may write a place for the pod.
    fn reservable_pdb(&self) -> Option<&Str> {
        match (&self.gate, self.reservation) {
            (Some(GateKey::Pdb { name, .. }), Reservation::NotHeld | Reservation::Held) => {
                Some(name)
            }
            _ => None,
        }
    }

    /// The name of the PDB in which the pod has a place, or may have one.
    pub(crate) fn reserved_in(&self) -> Option<&Str> {
        if self.reservation == Reservation::Held { self.reservable_pdb() } else { None }
    }

    /// Whether withdrawing the pod takes a place in a PDB that the PDB's status does not show at once.
    pub(crate) fn settles_unreserved(&self) -> bool {
        self.gate.is_some() && self.reservation == Reservation::Unavailable
    }

    /// The requests that withdraw the pod, and that also detach it if a record is given.
    pub(crate) fn withdrawal(&self, detach: Option<Detached>) -> Withdrawal {
        Withdrawal {
            // A repeated withdrawal skips the dry run where it can, since a pod that the kubelet has
            // marked ready again gets requests until the withdrawal arrives.
            dry_runs_eviction: self.withdrawals == 0 || self.settles_unreserved(),
            reserve_in: self.reservable_pdb().cloned(),
            detach,
        }
    }

    /// The requests that evict the pod.
    pub(crate) fn removal(&self, settle: Duration) -> PodRemoval {
        let is_withdrawn = self.state == EvictionState::Settling;
        let needs_version = (is_withdrawn && !settle.is_zero()) || self.pod.detached().is_some();
        let precondition = if !needs_version {
            Precondition::Uid
        } else if self.settles_unreserved() {
            Precondition::VersionByRead
        } else {
            Precondition::Version
        };
        let release_from = if is_withdrawn { None } else { self.reserved_in().cloned() };
        PodRemoval { is_withdrawn, precondition, release_from }
    }

    /// The gate of the PDB that the pod's eviction would use up a place in. The Eviction API charges a
    /// PDB only for a ready pod.
    pub(crate) fn charged_gate(&self) -> Option<&GateKey> {
        if self.health == Health::Ready { self.gate.as_ref() } else { None }
    }

    /// The pod's PDB as the watch shows it.
    pub(crate) fn pdb_in<'c>(&self, cache: &'c Cache) -> Option<&'c Pdb> {
        match self.gate.as_ref()? {
            GateKey::Pdb { namespace, name } => cache.pdb(namespace, name),
            GateKey::Workload(_) => None,
        }
    }

    /// Whether this pod keeps other pods from asking its PDB.
    pub(crate) fn occupies_gate(&self) -> bool {
        match &self.state {
            EvictionState::Requested(_) => self.may_be_going(),
            // The PDB's own status keeps other pods from a place that is reserved.
            EvictionState::Patched { .. } | EvictionState::Settling => {
                self.may_be_going() && self.reservation != Reservation::Held
            }
            _ => false,
        }
    }

    /// The pod's state in the policy's terms.
    pub(crate) fn stage(&self, settle: Duration, now: Instant) -> EvictionStage {
        let is_due = self.not_before.is_none_or(|time| time <= now);
        match &self.state {
            EvictionState::Queued if is_due => EvictionStage::Queued,
            EvictionState::Queued => EvictionStage::BackingOff,
            EvictionState::Requested(write) | EvictionState::Patched { write, .. } => match write {
                PodWrite::Detach(_) => EvictionStage::Detaching,
                PodWrite::Withdraw(_) => EvictionStage::Withdrawing,
                PodWrite::Evict(_) => EvictionStage::Evicting,
            },
            EvictionState::Settling if is_due && self.has_settled(settle, now) => {
                EvictionStage::Withdrawn
            }
            EvictionState::Settling => EvictionStage::Withdrawing,
            EvictionState::Evicted => EvictionStage::Evicting,
            EvictionState::Gone | EvictionState::Spared => EvictionStage::Gone,
            EvictionState::Abandoned(_) => EvictionStage::Abandoned,
        }
    }

    /// Brings the pod up to date with the watches. Returns an event if an evicted pod has now gone.
    pub(super) fn observe(&mut self, observation: Observation<'_>, now: Instant) -> Option<Event> {
        if self.is_over() || matches!(self.state, EvictionState::Requested(_)) {
            return None;
        }
        let Some((pod, filter)) = observation.current else {
            self.state = EvictionState::Gone;
            return self.is_requested.then(|| Event::Removed(self.pod.name.clone()));
        };
        // Whichever run marked the pod, it is a healthy replica as long as a kubelet can set it back.
        let is_withdrawn = pod.is_withdrawn() && observation.node != NodeHealth::KubeletSilent;
        self.follow_pod(pod, is_withdrawn);
        if self.state == EvictionState::Settling && !observation.is_in_endpoints {
            self.timer.note_out(now);
        } else {
            self.timer.note_back(now);
        }
        if is_withdrawn && self.is_withdrawal_unconfirmed {
            self.is_withdrawal_unconfirmed = false;
            self.withdrawals += 1;
            // Backing off would only give the kubelet time to mark the pod ready again.
            self.not_before = None;
        }
        self.end_if_needless(pod, &filter, observation.node);
        match self.state {
            EvictionState::Queued => self.health = Health::of(pod),
            EvictionState::Settling => self.health = Health::Ready,
            _ => {}
        }
        self.is_surged |= pod.detached().is_some();
        self.pod = pod.clone();
        self.filter = filter;
        None
    }

    /// Moves on to the state that this version of the pod shows.
    fn follow_pod(&mut self, pod: &Pod, is_withdrawn: bool) {
        match &self.state {
            EvictionState::Patched { version, .. } if *version == pod.resource_version => return,
            EvictionState::Evicted | EvictionState::Abandoned(_) => return,
            _ => {}
        }
        self.state = if self.is_removal_unconfirmed && pod.deletion.is_some() {
            EvictionState::Evicted
        } else if is_withdrawn {
            EvictionState::Settling
        } else {
            EvictionState::Queued
        };
    }

    /// Ends the removal if the filters now skip the pod, or if its node is deleted. The garbage
    /// collector removes the pods of a deleted node, but a surge that has begun is still finished.
    fn end_if_needless(&mut self, pod: &Pod, filter: &FilterResult, node: NodeHealth) {
        let is_node_deleted = node == NodeHealth::Deleted;
        let may_be_surging =
            pod.detached().is_some() || matches!(self.state, EvictionState::Patched { .. });
        if is_node_deleted && self.is_evicted() {
            self.state = EvictionState::Gone;
        } else if matches!(filter, FilterResult::Skip(_)) || (is_node_deleted && !may_be_surging) {
            self.state = EvictionState::Spared;
        }
    }

    pub(super) fn back_off(&mut self, cause: String, pause: Duration, now: Instant) {
        self.refusal = Some(Refusal::ForNow(cause));
        self.not_before = Some(now + pause);
        self.failures += 1;
    }

    pub(super) fn abandon(&mut self, refusal: Refusal) {
        self.state = EvictionState::Abandoned(None);
        self.refusal = Some(refusal);
    }
}
