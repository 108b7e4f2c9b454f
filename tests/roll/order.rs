//! Which nodes go first, and which go together.

use crate::support::*;

fn label(pool: &Pool, node: usize, key: &str, value: &str) {
    pool.scope.patch("Node", &pool.names[node], json!({"metadata": {"labels": {key: value}}}));
}

/// The waves of a dry run as indexes into the pool. It also asserts that a dump gives the same.
fn waves(pool: &Pool, flags: &str) -> Vec<Vec<usize>> {
    let lab = pool.scope.lab();
    let user = lab.admin();
    let report = user
        .cmd(PLUGIN)
        .args(pool.args(&format!("{flags} --dry-run -o json")))
        .run()
        .expect_code(0)
        .json();
    assert!(user.writes().is_empty() && pool.commands().is_empty());
    assert_eq!(states(&report), vec!["planned"; pool.names.len()]);
    let kinds = "nodes,pods,deployments,replicasets,statefulsets,daemonsets,pdb";
    let dump =
        lab.kubectl().args(["get", kinds, "-n", pool.scope.namespace(), "-o", "json"]).run().stdout;
    let offline =
        Cmd::new(PLUGIN).args(pool.args(&format!("{flags} -f - -o json"))).stdin(dump).run();
    assert_eq!(offline.json()["waves"], report["waves"]);
    let waves: Vec<Vec<String>> = serde_json::from_value(report["waves"].clone()).unwrap();
    let index_of = |name: &String| pool.names.iter().position(|known| known == name).unwrap();
    waves.iter().map(|wave| wave.iter().map(index_of).collect()).collect()
}

#[test]
fn control_plane_nodes_go_first_and_alone_and_then_zone_by_zone() {
    let pool = Pool::new(Lab::shared(), 6, |_, _| {});
    for (node, zone) in ["b", "a", "b", "a", "b", "b"].into_iter().enumerate() {
        label(&pool, node, "zone", zone);
    }
    for node in [4, 5] {
        label(&pool, node, "node-role.kubernetes.io/control-plane", "");
    }
    let flags = "--by zone --max-unavailable 100%";
    let expected = [&[4][..], &[5], &[1, 3], &[0, 2]];
    assert_eq!(waves(&pool, flags), expected);

    pool.roll(flags).run().expect_code(0);
    pool.assert_each_had_the_command_once();
    let cordoned = |nodes: &[&Value]| {
        let is_out = |name: &String| {
            nodes.iter().any(|node| name_of(node) == name && node["spec"]["unschedulable"] == true)
        };
        (0..6).filter(|index| is_out(&pool.names[*index])).collect::<Vec<_>>()
    };
    let series =
        pool.nodes.series(cordoned).into_iter().map(|(_, out)| out).filter(|out| !out.is_empty());
    let wave_of = |out: Vec<usize>| {
        expected.iter().position(|wave| out.iter().all(|index| wave.contains(index))).unwrap()
    };
    assert!(series.map(wave_of).is_sorted());
    assert_eq!(pool.widest(), 2);
}

#[test]
fn with_room_for_one_spare_node_it_takes_one_at_a_time() {
    let pool = Pool::new(Lab::shared(), 4, |scope, nodes| {
        for (number, node) in nodes[..3].iter().enumerate() {
            let mut app = scope.deployment(&format!("app{number}"), 2);
            pod_spec(&mut app)["containers"][0]["resources"] = json!({"requests": {"cpu": 4}});
            scope.run_on(app, node);
        }
    });
    assert!(waves(&pool, "--max-unavailable 3").iter().all(|wave| wave.len() == 1));
    pool.roll("--max-unavailable 3").run().expect_code(0);
    pool.assert_each_had_the_command_once();
    assert_eq!(pool.widest(), 1);
    assert!(pool.scope.list("Pod").iter().all(is_ready));
}

