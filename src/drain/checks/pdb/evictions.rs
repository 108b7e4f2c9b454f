//! Explains what one PDB did to the simulated evictions.

use super::cure::{Covered, TooStrict};
use super::relax::{self, pods, setting};
use super::spent;
use super::{Verdict, names};
use crate::drain::ids::pdb as ids;
use crate::drain::operators;
use crate::drain::pdb::{PdbStatus, Pdbs, StatusError, Terms};
use crate::drain::plan::{PdbOutcome, PdbRelease, Simulation};
use crate::drain::policy::{Health, PdbState, WaitReason};
use crate::drain::snapshot::{Pdb, Pod, Snapshot};
use crate::k8s::FieldPath;
use crate::report::{Finding, FindingId, Fix, Severity};
use crate::words;

pub struct Evictions<'c, 'a> {
    cluster: &'a Snapshot,
    pdbs: &'c Pdbs<'a>,
    pdb: &'a Pdb,
    status: &'c PdbStatus<'a>,
    outcome: &'c PdbOutcome<'a>,
    simulation: &'c Simulation<'a>,
    ready: Vec<&'a Pod>,
    /// Those that the PDB has a say in.
    unready: Vec<&'a Pod>,
}

impl<'c, 'a> Evictions<'c, 'a> {
    pub fn new(
        cluster: &'a Snapshot,
        pdbs: &'c Pdbs<'a>,
        status: &'c PdbStatus<'a>,
        outcome: &'c PdbOutcome<'a>,
        simulation: &'c Simulation<'a>,
    ) -> Self {
        let pdb = outcome.pdb;
        let (ready, mut unready): (Vec<&Pod>, Vec<&Pod>) =
            outcome.pods.iter().partition(|pod| pod.is_ready());
        unready.retain(|_| !pdb.always_allows_unready());
        Self { cluster, pdbs, pdb, status, outcome, simulation, ready, unready }
    }

