//! What an autoscaler's service account may not do.

use std::collections::BTreeSet;

use crate::authz::{Need, Target};
use crate::capi::autoscaler::Assessments;
use crate::capi::autoscaler::assessment::Assessment;
use crate::capi::autoscaler::permissions::lacks_only_watch;
use crate::capi::checks::context::{about, at_flag, corrected};
use crate::capi::ids;
use crate::capi::snapshot::installation::Flag;
use crate::report::{Finding, Severity};
use crate::words;

/// Steps without which it still scales.
const DISPENSABLE: [&str; 2] = ["workload/events", "workload/status"];

pub fn check<'a>(assessments: &Assessments<'a>, assessment: &Assessment<'a>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let subject = assessment.autoscaler.subject();
    let mut missing = assessment.permissions.missing.clone();

    let granted_in = narrower_grants(assessments, assessment);
    if !granted_in.is_empty() {
        let message = format!(
            "It never starts. Its --node-group-auto-discovery has no namespace=, so it lists Cluster API objects in all namespaces, and {subject} may do so only in {}. --namespace does not narrow the lists.",
            words::list(&granted_in)
        );
        let finding = about(assessment, ids::LIST_TOO_WIDE, Severity::Error, message);
        findings.push(at_flag(finding, assessment, Flag::Discovery));
        // What is left to report is what the narrowed autoscaler would lack.
        missing = match assessment.correction.discovery {
            Some(_) => assessment.correction.missing.clone(),
            None => missing.into_iter().filter(|need| !is_cluster_wide_list(need)).collect(),
        };
    }
    if !missing.is_empty() {
        findings.push(missing_permissions(assessment, &missing));
    }
    let mut findings: Vec<_> =
        findings.into_iter().map(|own| corrected(assessments, assessment, own)).collect();
    let denied = Vec::from_iter(missing.iter().map(|need| &need.permission));
    findings.extend(assessments.snapshot.evaluator.broken_bindings(&subject, &denied));
    if !assessment.permissions.doubts.is_empty() {
        let message = format!(
            "The permissions of {subject} are not certain: {}.",
            words::list(&assessment.permissions.doubts)
        );
        findings.push(about(assessment, ids::UNCHECKED, Severity::Unknown, message));
    }
    findings
}

fn missing_permissions(assessment: &Assessment<'_>, missing: &[Need]) -> Finding {
    const STALE: &str = "it lists again and again, and scales on data up to a minute old";
    let mut severity = Severity::Warning;
    let mut by_consequence: Vec<(&str, Vec<&Need>)> = Vec::new();
    for need in missing {
        let is_stale = lacks_only_watch(need, missing);
        if !is_stale && !DISPENSABLE.iter().any(|step| need.purpose.is_in(step)) {
            severity = Severity::Error;
        }
        let consequence = if is_stale { STALE } else { &need.purpose.consequence };
        match by_consequence.iter_mut().find(|(known, _)| *known == consequence) {
            Some((_, needs)) => needs.push(need),
            None => by_consequence.push((consequence, vec![need])),
        }
    }
    let mut message = format!("Its {} lacks permissions.", assessment.autoscaler.subject());
    for (consequence, needs) in by_consequence {
        message += &format!("\n- It may not {}: {consequence}.", describe(needs.into_iter()));
    }
    about(assessment, ids::PERMISSION_MISSING, severity, message)
}

fn is_cluster_wide_list(need: &Need) -> bool {
    need.purpose.is_in("management") && need.permission.namespace().is_none()
}

/// The namespaces in which it may make a list that it is denied cluster-wide.
fn narrower_grants(assessments: &Assessments<'_>, assessment: &Assessment<'_>) -> BTreeSet<String> {
    let (evaluator, subject) = (&assessments.snapshot.evaluator, assessment.autoscaler.subject());
    let denied: Vec<&Need> = (assessment.permissions.blocking())
        .filter(|need| is_cluster_wide_list(need) && need.purpose.is_in("management/cache"))
        .collect();
    if denied.is_empty() {
        return BTreeSet::new();
    }
    let allows_any = |namespace: &&str| {
        denied
            .iter()
            .any(|need| evaluator.allows(&subject, &need.permission.clone().within(namespace)))
    };
    let bound = evaluator.bindings_of(&subject).filter_map(|binding| binding.namespace.as_deref());
    bound.filter(allows_any).map(String::from).collect()
}

/// `list or watch a and b cluster-wide`, with targets that lack the same verbs together.
fn describe<'a>(needs: impl Iterator<Item = &'a Need>) -> String {
    let mut targets: Vec<(&Target, Option<&str>, Vec<&str>)> = Vec::new();
    for Need { permission, .. } in needs {
        match targets.iter_mut().find(|(target, ..)| **target == permission.target) {
            Some((.., verbs)) => verbs.push(&permission.verb),
            None => {
                targets.push((&permission.target, permission.namespace(), vec![&permission.verb]))
            }
        }
    }
    let phrases = targets.chunk_by(|a, b| (a.1, &a.2) == (b.1, &b.2)).map(|alike| {
        let (_, namespace, verbs) = &alike[0];
        let place = namespace.map_or("cluster-wide".into(), |own| format!("in namespace {own}"));
        let labels = words::list(alike.iter().map(|(target, ..)| target.label()));
        format!("{} {labels} {place}", verbs.join(" or "))
    });
    words::list(phrases)
}
