//! Runs executors against the fake cluster on a paused clock. Every request, reply and watch event is
//! late by a random time, and some replies are lost.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use tokio::time::Instant;

use super::fake_cluster::{FakeCluster, KubeletStep, Versioned};
use crate::cluster::{ApiError, WatchEvent};
use crate::drain::events::Event;
use crate::drain::execute::executor::{Closing, Executor};
use crate::drain::execute::messages::{Cordoned, Input, Output, PodWrite, Presence, Time};
use crate::drain::execute::watches::Watch;
use crate::drain::plan::{Plan, Planner};
use crate::drain::snapshot::Pod;
use crate::drain::snapshot::record::{Cordon, NodeRecord};
use crate::drain::writes::cordon::Placed;
use crate::drain::writes::eviction::EvictionResponse;
use crate::k8s::Str;

const TICK: Duration = Duration::from_secs(1);
const STATUS_PASS: Duration = Duration::from_secs(10);
/// The rival gives up after this long, and the drain has the PDBs to itself.
const RIVALRY: Duration = Duration::from_secs(40);
/// A run that has not ended by then is stopped.
const LIMIT: Duration = Duration::from_secs(900);
/// One write in this many is lost on its way, and as many lose their reply.
const WRITES_PER_LOSS: u8 = 30;

// The longest that each thing takes, in milliseconds.
const MESSAGE_DELAY: u64 = 1000;
const WATCH_DELAY: u64 = 500;
const CONTROLLER_DELAY: u64 = 400;
const KUBELET_DELAY: u64 = 8000;
const RIVAL_DELAY: u64 = 2000;
const FIRST_STATUS_PASS_DELAY: u64 = 10_000;
const STARTING_POD_DELAY: u64 = 20_000;
const JOIN_DELAY: u64 = 20_000;

/// Something that is going to happen. A number is the index of an executor.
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
    objects: BTreeMap<Str, Versioned>,
    last_arrival: Duration,
}

/// Some executors, the cluster that they drain, and the messages between them.
pub(crate) struct Network<'r, 'a> {
    pub cluster: FakeCluster,
    /// What the executors have told the user.
    pub events: Vec<Event>,
    /// These plans join the only executor, one by one. That executor then closes each node as it ends.
    pub joins: Vec<(&'r Planner<'a>, &'r Plan<'a>)>,
    executors: Vec<Executor<'r, 'a>>,
    rng: Rng,
    /// By time, and then by the order in which they were scheduled.
    queue: BTreeMap<(Duration, usize), ScheduledEvent>,
    scheduled_count: usize,
    watches: BTreeMap<(usize, Watch), OpenWatch>,
    elapsed: Duration,
    is_reconcile_scheduled: bool,
}

/// The time at this instant of the paused clock. The cluster's objects have real timestamps.
pub(crate) fn time_at(instant: Instant) -> Time {
    Time { instant, timestamp: Timestamp::now() }
}

impl<'r, 'a> Network<'r, 'a> {
    pub(crate) fn new(cluster: FakeCluster, executors: Vec<Executor<'r, 'a>>, rng: Rng) -> Self {
        Self {
            cluster,
            events: Vec::new(),
            joins: Vec::new(),
            executors,
            rng,
            queue: BTreeMap::new(),
            scheduled_count: 0,
            watches: BTreeMap::new(),
            elapsed: Duration::ZERO,
            is_reconcile_scheduled: false,
        }
    }

    fn schedule_at(&mut self, time: Duration, event: ScheduledEvent) {
        self.scheduled_count += 1;
        self.queue.insert((time, self.scheduled_count), event);
    }

    /// A time within the next `millis` milliseconds, which is mostly in the first twentieth of them.
    fn random_time_within(&mut self, millis: u64) -> Duration {
        let most = if self.rng.u8(..4) == 0 { millis } else { millis / 20 };
        self.elapsed + Duration::from_millis(self.rng.u64(..=most))
    }

    fn schedule_within(&mut self, millis: u64, event: ScheduledEvent) {
        let time = self.random_time_within(millis);
        self.schedule_at(time, event);
    }

