//! The check and the executor together, on a fake cluster. For a long run:
//!
//! `SAFEOPS_POLICY_SEEDS=50000 cargo test --lib execute::tests`

mod fake_cluster;
mod network;
mod scenario;

use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use tokio::time::Instant;

use super::executor::{Closing, Executor, NodeCleanup, Run};
use super::nodes::Nodes;
use crate::drain::events::Event;
use crate::drain::options::Options;
use crate::drain::plan::{Plan, Planner};
use crate::drain::snapshot::record::{Awaited, Cordon, NodeRecord};
use crate::drain::snapshot::{DryRuns, Interner, Pod, Retries};
use crate::drain::{checks, ids, sample, view};
use crate::k8s::{Str, decode};
use crate::report::Severity;
use fake_cluster::{FakeCluster, FakePod};
use network::{Network, time_at};
use scenario::{App, AppKind, PdbSpec, Scenario, node_name};

/// How many random clusters pass their check and are drained, in all.
const DRAINS: u64 = 2000;
const THREADS: u64 = 4;

/// What became of a scenario whose drains have finished.
struct Drained {
    cluster: FakeCluster,
    events: Vec<Event>,
    /// What the first run's `--dry-run` would have printed.
    dry_run_events: Vec<Event>,
    /// The fewest ready pods that each app had.
    fewest: Vec<usize>,
}

fn passes_check<'a>(planner: &Planner<'a>, plan: &Plan<'a>) -> bool {
    let findings = checks::run(planner, plan, &DryRuns::default()).findings;
    findings.iter().all(|finding| {
        // No dump can show what admission does, and the fake cluster has none.
        finding.id == ids::DRAIN_UNCHECKED
            || matches!(finding.severity, Severity::Warning | Severity::Info)
    })
}

/// Runs one drain for each list of nodes, all at once. `interfere` may change the cluster at any time.
///
/// Returns `None` if a check does not pass. Panics unless the drains finish and every PDB holds, and
/// unless a drain that runs alone keeps as many pods ready as its plan says.
fn drain(
    scenario: &Scenario,
    runs: &[Vec<Str>],
    mut rng: Rng,
    mut interfere: impl FnMut(&mut FakeCluster),
) -> Option<Drained> {
    let snapshot = sample::cluster(scenario.objects());
    let start = Instant::now();
    let all_nodes = runs.concat();
    let planner = Planner::new(&snapshot, &scenario.options, &all_nodes);
    let plans: Vec<_> = runs.iter().map(|nodes| planner.plan(nodes, &DryRuns::default())).collect();
    if !plans.iter().all(|plan| passes_check(&planner, plan)) {
        return None;
    }
    let executors = plans
        .iter()
        .map(|plan| Executor::new(rng.u64(..).to_string().into(), &planner, plan, time_at(start)))
        .collect();
    let mut cluster = FakeCluster::new(scenario, &snapshot);
    interfere(&mut cluster);
    let pdb_floors: Vec<_> =
        cluster.pdb_counts().iter().map(|counts| counts.ready.min(counts.required)).collect();
    let mut fewest = vec![usize::MAX; scenario.apps.len()];
    let mut network = Network::new(cluster, executors, rng);
    let closings = network.run(start, |cluster| {
        for (app, fewest) in fewest.iter_mut().enumerate() {
            *fewest = cluster.ready(app).min(*fewest);
        }
        for (counts, floor) in cluster.pdb_counts().iter().zip(&pdb_floors) {
            assert!(counts.ready >= *floor, "a PDB is broken: {scenario:#?}");
        }
        interfere(cluster);
    });

    let Network { cluster, events, .. } = network;
    for closing in closings {
        let is_drained = closing.nodes.iter().all(|node| node.cleanup == NodeCleanup::Drained);
        let messages: Vec<_> =
            closing.findings.iter().map(|finding| (&finding.object, &finding.message)).collect();
        assert!(is_drained && messages.is_empty(), "{messages:?} after {events:?} in {scenario:?}");
    }
    assert!(cluster.all_pods().all(|pod| !all_nodes.contains(&pod.node)));
    if runs.len() == 1 && !scenario.has_rival {
        for workload in &plans[0].workloads {
            let name = &workload.workload_ref.name;
            let Some(app) = scenario.apps.iter().position(|app| app.name == *name) else {
                continue;
            };
            assert!(
                fewest[app] >= workload.fewest_ready,
                "app{app} had {} of {} after {events:?} in {scenario:?}",
                fewest[app],
                workload.fewest_ready
            );
        }
    }
    let dry_run_events = view::plan::events(&plans[0], &scenario.options);
    Some(Drained { cluster, events, dry_run_events, fewest })
}

