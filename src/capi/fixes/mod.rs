//! Plans one correction for each autoscaler, and turns it into edits, grants and Helm values.
//!
//! Whatever keeps an autoscaler from running may be all that protects another cluster. So a fix
//! that could set an autoscaler going is offered only after a change that confines it to its own
//! cluster, unless it is harmless already.

mod chart;
mod correction;
mod helm_values;
mod plan;
mod workload_edits;

use rustc_hash::FxHashMap;

use super::autoscaler::Assessment;
use crate::authz::Evaluator;
use crate::report::Fix;
pub(crate) use correction::Correction;
pub(crate) use helm_values::HelmValues;
pub(crate) use workload_edits::{KUBECONFIG_VOLUME, kubeconfig_path, kubeconfig_volume_and_mount};

/// The correction of every autoscaler. All findings about one autoscaler share its correction.
pub(crate) struct Corrections<'a> {
    /// In the order of the assessments.
    corrections: Vec<Correction>,
    /// The autoscalers that run as each service account, by its namespace and name.
    by_account: FxHashMap<(&'a str, &'a str), Vec<&'a Assessment<'a>>>,
}

impl<'a> Corrections<'a> {
    pub(crate) fn plan(assessments: &'a [Assessment<'a>], evaluator: &Evaluator) -> Self {
        let mut by_account: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for assessment in assessments {
            by_account.entry(account_of(assessment)).or_default().push(assessment);
        }
        Self { corrections: plan::plan_all(assessments, evaluator), by_account }
    }

    pub(crate) fn get(&self, assessment: &Assessment<'_>) -> &Correction {
        &self.corrections[assessment.index]
    }

    /// The fixes of an autoscaler: its corrected workload, then its grant. The grant also reaches
    /// the autoscalers that share the service account, so it follows their corrections, or is left
    /// out.
    pub(crate) fn fixes(&self, assessment: &Assessment<'a>) -> Vec<Fix> {
        let correction = self.get(assessment);
        let mut fixes = Vec::new();
        fixes.extend(correction.change.clone().map(Fix::Change));
        if !correction.grant.is_empty()
            && let Ok(confining) = self.confining_fixes(self.sharing_account(assessment))
        {
            for fix in confining {
                if !fixes.contains(&fix) {
                    fixes.push(fix);
                }
            }
            fixes.extend(correction.grant.iter().cloned());
        }
        fixes
    }

    /// The changes that must go ahead of any fix that could set these autoscalers going. The error
    /// is an autoscaler that no change makes harmless.
    pub(crate) fn confining_fixes(
        &self,
        assessments: Vec<&'a Assessment<'a>>,
    ) -> Result<Vec<Fix>, &'a Assessment<'a>> {
        let mut fixes = Vec::new();
        for assessment in assessments {
            if assessment.is_harmless() {
                continue;
            }
            let correction = self.get(assessment);
            match &correction.change {
                Some(change) if correction.makes_harmless => {
                    fixes.push(Fix::Change(change.clone()))
                }
                _ => return Err(assessment),
            }
        }
        Ok(fixes)
    }

    /// The autoscalers, this one included, that use its service account now or once corrected.
    pub(crate) fn sharing_account(&self, assessment: &Assessment<'a>) -> Vec<&'a Assessment<'a>> {
        let mut sharing = self.by_account[&account_of(assessment)].clone();
        sharing.retain(|other| {
            other.autoscaler.uses_service_account() || self.get(other).manages_in_cluster
        });
        sharing
    }

    /// The correction as Helm values. `None` unless the upstream chart made the autoscaler, and
    /// there is something to say.
    pub(crate) fn helm_values(&self, assessment: &Assessment<'a>) -> Option<HelmValues> {
        let chart = chart::Chart::detect(assessment.autoscaler)?;
        let correction = self.get(assessment);
        // The values change only this autoscaler, so any other on its account must be harmless.
        let ends_up_harmless = |other: &Assessment<'_>| {
            other.is_harmless() || (other.index == assessment.index && correction.makes_harmless)
        };
        let includes_grant = !correction.grant.is_empty()
            && self.sharing_account(assessment).into_iter().all(ends_up_harmless);
        HelmValues::new(&chart, correction, includes_grant)
    }
}

/// The namespace and name of an autoscaler's service account.
fn account_of<'a>(assessment: &Assessment<'a>) -> (&'a str, &'a str) {
    (assessment.autoscaler.namespace(), assessment.autoscaler.workload.service_account())
}
