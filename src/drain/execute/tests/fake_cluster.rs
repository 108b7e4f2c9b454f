//! A cluster in memory: the API server's answers, and the controllers, the scheduler and the kubelets.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use jiff::Timestamp;

use super::scenario::{App, AppKind, PdbSpec, Scenario, node_name};
use crate::drain::execute::messages::PodWrite;
use crate::drain::execute::objects::{
    CordonedNode, EndpointSlice, Object, ObservedPod, ObservedWorkload,
};
use crate::drain::execute::watches::Watch;
use crate::drain::sample;
use crate::drain::snapshot::record::{self, Detached, HASH, NodeRecord};
use crate::drain::snapshot::{Pdb, Phase, Pod, ReportedStatus, Retries, Snapshot};
use crate::drain::writes::eviction::{EvictionResponse, PodRemoval, Precondition};
use crate::drain::writes::reservation::Place;
use crate::drain::writes::withdrawal::Withdrawal;
use crate::k8s::Str;

/// The state of the cluster. An app is named by its index in `apps`, and a PDB by its index in `pdbs`.
pub(crate) struct FakeCluster {
    pub apps: Vec<App>,
    /// Each app's `spec.replicas`.
    pub replicas: Vec<usize>,
    /// By UID.
    pub pods: BTreeMap<Str, FakePod>,
    /// The record on each cordoned node.
    pub records: BTreeMap<Str, NodeRecord>,
    /// The retries that each Job has left, by name.
    pub jobs: BTreeMap<Str, Retries>,
    /// The pods that got SIGTERM while their Service still had them.
    pub stopped_while_serving: Vec<Pod>,
    pub has_rival: bool,
    targets: Vec<Str>,
    capacities: Vec<usize>,
    /// For each app, the pod that its new pods are copied from.
    templates: Vec<Pod>,
    /// Each PDB, with its status as the disruption controller last wrote it.
    pdbs: Vec<(PdbSpec, Pdb)>,
    last_version: u64,
}

/// A pod, and the app that it belongs to.
pub(crate) struct FakePod {
    pub app: usize,
    pub pod: Pod,
}

/// What a kubelet does after a while, to the pod with this UID.
pub(crate) enum KubeletStep {
    Start(Str),
    Stop(Str),
}

/// The truth about a PDB's pods, which its status may lag behind.
pub(crate) struct PdbCounts {
    pub ready: usize,
    pub required: usize,
}

/// An object that a watch shows.
pub(crate) struct Versioned {
    /// Any text that differs between two versions of the object.
    pub version: String,
    pub object: Object,
}

impl FakeCluster {
    pub(crate) fn new(scenario: &Scenario, snapshot: &Snapshot) -> Self {
        let app_of = |pod: &Pod| {
            scenario.apps.iter().position(|app| pod.labels.get("app") == Some(&app.name)).unwrap()
        };
        let mut pods = BTreeMap::new();
        for pod in snapshot.pods.all() {
            pods.insert(pod.uid.clone(), FakePod { app: app_of(pod), pod: pod.clone() });
        }
        let template =
            |app| snapshot.pods.all().iter().find(|pod| app_of(pod) == app).unwrap().clone();
        let pdbs = snapshot.pdbs.within("shop").unwrap().cloned();
        let mut cluster = Self {
            apps: scenario.apps.clone(),
            replicas: scenario.apps.iter().map(|app| app.pods.len()).collect(),
            pods,
            records: BTreeMap::new(),
            jobs: BTreeMap::new(),
            stopped_while_serving: Vec::new(),
            has_rival: scenario.has_rival,
            targets: scenario.targets.clone(),
            capacities: scenario.capacities.clone(),
            templates: (0..scenario.apps.len()).map(template).collect(),
            pdbs: scenario.pdbs.iter().copied().zip(pdbs).collect(),
            last_version: 0,
        };
        cluster.sync_pdbs();
        cluster
    }

    fn next_version(&mut self) -> Str {
        self.last_version += 1;
        self.last_version.to_string().into()
    }

    fn edit_pod(&mut self, uid: &str, change: impl FnOnce(&mut Pod)) {
        let version = self.next_version();
        if let Some(fake) = self.pods.get_mut(uid) {
            change(&mut fake.pod);
            fake.pod.resource_version = version;
        }
    }

