mod around_the_command;
mod fake_cluster;
mod team;

use std::time::Duration;

use fake_cluster::{FakeCluster, node, pod};

use super::{Input, Outcome, Stage};
use crate::cluster::{ApiError, WatchEvent};
use crate::drain::snapshot::gather::Targets;
use crate::roll::command::NodeCommand;
use crate::roll::objects::{Lifecycle, Node, PodState};
use crate::roll::options::{MaxUnavailable, OnBlocked, Options, Wait};
use crate::roll::pool::Pool;
use crate::roll::record::Phase;

const MINUTE: Duration = Duration::from_secs(60);

pub fn options(wait: Wait, width: usize) -> Options {
    let targets = Targets::Selected("pool=web".parse().unwrap());
    Options {
        drain: crate::drain::options::Options { targets, ..Default::default() },
        command: NodeCommand::new(vec!["true".into()]),
        max_unavailable: MaxUnavailable::Nodes(width.try_into().unwrap()),
        wait,
        wait_timeout: 30 * MINUTE,
        soak: Duration::ZERO,
        by: None,
        on_blocked: OnBlocked::Stop,
        check: None,
        until: None,
        resumes_any: false,
    }
}

fn pair() -> FakeCluster {
    FakeCluster::new([node("a"), node("b")], 0)
}

fn finish(cluster: &mut FakeCluster, options: &Options) -> Outcome {
    cluster.run(options, |_, _| true).unwrap()
}

fn summary(outcome: &Outcome) -> (Vec<Stage>, Vec<&'static str>) {
    let stages = outcome.nodes.iter().map(|it| it.stage).collect();
    (stages, outcome.findings.iter().map(|it| it.id.name).collect())
}

fn stopped_by(id: &'static str) -> (Vec<Stage>, Vec<&'static str>) {
    (vec![Stage::Failed, Stage::Pending], vec![id])
}

#[test]
fn killed_at_any_point_it_keeps_its_order_and_width_and_does_no_node_twice() {
    let mut kills = 0;
    for seed in 0..600 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (size, width) = (random.usize(4..10), random.usize(1..4));
        let nodes = (0..size).map(|number| {
            let mut node =
                Node { is_control_plane: random.u8(..6) == 0, ..node(&format!("n{number}")) };
            node.labels.insert("zone", random.choice(["x", "y"]).unwrap());
            node
        });
        let mut cluster = FakeCluster::new(Vec::from_iter(nodes), seed);
        let before = cluster.nodes.clone();
        cluster.latency = random.u32(1..6);
        let wait = [Wait::Ready, Wait::Reboot, Wait::Replacement][seed as usize % 3];
        if wait != Wait::Replacement && seed % 2 == 0 {
            cluster.silent_reboot = Some(Duration::from_secs(random.u64(5..45)));
        }
        let options = Options { by: Some("zone".into()), ..options(wait, width) };

        let mut finished = Vec::new();
        let outcome = loop {
            let ending = cluster.run(&options, |cluster, _| {
                let is_out = |it: &&Node| it.is_cordoned;
                let out = Vec::from_iter(cluster.nodes.values().filter(is_out));
                assert!(out.len() < 2 || !out.iter().any(|it| it.is_control_plane), "seed {seed}");
                random.u8(..if cluster.silent_reboot.is_some() { 120 } else { 40 }) > 0
            });
            match ending {
                Some(outcome) => break outcome,
                None => kills += 1,
            }
            let is_finished = |it: &&Node| matches!(it.phase(), Some(Phase::Waiting | Phase::Done));
            let names = cluster.nodes.values().filter(is_finished).map(|it| it.name.clone());
            finished.extend(names.map(|name| (cluster.commands_on(&name), name)));
        };

        assert_eq!(summary(&outcome), (vec![Stage::Done; size], vec![]), "seed {seed}");
        assert!(cluster.most_unavailable <= width, "seed {seed}");
        assert!(cluster.nodes.values().all(|it| !it.is_unavailable()), "seed {seed}");
        assert!(
            finished.iter().all(|(runs, name)| cluster.commands_on(name) == *runs),
            "seed {seed}"
        );
        // Only a command whose effect cannot be seen is ever repeated.
        let is_unseen = wait == Wait::Ready && cluster.silent_reboot.is_none();
        let most = if is_unseen { usize::MAX } else { 1 };
        assert!(
            before.keys().all(|it| (1..=most).contains(&cluster.commands_on(it))),
            "seed {seed}"
        );
        let groups = cluster.commands.iter().map(|(name, _)| {
            (!before[name].is_control_plane).then(|| before[name].labels.get("zone"))
        });
        assert!(groups.is_sorted(), "seed {seed}");
    }
    assert!(kills > 1000, "{kills}");
}

