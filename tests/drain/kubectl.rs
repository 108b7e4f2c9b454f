//! Beside the real kubectl: the same pods, the same lines, and none of its defects.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::support::*;

/// The pods that the output announces an eviction for.
fn evicted_pods(output: &Output) -> BTreeSet<String> {
    let pods = output.stdout.lines().filter_map(|line| line.strip_prefix("evicting pod "));
    pods.map(|rest| rest.split(' ').next().unwrap().to_owned()).collect()
}

fn with_empty_dir(mut object: Value, medium: &str) -> Value {
    pod_spec(&mut object)["volumes"] = json!([{"name": "tmp", "emptyDir": {"medium": medium}}]);
    object
}

fn owned_by_missing_daemon_set(mut pod: Value, api_version: &str) -> Value {
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": api_version, "kind": "DaemonSet", "name": "gone", "uid": "0", "controller": true}]);
    pod
}

#[test]
fn it_picks_the_pods_that_kubectl_picks() {
    // With no garbage collector, a pod can outlive its owner.
    let lab =
        Lab::start(Options { controller_manager: false, scheduler: false, ..Options::default() });
    let scope = lab.scope("picks");
    let [node_a, _] = scope.nodes(["a", "b"]);
    let child = |name: &str, owner: Value| {
        let owner = scope.create(owner);
        let mut pod = scope.pod(name, &node_a);
        pod["metadata"]["ownerReferences"] = json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"],
            "name": name, "uid": owner["metadata"]["uid"], "controller": true}]);
        pod
    };
    let mut stuck = scope.pod("stuck", &node_a);
    annotate_pods(&mut stuck, STOP_DELAY, "never");
    pod_spec(&mut stuck)["terminationGracePeriodSeconds"] = json!(1);
    let pods = [
        child("db", scope.stateful_set("db", 1)),
        child("job", scope.job("job")),
        child("logs", scope.daemon_set("logs")),
        with_empty_dir(child("logs-tmp", scope.daemon_set("logs-tmp")), ""),
        child("logs-done", scope.daemon_set("logs-done")),
        with_empty_dir(child("cache", scope.stateful_set("cache", 1)), ""),
        with_empty_dir(child("shm", scope.stateful_set("shm", 1)), "Memory"),
        owned_by_missing_daemon_set(scope.pod("orphan", &node_a), "apps/v1"),
        // Older releases of kubectl take any DaemonSet for the built-in one.
        owned_by_missing_daemon_set(
            scope.pod("kruise", &node_a),
            if lab.minor_version() < 34 { "apps/v1" } else { "apps.kruise.io/v1alpha1" },
        ),
        scope.pod("bare", &node_a),
        with_empty_dir(scope.pod("bare-done", &node_a), ""),
        with_empty_dir(scope.mirror_pod("mirror", &node_a), ""),
        stuck,
    ];
    let apps: Vec<String> =
        pods.into_iter().map(|pod| name_of(&scope.run(pod)).to_owned()).collect();
    scope.finish("logs-done", "Succeeded");
    scope.finish("bare-done", "Failed");
    scope.delete("Pod", "stuck");
    std::thread::sleep(Duration::from_secs(3));

    let all = [
        "--force",
        "--ignore-daemonsets=true",
        "--delete-emptydir-data",
        "--skip-wait-for-delete-timeout=1",
    ];
    // Every subset of the flags, and then each pod alone with each flag that can decide on it.
    let mut flag_sets = Vec::new();
    for subset in 0..16 {
        let chosen = (0..4).filter(|index| subset & (1 << index) != 0);
        flag_sets.push(chosen.map(|index| all[index]).collect::<Vec<_>>().join(" "));
    }
    for app in &apps {
        for flag in ["", all[0], all[1], all[2]] {
            flag_sets.push(format!("--pod-selector=app={app} {flag}"));
        }
    }
    let mut exit_codes = BTreeSet::new();
    for flags in flag_sets {
        let line = format!("node/{node_a} --dry-run=client {flags}");
        let theirs = lab.kubectl().arg("drain").args(line.split_whitespace()).run();
        let ours = drain(&scope, &line).run();
        assert_eq!(
            (ours.code, evicted_pods(&ours)),
            (theirs.code, evicted_pods(&theirs)),
            "{flags}\n{ours}\n{theirs}"
        );
        exit_codes.insert(theirs.code);
    }
    assert_eq!(exit_codes, [0, 1].into());
}

#[test]
fn it_prints_the_lines_that_kubectl_prints() {
    for flags in [
        "",
        "--disable-eviction",
        "--dry-run=client",
        "--dry-run=server",
        "--dry-run --disable-eviction",
    ] {
        let lines = [false, true].map(|ours| {
            let (scope, node_a, node_b) = two_nodes("lines");
            scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
            let command = if ours { scope.lab().cmd(PLUGIN) } else { scope.lab().kubectl() };
            let stdout = command
                .args(["drain", &node_a])
                .args(flags.split_whitespace())
                .run()
                .expect_code(0)
                .stdout;
            let stdout = with_stable_names(&scope, &stdout);
            stdout[stdout.find("node/node-a cordoned").unwrap()..].to_owned()
        });
        assert_eq!(lines[1], lines[0], "{flags}");
    }
}

