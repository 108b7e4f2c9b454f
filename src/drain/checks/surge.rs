//! Workloads that `--surge` asks to surge, and that are not surged.
//!
//! A surge starts a pod's replacement before the pod is evicted.

use super::CheckContext;
use super::found::{Cause, Findings, Found};
use crate::drain::ids;
use crate::drain::plan::Surge;
use crate::report::{Finding, Severity};

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    if !context.planner.is_surge_asked() {
        return findings;
    }
    for workload in &context.plan.workloads {
        match &workload.surge {
            Surge::Unfit(reason) => {
                let message = format!(
                    "It is not surged: {reason}. Its pods are evicted before they are replaced."
                );
                let finding = Finding::new(ids::NOT_SURGED, Severity::Warning, message)
                    .on(workload.workload_ref.object());
                // The hint of the finding on a single replica gives the same reason.
                findings
                    .add(Found::following_from(finding, &[Cause::Finding(ids::SINGLE_REPLICA)]));
            }
            Surge::Blocked(reason, fix) => {
                let message = format!("It cannot be surged: {reason}.");
                let finding = Finding::new(ids::SURGE_BLOCKED, Severity::Error, message)
                    .on(workload.workload_ref.object())
                    .hint("To evict it before it is replaced:")
                    .offer_allow()
                    .fix(fix.clone());
                findings.add(finding);
            }
            Surge::Needless | Surge::Possible | Surge::Planned => {}
        }
    }
    findings
}
