//! The finding for a refusal that the server reports, and that no template explains.

use rustc_hash::FxHashSet;

use crate::k8s::ObjectRef;
use crate::report::{Finding, Severity};
use crate::scc::ids;
use crate::scc::snapshot::reported_refusal::ReportedRefusal;
use crate::scc::snapshot::workload::Workload;

/// `refused` are the workloads that have a finding of their own.
pub fn findings(reported: &[ReportedRefusal], refused: &[&Workload]) -> Vec<Finding> {
    let mut explained = FxHashSet::default();
    for workload in refused {
        explained.insert(workload.object_ref());
        let owner = workload.metadata.controller();
        explained.extend(
            owner.map(|owner| {
                ObjectRef::new(&owner.kind, &workload.metadata.namespace, &owner.name)
            }),
        );
    }
    let unexplained = reported.iter().filter(|refusal| explained.insert(refusal.object.clone()));
    unexplained.map(finding).collect()
}

fn finding(refusal: &ReportedRefusal) -> Finding {
    let mut message = String::from("The server reports that no SCC admitted its pods.");
    for reason in &refusal.reasons {
        message += &format!("\n- {reason}");
    }
    let hint = if refusal.is_of_built_in_workload() {
        "Unless that was just corrected, a webhook may add these fields, as to a sidecar. Change \
         what it adds, or grant the pods' account an SCC that allows them."
    } else {
        "Remove these fields if its operator has a setting for them. If not, grant the pods' \
         account an SCC that allows them."
    };
    Finding::new(ids::REPORTED, Severity::Warning, message).on(refusal.object.clone()).hint(hint)
}
