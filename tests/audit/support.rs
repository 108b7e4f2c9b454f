//! Runs `audit`, builds its inputs, and reads its report.

pub(crate) use safeops_lab::{Cmd, Lab, Options, Output, Value, json};

pub(crate) const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-safeops");

pub(crate) fn audit(cmd: Cmd, flags: &str) -> Output {
    cmd.arg("audit").args(flags.split_whitespace()).run()
}

/// Runs `audit` with the objects as `-f -`.
pub(crate) fn offline(objects: &[Value], flags: &str) -> Output {
    audit(Cmd::new(PLUGIN).stdin(stream(objects)), &format!("-f - {flags}"))
}

pub(crate) fn stream(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("{object}\n")).collect()
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn elements(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// `SEVERITY ID NAME` of each finding, with `in CONTEXT` where it has one. Sorted.
pub(crate) fn findings(report: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in elements(&report["findings"]) {
        let mut line = format!("{} {}", text(&finding["severity"]), text(&finding["id"]));
        if let Some(name) = finding["object"]["name"].as_str() {
            line += &format!(" {name}");
        }
        if let Some(context) = finding["context"].as_str() {
            line += &format!(" in {context}");
        }
        lines.push(line);
    }
    lines.sort();
    lines
}

/// The lines of [`findings`] that are not notes.
pub(crate) fn faults(report: &Value) -> Vec<String> {
    findings(report).into_iter().filter(|line| !line.starts_with("info")).collect()
}

pub(crate) fn finding<'a>(report: &'a Value, id: &str) -> &'a Value {
    let found = elements(&report["findings"]).iter().find(|finding| finding["id"] == id);
    found.unwrap_or_else(|| panic!("no {id} in {:?}", findings(report)))
}

/// The names of the checks that ran.
pub(crate) fn ran(report: &Value) -> Vec<&str> {
    let ran = elements(&report["checks"]).iter().filter(|check| check["ran"] == true);
    ran.map(|check| text(&check["name"])).collect()
}

/// The object with a JSON merge patch applied.
pub(crate) fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// An object in the namespace `shop`.
pub(crate) fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "shop"});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

pub(crate) fn workload(kind: &str, name: &str, replicas: impl Into<Value>) -> Value {
    let labels = json!({"app": name});
    let containers = json!([{"name": "app", "image": "app:1"}]);
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    let spec = json!({"replicas": replicas.into(), "selector": {"matchLabels": labels}, "template": template});
    object("apps/v1", kind, name, spec)
}

pub(crate) fn deployment(name: &str, replicas: impl Into<Value>) -> Value {
    workload("Deployment", name, replicas)
}

pub(crate) fn pdb(app: &str, spec: Value) -> Value {
    let spec = with(json!({"selector": {"matchLabels": {"app": app}}}), spec);
    object("policy/v1", "PodDisruptionBudget", app, spec)
}
