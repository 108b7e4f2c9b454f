//! Drains the nodes that the state machine asks for. Each node is checked afresh on its turn, and then
//! joins the one executor that drains all nodes in flight.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::machine::{DrainRequest, DrainResult, Input, Reply};
use super::room::Departures;
use super::writes;
use crate::cluster::{Client, Source, retry_with};
use crate::drain::{
    self, Activity, Error, JoinCheck, Joining, NodeOutcome, NodeResult, ProgressLine,
};
use crate::k8s::Str;
use crate::report::{Finding, Severity};

/// The drains of one run.
pub struct Drains<'d> {
    source: &'d Source,
    options: &'d drain::Options,
    /// Where evicted pods are remembered. `None` if nodes go one at a time, so that no node's check
    /// needs to know of another node's pods.
    departures: Option<&'d Departures>,
    to_machine: &'d dyn Fn(Input),
    /// The nodes that have joined the executor and have no outcome yet, by name.
    draining: RefCell<BTreeMap<Str, CheckedNode>>,
}

/// What is kept of a node's check until its drain ends.
struct CheckedNode {
    index: usize,
    warnings: Vec<Finding>,
    settle_time: Duration,
}

impl<'d> Drains<'d> {
    pub fn new(
        source: &'d Source,
        options: &'d drain::Options,
        departures: Option<&'d Departures>,
        to_machine: &'d dyn Fn(Input),
    ) -> Self {
        Self { source, options, departures, to_machine, draining: RefCell::default() }
    }

    /// Answers each request with one [`Reply::Drained`], until the channel is closed. Requests that
    /// arrive during a check are checked together afterwards.
    pub async fn serve(
        &self,
        client: &Client,
        mut requests: UnboundedReceiver<Vec<DrainRequest>>,
        interrupt: &(impl Future<Output = ()> + Clone),
    ) {
        let (to_executor, joins) = unbounded_channel();
        let checks = async move {
            let is_interrupted = || interrupt.clone().now_or_never().is_some();
            let mut batches = Vec::new();
            while requests.recv_many(&mut batches, usize::MAX).await > 0 {
                let nodes: Vec<DrainRequest> = batches.drain(..).flatten().collect();
                match self.check_with_retries(&nodes, &is_interrupted).await {
                    Ok(check) => self.start_drains(nodes, check, &to_executor),
                    Err(error) => self.fail_before_start(&nodes, &error),
                }
            }
        };
        let on_end = |outcomes, findings| self.on_drains_ended(outcomes, findings);
        let observer = &mut WaitReporter(self);
        let executor =
            drain::execute_shared(client, self.options, joins, interrupt.clone(), observer, on_end);
        futures::join!(Box::pin(checks), Box::pin(executor));
    }

    /// Repeats the check while the API server is away, and shows that as what the nodes wait for.
    async fn check_with_retries(
        &self,
        nodes: &[DrainRequest],
        is_interrupted: &dyn Fn() -> bool,
    ) -> Result<JoinCheck, Error> {
        let delay_after = |error: &Error| {
            if !error.is_transient() || is_interrupted() {
                return None;
            }
            for node in nodes {
                let awaited = format!("the API server: {error}");
                (self.to_machine)(Input::DrainAwaits(node.index, Some(awaited)));
            }
            Some(writes::RETRY_DELAY)
        };
        retry_with(writes::TIMEOUT, async || self.check(nodes).await, delay_after).await
    }

    async fn check(&self, nodes: &[DrainRequest]) -> Result<JoinCheck, Error> {
        let names: Vec<Str> = nodes.iter().map(|node| node.name.clone()).collect();
        if let Some(departures) = self.departures {
            departures.remember(self.source, &names).await?;
        }
        let draining = self.draining.borrow().keys().cloned().collect();
        drain::check_joining(self.source, self.options, names, draining).await
    }

    /// Answers for the nodes that the check has refused, and sends the others to the executor.
    fn start_drains(
        &self,
        nodes: Vec<DrainRequest>,
        mut check: JoinCheck,
        to_executor: &UnboundedSender<Joining>,
    ) {
        for DrainRequest { index, name } in nodes {
            if let Some(findings) = check.refused.remove(&name) {
                self.reply(index, DrainResult::Refused(findings));
                continue;
            }
            // The warnings are about all of these nodes, so only the first one carries them.
            let warnings = std::mem::take(&mut check.warnings);
            let checked = CheckedNode { index, warnings, settle_time: check.settle_time };
            self.draining.borrow_mut().insert(name, checked);
        }
        if let Some(joining) = check.joining {
            let _ = to_executor.send(joining);
        }
    }

    fn fail_before_start(&self, nodes: &[DrainRequest], error: &Error) {
        for node in nodes {
            let message = format!("The drain of {} could not start: {error}", node.name);
            let findings = vec![Finding::new(drain::ids::DRAIN_STOPPED, Severity::Error, message)];
            self.reply(node.index, DrainResult::Unfinished { moved_pods: 0, findings });
        }
    }

    /// The findings are about all of these nodes, so only the first one that has failed carries them.
    fn on_drains_ended(&self, outcomes: Vec<NodeOutcome>, mut findings: Vec<Finding>) {
        for outcome in outcomes {
            let Some(checked) = self.draining.borrow_mut().remove(&outcome.name) else { continue };
            let CheckedNode { index, warnings, settle_time } = checked;
            let moved_pods = outcome.moved.len();
            let result = if outcome.result == NodeResult::Drained {
                DrainResult::Drained { moved_pods, warnings, settle_time }
            } else {
                DrainResult::Unfinished { moved_pods, findings: std::mem::take(&mut findings) }
            };
            self.reply(index, result);
        }
    }

    fn reply(&self, index: usize, result: DrainResult) {
        (self.to_machine)(Input::Reply(index, Reply::Drained(result)));
    }
}

/// Tells the state machine the first thing that each node's drain is waiting for.
struct WaitReporter<'w, 'd>(&'w Drains<'d>);

impl drain::Observer for WaitReporter<'_, '_> {
    fn event(&mut self, _: &drain::Event) {}

    fn progress(&mut self, lines: &[ProgressLine]) {
        let Self(drains) = self;
        let draining = drains.draining.borrow();
        // A node's line is followed by the lines of its workloads, which are indented.
        for node_lines in lines.chunk_by(|_, next| next.label.starts_with(' ')) {
            let name = node_lines[0].label.strip_prefix("node/").unwrap_or_default();
            let Some(node) = draining.get(name) else { continue };
            let awaited = node_lines.iter().find_map(|line| match &line.activity {
                Activity::Waiting(cause) => Some(format!("{} ({cause})", line.label.trim_start())),
                _ => None,
            });
            (drains.to_machine)(Input::DrainAwaits(node.index, awaited));
        }
    }
}
