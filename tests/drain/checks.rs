//! Each blocker other than a budget is real, and is named before any write.

use crate::support::*;

/// Deletes the node's pod, and waits until its ReplicaSet reports this cause for not replacing it.
fn assert_no_pod_is_created(scope: &Scope, node: &str, cause: &str) {
    scope.delete("Pod", name_of(&scope.pods_on(node)[0]));
    wait_until("the controller is refused", || {
        scope
            .list("ReplicaSet")
            .iter()
            .any(|set| text(&set["status"]["conditions"][0]["message"]).contains(cause))
    });
}

#[test]
fn replacements_are_placed_cumulatively() {
    let (scope, node_a, node_b) = two_nodes("room");
    scope.run(requesting(scope.pod("filler", &node_b), "4500m"));
    scope.run_all_on(
        ["cart", "web"].map(|app| requesting(scope.deployment(app, 1), "2500m")).into(),
        &node_a,
    );
    let mut tainted = scope.node("c");
    tainted["spec"]["taints"] = json!([{"key": "team", "effect": "NoSchedule"}]);
    scope.create(tainted);

    let report = assert_refused(&scope, &node_a, "no-room");
    let message = text(&finding(&report, "no-room")["message"]);
    assert!(
        message.contains("1 lacks 1.5 CPU") && message.contains("1 has taint team"),
        "{message}"
    );
    assert_eq!(
        findings(&check(&scope, &format!("{node_a} --node-autoscaler yes"))).last().unwrap(),
        "unknown placement-unknown"
    );

    assert_drains(&scope, &node_a, "--allow no-room");
    assert_eq!(ready(&scope, "web") + ready(&scope, "cart"), 1);
}

#[test]
fn a_replacement_is_built_from_the_current_template() {
    let (scope, node_a, node_b) = two_nodes("template");
    let mut db = scope.stateful_set("db", 1);
    db["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    scope.run_on(db, &node_a);
    scope.patch(
        "StatefulSet",
        "db",
        json!({"spec": {"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}}}),
    );
    assert_refused(&scope, &node_a, "no-room");

    scope.patch("Node", &node_b, json!({"metadata": {"labels": {"disk": "ssd"}}}));
    assert_drains(&scope, &node_a, "");
}

#[test]
fn pod_security_that_arrived_after_the_pod() {
    let (scope, node_a, _) = two_nodes("psa");
    scope.run_on(scope.deployment("web", 1), &node_a);
    let enforce =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    scope.patch("Namespace", scope.namespace(), enforce);
    wait_until("admission hears of it", || check(&scope, &node_a)["ok"] == false);

    let report = assert_refused(&scope, &node_a, "admission-refused");
    assert!(text(&finding(&report, "admission-refused")["message"]).contains("PodSecurity"));

    let reader = scope.lab().user();
    reader.grant("", json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]));
    let without_dry_run = drain_as(&reader, &format!("{node_a} --dry-run -o json")).run().json();
    assert_eq!(finding(&without_dry_run, "admission-refused")["severity"], "error");
    assert_no_pod_is_created(&scope, &node_a, "PodSecurity");
}

#[test]
fn a_policy_webhook_that_arrived_after_the_pod() {
    let (scope, node_a, _) = two_nodes("policy");
    scope.run_on(scope.deployment("web", 1), &node_a);
    let _webhook =
        scope.webhook(Admits::PodCreate, |_| Verdict::Deny(403, "images must be signed".into()));

    let report = assert_refused(&scope, &node_a, "admission-refused");

    assert!(
        text(&finding(&report, "admission-refused")["message"]).contains("images must be signed")
    );
    assert_no_pod_is_created(&scope, &node_a, "images must be signed");
}

#[test]
fn a_quota_that_arrived_after_the_pod() {
    let (scope, node_a, node_b) = two_nodes("quota");
    scope.run_across(requesting(scope.deployment("web", 2), "1"), &[&node_a, &node_b]);
    add_quota(&scope, json!({"requests.cpu": "1"}));

    assert_eq!(assert_refused(&scope, &node_a, "quota-exceeded")["pods"][0]["action"], "blocked");

    apply_fix(&scope, &node_a);
    assert_drains(&scope, &node_a, "");
}

#[test]
fn a_reference_that_is_gone() {
    type Refer = fn(&mut Value, &str);
    let cases: [(&str, &str, Value, Refer); 5] = [
        ("v1", "ConfigMap", json!({}), |spec, name| {
            spec["volumes"] = json!([{"name": "v", "configMap": {"name": name}}])
        }),
        ("v1", "Secret", json!({"stringData": {"key": "hunter2"}}), |spec, name| {
            spec["containers"][0]["envFrom"] = json!([{"secretRef": {"name": name}}])
        }),
        ("v1", "ServiceAccount", json!({}), |spec, name| spec["serviceAccountName"] = json!(name)),
        ("scheduling.k8s.io/v1", "PriorityClass", json!({"value": 5}), |spec, name| {
            spec["priorityClassName"] = json!(name)
        }),
        ("node.k8s.io/v1", "RuntimeClass", json!({"handler": "runc"}), |spec, name| {
            spec["runtimeClassName"] = json!(name)
        }),
    ];
    for (api_version, kind, mut object, refer) in cases {
        let (scope, node_a, node_b) = two_nodes("gone");
        let name = scope.namespace();
        object["apiVersion"] = json!(api_version);
        object["kind"] = json!(kind);
        object["metadata"] = json!({"name": name});
        scope.create(object);
        let mut web = scope.deployment("web", 2);
        refer(pod_spec(&mut web), name);
        scope.run_across(web, &[&node_a, &node_b]);
        assert_eq!(findings(&check(&scope, &node_a)), [""; 0], "{kind}");
        scope.delete(kind, name);

        let report = assert_refused(&scope, &node_a, "missing-reference");

        assert_eq!(findings(&report), ["error missing-reference"], "{kind}");
        assert_eq!(finding(&report, "missing-reference")["object"]["kind"], kind);
        if ["ServiceAccount", "PriorityClass"].contains(&kind) {
            apply_fix(&scope, &node_a);
            assert_drains(&scope, &node_a, "");
        }
    }
}

fn login_secret() -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"},
        "stringData": {"user": "cart", "password": "hunter2"}})
}

