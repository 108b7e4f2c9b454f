//! A chart's own SCCs and grants, and its hooks.

use crate::support::*;

const ACCOUNT: &str = "system:serviceaccount:shop:web";
const SCC: &str = "SecurityContextConstraints";

fn as_root(name: &str, pod: Value) -> Value {
    deployment(name, json!({"runAsUser": 0}), pod)
}

fn own_scc(mut more: Value) -> Value {
    more["runAsUser"] = json!({"type": "RunAsAny"});
    scc("own", more)
}

fn hook(mut object: Value, events: &str, weight: i32) -> Value {
    object["metadata"]["annotations"] =
        json!({"helm.sh/hook": events, "helm.sh/hook-weight": weight.to_string()});
    object
}

fn job(name: &str) -> Value {
    let mut job = as_root("web", json!({}));
    json_patch::merge(
        &mut job,
        &json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}}),
    );
    job
}

fn message(objects: &[Value]) -> String {
    text(&judge(objects, "")["findings"][0]["message"]).into()
}

#[test]
fn an_scc_for_the_wrong_account_is_named_and_granted() {
    let objects =
        [own_scc(json!({"users": [format!("{ACCOUNT}-typo")]})), as_root("web", json!({}))];
    assert!(message(&objects).contains("web-typo"));
    assert_eq!(admitted_by(&[&objects[..], &fix(&objects, "")].concat(), ""), "own");
}

#[test]
fn an_scc_that_opens_more_of_the_host_than_the_pod_uses_is_not_granted() {
    let objects = [own_scc(json!({"allowHostPID": true})), as_root("web", json!({}))];
    assert_eq!(admitted_by(&[&objects[..], &fix(&objects, "")].concat(), ""), "anyuid");
}

#[test]
fn a_slip_in_the_scc_is_corrected_there_and_nothing_is_granted() {
    let volume = |source: &str| json!({"volumes": [{"name": "v", source: {}}]});
    let seccomp = json!({"securityContext": {"seccompProfile": {"type": "RuntimeDefault"}}});
    for (pod, field, value) in [
        (volume("hostPath"), "allowHostDirVolumePlugin", json!(true)),
        (volume("secret"), "volumes", json!(["projected", "secret"])),
        (json!({"hostPID": true}), "allowHostPID", json!(true)),
        (seccomp, "seccompProfiles", json!(["runtime/default"])),
    ] {
        let mut scc = own_scc(json!({"users": [ACCOUNT], "volumes": ["projected", "hostPath"]}));
        scc["metadata"]["namespace"] = json!("shop");
        let objects = [scc, as_root("web", pod)];
        assert!(text(&judge(&objects, "")["findings"][0]["hint"]).contains(field));
        let fix = fix(&objects, "");
        assert_eq!((kinds(&fix), &fix[0][field]), (vec![SCC], &value));
        run(&objects, "--rewrite").expect_code(0);
    }
}

#[test]
fn two_workloads_add_to_one_list_of_an_scc() {
    let workload =
        |name, source: &str| as_root(name, json!({"volumes": [{"name": "v", source: {}}]}));
    let scc = own_scc(json!({"groups": ["system:serviceaccounts:shop"]}));
    let objects = [scc, workload("a", "secret"), workload("b", "nfs")];
    assert_eq!(kinds(&fix(&objects, "--allow scc-account-shared")), [SCC]);
}

#[test]
fn a_grant_shows_the_namespace_of_a_workload_that_names_none() {
    let mut workload = as_root("web", json!({}));
    let mut binding_without_namespace = binding("web", "anyuid");
    workload["metadata"]["namespace"] = Value::Null;
    binding_without_namespace["metadata"]["namespace"] = Value::Null;
    for (grant, scc) in [
        (own_scc(json!({"users": [ACCOUNT]})), "own"),
        (own_scc(json!({"groups": ["system:serviceaccounts:shop"]})), "own"),
        (binding("web", "anyuid"), "anyuid"),
        (binding_without_namespace, "anyuid"),
    ] {
        let objects = [grant, workload.clone()];
        assert_eq!(admitted_by(&objects, ""), scc);
        assert_eq!(admitted_by(&objects, "-n billing"), Value::Null);
    }
}

