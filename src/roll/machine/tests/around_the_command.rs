//! What comes before a node's command, and what shows that the node is back.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::drain::Service;

const SECOND: Duration = Duration::from_secs(1);

fn service(name: &str, spec: Value) -> Service {
    let metadata = json!({"namespace": "shop", "name": name, "uid": name});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

/// The nodes in the order in which they got the command.
fn order(cluster: &FakeCluster) -> Vec<&str> {
    cluster.commands.iter().map(|command| command.node.as_str()).collect()
}

#[test]
fn with_no_flag_a_reboot_is_awaited_though_the_node_stays_ready() {
    // What the command exits with, whether it reboots the node, and the ending.
    for (command, expected) in [
        (FakeCommand::with_effect(Some(0)), (vec![NodeState::Done; 2], vec![])),
        (FakeCommand::with_effect(Some(255)), (vec![NodeState::Done; 2], vec![])),
        (FakeCommand::without_effect(Some(0)), (vec![NodeState::Done; 2], vec![])),
        (FakeCommand::without_effect(Some(255)), stopped_by("command-failed")),
    ] {
        let mut cluster = two_nodes();
        cluster.silent_reboot = Some(3 * MINUTE);
        cluster.command = command;
        assert_eq!(
            states_and_findings(&run_to_end(&mut cluster, &options(Wait::Ready, 1))),
            expected
        );
        assert_eq!(cluster.most_unavailable, 1, "{command:?}");
        assert_eq!(cluster.clock > 6 * MINUTE, command.has_effect, "{command:?}");
    }
}

#[test]
fn a_status_from_before_the_reboot_shows_no_pod_as_back() {
    let mut cluster = two_nodes();
    cluster.silent_reboot = Some(10 * SECOND);
    cluster.pods = vec![pod("agent-1", "a", Lifecycle::StaysOnNode)];
    cluster.pods[0].started = Some(Timestamp::UNIX_EPOCH);
    let mut rebooted = None;
    cluster.run(&options(Wait::Reboot, 1), |cluster, _| {
        // The command restarts the pod too, before the reboot.
        if cluster.down_until.contains_key("a") {
            cluster.pods[0].started = Some(Timestamp::UNIX_EPOCH + MINUTE);
        }
        if cluster.nodes["a"].boot_id != "0" {
            let since = cluster.clock - *rebooted.get_or_insert(cluster.clock);
            assert!(since > 20 * SECOND || cluster.nodes["a"].is_cordoned);
            assert!(since < 28 * SECOND || !cluster.nodes["a"].is_cordoned);
            if since == 20 * SECOND {
                cluster.pods[0].started = Some(Timestamp::UNIX_EPOCH + 2 * MINUTE);
            }
        }
        true
    });
    assert_eq!(order(&cluster), ["a", "b"]);
}

#[test]
fn a_replacement_is_back_once_it_has_only_the_old_nodes_taints() {
    for (taint, is_awaited) in [("team:NoSchedule", false), ("uninitialized:NoSchedule", true)] {
        let mut cluster = two_nodes();
        cluster.nodes.get_mut("a").unwrap().taints = ["team:NoSchedule".into()].into();
        cluster.run(&options(Wait::Replacement, 1), |cluster, _| {
            if let Some(new) = cluster.nodes.get_mut("a-new") {
                new.taints.clear();
                if cluster.clock < 5 * MINUTE {
                    new.taints.insert(taint.into());
                }
            }
            true
        });
        assert_eq!(cluster.commands[1].time > 5 * MINUTE, is_awaited, "{taint}");
    }
}

#[test]
fn a_node_leaves_traffic_only_where_another_node_serves() {
    let selector = json!({"app": "edge"});
    let local =
        json!({"selector": selector, "type": "LoadBalancer", "externalTrafficPolicy": "Local"});
    // The Service, the nodes with its pod, and whether the node leaves balancers and the pod the Service.
    for (spec, nodes, expected) in [
        (json!({"selector": selector}), &["a", "b"][..], (false, true)),
        (json!({"selector": selector}), &["a"], (false, false)),
        (
            json!({"selector": selector, "publishNotReadyAddresses": true}),
            &["a", "b"],
            (false, false),
        ),
        (json!({"selector": selector, "type": "LoadBalancer"}), &["b"], (true, false)),
        (
            json!({"selector": selector, "internalTrafficPolicy": "Local"}),
            &["a", "b"],
            (false, false),
        ),
        (
            json!({"selector": selector, "type": "NodePort", "externalTrafficPolicy": "Local"}),
            &["a", "b"],
            (true, false),
        ),
        (local.clone(), &["a", "b"], (true, true)),
        (local.clone(), &["a"], (false, false)),
        (local.clone(), &["b"], (false, false)),
    ] {
        let mut cluster = two_nodes();
        cluster.services = vec![service("edge", spec.clone())];
        cluster.pods = nodes
            .iter()
            .map(|node| pod(&format!("edge-{node}"), node, Lifecycle::StaysOnNode))
            .collect();
        let mut found = None;
        let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, _| {
            if cluster.commands.len() == 1 && found.is_none() {
                let is_withdrawn = cluster.pods.iter().any(|pod| pod.state == PodState::Withdrawn);
                found = Some((cluster.nodes["a"].record().unwrap().excluded, is_withdrawn));
            }
            if cluster.clock.as_secs() % MINUTE.as_secs() == 0 {
                for pod in &mut cluster.pods {
                    pod.state = PodState::Ready;
                }
            }
            true
        });
        assert_eq!(found, Some(expected), "{spec} {nodes:?}");
        let wait = 15 * u32::from(expected.0) + 11 * u32::from(expected.1);
        let lead = cluster.commands[0].time - wait * SECOND;
        assert!(lead < 15 * SECOND, "{spec} {nodes:?}");
        assert!(outcome.unwrap().is_finished());
        assert!(cluster.nodes.values().all(|node| !node.record().unwrap().excluded));
    }
}