#[test]
fn three_replicas_that_must_be_apart_roll_through_with_two_always_ready() {
    for (kind, has_pdb) in [("Deployment", true), ("Deployment", false), ("StatefulSet", false)] {
        let pool = Pool::new(Lab::shared(), 3, |scope, _| {
            let mut web = if kind == "Deployment" {
                scope.deployment("web", 3)
            } else {
                scope.stateful_set("web", 3)
            };
            let term = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"});
            pod_spec(&mut web)["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
            scope.run(web);
            if has_pdb {
                scope.run(scope.pdb("web", json!({"maxUnavailable": 1})));
            }
        });
        assert_eq!(waves(&pool, "--max-unavailable 3"), [[0], [1], [2]]);
        pool.roll("--max-unavailable 3").run().expect_code(0);
        pool.assert_each_had_the_command_once();
        assert_eq!(pool.pods.least_ready("web"), 2, "{kind} {has_pdb}");
        assert_eq!(pool.scope.pods("web").iter().filter(|pod| is_ready(pod)).count(), 3);
    }
}

#[test]
fn nodes_that_share_no_pdb_go_together_and_a_free_slot_is_refilled_at_once() {
    let pool = Pool::new(Lab::shared(), 4, |scope, nodes| {
        for (app, nodes) in [("web", &nodes[..2]), ("cart", &nodes[2..])] {
            scope.run_across(scope.deployment(app, 0), nodes);
            scope.run(scope.pdb(app, json!({"maxUnavailable": 1})));
        }
    });
    assert_eq!(waves(&pool, "--max-unavailable 2"), [[0, 2], [1, 3]]);
    let release = pool.scope.lab().file("release", "");
    pool.end_with(&format!(
        "while [ $1 = {} ] && [ -e {} ]; do sleep 0.1; done",
        pool.names[0],
        release.display()
    ));
    let mut run = pool.roll("--max-unavailable 2").spawn();
    run.wait_for_output("done (3 of 4)");
    std::fs::remove_file(release).unwrap();
    run.wait().expect_code(0);
    assert_eq!(pool.widest(), 2);
}

#[test]
fn a_blocked_node_stops_the_roll_before_any_write_or_is_skipped() {
    let pool = Pool::new(Lab::shared(), 3, |scope, nodes| {
        scope.run_on(scope.deployment("cart", 1), nodes[1]);
        scope.run(scope.pdb("cart", json!({"minAvailable": 1})));
    });
    let user = pool.scope.lab().admin();
    let output = user.cmd(PLUGIN).args(pool.args("")).run().expect_code(1);
    assert!(user.writes().is_empty() && pool.commands().is_empty());
    assert!(output.stdout.starts_with("The roll cannot start: 1 of 3 nodes"), "{output}");

    let report = pool.roll("--on-blocked skip -o json").run().expect_code(1).json();
    assert_eq!(states(&report), ["done", "done", "skipped"]);
    assert_eq!(errors(&report), ["node-skipped", "budget-never-allows"]);
    assert_eq!(pool.commands(), [&*pool.names[0], &pool.names[2]]);

    pool.scope.delete("PodDisruptionBudget", "cart");
    pool.roll("--on-blocked skip").run().expect_code(0);
    pool.assert_each_had_the_command_once();
    pool.assert_nothing_is_left();
}

#[test]
fn each_node_is_checked_again_on_its_turn() {
    let pool = Pool::serving(Lab::shared(), 2);
    let bare =
        pool.scope.lab().file("pod.json", &pool.scope.pod("bare", &pool.names[1]).to_string());
    pool.end_with(&format!("k apply -f {}", bare.display()));
    let report = pool.roll("-o json").run().expect_code(1).json();
    assert_eq!(
        (states(&report), errors(&report)),
        (vec!["done", "failed"], vec!["unmanaged-pods", "roll-stopped"])
    );
    assert!(!pool.is_cordoned(1));
}

#[test]
fn in_a_pod_it_does_not_drain_its_own_node() {
    let pool =
        Pool::new(Lab::shared(), 2, |scope, nodes| drop(scope.run_on(scope.job("roll"), nodes[1])));
    let pod = name_of(&pool.scope.pods("roll")[0]).to_owned();
    let roll =
        pool.roll("-o json").env("HOSTNAME", pod).env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    assert_eq!(errors(&roll.run().expect_code(1).json()), ["evicts-itself"]);
}

#[test]
fn a_node_with_a_local_volume_is_rebooted_but_not_replaced() {
    let pool = Pool::new(Lab::shared(), 2, |scope, nodes| {
        for (node, number) in nodes.iter().zip(0..) {
            let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
            let spec = json!({
                "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "/data"},
                "claimRef": {"namespace": scope.namespace(), "name": format!("data-db-{number}")},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}});
            scope.create(scope.object("v1", "PersistentVolume", node, spec));
        }
        let mut db = scope.stateful_set("db", 2);
        db["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": {
            "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}]);
        scope.run(db);
    });
    let report = pool.roll("--wait replacement -o json").run().expect_code(1).json();
    assert_eq!((errors(&report), pool.commands().len()), (vec!["tied-to-node"], 0));
    pool.roll("--max-unavailable 2").run().expect_code(0);
    assert_eq!(pool.pods.least_ready("db"), 1);
}

#[test]
fn a_node_that_is_down_in_a_later_zone_holds_a_slot() {
    let pool = Pool::new(Lab::shared(), 2, |_, _| {});
    for node in 0..2 {
        label(&pool, node, "zone", &node.to_string());
    }
    pool.scope.lab().kill_kubelet(&pool.names[1]);
    assert_eq!(
        errors(&pool.roll("--by zone --dry-run -o json").run().json()),
        ["max-unavailable-reached"]
    );
    assert_eq!(waves(&pool, ""), [[1], [0]]);
}

#[test]
fn a_node_joins_a_drain_that_is_under_way_and_leaves_it_first() {
    let pool = Pool::new(Lab::shared(), 4, |scope, nodes| {
        scope.run_on(scope.deployment("slow", 2), nodes[0]);
        scope.run_across(scope.deployment("web", 0), nodes);
        scope.run(scope.pdb("web", json!({"maxUnavailable": 2})));
    });
    let lab = pool.scope.lab();
    lab.behave_on_node(&pool.names[0], Behaviour::never_stop());
    // A node that is cordoned already goes first.
    lab.kubectl().args(["cordon", &pool.names[0]]).run().expect_code(0);
    let mut run = pool.roll("--max-unavailable 2").spawn();
    run.wait_for_output("done (3 of 4)");
    assert_eq!(pool.phase(&pool.names[0]), "draining");
    lab.behave_on_node(&pool.names[0], Behaviour::default());
    run.wait().expect_code(0);
    pool.assert_each_had_the_command_once();
    assert!(pool.pods.least_ready("web") >= 2 && pool.pods.least_ready("slow") >= 1);
}
