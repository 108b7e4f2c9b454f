//! Runs `capi-scope` on objects, and reads its report.

use std::path::{Path, PathBuf};

use safeops_lab::{Cmd, Output, Value, json};

use crate::build;

pub(crate) const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-safeops");

pub(crate) fn data(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/capi/data").join(path)
}

pub(crate) fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_str_multiple(yaml).unwrap()
}

pub(crate) fn read(path: impl AsRef<Path>) -> Vec<Value> {
    documents(&std::fs::read_to_string(path).unwrap())
}

/// A dump of a management cluster, with the result that it should give.
pub(crate) struct Scenario {
    pub name: String,
    pub objects: Vec<Value>,
    pub expected: Value,
}

pub(crate) fn scenarios() -> Vec<Scenario> {
    let expected: Value =
        serde_json::from_slice(&std::fs::read(data("scenarios/expected.json")).unwrap()).unwrap();
    let scenario = |(name, expected): (&String, &Value)| Scenario {
        name: name.clone(),
        objects: read(data("scenarios").join(name)),
        expected: expected.clone(),
    };
    expected.as_object().unwrap().iter().map(scenario).collect()
}

pub(crate) fn scenario(number: &str) -> Scenario {
    scenarios().into_iter().find(|scenario| scenario.name.starts_with(number)).unwrap()
}

impl Scenario {
    pub(crate) fn assert_reported(&self, report: &Value) {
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

pub(crate) fn run(objects: &[Value], args: &[&str]) -> Output {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    Cmd::new(PLUGIN).args(["capi-scope", "-f", "-"]).args(args).stdin(list.to_string()).run()
}

/// The JSON report on the objects.
pub(crate) fn judge(objects: &[Value]) -> Value {
    run(objects, &["-o", "json"]).json()
}

/// The objects that `-o yaml` prints.
pub(crate) fn fix(objects: &[Value]) -> Vec<Value> {
    documents(&run(objects, &["-o", "yaml"]).stdout)
}

/// The report once the printed fix follows the input.
pub(crate) fn judge_fixed(objects: &[Value]) -> Value {
    judge(&[objects, &fix(objects)].concat())
}

/// The ids of the findings of these severities.
pub(crate) fn ids<'a>(report: &'a Value, severities: &[&str]) -> Vec<&'a str> {
    let findings = report["findings"].as_array().unwrap().iter();
    let wanted =
        findings.filter(|finding| severities.contains(&finding["severity"].as_str().unwrap()));
    wanted.map(|finding| finding["id"].as_str().unwrap()).collect()
}

/// The ids of the errors and warnings.
pub(crate) fn faults(report: &Value) -> Vec<&str> {
    ids(report, &["error", "warning"])
}

pub(crate) fn finding<'a>(report: &'a Value, id: &str) -> &'a Value {
    let mut findings = report["findings"].as_array().unwrap().iter();
    findings.find(|finding| finding["id"] == id).unwrap_or_else(|| panic!("no {id} in {report:#}"))
}

pub(crate) fn kinds(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| object["kind"].as_str().unwrap()).collect()
}

pub(crate) fn first<'a>(objects: &'a mut [Value], kind: &str) -> &'a mut Value {
    objects.iter_mut().find(|object| object["kind"] == kind).unwrap()
}

pub(crate) fn container(deployment: &mut Value) -> &mut Value {
    &mut deployment["spec"]["template"]["spec"]["containers"][0]
}

pub(crate) const BLUE: &str = "clusterapi:namespace=fleet,clusterName=blue";

/// The autoscaler, as an administrator, then clusters blue and green with four machines each.
/// Green has a healthy autoscaler of its own.
pub(crate) fn two_clusters(secret: Option<&str>, specs: &[&str]) -> Vec<Value> {
    let autoscaler =
        [build::autoscaler("fleet", "ca", secret, specs), build::administrator("fleet", "ca")];
    let blue = [vec![build::cluster("fleet", "blue")], build::group("fleet", "blue", "blue-md", 4)];
    [autoscaler.to_vec(), blue.concat(), build::tenant("fleet", "green", 4)].concat()
}

/// The two clusters, with an autoscaler that watches blue and has these discovery specs.
pub(crate) fn blue(specs: &[&str]) -> Vec<Value> {
    two_clusters(Some("blue-kubeconfig"), specs)
}

/// The report's entry for the autoscaler of [`two_clusters`].
pub(crate) fn entry(report: &Value) -> &Value {
    &report["autoscalers"]["fleet/ca"]
}

pub(crate) fn add_arg(deployment: &mut Value, arg: &str) {
    container(deployment)["args"].as_array_mut().unwrap().push(arg.into());
}

/// The `message` or `hint` of a finding.
pub(crate) fn text<'a>(report: &'a Value, id: &str, part: &str) -> &'a str {
    finding(report, id)[part].as_str().unwrap()
}

#[track_caller]
pub(crate) fn assert_found_and_fixed(objects: &[Value], id: &str) {
    finding(&judge(objects), id);
    let after = judge_fixed(objects);
    assert_eq!(faults(&after), [""; 0], "{after:#}");
    assert_eq!(entry(&after)["nodeGroups"], json!(["MachineDeployment/fleet/blue-md"]));
}
