//! The stage between a node's drain and its command. First the node leaves external load balancers.
//! Then its DaemonSet pods are *withdrawn*: they are marked not ready, so that they leave their
//! Services. The kubelet marks them ready again at each *status pass*, every 10 s, so the roll repeats
//! the withdrawal until the node has rebooted or is known not to.
//!
//! The *driver* does all I/O for the roll's state machine. The *settle time* is how long proxies
//! take to drop an endpoint.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::{NodeRoll, Stage, StepContext};
use crate::drain::SettleTimer;
use crate::k8s::Str;
use crate::report::{Finding, Severity};
use crate::roll::machine::messages::{PodName, Request};
use crate::roll::objects::{PodState, node_ref};
use crate::roll::record::RollRecord;
use crate::roll::{ids, services};

/// A cloud's API and a balancer's health checks take this many times longer than kube-proxy.
const BALANCER_FACTOR: u32 = 5;
/// The time for load balancers, with the default settle time.
const DEFAULT_BALANCER_TIME: Duration = Duration::from_secs(15);
/// The least time between two requests to withdraw a node's pods.
const WITHDRAWAL_INTERVAL: Duration = Duration::from_millis(100);
/// The command waits at most this long, beyond the settle time, for pods that keep turning ready.
const MAX_EXTRA_DELAY: Duration = Duration::from_secs(15);
/// A kubelet makes at least one status pass within this time.
const STATUS_PERIOD: Duration = Duration::from_secs(11);

/// The DaemonSet pods of one node that are being kept out of their Services.
pub(super) struct Withdrawal {
    pod_uids: BTreeSet<Str>,
    began: Instant,
    /// How long the pods have been out of their Services.
    timer: SettleTimer,
    /// Whether the kubelet has marked one of the pods ready again.
    has_seen_status_pass: bool,
    /// When the pods may next be withdrawn. `None` while a request is under way.
    next_request: Option<Instant>,
}

impl Withdrawal {
    fn new(pod_uids: BTreeSet<Str>, now: Instant) -> Self {
        Self {
            pod_uids,
            began: now,
            timer: SettleTimer::default(),
            has_seen_status_pass: false,
            next_request: Some(now),
        }
    }

    /// Whether the command must still wait. After each status pass a proxy may use a pod for another
    /// second, so the command starts one settle time after a pass, when the next is furthest away.
    fn delays_command(&self, settle_time: Duration, now: Instant) -> bool {
        let waited = now - self.began;
        if self.pod_uids.is_empty() || waited >= settle_time.saturating_add(MAX_EXTRA_DELAY) {
            return false;
        }
        let longest_wait_for_pass = STATUS_PERIOD.min(settle_time.saturating_mul(4));
        let awaits_status_pass = !self.has_seen_status_pass && waited < longest_wait_for_pass;
        awaits_status_pass || !self.timer.has_settled(settle_time, now)
    }
}

impl NodeRoll {
    /// How long load balancers get to drop the node, and later to take it back.
    pub(super) fn balancer_time(&self) -> Duration {
        let scaled = self.settle_time.saturating_mul(BALANCER_FACTOR);
        scaled.min(DEFAULT_BALANCER_TIME).max(self.settle_time)
    }

    /// Enters the stage. A record with `excluded` also puts on the Node the label that takes it out
    /// of load balancers.
    pub(super) fn start_leaving_traffic(&mut self, context: &mut StepContext<'_>) {
        self.withdrawal = None;
        let node = self.find_in(context.cache);
        if node.is_some_and(|node| services::should_leave_balancers(node, context.cache)) {
            let record = RollRecord { excluded: true, ..self.record.clone() };
            self.write_record(record, Stage::LeavingTraffic, context);
        } else {
            self.enter(Stage::LeavingTraffic, context);
        }
    }

    /// Waits for load balancers, then withdraws the DaemonSet pods, and then starts the command.
    pub(super) fn await_end_of_traffic(&mut self, context: &mut StepContext<'_>) {
        let StepContext { cache, now, .. } = *context;
        if self.record.excluded && now - self.stage_began < self.balancer_time() {
            return self.set_awaited(Some("load balancers to stop using it".into()), now);
        }
        if self.withdrawal.is_none()
            && !self.settle_time.is_zero()
            && let Some(node) = self.find_in(cache)
        {
            let has_left_balancers = self.record.excluded || node.is_excluded_from_balancers();
            let pod_uids = services::pods_to_withdraw(node, has_left_balancers, cache);
            self.withdrawal = Some(Withdrawal::new(pod_uids, now));
        }
        self.withdraw_ready_pods(context);
        match &self.withdrawal {
            Some(withdrawal) if withdrawal.delays_command(self.settle_time, now) => {
                self.set_awaited(Some("its DaemonSet pods to leave their Services".into()), now);
            }
            _ => self.start_command_if_etcd_allows(context),
        }
    }

    /// Repeats the withdrawal during and after the command, since the node may go down at any moment.
    /// A pod that turns ready after the reboot is really back.
    pub(super) fn keep_withdrawn_until_reboot(&mut self, context: &mut StepContext<'_>) {
        if self.find_in(context.cache).is_some_and(|node| node.has_rebooted(&self.record)) {
            self.withdrawal = None;
        }
        self.withdraw_ready_pods(context);
    }

    /// Has the driver withdraw those pods of the withdrawal that are ready, and keeps the timer.
    fn withdraw_ready_pods(&mut self, context: &mut StepContext<'_>) {
        let Some(withdrawal) = &mut self.withdrawal else { return };
        let mut ready = Vec::new();
        if !withdrawal.pod_uids.is_empty() {
            for pod in context.cache.pods_on(&self.name) {
                if pod.state == PodState::Ready && withdrawal.pod_uids.contains(&pod.uid) {
                    ready
                        .push(PodName { namespace: pod.namespace.clone(), name: pod.name.clone() });
                }
            }
        }
        if ready.is_empty() {
            return withdrawal.timer.note_out(context.now);
        }
        withdrawal.has_seen_status_pass |= withdrawal.timer.is_running();
        withdrawal.timer.note_back(context.now);
        if withdrawal.next_request.take_if(|due| *due <= context.now).is_some() {
            self.request(Request::Withdraw(ready), context);
        }
    }

    /// If the server has refused the withdrawal, warns of that and lets the command go ahead.
    pub(super) fn on_pods_withdrawn(
        &mut self,
        result: Result<(), String>,
        context: &mut StepContext<'_>,
    ) {
        let Some(withdrawal) = &mut self.withdrawal else { return };
        withdrawal.next_request = Some(context.now + WITHDRAWAL_INTERVAL);
        if let Err(refusal) = result {
            withdrawal.pod_uids.clear();
            let message = format!(
                "Its DaemonSet pods stayed in their Services during the command: {refusal}"
            );
            let finding = Finding::new(ids::DAEMON_SET_IN_SERVICE, Severity::Warning, message);
            context.findings.push(finding.on(node_ref(&self.name)));
        }
    }
}
