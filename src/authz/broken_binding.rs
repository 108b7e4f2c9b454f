//! Bindings that were meant to give a subject what it is denied, and do not.

use std::collections::{BTreeMap, BTreeSet};

use super::evaluator::Evaluator;
use super::ids;
use super::objects::Binding;
use super::permission::Permission;
use super::subject::Subject;
use crate::k8s::FieldPath;
use crate::report::{Finding, Severity};

/// The warning that a role is gone. It names no object yet.
pub fn role_missing(message: String) -> Finding {
    Finding::new(ids::ROLE_MISSING, Severity::Warning, message).hint(ids::ROLE_MISSING.fix)
}

/// Whether two names of roles are the same, but for a release's prefix or one letter.
pub(super) fn may_be_slip_for(written: &str, name: &str) -> bool {
    let is_near_in_length = written.len().abs_diff(name.len()) <= 1;
    differ_by_release_prefix(written, name)
        || (is_near_in_length && strsim::osa_distance(written, name) <= 1)
}

/// Whether one name is the other with a prefix, as `shop-manager-role` is `manager-role`. A name of
/// one word, such as `view`, ends too many others to count.
pub fn differ_by_release_prefix(one: &str, other: &str) -> bool {
    let has_prefix = |long: &str, short: &str| {
        short.contains('-') && long.strip_suffix(short).is_some_and(|prefix| prefix.ends_with('-'))
    };
    has_prefix(one, other) || has_prefix(other, one)
}

impl Evaluator {
    /// A warning for each binding whose slip may explain these denials.
    pub fn broken_bindings(&self, subject: &Subject, denied: &[&Permission]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for binding in self.dangling_bindings(subject, denied) {
            let role = &binding.role;
            findings.push(
                role_missing(format!("It binds {subject} to {role}, which does not exist."))
                    .on(binding.object())
                    .field(binding.object(), FieldPath::of("roleRef"))
                    .related([subject.object(), role.object()]),
            );
        }
        if let Some((other, binding)) = self.confused_account(subject, denied) {
            let message = format!("It gives what is missing to {other}, not to {subject}.");
            findings.push(
                Finding::new(ids::WRONG_ACCOUNT, Severity::Warning, message)
                    .on(binding.object())
                    .field(binding.object(), FieldPath::of("subjects"))
                    .related([subject.object(), other.object()])
                    .hint("If that is a slip, correct the binding's subject, or the pod's serviceAccountName."),
            );
        }
        findings
    }

    /// For each role that does not exist, a binding of the subject to it that holds where it is denied.
    pub fn dangling_bindings(&self, subject: &Subject, denied: &[&Permission]) -> Vec<&Binding> {
        let namespaces = BTreeSet::from_iter(denied.iter().map(|denied| denied.namespace()));
        let by_role: BTreeMap<_, _> = namespaces
            .into_iter()
            .flat_map(|namespace| self.bindings_in(subject, namespace))
            .filter(|binding| self.lacks(&binding.role))
            .map(|binding| (&binding.role, binding))
            .collect();
        by_role.into_values().collect()
    }

    /// Another account, easily confused with the subject, that is given all that the subject lacks.
    pub fn confused_account(
        &self,
        subject: &Subject,
        denied: &[&Permission],
    ) -> Option<(Subject, &Binding)> {
        let (namespace, name) = subject.as_service_account()?;
        let first = denied.first()?;
        let is_bound = self.bindings_naming(subject).next().is_some();
        let is_confusable = |other: &Subject| match other.as_service_account() {
            Some((own_namespace, own)) if own_namespace == namespace => {
                own != name
                    && ([name, own].contains(&"default") || strsim::osa_distance(own, name) <= 2)
            }
            // Tenants' accounts share names too, but each has bindings of its own.
            Some((_, own)) => own == name && name != "default" && !is_bound,
            None => false,
        };
        let others: BTreeSet<Subject> =
            self.users().map(Subject::user).filter(is_confusable).collect();
        others.into_iter().find_map(|other| {
            let binding = self.granted_by(&other, first)?;
            let holds_all = denied.iter().all(|permission| self.allows(&other, permission));
            (binding.names(&other) && holds_all).then_some((other, binding))
        })
    }
}
