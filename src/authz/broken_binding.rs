//! Bindings that were meant to give a subject what it is denied, and do not.

use std::collections::{BTreeMap, BTreeSet};

use super::evaluator::Evaluator;
use super::ids;
use super::objects::Binding;
use super::permission::Permission;
use super::subject::Subject;
use crate::k8s::FieldPath;
use crate::report::{Finding, Severity};

/// The warning that a bound role does not exist. The caller names the object that it is about.
pub fn role_missing(message: String) -> Finding {
    Finding::new(ids::ROLE_MISSING, Severity::Warning, message).hint(ids::ROLE_MISSING.fix)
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

    /// The subject's bindings to roles that do not exist, one for each role, among the bindings
    /// that apply in the namespaces of the denials.
    pub fn dangling_bindings(&self, subject: &Subject, denied: &[&Permission]) -> Vec<&Binding> {
        let namespaces: BTreeSet<_> = denied.iter().map(|denied| denied.namespace()).collect();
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
        let is_confusable = |other: &Subject| {
            let Some((other_namespace, other_name)) = other.as_service_account() else {
                return false;
            };
            if other_namespace == namespace {
                let is_either_default = name == "default" || other_name == "default";
                return other_name != name
                    && (is_either_default || strsim::osa_distance(other_name, name) <= 2);
            }
            // Tenants' accounts share names too, but each has bindings of its own.
            other_name == name && name != "default" && !is_bound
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