#[test]
fn a_pod_that_its_kubelet_puts_back_is_withdrawn_again_until_the_reboot() {
    let mut cluster = two_nodes();
    cluster.services = vec![service("edge", json!({"selector": {"app": "edge"}}))];
    cluster.pods =
        ["a", "b"].map(|node| pod(&format!("edge-{node}"), node, Lifecycle::StaysOnNode)).into();
    cluster.command = FakeCommand::without_effect(None);
    cluster.run(&options(Wait::Reboot, 1), |cluster, _| {
        if cluster.clock == MINUTE {
            cluster.pods[0].state = PodState::Ready;
        }
        cluster.clock < MINUTE + 5 * SECOND
    });
    assert_eq!(cluster.pods[0].state, PodState::Withdrawn);
}

#[test]
fn the_command_starts_when_the_kubelets_next_status_pass_is_furthest_away() {
    for pass in 10..16 {
        let mut cluster = two_nodes();
        cluster.services = vec![service("edge", json!({"selector": {"app": "edge"}}))];
        cluster.pods = ["a", "b"]
            .map(|node| pod(&format!("edge-{node}"), node, Lifecycle::StaysOnNode))
            .into();
        cluster.run(&options(Wait::Ready, 1), |cluster, _| {
            if cluster.clock.as_secs() == pass {
                cluster.pods[0].state = PodState::Ready;
            }
            cluster.commands.is_empty()
        });
        let since_pass = cluster.commands[0].time.as_secs().checked_sub(pass);
        assert!(matches!(since_pass, Some(3..=8)), "{pass}: {since_pass:?}");
    }
}

