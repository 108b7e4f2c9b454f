//! Reads what the checks need, with one list of each kind however many clusters there are.

pub mod cluster;
pub mod discovery;
pub mod installation;
pub mod inventory;
pub mod keys;
pub mod reader;
pub mod scalable;
pub mod size_bounds;
pub mod topology;

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use rustc_hash::FxHashSet;
use serde::Deserialize;

use crate::authz::Evaluator;
use crate::capi::snapshot::installation::Autoscaler;
use crate::capi::snapshot::installation::pod::{PodOwner, may_be_autoscaler};
use crate::capi::snapshot::inventory::Inventory;
use crate::capi::snapshot::reader::{Reader, is_refusal};
use crate::cluster::{Error, Gap, Known, Source};
use crate::k8s::{ConfigMaps, Container, Kind, ListOptions, Meta, PartialObjectMeta, Str};

/// Everything that is judged.
#[derive(Debug)]
pub struct Snapshot {
    pub autoscalers: Vec<Autoscaler>,
    /// By API group. That of every autoscaler is here.
    pub inventories: BTreeMap<Str, Inventory>,
    pub nodes: Known<Vec<Meta>>,
    pub evaluator: Evaluator,
    /// The workloads that could not be read, among which more autoscalers may be.
    pub gaps: Vec<Gap>,
    pub offline: bool,
    /// The versions of each API group that this cluster serves. Empty offline.
    pub served: BTreeMap<Str, Vec<Str>>,
}

/// `api_group` is read even if no autoscaler uses it.
pub async fn gather(source: &Source, namespace: &str, api_group: &str) -> Result<Snapshot, Error> {
    let versions = match &source.server {
        Some(server) => crate::cluster::Discovery::of(server).groups().await?,
        None => BTreeMap::new(),
    };
    let reader = Reader { source, fallback: namespace, versions };
    let (workloads, gaps) = reader.workloads(&ListOptions::all()).await?;
    let maps = reader.config_maps(&workloads).await?;
    let mut autoscalers: Vec<_> =
        workloads.into_iter().filter_map(|own| Autoscaler::recognise(own, &maps)).collect();
    autoscalers.sort_by(|a, b| (a.namespace(), a.name()).cmp(&(b.namespace(), b.name())));

    let (nodes, provider_ids) = reader.nodes().await?;
    let api_groups: BTreeSet<&str> =
        autoscalers.iter().map(|own| own.api_group.as_str()).chain([api_group]).collect();
    let mut inventories = BTreeMap::new();
    for api_group in api_groups {
        let mut users = autoscalers.iter().filter(|own| own.api_group == api_group);
        let reads_obsolete = users.any(|own| own.version.is_some_and(|version| version.minor < 25));
        let inventory = reader.inventory(api_group, reads_obsolete, &provider_ids).await?;
        inventories.insert(api_group.into(), inventory);
    }
    let evaluator = match autoscalers.is_empty() {
        true => Evaluator::default(),
        false => Evaluator::gather(source, &[namespace]).await?,
    };
    Ok(Snapshot {
        autoscalers,
        inventories,
        nodes,
        evaluator,
        gaps,
        offline: source.server.is_none(),
        served: reader.versions,
    })
}

/// The autoscalers' names, for completion.
pub async fn names(source: &Source, namespace: Option<&str>) -> Result<Vec<String>, Error> {
    Ok(find(source, namespace).await?.0)
}

/// Whether it is certain that there is no autoscaler. It reads only workloads, and only there.
pub async fn is_absent(source: &Source, namespace: Option<&str>) -> Result<bool, Error> {
    let (names, gaps) = find(source, namespace).await?;
    Ok(names.is_empty() && gaps.is_empty())
}

async fn find(source: &Source, namespace: Option<&str>) -> Result<(Vec<String>, Vec<Gap>), Error> {
    let reader =
        Reader { source, fallback: namespace.unwrap_or("default"), versions: BTreeMap::new() };
    let query = namespace.map_or(ListOptions::all(), ListOptions::namespace);
    let (workloads, gaps) = reader.workloads(&query).await?;
    let maps = reader.config_maps(&workloads).await?;
    let autoscalers = workloads.into_iter().filter_map(|own| Autoscaler::recognise(own, &maps));
    Ok((autoscalers.map(|autoscaler| autoscaler.name().to_string()).collect(), gaps))
}

impl Reader<'_> {
    /// Those that may be autoscalers.
    async fn workloads(&self, query: &ListOptions) -> Result<(Vec<PodOwner>, Vec<Gap>), Error> {
        let (mut workloads, mut gaps) = (Vec::new(), Vec::new());
        let mut keep = |workload: PodOwner| {
            if workload.pod.containers.iter().any(may_be_autoscaler) {
                workloads.push(workload);
            }
        };
        for kind in [Kind::DEPLOYMENT, Kind::STATEFUL_SET, Kind::DAEMON_SET] {
            let take = |workload| keep(PodOwner::of_workload(&kind, workload));
            gaps.extend(self.each(&kind, query.clone(), take).await?.err());
        }

        // Pods are many and large, and only those that no workload above made are of interest.
        let mut bare = Vec::new();
        let take = |PartialObjectMeta { metadata }| {
            let is_static = |kind: &str| kind == "Node" && metadata.name.contains("autoscaler");
            if metadata.controller().is_none_or(|owner| is_static(&owner.kind)) {
                bare.push((metadata.namespace, metadata.name));
            }
        };
        gaps.extend(self.each(&Kind::POD, query.clone().metadata(), take).await?.err());
        let pod = Kind::POD;
        let reads = bare.iter().map(|(namespace, name)| self.source.get(&pod, namespace, name));
        for read in try_join_all(reads).await? {
            match read {
                Ok(pod) => pod.map(PodOwner::of_pod).into_iter().for_each(&mut keep),
                Err(gap) => gaps.push(gap),
            }
        }
        gaps.retain(is_refusal);
        gaps.dedup();
        Ok((workloads, gaps))
    }

    async fn config_maps(&self, workloads: &[PodOwner]) -> Result<ConfigMaps, Error> {
        let mut names = BTreeSet::new();
        for workload in workloads {
            let containers = workload.pod.containers.iter().filter(|own| may_be_autoscaler(own));
            let used = containers.flat_map(Container::config_maps);
            names.extend(used.map(|name| (workload.meta.namespace.clone(), name.clone())));
        }
        self.source.config_maps(names).await
    }

    /// The Nodes, and their provider IDs.
    async fn nodes(&self) -> Result<(Known<Vec<Meta>>, FxHashSet<Str>), Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Node {
            metadata: Meta,
            spec: NodeSpec,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct NodeSpec {
            #[serde(rename = "providerID")]
            provider_id: Str,
        }

        let (mut nodes, mut provider_ids) = (Vec::new(), FxHashSet::default());
        let take = |Node { metadata, spec }| {
            nodes.push(metadata);
            provider_ids.extend(Some(spec.provider_id).filter(|id| !id.is_empty()));
        };
        let listed = self.source.each(&Kind::NODE, &ListOptions::all(), take).await?;
        Ok((listed.map(|()| nodes), provider_ids))
    }
}
