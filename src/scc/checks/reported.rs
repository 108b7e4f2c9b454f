//! Findings on refusals that the server reports, and that no template explains.

use rustc_hash::FxHashSet;

use crate::k8s::ObjectRef;
use crate::report::{Finding, Severity};
use crate::scc::ids;
use crate::scc::snapshot::{ReportedRefusal, Workload};

/// One finding for each object with a reported refusal, unless it is one of `refused_workloads` or
/// owns one. Those have a finding already.
pub(crate) fn check(reported: &[ReportedRefusal], refused_workloads: &[&Workload]) -> Vec<Finding> {
    let mut covered = FxHashSet::default();
    for workload in refused_workloads {
        covered.insert(workload.object_ref());
        if let Some(owner) = workload.metadata.controller() {
            covered.insert(ObjectRef::new(&owner.kind, &workload.metadata.namespace, &owner.name));
        }
    }
    let mut findings = Vec::new();
    for refusal in reported {
        let is_new = covered.insert(refusal.object.clone());
        if is_new {
            findings.push(finding(refusal));
        }
    }
    findings
}

fn finding(refusal: &ReportedRefusal) -> Finding {
    let mut message = String::from("The server reports that no SCC admitted its pods.");
    for reason in &refusal.reasons {
        message += &format!("\n- {reason}");
    }
    let hint = if refusal.built_in_kind().is_some() {
        "Unless that was just corrected, a webhook may add these fields, as to a sidecar. Change \
         what it adds, or grant the pods' account an SCC that allows them."
    } else {
        "Remove these fields if its operator has a setting for them. If not, grant the pods' \
         account an SCC that allows them."
    };
    Finding::new(ids::REPORTED, Severity::Warning, message).on(refusal.object.clone()).hint(hint)
}
