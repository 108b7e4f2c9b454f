//! Makes the requests that an executor asks for, and cleans up when its nodes have ended.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A withdrawn pod is marked not ready, and then
//! settles: it runs on until the proxies have dropped it. A node's awaited workloads must have
//! their ready pods back before it counts as drained. A node's record is the annotation in which a
//! drain notes its cordon and what it awaits.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::{AbortHandle, Abortable};
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;

use super::executor::{Closing, NodeCleanup, NodeClosing};
use super::messages::{Cordoned, Input, Output, PodWrite, Presence};
use super::objects::{CordonedNode, Object};
use super::watches::Watch;
use super::{LONGEST_OUTAGE, NodeOutcome, NodeResult, Outcome, new_run};
use crate::cluster::{ApiError, Client, Request, WatchEvent, retry};
use crate::concurrent::join_all;
use crate::drain::events::{Event, Observer};
use crate::drain::findings::not_put_back;
use crate::drain::options::{Mode, Options};
use crate::drain::snapshot::{Interner, Node, Pod, Retries, WireWorkload, WorkloadRef};
use crate::drain::writes::cordon::{self, Intent, Placed};
use crate::drain::writes::eviction::EvictionResponse;
use crate::drain::writes::node_event::{self, NodeEvent};
use crate::drain::writes::restore::restore_all;
use crate::drain::writes::{pod, reservation};
use crate::k8s::{Kind, ListOptions, ObjectRef, Str, decode};
use crate::report::{Finding, Severity};

/// The limit on each write of the cleanup. It is short, as the user may be waiting at a terminal, and
/// `--undo` restores what is left.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(5);

/// The connection between one run and the API server.
pub(crate) struct Requests<'d> {
    client: &'d Client,
    options: &'d Options,
    /// The name of the run, which its records carry.
    pub run_name: Str,
    /// Where replies and watch events go.
    inputs: UnboundedSender<Input>,
    /// The handle that ends each running watch.
    watches: RefCell<BTreeMap<Watch, AbortHandle>>,
    /// By index, each node as it was before this run cordoned it.
    nodes_as_found: RefCell<BTreeMap<usize, cordon::State>>,
}

/// The state in which the cleanup has left a node.
struct CleanedNode {
    result: NodeResult,
    /// What the cleanup could not do.
    failure: Option<Finding>,
}

impl<'d> Requests<'d> {
    pub(crate) fn new(
        client: &'d Client,
        options: &'d Options,
        inputs: UnboundedSender<Input>,
    ) -> Self {
        Self {
            client,
            options,
            run_name: new_run(),
            inputs,
            watches: RefCell::default(),
            nodes_as_found: RefCell::default(),
        }
    }

    fn reply(&self, input: Input) {
        // Nobody listens once the drain is over.
        let _ = self.inputs.send(input);
    }

    /// Makes the request, and sends its reply to the executor. For a watch, this lasts until the watch
    /// is stopped.
    pub(crate) async fn send(&self, output: Output) {
        match output {
            Output::StartWatch(watch) => {
                let (handle, registration) = AbortHandle::new_pair();
                self.watches.borrow_mut().insert(watch.clone(), handle);
                let _ = Abortable::new(self.watch(&watch), registration).await;
            }
            Output::StopWatch(watch) => {
                if let Some(handle) = self.watches.borrow_mut().remove(&watch) {
                    handle.abort();
                }
            }
            Output::Cordon { node, name, intent } => {
                let result = self.cordon(node, &name, &intent).await;
                self.reply(Input::Cordoned { node, result });
            }
            Output::Acknowledge { node, name, acknowledged } => {
                // If this fails, the other drain only waits a while longer.
                let run = &self.run_name;
                let _ = cordon::acknowledge(self.client, &name, run, &acknowledged, LONGEST_OUTAGE)
                    .await;
                self.reply(Input::Acknowledged { node });
            }
            Output::GetNode { node, name } => {
                let presence = self.read_node(&name).await;
                self.reply(Input::Node { node, presence });
            }
            Output::Verify { node, name } => self.verify(node, &name).await,
            Output::GetJob { uid, job } => {
                let retries = self.read_job(&job).await;
                self.reply(Input::Job { uid, retries });
            }
            Output::Write(pod, write) => {
                let response = self.write(&pod, &write).await;
                self.reply(Input::Written { uid: pod.uid, response });
            }
            Output::Tell(_) => {}
        }
    }

