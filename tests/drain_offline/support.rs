//! Dumps that a test can vary, and assertions on the drain's report for one.

use safeops_lab::Cmd;
pub(crate) use safeops_lab::{Value, json};
use serde::Deserialize;

/// The objects of a dump.
#[derive(Clone)]
pub(crate) struct Dump(Vec<Value>);

/// The JSON report of one drain.
pub(crate) struct Verdict(pub Value);

/// A time five minutes before the heartbeats in the dumps, and one nine days before.
pub(crate) const RECENTLY: &str = "2025-03-10T07:55:00Z";
pub(crate) const LONG_AGO: &str = "2025-03-01T08:00:00Z";

fn path(name: &str) -> String {
    format!("{}/tests/drain_offline/data/{name}.yaml", env!("CARGO_MANIFEST_DIR"))
}

/// `KIND/NAME`, by which the tests name an object.
fn id(object: &Value) -> String {
    format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]))
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The objects of `data/NAME.yaml`.
pub(crate) fn dump(name: &str) -> Dump {
    Dump(Vec::new()).and(name)
}

impl Dump {
    /// With the objects of another file laid over it.
    pub(crate) fn and(self, name: &str) -> Self {
        let yaml = std::fs::read_to_string(path(name)).unwrap();
        let documents = serde_yaml::Deserializer::from_str(&yaml).flat_map(|document| {
            let mut document = serde_yaml::Value::deserialize(document).unwrap();
            document.apply_merge().unwrap();
            let document = serde_json::to_value(document).unwrap();
            document["items"].as_array().cloned().unwrap_or_else(|| vec![document])
        });
        documents.fold(self, Self::add)
    }

    /// With this object, in place of any of the same kind and name.
    pub(crate) fn add(mut self, object: Value) -> Self {
        self.0.retain(|other| id(other) != id(&object));
        self.0.push(object);
        self
    }

    #[track_caller]
    pub(crate) fn get(&self, object: &str) -> Value {
        let found = self.0.iter().find(|candidate| id(candidate) == object);
        found.unwrap_or_else(|| panic!("no {object}")).clone()
    }

    #[track_caller]
    pub(crate) fn remove(mut self, object: &str) -> Self {
        let found = self.get(object);
        self.0.retain(|other| *other != found);
        self
    }

    /// A merge patch on `KIND/NAME`.
    #[track_caller]
    pub(crate) fn patch(self, object: &str, patch: Value) -> Self {
        self.copy(object, object.split_once('/').unwrap().1, patch)
    }

    /// With a patched copy of `KIND/NAME` under another name.
    #[track_caller]
    pub(crate) fn copy(self, object: &str, name: &str, patch: Value) -> Self {
        let mut copy = self.get(object);
        json_patch::merge(&mut copy, &patch);
        copy["metadata"]["name"] = json!(name);
        self.add(copy)
    }

    /// A merge patch on the spec of each pod and template whose name starts with `app`.
    pub(crate) fn pod_spec(mut self, app: &str, patch: Value) -> Self {
        for object in &mut self.0 {
            let pointer = if object["kind"] == "Pod" { "/spec" } else { "/spec/template/spec" };
            if text(&object["metadata"]["name"]).starts_with(app)
                && let Some(spec) = object.pointer_mut(pointer)
            {
                json_patch::merge(spec, &patch);
            }
        }
        self
    }

    /// A further node like `node-b`.
    pub(crate) fn node(self, name: &str, labels: Value) -> Self {
        let patch = json!({"metadata": {"labels": labels}});
        let hostname = json!({"metadata": {"labels": {"kubernetes.io/hostname": name}}});
        self.copy("Node/node-b", name, patch).patch(&format!("Node/{name}"), hostname)
    }

    /// The JSON report of `drain LINE`. The line is split at spaces.
    pub(crate) fn drain(&self, line: &str) -> Verdict {
        Verdict(serde_json::from_str(&self.text(&format!("{line} -o json"))).unwrap())
    }