/// Drains the scenario's targets, however that ends. `prepare` changes the cluster after the check.
fn drain_to_any_end(
    scenario: &Scenario,
    rng: Rng,
    prepare: impl FnOnce(&mut FakeCluster),
) -> (Closing, FakeCluster) {
    let snapshot = sample::cluster(scenario.objects());
    let planner = Planner::new(&snapshot, &scenario.options, &scenario.targets);
    let plan = planner.plan(&scenario.targets, &DryRuns::default());
    let start = Instant::now();
    let executor = Executor::new("run".into(), &planner, &plan, time_at(start));
    let mut cluster = FakeCluster::new(scenario, &snapshot);
    prepare(&mut cluster);
    let mut network = Network::new(cluster, vec![executor], rng);
    let closing = network.run(start, |_| {}).remove(0);
    (closing, network.cluster)
}

/// Drains the random scenario of this seed, and returns whether it passed its check.
fn drain_random_scenario(seed: u64) -> bool {
    let mut rng = Rng::with_seed(seed);
    let mut scenario = Scenario::random(&mut rng);
    // A rival's replacements must not take the room that the plan counts on.
    if seed.is_multiple_of(3) && !scenario.apps.iter().any(|app| app.one_per_node) {
        scenario.capacities.fill(30);
        scenario.has_rival = true;
    }
    drain(&scenario, std::slice::from_ref(&scenario.targets), rng, |_| {}).is_some()
}

/// Tries the seeds until `drains` of them have passed their check. Returns those whose drain panicked.
fn failing_seeds(mut seeds: impl Iterator<Item = u64>, drains: u64) -> Vec<u64> {
    let mut failed = Vec::new();
    let mut drained = 0;
    while drained < drains {
        let seed = seeds.next().expect("too few plans pass");
        match std::panic::catch_unwind(|| drain_random_scenario(seed)) {
            Ok(false) => continue,
            Ok(true) => {}
            Err(_) => failed.push(seed),
        }
        drained += 1;
    }
    failed
}

