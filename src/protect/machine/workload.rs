//! One workload through a run: which assessment holds for it, and which replacement it awaits.

use std::mem::discriminant;
use std::time::Duration;

use tokio::time::Instant;

use super::messages::WorkloadOutcome;
use super::outages::{CONFIRMATION, Dip, Outages};
use super::pod_counts::PodCounts;
use crate::drain;
use crate::drain::protection::{Assessment, PdbSlot, Protection};
use crate::k8s::{ObjectRef, Selector, Str, duration};
use crate::protect::events::{Coverage, Event};
use crate::protect::{ids, writes};
use crate::report::{Finding, Severity};
use crate::words;

/// How often a workload with a starting pod is assessed, as that pod counts only for some minutes.
const WHILE_STARTING: Duration = Duration::from_secs(30);

/// A workload that has had a replica on a watched node.
pub(crate) struct Workload {
    /// The name that its temporary PDB has, or would have.
    pub pdb_name: Str,
    pub counts: PodCounts,
    /// The assessment in force, which need not be the latest.
    pub assessment: Option<Assessment>,
    /// When it is next to be assessed.
    pub assess_at: Option<Instant>,
    /// Since when the assessments have said that it can no longer be kept up.
    unprotectable_since: Option<Instant>,
    /// The last that the user was told of it, and since when something else has been true.
    told: Option<Coverage>,
    untold_since: Option<Instant>,
    /// The most ready pods that it has had, up to the number that it wants.
    peak: usize,
    /// Since when it has had fewer, with no further pod becoming ready.
    short_since: Option<Instant>,
    /// A drain has taken a pod of it that is not yet replaced.
    has_lost_pod_to_drain: bool,
    /// How many of its pods had failed to start before any replacement was awaited.
    earlier_failures: usize,
    /// The error on a replacement that did not become ready. It is dropped once one does.
    failure: Option<Finding>,
    outages: Outages,
    /// The assessment under which it lost its last ready pod while nothing protected it.
    unprotected_loss: Option<Assessment>,
}

/// What a workload's temporary PDB must say.
pub(crate) struct WantedPdb<'w> {
    pub selector: &'w Selector,
    pub min_available: usize,
}

impl Workload {
    pub(crate) fn new(key: &ObjectRef) -> Self {
        Self {
            pdb_name: writes::pdb_name(key),
            counts: PodCounts::default(),
            assessment: None,
            assess_at: None,
            unprotectable_since: None,
            told: None,
            untold_since: None,
            peak: 0,
            short_since: None,
            has_lost_pod_to_drain: false,
            earlier_failures: 0,
            failure: None,
            outages: Outages::default(),
            unprotected_loss: None,
        }
    }

    /// How many ready pods it is promised now.
    pub(crate) fn min_ready(&self) -> usize {
        match &self.assessment {
            Some(assessment) if !self.counts.watched_nodes.is_empty() => {
                assessment.protection.min_ready()
            }
            _ => 0,
        }
    }

