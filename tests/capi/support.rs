use std::path::{Path, PathBuf};

use safeops_lab::{Cmd, Output, Value, json};

pub const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-safeops");

pub fn data(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/capi/data").join(path)
}

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_str_multiple(yaml).unwrap()
}

pub fn read(path: impl AsRef<Path>) -> Vec<Value> {
    documents(&std::fs::read_to_string(path).unwrap())
}

pub struct Scenario {
    pub name: String,
    pub objects: Vec<Value>,
    pub expected: Value,
}

pub fn scenarios() -> Vec<Scenario> {
    let expected: Value =
        serde_json::from_slice(&std::fs::read(data("scenarios/expected.json")).unwrap()).unwrap();
    let scenario = |(name, expected): (&String, &Value)| Scenario {
        name: name.clone(),
        objects: read(data("scenarios").join(name)),
        expected: expected.clone(),
    };
    expected.as_object().unwrap().iter().map(scenario).collect()
}

pub fn scenario(number: &str) -> Scenario {
    scenarios().into_iter().find(|own| own.name.starts_with(number)).unwrap()
}

impl Scenario {
    pub fn assert_reported(&self, report: &Value) {
        assert_eq!(report["autoscalers"], self.expected["autoscalers"], "{}", self.name);
        assert_eq!(
            faults(report).is_empty(),
            self.expected["healthy"],
            "{}: {report:#}",
            self.name
        );
        assert_eq!(ids(report, &["unknown"]), [""; 0], "{}", self.name);
    }
}

pub fn run(objects: &[Value], args: &[&str]) -> Output {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    Cmd::new(PLUGIN).args(["capi-scope", "-f", "-"]).args(args).stdin(list.to_string()).run()
}

pub fn judge(objects: &[Value]) -> Value {
    run(objects, &["-o", "json"]).json()
}

pub fn fix(objects: &[Value]) -> Vec<Value> {
    documents(&run(objects, &["-o", "yaml"]).stdout)
}

/// The report once the printed fix follows the input.
pub fn judge_fixed(objects: &[Value]) -> Value {
    judge(&[objects, &fix(objects)].concat())
}

pub fn ids<'a>(report: &'a Value, severities: &[&str]) -> Vec<&'a str> {
    let findings = report["findings"].as_array().unwrap().iter();
    let wanted =
        findings.filter(|finding| severities.contains(&finding["severity"].as_str().unwrap()));
    wanted.map(|finding| finding["id"].as_str().unwrap()).collect()
}

pub fn faults(report: &Value) -> Vec<&str> {
    ids(report, &["error", "warning"])
}

pub fn finding<'a>(report: &'a Value, id: &str) -> &'a Value {
    let mut findings = report["findings"].as_array().unwrap().iter();
    findings.find(|finding| finding["id"] == id).unwrap_or_else(|| panic!("no {id} in {report:#}"))
}

pub fn kinds(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| object["kind"].as_str().unwrap()).collect()
}

pub fn first<'a>(objects: &'a mut [Value], kind: &str) -> &'a mut Value {
    objects.iter_mut().find(|object| object["kind"] == kind).unwrap()
}

pub fn container(deployment: &mut Value) -> &mut Value {
    &mut deployment["spec"]["template"]["spec"]["containers"][0]
}
