//! The drains of a roll's nodes. Nodes are checked afresh on their turn, with nobody to ask, and then
//! join the one executor.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep};

use super::machine::{DrainResult, Input, Reply};
use super::room::Departures;
use super::writes::{PATIENCE, RETRY};
use crate::cluster::{Client, Source};
use crate::drain::events::{Activity, Event, Observer, ProgressLine};
use crate::drain::execute::{self, Joining, NodeOutcome, NodeResult};
use crate::drain::options::Options;
use crate::drain::preflight::{self, Gathered, Preflight};
use crate::drain::snapshot::gather::{self, Targets};
use crate::drain::{Error, ids};
use crate::k8s::Str;
use crate::report::{Exit, Finding, Report, Severity};

/// Drains the nodes that the roll asks for.
pub struct Drains<'d> {
    source: &'d Source,
    options: &'d Options,
    /// `None` where nodes go one at a time, so that none needs to know of another's pods.
    departures: Option<&'d Departures>,
    send: &'d dyn Fn(Input),
    /// By name, the nodes that have joined the executor and have no outcome yet.
    draining: RefCell<BTreeMap<Str, Turn>>,
}

/// What is kept of a node's check until its drain ends.
struct Turn {
    place: usize,
    warnings: Vec<Finding>,
    settle: Duration,
}

/// What a check makes of the nodes that start together.
#[derive(Default)]
struct Verdict {
    joining: Option<Joining>,
    warnings: Vec<Finding>,
    settle: Duration,
    refused: BTreeMap<Str, Vec<Finding>>,
}

impl<'d> Drains<'d> {
    pub fn new(
        source: &'d Source,
        options: &'d Options,
        departures: Option<&'d Departures>,
        send: &'d dyn Fn(Input),
    ) -> Self {
        Self { source, options, departures, send, draining: RefCell::default() }
    }

    /// Each node that arrives, with its place in the pool, gets one [`Reply::Drained`].
    pub async fn serve(
        &self,
        client: &Client,
        mut requests: UnboundedReceiver<Vec<(usize, Str)>>,
        interrupt: &(impl Future<Output = ()> + Clone),
    ) {
        let (joins, inbox) = unbounded_channel();
        let checks = async move {
            let mut batches = Vec::new();
            while requests.recv_many(&mut batches, usize::MAX).await > 0 {
                self.admit(std::mem::take(&mut batches).concat(), &joins, interrupt).await;
            }
        };
        let on_end = |nodes, findings| self.on_end(nodes, findings);
        let waits = &mut Waits(self);
        let executor =
            execute::execute_shared(client, self.options, inbox, interrupt.clone(), waits, on_end);
        futures::join!(Box::pin(checks), Box::pin(executor));
    }

    fn reply(&self, place: usize, result: DrainResult) {
        (self.send)(Input::Reply(place, Reply::Drained(result)));
    }

    async fn admit(
        &self,
        nodes: Vec<(usize, Str)>,
        joins: &UnboundedSender<Joining>,
        interrupt: &(impl Future<Output = ()> + Clone),
    ) {
        let names = Vec::from_iter(nodes.iter().map(|(_, name)| name.clone()));
        let started = Instant::now();
        let checked = loop {
            match self.check(names.clone()).await {
                Err(error) if error.is_transient() && started.elapsed() < PATIENCE => {
                    for (place, _) in &nodes {
                        let awaited = format!("the API server: {error}");
                        (self.send)(Input::DrainAwaits(*place, Some(awaited)));
                    }
                    tokio::select! {
                        () = sleep(RETRY) => {}
                        () = interrupt.clone() => break Err(error),
                    }
                }
                checked => break checked,
            }
        };
        let mut verdict = match checked {
            Ok(verdict) => verdict,
            Err(error) => {
                for (place, name) in nodes {
                    let message = format!("The drain of {name} could not start: {error}");
                    let findings = vec![Finding::new(ids::DRAIN_STOPPED, Severity::Error, message)];
                    self.reply(place, DrainResult::Unfinished { moved: 0, findings });
                }
                return;
            }
        };
        for (place, name) in nodes {
            if let Some(findings) = verdict.refused.remove(&name) {
                self.reply(place, DrainResult::Refused(findings));
            } else {
                let warnings = std::mem::take(&mut verdict.warnings);
                let turn = Turn { place, warnings, settle: verdict.settle };
                self.draining.borrow_mut().insert(name, turn);
            }
        }
        if let Some(joining) = verdict.joining {
            let _ = joins.send(joining);
        }
    }

