//! The entry of `Cluster.spec.topology.workers` behind a node group.

use serde::Deserialize;

use crate::k8s::{FieldPath, Str, StringMap};

/// One entry of a Cluster's topology. The topology controller writes its labels, annotations and
/// replicas to the node group at every reconcile.
#[derive(Clone, Debug)]
pub struct TopologyEntry {
    pub name: Str,
    /// The entry's path in the Cluster.
    pub path: FieldPath,
    pub replicas: Option<u64>,
    pub metadata: Metadata,
    /// The metadata of the entry's class. `None` if the ClusterClass was not read.
    pub class_metadata: Option<Metadata>,
}

/// The labels and annotations that a topology entry or its class gives to a node group.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub labels: StringMap,
    pub annotations: StringMap,
}

impl TopologyEntry {
    /// `labels`, once the topology controller has written those of the class and the entry.
    pub fn labels_over(&self, labels: &StringMap) -> StringMap {
        self.written_over(labels, |metadata| &metadata.labels)
    }

    /// `annotations`, once the topology controller has written those of the class and the entry.
    pub fn annotations_over(&self, annotations: &StringMap) -> StringMap {
        self.written_over(annotations, |metadata| &metadata.annotations)
    }

    fn written_over(&self, base: &StringMap, field: fn(&Metadata) -> &StringMap) -> StringMap {
        let mut merged = base.clone();
        // The entry comes last, since it overrides its class.
        for metadata in self.class_metadata.iter().chain([&self.metadata]) {
            for (key, value) in field(metadata).iter() {
                merged.insert(key.clone(), value.clone());
            }
        }
        merged
    }

    /// Whether the topology controller may write this annotation, and so undo an edit of the group.
    pub fn may_set_annotation(&self, key: &str) -> bool {
        self.metadata.annotations.contains(key)
            || self.class_metadata.as_ref().is_none_or(|class| class.annotations.contains(key))
    }
}
