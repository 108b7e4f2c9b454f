//! The first line of the report.

use crate::report::{Finding, Severity};
use crate::scc::checks::WorkloadResult;
use crate::scc::ids;
use crate::scc::snapshot::Snapshot;
use crate::words;

/// One sentence on how many of the workloads would be refused, or else on what is left in question.
pub(crate) fn first_line(
    snapshot: &Snapshot,
    results: &[WorkloadResult],
    findings: &[Finding],
) -> String {
    let total = results.len();
    let refused = results.iter().filter(|result| result.is_refused()).count();
    let possibly_refused = results.iter().filter(|result| result.may_be_refused()).count();
    let has = |severity| findings.iter().any(|finding| finding.severity == severity);
    let subject = sentence_subject(snapshot, results);
    let all = describe_share(total, total);

    if refused > 0 {
        format!("{subject} would refuse {}.", describe_share(refused, total))
    } else if possibly_refused > 0 {
        format!("{subject} may refuse {}.", describe_share(possibly_refused, total))
    } else if findings.iter().any(|finding| finding.id == ids::REPORTED) {
        "The server reports that it has refused pods.".into()
    } else if total == 0 && has(Severity::Unknown) {
        "Unknown: no workload could be judged.".into()
    } else if total == 0 {
        "No workload to judge.".into()
    } else if has(Severity::Error) {
        format!("{subject} would admit {all}, but not every pod would start.")
    } else if has(Severity::Unknown) {
        format!("As far as could be checked, {subject} would admit {all}.")
    } else {
        format!("{subject} would admit {all}.")
    }
}

/// `the workload`, `all 3 workloads` or `2 of 3 workloads`.
fn describe_share(count: usize, total: usize) -> String {
    if total == 1 {
        "the workload".into()
    } else if count == total {
        format!("all {total} workloads")
    } else {
        format!("{count} of {total} workloads")
    }
}

/// Who admits or refuses: Pod Security, the OpenShift cluster, or certain versions of OpenShift.
/// Those are the versions that refuse something or, if none does, all that were asked about.
fn sentence_subject(snapshot: &Snapshot, results: &[WorkloadResult]) -> String {
    if snapshot.platforms.is_empty() {
        return "Pod Security".into();
    }
    if snapshot.server_version.is_some() {
        return "OpenShift".into();
    }
    let mut versions = Vec::new();
    for (index, platform) in snapshot.platforms.iter().enumerate() {
        if results.iter().any(|result| result.fails_on(index)) {
            versions.push(platform.version);
        }
    }
    if versions.is_empty() {
        versions.extend(snapshot.platforms.iter().map(|platform| platform.version));
    }
    format!("OpenShift {}", words::list(versions))
}
