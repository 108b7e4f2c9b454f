//! Hands the pods that a PDB holds to the drain's executor, which surges and evicts them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::cluster::{self, Reading};
use super::events::{Event, Observer};
use super::machine::{Input, SurgeRequest};
use super::options::Options;
use crate::cluster::{Client, Source};
use crate::drain::protection::pods_to_surge;
use crate::drain::{self, DryRuns, Joining, NodeOutcome, Preflight, ProgressLine, Snapshot};
use crate::k8s::Str;
use crate::report::{Allowance, Finding, Severity};

/// Carries out the surges that the machine asks for.
pub(crate) struct Surges<'s> {
    pub source: &'s Source,
    pub options: &'s Options,
    /// What the server has answered to dry runs. The assessments read it too.
    pub dry_runs: &'s RefCell<DryRuns>,
    pub send: &'s dyn Fn(Input),
    /// By node, the UIDs of the pods that the executor is moving.
    pub moving: RefCell<BTreeMap<Str, BTreeSet<Str>>>,
}

/// Passes on the steps of surges and of rollbacks.
pub(crate) struct SurgeSteps<'o, O>(pub &'o O);

impl Surges<'_> {
    /// Answers each request with one [`Input::SurgeEnded`]. Once `stop` ends, surges are rolled back.
    pub(crate) async fn serve(
        &self,
        client: &Client,
        mut requests: UnboundedReceiver<SurgeRequest>,
        stop: impl Future<Output = ()> + Clone,
        observer: &impl Observer,
    ) {
        let (joins, join_inbox) = unbounded_channel();
        let stop_admitting = stop.clone();
        let admit_all = async move {
            let mut batch = Vec::new();
            while requests.recv_many(&mut batch, usize::MAX).await > 0 {
                self.admit(std::mem::take(&mut batch), &joins, stop_admitting.clone()).await;
            }
        };
        let options = self.executor_options(Vec::new());
        let steps = &mut SurgeSteps(observer);
        let on_end = |nodes, findings| self.on_end(nodes, findings);
        let executor = drain::execute_shared(client, &options, join_inbox, stop, steps, on_end);
        futures::join!(Box::pin(admit_all), Box::pin(executor));
    }

    /// A temporary PDB holds a pod just as a strict one of its owner's does, so the executor needs
    /// `--surge`. It is given only the pods that the user's own flags allow it to surge.
    fn executor_options(&self, nodes: Vec<Str>) -> drain::Options {
        let mut options = self.options.drain_of(nodes);
        options.surge = Some(true);
        // It is the other drainer that decides when the node may be shut down.
        options.policy.allow.push(Allowance { id: drain::ids::VOLUME_ATTACHED, object: None });
        options
    }

    /// Has the nodes of these requests join the executor. Each that does not is answered at once.
    async fn admit(
        &self,
        requests: Vec<SurgeRequest>,
        joins: &UnboundedSender<Joining>,
        stop: impl Future<Output = ()>,
    ) {
        let planned = tokio::select! {
            biased;
            () = stop => Ok(None),
            planned = self.plan(&requests) => planned,
        };
        let mut findings = Vec::new();
        match planned {
            Ok(Some(joining)) => drop(joins.send(joining)),
            Ok(None) => {}
            Err(error) => {
                let message = format!("A surge could not start, and is tried again: {error}");
                findings.push(Finding::new(drain::ids::DRAIN_STOPPED, Severity::Error, message));
            }
        }
        for SurgeRequest { node, .. } in requests {
            if !self.moving.borrow().contains_key(&node) {
                (self.send)(Input::SurgeEnded { node, findings: std::mem::take(&mut findings) });
            }
        }
    }

    /// Plans the surges on a fresh snapshot. `None` if none of them can be made any more.
    async fn plan(&self, requests: &[SurgeRequest]) -> Result<Option<Joining>, drain::Error> {
        let mut requested: Vec<Str> = requests.iter().map(|request| request.node.clone()).collect();
        let mut all_nodes = requested.clone();
        all_nodes.extend(self.moving.borrow().keys().cloned());
        let Reading { snapshot, nodes } =
            cluster::read_remaining(self.source, self.options, all_nodes).await?;
        requested.retain(|node| nodes.contains(node));

        let mut options = self.executor_options(nodes);
        options.only_pods =
            Some(requests.iter().flat_map(|request| &request.pods).cloned().collect());
        if requests.iter().any(|request| request.is_retry) {
            self.note_refused_detaches(&snapshot, &options, &requested).await?;
        }
        let dry_runs = self.dry_runs.borrow().clone();
        // The executor would evict any other pod at once, and that is for the other drainer to do.
        let surged = pods_to_surge(&snapshot, &options, &requested, &dry_runs);
        if surged.is_empty() {
            return Ok(None);
        }

        let nodes = surged.keys().cloned().collect();
        let mut moving = self.moving.borrow_mut();
        moving.extend(surged);
        let only_pods = Some(moving.values().flatten().cloned().collect());
        Ok(Some(Joining { nodes, cluster: snapshot, dry_runs, only_pods }))
    }

    /// Asks the server about the detaches in a dry run. A workload whose detach it refuses is then
    /// assessed as one that cannot be surged, and loses its temporary PDB.
    async fn note_refused_detaches(
        &self,
        snapshot: &Snapshot,
        options: &drain::Options,
        nodes: &[Str],
    ) -> Result<(), drain::Error> {
        let mut preflight = Preflight::new(self.source, snapshot, options, nodes).await?;
        preflight.plan_and_check(nodes).await?;
        let refusals = preflight.into_dry_runs().detach_refusals;
        self.dry_runs.borrow_mut().detach_refusals.extend(refusals);
        Ok(())
    }

    /// The findings are those of all these nodes, so the first carries them.
    fn on_end(&self, nodes: Vec<NodeOutcome>, mut findings: Vec<Finding>) {
        for NodeOutcome { name: node, .. } in nodes {
            self.moving.borrow_mut().remove(&node);
            (self.send)(Input::SurgeEnded { node, findings: std::mem::take(&mut findings) });
        }
    }
}

impl<O: Observer> drain::Observer for SurgeSteps<'_, O> {
    fn event(&mut self, event: &drain::Event) {
        self.0.event(&Event::Surge(event.clone()));
    }

    fn progress(&mut self, _: &[ProgressLine]) {}
}
