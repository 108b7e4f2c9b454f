//! Names what the files hold and the checks did not see: a replaced object, or another namespace.

use std::collections::BTreeMap;

use super::ids;
use super::options::Options;
use crate::k8s::{FieldPath, Kind, ObjectRef, Str, WorkloadKind};
use crate::manifest::{Duplicate, FileRole, Manifests, ObjectEntry};
use crate::report::{Finding, Severity};
use crate::repository;

/// A finding for each object that a file of a folder has in two forms. In a named file, the later
/// form is meant to correct the earlier one.
pub(super) fn replaced_objects(files: &Manifests) -> Vec<Finding> {
    let mut findings = Vec::new();
    for Duplicate { object, replaced, kept } in files.duplicates() {
        if files.role_of(&object) != Some(FileRole::Found) {
            continue;
        }
        let message = format!(
            "Could not check it as {replaced} has it: {kept} has it otherwise, and counts instead."
        );
        let finding = Finding::new(ids::AUDIT_UNCHECKED, Severity::Unknown, message);
        findings.push(finding.on(object).hint("Give each form a file of its own."));
    }
    findings
}

/// The first workload or PDB of each namespace that `-n` leaves out.
pub(super) fn other_namespaces(files: &Manifests, options: &Options) -> BTreeMap<Str, ObjectRef> {
    let mut first_objects = BTreeMap::new();
    let Some(namespace) = &options.namespace else { return first_objects };
    for entry in files.entries() {
        let is_elsewhere = !entry.namespace.is_empty() && entry.namespace != namespace;
        if is_elsewhere && !first_objects.contains_key(entry.namespace) && is_judged(&entry, files)
        {
            first_objects.insert(entry.namespace.into(), entry.reference());
        }
    }
    first_objects
}

/// Whether the checks would judge the object: it is a PDB, or it makes pods.
fn is_judged(entry: &ObjectEntry<'_>, files: &Manifests) -> bool {
    if let Some(kind) = Kind::built_in(entry.group, entry.kind) {
        return *kind == Kind::PDB || *kind == Kind::POD || WorkloadKind::of(kind).is_some();
    }
    let object = files.written(&entry.reference()).unwrap_or_default();
    object.to_string().contains("\"containers\":")
}

/// The finding on a namespace that `-n` leaves out, whose `first_object` is in the files.
pub(super) fn namespace_finding(namespace: &str, first_object: ObjectRef) -> Finding {
    let message = "Its workloads and PDBs were not judged, since -n names another namespace.";
    let mut finding = Finding::new(repository::ids::NOT_JUDGED, Severity::Unknown, message)
        .on(ObjectRef::of(&Kind::NAMESPACE, "", namespace))
        .field(first_object, FieldPath::of("metadata.namespace"))
        .hint("Leave out -n to judge every namespace.");
    finding.check = Some(repository::INPUT_CHECK);
    finding
}
