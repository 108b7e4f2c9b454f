//! Reads the objects that the rules need, from a server or from files. A kind is read only where
//! a pod on the nodes gives a reason to.
//!
//! A withdrawn pod is marked not ready, and then settles: it runs on until the proxies have dropped
//! it.

pub(crate) mod kube_proxy;
mod longhorn;
pub(crate) mod manifests;
mod node_autoscaler;
mod nodes;
mod pods;
mod policies;
mod reader;
mod references;
mod scale;
mod secrets;
pub(crate) mod templates;
mod webhooks;
mod workloads;

use std::cell::RefCell;

use futures::try_join;
use jiff::Timestamp;

use super::*;
use crate::cluster::{self, Gap, Source};
use crate::k8s::{Kind, ListOptions, PartialObjectMeta, Selector, Str};
use policies::Policies;
use reader::Reader;
use references::{Referenced, References};
pub(crate) use workloads::MOST_TEMPLATES;

/// The nodes that a command is about.
#[derive(Clone, Debug)]
pub enum Targets {
    Named(Vec<Str>),
    Selected(Selector),
    /// Every node, each as if drained alone.
    Each,
    /// The nodes with these labels, each as if drained alone.
    EachSelected(Selector),
}

impl Targets {
    /// Whether each node is judged as if it were drained alone.
    pub fn is_each(&self) -> bool {
        matches!(self, Self::Each | Self::EachSelected(_))
    }

    /// The arguments that name the nodes.
    pub fn words(&self) -> Vec<String> {
        match self {
            Self::Named(nodes) => nodes.iter().map(Str::to_string).collect(),
            Self::Selected(selector) => vec!["-l".into(), selector.to_string()],
            Self::Each => vec!["--all".into()],
            Self::EachSelected(selector) => vec!["--all".into(), "-l".into(), selector.to_string()],
        }
    }
}

/// Why no snapshot could be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Source(#[from] cluster::Error),
    #[error("there is no node named {name:?}")]
    NoSuchNode { name: Str, nearest: Option<Str> },
    #[error("no node matches the selector {0}")]
    NoMatch(Selector),
    /// Nodes or pods cannot be read, so nothing can be judged.
    #[error("{0}")]
    Unreadable(Gap),
}

/// Up to this many namespaces are read one by one, which spares a large cluster. More are read
/// in one list, which bounds the number of requests.
pub(crate) const FEW_NAMESPACES: usize = 4;

/// Reads the cluster. Returns the snapshot, and the nodes to drain in the order of work.
pub async fn gather(source: &Source, targets: &Targets) -> Result<(Snapshot, Vec<Str>), Error> {
    let interner = RefCell::default();
    let (nodes, pods) =
        futures::join!(nodes::read(source, targets), pods::read(source, targets, &interner));
    let nodes::ReadNodes { nodes, other_nodes } = nodes?;
    let mut pods = Pods::new(pods::without_withdrawals(pods?, &nodes));
    let picked = nodes::pick(&nodes, targets)?;
    let reader = Reader::of(source, picked.iter().flat_map(|node| pods.on(node)));
    let (pdbs, namespaces, webhooks, node_autoscaler) = try_join!(
        reader.whole(Kind::PDB, |pdb: &Pdb| &pdb.metadata),
        reader.metadata(Kind::NAMESPACE, |metadata| PartialObjectMeta { metadata }),
        webhooks::read(source),
        node_autoscaler::detect(source, &nodes),
    )?;
    if pods::finished_only_on(source, targets).is_some() {
        pods = pods.with(pods::finished_under_pdbs(source, &pdbs, &interner).await?);
    }

    let on_targets: Vec<&Pod> = picked.iter().flat_map(|node| pods.on(node)).collect();
    let mut workloads = workloads::read(source, &pods, &on_targets, &interner).await?;
    let mut replaced = on_targets.clone();
    replaced.retain(|pod| !pod.is_finished() && !pod.stays_on_node());
    let references = References::new(source, &replaced, &workloads);
    let (policies, referenced) = try_join!(
        policies::read(source, &on_targets, &references, &pdbs, &webhooks),
        references.read(&pods, &replaced),
    )?;
    let Policies { services, network_policies, quotas, limit_ranges, hpas, custom_scales } =
        policies;
    let Referenced {
        named,
        storage,
        longhorn,
        virtual_machines,
        mut dra_resources,
        priority_classes,
        runtime_classes,
    } = referenced;
    workloads.custom_scales.extend(custom_scales);
    workloads.servers.extend(servers(&replaced, &services));
    dra_resources.append(&mut interner.borrow_mut().dra_resources);
    let proxy_sync_period = if targets.is_each() || services.seen().next().is_none() {
        Duration::ZERO
    } else {
        kube_proxy::sync_period(source, pods.all()).await?
    };
    let now = Timestamp::now();
    let taken = if source.server.is_some() { now } else { last_heartbeat(&nodes).unwrap_or(now) };
    let snapshot = Snapshot {
        now,
        taken,
        nodes,
        other_nodes,
        pods,
        namespaces,
        workloads,
        pdbs,
        claims: storage.claims,
        volumes: storage.volumes,
        csi_nodes: storage.csi_nodes,
        storage_classes: storage.classes,
        services,
        network_policies,
        quotas,
        limit_ranges,
        hpas,
        virtual_machines,
        priority_classes,
        runtime_classes,
        dra_resources,
        webhooks,
        config_maps: named.config_maps,
        config_map_keys: named.config_map_keys,
        secrets: named.secrets,
        service_accounts: named.service_accounts,
        longhorn,
        node_autoscaler,
        proxy_sync_period,
    };
    Ok((snapshot, picked))
}

/// Reads just the names of the nodes to drain.
pub async fn targets(source: &Source, targets: &Targets) -> Result<Vec<Str>, Error> {
    nodes::pick(&nodes::read(source, targets).await?.nodes, targets)
}

/// Reads just the pods that a query selects.
pub(crate) async fn pods(
    source: &Source,
    query: &ListOptions,
    interner: &RefCell<Interner>,
) -> Result<Pods, Error> {
    pods::list(source, query, interner).await.map(Pods::new)
}

/// The UIDs of the pods that never restart and yet are servers: they have readiness probes and are
/// behind a Service. A built-in controller's pods do not count. Nor does a headless Service,
/// through which the pods of a batch system find each other.
fn servers(pods: &[&Pod], services: &Listing<Service>) -> Vec<Str> {
    let is_server = |pod: &Pod| {
        let mut services = services.within(&pod.namespace).into_iter().flatten();
        pod.can_finish()
            && pod.controller.as_deref().and_then(Controller::of).is_none()
            && pod.spec.is_probed_throughout()
            && services.any(|service| !service.is_headless() && service.selects(&pod.labels))
    };
    pods.iter().filter(|pod| is_server(pod)).map(|pod| pod.uid.clone()).collect()
}

/// The latest report of any kubelet. Kubelets report every five minutes, so this is about when a
/// dump was made.
fn last_heartbeat(nodes: &[Node]) -> Option<Timestamp> {
    let conditions = nodes.iter().flat_map(|node| &node.status.conditions);
    conditions.filter_map(|condition| condition.last_heartbeat_time).max()
}
