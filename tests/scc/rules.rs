//! Who may use which SCC, what is exempt, and the warnings.

use crate::support::*;

fn as_root() -> Value {
    deployment("web", json!({"runAsUser": 0}), json!({}))
}

#[test]
fn every_way_to_grant_an_scc_counts_and_no_other() {
    let role = |rule: Value| {
        let metadata = json!({"name": "own", "namespace": "shop"});
        let mut bound = binding("web", "own");
        bound["roleRef"] = json!({"kind": "Role", "name": "own"});
        vec![
            json!({"apiVersion": bound["apiVersion"], "kind": "Role", "metadata": metadata, "rules": [rule]}),
            bound,
        ]
    };
    let rule = |verb, name| json!({"apiGroups": ["security.openshift.io"], "resources": ["securitycontextconstraints"], "resourceNames": [name], "verbs": [verb]});
    let own = |key: &str, holder: &str| {
        scc("own", json!({"runAsUser": {"type": "RunAsAny"}, key: [holder]}))
    };
    let mut elsewhere = binding("web", "anyuid");
    elsewhere["metadata"]["namespace"] = json!("other");
    let table = [
        (vec![binding("web", "anyuid")], "", json!("anyuid")),
        (vec![binding("cart", "anyuid")], "", Value::Null),
        (vec![elsewhere], "", Value::Null),
        (role(rule("use", "anyuid")), "", json!("anyuid")),
        (role(rule("get", "anyuid")), "", Value::Null),
        (
            role(json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]})),
            "",
            json!("anyuid"),
        ),
        (vec![own("users", "system:serviceaccount:shop:web")], "", json!("own")),
        (vec![own("groups", "system:serviceaccounts:shop")], "", json!("own")),
        (vec![own("groups", "system:serviceaccounts:other")], "", Value::Null),
        // These ClusterRoles do not exist.
        (vec![own("users", "nobody"), binding("web", "own")], "", Value::Null),
        (vec![binding("web", "hostmount-anyuid")], "--openshift-version 4.14", Value::Null),
        (
            vec![binding("web", "hostmount-anyuid")],
            "--openshift-version 4.15",
            json!("hostmount-anyuid"),
        ),
    ];
    for (objects, flags, winner) in table {
        assert_eq!(
            admitted_by(&[&objects[..], &[as_root()]].concat(), flags),
            winner,
            "{objects:?}"
        );
    }
}

#[test]
fn exempt_namespaces_are_those_that_are_named() {
    let placed = |namespace: Value| {
        let mut workload = as_root();
        workload["metadata"]["namespace"] = namespace;
        workload
    };
    let mut rendered = placed(json!("default"));
    rendered["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "Helm"});
    let mut run_level = namespace(None);
    run_level["metadata"]["labels"] = json!({"openshift.io/run-level": "1"});
    for (objects, flags, exempt, expected) in [
        (vec![placed(json!("kube-system"))], "", true, &[][..]),
        (vec![as_root(), run_level], "", true, &[]),
        (vec![placed(json!("default"))], "", true, &["warning scc-exempt-namespace"]),
        (vec![rendered.clone()], "", true, &["error scc-exempt-namespace"]),
        (vec![rendered], "-n default", true, &["warning scc-exempt-namespace"]),
        (vec![placed(Value::Null)], "-n kube-system", true, &[]),
        // A chart that names no namespace is not headed for `default`.
        (vec![placed(Value::Null)], "", false, &["error scc-refused"]),
        (vec![placed(json!("openshift-logging"))], "", false, &["error scc-refused"]),
    ] {
        let report = judge(&objects, flags);
        assert_eq!(report["workloads"][0]["exempt"], exempt, "{objects:?}");
        assert_eq!(findings(&report), expected, "{objects:?}");
    }
}

#[test]
fn a_broader_scc_that_captures_the_pod_is_a_warning_with_a_pin() {
    let objects = [deployment("web", json!({}), json!({})), binding("web", "anyuid")];
    assert_eq!(findings(&judge(&objects, "")), ["warning scc-captured"]);
    let fixed = [&objects[..], &fix(&objects, "--strict")].concat();
    assert_eq!(admitted_by(&fixed, ""), "restricted-v2");
    assert_eq!(run(&objects, "--openshift-version 4.13 -o yaml").stdout, "");
    assert_eq!(findings(&judge(&[as_root(), binding("web", "anyuid")], "")), [""; 0]);
}

#[test]
fn a_uid_of_the_namespaces_range_is_a_warning_or_unknown() {
    let web = deployment("web", json!({"runAsUser": 1000680005}), json!({}));
    let known = [web.clone(), namespace(None)];
    assert_eq!(findings(&judge(&known, "")), ["warning scc-pinned-ids"]);
    fix(&known, "--strict");

    let web = [web];
    assert_eq!(findings(&judge(&web, "")), ["unknown scc-range-unknown"]);
    assert_eq!(findings(&judge(&web, "--uid-range 1000690000/10000")), ["error scc-refused"]);
    let report = judge(&web, "--uid-range 1000680000/10000");
    assert_eq!(findings(&report), ["warning scc-pinned-ids"]);
    assert!(
        report["assumptions"].to_string().contains("SELinux level of namespace shop is assumed")
    );
}

#[test]
fn pod_security_judges_the_pod_as_its_scc_leaves_it() {
    let objects = [deployment("web", json!({}), json!({})), namespace(Some("restricted"))];
    let report = judge(&objects, "--strict");
    assert_eq!(
        (&report["ok"], &report["workloads"][0]["podSecurityLevel"]),
        (&json!(true), &json!("baseline"))
    );
    assert_eq!(findings(&judge(&objects, "--scc restricted")), ["error pod-security-refused"]);
}

#[test]
fn an_incomplete_scc_or_namespace_fails_every_pod_in_one_finding() {
    let pods = [
        deployment("web", json!({}), json!({})),
        pinned(deployment("cart", json!({}), json!({})), "restricted-v2"),
    ];
    let report = judge(
        &[&pods[..], &[scc("half", json!({"runAsUser": {"type": "MustRunAs"}}))]].concat(),
        "",
    );
    assert_eq!(findings(&report), ["error scc-broken"]);
    assert!(text(&report["findings"][0]["message"]).starts_with("runAsUser.uid is missing"));
    assert_eq!(
        [0, 1].map(|index| report["workloads"][index]["admittedBy"].clone()),
        [Value::Null, json!("restricted-v2")]
    );

    let mut namespace = namespace(None);
    namespace["metadata"]["annotations"]["openshift.io/sa.scc.mcs"] = Value::Null;
    assert_eq!(
        findings(&judge(&[&pods[..], &[namespace]].concat(), "")),
        ["error scc-namespace-broken"]
    );
}

#[test]
fn several_versions_give_a_table() {
    let seccomp =
        deployment("cart", json!({"seccompProfile": {"type": "RuntimeDefault"}}), json!({}));
    let objects = [seccomp, deployment("web", json!({}), json!({})), namespace(None)];
    let flags = "--openshift-version 4.20,4.9,4.10";
    insta::assert_snapshot!(run(&objects, flags).expect_code(1).stdout);
    let cart = &judge(&objects, flags)["workloads"][0];
    assert_eq!(
        (&cart["admittedBy"], &cart["byVersion"]["4.20"]["admittedBy"]),
        (&Value::Null, &json!("restricted-v2"))
    );
}
