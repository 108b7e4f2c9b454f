//! Whether ResourceQuotas take the replacements, once the old pods have freed their share.

use super::CheckContext;
use super::found::{Findings, Found};
use crate::drain::ids;
use crate::drain::plan::WorkloadPlan;
use crate::drain::quota::{QuotaChange, charge, describe, quotas, raise, shortfalls};
use crate::drain::snapshot::{PodSpec, Quota, Snapshot};
use crate::k8s::{Kind, ObjectRef, Quantity};
use crate::report::{Finding, Severity};
use crate::words;

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let CheckContext { cluster, plan, dry_runs, .. } = *context;
    let mut findings = Findings::default();
    let replaced: Vec<&WorkloadPlan<'_>> =
        plan.workloads.iter().filter(|workload| workload.replacements().next().is_some()).collect();
    let by_namespace =
        replaced.chunk_by(|one, next| one.workload_ref.namespace == next.workload_ref.namespace);
    for workloads in by_namespace {
        let change = plan.quota_change(&workloads[0].workload_ref.namespace);
        let (quotas, gap) = quotas(cluster, &change, dry_runs);
        if let Some(gap) = gap {
            findings.unchecked.gap("that quotas take all the replacements", gap);
        }
        for quota in quotas {
            findings.add_all(quota_exceeded(cluster, quota, &change, workloads));
        }
    }
    findings
}

/// Returns a finding if the quota would refuse a replacement. `workloads` are those of the quota's
/// namespace that have replacements.
fn quota_exceeded(
    cluster: &Snapshot,
    quota: &Quota,
    change: &QuotaChange<'_>,
    workloads: &[&WorkloadPlan<'_>],
) -> Option<Found> {
    let shortfalls = shortfalls(cluster, change, quota, None);
    let needs_what_is_short = |spec: &PodSpec| {
        shortfalls.iter().any(|shortfall| charge(quota, spec, shortfall.resource) > Quantity::ZERO)
    };
    let mut refused = workloads.to_vec();
    refused.retain(|workload| {
        workload.replacements().any(|(_, replacement)| needs_what_is_short(&replacement.spec))
    });
    let severity = refused.iter().map(|workload| workload.severity_of_loss()).min()?;
    let refused: Vec<_> = refused.iter().map(|workload| &workload.workload_ref).collect();
    let message = format!(
        "This quota refuses replacements of {}, even with the old pods gone: {}.",
        words::list(&refused),
        describe(&shortfalls)
    );
    let mut finding = Finding::new(ids::QUOTA_EXCEEDED, severity, message)
        .on(ObjectRef::of(&Kind::QUOTA, change.namespace, &quota.metadata.name))
        .related(refused.iter().map(|workload| workload.object()));
    if severity == Severity::Error {
        finding = finding.fix([raise(quota, &shortfalls)]);
    }
    Some(Found::harming(finding, refused))
}
