//! Reads the files that are found in a folder, and tells a broken manifest from a file that is none.

use std::path::Path;

use serde_json::Value;

use super::findings;
use crate::k8s::Kind;
use crate::manifest::{self, InputError, Problem};
use crate::report::Finding;

/// What starts an action of Go templates, Jinja or ERB.
const TEMPLATE_MARKS: [&str; 3] = ["{{", "{%", "<%"];

/// The finding on a file that could not be read. It is `None` if the file is no manifest.
pub(super) fn diagnose(path: &Path, error: &InputError) -> Option<Finding> {
    let InputError::Document { location, problem, .. } = error else {
        return Some(findings::invalid_file(error, &manifest::name(path)));
    };
    if let Ok(text) = manifest::whole_text(path) {
        if !is_meant_as_manifest(&text) {
            return None;
        }
        if is_template(&text, location.line, problem) {
            return Some(findings::unrendered_file(location.clone()));
        }
    }
    Some(findings::invalid_file(error, &location.file))
}

/// The top-level fields by which a document shows that it is a Kubernetes object.
#[derive(Default)]
struct Header<'a> {
    has_api_version: bool,
    has_metadata: bool,
    kind: Option<&'a str>,
}

impl Header<'_> {
    /// One of the three fields may be the slip. But many settings have an `apiVersion` and a `kind`
    /// and no `metadata`, so without that the kind must be a known one.
    fn is_of_object(&self) -> bool {
        if self.has_metadata {
            return self.has_api_version || self.kind.is_some_and(starts_with_capital);
        }
        let is_known = |kind: &str| kind == "List" || Kind::named(kind).is_some();
        self.has_api_version && self.kind.is_some_and(is_known)
    }
}

fn starts_with_capital(kind: &str) -> bool {
    kind.starts_with(|first: char| first.is_ascii_uppercase())
}

/// Whether any document has the look of a Kubernetes object, even if it cannot be parsed.
fn is_meant_as_manifest(text: &str) -> bool {
    let start = text.trim_start();
    if start.starts_with('{') && !start.starts_with("{{") && !start.starts_with("{%") {
        return match serde_json::from_str::<Value>(text) {
            Ok(value) => json_header(&value).is_of_object(),
            Err(_) => ["apiVersion", "kind", "metadata"].iter().all(|key| text.contains(key)),
        };
    }
    manifest::split_documents(text).into_iter().any(|document| yaml_header(document).is_of_object())
}

fn json_header(value: &Value) -> Header<'_> {
    Header {
        has_api_version: value.get("apiVersion").is_some(),
        has_metadata: value.get("metadata").is_some(),
        kind: value["kind"].as_str(),
    }
}

/// Reads the header from the lines that are indented no more than the document's first.
fn yaml_header(document: &str) -> Header<'_> {
    let mut header = Header::default();
    let mut top_indent = usize::MAX;
    for line in document.lines() {
        let content = line.trim_start();
        if content.is_empty() || content.starts_with('#') {
            continue;
        }
        let indent = line.len() - content.len();
        top_indent = top_indent.min(indent);
        let Some((key, value)) = content.split_once(':') else { continue };
        match key.trim_matches(['"', '\'', ' ']) {
            _ if indent > top_indent => {}
            "apiVersion" => header.has_api_version = true,
            "metadata" => header.has_metadata = true,
            "kind" => header.kind = value.split([' ', '"', '\'']).find(|word| !word.is_empty()),
            _ => {}
        }
    }
    header
}

/// Whether the fault on `fault_line` comes from the action of a template.
fn is_template(text: &str, fault_line: usize, problem: &Problem) -> bool {
    if matches!(problem, Problem::Template) {
        return true;
    }
    let starts_action = |line: &str| TEMPLATE_MARKS.iter().any(|mark| line.starts_with(mark));
    let has_action = |line: &str| TEMPLATE_MARKS.iter().any(|mark| line.contains(mark));
    text.lines().zip(1..).any(|(line, number): (&str, usize)| {
        starts_action(line) || (number.abs_diff(fault_line) <= 1 && has_action(line))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_meant_as_a_manifest_by_its_top_level_fields() {
        for (text, expected) in [
            ("apiVersion: policy/v1\nkind: PodDisruptionBudget\n metadata:\n  name: a", true),
            ("kind: Deployment\nmetadata: {name: a}", true),
            ("apiVersion: v1\nmetadata: {name: a}", true),
            ("  apiVersion: v1\n  kind: 'Pod'\n", true),
            ("replicas: 3\n---\napiVersion: a.io/v1\nkind: A\nmetadata: {name: a}", true),
            ("{\"apiVersion\": \"v1\", \"kind\": \"Pod\" \"metadata\": {}}", true),
            ("{{- if .on }}\napiVersion: v1\nkind: Pod\n", true),
            ("apiVersion: 1\ndatasources: []", false),
            ("kind: pipeline\nmetadata: {name: a}", false),
            ("machine: {}\n---\napiVersion: v1alpha1\nkind: HostnameConfig", false),
            ("- op: add\n  value:\n    apiVersion: v1\n    kind: Pod\n    metadata: {}", false),
            ("extra:\n  apiVersion: v1\n  kind: Pod\n  metadata: {}", false),
            ("{\"properties\": {\"apiVersion\": {}, \"kind\": {}, \"metadata\": {}}}", false),
            ("{ // settings\n\"strict\": true}", false),
        ] {
            assert_eq!(is_meant_as_manifest(text), expected, "{text}");
        }
    }
}
