//! Upgrades that finish with every protected workload up.

use std::time::Duration;

use crate::support::*;

#[test]
fn a_run_beside_kubectl_drain_tells_each_step_and_never_writes_to_a_node() {
    let pool = Pool::new(Lab::shared(), &[("single", 1), ("pair", 2)]);
    pool.scope.run_on(pool.scope.stateful_set("db", 1), &pool.a);
    let pods = pool.scope.record("Pod");
    let user = pool.scope.lab().admin();
    // kubectl lists the pods only once one is detached, and must not take that one for unmanaged.
    let upgrade = format!(
        "export KUBECONFIG='{}'; k cordon {a} >&2
        until k get pods -n {} -o yaml | grep -q safeops/detached; do sleep 0.1; done
        k drain {a} >/dev/null 2>&1",
        pool.scope.lab().kubeconfig().display(),
        pool.scope.namespace(),
        a = pool.a,
    );
    let before = pool.scope.get("Deployment", "single");
    pool.scope.behave(Behaviour::delays(Duration::from_secs(4), Duration::ZERO));
    let output = user.cmd(PLUGIN).args(pool.args("")).args(pool.script(&upgrade)).run();
    let output = output.expect_code(0);

    let lines = output.stdout.lines().filter(|line| !line.contains(" evicting pod "));
    let stdout: Vec<&str> = lines.collect();
    insta::assert_snapshot!(pool.stable(&format!("{}---\n{}", output.stderr, stdout.join("\n"))));
    assert_eq!(["single", "pair", "db"].map(|app| pods.least_ready(app)), [1, 1, 0]);
    assert!(user.writes().iter().all(|write| write.resource != "nodes"));
    assert_eq!(pool.scope.get("Deployment", "single")["spec"], before["spec"]);
    pool.assert_nothing_is_left();
}

#[test]
fn a_pool_is_replaced_node_by_node() {
    let pool = Pool::new(Lab::shared(), &[("single", 1), ("pair", 2), ("strict", 1)]);
    let scope = &pool.scope;
    scope.run(scope.service("single"));
    scope.run(scope.pdb("strict", json!({"maxUnavailable": 0})));
    scope.run_across(scope.stateful_set("db", 0), &[&pool.a, &pool.b]);
    let pods = scope.record("Pod");
    let mut running = pool.start("--surge -o json");

    // The first new node is replaced in its turn, so a node that joins must be watched.
    let first_new = scope.node_name("new-0");
    for (number, old) in [&pool.a, &pool.b, &first_new].into_iter().enumerate() {
        scope.create(scope.node(&format!("new-{number}")));
        scope.set_cordon(old, true);
        pool.empty(old);
        scope.delete("Node", old);
    }
    running.wait_for_output(&format!("node/{first_new} has been deleted"));
    wait_until("the pods are ready", || {
        scope.list("Pod").iter().filter(|pod| is_ready(pod)).count() == 6
    });
    let report = interrupt(running).expect_code(0).json();

    assert_eq!(["single", "pair", "strict", "db"].map(|app| pods.least_ready(app)), [1; 4]);
    assert_eq!(
        by_workload(&report, "fewestReady"),
        json!({"db": 1, "pair": 1, "single": 1, "strict": 1})
    );
    let states: Vec<&Value> =
        report["nodes"].as_array().unwrap().iter().map(|node| &node["state"]).collect();
    assert_eq!(states, ["drained", "drained", "drained", "watched", "watched"]);
    pool.assert_nothing_is_left();
}

#[test]
fn an_autoscalers_taint_starts_the_surge() {
    for taint in ["karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"] {
        let pool = Pool::new(Lab::shared(), &[("single", 1)]);
        let pods = pool.scope.record("Pod");
        let running = pool.start("");
        let taints = json!([{"key": taint, "effect": "NoSchedule"}]);
        pool.scope.patch("Node", &pool.a, json!({"spec": {"taints": taints}}));
        wait_until("the pod has moved", || pool.scope.pods_on(&pool.a).is_empty());
        interrupt(running).expect_code(0);
        assert_eq!(pods.least_ready("single"), 1, "{taint}");
        assert_ne!(pool.scope.get("Node", &pool.a)["spec"]["unschedulable"], true);
        pool.assert_nothing_is_left();
    }
}

#[test]
fn a_late_workload_is_protected_and_its_owners_pdb_takes_over() {
    let pool = Pool::new(Lab::shared(), &[]);
    let mut running = pool.start("");
    pool.scope.run(pool.scope.deployment("web", 2));
    running.wait_for_output("/web is protected by a temporary PDB");
    assert_eq!(pool.temporary_pdbs()[0]["spec"]["minAvailable"], 1);

    // The selector of web matches the canary's pod too, which must not get two PDBs.
    let mut canary = pool.scope.deployment("canary", 1);
    let labels = json!({"app": "web", "track": "canary"});
    canary["spec"]["selector"]["matchLabels"] = labels.clone();
    canary["spec"]["template"]["metadata"]["labels"] = labels;
    pool.scope.run(canary);
    wait_until("each pod has one PDB", || {
        let pdbs = pool.temporary_pdbs();
        let pods = pdbs.iter().filter_map(|pdb| pdb["status"]["expectedPods"].as_u64());
        pdbs.len() == 2 && pods.sum::<u64>() == 3
    });

    pool.scope.create(pool.scope.pdb("web", json!({"maxUnavailable": 1})));
    wait_until("ours have gone", || pool.temporary_pdbs().is_empty());
    running.wait_for_output("/web is left to its own PDB web");
    interrupt(running).expect_code(0);
    assert_eq!(pool.scope.list("PodDisruptionBudget").len(), 1);
    pool.assert_nothing_is_left();
}

