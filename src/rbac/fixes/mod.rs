//! The fix for all that one subject lacks: bindings put right, and the least grant of the rest.

mod grantee;
mod rebinding;

use std::collections::BTreeSet;

use crate::authz::{Grant, Permission, Subject, binding_to};
use crate::rbac::authorizer::cause::UnmetNeeds;
use crate::rbac::snapshot::query::NeedSource;
use crate::rbac::snapshot::{AccessResult, Snapshot};
use crate::report::{FailurePolicy, Finding, Fix};
use crate::words;
use grantee::Grantee;
use rebinding::Rebinding;

/// What is to be done for one subject.
pub(crate) struct Remedy<'a> {
    result: &'a AccessResult,
    snapshot: &'a Snapshot,
    rebindings: Vec<Rebinding>,
    /// The permissions for a new role: those that no rebinding gives.
    granted: BTreeSet<Permission>,
    grantee: Grantee,
}

impl<'a> Remedy<'a> {
    pub(crate) fn new(
        result: &'a AccessResult,
        causes: &[UnmetNeeds<'_>],
        snapshot: &'a Snapshot,
        policy: &FailurePolicy,
    ) -> Self {
        let mut granted = BTreeSet::new();
        for UnmetNeeds { cause, needs } in causes {
            // What an audit log shows the subject doing is no gain, and the least roles cover it.
            let needs = needs.iter().filter(|need| !matches!(need.source, NeedSource::AuditLog));
            granted.extend(needs.filter_map(|need| cause.grants(&need.permission)));
        }
        let evaluator = &snapshot.evaluator;
        let rebindings =
            if granted.is_empty() { Vec::new() } else { rebinding::find(result, snapshot, policy) };
        let mut gained = granted.clone();
        gained.extend(rebindings.iter().flat_map(|rebinding| rebinding.permissions(evaluator)));
        let grantee = grantee::choose(result, &gained, snapshot, policy);
        granted.retain(|permission| {
            !rebindings.iter().any(|rebinding| rebinding.gives(permission, evaluator))
        });
        Self { result, snapshot, rebindings, granted, grantee }
    }

    /// Whether the subject itself may be given what it lacks.
    pub(crate) fn is_for_subject(&self) -> bool {
        matches!(self.grantee, Grantee::Subject)
    }

    /// Gives a finding the part of the fix that cures the lack of `wanted`, or says why there is
    /// none.
    pub(crate) fn add_to(&self, finding: Finding, wanted: &[Permission]) -> Finding {
        if wanted.is_empty() {
            return finding;
        }
        match &self.grantee {
            Grantee::Subject => self.grant_to(&self.result.subject, finding, wanted),
            Grantee::OwnAccount { account, edit, why } => {
                let finding = finding.fix(account.objects.iter().cloned().map(Fix::Create));
                // The workload changes last, when its new account has everything.
                let all = self.granted.iter().chain(wanted).cloned().collect::<Vec<_>>();
                let finding = self.grant_to(&account.subject, finding, &all);
                with_explanation(finding.fix([edit.clone()]), why)
            }
            Grantee::MeantAccount { edit, why } => {
                with_explanation(finding.fix([edit.clone()]), why)
            }
            Grantee::Nobody(advice) => {
                Finding { commands: advice.commands.clone(), ..finding.hint(&advice.text) }
            }
        }
    }

    /// Adds to the finding the bindings and roles that give `wanted` to the grantee.
    fn grant_to(&self, grantee: &Subject, mut finding: Finding, wanted: &[Permission]) -> Finding {
        let is_rebound = |permission: &Permission| {
            self.rebindings
                .iter()
                .any(|rebinding| rebinding.gives(permission, &self.snapshot.evaluator))
        };
        if wanted.iter().any(is_rebound) {
            let bindings = self.rebindings.iter().filter_map(|rebinding| {
                binding_to(&rebinding.role, grantee, rebinding.namespace.as_deref()).ok()
            });
            let roles = words::list(self.rebindings.iter().map(|rebinding| &rebinding.role));
            let why = format!("The fix binds it to {roles}, as a broken binding was meant to.");
            finding = with_explanation(finding.fix(bindings.map(Fix::Create)), &why);
        }
        let wanted = wanted.iter().filter(|permission| !is_rebound(permission));
        let role_namespaces: BTreeSet<_> =
            wanted.map(|permission| self.role_namespace(permission)).collect();
        let grant =
            Grant::new(grantee, &self.granted, self.result.role_name_stem()).unwrap_or_default();
        let objects = grant
            .objects()
            .filter(|object| role_namespaces.contains(&object["metadata"]["namespace"].as_str()));
        finding.fix(objects.cloned().map(Fix::Create))
    }

    /// The namespace of the role that gives the permission. None for the ClusterRole.
    fn role_namespace<'p>(&self, permission: &'p Permission) -> Option<&'p str> {
        let is_everywhere =
            |wider: Permission| wider.namespace().is_none() && self.granted.contains(&wider);
        if permission.wider().any(is_everywhere) { None } else { permission.namespace() }
    }
}

/// Puts a sentence at the start of the hint, since the hint's last words may lead up to a command.
fn with_explanation(mut finding: Finding, why: &str) -> Finding {
    finding.hint = Some(match finding.hint {
        Some(hint) => format!("{why}\n{hint}"),
        None => why.into(),
    });
    finding
}
