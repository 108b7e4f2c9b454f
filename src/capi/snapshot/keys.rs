//! The keys of annotations and labels, which follow the API group.

use crate::k8s::{Str, StringMap};

pub const CPU_ANNOTATION: &str = "capacity.cluster-autoscaler.kubernetes.io/cpu";
pub const MEMORY_ANNOTATION: &str = "capacity.cluster-autoscaler.kubernetes.io/memory";

/// OpenShift's Machine API, which has neither Clusters nor MachinePools.
pub const OPENSHIFT_API_GROUP: &str = "machine.openshift.io";
/// Its build of the autoscaler takes the capacity from these, where both are there.
pub const OPENSHIFT_CAPACITY: [&str; 2] =
    ["machine.openshift.io/vCPU", "machine.openshift.io/memoryMb"];

pub const TOPOLOGY_OWNED: &str = "topology.cluster.x-k8s.io/owned";
pub const TOPOLOGY_DEPLOYMENT: &str = "topology.cluster.x-k8s.io/deployment-name";
pub const TOPOLOGY_POOL: &str = "topology.cluster.x-k8s.io/pool-name";

const MIN_SIZE: &str = "cluster-api-autoscaler-node-group-min-size";
const MAX_SIZE: &str = "cluster-api-autoscaler-node-group-max-size";
/// Before 1.25 the autoscaler read sizes under this prefix too.
const OBSOLETE_PREFIX: &str = "cluster.k8s.io";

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
    /// Whether some autoscaler is old enough to read the obsolete keys.
    pub reads_obsolete: bool,
}

/// A size annotation under a prefix that the autoscaler does not read.
pub struct IgnoredSize<'a> {
    pub written: &'a Str,
    pub meant: &'a str,
    pub value: &'a Str,
}

impl Keys {
    pub fn of(api_group: &str) -> Self {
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
            reads_obsolete: false,
        }
    }

    /// The minimum and the maximum, as they are written.
    pub fn sizes<'a>(&self, annotations: &'a StringMap) -> [Option<&'a str>; 2] {
        [(&self.min_size, MIN_SIZE), (&self.max_size, MAX_SIZE)].map(|(key, name)| {
            let obsolete = || annotations.get(&format!("{OBSOLETE_PREFIX}/{name}"));
            annotations.get(key).or_else(|| self.reads_obsolete.then(obsolete)?)
        })
    }

    pub fn ignored_sizes<'a>(&'a self, annotations: &'a StringMap) -> Vec<IgnoredSize<'a>> {
        let sizes = [(&self.min_size, MIN_SIZE), (&self.max_size, MAX_SIZE)].into_iter();
        let unset = sizes.zip(self.sizes(annotations)).filter(|(_, size)| size.is_none());
        let ignored = unset.filter_map(|((meant, name), _)| {
            let (written, value) = annotations.iter().find(|(key, _)| key.ends_with(name))?;
            Some(IgnoredSize { written, meant, value })
        });
        ignored.collect()
    }
}