    /// `None` as soon as it has a PDB of its own, without waiting for an assessment.
    pub(crate) fn wanted_pdb(&self) -> Option<WantedPdb<'_>> {
        let PdbSlot::Free(selector) = &self.assessment.as_ref()?.pdb else { return None };
        let min_available = self.min_ready();
        if min_available == 0 || self.counts.own_pdb.is_some() {
            return None;
        }
        Some(WantedPdb { selector, min_available })
    }

    /// Whether it has a replica on a watched node, has no PDB of its own, and is to get no temporary
    /// one so far. Its next assessment may give it one, even if the last found that none would help.
    pub(crate) fn lacks_pdb(&self) -> bool {
        !self.counts.watched_nodes.is_empty()
            && self.counts.own_pdb.is_none()
            && self.wanted_pdb().is_none()
    }

    /// Whether its pods on draining nodes are to be surged. A PDB that its owner has just added may
    /// mean that they want to be asked, so that must be assessed first.
    pub(crate) fn needs_surge(&self) -> bool {
        self.assessment.as_ref().is_some_and(|assessment| {
            let has_own_pdb = matches!(assessment.pdb, PdbSlot::Taken(_));
            assessment.protection == Protection::Surged
                && has_own_pdb == self.counts.own_pdb.is_some()
        })
    }

    /// Whether a drain has left it short of ready pods.
    pub(crate) fn is_recovering(&self) -> bool {
        self.has_lost_pod_to_drain
    }

    /// Whether a replacement that it waits for has no node, or has failed.
    pub(crate) fn is_stuck(&self) -> bool {
        self.failure.is_some() || self.counts.unscheduled > 0 || !self.counts.failures.is_empty()
    }

    /// Whether it has a protected pod on a draining node, which goes once a replacement is ready.
    pub(crate) fn is_moving(&self) -> bool {
        self.min_ready() > 0
            && !self.counts.pods_to_move.is_empty()
            && (self.needs_surge() || self.is_recovering())
    }

    /// Whether its temporary PDB must wait for Karpenter's taint. Karpenter does not begin to replace a
    /// drifted node while a PDB there allows no eviction.
    pub(crate) fn awaits_taint(&self) -> bool {
        self.needs_surge() && self.counts.is_on_drifted_node && self.counts.pods_to_move.is_empty()
    }

    fn is_unprotected(&self) -> bool {
        let protection = self.assessment.as_ref().map(|assessment| &assessment.protection);
        matches!(protection, Some(Protection::Impossible(_)))
    }

    fn awaits_replacement(&self) -> bool {
        self.has_lost_pod_to_drain || !self.counts.surging_nodes.is_empty()
    }

    /// Takes in how its pods stand after a change.
    pub(crate) fn observe(&mut self, counts: PodCounts, now: Instant) {
        let promised = self.min_ready();
        if !self.awaits_replacement() {
            self.earlier_failures = self.counts.failures.len();
        }
        let before = std::mem::replace(&mut self.counts, counts);
        let ready = self.counts.ready;
        let desired = self.counts.desired.unwrap_or(usize::MAX);

        if ready > before.ready {
            self.outages.note_rise(ready);
            self.failure = None;
            self.short_since = None;
        }
        if ready < before.ready {
            self.outages.note_dip(Dip { ready, promised, since: now });
            if ready == 0 && self.is_unprotected() {
                self.unprotected_loss = self.assessment.clone();
            }
        }
        self.outages.note_desired(desired);
        // The deletion of a namespace takes its pods first, and their workloads only when those are gone.
        if desired == 0 && before.ready == 0 && before.desired != Some(0) {
            self.outages.excuse();
            self.failure = None;
        }

        self.peak = self.peak.max(ready).min(desired);
        if ready < self.peak {
            self.short_since.get_or_insert(now);
            let has_left_draining_node = ready < before.ready
                && self.counts.count_pods_to_move() < before.count_pods_to_move();
            self.has_lost_pod_to_drain |= has_left_draining_node || self.counts.has_drained_pod;
        } else {
            self.short_since = None;
            self.has_lost_pod_to_drain = false;
        }
        self.assess_at = Some(now);
    }

    /// Takes in a new assessment. While a workload's pods are being replaced, a plan sees fewer or
    /// more replicas than it has, so the protection that it had before then stays.
    pub(crate) fn assess(&mut self, new: Assessment, now: Instant) {
        if new.has_starting_pod {
            self.assess_at.get_or_insert(now + WHILE_STARTING);
        }
        // A workload that has just gone down has nothing left to protect, but why it did stays true.
        if new.ready == 0 && self.is_unprotected() {
            return;
        }
        let unprotectable_since = self.unprotectable_since.take();
        if let Some(current) = &mut self.assessment
            && current.protection.min_ready() > 0
            && discriminant(&current.pdb) == discriminant(&new.pdb)
        {
            current.pdb = new.pdb.clone();
            let is_steady = (self.peak.min(new.desired)..=new.desired).contains(&new.ready);
            if new.is_surging || !is_steady {
                return;
            }
            let since = unprotectable_since.unwrap_or(now);
            if new.protection.min_ready() == 0 && now < since + CONFIRMATION {
                self.unprotectable_since = Some(since);
                self.assess_at = Some(since + CONFIRMATION);
                return;
            }
        }
        self.assessment = Some(new);
    }

    /// Keeps the pace of a killed run's PDB for a workload that this run first sees while it is short
    /// of a pod, and would take for one that has too few to spare any.
    pub(crate) fn resume_pacing(&mut self, min_ready: usize, now: Instant) {
        let Some(assessment) = &mut self.assessment else { return };
        let is_short = assessment.ready <= min_ready && min_ready < assessment.desired;
        if is_short && matches!(assessment.protection, Protection::Impossible(_)) {
            assessment.protection = Protection::Paced { min_ready };
            self.peak = min_ready + 1;
            self.short_since = Some(now);
            self.has_lost_pod_to_drain = self.counts.has_drained_pod;
        }
    }

    /// Notes an error on its replacement, and returns it unless one has been told. The first is kept,
    /// since a resumed surge counts only its own part of the wait.
    pub(crate) fn note_failure(&mut self, finding: Finding) -> Option<Event> {
        if self.failure.is_some() {
            return None;
        }
        self.failure = Some(finding.clone());
        Some(Event::Problem(Box::new(finding)))
    }

    /// Acts on what has lasted long enough, and returns what to tell.
    pub(crate) fn pass_time(&mut self, ready_timeout: Duration, now: Instant) -> Vec<Event> {
        let mut events = Vec::new();
        if self.outages.is_confirmation_due(now) {
            events.extend(self.confirm_dip());
        }
        let is_overdue = self.short_since.is_some_and(|since| now - since >= ready_timeout);
        if is_overdue && !self.has_lost_pod_to_drain {
            // No drain took the missing pods, so they must not hold one up.
            self.peak = self.counts.ready;
            self.short_since = None;
            self.assess_at = Some(now);
        }
        if self.failure.is_none() && self.min_ready() > 0 && self.awaits_replacement() {
            let cause = match self.counts.failures.get(self.earlier_failures) {
                Some(reason) => Some(format!("Its replacement is in {reason}.")),
                None if is_overdue => Some(format!(
                    "After {} it still waits for {}.",
                    duration::format(ready_timeout),
                    self.counts.awaited_replacement()
                )),
                None => None,
            };
            events.extend(cause.and_then(|cause| self.note_failed_replacement(&cause)));
        }
        events.extend(self.tell_coverage(now));
        events
    }

    fn note_failed_replacement(&mut self, cause: &str) -> Option<Event> {
        let object = self.assessment.as_ref()?.object.clone();
        let message = format!("{cause} Its last ready pod stays protected, so the drain waits.");
        let finding = Finding::new(drain::ids::REPLACEMENT_NOT_READY, Severity::Error, message);
        self.note_failure(finding.on(object).hint("Repair the replacement."))
    }

    /// Counts the last fall in its ready pods. Returns the error if that is its first outage.
    pub(crate) fn confirm_dip(&mut self) -> Option<Event> {
        if !self.outages.confirm() {
            return None;
        }
        Some(Event::Problem(Box::new(self.outage()?)))
    }

    fn outage(&self) -> Option<Finding> {
        self.outages.finding(&self.assessment.as_ref()?.object)
    }

    fn coverage(&self) -> Option<Coverage> {
        let assessment = self.assessment.as_ref()?;
        Some(match (&assessment.protection, &assessment.pdb) {
            (Protection::Needless, _) => return None,
            (Protection::Impossible(reason), _) => Coverage::Unprotected(reason.clone()),
            (Protection::Blocked, PdbSlot::Taken(name)) => Coverage::BlockingPdb(name.clone()),
            (_, PdbSlot::Taken(name)) => Coverage::OwnPdb(name.clone()),
            (_, _) => Coverage::TemporaryPdb,
        })
    }

    /// For a workload that the check has just reported on.
    pub(crate) fn take_coverage_as_told(&mut self) {
        self.told = self.coverage();
    }

    fn tell_coverage(&mut self, now: Instant) -> Option<Event> {
        let coverage = self.coverage();
        if coverage.is_none() || coverage == self.told {
            self.untold_since = None;
            return None;
        }
        if now - *self.untold_since.get_or_insert(now) < CONFIRMATION {
            return None;
        }
        self.told = coverage.clone();
        let workload = self.assessment.as_ref()?.object.clone();
        Some(Event::CoverageChanged { workload, coverage: coverage? })
    }

    /// What went wrong with it and has not been made good.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let mut findings: Vec<Finding> =
            self.outage().into_iter().chain(self.failure.clone()).collect();
        if let Some(assessment) = &self.assessment
            && self.is_recovering()
            && self.failure.is_none()
        {
            let message = format!(
                "It has {} of {} ready, and waits for {}.",
                self.counts.ready,
                words::count(self.peak, "pod"),
                self.counts.awaited_replacement()
            );
            let finding = Finding::new(ids::WORKLOAD_NOT_WHOLE, Severity::Warning, message);
            findings.push(finding.on(assessment.object.clone()));
        }
        findings
    }

    pub(crate) fn outcome(&self) -> Option<WorkloadOutcome> {
        let ready = self.counts.ready;
        let went_down = self.outage().is_some();
        // It may be protected again by now, but the report must say why it lost its last pod.
        let assessment = match &self.unprotected_loss {
            Some(assessment) if !went_down => assessment,
            _ => self.assessment.as_ref()?,
        };
        Some(WorkloadOutcome {
            assessment: assessment.clone(),
            ready,
            fewest_ready: self.outages.fewest_ready().min(ready),
            went_down,
        })
    }
}
