//! One node's way through a roll: the stages that the cluster or the clock ends.

use std::time::Duration;

use super::health;
use super::member::{CONNECTION_LOST, Context, Doubt, Member, Stage};
use super::messages::{CommandResult, Output, Request};
use crate::drain::ids::REPLACEMENT_NOT_READY;
use crate::k8s::{ObjectRef, duration};
use crate::report::{Finding, Severity};
use crate::roll::ids;
use crate::roll::objects::{Node, PodState};
use crate::roll::options::Wait;
use crate::roll::record::{Phase, ReadyPods, RollRecord};

/// After Ctrl-C, a node that is all but done gets this long.
const LAST_WAIT: Duration = Duration::from_secs(1);

impl Member {
    pub fn observe(&mut self, context: &mut Context<'_>) {
        if matches!(self.stage, Stage::Running | Stage::Returning) {
            self.note_last_start(context.cache);
            if self.observed(context.cache).is_some_and(|node| node.has_rebooted(&self.record)) {
                self.withdrawal = None;
            }
            self.keep_withdrawn(context);
        }
        let is_over = |interrupted| context.now - self.since.max(interrupted) >= LAST_WAIT;
        match self.stage {
            _ if self.next.is_some() => {}
            Stage::Running if self.is_overdue(context) && self.doubt.is_none() => {
                self.doubt = Some(Doubt::TimedOut);
                context.outputs.push(Output::Terminate(self.place));
            }
            Stage::LeavingTraffic | Stage::Returning | Stage::Recovering | Stage::Soaking
                if context.interrupted.is_some_and(is_over) =>
            {
                self.enter(Stage::Interrupted, context);
            }
            Stage::LeavingTraffic => self.await_quiet(context),
            Stage::Returning => self.await_node(context),
            Stage::Recovering => self.await_replicas(context),
            Stage::Soaking => self.soak(context),
            _ => {}
        }
    }

    fn is_overdue(&self, context: &Context<'_>) -> bool {
        context.now - self.command_began >= context.options.wait_timeout
    }

    /// Whether what `--wait` asks for, besides readiness, has been seen.
    fn is_maintained(&self, node: &Node, wait: Wait) -> bool {
        let has_rebooted = node.has_rebooted(&self.record);
        self.record.replaces.is_some()
            || match wait {
                Wait::Ready => has_rebooted || (self.doubt.is_none() && self.lease.is_conclusive()),
                Wait::Reboot => has_rebooted,
                Wait::Replacement => false,
            }
    }

    fn await_node(&mut self, context: &mut Context<'_>) {
        let wait = context.options.wait;
        let stale = context.cache.staleness();
        let node = if stale.is_none() { self.observed(context.cache) } else { None };
        let is_maintained = node.is_some_and(|node| self.is_maintained(node, wait));
        let is_ready = node.is_some_and(|node| node.is_ready);
        let ready_since = self.ready_since.unwrap_or(context.now);
        self.ready_since = (is_ready && is_maintained).then_some(ready_since);

        if is_maintained {
            self.withdrawal = None;
        } else if node.is_some() && (wait == Wait::Ready || self.doubt == Some(Doubt::EarlierRun)) {
            if self.lease.start_read(context.now) {
                self.request(Request::ReadLease(self.node.clone()), context);
            }
            match self.doubt {
                _ if !self.lease.is_conclusive() || !is_ready => {}
                Some(Doubt::EarlierRun) => return self.enter(Stage::Pending, context),
                _ => return self.fail_command(CommandResult::Status(CONNECTION_LOST), context),
            }
        }
        let awaited = match node {
            None if wait == Wait::Replacement => stale.or(Some("a new node to be Ready".into())),
            None => stale.or(Some("the deleted node to register again".into())),
            Some(_) if !is_maintained => Some(match wait {
                Wait::Ready => "a reboot, or renewals of its Lease".into(),
                Wait::Reboot => "the node to reboot, with a new bootID".into(),
                Wait::Replacement => "the node to be deleted".into(),
            }),
            Some(node) => self.missing_on(node, context.now - ready_since, context),
        };
        match awaited {
            None => {
                if self.record.replaces.is_none() {
                    self.was_rebooted = node.map(|node| node.has_rebooted(&self.record));
                }
                self.returning = self.lost_replicas(context);
                self.rejoined = self.record.excluded.then_some(context.now);
                // The write shows that no other run has taken the node over.
                let record =
                    RollRecord { phase: Phase::Waiting, excluded: false, ..self.record.clone() };
                self.store(record, Stage::Uncordoning, context);
            }
            Some(awaited) if self.is_overdue(context) => {
                self.give_up(&awaited, is_ready && !is_maintained, context)
            }
            awaited => self.wait_for(awaited, context.now),
        }
    }

    /// What a node that has had its maintenance lacks before it can take pods.
    fn missing_on(
        &self,
        node: &Node,
        ready_for: Duration,
        context: &Context<'_>,
    ) -> Option<String> {
        // The watch may not yet show what the command did.
        if !node.is_ready || node.phase() != Some(self.record.phase) {
            return Some("the node to be Ready".into());
        }
        if let Some(taint) = health::startup_taint(&self.record, node) {
            return Some(format!("{} to lose the taint {taint}", node.name));
        }
        let owner = health::missing_node_pod(&self.record, node, ready_for, context.cache)?;
        Some(format!("{owner} to be Ready there"))
    }

