//! The keys of the annotations and labels that the autoscaler reads.

use crate::k8s::{Str, StringMap};

pub(crate) const CPU_ANNOTATION: &str = "capacity.cluster-autoscaler.kubernetes.io/cpu";
pub(crate) const MEMORY_ANNOTATION: &str = "capacity.cluster-autoscaler.kubernetes.io/memory";

/// OpenShift's Machine API, which has neither Clusters nor MachinePools.
pub(crate) const OPENSHIFT_API_GROUP: &str = "machine.openshift.io";
/// The annotations from which OpenShift's autoscaler takes CPU and memory, if a group has both.
pub(crate) const OPENSHIFT_CAPACITY: [&str; 2] =
    ["machine.openshift.io/vCPU", "machine.openshift.io/memoryMb"];

pub(crate) const TOPOLOGY_OWNED: &str = "topology.cluster.x-k8s.io/owned";
pub(crate) const TOPOLOGY_DEPLOYMENT: &str = "topology.cluster.x-k8s.io/deployment-name";
pub(crate) const TOPOLOGY_POOL: &str = "topology.cluster.x-k8s.io/pool-name";

const MIN_SIZE: &str = "cluster-api-autoscaler-node-group-min-size";
const MAX_SIZE: &str = "cluster-api-autoscaler-node-group-max-size";
/// Before 1.25 the autoscaler read sizes under this prefix too.
const OBSOLETE_PREFIX: &str = "cluster.k8s.io";

/// The keys whose prefix is the API group, which `CAPI_GROUP` may change.
#[derive(Debug)]
pub struct Keys {
    pub min_size: String,
    pub max_size: String,
    pub cluster_name: String,
    pub cluster_namespace: String,
    pub control_plane: String,
    pub delete_machine: String,
    pub paused: String,
    pub provision_time: String,
    /// Whether some autoscaler is old enough to read sizes under the obsolete prefix.
    pub reads_obsolete_sizes: bool,
}

/// The values of a node group's size annotations, not yet parsed.
pub struct WrittenSizes<'a> {
    pub min: Option<&'a str>,
    pub max: Option<&'a str>,
}

/// A size annotation under a prefix that the autoscaler does not read.
pub struct IgnoredSize<'a> {
    pub written_key: &'a Str,
    pub correct_key: &'a str,
    pub value: &'a Str,
}

impl Keys {
    pub fn new(api_group: &str) -> Self {
        let key = |name: &str| format!("{api_group}/{name}");
        Self {
            min_size: key(MIN_SIZE),
            max_size: key(MAX_SIZE),
            cluster_name: key("cluster-name"),
            cluster_namespace: key("cluster-namespace"),
            control_plane: key("control-plane"),
            delete_machine: key("delete-machine"),
            paused: key("paused"),
            provision_time: key("autoscaling-options-maxnodeprovisiontime"),
            reads_obsolete_sizes: false,
        }
    }

    /// The size annotations that the autoscaler reads.
    pub fn written_sizes<'a>(&self, annotations: &'a StringMap) -> WrittenSizes<'a> {
        let read = |key: &str, name: &str| match annotations.get(key) {
            None if self.reads_obsolete_sizes => {
                annotations.get(&format!("{OBSOLETE_PREFIX}/{name}"))
            }
            value => value,
        };
        WrittenSizes { min: read(&self.min_size, MIN_SIZE), max: read(&self.max_size, MAX_SIZE) }
    }

    /// The sizes that are given only under a prefix that the autoscaler does not read.
    pub fn ignored_sizes<'a>(&'a self, annotations: &'a StringMap) -> Vec<IgnoredSize<'a>> {
        let sizes = self.written_sizes(annotations);
        let mut ignored = Vec::new();
        for (size, correct_key, name) in
            [(sizes.min, &self.min_size, MIN_SIZE), (sizes.max, &self.max_size, MAX_SIZE)]
        {
            if size.is_some() {
                continue;
            }
            let under_other_prefix = annotations.iter().find(|(key, _)| key.ends_with(name));
            if let Some((written_key, value)) = under_other_prefix {
                ignored.push(IgnoredSize { written_key, correct_key, value });
            }
        }
        ignored
    }
}
