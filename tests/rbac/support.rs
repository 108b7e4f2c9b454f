//! Builders of objects, and readers of reports, that the tests share.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kubectl_safeops::authz::PolicyRule;
use safeops_lab::{Cmd, Output, User, Value, json, wait_until};

pub(crate) const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-safeops");
const RBAC: &str = "rbac.authorization.k8s.io";

pub(crate) fn log_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rbac/logs").join(name)
}

/// Runs the subcommand in a folder that holds these files.
pub(crate) fn offline(line: &str, files: &[(&str, &str)]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let args = ["can-i-profile", "--offline"].into_iter().chain(line.split_whitespace());
    Cmd::new(PLUGIN).current_dir(folder.path()).args(args).run()
}

pub(crate) fn live(user: &User, line: &str) -> Cmd {
    user.cmd(PLUGIN).arg("can-i-profile").args(line.split_whitespace())
}

/// The authorizer learns of a new binding a moment after the API server has stored it.
pub(crate) fn eventually(code: i32, command: impl Fn() -> Cmd) -> Output {
    wait_until("the check gives the expected status", || command().run().code == code);
    command().run().expect_code(code)
}

pub(crate) fn rule(verbs: &str, group: &str, resources: &str) -> Value {
    let words = |text: &str| json!(text.split(' ').collect::<Vec<_>>());
    json!({"apiGroups": [group], "resources": words(resources), "verbs": words(verbs)})
}

fn header(kind: &str, namespace: &str, name: &str) -> Value {
    let (kind, metadata) = match namespace {
        "" => (format!("Cluster{kind}"), json!({"name": name})),
        _ => (kind.to_owned(), json!({"name": name, "namespace": namespace})),
    };
    json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": metadata})
}

/// A Role, or with `""` a ClusterRole.
pub(crate) fn role(namespace: &str, name: &str, rules: &[Value]) -> Value {
    let mut role = header("Role", namespace, name);
    role["rules"] = json!(rules);
    role
}

/// Binds a role to `NS:NAME`, or to a user.
pub(crate) fn binding(namespace: &str, role: &Value, bound: &str) -> Value {
    let name = role["metadata"]["name"].as_str().unwrap();
    let mut binding = header("RoleBinding", namespace, name);
    binding["roleRef"] = json!({"apiGroup": RBAC, "kind": role["kind"], "name": name});
    binding["subjects"] = match bound.split_once(':') {
        Some((namespace, name)) => {
            json!([{"kind": "ServiceAccount", "namespace": namespace, "name": name}])
        }
        None => json!([{"kind": "User", "apiGroup": RBAC, "name": bound}]),
    };
    binding
}

pub(crate) fn account(namespace: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": namespace, "name": name}})
}

/// A Deployment named `app`, which runs as the account `app`.
pub(crate) fn deployment(namespace: &str, image: &str, args: &str) -> Value {
    let container = json!({"name": "main", "image": image, "args": args.split_whitespace().collect::<Vec<_>>()});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": namespace, "name": "app"},
        "spec": {"template": {"spec": {"serviceAccountName": "app", "containers": [container]}}}})
}

/// What the printed roles give, sorted, as `verb resource[.group][=name][ in namespace]`.
pub(crate) fn granted(report: &Value) -> Vec<String> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut all = BTreeSet::new();
    for role in list(&report["findings"]).iter().flat_map(|finding| list(&finding["remediation"])) {
        let place = role["metadata"]["namespace"]
            .as_str()
            .map(|namespace| format!(" in {namespace}"))
            .unwrap_or_default();
        for rule in list(&role["rules"]) {
            for permission in serde_json::from_value::<PolicyRule>(rule).unwrap().permissions() {
                let target = permission.target.label().replace(" \"", "=").replace('"', "");
                all.insert(format!("{} {target}{place}", permission.verb));
            }
        }
    }
    all.into_iter().collect()
}

pub(crate) fn manifest(objects: &[&Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n{}", serde_yaml::to_string(object).unwrap()))
        .collect()
}

/// A profile of needs such as `list nodes`, each in the target namespaces.
pub(crate) fn profile(needs: &[(&str, &str, &str)]) -> String {
    let need = |(verbs, group, resources): &(&str, &str, &str)| {
        let mut need = rule(verbs, group, resources);
        need["scope"] = json!("target");
        need["consequence"] = json!("cannot work");
        need
    };
    let needs: Vec<Value> = needs.iter().map(need).collect();
    serde_yaml::to_string(&json!({"schemaVersion": 1, "name": "own", "needs": needs})).unwrap()
}

/// Each finding as `severity id`.
pub(crate) fn findings(report: &Value) -> Vec<String> {
    let line =
        |finding: &Value| format!("{} {}", finding["severity"], finding["id"]).replace('"', "");
    report["findings"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
pub(crate) fn finding<'a>(report: &'a Value, id: &str) -> &'a Value {
    let found = report["findings"].as_array().unwrap().iter().find(|finding| finding["id"] == id);
    found.unwrap_or_else(|| panic!("no {id} in {report:#}"))
}

/// The permissions with this answer, as `verb resource namespace`.
pub(crate) fn answered(report: &Value, allowed: Option<bool>) -> Vec<String> {
    let line = |permission: &Value| {
        let words = ["verb", "resource", "path", "namespace"].map(|key| permission[key].as_str());
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    };
    let all = report["permissions"].as_array().unwrap().iter();
    all.filter(|permission| permission["allowed"] == json!(allowed)).map(line).collect()
}