    /// Passes each event of the watch on. A watch that the drain can do without ends if its first list
    /// is forbidden.
    async fn watch(&self, watch: &Watch) {
        if *watch == Watch::CordonedNodes && self.options.has_other_drainer {
            return self.watch_draining_nodes().await;
        }
        let (kind, query) = watch.collection();
        let interner = RefCell::new(Interner::default());
        let decode = |json: &[u8]| Object::decode(watch, json, &mut interner.borrow_mut());
        let has_listed = Cell::new(false);
        let forbidden = Notify::new();
        let on_event = |event| {
            match &event {
                WatchEvent::Stale(error) if error.code() == Some(403) && !has_listed.get() => {
                    forbidden.notify_one();
                }
                WatchEvent::Replaced(_) => has_listed.set(true),
                _ => {}
            }
            self.reply(Input::Watched(watch.clone(), event));
        };
        tokio::select! {
            () = self.client.list_and_watch(&kind, &query, &decode, on_event) => {}
            () = forbidden.notified(), if !watch.is_essential() => {}
        }
    }

    /// Stands in for the watch of cordoned nodes beside another drainer, which may taint a node in
    /// place of a cordon. No field selector picks the tainted nodes, so this filters all of them.
    async fn watch_draining_nodes(&self) {
        let to_object = |node: Node| Object::Node(CordonedNode::new(node));
        let on_event = |event: WatchEvent<Node>| {
            let event = match event {
                WatchEvent::Replaced(nodes) => {
                    let draining = nodes.into_iter().filter(Node::is_being_drained);
                    WatchEvent::Replaced(draining.map(to_object).collect())
                }
                WatchEvent::Applied(node) if node.is_being_drained() => {
                    WatchEvent::Applied(to_object(node))
                }
                WatchEvent::Applied(node) | WatchEvent::Deleted(node) => {
                    WatchEvent::Deleted(to_object(node))
                }
                WatchEvent::Stale(error) => WatchEvent::Stale(error),
            };
            self.reply(Input::Watched(Watch::CordonedNodes, event));
        };
        self.client
            .list_and_watch(&Kind::NODE, &ListOptions::all(), &decode::<Node>, on_event)
            .await;
    }

    async fn cordon(
        &self,
        node: usize,
        name: &str,
        intent: &Intent,
    ) -> Result<Cordoned, cordon::Error> {
        let timeout = LONGEST_OUTAGE.min(self.options.timeout.unwrap_or(Duration::MAX));
        let remember = |found: &cordon::State| {
            self.nodes_as_found.borrow_mut().insert(node, found.clone());
        };
        let placed = cordon::place(self.client, name, intent, timeout, remember).await?;
        if placed != Placed::NodeDeleted
            && let Some(reason) = &self.options.reason
        {
            node_event::create(self.client, name, NodeEvent::Draining, reason).await;
        }
        let found = self.nodes_as_found.borrow().get(&node).cloned().unwrap_or_default();
        let earlier_run = found.record.map(|record| record.run);
        Ok(Cordoned { placed, was_cordoned: found.cordoned, earlier_run })
    }

    /// Reads the node and lists its pods. The list counts only if the node could be read too.
    async fn verify(&self, node: usize, name: &Str) {
        let (presence, pods) = futures::join!(self.read_node(name), self.list_pods_on(name));
        match presence {
            Ok(presence) => {
                self.reply(Input::Node { node, presence: Ok(presence) });
                self.reply(Input::Pods { node, pods });
            }
            Err(error) => self.reply(Input::Pods { node, pods: Err(error) }),
        }
    }

    async fn read_node(&self, name: &str) -> Result<Presence, ApiError> {
        let get = Request::get(&Kind::NODE.object_path("", name));
        match self.client.read_as::<Node>(&get).await {
            Ok(node) if node.spec.unschedulable => Ok(Presence::Cordoned),
            Ok(node) if self.options.has_other_drainer && node.is_tainted_for_removal() => {
                Ok(Presence::Cordoned)
            }
            Ok(_) => Ok(Presence::Schedulable),
            Err(error) if error.code() == Some(404) => Ok(Presence::Deleted),
            Err(error) => Err(error),
        }
    }

