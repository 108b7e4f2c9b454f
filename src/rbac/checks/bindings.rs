//! What is wrong with a subject's service account or its bindings.

use std::collections::BTreeSet;

use crate::authz::{Evaluator, role_missing};
use crate::cluster::Gap;

use crate::rbac::ids;
use crate::rbac::snapshot::{AccessResult, Snapshot};
use crate::report::{Finding, Severity};

pub(crate) fn findings(result: &AccessResult, snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::new();
    findings.extend(missing_account(result, snapshot.offline));
    let denied: Vec<_> = result.denied().collect();
    findings.extend(snapshot.evaluator.broken_bindings(&result.subject, &denied));
    findings.extend(roles_missing_by_the_log(result, &snapshot.evaluator));
    findings
}

/// The finding that the service account does not exist, or could not be looked up.
fn missing_account(result: &AccessResult, offline: bool) -> Option<Finding> {
    let finding = match result.exists.as_ref()? {
        Ok(true) | Err(Gap::NotInInput { .. }) => return None,
        Ok(false) => {
            let message = if offline {
                "The input holds service accounts, but not this one."
            } else {
                "This service account does not exist, so no pod can run as it."
            };
            Finding::new(ids::NO_ACCOUNT, Severity::Warning, message).hint(ids::NO_ACCOUNT.fix)
        }
        Err(gap) => {
            let message = format!("Whether this service account exists is not known: {gap}.");
            Finding::new(ids::NOT_CHECKED, Severity::Unknown, message)
        }
    };
    Some(finding.on(result.subject.object()))
}

/// A warning for each role that the log's denials call missing. The log counts only where the
/// subject's bindings cannot be seen.
fn roles_missing_by_the_log(result: &AccessResult, evaluator: &Evaluator) -> Vec<Finding> {
    let subject = &result.subject;
    let denied: Vec<_> = result.denied().collect();
    if evaluator.bindings_naming(subject).next().is_some()
        || !evaluator.dangling_bindings(subject, &denied).is_empty()
    {
        return Vec::new();
    }
    let unmet = result.needs.iter().filter(|need| {
        result.verdicts.get(&need.permission).is_some_and(|verdict| !verdict.is_allowed())
    });
    let logged: BTreeSet<&String> = unmet
        .filter_map(|need| need.source.context())
        .flat_map(|context| &context.missing_roles)
        .collect();
    let finding = |role| {
        role_missing(format!("The log says that it is bound to {role}, which did not exist."))
            .on(subject.object())
    };
    logged.into_iter().map(finding).collect()
}
