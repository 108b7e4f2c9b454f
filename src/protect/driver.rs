//! Feeds the machine with what the watches show, and does what it asks for.

use std::cell::RefCell;
use std::pin::pin;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::clock::{self, Clock};
use super::cluster::{self, Reading, WORKLOAD_KINDS};
use super::command::CommandResult;
use super::events::{Event, Observer};
use super::machine::{Action, Change, Input, Machine, Outcome, Recovery, Task};
use super::objects::{Job, Node, NodeClaim, Pdb, Pod, Scale};
use super::options::Options;
use super::record::{self, RunRecord};
use super::surges::{SurgeSteps, Surges};
use super::{undo, writes};
use crate::cluster::{Client, Source, WatchEvent};
use crate::concurrent::join_all;
use crate::drain::protection::{self, Assessment};
use crate::drain::{self, DryRuns};
use crate::k8s::{DecodeError, Kind, ListOptions, Str};
use crate::report::Finding;
use crate::subprocess::run_folder::RunFolder;

/// The machine's timers, and the progress shown, are this fine.
const TICK: Duration = Duration::from_millis(200);

/// Decodes an object of a watch, or returns `None` for one that is of no interest.
type Decode<'f, T> = dyn Fn(&[u8]) -> Result<Option<T>, DecodeError> + 'f;

/// All that the I/O of one run needs.
pub(crate) struct Driver<'d, O> {
    /// It reads through the caches of `client`.
    pub source: &'d Source,
    /// For a read that must show this run's own last write.
    pub uncached: &'d Source,
    pub client: &'d Client,
    pub options: &'d Options,
    pub record: &'d RunRecord,
    /// Only a run with a command has one.
    pub folder: Option<&'d RunFolder>,
    pub dry_runs: RefCell<DryRuns>,
    pub has_node_claims: bool,
    pub observer: &'d O,
}

/// Something that happens once, and that any number of futures can await.
struct Signal(watch::Sender<bool>);

impl Signal {
    fn new() -> Self {
        Self(watch::Sender::new(false))
    }

    fn raise(&self) {
        self.0.send_replace(true);
    }

    async fn raised(&self) {
        let _ = self.0.subscribe().wait_for(|is_raised| *is_raised).await;
    }
}

