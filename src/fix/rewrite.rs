//! The whole input with a remediation worked in. A document that needs no change keeps its text.
//! A removed field stays as a null, as `kubectl apply` may keep one that is merely left out.

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::correct::ReadFrom;
use super::{Action, Remediation};
use crate::k8s::{Kind, Scope};
use crate::manifest::{Document, Format, Manifests, print};
use crate::report::Edit;

/// What tells the objects of the input apart: the JSON of the kind, the namespace, the names and
/// the spec. The spec tells an object from an earlier one that it replaces.
type ObjectKey = [String; 5];

/// Every document of the input as YAML, corrected, and then the objects that the fixes add.
pub(crate) fn corrected(files: &Manifests, remediation: &Remediation) -> String {
    let mut edits = FxHashMap::default();
    let mut added = Vec::new();
    for object_fix in remediation.in_order() {
        match &object_fix.action {
            Action::Change { change, original, .. } if original.read_from == ReadFrom::File => {
                edits.insert(object_key(original.object(), files), change.edits.as_slice());
            }
            _ => added.extend(object_fix.object().map(print::yaml)),
        }
    }
    let mut documents = Vec::new();
    for document in files.documents() {
        documents.push(corrected_document(document, &edits, files));
    }
    documents.extend(added);
    documents.join("---\n")
}

fn corrected_document(
    document: Document,
    edits: &FxHashMap<ObjectKey, &[Edit]>,
    files: &Manifests,
) -> String {
    let Document { text, format, mut objects } = document;
    let mut is_changed = false;
    for object in &mut objects {
        if let Some(edits) = edits.get(&object_key(object, files)) {
            crate::report::edit(object, edits);
            is_changed = true;
        }
    }
    if format == Format::Yaml && !is_changed {
        return if text.ends_with('\n') { text } else { text + "\n" };
    }
    // The comments at the top stay, such as Helm's `# Source:` line.
    let comments: String =
        text.split_inclusive('\n').take_while(|line| line.starts_with('#')).collect();
    let printed: Vec<String> = objects.iter().map(print::yaml).collect();
    comments + &printed.join("---\n")
}

fn object_key(object: &Value, files: &Manifests) -> ObjectKey {
    let metadata = &object["metadata"];
    let kind = object["kind"].as_str().and_then(Kind::named);
    let namespace = match metadata["namespace"].as_str() {
        _ if kind.is_some_and(|kind| kind.scope == Scope::Cluster) => Value::Null,
        Some(written) if !written.is_empty() => written.into(),
        _ => files.default_namespace().into(),
    };
    [&object["kind"], &namespace, &metadata["name"], &metadata["generateName"], &object["spec"]]
        .map(Value::to_string)
}
