//! What a pod's spec says about where it can run and what it depends on.

mod references;
mod resources;

use serde::Deserialize;

use super::{Amounts, Software};
use crate::k8s::{Operator, Requirement, Selector, Str, StringMap};

/// A [`PodSpec`] with the API's defaults, and without what differs between replicas by chance.
#[derive(Default, Deserialize)]
#[serde(from = "PodSpec")]
pub struct Spec(pub PodSpec);

/// Derives what every part of a spec needs in order to be read and shared.
macro_rules! parts {
    ($($part:item)*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $part
    )*};
}

parts! {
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
        service_account: Str,
        pub active_deadline_seconds: Option<i64>,
        pub termination_grace_period_seconds: Option<u64>,
        pub restart_policy: Str,
        pub os: Reference,
        pub image_pull_secrets: Vec<Reference>,
        /// What its containers run. Of several, it is the first in the order of [`Software`].
        #[serde(skip)]
        pub software: Option<Software>,
        pub host_network: bool,
        pub readiness_gates: Vec<ReadinessGate>,
        pub containers: Vec<Container>,
        pub init_containers: Vec<Container>,
        pub resources: Resources,
        pub overhead: Amounts,
        pub volumes: Vec<PodVolume>,
    }

    pub struct Container {
        pub name: Str,
        /// Only one that is never pulled.
        image: Str,
        image_pull_policy: Str,
        lifecycle: Option<Box<Lifecycle>>,
        readiness_probe: Option<Probe>,
        startup_probe: Option<Probe>,
        pub resources: Resources,
        /// `Always` makes an init container a sidecar.
        pub restart_policy: Str,
        /// Only those on the host.
        pub ports: Vec<Port>,
        /// Only those taken from a ConfigMap or a Secret.
        pub env: Vec<Variable>,
        pub env_from: Vec<Variables>,
        /// Only writable ones.
        pub volume_mounts: Vec<Mount>,
    }

    struct Probe {
        initial_delay_seconds: u32,
    }

    /// A condition that must be true before the pod is ready.
    pub struct ReadinessGate {
        pub condition_type: Str,
    }

    struct Lifecycle {
        pre_stop: LifecycleHandler,
    }

    struct LifecycleHandler {
        sleep: Sleep,
        exec: Option<Present>,
        http_get: Option<Present>,
    }

    /// An object whose fields do not matter.
    pub struct Present {}

    struct Sleep {
        seconds: u64,
    }

    pub struct Resources {
        pub requests: Amounts,
        pub limits: Amounts,
    }

    pub struct Port {
        pub container_port: i32,
        pub host_port: i32,
        #[serde(rename = "hostIP")]
        pub host_ip: Str,
        pub protocol: Str,
    }

    pub struct Variable {
        pub value_from: Option<Box<VariableSource>>,
    }

    pub struct VariableSource {
        pub config_map_key_ref: Option<Reference>,
        pub secret_key_ref: Option<Reference>,
    }

    pub struct Variables {
        pub config_map_ref: Option<Reference>,
        pub secret_ref: Option<Reference>,
    }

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

    pub struct Mount {
        pub name: Str,
        read_only: bool,
    }

    pub struct PodVolume {
        pub name: Str,
        pub empty_dir: Option<EmptyDir>,
        pub host_path: Option<Box<HostPath>>,
        pub config_map: Option<Reference>,
        pub secret: Option<Reference>,
        pub persistent_volume_claim: Option<Reference>,
        pub projected: Option<Projected>,
        pub ephemeral: Option<Box<Ephemeral>>,
        pub csi: Option<Box<CsiVolume>>,
        #[serde(alias = "awsElasticBlockStore", alias = "azureDisk", alias = "cinder", alias = "fc")]
        #[serde(alias = "gcePersistentDisk", alias = "portworxVolume", alias = "rbd")]
        #[serde(alias = "vsphereVolume", rename = "iscsi")]
        pub block_device: Option<BlockDevice>,
    }

    /// A disk that a pod names itself, with no claim.
    pub struct BlockDevice {
        read_only: bool,
    }

    /// Devices that a pod gets by dynamic resource allocation.
    pub struct PodResourceClaim {
        pub name: Str,
        /// Empty where each pod gets a claim of its own from a template.
        resource_claim_name: Str,
    }

    /// A generic ephemeral volume: each pod gets a new claim, named `POD-VOLUME`.
    pub struct Ephemeral {
        volume_claim_template: ClaimTemplate,
    }

    struct ClaimTemplate {
        spec: ClaimTemplateSpec,
    }

    struct ClaimTemplateSpec {
        storage_class_name: Option<Str>,
    }

    pub struct CsiVolume {
        pub driver: Str,
        pub volume_handle: Str,
    }

    pub struct EmptyDir {
        pub medium: Str,
    }

    pub struct HostPath {
        pub path: Str,
        pub r#type: Str,
    }

    pub struct Projected {
        pub sources: Vec<Projection>,
    }

    pub struct Projection {
        pub config_map: Option<Reference>,
        pub secret: Option<Reference>,
    }

    pub struct Toleration {
        pub key: Str,
        pub operator: Str,
        pub value: Str,
        pub effect: Str,
        pub toleration_seconds: Option<i64>,
    }

    pub struct Affinity {
        pub node_affinity: NodeAffinity,
        pub pod_affinity: PodAffinity,
        pub pod_anti_affinity: PodAffinity,
    }

    pub struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution", alias = "required")]
        pub required: Option<NodeSelector>,
    }

    pub struct NodeSelector {
        pub node_selector_terms: Vec<NodeTerm>,
    }

    pub struct NodeTerm {
        pub match_expressions: Vec<Requirement>,
        pub match_fields: Vec<Requirement>,
    }

    pub struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Vec<PodTerm>,
    }

    pub struct PodTerm {
        pub label_selector: Option<Selector>,
        pub namespaces: Vec<Str>,
        pub namespace_selector: Option<Selector>,
        pub topology_key: Str,
        pub match_label_keys: Vec<Str>,
        pub mismatch_label_keys: Vec<Str>,
    }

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

