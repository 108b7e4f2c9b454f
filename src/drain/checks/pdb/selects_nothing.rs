//! The finding on PodDisruptionBudgets (PDBs) whose selector matches no pod.

use crate::drain::checks::Question;
use crate::drain::ids;
use crate::drain::snapshot::Pdb;
use crate::k8s::FieldPath;
use crate::report::{Finding, Severity};
use crate::words;

/// One finding for these PDBs of one namespace. A drain sees only today's pods, so there it is a
/// note. An audit also knows that no workload's template matches, so there it is a warning.
pub(crate) fn finding(pdbs: &[&Pdb], question: Question<'_>) -> Option<Finding> {
    let (first, others) = pdbs.split_first()?;
    let finding = if question == Question::Drain {
        let message = format!(
            "No pod matches the selector of {}, and pods leave this namespace that have no \
             PodDisruptionBudget.",
            words::list(pdbs.iter().map(|pdb| &pdb.metadata.name))
        );
        Finding::new(ids::pdb::SELECTS_NOTHING, Severity::Info, message)
    } else {
        let message = match &first.spec.selector {
            Some(selector) => {
                format!(
                    "This PDB protects nothing: no workload in its namespace matches {selector}."
                )
            }
            None => "This PDB protects nothing: it has no selector.".into(),
        };
        Finding::new(ids::pdb::SELECTS_NOTHING, Severity::Warning, message)
            .hint("Compare its selector and its namespace with those of the workload's pods.")
    };
    Some(
        finding
            .on(first.object())
            .related(others.iter().map(|pdb| pdb.object()))
            .field(first.object(), FieldPath::of("spec.selector")),
    )
}
