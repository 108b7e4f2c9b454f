//! Small clusters for the executor's tests, written out or made at random.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::drain::options::{Cordoning, Options};
use crate::drain::sample::{self, object, with};
use crate::drain::snapshot::gather::Targets;
use crate::k8s::Str;

/// A cluster, and the drain to run on it.
#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    /// How many pods each node takes. The nodes are named `n0`, `n1` and so on.
    pub capacities: Vec<usize>,
    pub apps: Vec<App>,
    pub pdbs: Vec<PdbSpec>,
    pub targets: Vec<Str>,
    pub options: Options,
    /// Another client evicts pods from the nodes that are not drained, as fast as their PDBs allow.
    pub has_rival: bool,
}

/// One workload in the namespace `shop`.
#[derive(Clone, Debug)]
pub(crate) struct App {
    pub name: String,
    pub kind: AppKind,
    /// The node of each pod, and whether it is ready yet.
    pub pods: Vec<(usize, bool)>,
    pub one_per_node: bool,
    pub is_critical: bool,
    pub has_service: bool,
    /// An index into [`Scenario::pdbs`].
    pub pdb: Option<usize>,
}

/// What controls an app's pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AppKind {
    Deployment,
    OrderedStatefulSet,
    ParallelStatefulSet,
    BarePods,
}

/// The limit that a PDB sets.
#[derive(Clone, Copy, Debug)]
pub(crate) enum PdbSpec {
    MinAvailable(usize),
    MaxUnavailable(usize),
}

pub(crate) fn node_name(node: usize) -> Str {
    format!("n{node}").into()
}

impl App {
    /// A Deployment with a ready pod on each of these nodes.
    pub(crate) fn deployment(name: &str, nodes: &[usize]) -> Self {
        let pods = nodes.iter().map(|node| (*node, true)).collect();
        Self {
            name: name.into(),
            kind: AppKind::Deployment,
            pods,
            one_per_node: false,
            is_critical: false,
            has_service: false,
            pdb: None,
        }
    }

    fn random(name: String, nodes: usize, rng: &mut Rng) -> Self {
        use AppKind::{BarePods, Deployment, OrderedStatefulSet, ParallelStatefulSet};
        let one_per_node = rng.u8(..4) == 0;
        // The lower of two draws favours the first nodes, which are the ones that are drained.
        let mut pod_nodes: Vec<usize> =
            (0..rng.usize(1..5)).map(|_| rng.usize(..nodes).min(rng.usize(..nodes))).collect();
        if one_per_node {
            pod_nodes.sort_unstable();
            pod_nodes.dedup();
            rng.shuffle(&mut pod_nodes);
        }
        // Most apps have no pod with this index, and so no pod that is still starting.
        let starting = rng.usize(..12);
        let pods = pod_nodes.into_iter().enumerate().map(|(index, node)| (node, index != starting));
        let kinds =
            [Deployment, Deployment, Deployment, OrderedStatefulSet, ParallelStatefulSet, BarePods];
        Self {
            name,
            kind: rng.choice(kinds).unwrap(),
            pods: pods.collect(),
            one_per_node,
            is_critical: rng.u8(..5) == 0,
            has_service: rng.bool(),
            pdb: if rng.u8(..3) > 0 { Some(rng.usize(..2)) } else { None },
        }
    }

    fn selector(&self) -> Value {
        json!({"matchLabels": {"app": self.name}})
    }

    fn pod_spec(&self) -> Value {
        let mut spec = json!({"containers": [{"name": "main"}]});
        if self.one_per_node {
            let term =
                json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": self.selector()});
            let apart = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
            spec["affinity"] = json!({"podAntiAffinity": apart});
        }
        if self.is_critical {
            spec["priority"] = json!(2_000_000_000);
            spec["preemptionPolicy"] = json!("Never");
        }
        spec
    }

    /// A controller of the app's pods, whose spec has the fields of `more` too.
    fn controller(&self, kind: &str, name: &str, pod_labels: &Value, more: Value) -> Value {
        let template = json!({"metadata": {"labels": pod_labels}, "spec": self.pod_spec()});
        let spec =
            json!({"replicas": self.pods.len(), "selector": self.selector(), "template": template});
        object("apps/v1", kind, name, with(spec, more))
    }