#[test]
fn each_failure_stops_the_roll_and_the_same_line_resumes_it() {
    // What the command does, the finding, and how often the first node has had it in the end.
    for (wait, command, id, runs) in [
        (Wait::Ready, (Some(1), false), "command-failed", 2),
        (Wait::Ready, (Some(255), false), "command-failed", 2),
        (Wait::Ready, (None, false), "command-failed", 2),
        (Wait::Reboot, (Some(1), true), "command-failed", 2),
        (Wait::Reboot, (None, true), "command-failed", 1),
        (Wait::Reboot, (Some(255), false), "node-not-back", 2),
        (Wait::Reboot, (Some(0), false), "node-not-back", 2),
        (Wait::Replacement, (Some(0), false), "node-not-back", 2),
    ] {
        let (mut cluster, options) = (pair(), options(wait, 1));
        cluster.command = command;
        assert_eq!(
            summary(&finish(&mut cluster, &options)),
            stopped_by(id),
            "{wait:?} {command:?}"
        );
        assert!(cluster.nodes["a"].is_cordoned);
        let waits = !matches!(command.0, Some(1)) && (wait, command.0) != (Wait::Ready, Some(255));
        assert_eq!(cluster.clock > 30 * MINUTE, waits, "{wait:?} {command:?}");
        cluster.command = (Some(0), true);
        assert!(finish(&mut cluster, &options).is_finished());
        assert_eq!(["a", "b"].map(|it| cluster.commands_on(it)), [runs, 1], "{wait:?} {command:?}");
    }
}

#[test]
fn a_connection_that_the_reboot_cut_is_no_failure() {
    let mut cluster = pair();
    cluster.command = (Some(255), true);
    assert_eq!(
        summary(&finish(&mut cluster, &options(Wait::Reboot, 1))),
        (vec![Stage::Done; 2], vec![])
    );
}

#[test]
fn a_node_waits_for_the_pods_that_were_ready_on_it_and_for_no_other() {
    for (lifecycle, before, awaited) in [
        (Lifecycle::Stays, PodState::Ready, true),
        (Lifecycle::Stays, PodState::Failing("CrashLoopBackOff"), false),
        (Lifecycle::ReplacedAtOnce, PodState::Ready, true),
        (Lifecycle::RunsOnce, PodState::Ready, false),
    ] {
        let mut cluster = pair();
        cluster.pods = vec![pod("agent-1", "a", lifecycle)];
        cluster.pods[0].state = before;
        let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, _| {
            if cluster.nodes["a"].is_cordoned || cluster.clock > 5 * MINUTE {
                let is_back = cluster.clock > 5 * MINUTE;
                cluster.pods[0].state = if is_back { PodState::Ready } else { PodState::Starting };
            }
            true
        });
        assert!(outcome.unwrap().is_finished());
        assert_eq!(cluster.commands[1].1 > 5 * MINUTE, awaited, "{lifecycle:?} {before:?}");
    }
}

#[test]
fn a_soak_tells_harm_from_what_is_routine() {
    type Change = fn(&mut FakeCluster);
    let cases: [(&str, Change, bool); 6] = [
        ("the node", |it| it.nodes.get_mut("a").unwrap().is_ready = false, true),
        ("a ready pod", |it| it.pods[0].state = PodState::Starting, true),
        (
            "a replacement",
            |it| (it.pods[0].uid, it.pods[0].state) = ("2".into(), PodState::Starting),
            true,
        ),
        ("a scale-down", |it| it.pods[0].state = PodState::Ending, false),
        ("a Job", |it| it.pods[1].state = PodState::Failing("CrashLoopBackOff"), false),
        ("a pod that failed before", |it| it.pods[3].state = PodState::Starting, false),
    ];
    for (what, change, is_harm) in cases {
        let mut cluster = pair();
        cluster.pods = vec![
            pod("web-1", "elsewhere", Lifecycle::ReplacedAtOnce),
            pod("job-1", "elsewhere", Lifecycle::RunsOnce),
            pod("flaky-1", "elsewhere", Lifecycle::ReplacedAtOnce),
            pod("flaky-2", "elsewhere", Lifecycle::ReplacedAtOnce),
        ];
        cluster.pods[2].state = PodState::Failing("CrashLoopBackOff");
        let options = Options { soak: 10 * MINUTE, ..options(Wait::Ready, 1) };
        let outcome = cluster.run(&options, |cluster, _| {
            (cluster.clock == 9 * MINUTE).then(|| change(cluster));
            true
        });
        let expected =
            if is_harm { stopped_by("soak-failed") } else { (vec![Stage::Done; 2], vec![]) };
        assert_eq!(summary(&outcome.unwrap()), expected, "{what}");
        assert_eq!(cluster.nodes["a"].is_cordoned, is_harm, "{what}");
    }
}

