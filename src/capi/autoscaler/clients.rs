//! Which cluster a client reaches, told from the names of Secrets and from Nodes.

use std::collections::BTreeSet;
use std::fmt;

use crate::capi::snapshot::{Autoscaler, Client, ClusterId, Inventory, Presence};
use crate::cluster::Known;
use crate::k8s::Meta;
use crate::words;

/// The cluster that a client reaches, as far as it can be identified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum WorkloadCluster {
    Cluster(ClusterId),
    /// A cluster that a Secret or a Node names, and that was not among the objects read.
    Presumed(ClusterId),
    /// The cluster being read, which is none of the Clusters that it manages.
    Host,
    /// A cluster that cannot be identified, with the reason.
    Unknown(String),
}

/// The cluster in which an autoscaler looks for Cluster API.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ManagementCluster {
    /// The cluster being read.
    Here,
    /// The cluster of a kubeconfig that cannot be traced, which is taken to be the one being read.
    AssumedHere,
    /// One of the Clusters managed here, which may or may not be the cluster being read.
    Unconfirmed(ClusterId),
    /// One of the Clusters managed here, which is not the cluster being read.
    Wrong(ClusterId),
    /// The cluster being read, which does not serve the named API group or version.
    NotServed(String),
    /// A cluster that was not read.
    Elsewhere,
}

impl WorkloadCluster {
    pub(crate) fn id(&self) -> Option<&ClusterId> {
        match self {
            Self::Cluster(cluster) | Self::Presumed(cluster) => Some(cluster),
            Self::Host | Self::Unknown(_) => None,
        }
    }

    /// Whether `other` is known to be a different cluster.
    pub(crate) fn differs_from(&self, other: &ClusterId) -> bool {
        match self {
            Self::Cluster(cluster) | Self::Presumed(cluster) => cluster != other,
            Self::Host => true,
            Self::Unknown(_) => false,
        }
    }

    /// Identifies the cluster being read, by the Machines behind its Nodes or their annotations.
    pub(crate) fn identify_host(nodes: &Known<Vec<Meta>>, inventory: &Inventory) -> Self {
        // OpenShift's Machine API manages only the cluster that it runs in.
        if inventory.is_openshift()
            && let Some(cluster) = exactly_one(inventory.clusters_named(""))
        {
            return Self::Cluster(cluster);
        }
        let unknown = |reason: &str| Self::Unknown(format!("it runs in-cluster, and {reason}"));
        let nodes = match nodes {
            Ok(nodes) if nodes.is_empty() => return unknown("this cluster has no Nodes"),
            Ok(nodes) => nodes,
            Err(gap) => return unknown(&gap.to_string()),
        };
        let by_machines = &inventory.clusters_of_nodes;
        let by_annotations: BTreeSet<ClusterId> =
            nodes.iter().filter_map(|node| cluster_in_annotations(node, inventory)).collect();
        match exactly_one(by_machines).or(exactly_one(&by_annotations)) {
            Some(cluster) if inventory.has_cluster(cluster) => Self::Cluster(cluster.clone()),
            Some(cluster) if !inventory.is_complete() => Self::Presumed(cluster.clone()),
            Some(_) => Self::Host,
            None if !by_machines.is_empty() => {
                unknown(&format!("its Nodes are machines of {}", words::list(by_machines)))
            }
            None if inventory.has_machines && inventory.is_complete() => Self::Host,
            None => unknown("no Machine or annotation ties its Nodes to a Cluster"),
        }
    }

    /// The cluster that one of an autoscaler's clients reaches. `host` is where the pod runs.
    pub(crate) fn reached_by(
        client: &Client,
        autoscaler: &Autoscaler,
        inventory: &Inventory,
        host: &Self,
    ) -> Self {
        match client {
            Client::InCluster => host.clone(),
            Client::Kubeconfig { secret: Some(secret), .. } => {
                Self::from_secret_name(&secret.name, autoscaler, inventory)
            }
            Client::Kubeconfig { file, secret: None, .. } => {
                Self::Unknown(format!("its kubeconfig, {file}, is not from one mounted Secret"))
            }
        }
    }

