//! Findings on what an autoscaler's service account may not do.

use std::collections::BTreeSet;

use super::context::{CheckContext, autoscaler_finding, point_at_flag};
use crate::authz::{Evaluator, Need, Target};
use crate::capi::autoscaler::{Assessment, lacks_only_watch};
use crate::capi::ids;
use crate::capi::snapshot::Flag;
use crate::report::{Finding, Severity};
use crate::words;

/// The steps of the RBAC profile without which the autoscaler still scales.
const OPTIONAL_STEPS: [&str; 2] = ["workload/events", "workload/status"];
/// What follows from `list` without `watch`.
const STALE_CACHE: &str = "it lists again and again, and scales on data up to a minute old";

/// The verbs that are missing on one resource, in one namespace or cluster-wide.
struct MissingVerbs<'a> {
    target: &'a Target,
    namespace: Option<&'a str>,
    verbs: Vec<&'a str>,
}

pub(crate) fn check<'a>(context: &CheckContext<'a>, assessment: &Assessment<'a>) -> Vec<Finding> {
    let evaluator = &context.snapshot.evaluator;
    let subject = assessment.autoscaler.subject();
    let mut findings = Vec::new();
    let mut missing = assessment.permissions.missing.clone();

    if let Some(finding) = check_list_scope(evaluator, assessment) {
        findings.push(context.with_correction(assessment, finding));
        // That finding covers the cluster-wide lists. Only what a narrowed autoscaler would lack
        // is left to report.
        let correction = context.corrections.get(assessment);
        if correction.discovery.is_some() {
            missing = correction.missing_permissions.clone();
        } else {
            missing.retain(|need| !is_cluster_wide_management(need));
        }
    }
    if !missing.is_empty() {
        let finding = missing_permissions(assessment, &missing);
        findings.push(context.with_correction(assessment, finding));
    }
    let denied: Vec<_> = missing.iter().map(|need| &need.permission).collect();
    findings.extend(evaluator.broken_bindings(&subject, &denied));

    let unknown_reasons = &assessment.permissions.unknown_reasons;
    if !unknown_reasons.is_empty() {
        let reasons = words::list(unknown_reasons);
        let message = format!("The permissions of {subject} are not certain: {reasons}.");
        findings.push(autoscaler_finding(assessment, ids::UNCHECKED, Severity::Unknown, message));
    }
    findings
}

fn is_cluster_wide_management(need: &Need) -> bool {
    need.purpose.is_in("management") && need.permission.namespace().is_none()
}

/// Reports an autoscaler that lists cluster-wide, and is allowed to list only in some namespaces.
fn check_list_scope(evaluator: &Evaluator, assessment: &Assessment<'_>) -> Option<Finding> {
    let denied_lists: Vec<&Need> = assessment
        .permissions
        .blocking()
        .filter(|need| is_cluster_wide_management(need) && need.purpose.is_in("management/cache"))
        .collect();
    if denied_lists.is_empty() {
        return None;
    }
    let subject = assessment.autoscaler.subject();
    let mut allowed_namespaces = BTreeSet::new();
    for binding in evaluator.bindings_of(&subject) {
        let Some(namespace) = binding.namespace.as_deref() else { continue };
        let is_allowed_there =
            |need: &&Need| evaluator.allows(&subject, &need.permission.clone().within(namespace));
        if denied_lists.iter().any(is_allowed_there) {
            allowed_namespaces.insert(namespace);
        }
    }
    if allowed_namespaces.is_empty() {
        return None;
    }
    let message = format!(
        "It never starts. Its --node-group-auto-discovery has no namespace=, so it lists Cluster API objects in all namespaces, and {subject} may do so only in {}. --namespace does not narrow the lists.",
        words::list(allowed_namespaces)
    );
    let finding = autoscaler_finding(assessment, ids::LIST_TOO_WIDE, Severity::Error, message);
    Some(point_at_flag(finding, assessment, Flag::Discovery))
}

/// One finding with a line for each consequence. It is a warning if the autoscaler still scales.
fn missing_permissions(assessment: &Assessment<'_>, missing: &[Need]) -> Finding {
    let mut severity = Severity::Warning;
    let mut by_consequence: Vec<(&str, Vec<&Need>)> = Vec::new();
    for need in missing {
        let only_slows = lacks_only_watch(need, missing);
        let is_optional = OPTIONAL_STEPS.iter().any(|step| need.purpose.is_in(step));
        if !only_slows && !is_optional {
            severity = Severity::Error;
        }
        let consequence = if only_slows { STALE_CACHE } else { &need.purpose.consequence };
        match by_consequence.iter_mut().find(|(known, _)| *known == consequence) {
            Some((_, needs)) => needs.push(need),
            None => by_consequence.push((consequence, vec![need])),
        }
    }
    let mut message = format!("Its {} lacks permissions.", assessment.autoscaler.subject());
    for (consequence, needs) in by_consequence {
        message += &format!("\n- It may not {}: {consequence}.", describe_needs(&needs));
    }
    autoscaler_finding(assessment, ids::PERMISSION_MISSING, severity, message)
}

/// `list or watch a and b cluster-wide`: resources that lack the same verbs share one phrase.
fn describe_needs(needs: &[&Need]) -> String {
    let mut by_target: Vec<MissingVerbs<'_>> = Vec::new();
    for Need { permission, .. } in needs {
        match by_target.iter_mut().find(|known| *known.target == permission.target) {
            Some(known) => known.verbs.push(&permission.verb),
            None => by_target.push(MissingVerbs {
                target: &permission.target,
                namespace: permission.namespace(),
                verbs: vec![&permission.verb],
            }),
        }
    }
    let mut phrases = Vec::new();
    for alike in by_target
        .chunk_by(|left, right| left.namespace == right.namespace && left.verbs == right.verbs)
    {
        let verbs = alike[0].verbs.join(" or ");
        let resources = words::list(alike.iter().map(|missing| missing.target.label()));
        phrases.push(match alike[0].namespace {
            Some(namespace) => format!("{verbs} {resources} in namespace {namespace}"),
            None => format!("{verbs} {resources} cluster-wide"),
        });
    }
    words::list(phrases)
}
