//! Reads what the checks need, with one list of each kind however many clusters there are.

mod cluster;
mod discovery;
mod installation;
mod inventory;
mod keys;
mod reader;
mod scalable;
mod size_bounds;
mod topology;

use std::collections::{BTreeMap, BTreeSet};

use crate::authz::Evaluator;
use crate::cluster::{Error, Gap, Known, Source};
use crate::k8s::{ListOptions, Meta, Str};
pub(crate) use cluster::Credentials;
pub use discovery::DiscoverySpec;
pub(crate) use discovery::{Discovery, Misspelling, is_dns_name};
pub(crate) use installation::{
    Autoscaler, Client, DEFAULT_LEASE, DEFAULT_STATUS_CONFIG_MAP, Flag, FlagChange, PathDefect,
};
pub use inventory::DEFAULT_API_GROUP;
pub(crate) use inventory::{Capacity, Inventory, Presence};
pub(crate) use keys::{CPU_ANNOTATION, MEMORY_ANNOTATION, OPENSHIFT_CAPACITY, TOPOLOGY_OWNED};
use reader::Reader;
pub(crate) use scalable::{ClusterId, GroupKey, GroupKind, Scalable, TemplateRef};
pub(crate) use size_bounds::{Bounds, BoundsError, parse_size};

/// Everything that one run has read from the server or the files.
#[derive(Debug)]
pub(crate) struct Snapshot {
    /// Sorted by namespace and name.
    pub autoscalers: Vec<Autoscaler>,
    /// The Cluster API objects by API group. The API group of every autoscaler has an entry.
    pub inventories: BTreeMap<Str, Inventory>,
    pub nodes: Known<Vec<Meta>>,
    pub evaluator: Evaluator,
    /// The kinds of workload that could not be read, and so may hold more autoscalers.
    pub workload_gaps: Vec<Gap>,
    pub is_offline: bool,
    /// The versions of each API group that this cluster serves. Empty offline.
    pub served_versions: BTreeMap<Str, Vec<Str>>,
}

/// Reads the whole cluster. A kind that may not be listed cluster-wide is read in `namespace`.
/// `api_group` is read even if no autoscaler uses it.
pub(crate) async fn gather(
    source: &Source,
    namespace: &str,
    api_group: &str,
) -> Result<Snapshot, Error> {
    let served_versions = match &source.server {
        Some(server) => crate::cluster::Discovery::of(server).groups().await?,
        None => BTreeMap::new(),
    };
    let reader = Reader { source, fallback_namespace: namespace, served_versions };
    let (mut autoscalers, workload_gaps) = reader.autoscalers(&ListOptions::all()).await?;
    autoscalers.sort_by(|left, right| {
        (left.namespace(), left.name()).cmp(&(right.namespace(), right.name()))
    });
    let (nodes, node_provider_ids) = reader.nodes().await?;

    let mut api_groups = BTreeSet::from([api_group]);
    api_groups.extend(autoscalers.iter().map(|autoscaler| autoscaler.api_group.as_str()));
    let mut inventories = BTreeMap::new();
    for api_group in api_groups {
        let reads_obsolete_sizes = autoscalers.iter().any(|autoscaler| {
            autoscaler.api_group == api_group && autoscaler.reads_obsolete_sizes()
        });
        let inventory =
            reader.inventory(api_group, reads_obsolete_sizes, &node_provider_ids).await?;
        inventories.insert(api_group.into(), inventory);
    }

    let evaluator = if autoscalers.is_empty() {
        Evaluator::default()
    } else {
        Evaluator::gather(source, &[namespace]).await?
    };
    Ok(Snapshot {
        autoscalers,
        inventories,
        nodes,
        evaluator,
        workload_gaps,
        is_offline: source.server.is_none(),
        served_versions: reader.served_versions,
    })
}

/// The names of the autoscalers in a namespace, or in all namespaces, for completion.
pub async fn names(source: &Source, namespace: Option<&str>) -> Result<Vec<String>, Error> {
    let (autoscalers, _) = find_autoscalers(source, namespace).await?;
    Ok(autoscalers.iter().map(|autoscaler| autoscaler.name().to_string()).collect())
}

/// Whether a namespace, or the cluster, certainly has no autoscaler. No Cluster API object is read.
pub async fn is_absent(source: &Source, namespace: Option<&str>) -> Result<bool, Error> {
    let (autoscalers, gaps) = find_autoscalers(source, namespace).await?;
    Ok(autoscalers.is_empty() && gaps.is_empty())
}

async fn find_autoscalers(
    source: &Source,
    namespace: Option<&str>,
) -> Result<(Vec<Autoscaler>, Vec<Gap>), Error> {
    let reader = Reader {
        source,
        fallback_namespace: namespace.unwrap_or("default"),
        served_versions: BTreeMap::new(),
    };
    reader.autoscalers(&namespace.map_or(ListOptions::all(), ListOptions::namespace)).await
}
