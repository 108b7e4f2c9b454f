//! Whether admission accepts a workload's next pod. A running pod proves nothing, since it may have
//! been admitted before a policy arrived.

use serde_json::Value;

use super::CheckContext;
use super::found::{Findings, Found};
use crate::drain::findings::Unchecked;
use crate::drain::plan::WorkloadPlan;
use crate::drain::snapshot::{Admission, Controller, LimitRange, PodSpec, Quota, Replacement};
use crate::drain::{ids, limit_range, quota};
use crate::k8s::{Kind, ObjectRef, StringMap};
use crate::psa::standards::{self, Version};
use crate::report::{Command, Finding, Severity};
use crate::words;

/// What this check could not check, where it cannot.
const SUBJECT: &str = "that admission policies accept the replacements";

/// Why admission refuses a pod.
pub(crate) struct Refusal {
    /// The reason, in the server's words or in words like them.
    pub cause: String,
    /// The LimitRange or ResourceQuota that refuses, where that is known.
    pub policy: Option<ObjectRef>,
}

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    for workload in &context.plan.workloads {
        let refusal = workload.replacements().find_map(|(_, replacement)| {
            refusal_of_replacement(context, workload, replacement, &mut findings.unchecked)
        });
        if let Some(refusal) = refusal {
            let object = workload.workload_ref.object();
            let finding = refusal.finding(object, "Its replacement", workload.severity_of_loss());
            findings.add(Found::on_replacement(finding));
        }
    }
    findings
}

impl Refusal {
    /// The finding on the workload. `refused` opens the message, as in "Its replacement".
    pub(crate) fn finding(self, workload: ObjectRef, refused: &str, severity: Severity) -> Finding {
        let message = format!("{refused} would be refused: {}", self.cause);
        let name = format!("{}/{}", workload.kind.to_lowercase(), workload.name);
        let namespace = workload.namespace.clone().unwrap_or_default();
        let finding = Finding::new(ids::ADMISSION_REFUSED, severity, message)
            .on(workload)
            .related(self.policy);
        if !self.cause.contains("PodSecurity") {
            return finding.hint("Change the workload or the policy first.");
        }
        finding
            .hint("Harden the workload, or lower the namespace's Pod Security level. To see each field:")
            .command(Command::safeops(["scc-fit", &name]).namespace(&namespace))
    }
}

/// The answer of the dry run if there was one, and otherwise what the namespace's policies show.
fn refusal_of_replacement(
    context: &CheckContext<'_, '_>,
    workload: &WorkloadPlan<'_>,
    replacement: &Replacement<'_>,
    unchecked: &mut Unchecked,
) -> Option<Refusal> {
    let namespace = &workload.workload_ref.namespace;
    match replacement.owner.and_then(|owner| context.dry_runs.admission(owner)) {
        Some(Admission::Refused(cause)) => {
            return Some(Refusal { cause: cause.clone(), policy: None });
        }
        // The check on quotas judges a full quota, since the old pod frees its share.
        Some(Admission::Admitted(_) | Admission::OverQuota(_)) => return None,
        Some(Admission::Unknown(reason)) => unchecked.because(SUBJECT, reason.clone(), None),
        Some(Admission::Unreadable(gap)) => unchecked.gap(SUBJECT, gap),
        None if workload.controller.is_some()
            && workload.workload_ref.is(Controller::StatefulSet) =>
        {
            let reason = "a pod below its StatefulSet's partition gets no dry run".into();
            unchecked.because(SUBJECT, reason, Some(namespace.clone()));
        }
        None => {}
    }
    match context.cluster.limit_ranges.within(namespace) {
        Ok(limit_ranges) => {
            let quotas = context.cluster.quotas.within(namespace).into_iter().flatten();
            resource_refusal(limit_ranges, quotas, &replacement.spec)
        }
        // A LimitRange that cannot be read may fill in what a quota demands, so neither is judged.
        Err(gap) => {
            unchecked.gap(SUBJECT, gap);
            None
        }
    }
}

/// Why a namespace's LimitRanges or ResourceQuotas refuse a pod for the resources that it states.
/// The spec must have the LimitRanges' defaults already.
pub(crate) fn resource_refusal<'p>(
    limit_ranges: impl IntoIterator<Item = &'p LimitRange>,
    quotas: impl IntoIterator<Item = &'p Quota>,
    spec: &PodSpec,
) -> Option<Refusal> {
    for range in limit_ranges {
        if let Some(violation) = limit_range::violation(range, spec) {
            let name = &range.metadata.name;
            return Some(Refusal {
                cause: format!("under LimitRange {name}, {violation}."),
                policy: Some(ObjectRef::of(&Kind::LIMIT_RANGE, &range.metadata.namespace, name)),
            });
        }
    }
    for quota in quotas {
        if let Some(resource) = quota::unstated(quota, spec) {
            let name = &quota.metadata.name;
            return Some(Refusal {
                cause: format!(
                    "ResourceQuota {name} counts {resource}, so each container must set it."
                ),
                policy: Some(ObjectRef::of(&Kind::QUOTA, &quota.metadata.namespace, name)),
            });
        }
    }
    None
}

/// Why the Pod Security level of a namespace with these labels refuses a pod or a pod template.
pub(crate) fn pod_security_refusal(namespace_labels: &StringMap, pod: &Value) -> Option<String> {
    let enforcement = standards::check(namespace_labels, pod, Version::TESTED).ok()?;
    if enforcement.violations.is_empty() {
        return None;
    }
    let level = enforcement.enforced.level;
    Some(format!("it violates PodSecurity \"{level}\": {}", words::list(&enforcement.violations)))
}
