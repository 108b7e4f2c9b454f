//! The least roles for what an audit log shows.

use safeops_lab::{Lab, Value, json, wait_until};

use crate::support::*;

const APP: &str = "system:serviceaccount:ops:app";

/// `target` is `RESOURCE[/SUB] NAMESPACE NAME`, of which the last two may be left out.
fn event(verb: &str, target: &str, code: u16) -> Value {
    let mut words = target.split(' ');
    let mut resource = words.next().unwrap().split('/');
    json!({"stage": "ResponseComplete", "verb": verb, "user": {"username": APP}, "responseStatus": {"code": code},
        "objectRef": {"resource": resource.next(), "subresource": resource.next(), "namespace": words.next(), "name": words.next()},
        "requestReceivedTimestamp": "2026-03-02T08:15:00.000000Z",
        "annotations": {"authorization.k8s.io/decision": if code == 403 { "forbid" } else { "allow" }}})
}

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

fn least(log: &str, objects: &[&Value]) -> Value {
    let objects = manifest(&[objects, &[&account("ops", "app")]].concat());
    offline("--least log --serviceaccount ops:app -f in -o json", &[("log", log), ("in", &objects)])
        .json()
}

#[test]
fn each_request_needs_what_the_authorizer_was_asked() {
    let as_other = |mut event: Value| {
        event["impersonatedUser"] =
            json!({"username": "dana", "groups": ["system:authenticated", "admins"]});
        event
    };
    let path = |uri: &str| json!({"verb": "get", "requestURI": uri, "user": {"username": APP}});
    let many: Vec<_> =
        (0..11).map(|index| event("get", &format!("secrets a s{index}"), 200)).collect();
    let everywhere: Vec<_> =
        (0..300).map(|index| event("list", &format!("pods n{index}"), 200)).collect();
    for (events, expected) in [
        (
            vec![event("get", "secrets a one", 404), event("list", "nodes", 403)],
            "get secrets=one in a",
        ),
        (vec![event("create", "configmaps a one", 201)], "create configmaps in a"),
        (
            vec![event("patch", "configmaps a one", 201)],
            "create configmaps in a, patch configmaps=one in a",
        ),
        (
            vec![event("get", "pods/exec a web-x2x4p", 101)],
            "create pods/exec in a, get pods/exec in a",
        ),
        (vec![event("list", "pods a", 200), event("list", "pods", 200)], "list pods"),
        (vec![path("/version?timeout=32s"), path("/metrics")], "get path /metrics"),
        (
            vec![as_other(event("delete", "nodes", 200))],
            "impersonate groups=admins, impersonate users=dana",
        ),
        (many, "get secrets in a"),
        (everywhere, "list pods"),
    ] {
        assert_eq!(granted(&least(&lines(&events), &[])).join(", "), expected);
    }
}

#[test]
fn an_event_is_read_in_each_wrapping() {
    let one = event("list", "pods a", 200);
    let mut long = one.clone();
    long["responseObject"] = json!("x".repeat(3 << 20));
    let gke = json!({"labels": one["annotations"], "protoPayload": {"authenticationInfo": {"principalEmail": APP},
        "methodName": "io.k8s.core.v1.pods.list", "resourceName": "core/v1/namespaces/a/pods"}});
    for line in [
        format!("\u{feff}{one}\r\n\r\n"),
        format!("control-plane-1 {one}\n"),
        format!("{long}\n"),
        lines(&[json!({"kind": "EventList", "items": [one]})]),
        lines(&[json!({"properties": {"log": one.to_string()}})]),
        lines(&[gke]),
    ] {
        let report = least(&(line + &lines(&[event("list", "nodes", 200)])), &[]);
        assert_eq!(granted(&report), ["list nodes", "list pods in a"]);
        assert!(!findings(&report).contains(&"unknown needs-left-out".into()));
    }
    let damaged = least(&format!("{one}\n{}", &one.to_string()[..40]), &[]);
    assert!(findings(&damaged).contains(&"unknown needs-left-out".into()));
    for log in [format!("{one:#}"), json!([one, long]).to_string()] {
        assert!(offline("--least log", &[("log", &log)]).expect_code(2).stderr.contains("jq -c"));
    }
}

#[test]
fn the_report_gives_the_period_and_what_was_never_used() {
    let mut later = event("list", "nodes", 200);
    later["user"]["username"] = json!("dana");
    later["requestReceivedTimestamp"] = json!("2026-03-09T10:00:00.5Z");
    let log = lines(&[later, event("list", "pods shop", 200)]);
    let wide = role("", "wide", &[rule("list", "", "pods secrets")]);
    let files = [("log", &*log), ("in", &manifest(&[&wide, &binding("", &wide, "ops:app")]))];
    insta::assert_snapshot!(
        offline("--least log --serviceaccount ops:app -f in", &files).expect_code(0).stdout
    );
    assert!(
        offline("--least log -f in", &files).expect_code(2).stderr.contains("--serviceaccount")
    );
    let absent = offline("--least log --serviceaccount ops:other -f in -o json", &files).json();
    assert_eq!(findings(&absent), ["unknown least-roles"]);
}

