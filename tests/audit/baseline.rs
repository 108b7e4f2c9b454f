//! `--baseline` hides what it knew, and nothing else.

use std::fs;

use crate::support::*;

/// The faults of `now` that the report on `then` does not hide.
fn new_faults(then: &[Value], now: &[Value], flags: &str) -> Vec<String> {
    let baseline = tempfile::NamedTempFile::new().unwrap();
    fs::write(&baseline, offline(then, &format!("{flags} -o json")).stdout).unwrap();
    let flags = format!("{flags} --baseline {} -o json", baseline.path().display());
    faults(&offline(now, &flags).json())
}

fn with_pod(name: &str, pod: Value) -> Value {
    with(deployment(name, 2), json!({"spec": {"template": {"spec": pod}}}))
}

#[test]
fn a_warning_that_has_become_an_error_is_new() {
    let uid = |name: &str| json!({"metadata": {"uid": name}});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let limits = json!({"minReplicas": 2, "maxReplicas": 9, "scaleTargetRef": target});
    let dump = |replicas: u32| {
        [
            with(deployment("web", replicas), uid("a")),
            with(pdb("web", json!({"minAvailable": 2})), uid("b")),
            with(
                object("autoscaling/v2", "HorizontalPodAutoscaler", "web", limits.clone()),
                uid("c"),
            ),
        ]
    };
    assert_eq!(new_faults(&dump(5), &dump(2), ""), ["error budget-never-allows web"]);
    assert_eq!(new_faults(&dump(5), &dump(5), ""), [""; 0]);
    assert_eq!(new_faults(&dump(2), &dump(5), ""), [""; 0]);
}

#[test]
fn a_further_field_at_fault_is_new() {
    let uid = with_pod("web", json!({"securityContext": {"runAsUser": 1000}}));
    let host = with(uid.clone(), json!({"spec": {"template": {"spec": {"hostPID": true}}}}));
    let uid = [uid];
    let host = [host];
    assert_eq!(new_faults(&uid, &host, "--openshift-version 4.20"), ["error scc-refused web"]);
    assert_eq!(new_faults(&uid, &uid, "--openshift-version 4.20"), [""; 0]);
}

#[test]
fn another_value_in_a_field_that_it_knew_is_new() {
    let with_context = |context: Value| {
        let container = json!({"name": "app", "image": "app:1", "securityContext": context});
        [with_pod("web", json!({"containers": [container]}))]
    };
    let uid = |uid: u32| with_context(json!({"runAsUser": uid}));
    let adding = |names: &[&str]| with_context(json!({"capabilities": {"add": names}}));
    for (then, now, is_new) in [
        (uid(1000), uid(0), true),
        (uid(1000), uid(1000), false),
        (adding(&["CHOWN"]), adding(&["CHOWN", "SYS_ADMIN"]), true),
        (adding(&["CHOWN", "SYS_ADMIN"]), adding(&["CHOWN"]), false),
    ] {
        let expected: &[&str] = if is_new { &["error scc-refused web"] } else { &[] };
        assert_eq!(new_faults(&then, &now, "--openshift-version 4.20"), expected, "{now:?}");
    }
}

#[test]
fn a_further_violation_of_pod_security_is_new() {
    let labels = json!({"pod-security.kubernetes.io/enforce": "baseline"});
    let with_context = |context: Value| {
        let container = json!({"name": "app", "image": "app:1", "securityContext": context});
        let workload = with_pod("web", json!({"containers": [container]}));
        let metadata = json!({"name": workload["metadata"]["namespace"], "labels": labels});
        [json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}), workload]
    };
    let known = with_context(json!({"capabilities": {"add": ["NET_ADMIN"]}}));
    assert_eq!(new_faults(&known, &known, "--only drain"), [""; 0]);
    for worse in [
        json!({"capabilities": {"add": ["NET_ADMIN", "SYS_ADMIN"]}}),
        json!({"capabilities": {"add": ["NET_ADMIN"]}, "privileged": true}),
    ] {
        let faults = new_faults(&known, &with_context(worse), "--only drain");
        assert!(matches!(&faults[..], [fault] if fault.ends_with("admission-refused web")));
    }
}

#[test]
fn a_pdb_that_keeps_still_fewer_members_of_a_quorum_is_new() {
    let keeping = |members: u32| {
        let etcd = json!({"name": "etcd", "image": "quay.io/coreos/etcd:v3.6.0"});
        let template = json!({"spec": {"containers": [etcd]}});
        let set = json!({"kind": "StatefulSet", "spec": {"template": template}});
        [with(deployment("etcd", 5), set), pdb("etcd", json!({"minAvailable": members}))]
    };
    assert_eq!(new_faults(&keeping(2), &keeping(2), ""), [""; 0]);
    assert_eq!(new_faults(&keeping(2), &keeping(1), ""), ["warning quorum-lost etcd"]);
}

#[test]
fn what_could_not_be_checked_is_never_hidden() {
    let database = [object("db.example.com/v1", "Database", "stock", json!({"image": "db:1"}))];
    let faults = new_faults(&database, &database, "--openshift-version 4.20");
    assert_eq!(faults, ["unknown scc-unchecked stock"]);
}

#[test]
fn a_context_whose_login_hangs_fails_with_any_baseline() {
    let folder = tempfile::tempdir().unwrap();
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sleep", "args": ["600"]});
    // The login never ends, so nothing is sent to this address.
    let config = json!({
        "clusters": [{"name": "far", "cluster": {"server": "https://far.invalid"}}],
        "users": [{"name": "me", "user": {"exec": exec}}],
        "contexts": [{"name": "far", "context": {"cluster": "far", "user": "me"}}],
    });
    fs::write(folder.path().join("config"), config.to_string()).unwrap();
    let run = |flags: &str| {
        let flags =
            format!("--kubeconfig config --contexts * --request-timeout 100ms -o json {flags}");
        audit(Cmd::new(PLUGIN).current_dir(folder.path()), &flags).expect_code(1)
    };
    fs::write(folder.path().join("baseline"), run("").stdout).unwrap();
    let report = run("--baseline baseline").json();
    assert_eq!(faults(&report), ["error context-unreachable in far"]);
    assert!(text(&report["findings"][0]["message"]).contains("gave no answer"), "{report:#}");
}
