//! The report of `-o sarif`: SARIF 2.1.0, as GitHub code scanning takes it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::text;
use crate::fix::ResolvedReport;
use crate::k8s::Location;
use crate::report::{Finding, FindingId, Severity};

const PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub fn report(resolved: &ResolvedReport) -> String {
    let findings = &resolved.report.findings;
    let mut ids = Vec::from_iter(findings.iter().map(|finding| finding.id));
    ids.sort_by_key(|id| id.name);
    ids.dedup();

    let mut occurrences = FxHashMap::<String, usize>::default();
    let results = findings.iter().map(|finding| {
        let identity = identity(finding);
        let occurrence = occurrences.entry(identity.clone()).or_default();
        *occurrence += 1;
        let digest = Sha256::digest(format!("{identity}\n{occurrence}"));
        json!({
            "ruleId": finding.id.name,
            "ruleIndex": ids.partition_point(|id| id.name < finding.id.name),
            "level": level(finding.severity),
            "message": {"text": literal(&message(resolved, finding))},
            "locations": [location(finding, resolved.report.command)],
            "partialFingerprints": {"safeops/v1": format!("{digest:x}")},
            "properties": {"severity": finding.severity},
        })
    });
    let results = Value::from_iter(results);
    super::json::value(&json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "kubectl-safeops",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Value::from_iter(ids.iter().map(|id| rule(id))),
            }},
            "results": results,
        }],
    }))
}

/// What stays the same while lines move and messages are reworded.
fn identity(finding: &Finding) -> String {
    format!("{}\n{}", finding.id.name, finding.title())
}

fn rule(id: &FindingId) -> Value {
    json!({
        "id": id.name,
        "shortDescription": {"text": id.summary()},
        "fullDescription": {"text": id.meaning},
        "help": {"text": format!("{}\n\nTo fix it: {}", id.meaning, id.fix)},
    })
}

fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning | Severity::Unknown => "warning",
        Severity::Info => "note",
    }
}

fn message(resolved: &ResolvedReport, finding: &Finding) -> String {
    let title = Some(finding.title()).filter(|it| !it.is_empty());
    let title = title.map(|it| it + ": ").unwrap_or_default();
    super::escape_controls(&title, &[]).into_owned() + &text::explanation(resolved, finding)
}

/// Even in plain text, SARIF reads `{0}` as a placeholder and `[a](b)` as a link.
fn literal(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}").replace("](", "] (")
}

/// GitHub refuses a result with no file, so an object from a cluster gets its name as a path.
fn location(finding: &Finding, command: &str) -> Value {
    let name = finding.object.as_ref().map(|object| format!("{}/{}", object.kind, object.key()));
    let (path, line) = match &finding.location {
        Some(Location { file, line }) => (file.replace(std::path::MAIN_SEPARATOR, "/"), *line),
        None => (name.clone().unwrap_or(command.into()), 1),
    };
    let mut location = json!({"physicalLocation": {
        "artifactLocation": {"uri": utf8_percent_encode(&path, PATH).to_string()},
        "region": {"startLine": line},
    }});
    if let Some(name) = name {
        location["logicalLocations"] = json!([{"fullyQualifiedName": name, "kind": "resource"}]);
    }
    location
}