/// Two nodes with a replica each, which takes the key `password` of the Secret `login`.
fn using_a_secret_key(name: &str) -> (Scope<'static>, String) {
    let (scope, node_a, node_b) = two_nodes(name);
    scope.create(login_secret());
    let mut web = scope.deployment("web", 2);
    let from = json!({"secretKeyRef": {"name": "login", "key": "password"}});
    pod_spec(&mut web)["containers"][0]["env"] = json!([{"name": "PASSWORD", "valueFrom": from}]);
    scope.run_across(web, &[&node_a, &node_b]);
    (scope, node_a)
}

#[test]
fn a_key_that_has_gone_from_a_secret() {
    let (scope, node) = using_a_secret_key("secret-key");
    assert_eq!(findings(&check(&scope, &node)), [""; 0]);

    let renamed = json!({"data": {"password": null, "pass": "aHVudGVyMg=="}});
    scope.patch("Secret", "login", renamed);

    let report = assert_refused(&scope, &node, "missing-reference");
    assert_eq!(findings(&report), ["error missing-reference"]);
    let missing = finding(&report, "missing-reference");
    assert_eq!(missing["object"]["kind"], "Secret");
    assert!(text(&missing["message"]).ends_with("lacks the key password."), "{missing}");
}

#[test]
fn a_secrets_data_is_read_only_in_doubt_and_the_read_may_be_refused() {
    let (scope, node) = using_a_secret_key("secret-read");
    let is_read =
        |path: &str, query: &str| path.ends_with("/secrets") && query.contains("fieldSelector");
    let proxy = scope.lab().admin().proxy(move |request| {
        if is_read(&request.path, &request.query) { Action::Fail(403) } else { Action::Pass }
    });
    let reads =
        || proxy.requests().iter().filter(|request| is_read(&request.path, &request.query)).count();
    let check = || drain_through(&proxy, &format!("{node} --dry-run -o json")).run().json();
    assert_eq!(findings(&check()), [""; 0]);
    assert_eq!(reads(), 0);

    scope.patch("Secret", "login", json!({"data": {"password": null}}));

    assert_eq!(findings(&check()), ["unknown missing-reference"]);
    assert_eq!(reads(), 1);
}

#[test]
fn a_secret_whose_keys_have_no_owner_is_judged_by_its_data() {
    let (scope, node) = using_a_secret_key("unowned-key");
    // One empty entry is how a client clears `managedFields`.
    scope.patch("Secret", "login", json!({"metadata": {"managedFields": [{}]}}));
    assert_eq!(findings(&check(&scope, &node)), [""; 0]);

    scope.patch("Secret", "login", json!({"data": {"password": null, "pass": "aHVudGVyMg=="}}));

    assert_eq!(findings(&check(&scope, &node)), ["error missing-reference"]);
    let verbose = drain(&scope, &format!("{node} --dry-run -v=10")).run().expect_code(1);
    let printed = verbose.stdout + &verbose.stderr;
    assert!(!printed.contains("aHVudGVyMg") && !printed.contains("hunter2"), "{printed}");
}

#[test]
fn a_key_that_a_server_side_apply_still_names_is_not_taken_for_present() {
    let (scope, node) = using_a_secret_key("applied-key");
    let mut login = login_secret();
    login["metadata"]["namespace"] = json!(scope.namespace());
    scope.delete("Secret", "login");
    // The second apply leaves the key `old` with no owner, so the number of keys is no evidence.
    for keys in [json!({"old": "1"}), json!({"user": "cart", "password": "hunter2"})] {
        login["stringData"] = keys;
        let file = scope.lab().file("applied-login.json", &login.to_string());
        let apply = scope.lab().cmd("kubectl").args(["apply", "--server-side", "-f"]);
        apply.args([file.to_str().unwrap()]).run().expect_code(0);
    }
    assert_eq!(findings(&check(&scope, &node)), [""; 0]);

    scope.patch("Secret", "login", json!({"data": {"password": null}}));

    assert_eq!(findings(&check(&scope, &node)), ["error missing-reference"]);
}

