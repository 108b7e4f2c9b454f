//! The check and the executor together, on a fake cluster. For a long run:
//!
//! `SAFEOPS_POLICY_SEEDS=50000 cargo test --lib execute::tests -- --nocapture`

mod fake_cluster;
mod network;
mod scenario;

use fastrand::Rng;
use tokio::time::Instant;

use super::executor::{Executor, NodeCleanup, Paused};
use super::nodes::Nodes;
use crate::drain::events::Event;
use crate::drain::options::Options;
use crate::drain::plan::{Plan, Planner};
use crate::drain::snapshot::DryRuns;
use crate::drain::snapshot::record::{Awaited, Cordon, NodeRecord};
use crate::drain::{checks, ids, sample, view};
use crate::k8s::Str;
use crate::report::Severity;
use fake_cluster::FakeCluster;
use network::Network;
use scenario::{App, Scenario, node_name};

/// How many random clusters pass their check and are drained, in all.
const DRAINS: u64 = 2000;
const THREADS: u64 = 4;

struct Drained {
    cluster: FakeCluster,
    events: Vec<Event>,
    /// What the first run's `--dry-run` would have printed.
    foretold: Vec<Event>,
    /// The fewest ready pods that each app had.
    fewest: Vec<usize>,
}

fn passes<'a>(planner: &Planner<'a>, plan: &Plan<'a>) -> bool {
    let findings = checks::run(planner, plan, &DryRuns::default()).findings;
    // No dump can show what admission does, and the fake cluster has none.
    let mut findings = findings.iter().filter(|it| it.id != ids::DRAIN_UNCHECKED);
    findings.all(|it| matches!(it.severity, Severity::Warning | Severity::Info))
}

/// One drain for each list of nodes, all at once. `None` where a check does not pass. Panics unless
/// they finish and every PDB holds, and where there is one drain, unless it keeps to its plan.
fn drain(
    scenario: &Scenario,
    runs: &[Vec<Str>],
    mut rng: Rng,
    mut meddle: impl FnMut(&mut FakeCluster),
) -> Option<Drained> {
    let (snapshot, start) = (sample::cluster(scenario.objects()), Instant::now());
    let planner = Planner::new(&snapshot, &scenario.options, &runs.concat());
    let plans: Vec<_> = runs.iter().map(|nodes| planner.plan(nodes, &DryRuns::default())).collect();
    if !plans.iter().all(|plan| passes(&planner, plan)) {
        return None;
    }
    let executors = plans
        .iter()
        .map(|plan| Executor::new(rng.u64(..).to_string().into(), &planner, plan, start))
        .collect();
    let mut cluster = FakeCluster::new(scenario, &snapshot);
    meddle(&mut cluster);
    let least_healthy: Vec<_> =
        cluster.pdb_counts().into_iter().map(|(healthy, desired)| healthy.min(desired)).collect();
    let mut fewest = vec![usize::MAX; scenario.apps.len()];
    let mut network = Network::new(cluster, executors, rng);
    let closings = network.run(start, |cluster| {
        fewest
            .iter_mut()
            .enumerate()
            .for_each(|(app, fewest)| *fewest = cluster.ready(app).min(*fewest));
        let counts = cluster.pdb_counts().into_iter().zip(&least_healthy);
        counts.for_each(|((healthy, _), least)| {
            assert!(healthy >= *least, "a PDB is broken: {scenario:#?}")
        });
        meddle(cluster);
    });
    let Network { cluster, events, .. } = network;
    for closing in closings {
        let is_drained = closing.nodes.iter().all(|node| node.cleanup == NodeCleanup::Drained);
        let messages: Vec<_> =
            closing.findings.iter().map(|it| (&it.object, &it.message)).collect();
        assert!(is_drained && messages.is_empty(), "{messages:?} after {events:?} in {scenario:?}");
    }
    assert!(cluster.pods.values().all(|it| !runs.concat().contains(&it.pod.node)));
    let is_alone = runs.len() == 1 && !scenario.has_rival;
    for workload in if is_alone { plans[0].workloads.as_slice() } else { &[] } {
        if let Some(app) =
            scenario.apps.iter().position(|app| app.name == workload.workload_ref.name)
        {
            assert!(
                fewest[app] >= workload.fewest_ready,
                "app{app} had {} of {} after {events:?} in {scenario:?}",
                fewest[app],
                workload.fewest_ready
            );
        }
    }
    Some(Drained {
        cluster,
        events,
        foretold: view::plan::events(&plans[0], &scenario.options),
        fewest,
    })
}

