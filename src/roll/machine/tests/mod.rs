//! The state machine against a fake cluster: failures, kills and soaks, and what all its tests share.

mod around_the_command;
mod fake_cluster;
mod team;

use std::time::Duration;

pub(crate) use fake_cluster::node;
use fake_cluster::{FakeCluster, FakeCommand, pod};

use super::{Input, NodeState, Outcome};
use crate::cluster::{ApiError, WatchEvent};
use crate::drain::Targets;
use crate::k8s::ObjectRef;
use crate::report::{Finding, Severity};
use crate::roll::command::NodeCommand;
use crate::roll::objects::{Lifecycle, Node, PodState};
use crate::roll::options::{MaxUnavailable, OnBlocked, Options, Wait};
use crate::roll::pool::Pool;
use crate::roll::record::{Phase, RollRecord};

const MINUTE: Duration = Duration::from_secs(60);

/// The options of a roll of the pool `web` with a command that the roll knows nothing of.
pub(crate) fn options(wait: Wait, width: usize) -> Options {
    let targets = Targets::Selected("pool=web".parse().unwrap());
    Options {
        drain: crate::drain::Options { targets, ..Default::default() },
        command: NodeCommand::new(vec!["patch-node".into()]),
        max_unavailable: MaxUnavailable::Nodes(width.try_into().unwrap()),
        wait,
        wait_timeout: 30 * MINUTE,
        soak: Duration::ZERO,
        group_label: None,
        reboot_delay: Duration::ZERO,
        on_blocked: OnBlocked::Stop,
        check: None,
        until: None,
        resumes_any: false,
    }
}

fn two_nodes() -> FakeCluster {
    FakeCluster::new([node("a"), node("b")], 0)
}

fn run_to_end(cluster: &mut FakeCluster, options: &Options) -> Outcome {
    cluster.run(options, |_, _| true).unwrap()
}

fn states_and_findings(outcome: &Outcome) -> (Vec<NodeState>, Vec<&'static str>) {
    let states = outcome.nodes.iter().map(|node| node.state).collect();
    (states, outcome.findings.iter().map(|finding| finding.id.name).collect())
}

/// The ending in which the first of two nodes has failed with this finding.
fn stopped_by(id: &'static str) -> (Vec<NodeState>, Vec<&'static str>) {
    (vec![NodeState::Failed, NodeState::Pending], vec![id])
}

#[test]
fn killed_at_any_point_it_keeps_its_order_and_width_and_does_no_node_twice() {
    let mut kills = 0;
    for seed in 0..600 {
        let mut random = fastrand::Rng::with_seed(seed);
        let size = random.usize(4..10);
        let width = random.usize(1..4);
        let nodes = (0..size).map(|number| {
            let mut node =
                Node { is_control_plane: random.u8(..6) == 0, ..node(&format!("n{number}")) };
            node.labels.insert("zone", random.choice(["x", "y"]).unwrap());
            node
        });
        let mut cluster = FakeCluster::new(nodes, seed);
        let before = cluster.nodes.clone();
        cluster.latency = random.u32(1..6);
        let wait = [Wait::Ready, Wait::Reboot, Wait::Replacement][seed as usize % 3];
        if wait != Wait::Replacement && seed % 2 == 0 {
            cluster.silent_reboot = Some(Duration::from_secs(random.u64(5..45)));
        }
        let options = Options { group_label: Some("zone".into()), ..options(wait, width) };

        let mut finished = Vec::new();
        let outcome = loop {
            let ending = cluster.run(&options, |cluster, _| {
                let out: Vec<_> = cluster.nodes.values().filter(|node| node.is_cordoned).collect();
                assert!(
                    out.len() < 2 || !out.iter().any(|node| node.is_control_plane),
                    "seed {seed}"
                );
                random.u8(..if cluster.silent_reboot.is_some() { 120 } else { 40 }) > 0
            });
            match ending {
                Some(outcome) => break outcome,
                None => kills += 1,
            }
            let is_finished =
                |node: &&Node| matches!(node.phase(), Some(Phase::Waiting | Phase::Done));
            let names = cluster.nodes.values().filter(is_finished).map(|node| node.name.clone());
            finished.extend(names.map(|name| (cluster.commands_on(&name), name)));
        };

        assert_eq!(
            states_and_findings(&outcome),
            (vec![NodeState::Done; size], vec![]),
            "seed {seed}"
        );
        assert!(cluster.most_unavailable <= width, "seed {seed}");
        assert!(cluster.nodes.values().all(|node| !node.is_unavailable()), "seed {seed}");
        assert!(
            finished.iter().all(|(runs, name)| cluster.commands_on(name) == *runs),
            "seed {seed}"
        );
        // Only a command whose effect cannot be seen is ever repeated.
        let is_unseen = wait == Wait::Ready && cluster.silent_reboot.is_none();
        let most = if is_unseen { usize::MAX } else { 1 };
        assert!(
            before.keys().all(|name| (1..=most).contains(&cluster.commands_on(name))),
            "seed {seed}"
        );
        let groups = cluster.commands.iter().map(|command| {
            let node = &before[&command.node];
            if node.is_control_plane { None } else { Some(node.labels.get("zone")) }
        });
        assert!(groups.is_sorted(), "seed {seed}");
    }
    assert!(kills > 1000, "{kills}");
}

