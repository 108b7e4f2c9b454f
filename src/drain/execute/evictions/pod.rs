//! How far one pod's removal has come.

use std::time::Duration;

use tokio::time::Instant;

use crate::drain::events::Event;
use crate::drain::execute::cache::Cache;
use crate::drain::execute::messages::PodWrite;
use crate::drain::execute::nodes::NodeHealth;
use crate::drain::execute::objects::ObservedPod;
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
pub enum Reservation {
    /// No known PDB has a say in the pod's removal, or the caller may not write its status.
    Unavailable,
    NotHeld,
    /// The PDB lists the pod as disrupted, or may.
    Held,
}

/// One pod that must leave its node, and what the drain has done about that.
pub struct PodEviction {
    /// As last seen.
    pub pod: Pod,
    pub node: usize,
    pub workload: WorkloadRef,
    pub filter: FilterResult,
    /// As it was when the drain began to take it.
    pub health: Health,
    pub is_replaced: bool,
    pub wave: Wave,
    pub gate: Option<GateKey>,
    pub state: EvictionState,
    /// Why the policy last held it.
    pub wait: Option<WaitReason>,
    /// The last answer that was not a yes.
    pub refusal: Option<Refusal>,
    /// It reached the node after evictions began.
    pub is_late: bool,
    /// Its eviction has been requested, with whatever answer.
    pub is_requested: bool,
    /// A request for its eviction got no clear answer, so it may be going.
    pub in_doubt: bool,
    /// It is detached, or may be.
    pub is_surged: bool,
    /// It was detached only so that its replacement starts while it settles.
    pub is_replaced_while_settling: bool,
    /// Nothing in the plan, and no answer of the server, speaks against withdrawing it.
    pub may_settle: bool,
    pub reservation: Reservation,
    pub timer: SettleTimer,
    pub(super) withdrawals: u64,
    /// The last withdrawal got no clear answer, so only the watch can show that it held.
    pub(super) is_withdrawal_in_doubt: bool,
    pub(super) failures: u32,
    pub(super) not_before: Option<Instant>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EvictionState {
    Queued,
    Requested(PodWrite),
    /// The watch has yet to show the outcome of this write, made to this version of the pod.
    Patched(PodWrite, Str),
    /// It is marked not ready.
    Settling,
    Evicted,
    Gone,
    /// It no longer has to leave.
    Spared,
    Abandoned(Option<Blocker>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Pdb(String),
    /// By admission or by a fault. It is tried again.
    ForNow(String),
    ForGood(String),
}

/// What a pod's node and Services say of it now.
pub struct Observation<'o> {
    /// `None` once it is gone.
    pub seen: Option<(&'o ObservedPod, FilterResult)>,
    pub node: NodeHealth,
    /// Whether a withdrawn pod has yet to leave a Service, where the drain waits for that.
    pub is_in_endpoints: bool,
}

impl PodEviction {
    pub fn new(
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
            is_late: false,
            is_requested: false,
            in_doubt: false,
            is_replaced_while_settling: false,
            may_settle: true,
            reservation: Reservation::Unavailable,
            timer: SettleTimer::default(),
            withdrawals: 0,
            is_withdrawal_in_doubt: false,
            failures: 0,
            not_before: None,
        }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.state, EvictionState::Gone | EvictionState::Spared)
    }

    pub fn is_evicted(&self) -> bool {
        matches!(self.state, EvictionState::Evicted | EvictionState::Gone)
    }

    /// Whether a request of this drain has taken it out of service, or may have.
    pub fn may_be_going(&self) -> bool {
        match &self.state {
            EvictionState::Requested(write) | EvictionState::Patched(write, _) => {
                !matches!(write, PodWrite::Detach(_))
            }
            EvictionState::Settling | EvictionState::Evicted | EvictionState::Gone => true,
            EvictionState::Queued | EvictionState::Spared | EvictionState::Abandoned(_) => {
                self.in_doubt
            }
        }
    }

    pub fn may_be_withdrawn(&self, settle: Duration) -> bool {
        self.may_settle && self.withdrawals < most_withdrawals(settle)
    }

    /// A pod that will not be withdrawn again must go before the kubelet puts it back.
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
    pub fn reserved_in(&self) -> Option<&Str> {
        if self.reservation == Reservation::Held { self.reservable_pdb() } else { None }
    }

    /// Whether withdrawing the pod takes a place in a PDB that the PDB's status does not show at once.
    pub fn settles_unreserved(&self) -> bool {
        self.gate.is_some() && self.reservation == Reservation::Unavailable
    }

