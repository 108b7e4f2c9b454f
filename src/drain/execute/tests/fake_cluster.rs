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
use crate::drain::snapshot::{Pdb, Phase, Pod, ReportedStatus, Snapshot};
use crate::drain::writes::eviction::{EvictionResponse, PodRemoval, Precondition};
use crate::drain::writes::reservation::Place;
use crate::drain::writes::withdrawal::Withdrawal;
use crate::k8s::Str;

pub struct FakeCluster {
    pub apps: Vec<App>,
    /// Each app's `spec.replicas`.
    pub replicas: Vec<usize>,
    /// By UID.
    pub pods: BTreeMap<Str, FakePod>,
    /// The cordoned nodes.
    pub records: BTreeMap<Str, NodeRecord>,
    /// The pods that got SIGTERM while their Service still had them.
    pub cut_off: Vec<Pod>,
    pub has_rival: bool,
    targets: Vec<Str>,
    capacities: Vec<usize>,
    templates: Vec<Pod>,
    /// As the disruption controller last wrote them.
    pdbs: Vec<(PdbSpec, Pdb)>,
    version: u64,
}

pub struct FakePod {
    pub app: usize,
    pub pod: Pod,
}

/// What a kubelet does after a while.
pub enum KubeletStep {
    Start(Str),
    Stop(Str),
}

impl FakeCluster {
    pub fn new(scenario: &Scenario, snapshot: &Snapshot) -> Self {
        let app_of = |pod: &Pod| {
            scenario.apps.iter().position(|app| pod.labels.get("app") == Some(&app.name)).unwrap()
        };
        let pods = snapshot
            .pods
            .all()
            .iter()
            .map(|pod| (pod.uid.clone(), FakePod { app: app_of(pod), pod: pod.clone() }));
        let template =
            |app| snapshot.pods.all().iter().find(|pod| app_of(pod) == app).unwrap().clone();
        let pdbs = snapshot.pdbs.within("shop").unwrap().cloned();
        let mut cluster = Self {
            apps: scenario.apps.clone(),
            replicas: scenario.apps.iter().map(|app| app.pods.len()).collect(),
            pods: pods.collect(),
            records: BTreeMap::new(),
            cut_off: Vec::new(),
            has_rival: scenario.has_rival,
            targets: scenario.targets.clone(),
            capacities: scenario.capacities.clone(),
            templates: (0..scenario.apps.len()).map(template).collect(),
            pdbs: scenario.pdbs.iter().copied().zip(pdbs).collect(),
            version: 0,
        };
        cluster.sync_pdbs();
        cluster
    }

    fn next_version(&mut self) -> Str {
        self.version += 1;
        self.version.to_string().into()
    }

    fn edit(&mut self, uid: &str, change: impl FnOnce(&mut FakePod)) {
        let version = self.next_version();
        if let Some(it) = self.pods.get_mut(uid) {
            change(it);
            it.pod.resource_version = version;
        }
    }

    pub fn ready(&self, app: usize) -> usize {
        self.pods.values().filter(|it| it.app == app && it.pod.is_ready()).count()
    }

    /// For each PDB, how many pods are ready and how many it requires.
    pub fn pdb_counts(&self) -> Vec<(usize, usize)> {
        let counts = |(number, (spec, _)): (usize, &(PdbSpec, _))| {
            let apps = (0..self.apps.len()).filter(|app| self.apps[*app].pdb == Some(number));
            let desired = match *spec {
                PdbSpec::MinAvailable(least) => least,
                PdbSpec::MaxUnavailable(most) => {
                    apps.clone().map(|app| self.replicas[app]).sum::<usize>().saturating_sub(most)
                }
            };
            (apps.map(|app| self.ready(app)).sum(), desired)
        };
        self.pdbs.iter().enumerate().map(counts).collect()
    }

