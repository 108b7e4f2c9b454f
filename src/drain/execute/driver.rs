//! Sends what the executor asks for, and brings it the answers.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures::future::{AbortHandle, Abortable, LocalBoxFuture, join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep, sleep_until};

use super::executor::{Closing, Executor, NodeCleanup, NodeClosing};
use super::messages::{Cordoned, Input, Output, PodWrite, Presence};
use super::objects::Object;
use super::watches::Watch;
use super::{NodeOutcome, NodeResult, OUTAGE, Outcome, new_run, progress};
use crate::cluster::{ApiError, Client, Request, WatchEvent};
use crate::drain::events::{Event, Observer};
use crate::drain::findings::not_put_back;
use crate::drain::options::{Mode, Options};
use crate::drain::plan::{Plan, Planner};
use crate::drain::snapshot::{Interner, Node, Pod};
use crate::drain::writes::cordon::{self, Intent, Placed};
use crate::drain::writes::eviction::EvictionResponse;
use crate::drain::writes::node_event::{self, NodeEvent};
use crate::drain::writes::restore::restore_all;
use crate::drain::writes::{pod, reservation};
use crate::k8s::{Kind, ObjectRef, Str, decode};
use crate::report::{Finding, Severity};

/// The executor's timers, and the progress shown, are this fine.
const TICK: Duration = Duration::from_millis(100);
/// How long a stopping run waits to learn what became of its last writes.
const LAST_REPLIES: Duration = Duration::from_secs(1);
/// For cleanup up. Short, as the user may be waiting at a terminal. What is left, `--undo` restores.
const PATIENCE: Duration = Duration::from_secs(5);

/// Makes the requests of one executor.
pub(super) struct Driver<'d> {
    client: &'d Client,
    options: &'d Options,
    pub run: Str,
    inputs: UnboundedSender<Input>,
    watches: RefCell<BTreeMap<Watch, AbortHandle>>,
    /// How each node was found, by its place in the run.
    found: RefCell<BTreeMap<usize, cordon::State>>,
}

/// The requests that are under way, and the answers that the executor has yet to take in.
pub(super) struct Requests<'d> {
    driver: &'d Driver<'d>,
    in_flight: FuturesUnordered<LocalBoxFuture<'d, ()>>,
    inbox: UnboundedReceiver<Input>,
    inputs: Vec<Input>,
    shown: Instant,
}

pub async fn execute<'a>(
    client: &Client,
    planner: &Planner<'a>,
    plan: &Plan<'a>,
    interrupt: impl Future<Output = ()>,
    observer: &mut impl Observer,
) -> Outcome {
    let (driver, inbox) = Driver::new(client, planner.options);
    let mut requests = Requests::new(&driver, inbox);
    let mut executor = Executor::new(driver.run.clone(), planner, plan, Instant::now());
    let mut interrupt = pin!(interrupt);
    let mut interrupted = false;
    while !interrupted {
        requests.step(&mut executor, observer);
        if executor.is_over() {
            break;
        }
        tokio::select! {
            biased;
            () = &mut interrupt => interrupted = true,
            () = requests.await_news() => {}
        }
    }
    requests.wind_down(&mut executor, observer).await;
    let (nodes, findings) = driver.close(executor.close(), observer).await;
    observer.progress(&[]);
    Outcome { nodes, findings, interrupted }
}

impl<'d> Requests<'d> {
    pub fn new(driver: &'d Driver<'d>, inbox: UnboundedReceiver<Input>) -> Self {
        let in_flight = FuturesUnordered::new();
        Self { driver, in_flight, inbox, inputs: Vec::new(), shown: Instant::now() }
    }

    fn take_inputs(&mut self) -> Vec<Input> {
        self.inputs.extend(std::iter::from_fn(|| self.inbox.try_recv().ok()));
        std::mem::take(&mut self.inputs)
    }

    /// Tells the executor what has happened, and starts the requests that it asks for.
    pub fn step(&mut self, executor: &mut Executor<'_, '_>, observer: &mut impl Observer) {
        for output in executor.step(self.take_inputs(), Instant::now()) {
            match output {
                Output::Tell(event) => observer.event(&event),
                request => self.in_flight.push(self.driver.send(request).boxed_local()),
            }
        }
        if self.shown.elapsed() >= TICK && !executor.is_over() {
            observer.progress(&progress::lines(&executor.state()));
            self.shown = Instant::now();
        }
    }

