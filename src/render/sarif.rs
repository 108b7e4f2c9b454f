//! The report of `-o sarif`: SARIF 2.1.0, as GitHub code scanning takes it.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::text;
use crate::fix::ResolvedReport;
use crate::k8s::Location;
use crate::report::{Finding, FindingId, Severity};
use crate::words;

/// What must be escaped in the path of a URI.
const PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// GitHub refuses a run with more results than this.
const MOST_RESULTS: usize = 25_000;
/// GitHub refuses a file of over 10 MB after gzip. Messages repeat each other, so this many bytes
/// of them stay well below that.
const MOST_MESSAGE_BYTES: usize = 24 << 20;

/// The report. If GitHub would not take all findings, the least severe are left out, and counted.
pub(crate) fn report(resolved: &ResolvedReport) -> String {
    let findings = &resolved.report.findings;
    let mut ids: Vec<&FindingId> = findings.iter().map(|finding| finding.id).collect();
    ids.sort_by_key(|id| id.name);
    ids.dedup();

    let results = results(resolved, &ids);
    let left_out = findings.len() - results.len();
    let mut run = json!({
        "tool": {"driver": {
            "name": "kubectl-safeops",
            "version": env!("CARGO_PKG_VERSION"),
            "rules": ids.iter().map(|id| rule(id)).collect::<Value>(),
        }},
    });
    run["results"] = Value::Array(results);
    if left_out > 0 {
        let text = format!(
            "To stay within GitHub's limits, this report leaves out the least severe {}.",
            words::count(left_out, "finding")
        );
        let notification = json!({"level": "warning", "message": {"text": text}});
        run["invocations"] =
            json!([{"executionSuccessful": true, "toolExecutionNotifications": [notification]}]);
    }
    let mut log =
        json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0"});
    log["runs"] = Value::Array(vec![run]);
    super::json::value(&log)
}

/// The results of the first findings, as many as GitHub takes. A report has its worst findings
/// first. `ids` are those of the run's rules.
fn results(resolved: &ResolvedReport, ids: &[&FindingId]) -> Vec<Value> {
    let current_folder = std::env::current_dir().unwrap_or_default();
    let mut results = Vec::new();
    let mut message_bytes = 0;
    let mut occurrences = FxHashMap::<String, usize>::default();
    for finding in resolved.report.findings.iter().take(MOST_RESULTS) {
        let message = literal(&message(resolved, finding));
        message_bytes += message.len();
        if message_bytes > MOST_MESSAGE_BYTES {
            break;
        }
        let identity = identity(finding);
        let occurrence = occurrences.entry(identity.clone()).or_default();
        *occurrence += 1;
        let digest = Sha256::digest(format!("{identity}\n{occurrence}"));
        results.push(json!({
            "ruleId": finding.id.name,
            "ruleIndex": ids.partition_point(|id| id.name < finding.id.name),
            "level": level(finding.severity),
            "message": {"text": message},
            "locations": [location(finding, resolved.report.command, &current_folder)],
            "partialFingerprints": {"safeops/v1": format!("{digest:x}")},
            "properties": {"severity": finding.severity},
        }));
    }
    results
}

/// What stays the same of a finding while its lines move and its message is reworded.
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

/// The finding's title, its cause and its fix.
fn message(resolved: &ResolvedReport, finding: &Finding) -> String {
    let explanation = text::explanation(resolved, finding);
    let title = finding.title();
    if title.is_empty() {
        return explanation;
    }
    format!("{}: {explanation}", super::escape_controls(&title, &[]))
}

/// Escapes a message. Even in plain text, SARIF reads `{0}` as a placeholder and `[a](b)` as a link.
fn literal(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}").replace("](", "] (")
}

/// GitHub refuses a result with no file, so an object from a cluster gets its name as a path.
fn location(finding: &Finding, command: &str, current_folder: &Path) -> Value {
    let name = finding.object.as_ref().map(|object| format!("{}/{}", object.kind, object.key()));
    let (path, line) = match &finding.location {
        Some(Location { file, line }) => (path_in_checkout(file, current_folder), *line),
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

/// A file's path from the current folder, which GitHub takes for the top of the checkout.
fn path_in_checkout(file: &str, current_folder: &Path) -> String {
    let path = Path::new(file);
    let relative = path.strip_prefix(current_folder).or(path.strip_prefix(".")).unwrap_or(path);
    relative.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{FailurePolicy, Report};

    #[test]
    fn notes_are_left_out_first_where_github_would_refuse_the_report() {
        const ID: &FindingId = &FindingId { name: "id", meaning: "", fix: "" };
        let mut report = Report::new("audit", "", "");
        report.findings = vec![Finding::new(ID, Severity::Info, "a"); MOST_RESULTS];
        report.findings.push(Finding::new(ID, Severity::Error, "b"));
        let policy = FailurePolicy::default();
        report.apply_allowances(&policy);
        let resolved = ResolvedReport {
            report,
            remediation: Default::default(),
            policy,
            connection: Default::default(),
        };
        let results = results(&resolved, &[ID]);
        assert_eq!(results.len(), MOST_RESULTS);
        assert_eq!(results[0]["level"], "error");
    }
}
