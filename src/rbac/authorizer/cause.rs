//! Sorts the permissions that are not held by why that is, and by what is to be done.

use std::collections::BTreeSet;

use super::own_identity::{self, Fault};
use super::query::{NeedSource, Requirement};
use crate::authz::{AccessDecision, Grant, GrantError, Permission};
use crate::k8s::ObjectRef;
use crate::rbac::fixes::risk::{self, GrantRisk};
use crate::rbac::snapshot::{AccessResult, Snapshot};
use crate::report::FailurePolicy;

/// Each is one finding.
#[derive(PartialEq)]
pub enum Cause<'a> {
    /// With its consequence; `None` for what a log shows.
    Missing {
        consequence: Option<&'a str>,
        withheld: bool,
    },
    /// Whether it is needed depends on this, which could not be seen.
    MayNeed(&'a str),
    GrantRisk(GrantRisk),
    Wildcard,
    NoGrantee(GrantError),
    /// It is one of Kubernetes' own identities, with this fault.
    OwnIdentity(Fault),
    ExplicitDeny(&'a str),
    Unknown(&'a str),
}

impl Cause<'_> {
    /// What the fix grants for a permission that is missing for this cause.
    pub fn grants(&self, permission: &Permission) -> Option<Permission> {
        match self {
            Self::Missing { consequence: None, withheld: false } => {
                Some(permission.clone().without_generated_name())
            }
            Self::Missing { withheld: false, .. } => Some(permission.clone()),
            _ => None,
        }
    }
}

/// In the order of the needs.
pub fn causes<'a>(
    result: &'a AccessResult,
    snapshot: &Snapshot,
    policy: &FailurePolicy,
) -> Vec<(Cause<'a>, Vec<&'a Requirement>)> {
    let subject = &result.subject;
    let refusal = Grant::new(subject, [], "").err();
    let partly_held = partly_held(result);
    let mut causes: Vec<(Cause<'a>, Vec<&Requirement>)> = Vec::new();
    for need in &result.needs {
        let (permission, withheld) = (&need.permission, need.withheld);
        let mut note = |cause| match causes.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, needs)) => needs.push(need),
            None => causes.push((cause, vec![need])),
        };
        let doubt = uncertain_need(need).filter(|doubt| !partly_held.contains(doubt));
        match (result.verdicts.get(permission), &refusal, doubt) {
            (None | Some(AccessDecision::Allowed), ..) => {}
            (Some(AccessDecision::ExplicitDeny(why)), ..) => note(Cause::ExplicitDeny(why)),
            (_, Some(refusal), _) => note(Cause::NoGrantee(refusal.clone())),
            (Some(AccessDecision::Unknown(why)), ..) => note(Cause::Unknown(why)),
            _ if let Some(fault) = own_identity::fault(subject, permission) => {
                note(Cause::OwnIdentity(fault));
            }
            (.., Some((.., unseen))) => note(Cause::MayNeed(unseen)),
            _ if matches!(
                need.source,
                NeedSource::Log(_) | NeedSource::Implied(_) | NeedSource::Meant(_)
            ) =>
            {
                let risk = risk::about(subject, permission, snapshot);
                let is_too_risky =
                    risk.as_ref().is_some_and(|risk| risk.withholds(subject, policy));
                risk.map(Cause::GrantRisk).into_iter().for_each(&mut note);
                match (is_too_risky, permission.has_wildcard()) {
                    (true, _) => {}
                    (false, true) => note(Cause::Wildcard),
                    (false, false) => note(Cause::Missing { consequence: None, withheld }),
                }
            }
            _ if permission.has_wildcard() => note(Cause::Wildcard),
            _ => note(Cause::Missing { consequence: Some(need.source.consequence()), withheld }),
        }
    }
    causes
}

/// The needs that the least roles cover: all but those whose grant is withheld or in doubt.
pub fn grantable(result: &AccessResult) -> Vec<&Requirement> {
    let partly_held = partly_held(result);
    let mut needs = Vec::new();
    for need in &result.needs {
        let is_denied =
            result.verdicts.get(&need.permission).is_some_and(AccessDecision::is_denied);
        if is_denied && own_identity::fault(&result.subject, &need.permission).is_some() {
            continue;
        }
        let is_sure =
            !is_denied || uncertain_need(need).is_none_or(|doubt| partly_held.contains(&doubt));
        if is_sure && !need.withheld && !need.permission.has_wildcard() {
            needs.push(need);
        }
    }
    needs
}

/// A component's step, and what could not be seen that decides whether it is needed.
type UncertainNeed<'a> = (&'a ObjectRef, &'a str, &'a str);

fn uncertain_need(need: &Requirement) -> Option<UncertainNeed<'_>> {
    let purpose = need.source.purpose()?;
    Some((&need.component()?.workload, &purpose.step, purpose.depends_on.as_deref()?))
}

/// The doubtful steps of which the subject holds a part. Someone meant it to have those, so the
/// rest is missing for sure.
fn partly_held(result: &AccessResult) -> BTreeSet<UncertainNeed<'_>> {
    let is_held = |need: &&Requirement| {
        result.verdicts.get(&need.permission).is_some_and(AccessDecision::is_allowed)
    };
    result.needs.iter().filter(is_held).filter_map(uncertain_need).collect()
}