    /// Drives the requests until the next step is due. It may be cancelled.
    pub async fn await_news(&mut self) {
        tokio::select! {
            biased;
            Some(()) = self.in_flight.next() => {}
            _ = self.inbox.recv_many(&mut self.inputs, usize::MAX) => {}
            () = sleep(TICK) => {}
        }
    }

    /// Waits a moment for the answers to the last writes, and drops the other requests.
    pub async fn wind_down(
        mut self,
        executor: &mut Executor<'_, '_>,
        observer: &mut impl Observer,
    ) {
        let deadline = Instant::now() + LAST_REPLIES;
        loop {
            for output in executor.wind_down(self.take_inputs(), Instant::now()) {
                if let Output::Tell(event) = output {
                    observer.event(&event);
                }
            }
            tokio::select! {
                biased;
                () = std::future::ready(()), if !executor.has_writes_in_flight() => break,
                () = sleep_until(deadline) => break,
                Some(()) = self.in_flight.next() => {}
            }
        }
    }
}

impl<'d> Driver<'d> {
    /// With the channel on which its answers arrive.
    pub fn new(client: &'d Client, options: &'d Options) -> (Self, UnboundedReceiver<Input>) {
        let (inputs, inbox) = unbounded_channel();
        let (watches, found) = Default::default();
        (Self { client, options, run: new_run(), inputs, watches, found }, inbox)
    }

    fn reply(&self, input: Input) {
        // Nobody listens once the drain is over.
        let _ = self.inputs.send(input);
    }

    async fn send(&self, output: Output) {
        match output {
            Output::StartWatch(watch) => {
                let (handle, registration) = AbortHandle::new_pair();
                self.watches.borrow_mut().insert(watch.clone(), handle);
                let _ = Abortable::new(self.watch(&watch), registration).await;
            }
            Output::StopWatch(watch) => {
                self.watches.borrow_mut().remove(&watch).iter().for_each(AbortHandle::abort)
            }
            Output::Cordon { node, name, intent } => {
                self.reply(Input::Cordoned {
                    node,
                    result: self.cordon(node, &name, &intent).await,
                });
            }
            Output::Acknowledge { node, name, acknowledged } => {
                // Without it the other drain waits a while longer, and no harm is done.
                let _ =
                    cordon::acknowledge(self.client, &name, &self.run, &acknowledged, OUTAGE).await;
                self.reply(Input::Acknowledged { node });
            }
            Output::GetNode { node, name } => {
                self.reply(Input::Node { node, presence: self.presence(&name).await })
            }
            Output::Verify { node, name } => {
                let (presence, pods) = futures::join!(self.presence(&name), self.pods_on(&name));
                let pods = presence.and_then(|presence| {
                    self.reply(Input::Node { node, presence: Ok(presence) });
                    pods
                });
                self.reply(Input::Pods { node, pods });
            }
            Output::Write(pod, write) => {
                let response = self.write(&pod, &write).await;
                self.reply(Input::Written { uid: pod.uid, response });
            }
            Output::Tell(_) => {}
        }
    }

    /// One that the drain can do without ends if it is refused from the start.
    async fn watch(&self, watch: &Watch) {
        let ((kind, options), interner) = (watch.collection(), RefCell::new(Interner::default()));
        let (has_listed, refused) = (std::cell::Cell::new(false), Notify::new());
        let decode = |json: &[u8]| Object::decode(watch, json, &mut interner.borrow_mut());
        let report = |event| {
            match &event {
                WatchEvent::Stale(error) if error.code() == Some(403) && !has_listed.get() => {
                    refused.notify_one()
                }
                WatchEvent::Replaced(_) => has_listed.set(true),
                _ => {}
            }
            self.reply(Input::Cache(watch.clone(), event));
        };
        tokio::select! {
            () = self.client.list_and_watch(&kind, &options, &decode, report) => {}
            () = refused.notified(), if !watch.is_essential() => {}
        }
    }

