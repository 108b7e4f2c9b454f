//! The entry of `Cluster.spec.topology.workers` behind a node group. The topology controller writes
//! its labels, annotations and replicas to the group at every reconcile.

use serde::Deserialize;

use crate::k8s::{FieldPath, Str, StringMap};

#[derive(Clone, Debug)]
pub struct TopologyEntry {
    pub name: Str,
    /// In the Cluster.
    pub path: FieldPath,
    pub replicas: Option<u64>,
    pub metadata: Metadata,
    /// That of its class in the ClusterClass. None if the ClusterClass was not read.
    pub class_metadata: Option<Metadata>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub labels: StringMap,
    pub annotations: StringMap,
}

impl TopologyEntry {
    /// The labels once the topology controller has written its own over them.
    pub fn labels_over(&self, labels: &StringMap) -> StringMap {
        self.written_over(labels, |metadata| &metadata.labels)
    }

    pub fn annotations_over(&self, annotations: &StringMap) -> StringMap {
        self.written_over(annotations, |metadata| &metadata.annotations)
    }

    fn written_over(&self, base: &StringMap, part: fn(&Metadata) -> &StringMap) -> StringMap {
        let layers = self.class_metadata.iter().chain([&self.metadata]).map(part);
        let mut merged = base.clone();
        for (key, value) in layers.flat_map(StringMap::iter) {
            merged.insert(key.clone(), value.clone());
        }
        merged
    }

    /// Whether a change of this annotation on the group itself may be undone.
    pub fn may_set_annotation(&self, key: &str) -> bool {
        self.metadata.annotations.contains(key)
            || self.class_metadata.as_ref().is_none_or(|class| class.annotations.contains(key))
    }
}