impl<O: Observer> Driver<'_, O> {
    /// Runs the machine to its end. Also returns how the command ended, if it was started.
    pub(crate) async fn drive(
        &self,
        mut machine: Machine,
        interrupt: impl Future<Output = ()> + Clone,
    ) -> (Outcome, Option<CommandResult>) {
        let (sender, mut inbox) = unbounded_channel();
        // Nobody listens once the run is over.
        let send = |input: Input| drop(sender.send(input));
        let (surge_requests, surge_inbox) = unbounded_channel();
        let placed = Signal::new();
        let stopping = Signal::new();
        let command_result = RefCell::new(None);

        let surges = Surges {
            source: self.source,
            options: self.options,
            dry_runs: &self.dry_runs,
            send: &send,
            moving: RefCell::default(),
        };
        let end_in_time = async {
            let result = self.await_end(&placed, interrupt.clone()).await;
            let has_failed = result.as_ref().is_some_and(|result| result.failure().is_some());
            command_result.replace(result);
            send(Input::End(if has_failed { Recovery::Skipped } else { Recovery::Awaited }));
            interrupt.await;
            send(Input::End(Recovery::Skipped));
        };
        let mut background = pin!(async {
            futures::join!(
                Box::pin(self.watch_cluster(&sender)),
                Box::pin(surges.serve(
                    self.client,
                    surge_inbox,
                    stopping.raised().shared(),
                    self.observer
                )),
                Box::pin(end_in_time),
            );
        });

        let mut tasks = FuturesUnordered::new();
        let mut inputs = Vec::new();
        let mut clock = Clock::start();
        let mut last_shown = Instant::now();
        loop {
            for action in machine.step(std::mem::take(&mut inputs), clock.now()) {
                match action {
                    Action::Tell(event) => self.observer.event(&event),
                    Action::Run(task) => tasks.push(Box::pin(self.run_task(task))),
                    Action::Surge(request) => drop(surge_requests.send(request)),
                    Action::StartCommand => placed.raise(),
                    Action::StopSurges => stopping.raise(),
                }
            }
            if machine.is_over() {
                break;
            }
            if last_shown.elapsed() >= TICK {
                self.observer.progress(Some(&machine.progress()));
                last_shown = Instant::now();
            }
            tokio::select! {
                biased;
                () = &mut background => unreachable!("the watches never end"),
                Some(reply) = tasks.next() => inputs.push(reply),
                _ = inbox.recv_many(&mut inputs, usize::MAX) => {}
                () = sleep(TICK) => {}
            }
            // A step looks at every workload, so one step takes in all that has arrived.
            while let Some(Some(reply)) = tasks.next().now_or_never() {
                inputs.push(reply);
            }
            inputs.extend(std::iter::from_fn(|| inbox.try_recv().ok()));
        }
        self.observer.progress(None);
        (machine.outcome(), command_result.take())
    }

    /// Returns when the workloads need no more protection: with the command's result if one was run.
    async fn await_end(
        &self,
        placed: &Signal,
        interrupt: impl Future<Output = ()> + Clone,
    ) -> Option<CommandResult> {
        let Some((command, folder)) = self.options.command.as_ref().zip(self.folder) else {
            self.await_until(interrupt).await;
            return None;
        };
        tokio::select! {
            biased;
            () = interrupt.clone() => return None,
            () = placed.raised() => {}
        }
        let told_interrupt = async {
            interrupt.clone().await;
            self.observer.event(&Event::AwaitingCommand);
        };
        let result = command.run(folder, told_interrupt).await;
        let has_time_left = self.options.until.is_some_and(|until| Timestamp::now() < until);
        if has_time_left && result.failure().is_none() {
            self.observer.event(&Event::CommandEnded);
            self.await_until(interrupt).await;
        }
        Some(result)
    }

    /// Returns at the time of `--until`, or at a signal.
    async fn await_until(&self, interrupt: impl Future<Output = ()>) {
        tokio::select! {
            () = interrupt => {}
            () = clock::sleep_until(self.options.until) => {}
        }
    }

    /// Sends the machine each change to the objects that it decides from. It never ends.
    async fn watch_cluster(&self, sender: &UnboundedSender<Input>) {
        let send = |change: Change| drop(sender.send(Input::Change(change)));
        let all = ListOptions::all();
        let our_jobs = record::objects_of_any_run();
        let decode_node = |json: &[u8]| Node::decode(json, self.options);
        let scales = WORKLOAD_KINDS.map(async |kind| {
            let decode = |json: &[u8]| Scale::decode(&kind, json);
            let report = |event| send(Change::Scales(kind.name.clone(), event));
            self.watch_some(&kind, &all, &decode, report).await;
        });
        let client = self.client;
        let node_claims = async {
            if self.has_node_claims {
                let report = |event| send(Change::NodeClaims(event));
                client.list_and_watch(&NodeClaim::KIND, &all, &NodeClaim::decode, report).await;
            }
        };
        let nodes = &Kind::NODE;
        let pods = &Kind::POD;
        let pdbs = &Kind::PDB;
        let jobs = &Kind::JOB;
        futures::join!(
            client.list_and_watch(nodes, &all, &decode_node, |event| send(Change::Nodes(event))),
            client.list_and_watch(pods, &all, &Pod::decode, |event| send(Change::Pods(event))),
            client.list_and_watch(pdbs, &all, &Pdb::decode, |event| send(Change::Pdbs(event))),
            self.watch_some(jobs, &our_jobs, &Job::decode, |event| send(Change::Jobs(event))),
            join_all(scales),
            node_claims,
        );
    }

    /// Watches a collection, less the objects that `decode` makes nothing of.
    async fn watch_some<T>(
        &self,
        kind: &Kind,
        query: &ListOptions,
        decode: &Decode<'_, T>,
        report: impl Fn(WatchEvent<T>),
    ) {
        let report_some = |event: WatchEvent<Option<T>>| match event {
            WatchEvent::Replaced(all) => {
                report(WatchEvent::Replaced(all.into_iter().flatten().collect()));
            }
            WatchEvent::Applied(Some(object)) => report(WatchEvent::Applied(object)),
            WatchEvent::Deleted(Some(object)) => report(WatchEvent::Deleted(object)),
            WatchEvent::Applied(None) | WatchEvent::Deleted(None) => {}
            WatchEvent::Stale(error) => report(WatchEvent::Stale(error)),
        };
        self.client.list_and_watch(kind, query, decode, report_some).await;
    }

    /// Returns the reply for the machine.
    async fn run_task(&self, task: Task) -> Input {
        match task {
            Task::Assess(nodes) => {
                Input::Assessed(self.assess(nodes).await.map_err(|error| error.to_string()))
            }
            Task::Write(write) => {
                let result = write.send(self.client, self.record).await;
                Input::Written { object: write.object().clone(), result }
            }
            Task::RollBack(node) => {
                // The machine asks again for as long as a pod there is detached.
                self.roll_back(&node).await;
                Input::RolledBack(node)
            }
            Task::CleanUp { nodes, deletions } => {
                let mut findings =
                    join_all(nodes.iter().map(|node| self.roll_back(node))).await.concat();
                findings.extend(writes::delete_all(self.client, &deletions).await);
                Input::CleanedUp(findings)
            }
        }
    }

    async fn assess(&self, nodes: Vec<Str>) -> Result<Vec<Assessment>, drain::Error> {
        let Reading { mut snapshot, nodes } =
            cluster::read_remaining(self.source, self.options, nodes).await?;
        cluster::remove_temporary_pdbs(&mut snapshot);
        let options = self.options.drain_of(nodes.clone());
        Ok(protection::assess(&snapshot, &options, &nodes, &self.dry_runs.borrow()))
    }

    async fn roll_back(&self, node: &Str) -> Vec<Finding> {
        let steps = &mut SurgeSteps(self.observer);
        undo::roll_back_surges(self.uncached, self.client, node, self.options, steps).await
    }
}
