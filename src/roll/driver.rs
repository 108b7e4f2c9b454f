//! Does what the state machine asks for, and brings it the answers.

use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use rustc_hash::FxHashMap;
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep};

use super::command::{Host, NodeCommand};
use super::drains::Drains;
use super::events::{Event, Observer};
use super::machine::{
    CommandResult, Input, LeaseReading, Outcome, Output, Reply, Request, Roll, USUAL_DURATION,
};
use super::objects::{Node, Pod};
use super::options::Options;
use super::process::Launcher;
use super::record::{self, RollRecord};
use super::room::Departures;
use super::{liveness, order, writes};
use crate::cluster::{self, Client, Source};
use crate::drain::writes::cordon::Intent;
use crate::drain::writes::node_event::{self, NodeEvent};
use crate::k8s::{Kind, ListOptions, Str, decode};

/// The state machine's timers, and the progress shown, are this fine.
const TICK: Duration = Duration::from_millis(100);
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";
const NODE_LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

pub struct Driver<'d, O> {
    pub source: &'d Source,
    pub client: &'d Client,
    pub options: &'d Options,
    /// What a node records before its turn.
    pub record: &'d RollRecord,
    pub launcher: Launcher<'d>,
    pub observer: &'d O,
}

/// What the requests under way share.
struct Channels<I> {
    inputs: UnboundedSender<Input>,
    drains: UnboundedSender<Vec<(usize, Str)>>,
    departures: Departures,
    interrupt: I,
    /// By the node's place, what terminates its command.
    stops: RefCell<FxHashMap<usize, Rc<Notify>>>,
}

impl<I> Channels<I> {
    fn send(&self, input: Input) {
        // Nobody listens once the roll is over.
        let _ = self.inputs.send(input);
    }
}

