//! The findings of `can-i-profile`, made from the snapshot.

mod bindings;
pub(crate) mod environment;
pub(crate) mod excess;
mod least;
pub(crate) mod log;
mod permissions;

use super::authorizer::cause;
use super::fixes::Remedy;
use super::ids;
use super::options::Options;
use super::snapshot::{AccessResult, Snapshot};
use crate::report::{Finding, Severity};
use excess::Excess;

/// All findings on one subject. `excess` is what the subject holds beyond its needs.
pub(crate) fn of_subject(
    result: &AccessResult,
    excess: &[Excess<'_>],
    snapshot: &Snapshot,
    options: &Options,
) -> Vec<Finding> {
    let causes = cause::group_by_cause(result, snapshot, &options.policy);
    let remedy = Remedy::new(result, &causes, snapshot, &options.policy);
    let mut findings = permissions::findings(result, &causes, &remedy, snapshot, options);
    findings.extend(bindings::findings(result, snapshot));
    if options.lists_excess() {
        let severity =
            if options.prints_least_roles() { Severity::Warning } else { Severity::Info };
        findings.extend(excess::findings(excess, &snapshot.evaluator, severity));
    }
    if let Some(audited) = &options.least {
        findings.extend(least::findings(audited, result, &remedy, !excess.is_empty()));
    }
    findings
}

/// Keeps a run from passing in which no need applied, unless one of `findings` already does.
pub(crate) fn nothing_checked(snapshot: &Snapshot, findings: &[Finding]) -> Option<Finding> {
    let has_verdict = snapshot.results.iter().any(|result| !result.verdicts.is_empty());
    if has_verdict || findings.iter().any(|finding| finding.severity != Severity::Info) {
        return None;
    }
    let message = "The profile has no need that applies.";
    let hint = "Optional needs take --include-optional, and separate steps --step.";
    Some(Finding::new(ids::UNKNOWN, Severity::Unknown, message).hint(hint))
}