#[test]
fn a_run_outlasts_a_restart_of_the_api_server_and_lists_each_kind_once_until_then() {
    let lab = Lab::start(Options::default());
    let pool = Pool::new(&lab, &[("single", 1)]);
    let pods = pool.scope.record("Pod");
    let user = lab.admin();
    let mut running = user.cmd(PLUGIN).args(pool.args("")).spawn();
    running.wait_for_output(" protecting ");
    pool.scope.set_cordon(&pool.a, true);
    pool.empty(&pool.a);
    pool.scope.set_cordon(&pool.a, false);

    let mut lists = user.requests();
    lists.retain(|request| request.verb == "list" && request.resource != "events");
    let mut kinds: Vec<&str> = lists.iter().map(|list| list.resource.as_str()).collect();
    kinds.sort_unstable();
    assert!(
        kinds.contains(&"pods") && kinds.windows(2).all(|pair| pair[0] != pair[1]),
        "{kinds:?}"
    );

    lab.restart_api_server();
    pool.scope.set_cordon(&pool.b, true);
    pool.empty(&pool.b);
    interrupt(running).expect_code(0);
    assert_eq!(pods.least_ready("single"), 1);
    pool.assert_nothing_is_left();
}

#[test]
fn our_own_drain_needs_no_flag_beside_a_run_and_a_check_finds_no_fault_with_its_pdbs() {
    let pool = Pool::new(Lab::shared(), &[("single", 1), ("pair", 2)]);
    pool.scope.run(pool.scope.service("single"));
    let pods = pool.scope.record("Pod");
    let running = pool.start("");
    let plugin = || pool.scope.lab().cmd(PLUGIN);

    let report = plugin().args(["audit", "-n", pool.scope.namespace(), "-o", "json"]).run().json();
    for finding in report["findings"].as_array().unwrap() {
        let is_on_pdb = finding["object"]["kind"] == "PodDisruptionBudget";
        assert!(!is_on_pdb || finding["severity"] == "info", "{finding}");
    }
    plugin().args(["drain", &pool.a]).run().expect_code(0);
    pool.scope.set_cordon(&pool.a, false);
    plugin().args(["roll", &pool.b, "--dry-run", "--", "true", "{}"]).run().expect_code(0);
    interrupt(running).expect_code(0);
    assert_eq!(["single", "pair"].map(|app| pods.least_ready(app)), [1, 1]);
    pool.assert_nothing_is_left();
}

#[test]
fn a_run_outlasts_a_command_that_only_starts_the_upgrade() {
    let pool = Pool::new(Lab::shared(), &[("single", 1)]);
    let pods = pool.scope.record("Pod");
    let mut running = pool.protect("--until 1h -- true --no-wait").spawn();
    running.wait_for_output("the command has ended");
    pool.scope.set_cordon(&pool.a, true);
    pool.empty(&pool.a);
    interrupt(running).expect_code(0);
    assert_eq!(pods.least_ready("single"), 1);
    pool.assert_nothing_is_left();
}

#[test]
fn on_a_drifted_node_a_single_replica_gets_its_pdb_only_with_karpenters_taint() {
    let lab = Lab::start(Options::default());
    lab.install([serde_json::from_str(include_str!("data/node-claims.json")).unwrap()]);
    let pool = Pool::new(&lab, &[("single", 1)]);
    let scope = &pool.scope;
    scope.patch("Node", &pool.a, json!({"metadata": {"labels": {"karpenter.sh/nodepool": "web"}}}));
    let running = pool.start("");
    assert_eq!(pool.temporary_pdbs().len(), 1);

    let status = json!({"nodeName": pool.a, "conditions": [{"type": "Drifted", "status": "True"}]});
    lab.create(json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
        "metadata": {"name": "web-1"}, "status": status}));
    wait_until("no PDB holds the node", || pool.temporary_pdbs().is_empty());

    let pods = scope.record("Pod");
    scope.behave(Behaviour::delays(Duration::from_secs(2), Duration::ZERO));
    let taints = json!([{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]);
    scope.patch("Node", &pool.a, json!({"spec": {"taints": taints}}));
    wait_until("the PDB is back", || pool.temporary_pdbs().len() == 1);
    pool.empty(&pool.a);
    interrupt(running).expect_code(0);
    assert_eq!(pods.least_ready("single"), 1);
    pool.assert_nothing_is_left();
}

#[test]
fn two_runs_share_one_pdb_and_the_one_that_stays_goes_on_protecting() {
    let pool = Pool::new(Lab::shared(), &[("single", 1)]);
    let pods = pool.scope.record("Pod");
    let first = pool.start("");
    let second = pool.start("");
    assert_eq!(pool.temporary_pdbs().len(), 1);
    pool.scope.set_cordon(&pool.a, true);
    pool.empty(&pool.a);
    pool.scope.set_cordon(&pool.a, false);

    interrupt(second).expect_code(0);
    wait_until("the first run has its PDB again", || pool.temporary_pdbs().len() == 1);
    pool.scope.set_cordon(&pool.b, true);
    pool.empty(&pool.b);
    interrupt(first).expect_code(0);
    assert_eq!(pods.least_ready("single"), 1);
    pool.assert_nothing_is_left();
}