    /// The cluster that a kubeconfig Secret in the autoscaler's namespace is named after. Cluster
    /// API writes `CLUSTER-kubeconfig`, and managed control planes add `CLUSTER-user-kubeconfig`.
    pub(crate) fn from_secret_name(
        secret: &str,
        autoscaler: &Autoscaler,
        inventory: &Inventory,
    ) -> Self {
        let unnamed = || Self::Unknown(format!("its Secret, {secret}, is named after no Cluster"));
        let Some(stem) = secret.strip_suffix("-kubeconfig") else { return unnamed() };
        for name in [Some(stem), stem.strip_suffix("-user")].into_iter().flatten() {
            let local = ClusterId { namespace: autoscaler.namespace().clone(), name: name.into() };
            if inventory.has_cluster(&local) {
                return Self::Cluster(local);
            }
            // The Secret may be a copy from another namespace.
            match &inventory.clusters_named(name)[..] {
                [] => {}
                [cluster] => return Self::Cluster(cluster.clone()),
                several => {
                    let clusters = words::list(several);
                    let reason = format!("its Secret, {secret}, may be that of {clusters}");
                    return Self::Unknown(reason);
                }
            }
        }

        let discovery = &autoscaler.discovery;
        let is_plausible = match discovery.common_cluster_name() {
            Some(name) => name == stem,
            None => !inventory.has_clusters(),
        };
        if !is_plausible {
            return unnamed();
        }
        let namespace = discovery.listed_namespace().unwrap_or(autoscaler.namespace()).clone();
        Self::Presumed(ClusterId { namespace, name: stem.into() })
    }
}

/// The cluster that Cluster API's annotations on a Node name.
fn cluster_in_annotations(node: &Meta, inventory: &Inventory) -> Option<ClusterId> {
    let name = node.annotations.get(&inventory.keys.cluster_name)?;
    match node.annotations.get(&inventory.keys.cluster_namespace) {
        Some(namespace) => Some(ClusterId { namespace: namespace.into(), name: name.into() }),
        None => exactly_one(inventory.clusters_named(name)),
    }
}

impl ManagementCluster {
    /// Where an autoscaler's management client leads. `host` is where the pod runs.
    pub(crate) fn identify(
        autoscaler: &Autoscaler,
        inventory: &Inventory,
        host: &WorkloadCluster,
    ) -> Self {
        let client = &autoscaler.management_client;
        let reached = if *client == Client::InCluster {
            Self::Here
        } else if inventory.presence != Presence::Present {
            return Self::Elsewhere;
        } else {
            match WorkloadCluster::reached_by(client, autoscaler, inventory, host) {
                WorkloadCluster::Cluster(cluster) if host.differs_from(&cluster) => {
                    return Self::Wrong(cluster);
                }
                WorkloadCluster::Cluster(_) if host.id().is_some() => Self::Here,
                WorkloadCluster::Cluster(cluster) => Self::Unconfirmed(cluster),
                _ => Self::AssumedHere,
            }
        };
        unserved_api(autoscaler, inventory).map_or(reached, Self::NotServed)
    }

    /// Whether the autoscaler certainly finds no Cluster API there, and so exits.
    pub(crate) fn lacks_cluster_api(&self) -> bool {
        matches!(self, Self::Wrong(_) | Self::NotServed(_))
    }
}

/// The API group, or group and version, that the autoscaler asks for and the server does not serve.
fn unserved_api(autoscaler: &Autoscaler, inventory: &Inventory) -> Option<String> {
    if inventory.presence == Presence::NotServed {
        return Some(inventory.api_group.to_string());
    }
    let version = autoscaler.api_version.as_ref()?;
    let served = &inventory.served_versions;
    if served.is_empty() || served.contains(version) {
        return None;
    }
    Some(format!("{}/{version}", inventory.api_group))
}

impl fmt::Display for WorkloadCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster(cluster) => write!(f, "cluster {cluster}"),
            Self::Presumed(cluster) => write!(f, "cluster {cluster} (presumed)"),
            Self::Host => f.write_str("the management cluster"),
            Self::Unknown(_) => f.write_str("an unknown cluster"),
        }
    }
}

/// The one item, if there is exactly one.
pub(crate) fn exactly_one<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    let first = items.next()?;
    if items.next().is_some() { None } else { Some(first) }
}