#[test]
fn each_failure_stops_the_roll_and_the_same_line_resumes_it() {
    // What the command does, the finding, and how often the first node has had it in the end.
    for (wait, command, id, runs) in [
        (Wait::Ready, FakeCommand::without_effect(Some(1)), "command-failed", 2),
        (Wait::Ready, FakeCommand::without_effect(Some(255)), "command-failed", 2),
        (Wait::Ready, FakeCommand::without_effect(None), "command-failed", 2),
        (Wait::Reboot, FakeCommand::with_effect(Some(1)), "command-failed", 2),
        (Wait::Reboot, FakeCommand::with_effect(None), "command-failed", 1),
        (Wait::Reboot, FakeCommand::without_effect(Some(255)), "node-not-back", 2),
        (Wait::Reboot, FakeCommand::without_effect(Some(0)), "node-not-back", 2),
        (Wait::Replacement, FakeCommand::without_effect(Some(0)), "node-not-back", 2),
    ] {
        let mut cluster = two_nodes();
        let options = options(wait, 1);
        cluster.command = command;
        assert_eq!(
            states_and_findings(&run_to_end(&mut cluster, &options)),
            stopped_by(id),
            "{wait:?} {command:?}"
        );
        assert!(cluster.nodes["a"].is_cordoned);
        let waits = !matches!(command.status, Some(1))
            && (wait, command.status) != (Wait::Ready, Some(255));
        assert_eq!(cluster.clock > 30 * MINUTE, waits, "{wait:?} {command:?}");
        cluster.command = FakeCommand::with_effect(Some(0));
        assert!(run_to_end(&mut cluster, &options).is_finished());
        assert_eq!(
            ["a", "b"].map(|name| cluster.commands_on(name)),
            [runs, 1],
            "{wait:?} {command:?}"
        );
    }
}

#[test]
fn a_connection_that_the_reboot_cut_is_no_failure() {
    let mut cluster = two_nodes();
    cluster.command = FakeCommand::with_effect(Some(255));
    assert_eq!(
        states_and_findings(&run_to_end(&mut cluster, &options(Wait::Reboot, 1))),
        (vec![NodeState::Done; 2], vec![])
    );
}

#[test]
fn a_node_waits_for_the_pods_that_were_ready_on_it_and_for_no_other() {
    for (lifecycle, before, awaited) in [
        (Lifecycle::StaysOnNode, PodState::Ready, true),
        (Lifecycle::StaysOnNode, PodState::Failing("CrashLoopBackOff"), false),
        (Lifecycle::ReplacedAtOnce, PodState::Ready, true),
        (Lifecycle::RunsOnce, PodState::Ready, false),
    ] {
        let mut cluster = two_nodes();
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
        assert_eq!(cluster.commands[1].time > 5 * MINUTE, awaited, "{lifecycle:?} {before:?}");
    }
}

