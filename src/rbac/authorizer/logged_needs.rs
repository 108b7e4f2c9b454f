//! The needs that a log's denials show.

use std::collections::BTreeMap;

use crate::authz::{Permission, Subject};
use crate::k8s::ObjectRef;
use crate::rbac::ids;
use crate::rbac::log::{Denial, DenialContext, LoggedNamespace, next_requests};
use crate::rbac::snapshot::query::{AccessQuery, NeedSource, Requirement};
use crate::rbac::snapshot::resolve::ResolvedOptions;
use crate::report::{Command, FailurePolicy, Finding, Severity};
use crate::words;

/// The needs that a log's denials show.
struct LoggedNeeds<'a> {
    by_user: BTreeMap<&'a str, Vec<Requirement>>,
    /// The needs of the denials that name no user.
    nameless: Vec<Requirement>,
}

fn logged_needs<'a>(resolved: &ResolvedOptions<'a>) -> LoggedNeeds<'a> {
    let mut by_user: BTreeMap<&str, Vec<Requirement>> = BTreeMap::new();
    for (denial, context) in resolved.options.log.iter().flat_map(|log| &log.denials) {
        by_user.entry(&denial.user).or_default().extend(needs_of_denial(resolved, denial, context));
    }
    let nameless = by_user.remove("").unwrap_or_default();
    LoggedNeeds { by_user, nameless }
}

/// A query for each user that the log names.
pub(crate) fn of_each_user(
    resolved: &ResolvedOptions<'_>,
    findings: &mut Vec<Finding>,
) -> Vec<AccessQuery> {
    let LoggedNeeds { mut by_user, nameless } = logged_needs(resolved);
    let users = by_user.len();
    match by_user.values_mut().next() {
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
        let logged_groups = resolved.options.log.as_ref().and_then(|log| log.groups.get(user));
        let subject = Subject::user(user);
        // The Node authorizer answers only for this group, which every kubelet is in.
        let node_group = subject.as_node().map(|_| "system:nodes".to_owned());
        let groups =
            resolved.options.groups.iter().chain(logged_groups.into_iter().flatten()).cloned();
        AccessQuery { needs, ..AccessQuery::new(subject.with_groups(groups.chain(node_group))) }
    };
    by_user.into_iter().map(query).collect()
}

/// A query of the subject's own denials or, if the log has none of those, of everyone's.
pub(crate) fn of_subject(
    resolved: &ResolvedOptions<'_>,
    subject: &Subject,
    findings: &mut Vec<Finding>,
) -> AccessQuery {
    let LoggedNeeds { mut by_user, nameless: mut needs } = logged_needs(resolved);
    let own_needs = by_user.remove(subject.user.as_str());
    let others: Vec<Subject> = by_user.keys().map(|user| Subject::user(user)).collect();
    let objects = others.iter().map(Subject::object);
    if own_needs.is_some() && !others.is_empty() {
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
        needs.extend(by_user.into_values().flatten().map(|need| Requirement { withheld, ..need }));
    }
    needs.extend(own_needs.into_iter().flatten());
    AccessQuery { needs, ..AccessQuery::new(subject.clone()) }
}

/// The warning that the needs are those of other identities than the subject, and whether their
/// grant is withheld. `lead` is the warning's first sentence.
pub(crate) fn of_other_identities(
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

/// The refused request, in each namespace that it may have been for, and the client's next ones.
fn needs_of_denial(
    resolved: &ResolvedOptions<'_>,
    denial: &Denial,
    context: &DenialContext,
) -> Vec<Requirement> {
    let mut context = context.clone();
    let mut refused = vec![denial.permission.clone()];
    if context.namespace != LoggedNamespace::Stated && !resolved.namespaces.is_empty() {
        let namespaces = resolved.namespaces.iter();
        refused = namespaces.map(|namespace| denial.permission.clone().within(namespace)).collect();
        if context.namespace == LoggedNamespace::Unnamed {
            context.namespace = LoggedNamespace::Stated;
        }
    }
    let any_name = resolved.options.selection.any_name;
    let need = |mut permission: Permission, source: NeedSource| {
        if any_name || permission.creates_object() {
            permission = permission.with_name(None);
        }
        Requirement::new(permission, source)
    };
    let mut needs = Vec::new();
    for permission in refused {
        let implied = next_requests(&permission, context.client, any_name);
        needs.push(need(permission, NeedSource::Log(context.clone())));
        for next in implied {
            needs.push(need(next, NeedSource::Implied(context.clone())));
        }
    }
    needs
}
