//! How answers and watch events move one pod's removal on.

use std::time::Duration;

use serde_json::json;

use super::*;
use crate::cluster::{ApiError, Status};
use crate::drain::execute::nodes::NodeHealth;
use crate::drain::execute::pdb_gates::{GateKey, RETRY};
use crate::drain::policy::filters::FilterResult;
use crate::drain::policy::{EvictionStage, Health};
use crate::drain::sample;
use crate::drain::snapshot::Pod;
use crate::drain::writes::eviction::{EvictionResponse, PodRemoval, Precondition};
use crate::drain::writes::withdrawal::Withdrawal;

const UID: &str = "shop/web-0";
const EVICT: PodWrite = PodWrite::Evict(PodRemoval {
    is_withdrawn: false,
    precondition: Precondition::Uid,
    release_from: None,
});
const WITHDRAW: PodWrite =
    PodWrite::Withdraw(Withdrawal { dry_runs_eviction: true, reserve_in: None, detach: None });

fn queued_pod() -> PodEviction {
    let cluster = sample::cluster([sample::node("a"), sample::pod("web-0", "a", json!({}))]);
    let pod = cluster.pods.all()[0].clone();
    let workload = WorkloadRef::of(&pod, &cluster.workloads);
    PodEviction::new(pod, 0, workload, FilterResult::Evict(vec![]), true, None)
}

/// The pod as a watch shows it on a ready node, out of every EndpointSlice.
fn observation(pod: &Pod) -> Observation<'_> {
    let current = Some((pod, FilterResult::Evict(vec![])));
    Observation { current, node: NodeHealth::Ready, is_in_endpoints: false }
}

/// The evictions of one pod, whose write has got this response.
fn answered(write: &PodWrite, response: EvictionResponse, now: Instant) -> Evictions {
    let mut evictions = Evictions::default();
    evictions.add(queued_pod());
    evictions.on_request(UID, write, None);
    assert!(evictions.has_writes_in_flight() && evictions.pods[UID].may_be_going());
    let context =
        ResponseContext { pdb: None, is_server_restarting: false, gives_up_on_pdb: false };
    evictions.on_response(UID, response, &context, now);
    evictions
}

#[test]
fn each_answer_leaves_the_pod_in_its_state() {
    use EvictionResponse::*;
    let refused = |code| ApiError::Refused(Status { code, ..Status::default() });
    let denied = || Denied { code: 500, cause: "no".into() };
    let now = Instant::now();
    for (write, response, stage, may_be_going) in [
        (EVICT, Accepted, EvictionStage::Evicting, true),
        (EVICT, Pdb { cause: "no".into(), retry_after: None }, EvictionStage::BackingOff, false),
        (EVICT, Busy(refused(503)), EvictionStage::BackingOff, true),
        (EVICT, denied(), EvictionStage::BackingOff, true),
        (EVICT, Failed(refused(403)), EvictionStage::Abandoned, false),
        (WITHDRAW, Accepted, EvictionStage::Withdrawing, true),
        (WITHDRAW, denied(), EvictionStage::Queued, false),
        (WITHDRAW, Failed(refused(403)), EvictionStage::Queued, false),
    ] {
        let name = format!("{write:?} {response:?}");
        let evictions = answered(&write, response, now);
        let eviction = &evictions.pods[UID];
        assert_eq!(
            (eviction.stage(RETRY, now), eviction.may_be_going()),
            (stage, may_be_going),
            "{name}"
        );
        assert!(!evictions.has_writes_in_flight());
    }
}

#[test]
fn a_withdrawal_whose_reply_was_lost_counts_once_the_watch_shows_it() {
    let now = Instant::now();
    let gateway_timeout = ApiError::Refused(Status { code: 504, ..Status::default() });
    let mut evictions = answered(&WITHDRAW, EvictionResponse::Busy(gateway_timeout), now);
    let eviction = evictions.pods.get_mut(UID).unwrap();
    let withdrawn = sample::withdrawn(eviction.pod.clone());
    for _ in 0..2 {
        eviction.observe(observation(&withdrawn), now);
        assert_eq!(eviction.withdrawals, 1);
        assert_eq!(eviction.stage(Duration::ZERO, now), EvictionStage::Withdrawn);
    }
}

