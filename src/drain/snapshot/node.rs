//! Nodes and their taints.

use serde::Deserialize;

use super::{Amounts, Condition, DeclaredFeatures, NodeImages, PodSpec, Toleration};
use crate::k8s::{Meta, ObjectRef, Str};

/// A node, with the fields that decide which pods can run on it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Meta,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

/// A node's cordon and taints.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
}

/// What a node's kubelet reports.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    pub allocatable: Option<Amounts>,
    pub capacity: Option<Amounts>,
    pub conditions: Vec<Condition>,
    pub images: NodeImages,
    pub declared_features: DeclaredFeatures,
}

/// A taint, which keeps off a node the pods that do not tolerate it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: Str,
    pub value: Str,
    pub effect: Str,
}

impl Taint {
    /// The taint that says that a machine is off: its pods are deleted, and their volumes detached
    /// by force.
    pub const OUT_OF_SERVICE: Taint = Taint {
        key: Str::new_static("node.kubernetes.io/out-of-service"),
        value: Str::new_static("nodeshutdown"),
        effect: Str::new_static("NoExecute"),
    };

    /// What a cordon puts on a node.
    pub const CORDON: Taint = Taint {
        key: Str::new_static("node.kubernetes.io/unschedulable"),
        value: Str::new_static(""),
        effect: Str::new_static("NoSchedule"),
    };

    /// Whether the node lifecycle controller sets this taint while a node is cordoned or not Ready.
    pub fn follows_availability(&self) -> bool {
        let condition = self.key.strip_prefix("node.kubernetes.io/");
        matches!(condition, Some("unschedulable" | "not-ready" | "unreachable"))
    }
}

/// Taints by which other tools say that a node is about to go. Karpenter's was renamed in its 1.0.
const REMOVAL_TAINTS: [&str; 4] = [
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "ToBeDeletedByClusterAutoscaler",
    "medik8s.io/drain",
];

impl Node {
    pub fn is_tainted_for_removal(&self) -> bool {
        self.spec.taints.iter().any(|taint| REMOVAL_TAINTS.contains(&taint.key.as_str()))
    }

    /// Whether the node is cordoned, or tainted for removal.
    pub fn is_being_drained(&self) -> bool {
        self.spec.unschedulable || self.is_tainted_for_removal()
    }

    pub fn is_ready(&self) -> bool {
        self.status.conditions.iter().any(|condition| condition.is("Ready"))
    }

    /// Whether the node's kubelet has stopped reporting.
    pub fn is_unreachable(&self) -> bool {
        let mut conditions = self.status.conditions.iter();
        conditions.any(|condition| condition.r#type == "Ready" && condition.status == "Unknown")
    }

    pub fn is_out_of_service(&self) -> bool {
        self.spec.taints.iter().any(|taint| taint.key == Taint::OUT_OF_SERVICE.key)
    }

    /// Takes off the cordon and the taints that say that the node is down, as after maintenance.
    pub fn assume_in_service(&mut self) {
        self.spec.unschedulable = false;
        self.spec.taints.retain(|taint| !taint.follows_availability());
        let ready =
            Condition { r#type: "Ready".into(), status: "True".into(), ..Condition::default() };
        self.status.conditions = vec![ready];
    }

    pub fn is_control_plane(&self) -> bool {
        ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"]
            .iter()
            .any(|role| self.metadata.labels.contains(role))
    }

    pub fn object(&self) -> ObjectRef {
        ObjectRef::new("Node", "", &self.metadata.name)
    }
}

impl Toleration {
    /// Whether the toleration's operator and value match a taint's value.
    fn accepts(&self, value: &str) -> bool {
        let numbers = || Some((value.parse::<i64>().ok()?, self.value.parse::<i64>().ok()?));
        match self.operator.as_str() {
            "Exists" => true,
            "Gt" => numbers().is_some_and(|(taint, own)| taint > own),
            "Lt" => numbers().is_some_and(|(taint, own)| taint < own),
            _ => self.value == value,
        }
    }
}

impl PodSpec {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| {
            (toleration.effect.is_empty() || toleration.effect == taint.effect)
                && (toleration.key.is_empty() || toleration.key == taint.key)
                && toleration.accepts(&taint.value)
        })
    }
}
