//! Reads the refusals that the server has already made, from an object's status or from Events.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::{self, Source};
use crate::k8s::{Kind, ListOptions, ObjectRef, Str, WorkloadKind, decode};

const REFUSAL_PHRASE: &str = "unable to validate against any security context constraint";

/// Matches the comma between two of the server's reasons. A reason has commas of its own.
static REASON_SEPARATOR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r", (provider |\.?spec\.|pod\.metadata\.|fsGroup: )").expect("a valid pattern")
});

/// The server's report that no SCC admitted a pod of an object.
#[derive(Debug)]
pub(crate) struct ReportedRefusal {
    pub object: ObjectRef,
    /// What the SCCs that the pod may use refused, each on one line.
    pub reasons: Vec<String>,
}

/// An Event of the core API group, or of `events.k8s.io`.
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
    /// Splits `…PHRASE: [reason, reason]` into its reasons. `None` for any other message.
    fn parse(object: ObjectRef, message: &str) -> Option<Self> {
        let (_, after_phrase) = message.split_once(REFUSAL_PHRASE)?;
        let list = after_phrase.trim_start_matches(':').trim();
        let list = list.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(list);
        let one_line = list.replace(char::is_control, " ");
        let reasons = REASON_SEPARATOR
            .replace_all(&one_line, "\n$1")
            .lines()
            .filter(|reason| !reason.contains("not usable by user"))
            .map(String::from)
            .collect();
        Some(Self { object, reasons })
    }

    /// The kind of the refused object, if that is a built-in workload kind.
    pub(crate) fn built_in_kind(&self) -> Option<&'static WorkloadKind> {
        WorkloadKind::ALL.iter().find(|built_in| built_in.kind.name == self.object.kind)
    }
}

fn mentions_refusal(json: &[u8]) -> bool {
    memchr::memmem::find(json, REFUSAL_PHRASE.as_bytes()).is_some()
}

/// The refusal in an object's status, such as a Deployment's `ReplicaFailure` condition.
pub(crate) fn in_status(kind: &Kind, json: &[u8]) -> Option<ReportedRefusal> {
    if !mentions_refusal(json) {
        return None;
    }
    let object: Value = decode(json).ok()?;
    let metadata = |key: &str| object["metadata"][key].as_str().unwrap_or_default();
    let reference = ObjectRef::of(kind, metadata("namespace"), metadata("name"));
    ReportedRefusal::parse(reference, find_refusal_message(&object["status"])?)
}

/// The first text, at any depth, that tells of a refusal.
fn find_refusal_message(value: &Value) -> Option<&str> {
    match value {
        Value::String(text) if text.contains(REFUSAL_PHRASE) => Some(text),
        Value::Array(elements) => elements.iter().find_map(find_refusal_message),
        Value::Object(fields) => fields.values().find_map(find_refusal_message),
        _ => None,
    }
}

/// The refusals in Events that still hold. They only add to the verdicts on the templates, so it is
/// no gap if Events cannot be listed.
pub(crate) async fn in_events(
    source: &Source,
    query: ListOptions,
) -> Result<Vec<ReportedRefusal>, cluster::Error> {
    let query = ListOptions { fields: Some("type=Warning".into()), ..query };
    let mut refusals = Vec::new();
    let mut take = |json: &[u8]| {
        if mentions_refusal(json) {
            let Event { involved_object: Reference { kind, namespace, name }, message } =
                decode(json)?;
            let object = ObjectRef::new(&kind, &namespace, &name);
            refusals.extend(ReportedRefusal::parse(object, &message));
        }
        Ok(())
    };
    let _ignored_gap = source.each_json(&Kind::EVENT, &query, &mut take).await?;
    // A server shows each Event in both API groups, but a file has it in only one.
    if let Some(files) = &source.files {
        let newer_kind = Kind { group: "events.k8s.io".into(), ..Kind::EVENT };
        files.each(&newer_kind, &query, &mut take)?;
    }
    let mut current = Vec::new();
    for refusal in refusals {
        if !is_outdated(source, &refusal).await? {
            current.push(refusal);
        }
    }
    Ok(current)
}

/// Whether the workload of an Event's refusal now has its pods, or is gone. An Event outlasts its
/// cause by an hour.
async fn is_outdated(source: &Source, refusal: &ReportedRefusal) -> Result<bool, cluster::Error> {
    let Some(built_in) = refusal.built_in_kind() else { return Ok(false) };
    let ObjectRef { kind, namespace, name } = &refusal.object;
    let namespace = namespace.as_deref().unwrap_or_default();
    let workload = match source.get::<Value>(&built_in.kind, namespace, name).await? {
        Ok(Some(workload)) => workload,
        Ok(None) => return Ok(true),
        Err(_) => return Ok(false),
    };
    let status = &workload["status"];
    // An object without a status is a manifest, which takes the place of the one that was refused.
    if status.is_null() {
        return Ok(true);
    }
    let count = |key: &str| status[key].as_u64().unwrap_or(0);
    Ok(match kind.as_str() {
        "StatefulSet" => count("replicas") >= workload["spec"]["replicas"].as_u64().unwrap_or(1),
        "DaemonSet" => count("currentNumberScheduled") >= count("desiredNumberScheduled"),
        "Job" => count("active") + count("succeeded") + count("failed") > 0,
        // The status of any other kind tells of a refusal for as long as that lasts.
        _ => true,
    })
}
