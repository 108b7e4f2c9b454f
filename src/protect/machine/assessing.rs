//! When the workloads that have changed are assessed, and what becomes of the answers.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::workload::Workload;
use super::{Action, Machine, Phase, Task};
use crate::drain::protection::Assessment;
use crate::k8s::ObjectRef;

/// The shortest pause between two assessments.
const ASSESSMENT_PAUSE: Duration = Duration::from_millis(200);
const AFTER_FAILED_ASSESSMENT: Duration = Duration::from_secs(3);
const LONGEST_DELAY_FOR_SURGE: Duration = Duration::from_secs(1);

/// One assessment runs at a time.
pub(crate) enum Assessing {
    Idle { not_before: Instant, delay: DelayForSurge },
    Running { workloads: BTreeSet<ObjectRef>, since: Instant },
}

/// How a surge puts off the next assessment. A surge and an assessment each read the whole cluster
/// on the one thread, so together they take twice as long.
pub(crate) enum DelayForSurge {
    /// The next surge puts it off by this long.
    Unused(Duration),
    /// A surge has put it off until then. No further one does, so many surges cannot hold it off.
    Until(Instant),
}

impl Assessing {
    pub(super) fn not_before(time: Instant) -> Self {
        Self::Idle { not_before: time, delay: DelayForSurge::Unused(Duration::ZERO) }
    }

    /// The state after an assessment that took this long. Assessments take at most a quarter of the
    /// time, however large and busy the cluster. A surge starts within twice an assessment's time.
    fn after(duration: Duration, now: Instant) -> Self {
        Self::Idle {
            not_before: now + (3 * duration).clamp(ASSESSMENT_PAUSE, AFTER_FAILED_ASSESSMENT),
            delay: DelayForSurge::Unused((2 * duration).min(LONGEST_DELAY_FOR_SURGE)),
        }
    }

    /// Lets a surge that is asked for now start before the next assessment.
    pub(super) fn delay_for_surge(&mut self, now: Instant) {
        if let Self::Idle { delay, .. } = self
            && let DelayForSurge::Unused(duration) = *delay
        {
            *delay = DelayForSurge::Until(now + duration);
        }
    }

    /// `due` are the workloads to assess. No surge delays the assessment of one that has no PDB,
    /// since its pods can be evicted until it gets one.
    fn may_start<'w>(&self, mut due: impl Iterator<Item = &'w Workload>, now: Instant) -> bool {
        match self {
            Self::Running { .. } => false,
            Self::Idle { not_before, .. } if now < *not_before => false,
            Self::Idle { delay: DelayForSurge::Until(end), .. } if now < *end => {
                due.any(Workload::lacks_pdb)
            }
            Self::Idle { .. } => true,
        }
    }
}

impl Machine {
    pub(super) fn start_assessment(&mut self) {
        let is_due = |workload: &&Workload| workload.assess_at.is_some_and(|time| time <= self.now);
        if !self.assessing.may_start(self.workloads.values().filter(is_due), self.now) {
            return;
        }
        let mut workloads = BTreeSet::new();
        let mut nodes = BTreeSet::new();
        for (key, workload) in &mut self.workloads {
            if workload.assess_at.take_if(|time| *time <= self.now).is_some() {
                workloads.insert(key.clone());
                nodes.extend(workload.counts.watched_nodes.iter().cloned());
            }
        }
        if !nodes.is_empty() {
            self.assessing = Assessing::Running { workloads, since: self.now };
            self.actions.push(Action::Run(Task::Assess(nodes.into_iter().collect())));
        } else if self.phase == Phase::Assessing {
            self.enter(Phase::Placing);
        }
    }

    pub(super) fn on_assessments(&mut self, result: Result<Vec<Assessment>, String>) {
        let idle = Assessing::not_before(self.now + AFTER_FAILED_ASSESSMENT);
        let Assessing::Running { workloads: asked, since } =
            std::mem::replace(&mut self.assessing, idle)
        else {
            return;
        };
        self.request_error = result.as_ref().err().cloned();
        let Ok(assessments) = result else {
            for key in &asked {
                if let Some(workload) = self.workloads.get_mut(key) {
                    workload.assess_at = Some(self.now);
                }
            }
            return;
        };
        self.assessing = Assessing::after(self.now - since, self.now);

        // Any other workload on those nodes has been seen on only some of its own.
        for assessment in assessments.into_iter().filter(|new| asked.contains(&new.key)) {
            let namespace = assessment.key.namespace.clone().unwrap_or_default();
            let Some(workload) = self.workloads.get_mut(&assessment.key) else { continue };
            workload.assess(assessment, self.now);
            if self.phase == Phase::Assessing {
                let inherited = self.store.pdb(&namespace, &workload.pdb_name);
                if let Some(min_ready) = inherited.and_then(|pdb| pdb.min_available) {
                    workload.resume_pacing(min_ready, self.now);
                }
                workload.take_coverage_as_told();
            }
        }
        if self.phase == Phase::Assessing {
            self.enter(Phase::Placing);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A workload that has just arrived, with a PDB of its own or with none.
    fn workload(own_pdb: Option<&str>) -> Workload {
        let mut workload = Workload::new(&ObjectRef::new("Deployment", "shop", "web"));
        workload.counts.watched_nodes.insert("a".into());
        workload.counts.own_pdb = own_pdb.map(Into::into);
        workload
    }

    #[test]
    fn only_the_first_surge_delays_an_assessment_and_by_a_second_at_most() {
        let millis = Duration::from_millis;
        let due = [workload(Some("web"))];
        for (duration, delay) in [(10, 20), (400, 800), (30_000, 1000)] {
            let start = Instant::now();
            let mut assessing = Assessing::after(millis(duration), start);
            let cordon = start + Duration::from_secs(60);
            assert!(assessing.may_start(due.iter(), cordon));

            assessing.delay_for_surge(cordon);
            assessing.delay_for_surge(cordon + millis(delay - 1));
            assert!(!assessing.may_start(due.iter(), cordon + millis(delay - 1)), "{duration} ms");
            assert!(assessing.may_start(due.iter(), cordon + millis(delay)), "{duration} ms");
        }
    }

    #[test]
    fn no_surge_delays_the_assessment_of_a_workload_that_has_no_pdb() {
        let start = Instant::now();
        let mut assessing = Assessing::after(Duration::from_millis(400), start);
        let cordon = start + Duration::from_secs(60);
        assessing.delay_for_surge(cordon);
        assert!(assessing.may_start([workload(Some("web")), workload(None)].iter(), cordon));
    }
}
