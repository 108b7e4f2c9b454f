//! Makes the report: its first line, the table of workloads, the assumptions and the JSON keys.

mod detail;
mod verdict;

use super::checks::WorkloadResult;
use super::options::Options;
use super::snapshot::{ClusterType, Snapshot, Workload};
use crate::report::{Advice, Finding, Report};
use crate::words;
use detail::WorkloadDetail;

/// `results` has one entry for each judged workload of the snapshot.
pub(crate) fn report(
    snapshot: Snapshot,
    options: &Options,
    findings: Vec<Finding>,
    results: Vec<WorkloadResult>,
) -> Report {
    let first_line = verdict::first_line(&snapshot, &results, &findings);
    let mut report = Report::new("scc-fit", &first_line, &first_line);
    report.findings = findings;
    report.subjects = snapshot.workloads.judged.iter().map(Workload::object_ref).collect();
    // A custom resource with several templates is in the list once for each, side by side.
    report.subjects.dedup();
    report.not_applicable = reason_not_applicable(&snapshot).map(String::from);

    let assumptions = assumptions(&snapshot, options);
    if !assumptions.is_empty() {
        report.epilogue.push(Advice::new(assumptions.join(" ")));
    }
    report.with_detail(WorkloadDetail {
        versions: snapshot.platforms.iter().map(|platform| platform.version).collect(),
        workloads: snapshot.workloads.judged,
        results,
        assumptions,
    })
}

fn reason_not_applicable(snapshot: &Snapshot) -> Option<&'static str> {
    if snapshot.workloads.is_empty() {
        Some("There is no workload.")
    } else if snapshot.cluster_type == ClusterType::Kubernetes && snapshot.platforms.is_empty() {
        Some("The cluster is not OpenShift.")
    } else {
        None
    }
}

/// Sentences that say what the verdicts on SCCs rest on.
fn assumptions(snapshot: &Snapshot, options: &Options) -> Vec<String> {
    let mut sentences = Vec::new();
    if snapshot.platforms.is_empty() {
        return sentences;
    }
    sentences.extend(assumed_sccs(snapshot, options));
    if snapshot.omits_custom_resources {
        sentences.push("A custom resource on the cluster is judged only when it is named.".into());
    }
    for (account, namespace) in &snapshot.chart.implied_namespaces {
        sentences.push(format!(
            "Service account {} is taken to go into namespace {namespace}, as a grant in the input names it there.",
            account.name
        ));
    }
    if snapshot.workloads.judged.iter().any(Workload::lacks_namespace) {
        let sentence =
            "A workload that names no namespace is taken to go into an ordinary one; -n names it.";
        sentences.push(sentence.into());
    }
    sentences.extend(assumed_ranges(snapshot));
    sentences
}

/// A sentence on the SCCs and grants that were used, unless they are just the cluster's own.
fn assumed_sccs(snapshot: &Snapshot, options: &Options) -> Option<String> {
    let defaults = "Judged by the default SCCs and grants of a new cluster";
    if !options.only_sccs.is_empty() {
        let names = words::list(&options.only_sccs);
        Some(format!("Judged as if every account may use just {names}."))
    } else if snapshot.cluster_type == ClusterType::Offline {
        Some(format!("{defaults}, plus those in the input."))
    } else if !options.openshift_versions.is_empty() {
        Some(format!("{defaults}, plus those in this one."))
    } else {
        None
    }
}

/// Sentences that name the namespaces whose IDs or SELinux level were made up.
fn assumed_ranges(snapshot: &Snapshot) -> Vec<String> {
    let mut with_assumed_ids = Vec::new();
    let mut with_assumed_level = Vec::new();
    for (name, namespace) in &snapshot.namespaces {
        if namespace.is_exempt {
            continue;
        }
        if namespace.ranges.ids_are_assumed {
            with_assumed_ids.push(name);
        } else if namespace.ranges.level_is_assumed {
            with_assumed_level.push(name);
        }
    }
    let mut sentences = Vec::new();
    if !with_assumed_ids.is_empty() {
        let names = words::list(with_assumed_ids);
        sentences.push(format!("The ID range and SELinux level of namespace {names} are assumed."));
    }
    if !with_assumed_level.is_empty() {
        let names = words::list(with_assumed_level);
        sentences.push(format!("The SELinux level of namespace {names} is assumed."));
    }
    sentences
}
