//! When the workloads that have changed are assessed, and what becomes of the answers.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::{Action, Machine, Phase, Task};
use crate::drain::protection::Assessment;
use crate::k8s::ObjectRef;

/// The shortest pause between two assessments.
const ASSESSMENT_PAUSE: Duration = Duration::from_millis(200);
const AFTER_FAILED_ASSESSMENT: Duration = Duration::from_secs(3);
/// A workload that has just arrived gets its PDB later by the delay, so the delay is kept short.
const LONGEST_DELAY_FOR_SURGE: Duration = Duration::from_secs(1);

/// One assessment runs at a time. `delay_for_surge` is how long a surge may put off the next.
pub(crate) enum Assessing {
    Idle { not_before: Instant, delay_for_surge: Duration },
    Running { workloads: BTreeSet<ObjectRef>, since: Instant },
}

impl Assessing {
    pub(super) fn not_before(time: Instant) -> Self {
        Self::Idle { not_before: time, delay_for_surge: Duration::ZERO }
    }

    /// The state after an assessment that took this long. Assessments take at most a quarter of the
    /// time, however large and busy the cluster. A surge starts within twice an assessment's time.
    fn after(duration: Duration, now: Instant) -> Self {
        Self::Idle {
            not_before: now + (3 * duration).clamp(ASSESSMENT_PAUSE, AFTER_FAILED_ASSESSMENT),
            delay_for_surge: (2 * duration).min(LONGEST_DELAY_FOR_SURGE),
        }
    }

    /// Lets a surge that is asked for now start before the next assessment. A surge and an assessment
    /// each read the whole cluster on the one thread, so together they take twice as long. Only the
    /// first surge since the last assessment delays the next, so many surges cannot hold it off.
    pub(super) fn delay_for_surge(&mut self, now: Instant) {
        if let Self::Idle { not_before, delay_for_surge } = self {
            *not_before = (*not_before).max(now + std::mem::take(delay_for_surge));
        }
    }

    fn may_start(&self, now: Instant) -> bool {
        matches!(self, Self::Idle { not_before, .. } if *not_before <= now)
    }
}

impl Machine {
    pub(super) fn start_assessment(&mut self) {
        if !self.assessing.may_start(self.now) {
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

    #[test]
    fn only_the_first_surge_delays_an_assessment_and_by_a_second_at_most() {
        let millis = Duration::from_millis;
        for (duration, delay) in [(10, 20), (400, 800), (30_000, 1000)] {
            let start = Instant::now();
            let mut assessing = Assessing::after(millis(duration), start);
            let cordon = start + Duration::from_secs(60);
            assert!(assessing.may_start(cordon));

            assessing.delay_for_surge(cordon);
            assessing.delay_for_surge(cordon + millis(delay - 1));
            assert!(!assessing.may_start(cordon + millis(delay - 1)), "{duration} ms");
            assert!(assessing.may_start(cordon + millis(delay)), "{duration} ms");
        }
    }
}
