//! A cluster of one namespace around a machine. It plays the controllers, the drain's plan, the
//! executor and the other drainer, each in a few lines.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::{ApiError, Status, WatchEvent};
use crate::drain::protection::{Assessment, PdbSlot, Protection};
use crate::k8s::{Kind, ObjectRef, Selector, Str};
use crate::protect::cluster::WORKLOAD_KINDS;
use crate::protect::events::Event;
use crate::protect::machine::{Action, Change, Input, Machine, Outcome, Recovery, Settings, Task};
use crate::protect::objects::{Job, Node, Pdb, Pod, Scale};
use crate::protect::record::RunRecord;
use crate::protect::writes::{Deletion, Write};
use crate::report::FailurePolicy;

pub(crate) const TICK: Duration = Duration::from_millis(100);
pub(crate) const READY_TIMEOUT: Duration = Duration::from_secs(60);
/// A pod takes this long to start, and as long to stop.
const POD_DELAY: Duration = Duration::from_secs(1);
const NAMESPACE: &str = "shop";

/// The objects that the watches show.
#[derive(Clone, Default)]
pub(crate) struct Objects {
    pub nodes: BTreeMap<Str, Node>,
    pub pods: BTreeMap<Str, Pod>,
    pub pdbs: BTreeMap<Str, Pdb>,
    pub jobs: BTreeMap<Str, Job>,
    pub scales: BTreeMap<Str, Scale>,
}

/// What becomes of a write.
#[derive(Clone, Copy)]
pub(crate) enum Fault {
    None,
    /// The server answers with this code, and does nothing.
    Refused(u16),
    LostReply,
}

/// The cluster, one run of `protect`, and what that run has done.
pub(crate) struct FakeCluster {
    pub now: Instant,
    pub objects: Objects,
    /// The other drainer evicts whatever it may from the draining nodes.
    pub is_evicting: bool,
    /// The executor does not yet evict a pod whose replacement is ready.
    pub is_settling: bool,
    /// What new pods end in, if they are never to be ready.
    pub pod_failure: Option<&'static str>,
    pub next_fault: Box<dyn FnMut() -> Fault>,
    pub events: Vec<Event>,
    /// How many assessments and writes the machine has asked for.
    pub requests: usize,
    pub has_started_command: bool,
    /// By workload, the fewest ready pods that it has really had.
    pub fewest_ready: BTreeMap<Str, usize>,
    machine: Option<Machine>,
    record: RunRecord,
    /// What the machine has been told so far. `None` before its first list.
    shown: Option<Objects>,
    replies: Vec<Input>,
    /// By UID, when each pod was created or began to stop, and when each Job was created.
    changed_at: BTreeMap<Str, Instant>,
    surging_nodes: BTreeSet<Str>,
    is_stopping: bool,
    serial: usize,
}

/// A workload whose name starts with `db` is a StatefulSet, and any other a Deployment.
fn key(name: &str) -> ObjectRef {
    let kind = if name.starts_with("db") { Kind::STATEFUL_SET } else { Kind::DEPLOYMENT };
    ObjectRef::of(&kind, NAMESPACE, name)
}

fn selector(workload: &str) -> Selector {
    format!("app={workload}").parse().unwrap()
}

fn changes<T: Clone + PartialEq>(
    before: Option<&BTreeMap<Str, T>>,
    after: &BTreeMap<Str, T>,
) -> Vec<WatchEvent<T>> {
    let Some(before) = before else {
        return vec![WatchEvent::Replaced(after.values().cloned().collect())];
    };
    let changed = after.iter().filter(|(name, object)| before.get(*name) != Some(object));
    let deleted = before.iter().filter(|(name, _)| !after.contains_key(*name));
    let changed = changed.map(|(_, object)| WatchEvent::Applied(object.clone()));
    changed.chain(deleted.map(|(_, object)| WatchEvent::Deleted(object.clone()))).collect()
}