impl<O: Observer> Driver<'_, O> {
    pub async fn drive(&self, mut roll: Roll<'_>, interrupt: impl Future<Output = ()>) -> Outcome {
        let (inputs, mut inbox) = unbounded_channel();
        let (drains, drains_inbox) = unbounded_channel();
        let channels = Channels {
            inputs,
            drains,
            departures: Departures::default(),
            interrupt: interrupt.shared(),
            stops: RefCell::default(),
        };
        let mut background = pin!(self.listen(&channels));
        let mut drains = Box::pin(self.drain(drains_inbox, &channels));
        let mut renewals = FuturesUnordered::new();
        let mut renewed = Instant::now();
        let (mut requests, mut events) = (FuturesUnordered::new(), FuturesUnordered::new());
        let (mut inputs, mut shown) = (Vec::new(), Instant::now());
        loop {
            // The wall clock also counts the time in which this machine was asleep.
            if self.options.until.is_some_and(|end| Timestamp::now() >= end) {
                inputs.insert(0, Input::WindowEnded);
            }
            for output in roll.step(inputs.drain(..), Instant::now()) {
                match output {
                    Output::Tell(node, event) => {
                        self.observer.event(&node, &event);
                        if matches!(event, Event::Done { .. }) {
                            channels.departures.forget(&node);
                        }
                        events.push(self.record_event(node, event));
                    }
                    output => requests.push(self.carry_out(output, &channels)),
                }
            }
            if roll.is_over() {
                break;
            }
            if renewed.elapsed() >= liveness::RENEWAL && renewals.is_empty() {
                renewals.extend(roll.node_to_renew().map(|node| self.renew(node.clone())));
                renewed = Instant::now();
            }
            if shown.elapsed() >= TICK {
                self.observer.progress(Some(&roll.progress()));
                shown = Instant::now();
            }
            tokio::select! {
                biased;
                () = &mut background => {}
                () = &mut drains => {}
                Some(()) = requests.next() => {}
                Some(()) = renewals.next() => {}
                Some(()) = events.next() => {}
                _ = inbox.recv_many(&mut inputs, usize::MAX) => {}
                () = sleep(TICK) => {}
            }
            inputs.extend(std::iter::from_fn(|| inbox.try_recv().ok()));
        }
        self.observer.progress(None);
        events.count().await;
        roll.close()
    }

    /// Never ends.
    async fn listen(&self, channels: &Channels<impl Future<Output = ()> + Clone>) {
        let (nodes, all) = (Kind::NODE, ListOptions::all());
        let (pods, running) =
            (Kind::POD, ListOptions { fields: Some(UNFINISHED.into()), ..ListOptions::all() });
        let services = Kind::SERVICE;
        let decode_service = |json: &[u8]| decode(json);
        let on_service = |event| channels.send(Input::Services(event));
        futures::join!(
            self.client.list_and_watch(&services, &all, &decode_service, on_service),
            channels.interrupt.clone().map(|()| channels.send(Input::Interrupted)),
            self.client
                .list_and_watch(&nodes, &all, &Node::decode, |it| channels.send(Input::Nodes(it))),
            self.client
                .list_and_watch(&pods, &running, &Pod::decode, |it| channels.send(Input::Pods(it))),
        );
    }

    /// Never ends.
    async fn drain(
        &self,
        requests: UnboundedReceiver<Vec<(usize, Str)>>,
        channels: &Channels<impl Future<Output = ()> + Clone>,
    ) {
        let mut options = self.options.drain_of(Vec::new());
        options.reason = Some(self.reason());
        let is_wide = self.options.max_unavailable.of(self.record.size).get() > 1;
        let departures = is_wide.then_some(&channels.departures);
        let send = |input| channels.send(input);
        let drains = Drains::new(self.source, &options, departures, &send);
        drains.serve(self.client, requests, &channels.interrupt).await;
        std::future::pending().await
    }

    /// Shows other machines that this run is alive. The next renewal makes up for one that fails.
    async fn renew(&self, node: Str) {
        let renew = |record: &mut RollRecord| {
            if record.run == self.record.run {
                record.renewed = Some(record::now());
            }
        };
        let _ = writes::amend(self.client, &node, liveness::RENEWAL, renew).await;
    }

    async fn carry_out(
        &self,
        output: Output,
        channels: &Channels<impl Future<Output = ()> + Clone>,
    ) {
        match output {
            Output::Select(selection) => {
                // Without an answer no node joins another, and each has a check of its own.
                let nodes =
                    order::select(self.source, self.options, &channels.departures, selection);
                channels.send(Input::Selected(Box::pin(nodes).await.unwrap_or_default()));
            }
            Output::Check => channels.send(Input::Checked(self.check().await)),
            Output::Drain(nodes) => drop(channels.drains.send(nodes)),
            Output::Request(place, request) => {
                channels.send(Input::Reply(place, self.answer(place, request, channels).await));
            }
            Output::Terminate(place) => {
                channels.stops.borrow_mut().entry(place).or_default().notify_one()
            }
            Output::Tell(..) => {}
        }
    }

    async fn answer(
        &self,
        place: usize,
        request: Request,
        channels: &Channels<impl Future<Output = ()> + Clone>,
    ) -> Reply {
        let Self { client, options, .. } = self;
        // The command may have taken the API server away.
        let patience = options.wait_timeout.max(writes::PATIENCE);
        match request {
            Request::Record(write) => Reply::Recorded(
                write.send(client, patience).await.map(|stored| stored.map(Box::new)),
            ),
            Request::Withdraw(pods) => Reply::Withdrawn(self.withdraw(&pods).await),
            Request::ReadLease(node) => Reply::Lease(self.read_lease(&node).await),
            Request::Run(host) => {
                let stop = channels.stops.borrow_mut().entry(place).or_default().clone();
                let print = |line| self.observer.event(&host.name, &Event::Output(line));
                Reply::Exited(
                    self.run(options.command.as_ref(), &host, stop.notified(), print).await,
                )
            }
            Request::Uncordon(node) => {
                Reply::Uncordoned(writes::uncordon(client, &node, patience).await)
            }
            Request::Cordon(node) => {
                let run = self.record.roll.clone();
                let reason = Some(self.reason());
                let intent = Intent { run, reason, ..Intent::default() };
                Reply::Cordoned(writes::cordon(client, &node, &intent).await)
            }
        }
    }

    async fn withdraw(&self, pods: &[(Str, Str)]) -> Result<(), String> {
        let requests =
            pods.iter().map(|(namespace, name)| writes::withdraw(self.client, namespace, name));
        let mut errors = join_all(requests).await.into_iter().filter_map(Result::err);
        match errors.find(|error| matches!(error.code(), Some(400 | 403 | 422))) {
            Some(refusal) => Err(refusal.to_string()),
            None => Ok(()),
        }
    }

    async fn read_lease(&self, node: &str) -> LeaseReading {
        let request = cluster::Request::get(&format!("{NODE_LEASES}/{node}"));
        match self.client.read_as::<Lease>(&request).await {
            Ok(lease) => {
                let spec = lease.spec.unwrap_or_default();
                let seconds =
                    spec.lease_duration_seconds.map(|seconds| seconds.unsigned_abs().into());
                let duration = seconds.map_or(USUAL_DURATION, Duration::from_secs);
                let renewed = spec.renew_time.map(|time| time.0).unwrap_or_default();
                LeaseReading::Held { renewed, duration }
            }
            Err(error) if error.code() == Some(404) => LeaseReading::Absent,
            Err(error) if error.code() == Some(403) => LeaseReading::Forbidden,
            Err(_) => LeaseReading::Failed,
        }
    }

    /// An error says how it ended, with the last line that it printed.
    async fn check(&self) -> Result<(), String> {
        let mut last_line = String::new();
        let keep = |line: String| {
            if !line.is_empty() {
                last_line = line;
            }
        };
        let check = self.options.check.as_ref();
        match self.run(check, &Host::default(), std::future::pending(), keep).await {
            CommandResult::Status(0) => Ok(()),
            failure if last_line.is_empty() => Err(failure.describe()),
            failure => Err(format!("{}: {last_line}", failure.describe())),
        }
    }

    async fn run(
        &self,
        command: Option<&NodeCommand>,
        host: &Host,
        stop: impl Future<Output = ()>,
        print: impl FnMut(String),
    ) -> CommandResult {
        let Some(command) = command else { return CommandResult::Ended("is missing".into()) };
        match self.launcher.run(command, host, stop, print).await {
            Ok(status) => (status.code().map(CommandResult::Status))
                .unwrap_or_else(|| CommandResult::Ended(format!("was ended by {status}"))),
            Err(error) => CommandResult::Ended(format!("could not be run: {error}")),
        }
    }

    fn reason(&self) -> Str {
        self.record.reason.clone().unwrap_or("kubectl safeops roll".into())
    }

    async fn record_event(&self, node: Str, event: Event) {
        let event = match event {
            Event::Done { .. } => NodeEvent::Rolled,
            Event::Failed => NodeEvent::RollStopped,
            _ => return,
        };
        node_event::create(self.client, &node, event, &self.reason()).await;
    }
}
