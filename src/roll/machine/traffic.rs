//! Between a node's drain and its command: it leaves external load balancers, and its DaemonSet pods
//! leave their Services, wherever another node serves.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::health;
use super::member::{Context, Member, Stage, Withdrawal};
use super::messages::Request;
use crate::drain::ids::CONTROL_PLANE_MAJORITY;
use crate::drain::settle_timer::SettleTimer;
use crate::drain::snapshot::Service;
use crate::k8s::{Kind, ObjectRef, Str};
use crate::report::{Finding, Severity};
use crate::roll::cache::Cache;
use crate::roll::ids;
use crate::roll::objects::{Node, Pod, PodState};
use crate::roll::record::{Phase, RollRecord};
use crate::roll::services;
use crate::words;

/// A cloud's API and a balancer's health checks take this many times longer than kube-proxy.
const BALANCER_FACTOR: u32 = 5;
const USUAL_BALANCER_TIME: Duration = Duration::from_secs(15);
/// The least time between two requests to mark a node's pods not ready.
const AGAIN: Duration = Duration::from_millis(100);
/// The command waits this long, beyond the settle time, for pods that keep turning ready again.
const MOST_DELAY: Duration = Duration::from_secs(15);
/// In this time a kubelet marks its pods ready again at least once.
const STATUS_PASS: Duration = Duration::from_secs(11);

/// A cordoned node is about to go down too.
fn serves_on(other: &Node, node: &Node) -> bool {
    other.name != node.name && !other.is_unavailable()
}

/// Whether the node is a target of a load balancer, and each such balancer has another.
pub fn should_leave_balancers(node: &Node, cache: &Cache) -> bool {
    let is_other_target = |other: &Node| serves_on(other, node) && !other.is_excluded();
    if !node.is_ready || node.is_excluded() {
        return false;
    }
    let balanced = || cache.services().filter(|service| services::is_balanced_over_nodes(service));
    let mut is_target = balanced().any(|service| !service.is_external_local());
    let local = balanced().filter(|service| service.is_external_local());
    for (_, ready) in services::endpoints(local, cache.pods()) {
        if ready.iter().any(|pod| pod.node == node.name) {
            if !ready.iter().filter_map(|pod| cache.node(&pod.node)).any(is_other_target) {
                return false;
            }
            is_target = true;
        }
    }
    is_target && cache.nodes().any(is_other_target)
}

/// The UIDs of the node's DaemonSet pods that are behind a Service, and can leave all of theirs.
pub fn pods_to_withdraw(node: &Node, is_excluded: bool, cache: &Cache) -> BTreeSet<Str> {
    let own = cache.pods_on(&node.name).filter(|pod| pod.is_of_daemon_set() && pod.is_ready());
    let own = Vec::from_iter(own);
    let heeds_them = |service: &&Service| {
        !service.spec.publish_not_ready_addresses
            && own.iter().any(|pod| services::selects(service, pod))
    };
    let all = services::endpoints(cache.services().filter(heeds_them), cache.pods());
    let can_spare = |(service, ready): &(&Service, Vec<&Pod>)| {
        let mut nodes = ready.iter().filter_map(|pod| cache.node(&pod.node));
        // With a policy Local, the node would drop what its own pods or a load balancer send it.
        // What stands in front of a NodePort may not heed the node's label.
        let has_left = is_excluded && service.spec.r#type == "LoadBalancer";
        let is_needed_here =
            service.is_internal_local() || (service.is_external_local() && !has_left);
        !is_needed_here && nodes.any(|other| serves_on(other, node))
    };
    let mut uids = BTreeSet::new();
    for pod in &own {
        let mut services =
            all.iter().filter(|(service, _)| services::selects(service, pod)).peekable();
        if services.peek().is_some() && services.all(can_spare) {
            uids.insert(pod.uid.clone());
        }
    }
    uids
}

/// Each time that the kubelet marks a pod ready again, a proxy may use the pod for another second.
/// So the command starts just after one such pass, when the next is furthest away.
fn is_settling(withdrawal: &Withdrawal, settle: Duration, now: Instant) -> bool {
    let waited = now - withdrawal.began;
    let has_passed = withdrawal.was_put_back || waited >= STATUS_PASS.min(settle.saturating_mul(4));
    let has_settled = has_passed && withdrawal.timer.has_settled(settle, now);
    !withdrawal.pods.is_empty() && !has_settled && waited < settle.saturating_add(MOST_DELAY)
}

