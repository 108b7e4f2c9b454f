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

/// One assessment runs at a time.
pub(crate) enum Assessing {
    NotBefore(Instant),
    Running { workloads: BTreeSet<ObjectRef>, since: Instant },
}

impl Machine {
    pub(super) fn start_assessment(&mut self) {
        if !matches!(self.assessing, Assessing::NotBefore(time) if time <= self.now) {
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
        let idle = Assessing::NotBefore(self.now + AFTER_FAILED_ASSESSMENT);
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
        // Assessments take at most a quarter of the time, however large and busy the cluster.
        let pause = (3 * (self.now - since)).clamp(ASSESSMENT_PAUSE, AFTER_FAILED_ASSESSMENT);
        self.assessing = Assessing::NotBefore(self.now + pause);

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