#[test]
fn a_primary_goes_after_its_siblings_wherever_it_is_by_then() {
    // The width, the nodes that have the primary before and after the first command, and the order.
    for (width, primaries, expected) in
        [(1, [0, 0], ["b", "c", "a"]), (1, [0, 2], ["b", "a", "c"]), (3, [0, 0], ["b", "c", "a"])]
    {
        let mut cluster = FakeCluster::new(["a", "b", "c"].map(node), 0);
        for name in ["a", "b", "c"] {
            cluster.pods.push(pod(&format!("db-{name}"), name, Lifecycle::ReplacedWhenGone));
            cluster.services.push(service(name, json!({"selector": {"member": name}})));
        }
        cluster.services.push(service("primary", json!({"selector": {"role": "primary"}})));
        cluster.run(&options(Wait::Ready, width), |cluster, _| {
            let primary = primaries[cluster.commands.len().min(1)];
            for (index, pod) in cluster.pods.iter_mut().enumerate() {
                let labels = std::sync::Arc::make_mut(&mut pod.labels);
                labels.insert("member", pod.node.clone());
                labels.insert("role", if index == primary { "primary" } else { "replica" });
            }
            true
        });
        assert_eq!(order(&cluster), expected);
        assert_eq!(cluster.most_unavailable, width.min(2));
    }
}

#[test]
fn idle_nodes_go_first() {
    let mut cluster = two_nodes();
    cluster.pods = vec![pod("train-1", "a", Lifecycle::RunsOnce)];
    run_to_end(&mut cluster, &options(Wait::Ready, 1));
    assert_eq!(order(&cluster), ["b", "a"]);
}

#[test]
fn a_node_that_registers_again_before_its_turn_is_rolled() {
    for is_back in [true, false] {
        let mut cluster = two_nodes();
        let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, _| {
            if cluster.clock == 2 * SECOND {
                cluster.nodes.remove("b");
            } else if cluster.clock == 4 * SECOND && is_back {
                cluster.nodes.insert("b".into(), Node { uid: "again".into(), ..node("b") });
            }
            true
        });
        assert!(outcome.unwrap().is_finished());
        assert_eq!(cluster.commands_on("b"), usize::from(is_back));
    }
}

#[test]
fn a_reboot_that_comes_late_is_awaited_or_else_stops_the_roll() {
    // How long after the command the first node has its new bootID, and the ending.
    for (delay, expected) in [
        (80, (vec![NodeState::Done; 3], vec![])),
        (
            110,
            (vec![NodeState::Done, NodeState::Pending, NodeState::Pending], vec!["node-not-back"]),
        ),
    ] {
        let mut cluster = FakeCluster::new(["a", "b", "c"].map(node), 0);
        cluster.silent_reboot = Some(MINUTE);
        cluster.command = FakeCommand::without_effect(Some(0));
        let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, _| {
            if cluster
                .commands
                .first()
                .is_some_and(|first| cluster.clock == first.time + delay * SECOND)
            {
                cluster.nodes.get_mut("a").unwrap().boot_id = "late".into();
            }
            true
        });
        assert_eq!(states_and_findings(&outcome.unwrap()), expected, "{delay}");
    }
}

#[test]
fn a_late_reboot_is_awaited_though_the_node_before_needed_none() {
    let mut cluster = two_nodes();
    cluster.silent_reboot = Some(MINUTE);
    cluster.command = FakeCommand::without_effect(Some(0));
    let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, _| {
        if cluster.commands.get(1).is_some_and(|second| cluster.clock == second.time + MINUTE) {
            cluster.down_until.insert("b".into(), cluster.clock + MINUTE);
        }
        true
    });
    assert!(outcome.unwrap().is_finished());
    assert_ne!(cluster.nodes["b"].boot_id, "0");
}

#[test]
fn only_the_first_node_awaits_a_late_reboot_if_the_command_is_known_to_do_nothing() {
    let gaps = |line: &str| {
        let mut cluster = FakeCluster::new(["a", "b", "c"].map(node), 0);
        cluster.silent_reboot = Some(MINUTE);
        cluster.command = FakeCommand::without_effect(Some(0));
        let command = NodeCommand::new(shlex::split(line).unwrap());
        let options = Options { command, ..options(Wait::Ready, 1) };
        assert!(run_to_end(&mut cluster, &options).is_finished());
        let pairs = cluster.commands.windows(2);
        pairs.map(|pair| pair[1].time - pair[0].time >= 90 * SECOND).collect::<Vec<_>>()
    };
    // Such a program may find the cordoned node by itself, and reboot it only if it needs that.
    for line in ["reboot-if-needed", "./true", "sh -c true"] {
        assert_eq!(gaps(line), [true, true], "{line}");
    }
    for line in ["true", "echo {node}"] {
        assert_eq!(gaps(line), [true, false], "{line}");
    }
}

