//! Explains what one PodDisruptionBudget (PDB) did to the simulated evictions.
//!
//! A PDB's attainable pods are those that are ready once all have started. A pod is stuck if the
//! simulated drain would make it wait for ever.

use std::rc::Rc;

use super::cure::SelectedWorkload;
use super::too_strict::PdbDemand;
use super::{FindingOnEvictions, pod_count, pod_names, setting, spent};
use crate::drain::checks::CheckContext;
use crate::drain::ids::pdb as ids;
use crate::drain::operators;
use crate::drain::pdb::{PdbStatus, StatusError};
use crate::drain::plan::{PdbOutcome, PdbRelease};
use crate::drain::policy::{Health, PdbState, WaitReason};
use crate::drain::snapshot::Pod;
use crate::k8s::FieldPath;
use crate::report::{Finding, FindingId, Fix, Severity};

/// The evictions that need the consent of one PDB.
pub(crate) struct Evictions<'r, 'a> {
    context: &'r CheckContext<'r, 'a>,
    outcome: &'r PdbOutcome<'a>,
    status: Rc<PdbStatus<'a>>,
    /// The leaving pods that are ready.
    ready: Vec<&'a Pod>,
    /// The leaving pods that are not ready, unless the PDB always lets such pods go.
    unready: Vec<&'a Pod>,
}

impl<'r, 'a> Evictions<'r, 'a> {
    pub(crate) fn new(context: &'r CheckContext<'r, 'a>, outcome: &'r PdbOutcome<'a>) -> Self {
        let (ready, mut unready): (Vec<&Pod>, Vec<&Pod>) =
            outcome.pods.iter().partition(|pod| pod.is_ready());
        if outcome.pdb.always_allows_unready() {
            unready.clear();
        }
        let status = context.planner.pdbs.status(outcome.pdb);
        Self { context, outcome, status, ready, unready }
    }

