//! Each budget that blocks is real, is named before any write, and is cured by its YAML.

use crate::support::*;

/// The server refuses the eviction for a cause that waiting does not cure, until the fix is applied.
#[track_caller]
fn assert_fix_works(scope: &Scope, node: &str, flags: &str, id: &str) {
    let path = scope.lab().path("Pod", scope.namespace(), name_of(&scope.pods_on(node)[0]));
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": path.rsplit('/').next()}});
    assert!(
        !scope
            .lab()
            .request("POST", &format!("{path}/eviction?dryRun=All"), Some(&eviction))
            .is_success()
    );
    let line = format!("{node} {flags}");
    assert_eq!(assert_refused(scope, &line, id)["pods"][0]["action"], "blocked");
    apply_fix(scope, &line);
    assert_drains(scope, node, flags);
}

#[test]
fn a_budget_that_never_allows() {
    for spec in
        [json!({"maxUnavailable": 0}), json!({"minAvailable": 2}), json!({"minAvailable": "51%"})]
    {
        let (scope, node_a, node_b) = two_nodes("never");
        scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
        add_pdb(&scope, "web", spec);
        assert_fix_works(&scope, &node_a, "", "budget-never-allows");
    }
}

#[test]
fn budgets_that_overlap() {
    let (scope, node_a, node_b) = two_nodes("overlap");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    add_pdb(&scope, "web", json!({"maxUnavailable": 1}));
    scope.run(scope.pdb("all", json!({"maxUnavailable": 1, "selector": {}})));
    assert_fix_works(&scope, &node_a, "", "budgets-overlap");
}

#[test]
fn a_budget_that_pins_an_unready_pod() {
    let (scope, node_a, _) = two_nodes("pinned");
    scope.run_on(scope.deployment("web", 1), &node_a);
    scope.set_ready(name_of(&scope.pods("web")[0]), false);
    add_pdb(&scope, "web", json!({"maxUnavailable": 1}));
    assert_fix_works(&scope, &node_a, "", "budget-pins-unready-pod");
}

#[test]
fn a_budget_that_cannot_be_computed() {
    let (scope, node_a, node_b) = two_nodes("failing");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    scope.run_on(scope.job("report"), &node_b);
    add_failing_pdb(&scope);
    assert_fix_works(&scope, &node_a, "", "budget-failing");
}

/// Creates a PDB that cannot be computed: it needs the replica count of every pod's controller, and a
/// Job has none.
fn add_failing_pdb(scope: &Scope) {
    let spec = json!({"maxUnavailable": 1, "selector": {}});
    scope.create(scope.object("policy/v1", "PodDisruptionBudget", "all", spec));
    wait_until("the budget fails", || {
        scope.get("PodDisruptionBudget", "all")["status"]["conditions"][0]["reason"] == "SyncFailed"
    });
}

#[test]
fn a_budget_over_a_job_alone_is_awaited_until_the_job_has_finished() {
    let (scope, node_a, _) = two_nodes("shield");
    scope.run_on(scope.job("report"), &node_a);
    add_failing_pdb(&scope);
    let user = scope.lab().admin();

    let running = drain_as(&user, &node_a).spawn();
    let asked =
        || user.requests().iter().filter(|request| request.subresource == "eviction").count();
    wait_until("the eviction is refused repeatedly", || asked() > 2);
    scope.finish(name_of(&scope.pods("report")[0]), "Succeeded");

    running.wait().expect_code(0);
}

#[test]
fn the_report_gives_the_verdict_the_plan_and_the_fix() {
    let (scope, node_a, node_b) = two_nodes("text");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    scope.run_on(scope.deployment("cart", 1), &node_a);
    add_pdb(&scope, "cart", json!({"minAvailable": 1}));
    insta::assert_snapshot!(with_stable_names(
        &scope,
        &drain(&scope, &node_a).run().expect_code(1).stdout
    ));
}

#[test]
fn apply_fixes_and_checks_again_and_drains_nothing() {
    let (scope, node_a, node_b) = two_nodes("apply");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    add_pdb(&scope, "web", json!({"maxUnavailable": 0}));
    let user = scope.lab().admin();

    drain_as(&user, &format!("{node_a} --apply --yes")).run().expect_code(0);

    let written: Vec<_> = user.writes().into_iter().map(|write| write.resource).collect();
    assert_eq!(written, ["poddisruptionbudgets"]);
}