#[test]
fn a_node_stays_cordoned_until_a_reboot_that_its_command_is_seen_to_schedule() {
    // Whether the output announces the reboot, and the delay that the command's words give.
    for (announces_reboot, reboot_delay) in [(true, Duration::ZERO), (false, 10 * MINUTE)] {
        let mut cluster = FakeCluster::new([node("a")], 0);
        cluster.silent_reboot = Some(MINUTE);
        cluster.command = FakeCommand::without_effect(Some(0));
        cluster.announces_reboot = announces_reboot;
        let options = Options { reboot_delay, ..options(Wait::Ready, 1) };
        let outcome = cluster.run(&options, |cluster, _| {
            if cluster.clock == 10 * MINUTE {
                assert!(cluster.nodes["a"].is_cordoned);
                cluster.down_until.insert("a".into(), 11 * MINUTE);
            }
            true
        });
        assert!(outcome.unwrap().is_finished());
        assert!((11 * MINUTE..12 * MINUTE).contains(&cluster.clock), "{:?}", cluster.clock);
    }
}

#[test]
fn a_resumed_run_awaits_the_reboot_that_was_announced_to_the_last_one() {
    let mut cluster = FakeCluster::new([node("a")], 0);
    let options = options(Wait::Ready, 1);
    cluster.silent_reboot = Some(MINUTE);
    cluster.command = FakeCommand::without_effect(Some(0));
    cluster.announces_reboot = true;
    assert!(cluster.run(&options, |cluster, _| cluster.clock < MINUTE).is_none());
    // A script that finds nothing more to patch schedules no second reboot.
    cluster.announces_reboot = false;
    let outcome = cluster.run(&options, |cluster, _| {
        if cluster.clock == 10 * MINUTE {
            cluster.down_until.insert("a".into(), 11 * MINUTE);
        }
        true
    });
    assert!(outcome.unwrap().is_finished());
    assert!(cluster.clock >= 11 * MINUTE);
    assert_eq!(order(&cluster), ["a"]);
}

#[test]
fn an_announced_reboot_that_never_comes_leaves_the_node_cordoned_for_the_next_run() {
    let mut cluster = two_nodes();
    let mut options = options(Wait::Ready, 1);
    cluster.announces_reboot = true;
    let outcome = run_to_end(&mut cluster, &options);
    assert_eq!(states_and_findings(&outcome), stopped_by("node-not-back"));
    assert!(cluster.nodes["a"].is_cordoned);
    cluster.announces_reboot = false;
    let allowance = crate::report::Allowance { id: crate::roll::ids::NODE_NOT_BACK, object: None };
    options.drain.policy.allow.push(allowance);
    assert!(run_to_end(&mut cluster, &options).is_finished());
    assert_eq!(order(&cluster), ["a", "a", "b"]);
}

#[test]
fn the_command_waits_for_an_etcd_member_that_fails_during_the_drain() {
    let names = ["a", "b", "c"];
    let mut cluster =
        FakeCluster::new(names.map(|name| Node { is_control_plane: true, ..node(name) }), 0);
    for name in names {
        let mut member = pod(&format!("etcd{name}"), name, Lifecycle::StaysOnNode);
        member.is_etcd_member = true;
        cluster.pods.push(member);
    }
    let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, _| {
        let is_down = cluster.nodes["a"].is_cordoned && cluster.clock < 5 * MINUTE;
        cluster.pods[2].state = if is_down { PodState::Starting } else { PodState::Ready };
        true
    });
    assert!(outcome.unwrap().is_finished() && cluster.commands[0].time >= 5 * MINUTE);
}
