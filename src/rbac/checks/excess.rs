//! What a subject holds beyond its needs.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::authz::{Binding, BindingSubject, Evaluator, Permission, Subject, is_catch_all};
use crate::rbac::ids;
use crate::rbac::snapshot::AccessResult;
use crate::rbac::view::matrix::phrases;
use crate::rbac::view::permission_json;
use crate::report::{Finding, Severity};
use crate::words;

/// What one binding gives a subject beyond its needs.
pub(crate) struct Excess<'a> {
    binding: &'a Binding,
    permissions: BTreeSet<Permission>,
}

/// What each of the subject's bindings gives beyond its needs. A rule that is wider than a need
/// counts too: a cluster-wide one for a need in one namespace, or a wildcard.
pub(crate) fn beyond_needs<'a>(result: &AccessResult, evaluator: &'a Evaluator) -> Vec<Excess<'a>> {
    let needed: BTreeSet<&Permission> = result.verdicts.keys().chain(&result.tolerated).collect();
    let is_needed = |held: &Permission| {
        needed.contains(held) || held.wider().any(|wider| needed.contains(&wider))
    };
    let mut bindings: Vec<&Binding> =
        evaluator.bindings_of(&result.subject).filter(|binding| !is_everyones(binding)).collect();
    bindings.sort_by_key(|binding| binding.object());
    bindings.dedup_by_key(|binding| binding.object());
    let mut excess = Vec::new();
    for binding in bindings {
        let namespace = binding.namespace.as_deref();
        let rules = evaluator.rules(&binding.role).unwrap_or_default();
        let mut permissions = BTreeSet::new();
        for held in rules.iter().flat_map(|rule| rule.permissions()) {
            // A RoleBinding gives no non-resource URL.
            if namespace.is_some() && held.resource().is_none() {
                continue;
            }
            let held = held.with_namespace(namespace);
            if !is_needed(&held) {
                permissions.insert(held);
            }
        }
        if !permissions.is_empty() {
            excess.push(Excess { binding, permissions });
        }
    }
    excess
}

/// Whether the binding comes with the cluster and is for every user, as that for discovery is.
fn is_everyones(binding: &Binding) -> bool {
    binding.name.starts_with("system:")
        && binding
            .subjects
            .iter()
            .all(|bound| matches!(bound, BindingSubject::Group(group) if is_catch_all(group)))
}

pub(crate) fn findings(
    all: &[Excess<'_>],
    evaluator: &Evaluator,
    severity: Severity,
) -> Vec<Finding> {
    let mut findings: Vec<Finding> = all
        .iter()
        .map(|Excess { binding, permissions }| {
            let what = phrases(permissions.iter());
            let message = format!("Beyond the needs, {} lets it {what}", binding.role);
            let end = if what.contains('\n') { "" } else { "." };
            Finding::new(ids::EXCESS, severity, message + end)
                .on(binding.object())
                .related([binding.role.object()])
        })
        .collect();
    let gaps = words::list(evaluator.gaps());
    if !gaps.is_empty() {
        let message = format!("It may hold more than is listed: {gaps}.");
        findings.push(Finding::new(ids::NOT_CHECKED, Severity::Unknown, message));
    }
    findings
}

/// The entries of the JSON report's `excess`.
pub(crate) fn json(subject: &Subject, all: &[Excess<'_>]) -> Vec<Value> {
    let entries = all.iter().flat_map(|excess| {
        excess.permissions.iter().map(|permission| {
            let mut entry = permission_json(&subject.user, permission);
            entry["binding"] = json!(excess.binding.object());
            entry["role"] = json!(excess.binding.role.object());
            entry
        })
    });
    entries.collect()
}