#[test]
fn the_needs_of_the_account_s_component_are_kept_unless_they_are_a_dangerous_guess() {
    let log = lines(&[event("list", "pods", 200)]);
    let of_image =
        |image: &str| granted(&least(&log, &[&deployment("ops", image, "--source=service")]));
    assert!(of_image("external-dns:v0.19.0").contains(&"list services".into()));
    assert_eq!(of_image("kured:1.17.1").len(), 1);
}

#[test]
fn a_need_that_is_withheld_or_in_doubt_stays_out_of_the_roles() {
    let log = lines(&[event("list", "pods ops", 200)]);
    let prometheus = deployment("ops", "prometheus:v3.0.0", "");
    assert_eq!(granted(&least(&log, &[&prometheus])), ["list pods in ops"]);

    let keys = role("", "keys", &[rule("list", "", "secrets")]);
    let other = manifest(&[&keys, &binding("", &keys, "ops:hook")]);
    let run = |flags: &str| {
        let line = format!("other --least log -o json {flags}");
        granted(&offline(&line, &[("log", &*log), ("other", &*other)]).json())
    };
    assert_eq!(run(""), ["list pods in ops"]);
    assert_eq!(run("--allow needs-of-other-identities"), ["list pods in ops", "list secrets"]);
}

#[test]
fn a_namespace_in_the_body_of_a_cluster_scoped_object_does_not_count() {
    for (target, uri, expected) in [
        ("persistentvolumes a one", "/api/v1/persistentvolumes", "create persistentvolumes"),
        ("configmaps a one", "/api/v1/namespaces/a/configmaps", "create configmaps in a"),
    ] {
        let mut created = event("create", target, 201);
        created["requestURI"] = json!(uri);
        assert_eq!(granted(&least(&lines(&[created]), &[])), [expected]);
    }
}

#[test]
fn the_needs_are_not_saved_over_the_log() {
    let log = lines(&[event("list", "pods a", 200)]);
    let output = offline("--least log --save ./log", &[("log", &*log)]).expect_code(2);
    assert!(output.stderr.contains("would overwrite an input"), "{output}");
}

#[test]
fn the_logged_requests_meet_no_403_under_the_least_roles() {
    let lab = Lab::shared();
    let scope = lab.scope("least");
    let namespace = scope.namespace();
    lab.create(account(namespace, "app"));
    let app = lab.service_account(namespace, "app");
    let mut wide = binding("", &role("", "cluster-admin", &[]), &format!("{namespace}:app"));
    wide["metadata"]["name"] = json!(namespace);
    lab.create(wide);
    let may_list_secrets = || app.may(json!({"verb": "list", "resource": "secrets"}));
    wait_until("the account is an admin", may_list_secrets);
    scope.create(scope.deployment("web", 0));
    let applied = "apiVersion: v1\nkind: Secret\nmetadata: {name: applied}";
    let work = || {
        for line in [
            "get nodes",
            "get --raw /metrics/slis",
            &format!("get namespace {namespace}"),
            "create configmap one",
            "label configmap one a=b",
            "delete configmap one",
            "apply --server-side -f -",
            "delete secret applied",
            "scale deployment web --replicas=0",
            &format!("get --raw /api/v1/namespaces/{namespace}/pods?watch=true&timeoutSeconds=1"),
        ] {
            app.kubectl()
                .args(["-n", namespace])
                .args(line.split(' '))
                .stdin(applied)
                .run()
                .expect_code(0);
        }
    };
    work();
    app.requests();

    let line = format!("--serviceaccount {namespace}:app -o yaml --least");
    let output = live(&lab.admin(), &line).arg(lab.audit_log()).run().expect_code(0);
    assert!(
        output.stderr.contains("ClusterRole cluster-admin") && !output.stdout.contains('*'),
        "{output}"
    );
    lab.kubectl_apply(&output.stdout);
    lab.delete("ClusterRoleBinding", "", namespace);
    wait_until("the account is no admin", || !may_list_secrets());
    eventually(0, || live(&lab.admin(), &line).arg(lab.audit_log()));
    work();
    let refused: Vec<_> =
        app.requests().into_iter().filter(|request| request.status == Some(403)).collect();
    assert!(refused.is_empty(), "{refused:#?}");
}

#[test]
fn a_gke_entry_without_a_decision_is_judged_by_its_code() {
    let entry = |resource: &str, code: u16| {
        json!({"protoPayload": {"authenticationInfo": {"principalEmail": APP}, "status": {"code": code},
            "methodName": format!("io.k8s.core.v1.{resource}.list"), "resourceName": format!("core/v1/{resource}")}})
    };
    let log = lines(&[entry("nodes", 0), entry("secrets", 7), entry("pods", 16)]);
    assert_eq!(granted(&least(&log, &[])), ["list nodes"]);
}