#[test]
fn after_a_fix_the_users_own_apply_succeeds_and_resets_nothing() {
    let (scope, node_a, node_b) = two_nodes("own");
    let mut web = scope.deployment("web", 0);
    web["spec"].as_object_mut().unwrap().remove("replicas");
    scope.set_cordon(&node_b, true);
    scope.lab().kubectl_apply(&web.to_string());
    // As an HPA scales it.
    scope
        .lab()
        .kubectl()
        .args(["scale", "deployment/web", "--replicas=3", "-n", scope.namespace()])
        .run()
        .expect_code(0);
    scope.settle(&web);
    scope.set_cordon(&node_b, false);

    apply_fix(&scope, &node_a);

    let fixed = scope.get("Deployment", "web");
    assert!(fixed["spec"]["template"]["spec"]["topologySpreadConstraints"].is_array());
    assert_eq!(scope.get("PodDisruptionBudget", "web")["spec"]["maxUnavailable"], 1);
    scope.lab().kubectl_apply(&web.to_string());
    assert_eq!(scope.get("Deployment", "web")["spec"]["replicas"], 3);
}

/// Ready pods of `app` that no controller replaces, one on each of the nodes.
fn add_bare_pods(scope: &Scope, app: &str, nodes: &[&str]) {
    for (number, node) in nodes.iter().enumerate() {
        let mut pod = scope.pod(app, node);
        pod["metadata"]["name"] = json!(format!("{app}-{number}"));
        scope.run(pod);
    }
}

#[test]
fn a_budget_that_runs_out_partway() {
    let (scope, node_a, _) = two_nodes("runs-out");
    add_bare_pods(&scope, "web", &[&node_a, &node_a]);
    add_pdb(&scope, "web", json!({"minAvailable": 1}));
    let line = format!("{node_a} --force");
    assert_refused(&scope, &line, "budget-runs-out");
    let fix = drain(&scope, &format!("{line} -o yaml --allow budget-weakened")).run().stdout;

    drain(&scope, &format!("{line} --allow budget-runs-out --timeout 5s")).run().expect_code(1);
    assert_eq!(ready(&scope, "web"), 1, "the server holds the second pod");
    scope.lab().kubectl_apply(&fix);
    wait_until("the check passes", || check(&scope, &line)["ok"] == true);
    assert_drains(&scope, &node_a, "--force");
}

#[test]
fn a_budget_whose_status_is_stale_holds_the_drain_until_it_is_current() {
    // With no controller, the test writes the status.
    let lab = Lab::start(Options::api_server_only());
    let scope = lab.scope("stale");
    let [node_a, node_b] = scope.nodes(["a", "b"]);
    add_bare_pods(&scope, "web", &[&node_a, &node_b]);
    scope.create(scope.pdb("web", json!({"minAvailable": 1})));
    finding(&check(&scope, &format!("{node_a} --force")), "budget-stale");
    drain(&scope, &format!("{node_a} --force --timeout 2s")).run().expect_code(1);
    assert_eq!(ready(&scope, "web"), 2);

    let current = json!({"observedGeneration": 1, "currentHealthy": 2, "desiredHealthy": 1, "expectedPods": 2, "disruptionsAllowed": 1});
    scope.patch_status("PodDisruptionBudget", "web", current);
    assert_drains(&scope, &node_a, "--force");
}

#[test]
fn a_budget_that_its_operator_will_remove_is_awaited() {
    let (scope, node_a, _) = two_nodes("held");
    let mut manager = scope.pod("manager", &node_a);
    manager["metadata"]["labels"]["longhorn.io/component"] = json!("instance-manager");
    scope.run(manager);
    add_pdb(&scope, "manager", json!({"minAvailable": 1}));
    let selector = json!({"matchLabels": {"longhorn.io/component": "instance-manager"}});
    scope.settle(&scope.patch(
        "PodDisruptionBudget",
        "manager",
        json!({"spec": {"selector": selector}}),
    ));
    let report = check(&scope, &format!("{node_a} --force"));
    assert_eq!(finding(&report, "budget-handover")["severity"], "unknown");
    let output =
        drain(&scope, &format!("{node_a} --force --ready-timeout 1s")).run().expect_code(1);
    assert!(output.stdout.contains("did not release its pod within 1s"), "{output}");

    let mut running = drain(&scope, &format!("{node_a} --force")).spawn();
    running.wait_for_output("PDB manager needs");
    scope.delete("PodDisruptionBudget", "manager");
    running.wait().expect_code(0);
}
