//! Reads the objects that the rules need, from a server or from files. A kind is read only where
//! a pod on the nodes gives a reason to.

pub mod kube_proxy;
mod longhorn;
mod node_autoscaler;
mod nodes;
mod pods;
mod reader;
mod references;
mod scale;
pub mod templates;
mod webhooks;
mod workloads;

use std::cell::RefCell;

use futures::try_join;
use jiff::Timestamp;

use super::*;
use crate::cluster::{self, Gap, Source};
use crate::k8s::{Kind, ListOptions, PartialObjectMeta, Selector, Str};
use reader::Reader;
use references::References;
pub use workloads::MOST_TEMPLATES;

#[derive(Clone, Debug)]
pub enum Targets {
    Named(Vec<Str>),
    Selected(Selector),
    /// Every node, each as if drained alone.
    Each,
    /// The same for the nodes with these labels.
    EachSelected(Selector),
}

impl Targets {
    pub fn is_each(&self) -> bool {
        matches!(self, Self::Each | Self::EachSelected(_))
    }
}

impl Targets {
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
pub const FEW_NAMESPACES: usize = 4;

/// The cluster, and the nodes to drain in the order of work.
pub async fn gather(source: &Source, targets: &Targets) -> Result<(Snapshot, Vec<Str>), Error> {
    let interner = RefCell::default();
    let (nodes, pods) =
        futures::join!(nodes::read(source, targets), pods::read(source, targets, &interner));
    let (nodes, other_nodes) = nodes?;
    let mut pods = Pods::new(pods::without_withdrawals(pods?, &nodes));
    let picked = nodes::pick(&nodes, targets)?;
    let reader = Reader::of(source, picked.iter().flat_map(|node| pods.on(node)));
    let (pdbs, namespaces, webhooks, node_autoscaler) = try_join!(
        reader.whole(Kind::PDB, |it: &Pdb| &it.metadata),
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
    let admitted = references.reader(|_| true);
    let mut served = Reader::of(source, on_targets.iter().copied());
    served.namespaces.extend(webhooks.iter().flat_map(|all| webhooks::backend_namespaces(all)));
    let budgeted = pdbs.seen().map(|pdb| &pdb.metadata.namespace);
    let budgeted = Reader { source, namespaces: budgeted.collect() };
    let prioritised = references.reader(|spec| !spec.priority_class_name.is_empty());
    let sandboxed = references.reader(|spec| !spec.runtime_class_name.is_empty());
    let launchers = replaced.iter().filter(|pod| VirtualMachineInstance::owner_of(pod).is_some());
    let launchers = Reader::of(source, launchers.copied());
    let (policies, referenced) = try_join!(
        async {
            try_join!(
                served.whole(Kind::SERVICE, |it: &Service| &it.metadata),
                admitted.whole(Kind::NETWORK_POLICY, |it: &NetworkPolicy| &it.metadata),
                admitted.whole(Kind::QUOTA, |it: &Quota| &it.metadata),
                admitted.whole(Kind::LIMIT_RANGE, |it: &LimitRange| &it.metadata),
                budgeted.whole(Kind::HPA, |it: &Hpa| &it.metadata),
                launchers.whole(VirtualMachineInstance::KIND, |it: &VirtualMachineInstance| &it
                    .metadata),
                scale::custom_scales(source, on_targets, &pdbs),
            )
        },
        async {
            try_join!(
                references.named(),
                longhorn::read(source, &replaced),
                references.storage(&pods),
                references.dra_resources(),
                prioritised.whole(Kind::PRIORITY_CLASS, |it: &PriorityClass| &it.metadata),
                sandboxed.whole(Kind::RUNTIME_CLASS, |it: &RuntimeClass| &it.metadata),
            )
        },
    )?;
    let (services, network_policies, quotas, limit_ranges, hpas, virtual_machines, custom_scales) =
        policies;
    let (named, longhorn, storage, mut dra_resources, priority_classes, runtime_classes) =
        referenced;
    workloads.custom_scales.extend(custom_scales);
    workloads.servers.extend(servers(&replaced, &services));
    dra_resources.append(&mut interner.borrow_mut().dra_resources);
    let proxy_sync_period = if targets.is_each() || services.seen().next().is_none() {
        Duration::ZERO
    } else {
        kube_proxy::sync_period(source, pods.all()).await?
    };
    let now = Timestamp::now();
    let snapshot = Snapshot {
        now,
        taken: last_heartbeat(&nodes).filter(|_| source.server.is_none()).unwrap_or(now),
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
        names: named.names,
        config_map_keys: named.config_map_keys,
        service_accounts: named.service_accounts,
        longhorn,
        node_autoscaler,
        proxy_sync_period,
    };
    Ok((snapshot, picked))
}

/// Just the names of the nodes to drain.
pub async fn targets(source: &Source, targets: &Targets) -> Result<Vec<Str>, Error> {
    nodes::pick(&nodes::read(source, targets).await?.0, targets)
}

pub async fn pods(
    source: &Source,
    query: &ListOptions,
    interner: &RefCell<Interner>,
) -> Result<Pods, Error> {
    pods::list(source, query, interner).await.map(Pods::new)
}

/// The UIDs of the pods that could finish, but have readiness probes and are behind a Service. The
/// pods of a Job may be too, and those of any batch system behind a headless one, in order to find
/// each other.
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

/// Kubelets report every five minutes, so this is about when a dump was made.
fn last_heartbeat(nodes: &[Node]) -> Option<Timestamp> {
    let conditions = nodes.iter().flat_map(|node| &node.status.conditions);
    conditions.filter_map(|condition| condition.last_heartbeat_time).max()
}
