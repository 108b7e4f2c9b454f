//! The findings of an earlier report, which this one counts but does not show.

use std::io::BufReader;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use crate::k8s::{Kind, ObjectRef, Str};
use crate::manifest;
use crate::report::{FailurePolicy, FieldRole, Finding, Report, Severity};

/// The findings of an earlier report, by id, context and object.
#[derive(Default)]
pub struct Baseline(FxHashMap<Key, Vec<StoredFinding>>);

type Key = (Str, Option<Str>, Option<ObjectRef>);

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
}

#[derive(Deserialize)]
struct StoredField {
    object: ObjectRef,
    path: String,
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self, Error> {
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
            let key = (stored.id.clone(), stored.context.clone(), stored.object.clone());
            baseline.0.entry(key).or_default().push(stored);
        }
        Ok(baseline)
    }

    /// Returns how many it removed. A fleet's baseline also holds for the one context `in_use`.
    pub(super) fn remove_from(
        &self,
        report: &mut Report,
        in_use: Option<&str>,
        policy: &FailurePolicy,
    ) -> usize {
        let is_known = |finding: &mut Finding| self.knows(finding, in_use, policy);
        let known = Vec::from_iter(report.findings.extract_if(.., is_known));
        // Their objects have not passed.
        let objects = known.iter().filter_map(|finding| finding.object.as_ref());
        let objects = FxHashSet::from_iter(objects);
        report.subjects.retain(|subject| !objects.contains(subject));
        known.len()
    }

    fn knows(&self, finding: &Finding, in_use: Option<&str>, policy: &FailurePolicy) -> bool {
        // Behind a check that could not be made, anything may have changed.
        if finding.severity == Severity::Unknown {
            return false;
        }
        let severity = if policy.accepts(finding) {
            finding.severity.max(Severity::Warning)
        } else {
            finding.severity
        };
        let contexts = [finding.context.clone(), in_use.map(Str::from).or(finding.context.clone())];
        let keys =
            contexts.map(|context| (finding.id.name.into(), context, finding.object.clone()));
        let mut stored = keys.iter().filter_map(|key| self.0.get(key)).flatten();
        stored.any(|stored| stored.severity <= severity && stored.covers(finding))
    }
}

impl StoredFinding {
    /// Whether a finding of the same id and object says no more than this one did.
    fn covers(&self, finding: &Finding) -> bool {
        let mut at_fault = finding.fields.iter().filter(|field| field.role == FieldRole::AtFault);
        let has_every_field = at_fault.all(|field| {
            let path = field.path.to_string();
            self.fields.iter().any(|stored| stored.object == field.object && stored.path == path)
        });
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
            && (!only_message_tells || self.message == finding.message)
    }
}
