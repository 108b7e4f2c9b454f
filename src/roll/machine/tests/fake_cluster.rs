//! A cluster that answers the state machine after random delays, on a clock that the test turns.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::cluster::WatchEvent;
use crate::drain::snapshot::Service;
use crate::k8s::{ObjectRef, Str, StringMap};
use crate::roll::machine::{
    CommandResult, DrainResult, Input, LeaseReading, Outcome, Output, Reply, Request, Roll,
};
use crate::roll::objects::{Lifecycle, Node, Pod, PodState};
use crate::roll::options::{Options, Wait};
use crate::roll::pool::Pool;
use crate::roll::record::Phase;
use crate::roll::writes::RecordWrite;

pub const STEP: Duration = Duration::from_secs(1);

pub struct FakeCluster {
    pub nodes: BTreeMap<Str, Node>,
    pub pods: Vec<Pod>,
    pub services: Vec<Service>,
    /// With a time, the kubelets have Leases, and each command reboots its node for that long. The
    /// node stays Ready meanwhile.
    pub silent_reboot: Option<Duration>,
    /// By node, when its machine is up again.
    pub off: BTreeMap<Str, Duration>,
    pub check_passes: bool,
    /// Each node that got the command, and when.
    pub commands: Vec<(Str, Duration)>,
    /// What the command exits with, and whether it reboots or replaces the node. `None` hangs.
    pub command: (Option<i32>, bool),
    pub most_unavailable: usize,
    pub clock: Duration,
    /// The most steps that a request or a machine takes.
    pub latency: u32,
    pub random: fastrand::Rng,
    drained: Vec<Str>,
    due: Vec<(Duration, Happening)>,
}

enum Happening {
    Output(Output),
    Reply(Input),
    Down(Str, Wait),
    Up(Node),
}

pub fn node(name: &str) -> Node {
    Node {
        name: name.into(),
        uid: name.into(),
        labels: StringMap::from_iter([(Str::from("pool"), Str::from("web"))]),
        is_control_plane: false,
        is_cordoned: false,
        is_ready: true,
        is_tainted_unavailable: false,
        taints: Default::default(),
        drain_run: None,
        boot_id: "0".into(),
        address: None,
        record: Ok(None),
    }
}

pub fn pod(name: &str, node: &str, lifecycle: Lifecycle) -> Pod {
    let kind = if lifecycle == Lifecycle::Stays { "DaemonSet" } else { "Deployment" };
    let workload = ObjectRef::new(kind, "shop", name.split('-').next().unwrap());
    Pod {
        uid: name.into(),
        namespace: "shop".into(),
        name: name.into(),
        labels: StringMap::from_iter([(Str::from("app"), workload.name.clone())]).into(),
        started: None,
        is_detached: false,
        is_operators_primary: false,
        is_etcd_member: false,
        node: node.into(),
        workload,
        lifecycle,
        state: PodState::Ready,
    }
}

impl FakeCluster {
    pub fn new(nodes: impl IntoIterator<Item = Node>, seed: u64) -> Self {
        Self {
            nodes: nodes.into_iter().map(|node| (node.name.clone(), node)).collect(),
            pods: Vec::new(),
            services: Vec::new(),
            silent_reboot: None,
            off: BTreeMap::new(),
            check_passes: true,
            commands: Vec::new(),
            command: (Some(0), true),
            most_unavailable: 0,
            clock: Duration::ZERO,
            latency: 1,
            random: fastrand::Rng::with_seed(seed),
            drained: Vec::new(),
            due: Vec::new(),
        }
    }

    /// One run. `meanwhile` is called before each step, and kills the run by returning false.
    pub fn run(
        &mut self,
        options: &Options,
        mut meanwhile: impl FnMut(&mut Self, &mut Vec<Input>) -> bool,
    ) -> Option<Outcome> {
        let pool = Pool::of(self.nodes.values().cloned().collect(), options).unwrap();
        for node in &pool.nodes {
            self.nodes.get_mut(&node.name).unwrap().record = Ok(Some(pool.record_for(node)));
        }
        let start = Instant::now();
        let mut roll = Roll::new(&pool, &[], options, start + self.clock);
        // What a killed run had asked for is not done, but its machines go on.
        self.due.retain(|(_, it)| matches!(it, Happening::Down(..) | Happening::Up(_)));
        loop {
            self.clock += STEP;
            assert!(self.clock < Duration::from_secs(4 * 3600), "the roll never ends");
            let mut inputs = Vec::new();
            let (now, later) =
                std::mem::take(&mut self.due).into_iter().partition(|it| it.0 <= self.clock);
            self.due = later;
            Vec::into_iter(now).for_each(|(_, it)| inputs.extend(self.happen(it, options)));
            for (name, _) in self.off.extract_if(.., |_, up| *up <= self.clock) {
                self.nodes.get_mut(&name).unwrap().boot_id = format!("{:?}", self.clock).into();
            }
            let is_available =
                |node: &&Node| !node.is_unavailable() && !self.off.contains_key(&node.name);
            let available = self.nodes.values().filter(is_available).count();
            self.most_unavailable = self.most_unavailable.max(pool.record.size - available);
            if !meanwhile(self, &mut inputs) {
                return None;
            }
            let nodes = WatchEvent::Replaced(self.nodes.values().cloned().collect());
            let watches = [
                Input::Nodes(nodes),
                Input::Pods(WatchEvent::Replaced(self.pods.clone())),
                Input::Services(WatchEvent::Replaced(self.services.clone())),
            ];
            for output in roll.step(watches.into_iter().chain(inputs), start + self.clock) {
                self.later(Happening::Output(output));
            }
            if roll.is_over() {
                return Some(roll.close());
            }
        }
    }

