//! Which cluster a client reaches, told from the names of Secrets and from Nodes.

use std::collections::BTreeSet;
use std::fmt;

use crate::capi::snapshot::installation::{Autoscaler, Client};
use crate::capi::snapshot::inventory::{Inventory, Presence};
use crate::capi::snapshot::scalable::ClusterId;
use crate::cluster::Known;
use crate::k8s::Meta;
use crate::words;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WorkloadCluster {
    Cluster(ClusterId),
    /// A Secret is named after it, and no such cluster was read.
    Presumed(ClusterId),
    /// The cluster being read, which is none of those that it manages.
    Host,
    /// With the reason.
    Unknown(String),
}

/// What the management client finds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ManagementCluster {
    Here,
    /// A kubeconfig that cannot be traced, and is taken to lead to the Cluster API that was read.
    AssumedHere,
    /// One of the clusters managed here, without proof that it is or is not this one.
    Doubtful(ClusterId),
    /// A workload cluster.
    Wrong(ClusterId),
    /// This cluster, which does not serve the named API group or version.
    NotServed(String),
    /// A cluster that was not read.
    Elsewhere,
}

impl WorkloadCluster {
    pub fn cluster(&self) -> Option<&ClusterId> {
        match self {
            Self::Cluster(cluster) | Self::Presumed(cluster) => Some(cluster),
            Self::Host | Self::Unknown(_) => None,
        }
    }

    /// Whether `cluster` is known to be another one.
    pub fn excludes(&self, cluster: &ClusterId) -> bool {
        match self {
            Self::Cluster(own) | Self::Presumed(own) => own != cluster,
            Self::Host => true,
            Self::Unknown(_) => false,
        }
    }

    /// The cluster that is being read.
    pub fn of_host(nodes: &Known<Vec<Meta>>, inventory: &Inventory) -> Self {
        // OpenShift's Machine API manages only the cluster that it runs in.
        if inventory.is_openshift()
            && let Some(cluster) = only(inventory.clusters_named(""))
        {
            return Self::Cluster(cluster);
        }
        let unknown = |why: &str| Self::Unknown(format!("it runs in-cluster, and {why}"));
        let nodes = match nodes {
            Ok(nodes) if nodes.is_empty() => return unknown("this cluster has no Nodes"),
            Ok(nodes) => nodes,
            Err(gap) => return unknown(&gap.to_string()),
        };
        let annotated = |node: &Meta| {
            let name = node.annotations.get(&inventory.keys.cluster_name)?;
            match node.annotations.get(&inventory.keys.cluster_namespace) {
                Some(namespace) => {
                    Some(ClusterId { namespace: namespace.into(), name: name.into() })
                }
                None => only(inventory.clusters_named(name)),
            }
        };
        let annotated: BTreeSet<ClusterId> = nodes.iter().filter_map(annotated).collect();
        let traced = only(&inventory.hosts).cloned();
        match traced.or_else(|| only(annotated)) {
            Some(cluster) if inventory.has_cluster(&cluster) => Self::Cluster(cluster),
            Some(cluster) if !inventory.is_complete() => Self::Presumed(cluster),
            Some(_) => Self::Host,
            None if !inventory.hosts.is_empty() => {
                unknown(&format!("its Nodes are machines of {}", words::list(&inventory.hosts)))
            }
            None if inventory.has_machines && inventory.is_complete() => Self::Host,
            None => unknown("no Machine or annotation ties its Nodes to a Cluster"),
        }
    }

    pub fn of_client(
        client: &Client,
        autoscaler: &Autoscaler,
        inventory: &Inventory,
        host: &Self,
    ) -> Self {
        match client {
            Client::Pod => host.clone(),
            Client::Kubeconfig { secret: Some(secret), .. } => {
                Self::of_secret(&secret.name, autoscaler, inventory)
            }
            Client::Kubeconfig { file, secret: None, .. } => {
                Self::Unknown(format!("its kubeconfig, {file}, is not from one mounted Secret"))
            }
        }
    }

    /// Cluster API names the Secret `CLUSTER-kubeconfig`. Managed control planes add
    /// `CLUSTER-user-kubeconfig`.
    pub fn of_secret(secret: &str, autoscaler: &Autoscaler, inventory: &Inventory) -> Self {
        let unnamed = || Self::Unknown(format!("its Secret, {secret}, is named after no Cluster"));
        let Some(stem) = secret.strip_suffix("-kubeconfig") else { return unnamed() };
        for name in [Some(stem), stem.strip_suffix("-user")].into_iter().flatten() {
            let local = ClusterId { namespace: autoscaler.namespace().clone(), name: name.into() };
            if inventory.has_cluster(&local) {
                return Self::Cluster(local);
            }
            match &inventory.clusters_named(name)[..] {
                [] => {}
                [only] => return Self::Cluster(only.clone()),
                several => {
                    let clusters = words::list(several);
                    return Self::Unknown(format!(
                        "its Secret, {secret}, may be that of {clusters}"
                    ));
                }
            }
        }
        let discovery = &autoscaler.discovery;
        if !discovery.named_cluster().map_or(!inventory.has_clusters(), |name| name == stem) {
            return unnamed();
        }
        let namespace = discovery.listed().unwrap_or(autoscaler.namespace()).clone();
        Self::Presumed(ClusterId { namespace, name: stem.into() })
    }
}

impl ManagementCluster {
    pub fn of(autoscaler: &Autoscaler, inventory: &Inventory, host: &WorkloadCluster) -> Self {
        let client = &autoscaler.management_client;
        let found = match WorkloadCluster::of_client(client, autoscaler, inventory, host) {
            _ if *client == Client::Pod => Self::Here,
            _ if inventory.presence != Presence::Present => return Self::Elsewhere,
            WorkloadCluster::Cluster(cluster) if host.excludes(&cluster) => {
                return Self::Wrong(cluster);
            }
            WorkloadCluster::Cluster(_) if host.cluster().is_some() => Self::Here,
            WorkloadCluster::Cluster(cluster) => Self::Doubtful(cluster),
            _ => Self::AssumedHere,
        };
        let served = &inventory.versions;
        match &autoscaler.api_version {
            _ if inventory.presence == Presence::NotServed => {
                Self::NotServed(inventory.api_group.to_string())
            }
            Some(version) if !served.is_empty() && !served.contains(version) => {
                Self::NotServed(format!("{}/{version}", inventory.api_group))
            }
            _ => found,
        }
    }

    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Wrong(_) | Self::NotServed(_))
    }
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
pub fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}
