//! The rights that a drain needs, and what it does without each of them.

use crate::support::*;

fn grant_reading_and_cordoning(user: &User) {
    user.grant(
        "",
        json!([
            {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list", "patch"]},
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"]},
            {"apiGroups": ["apps"], "resources": ["daemonsets"], "verbs": ["get"]},
        ]),
    );
}

fn grant_evicting(user: &User, scope: &Scope) {
    user.grant(
        scope.namespace(),
        json!([{"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]}]),
    );
}

#[test]
fn no_write_is_aimed_at_a_daemonset_pod_or_a_mirror_pod() {
    let (scope, node_a, node_b) = two_nodes("report");
    let system = scope.lab().scope("system");
    let mut logs = system.daemon_set("logs");
    pod_spec(&mut logs)["nodeSelector"][SCOPE_LABEL] = json!(scope.namespace());
    system.run(logs);
    let mut etcd = system.mirror_pod("etcd", &node_a);
    pod_spec(&mut etcd)["nodeSelector"] = json!({});
    system.run(etcd);
    scope.run_across(scope.deployment("web", 3), &[&node_a, &node_a, &node_b]);
    let staying = names(&system.pods_on(&node_a));
    let leaving = names(&scope.pods_on(&node_a));
    let user = scope.lab().user();
    grant_reading_and_cordoning(&user);
    grant_evicting(&user, &scope);

    for flags in ["", "--force"] {
        drain_as(&user, &format!("{node_a} --ignore-daemonsets {flags}")).run().expect_code(0);
    }

    assert_eq!(removals(&user), leaving);
    assert!(
        user.writes()
            .iter()
            .all(|write| write.namespace != system.namespace() && write.status != Some(403))
    );
    assert_eq!((staying.len(), names(&system.pods_on(&node_a))), (2, staying));
}

#[test]
fn a_missing_right_stops_the_drain_before_any_write_and_its_grant_lets_it_finish() {
    let (scope, node_a, node_b) = two_nodes("lacking");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    let user = scope.lab().user();
    grant_reading_and_cordoning(&user);

    let report = drain_as(&user, &format!("{node_a} -o json")).run().expect_code(1).json();
    let grant = &finding(&report, "drain-forbidden")["remediation"][0];
    assert_eq!(
        (text(&grant["kind"]), text(&grant["metadata"]["namespace"])),
        ("Role", scope.namespace())
    );
    assert_eq!(
        grant["rules"],
        json!([{"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]}])
    );
    assert_eq!(user.writes().len(), 0);

    scope.lab().kubectl_apply(&drain_as(&user, &format!("{node_a} -o yaml")).run().stdout);
    wait_until("the grant holds", || {
        drain_as(&user, &format!("{node_a} --dry-run")).run().code == 0
    });
    drain_as(&user, &node_a).run().expect_code(0);
    assert!(scope.pods_on(&node_a).is_empty());
}

#[test]
fn one_grant_is_enough_for_a_user_with_no_rights() {
    let (scope, node_a, node_b) = two_nodes("nobody");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    let user = scope.lab().user();

    let yaml = drain_as(&user, &format!("{node_a} -o yaml")).run().expect_code(1).stdout;
    drain_as(&user, &node_a).run().expect_code(1);
    assert_eq!(user.writes().len(), 0);

    scope.lab().kubectl_apply(&yaml);
    wait_until("the grant holds", || {
        drain_as(&user, &format!("{node_a} --dry-run")).run().code == 0
    });
    drain_as(&user, &node_a).run().expect_code(0);
}

#[test]
fn with_kubectls_rights_it_polls_keeps_a_replica_and_says_what_went_unchecked() {
    let (scope, node_a, _) = two_nodes("minimal");
    scope.run_all_on(vec![scope.deployment("web", 3), scope.deployment("cart", 2)], &node_a);
    add_pdb(&scope, "web", json!({"maxUnavailable": 1}));
    set_pod_delays(&scope, 300);
    let user = scope.lab().user();
    let pods = scope.record("Pod");
    grant_reading_and_cordoning(&user);
    grant_evicting(&user, &scope);

    let report = drain_as(&user, &format!("{node_a} -o json")).run().expect_code(0).json();

    assert_eq!((ready(&scope, "web"), ready(&scope, "cart")), (3, 2));
    assert_eq!((pods.least_ready("web"), pods.least_ready("cart")), (2, 1));
    assert!(text(&finding(&report, "budget-unknown")["message"]).contains("poddisruptionbudgets"));
    assert_eq!(finding(&report, "drain-unchecked")["severity"], "unknown");
}

#[test]
fn the_whole_profile_leaves_nothing_unchecked() {
    let (scope, node_a, node_b) = two_nodes("profile");
    scope.create(json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": scope.namespace()}, "value": 1}));
    let mut cart = scope.deployment("cart", 1);
    pod_spec(&mut cart)["priorityClassName"] = json!(scope.namespace());
    scope.run_all_on(vec![cart, scope.job("report")], &node_a);
    scope.run(scope.service("cart"));
    scope.run_across(scope.stateful_set("db", 2), &[&node_a, &node_b]);
    let user = scope.lab().user();
    let profile = ["can-i-profile", "safeops-drain", "--include-optional", "-A"];
    scope.lab().kubectl_apply(&user.cmd(PLUGIN).args(profile).args(["-o", "yaml"]).run().stdout);
    wait_until("the grant holds", || user.cmd(PLUGIN).args(profile).run().code == 0);

    let report = drain_as(&user, &format!("{node_a} {SURGE} -o json")).run().expect_code(0).json();

    assert_eq!(findings(&report), [""; 0], "{report:#}");
}

#[test]
fn a_surge_asks_for_the_right_to_patch() {
    let (scope, node_a, _) = two_nodes("unpatching");
    scope.run_on(scope.deployment("cart", 1), &node_a);
    let user = scope.lab().user();
    grant_reading_and_cordoning(&user);
    grant_evicting(&user, &scope);
    user.grant("", json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}]));

    let report = drain_as(&user, &format!("{node_a} --surge -o json")).run().expect_code(1).json();

    assert!(text(&finding(&report, "drain-forbidden")["message"]).contains("patch pods"));
    assert_eq!(user.writes().len(), 0);
}

#[test]
fn a_reader_can_ask_which_nodes_could_be_drained() {
    let lab = Lab::start(Options::default());
    let scope = lab.scope("reader");
    let [node_a, node_b] = scope.nodes(["a", "b"]);
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    let user = lab.user();
    user.grant("", json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]));

    let report = drain_as(&user, "--all --dry-run -o json").run().expect_code(0).json();

    assert_eq!([0, 1].map(|node| &report["nodes"][node]["drainable"]), [true, true]);
    assert!(report.to_string().contains("you may not dry-run an eviction"), "{report:#}");
    drain_as(&user, &node_a).run().expect_code(1);
}

/// Applies the grant of the note on missing rights, and waits until the drain has no such note.
#[track_caller]
fn apply_note(scope: &Scope, user: &User, node: &str) {
    let report =
        || drain_as(user, &format!("{node} --dry-run -o json")).run().expect_code(0).json();
    for object in finding(&report(), "settle-forbidden")["remediation"].as_array().unwrap() {
        scope.lab().kubectl_apply(&object.to_string());
    }
    wait_until("the grant holds", || !report().to_string().contains("settle-forbidden"));
}

#[test]
fn one_note_has_every_right_that_surge_and_settling_need() {
    let (scope, node_a, _) = two_nodes("optional");
    scope.run_on(scope.deployment("cart", 1), &node_a);
    scope.run(scope.service("cart"));
    add_pdb(&scope, "cart", json!({"maxUnavailable": 1}));
    let user = scope.lab().user();
    grant_reading_and_cordoning(&user);
    grant_evicting(&user, &scope);
    let pods = scope.record("Pod");

    apply_note(&scope, &user, &node_a);
    let output = drain_as(&user, &node_a).run().expect_code(0);

    assert!(output.stdout.contains("out of its Services"), "{output}");
    assert_eq!(pods.least_ready("cart"), 1);
}

#[test]
fn where_owner_references_are_guarded_a_surge_needs_the_right_to_delete() {
    let lab = Lab::start(Options { guard_owner_references: true, ..Options::default() });
    let scope = lab.scope("guarded");
    let [node_a, _] = scope.nodes(["a", "b"]);
    scope.run_on(scope.deployment("cart", 1), &node_a);
    let user = lab.user();
    user.grant(
        "",
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "patch"]}]),
    );
    grant_evicting(&user, &scope);
    let pods = scope.record("Pod");

    let asked = drain_as(&user, &format!("{node_a} --surge -o json")).run().expect_code(1).json();
    assert_eq!(
        finding(&asked, "drain-forbidden")["remediation"][0]["rules"][0]["verbs"],
        json!(["delete"])
    );
    let unasked =
        drain_as(&user, &format!("{node_a} --dry-run -o json")).run().expect_code(0).json();
    assert_eq!(finding(&unasked, "single-replica")["severity"], "warning");

    apply_note(&scope, &user, &node_a);
    drain_as(&user, &node_a).run().expect_code(0);
    assert_eq!(pods.least_ready("cart"), 1);
}