impl FakeCluster {
    /// The nodes `a` and `b` are selected, and `spare` is not. Each workload comes with its pods' nodes.
    pub(crate) fn new(workloads: &[(&str, &[&str])]) -> Self {
        let mut cluster = Self {
            now: Instant::now(),
            objects: Objects::default(),
            is_evicting: true,
            is_settling: false,
            pod_failure: None,
            next_fault: Box::new(|| Fault::None),
            events: Vec::new(),
            requests: 0,
            has_started_command: false,
            fewest_ready: BTreeMap::new(),
            machine: None,
            record: RunRecord { run: "".into(), pool: "pool".into(), left_alone: BTreeSet::new() },
            shown: None,
            replies: Vec::new(),
            changed_at: BTreeMap::new(),
            surging_nodes: BTreeSet::new(),
            is_stopping: false,
            serial: 0,
        };
        for name in ["a", "b", "spare"] {
            let node = Node { name: name.into(), is_selected: name != "spare", is_draining: false };
            cluster.objects.nodes.insert(name.into(), node);
        }
        for (name, nodes) in workloads {
            cluster.deploy(name, nodes);
        }
        cluster
    }

    pub(crate) fn deploy(&mut self, name: &str, nodes: &[&str]) {
        self.scale(name, nodes.len());
        for node in nodes {
            self.create_pod(name, node).is_ready = true;
        }
    }

    pub(crate) fn scale(&mut self, name: &str, replicas: usize) {
        self.objects.scales.insert(name.into(), Scale { workload: key(name), replicas });
    }

    pub(crate) fn set_draining(&mut self, node: &str, is_draining: bool) {
        self.objects.nodes.get_mut(node).unwrap().is_draining = is_draining;
    }

    pub(crate) fn add_own_pdb(&mut self, workload: &str) {
        let pdb = self.new_pdb(workload, selector(workload), 1);
        self.objects.pdbs.insert(workload.into(), pdb);
    }

    /// Starts a run, as after `kill -9` if there is one already.
    pub(crate) fn start(&mut self, left_alone: &[&str]) {
        self.kill();
        self.record.run = self.new_uid();
        self.record.left_alone = left_alone.iter().copied().map(Str::from).collect();
        let record = self.record.clone();
        let policy = FailurePolicy::default();
        let settings = Settings { record, ready_timeout: READY_TIMEOUT, policy };
        self.machine = Some(Machine::new(settings, self.now));
    }

    pub(crate) fn kill(&mut self) {
        self.machine = None;
        self.shown = None;
        self.replies.clear();
        self.surging_nodes.clear();
        self.is_stopping = false;
        self.has_started_command = false;
    }

    /// Lets time pass in the cluster alone. The run then lists everything again.
    pub(crate) fn suspend_for(&mut self, time: Duration) {
        let machine = self.machine.take();
        self.run_for(time);
        self.machine = machine;
        self.shown = None;
    }

    pub(crate) fn send(&mut self, input: Input) {
        self.replies.push(input);
    }

    pub(crate) fn finish(&mut self) -> Outcome {
        self.send(Input::End(Recovery::Awaited));
        self.run_until("the run is over", |cluster| cluster.machine().is_over());
        self.machine.take().unwrap().outcome()
    }

    pub(crate) fn machine(&self) -> &Machine {
        self.machine.as_ref().unwrap()
    }

