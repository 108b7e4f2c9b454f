//! Makes the findings, with one file for each subject.

mod conflicts;
mod context;
mod discoverer;
mod flags;
mod foreign;
mod groups;
mod kubeconfig;
mod machine_sets;
mod permissions;
mod shared_account;
mod sizes;
mod unknowns;
mod version;

use super::autoscaler::Assessment;
use super::ids;
use crate::report::{Finding, Severity};
use crate::words;
pub(crate) use context::CheckContext;
use context::autoscaler_finding;
pub(crate) use shared_account::withhold_shared_grants;

/// Checks each selected autoscaler, then the autoscalers together, then the node groups.
pub(crate) fn run_all(context: &CheckContext<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for assessment in context.selected() {
        findings.extend(check_autoscaler(context, assessment));
    }
    findings.extend(conflicts::check(context));
    findings.extend(groups::check(context));
    findings.extend(unknowns::check_snapshot(context.snapshot));
    findings
}

fn check_autoscaler<'a>(context: &CheckContext<'a>, assessment: &Assessment<'a>) -> Vec<Finding> {
    let mut findings = unknowns::check_autoscaler(assessment);
    findings.extend(check_old_pods(assessment));
    if assessment.autoscaler.settings_are_known() {
        findings.extend(foreign::check(context, assessment));
        findings.extend(flags::check(context, assessment));
        findings.extend(kubeconfig::check(context, assessment));
        findings.extend(version::check(context, assessment));
        findings.extend(permissions::check(context, assessment));
        let has_fault = findings
            .iter()
            .any(|finding| matches!(finding.severity, Severity::Error | Severity::Warning));
        if !has_fault {
            findings.extend(flags::check_scope(context, assessment));
        }
    }
    // An autoscaler that is scaled to zero does no harm until someone starts it.
    if assessment.autoscaler.is_scaled_to_zero() {
        for finding in &mut findings {
            if finding.severity == Severity::Error {
                finding.severity = Severity::Warning;
            }
        }
    }
    findings
}

/// Warns of an unfinished rollout, whose old pods may have other flags than the template.
fn check_old_pods(assessment: &Assessment<'_>) -> Option<Finding> {
    if !assessment.old_pods_may_harm() {
        return None;
    }
    let pods = words::count(assessment.autoscaler.workload.old_pods as usize, "pod");
    let message = format!(
        "It still has {pods} of an older template, which may reach other clusters. Only the current template was judged."
    );
    let finding = autoscaler_finding(assessment, ids::OLD_PODS, Severity::Warning, message);
    Some(finding.hint("Finish the rollout, or remove the old pods, and check again."))
}