    /// What `drain LINE` prints on stdout.
    pub(crate) fn text(&self, line: &str) -> String {
        let input = json!({"apiVersion": "v1", "kind": "List", "items": self.0}).to_string();
        let command = Cmd::new(env!("CARGO_BIN_EXE_kubectl-safeops")).arg("drain");
        let command = command.args(line.split(' ')).args(["-f", &path("none"), "-f", "-"]);
        let output = command.stdin(&input).run();
        assert!(output.code < 2, "{output}");
        output.stdout
    }

    /// Asserts that a drain of `node-a` gives just these findings.
    #[track_caller]
    pub(crate) fn finds(&self, expected: &[&str]) -> Verdict {
        self.drain("node-a").finds(expected)
    }
}

impl Verdict {
    /// Asserts that the report has just these findings, each as `SEVERITY ID NAME`. Notes, checks that
    /// a dump never allows, and the warning on a single replica, which most dumps have, are left out.
    #[track_caller]
    pub(crate) fn finds(self, expected: &[&str]) -> Self {
        let mut found = Vec::new();
        for finding in self.findings() {
            let is_routine = finding["severity"] == "info"
                || finding["id"] == "drain-unchecked"
                || finding["id"] == "single-replica";
            if !is_routine {
                let words =
                    [&finding["severity"], &finding["id"], &finding["object"]["name"]].map(text);
                found.push(words.join(" ").trim_end().to_owned());
            }
        }
        assert_eq!(found, expected, "{:#}", self.0);
        self
    }

    /// Asserts that the message or the hint of some finding has these words.
    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        let says = |finding: &Value| {
            text(&finding["message"]).contains(words) || text(&finding["hint"]).contains(words)
        };
        assert!(self.findings().any(says), "no finding says {words:?}: {:#}", self.0);
        self
    }

    /// The ids of its warnings.
    pub(crate) fn warnings(&self) -> Vec<&str> {
        let warnings = self.findings().filter(|finding| finding["severity"] == "warning");
        warnings.map(|finding| text(&finding["id"])).collect()
    }

    #[track_caller]
    pub(crate) fn prints_no_fix(self) -> Self {
        let has_fix = |finding: &Value| {
            finding["remediation"].as_array().is_some_and(|fixes| !fixes.is_empty())
        };
        assert!(!self.findings().any(has_fix), "{:#}", self.0);
        self
    }

    /// Asserts the action that the plan has for this pod.
    #[track_caller]
    pub(crate) fn acts(self, pod: &str, action: &str) -> Self {
        let pod = self.0["pods"].as_array().unwrap().iter().find(|entry| entry["name"] == pod);
        assert_eq!(pod.unwrap()["action"], action, "{:#}", self.0);
        self
    }

    fn findings(&self) -> impl Iterator<Item = &Value> {
        self.0["findings"].as_array().unwrap().iter()
    }
}

/// A patch on a pod spec, for one container with these resources.
pub(crate) fn resources(resources: Value) -> Value {
    json!({"containers": [{"name": "main", "image": "app:1", "resources": resources}]})
}

/// A patch on a pod, whose container waits for this reason.
pub(crate) fn waiting(reason: &str) -> Value {
    json!({"status": {
        "conditions": [{"type": "Ready", "status": "False"}],
        "containerStatuses": [{"name": "main", "state": {"waiting": {"reason": reason}}}],
    }})
}

/// A patch that makes a pod ready.
pub(crate) fn ready() -> Value {
    let conditions = json!([{"type": "Ready", "status": "True"}]);
    json!({"status": {"phase": "Running", "conditions": conditions, "containerStatuses": null}})
}

/// A patch that moves a pod to this node.
pub(crate) fn on_node(node: &str) -> Value {
    json!({"spec": {"nodeName": node}})
}

/// A patch that cordons a node.
pub(crate) fn cordoned() -> Value {
    json!({"spec": {"unschedulable": true}})
}

/// A PodDisruptionBudget in the namespace `shop` that selects these labels.
pub(crate) fn pdb(name: &str, labels: Value, mut spec: Value) -> Value {
    spec["selector"] = json!({"matchLabels": labels});
    let metadata = json!({"name": name, "namespace": "shop"});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec})
}
