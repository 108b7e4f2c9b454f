//! The least roles for what an audit log shows.

use crate::authz::{AccessDecision, Grant};
use crate::rbac::authorizer::cause::grantable;
use crate::rbac::fixes::Remedy;
use crate::rbac::ids;
use crate::rbac::log::AuditedRequests;
use crate::rbac::snapshot::AccessResult;
use crate::rbac::snapshot::query::NeedSource;
use crate::report::{Finding, Severity};
use crate::words;

/// The least roles, and what the log has that they leave out. `holds_more` is whether the subject
/// holds anything beyond those roles.
pub(crate) fn findings(
    audited: &AuditedRequests,
    result: &AccessResult,
    remedy: &Remedy<'_>,
    holds_more: bool,
) -> Vec<Finding> {
    let subject = &result.subject;
    let mut findings = vec![least_roles(audited, result, remedy, holds_more).on(subject.object())];
    if audited.refused > 0 {
        let message = format!(
            "The roles leave out {} that the server refused.",
            words::count(audited.refused, "request")
        );
        let finding = Finding::new(ids::LEFT_OUT, Severity::Info, message).on(subject.object());
        findings.push(finding.hint("--from-log judges those."));
    }
    if audited.unreadable > 0 {
        let message = format!(
            "The log has {} that could not be read as an audit event.",
            words::count(audited.unreadable, "line")
        );
        findings.push(Finding::new(ids::LEFT_OUT, Severity::Unknown, message));
    }
    findings
}

/// The finding whose fix is the least roles for the logged requests and the profile's needs.
fn least_roles(
    audited: &AuditedRequests,
    result: &AccessResult,
    remedy: &Remedy<'_>,
    holds_more: bool,
) -> Finding {
    let period = match audited.period {
        Some((first, last)) => format!("The log covers {first:.0} to {last:.0}."),
        None => "The log has no times, so the period that it covers is not known.".into(),
    };
    if audited.allowed == 0 {
        let message =
            format!("The log shows no request of this subject that was allowed. {period}");
        let hint = "Check the subject's name, and that the audit policy logs its requests.";
        return Finding::new(ids::LEAST, Severity::Unknown, message).hint(hint);
    }
    let mut needs = grantable(result);
    if !remedy.is_for_subject() {
        needs.retain(|need| {
            let is_held =
                result.verdicts.get(&need.permission).is_some_and(AccessDecision::is_allowed);
            is_held || matches!(need.source, NeedSource::AuditLog)
        });
    }
    let permissions = needs.iter().map(|need| &need.permission);
    let grant = match Grant::new(&result.subject, permissions, result.role_name_stem()) {
        Ok(grant) => grant,
        Err(why) => {
            return Finding::new(
                ids::NO_GRANTEE,
                Severity::Error,
                format!("No role is offered: {why}."),
            );
        }
    };
    let has_profile = needs.iter().any(|need| need.source.purpose().is_some());
    let message = format!(
        "These roles cover its {}{}. {period}\nA right that it uses only in an incident or at start-up, \
         or that the audit policy does not log, will be missing from them{}.",
        words::count(audited.allowed, "logged request"),
        if has_profile { " and its profile's needs" } else { "" },
        if has_profile { ", unless the profile has it" } else { "" },
    );
    let finding = if holds_more {
        Finding::new(ids::LEAST, Severity::Warning, message).hint(ids::LEAST.fix)
    } else {
        Finding::new(ids::LEAST, Severity::Info, message)
    };
    finding.fix(grant.fixes())
}
