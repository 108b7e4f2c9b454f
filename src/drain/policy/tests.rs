//! What the policy decides in each state, one rule at a time.

use std::time::Duration;

use super::filters::FilterResult;
use super::*;
use crate::drain::options::{Mode, Options};
use crate::drain::snapshot::gather::Targets;
use Decision::{Detach, Evict, Wait, Withdraw};
use WaitReason::*;

/// A ready pod that will be replaced, under no PDB and behind no Service.
fn pod(workload: usize) -> PodState {
    PodState {
        workload,
        pdb: None,
        has_pdb_place: false,
        services: Vec::new(),
        may_settle: true,
        time_left: None,
        filter: FilterResult::Evict(Vec::new()),
        wave: Wave::Ordinary,
        health: Health::Ready,
        is_replaced: true,
        detached: None,
        stage: EvictionStage::Queued,
        is_removal_unconfirmed: false,
    }
}

/// A workload with all of its replicas ready.
fn replicas(ready: usize) -> Replicas {
    let min_ready = usize::from(ready > 1);
    Replicas {
        ready,
        available: ready,
        expected: ready,
        goal: ready,
        min_ready,
        ..Replicas::default()
    }
}

/// One node with these pods, a PDB that allows one disruption, and a Service with two endpoints.
fn node(pods: Vec<PodState>, workloads: Vec<Replicas>) -> DrainState {
    DrainState {
        nodes: vec![(0..pods.len()).collect()],
        pods,
        workloads,
        pdbs: vec![PdbState::new(3, 2, false)],
        services: vec![ServiceState { ready: 2, ..ServiceState::default() }],
        unsettled_for_timeout: Vec::new(),
    }
}

fn decide(mut state: DrainState, mode: Mode) -> Vec<Decision> {
    let options = Options { mode, targets: Targets::Named(Vec::new()), ..Options::default() };
    next_steps(&mut state, &Guards::new(&options, Duration::ZERO))
        .into_iter()
        .map(|(_, decision)| decision)
        .collect()
}

#[test]
fn each_rule_holds_the_pods_that_it_should() {
    let under_pdb = |pod| PodState { pdb: Some(0), ..pod };
    let bare = |workload| PodState { is_replaced: false, ..pod(workload) };
    let late = |workload| PodState { wave: Wave::Infrastructure, ..pod(workload) };
    let gone = PodState { stage: EvictionStage::Gone, ..pod(0) };
    let detached = PodState { detached: Some(1), ..pod(0) };
    let served = |workload| PodState { services: vec![0], ..pod(workload) };
    let withdrawn = PodState { stage: EvictionStage::Withdrawn, ..under_pdb(served(0)) };
    let surged = |surge, ready| Replicas { surge, ..replicas(ready) };
    let rows = [
        ("a single replica", vec![pod(0)], vec![replicas(1)], vec![Evict]),
        (
            "the last of three",
            vec![pod(0); 3],
            vec![replicas(3)],
            vec![Evict, Evict, Wait(MinReady)],
        ),
        (
            "a quorum",
            vec![pod(0); 2],
            vec![Replicas { min_ready: 2, ..replicas(3) }],
            vec![Evict, Wait(MinReady)],
        ),
        (
            "the other replica is in another drain",
            vec![pod(0)],
            vec![Replicas { ready: 1, in_other_drains: 1, ..replicas(2) }],
            vec![Wait(OtherDrain)],
        ),
        (
            "a pod whose eviction is unconfirmed is not counted twice",
            vec![PodState { is_removal_unconfirmed: true, ..pod(0) }, pod(0)],
            vec![Replicas { ready: 1, ..replicas(2) }],
            vec![Evict, Wait(MinReady)],
        ),
        ("one PDB", vec![under_pdb(pod(0)); 2], vec![replicas(3)], vec![Evict, Wait(Pdb)]),
        (
            "a bare pod leaves the PDB to one that is replaced, even of a later wave",
            vec![under_pdb(bare(0)), under_pdb(late(1))],
            vec![Replicas::default(), replicas(2)],
            vec![Wait(ReplacedPodsFirst), Evict],
        ),
        (
            "a bare pod under no PDB",
            vec![bare(0), pod(1)],
            vec![Replicas::default(), replicas(2)],
            vec![Evict, Evict],
        ),
        (
            "unknown placement",
            vec![pod(0); 2],
            vec![Replicas { one_at_a_time: true, ..replicas(5) }],
            vec![Evict, Wait(OneAtATime)],
        ),
        (
            "infrastructure awaits the replacements",
            vec![gone.clone(), late(1)],
            vec![Replicas { ready: 1, ..replicas(2) }, replicas(2)],
            vec![Wait(EarlierWave)],
        ),
        ("and then goes", vec![gone, late(1)], vec![replicas(2), replicas(2)], vec![Evict]),
        (
            "one surge at a time",
            vec![pod(0); 2],
            vec![surged(SurgeRule::Always, 2)],
            vec![Detach, Wait(OneAtATime)],
        ),
        ("scaled down to one", vec![pod(0)], vec![surged(SurgeRule::IfSingle, 1)], vec![Detach]),
        ("still two", vec![pod(0)], vec![surged(SurgeRule::IfSingle, 2)], vec![Evict]),
        (
            "a detached pod awaits its replacement",
            vec![detached.clone()],
            vec![Replicas { available: 0, ..replicas(2) }],
            vec![Wait(Surge)],
        ),
        (
            "unless none is wanted",
            vec![detached],
            vec![Replicas { available: 0, desired: Some(0), ..replicas(1) }],
            vec![Evict],
        ),
        (
            "a Service's last endpoint is not withdrawn",
            vec![served(0), served(1)],
            vec![replicas(1), replicas(1)],
            vec![Withdraw, Evict],
        ),
        (
            "a withdrawal takes a place in the PDB, once",
            vec![withdrawn.clone(), under_pdb(served(0)), under_pdb(served(0))],
            vec![replicas(4)],
            vec![Evict, Withdraw, Wait(Pdb)],
        ),
        (
            "a pod that the kubelet has put back keeps its place, and another pod gets none",
            vec![under_pdb(served(0)), PodState { has_pdb_place: true, ..under_pdb(pod(0)) }],
            vec![replicas(4)],
            vec![Withdraw, Evict],
        ),
        (
            "a pod that gains nothing by settling",
            vec![PodState { may_settle: false, ..served(0) }],
            vec![replicas(2)],
            vec![Evict],
        ),
        (
            "a withdrawn pod is not evicted in place of its surge",
            vec![withdrawn.clone()],
            vec![surged(SurgeRule::Always, 1)],
            vec![Wait(Surge)],
        ),
        (
            "a withdrawn pod stays if the others have failed meanwhile",
            vec![withdrawn],
            vec![Replicas { ready: 0, ..replicas(2) }],
            vec![Wait(MinReady)],
        ),
    ];
    for (name, pods, workloads, expected) in rows {
        assert_eq!(decide(node(pods, workloads), Mode::Ordinary), expected, "{name}");
    }
}

