//! Small random clusters.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::drain::options::{Cordoning, Options};
use crate::drain::sample::{self, object, with};
use crate::drain::snapshot::gather::Targets;
use crate::k8s::Str;

#[derive(Clone, Debug)]
pub struct Scenario {
    /// How many pods each node takes. They are named `n0`, `n1` and so on.
    pub capacities: Vec<usize>,
    pub apps: Vec<App>,
    pub pdbs: Vec<PdbSpec>,
    pub targets: Vec<Str>,
    pub options: Options,
    /// Another client evicts pods from the nodes that are not drained, as fast as their PDBs allow.
    pub has_rival: bool,
}

#[derive(Clone, Debug)]
pub struct App {
    pub name: String,
    pub kind: AppKind,
    /// The node of each pod, and whether it is ready yet.
    pub pods: Vec<(usize, bool)>,
    pub one_per_node: bool,
    pub is_critical: bool,
    pub has_service: bool,
    pub pdb: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppKind {
    Deployment,
    OrderedStatefulSet,
    ParallelStatefulSet,
    BarePods,
}

#[derive(Clone, Copy, Debug)]
pub enum PdbSpec {
    MinAvailable(usize),
    MaxUnavailable(usize),
}

pub fn node_name(node: usize) -> Str {
    format!("n{node}").into()
}

impl App {
    pub fn deployment(name: &str, nodes: &[usize]) -> Self {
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
        use AppKind::*;
        let one_per_node = rng.u8(..4) == 0;
        let mut places: Vec<usize> =
            (0..rng.usize(1..5)).map(|_| rng.usize(..nodes).min(rng.usize(..nodes))).collect();
        if one_per_node {
            places.sort_unstable();
            places.dedup();
            rng.shuffle(&mut places);
        }
        let starting = rng.usize(..12);
        Self {
            name,
            kind: rng
                .choice([
                    Deployment,
                    Deployment,
                    Deployment,
                    OrderedStatefulSet,
                    ParallelStatefulSet,
                    BarePods,
                ])
                .unwrap(),
            pods: places.into_iter().enumerate().map(|(at, node)| (node, at != starting)).collect(),
            one_per_node,
            is_critical: rng.u8(..5) == 0,
            has_service: rng.bool(),
            pdb: (rng.u8(..3) > 0).then(|| rng.usize(..2)),
        }
    }

    fn objects(&self) -> Vec<Value> {
        let name = &self.name;
        let selector = json!({"matchLabels": {"app": name}});
        let mut labels =
            json!({"app": name, "pdb": format!("{:?}", self.pdb).replace(['(', ')'], "")});
        let mut spec = json!({"containers": [{"name": "main"}]});
        if self.one_per_node {
            let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": selector});
            spec["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        }
        if self.is_critical {
            (spec["priority"], spec["preemptionPolicy"]) = (json!(2_000_000_000), json!("Never"));
        }
        let workload = |kind, name: &str, labels: &Value, more| {
            let template = json!({"metadata": {"labels": labels}, "spec": spec});
            let own =
                json!({"replicas": self.pods.len(), "selector": selector, "template": template});
            object("apps/v1", kind, name, with(own, more))
        };
        let owned_by = |kind, name: &str| json!({"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true}]}});
        let (mut objects, owner) = match self.kind {
            AppKind::Deployment => {
                let (deployment, set_name) =
                    (workload("Deployment", name, &labels, json!({})), format!("{name}-h"));
                labels["pod-template-hash"] = json!("h");
                let by_hash = json!({"selector": {"matchLabels": {"pod-template-hash": "h"}}});
                let set = with(
                    workload("ReplicaSet", &set_name, &labels, by_hash),
                    owned_by("Deployment", name),
                );
                (vec![deployment, set], owned_by("ReplicaSet", &set_name))
            }
            AppKind::BarePods => (Vec::new(), json!({"metadata": {"ownerReferences": null}})),
            kind => {
                let policy =
                    if kind == AppKind::ParallelStatefulSet { "Parallel" } else { "OrderedReady" };
                let set =
                    workload("StatefulSet", name, &labels, json!({"podManagementPolicy": policy}));
                (vec![set], owned_by("StatefulSet", name))
            }
        };
        for (ordinal, &(node, is_ready)) in self.pods.iter().enumerate() {
            let pod = with(
                sample::pod(&format!("{name}-{ordinal}"), &node_name(node), spec.clone()),
                owner.clone(),
            );
            let pod = with(
                pod,
                json!({"metadata": {"labels": labels}, "status": {"startTime": jiff::Timestamp::now()}}),
            );
            objects.push(if is_ready {
                pod
            } else {
                with(pod, json!({"status": {"conditions": []}}))
            });
        }
        objects.extend(
            self.has_service
                .then(|| object("v1", "Service", name, json!({"selector": {"app": name}}))),
        );
        objects
    }
}

impl Scenario {
    /// Nodes with room to spare, of which the first is drained.
    pub fn of(nodes: usize, apps: Vec<App>, options: Options) -> Self {
        Self {
            capacities: vec![20; nodes],
            apps,
            pdbs: Vec::new(),
            targets: vec![node_name(0)],
            options: Options { targets: Targets::Named(Vec::new()), ..options },
            has_rival: false,
        }
    }

    pub fn random(rng: &mut Rng) -> Self {
        let nodes = rng.usize(2..6);
        let apps: Vec<App> =
            (0..rng.usize(1..5)).map(|n| App::random(format!("app{n}"), nodes, rng)).collect();
        let used =
            |node| apps.iter().flat_map(|app| &app.pods).filter(|(own, _)| *own == node).count();
        let capacities =
            (0..nodes).map(|node| used(node) + rng.choice([0, 1, 20, 20, 20]).unwrap()).collect();
        let pdbs = (0..2).map(|pdb| {
            let selected = || apps.iter().filter(|app| app.pdb == Some(pdb));
            let spare = rng.choice([0, 1, 1, 1, 2]).unwrap();
            if rng.bool() && selected().all(|app| app.kind != AppKind::BarePods) {
                PdbSpec::MaxUnavailable(spare)
            } else {
                PdbSpec::MinAvailable(
                    selected().map(|app| app.pods.len()).sum::<usize>().saturating_sub(spare),
                )
            }
        });
        let pdbs = pdbs.collect();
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

    pub fn objects(&self) -> Vec<Value> {
        let nodes = self.capacities.iter().enumerate().map(|(node, pods)| {
            with(sample::node(&node_name(node)), json!({"status": {"allocatable": {"pods": pods}}}))
        });
        let pdbs = self.pdbs.iter().enumerate().map(|(number, spec)| {
            let limit = match spec {
                PdbSpec::MinAvailable(least) => json!({"minAvailable": least}),
                PdbSpec::MaxUnavailable(most) => json!({"maxUnavailable": most}),
            };
            let selector = json!({"selector": {"matchLabels": {"pdb": format!("Some{number}")}}});
            object(
                "policy/v1",
                "PodDisruptionBudget",
                &format!("pdb{number}"),
                with(limit, selector),
            )
        });
        // A dump that lacks a kind says nothing about it.
        let kinds = [
            ("v1", "Service"),
            ("v1", "ResourceQuota"),
            ("policy/v1", "PodDisruptionBudget"),
            ("networking.k8s.io/v1", "NetworkPolicy"),
        ];
        let others = kinds.map(|(version, kind)| {
            with(
                object(version, kind, "other", json!({})),
                json!({"metadata": {"namespace": "other"}}),
            )
        });
        nodes.chain(pdbs).chain(others).chain(self.apps.iter().flat_map(App::objects)).collect()
    }
}
