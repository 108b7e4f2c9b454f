//! What is wrong around the permissions: the account, its bindings, the resources.

use std::collections::BTreeSet;

use crate::authz::{Evaluator, STANDARD_VERBS, role_missing};
use crate::cluster::Gap;
use crate::k8s::ObjectRef;
use crate::k8s::resources;
use crate::rbac::ids;
use crate::rbac::snapshot::{AccessResult, Snapshot};
use crate::report::{Finding, Severity};
use crate::words;

pub fn findings(result: &AccessResult, snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::from_iter(account(result, snapshot.offline));
    let denied = Vec::from_iter(result.denied());
    findings.extend(snapshot.evaluator.broken_bindings(&result.subject, &denied));
    findings.extend(roles_missing_by_the_log(result, &snapshot.evaluator));
    findings
}

fn account(result: &AccessResult, offline: bool) -> Option<Finding> {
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

/// The log's word counts only where the bindings cannot be seen.
fn roles_missing_by_the_log(result: &AccessResult, evaluator: &Evaluator) -> Vec<Finding> {
    let subject = &result.subject;
    let denied = Vec::from_iter(result.denied());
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

/// The findings that are about no one subject.
pub fn of_the_run(snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::from_iter(not_served(snapshot));
    if !snapshot.absent_namespaces.is_empty() {
        let names = words::list(&snapshot.absent_namespaces);
        let message =
            format!("No Role can be created in a namespace that does not exist: {names}.");
        findings.push(
            Finding::new(ids::NO_NAMESPACE, Severity::Warning, message)
                .related(
                    snapshot
                        .absent_namespaces
                        .iter()
                        .map(|name| ObjectRef::new("Namespace", "", name)),
                )
                .hint(ids::NO_NAMESPACE.fix),
        );
    }
    if let Some(why) = snapshot.served.undiscovered.values().next() {
        let groups =
            words::list(snapshot.served.undiscovered.keys().map(|group| format!("{group:?}")));
        let message = format!("Whether the resources in {groups} exist is not known: {why}");
        findings.push(Finding::new(ids::NOT_CHECKED, Severity::Unknown, message));
    }
    let from_roles: usize = snapshot.results.iter().map(|result| result.from_roles).sum();
    if from_roles > 0 {
        let message = if snapshot.offline {
            "Offline: the roles and bindings in the input, with those that every cluster has, were \
             taken as complete."
                .to_owned()
        } else {
            format!(
                "The server could not be asked about {}, so roles and bindings gave the answer. \
                 Other authorizers had no say.",
                words::count(from_roles, "permission")
            )
        };
        findings.push(Finding::new(ids::FROM_ROLES, Severity::Info, message));
    }
    let is_denied = snapshot.results.iter().any(|result| result.denied().next().is_some());
    if let Some(gap) = snapshot.evaluator.gaps().next().filter(|_| is_denied) {
        let message = format!("A role that nearly grants it may have gone unseen: {gap}.");
        findings.push(Finding::new(ids::NOT_CHECKED, Severity::Info, message));
    }
    findings
}

fn not_served(snapshot: &Snapshot) -> Option<Finding> {
    // Verbs such as `impersonate` and `approve` are about resources that no API serves.
    let absent: BTreeSet<String> = (snapshot.results.iter())
        .flat_map(|result| result.verdicts.keys())
        .filter(|permission| STANDARD_VERBS.contains(&permission.verb.as_str()))
        .filter_map(|permission| permission.resource())
        .filter(|resource| snapshot.served.lacks(&resource.group, resource.split().0))
        .map(|resource| {
            let parent = resource.split().0;
            let name = format!("{parent}.{}", resource.group).trim_end_matches('.').to_owned();
            match resources::built_in_group(parent) {
                Some(group) => format!("{name} (there are {parent} in API group {group:?})"),
                None => name,
            }
        })
        .collect();
    let message = format!("The server does not serve {}.", words::list(&absent));
    let finding = Finding::new(ids::NOT_SERVED, Severity::Warning, message);
    (!absent.is_empty()).then(|| finding.hint(ids::NOT_SERVED.fix))
}
