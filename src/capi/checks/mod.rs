//! Turns assessments into findings.

pub mod conflicts;
pub mod context;
pub mod discoverer;
pub mod flags;
pub mod foreign;
pub mod groups;
pub mod kubeconfig;
pub mod machine_sets;
pub mod permissions;
pub mod shared_account;
pub mod sizes;
pub mod version;

use crate::capi::autoscaler::Assessments;
use crate::capi::autoscaler::assessment::Assessment;
use crate::capi::checks::context::about;
use crate::capi::ids;
use crate::report::{Finding, Severity};
use crate::words;

pub fn all(assessments: &Assessments<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for assessment in assessments.picked() {
        let start = findings.len();
        findings.extend(flags::unknowns(assessment));
        findings.extend(old_pods(assessment));
        if assessment.flags_are_known() {
            findings.extend(foreign::check(assessments, assessment));
            findings.extend(flags::faults(assessments, assessment));
            findings.extend(kubeconfig::check(assessments, assessment));
            findings.extend(version::check(assessments, assessment));
            findings.extend(permissions::check(assessments, assessment));
            let is_fault = |finding: &Finding| finding.severity <= Severity::Warning;
            if !findings[start..].iter().any(is_fault) {
                findings.extend(flags::scope(assessments, assessment));
            }
        }
        if assessment.autoscaler.is_stopped() {
            for finding in &mut findings[start..] {
                finding.severity = finding.severity.max(Severity::Warning);
            }
        }
    }
    findings.extend(conflicts::check(assessments));
    findings.extend(groups::check(assessments));
    findings.extend(unread(assessments));
    findings
}

fn old_pods(assessment: &Assessment<'_>) -> Option<Finding> {
    let pods = words::count(assessment.autoscaler.workload.old_pods as usize, "pod");
    let message = format!(
        "It still has {pods} of an older template, which may reach other clusters. Only the current template was judged."
    );
    let hint = "Finish the rollout, or remove the old pods, and check again.";
    assessment
        .old_pods_may_harm()
        .then(|| about(assessment, ids::OLD_PODS, Severity::Warning, message).hint(hint))
}

fn unread(assessments: &Assessments<'_>) -> impl Iterator<Item = Finding> {
    let snapshot = assessments.snapshot;
    let workloads = (!snapshot.gaps.is_empty())
        .then(|| format!("More autoscalers may exist: {}.", words::list(&snapshot.gaps)));
    let partial = snapshot.inventories.values().filter(|inventory| !inventory.gaps.is_empty());
    let objects = partial.map(|inventory| {
        format!("Foreign node groups may have been missed: {}.", words::list(&inventory.gaps))
    });
    let messages = workloads.into_iter().chain(objects);
    messages.map(|message| Finding::new(ids::UNCHECKED, Severity::Unknown, message))
}
