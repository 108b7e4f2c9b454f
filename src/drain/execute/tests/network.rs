//! Runs executors against the fake cluster on a paused clock. Every request, reply and watch event is
//! late by a random time, and some replies are lost.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use super::fake_cluster::{FakeCluster, KubeletStep};
use crate::cluster::{ApiError, WatchEvent};
use crate::drain::events::Event;
use crate::drain::execute::executor::{Closing, Executor};
use crate::drain::execute::messages::{Cordoned, Input, Output, Presence};
use crate::drain::execute::objects::Object;
use crate::drain::execute::watches::Watch;
use crate::drain::plan::{Plan, Planner};
use crate::drain::snapshot::record::{Cordon, NodeRecord};
use crate::drain::writes::cordon::Placed;
use crate::drain::writes::eviction::EvictionResponse;
use crate::k8s::Str;

const TICK: Duration = Duration::from_secs(1);
const STATUS_PASS: Duration = Duration::from_secs(10);
/// The rival gives up after this long, and the drain has the PDBs to itself.
const RIVALRY: Duration = Duration::from_secs(40);
const LIMIT: Duration = Duration::from_secs(900);

enum ScheduledEvent {
    Request(usize, Output),
    Reply(usize, Input),
    Tick,
    Reconcile,
    Kubelet(KubeletStep),
    StatusPass,
    RivalEviction,
    Join,
}

/// What a watch has been sent, and when the last of that arrives.
struct OpenWatch {
    objects: BTreeMap<Str, (String, Object)>,
    due: Duration,
}

pub struct Network<'r, 'a> {
    pub cluster: FakeCluster,
    pub events: Vec<Event>,
    /// These join the only run, one by one. That run then closes each node as it ends.
    pub joins: Vec<(&'r Planner<'a>, &'r Plan<'a>)>,
    runs: Vec<Executor<'r, 'a>>,
    rng: Rng,
    queue: BTreeMap<(Duration, usize), ScheduledEvent>,
    watches: BTreeMap<(usize, Watch), OpenWatch>,
    elapsed: Duration,
    serial: usize,
    is_reconcile_due: bool,
}

impl<'r, 'a> Network<'r, 'a> {
    pub fn new(cluster: FakeCluster, runs: Vec<Executor<'r, 'a>>, rng: Rng) -> Self {
        let (events, queue, watches, elapsed, serial, is_reconcile_due) = Default::default();
        Self {
            cluster,
            events,
            joins: Vec::new(),
            runs,
            rng,
            queue,
            watches,
            elapsed,
            serial,
            is_reconcile_due,
        }
    }

    fn at(&mut self, time: Duration, scheduled: ScheduledEvent) {
        self.serial += 1;
        self.queue.insert((time, self.serial), scheduled);
    }

    /// Mostly soon, and sometimes not.
    fn within(&mut self, millis: u64) -> Duration {
        let most = if self.rng.u8(..4) == 0 { millis } else { millis / 20 };
        self.elapsed + Duration::from_millis(self.rng.u64(..=most))
    }

    fn after(&mut self, millis: u64, scheduled: ScheduledEvent) {
        let time = self.within(millis);
        self.at(time, scheduled);
    }

    /// Until every run is over. `on_change` sees the cluster after each change, and may change it.
    pub fn run(
        &mut self,
        start: Instant,
        mut on_change: impl FnMut(&mut FakeCluster),
    ) -> Vec<Closing> {
        let starting = self.cluster.pods.values().filter(|it| !it.pod.is_ready());
        for uid in Vec::from_iter(starting.map(|it| it.pod.uid.clone())) {
            self.after(20_000, ScheduledEvent::Kubelet(KubeletStep::Start(uid)));
        }
        self.at(Duration::ZERO, ScheduledEvent::Tick);
        self.after(10_000, ScheduledEvent::StatusPass);
        if self.cluster.has_rival {
            self.after(2000, ScheduledEvent::RivalEviction);
        }
        let is_shared = !self.joins.is_empty();
        let mut closings = Vec::new();
        for _ in 0..self.joins.len() {
            self.after(20_000, ScheduledEvent::Join);
        }
        while !(self.joins.is_empty() && self.runs.iter().all(Executor::is_over))
            && self.elapsed < LIMIT
        {
            if is_shared {
                closings.extend(self.runs[0].close_ended());
            }
            let ((time, _), scheduled) = self.queue.pop_first().unwrap();
            self.elapsed = time;
            let is_reconcile = matches!(scheduled, ScheduledEvent::Reconcile);
            match scheduled {
                ScheduledEvent::Reply(run, input) => self.step(run, Some(input), start),
                ScheduledEvent::Join => {
                    let (planner, plan) = self.joins.remove(0);
                    let paused = self.runs.remove(0).pause();
                    self.runs.push(paused.resume(planner, plan, start + time));
                }
                ScheduledEvent::Tick => {
                    (0..self.runs.len()).for_each(|run| self.step(run, None, start));
                    self.at(time + TICK, ScheduledEvent::Tick);
                }
                change => {
                    self.change(change);
                    on_change(&mut self.cluster);
                    self.publish();
                    if !is_reconcile && !std::mem::replace(&mut self.is_reconcile_due, true) {
                        self.after(400, ScheduledEvent::Reconcile);
                    }
                }
            }
        }
        closings.extend(self.runs.drain(..).map(Executor::close));
        closings
    }

