//! The classes that a pod or its volumes name: priority, runtime and storage.

use super::{Amounts, NodeSelector, NodeTerm, Snapshot, Toleration};
use crate::cluster::Gap;
use crate::k8s::{Meta, Operator, Requirement, Str, StringMap};

objects! {
    /// A PriorityClass, which gives a pod its priority.
    pub struct PriorityClass {
        pub metadata: Meta,
        pub value: i32,
        pub preemption_policy: Str,
    }

    /// A RuntimeClass, which adds overhead and scheduling rules to a pod.
    pub struct RuntimeClass {
        pub metadata: Meta,
        pub overhead: Overhead,
        pub scheduling: Scheduling,
    }

    /// The resources that a RuntimeClass adds to each pod's requests.
    pub struct Overhead {
        pub pod_fixed: Amounts,
    }

    /// The node selector and tolerations that a RuntimeClass adds to each pod.
    pub struct Scheduling {
        pub node_selector: StringMap,
        pub tolerations: Vec<Toleration>,
    }

    /// A StorageClass, which provisions the volumes of new claims.
    pub struct StorageClass {
        pub metadata: Meta,
        pub provisioner: Str,
        allowed_topologies: Vec<TopologyTerm>,
    }

    struct TopologyTerm {
        match_label_expressions: Vec<TopologyRequirement>,
    }

    struct TopologyRequirement {
        key: Str,
        values: Vec<Str>,
    }
}

impl StorageClass {
    fn is_default(&self) -> bool {
        let annotations = &self.metadata.annotations;
        ["storageclass.kubernetes.io", "storageclass.beta.kubernetes.io"]
            .iter()
            .any(|prefix| annotations.get(&format!("{prefix}/is-default-class")) == Some("true"))
    }

    /// The nodes for which the class provisions volumes, or `None` for every node.
    pub fn node_selector(&self) -> Option<NodeSelector> {
        if self.allowed_topologies.is_empty() {
            return None;
        }
        let requirement = |TopologyRequirement { key, values }: &TopologyRequirement| Requirement {
            key: key.clone(),
            operator: Operator::In,
            values: values.clone(),
        };
        let terms = self.allowed_topologies.iter().map(|term| NodeTerm {
            match_expressions: term.match_label_expressions.iter().map(requirement).collect(),
            match_fields: Vec::new(),
        });
        Some(NodeSelector { node_selector_terms: terms.collect() })
    }
}

impl Snapshot {
    /// The StorageClass of this name, or with `None`, the newest default class.
    pub fn storage_class(&self, name: Option<&str>) -> Result<Option<&StorageClass>, &Gap> {
        let Some(name) = name else {
            let defaults = self.storage_classes.within("")?.filter(|class| class.is_default());
            return Ok(defaults.max_by_key(|class| class.metadata.creation_timestamp));
        };
        self.storage_classes.get("", name)
    }
}