    /// The retries that the Job has left, or `None` if the Job has been deleted.
    async fn read_job(&self, job: &WorkloadRef) -> Result<Option<Retries>, ApiError> {
        let get = Request::get(&Kind::JOB.object_path(&job.namespace, &job.name));
        retry(LONGEST_OUTAGE, async || match self.client.read_as::<WireWorkload>(&get).await {
            Ok(job) => Ok(Some(Retries::of(&job))),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        })
        .await
    }

    async fn list_pods_on(&self, node: &Str) -> Result<Vec<Pod>, ApiError> {
        let (_, query) = Watch::PodsOn(node.clone()).collection();
        pod::list(self.client, &query).await
    }

    async fn write(&self, pod: &Pod, write: &PodWrite) -> EvictionResponse {
        match write {
            PodWrite::Detach(record) => {
                self.client.send(&pod::detach(pod, record, self.options)).await.into()
            }
            PodWrite::Withdraw(withdrawal) => withdrawal.send(self.client, pod, self.options).await,
            PodWrite::Evict(removal) => removal.send(self.client, pod, self.options).await,
        }
    }

    /// Gives places in PDBs back, rolls surges back, and leaves each node as `closing` says.
    pub(crate) async fn clean_up(&self, closing: Closing, observer: &mut impl Observer) -> Outcome {
        let Closing { reserved, surged, settle, nodes, mut findings } = closing;
        reservation::release_all(self.client, &reserved).await;
        let restored = restore_all(self.client, &surged, settle, CLEANUP_TIMEOUT, observer).await;
        for (pod, result) in restored {
            if let Err(error) = result {
                findings.push(not_put_back(pod.object(), &error));
            }
        }

        let cleaned = join_all(nodes.iter().map(|node| self.clean_up_node(node))).await;
        let mut outcomes = Vec::new();
        for (node, CleanedNode { result, failure }) in nodes.into_iter().zip(cleaned) {
            if result == NodeResult::Unchanged && node.is_newly_cordoned {
                observer.event(&Event::Uncordoned(node.name.clone()));
            }
            findings.extend(failure);
            let NodeClosing { name, moved, remaining, .. } = node;
            outcomes.push(NodeOutcome { name, result, moved, remaining });
        }
        Outcome { nodes: outcomes, findings, interrupted: false }
    }

    async fn clean_up_node(&self, node: &NodeClosing) -> CleanedNode {
        let left_as = |result| CleanedNode { result, failure: None };
        let found = self.nodes_as_found.borrow().get(&node.index).cloned();
        match (node.cleanup, found) {
            _ if self.options.has_other_drainer => left_as(NodeResult::Unchanged),
            (NodeCleanup::Drained, _) => {
                CleanedNode { result: NodeResult::Drained, failure: self.tidy(&node.name).await }
            }
            (NodeCleanup::PutBack, Some(found)) => self.put_back(&node.name, &found).await,
            (NodeCleanup::KeepCordon, Some(_)) => left_as(NodeResult::Cordoned),
            // A best-effort drain cordons its nodes before the executor starts.
            (_, None) if self.options.mode == Mode::BestEffort => left_as(NodeResult::Cordoned),
            (_, None) => left_as(NodeResult::Unchanged),
        }
    }

    /// Drops what was awaited from a drained node's record. Returns a note if that fails.
    async fn tidy(&self, name: &str) -> Option<Finding> {
        let error = cordon::tidy(self.client, name, CLEANUP_TIMEOUT).await.err()?;
        Some(Finding {
            severity: Severity::Info,
            message: format!("It is drained, but its record still lists what was awaited: {error}"),
            ..not_put_back(ObjectRef::of(&Kind::NODE, "", name), &error)
        })
    }

    async fn put_back(&self, name: &str, found: &cordon::State) -> CleanedNode {
        match cordon::put_back(self.client, name, &self.run_name, found, CLEANUP_TIMEOUT).await {
            Ok(true) => CleanedNode { result: NodeResult::Unchanged, failure: None },
            Ok(false) => CleanedNode { result: NodeResult::Cordoned, failure: None },
            Err(error) => {
                let failure = not_put_back(ObjectRef::of(&Kind::NODE, "", name), &error);
                CleanedNode { result: NodeResult::Cordoned, failure: Some(failure) }
            }
        }
    }
}
