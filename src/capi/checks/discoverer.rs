//! The autoscalers that a fix to a node group would affect.

use crate::capi::autoscaler::assessment::Assessment;
use crate::capi::autoscaler::node_groups::GroupStatus;
use crate::capi::autoscaler::prerequisites;
use crate::report::{Finding, Fix};

/// An autoscaler whose discovery matches a group, and what it makes of it.
pub type Discoverer<'c, 'a> = (&'c Assessment<'a>, &'c GroupStatus<'a>);

/// Offers `fixes` behind the corrections of the autoscalers that they would set going.
pub fn after_prerequisites(
    finding: Finding,
    discoverers: &[Discoverer<'_, '_>],
    fixes: Vec<Fix>,
) -> Finding {
    match prerequisites(discoverers.iter().map(|(assessment, _)| *assessment)) {
        Ok(required) => finding.fix(required).fix(fixes),
        Err(assessment) => finding.hint(format!(
            "Leave it until {} is known to keep to its own cluster: this fault may be all that protects another.",
            assessment.autoscaler.object()
        )),
    }
}