#[test]
fn no_dry_run_deletes_a_pod_where_eviction_is_disabled() {
    let (scope, node_a, node_b) = two_nodes("dry-delete");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    let pods = || {
        let path = "jsonpath={range .items[*]}{.metadata.uid}{.metadata.deletionTimestamp} {end}";
        let list = scope.lab().kubectl().args(["get", "pods", "-n", scope.namespace(), "-o", path]);
        list.run().expect_code(0).stdout
    };
    let before = pods();
    assert_eq!(before.split_whitespace().count(), 2);
    for dry_run in ["--dry-run", "--dry-run=server"] {
        let drain = scope.lab().cmd(PLUGIN).args(["drain", &node_a, "--disable-eviction", dry_run]);
        drain.run().expect_code(0);
        assert_eq!(pods(), before, "{dry_run}");
    }
}

#[test]
fn a_failed_cordon_is_a_failure_and_evicts_nothing() {
    let (scope, node_a, node_b) = two_nodes("cordon");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    let user = scope.lab().admin();
    let proxy = user.proxy(|call| {
        if call.is_write() && !call.is_eviction() { Action::Fail(422) } else { Action::Pass }
    });

    let output = drain_through(&proxy, &node_a).run().expect_code(1);

    assert!(output.stdout.contains("could not be cordoned"), "{output}");
    assert_eq!(user.writes().len(), 0);
}

#[test]
fn a_pod_that_returns_fails_the_drain() {
    let (scope, node_a, _) = two_nodes("returns");
    let mut web = scope.deployment("web", 1);
    pod_spec(&mut web)["nodeName"] = json!(node_a);
    scope.run(web);
    assert_refused(&scope, &node_a, "pod-returns");

    // A preference is not foreseen as certain, so this one is caught only when it happens.
    let (scope, node_a, _) = two_nodes("prefers");
    let mut web = scope.deployment("web", 1);
    let home = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node_a]}]});
    pod_spec(&mut web)["tolerations"] = json!([{"operator": "Exists"}]);
    pod_spec(&mut web)["affinity"] = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": home}]}});
    scope.run(web);
    let report = drain(&scope, &format!("{node_a} -o json")).run().expect_code(1).json();
    assert!(
        text(&finding(&report, "pod-returns")["message"]).contains("in spite of the cordon"),
        "{report:#}"
    );
}

#[test]
fn a_retry_spares_a_replacement_of_the_same_name() {
    let (scope, node_a, node_b) = two_nodes("namesake");
    scope.run_across(scope.stateful_set("db", 2), &[&node_a, &node_b]);
    let lab = scope.lab();
    let user = scope.lab().admin();
    let namespace = scope.namespace().to_owned();
    let old = scope.get("Pod", "db-0")["metadata"]["uid"].clone();
    let successor = std::sync::Arc::new(std::sync::OnceLock::new());
    let seen = successor.clone();
    let proxy = user.proxy(move |call| {
        if call.is_eviction() && call.is_write() {
            lab.delete("Pod", &namespace, "db-0");
            let new = wait_for("a namesake", || {
                lab.try_get("Pod", &namespace, "db-0")
                    .filter(|pod| pod["metadata"]["uid"] != old && is_ready(pod))
            });
            seen.set(new["metadata"]["uid"].clone()).unwrap();
        }
        Action::Pass
    });

    drain_through(&proxy, &node_a).run().expect_code(0);

    let pod = scope.get("Pod", "db-0");
    assert!(is_ready(&pod) && Some(&pod["metadata"]["uid"]) == successor.get());
}

#[test]
fn the_timeout_ends_even_a_request_that_hangs() {
    let (scope, node_a, node_b) = two_nodes("hangs");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    let proxy = scope
        .lab()
        .admin()
        .proxy(|call| if call.is_eviction() { Action::Hang } else { Action::Pass });

    let output = drain_through(&proxy, &format!("{node_a} --timeout 1s")).run().expect_code(1);

    assert!(output.stdout.contains("not drained within 1s"), "{output}");
}

#[test]
fn both_dry_runs_see_a_budget_and_neither_loops_on_it() {
    let (scope, node_a, node_b) = two_nodes("dry");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    add_pdb(&scope, "web", json!({"maxUnavailable": 0}));
    let user = scope.lab().admin();
    for mode in ["client", "server"] {
        let report = drain_as(&user, &format!("{node_a} --dry-run={mode} -o json"))
            .run()
            .expect_code(1)
            .json();
        assert_eq!(findings(&report), ["error budget-never-allows"]);
        drain_as(&user, &format!("{node_a} --dry-run={mode} --allow budget-never-allows"))
            .run()
            .expect_code(0);
    }
    assert_eq!(user.writes().len(), 0);
}

#[test]
fn a_webhook_sees_a_server_dry_run_as_one() {
    let (scope, node_a, node_b) = two_nodes("rehearsal");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    let _webhook = scope.webhook(Admits::Eviction, |request| {
        Verdict::Deny(403, format!("dryRun={}", request["dryRun"]))
    });

    let report = drain(&scope, &format!("{node_a} --dry-run=server -o json")).run().json();

    assert!(
        text(&finding(&report, "eviction-refused")["message"]).contains("dryRun=true"),
        "{report:#}"
    );
}
