use safeops_lab::Cmd;
pub use safeops_lab::{Value, json};
use serde::Deserialize;

/// The objects of a dump.
#[derive(Clone)]
pub struct Dump(Vec<Value>);

pub struct Verdict(pub Value);

/// A time five minutes before the heartbeats in the dumps, and one nine days before.
pub const RECENTLY: &str = "2025-03-10T07:55:00Z";
pub const LONG_AGO: &str = "2025-03-01T08:00:00Z";

fn path(name: &str) -> String {
    format!("{}/tests/drain_offline/data/{name}.yaml", env!("CARGO_MANIFEST_DIR"))
}

fn id(object: &Value) -> String {
    format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn dump(name: &str) -> Dump {
    Dump(Vec::new()).and(name)
}

impl Dump {
    /// With the objects of another file laid over it.
    pub fn and(self, name: &str) -> Self {
        let yaml = std::fs::read_to_string(path(name)).unwrap();
        let documents = serde_yaml::Deserializer::from_str(&yaml).flat_map(|document| {
            let mut document = serde_yaml::Value::deserialize(document).unwrap();
            document.apply_merge().unwrap();
            let document = serde_json::to_value(document).unwrap();
            document["items"].as_array().cloned().unwrap_or_else(|| vec![document])
        });
        documents.fold(self, Self::add)
    }

    pub fn add(mut self, object: Value) -> Self {
        self.0.retain(|other| id(other) != id(&object));
        self.0.push(object);
        self
    }

    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        self.0.iter().find(|it| id(it) == object).unwrap_or_else(|| panic!("no {object}")).clone()
    }

    #[track_caller]
    pub fn remove(mut self, object: &str) -> Self {
        let found = self.get(object);
        self.0.retain(|other| *other != found);
        self
    }

    /// A merge patch on `KIND/NAME`.
    #[track_caller]
    pub fn patch(self, object: &str, patch: Value) -> Self {
        self.copy(object, object.split_once('/').unwrap().1, patch)
    }

    #[track_caller]
    pub fn copy(self, object: &str, name: &str, patch: Value) -> Self {
        let mut copy = self.get(object);
        json_patch::merge(&mut copy, &patch);
        copy["metadata"]["name"] = json!(name);
        self.add(copy)
    }

    /// A merge patch on the spec of each pod and template whose name starts with `app`.
    pub fn pod_spec(mut self, app: &str, patch: Value) -> Self {
        for object in self.0.iter_mut().filter(|it| text(&it["metadata"]["name"]).starts_with(app))
        {
            let pointer = if object["kind"] == "Pod" { "/spec" } else { "/spec/template/spec" };
            object.pointer_mut(pointer).into_iter().for_each(|it| json_patch::merge(it, &patch));
        }
        self
    }

    /// A further node like `node-b`.
    pub fn node(self, name: &str, labels: Value) -> Self {
        let patch = json!({"metadata": {"labels": labels}});
        let hostname = json!({"metadata": {"labels": {"kubernetes.io/hostname": name}}});
        self.copy("Node/node-b", name, patch).patch(&format!("Node/{name}"), hostname)
    }

    /// `line` is the rest of the command, split at spaces.
    pub fn drain(&self, line: &str) -> Verdict {
        Verdict(serde_json::from_str(&self.text(&format!("{line} -o json"))).unwrap())
    }

    /// What the same prints.
    pub fn text(&self, line: &str) -> String {
        let input = json!({"apiVersion": "v1", "kind": "List", "items": self.0}).to_string();
        let command = Cmd::new(env!("CARGO_BIN_EXE_kubectl-safeops")).arg("drain");
        let command = command.args(line.split(' ')).args(["-f", &path("none"), "-f", "-"]);
        let output = command.stdin(&input).run();
        assert!(output.code < 2, "{output}");
        output.stdout
    }

    /// Draining `node-a` gives just these findings.
    #[track_caller]
    pub fn finds(&self, expected: &[&str]) -> Verdict {
        self.drain("node-a").finds(expected)
    }
}

impl Verdict {
    /// Each as `SEVERITY ID NAME`. Notes, checks that a dump never allows, and the warning on a
    /// single replica, which most of the dumps have, are left out.
    #[track_caller]
    pub fn finds(self, expected: &[&str]) -> Self {
        let is_routine = |it: &&Value| {
            it["severity"] == "info"
                || it["id"] == "drain-unchecked"
                || it["id"] == "single-replica"
        };
        let line = |it: &Value| {
            let words = [&it["severity"], &it["id"], &it["object"]["name"]].map(text);
            words.join(" ").trim_end().to_owned()
        };
        let found: Vec<String> = self.findings().filter(|it| !is_routine(it)).map(line).collect();
        assert_eq!(found, expected, "{:#}", self.0);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let says =
            |it: &Value| [&it["message"], &it["hint"]].iter().any(|it| text(it).contains(words));
        assert!(self.findings().any(says), "no finding says {words:?}: {:#}", self.0);
        self
    }

    /// The ids of its warnings.
    pub fn warnings(&self) -> Vec<&str> {
        let warnings = self.findings().filter(|finding| finding["severity"] == "warning");
        warnings.map(|finding| text(&finding["id"])).collect()
    }

    #[track_caller]
    pub fn prints_no_fix(self) -> Self {
        let has_fix = |it: &Value| it["remediation"].as_array().is_some_and(|all| !all.is_empty());
        assert!(!self.findings().any(has_fix), "{:#}", self.0);
        self
    }

    #[track_caller]
    pub fn acts(self, pod: &str, action: &str) -> Self {
        let pod = self.0["pods"].as_array().unwrap().iter().find(|it| it["name"] == pod);
        assert_eq!(pod.unwrap()["action"], action, "{:#}", self.0);
        self
    }

    fn findings(&self) -> impl Iterator<Item = &Value> {
        self.0["findings"].as_array().unwrap().iter()
    }
}

/// A patch on a pod spec, for one container with these resources.
pub fn resources(resources: Value) -> Value {
    json!({"containers": [{"name": "main", "image": "app:1", "resources": resources}]})
}

/// A patch on a pod, whose container waits for this reason.
pub fn waiting(reason: &str) -> Value {
    json!({"status": {
        "conditions": [{"type": "Ready", "status": "False"}],
        "containerStatuses": [{"name": "main", "state": {"waiting": {"reason": reason}}}],
    }})
}

pub fn ready() -> Value {
    let conditions = json!([{"type": "Ready", "status": "True"}]);
    json!({"status": {"phase": "Running", "conditions": conditions, "containerStatuses": null}})
}

pub fn on_node(node: &str) -> Value {
    json!({"spec": {"nodeName": node}})
}

pub fn cordoned() -> Value {
    json!({"spec": {"unschedulable": true}})
}

pub fn pdb(name: &str, labels: Value, mut spec: Value) -> Value {
    spec["selector"] = json!({"matchLabels": labels});
    let metadata = json!({"name": name, "namespace": "shop"});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec})
}