    /// One snapshot serves all of these nodes, and the executor's other nodes from then on.
    async fn check(&self, mut nodes: Vec<Str>) -> Result<Verdict, Error> {
        if let Some(departures) = self.departures {
            departures.note(self.source, &nodes).await?;
        }
        let mut verdict = Verdict::default();
        let mut options = self.options.clone();
        let mut others = Vec::from_iter(self.draining.borrow().keys().cloned());
        let cluster = loop {
            let Ok(count) = nodes.len().try_into() else { return Ok(verdict) };
            options.nodes_at_once = count;
            options.targets = Targets::Named([&nodes[..], &others].concat());
            match preflight::gather(self.source, &options).await {
                Ok(Gathered::Snapshot(cluster, _)) => break cluster,
                Ok(Gathered::Forbidden(report)) => verdict.refuse(&mut nodes, |_| true, &report),
                Err(Error::Gather(gather::Error::NoSuchNode { name, .. })) => {
                    nodes.retain(|node| *node != name);
                    others.retain(|node| *node != name);
                    verdict.refused.insert(name, Vec::new());
                }
                Err(error) => return Err(error),
            }
        };

        let mut preflight = Preflight::new(self.source, &cluster, &options, &nodes).await?;
        let passes = |report: &Report| report.exit(&options.policy) == Exit::Ok;
        let mut report = preflight.plan(&nodes).await?.1;
        // A node that is blocked by itself must not hold up those that start with it.
        if !passes(&report) && nodes.len() > 1 {
            for node in nodes.clone() {
                let alone = preflight.plan(std::slice::from_ref(&node)).await?.1;
                if !passes(&alone) {
                    verdict.refuse(&mut nodes, |other| *other == node, &alone);
                }
            }
            report = preflight.plan(&nodes).await?.1;
        }
        if !passes(&report) {
            verdict.refuse(&mut nodes, |_| true, &report);
        }
        if !nodes.is_empty() {
            verdict.warnings = without_notes(&report);
            verdict.settle = preflight.planner.guards.settle;
            let dry_runs = preflight.into_dry_runs();
            verdict.joining = Some(Joining { nodes, cluster, dry_runs });
        }
        Ok(verdict)
    }

    /// The findings are those of all these nodes, so the first that has failed carries them.
    fn on_end(&self, nodes: Vec<NodeOutcome>, mut findings: Vec<Finding>) {
        for node in nodes {
            let Some(turn) = self.draining.borrow_mut().remove(&node.name) else { continue };
            let Turn { place, warnings, settle } = turn;
            let moved = node.moved.len();
            let result = if node.result == NodeResult::Drained {
                DrainResult::Drained { moved, warnings, settle }
            } else {
                DrainResult::Unfinished { moved, findings: std::mem::take(&mut findings) }
            };
            self.reply(place, result);
        }
    }
}

impl Verdict {
    /// Takes the nodes that `is_meant` picks out of `nodes`.
    fn refuse(&mut self, nodes: &mut Vec<Str>, is_meant: impl Fn(&Str) -> bool, report: &Report) {
        for node in nodes.extract_if(.., |node| is_meant(node)) {
            self.refused.insert(node, without_notes(report));
        }
    }
}

fn without_notes(report: &Report) -> Vec<Finding> {
    report.findings.iter().filter(|finding| finding.severity != Severity::Info).cloned().collect()
}

/// Passes on the first thing that each node's drain waits for.
struct Waits<'w, 'd>(&'w Drains<'d>);

impl Observer for Waits<'_, '_> {
    fn event(&mut self, _: &Event) {}

    /// A node's line is followed by those of its workloads, which are indented.
    fn progress(&mut self, lines: &[ProgressLine]) {
        let draining = self.0.draining.borrow();
        for lines in lines.chunk_by(|_, next| next.label.starts_with(' ')) {
            let name = lines[0].label.strip_prefix("node/").unwrap_or_default();
            let Some(turn) = draining.get(name) else { continue };
            let awaited = lines.iter().find_map(|line| match &line.activity {
                Activity::Waiting(what) => Some(format!("{} ({what})", line.label.trim_start())),
                _ => None,
            });
            (self.0.send)(Input::DrainAwaits(turn.place, awaited));
        }
    }
}
