//! The findings that are about the cluster or the input, and about no one subject.

use std::collections::BTreeSet;

use crate::authz::STANDARD_VERBS;
use crate::k8s::{ObjectRef, resources};
use crate::rbac::ids;
use crate::rbac::snapshot::Snapshot;
use crate::report::{Finding, Severity};
use crate::words;

pub(crate) fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    let findings = [
        resources_not_served(snapshot),
        absent_namespaces(snapshot),
        undiscovered_groups(snapshot),
        answered_from_roles(snapshot),
        unread_roles(snapshot),
    ];
    findings.into_iter().flatten().collect()
}

/// Warns of needs on resources that the server does not have.
fn resources_not_served(snapshot: &Snapshot) -> Option<Finding> {
    let mut absent = BTreeSet::new();
    for permission in snapshot.results.iter().flat_map(|result| result.verdicts.keys()) {
        let Some(resource) = permission.resource() else { continue };
        let (parent, _) = resource.split();
        // Verbs such as `impersonate` and `approve` are about resources that no API serves.
        let is_standard = STANDARD_VERBS.contains(&permission.verb.as_str());
        if !is_standard || !snapshot.served.lacks(&resource.group, parent) {
            continue;
        }
        let name = format!("{parent}.{}", resource.group).trim_end_matches('.').to_owned();
        absent.insert(match resources::built_in_group(parent) {
            Some(group) => format!("{name} (there are {parent} in API group {group:?})"),
            None => name,
        });
    }
    if absent.is_empty() {
        return None;
    }
    let message = format!("The server does not serve {}.", words::list(&absent));
    Some(Finding::new(ids::NOT_SERVED, Severity::Warning, message).hint(ids::NOT_SERVED.fix))
}

/// Warns that a permission is missing in a namespace that does not exist.
fn absent_namespaces(snapshot: &Snapshot) -> Option<Finding> {
    let absent = &snapshot.absent_namespaces;
    if absent.is_empty() {
        return None;
    }
    let names = words::list(absent);
    let message = format!("No Role can be created in a namespace that does not exist: {names}.");
    let namespaces = absent.iter().map(|name| ObjectRef::new("Namespace", "", name));
    let finding = Finding::new(ids::NO_NAMESPACE, Severity::Warning, message);
    Some(finding.related(namespaces).hint(ids::NO_NAMESPACE.fix))
}

/// Says that the discovery of some API groups failed.
fn undiscovered_groups(snapshot: &Snapshot) -> Option<Finding> {
    let undiscovered = &snapshot.served.undiscovered;
    let why = undiscovered.values().next()?;
    let groups = words::list(undiscovered.keys().map(|group| format!("{group:?}")));
    let message = format!("Whether the resources in {groups} exist is not known: {why}");
    Some(Finding::new(ids::NOT_CHECKED, Severity::Unknown, message))
}

/// Notes that some verdicts come from roles, and not from the server's authorizers.
fn answered_from_roles(snapshot: &Snapshot) -> Option<Finding> {
    let count: usize = snapshot.results.iter().map(|result| result.from_roles).sum();
    if count == 0 {
        return None;
    }
    let message = if snapshot.offline {
        "Offline: the roles and bindings in the input, with those that every cluster has, were \
         taken as complete."
            .to_owned()
    } else {
        format!(
            "The server could not be asked about {}, so roles and bindings gave the answer. \
             Other authorizers had no say.",
            words::count(count, "permission")
        )
    };
    Some(Finding::new(ids::FROM_ROLES, Severity::Info, message))
}

/// Notes that a denial may have a near miss among roles that could not be listed.
fn unread_roles(snapshot: &Snapshot) -> Option<Finding> {
    if snapshot.results.iter().all(|result| result.denied().next().is_none()) {
        return None;
    }
    let gap = snapshot.evaluator.gaps().next()?;
    let message = format!("A role that nearly grants it may have gone unseen: {gap}.");
    Some(Finding::new(ids::NOT_CHECKED, Severity::Info, message))
}
