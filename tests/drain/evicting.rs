//! An ordinary drain, and what it guarantees.

use crate::support::*;

#[test]
fn no_workload_drops_to_zero_and_exit_0_means_that_the_replacements_are_ready() {
    let (scope, node_a, _) = two_nodes("last");
    scope.run_all_on(
        vec![scope.deployment("web", 4), scope.deployment("cart", 2), scope.stateful_set("db", 2)],
        &node_a,
    );
    set_pod_delays(&scope, 400);
    let pods = scope.record("Pod");

    assert_drains(&scope, &node_a, "");

    assert_eq!(["web", "cart", "db"].map(|app| ready(&scope, app)), [4, 2, 2]);
    assert_eq!(["web", "cart", "db"].map(|app| pods.least_ready(app)), [1, 1, 1]);
}

#[test]
fn the_last_replica_stays_while_no_replacement_is_ready() {
    let (scope, node_a, _) = two_nodes("held");
    scope.run_on(scope.deployment("web", 2), &node_a);
    scope.behave(Behaviour::never_ready());

    for _rerun in 0..2 {
        let report = drain(&scope, &format!("{node_a} --ready-timeout 2s -o json"))
            .run()
            .expect_code(1)
            .json();
        assert!(text(&finding(&report, "last-replica")["hint"]).contains("--allow last-replica"));
        assert!(ready(&scope, "web") == 1 && is_cordoned(&scope, &node_a));
    }
    assert_drains(&scope, &node_a, "--allow last-replica,replacement-not-ready");
}

#[test]
fn a_replacement_that_never_becomes_ready_fails_the_drain_and_its_rerun() {
    let (scope, node_a, node_b) = two_nodes("unready");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    scope.behave(Behaviour::never_ready());

    for _rerun in 0..2 {
        let report = drain(&scope, &format!("{node_a} --ready-timeout 2s -o json"))
            .run()
            .expect_code(1)
            .json();
        assert!(
            text(&finding(&report, "replacement-not-ready")["message"]).contains("1 of 2 replicas"),
            "{report:#}"
        );
    }
}

#[test]
fn a_budget_paces_evictions_which_carry_the_uid_and_the_grace_period() {
    let (scope, node_a, _) = two_nodes("paced");
    scope.run_on(scope.deployment("web", 5), &node_a);
    add_pdb(&scope, "web", json!({"maxUnavailable": 2}));
    set_pod_delays(&scope, 200);
    let user = scope.lab().admin();
    let pods = scope.record("Pod");
    let before = scope.pods("web");

    drain_as(&user, &format!("{node_a} --grace-period 7")).run().expect_code(0);

    assert_eq!(pods.least_ready("web"), 3);
    assert_eq!(removals(&user), names(&before));
    for eviction in user.writes().iter().filter(|write| write.subresource == "eviction") {
        let pod = before.iter().find(|pod| name_of(pod) == eviction.name).unwrap();
        assert_eq!(eviction.body["deleteOptions"]["preconditions"]["uid"], pod["metadata"]["uid"]);
        assert_eq!(eviction.body["deleteOptions"]["gracePeriodSeconds"], 7);
    }
}

#[test]
fn infrastructure_goes_last() {
    let (scope, node_a, node_b) = two_nodes("waves");
    let mut dns = scope.deployment("a-dns", 2);
    pod_spec(&mut dns)["priorityClassName"] = json!("system-cluster-critical");
    scope.run_across(dns, &[&node_a, &node_b]);
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    set_pod_delays(&scope, 200);

    let stdout = assert_drains(&scope, &node_a, "").stdout;

    assert!(stdout.find("pod/web").unwrap() < stdout.find("/a-dns").unwrap(), "{stdout}");
}

#[test]
fn a_pod_that_needs_a_flag_stops_the_run_before_any_write() {
    let (scope, node_a, node_b) = two_nodes("flags");
    scope.run(scope.daemon_set("logs"));
    scope.run(scope.pod("bare", &node_a));
    let mut web = scope.deployment("web", 2);
    pod_spec(&mut web)["volumes"] = json!([{"name": "tmp", "emptyDir": {}}]);
    scope.run_across(web, &[&node_a, &node_b]);

    let report = assert_refused(&scope, &node_a, "unmanaged-pods");
    assert_eq!(
        findings(&report),
        ["error daemonset-pods", "error emptydir-data", "error unmanaged-pods"]
    );
    assert!(
        report["pods"]
            .as_array()
            .unwrap()
            .iter()
            .all(|pod| pod["action"] == "blocked" && pod["node"] == node_a)
    );
    insta::assert_snapshot!(with_stable_names(&scope, &drain(&scope, &node_a).run().stdout));

    let report = drain(
        &scope,
        &format!("{node_a} --force --ignore-daemonsets --delete-emptydir-data -o json"),
    )
    .run()
    .expect_code(0)
    .json();
    assert_eq!(findings(&report), [""; 0]);
    assert_eq!(
        (scope.pods_on(&node_a).len(), &report["nodes"][0]["state"]),
        (1, &json!("drained"))
    );
}

