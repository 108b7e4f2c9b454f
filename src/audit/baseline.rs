//! The findings of an earlier report, which this one counts but does not show.

use std::io::BufReader;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use crate::k8s::{Kind, ObjectRef, Str};
use crate::manifest;
use crate::report::{FailurePolicy, FieldRef, FieldRole, Finding, Report, Severity};
use crate::repository::INPUT_CHECK;

/// The findings of an earlier report, by id, context and object.
#[derive(Default)]
pub(crate) struct Baseline(FxHashMap<FindingKey, Vec<StoredFinding>>);

/// What a finding must share with a stored one before they are compared.
#[derive(PartialEq, Eq, Hash)]
struct FindingKey {
    id: Str,
    context: Option<Str>,
    object: Option<ObjectRef>,
}

/// Why a baseline could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the baseline {file}: {source}")]
    Unreadable { file: String, source: std::io::Error },
    #[error("the baseline {file} is not a report of -o json: {source}")]
    Malformed { file: String, source: serde_json::Error },
}

#[derive(Deserialize)]
struct StoredReport {
    findings: Vec<StoredFinding>,
}

#[derive(Deserialize)]
struct StoredFinding {
    id: Str,
    severity: Severity,
    context: Option<Str>,
    object: Option<ObjectRef>,
    #[serde(default)]
    message: String,
    #[serde(default)]
    related: FxHashSet<ObjectRef>,
    #[serde(default)]
    fields: Vec<StoredField>,
    location: Option<StoredLocation>,
    #[serde(default, rename = "foundIn")]
    found_in: Vec<Str>,
}

#[derive(Deserialize)]
struct StoredLocation {
    file: Str,
}

#[derive(Deserialize)]
struct StoredField {
    object: ObjectRef,
    path: String,
    location: Option<StoredLocation>,
}

impl Baseline {
    /// Reads a report of `-o json`.
    pub(crate) fn read(path: &Path) -> Result<Self, Error> {
        let file = path.display().to_string();
        let text = match manifest::text(path) {
            Ok(text) => BufReader::new(text),
            Err(source) => return Err(Error::Unreadable { file, source }),
        };
        let report: StoredReport = match serde_json::from_reader(text) {
            Ok(report) => report,
            Err(error) if error.is_io() => {
                return Err(Error::Unreadable { file, source: error.into() });
            }
            Err(source) => return Err(Error::Malformed { file, source }),
        };
        let mut baseline = Self::default();
        for stored in report.findings {
            let key = FindingKey {
                id: stored.id.clone(),
                context: stored.context.clone(),
                object: stored.object.clone(),
            };
            baseline.0.entry(key).or_default().push(stored);
        }
        Ok(baseline)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Removes the findings that the baseline knows from a report, and returns their number. A
    /// fleet's baseline also holds for an audit of just `current_context`.
    pub(super) fn remove_known(
        &self,
        report: &mut Report,
        current_context: Option<&str>,
        policy: &FailurePolicy,
    ) -> usize {
        let is_known = |finding: &mut Finding| self.knows(finding, current_context, policy);
        let known: Vec<Finding> = report.findings.extract_if(.., is_known).collect();
        // A subject with no finding is shown as passed, and the objects of hidden findings are not.
        let objects: FxHashSet<&ObjectRef> =
            known.iter().filter_map(|finding| finding.object.as_ref()).collect();
        report.subjects.retain(|subject| !objects.contains(subject));
        known.len()
    }

    fn knows(
        &self,
        finding: &Finding,
        current_context: Option<&str>,
        policy: &FailurePolicy,
    ) -> bool {
        // Behind a check that could not be made, or in a file that could not be read, anything may have changed.
        if finding.severity == Severity::Unknown || finding.check == Some(INPUT_CHECK) {
            return false;
        }
        let severity = if policy.accepts(finding) {
            finding.severity.max(Severity::Warning)
        } else {
            finding.severity
        };
        let is_known_in = |context: Option<Str>| {
            let key =
                FindingKey { id: finding.id.name.into(), context, object: finding.object.clone() };
            let mut stored = self.0.get(&key).into_iter().flatten();
            // Severities sort worst first.
            stored.any(|stored| stored.severity <= severity && stored.covers(finding))
        };
        is_known_in(finding.context.clone())
            || current_context.is_some_and(|context| is_known_in(Some(context.into())))
    }
}

impl StoredFinding {
    /// Whether a finding of the same id and object says no more than this one did.
    fn covers(&self, finding: &Finding) -> bool {
        let mut at_fault = finding.fields.iter().filter(|field| field.role == FieldRole::AtFault);
        let has_every_field = at_fault.all(|field| self.names_field(field))
            && field_values(&finding.message).is_subset(&field_values(&self.message));
        // Pods and nodes come and go while a cause stays the same.
        let mut lasting = finding
            .related
            .iter()
            .filter(|object| object.kind != Kind::POD.name && object.kind != Kind::NODE.name);
        let has_every_object = lasting.all(|object| self.related.contains(object));
        // Only the message says which permissions an account lacks.
        let only_message_tells = match &finding.object {
            Some(object) => object.kind == Kind::SERVICE_ACCOUNT.name,
            None => finding.related.is_empty(),
        };
        has_every_field
            && has_every_object
            && self.is_of_same_environment(finding)
            && (!only_message_tells || self.message == finding.message)
    }

    /// Whether this finding was in the units and in the files that `finding` is in. A finding has
    /// those at this point only if the input has several units.
    fn is_of_same_environment(&self, finding: &Finding) -> bool {
        if !self.found_in.is_empty() && !finding.found_in().all(|name| self.found_in.contains(name))
        {
            return false;
        }
        let of_fields = self.fields.iter().map(|field| &field.location);
        let stored = of_fields.chain([&self.location]).flatten();
        let known_files: Vec<&str> =
            stored.map(|location| location.file.trim_start_matches("./")).collect();
        let at_fault = finding.fields.iter().filter(|field| field.role == FieldRole::AtFault);
        let mut locations =
            at_fault.map(|field| &field.location).chain([&finding.location]).flatten();
        locations.all(|location| known_files.contains(&location.file.trim_start_matches("./")))
    }

    fn names_field(&self, field: &FieldRef) -> bool {
        let path = field.path.to_string();
        self.fields.iter().any(|stored| stored.object == field.object && stored.path == path)
    }
}

/// Each field that a message names, with each word that it says of the field's value. A report has
/// no other record of a value. A message gives one as `minAvailable: 2`, or as
/// `spec.PATH has KILL, CHOWN`, which runs to a semicolon or to the end of the line.
fn field_values(message: &str) -> FxHashSet<(&str, &str)> {
    let mut values = FxHashSet::default();
    for clause in message.split(['\n', ';']) {
        let mut words = clause.split([' ', ',']).filter(|word| !word.is_empty());
        while let Some(word) = words.next() {
            if word.starts_with("spec.") && !word.ends_with(':') {
                values.extend(words.by_ref().map(|value| (word, value)));
            } else if is_field_label(word)
                && let Some(value) = words.next()
            {
                values.insert((word, value.trim_end_matches('.')));
            }
        }
    }
    values
}

/// Whether a word is a field's name in camel case and a colon, such as `minAvailable:`.
fn is_field_label(word: &str) -> bool {
    word.ends_with(':') && word.starts_with(char::is_lowercase) && word.contains(char::is_uppercase)
}
