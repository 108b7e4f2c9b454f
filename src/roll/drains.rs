//! The drains of a roll's nodes. Nodes are checked afresh on their turn, and nobody is asked.

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep};

use super::machine::{DrainResult, Input, Reply};
use super::room::Departures;
use super::writes::{PATIENCE, RETRY};
use crate::cluster::{Client, Source};
use crate::drain::events::{Activity, Event, Observer, ProgressLine};
use crate::drain::execute::NodeResult;
use crate::drain::options::Options;
use crate::drain::run::{self, Consent, Ending, Prompt, Question};
use crate::drain::snapshot::gather::Targets;
use crate::drain::{Error, ids};
use crate::k8s::Str;
use crate::report::{Finding, Report, Severity};

struct Unattended<'a, I>(&'a I);

impl<I: Future<Output = ()> + Clone> Prompt for Unattended<'_, I> {
    type Error = Error;

    fn can_ask(&self) -> bool {
        false
    }

    async fn show(&self, _: &Report) -> Result<(), Error> {
        Ok(())
    }

    async fn ask(&self, _: &[Str], _: Question) -> Result<Consent, Error> {
        Ok(Consent::Withheld)
    }

    fn interrupted(&self) -> impl Future<Output = ()> {
        self.0.clone()
    }
}

/// Passes on the first thing that each node's drain waits for.
struct Waits<'w> {
    nodes: &'w [(usize, Str)],
    send: &'w dyn Fn(Input),
}

impl Observer for Waits<'_> {
    fn event(&mut self, _: &Event) {}

    fn progress(&mut self, lines: &[ProgressLine]) {
        for lines in lines.chunk_by(|_, next| next.label.starts_with(' ')) {
            let name = lines[0].label.strip_prefix("node/");
            let Some((place, _)) = self.nodes.iter().find(|(_, node)| Some(&**node) == name) else {
                continue;
            };
            let awaited = lines.iter().find_map(|line| match &line.activity {
                Activity::Waiting(what) => Some(format!("{} ({what})", line.label.trim_start())),
                _ => None,
            });
            (self.send)(Input::DrainAwaits(*place, awaited));
        }
    }
}

/// Drains the nodes that the roll asks for, with one executor at a time.
pub struct Drains<'d> {
    pub source: &'d Source,
    pub client: &'d Client,
    pub options: &'d Options,
    /// `None` where nodes go one at a time, so that none needs to know of another's pods.
    pub departures: Option<&'d Departures>,
    pub send: &'d dyn Fn(Input),
}

impl Drains<'_> {
    pub async fn serve(
        &self,
        mut requests: UnboundedReceiver<Vec<(usize, Str)>>,
        interrupt: &(impl Future<Output = ()> + Clone),
    ) {
        let mut batches = Vec::new();
        while requests.recv_many(&mut batches, usize::MAX).await > 0 {
            let nodes = std::mem::take(&mut batches).concat();
            let ending = self.drain(&nodes, interrupt).await;
            for (place, node) in nodes {
                (self.send)(Input::Reply(place, Reply::Drained(result_for(&node, &ending))));
            }
        }
    }

    async fn drain(
        &self,
        nodes: &[(usize, Str)],
        interrupt: &(impl Future<Output = ()> + Clone),
    ) -> Result<Ending, Error> {
        let names = Vec::from_iter(nodes.iter().map(|(_, name)| name.clone()));
        let mut options =
            Options { targets: Targets::Named(names.clone()), ..self.options.clone() };
        options.nodes_at_once = names.len().try_into().unwrap_or(options.nodes_at_once);
        let started = Instant::now();
        let mut waits = Waits { nodes, send: self.send };
        loop {
            let attempt = async {
                if let Some(departures) = self.departures {
                    departures.note(self.source, &names).await?;
                }
                run::drain(self.source, self.client, &options, &Unattended(interrupt), &mut waits)
                    .await
            };
            match attempt.await {
                Err(error) if error.is_transient() && started.elapsed() < PATIENCE => {
                    tokio::select! {
                        () = sleep(RETRY) => {}
                        () = interrupt.clone() => return Err(error),
                    }
                }
                ending => return ending,
            }
        }
    }
}

fn result_for(node: &Str, ending: &Result<Ending, Error>) -> DrainResult {
    let serious = |findings: &[Finding]| {
        findings.iter().filter(|finding| finding.severity != Severity::Info).cloned().collect()
    };
    match ending {
        Ok(Ending::Refused(check) | Ending::Declined(check)) => {
            DrainResult::Refused(serious(&check.findings))
        }
        Ok(Ending::Executed { check, outcome, .. }) => {
            let own = outcome.nodes.iter().find(|own| own.name == *node);
            let moved = own.map_or(0, |own| own.moved.len());
            let first_failed = outcome.nodes.iter().find(|own| own.result != NodeResult::Drained);
            if own.is_some_and(|own| own.result == NodeResult::Drained) {
                DrainResult::Drained { moved, warnings: serious(&check.findings) }
            } else if first_failed.is_some_and(|first| first.name == *node) {
                DrainResult::Unfinished { moved, findings: outcome.findings.clone() }
            } else {
                DrainResult::Unfinished { moved, findings: Vec::new() }
            }
        }
        Err(error) => {
            let message = format!("The drain of {node} could not start: {error}");
            let findings = vec![Finding::new(ids::DRAIN_STOPPED, Severity::Error, message)];
            DrainResult::Unfinished { moved: 0, findings }
        }
    }
}