    fn later(&mut self, happening: Happening) {
        self.due.push((self.clock + STEP * self.random.u32(1..=self.latency), happening));
    }

    fn happen(&mut self, happening: Happening, options: &Options) -> Option<Input> {
        match happening {
            Happening::Reply(input) => return Some(input),
            Happening::Output(Output::Select(selection)) => {
                let picked = selection.candidates.into_iter().take(selection.slots);
                return Some(Input::Selected(picked.collect()));
            }
            Happening::Output(Output::Request(place, request)) => {
                let reply = self.answer(request, options)?;
                self.later(Happening::Reply(Input::Reply(place, reply)));
            }
            Happening::Output(Output::Terminate(place)) => {
                return Some(Input::Reply(place, Reply::Exited(CommandResult::Status(143))));
            }
            Happening::Output(Output::Drain(nodes)) => {
                for (place, name) in nodes {
                    self.nodes.entry(name.clone()).and_modify(|node| node.is_cordoned = true);
                    self.drained.push(name);
                    let drained =
                        DrainResult::Drained { moved: 1, warnings: Vec::new(), settle: 3 * STEP };
                    self.later(Happening::Reply(Input::Reply(place, Reply::Drained(drained))));
                }
            }
            Happening::Output(Output::Check) => {
                let result = if self.check_passes { Ok(()) } else { Err("failed".into()) };
                self.later(Happening::Reply(Input::Checked(result)));
            }
            Happening::Output(Output::Tell(..)) => {}
            Happening::Down(name, wait) => {
                let old = self.nodes.remove(&name)?;
                let new = match wait {
                    Wait::Replacement => {
                        Node { labels: old.labels, ..node(&format!("{name}-new")) }
                    }
                    _ => {
                        self.nodes.insert(name, Node { is_ready: false, ..old.clone() });
                        old
                    }
                };
                self.later(Happening::Up(new));
            }
            Happening::Up(node) => {
                let node = self.nodes.entry(node.name.clone()).or_insert(node);
                (node.is_ready, node.boot_id) = (true, format!("{:?}", self.clock).into());
            }
        }
        None
    }

    fn answer(&mut self, request: Request, options: &Options) -> Option<Reply> {
        Some(match request {
            Request::Record(write) => {
                Reply::Recorded(self.store(&write).map(|it| it.map(Box::new)))
            }
            Request::Withdraw(pods) => {
                let named =
                    self.pods.iter_mut().filter(|pod| pods.iter().any(|it| it.1 == pod.name));
                named.for_each(|pod| pod.state = PodState::Withdrawn);
                Reply::Withdrawn(Ok(()))
            }
            Request::ReadLease(name) => Reply::Lease(match self.silent_reboot {
                None => LeaseReading::Absent,
                Some(time) => {
                    let alive = self.off.get(&name).map_or(self.clock, |up| *up - time);
                    let renewed = Timestamp::from_second(alive.as_secs() as i64 / 10 * 10).unwrap();
                    LeaseReading::Held { renewed, duration: Duration::from_secs(40) }
                }
            }),
            Request::Run(host) => {
                assert!(self.drained.contains(&host.name), "{} is not drained", host.name);
                let phase = self.nodes.get(&host.name).map(|it| (it.is_cordoned, it.phase()));
                assert!(matches!(phase, None | Some((true, Some(Phase::Running)))), "{phase:?}");
                self.commands.push((host.name.clone(), self.clock));
                if let (Some(time), true) = (self.silent_reboot, self.command.1) {
                    self.off.insert(host.name, self.clock + time);
                } else if self.command.1 && options.wait != Wait::Ready {
                    self.happen(Happening::Down(host.name, options.wait), options);
                }
                Reply::Exited(CommandResult::Status(self.command.0?))
            }
            Request::Uncordon(name) => {
                self.drained.retain(|it| *it != name);
                let node = self.nodes.get_mut(&name)?;
                assert!(
                    node.is_ready && !self.off.contains_key(&name),
                    "{name} was uncordoned while it was down"
                );
                node.is_cordoned = false;
                Reply::Uncordoned(Ok(true))
            }
            Request::Cordon(name) => {
                self.nodes.get_mut(&name)?.is_cordoned = true;
                Reply::Cordoned(Ok(()))
            }
        })
    }

    fn store(
        &mut self,
        write: &RecordWrite,
    ) -> Result<Option<crate::roll::record::RollRecord>, crate::roll::writes::Error> {
        let record = write.decide(self.nodes.get(&write.node))?;
        self.nodes.entry(write.node.clone()).and_modify(|node| node.record = Ok(record.clone()));
        Ok(record)
    }

    pub fn commands_on(&self, node: &str) -> usize {
        self.commands.iter().filter(|(name, _)| name == node).count()
    }
}