#[test]
fn a_pod_that_another_run_withdrew_is_guarded_as_a_ready_one_while_its_kubelet_lives() {
    let now = Instant::now();
    for (node, expected) in [
        (NodeHealth::Ready, (Health::Ready, EvictionStage::Withdrawn)),
        (NodeHealth::KubeletSilent, (Health::NotReady, EvictionStage::Queued)),
    ] {
        let mut eviction = queued_pod();
        let withdrawn = sample::withdrawn(eviction.pod.clone());
        eviction.observe(Observation { node, ..observation(&withdrawn) }, now);
        assert_eq!((eviction.health, eviction.stage(Duration::ZERO, now)), expected);
    }
}

#[test]
fn a_pod_settles_from_when_its_endpoints_are_gone_and_anew_if_the_kubelet_puts_it_back() {
    let start = Instant::now();
    let second = Duration::from_secs(1);
    let mut evictions = answered(&WITHDRAW, EvictionResponse::Accepted, start);
    let pod = Pod { resource_version: "2".into(), ..evictions.pods[UID].pod.clone() };
    for (seconds, is_withdrawn, is_in_endpoints, expected) in [
        (0, true, true, EvictionStage::Withdrawing),
        (4, true, false, EvictionStage::Withdrawing),
        (6, true, false, EvictionStage::Withdrawing),
        (7, true, false, EvictionStage::Withdrawn),
        (8, false, true, EvictionStage::Queued),
    ] {
        let pod = if is_withdrawn { sample::withdrawn(pod.clone()) } else { pod.clone() };
        let now = start + second * seconds;
        let observe = |_: &PodEviction| Observation { is_in_endpoints, ..observation(&pod) };
        evictions.sync(0, observe, now);
        assert_eq!(evictions.pods[UID].stage(second * 3, now), expected, "after {seconds} s");
    }
}

#[test]
fn an_eviction_is_pinned_only_where_a_failure_cannot_leave_the_pod_stuck_in_its_pdb() {
    use EvictionState::{Queued, Settling};
    use Precondition::{Uid, Version, VersionByRead};
    let mut evictions = answered(&WITHDRAW, EvictionResponse::Accepted, Instant::now());
    let eviction = evictions.pods.get_mut(UID).unwrap();
    eviction.gate = Some(GateKey::Pdb { namespace: "shop".into(), name: "web".into() });
    for (state, reservation, settle, precondition, releases) in [
        (Settling, Reservation::Held, 3, Version, false),
        (Settling, Reservation::Unavailable, 3, VersionByRead, false),
        (Settling, Reservation::NotHeld, 0, Uid, false),
        (Queued, Reservation::Held, 3, Uid, true),
        (Queued, Reservation::NotHeld, 3, Uid, false),
    ] {
        eviction.state = state;
        eviction.reservation = reservation;
        let removal = eviction.removal(Duration::from_secs(settle));
        let found = (removal.precondition, removal.release_from.is_some());
        assert_eq!(found, (precondition, releases), "{:?} {reservation:?}", eviction.state);
    }
}

#[test]
fn after_its_last_withdrawal_a_pod_goes_before_the_kubelet_puts_it_back() {
    let start = Instant::now();
    let mut evictions = answered(&WITHDRAW, EvictionResponse::Accepted, start);
    let eviction = evictions.pods.get_mut(UID).unwrap();
    eviction.state = EvictionState::Settling;
    eviction.timer.note_out(start);
    for (withdrawals, expected) in [(3, EvictionStage::Withdrawing), (4, EvictionStage::Withdrawn)]
    {
        eviction.withdrawals = withdrawals;
        assert_eq!(
            eviction.stage(Duration::from_secs(13), start + Duration::from_secs(8)),
            expected
        );
    }
}
