//! The last stage of a node's turn with `--soak`. The node is in service again, and is cordoned again
//! if it stops being Ready, if a pod anywhere fails, or if a workload stays short of ready pods.
//!
//! A node's *turn* lasts from its drain until it is back in service. A *record* is the annotation
//! in which a roll keeps a node's progress on the Node. An *awaited* text says what is being waited
//! for, as the user is shown it.

use super::returning::timeout_message;
use super::{NodeRoll, Stage, StepContext};
use crate::k8s::ObjectRef;
use crate::report::{Finding, Severity};
use crate::roll::ids;
use crate::roll::machine::health;
use crate::roll::objects::{Pod, PodState};

impl NodeRoll {
    /// Enters the stage, and notes how many ready pods each workload has now.
    pub(super) fn start_soak(&mut self, context: &mut StepContext<'_>) {
        // The pods that were failing are listed before the drain, but only by a run with --soak.
        // If an earlier run without that flag began the turn, they are listed now.
        health::record_failing_pods(&mut self.record, &self.name, context.cache);
        let ready_at_start = context.cache.ready_counts().clone();
        self.enter(Stage::Soaking { watched_since: context.now, ready_at_start }, context);
    }

    /// Fails the node if it or a pod has turned unhealthy. Otherwise finishes the node once the time
    /// of `--soak` has passed.
    pub(super) fn soak(&mut self, context: &mut StepContext<'_>) {
        let StepContext { cache, options, now, .. } = *context;
        let Stage::Soaking { watched_since, .. } = self.stage else { return };
        if let Some(awaited) = cache.awaited_watch() {
            return self.restart_soak_after_outage(awaited, context);
        }
        self.set_awaited(None, now);
        if !self.find_in(cache).is_some_and(|node| node.is_ready) {
            let message = "It stopped being Ready during its soak.";
            self.report_error(ids::SOAK_FAILED, message.into(), context);
            return self.enter(Stage::Cordoning, context);
        }

        let unready: Vec<&Pod> = health::newly_unready_pods(&self.record, &self.name, cache)
            .filter(|pod| !options.drain.policy.allows(ids::SOAK_FAILED, Some(&pod.workload)))
            .collect();
        for pod in &unready {
            if let PodState::Failing(reason) = pod.state {
                return self.fail_soak(pod, reason, context);
            }
        }

        // A starting pod that leaves its workload short may be part of a rollout. It prolongs the soak
        // to twice its length at most.
        let starting = unready.into_iter().find(|pod| {
            cache.ready_count(&pod.workload) < self.ready_at_start_of_soak(&pod.workload)
                && !context.draining_workloads.contains(&pod.workload)
        });
        let soaked = now - watched_since;
        match starting {
            Some(pod) if soaked >= options.soak.saturating_mul(2) => {
                self.fail_soak(pod, "not becoming Ready", context);
            }
            None if soaked >= options.soak => self.finish(context),
            _ => {}
        }
    }

    /// While a watch is failing, a pod could fail unseen, so the soak starts anew afterwards. An outage
    /// that lasts for `--wait-timeout` fails the node.
    fn restart_soak_after_outage(&mut self, awaited: String, context: &mut StepContext<'_>) {
        if let Stage::Soaking { watched_since, .. } = &mut self.stage {
            *watched_since = context.now;
        }
        self.set_awaited(Some(awaited), context.now);
        if let Some(outage) = &self.current_wait
            && context.now - outage.since >= context.options.wait_timeout
        {
            let message = timeout_message(&outage.awaited, context);
            self.fail(ids::NODE_NOT_BACK, message, context);
        }
    }

    /// How many ready pods the workload had when the soak began.
    fn ready_at_start_of_soak(&self, workload: &ObjectRef) -> usize {
        let Stage::Soaking { ready_at_start, .. } = &self.stage else { return 0 };
        ready_at_start.get(workload).copied().unwrap_or_default()
    }

    /// Reports the pod, whose `condition` reads after "was", and cordons the node again. The pod's
    /// workload goes into the record, so that the next run waits for it to recover.
    fn fail_soak(&mut self, pod: &Pod, condition: &str, context: &mut StepContext<'_>) {
        let message =
            format!("During the soak of {}, pod {} was {condition}.", self.name, pod.name);
        let finding = Finding::new(ids::SOAK_FAILED, Severity::Error, message);
        context.findings.push(finding.on(pod.workload.clone()));
        let mut record = self.record.clone();
        if pod.is_replica() {
            let ready = self.ready_at_start_of_soak(&pod.workload);
            health::expect_at_least(&mut record.workloads, &pod.workload, ready);
        }
        self.write_record(record, Stage::Cordoning, context);
    }
}
