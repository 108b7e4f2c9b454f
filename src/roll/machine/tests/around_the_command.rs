//! What comes before a node's command, and what shows that the node is back.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::drain::snapshot::Service;

const SECOND: Duration = Duration::from_secs(1);

fn service(name: &str, spec: Value) -> Service {
    let metadata = json!({"namespace": "shop", "name": name, "uid": name});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

fn order(cluster: &FakeCluster) -> Vec<&str> {
    cluster.commands.iter().map(|(node, _)| node.as_str()).collect()
}

#[test]
fn with_no_flag_a_reboot_is_awaited_though_the_node_stays_ready() {
    // What the command exits with, whether it reboots the node, and the ending.
    for (command, expected) in [
        ((Some(0), true), (vec![Stage::Done; 2], vec![])),
        ((Some(255), true), (vec![Stage::Done; 2], vec![])),
        ((Some(0), false), (vec![Stage::Done; 2], vec![])),
        ((Some(255), false), stopped_by("command-failed")),
    ] {
        let mut cluster = pair();
        cluster.silent_reboot = Some(3 * MINUTE);
        cluster.command = command;
        assert_eq!(summary(&finish(&mut cluster, &options(Wait::Ready, 1))), expected);
        assert_eq!(cluster.most_unavailable, 1, "{command:?}");
        assert_eq!(cluster.clock > 6 * MINUTE, command.1, "{command:?}");
    }
}

#[test]
fn a_status_from_before_the_reboot_shows_no_pod_as_back() {
    let mut cluster = pair();
    cluster.silent_reboot = Some(10 * SECOND);
    cluster.pods = vec![pod("agent-1", "a", Lifecycle::Stays)];
    cluster.pods[0].started = Some(Timestamp::UNIX_EPOCH);
    let mut rebooted = None;
    cluster.run(&options(Wait::Reboot, 1), |cluster, _| {
        // The command restarts the pod too, before the reboot.
        if cluster.off.contains_key("a") {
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
        let mut cluster = pair();
        cluster.nodes.get_mut("a").unwrap().taints = ["team:NoSchedule".into()].into();
        cluster.run(&options(Wait::Replacement, 1), |cluster, _| {
            if let Some(new) = cluster.nodes.get_mut("a-new") {
                new.taints =
                    (cluster.clock < 5 * MINUTE).then(|| taint.into()).into_iter().collect();
            }
            true
        });
        assert_eq!(cluster.commands[1].1 > 5 * MINUTE, is_awaited, "{taint}");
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
        let mut cluster = pair();
        cluster.services = vec![service("edge", spec.clone())];
        cluster.pods =
            nodes.iter().map(|node| pod(&format!("edge-{node}"), node, Lifecycle::Stays)).collect();
        let mut found = None;
        let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, _| {
            if cluster.commands.len() == 1 && found.is_none() {
                let is_withdrawn = cluster.pods.iter().any(|pod| pod.state == PodState::Withdrawn);
                found = Some((cluster.nodes["a"].record().unwrap().excluded, is_withdrawn));
            }
            if cluster.clock.as_secs() % MINUTE.as_secs() == 0 {
                cluster.pods.iter_mut().for_each(|pod| pod.state = PodState::Ready);
            }
            true
        });
        assert_eq!(found, Some(expected), "{spec} {nodes:?}");
        let wait = 15 * u32::from(expected.0) + 11 * u32::from(expected.1);
        let lead = cluster.commands[0].1 - wait * SECOND;
        assert!(lead < 15 * SECOND, "{spec} {nodes:?}");
        assert!(outcome.unwrap().is_finished());
        assert!(cluster.nodes.values().all(|node| !node.record().unwrap().excluded));
    }
}

#[test]
fn a_pod_that_its_kubelet_puts_back_is_withdrawn_again_until_the_reboot() {
    let mut cluster = pair();
    cluster.services = vec![service("edge", json!({"selector": {"app": "edge"}}))];
    cluster.pods = ["a", "b"].map(|it| pod(&format!("edge-{it}"), it, Lifecycle::Stays)).into();
    cluster.command = (None, false);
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
        let mut cluster = pair();
        cluster.services = vec![service("edge", json!({"selector": {"app": "edge"}}))];
        cluster.pods = ["a", "b"].map(|it| pod(&format!("edge-{it}"), it, Lifecycle::Stays)).into();
        cluster.run(&options(Wait::Ready, 1), |cluster, _| {
            if cluster.clock.as_secs() == pass {
                cluster.pods[0].state = PodState::Ready;
            }
            cluster.commands.is_empty()
        });
        let since_pass = cluster.commands[0].1.as_secs().checked_sub(pass);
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
            for (place, pod) in cluster.pods.iter_mut().enumerate() {
                let labels = std::sync::Arc::make_mut(&mut pod.labels);
                labels.insert("member", pod.node.clone());
                labels.insert("role", if place == primary { "primary" } else { "replica" });
            }
            true
        });
        assert_eq!(order(&cluster), expected);
        assert_eq!(cluster.most_unavailable, width.min(2));
    }
}

#[test]
fn idle_nodes_go_first() {
    let mut cluster = pair();
    cluster.pods = vec![pod("train-1", "a", Lifecycle::RunsOnce)];
    finish(&mut cluster, &options(Wait::Ready, 1));
    assert_eq!(order(&cluster), ["b", "a"]);
}

#[test]
fn a_node_that_registers_again_before_its_turn_is_rolled() {
    for is_back in [true, false] {
        let mut cluster = pair();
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
        (80, (vec![Stage::Done; 3], vec![])),
        (110, (vec![Stage::Done, Stage::Pending, Stage::Pending], vec!["node-not-back"])),
    ] {
        let mut cluster = FakeCluster::new(["a", "b", "c"].map(node), 0);
        cluster.silent_reboot = Some(MINUTE);
        cluster.command = (Some(0), false);
        let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, _| {
            if cluster
                .commands
                .first()
                .is_some_and(|first| cluster.clock == first.1 + delay * SECOND)
            {
                cluster.nodes.get_mut("a").unwrap().boot_id = "late".into();
            }
            true
        });
        assert_eq!(summary(&outcome.unwrap()), expected, "{delay}");
    }
}

#[test]
fn the_command_waits_for_an_etcd_member_that_fails_during_the_drain() {
    let names = ["a", "b", "c"];
    let mut cluster =
        FakeCluster::new(names.map(|name| Node { is_control_plane: true, ..node(name) }), 0);
    for name in names {
        cluster.pods.push(pod(&format!("etcd{name}"), name, Lifecycle::Stays));
    }
    cluster.pods.iter_mut().for_each(|pod| pod.is_etcd_member = true);
    let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, _| {
        let is_down = cluster.nodes["a"].is_cordoned && cluster.clock < 5 * MINUTE;
        cluster.pods[2].state = if is_down { PodState::Starting } else { PodState::Ready };
        true
    });
    assert!(outcome.unwrap().is_finished() && cluster.commands[0].1 >= 5 * MINUTE);
}