#[test]
fn a_drain_in_a_pipe_prints_plain_lines() {
    let (scope, node_a, node_b) = two_nodes("pipe");
    scope.run(scope.daemon_set("logs"));
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    add_pdb(&scope, "web", json!({"maxUnavailable": 1}));

    let output = drain(&scope, &format!("{node_a} --ignore-daemonsets")).run().expect_code(0);

    let stderr: Vec<_> =
        output.stderr.lines().filter(|line| !line.starts_with("waiting for")).collect();
    insta::assert_snapshot!(with_stable_names(
        &scope,
        &format!("{}\n{}", stderr.join("\n"), output.stdout)
    ));
}

#[test]
fn a_pod_marked_to_finish_first_is_awaited() {
    let (scope, node_a, _) = two_nodes("finish");
    let mut job = scope.job("report");
    annotate_pods(&mut job, "cluster-autoscaler.kubernetes.io/safe-to-evict", "on-completion");
    scope.run_on(job, &node_a);
    let user = scope.lab().admin();
    assert_eq!(check(&scope, &node_a)["pods"][0]["action"], "wait");
    let output = drain_as(&user, &format!("{node_a} --ready-timeout 1s")).run().expect_code(1);
    assert!(output.stdout.contains("Raise --ready-timeout"), "{output}");

    let mut running = drain_as(&user, &node_a).spawn();
    running.wait_for_output("awaited until it finishes, and still running");
    assert!(removals(&user).is_empty());
    scope.finish(name_of(&scope.pods("report")[0]), "Succeeded");
    running.wait().expect_code(0);
}

#[test]
fn a_job_with_no_retry_is_awaited_on_request_for_as_long_as_the_timeout_allows() {
    let (scope, node_a, _) = two_nodes("last-try");
    let mut job = scope.job("report");
    job["spec"]["backoffLimit"] = json!(0);
    scope.run_on(job, &node_a);
    assert_refused(&scope, &node_a, "job-fails");
    let user = scope.lab().admin();
    let line = format!("{node_a} --wait-for-completion --ready-timeout 1ms");

    let output = drain_as(&user, &format!("{line} --timeout 1s")).run().expect_code(1);
    assert!(output.stdout.contains("raise --timeout"), "{output}");
    assert!(!output.stdout.contains("aise --ready-timeout"), "{output}");

    let mut running = drain_as(&user, &line).spawn();
    running.wait_for_output("awaited until it finishes");
    assert!(is_cordoned(&scope, &node_a) && removals(&user).is_empty());
    scope.finish(name_of(&scope.pods("report")[0]), "Succeeded");
    running.wait().expect_code(0);
}

#[test]
fn a_webhook_that_denies_while_its_operator_moves_the_pod_is_a_handover() {
    let (scope, node_a, node_b) = two_nodes("handover");
    let mut kafka = scope.stateful_set("kafka", 2);
    kafka["spec"]["template"]["metadata"]["labels"]["strimzi.io/kind"] = json!("Kafka");
    kafka["spec"]["template"]["metadata"]["labels"]["strimzi.io/name"] = json!("main-kafka");
    scope.run_across(kafka, &[&node_a, &node_b]);
    let _webhook =
        scope.webhook(Admits::Eviction, |_| Verdict::Deny(500, "the operator will roll it".into()));

    let mut running = drain(&scope, &node_a).spawn();
    running.wait_for_output(&format!("waiting for {}/kafka: admission", scope.namespace()));
    scope.delete("Pod", "kafka-0");

    running.wait().expect_code(0);
    assert_eq!(ready(&scope, "kafka"), 2);
}

#[test]
fn best_effort_evicts_what_can_go_and_keeps_the_cordon() {
    let (scope, node_a, _) = two_nodes("effort");
    scope.run_all_on(vec![scope.deployment("web", 2), scope.deployment("cart", 1)], &node_a);
    add_pdb(&scope, "cart", json!({"maxUnavailable": 0}));
    scope.run(scope.pod("bare", &node_a));
    scope.behave(Behaviour::never_ready());

    let report =
        drain(&scope, &format!("{node_a} --best-effort -o json")).run().expect_code(1).json();

    let left: Vec<_> =
        scope.pods_on(&node_a).iter().map(|pod| pod["metadata"]["labels"]["app"].clone()).collect();
    assert_eq!(left, ["bare", "cart"], "{report:#}");
    assert!(is_cordoned(&scope, &node_a));
    assert_drains(&scope, &node_a, "--best-effort --force --disable-eviction");
    drain(&scope, &format!("{node_a} --undo")).run().expect_code(0);
    assert_in_service(&scope, &node_a);
}

#[test]
fn best_effort_reports_each_cause_once_and_promises_to_hold_nothing() {
    let (scope, node_a, _) = two_nodes("frank");
    scope.run_on(scope.deployment("web", 2), &node_a);
    scope.run(scope.pod("bare", &node_a));
    let output = drain(&scope, &format!("{node_a} --best-effort -o json")).run().expect_code(1);
    assert_eq!(
        findings(&output.json())
            .iter()
            .filter(|finding| finding.ends_with("unmanaged-pods"))
            .count(),
        1
    );
    assert!(!output.stdout.contains("held") && !output.stdout.contains("holds"), "{output}");
}
