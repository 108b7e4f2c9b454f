//! What is found before the first write.

use crate::support::*;

/// A dump with an object of each kind that decides on a surge, so that none counts as left out.
fn dump(scope: &Scope<'_>) -> String {
    scope.create(scope.service("unused"));
    scope.create(scope.object(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "none",
        json!({"podSelector": {}}),
    ));
    let kinds = "nodes,pods,deployments,replicasets,statefulsets,jobs,pdb,services,networkpolicies";
    let dump =
        scope.lab().kubectl().args(["get", kinds, "-n", scope.namespace(), "-o", "json"]).run();
    dump.stdout
}

#[test]
fn a_dry_run_says_what_would_be_protected_and_a_dump_says_the_same() {
    let pool = Pool::new(Lab::shared(), &[("single", 1), ("pair", 2), ("lenient", 1), ("own", 2)]);
    let scope = &pool.scope;
    let mut recreate = scope.deployment("recreate", 1);
    recreate["spec"]["strategy"] = json!({"type": "Recreate"});
    let mut stops_first = scope.deployment("stops-first", 1);
    stops_first["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 1}});
    let mut etcd = scope.stateful_set("etcd", 3);
    pod_spec(&mut etcd)["containers"][0]["image"] = json!("quay.io/coreos/etcd:v3.5.0");
    let others = vec![recreate, stops_first, etcd, scope.stateful_set("db", 1), scope.job("batch")];
    scope.run_all_on(others, &pool.a);
    for app in ["lenient", "own"] {
        scope.run(scope.pdb(app, json!({"maxUnavailable": 1})));
    }
    let [old] = scope.nodes(["old"]);
    scope.set_cordon(&old, true);

    let user = scope.lab().admin();
    let output = user.cmd(PLUGIN).args(pool.args("--dry-run")).run().expect_code(0);
    insta::assert_snapshot!(pool.stable(&output.stdout));
    assert!(user.writes().is_empty());

    let surged = pool.protect("--dry-run --surge -o json").run().expect_code(0).json();
    assert_eq!(by_workload(&surged, "protection")["stops-first"], "surge");
    let offline = Cmd::new(PLUGIN).args(pool.args("--surge -o json -f -")).stdin(dump(scope)).run();
    assert_eq!(offline.expect_code(0).json()["workloads"], surged["workloads"]);
}

#[test]
fn a_pdb_that_would_hang_the_upgrade_is_an_error_and_a_lack_of_room_a_warning() {
    let pool = Pool::new(Lab::shared(), &[("strict", 1)]);
    pool.scope.run(pool.scope.pdb("strict", json!({"minAvailable": 1})));
    pool.scope.delete("Node", &pool.b);
    let user = pool.scope.lab().admin();
    let run =
        |flags| user.cmd(PLUGIN).args(pool.args(flags)).args(pool.script("echo upgrading")).run();

    let refused = run("-o json").expect_code(1);
    assert_eq!(finding_ids(&refused.json(), "error"), ["budget-never-allows"]);
    assert!(!refused.stderr.contains("upgrading") && user.writes().is_empty(), "{refused}");
    let report = run("--surge -o json").expect_code(0).json();
    assert_eq!(finding_ids(&report, "warning"), ["no-room"]);
}

#[test]
fn a_missing_right_is_an_error_before_any_write_and_its_grant_is_enough() {
    let pool = Pool::new(Lab::shared(), &[("single", 1)]);
    let lab = pool.scope.lab();
    pool.scope.run(pool.scope.service("single"));
    let pods = pool.scope.record("Pod");
    let user = lab.user();
    let run = |flags| user.cmd(PLUGIN).args(pool.args(flags));

    let report = run("-o json").args(pool.script("true")).run().expect_code(1).json();
    assert_eq!(finding_ids(&report, "error"), ["protect-forbidden"]);
    assert!(user.writes().is_empty());

    lab.kubectl_apply(&run("-o yaml").run().expect_code(1).stdout);
    wait_until("the grant holds", || user.may(json!({"verb": "patch", "resource": "pods"})));
    assert!(!user.may(json!({"verb": "patch", "resource": "nodes"})));
    let mut running = run("").spawn();
    running.wait_for_output(" protecting ");
    pool.scope.set_cordon(&pool.a, true);
    running.wait_for_output("out of its Services");
    wait_until("the pod has moved", || pool.scope.pods_on(&pool.a).is_empty());
    interrupt(running).expect_code(0);
    assert_eq!(pods.least_ready("single"), 1);
    pool.assert_nothing_is_left();
    run("--undo").run().expect_code(0);
}

#[test]
fn an_audit_and_a_check_of_all_nodes_name_protect_only_where_it_would_help() {
    let pool = Pool::new(Lab::shared(), &[("pair", 2), ("own", 2), ("strict", 1)]);
    let scope = &pool.scope;
    let mut stops_first = scope.deployment("stops-first", 1);
    stops_first["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 1}});
    scope.run_all_on(vec![stops_first, scope.stateful_set("db", 1)], &pool.a);
    scope.run(scope.pdb("own", json!({"maxUnavailable": 1})));
    scope.run(scope.pdb("strict", json!({"minAvailable": 1})));
    let dump = dump(scope);

    for subcommand in [&["audit"][..], &["drain", "--all"]] {
        let check = Cmd::new(PLUGIN).args(subcommand).args(["-o", "json", "-f", "-"]);
        let report = check.stdin(dump.clone()).run().json();
        let mut named = Vec::new();
        for finding in report["findings"].as_array().unwrap() {
            let hint = finding["hint"].as_str().unwrap_or_default();
            if let Some(command) = hint.split('`').nth(1).filter(|text| text.contains("protect")) {
                named.push(format!("{}: {command}", finding["object"]["name"].as_str().unwrap()));
            }
        }
        named.sort();
        let expected = [
            "pair: kubectl safeops protect",
            "stops-first: kubectl safeops protect --surge",
            "strict: kubectl safeops protect --surge",
        ];
        assert_eq!(named, expected, "{subcommand:?}");
    }
}