#[test]
fn a_soak_tells_harm_from_what_is_routine() {
    type Change = fn(&mut FakeCluster);
    let cases: [(&str, Change, bool); 6] = [
        ("the node", |cluster| cluster.nodes.get_mut("a").unwrap().is_ready = false, true),
        ("a ready pod", |cluster| cluster.pods[0].state = PodState::Starting, true),
        (
            "a replacement",
            |cluster| {
                cluster.pods[0].uid = "2".into();
                cluster.pods[0].state = PodState::Starting;
            },
            true,
        ),
        ("a scale-down", |cluster| cluster.pods[0].state = PodState::Ending, false),
        ("a Job", |cluster| cluster.pods[1].state = PodState::Failing("CrashLoopBackOff"), false),
        ("a pod that failed before", |cluster| cluster.pods[3].state = PodState::Starting, false),
    ];
    for (what, change, is_harm) in cases {
        let mut cluster = two_nodes();
        cluster.pods = vec![
            pod("web-1", "elsewhere", Lifecycle::ReplacedAtOnce),
            pod("job-1", "elsewhere", Lifecycle::RunsOnce),
            pod("flaky-1", "elsewhere", Lifecycle::ReplacedAtOnce),
            pod("flaky-2", "elsewhere", Lifecycle::ReplacedAtOnce),
        ];
        cluster.pods[2].state = PodState::Failing("CrashLoopBackOff");
        let options = Options { soak: 10 * MINUTE, ..options(Wait::Ready, 1) };
        let outcome = cluster.run(&options, |cluster, _| {
            if cluster.clock == 9 * MINUTE {
                change(cluster);
            }
            true
        });
        let expected =
            if is_harm { stopped_by("soak-failed") } else { (vec![NodeState::Done; 2], vec![]) };
        assert_eq!(states_and_findings(&outcome.unwrap()), expected, "{what}");
        assert_eq!(cluster.nodes["a"].is_cordoned, is_harm, "{what}");
    }
}

#[test]
fn time_in_which_the_cluster_was_not_seen_is_no_soak() {
    let mut cluster = two_nodes();
    let options = Options { soak: 10 * MINUTE, ..options(Wait::Ready, 1) };
    cluster.run(&options, |cluster, inputs| {
        if (5 * MINUTE..20 * MINUTE).contains(&cluster.clock) {
            inputs.push(Input::Pods(WatchEvent::Stale(ApiError::TimedOut(MINUTE))));
        }
        true
    });
    assert!(cluster.commands[1].time >= 30 * MINUTE);
}

#[test]
fn ctrl_c_ends_a_soak_while_a_watch_is_failing() {
    let mut cluster = two_nodes();
    let options = Options { soak: 10 * MINUTE, ..options(Wait::Ready, 1) };
    let outcome = cluster.run(&options, |cluster, inputs| {
        if cluster.clock >= 5 * MINUTE {
            inputs.push(Input::Pods(WatchEvent::Stale(ApiError::TimedOut(MINUTE))));
        }
        if cluster.clock == 6 * MINUTE {
            inputs.push(Input::Interrupted);
        }
        true
    });
    let states = vec![NodeState::Interrupted, NodeState::Pending];
    assert_eq!(states_and_findings(&outcome.unwrap()), (states, vec![]));
    assert!(cluster.clock < 7 * MINUTE);
}

#[test]
fn a_command_that_ctrl_c_kept_from_starting_is_run_though_the_node_has_rebooted_since() {
    let mut cluster = two_nodes();
    let options = options(Wait::Ready, 1);
    cluster.run(&options, |cluster, inputs| {
        if cluster.nodes["a"].phase() == Some(Phase::Running) {
            inputs.push(Input::Interrupted);
        }
        true
    });
    assert_eq!(cluster.commands_on("a"), 0);
    cluster.nodes.get_mut("a").unwrap().boot_id = "1".into();
    assert!(run_to_end(&mut cluster, &options).is_finished());
    assert_eq!(cluster.commands_on("a"), 1);
}

#[test]
fn a_drains_warning_is_reported_unless_another_node_in_flight_may_have_caused_it() {
    // The nodes that were checked together, the object of the warning, and whether it is reported.
    for (checked, kind, name, is_reported) in [
        (vec![1], "Deployment", "api", true),
        (vec![1], "Deployment", "web", false),
        (vec![1], "PodDisruptionBudget", "web", false),
        (vec![0, 1], "Deployment", "web", true),
        (vec![0, 1], "PodDisruptionBudget", "web", true),
    ] {
        let mut cluster = two_nodes();
        cluster.pods = vec![pod("web-1", "a", Lifecycle::ReplacedAtOnce)];
        let warning = Finding::new(crate::drain::ids::DRAIN_STOPPED, Severity::Warning, "text")
            .on(ObjectRef::new(kind, "shop", name));
        let mut input = Some(Input::DrainCheckWarned(checked.clone(), vec![warning]));
        let outcome = cluster.run(&options(Wait::Ready, 2), |cluster, inputs| {
            if cluster.nodes["b"].is_cordoned {
                inputs.extend(input.take());
            }
            true
        });
        let findings = outcome.unwrap().findings;
        assert_eq!(findings.len(), usize::from(is_reported), "{checked:?} {kind} {name}");
    }
}

