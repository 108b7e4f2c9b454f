//! Whether the program would drain the node that it runs on.

use super::CheckContext;
use super::found::Findings;
use crate::drain::ids;
use crate::report::{Finding, Severity};

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    let Some(name) = &context.planner.options.own_pod else { return findings };
    let mut pods = context.plan.pods.iter().map(|(pod, _)| pod);
    if let Some(pod) = pods.find(|pod| pod.name == *name && pod.is_active()) {
        let message = "The roll runs in this pod, so it would stop itself halfway.";
        let hint = "Keep the pod out of the pool with a node affinity, or pass --on-blocked skip.";
        findings.add(
            Finding::new(ids::EVICTS_ITSELF, Severity::Error, message).on(pod.object()).hint(hint),
        );
    }
    findings
}