#[test]
fn a_plan_that_passes_its_check_finishes_breaks_no_pdb_and_keeps_the_pods_that_it_says() {
    let drains =
        std::env::var("SAFEOPS_POLICY_SEEDS").map_or(DRAINS, |count| count.parse().unwrap());
    let failed: Vec<u64> = std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for first_seed in 0..THREADS {
            let seeds = (first_seed..drains * 10).step_by(THREADS as usize);
            threads.push(scope.spawn(move || failing_seeds(seeds, drains / THREADS)));
        }
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

fn seeds(count: u64) -> impl Iterator<Item = Rng> {
    (0..count).map(Rng::with_seed)
}

fn surge() -> Options {
    Options { surge: Some(true), ..Options::default() }
}

#[test]
fn two_drains_never_take_the_last_replicas_together() {
    for pod_nodes in [&[0, 1][..], &[0, 0, 1], &[0, 1, 2]] {
        let scenario =
            Scenario::new(5, vec![App::deployment("web", pod_nodes)], Options::default());
        let mut runs: Vec<_> = pod_nodes.iter().map(|node| vec![node_name(*node)]).collect();
        runs.dedup();
        for rng in seeds(60) {
            assert_eq!(drain(&scenario, &runs, rng, |_| {}).unwrap().fewest[0].min(1), 1);
        }
    }
}

#[test]
fn the_record_of_a_drain_that_was_killed_only_delays_the_next() {
    let scenario = Scenario::new(3, vec![App::deployment("web", &[0, 1])], Options::default());
    let web = Awaited {
        kind: "Deployment".into(),
        namespace: "shop".into(),
        name: "web".into(),
        ready: 2,
        goal: 2,
    };
    let record =
        NodeRecord { awaited: vec![web], ..NodeRecord::new(Cordon::Ours, "killed".into()) };
    let leave_record = |cluster: &mut FakeCluster| {
        cluster.records.insert(node_name(1), record.clone());
    };
    assert_eq!(
        drain(&scenario, &[vec![node_name(0)]], Rng::with_seed(0), leave_record).unwrap().fewest,
        [1]
    );
}

#[test]
fn the_last_ready_replica_stays_while_the_others_start() {
    let web = App { pods: vec![(0, true), (1, false), (1, false)], ..App::deployment("web", &[]) };
    for rng in seeds(20) {
        let scenario = Scenario::new(2, vec![web.clone()], Options::default());
        assert_eq!(drain(&scenario, &[vec![node_name(0)]], rng, |_| {}).unwrap().fewest, [1]);
    }
}

#[test]
fn a_scale_down_in_mid_run_leads_to_a_surge() {
    for (seed, rng) in seeds(40).enumerate() {
        let options = if seed % 2 == 0 { surge() } else { Options::default() };
        let scenario = Scenario::new(2, vec![App::deployment("web", &[0, 0])], options);
        let scale_down = |cluster: &mut FakeCluster| {
            if cluster.ready(0) == 1 {
                cluster.replicas[0] = 1;
            }
        };
        let drained = drain(&scenario, &[vec![node_name(0)]], rng, scale_down).unwrap();
        assert_eq!(drained.fewest, [1]);
        assert!(drained.events.iter().any(|event| matches!(event, Event::Surging(_))));
    }
}

#[test]
fn with_no_flag_no_pod_stops_while_its_service_has_it_and_the_dry_run_has_the_order() {
    for pod_nodes in [&[0][..], &[0, 0], &[0, 1]] {
        let web = App { has_service: true, ..App::deployment("web", pod_nodes) };
        let dns = App { is_critical: true, has_service: true, ..App::deployment("a-dns", &[0, 1]) };
        let scenario = Scenario::new(2, vec![web, dns], Options::default());
        for rng in seeds(30) {
            let Drained { cluster, events, dry_run_events, .. } =
                drain(&scenario, &[vec![node_name(0)]], rng, |_| {}).unwrap();
            assert!(cluster.stopped_while_serving.is_empty(), "{events:?}");
            // A lost reply leaves a withdrawal untold, or lets the next replica go first.
            let order = |events: &[Event]| -> Vec<String> {
                let reliable = events
                    .iter()
                    .filter(|event| !matches!(event, Event::Removed(_) | Event::Withdrawing(_)));
                reliable.map(|event| format!("{event:?}").replace("web-1", "web-0")).collect()
            };
            assert_eq!(order(&events), order(&dry_run_events));
        }
    }
}

#[test]
fn nodes_that_join_a_running_drain_share_its_pdbs_and_spare_replicas() {
    for (kind, pdb, fewest) in [
        (AppKind::Deployment, Some(0), 3),
        (AppKind::ParallelStatefulSet, Some(0), 3),
        (AppKind::Deployment, None, 1),
    ] {
        let web = App { kind, pdb, has_service: true, ..App::deployment("web", &[0, 1, 2, 3]) };
        let mut scenario = Scenario::new(6, vec![web], Options::default());
        scenario.pdbs = vec![PdbSpec::MaxUnavailable(1)];
        let snapshot = sample::cluster(scenario.objects());
        let nodes = [0, 1, 2, 3].map(node_name);
        let planner = Planner::new(&snapshot, &scenario.options, &nodes);
        let plans: Vec<_> =
            nodes.chunks(1).map(|node| planner.plan(node, &DryRuns::default())).collect();
        for rng in seeds(40) {
            let start = Instant::now();
            let run = Run::new("run".into(), Nodes::shared(&scenario.options));
            let executors = vec![Executor::resume(run, &planner, &plans[0], time_at(start))];
            let mut network = Network::new(FakeCluster::new(&scenario, &snapshot), executors, rng);
            network.joins = plans[1..].iter().map(|plan| (&planner, plan)).collect();
            let closings =
                network.run(start, |cluster| assert!(cluster.ready(0) >= fewest, "{kind:?}"));
            let closed = closings.iter().flat_map(|closing| &closing.nodes);
            let cleanups: Vec<_> = closed.map(|node| node.cleanup).collect();
            assert_eq!(cleanups, [NodeCleanup::Drained; 4], "{kind:?} {:?}", network.events);
            assert_eq!(network.cluster.ready(0), 4);
        }
    }
}

/// A running pod of the Job `report` on the first node.
fn job_pod(name: &str) -> Pod {
    let owner =
        json!({"apiVersion": "batch/v1", "kind": "Job", "name": "report", "controller": true});
    let pod = sample::pod(name, &node_name(0), json!({"restartPolicy": "Never"}));
    let pod = sample::with(pod, json!({"metadata": {"uid": name, "ownerReferences": [owner]}}));
    Interner::default().pod(decode(pod.to_string().as_bytes()).unwrap())
}

#[test]
fn a_job_that_is_newer_than_the_check_loses_as_many_pods_as_it_has_retries_left() {
    // The fake cluster needs an app for each pod, and leaves the pods of this kind of app alone.
    let bare_pods = App { kind: AppKind::BarePods, ..App::deployment("other", &[1]) };
    let options = Options { ready_timeout: Duration::from_secs(60), ..Options::default() };
    let scenario = Scenario::new(2, vec![bare_pods], options);
    for (backoff_limit, failed, pods, expected_awaited) in
        [(6, 0, 1, 0), (1, 0, 1, 0), (0, 0, 1, 1), (2, 2, 1, 1), (2, 0, 3, 1)]
    {
        let job = json!({"spec": {"backoffLimit": backoff_limit}, "status": {"failed": failed}});
        let retries = Retries::of(&decode(job.to_string().as_bytes()).unwrap());
        for rng in seeds(10) {
            let (closing, _) = drain_to_any_end(&scenario, rng, |cluster| {
                cluster.jobs.insert("report".into(), retries.clone());
                for index in 0..pods {
                    let pod = job_pod(&format!("report-{index}"));
                    cluster.pods.insert(pod.uid.clone(), FakePod { app: 0, pod });
                }
            });
            let node = &closing.nodes[0];
            assert_eq!(node.remaining.len(), expected_awaited, "{pods} pods of {job}");
            assert_eq!(node.moved.len(), pods - expected_awaited, "{pods} pods of {job}");
            assert_eq!(node.cleanup == NodeCleanup::Drained, expected_awaited == 0);
        }
    }
}

#[test]
fn settling_that_the_timeout_cuts_in_mid_run_is_noted_once() {
    let mut noted_runs = 0;
    // The check finds time for all four pods to settle in turn, but not if anything else takes time.
    let web = App { has_service: true, pdb: Some(0), ..App::deployment("web", &[0, 0, 0, 0, 1]) };
    let options = Options { timeout: Some(Duration::from_secs(24)), ..Options::default() };
    let mut scenario = Scenario::new(2, vec![web], options);
    scenario.pdbs = vec![PdbSpec::MaxUnavailable(1)];
    for rng in seeds(20) {
        let (closing, cluster) = drain_to_any_end(&scenario, rng, |_| {});
        let notes = closing
            .findings
            .iter()
            .filter(|finding| finding.id == ids::traffic::NO_TIME_TO_SETTLE)
            .count();
        if !cluster.stopped_while_serving.is_empty() {
            assert_eq!(notes, 1);
            noted_runs += 1;
        }
    }
    assert!(noted_runs > 0);

    scenario.options.timeout = Some(Duration::from_secs(600));
    let (closing, cluster) = drain_to_any_end(&scenario, Rng::with_seed(0), |_| {});
    assert!(closing.findings.is_empty() && cluster.stopped_while_serving.is_empty());
}