    /// At most one finding on the ready pods, and one on the unready pods.
    pub(super) fn findings(&self) -> Vec<FindingOnEvictions<'a>> {
        let pods = [self.ready.as_slice(), &self.unready].concat();
        if pods.is_empty() {
            return Vec::new();
        }
        let finding = if let Some(release) = &self.outcome.release {
            self.until_released(release, &pods)
        } else {
            match &self.status.terms {
                Ok(terms) => return self.under_terms(terms.desired_healthy, pods),
                Err(StatusError::SyncFailed(_)) => return self.without_terms(pods),
                Err(StatusError::Unknown(cause)) => {
                    let message = format!(
                        "Could not tell whether this PDB lets the drain finish, because {cause}."
                    );
                    self.finding(ids::UNKNOWN, Severity::Unknown, message)
                }
            }
        };
        if finding.severity == Severity::Info && !self.context.question.wants_notes() {
            return Vec::new();
        }
        vec![FindingOnEvictions { finding, pods }]
    }

    /// Returns the findings on a PDB that requires `desired_healthy` ready pods. `pods` are its
    /// leaving pods, ready or not.
    fn under_terms(&self, desired_healthy: i64, pods: Vec<&'a Pod>) -> Vec<FindingOnEvictions<'a>> {
        let mut findings = Vec::new();
        if let Some(finding) = self.on_ready_pods(desired_healthy) {
            findings.push(FindingOnEvictions { finding, pods: self.ready.clone() });
        }
        // The unready pods are judged by what the PDB requires once its fix is applied.
        findings
            .extend(self.on_unready_pods(self.outcome.most_required.unwrap_or(desired_healthy)));
        if findings.is_empty() && self.outcome.pdb.is_stale() {
            let message = "Evictions wait until the disruption controller has caught up: the status \
                of this PDB is older than its spec.";
            let finding = self.finding(ids::STALE, Severity::Warning, message.into());
            findings.push(FindingOnEvictions { finding, pods });
        }
        findings
    }

    /// Returns the findings on a PDB that its controller cannot compute. `pods` are its leaving
    /// pods, ready or not.
    fn without_terms(&self, pods: Vec<&'a Pod>) -> Vec<FindingOnEvictions<'a>> {
        let workloads = self.selected_workloads();
        let demand = self.demand(&pods, &workloads);
        let on_unready = self.on_unready_pods(demand.required_as_number());
        let failing = demand.too_strict(self.context.question);
        let failing = failing.map(|finding| FindingOnEvictions { finding, pods });
        failing.into_iter().chain(on_unready).collect()
    }

    fn on_ready_pods(&self, desired_healthy: i64) -> Option<Finding> {
        let has_trouble = self.outcome.most_required.is_some() || self.outcome.awaits_unready;
        if self.ready.is_empty() || !has_trouble || self.is_rescaled() {
            return None;
        }
        if self.outcome.most_required.is_none() {
            return Some(spent::finding(self.outcome, &self.status, desired_healthy, &self.ready));
        }
        let workloads = self.selected_workloads();
        let unreplaced: Vec<&Pod> = self.outcome.lost.iter().map(|(pod, _)| *pod).collect();
        let demand = PdbDemand { unreplaced: &unreplaced, ..self.demand(&self.ready, &workloads) };
        demand.too_strict(self.context.question)
    }

    /// Whether the manifests under audit give the PDB more pods, so that today's number is moot.
    fn is_rescaled(&self) -> bool {
        let Some(declared) = self.context.declared else { return false };
        declared.rescaled_pdbs.contains(&self.outcome.pdb.object())
    }

    fn selected_workloads(&self) -> Vec<SelectedWorkload> {
        let CheckContext { cluster, planner, .. } = *self.context;
        SelectedWorkload::all_of_pods(cluster, &planner.pdbs, &self.status.pods)
    }

    /// The counts for the rule on PDBs that are too strict.
    fn demand<'d>(
        &'d self,
        evicted: &'d [&'d Pod],
        workloads: &'d [SelectedWorkload],
    ) -> PdbDemand<'d> {
        // A fix must still allow an eviction when the pods that run once have finished.
        let finishing =
            self.status.pods.iter().filter(|pod| pod.is_active() && operators::runs_once(pod));
        let finishing = finishing.count() as i64;
        PdbDemand {
            pdb: self.outcome.pdb,
            status: &self.status,
            lasting: self.outcome.attainable - finishing,
            most_required: self.outcome.most_required.map(|most| most - finishing),
            evicted,
            unreplaced: &[],
            when: "",
            workloads,
        }
    }

    /// Returns the finding on a PDB that refuses the evictions until an operator changes it, or
    /// until its pods finish.
    fn until_released(&self, release: &PdbRelease, pods: &[&Pod]) -> Finding {
        let names = pod_names(pods);
        let holds = |id, severity, how_long: &str| {
            self.finding(id, severity, format!("This PDB holds {names} {how_long}."))
        };
        let is_prompt =
            pods.iter().all(|pod| operators::releases_promptly(pod, self.context.cluster));
        let bound = if is_prompt {
            "--ready-timeout bounds the wait."
        } else {
            "--timeout bounds the wait."
        };
        match release {
            PdbRelease::Clears(how) => {
                holds(ids::HANDOVER, Severity::Info, &format!("for now: {how}"))
            }
            PdbRelease::Until(condition) => {
                holds(ids::HANDOVER, Severity::Warning, &format!("until {condition}")).hint(bound)
            }
            PdbRelease::UntilFinished => {
                let how_long = "until that work has finished. The drain waits";
                holds(ids::SHIELDS_WORK, Severity::Warning, how_long).hint(bound)
            }
            PdbRelease::Stays(cause) => {
                let how_long = format!("for good, so the drain would hang: {cause}");
                holds(ids::NEVER_ALLOWS, Severity::Error, &how_long)
            }
            PdbRelease::Unknown(cause) => {
                let message =
                    format!("Could not tell whether this PDB will let {names} go: {cause}.");
                self.finding(ids::HANDOVER, Severity::Unknown, message)
                    .hint("--ready-timeout bounds the wait.")
            }
        }
    }

    /// By default a PDB lets an unready pod go only while it has the `desired_healthy` ready pods
    /// that it requires, and at least one.
    fn on_unready_pods(&self, desired_healthy: i64) -> Option<FindingOnEvictions<'a>> {
        if self.unready.is_empty() {
            return None;
        }
        let current_healthy = self.status.current_healthy;
        let allows_now =
            PdbState::new(current_healthy, desired_healthy, false).allows(Health::NotReady);
        // A PDB that requires nothing still refuses once the drain has taken its last ready pod.
        let mut stuck = self.context.plan.simulation.stuck_on(WaitReason::Pdb);
        let refuses_later = desired_healthy < 1
            && stuck.any(|stuck| self.unready.iter().any(|pod| pod.uid == stuck.uid));
        if allows_now && !refuses_later {
            return None;
        }
        let has = if allows_now {
            "would have none by then".into()
        } else {
            format!("has {current_healthy}")
        };
        let message = format!(
            "The drain would hang. This PDB refuses to evict {}, which {} not ready, until it has \
             {} ready; it {has}.",
            pod_names(&self.unready),
            if self.unready.len() == 1 { "is" } else { "are" },
            pod_count(desired_healthy.max(1)),
        );
        let hint = "With unhealthyPodEvictionPolicy: AlwaysAllow, pods that are not ready may go, \
            and ready ones are protected as before. If the pod is only starting, wait for it instead.";
        let policy = FieldPath::of("spec.unhealthyPodEvictionPolicy");
        let fix = Fix::Change(setting::change_to(self.outcome.pdb).set(policy, "AlwaysAllow"));
        let finding =
            self.finding(ids::PINS_UNREADY, Severity::Error, message).hint(hint).fix([fix]);
        Some(FindingOnEvictions { finding, pods: self.unready.clone() })
    }

    fn finding(&self, id: &'static FindingId, severity: Severity, message: String) -> Finding {
        Finding::new(id, severity, message).on(self.outcome.pdb.object())
    }
}
