//! Judges every workload, and makes the report.

pub mod admitted;
pub mod chart;
pub mod cluster;
pub mod context;
pub mod hints;
pub mod pod_security;
pub mod refused;
pub mod reported;
pub mod shared_account;

use rustc_hash::FxHashSet;

use crate::report::{Advice, Finding, Report, Severity};
use crate::scc::admission::AdmissionResult;
use crate::scc::checks::context::CheckContext;
use crate::scc::fixes::grantee::{Grantee, Remedies, Remedy};
use crate::scc::options::Options;
use crate::scc::snapshot::workload::Workload;
use crate::scc::snapshot::{ClusterType, Snapshot};
use crate::scc::view::detail::{Entry, WorkloadDetail};
use crate::scc::view::verdict;

pub fn judge(snapshot: Snapshot, options: &Options) -> Report {
    let (findings, entries) = judge_workloads(&CheckContext::new(&snapshot, options));
    let verdict = verdict::of(&snapshot, &entries, &findings);
    let assumptions = cluster::assumptions(&snapshot, options);

    let mut report = Report::new("scc-fit", &verdict, &verdict);
    report.findings = findings;
    report.subjects = snapshot.workloads.judged.iter().map(Workload::object_ref).collect();
    // The templates of one custom resource are neighbours.
    report.subjects.dedup();
    report.not_applicable = not_applicable(&snapshot).map(String::from);
    report.epilogue.extend((!assumptions.is_empty()).then(|| Advice::new(assumptions.join(" "))));
    report.with_detail(WorkloadDetail {
        releases: snapshot.platforms.iter().map(|platform| platform.release).collect(),
        workloads: snapshot.workloads.judged,
        entries,
        assumptions,
    })
}

fn not_applicable(snapshot: &Snapshot) -> Option<&'static str> {
    if snapshot.workloads.is_empty() {
        return Some("There is no workload.");
    }
    (snapshot.cluster_type == ClusterType::Kubernetes && snapshot.platforms.is_empty())
        .then_some("The cluster is not OpenShift.")
}

/// The entries are in the order of the judged workloads.
fn judge_workloads(context: &CheckContext<'_>) -> (Vec<Finding>, Vec<Entry>) {
    let snapshot = context.snapshot;
    let (mut findings, mut entries) = (cluster::findings(snapshot), Vec::new());
    findings.extend(chart::granted_to_all(snapshot));
    let mut pod_security = pod_security::PsaResults::default();
    let mut remedies = Remedies::default();
    let mut shared_grants = FxHashSet::default();
    let mut refused = Vec::new();
    for workload in &snapshot.workloads.judged {
        let assessment = context.assess(&snapshot.projects[&workload.metadata.namespace], workload);
        let mut remedy = None;
        let mut is_certain = false;
        if assessment.results.iter().any(AdmissionResult::refuses) {
            let mut refusal =
                chart::created_after_hook(context, &assessment).unwrap_or_else(|| {
                    remedy = remedies.find(context, &assessment);
                    refused::finding(context, &assessment, remedy.as_ref())
                });
            if let Some(Remedy { fix, grantee: Grantee::Shared }) = &remedy
                && let Some(grant) = &fix.grant
                && shared_grants.insert((workload.account(), grant.name().clone()))
                && let Some(warning) = shared_account::finding(context, &assessment, fix)
            {
                // The warning is an allowed finding, whose own fixes `--write` would leave out.
                refusal.fixes.extend(warning.fixes.iter().cloned());
                findings.push(warning);
            }
            is_certain = refusal.severity == Severity::Error;
            findings.push(refusal);
            refused.push(workload);
        } else {
            findings.extend(admitted::findings(&assessment));
        }
        let fix = remedy.as_ref().and_then(Remedy::offered);
        let meets_enforced = pod_security.judge(context, &assessment, fix);
        entries.push(Entry::new(context, assessment, is_certain, meets_enforced));
    }
    findings.extend(reported::findings(&snapshot.workloads.reported, &refused));
    findings.extend(pod_security.findings());
    chart::join_list_edits(&mut findings);
    (findings, entries)
}