    pub fn verdicts(&self) -> Vec<Verdict<'a>> {
        let held = [self.ready.as_slice(), &self.unready].concat();
        if held.is_empty() {
            return Vec::new();
        }
        if let Some(hold) = &self.outcome.hold {
            return vec![(self.held(hold, &held), held)];
        }
        let terms = match &self.status.terms {
            Ok(terms) => *terms,
            Err(StatusError::SyncFailed(cause)) => return self.sync_failed(cause, &held),
            Err(StatusError::Unknown(cause)) => {
                let message = format!(
                    "Could not tell whether this PDB lets the drain finish, because {cause}."
                );
                return vec![(self.finding(ids::UNKNOWN, Severity::Unknown, message), held)];
            }
        };
        let on_ready = self.on_ready_pods(terms);
        let is_relaxed = on_ready
            .as_ref()
            .is_some_and(|finding| !finding.fixes.is_empty() || finding.risky_fix.is_some());
        let desired =
            self.outcome.most_desired.filter(|_| is_relaxed).unwrap_or(terms.desired_healthy);
        let on_ready = on_ready.map(|finding| (finding, self.ready.clone()));
        let mut verdicts =
            Vec::from_iter(on_ready.into_iter().chain(self.on_unready_pods(desired)));
        if verdicts.is_empty() && self.pdb.is_stale() {
            let message = "Evictions wait until the disruption controller has caught up: the status of \
                this PDB is older than its spec.";
            verdicts.push((self.finding(ids::STALE, Severity::Warning, message.into()), held));
        }
        verdicts
    }

    fn on_ready_pods(&self, terms: Terms) -> Option<Finding> {
        self.ready.first()?;
        let Some(most_desired) = self.outcome.most_desired else {
            return self.outcome.awaits_unready.then(|| {
                spent::finding(self.cluster, self.status, self.outcome, terms, &self.ready)
            });
        };
        let (setting, desired, attainable) =
            (setting(self.pdb), terms.desired_healthy, self.status.attainable);
        let finding = if attainable > desired && !self.outcome.lost.is_empty() {
            let lost = words::list(self.outcome.lost.iter().map(|(pod, _)| &pod.name));
            let message = format!(
                "The drain would hang partway. With {setting} this PDB requires {desired} of \
                 {} ready, but {lost} will have no ready replacement.",
                pods(attainable),
            );
            self.finding(ids::RUNS_OUT, Severity::Error, message)
        } else {
            let message = format!(
                "The drain would hang. With {setting} this PDB requires {} ready and has \
                 only {attainable}, so it never allows the eviction of {}.",
                pods(desired),
                names(&self.ready),
            );
            self.finding(ids::NEVER_ALLOWS, Severity::Error, message)
        };
        let passing = self.will_finish();
        Some(self.cure(
            finding,
            Some(terms),
            self.outcome.attainable - passing,
            most_desired - passing,
        ))
    }

    fn cure(&self, finding: Finding, terms: Option<Terms>, attainable: i64, keep: i64) -> Finding {
        let covered = Covered::of_pods(self.cluster, self.pdbs, &self.status.pods);
        TooStrict { pdb: self.pdb, terms, attainable, keep, covered: &covered }.cure(finding)
    }

    /// How many of its pods run once. A fix must still allow an eviction when they have finished.
    fn will_finish(&self) -> i64 {
        let active = self.status.pods.iter().filter(|pod| pod.is_active());
        active.filter(|pod| operators::runs_once(pod)).count() as i64
    }

    fn held(&self, hold: &PdbRelease, pods: &[&Pod]) -> Finding {
        let (id, severity, rest) = match hold {
            PdbRelease::Clears(how) => (ids::HANDOVER, Severity::Info, format!("for now: {how}")),
            PdbRelease::Until(condition) => {
                (ids::HANDOVER, Severity::Warning, format!("until {condition}"))
            }
            PdbRelease::Unknown(cause) => {
                let message = format!(
                    "Could not tell whether this PDB will let {} go: {cause}.",
                    names(pods)
                );
                let finding = self.finding(ids::HANDOVER, Severity::Unknown, message);
                return finding.hint("--ready-timeout bounds the wait.");
            }
            PdbRelease::Stays(cause) => (
                ids::NEVER_ALLOWS,
                Severity::Error,
                format!("for good, so the drain would hang: {cause}"),
            ),
            PdbRelease::UntilFinished => (
                ids::SHIELDS_WORK,
                Severity::Warning,
                "until that work has finished. The drain waits".into(),
            ),
        };
        let finding = self.finding(id, severity, format!("This PDB holds {} {rest}.", names(pods)));
        let is_prompt = pods.iter().all(|pod| operators::releases_promptly(pod, self.cluster));
        if severity == Severity::Warning && is_prompt {
            finding.hint("--ready-timeout bounds the wait.")
        } else if severity == Severity::Warning {
            finding.hint("--timeout bounds the wait.")
        } else {
            finding
        }
    }

    /// `desired_healthy` is what the PDB requires once any other fix is applied.
    fn on_unready_pods(&self, desired_healthy: i64) -> Option<Verdict<'a>> {
        let current_healthy = self.status.current_healthy;
        let is_stuck = |pod: &&Pod| {
            let mut stuck = self.simulation.stuck.iter();
            stuck.any(|(other, reason)| other.uid == pod.uid && *reason == WaitReason::Pdb)
        };
        let allows_now =
            PdbState::new(current_healthy, desired_healthy, false).allows(Health::NotReady);
        // One that requires nothing still refuses once the drain has taken its last ready pod.
        let refuses_later = desired_healthy < 1 && self.unready.iter().any(is_stuck);
        if self.unready.is_empty() || (allows_now && !refuses_later) {
            return None;
        }
        let message = format!(
            "The drain would hang. This PDB refuses to evict {}, which {} not ready, until it has {} ready; it {}.",
            names(&self.unready),
            if self.unready.len() == 1 { "is" } else { "are" },
            pods(desired_healthy.max(1)),
            if allows_now {
                "would have none by then".into()
            } else {
                format!("has {current_healthy}")
            },
        );
        let change = relax::change(self.pdb)
            .set(FieldPath::of("spec.unhealthyPodEvictionPolicy"), "AlwaysAllow");
        let finding = self.finding(ids::PINS_UNREADY, Severity::Error, message).hint(
            "With unhealthyPodEvictionPolicy: AlwaysAllow, pods that are not ready may go, and \
             ready ones are protected as before. If the pod is only starting, wait for it instead.",
        );
        Some((finding.fix([Fix::Change(change)]), self.unready.clone()))
    }

    fn sync_failed(&self, cause: &str, held: &[&'a Pod]) -> Vec<Verdict<'a>> {
        let message = format!(
            "The drain would hang. This PDB allows no eviction of {}, because {cause}.",
            names(held)
        );
        // Keep what the author meant to allow, where that is more than the drain needs.
        let (passing, spec) = (self.will_finish(), &self.pdb.spec);
        let attainable = self.outcome.attainable - passing;
        let most_desired = self.outcome.most_desired.map(|most| most - passing);
        let meant = (spec.max_unavailable.map(|most| attainable - most.of(attainable)))
            .or(spec.min_available.map(|least| least.of(attainable)));
        let keep = most_desired.into_iter().chain(meant).fold(attainable, i64::min);
        let finding = self.finding(ids::FAILING, Severity::Error, message);
        let failing = (self.cure(finding, None, attainable, keep), held.to_vec());
        [failing].into_iter().chain(self.on_unready_pods(keep)).collect()
    }

    fn finding(&self, id: &'static FindingId, severity: Severity, message: String) -> Finding {
        Finding::new(id, severity, message).on(self.pdb.object())
    }
}
