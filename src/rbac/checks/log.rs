//! What a log shows besides its RBAC denials.

use crate::rbac::ids;
use crate::rbac::log::{Admission, Log, MOST_NAMED};
use crate::report::{Command, Finding, Severity};
use crate::words;

/// The refusals that no grant cures, and the denials that could not be read in full.
pub(crate) fn findings(log: &Log) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (admission, count) in &log.admission {
        let (refuser, instead) = admission.explain();
        let refusals = words::count(*count, "refusal");
        let message =
            format!("The log has {refusals} by {refuser}. That is not RBAC, so no grant helps.");
        let mut finding = Finding::new(ids::NOT_RBAC, Severity::Warning, message).hint(instead);
        if *admission == Admission::Scc {
            finding = finding.command(Command::safeops(["scc-fit"]));
        }
        findings.push(finding);
    }
    if log.owner_finalizers > 0 {
        let message = format!(
            "The log has {} to set blockOwnerDeletion. That takes update on the finalizers of the \
             owner, which the message does not name.",
            words::count(log.owner_finalizers, "refusal")
        );
        findings.push(
            Finding::new(ids::FINALIZERS, Severity::Warning, message).hint(ids::FINALIZERS.fix),
        );
    } else if log.denials.is_empty() {
        let message = "The log holds no RBAC denial.";
        let hint = "A container that restarted has its denial in kubectl logs --previous.";
        findings.push(Finding::new(ids::NO_DENIAL, Severity::Unknown, message).hint(hint));
    }
    if log.cut_off > 0 {
        let message = format!(
            "The log has {} cut off before the scope, which cannot be checked.",
            words::count(log.cut_off, "denial")
        );
        let hint = "Pass the log itself, not a view that shortens its lines.";
        findings.push(Finding::new(ids::LEFT_OUT, Severity::Unknown, message).hint(hint));
    }
    if log.names_dropped {
        let message =
            format!("Past {MOST_NAMED} distinct denials, each was taken to be about any object.");
        findings.push(Finding::new(ids::LEFT_OUT, Severity::Info, message));
    }
    findings
}
