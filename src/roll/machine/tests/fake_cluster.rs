//! A cluster that answers the state machine after random delays, on a clock that the test turns.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::cluster::WatchEvent;
use crate::drain::Service;
use crate::k8s::{ObjectRef, Str, StringMap};
use crate::roll::command::Host;
use crate::roll::machine::{
    CommandEnd, CommandResult, DrainRequest, DrainResult, Input, LeaseReading, Outcome, Output,
    Reply, Request, Roll,
};
use crate::roll::objects::{Lifecycle, Node, Pod, PodState};
use crate::roll::options::{Options, Wait};
use crate::roll::pool::Pool;
use crate::roll::record::{Phase, RollRecord};
use crate::roll::writes::{self, RecordWrite};

/// How far the clock moves between two steps of the state machine.
const STEP: Duration = Duration::from_secs(1);

/// The objects and machines of a cluster, and what a roll has done to them.
pub(crate) struct FakeCluster {
    pub nodes: BTreeMap<Str, Node>,
    pub pods: Vec<Pod>,
    pub services: Vec<Service>,
    /// With a time, the kubelets have Leases, and each command reboots its node for that long. The
    /// Node stays Ready meanwhile.
    pub silent_reboot: Option<Duration>,
    /// For each machine that is in a silent reboot, when it is up again.
    pub down_until: BTreeMap<Str, Duration>,
    pub check_passes: bool,
    /// Each command that has been run, in order.
    pub commands: Vec<CommandRun>,
    pub command: FakeCommand,
    /// Whether the command's output says that a reboot is scheduled.
    pub announces_reboot: bool,
    /// The most nodes that have been out of service at once.
    pub most_unavailable: usize,
    pub clock: Duration,
    /// The most steps that a request or a machine takes.
    pub latency: u32,
    random: fastrand::Rng,
    drained: Vec<Str>,
    /// What is going to happen, each with its time.
    scheduled: Vec<(Duration, Happening)>,
}

/// What the user's command does.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FakeCommand {
    /// `None` means that it hangs.
    pub status: Option<i32>,
    /// Whether it reboots or replaces the node.
    pub has_effect: bool,
}

/// One start of the user's command.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct CommandRun {
    pub node: Str,
    pub time: Duration,
}

enum Happening {
    /// The cluster gets what the state machine has asked for.
    Output(Output),
    /// The state machine gets an answer.
    Input(Input),
    /// This Node is Ready, with a new bootID.
    Boot(Node),
}

impl FakeCommand {
    pub(crate) const fn with_effect(status: Option<i32>) -> Self {
        Self { status, has_effect: true }
    }

    pub(crate) const fn without_effect(status: Option<i32>) -> Self {
        Self { status, has_effect: false }
    }
}

fn one_label(key: &str, value: &str) -> StringMap {
    [(Str::from(key), Str::from(value))].into_iter().collect()
}