    /// The app's controllers, pods and Service.
    fn objects(&self) -> Vec<Value> {
        let name = &self.name;
        let pdb_label = self.pdb.map_or("none".into(), pdb_name);
        let mut labels = json!({"app": name, "pdb": pdb_label});
        let mut objects = Vec::new();
        let owner = match self.kind {
            AppKind::Deployment => {
                objects.push(self.controller("Deployment", name, &labels, json!({})));
                labels["pod-template-hash"] = json!("h");
                let set_name = format!("{name}-h");
                let by_hash = json!({"selector": {"matchLabels": {"pod-template-hash": "h"}}});
                let replica_set = self.controller("ReplicaSet", &set_name, &labels, by_hash);
                objects.push(with(replica_set, owned_by("Deployment", name)));
                owned_by("ReplicaSet", &set_name)
            }
            AppKind::OrderedStatefulSet | AppKind::ParallelStatefulSet => {
                let is_parallel = self.kind == AppKind::ParallelStatefulSet;
                let policy = if is_parallel { "Parallel" } else { "OrderedReady" };
                let policy = json!({"podManagementPolicy": policy});
                objects.push(self.controller("StatefulSet", name, &labels, policy));
                owned_by("StatefulSet", name)
            }
            AppKind::BarePods => json!({"metadata": {"ownerReferences": null}}),
        };
        for (ordinal, &(node, is_ready)) in self.pods.iter().enumerate() {
            let pod = sample::pod(&format!("{name}-{ordinal}"), &node_name(node), self.pod_spec());
            let mut status = json!({"startTime": jiff::Timestamp::now()});
            if !is_ready {
                status["conditions"] = json!([]);
            }
            let patch = json!({"metadata": {"labels": labels}, "status": status});
            objects.push(with(with(pod, owner.clone()), patch));
        }
        if self.has_service {
            objects.push(object("v1", "Service", name, json!({"selector": {"app": name}})));
        }
        objects
    }
}

fn pdb_name(index: usize) -> String {
    format!("pdb{index}")
}

/// The merge patch that gives an object this controller.
fn owned_by(kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

impl PdbSpec {
    /// A limit that can spare up to two pods of these apps.
    fn random(apps: &[&App], rng: &mut Rng) -> Self {
        let spare = rng.choice([0, 1, 1, 1, 2]).unwrap();
        // `maxUnavailable` cannot be computed for pods that have no controller.
        if rng.bool() && apps.iter().all(|app| app.kind != AppKind::BarePods) {
            return Self::MaxUnavailable(spare);
        }
        let pods: usize = apps.iter().map(|app| app.pods.len()).sum();
        Self::MinAvailable(pods.saturating_sub(spare))
    }

    fn object(self, index: usize) -> Value {
        let name = pdb_name(index);
        let mut spec = json!({"selector": {"matchLabels": {"pdb": name}}});
        match self {
            Self::MinAvailable(least) => spec["minAvailable"] = json!(least),
            Self::MaxUnavailable(most) => spec["maxUnavailable"] = json!(most),
        }
        object("policy/v1", "PodDisruptionBudget", &name, spec)
    }
}

impl Scenario {
    /// This many nodes with room to spare, of which the first is drained.
    pub(crate) fn new(nodes: usize, apps: Vec<App>, options: Options) -> Self {
        Self {
            capacities: vec![20; nodes],
            apps,
            pdbs: Vec::new(),
            targets: vec![node_name(0)],
            options: Options { targets: Targets::Named(Vec::new()), ..options },
            has_rival: false,
        }
    }

    pub(crate) fn random(rng: &mut Rng) -> Self {
        let nodes = rng.usize(2..6);
        let mut apps = Vec::new();
        for index in 0..rng.usize(1..5) {
            apps.push(App::random(format!("app{index}"), nodes, rng));
        }
        let mut capacities = Vec::new();
        for node in 0..nodes {
            let pods = apps.iter().flat_map(|app| &app.pods);
            let used = pods.filter(|(pod_node, _)| *pod_node == node).count();
            capacities.push(used + rng.choice([0, 1, 20, 20, 20]).unwrap());
        }
        let mut pdbs = Vec::new();
        for index in 0..2 {
            let selected: Vec<&App> = apps.iter().filter(|app| app.pdb == Some(index)).collect();
            pdbs.push(PdbSpec::random(&selected, rng));
        }
        let mut targets: Vec<Str> = (0..rng.usize(1..nodes)).map(node_name).collect();
        rng.shuffle(&mut targets);
        let options = Options {
            force: true,
            targets: Targets::Named(targets.clone()),
            surge: rng.choice([None, None, Some(true), Some(true), Some(false)]).unwrap(),
            settle: rng.choice([None, None, Some(0), Some(13)]).unwrap().map(Duration::from_secs),
            nodes_at_once: rng.usize(1..4).try_into().unwrap(),
            cordoning: if rng.u8(..4) == 0 { Cordoning::EachInTurn } else { Cordoning::AllFirst },
            ..Options::default()
        };
        Self { capacities, apps, pdbs, targets, options, has_rival: false }
    }

    /// The cluster as a dump.
    pub(crate) fn objects(&self) -> Vec<Value> {
        let mut objects = Vec::new();
        for (node, pods) in self.capacities.iter().enumerate() {
            let allocatable = json!({"status": {"allocatable": {"pods": pods}}});
            objects.push(with(sample::node(&node_name(node)), allocatable));
        }
        objects.extend(self.pdbs.iter().enumerate().map(|(index, spec)| spec.object(index)));
        // A dump that lacks a kind says nothing about it, so each of these has an object elsewhere.
        for (version, kind) in [
            ("v1", "Service"),
            ("v1", "ResourceQuota"),
            ("policy/v1", "PodDisruptionBudget"),
            ("networking.k8s.io/v1", "NetworkPolicy"),
        ] {
            let elsewhere = json!({"metadata": {"namespace": "other"}});
            objects.push(with(object(version, kind, "other", json!({})), elsewhere));
        }
        objects.extend(self.apps.iter().flat_map(App::objects));
        objects
    }
}
