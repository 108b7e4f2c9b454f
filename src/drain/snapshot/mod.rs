//! The narrow view of a cluster that the drain's rules judge. It holds 150,000 pods, so pods share
//! whatever they have in common.

/// Derives what every object needs in order to be read.
macro_rules! objects {
    ($($object:item)*) => {$(
        #[derive(Clone, Debug, Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $object
    )*};
}

mod amounts;
mod classes;
mod declared_features;
mod dry_runs;
pub(crate) mod gather;
mod hpa;
mod image;
mod index;
mod job;
mod limit_range;
mod listing;
mod longhorn;
mod match_condition;
mod network_policy;
mod node;
mod node_binding;
mod pdb;
mod pod;
mod pod_status;
mod quota;
pub(crate) mod record;
mod replacement;
mod replication;
mod secret;
mod service;
mod service_account;
mod spec;

mod storage;
mod template;
mod virtual_machine;
mod webhook;
mod webhook_backends;
mod workload;
mod workload_ref;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::{Gap, Known};
use crate::k8s::{Meta, PartialObjectMeta, Str};
pub(crate) use amounts::*;
pub(crate) use classes::*;
pub(crate) use declared_features::*;
pub use dry_runs::*;
pub(crate) use hpa::*;
pub(crate) use image::*;
pub(crate) use index::*;
pub(crate) use job::*;
pub(crate) use limit_range::*;
pub(crate) use listing::*;
pub(crate) use longhorn::*;
pub(crate) use match_condition::*;
pub(crate) use network_policy::*;
pub use node::*;
pub(crate) use node_binding::*;
pub use pdb::*;
pub use pod::*;
pub(crate) use pod_status::*;
pub(crate) use quota::*;
pub(crate) use replacement::*;
pub(crate) use replication::*;
pub(crate) use secret::*;
pub use service::*;
pub(crate) use service_account::*;
pub(crate) use spec::*;
pub(crate) use storage::*;
pub(crate) use template::*;
pub(crate) use virtual_machine::*;
pub(crate) use webhook::*;
pub(crate) use webhook_backends::*;
pub(crate) use workload::*;
pub(crate) use workload_ref::*;

/// Everything that was read of a cluster in order to judge a drain.
pub struct Snapshot {
    pub now: Timestamp,
    /// When the objects were read, from which their ages count. For a dump that is before `now`.
    pub taken: Timestamp,
    /// The nodes, sorted by name. If `other_nodes` is a gap, these are just the nodes to drain.
    pub nodes: Vec<Node>,
    /// Whether the nodes that are not to be drained could be read.
    pub other_nodes: Known<()>,
    pub pods: Pods,
    pub namespaces: Listing<PartialObjectMeta>,
    pub workloads: Workloads,
    pub pdbs: Listing<Pdb>,
    pub claims: Listing<Pvc>,
    pub volumes: Listing<Volume>,
    pub csi_nodes: Listing<CsiNode>,
    pub services: Listing<Service>,
    pub network_policies: Listing<NetworkPolicy>,
    pub quotas: Listing<Quota>,
    pub limit_ranges: Listing<LimitRange>,
    pub hpas: Listing<Hpa>,
    pub virtual_machines: Listing<VirtualMachineInstance>,
    pub priority_classes: Listing<PriorityClass>,
    pub runtime_classes: Listing<RuntimeClass>,
    pub storage_classes: Listing<StorageClass>,
    /// The extended resources that dynamic resource allocation provides. No node lists them.
    pub dra_resources: BTreeSet<Str>,
    pub webhooks: Known<Vec<WebhookConfiguration>>,
    /// Which ConfigMaps exist.
    pub config_maps: Listing<()>,
    /// The keys of each ConfigMap, in the namespaces where a pod asks for one by name.
    pub config_map_keys: Listing<BTreeSet<Str>>,
    /// Which Secrets exist, with the keys of those from which a pod asks for one by name.
    pub secrets: Listing<SecretKeys>,
    pub service_accounts: Listing<ServiceAccount>,
    /// The installations of Longhorn, by the namespace of an instance manager that leaves.
    pub longhorn: BTreeMap<Str, Known<Longhorn>>,
    /// What adds nodes when pods do not fit, such as "Karpenter".
    pub node_autoscaler: Option<&'static str>,
    /// The longest `minSyncPeriod` of any kube-proxy, or zero where none shows one.
    pub proxy_sync_period: Duration,
}

impl Snapshot {
    /// A cluster that is known to have no object.
    fn empty() -> Self {
        let now = Timestamp::now();
        Self {
            now,
            taken: now,
            nodes: Vec::new(),
            other_nodes: Ok(()),
            pods: Pods::default(),
            namespaces: Listing::empty(),
            workloads: Workloads::default(),
            pdbs: Listing::empty(),
            claims: Listing::empty(),
            volumes: Listing::empty(),
            csi_nodes: Listing::empty(),
            services: Listing::empty(),
            network_policies: Listing::empty(),
            quotas: Listing::empty(),
            limit_ranges: Listing::empty(),
            hpas: Listing::empty(),
            virtual_machines: Listing::empty(),
            priority_classes: Listing::empty(),
            runtime_classes: Listing::empty(),
            storage_classes: Listing::empty(),
            dra_resources: BTreeSet::new(),
            webhooks: Ok(Vec::new()),
            config_maps: Listing::empty(),
            config_map_keys: Listing::empty(),
            secrets: Listing::empty(),
            service_accounts: Listing::empty(),
            longhorn: BTreeMap::new(),
            node_autoscaler: None,
            proxy_sync_period: Duration::ZERO,
        }
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        let index = self.nodes.binary_search_by(|node| node.metadata.name.as_str().cmp(name));
        self.nodes.get(index.ok()?)
    }

    pub fn namespace(&self, name: &str) -> Result<Option<&Meta>, &Gap> {
        Ok(self.namespaces.get("", name)?.map(|namespace| &namespace.metadata))
    }
}

/// Karpenter's name in [`Snapshot::node_autoscaler`].
pub const KARPENTER: &str = "Karpenter";

/// An entry of `status.conditions`.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: Str,
    pub status: Str,
    pub reason: Str,
    pub message: Str,
    pub last_transition_time: Option<Timestamp>,
    pub last_heartbeat_time: Option<Timestamp>,
}

impl Condition {
    /// Whether the condition has this type and is true.
    pub fn is(&self, r#type: &str) -> bool {
        self.r#type == r#type && self.status == "True"
    }
}
