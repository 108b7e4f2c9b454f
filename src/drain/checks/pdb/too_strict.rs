//! The rule on a PodDisruptionBudget (PDB) that would hang a drain: it requires more ready pods than
//! the drain leaves, or its controller cannot compute it.
//!
//! A PDB's attainable pods are those that are ready once all have started.

use super::cure::{Cure, SelectedWorkload};
use super::{pod_count, pod_names, setting};
use crate::drain::checks::Question;
use crate::drain::ids::pdb as ids;
use crate::drain::pdb::{PdbStatus, StatusError, Terms};
use crate::drain::snapshot::{Pdb, Pod};
use crate::report::{Finding, Severity};

/// What a PDB requires, beside what a drain can leave it.
pub(crate) struct PdbDemand<'r> {
    pub pdb: &'r Pdb,
    /// The disruption controller's arithmetic for the PDB.
    pub status: &'r PdbStatus<'r>,
    /// How many ready pods it can count on, without those that run once and then finish.
    pub lasting: i64,
    /// The most of the `lasting` pods that it may require if the drain is to finish. `None` if it
    /// lets every ready pod go as it is.
    pub most_required: Option<i64>,
    /// The pods to evict. A workload that is only declared has none.
    pub evicted: &'r [&'r Pod],
    /// The evicted pods that will have no ready replacement.
    pub unreplaced: &'r [&'r Pod],
    /// Says what holds the number of pods down, as in " at the minimum of its ScaledObject".
    pub when: &'r str,
    pub workloads: &'r [SelectedWorkload],
}

impl PdbDemand<'_> {
    /// The error on the PDB, with its fix. `None` if the PDB lets the drain finish, or if that is
    /// not known.
    pub(crate) fn too_strict(&self, question: Question<'_>) -> Option<Finding> {
        match &self.status.terms {
            Err(StatusError::Unknown(_)) => None,
            Err(StatusError::SyncFailed(cause)) => Some(self.with_cure(
                self.cannot_be_computed(cause),
                None,
                self.required_as_number(),
            )),
            Ok(terms) => {
                let finding = self.requires_too_many(terms.desired_healthy, question);
                Some(self.with_cure(finding, Some(*terms), self.most_required?))
            }
        }
    }

    /// Returns the `minAvailable` for the fix of a PDB that cannot be computed. That is what its
    /// author meant it to require, or fewer if the drain needs that.
    pub(crate) fn required_as_number(&self) -> i64 {
        let mut required = self.most_required.unwrap_or(self.lasting).min(self.lasting);
        if self.pdb.spec.max_unavailable.or(self.pdb.spec.min_available).is_some() {
            required = required.min(setting::required_of(self.pdb, self.lasting));
        }
        required
    }

    fn with_cure(&self, finding: Finding, terms: Option<Terms>, most_required: i64) -> Finding {
        let Self { pdb, lasting, workloads, .. } = *self;
        let cure = Cure { pdb, terms, attainable: lasting, most_required, workloads };
        cure.add_to(finding.on(pdb.object()))
    }

    fn requires_too_many(&self, desired_healthy: i64, question: Question<'_>) -> Finding {
        let setting = setting::describe(self.pdb);
        let attainable = self.status.attainable;
        if attainable > desired_healthy && !self.unreplaced.is_empty() {
            let message = format!(
                "The drain would hang partway. With {setting} this PDB requires {desired_healthy} \
                 of {} ready, but {} will have no ready replacement.",
                pod_count(attainable),
                pod_names(self.unreplaced),
            );
            return Finding::new(ids::RUNS_OUT, Severity::Error, message);
        }
        let demand = format!(
            "With {setting} this PDB requires {} ready and has only {attainable}{}",
            pod_count(desired_healthy),
            self.when
        );
        let message = if question == Question::Drain {
            let pods = pod_names(self.evicted);
            format!("The drain would hang. {demand}, so it never allows the eviction of {pods}.")
        } else {
            format!("A drain would hang. {demand}, so it never allows an eviction.")
        };
        Finding::new(ids::NEVER_ALLOWS, Severity::Error, message)
    }

    /// Returns the error on a PDB that its controller cannot compute. `cause` names the owners of
    /// running pods, so it is of no use for a workload that has none.
    fn cannot_be_computed(&self, cause: &str) -> Finding {
        let spec = &self.pdb.spec;
        let message = if !self.evicted.is_empty() {
            let pods = pod_names(self.evicted);
            format!("The drain would hang. This PDB allows no eviction of {pods}, because {cause}.")
        } else if spec.min_available.or(spec.max_unavailable).is_none() {
            "A drain would hang. This PDB sets neither minAvailable nor maxUnavailable, so it \
             allows no eviction."
                .into()
        } else {
            format!(
                "This PDB allows no eviction. With {} it needs the scale of its pods' owners, and a \
                 DaemonSet or a bare pod has none.",
                setting::describe(self.pdb)
            )
        };
        Finding::new(ids::FAILING, Severity::Error, message)
    }
}