    async fn cordon(
        &self,
        node: usize,
        name: &str,
        intent: &Intent,
    ) -> Result<Cordoned, cordon::Error> {
        let patience = self.options.timeout.map_or(OUTAGE, |limit| limit.min(OUTAGE));
        let note =
            |state: &cordon::State| drop(self.found.borrow_mut().insert(node, state.clone()));
        let placed = cordon::place(self.client, name, intent, patience, note).await?;
        if let Some(reason) = self.options.reason.as_ref().filter(|_| placed != Placed::NodeDeleted)
        {
            node_event::create(self.client, name, NodeEvent::Draining, reason).await;
        }
        let found = self.found.borrow().get(&node).cloned().unwrap_or_default();
        Ok(Cordoned {
            placed,
            was_cordoned: found.cordoned,
            earlier_run: found.record.map(|it| it.run),
        })
    }

    async fn presence(&self, name: &str) -> Result<Presence, ApiError> {
        match self.client.read_as::<Node>(&Request::get(&Kind::NODE.object_path("", name))).await {
            Ok(node) if node.spec.unschedulable => Ok(Presence::Cordoned),
            Ok(_) => Ok(Presence::Schedulable),
            Err(error) if error.code() == Some(404) => Ok(Presence::Deleted),
            Err(error) => Err(error),
        }
    }

    async fn pods_on(&self, node: &Str) -> Result<Vec<Pod>, ApiError> {
        let (kind, options) = Watch::PodsOn(node.clone()).collection();
        let (mut pods, mut interner) = (Vec::new(), Interner::default());
        let mut keep = |json: &[u8]| decode(json).map(|pod| pods.push(interner.pod(pod)));
        self.client.list(&kind, &options, &mut keep).await?;
        Ok(pods)
    }

    async fn write(&self, pod: &Pod, write: &PodWrite) -> EvictionResponse {
        match write {
            PodWrite::Detach(record) => self.client.send(&pod::detach(pod, record)).await.into(),
            PodWrite::Withdraw(withdrawal) => withdrawal.send(self.client, pod, self.options).await,
            PodWrite::Evict(removal) => removal.send(self.client, pod, self.options).await,
        }
    }

    pub async fn close(
        &self,
        closing: Closing,
        observer: &mut impl Observer,
    ) -> (Vec<NodeOutcome>, Vec<Finding>) {
        let Closing { reserved, surged, settle, nodes, mut findings } = closing;
        // A place that cannot be given back expires within two minutes.
        join_all(reserved.iter().map(|(pod, pdb)| reservation::release(self.client, pod, pdb)))
            .await;
        for (pod, restored) in restore_all(self.client, &surged, settle, PATIENCE, observer).await {
            findings.extend(restored.err().map(|error| not_put_back(pod.object(), &error)));
        }
        let results = join_all(nodes.iter().map(|node| self.close_node(node))).await;
        let outcomes = nodes.into_iter().zip(results).map(|(node, (result, failure))| {
            if result == NodeResult::Unchanged && node.is_newly_cordoned {
                observer.event(&Event::Uncordoned(node.name.clone()));
            }
            findings.extend(failure);
            NodeOutcome { name: node.name, result, moved: node.moved, remaining: node.remaining }
        });
        (outcomes.collect(), findings)
    }

    async fn close_node(&self, node: &NodeClosing) -> (NodeResult, Option<Finding>) {
        let failure =
            |error: &cordon::Error| not_put_back(ObjectRef::of(&Kind::NODE, "", &node.name), error);
        let found = self.found.borrow().get(&node.index).cloned();
        match (node.cleanup, found) {
            (NodeCleanup::Drained, _) => {
                let untidy = cordon::tidy(self.client, &node.name, PATIENCE).await.err().map(
                    |error| Finding {
                        severity: Severity::Info,
                        message: format!(
                            "It is drained, but its record still lists what was awaited: {error}"
                        ),
                        ..failure(&error)
                    },
                );
                (NodeResult::Drained, untidy)
            }
            (_, None) if self.options.mode != Mode::BestEffort => (NodeResult::Unchanged, None),
            (NodeCleanup::PutBack, Some(found)) => {
                match cordon::put_back(self.client, &node.name, &self.run, &found, PATIENCE).await {
                    Ok(true) => (NodeResult::Unchanged, None),
                    Ok(false) => (NodeResult::Cordoned, None),
                    Err(error) => (NodeResult::Cordoned, Some(failure(&error))),
                }
            }
            _ => (NodeResult::Cordoned, None),
        }
    }
}