#[test]
fn a_file_with_some_keys_of_a_live_secret_raises_no_error() {
    let (scope, node) = using_a_secret_key("partial-secret");
    let mut login = login_secret();
    login["metadata"]["namespace"] = json!(scope.namespace());
    login["stringData"] = json!({"extra": "1"});
    let file = scope.lab().file("partial-login.json", &login.to_string());
    let line = format!("{node} --live -f {}", file.display());

    let report = check(&scope, &line);

    assert_eq!(findings(&report), ["unknown missing-reference"]);
    let message = text(&finding(&report, "missing-reference")["message"]);
    assert!(message.starts_with("Could not tell whether it has the key password,"), "{message}");
    let strict = format!("{line} --strict");
    drain(&scope, &strict).run().expect_code(1);
    let allow = format!("--allow missing-reference={}/login", scope.namespace());
    drain(&scope, &format!("{strict} {allow}")).run().expect_code(0);
}

#[test]
fn a_secrets_annotation_accepts_a_finding_on_it() {
    let (scope, node) = using_a_secret_key("accepted-key");
    let annotations = json!({"kubectl-safeops/allow": "missing-reference"});
    let patch = json!({"metadata": {"annotations": annotations}, "data": {"password": null}});
    scope.patch("Secret", "login", patch);

    let report = check(&scope, &node);

    assert_eq!(findings(&report), ["warning missing-reference"]);
}

#[test]
fn a_pod_that_would_come_straight_back() {
    let (scope, node_a, _) = two_nodes("back");
    let mut web = scope.deployment("web", 1);
    pod_spec(&mut web)["nodeName"] = json!(node_a);
    let web = scope.run(web);
    assert_refused(&scope, &node_a, "pod-returns");
    let mut corrected = web.clone();
    pod_spec(&mut corrected)["nodeName"] = Value::Null;
    let corrected = scope.lab().file("web.json", &corrected.to_string());
    assert_eq!(check(&scope, &format!("{node_a} --live -f {}", corrected.display()))["ok"], true);

    scope.lab().kubectl_apply(&drain(&scope, &format!("{node_a} -o yaml")).run().stdout);
    scope.settle(&web);
    assert_drains(&scope, &node_a, "");
}

#[test]
fn a_webhook_whose_only_backend_is_on_the_node() {
    let (scope, node_a, _) = two_nodes("backend");
    scope.run_on(scope.deployment("gate", 1), &node_a);
    scope.run(scope.service("gate"));
    let name = format!("{}.lab.safeops", scope.namespace());
    scope.create(json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name}, "webhooks": [{"name": name, "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"service": {"namespace": scope.namespace(), "name": "gate"}},
            "namespaceSelector": {"matchLabels": {SCOPE_LABEL: scope.namespace()}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]}]}));
    // The lab's pods serve nothing, so this caller is one who cannot make the dry run.
    let user = scope.lab().user();
    user.grant(
        "",
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "patch"]},
        {"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]}]),
    );

    let report =
        drain_as(&user, &format!("{node_a} --surge=false -o json")).run().expect_code(1).json();

    assert_eq!(finding(&report, "webhook-backend")["severity"], "error");
    assert!(text(&finding(&report, "webhook-backend")["hint"]).contains("--surge"));
    assert_eq!(user.writes().len(), 0);
}

#[test]
fn the_ecosystems_markers() {
    let (scope, node_a, node_b) = two_nodes("markers");
    let marks = [
        ("train", "karpenter.sh/do-not-disrupt", "true"),
        ("web", "cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    ];
    for (app, key, value) in marks {
        let mut workload = scope.deployment(app, 2);
        annotate_pods(&mut workload, key, value);
        scope.run_across(workload, &[&node_a, &node_b]);
    }

    let report = assert_refused(&scope, &node_a, "do-not-disrupt");

    assert_eq!(findings(&report), ["error do-not-disrupt", "warning not-safe-to-evict"]);
    assert_refused(
        &scope,
        &format!("{node_a} --force --allow do-not-disrupt=other/train"),
        "do-not-disrupt",
    );
    assert_drains(&scope, &node_a, &format!("--allow do-not-disrupt={}/train", scope.namespace()));
}

#[test]
fn downtime_is_a_warning_which_strict_makes_an_error() {
    let (scope, node_a, _) = two_nodes("downtime");
    scope.run_all_on(vec![scope.deployment("cart", 1), scope.deployment("web", 2)], &node_a);

    let report = check(&scope, &format!("{node_a} --surge=false"));

    assert_eq!(findings(&check(&scope, &node_a)), ["warning all-replicas-on-node"]);
    assert_eq!(findings(&report), ["warning single-replica", "warning all-replicas-on-node"]);
    assert!(text(&finding(&report, "single-replica")["hint"]).starts_with("--surge starts"));
    drain(&scope, &format!("{node_a} --strict")).run().expect_code(1);
    assert_in_service(&scope, &node_a);
    assert_drains(&scope, &node_a, "");
}