#[test]
fn an_scc_for_everyone_or_one_that_takes_a_pod_without_a_uid_is_a_warning() {
    let mut everyone = binding("all", "own");
    everyone["kind"] = json!("ClusterRoleBinding");
    everyone["subjects"] = json!([{"kind": "Group", "name": "system:serviceaccounts"}]);
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "system:openshift:scc:own"},
        "rules": [{"apiGroups": ["security.openshift.io"], "resources": ["*"], "resourceNames": ["own"], "verbs": ["use"]}],
    });
    let root = as_root("web", json!({}));
    for objects in [
        vec![own_scc(json!({"groups": ["system:authenticated"]})), root.clone()],
        vec![own_scc(json!({})), role, everyone, root],
    ] {
        assert_eq!(findings(&judge(&objects, "")), ["warning scc-granted-to-all"]);
    }
    let objects = [own_scc(json!({"users": [ACCOUNT]})), deployment("web", json!({}), json!({}))];
    assert!(message(&objects).contains("assigns no UID"));
    assert_eq!(
        admitted_by(&[&objects[..], &fix(&objects, "--strict")].concat(), ""),
        "restricted-v2"
    );
}

#[test]
fn a_pre_install_hook_has_only_the_hooks_before_it() {
    for grant in [own_scc(json!({"users": [ACCOUNT]})), binding("web", "anyuid")] {
        for (grant, events, is_late) in [
            (grant.clone(), "pre-install", true),
            (hook(grant.clone(), "pre-install", 0), "pre-install", true),
            (hook(grant.clone(), "pre-upgrade", -1), "pre-upgrade, pre-install", true),
            (hook(grant.clone(), "pre-install", -1), "pre-install", false),
            (grant.clone(), "post-install", false),
        ] {
            let objects = [grant, hook(job("migrate"), events, 0)];
            let expected = if is_late { vec!["error scc-after-hook"] } else { vec![] };
            assert_eq!(findings(&judge(&objects, "")), expected, "{objects:#?}");
            assert_eq!(kinds(&fix(&objects, "")), kinds(&objects[..usize::from(is_late)]));
        }
    }
}

#[test]
fn a_grant_counts_only_while_helm_has_it_in_place() {
    let grant = |events: &str| hook(binding("web", "anyuid"), events, -1);
    let transient = |events: &str| {
        let mut grant = grant(events);
        grant["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = json!("hook-succeeded");
        grant
    };
    let ordinary = || as_root("web", json!({}));
    let at = |events: &str| hook(job("migrate"), events, 0);
    for (grant, workload, is_absent) in [
        (grant("test"), ordinary(), true),
        (grant("pre-upgrade"), ordinary(), true),
        (transient("pre-install"), ordinary(), true),
        (grant("pre-install"), ordinary(), false),
        (grant("post-install"), ordinary(), false),
        (binding("web", "anyuid"), at("post-delete"), true),
        (binding("web", "anyuid"), at("pre-delete,pre-upgrade,test"), false),
        (grant("pre-install"), at("post-delete"), false),
        (transient("pre-install"), at("post-install"), true),
        (transient("post-upgrade"), at("post-upgrade"), false),
        (transient("post-upgrade"), at("post-install,post-upgrade"), true),
    ] {
        let objects = [grant, workload];
        let expected = if is_absent { vec!["error scc-after-hook"] } else { vec![] };
        assert_eq!(findings(&judge(&objects, "")), expected, "{objects:#?}");
        let fixed = [&objects[..], &fix(&objects, "")].concat();
        assert!(findings(&judge(&fixed, "")).is_empty(), "{fixed:#?}");
    }
}

#[test]
fn the_grant_for_a_hook_is_an_earlier_hook_and_no_other_workloads() {
    let objects = [hook(job("migrate"), "pre-install,pre-upgrade", -5), as_root("web", json!({}))];
    let fix = fix(&objects, "");
    let bindings = fix.iter().filter(|object| object["kind"] == "RoleBinding");
    let annotations: Vec<_> =
        bindings.map(|binding| binding["metadata"]["annotations"].clone()).collect();
    let earlier = json!({"helm.sh/hook": "pre-install,pre-upgrade", "helm.sh/hook-weight": "-6"});
    assert_eq!(annotations, [Value::Null, earlier]);
}
