//! Refusals that the server has already made, as an object's status or an Event tells of them.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::{self, Source};
use crate::k8s::{Kind, ListOptions, ObjectRef, Str, WorkloadKind, decode};

const PHRASE: &str = "unable to validate against any security context constraint";

/// Where one of the server's reasons starts. A reason has commas of its own.
static NEXT_REASON: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r", (provider |\.?spec\.|pod\.metadata\.|fsGroup: )").expect("a valid pattern")
});

/// The server's word that no SCC admitted a pod of an object.
#[derive(Debug)]
pub struct ReportedRefusal {
    pub object: ObjectRef,
    /// What the SCCs that the pod may use refused, each on one line.
    pub reasons: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    #[serde(alias = "regarding")]
    involved_object: Reference,
    #[serde(alias = "note")]
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: Str,
    namespace: Str,
    name: Str,
}

impl ReportedRefusal {
    fn new(object: ObjectRef, message: &str) -> Option<Self> {
        let list = message.split_once(PHRASE)?.1.trim_start_matches(':').trim();
        let list = list.strip_prefix('[').and_then(|list| list.strip_suffix(']')).unwrap_or(list);
        let list = list.replace(char::is_control, " ");
        let list = NEXT_REASON.replace_all(&list, "\n$1");
        let reasons = list.lines().filter(|reason| !reason.contains("not usable by user"));
        Some(Self { object, reasons: reasons.map(String::from).collect() })
    }

    /// Whether its object is of a kind whose template is judged.
    pub fn is_of_built_in_workload(&self) -> bool {
        WorkloadKind::ALL.iter().any(|known| known.kind.name == self.object.kind)
    }
}

fn mentions_refusal(json: &[u8]) -> bool {
    memchr::memmem::find(json, PHRASE.as_bytes()).is_some()
}

/// The refusal in an object's status, such as a Deployment's `ReplicaFailure` condition.
pub fn in_status(kind: &Kind, json: &[u8]) -> Option<ReportedRefusal> {
    fn message(value: &Value) -> Option<&str> {
        match value {
            Value::String(text) if text.contains(PHRASE) => Some(text),
            Value::Array(elements) => elements.iter().find_map(message),
            Value::Object(fields) => fields.values().find_map(message),
            _ => None,
        }
    }
    if !mentions_refusal(json) {
        return None;
    }
    let object: Value = decode(json).ok()?;
    let text = |key: &str| object["metadata"][key].as_str().unwrap_or_default();
    let reference = ObjectRef::of(kind, text("namespace"), text("name"));
    ReportedRefusal::new(reference, message(&object["status"])?)
}

/// The refusals in Events. They only add to the templates' verdicts, so it is no gap if they cannot
/// be listed.
pub async fn in_events(
    source: &Source,
    query: ListOptions,
) -> Result<Vec<ReportedRefusal>, cluster::Error> {
    let query = ListOptions { fields: Some("type=Warning".into()), ..query };
    let mut refusals = Vec::new();
    let mut take = |json: &[u8]| {
        if mentions_refusal(json) {
            let Event { involved_object: about, message } = decode(json)?;
            let object = ObjectRef::new(&about.kind, &about.namespace, &about.name);
            refusals.extend(ReportedRefusal::new(object, &message));
        }
        Ok(())
    };
    source.each_json(&Kind::EVENT, &query, &mut take).await?.ok();
    if let Some(files) = &source.files {
        let newer = Kind { group: "events.k8s.io".into(), ..Kind::EVENT };
        files.each(&newer, &query, &mut take)?;
    }
    let mut current = Vec::new();
    for refusal in refusals {
        if !is_over(source, &refusal).await? {
            current.push(refusal);
        }
    }
    Ok(current)
}

/// An Event outlasts its cause by an hour. A workload that has its pods, or is gone, is past it.
async fn is_over(source: &Source, refusal: &ReportedRefusal) -> Result<bool, cluster::Error> {
    let ObjectRef { kind, namespace, name } = &refusal.object;
    let Some(known) = WorkloadKind::ALL.iter().find(|known| known.kind.name == *kind) else {
        return Ok(false);
    };
    let namespace = namespace.as_deref().unwrap_or_default();
    let workload = match source.get::<Value>(&known.kind, namespace, name).await? {
        Ok(Some(workload)) => workload,
        Ok(None) => return Ok(true),
        Err(_) => return Ok(false),
    };
    let status = &workload["status"];
    let count = |key: &str| status[key].as_u64().unwrap_or(0);
    Ok(match kind.as_str() {
        // A manifest takes the place of what was refused.
        _ if status.is_null() => true,
        "StatefulSet" => count("replicas") >= workload["spec"]["replicas"].as_u64().unwrap_or(1),
        "DaemonSet" => count("currentNumberScheduled") >= count("desiredNumberScheduled"),
        "Job" => count("active") + count("succeeded") + count("failed") > 0,
        // The status of any other kind tells of a refusal for as long as that lasts.
        _ => true,
    })
}