    fn give_up(&mut self, awaited: &str, is_untouched: bool, context: &mut Context<'_>) {
        let limit = duration::format(context.options.wait_timeout);
        let mut message = format!("Waited {limit} (--wait-timeout) in vain for {awaited}.");
        if is_untouched && self.doubt == Some(Doubt::ConnectionLost) {
            message += " The command had exited with status 255, as ssh does if it cannot connect.";
        }
        self.report(ids::NODE_NOT_BACK, message, context);
        if is_untouched && context.options.wait != Wait::Ready {
            // The next run gives it the command again, unless that has had its effect by then.
            self.advance(Phase::Running, Stage::Failed, context);
        } else {
            self.enter(Stage::Failed, context);
        }
    }

    /// The workloads that are short of a pod, other than for a drain that is under way.
    fn lost_replicas(&self, context: &Context<'_>) -> Vec<ReadyPods> {
        let is_lost = |it: &&ReadyPods| {
            context.cache.ready(&it.object) < it.ready
                && (!context.moving.contains(&it.object)
                    || context.cache.has_unscheduled_pod(&it.object))
                && !context.options.drain.policy.allows(REPLACEMENT_NOT_READY, Some(&it.object))
        };
        self.record.workloads.iter().filter(is_lost).cloned().collect()
    }

    fn await_replicas(&mut self, context: &mut Context<'_>) {
        let (cache, waited) = (context.cache, context.now - self.since);
        let stale = cache.staleness();
        if stale.is_none() {
            let is_open = !self.record.was_cordoned;
            self.returning.retain(|it| is_open && health::is_short(it, waited, cache));
        }
        let is_closed = |node: &Node| node.is_cordoned || node.is_tainted_unavailable;
        let is_closed = !self.record.was_cordoned && self.observed(cache).is_some_and(is_closed);
        let short = self.returning.first().map(|it| {
            format!("{}, with {} of {} pods ready", it.object, cache.ready(&it.object), it.ready)
        });
        let closed = is_closed.then(|| "the node to take pods again".into());
        let limit = context.options.drain.ready_timeout;
        let is_rejoining = |since| context.now - since < self.balancer_time();
        match stale.or(closed).or(short) {
            None if self.rejoined.is_some_and(is_rejoining) => {
                self.wait_for(Some("load balancers to use it again".into()), context.now);
            }
            None if context.options.soak.is_zero() => {
                self.advance(Phase::Done, Stage::Done, context)
            }
            None => self.enter(Stage::Soaking, context),
            Some(awaited) if waited >= limit => {
                let (node, limit) = (&self.node, duration::format(limit));
                let message =
                    format!("After {node} was uncordoned, waited {limit} in vain for {awaited}.");
                match self.returning.first() {
                    Some(it) => context.findings.push(
                        Finding::new(REPLACEMENT_NOT_READY, Severity::Error, message)
                            .on(it.object.clone()),
                    ),
                    None => self.report(ids::NODE_NOT_BACK, message, context),
                }
                self.enter(Stage::Cordoning, context);
            }
            awaited => self.wait_for(awaited, context.now),
        }
    }

    fn soak(&mut self, context: &mut Context<'_>) {
        let (cache, options) = (context.cache, context.options);
        let stale = cache.staleness();
        self.wait_for(stale.clone(), context.now);
        if let (Some(awaited), Some((_, since))) = (stale, &self.awaits) {
            // What was not seen was not seen to be healthy.
            self.since = context.now;
            if context.now - *since >= options.wait_timeout {
                self.give_up(&awaited, false, context);
            }
            return;
        }
        if !self.observed(cache).is_some_and(|node| node.is_ready) {
            self.report(
                ids::SOAK_FAILED,
                "It stopped being Ready during its soak.".into(),
                context,
            );
            return self.enter(Stage::Cordoning, context);
        }
        let soaked = context.now - self.since;
        let unready = Vec::from_iter(
            (health::suspect_pods(&self.record, &self.node, cache))
                .filter(|pod| !options.drain.policy.allows(ids::SOAK_FAILED, Some(&pod.workload))),
        );
        let failing = unready.iter().find_map(|pod| match pod.state {
            PodState::Failing(why) => Some((*pod, why)),
            _ => None,
        });
        // Such a pod may be part of a rollout, so it gets as long again.
        let late = unready.iter().find(|pod| {
            cache.ready(&pod.workload) < self.ready_before(&pod.workload)
                && !context.moving.contains(&pod.workload)
        });
        let is_too_late = soaked >= options.soak.saturating_mul(2);
        match failing.or(late.filter(|_| is_too_late).map(|pod| (*pod, "not becoming Ready"))) {
            Some((pod, why)) => {
                let message =
                    format!("During the soak of {}, pod {} was {why}.", self.node, pod.name);
                self.fail_soak(&pod.workload, pod.is_replica(), message, context);
            }
            None if soaked >= options.soak && late.is_none() => {
                self.advance(Phase::Done, Stage::Done, context);
            }
            None => {}
        }
    }

    fn ready_before(&self, workload: &ObjectRef) -> usize {
        self.baseline.get(workload).copied().unwrap_or_default()
    }

    fn fail_soak(
        &mut self,
        workload: &ObjectRef,
        has_replicas: bool,
        message: String,
        context: &mut Context<'_>,
    ) {
        let finding = Finding::new(ids::SOAK_FAILED, Severity::Error, message);
        context.findings.push(finding.on(workload.clone()));
        // The next run waits for it to recover.
        let mut record = self.record.clone();
        if has_replicas {
            health::expect(&mut record.workloads, workload, self.ready_before(workload));
        }
        self.store(record, Stage::Cordoning, context);
    }
}
