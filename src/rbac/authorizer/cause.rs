//! Sorts the permissions that are not held by why that is, and by what is to be done.

use std::collections::BTreeSet;

use super::own_identity::{self, Fault};
use super::risk::{self, GrantRisk};
use crate::authz::{AccessDecision, Grant, GrantError, Permission, Subject};
use crate::k8s::ObjectRef;
use crate::rbac::snapshot::query::{NeedSource, Requirement};
use crate::rbac::snapshot::{AccessResult, Snapshot};
use crate::report::FailurePolicy;

/// Why some needs are not met. Each cause becomes one finding.
#[derive(PartialEq)]
pub(crate) enum Cause<'a> {
    /// Nothing grants the permission.
    Missing {
        /// What follows from that. `None` for a denial in a log.
        consequence: Option<&'a str>,
        withheld: bool,
    },
    /// Whether the permission is needed depends on this setting, which could not be seen.
    MayNeed(&'a str),
    GrantRisk(GrantRisk),
    Wildcard,
    NoGrantee(GrantError),
    /// The subject is one of Kubernetes' own identities, with this fault.
    OwnIdentity(Fault),
    ExplicitDeny(&'a str),
    Unknown(&'a str),
}

impl Cause<'_> {
    /// What the fix grants for a permission that is missing for this cause.
    pub(crate) fn grants(&self, permission: &Permission) -> Option<Permission> {
        match self {
            Self::Missing { consequence: None, withheld: false } => {
                Some(permission.clone().without_generated_name())
            }
            Self::Missing { withheld: false, .. } => Some(permission.clone()),
            _ => None,
        }
    }
}

/// The needs that are not met for one cause.
pub(crate) struct UnmetNeeds<'a> {
    pub cause: Cause<'a>,
    pub needs: Vec<&'a Requirement>,
}

/// The subject's unmet needs by cause, in the order of the needs.
pub(crate) fn group_by_cause<'a>(
    result: &'a AccessResult,
    snapshot: &Snapshot,
    policy: &FailurePolicy,
) -> Vec<UnmetNeeds<'a>> {
    let subject = &result.subject;
    let refusal = Grant::new(subject, [], "").err();
    let partly_held = partly_held(result);
    let mut groups: Vec<UnmetNeeds<'a>> = Vec::new();
    for need in &result.needs {
        let mut add = |cause| match groups.iter_mut().find(|group| group.cause == cause) {
            Some(group) => group.needs.push(need),
            None => groups.push(UnmetNeeds { cause, needs: vec![need] }),
        };
        let Some(verdict) = result.verdicts.get(&need.permission) else { continue };
        if verdict.is_allowed() {
            continue;
        }
        if let AccessDecision::ExplicitDeny(why) = verdict {
            add(Cause::ExplicitDeny(why));
        } else if let Some(refusal) = &refusal {
            add(Cause::NoGrantee(refusal.clone()));
        } else if let AccessDecision::Unknown(why) = verdict {
            add(Cause::Unknown(why));
        } else if let Some(fault) = own_identity::fault(subject, &need.permission) {
            add(Cause::OwnIdentity(fault));
        } else if let Some(step) = uncertain_step(need)
            && !partly_held.contains(&step)
        {
            add(Cause::MayNeed(step.depends_on));
        } else {
            for cause in causes_of_denial(need, subject, snapshot, policy) {
                add(cause);
            }
        }
    }
    groups
}

/// The causes of a need that is surely denied. A risky one from a log may have two: the risk, and
/// the missing permission itself unless the risk withholds its grant.
fn causes_of_denial<'a>(
    need: &'a Requirement,
    subject: &Subject,
    snapshot: &Snapshot,
    policy: &FailurePolicy,
) -> Vec<Cause<'a>> {
    let is_from_log = is_from_log(need);
    let mut causes = Vec::new();
    if is_from_log && let Some(risk) = risk::of_logged_request(subject, &need.permission, snapshot)
    {
        let is_withheld = risk.withholds(subject, policy);
        causes.push(Cause::GrantRisk(risk));
        if is_withheld {
            return causes;
        }
    }
    if need.permission.has_wildcard() {
        causes.push(Cause::Wildcard);
    } else {
        let consequence = if is_from_log { None } else { Some(need.source.consequence()) };
        causes.push(Cause::Missing { consequence, withheld: need.withheld });
    }
    causes
}

fn is_from_log(need: &Requirement) -> bool {
    matches!(need.source, NeedSource::Log(_) | NeedSource::Implied(_) | NeedSource::Meant(_))
}

/// Whether the need comes from a log, and is too risky to be granted on a log's word.
pub(crate) fn is_too_risky(
    need: &Requirement,
    subject: &Subject,
    snapshot: &Snapshot,
    policy: &FailurePolicy,
) -> bool {
    is_from_log(need)
        && risk::of_logged_request(subject, &need.permission, snapshot)
            .is_some_and(|risk| risk.withholds(subject, policy))
}

/// The needs that the least roles cover: all but those whose grant is withheld, or that may not be
/// needed.
pub(crate) fn grantable(result: &AccessResult) -> Vec<&Requirement> {
    let partly_held = partly_held(result);
    let mut needs = Vec::new();
    for need in &result.needs {
        let is_denied =
            result.verdicts.get(&need.permission).is_some_and(AccessDecision::is_denied);
        if is_denied && own_identity::fault(&result.subject, &need.permission).is_some() {
            continue;
        }
        let is_sure =
            !is_denied || uncertain_step(need).is_none_or(|step| partly_held.contains(&step));
        if is_sure && !need.withheld && !need.permission.has_wildcard() {
            needs.push(need);
        }
    }
    needs
}

/// A step of a component's profile that may not be needed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct UncertainStep<'a> {
    workload: &'a ObjectRef,
    step: &'a str,
    /// What decides whether the step is needed, and could not be seen.
    depends_on: &'a str,
}

fn uncertain_step(need: &Requirement) -> Option<UncertainStep<'_>> {
    let purpose = need.source.purpose()?;
    Some(UncertainStep {
        workload: &need.component()?.workload,
        step: &purpose.step,
        depends_on: purpose.depends_on.as_deref()?,
    })
}

/// The uncertain steps of which the subject holds a part. Someone meant the subject to have such a
/// step, so the rest of it is surely missing.
fn partly_held(result: &AccessResult) -> BTreeSet<UncertainStep<'_>> {
    let is_held = |need: &&Requirement| {
        result.verdicts.get(&need.permission).is_some_and(AccessDecision::is_allowed)
    };
    result.needs.iter().filter(is_held).filter_map(uncertain_step).collect()
}
