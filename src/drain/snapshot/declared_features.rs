//! The kubelet features that a node declares in `status.declaredFeatures`, and that a pod requires.

use serde::Deserialize;

use crate::k8s::Str;

/// A feature that the scheduler's NodeDeclaredFeatures plugin infers from a pod's spec in
/// Kubernetes 1.37. Nodes declare other features too, but the plugin places no pod by them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NodeFeature {
    /// A container has a restart rule with the action `RestartAllContainers`.
    RestartAllContainers,
    /// The pod has `hostNetwork: true` and `hostUsers: false`.
    UserNamespacesHostNetwork,
    /// A volume mount has `bindMountOptions`.
    BindMountOptions,
}

/// A node's `status.declaredFeatures`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Vec<Str>")]
pub struct DeclaredFeatures {
    known: Vec<NodeFeature>,
    /// Whether the node declares any feature, known or not.
    pub is_reported: bool,
}

impl NodeFeature {
    pub const ALL: [Self; 3] =
        [Self::RestartAllContainers, Self::UserNamespacesHostNetwork, Self::BindMountOptions];

    /// The name under which a node declares the feature.
    pub fn name(self) -> &'static str {
        match self {
            Self::RestartAllContainers => "RestartAllContainersOnContainerExits",
            Self::UserNamespacesHostNetwork => "UserNamespacesHostNetworkSupport",
            Self::BindMountOptions => "VolumeBindMountOptions",
        }
    }
}

impl DeclaredFeatures {
    /// The first of the `required` features that the node does not declare.
    pub fn first_missing(&self, required: &[NodeFeature]) -> Option<NodeFeature> {
        required.iter().copied().find(|feature| !self.known.contains(feature))
    }
}

impl From<Vec<Str>> for DeclaredFeatures {
    fn from(names: Vec<Str>) -> Self {
        let is_declared = |feature: &NodeFeature| names.iter().any(|name| name == feature.name());
        Self {
            known: NodeFeature::ALL.into_iter().filter(is_declared).collect(),
            is_reported: !names.is_empty(),
        }
    }
}