    fn schedule_first_events(&mut self) {
        for uid in self.cluster.uids_where(|pod| !pod.is_ready()) {
            let start = ScheduledEvent::Kubelet(KubeletStep::Start(uid));
            self.schedule_within(STARTING_POD_DELAY, start);
        }
        self.schedule_at(Duration::ZERO, ScheduledEvent::Tick);
        self.schedule_within(FIRST_STATUS_PASS_DELAY, ScheduledEvent::StatusPass);
        if self.cluster.has_rival {
            self.schedule_within(RIVAL_DELAY, ScheduledEvent::RivalEviction);
        }
        for _ in 0..self.joins.len() {
            self.schedule_within(JOIN_DELAY, ScheduledEvent::Join);
        }
    }

    fn is_over(&self) -> bool {
        self.joins.is_empty() && self.executors.iter().all(Executor::is_over)
    }

    /// Runs until every executor is over. `on_change` sees the cluster after each change, and may
    /// change it further.
    pub(crate) fn run(
        &mut self,
        start: Instant,
        mut on_change: impl FnMut(&mut FakeCluster),
    ) -> Vec<Closing> {
        self.schedule_first_events();
        let is_shared = !self.joins.is_empty();
        let mut closings = Vec::new();
        while !self.is_over() && self.elapsed < LIMIT {
            if is_shared {
                closings.extend(self.executors[0].close_ended());
            }
            let ((time, _), event) = self.queue.pop_first().unwrap();
            self.elapsed = time;
            let now = time_at(start + time);
            match event {
                ScheduledEvent::Reply(executor, input) => self.step(executor, Some(input), now),
                ScheduledEvent::Join => {
                    let (planner, plan) = self.joins.remove(0);
                    let run = self.executors.remove(0).pause();
                    self.executors.push(Executor::resume(run, planner, plan, now));
                }
                ScheduledEvent::Tick => {
                    for executor in 0..self.executors.len() {
                        self.step(executor, None, now);
                    }
                    self.schedule_at(time + TICK, ScheduledEvent::Tick);
                }
                change => {
                    let is_reconcile = matches!(change, ScheduledEvent::Reconcile);
                    self.change_cluster(change);
                    on_change(&mut self.cluster);
                    self.send_watch_events();
                    if !is_reconcile && !self.is_reconcile_scheduled {
                        self.is_reconcile_scheduled = true;
                        self.schedule_within(CONTROLLER_DELAY, ScheduledEvent::Reconcile);
                    }
                }
            }
        }
        closings.extend(self.executors.drain(..).map(Executor::close));
        closings
    }

    fn step(&mut self, executor: usize, input: Option<Input>, now: Time) {
        if self.executors[executor].is_over() && self.joins.is_empty() {
            return;
        }
        for output in self.executors[executor].step(input, now) {
            match output {
                Output::Tell(event) => self.events.push(event),
                request => {
                    self.schedule_within(MESSAGE_DELAY, ScheduledEvent::Request(executor, request));
                }
            }
        }
    }

    fn change_cluster(&mut self, change: ScheduledEvent) {
        match change {
            ScheduledEvent::Request(executor, request) => {
                if let Some(reply) = self.serve(executor, request) {
                    self.schedule_within(MESSAGE_DELAY, ScheduledEvent::Reply(executor, reply));
                }
            }
            ScheduledEvent::Reconcile => {
                self.is_reconcile_scheduled = false;
                for step in self.cluster.reconcile(&mut self.rng) {
                    self.schedule_within(KUBELET_DELAY, ScheduledEvent::Kubelet(step));
                }
            }
            ScheduledEvent::Kubelet(step) => self.cluster.run_kubelet(step),
            ScheduledEvent::StatusPass => {
                self.cluster.restore_readiness();
                self.schedule_at(self.elapsed + STATUS_PASS, ScheduledEvent::StatusPass);
            }
            ScheduledEvent::RivalEviction => {
                if let Some(step) = self.cluster.rival_eviction(&mut self.rng) {
                    self.schedule_within(KUBELET_DELAY, ScheduledEvent::Kubelet(step));
                }
                if self.elapsed < RIVALRY {
                    self.schedule_within(RIVAL_DELAY, ScheduledEvent::RivalEviction);
                }
            }
            ScheduledEvent::Reply(..) | ScheduledEvent::Tick | ScheduledEvent::Join => {}
        }
    }