#[test]
fn a_pod_waits_for_the_endpoint_that_takes_over() {
    let mut state = node(vec![PodState { services: vec![0], ..pod(0) }], vec![replicas(2)]);
    state.services[0] = ServiceState { is_of_node: false, ready: 1, joining: 1 };
    assert_eq!(decide(state, Mode::Ordinary), [Wait(Endpoints)]);
}

#[test]
fn a_nodes_last_endpoint_of_a_local_service_is_evicted_as_it_is() {
    let pods = vec![PodState { services: vec![0, 1], ..pod(0) }; 2];
    let mut state = node(pods, vec![replicas(4)]);
    state.services[0].ready = 4;
    state.services.push(ServiceState { is_of_node: true, ready: 2, joining: 0 });
    assert_eq!(decide(state, Mode::Ordinary), [Withdraw, Evict]);
}

#[test]
fn settling_by_default_takes_at_most_half_of_the_time_left() {
    for (seconds, pod_count, expected) in
        [(6, 1, Withdraw), (5, 1, Evict), (17, 3, Evict), (18, 3, Withdraw)]
    {
        let time_left = Some(Duration::from_secs(seconds));
        let pods =
            vec![PodState { pdb: Some(0), services: vec![0], time_left, ..pod(0) }; pod_count];
        let first = decide(node(pods, vec![replicas(5)]), Mode::Ordinary)[0];
        assert_eq!(first, expected, "{pod_count} pods in {seconds} s");
    }
}

#[test]
fn an_unreplaced_pod_waits_for_earlier_nodes_but_not_for_later_ones() {
    let pods = vec![
        PodState { pdb: Some(0), is_replaced: false, ..pod(0) },
        PodState { pdb: Some(0), ..pod(1) },
    ];
    let state = node(pods, vec![Replicas::default(), replicas(2)]);
    let decide_on = |nodes| decide(DrainState { nodes, ..state.clone() }, Mode::Ordinary);
    assert_eq!(decide_on(vec![vec![1], vec![0]]), [Evict, Wait(ReplacedPodsFirst)]);
    assert_eq!(decide_on(vec![vec![0], vec![1]]), [Evict, Wait(Pdb)]);
}

#[test]
fn best_effort_holds_nothing_for_a_pod_that_cannot_go() {
    let pods = vec![
        PodState { pdb: Some(0), ..pod(0) },
        PodState { wave: Wave::Infrastructure, ..pod(0) },
    ];
    let mut state = node(pods, vec![replicas(2)]);
    state.pdbs[0] = PdbState::default();
    assert_eq!(decide(state, Mode::BestEffort), [Wait(Pdb), Evict]);
}
