//! Drains the nodes that the state machine asks for. Each node is checked afresh on its turn, and then
//! joins the one executor that drains all nodes in flight.
//!
//! A node's *turn* lasts from its drain until it is back in service. The *settle time* is how long
//! proxies take to drop an endpoint.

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
pub(crate) struct Drains<'d> {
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
    settle_time: Duration,
}

impl<'d> Drains<'d> {
    pub(crate) fn new(
        source: &'d Source,
        options: &'d drain::Options,
        departures: Option<&'d Departures>,
        to_machine: &'d dyn Fn(Input),
    ) -> Self {
        Self { source, options, departures, to_machine, draining: RefCell::default() }
    }

    /// Answers each request with one [`Reply::Drained`], until the channel is closed. Requests that
    /// arrive during a check are checked together afterwards.
    pub(crate) async fn serve(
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

    /// Repeats the check while the API server is unreachable, and shows that the nodes wait for it.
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
        let mut passed = Vec::new();
        for DrainRequest { index, name } in nodes {
            if let Some(findings) = check.refused.remove(&name) {
                self.reply(index, DrainResult::Refused(findings));
                continue;
            }
            passed.push(index);
            let checked = CheckedNode { index, settle_time: check.settle_time };
            self.draining.borrow_mut().insert(name, checked);
        }
        (self.to_machine)(Input::DrainCheckWarned(passed, check.warnings));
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

    /// Tells the state machine how each of these drains has ended. The findings are about all of the
    /// nodes together. The errors go with the first node that is not drained, since they do not count
    /// if that node has been deleted. Every other finding is reported by itself.
    fn on_drains_ended(&self, outcomes: Vec<NodeOutcome>, findings: Vec<Finding>) {
        let (mut errors, mut others): (Vec<Finding>, Vec<Finding>) =
            findings.into_iter().partition(|finding| finding.severity == Severity::Error);
        for outcome in outcomes {
            let Some(checked) = self.draining.borrow_mut().remove(&outcome.name) else { continue };
            let CheckedNode { index, settle_time } = checked;
            let moved_pods = outcome.moved.len();
            let result = if outcome.result == NodeResult::Drained {
                DrainResult::Drained { moved_pods, settle_time }
            } else {
                DrainResult::Unfinished { moved_pods, findings: std::mem::take(&mut errors) }
            };
            self.reply(index, result);
        }
        others.append(&mut errors);
        (self.to_machine)(Input::DrainsReported(others));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_finding_of_a_drain_reaches_the_roll_however_the_drain_ends() {
        for result in [NodeResult::Drained, NodeResult::Cordoned] {
            let received = RefCell::new(Vec::new());
            let to_machine = |input: Input| match input {
                Input::DrainCheckWarned(_, findings)
                | Input::DrainsReported(findings)
                | Input::Reply(_, Reply::Drained(DrainResult::Unfinished { findings, .. })) => {
                    received.borrow_mut().extend(findings.into_iter().map(|found| found.message));
                }
                _ => {}
            };
            let source = Source { files: None, server: None };
            let options = drain::Options::default();
            let drains = Drains::new(&source, &options, None, &to_machine);
            let finding = |severity, text: &str| {
                Finding::new(drain::ids::DRAIN_STOPPED, severity, text.to_owned())
            };

            let warnings = vec![finding(Severity::Warning, "check")];
            let check = JoinCheck { warnings, ..JoinCheck::default() };
            let request = DrainRequest { index: 0, name: "a".into() };
            drains.start_drains(vec![request], check, &unbounded_channel().0);
            let outcome =
                NodeOutcome { name: "a".into(), result, moved: Vec::new(), remaining: Vec::new() };
            let findings = vec![
                finding(Severity::Error, "error"),
                finding(Severity::Info, "note"),
                finding(Severity::Warning, "warning"),
            ];
            drains.on_drains_ended(vec![outcome], findings);

            let mut messages = received.take();
            messages.sort();
            assert_eq!(messages, ["check", "error", "note", "warning"], "{result:?}");
        }
    }
}