#[test]
fn a_plan_that_passes_its_check_finishes_breaks_no_pdb_and_keeps_the_pods_that_it_says() {
    let drains = std::env::var("SAFEOPS_POLICY_SEEDS").map_or(DRAINS, |it| it.parse().unwrap());
    let failed = std::sync::Mutex::new(Vec::new());
    let passes = |seed: &u64| {
        let mut rng = Rng::with_seed(*seed);
        let mut scenario = Scenario::random(&mut rng);
        // A rival's replacements must not take the room that the plan counts on.
        if seed.is_multiple_of(3) && !scenario.apps.iter().any(|app| app.one_per_node) {
            scenario.capacities.fill(30);
            scenario.has_rival = true;
        }
        let drained = std::panic::catch_unwind(|| {
            drain(&scenario, std::slice::from_ref(&scenario.targets), rng, |_| {}).is_some()
        });
        drained.inspect_err(|_| failed.lock().unwrap().push(*seed)).unwrap_or(true)
    };
    let last_seeds = std::thread::scope(|threads| {
        let seeds = |first| {
            (first..drains * 10)
                .step_by(THREADS as usize)
                .filter(passes)
                .nth((drains / THREADS - 1) as usize)
        };
        let threads: Vec<_> =
            (0..THREADS).map(|first| threads.spawn(move || seeds(first))).collect();
        Vec::from_iter(
            threads.into_iter().map(|it| it.join().unwrap().expect("too few plans pass")),
        )
    });
    println!("{drains} drains, of the seeds up to {last_seeds:?}");
    assert_eq!(failed.into_inner().unwrap(), [0; 0], "the seeds that failed");
}

fn seeds(count: u64) -> impl Iterator<Item = Rng> {
    (0..count).map(Rng::with_seed)
}

fn surge() -> Options {
    Options { surge: Some(true), ..Options::default() }
}

#[test]
fn two_drains_never_take_the_last_replicas_together() {
    for places in [&[0, 1][..], &[0, 0, 1], &[0, 1, 2]] {
        let scenario = Scenario::of(5, vec![App::deployment("web", places)], Options::default());
        let mut runs: Vec<_> = places.iter().map(|node| vec![node_name(*node)]).collect();
        runs.dedup();
        for rng in seeds(60) {
            assert_eq!(drain(&scenario, &runs, rng, |_| {}).unwrap().fewest[0].min(1), 1);
        }
    }
}

#[test]
fn the_record_of_a_drain_that_was_killed_only_delays_the_next() {
    let scenario = Scenario::of(3, vec![App::deployment("web", &[0, 1])], Options::default());
    let web = Awaited {
        kind: "Deployment".into(),
        namespace: "shop".into(),
        name: "web".into(),
        ready: 2,
        goal: 2,
    };
    let record =
        NodeRecord { awaited: vec![web], ..NodeRecord::new(Cordon::Ours, "killed".into()) };
    let leave_record =
        |cluster: &mut FakeCluster| drop(cluster.records.insert(node_name(1), record.clone()));
    assert_eq!(
        drain(&scenario, &[vec![node_name(0)]], Rng::with_seed(0), leave_record).unwrap().fewest,
        [1]
    );
}