    /// The disruption controller. Here an entry never expires, so one that is left stalls the drain.
    fn sync_pdbs(&mut self) {
        let counts = |status: &ReportedStatus| {
            (status.current_healthy, status.disruptions_allowed, status.disrupted_pods.len())
        };
        for (number, (_, desired)) in self.pdb_counts().into_iter().enumerate() {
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
                desired_healthy: desired as i32,
                disruptions_allowed: (current_healthy - desired as i32).max(0),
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
    pub fn reconcile(&mut self, rng: &mut Rng) -> Vec<KubeletStep> {
        // A StatefulSet's new pod must not inherit the entry of the old one.
        self.sync_pdbs();
        let mut steps: Vec<_> =
            (0..self.apps.len()).flat_map(|app| self.sync_replicas(app)).collect();
        let mut pending: Vec<Str> = self
            .pods
            .values()
            .filter(|it| it.pod.node.is_empty())
            .map(|it| it.pod.uid.clone())
            .collect();
        rng.shuffle(&mut pending);
        for uid in pending {
            let app = self.pods[&uid].app;
            let takes = |node: &usize| {
                let name = node_name(*node);
                let mut residents = self.pods.values().filter(|it| it.pod.node == name);
                !self.records.contains_key(&name)
                    && residents.clone().count() < self.capacities[*node]
                    && !(self.apps[app].one_per_node && residents.any(|it| it.app == app))
            };
            if let Some(node) = rng.choice(Vec::from_iter((0..self.capacities.len()).filter(takes)))
            {
                self.edit(&uid, |it| it.pod.node = node_name(node));
                steps.push(KubeletStep::Start(uid));
            }
        }
        self.sync_pdbs();
        steps
    }

    fn sync_replicas(&mut self, app: usize) -> Option<KubeletStep> {
        let (name, wanted) = (self.apps[app].name.clone(), self.replicas[app]);
        let own = self.pods.values().filter(|it| it.app == app).map(|it| &it.pod);
        let mut missing = Vec::new();
        match self.apps[app].kind {
            AppKind::BarePods => {}
            AppKind::Deployment => {
                let held = own.filter(|pod| pod.is_active() && pod.labels.contains(HASH));
                let count = held.clone().count();
                if let Some(spare) =
                    held.min_by_key(|pod| pod.is_ready()).filter(|_| count > wanted)
                {
                    return Some(self.delete(&spare.uid.clone()));
                }
                missing.extend((count..wanted).map(|n| format!("{name}-h-{}x{n}", self.version)));
            }
            kind => {
                for name in (0..wanted).map(|ordinal| format!("{name}-{ordinal}")) {
                    let found = own.clone().find(|pod| pod.name == name);
                    missing.extend(found.is_none().then_some(name));
                    if kind == AppKind::OrderedStatefulSet && !found.is_some_and(Pod::is_ready) {
                        break;
                    }
                }
            }
        }
        for name in missing {
            let uid = self.next_version();
            let (node, phase) = (Str::default(), Phase::Pending);
            let pod = Pod {
                name: name.into(),
                uid: uid.clone(),
                node,
                phase,
                ready_since: None,
                ..self.templates[app].clone()
            };
            self.pods.insert(uid, FakePod { app, pod });
        }
        None
    }

    fn delete(&mut self, uid: &Str) -> KubeletStep {
        let it = &self.pods[uid];
        self.cut_off
            .extend((it.pod.is_ready() && self.apps[it.app].has_service).then(|| it.pod.clone()));
        self.edit(uid, |it| it.pod.deletion = Some(Timestamp::now()));
        KubeletStep::Stop(uid.clone())
    }

    pub fn kubelet(&mut self, step: KubeletStep) {
        match step {
            KubeletStep::Start(uid) => self.edit(&uid, |it| {
                (it.pod.phase, it.pod.ready_since, it.pod.not_ready) =
                    (Phase::Running, Some(Timestamp::now()), None);
            }),
            KubeletStep::Stop(uid) => drop(self.pods.remove(&uid)),
        }
    }

    /// The kubelets' status pass.
    pub fn restore_readiness(&mut self) {
        let withdrawn: Vec<Str> = self
            .pods
            .values()
            .filter(|it| it.pod.is_withdrawn())
            .map(|it| it.pod.uid.clone())
            .collect();
        withdrawn.into_iter().for_each(|uid| self.kubelet(KubeletStep::Start(uid)));
    }

    pub fn write(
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

    pub fn rival_eviction(&mut self, rng: &mut Rng) -> Option<KubeletStep> {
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
        if let (Some(pdb), Some(_)) = (pdb, &removal.release_from) {
            self.give_place_back(pdb, pod);
        }
        if let (Some(pdb), Some(left)) = (pdb, self.charge(pod, pdb)?) {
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
        if let (Some(pdb), Some(_)) = (pdb, &withdrawal.reserve_in) {
            match Place::of(pod, &self.pdbs[pdb].1, Timestamp::now()) {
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
        self.edit(&pod.uid, |fake| fake.pod = sample::withdrawn(fake.pod.clone()));
        if let Some(record) = &withdrawal.detach {
            self.detach(pod, record);
        }
        Ok(())
    }

    fn detach(&mut self, pod: &Pod, detached: &Detached) {
        self.edit(&pod.uid, |fake| {
            Arc::make_mut(&mut fake.pod.labels).remove(HASH);
            Arc::make_mut(&mut fake.pod.annotations)
                .insert(record::ON_POD, record::write(detached));
            fake.pod.controller = None;
        });
    }

    /// The objects of a watch by key, each with what tells its versions apart.
    pub fn list(&self, watch: &Watch) -> BTreeMap<Str, (String, Object)> {
        let pods = |keep: &dyn Fn(&Pod) -> bool| -> Vec<_> {
            let observed = |it: &FakePod| ObservedPod { pod: it.pod.clone(), reason: None };
            let kept = self.pods.values().filter(|it| keep(&it.pod));
            kept.map(|it| (it.pod.resource_version.to_string(), Object::Pod(observed(it).into())))
                .collect()
        };
        let apps = self.apps.iter().enumerate();
        let objects = match watch {
            Watch::PodsOn(node) => pods(&|pod| pod.node == *node),
            Watch::Replicas(..) => pods(&|pod| watch.collection().1.labels.matches(&pod.labels)),
            Watch::CordonedNodes => Vec::from_iter(self.records.iter().map(|(name, record)| {
                let node = CordonedNode {
                    name: name.clone(),
                    is_ready: true,
                    record: Some(record.clone()),
                };
                (format!("{} {:?}", record.run, record.acknowledged), Object::Node(node))
            })),
            Watch::Pdbs(_) => Vec::from_iter(self.pdbs.iter().map(|(_, pdb)| {
                (pdb.metadata.resource_version.to_string(), Object::Pdb(pdb.clone().into()))
            })),
            Watch::EndpointSlices(_) => {
                Vec::from_iter(apps.filter(|(_, app)| app.has_service).map(|(number, app)| {
                    let ready = self
                        .pods
                        .values()
                        .filter(|it| it.app == number && it.pod.is_ready())
                        .map(|it| it.pod.uid.clone());
                    let slice = EndpointSlice {
                        name: app.name.as_str().into(),
                        service: app.name.as_str().into(),
                        ready: ready.clone().collect(),
                    };
                    (Vec::from_iter(ready).join(" "), Object::EndpointSlice(slice))
                }))
            }
            Watch::Workloads(..) => Vec::from_iter(apps.map(|(number, app)| {
                let desired = self.replicas[number];
                (
                    desired.to_string(),
                    Object::Workload(ObservedWorkload {
                        name: app.name.as_str().into(),
                        desired,
                        failure: None,
                    }),
                )
            })),
            Watch::VolumeAttachments | Watch::WarningEvents(_) => Vec::new(),
        };
        objects.into_iter().map(|(version, object)| (object.key(), (version, object))).collect()
    }
}