#[test]
fn time_in_which_the_cluster_was_not_seen_is_no_soak() {
    let mut cluster = pair();
    let options = Options { soak: 10 * MINUTE, ..options(Wait::Ready, 1) };
    cluster.run(&options, |cluster, inputs| {
        let is_away = (5 * MINUTE..20 * MINUTE).contains(&cluster.clock);
        inputs.extend(is_away.then(|| Input::Pods(WatchEvent::Stale(ApiError::TimedOut(MINUTE)))));
        true
    });
    assert!(cluster.commands[1].1 >= 30 * MINUTE);
}

#[test]
fn a_node_that_is_down_takes_a_slot() {
    let mut cluster = FakeCluster::new(["a", "b", "c"].map(node), 0);
    let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, _| {
        let a = cluster.nodes.get_mut("a").unwrap();
        a.is_ready = a.phase() != Some(Phase::Done);
        true
    });
    let stages = vec![Stage::Done, Stage::Pending, Stage::Pending];
    assert_eq!(summary(&outcome.unwrap()), (stages, vec!["max-unavailable-reached"]));
}

#[test]
fn of_two_runs_at_once_the_older_stops_before_its_next_command() {
    let mut cluster = pair();
    let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, _| {
        let a = cluster.nodes.get_mut("a").unwrap();
        if let (true, Ok(Some(record))) = (a.is_cordoned, &mut a.record) {
            record.run = "newer".into();
        }
        true
    });
    assert_eq!(
        (summary(&outcome.unwrap()), cluster.commands),
        (stopped_by("roll-stopped"), vec![])
    );
}

#[test]
fn the_pool_is_fixed_once_every_node_has_its_record() {
    let options = options(Wait::Ready, 1);
    let first = Pool::of(vec![node("a")], &options).unwrap();
    for (phase, is_selected, expected) in [
        (Phase::Selected, true, vec!["a", "b"]),
        (Phase::Pending, true, vec!["a"]),
        // The command may change the labels.
        (Phase::Done, false, vec!["a"]),
    ] {
        let mut a = node("a");
        a.record = Ok(Some(crate::roll::record::RollRecord { phase, ..first.record.clone() }));
        a.labels.insert("pool", if is_selected { "web" } else { "new" });
        let pool = Pool::of(vec![a, node("b")], &options).unwrap();
        assert_eq!(Vec::from_iter(pool.nodes.iter().map(|it| it.name.as_str())), expected);
    }
}

#[test]
fn a_reboot_that_comes_after_the_timeout_is_not_repeated() {
    let (mut cluster, options) = (pair(), options(Wait::Reboot, 1));
    cluster.command = (Some(0), false);
    assert_eq!(summary(&finish(&mut cluster, &options)), stopped_by("node-not-back"));
    (cluster.command, cluster.nodes.get_mut("a").unwrap().boot_id) = ((Some(0), true), "1".into());
    assert!(finish(&mut cluster, &options).is_finished());
    assert_eq!(cluster.commands_on("a"), 1);
}

#[test]
fn a_resumed_soak_excuses_what_failed_before_but_no_other_pod_of_a_daemon_set() {
    for (fails_too, expected) in
        [(false, (vec![Stage::Done; 2], vec![])), (true, stopped_by("soak-failed"))]
    {
        let mut cluster = pair();
        cluster.pods =
            ["x", "a"].map(|it| pod(&format!("agent-{it}"), it, Lifecycle::Stays)).into();
        cluster.pods[0].state = PodState::Failing("ImagePullBackOff");
        let options = Options { soak: 10 * MINUTE, ..options(Wait::Ready, 1) };
        assert!(cluster.run(&options, |cluster, _| cluster.clock < 5 * MINUTE).is_none());
        let outcome = cluster.run(&options, |cluster, _| {
            if fails_too && cluster.clock == 9 * MINUTE {
                cluster.pods[1].state = PodState::Starting;
            }
            true
        });
        assert_eq!(summary(&outcome.unwrap()), expected);
    }
}

#[test]
fn a_replacement_roll_can_go_on_without_a_node_that_someone_deleted() {
    let (mut cluster, mut options) = (pair(), options(Wait::Replacement, 1));
    assert!(cluster.run(&options, |_, _| false).is_none());
    cluster.nodes.remove("b");
    assert_eq!(summary(&finish(&mut cluster, &options)), stopped_by("node-not-back"));
    let allowance = crate::report::Allowance { id: crate::roll::ids::NODE_NOT_BACK, object: None };
    options.drain.policy.allow.push(allowance);
    assert_eq!(summary(&finish(&mut cluster, &options)), (vec![Stage::Done], vec![]));
}
