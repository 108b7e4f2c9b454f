//! Runs the state machine's loop: feeds it the watches' events and the replies to its requests, and
//! starts whatever it asks for. `requests` carries the single requests out.
//!
//! A node's *turn* lasts from its drain until it is back in service. The *check* before a drain
//! simulates that drain.

mod requests;

use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use rustc_hash::FxHashMap;
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep};

use super::drains::Drains;
use super::events::{Event, Observer};
use super::machine::{DrainRequest, Input, Outcome, Output, Roll};
use super::objects::{Node, Pod};
use super::options::Options;
use super::process::Launcher;
use super::record::RollRecord;
use super::room::Departures;
use super::{liveness, order};
use crate::cluster::{Client, Source};
use crate::k8s::{Kind, ListOptions, Str, decode};

/// The longest time between two steps of the state machine, and between two updates of the display.
const TICK: Duration = Duration::from_millis(100);
/// The field selector for the pods that have not finished.
const UNFINISHED_PODS: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// Does all I/O for the state machine of one run.
pub(crate) struct Driver<'d> {
    pub source: &'d Source,
    pub client: &'d Client,
    pub options: &'d Options,
    /// The record that this run gives a node before its turn.
    pub record: &'d RollRecord,
    pub launcher: Launcher<'d>,
    pub observer: &'d dyn Observer,
}

/// The state that the tasks under way share.
struct Shared {
    inputs: UnboundedSender<Input>,
    drain_requests: UnboundedSender<Vec<DrainRequest>>,
    departures: Departures,
    /// For each node's index, the signal that terminates the node's command.
    terminations: RefCell<FxHashMap<usize, Rc<Notify>>>,
}

impl Shared {
    /// Hands the input to the state machine, at its next step.
    fn send(&self, input: Input) {
        // The channel is closed only once the run is over.
        let _ = self.inputs.send(input);
    }

    fn termination_of(&self, index: usize) -> Rc<Notify> {
        self.terminations.borrow_mut().entry(index).or_default().clone()
    }
}

impl Driver<'_> {
    /// Steps the state machine until it is over. When `interrupt` ends, the machine winds down.
    pub(crate) async fn drive(
        &self,
        mut roll: Roll<'_>,
        interrupt: impl Future<Output = ()>,
    ) -> Outcome {
        let interrupt = interrupt.shared();
        let (input_sender, mut inbox) = unbounded_channel();
        let (drain_sender, drain_inbox) = unbounded_channel();
        let shared = Shared {
            inputs: input_sender,
            drain_requests: drain_sender,
            departures: Departures::default(),
            terminations: RefCell::default(),
        };
        let mut watches = pin!(self.watch_forever(&shared, interrupt.clone()));
        let mut drains = Box::pin(self.drain_forever(drain_inbox, &shared, &interrupt));
        let mut tasks = FuturesUnordered::new();
        let mut node_events = FuturesUnordered::new();
        let mut renewal = FuturesUnordered::new();
        let mut last_renewal = Instant::now();
        let mut last_display = Instant::now();
        let mut inputs = Vec::new();
        loop {
            // Unlike an Instant, the wall clock also counts the time in which this machine slept.
            if self.options.until.is_some_and(|end| Timestamp::now() >= end) {
                inputs.insert(0, Input::WindowEnded);
            }
            for output in roll.step(inputs.drain(..), Instant::now()) {
                if let Output::Event(node, event) = output {
                    self.observer.event(&node, &event);
                    if matches!(event, Event::Done { .. }) {
                        shared.departures.forget(&node);
                    }
                    node_events.push(self.create_node_event(node, event).boxed_local());
                } else {
                    tasks.push(self.carry_out(output, &shared).boxed_local());
                }
            }
            if roll.is_over() {
                break;
            }
            if renewal.is_empty() && last_renewal.elapsed() >= liveness::RENEWAL_INTERVAL {
                if let Some(node) = roll.node_to_renew() {
                    renewal.push(self.renew_record(node.clone()).boxed_local());
                }
                last_renewal = Instant::now();
            }
            if last_display.elapsed() >= TICK {
                self.observer.progress(Some(&roll.progress()));
                last_display = Instant::now();
            }
            tokio::select! {
                biased;
                () = &mut watches => {}
                () = &mut drains => {}
                Some(()) = tasks.next() => {}
                Some(()) = renewal.next() => {}
                Some(()) = node_events.next() => {}
                _ = inbox.recv_many(&mut inputs, usize::MAX) => {}
                () = sleep(TICK) => {}
            }
            while let Ok(input) = inbox.try_recv() {
                inputs.push(input);
            }
        }
        self.observer.progress(None);
        while node_events.next().await.is_some() {}
        roll.into_outcome()
    }

    /// Tells the state machine of each change to a node, a pod or a Service, and of the interrupt.
    async fn watch_forever(&self, shared: &Shared, interrupt: impl Future<Output = ()>) {
        let all = ListOptions::all();
        let unfinished = ListOptions { fields: Some(UNFINISHED_PODS.into()), ..ListOptions::all() };
        let [services, nodes, pods] = [Kind::SERVICE, Kind::NODE, Kind::POD];
        let decode_service = |json: &[u8]| decode(json);
        let on_service = |event| shared.send(Input::Services(event));
        let on_node = |event| shared.send(Input::Nodes(event));
        let on_pod = |event| shared.send(Input::Pods(event));
        futures::join!(
            interrupt.map(|()| shared.send(Input::Interrupted)),
            self.client.list_and_watch(&services, &all, &decode_service, on_service),
            self.client.list_and_watch(&nodes, &all, &Node::decode, on_node),
            self.client.list_and_watch(&pods, &unfinished, &Pod::decode, on_pod),
        );
    }

    /// Drains the nodes that arrive as requests.
    async fn drain_forever(
        &self,
        requests: UnboundedReceiver<Vec<DrainRequest>>,
        shared: &Shared,
        interrupt: &(impl Future<Output = ()> + Clone),
    ) {
        let mut options = self.options.for_drain_of(Vec::new());
        options.reason = Some(self.reason());
        let width = self.options.max_unavailable.resolve(self.record.size);
        let departures = (width.get() > 1).then_some(&shared.departures);
        let to_machine = |input| shared.send(input);
        let drains = Drains::new(self.source, &options, departures, &to_machine);
        drains.serve(self.client, requests, interrupt).await;
        std::future::pending().await
    }

    /// Does what the state machine has asked for, and sends it the answer.
    async fn carry_out(&self, output: Output, shared: &Shared) {
        match output {
            Output::Select(selection) => {
                let select =
                    order::select(self.source, self.options, &shared.departures, selection);
                // After an error no node is selected. The roll then goes on with one node at a time,
                // and the check before that node's drain reports an error that lasts.
                shared.send(Input::Selected(Box::pin(select).await.unwrap_or_default()));
            }
            Output::Check => shared.send(Input::Checked(self.run_check().await)),
            Output::Drain(nodes) => {
                let _ = shared.drain_requests.send(nodes);
            }
            Output::Request(index, request) => {
                let reply = self.answer(request, &shared.termination_of(index)).await;
                shared.send(Input::Reply(index, reply));
            }
            Output::Terminate(index) => shared.termination_of(index).notify_one(),
            // The loop shows each event itself, so that the events keep their order.
            Output::Event(..) => {}
        }
    }

    /// The reason that goes into the drains' records and the nodes' Events.
    fn reason(&self) -> Str {
        self.record.reason.clone().unwrap_or("kubectl safeops roll".into())
    }
}