    /// Plays the API server. Returns the reply, if the request has one.
    fn serve(&mut self, executor: usize, request: Output) -> Option<Input> {
        match request {
            Output::StartWatch(watch) => {
                self.start_watch(executor, watch);
                None
            }
            Output::StopWatch(watch) => {
                self.watches.remove(&(executor, watch));
                None
            }
            Output::Cordon { node, name, intent } => {
                let record = NodeRecord {
                    awaited: intent.awaited,
                    ..NodeRecord::new(Cordon::Ours, intent.run)
                };
                let earlier_record = self.cluster.records.insert(name, record);
                let cordoned = Cordoned {
                    placed: Placed::Recorded,
                    was_cordoned: earlier_record.is_some(),
                    earlier_run: earlier_record.map(|record| record.run),
                };
                Some(Input::Cordoned { node, result: Ok(cordoned) })
            }
            Output::Acknowledge { node, name, acknowledged } => {
                self.cluster.records.get_mut(&name)?.acknowledged = Some(acknowledged);
                Some(Input::Acknowledged { node })
            }
            Output::GetNode { node, .. } => {
                Some(Input::Node { node, presence: Ok(Presence::Cordoned) })
            }
            Output::Verify { node, name } => {
                let pods = self.cluster.all_pods().filter(|pod| pod.node == name);
                Some(Input::Pods { node, pods: Ok(pods.cloned().collect()) })
            }
            Output::GetJob { uid, job } => {
                Some(Input::Job { uid, retries: Ok(self.cluster.jobs.get(&job.name).cloned()) })
            }
            Output::Write(pod, write) => {
                let response = self.write_unreliably(&pod, &write);
                Some(Input::Written { uid: pod.uid, response })
            }
            Output::Tell(_) => None,
        }
    }

    fn start_watch(&mut self, executor: usize, watch: Watch) {
        let objects = self.cluster.list(&watch);
        let listed = objects.values().map(|versioned| versioned.object.clone()).collect();
        let input = Input::Watched(watch.clone(), WatchEvent::Replaced(listed));
        let arrival = self.random_time_within(WATCH_DELAY);
        self.schedule_at(arrival, ScheduledEvent::Reply(executor, input));
        self.watches.insert((executor, watch), OpenWatch { objects, last_arrival: arrival });
    }

    fn write_unreliably(&mut self, pod: &Pod, write: &PodWrite) -> EvictionResponse {
        let timed_out = EvictionResponse::Busy(ApiError::TimedOut(Duration::ZERO));
        let draw = self.rng.u8(..WRITES_PER_LOSS);
        let is_request_lost = draw == 0;
        let is_reply_lost = draw == 1;
        if is_request_lost {
            return timed_out;
        }
        let (response, step) = self.cluster.write(pod, write);
        if let Some(step) = step {
            self.schedule_within(KUBELET_DELAY, ScheduledEvent::Kubelet(step));
        }
        if is_reply_lost { timed_out } else { response }
    }

    /// Sends each watch what has changed. Each keeps its own order, and none keeps step with another.
    fn send_watch_events(&mut self) {
        for ((executor, watch), mut open) in std::mem::take(&mut self.watches) {
            let objects = self.cluster.list(&watch);
            let mut events = Vec::new();
            for (key, old) in &open.objects {
                if !objects.contains_key(key) {
                    events.push(WatchEvent::Deleted(old.object.clone()));
                }
            }
            for (key, new) in &objects {
                if open.objects.get(key).is_none_or(|old| old.version != new.version) {
                    events.push(WatchEvent::Applied(new.object.clone()));
                }
            }
            for event in events {
                open.last_arrival = open.last_arrival.max(self.random_time_within(WATCH_DELAY));
                let input = Input::Watched(watch.clone(), event);
                self.schedule_at(open.last_arrival, ScheduledEvent::Reply(executor, input));
            }
            self.watches.insert((executor, watch), OpenWatch { objects, ..open });
        }
    }
}
