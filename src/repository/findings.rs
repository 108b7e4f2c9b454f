//! The findings on files, kustomizations and charts that are broken or were not judged.

use std::path::Path;

use super::ids;
use crate::k8s::{FieldPath, Location, ObjectRef, Segment};
use crate::manifest::{self, InputError, MistypedField, Problem};
use crate::report::{Finding, FindingId, Severity};

/// The name of the check that the findings on the input itself belong to.
pub(crate) const INPUT_CHECK: &str = "input";

/// What marks a value that another program fills in or decrypts before it is applied.
const PLACEHOLDER_MARKS: [&str; 4] = ["${", "$(", "{{", "ENC["];

pub(super) fn on_input(id: &'static FindingId, severity: Severity, message: String) -> Finding {
    Finding { check: Some(INPUT_CHECK), ..Finding::new(id, severity, message) }
}

/// `reason` is a clause, such as "it needs a plugin".
pub(super) fn not_judged(reason: &str) -> Finding {
    on_input(ids::NOT_JUDGED, Severity::Unknown, format!("It was not judged: {reason}."))
}

/// Puts a finding on a file, which takes the place of an object.
pub(super) fn on_file(finding: Finding, location: Location) -> Finding {
    let file = ObjectRef::new("File", "", &location.file);
    Finding { location: Some(location), ..finding.on(file) }
}

/// The finding on a file that is meant as a manifest and cannot be read.
pub(super) fn invalid_file(error: &InputError, file: &str) -> Finding {
    let start = Location { file: file.into(), line: 1 };
    let (location, cause) = match error {
        InputError::Document { location, document, problem } => {
            (location.clone(), format!("Document {document} cannot be applied: {problem}."))
        }
        InputError::Unreadable { source, .. } => (start, format!("It cannot be read: {source}.")),
        other => (start, format!("It cannot be read: {other}.")),
    };
    on_file(on_input(ids::MANIFEST_INVALID, Severity::Error, cause), location)
}

/// The finding on a kustomization's file of which kustomize would read only the first document.
pub(super) fn documents_in_utf16(path: &Path) -> Finding {
    let message = "It is saved as UTF-16, so kustomize would drop every document but its first. \
                   Nothing that uses it was judged.";
    let finding = on_input(ids::MANIFEST_INVALID, Severity::Error, message.into());
    on_file(finding.hint("Save it as UTF-8."), Location { file: manifest::name(path), line: 1 })
}

/// The finding on a manifest that some other program must render first.
pub(super) fn unrendered_file(location: Location) -> Finding {
    let finding = not_judged("it is a template, and belongs to no chart");
    on_file(finding.hint("Render it, and pipe the result to -f -."), location)
}

/// The finding on a file that is a symbolic link out of its repository.
pub(super) fn escaping_link(path: &Path) -> Finding {
    let finding = not_judged("it is a link that leads out of the repository");
    let location = Location { file: manifest::name(path), line: 1 };
    on_file(finding.hint("To judge it, name it with -f."), location)
}

/// The finding on a document that a program printed, and that kubectl would refuse.
pub(super) fn invalid_output(problem: &Problem, source_file: &str) -> Finding {
    let message = format!("A document that it renders cannot be applied: {problem}.");
    let location = Location { file: source_file.into(), line: 1 };
    on_file(on_input(ids::MANIFEST_INVALID, Severity::Error, message), location)
}

/// The finding on an object that a check left out, since it could not decode one of its fields.
pub(super) fn mistyped(field: &MistypedField) -> Finding {
    let MistypedField { object, error } = field;
    let finding = if PLACEHOLDER_MARKS.iter().any(|mark| error.problem.contains(mark)) {
        not_judged(&format!("{} holds a placeholder", error.field))
            .hint("Fill the placeholders in, and pipe the result to -f -.")
    } else {
        let message = format!("A field is invalid, so it was not judged: {error}.");
        on_input(ids::MANIFEST_INVALID, Severity::Error, message)
    };
    let segment =
        |step: &str| step.parse().map_or_else(|_| Segment::Key(step.into()), Segment::Index);
    finding
        .on(object.clone())
        .field(object.clone(), FieldPath(error.steps().map(segment).collect()))
}