    pub(crate) fn all_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().map(|fake| &fake.pod)
    }

    fn pods_of(&self, app: usize) -> impl Iterator<Item = &Pod> {
        self.pods.values().filter(move |fake| fake.app == app).map(|fake| &fake.pod)
    }

    /// The UIDs of the pods that pass the test.
    pub(crate) fn uids_where(&self, test: impl Fn(&Pod) -> bool) -> Vec<Str> {
        self.all_pods().filter(|pod| test(pod)).map(|pod| pod.uid.clone()).collect()
    }

    /// How many pods of the app are ready.
    pub(crate) fn ready(&self, app: usize) -> usize {
        self.pods_of(app).filter(|pod| pod.is_ready()).count()
    }

    pub(crate) fn pdb_counts(&self) -> Vec<PdbCounts> {
        let mut counts = Vec::new();
        for (pdb, (spec, _)) in self.pdbs.iter().enumerate() {
            let mut ready = 0;
            let mut replicas = 0;
            for app in (0..self.apps.len()).filter(|app| self.apps[*app].pdb == Some(pdb)) {
                ready += self.ready(app);
                replicas += self.replicas[app];
            }
            let required = match *spec {
                PdbSpec::MinAvailable(least) => least,
                PdbSpec::MaxUnavailable(most) => replicas.saturating_sub(most),
            };
            counts.push(PdbCounts { ready, required });
        }
        counts
    }

    /// The disruption controller. Here an entry never expires, so one that is left stalls the drain.
    fn sync_pdbs(&mut self) {
        let counts = |status: &ReportedStatus| {
            (status.current_healthy, status.disruptions_allowed, status.disrupted_pods.len())
        };
        for (number, PdbCounts { required, .. }) in self.pdb_counts().into_iter().enumerate() {
            let old = self.pdbs[number].1.status.clone().unwrap_or_default();
            let selected =
                self.pods.values().filter(|fake| self.apps[fake.app].pdb == Some(number));
            let active: Vec<&Pod> =
                selected.map(|fake| &fake.pod).filter(|pod| pod.is_active()).collect();
            let mut disrupted_pods = old.disrupted_pods.clone();
            disrupted_pods.retain(|name, _| active.iter().any(|pod| pod.name == *name));
            let is_healthy = |pod: &Pod| pod.is_ready() && !disrupted_pods.contains_key(&pod.name);
            let current_healthy = active.iter().filter(|pod| is_healthy(pod)).count() as i32;
            let status = ReportedStatus {
                current_healthy,
                desired_healthy: required as i32,
                disruptions_allowed: (current_healthy - required as i32).max(0),
                disrupted_pods,
                ..Default::default()
            };
            if self.pdbs[number].1.status.is_none() || counts(&status) != counts(&old) {
                self.edit_status(number, |old| *old = status);
            }
        }
    }

    fn edit_status(&mut self, pdb: usize, change: impl FnOnce(&mut ReportedStatus)) {
        self.pdbs[pdb].1.metadata.resource_version = self.next_version();
        change(self.pdbs[pdb].1.status.get_or_insert_default());
    }

    fn take_place(&mut self, pdb: usize, pod: &Pod, left: i32) {
        self.edit_status(pdb, |status| {
            status.disruptions_allowed = left;
            status.disrupted_pods.insert(pod.name.clone(), Some(Timestamp::now()));
        });
    }

    fn give_place_back(&mut self, pdb: usize, pod: &Pod) {
        if pod.is_active() && self.pdbs[pdb].1.lists_as_disrupted(pod) {
            self.edit_status(pdb, |status| {
                status.disrupted_pods.remove(&pod.name);
            });
        }
    }

    /// One pass of the controllers and the scheduler.
    pub(crate) fn reconcile(&mut self, rng: &mut Rng) -> Vec<KubeletStep> {
        // A StatefulSet's new pod must not inherit the entry of the old one.
        self.sync_pdbs();
        let mut steps = Vec::new();
        for app in 0..self.apps.len() {
            steps.extend(self.sync_replicas(app));
        }
        let mut pending = self.uids_where(|pod| pod.node.is_empty());
        rng.shuffle(&mut pending);
        for uid in pending {
            let app = self.pods[&uid].app;
            let feasible: Vec<usize> =
                (0..self.capacities.len()).filter(|node| self.has_room(*node, app)).collect();
            if let Some(node) = rng.choice(feasible) {
                self.edit_pod(&uid, |pod| pod.node = node_name(node));
                steps.push(KubeletStep::Start(uid));
            }
        }
        self.sync_pdbs();
        steps
    }

    /// Whether the scheduler may put a pod of the app on the node.
    fn has_room(&self, node: usize, app: usize) -> bool {
        let name = node_name(node);
        let is_cordoned = self.records.contains_key(&name);
        let is_full =
            self.all_pods().filter(|pod| pod.node == name).count() >= self.capacities[node];
        let breaks_anti_affinity =
            self.apps[app].one_per_node && self.pods_of(app).any(|pod| pod.node == name);
        !is_cordoned && !is_full && !breaks_anti_affinity
    }

    /// One pass of the app's controller. Returns the kubelet's step if a surplus pod is deleted.
    fn sync_replicas(&mut self, app: usize) -> Option<KubeletStep> {
        let app_name = self.apps[app].name.clone();
        let wanted = self.replicas[app];
        let mut missing = Vec::new();
        match self.apps[app].kind {
            AppKind::BarePods => {}
            AppKind::Deployment => {
                let attached: Vec<&Pod> = self
                    .pods_of(app)
                    .filter(|pod| pod.is_active() && pod.labels.contains(HASH))
                    .collect();
                if attached.len() > wanted {
                    let surplus = attached.iter().min_by_key(|pod| pod.is_ready())?.uid.clone();
                    return Some(self.delete(&surplus));
                }
                for index in attached.len()..wanted {
                    missing.push(format!("{app_name}-h-{}x{index}", self.last_version));
                }
            }
            kind @ (AppKind::OrderedStatefulSet | AppKind::ParallelStatefulSet) => {
                for ordinal in 0..wanted {
                    let name = format!("{app_name}-{ordinal}");
                    let existing = self.pods_of(app).find(|pod| pod.name == name);
                    if existing.is_none() {
                        missing.push(name);
                    }
                    if kind == AppKind::OrderedStatefulSet && !existing.is_some_and(Pod::is_ready) {
                        break;
                    }
                }
            }
        }
        for name in missing {
            let uid = self.next_version();
            let pod = Pod {
                name: name.into(),
                uid: uid.clone(),
                node: Str::default(),
                phase: Phase::Pending,
                ready_since: None,
                ..self.templates[app].clone()
            };
            self.pods.insert(uid, FakePod { app, pod });
        }
        None
    }

    fn delete(&mut self, uid: &Str) -> KubeletStep {
        let FakePod { app, pod } = &self.pods[uid];
        if pod.is_ready() && self.apps[*app].has_service {
            self.stopped_while_serving.push(pod.clone());
        }
        self.edit_pod(uid, |pod| pod.deletion = Some(Timestamp::now()));
        KubeletStep::Stop(uid.clone())
    }

    pub(crate) fn run_kubelet(&mut self, step: KubeletStep) {
        match step {
            KubeletStep::Start(uid) => self.edit_pod(&uid, |pod| {
                pod.phase = Phase::Running;
                pod.ready_since = Some(Timestamp::now());
                pod.not_ready = None;
            }),
            KubeletStep::Stop(uid) => {
                self.pods.remove(&uid);
            }
        }
    }

    /// The kubelets' status pass, which marks each withdrawn pod ready again.
    pub(crate) fn restore_readiness(&mut self) {
        for uid in self.uids_where(Pod::is_withdrawn) {
            self.run_kubelet(KubeletStep::Start(uid));
        }
    }

    /// The server's answer to a write that was made to the version `sent`, and what a kubelet does next.
    pub(crate) fn write(
        &mut self,
        sent: &Pod,
        write: &PodWrite,
    ) -> (EvictionResponse, Option<KubeletStep>) {
        let Some(FakePod { app, pod }) = self.pods.get(&sent.uid) else {
            return (EvictionResponse::Gone, None);
        };
        let pdb = self.apps[*app].pdb;
        let pod = pod.clone();
        let has_changed = pod.resource_version != sent.resource_version;
        let outcome = match write {
            PodWrite::Detach(_) if has_changed => Err(EvictionResponse::Changed),
            PodWrite::Detach(record) => {
                self.detach(&pod, record);
                Ok(None)
            }
            PodWrite::Withdraw(withdrawal) => {
                self.withdraw(&pod, pdb, withdrawal, has_changed).map(|()| None)
            }
            PodWrite::Evict(removal) => self.evict(&pod, pdb, removal, has_changed).map(Some),
        };
        match outcome {
            Ok(step) => (EvictionResponse::Accepted, step),
            Err(refusal) => (refusal, None),
        }
    }

    /// Another client tries to evict a random pod under a PDB, from a node that is not drained.
    pub(crate) fn rival_eviction(&mut self, rng: &mut Rng) -> Option<KubeletStep> {
        let is_replaced = |app: &App| app.kind != AppKind::BarePods && app.pdb.is_some();
        let candidates = self.pods.values().filter(|fake| {
            fake.pod.is_ready()
                && is_replaced(&self.apps[fake.app])
                && !self.targets.contains(&fake.pod.node)
        });
        let pod = rng.choice(candidates.collect::<Vec<_>>())?.pod.clone();
        self.write(&pod, &PodWrite::Evict(PodRemoval::default())).1
    }

    /// What the pod's PDB has left after its eviction, if the Eviction API charges it at all.
    fn charge(&self, pod: &Pod, pdb: Option<usize>) -> Result<Option<i32>, EvictionResponse> {
        let Some(status) = pdb.and_then(|pdb| self.pdbs[pdb].1.status.as_ref()) else {
            return Ok(None);
        };
        let spares_unready = status.current_healthy >= status.desired_healthy.max(1);
        if !pod.is_active() || pod.phase == Phase::Pending || (!pod.is_ready() && spares_unready) {
            Ok(None)
        } else if status.disruptions_allowed == 0 {
            Err(EvictionResponse::Pdb { cause: "no".into(), retry_after: None })
        } else {
            Ok(Some(status.disruptions_allowed - 1))
        }
    }

    fn evict(
        &mut self,
        pod: &Pod,
        pdb: Option<usize>,
        removal: &PodRemoval,
        has_changed: bool,
    ) -> Result<KubeletStep, EvictionResponse> {
        if let Some(pdb) = pdb
            && removal.release_from.is_some()
        {
            self.give_place_back(pdb, pod);
        }
        if let Some(left) = self.charge(pod, pdb)?
            && let Some(pdb) = pdb
        {
            self.take_place(pdb, pod, left);
        }
        if has_changed && removal.precondition != Precondition::Uid {
            return Err(EvictionResponse::Changed);
        }
        Ok(self.delete(&pod.uid))
    }

    fn withdraw(
        &mut self,
        pod: &Pod,
        pdb: Option<usize>,
        withdrawal: &Withdrawal,
        has_changed: bool,
    ) -> Result<(), EvictionResponse> {
        if let Some(pdb) = pdb
            && withdrawal.reserve_in.is_some()
        {
            match Place::in_pdb(pod, &self.pdbs[pdb].1, Timestamp::now()) {
                Place::Held => {}
                Place::Free { left } => self.take_place(pdb, pod, left),
                Place::Refused(cause) => {
                    self.give_place_back(pdb, pod);
                    return Err(EvictionResponse::Pdb { cause, retry_after: None });
                }
                Place::OnlyWhileReady => return Err(EvictionResponse::OnlyWhileReady),
            }
        } else if withdrawal.dry_runs_eviction {
            self.charge(pod, pdb)?;
        }
        if has_changed {
            return Err(EvictionResponse::Changed);
        }
        self.edit_pod(&pod.uid, |pod| *pod = sample::withdrawn(pod.clone()));
        if let Some(record) = &withdrawal.detach {
            self.detach(pod, record);
        }
        Ok(())
    }

    fn detach(&mut self, pod: &Pod, detached: &Detached) {
        self.edit_pod(&pod.uid, |pod| {
            Arc::make_mut(&mut pod.labels).remove(HASH);
            Arc::make_mut(&mut pod.annotations).insert(record::ON_POD, record::write(detached));
            pod.controller = None;
        });
    }

    /// The objects that the watch shows now, by key.
    pub(crate) fn list(&self, watch: &Watch) -> BTreeMap<Str, Versioned> {
        let mut objects = BTreeMap::new();
        let mut add = |version: String, object: Object| {
            objects.insert(object.key(), Versioned { version, object });
        };
        match watch {
            Watch::PodsOn(_) | Watch::Replicas(..) => {
                let (_, query) = watch.collection();
                for pod in self.all_pods() {
                    let is_on_other_node =
                        matches!(watch, Watch::PodsOn(node) if pod.node != *node);
                    if !is_on_other_node && query.labels.matches(&pod.labels) {
                        let observed = ObservedPod { pod: pod.clone(), reason: None };
                        add(pod.resource_version.to_string(), Object::Pod(observed.into()));
                    }
                }
            }
            Watch::CordonedNodes => {
                for (name, record) in &self.records {
                    let version = format!("{} {:?}", record.run, record.acknowledged);
                    let record = Some(record.clone());
                    let node = CordonedNode { name: name.clone(), is_ready: true, record };
                    add(version, Object::Node(node));
                }
            }
            Watch::Pdbs(_) => {
                for (_, pdb) in &self.pdbs {
                    add(pdb.metadata.resource_version.to_string(), Object::Pdb(pdb.clone().into()));
                }
            }
            Watch::EndpointSlices(_) => {
                for (index, app) in self.apps.iter().enumerate().filter(|(_, app)| app.has_service)
                {
                    let ready_pods = self.pods_of(index).filter(|pod| pod.is_ready());
                    let uids: Vec<Str> = ready_pods.map(|pod| pod.uid.clone()).collect();
                    let version = uids.join(" ");
                    let name = Str::from(&app.name);
                    let ready = uids.into_iter().collect();
                    let slice = EndpointSlice { service: name.clone(), name, ready };
                    add(version, Object::EndpointSlice(slice));
                }
            }
            Watch::Workloads(..) => {
                for (app, &desired) in self.apps.iter().zip(&self.replicas) {
                    let name = Str::from(&app.name);
                    let workload = ObservedWorkload { name, desired, failure: None };
                    add(desired.to_string(), Object::Workload(workload));
                }
            }
            Watch::VolumeAttachments | Watch::WarningEvents(_) => {}
        }
        objects
    }
}