/// A healthy worker of the pool `web`.
pub(crate) fn node(name: &str) -> Node {
    Node {
        name: name.into(),
        uid: name.into(),
        labels: one_label("pool", "web"),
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

/// A ready pod, whose workload has the part of its name before the first `-`.
pub(crate) fn pod(name: &str, node: &str, lifecycle: Lifecycle) -> Pod {
    let kind = if lifecycle == Lifecycle::StaysOnNode { "DaemonSet" } else { "Deployment" };
    let workload = ObjectRef::new(kind, "shop", name.split('-').next().unwrap());
    Pod {
        uid: name.into(),
        namespace: "shop".into(),
        name: name.into(),
        labels: one_label("app", &workload.name).into(),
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
    pub(crate) fn new(nodes: impl IntoIterator<Item = Node>, seed: u64) -> Self {
        Self {
            nodes: nodes.into_iter().map(|node| (node.name.clone(), node)).collect(),
            pods: Vec::new(),
            services: Vec::new(),
            silent_reboot: None,
            down_until: BTreeMap::new(),
            check_passes: true,
            commands: Vec::new(),
            command: FakeCommand::with_effect(Some(0)),
            announces_reboot: false,
            most_unavailable: 0,
            clock: Duration::ZERO,
            latency: 1,
            random: fastrand::Rng::with_seed(seed),
            drained: Vec::new(),
            scheduled: Vec::new(),
        }
    }

    /// Carries out one run of a roll. `meanwhile` is called before each step, and may change the cluster or
    /// add inputs. If it returns false, the run is killed, and has no outcome.
    pub(crate) fn run(
        &mut self,
        options: &Options,
        mut meanwhile: impl FnMut(&mut Self, &mut Vec<Input>) -> bool,
    ) -> Option<Outcome> {
        let pool =
            Pool::from_cluster_nodes(self.nodes.values().cloned().collect(), options).unwrap();
        for node in &pool.nodes {
            self.nodes.get_mut(&node.name).unwrap().record = Ok(Some(pool.record_for(node)));
        }
        let start = Instant::now();
        let mut roll = Roll::new(&pool, &[], options, start + self.clock);
        // What a killed run had asked for is not done, but machines go on booting.
        self.scheduled.retain(|(_, happening)| matches!(happening, Happening::Boot(_)));
        loop {
            let mut inputs = self.advance_clock(options);
            let available = self.nodes.values().filter(|node| self.is_serving(node)).count();
            self.most_unavailable = self.most_unavailable.max(pool.record.size - available);
            if !meanwhile(self, &mut inputs) {
                return None;
            }
            let watches = [
                Input::Nodes(WatchEvent::Replaced(self.nodes.values().cloned().collect())),
                Input::Pods(WatchEvent::Replaced(self.pods.clone())),
                Input::Services(WatchEvent::Replaced(self.services.clone())),
            ];
            for output in roll.step(watches.into_iter().chain(inputs), start + self.clock) {
                self.schedule(Happening::Output(output));
            }
            if roll.is_over() {
                return Some(roll.into_outcome());
            }
        }
    }

    /// How often the node has had the command.
    pub(crate) fn commands_on(&self, node: &str) -> usize {
        self.commands.iter().filter(|command| command.node == node).count()
    }

    fn is_serving(&self, node: &Node) -> bool {
        !node.is_unavailable() && !self.down_until.contains_key(&node.name)
    }

    /// Lets one step pass, and returns the answers that reach the state machine in it.
    fn advance_clock(&mut self, options: &Options) -> Vec<Input> {
        self.clock += STEP;
        assert!(self.clock < Duration::from_secs(4 * 3600), "the roll never ends");
        let due: Vec<_> = self.scheduled.extract_if(.., |(time, _)| *time <= self.clock).collect();
        let mut inputs = Vec::new();
        for (_, happening) in due {
            match happening {
                Happening::Input(input) => inputs.push(input),
                Happening::Output(output) => inputs.extend(self.carry_out(output, options)),
                Happening::Boot(node) => {
                    let node = self.nodes.entry(node.name.clone()).or_insert(node);
                    node.is_ready = true;
                    node.boot_id = format!("{:?}", self.clock).into();
                }
            }
        }
        for (name, _) in self.down_until.extract_if(.., |_, time| *time <= self.clock) {
            self.nodes.get_mut(&name).unwrap().boot_id = format!("{:?}", self.clock).into();
        }
        inputs
    }

    fn schedule(&mut self, happening: Happening) {
        let time = self.clock + STEP * self.random.u32(1..=self.latency);
        self.scheduled.push((time, happening));
    }

    /// Does what the state machine has asked for. Returns an answer that comes with no delay.
    fn carry_out(&mut self, output: Output, options: &Options) -> Option<Input> {
        match output {
            Output::Select(mut selection) => {
                selection.candidates.truncate(selection.slots);
                return Some(Input::Selected(selection.candidates));
            }
            Output::Terminate(index) => return Some(Input::Reply(index, self.exit_with(143))),
            Output::Request(index, request) => {
                let reply = self.answer(request, options)?;
                self.schedule(Happening::Input(Input::Reply(index, reply)));
            }
            Output::Drain(requests) => {
                for request in requests {
                    self.drain(request);
                }
            }
            Output::Check => {
                let result = if self.check_passes { Ok(()) } else { Err("failed".into()) };
                self.schedule(Happening::Input(Input::Checked(result)));
            }
            Output::Event(..) => {}
        }
        None
    }

    fn drain(&mut self, DrainRequest { index, name }: DrainRequest) {
        self.nodes.entry(name.clone()).and_modify(|node| node.is_cordoned = true);
        self.drained.push(name);
        let result = DrainResult::Drained { moved_pods: 1, settle_time: 3 * STEP };
        self.schedule(Happening::Input(Input::Reply(index, Reply::Drained(result))));
    }

    /// `None` if the request is never answered.
    fn answer(&mut self, request: Request, options: &Options) -> Option<Reply> {
        Some(match request {
            Request::Record(write) => Reply::Recorded(self.store(&write)),
            Request::Withdraw(named) => {
                for pod in &mut self.pods {
                    if named.iter().any(|named| named.name == pod.name) {
                        pod.state = PodState::Withdrawn;
                    }
                }
                Reply::Withdrawn(Ok(()))
            }
            Request::ReadLease(name) => Reply::Lease(self.lease_of(&name)),
            Request::Run(host) => {
                self.start_command(host, options.wait);
                self.exit_with(self.command.status?)
            }
            Request::Uncordon(name) => {
                self.drained.retain(|drained| *drained != name);
                let node = self.nodes.get_mut(&name)?;
                let is_up = node.is_ready && !self.down_until.contains_key(&name);
                assert!(is_up, "{name} was uncordoned while it was down");
                node.is_cordoned = false;
                Reply::Uncordoned(Ok(true))
            }
            Request::Cordon(name) => {
                self.nodes.get_mut(&name)?.is_cordoned = true;
                Reply::Cordoned(Ok(()))
            }
        })
    }

    fn store(&mut self, write: &RecordWrite) -> Result<Option<Box<RollRecord>>, writes::Error> {
        let node = self.nodes.get_mut(&write.node).ok_or(writes::Error::Deleted)?;
        let record = write.decide(node)?;
        node.record = Ok(record.clone());
        Ok(record.map(Box::new))
    }

    /// A kubelet renews its Lease every 10 s while its machine is up.
    fn lease_of(&self, name: &Str) -> LeaseReading {
        let Some(downtime) = self.silent_reboot else { return LeaseReading::Absent };
        let last_alive = self.down_until.get(name).map_or(self.clock, |up| *up - downtime);
        let renewed = Timestamp::from_second(last_alive.as_secs() as i64 / 10 * 10).unwrap();
        LeaseReading::Held { renewed, duration: Duration::from_secs(40) }
    }

    fn start_command(&mut self, Host { name, .. }: Host, wait: Wait) {
        assert!(self.drained.contains(&name), "{name} is not drained");
        if let Some(node) = self.nodes.get(&name) {
            assert_eq!((node.is_cordoned, node.phase()), (true, Some(Phase::Running)));
        }
        self.commands.push(CommandRun { node: name.clone(), time: self.clock });
        if !self.command.has_effect {
            return;
        }
        if let Some(downtime) = self.silent_reboot {
            self.down_until.insert(name, self.clock + downtime);
        } else if wait == Wait::Replacement
            && let Some(old) = self.nodes.remove(&name)
        {
            self.schedule(Happening::Boot(Node {
                labels: old.labels,
                ..node(&format!("{name}-new"))
            }));
        } else if wait == Wait::Reboot
            && let Some(node) = self.nodes.get_mut(&name)
        {
            node.is_ready = false;
            let boot = Happening::Boot(node.clone());
            self.schedule(boot);
        }
    }

    fn exit_with(&self, status: i32) -> Reply {
        let result = CommandResult::Status(status);
        Reply::Exited(CommandEnd { result, has_announced_reboot: self.announces_reboot })
    }
}