/// The admission plugin for service accounts names its volume this, plus five random characters.
const TOKEN_VOLUME: &str = "kube-api-access-";

impl From<PodSpec> for Spec {
    fn from(mut spec: PodSpec) -> Self {
        let deprecated = std::mem::take(&mut spec.service_account);
        if spec.service_account_name.is_empty() {
            spec.service_account_name = deprecated;
        }
        keep(&mut spec.volumes, |volume| {
            !(volume.projected.is_some() && volume.name.starts_with(TOKEN_VOLUME))
        });
        let software = spec.containers.iter().filter_map(|container| {
            Software::of(&container.image, container.ports.iter().map(|port| port.container_port))
        });
        spec.software = software.min();
        for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
            if std::mem::take(&mut container.image_pull_policy) != "Never" {
                container.image = Str::default();
            }
            container.resources.requests.default_to(&container.resources.limits);
            for port in
                container.ports.iter_mut().filter(|port| spec.host_network && port.host_port == 0)
            {
                port.host_port = port.container_port;
            }
            keep(&mut container.ports, |port| port.host_port != 0);
            keep(&mut container.volume_mounts, |mount| {
                !mount.read_only && !mount.name.starts_with(TOKEN_VOLUME)
            });
            keep(&mut container.env, |variable| {
                variable
                    .value_from
                    .as_deref()
                    .is_some_and(|from| *from != VariableSource::default())
            });
        }
        spec.containers.shrink_to_fit();
        spec.init_containers.shrink_to_fit();
        spec.tolerations.shrink_to_fit();
        Self(spec)
    }
}

fn keep<T>(items: &mut Vec<T>, wanted: impl FnMut(&T) -> bool) {
    items.retain(wanted);
    items.shrink_to_fit();
}

impl Ephemeral {
    /// `None` asks for the default class, and an empty name for a volume of no class.
    pub fn storage_class_name(&self) -> Option<&str> {
        self.volume_claim_template.spec.storage_class_name.as_deref()
    }
}

