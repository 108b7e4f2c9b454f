//! Runs `scc-fit` on objects, reads its report, and builds the objects that the tests share.

pub(crate) use safeops_lab::*;

pub(crate) const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-safeops");
pub(crate) const PIN: &str = "openshift.io/required-scc";

pub(crate) fn documents(yaml: &str) -> Vec<Value> {
    let all: Vec<Value> = serde_saphyr::from_str_multiple(yaml).unwrap();
    all.into_iter().filter(Value::is_object).collect()
}

pub(crate) fn run_text(text: &str, flags: &str) -> Output {
    Cmd::new(PLUGIN).args(["scc-fit", "-f", "-"]).args(flags.split_whitespace()).stdin(text).run()
}

pub(crate) fn run(objects: &[Value], flags: &str) -> Output {
    run_text(&json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(), flags)
}

pub(crate) fn judge(objects: &[Value], flags: &str) -> Value {
    run(objects, &format!("{flags} -o json")).json()
}

/// The printed fix, once it is seen to make the same check pass.
#[track_caller]
pub(crate) fn fix(objects: &[Value], flags: &str) -> Vec<Value> {
    let fix = documents(&run(objects, &format!("{flags} -o yaml")).stdout);
    let again = judge(&[objects, &fix].concat(), flags);
    assert_eq!(again["ok"], true, "{again:#}");
    fix
}

pub(crate) fn admitted_by(objects: &[Value], flags: &str) -> Value {
    judge(objects, flags)["workloads"][0]["admittedBy"].clone()
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The report's findings, each as `SEVERITY ID`.
pub(crate) fn findings(report: &Value) -> Vec<String> {
    elements(&report["findings"])
        .iter()
        .map(|finding| format!("{} {}", text(&finding["severity"]), text(&finding["id"])))
        .collect()
}

pub(crate) fn kinds(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| text(&object["kind"])).collect()
}

/// A Deployment in namespace `shop`, under an account of its own name. `container` is the security
/// context of its container, and `pod` is merged into its pod spec.
pub(crate) fn deployment(name: &str, container: Value, pod: Value) -> Value {
    let mut spec =
        json!({"serviceAccountName": name, "containers": [{"name": "app", "image": "app:1"}]});
    if container != json!({}) {
        spec["containers"][0]["securityContext"] = container;
    }
    json_patch::merge(&mut spec, &pod);
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": "shop"},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": spec},
        },
    })
}

/// A Deployment with a fixed UID and fsGroup, as KEDA 2.7.0 had.
pub(crate) fn with_fixed_ids(name: &str) -> Value {
    let ids =
        json!({"securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "fsGroup": 1000}});
    deployment(name, json!({"allowPrivilegeEscalation": false}), ids)
}

pub(crate) fn pinned(mut workload: Value, scc: &str) -> Value {
    workload["spec"]["template"]["metadata"]["annotations"] = json!({PIN: scc});
    workload
}

pub(crate) fn namespace(enforce: Option<&str>) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {
        "name": "shop",
        "labels": enforce.map_or(json!({}), |level| json!({"pod-security.kubernetes.io/enforce": level})),
        "annotations": {
            "openshift.io/sa.scc.uid-range": "1000680000/10000",
            "openshift.io/sa.scc.mcs": "s0:c26,c15",
        },
    }})
}

pub(crate) fn binding(account: &str, scc: &str) -> Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
        "metadata": {"name": format!("{account}-{scc}"), "namespace": "shop"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": format!("system:openshift:scc:{scc}")},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": "shop"}],
    })
}

/// An SCC that allows little, with `more` merged in.
pub(crate) fn scc(name: &str, more: Value) -> Value {
    let mut scc = json!({
        "apiVersion": "security.openshift.io/v1", "kind": "SecurityContextConstraints", "metadata": {"name": name},
        "runAsUser": {"type": "MustRunAsRange"}, "seLinuxContext": {"type": "MustRunAs"},
        "fsGroup": {"type": "MustRunAs"}, "volumes": ["projected", "emptyDir"],
    });
    json_patch::merge(&mut scc, &more);
    scc
}
