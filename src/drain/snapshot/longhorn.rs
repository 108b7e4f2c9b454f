//! Longhorn's replicas and its drain policy, which decide whether it lets an instance manager go.

use rustc_hash::FxHashMap;

use super::Pod;
use crate::k8s::{Kind, Meta, Scope, Str};

objects! {
    /// One copy of a Longhorn volume, on one node's disk.
    pub struct LonghornReplica {
        pub metadata: Meta,
        spec: ReplicaSpec,
        status: ReplicaStatus,
    }

    struct ReplicaSpec {
        volume_name: Str,
        #[serde(rename = "nodeID")]
        node_id: Str,
        desire_state: Str,
        healthy_at: Str,
        failed_at: Str,
    }

    struct ReplicaStatus {
        current_state: Str,
    }

    /// One of Longhorn's settings.
    pub struct LonghornSetting {
        pub metadata: Meta,
        value: Str,
    }
}

/// The values of the setting `node-drain-policy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrainPolicy {
    BlockIfContainsLastReplica,
    AllowIfReplicaIsStopped,
    /// Longhorn first rebuilds every replica of the node elsewhere.
    BlockForEviction,
    /// Longhorn first rebuilds elsewhere each replica that is the last of its volume.
    BlockForEvictionIfContainsLastReplica,
    AlwaysAllow,
}

/// One installation of Longhorn.
pub struct Longhorn {
    pub policy: DrainPolicy,
    by_node: FxHashMap<Str, Vec<LonghornReplica>>,
    /// For each volume, the nodes of its healthy replicas.
    healthy: FxHashMap<Str, Vec<Str>>,
}

impl LonghornReplica {
    pub const KIND: Kind =
        Kind::new("longhorn.io", "v1beta2", "Replica", "replicas", Scope::Namespaced);

    pub fn volume(&self) -> &Str {
        &self.spec.volume_name
    }

    fn is_stopped(&self) -> bool {
        self.spec.desire_state == "stopped" && self.status.current_state == "stopped"
    }

    /// A replica that has never been started holds no data.
    fn is_unused(&self) -> bool {
        self.spec.healthy_at.is_empty() && self.spec.failed_at.is_empty()
    }
}

impl LonghornSetting {
    pub const KIND: Kind =
        Kind::new("longhorn.io", "v1beta2", "Setting", "settings", Scope::Namespaced);
}

impl Longhorn {
    /// Whether the pod is an instance manager that may run replicas. One of type `engine` runs
    /// none.
    pub fn runs_replicas(pod: &Pod) -> bool {
        pod.labels.get("longhorn.io/component") == Some("instance-manager")
            && pod.labels.get("longhorn.io/instance-manager-type") != Some("engine")
    }

    pub fn new<'a>(
        replicas: impl Iterator<Item = &'a LonghornReplica>,
        mut settings: impl Iterator<Item = &'a LonghornSetting>,
    ) -> Self {
        let setting = settings.find(|setting| setting.metadata.name == "node-drain-policy");
        let policy = match setting.map(|setting| setting.value.as_str()) {
            Some("allow-if-replica-is-stopped") => DrainPolicy::AllowIfReplicaIsStopped,
            Some("block-for-eviction") => DrainPolicy::BlockForEviction,
            Some("block-for-eviction-if-contains-last-replica") => {
                DrainPolicy::BlockForEvictionIfContainsLastReplica
            }
            Some("always-allow") => DrainPolicy::AlwaysAllow,
            _ => DrainPolicy::BlockIfContainsLastReplica,
        };
        let mut longhorn =
            Self { policy, by_node: FxHashMap::default(), healthy: FxHashMap::default() };
        for replica in replicas {
            let spec = &replica.spec;
            if !spec.healthy_at.is_empty() && spec.failed_at.is_empty() {
                let nodes = longhorn.healthy.entry(spec.volume_name.clone()).or_default();
                nodes.push(spec.node_id.clone());
            }
            longhorn.by_node.entry(spec.node_id.clone()).or_default().push(replica.clone());
        }
        longhorn
    }

    /// The replicas that make Longhorn keep a node's instance manager. `stays` says whether a node
    /// remains in service.
    pub fn holding(&self, node: &str, stays: impl Fn(&Str) -> bool) -> Vec<&LonghornReplica> {
        let is_last = |replica: &LonghornReplica| {
            let mut healthy = self.healthy.get(replica.volume()).into_iter().flatten();
            !replica.is_unused() && !healthy.any(&stays)
        };
        let holds = |replica: &&LonghornReplica| match self.policy {
            DrainPolicy::AlwaysAllow => false,
            DrainPolicy::BlockForEviction => true,
            DrainPolicy::AllowIfReplicaIsStopped => !replica.is_stopped() && is_last(replica),
            DrainPolicy::BlockIfContainsLastReplica
            | DrainPolicy::BlockForEvictionIfContainsLastReplica => is_last(replica),
        };
        self.by_node.get(node).into_iter().flatten().filter(holds).collect()
    }

    /// Whether Longhorn itself moves the replicas that hold a node, however long that takes.
    pub fn rebuilds_replicas(&self) -> bool {
        matches!(
            self.policy,
            DrainPolicy::BlockForEviction | DrainPolicy::BlockForEvictionIfContainsLastReplica
        )
    }
}
