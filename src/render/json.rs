//! The report of `-o json`. It borrows its parts, which can be large.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::escape_controls;
use crate::fix::{ObjectFix, ResolvedReport};
use crate::k8s::{Location, ObjectRef};
use crate::report::{Exit, Finding, Severity};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct JsonReport<'a> {
    schema_version: u32,
    command: &'a str,
    ok: bool,
    findings: Vec<JsonFinding<'a>>,
    #[serde(flatten)]
    subcommand_keys: Cow<'a, Map<String, Value>>,
}

#[derive(Serialize)]
struct JsonFinding<'a> {
    id: &'a str,
    severity: Severity,
    object: Option<&'a ObjectRef>,
    message: &'a str,
    hint: Option<String>,
    #[serde(serialize_with = "concealed_objects")]
    remediation: Vec<&'a ObjectFix>,
    related: &'a [ObjectRef],
    fields: Vec<JsonField<'a>>,
    commands: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<&'a Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<&'a str>,
    #[serde(rename = "foundIn", skip_serializing_if = "Vec::is_empty")]
    found_in: Vec<&'a str>,
}

#[derive(Serialize)]
struct JsonField<'a> {
    object: &'a ObjectRef,
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<&'a Location>,
}

/// Text is printed in parts of about this many bytes, as a report can outgrow its input.
const PART: usize = 1 << 16;

/// Collects a serializer's output, and prints it once there is a part's worth.
struct Parts<F> {
    pending: Vec<u8>,
    print: F,
}

pub(crate) fn report(resolved: &ResolvedReport, print: impl FnMut(&str)) {
    let report = &resolved.report;
    let json = JsonReport {
        schema_version: 1,
        command: report.command,
        ok: resolved.exit() == Exit::Ok,
        findings: report.findings.iter().map(|finding| json_finding(resolved, finding)).collect(),
        subcommand_keys: report.detail.json(),
    };
    in_parts(&json, print);
}

fn json_finding<'a>(resolved: &'a ResolvedReport, finding: &'a Finding) -> JsonFinding<'a> {
    let fields = finding.fields.iter().map(|field| JsonField {
        object: &field.object,
        path: field.path.to_string(),
        location: field.location.as_ref(),
    });
    JsonFinding {
        id: finding.id.name,
        severity: finding.severity,
        object: finding.object.as_ref(),
        message: &finding.message,
        hint: resolved.hint(finding),
        remediation: resolved.remediation.of(finding),
        related: &finding.related,
        fields: fields.collect(),
        commands: finding
            .commands
            .iter()
            .map(|command| command.line(&resolved.connection))
            .collect(),
        location: finding.location.as_ref(),
        context: finding.context.as_deref(),
        check: finding.check,
        found_in: finding.found_in().map(|name| name.as_str()).collect(),
    }
}

/// The corrected objects, without the values of Secrets and variables.
fn concealed_objects<S: Serializer>(
    object_fixes: &[&ObjectFix],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer
        .collect_seq(object_fixes.iter().filter_map(|object_fix| object_fix.to_concealed_object()))
}

/// Any value, indented, with a final line feed.
pub(crate) fn value(value: &impl Serialize) -> String {
    let mut text = String::new();
    in_parts(value, |part| text.push_str(part));
    text
}

fn in_parts(value: &impl Serialize, print: impl FnMut(&str)) {
    let mut parts = Parts { pending: Vec::new(), print };
    // Neither the writer nor a value with strings for keys can fail.
    let _ = serde_json::to_writer_pretty(&mut parts, value);
    parts.pending.push(b'\n');
    let _ = parts.flush();
}

impl<F: FnMut(&str)> Write for Parts<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    /// The serializer writes whole characters, so a part never ends within one.
    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.pending.extend_from_slice(bytes);
        if self.pending.len() < PART { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> io::Result<()> {
        let text = str::from_utf8(&self.pending).map_err(io::Error::other)?;
        // A control character can only be inside a JSON string, where `\u001b` means the same.
        (self.print)(&escape_controls(text, &['\n']));
        self.pending.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_of_many_parts_reads_back_whole_and_holds_no_active_character() {
        let names: Vec<_> = (0..PART / 4).map(|number| format!("é€\u{202e}\"{number}😀")).collect();
        let mut parts = Vec::new();
        in_parts(&names, |part| parts.push(part.to_owned()));
        let text = parts.concat();
        assert!(parts.len() > 4, "{}", parts.len());
        assert!(text.ends_with("]\n") && !text.contains('\u{202e}'));
        assert_eq!(serde_json::from_str::<Vec<String>>(&text).unwrap(), names);
    }
}
