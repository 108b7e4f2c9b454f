//! The tolerations, affinities and spread constraints in a pod's spec.

use super::PodSpec;
use crate::k8s::{Operator, Requirement, Selector, Str};

parts! {
    /// A toleration, which lets a pod onto a node in spite of a taint.
    pub struct Toleration {
        pub key: Str,
        pub operator: Str,
        pub value: Str,
        pub effect: Str,
        pub toleration_seconds: Option<i64>,
    }

    /// A pod's required affinities. Preferred ones never keep a pod off a node, and are not read.
    pub struct Affinity {
        pub node_affinity: NodeAffinity,
        pub pod_affinity: PodAffinity,
        pub pod_anti_affinity: PodAffinity,
    }

    /// The nodes that a pod or a PersistentVolume requires.
    pub struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution", alias = "required")]
        pub required: Option<NodeSelector>,
    }

    /// Selects each node that meets any of the terms.
    pub struct NodeSelector {
        pub node_selector_terms: Vec<NodeTerm>,
    }

    /// Requirements on a node's labels and name, which must all hold.
    pub struct NodeTerm {
        pub match_expressions: Vec<Requirement>,
        pub match_fields: Vec<Requirement>,
    }

    /// The required terms of a pod affinity or anti-affinity.
    pub struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Vec<PodTerm>,
    }

    /// The pods that an affinity term selects, and the label that divides nodes into domains.
    pub struct PodTerm {
        pub label_selector: Option<Selector>,
        pub namespaces: Vec<Str>,
        pub namespace_selector: Option<Selector>,
        pub topology_key: Str,
        pub match_label_keys: Vec<Str>,
        pub mismatch_label_keys: Vec<Str>,
    }

    /// A topology spread constraint.
    pub struct Spread {
        pub max_skew: i32,
        pub topology_key: Str,
        pub when_unsatisfiable: Str,
        pub label_selector: Option<Selector>,
        pub min_domains: Option<i32>,
        pub node_affinity_policy: Str,
        pub node_taints_policy: Str,
        pub match_label_keys: Vec<Str>,
    }
}

impl PodSpec {
    /// Whether the pod's node affinity names a node, as that of a DaemonSet's pod does.
    pub fn names_node_by_field(&self) -> bool {
        let required = self.affinity.iter().flat_map(|affinity| &affinity.node_affinity.required);
        let mut fields = required
            .flat_map(|selector| &selector.node_selector_terms)
            .flat_map(|term| &term.match_fields);
        fields.any(|field| field.operator == Operator::In)
    }
}
