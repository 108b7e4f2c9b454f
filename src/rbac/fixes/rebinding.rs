//! The binding that a broken one was meant to be. It gives the whole role, as its author meant.

use crate::authz::{Binding, Evaluator, Permission, PolicyRule, RoleId, differ_by_release_prefix};
use crate::k8s::Str;
use crate::rbac::authorizer::risk::risk_of;
use crate::rbac::ids;
use crate::rbac::snapshot::{AccessResult, Snapshot};
use crate::report::{FailurePolicy, Severity};

/// A role to bind the subject to, in a namespace or, with none, cluster-wide.
#[derive(Clone, PartialEq)]
pub(crate) struct Rebinding {
    pub role: RoleId,
    pub namespace: Option<Str>,
}

/// The bindings that the subject's broken ones were meant to be. One that would give a dangerous
/// permission is left out, unless `--allow` names that.
pub(crate) fn find(
    result: &AccessResult,
    snapshot: &Snapshot,
    policy: &FailurePolicy,
) -> Vec<Rebinding> {
    let subject = &result.subject;
    let evaluator = &snapshot.evaluator;
    let denied: Vec<_> = result.denied().collect();
    let mut found = Vec::new();
    for binding in evaluator.dangling_bindings(subject, &denied) {
        if binding.names(subject) {
            found.extend(meant_role(binding, &denied, evaluator));
        }
    }
    if let Some((other, _)) = evaluator.confused_account(subject, &denied)
        && !other.is_default_account()
        && snapshot.accounts.is_absent(&other)
    {
        let bindings =
            evaluator.bindings_naming(&other).filter(|binding| !evaluator.lacks(&binding.role));
        found.extend(bindings.map(|binding| Rebinding {
            role: binding.role.clone(),
            namespace: binding.namespace.clone(),
        }));
    }
    if !policy.allows(ids::DANGEROUS, Some(&subject.object())) {
        let is_dangerous =
            |permission: &Permission| matches!(risk_of(permission), Some((Severity::Error, _)));
        found.retain(|rebinding| !rebinding.permissions(evaluator).iter().any(is_dangerous));
    }
    found
}

/// The one role of nearly that name which nobody is bound to, and which has something that is
/// denied.
fn meant_role(
    binding: &Binding,
    denied: &[&Permission],
    evaluator: &Evaluator,
) -> Option<Rebinding> {
    let mut candidates = Vec::new();
    for role in evaluator.unbound_roles() {
        let is_in_reach = binding.namespace.is_none()
            || role.namespace.is_none()
            || role.namespace == binding.namespace;
        if !is_in_reach || !is_slip_for(&binding.role.name, &role.name) {
            continue;
        }
        let namespace = role.namespace.clone().or(binding.namespace.clone());
        let rebinding = Rebinding { role: role.clone(), namespace };
        if denied.iter().any(|permission| rebinding.gives(permission, evaluator)) {
            candidates.push(rebinding);
        }
    }
    if candidates.len() == 1 { candidates.pop() } else { None }
}

/// The same name, but for a release's prefix, or a letter too many or too few. Names that differ in
/// one letter, such as `app-ro` and `app-rw`, are often meant to.
fn is_slip_for(written: &str, name: &str) -> bool {
    written == name
        || differ_by_release_prefix(written, name)
        || (written.len() != name.len() && strsim::levenshtein(written, name) == 1)
}

impl Rebinding {
    fn rules<'e>(&self, evaluator: &'e Evaluator) -> &'e [PolicyRule] {
        evaluator.rules(&self.role).unwrap_or_default()
    }

    /// Whether the new binding would give the permission.
    pub(crate) fn gives(&self, permission: &Permission, evaluator: &Evaluator) -> bool {
        let holds_there =
            self.namespace.is_none() || self.namespace.as_deref() == permission.namespace();
        holds_there && self.rules(evaluator).iter().any(|rule| rule.matches(permission))
    }

    /// All that the new binding would give.
    pub(crate) fn permissions(&self, evaluator: &Evaluator) -> Vec<Permission> {
        let all = self.rules(evaluator).iter().flat_map(PolicyRule::permissions);
        all.map(|permission| permission.with_namespace(self.namespace.as_deref())).collect()
    }
}
