//! Makes the findings, with one file for each subject, and a result for each workload.

mod admitted;
mod chart;
mod cluster;
mod context;
mod hints;
mod pod_security;
mod refused;
mod reported;
mod result;
mod shared_account;

use rustc_hash::FxHashSet;

use super::admission::Assessment;
use super::fixes::{Grantee, Remedy, RemedyFinder};
use super::options::Options;
use super::snapshot::{AccountUsers, Snapshot};
use crate::report::{Finding, Severity};
use context::CheckContext;
use pod_security::PodSecurityCheck;
pub(crate) use result::{Status, VersionResult, WorkloadResult};

/// Checks the cluster and every judged workload. The results are in the order of the workloads.
pub(crate) fn run_all(
    snapshot: &Snapshot,
    options: &Options,
) -> (Vec<Finding>, Vec<WorkloadResult>) {
    let account_users = AccountUsers::index(&snapshot.workloads);
    let context = &CheckContext {
        snapshot,
        preference: options.fix_preference(),
        is_namespace_given: options.namespace.is_some(),
        account_users: &account_users,
    };
    let mut remedy_finder = RemedyFinder::new(snapshot, options, &account_users);
    let mut pod_security = PodSecurityCheck::default();
    let mut shared_grants = FxHashSet::default();
    let mut refused_workloads = Vec::new();
    let mut results = Vec::new();

    let mut findings = cluster::check(snapshot);
    findings.extend(chart::check_granted_to_all(snapshot));
    for workload in &snapshot.workloads.judged {
        let assessment = Assessment::new(snapshot, workload);
        let mut remedy = None;
        let mut refusal_is_certain = false;
        if assessment.is_refused() {
            let (mut refusal, found) = explain_refusal(context, &assessment, &mut remedy_finder);
            remedy = found;
            // Each grant to a shared account gets one warning, however many workloads need it.
            if let Some(Remedy { fix, grantee: Grantee::Shared }) = &remedy
                && let Some(grant) = &fix.grant
                && shared_grants.insert((workload.account(), grant.scc_name().clone()))
                && let Some(warning) = shared_account::check(context, workload, fix)
            {
                // `--allow` names the warning, and `--write` leaves out an allowed finding's fixes.
                refusal.fixes.extend(warning.fixes.iter().cloned());
                findings.push(warning);
            }
            refusal_is_certain = refusal.severity == Severity::Error;
            findings.push(refusal);
            refused_workloads.push(workload);
        } else {
            findings.extend(admitted::check(context, &assessment));
        }
        let fix = remedy.as_ref().and_then(Remedy::offered_fix);
        let passes_pod_security = pod_security.check(context, &assessment, fix);
        results.push(WorkloadResult::new(
            context,
            assessment,
            refusal_is_certain,
            passes_pod_security,
        ));
    }
    findings.extend(reported::check(&snapshot.workloads.reported_refusals, &refused_workloads));
    findings.extend(pod_security.into_findings());
    chart::merge_scc_list_edits(&mut findings);
    (findings, results)
}

/// The finding on a refused workload, and the remedy that it offers. A hook that only runs too
/// early needs no remedy, since its chart has the right grant.
fn explain_refusal<'a>(
    context: &CheckContext<'a>,
    assessment: &Assessment<'a>,
    remedy_finder: &mut RemedyFinder<'a>,
) -> (Finding, Option<Remedy<'a>>) {
    if let Some(finding) = chart::check_hook_order(context, assessment) {
        return (finding, None);
    }
    let remedy = remedy_finder.find(assessment);
    (refused::finding(context, assessment, remedy.as_ref()), remedy)
}