    fn step(&mut self, run: usize, input: Option<Input>, start: Instant) {
        if self.runs[run].is_over() && self.joins.is_empty() {
            return;
        }
        for output in self.runs[run].step(input, start + self.elapsed) {
            match output {
                Output::Tell(event) => self.events.push(event),
                request => self.after(1000, ScheduledEvent::Request(run, request)),
            }
        }
    }

    fn change(&mut self, change: ScheduledEvent) {
        match change {
            ScheduledEvent::Request(run, request) => {
                if let Some(reply) = self.serve(run, request) {
                    self.after(1000, ScheduledEvent::Reply(run, reply));
                }
            }
            ScheduledEvent::Reconcile => {
                self.is_reconcile_due = false;
                for step in self.cluster.reconcile(&mut self.rng) {
                    self.after(8000, ScheduledEvent::Kubelet(step));
                }
            }
            ScheduledEvent::Kubelet(step) => self.cluster.kubelet(step),
            ScheduledEvent::StatusPass => {
                self.cluster.restore_readiness();
                self.at(self.elapsed + STATUS_PASS, ScheduledEvent::StatusPass);
            }
            ScheduledEvent::RivalEviction => {
                if let Some(step) = self.cluster.rival_eviction(&mut self.rng) {
                    self.after(8000, ScheduledEvent::Kubelet(step));
                }
                if self.elapsed < RIVALRY {
                    self.after(2000, ScheduledEvent::RivalEviction);
                }
            }
            ScheduledEvent::Reply(..) | ScheduledEvent::Tick | ScheduledEvent::Join => {}
        }
    }

    fn serve(&mut self, run: usize, request: Output) -> Option<Input> {
        Some(match request {
            Output::StartWatch(watch) => {
                let (objects, due) = (self.cluster.list(&watch), self.within(500));
                let listed = WatchEvent::Replaced(
                    objects.values().map(|(_, object)| object.clone()).collect(),
                );
                self.at(due, ScheduledEvent::Reply(run, Input::Cache(watch.clone(), listed)));
                self.watches.insert((run, watch), OpenWatch { objects, due });
                return None;
            }
            Output::StopWatch(watch) => return self.watches.remove(&(run, watch)).and(None),
            Output::Cordon { node, name, intent } => {
                let record = NodeRecord {
                    awaited: intent.awaited,
                    ..NodeRecord::new(Cordon::Ours, intent.run)
                };
                let earlier_run = self.cluster.records.insert(name, record).map(|it| it.run);
                let cordoned = Cordoned {
                    placed: Placed::Recorded,
                    was_cordoned: earlier_run.is_some(),
                    earlier_run,
                };
                Input::Cordoned { node, result: Ok(cordoned) }
            }
            Output::Acknowledge { node, name, acknowledged } => {
                self.cluster.records.get_mut(&name)?.acknowledged = Some(acknowledged);
                Input::Acknowledged { node }
            }
            Output::GetNode { node, .. } => Input::Node { node, presence: Ok(Presence::Cordoned) },
            Output::Verify { node, name } => {
                let pods = self.cluster.pods.values().filter(|it| it.pod.node == name);
                Input::Pods { node, pods: Ok(pods.map(|it| it.pod.clone()).collect()) }
            }
            Output::Write(pod, write) => {
                let lost = || EvictionResponse::Busy(ApiError::TimedOut(Duration::ZERO));
                let fault = self.rng.u8(..30);
                let (response, step) =
                    if fault == 0 { (lost(), None) } else { self.cluster.write(&pod, &write) };
                step.into_iter().for_each(|step| self.after(8000, ScheduledEvent::Kubelet(step)));
                Input::Written {
                    uid: pod.uid,
                    response: if fault == 1 { lost() } else { response },
                }
            }
            Output::Tell(_) => return None,
        })
    }

    /// Each watch keeps its own order, and none keeps step with another.
    fn publish(&mut self) {
        for ((run, watch), mut open) in std::mem::take(&mut self.watches) {
            let objects = self.cluster.list(&watch);
            let gone = open.objects.iter().filter(|(key, _)| !objects.contains_key(*key));
            let changed = objects.iter().filter(|(key, (version, _))| {
                open.objects.get(*key).is_none_or(|(old, _)| old != version)
            });
            let events = gone.map(|(_, (_, object))| WatchEvent::Deleted(object.clone()));
            for event in
                events.chain(changed.map(|(_, (_, object))| WatchEvent::Applied(object.clone())))
            {
                open.due = open.due.max(self.within(500));
                self.at(open.due, ScheduledEvent::Reply(run, Input::Cache(watch.clone(), event)));
            }
            self.watches.insert((run, watch), OpenWatch { objects, ..open });
        }
    }
}