    pub fn withdrawal(&self, detach: Option<Detached>) -> Withdrawal {
        Withdrawal {
            // A pod that the kubelet has put back gets requests until it is withdrawn again.
            dry_runs_eviction: self.withdrawals == 0 || self.settles_unreserved(),
            reserve_in: self.reservable_pdb().cloned(),
            detach,
        }
    }

    pub fn removal(&self, settle: Duration) -> PodRemoval {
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

    /// The Eviction API charges a PDB only for a ready pod.
    pub fn charged_gate(&self) -> Option<&GateKey> {
        self.gate.as_ref().filter(|_| self.health == Health::Ready)
    }

    pub fn pdb_in<'c>(&self, cache: &'c Cache) -> Option<&'c Pdb> {
        match self.gate.as_ref()? {
            GateKey::Pdb { namespace, name } => cache.pdb(namespace, name),
            GateKey::Workload(_) => None,
        }
    }

    /// Whether it keeps other pods from asking its PDB.
    pub fn occupies_gate(&self) -> bool {
        match &self.state {
            EvictionState::Requested(_) => self.may_be_going(),
            // The PDB's own status keeps other pods from a place that is reserved.
            EvictionState::Patched(..) | EvictionState::Settling => {
                self.may_be_going() && self.reservation != Reservation::Held
            }
            _ => false,
        }
    }

    pub fn progress(&self, settle: Duration, now: Instant) -> EvictionStage {
        let is_due = self.not_before.is_none_or(|time| time <= now);
        match &self.state {
            EvictionState::Queued if is_due => EvictionStage::Queued,
            EvictionState::Queued => EvictionStage::BackingOff,
            EvictionState::Requested(write) | EvictionState::Patched(write, _) => match write {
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

    pub(super) fn observe(&mut self, observation: Observation<'_>, now: Instant) -> Option<Event> {
        if self.is_over() || matches!(self.state, EvictionState::Requested(_)) {
            return None;
        }
        let Some((seen, filter)) = observation.seen else {
            self.state = EvictionState::Gone;
            return self.is_requested.then(|| Event::Removed(self.pod.name.clone()));
        };
        let (pod, is_node_deleted) = (&seen.pod, observation.node == NodeHealth::Deleted);
        // Whichever run marked it, it is a healthy replica for as long as a kubelet can set it back.
        let is_withdrawn = pod.is_withdrawn() && observation.node != NodeHealth::KubeletSilent;
        self.state = match std::mem::replace(&mut self.state, EvictionState::Queued) {
            EvictionState::Patched(write, version) if version == pod.resource_version => {
                EvictionState::Patched(write, version)
            }
            state @ (EvictionState::Evicted | EvictionState::Abandoned(_)) => state,
            _ if self.in_doubt && pod.deletion.is_some() => EvictionState::Evicted,
            _ if !is_withdrawn => EvictionState::Queued,
            _ => EvictionState::Settling,
        };
        if self.state == EvictionState::Settling && !observation.is_in_endpoints {
            self.timer.note_out(now);
        } else {
            self.timer.note_back(now);
        }
        if is_withdrawn && std::mem::take(&mut self.is_withdrawal_in_doubt) {
            // Backing off would only give the kubelet time to put it back.
            (self.withdrawals, self.not_before) = (self.withdrawals + 1, None);
        }
        // What a deleted node leaves behind is the garbage collector's, but a surge is finished.
        let is_surging = !self.is_evicted()
            && (pod.detached().is_some() || matches!(self.state, EvictionState::Patched(..)));
        if is_node_deleted && self.is_evicted() {
            self.state = EvictionState::Gone;
        } else if matches!(filter, FilterResult::Skip(_)) || (is_node_deleted && !is_surging) {
            self.state = EvictionState::Spared;
        }
        match self.state {
            EvictionState::Queued => self.health = Health::of(pod),
            EvictionState::Settling => self.health = Health::Ready,
            _ => {}
        }
        self.is_surged |= pod.detached().is_some();
        (self.pod, self.filter) = (pod.clone(), filter);
        None
    }

    pub(super) fn back_off(&mut self, cause: String, pause: Duration, now: Instant) {
        self.refusal = Some(Refusal::ForNow(cause));
        (self.not_before, self.failures) = (Some(now + pause), self.failures + 1);
    }

    pub(super) fn abandon(&mut self, refusal: Refusal) {
        (self.state, self.refusal) = (EvictionState::Abandoned(None), Some(refusal));
    }
}
