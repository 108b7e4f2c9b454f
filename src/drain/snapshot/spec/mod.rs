//! What a pod's spec says about where it can run and what it depends on.

/// Derives what every part of a spec needs in order to be read and shared.
macro_rules! parts {
    ($($part:item)*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $part
    )*};
}

mod affinity;
mod container;
mod references;
mod resources;
mod volume;

use serde::Deserialize;

use super::{Amounts, NodeFeature, Software};
use crate::k8s::{Str, StringMap};
pub(crate) use affinity::*;
pub(crate) use container::*;
pub(crate) use volume::*;

/// A [`PodSpec`] as it is read: with the API's defaults, and without the fields that differ between
/// replicas by chance.
#[derive(Default, Deserialize)]
#[serde(from = "PodSpec")]
pub struct Spec(pub PodSpec);

parts! {
    /// A pod's spec, without the fields that no rule reads.
    pub struct PodSpec {
        pub node_name: Str,
        pub node_selector: StringMap,
        pub affinity: Option<Box<Affinity>>,
        pub tolerations: Vec<Toleration>,
        pub topology_spread_constraints: Vec<Spread>,
        pub scheduler_name: Str,
        pub scheduling_gates: Vec<Reference>,
        pub scheduling_group: Option<Present>,
        pub resource_claims: Vec<PodResourceClaim>,
        pub priority: Option<i32>,
        pub priority_class_name: Str,
        pub preemption_policy: Str,
        pub runtime_class_name: Str,
        pub service_account_name: Str,
        /// The deprecated name of `serviceAccountName`.
        service_account: Str,
        pub active_deadline_seconds: Option<i64>,
        pub termination_grace_period_seconds: Option<u64>,
        pub restart_policy: Str,
        pub os: Reference,
        pub image_pull_secrets: Vec<Reference>,
        /// What the containers run. Of several kinds, this is the first in the order of
        /// [`Software`].
        #[serde(skip)]
        pub software: Option<Software>,
        /// The features that a node must declare in order to run the pod.
        #[serde(skip)]
        pub required_features: Box<[NodeFeature]>,
        pub host_network: bool,
        host_users: Option<bool>,
        pub readiness_gates: Vec<ReadinessGate>,
        pub containers: Vec<Container>,
        pub init_containers: Vec<Container>,
        pub resources: Resources,
        pub overhead: Amounts,
        pub volumes: Vec<PodVolume>,
    }

    /// A condition that must be true before the pod is ready.
    pub struct ReadinessGate {
        pub condition_type: Str,
    }

    /// An object whose fields do not matter.
    pub struct Present {}

    /// Something that a spec refers to by name, such as a ConfigMap, a Secret or a claim.
    pub struct Reference {
        #[serde(alias = "secretName", alias = "claimName")]
        pub name: Str,
        pub optional: bool,
        /// The one key that a variable takes.
        pub key: Str,
        /// The keys that a volume takes, unless it takes all.
        pub items: Box<[Item]>,
    }

    /// A key of a ConfigMap or a Secret that becomes a file.
    pub struct Item {
        pub key: Str,
    }
}

/// The admission plugin for service accounts names its volume this, plus five random characters.
const TOKEN_VOLUME: &str = "kube-api-access-";

impl From<PodSpec> for Spec {
    fn from(mut spec: PodSpec) -> Self {
        let deprecated = std::mem::take(&mut spec.service_account);
        if spec.service_account_name.is_empty() {
            spec.service_account_name = deprecated;
        }
        retain_and_shrink(&mut spec.volumes, |volume| {
            !(volume.projected.is_some() && volume.name.starts_with(TOKEN_VOLUME))
        });
        // These two are worked out from fields that narrowing drops.
        spec.software = spec.containers.iter().filter_map(Container::software).min();
        spec.required_features =
            NodeFeature::ALL.into_iter().filter(|feature| spec.uses(*feature)).collect();
        for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
            container.apply_defaults(spec.host_network);
            container.narrow();
        }
        spec.containers.shrink_to_fit();
        spec.init_containers.shrink_to_fit();
        spec.tolerations.shrink_to_fit();
        Self(spec)
    }
}

impl PodSpec {
    /// Whether the spec uses a feature. The containers must not have been narrowed yet.
    fn uses(&self, feature: NodeFeature) -> bool {
        match feature {
            NodeFeature::RestartAllContainers => {
                self.all_containers().any(Container::may_restart_all_containers)
            }
            NodeFeature::UserNamespacesHostNetwork => {
                self.host_network && self.host_users == Some(false)
            }
            NodeFeature::BindMountOptions => {
                self.all_containers().any(Container::has_bind_mount_options)
            }
        }
    }
}

fn retain_and_shrink<T>(items: &mut Vec<T>, wanted: impl FnMut(&T) -> bool) {
    items.retain(wanted);
    items.shrink_to_fit();
}
