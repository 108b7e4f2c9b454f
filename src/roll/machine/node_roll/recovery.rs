//! The stages after a node is back: it is uncordoned, and keeps its slot until the replicas that had
//! no room without it are ready and load balancers use it again.
//!
//! The *driver* does all I/O for the roll's state machine. An *awaited* text says what is being
//! waited for, as the user is shown it.

use super::stage::Recovery;
use super::{NodeRoll, Stage, StepContext};
use crate::drain::ids::REPLACEMENT_NOT_READY;
use crate::k8s::{ObjectRef, duration};
use crate::report::{Finding, Severity};
use crate::roll::cache::Cache;
use crate::roll::events::Event;
use crate::roll::ids;
use crate::roll::machine::health;
use crate::roll::machine::messages::Request;
use crate::roll::record::ReadyPods;

impl NodeRoll {
    /// Works out what the node, which has just come back, must wait for once it is uncordoned.
    pub(super) fn plan_recovery(&self, context: &StepContext<'_>) -> Recovery {
        let StepContext { cache, options, draining_workloads, now, .. } = *context;
        let awaits_this_node = |before: &&ReadyPods| {
            let workload = &before.object;
            // A workload that another drain is moving is short for that reason, unless a pod has no room.
            let is_only_moving =
                draining_workloads.contains(workload) && !cache.has_unscheduled_pod(workload);
            cache.ready_count(workload) < before.ready
                && !is_only_moving
                && !options.drain.policy.allows(REPLACEMENT_NOT_READY, Some(workload))
        };
        Recovery {
            short_workloads: self
                .record
                .workloads
                .iter()
                .filter(awaits_this_node)
                .cloned()
                .collect(),
            rejoined_balancers: self.record.excluded.then_some(now),
        }
    }

    /// The workloads that lack a replica which will come back only with this node.
    pub(crate) fn short_workloads(&self, cache: &Cache) -> Vec<&ObjectRef> {
        let has_unscheduled_replica = |before: &&ReadyPods| {
            cache.ready_count(&before.object) < before.ready
                && cache.has_unscheduled_pod(&before.object)
        };
        let unscheduled = self.record.workloads.iter().filter(has_unscheduled_replica);
        let recovering = match self.next_stage() {
            Stage::Uncordoning(recovery) | Stage::Recovering(recovery) => {
                recovery.short_workloads.as_slice()
            }
            _ => &[],
        };
        unscheduled.chain(recovering).map(|before| &before.object).collect()
    }

    /// Has the driver lift the cordon, unless the cordon is someone else's.
    pub(super) fn uncordon(&mut self, context: &mut StepContext<'_>) {
        if self.record.was_cordoned {
            self.on_uncordoned(false, context);
        } else {
            self.request(Request::Uncordon(self.name.clone()), context);
        }
    }

    /// Goes on to the stage `Recovering`. A node that is not schedulable has someone else's cordon.
    pub(super) fn on_uncordoned(&mut self, is_schedulable: bool, context: &mut StepContext<'_>) {
        let Stage::Uncordoning(recovery) = &mut self.stage else { return };
        let recovery = std::mem::take(recovery);
        if !is_schedulable {
            self.record.was_cordoned = true;
            self.announce(Event::StaysCordoned, context);
        } else if self.record.replaces.is_none() {
            self.announce(Event::Uncordoned, context);
        }
        self.enter(Stage::Recovering(recovery), context);
    }

    /// Goes on to the soak, or finishes the node, once nothing is left to wait for.
    pub(super) fn await_recovery(&mut self, context: &mut StepContext<'_>) {
        let StepContext { cache, options, now, .. } = *context;
        let waited = now - self.stage_began;
        let Stage::Recovering(recovery) = &mut self.stage else { return };
        if self.record.was_cordoned {
            // No replica can come back to a node that stays cordoned.
            recovery.short_workloads.clear();
        } else if cache.is_current() {
            recovery.short_workloads.retain(|before| health::lacks_replicas(before, waited, cache));
        }
        let short_workload = recovery.short_workloads.first().cloned();
        let rejoined_balancers = recovery.rejoined_balancers;

        if let Some(awaited) = self.awaited_for_recovery(short_workload.as_ref(), cache) {
            if waited < options.drain.ready_timeout {
                self.set_awaited(Some(awaited), now);
            } else {
                self.fail_recovery(&awaited, short_workload, context);
            }
        } else if rejoined_balancers.is_some_and(|time| now - time < self.balancer_time()) {
            self.set_awaited(Some("load balancers to use it again".into()), now);
        } else if options.soak.is_zero() {
            self.finish(context);
        } else {
            self.start_soak(context);
        }
    }

    /// What keeps the node's recovery from ending, to read after "waiting for".
    fn awaited_for_recovery(&self, short: Option<&ReadyPods>, cache: &Cache) -> Option<String> {
        if let Some(awaited) = cache.awaited_watch() {
            return Some(awaited);
        }
        let repels_pods =
            self.find_in(cache).is_some_and(|node| node.is_cordoned || node.is_tainted_unavailable);
        if repels_pods && !self.record.was_cordoned {
            return Some("the node to take pods again".into());
        }
        let ReadyPods { object: workload, ready: expected } = short?;
        Some(format!("{workload}, with {} of {expected} pods ready", cache.ready_count(workload)))
    }

    /// Reports the wait that has outlasted `--ready-timeout`, and cordons the node again.
    fn fail_recovery(
        &mut self,
        awaited: &str,
        short_workload: Option<ReadyPods>,
        context: &mut StepContext<'_>,
    ) {
        let limit = duration::format(context.options.drain.ready_timeout);
        let message =
            format!("After {} was uncordoned, waited {limit} in vain for {awaited}.", self.name);
        match short_workload {
            Some(workload) => {
                let finding = Finding::new(REPLACEMENT_NOT_READY, Severity::Error, message);
                context.findings.push(finding.on(workload.object));
            }
            None => self.report_error(ids::NODE_NOT_BACK, message, context),
        }
        self.enter(Stage::Cordoning, context);
    }
}