#[test]
fn no_grant_goes_unasked_to_a_service_account_that_other_workloads_may_use() {
    let (scope, node_a, node_b) = two_nodes("shared-account");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    let user = scope.lab().service_account(scope.namespace(), "ops");
    grant_reading_and_cordoning(&user);
    let forbidden = |flags: &str| {
        let report = drain_as(&user, &format!("{node_a} --dry-run -o json{flags}")).run().json();
        finding(&report, "drain-forbidden").clone()
    };
    let has_grant = |finding: &Value| finding["remediation"][0].is_object();
    let run_as_account = |name: &str| {
        let mut workload = scope.deployment(name, 0);
        workload["spec"]["template"]["spec"]["serviceAccountName"] = json!("ops");
        scope.create(workload);
    };

    // The account may not list CronJobs and the like, so it cannot tell who else uses it.
    assert!(!has_grant(&forbidden("")));
    let list_all = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}]);
    user.grant(scope.namespace(), list_all);
    run_as_account("drainer");
    wait_until("the account is known to have one user", || has_grant(&forbidden("")));

    run_as_account("reports");
    let withheld = forbidden("");
    assert!(!has_grant(&withheld) && text(&withheld["hint"]).contains("reports"), "{withheld:#}");
    assert!(has_grant(&forbidden(" --allow account-shared")));
}
