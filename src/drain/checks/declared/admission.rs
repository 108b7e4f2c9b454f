//! Workloads whose pods the input's own Namespaces, LimitRanges or ResourceQuotas would refuse.
//!
//! These are warnings, since a mutating webhook or a LimitRange that is kept elsewhere may fill in
//! what a pod lacks.

use crate::drain::checks::admission::{Refusal, pod_security_refusal, resource_refusal};
use crate::drain::snapshot::gather::manifests::{ManifestObjects, ManifestWorkload};
use crate::drain::snapshot::{PodSpec, Quota, Templates};
use crate::drain::{ids, limit_range, quota};
use crate::k8s::{FieldPath, Kind, ObjectRef, Quantity};
use crate::report::{Finding, Severity};
use crate::words;

/// The pods of one workload that pass admission one by one, with the LimitRanges' defaults.
struct AdmittedPods {
    spec: PodSpec,
    count: u32,
}

pub(super) fn check(manifests: &ManifestObjects<'_>, templates: &Templates) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (namespace, workloads) in &manifests.workloads {
        let limit_ranges: Vec<_> =
            manifests.limit_ranges.within(namespace).into_iter().flatten().collect();
        let quotas: Vec<&Quota> =
            manifests.quotas.within(namespace).into_iter().flatten().collect();
        let mut admitted = Vec::new();
        for workload in workloads.iter().filter(|workload| workload.makes_new_pods) {
            let mut refusal = by_pod_security(manifests, namespace, workload);
            if refusal.is_none() && !(limit_ranges.is_empty() && quotas.is_empty()) {
                let mut spec = workload.spec.clone();
                limit_range::apply_defaults(limit_ranges.iter().copied(), &mut spec);
                refusal =
                    resource_refusal(limit_ranges.iter().copied(), quotas.iter().copied(), &spec);
                if refusal.is_none() {
                    admitted.push(AdmittedPods { spec, count: lasting_pods(templates, workload) });
                }
            }
            if let Some(refusal) = refusal {
                findings.push(refusal.finding(
                    workload.object.clone(),
                    "Its pods",
                    Severity::Warning,
                ));
            }
        }
        findings.extend(quotas.into_iter().filter_map(|quota| quota_exceeded(quota, &admitted)));
    }
    findings
}

fn by_pod_security(
    manifests: &ManifestObjects<'_>,
    namespace: &str,
    workload: &ManifestWorkload,
) -> Option<Refusal> {
    let labels = manifests.namespace_labels.get(namespace)?;
    let cause = pod_security_refusal(labels, workload.for_pod_security.as_ref()?)?;
    Some(Refusal { cause, policy: Some(ObjectRef::of(&Kind::NAMESPACE, "", namespace)) })
}

/// How many pods the workload is sure to run at all times. A Job, a DaemonSet and a bare pod count
/// for none.
fn lasting_pods(templates: &Templates, workload: &ManifestWorkload) -> u32 {
    let replicas = templates.all.get(&workload.object).and_then(|template| template.replicas());
    replicas.map_or(0, |replicas| replicas.count)
}

/// Returns a finding if the quota allows less than the declared replicas of its namespace need
/// together.
fn quota_exceeded(quota: &Quota, admitted: &[AdmittedPods]) -> Option<Finding> {
    let object = ObjectRef::of(&Kind::QUOTA, &quota.metadata.namespace, &quota.metadata.name);
    let mut shortfalls = Vec::new();
    let mut fields = Vec::new();
    for (resource, hard) in quota.spec.hard.iter() {
        let mut needed = Quantity::ZERO;
        for pods in admitted {
            let for_each_pod = quota::charge(quota, &pods.spec, resource).milli();
            needed = needed + Quantity::from_milli(for_each_pod.saturating_mul(pods.count.into()));
        }
        if needed > hard {
            shortfalls.push(format!("{resource} would be {needed} of {hard}"));
            fields.push(FieldPath::of("spec.hard").key(resource));
        }
    }
    if shortfalls.is_empty() {
        return None;
    }
    let message = format!(
        "This quota refuses some of the replicas that its namespace declares: {}.",
        words::list(shortfalls)
    );
    let mut finding = Finding::new(ids::QUOTA_EXCEEDED, Severity::Warning, message)
        .on(object.clone())
        .hint("Raise the quota, or lower the workloads' replicas or resources.");
    for field in fields {
        finding = finding.field(object.clone(), field);
    }
    Some(finding)
}