impl Container {
    /// What it costs a node, without the objects that it refers to.
    pub fn without_references(&self) -> Self {
        Self { env: Vec::new(), env_from: Vec::new(), ..self.clone() }
    }
}

impl PodSpec {
    /// The images with `imagePullPolicy: Never`, which a node must have already.
    pub fn local_images(&self) -> impl Iterator<Item = &Str> {
        self.all_containers().map(|container| &container.image).filter(|image| !image.is_empty())
    }

    /// Whether it is tied to a node in the way that a DaemonSet of any API group ties its pods.
    pub fn names_node_by_field(&self) -> bool {
        let required = self.affinity.iter().flat_map(|affinity| &affinity.node_affinity.required);
        let mut fields =
            required.flat_map(|it| &it.node_selector_terms).flat_map(|it| &it.match_fields);
        fields.any(|field| field.operator == Operator::In)
    }

    /// The longest that a preStop hook is sure to take.
    pub fn pre_stop_seconds(&self) -> u64 {
        let hooks = self.containers.iter().flat_map(|container| &container.lifecycle);
        hooks.map(|lifecycle| lifecycle.pre_stop.sleep.seconds).max().unwrap_or(0)
    }

    /// How long every container is sure to go on serving after the pod's deletion.
    pub fn shortest_pre_stop_seconds(&self) -> u64 {
        let sleep = |container: &Container| {
            container.lifecycle.as_ref().map_or(0, |lifecycle| lifecycle.pre_stop.sleep.seconds)
        };
        self.containers.iter().map(sleep).min().unwrap_or(0)
    }

    pub fn has_pre_stop_hook(&self) -> bool {
        let mut hooks = self.all_containers().flat_map(|container| &container.lifecycle);
        hooks.any(|lifecycle| lifecycle.pre_stop != LifecycleHandler::default())
    }

    /// Whether a probe must pass before the pod is ready.
    pub fn has_probe(&self) -> bool {
        self.all_containers().any(|it| it.readiness_probe.is_some() || it.startup_probe.is_some())
    }

    /// Whether each container has a readiness probe. That of a sidecar alone says nothing of the pod.
    pub fn is_probed_throughout(&self) -> bool {
        self.containers.iter().all(|container| container.readiness_probe.is_some())
    }

    /// The time that its probes are sure to keep a new pod from being ready.
    pub fn startup_seconds(&self) -> u64 {
        let probes = self
            .all_containers()
            .flat_map(|container| container.readiness_probe.iter().chain(&container.startup_probe));
        probes.map(|probe| u64::from(probe.initial_delay_seconds)).max().unwrap_or(0)
    }

    /// A disk or a device, other than a PersistentVolumeClaim, that all of a workload's pods share.
    pub fn exclusive_device(&self) -> Option<String> {
        let is_written = |volume: &&PodVolume| {
            volume.block_device.as_ref().is_some_and(|device| !device.read_only)
        };
        if let Some(volume) = self.volumes.iter().find(is_written) {
            return Some(format!("its volume {}", volume.name));
        }
        let mut names = self.resource_claims.iter().map(|claim| &claim.resource_claim_name);
        names.find(|name| !name.is_empty()).map(|name| format!("its ResourceClaim {name}"))
    }

    /// Generic ephemeral volumes, with their names.
    pub fn ephemeral_volumes(&self) -> impl Iterator<Item = (&Str, &Ephemeral)> {
        self.volumes.iter().filter_map(|volume| Some((&volume.name, volume.ephemeral.as_deref()?)))
    }

    /// Whether any volume comes from a claim or from a CSI driver.
    pub fn uses_storage(&self) -> bool {
        self.volumes.iter().any(|volume| {
            volume.persistent_volume_claim.is_some()
                || volume.ephemeral.is_some()
                || volume.csi.is_some()
        })
    }

    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    pub fn claims(&self) -> impl Iterator<Item = &Str> {
        self.volumes
            .iter()
            .filter_map(|volume| Some(&volume.persistent_volume_claim.as_ref()?.name))
    }
}
