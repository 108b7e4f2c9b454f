//! The needs that a log's denials show.

use std::collections::BTreeMap;

use super::query::{AccessQuery, NeedSource, Requirement};
use crate::authz::{Permission, Subject};
use crate::k8s::ObjectRef;
use crate::rbac::ids;
use crate::rbac::snapshot::log::{Denial, DenialContext, LoggedNamespace, next_requests};
use crate::rbac::snapshot::resolve::ResolvedOptions;
use crate::report::{Command, FailurePolicy, Finding, Severity};
use crate::words;

/// By user. Those of denials that name no user come apart.
fn needs_by_user<'a>(
    resolved: &ResolvedOptions<'a>,
) -> (BTreeMap<&'a str, Vec<Requirement>>, Vec<Requirement>) {
    let mut logged: BTreeMap<&str, Vec<Requirement>> = BTreeMap::new();
    for (denial, context) in resolved.options.log.iter().flat_map(|log| &log.denials) {
        logged.entry(&denial.user).or_default().extend(required_by(resolved, denial, context));
    }
    let nameless = logged.remove("").unwrap_or_default();
    (logged, nameless)
}

/// A query for each user that the log names.
pub fn of_each_user(
    resolved: &ResolvedOptions<'_>,
    findings: &mut Vec<Finding>,
) -> Vec<AccessQuery> {
    let (mut logged, nameless) = needs_by_user(resolved);
    let users = logged.len();
    match logged.values_mut().next() {
        Some(needs) if users == 1 => needs.extend(nameless),
        _ if nameless.is_empty() => {}
        _ => {
            let what = words::list(nameless.iter().map(|need| need.permission.to_string()));
            let message = format!("The log does not say who was refused to {what}.");
            let rerun = Command::rerun(["--serviceaccount"]).placeholder("NS:NAME");
            let finding = Finding::new(ids::LEFT_OUT, Severity::Unknown, message);
            findings.push(finding.hint("Name the account that wrote the log:").command(rerun));
        }
    }
    let query = |(user, needs): (&str, _)| {
        let stated = resolved.options.log.as_ref().and_then(|log| log.groups.get(user));
        let subject = Subject::user(user);
        // The Node authorizer answers only for this group, which every kubelet is in.
        let of_node = subject.as_node().map(|_| "system:nodes".to_owned());
        let groups = resolved.options.groups.iter().chain(stated.into_iter().flatten()).cloned();
        AccessQuery { needs, ..AccessQuery::new(subject.with_groups(groups.chain(of_node))) }
    };
    logged.into_iter().map(query).collect()
}

/// The subject's own denials, or if it has none, everyone's.
pub fn of_subject(
    resolved: &ResolvedOptions<'_>,
    subject: &Subject,
    findings: &mut Vec<Finding>,
) -> AccessQuery {
    let (mut logged, mut needs) = needs_by_user(resolved);
    let own = logged.remove(subject.user.as_str());
    let others: Vec<Subject> = logged.keys().map(|user| Subject::user(user)).collect();
    let objects = others.iter().map(Subject::object);
    if own.is_some() && !others.is_empty() {
        let message = format!("The denials of {} were not checked.", words::list(&others));
        findings.push(Finding::new(ids::LEFT_OUT, Severity::Info, message).related(objects));
    } else if !others.is_empty() {
        let lead = format!(
            "The log's denials are those of {}, not of this subject.",
            words::list(&others)
        );
        let (finding, withheld) =
            of_other_identities(lead, objects, subject, &resolved.options.policy);
        findings.push(finding);
        needs.extend(logged.into_values().flatten().map(|need| Requirement { withheld, ..need }));
    }
    needs.extend(own.into_iter().flatten());
    AccessQuery { needs, ..AccessQuery::new(subject.clone()) }
}

/// The warning, and whether the grant is withheld.
pub fn of_other_identities(
    lead: String,
    others: impl Iterator<Item = ObjectRef>,
    subject: &Subject,
    policy: &FailurePolicy,
) -> (Finding, bool) {
    let id = ids::OTHER_IDENTITIES;
    let finding =
        Finding::new(id, Severity::Warning, lead + " Their needs were checked as its own.");
    let finding = finding.on(subject.object()).related(others);
    if policy.allows(id, Some(&subject.object())) {
        return (finding, false);
    }
    let hint = "The grant is withheld. If the subject does take their place, print it with:";
    (finding.hint(hint).command(Command::allow(&[id], None)), true)
}

fn required_by(
    resolved: &ResolvedOptions<'_>,
    denial: &Denial,
    context: &DenialContext,
) -> Vec<Requirement> {
    let (mut context, mut refused) = (context.clone(), vec![denial.permission.clone()]);
    if context.namespace != LoggedNamespace::Stated && !resolved.namespaces.is_empty() {
        refused =
            resolved.namespaces.iter().map(|own| denial.permission.clone().within(own)).collect();
        if context.namespace == LoggedNamespace::Unnamed {
            context.namespace = LoggedNamespace::Stated;
        }
    }
    let need = |permission: Permission, source: fn(DenialContext) -> NeedSource| {
        let any_name = permission.creates_object() || resolved.options.selection.any_name;
        let permission = if any_name { permission.with_name(None) } else { permission };
        Requirement::new(permission, source(context.clone()))
    };
    let needs = refused.into_iter().flat_map(|permission| {
        let next = next_requests(&permission, context.client, resolved.options.selection.any_name)
            .into_iter();
        [need(permission, NeedSource::Log)]
            .into_iter()
            .chain(next.map(|it| need(it, NeedSource::Implied)))
    });
    needs.collect()
}
