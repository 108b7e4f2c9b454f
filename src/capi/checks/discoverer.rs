//! A node group with the autoscalers that discover it, as the checks of node groups see it.

use crate::capi::autoscaler::{Assessment, GroupStatus};
use crate::capi::fixes::Corrections;
use crate::capi::snapshot::{Inventory, Scalable};
use crate::report::{Finding, Fix};

/// An autoscaler whose discovery matches a group, and what it makes of that group.
#[derive(Clone, Copy)]
pub(crate) struct Discoverer<'a> {
    pub assessment: &'a Assessment<'a>,
    pub status: &'a GroupStatus<'a>,
}

/// One node group, and every autoscaler whose discovery matches it.
pub(crate) struct GroupContext<'a> {
    pub inventory: &'a Inventory,
    pub group: &'a Scalable,
    pub discoverers: Vec<Discoverer<'a>>,
    pub corrections: &'a Corrections<'a>,
}

impl GroupContext<'_> {
    /// Gives a finding fixes of the group. Those could set its discoverers going, so they follow
    /// the changes that confine each discoverer, and are left out if one cannot be confined.
    pub(crate) fn offer_fixes(&self, finding: Finding, fixes: Vec<Fix>) -> Finding {
        let assessments = self.discoverers.iter().map(|discoverer| discoverer.assessment).collect();
        match self.corrections.confining_fixes(assessments) {
            Ok(confining) => finding.fix(confining).fix(fixes),
            Err(unconfined) => finding.hint(format!(
                "Leave it until {} is known to keep to its own cluster: this fault may be all that protects another.",
                unconfined.autoscaler.object()
            )),
        }
    }
}