#[test]
fn the_last_ready_replica_stays_while_the_others_start() {
    let web = App { pods: vec![(0, true), (1, false), (1, false)], ..App::deployment("web", &[]) };
    for rng in seeds(20) {
        let scenario = Scenario::of(2, vec![web.clone()], Options::default());
        assert_eq!(drain(&scenario, &[vec![node_name(0)]], rng, |_| {}).unwrap().fewest, [1]);
    }
}

#[test]
fn a_scale_down_in_mid_run_leads_to_a_surge() {
    for (seed, rng) in seeds(40).enumerate() {
        let options = if seed % 2 == 0 { surge() } else { Options::default() };
        let scenario = Scenario::of(2, vec![App::deployment("web", &[0, 0])], options);
        let scale_down = |cluster: &mut FakeCluster| {
            if cluster.ready(0) == 1 {
                cluster.replicas[0] = 1;
            }
        };
        let drained = drain(&scenario, &[vec![node_name(0)]], rng, scale_down).unwrap();
        assert_eq!(drained.fewest, [1]);
        assert!(drained.events.iter().any(|it| matches!(it, Event::Surging(_))));
    }
}

#[test]
fn with_no_flag_no_pod_stops_while_its_service_has_it_and_the_dry_run_has_the_order() {
    for places in [&[0][..], &[0, 0], &[0, 1]] {
        let web = App { has_service: true, ..App::deployment("web", places) };
        let dns = App { is_critical: true, has_service: true, ..App::deployment("a-dns", &[0, 1]) };
        let scenario = Scenario::of(2, vec![web, dns], Options::default());
        for rng in seeds(30) {
            let Drained { cluster, events, foretold, .. } =
                drain(&scenario, &[vec![node_name(0)]], rng, |_| {}).unwrap();
            assert!(cluster.cut_off.is_empty(), "{events:?}");
            // A lost reply leaves a withdrawal untold, or lets the next replica go first.
            let order = |events: &[Event]| -> Vec<String> {
                let sure = events
                    .iter()
                    .filter(|event| !matches!(event, Event::Removed(_) | Event::Withdrawing(_)));
                sure.map(|event| format!("{event:?}").replace("web-1", "web-0")).collect()
            };
            assert_eq!(order(&events), order(&foretold));
        }
    }
}

#[test]
fn nodes_that_join_a_running_drain_share_its_pdbs_and_spare_replicas() {
    for (kind, pdb, fewest) in [
        (scenario::AppKind::Deployment, Some(0), 3),
        (scenario::AppKind::ParallelStatefulSet, Some(0), 3),
        (scenario::AppKind::Deployment, None, 1),
    ] {
        let web = App { kind, pdb, has_service: true, ..App::deployment("web", &[0, 1, 2, 3]) };
        let mut scenario = Scenario::of(6, vec![web], Options::default());
        scenario.pdbs = vec![scenario::PdbSpec::MaxUnavailable(1)];
        let snapshot = sample::cluster(scenario.objects());
        let nodes = [0, 1, 2, 3].map(node_name);
        let planner = Planner::new(&snapshot, &scenario.options, &nodes);
        let plans =
            Vec::from_iter(nodes.chunks(1).map(|node| planner.plan(node, &DryRuns::default())));
        for rng in seeds(40) {
            let start = Instant::now();
            let first = Paused::new("run".into(), Nodes::shared(&scenario.options));
            let runs = vec![first.resume(&planner, &plans[0], start)];
            let mut network = Network::new(FakeCluster::new(&scenario, &snapshot), runs, rng);
            network.joins = plans[1..].iter().map(|plan| (&planner, plan)).collect();
            let closings =
                network.run(start, |cluster| assert!(cluster.ready(0) >= fewest, "{kind:?}"));
            let closed = closings.iter().flat_map(|closing| &closing.nodes);
            let cleanups = Vec::from_iter(closed.map(|node| node.cleanup));
            assert_eq!(cleanups, [NodeCleanup::Drained; 4], "{kind:?} {:?}", network.events);
            assert_eq!(network.cluster.ready(0), 4);
        }
    }
}