    pub(crate) fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            self.tick();
        }
    }

    #[track_caller]
    pub(crate) fn run_until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        let deadline = self.now + Duration::from_secs(300);
        while !holds(self) {
            assert!(self.now < deadline, "it never came true that {what}: {:#?}", self.events);
            self.tick();
        }
    }

    pub(crate) fn pods_of(&self, workload: &str) -> Vec<&Pod> {
        let pods = self.objects.pods.values();
        pods.filter(|pod| pod.is_active && pod.workload.name == workload).collect()
    }

    pub(crate) fn count_ready(&self, workload: &str) -> usize {
        self.pods_of(workload).iter().filter(|pod| pod.is_ready).count()
    }

    pub(crate) fn is_empty(&self, node: &str) -> bool {
        self.objects.pods.values().all(|pod| pod.node != node)
    }

    pub(crate) fn has_temporary_pdb(&self, workload: &str) -> bool {
        let mut pdbs = self.objects.pdbs.values();
        pdbs.any(|pdb| pdb.record.is_some() && pdb.selector == Some(selector(workload)))
    }

    pub(crate) fn has_leftovers(&self) -> bool {
        self.objects.pdbs.values().any(|pdb| pdb.record.is_some())
            || !self.objects.jobs.is_empty()
            || self.objects.pods.values().any(|pod| pod.is_active && pod.is_detached)
    }

    pub(crate) fn delete_pod(&mut self, uid: &Str) {
        let pod = self.objects.pods.get_mut(uid).unwrap();
        pod.is_active = false;
        pod.is_ready = false;
        self.changed_at.insert(uid.clone(), self.now);
    }

    fn new_uid(&mut self) -> Str {
        self.serial += 1;
        format!("{:06}", self.serial).into()
    }

    fn new_pdb(&mut self, name: &str, selector: Selector, min_available: usize) -> Pdb {
        Pdb {
            namespace: NAMESPACE.into(),
            name: name.into(),
            uid: self.new_uid(),
            generation: 1,
            selector: Some(selector),
            min_available: Some(min_available),
            allows_eviction: false,
            owner_uid: None,
            record: None,
        }
    }

    fn create_pod(&mut self, workload: &str, node: &str) -> &mut Pod {
        let uid = self.new_uid();
        self.changed_at.insert(uid.clone(), self.now);
        self.objects.pods.entry(uid.clone()).or_insert(Pod {
            uid,
            workload: key(workload),
            is_replica: true,
            node: node.into(),
            labels: Arc::new([("app", workload)].into_iter().collect()),
            is_active: true,
            is_ready: false,
            is_detached: false,
            failure: None,
        })
    }

    fn tick(&mut self) {
        self.now += TICK;
        self.play_kubelets();
        self.play_workload_controllers();
        self.expire_jobs();
        self.play_executor();
        if self.is_evicting {
            self.play_other_drainer();
        }
        for name in self.objects.scales.keys() {
            let ready = self.count_ready(name);
            let fewest = self.fewest_ready.entry(name.clone()).or_insert(ready);
            *fewest = ready.min(*fewest);
        }
        let mut inputs: Vec<Input> = self.watch_events().into_iter().map(Input::Change).collect();
        inputs.append(&mut self.replies);
        let Some(machine) = &mut self.machine else { return };
        for action in machine.step(inputs, self.now) {
            self.carry_out(action);
        }
    }

    fn play_kubelets(&mut self) {
        let is_due = |uid: &Str| self.now - self.changed_at[uid] >= POD_DELAY;
        self.objects.pods.retain(|uid, pod| pod.is_active || !is_due(uid));
        for (uid, pod) in &mut self.objects.pods {
            if pod.is_active && !pod.is_ready && is_due(uid) {
                pod.failure = self.pod_failure;
                pod.is_ready = pod.failure.is_none();
            }
        }
    }

    /// A StatefulSet replaces a pod only once it is gone.
    fn play_workload_controllers(&mut self) {
        for (name, scale) in self.objects.scales.clone() {
            let is_held = |pod: &&Pod| {
                pod.workload.name == name
                    && !pod.is_detached
                    && (pod.is_active || name.starts_with("db"))
            };
            let held: Vec<&Pod> = self.objects.pods.values().filter(is_held).collect();
            let surplus = held.iter().filter(|pod| pod.is_active).nth(scale.replicas);
            if let Some(uid) = surplus.map(|pod| pod.uid.clone()) {
                self.delete_pod(&uid);
            } else if held.len() < scale.replicas {
                let node = self.objects.nodes.values().find(|node| !node.is_draining).unwrap();
                self.create_pod(&name, &node.name.clone());
            }
        }
    }

    fn expire_jobs(&mut self) {
        let Objects { jobs, pdbs, .. } = &mut self.objects;
        jobs.retain(|_, job| (self.now - self.changed_at[&job.uid]).as_secs() < job.ttl_seconds);
        let has_owner = |uid: &Str| jobs.values().any(|job| job.uid == *uid);
        pdbs.retain(|_, pdb| pdb.owner_uid.as_ref().is_none_or(has_owner));
    }

    fn play_executor(&mut self) {
        for node in self.surging_nodes.clone() {
            if self.is_stopping || !self.objects.nodes[&node].is_draining {
                self.roll_back(&node);
            }
            let is_surged = |pod: &&Pod| pod.node == node && pod.is_active && pod.is_detached;
            let surged: Vec<Pod> = self.objects.pods.values().filter(is_surged).cloned().collect();
            for pod in &surged {
                if !self.is_settling && self.count_ready(&pod.workload.name) > 1 {
                    self.delete_pod(&pod.uid);
                }
            }
            if surged.is_empty() {
                self.surging_nodes.remove(&node);
                self.replies.push(Input::SurgeEnded { node, findings: Vec::new() });
            }
        }
    }

    fn roll_back(&mut self, node: &Str) {
        for pod in self.objects.pods.values_mut().filter(|pod| pod.node == *node && pod.is_active) {
            pod.is_detached = false;
        }
    }

    fn play_other_drainer(&mut self) {
        for pod in self.objects.pods.clone().values() {
            let pdbs: Vec<&Pdb> =
                self.objects.pdbs.values().filter(|pdb| pdb.selects(pod)).collect();
            let is_allowed = match pdbs[..] {
                [] => true,
                [pdb] => {
                    !pod.is_ready || Some(self.count_ready(&pod.workload.name)) > pdb.min_available
                }
                _ => false,
            };
            let is_drained = self.objects.nodes.get(&pod.node).is_some_and(|node| node.is_draining);
            if is_allowed && is_drained && pod.is_active {
                self.delete_pod(&pod.uid);
            }
        }
    }

    fn watch_events(&mut self) -> Vec<Change> {
        let shown = self.shown.replace(self.objects.clone());
        let before = shown.as_ref();
        let after = &self.objects;
        let mut events = Vec::new();
        // Within a tick, pods become ready before any is evicted, and a watch keeps that order.
        let mut of_pods = changes(before.map(|all| &all.pods), &after.pods);
        of_pods.sort_by_key(|event| !matches!(event, WatchEvent::Applied(pod) if pod.is_ready));
        events.extend(of_pods.into_iter().map(Change::Pods));
        events.extend(
            changes(before.map(|all| &all.nodes), &after.nodes).into_iter().map(Change::Nodes),
        );
        events.extend(
            changes(before.map(|all| &all.pdbs), &after.pdbs).into_iter().map(Change::Pdbs),
        );
        events.extend(
            changes(before.map(|all| &all.jobs), &after.jobs).into_iter().map(Change::Jobs),
        );
        for kind in WORKLOAD_KINDS {
            let of_kind = |objects: &Objects| {
                let mut scales = objects.scales.clone();
                scales.retain(|_, scale| scale.workload.kind == kind.name);
                scales
            };
            for event in changes(before.map(of_kind).as_ref(), &of_kind(after)) {
                events.push(Change::Scales(kind.name.clone(), event));
            }
        }
        events
    }

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Tell(event) => self.events.push(event),
            Action::StartCommand => self.has_started_command = true,
            Action::StopSurges => self.is_stopping = true,
            Action::Surge(request) => {
                for uid in &request.pods {
                    self.objects.pods.get_mut(uid).unwrap().is_detached = true;
                }
                self.surging_nodes.insert(request.node);
            }
            Action::Run(task) => {
                self.requests += 1;
                let reply = self.run_task(task);
                self.replies.push(reply);
            }
        }
    }

    fn run_task(&mut self, task: Task) -> Input {
        match task {
            Task::Assess(nodes) => {
                let names = self.objects.scales.keys();
                Input::Assessed(Ok(names.filter_map(|name| self.assess(name, &nodes)).collect()))
            }
            Task::Write(write) => {
                let refusal = |code| Err(ApiError::Refused(Status { code, ..Status::default() }));
                let result = match (self.next_fault)() {
                    Fault::Refused(code) => refusal(code),
                    Fault::None => self.write(&write).or_else(refusal),
                    Fault::LostReply => {
                        let _ = self.write(&write);
                        refusal(504)
                    }
                };
                Input::Written { object: write.object().clone(), result }
            }
            Task::RollBack(node) => {
                self.roll_back(&node);
                Input::RolledBack(node)
            }
            Task::CleanUp { nodes, deletions } => {
                for node in &nodes {
                    self.roll_back(node);
                }
                for deletion in &deletions {
                    self.delete(deletion);
                }
                Input::CleanedUp(Vec::new())
            }
        }
    }

    /// Like the drain's plan, this counts only the pods that are ready or starting at this moment.
    fn assess(&self, name: &Str, nodes: &[Str]) -> Option<Assessment> {
        let pods = self.pods_of(name);
        pods.iter().find(|pod| nodes.contains(&pod.node))?;
        let ready = self.count_ready(name);
        let starting = pods.iter().filter(|pod| !pod.is_ready && pod.failure.is_none()).count();
        let is_surging = pods.iter().any(|pod| pod.is_detached);
        let protection = match ready + starting {
            _ if ready == 0 => Protection::Needless,
            _ if is_surging => Protection::Surged,
            2.. => Protection::Paced { min_ready: 1 },
            _ if name.starts_with("db") => Protection::Impossible("it is a StatefulSet".into()),
            _ => Protection::Surged,
        };
        let has_own_pdb = self.objects.pdbs.contains_key(name);
        Some(Assessment {
            key: key(name),
            object: key(name),
            protection,
            pdb: if has_own_pdb {
                PdbSlot::Taken(name.clone())
            } else {
                PdbSlot::Free(selector(name))
            },
            ready,
            desired: self.objects.scales[name].replicas,
            is_surging,
            has_starting_pod: starting > 0,
            lack_of_room: None,
        })
    }

    /// `Err` has the status of the server's refusal.
    fn write(&mut self, write: &Write) -> Result<(), u16> {
        let name = write.object().name.clone();
        let exists = self.objects.jobs.contains_key(&name) || self.objects.pdbs.contains_key(&name);
        match write {
            Write::CreateJob { .. } | Write::CreatePdb(_) if exists => return Err(409),
            Write::RenewJob { .. } | Write::UpdatePdb(_) if !exists => return Err(404),
            Write::CreateJob { ttl_seconds, .. } => {
                let job = Job {
                    namespace: NAMESPACE.into(),
                    name: name.clone(),
                    uid: self.new_uid(),
                    ttl_seconds: *ttl_seconds,
                    record: self.record.clone(),
                };
                self.changed_at.insert(job.uid.clone(), self.now);
                self.objects.jobs.insert(name, job);
            }
            Write::RenewJob { ttl_seconds, .. } => {
                self.objects.jobs.get_mut(&name).unwrap().ttl_seconds = *ttl_seconds;
            }
            Write::CreatePdb(wanted) | Write::UpdatePdb(wanted) => {
                let mut pdb = self.new_pdb(&name, wanted.selector.clone(), wanted.min_available);
                pdb.owner_uid = Some(wanted.job_uid.clone());
                pdb.record = Some(self.record.clone());
                if let Some(before) = self.objects.pdbs.get(&name) {
                    pdb.uid = before.uid.clone();
                }
                self.objects.pdbs.insert(name, pdb);
            }
            Write::Delete(deletion) => self.delete(deletion),
        }
        Ok(())
    }

    fn delete(&mut self, deletion: &Deletion) {
        self.objects.pdbs.remove(&deletion.object.name);
        self.objects.jobs.remove(&deletion.object.name);
    }
}