impl Member {
    /// How long a load balancer gets to drop the node, and to take it back.
    pub fn balancer_time(&self) -> Duration {
        self.settle.saturating_mul(BALANCER_FACTOR).min(USUAL_BALANCER_TIME).max(self.settle)
    }

    /// Follows the drain.
    pub fn leave_traffic(&mut self, context: &mut Context<'_>) {
        self.withdrawal = None;
        let node = self.observed(context.cache);
        if node.is_some_and(|node| should_leave_balancers(node, context.cache)) {
            let record = RollRecord { excluded: true, ..self.record.clone() };
            self.store(record, Stage::LeavingTraffic, context);
        } else {
            self.enter(Stage::LeavingTraffic, context);
        }
    }

    pub fn await_quiet(&mut self, context: &mut Context<'_>) {
        let Context { cache, now, .. } = *context;
        if self.record.excluded && now - self.since < self.balancer_time() {
            return self.wait_for(Some("load balancers to stop using it".into()), now);
        }
        if self.withdrawal.is_none()
            && !self.settle.is_zero()
            && let Some(node) = self.observed(cache)
        {
            let pods = pods_to_withdraw(node, self.record.excluded || node.is_excluded(), cache);
            self.withdrawal = Some(Withdrawal {
                pods,
                began: now,
                timer: SettleTimer::default(),
                was_put_back: false,
                next_request: Some(now),
            });
        }
        self.keep_withdrawn(context);
        if self
            .withdrawal
            .as_ref()
            .is_some_and(|withdrawal| is_settling(withdrawal, self.settle, now))
        {
            self.wait_for(Some("its DaemonSet pods to leave their Services".into()), now);
        } else {
            self.start_command(context);
        }
    }

    /// A member of etcd may have failed since the node's check.
    fn start_command(&mut self, context: &mut Context<'_>) {
        let Context { cache, options, now, .. } = *context;
        let object = ObjectRef::of(&Kind::NODE, "", &self.node);
        let down = self.observed(cache).and_then(|node| health::missing_etcd_members(node, cache));
        match down {
            Some(down) if !options.drain.policy.allows(CONTROL_PLANE_MAJORITY, Some(&object)) => {
                let awaited = format!("etcd to be ready on {}", words::list(down));
                if now - self.since < options.wait_timeout {
                    return self.wait_for(Some(awaited), now);
                }
                let message = format!("It did not get the command. Waited in vain for {awaited}.");
                self.report(CONTROL_PLANE_MAJORITY, message, context);
                self.enter(Stage::Failed, context);
            }
            _ => {
                self.note_last_start(cache);
                self.advance(Phase::Running, Stage::Running, context);
            }
        }
    }

    /// A kubelet that lives marks the pods ready again every 10 s, and may then go down.
    pub fn keep_withdrawn(&mut self, context: &mut Context<'_>) {
        let Some(withdrawal) = &mut self.withdrawal else { return };
        let is_back =
            |pod: &&Pod| pod.state == PodState::Ready && withdrawal.pods.contains(&pod.uid);
        let ready = context.cache.pods_on(&self.node).filter(is_back);
        let ready = Vec::from_iter(ready.map(|pod| (pod.namespace.clone(), pod.name.clone())));
        if ready.is_empty() {
            return withdrawal.timer.note_out(context.now);
        }
        withdrawal.was_put_back |= withdrawal.timer.is_running();
        withdrawal.timer.note_back(context.now);
        if withdrawal.next_request.take_if(|due| *due <= context.now).is_some() {
            self.request(Request::Withdraw(ready), context);
        }
    }

    /// An error holds the server's refusal.
    pub fn on_withdrawal(&mut self, result: Result<(), String>, context: &mut Context<'_>) {
        let Some(withdrawal) = &mut self.withdrawal else { return };
        withdrawal.next_request = Some(context.now + AGAIN);
        if let Err(refusal) = result {
            withdrawal.pods.clear();
            let message = format!(
                "Its DaemonSet pods stayed in their Services during the command: {refusal}"
            );
            let finding = Finding::new(ids::DAEMON_SET_IN_SERVICE, Severity::Warning, message);
            context.findings.push(finding.on(ObjectRef::of(&Kind::NODE, "", &self.node)));
        }
    }
}