#[test]
fn a_node_that_is_down_takes_a_slot() {
    let mut cluster = FakeCluster::new(["a", "b", "c"].map(node), 0);
    let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, _| {
        let first = cluster.nodes.get_mut("a").unwrap();
        first.is_ready = !first.is_done();
        true
    });
    let stages = vec![NodeState::Done, NodeState::Pending, NodeState::Pending];
    assert_eq!(states_and_findings(&outcome.unwrap()), (stages, vec!["max-unavailable-reached"]));
}

#[test]
fn of_two_runs_at_once_the_older_stops_before_its_next_command() {
    let mut cluster = two_nodes();
    let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, _| {
        let first = cluster.nodes.get_mut("a").unwrap();
        if first.is_cordoned
            && let Ok(Some(record)) = &mut first.record
        {
            record.run = "newer".into();
        }
        true
    });
    assert_eq!(
        (states_and_findings(&outcome.unwrap()), cluster.commands),
        (stopped_by("roll-stopped"), vec![])
    );
}

#[test]
fn the_pool_is_fixed_once_every_node_has_its_record() {
    let options = options(Wait::Ready, 1);
    let first = Pool::from_cluster_nodes(vec![node("a")], &options).unwrap();
    for (phase, is_selected, expected) in [
        (Phase::Selected, true, vec!["a", "b"]),
        (Phase::Pending, true, vec!["a"]),
        // The command may change the labels.
        (Phase::Done, false, vec!["a"]),
    ] {
        let mut recorded = node("a");
        recorded.record = Ok(Some(RollRecord { phase, ..first.record.clone() }));
        recorded.labels.insert("pool", if is_selected { "web" } else { "new" });
        let pool = Pool::from_cluster_nodes(vec![recorded, node("b")], &options).unwrap();
        let names: Vec<_> = pool.nodes.iter().map(|node| node.name.as_str()).collect();
        assert_eq!(names, expected);
    }
}

#[test]
fn a_reboot_that_comes_after_the_timeout_is_not_repeated() {
    let mut cluster = two_nodes();
    let options = options(Wait::Reboot, 1);
    cluster.command = FakeCommand::without_effect(Some(0));
    assert_eq!(
        states_and_findings(&run_to_end(&mut cluster, &options)),
        stopped_by("node-not-back")
    );
    cluster.command = FakeCommand::with_effect(Some(0));
    cluster.nodes.get_mut("a").unwrap().boot_id = "1".into();
    assert!(run_to_end(&mut cluster, &options).is_finished());
    assert_eq!(cluster.commands_on("a"), 1);
}

#[test]
fn a_resumed_soak_excuses_what_failed_before_but_no_other_pod_of_a_daemon_set() {
    for (fails_too, expected) in
        [(false, (vec![NodeState::Done; 2], vec![])), (true, stopped_by("soak-failed"))]
    {
        let mut cluster = two_nodes();
        cluster.pods = ["x", "a"]
            .map(|node| pod(&format!("agent-{node}"), node, Lifecycle::StaysOnNode))
            .into();
        cluster.pods[0].state = PodState::Failing("ImagePullBackOff");
        let options = Options { soak: 10 * MINUTE, ..options(Wait::Ready, 1) };
        assert!(cluster.run(&options, |cluster, _| cluster.clock < 5 * MINUTE).is_none());
        let outcome = cluster.run(&options, |cluster, _| {
            if fails_too && cluster.clock == 9 * MINUTE {
                cluster.pods[1].state = PodState::Starting;
            }
            true
        });
        assert_eq!(states_and_findings(&outcome.unwrap()), expected);
    }
}

#[test]
fn a_replacement_roll_can_go_on_without_a_node_that_someone_deleted() {
    let mut cluster = two_nodes();
    let mut options = options(Wait::Replacement, 1);
    assert!(cluster.run(&options, |_, _| false).is_none());
    cluster.nodes.remove("b");
    assert_eq!(
        states_and_findings(&run_to_end(&mut cluster, &options)),
        stopped_by("node-not-back")
    );
    let allowance = crate::report::Allowance { id: crate::roll::ids::NODE_NOT_BACK, object: None };
    options.drain.policy.allow.push(allowance);
    assert_eq!(
        states_and_findings(&run_to_end(&mut cluster, &options)),
        (vec![NodeState::Done], vec![])
    );
}
