//! A pod's containers: their resources, ports, probes, hooks and environment.

use super::{PodSpec, Present, Reference, TOKEN_VOLUME, retain_and_shrink};
use crate::drain::snapshot::{Amounts, Software};
use crate::k8s::Str;

parts! {
    /// A container or an init container.
    pub struct Container {
        pub name: Str,
        /// Empty unless the image is never pulled.
        image: Str,
        image_pull_policy: Str,
        lifecycle: Option<Box<Lifecycle>>,
        readiness_probe: Option<Probe>,
        startup_probe: Option<Probe>,
        pub resources: Resources,
        /// `Always` makes an init container a sidecar.
        pub restart_policy: Str,
        restart_policy_rules: Box<[RestartRule]>,
        /// Only the ports on the host.
        pub ports: Vec<Port>,
        /// Only the variables taken from a ConfigMap or a Secret.
        pub env: Vec<Variable>,
        pub env_from: Vec<Variables>,
        /// Only the writable mounts.
        pub volume_mounts: Vec<Mount>,
    }

    struct Probe {
        initial_delay_seconds: u32,
    }

    struct Lifecycle {
        pre_stop: LifecycleHandler,
    }

    struct LifecycleHandler {
        sleep: Sleep,
        exec: Option<Present>,
        http_get: Option<Present>,
    }

    struct Sleep {
        seconds: u64,
    }

    /// The requests and limits of a container, or of a whole pod.
    pub struct Resources {
        pub requests: Amounts,
        pub limits: Amounts,
    }

    /// A container's port.
    pub struct Port {
        pub container_port: i32,
        pub host_port: i32,
        #[serde(rename = "hostIP")]
        pub host_ip: Str,
        pub protocol: Str,
    }

    /// An environment variable.
    pub struct Variable {
        pub value_from: Option<Box<VariableSource>>,
    }

    /// The key of a ConfigMap or a Secret that a variable takes its value from.
    pub struct VariableSource {
        pub config_map_key_ref: Option<Reference>,
        pub secret_key_ref: Option<Reference>,
    }

    /// An entry of `envFrom`: a ConfigMap or a Secret whose keys all become variables.
    pub struct Variables {
        pub config_map_ref: Option<Reference>,
        pub secret_ref: Option<Reference>,
    }

    /// A container's mount of one of the pod's volumes.
    pub struct Mount {
        pub name: Str,
        read_only: bool,
        bind_mount_options: Box<[Str]>,
    }

    struct RestartRule {
        action: Str,
    }
}

impl Container {
    /// A copy of the container that refers to no ConfigMap or Secret.
    pub fn without_references(&self) -> Self {
        Self { env: Vec::new(), env_from: Vec::new(), ..self.clone() }
    }

    /// Whether an init container keeps running beside the pod's containers.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    pub(super) fn software(&self) -> Option<Software> {
        Software::of(&self.image, self.ports.iter().map(|port| port.container_port))
    }

    pub(super) fn may_restart_all_containers(&self) -> bool {
        self.restart_policy_rules.iter().any(|rule| rule.action == "RestartAllContainers")
    }

    pub(super) fn has_bind_mount_options(&self) -> bool {
        self.volume_mounts.iter().any(|mount| !mount.bind_mount_options.is_empty())
    }

    /// Fills in what the API server does when it stores a pod, and a template lacks.
    pub(super) fn apply_defaults(&mut self, host_network: bool) {
        self.resources.requests.default_to(&self.resources.limits);
        for port in &mut self.ports {
            if host_network && port.host_port == 0 {
                port.host_port = port.container_port;
            }
        }
    }

    /// Drops what no rule reads, so that more pods share a spec.
    pub(super) fn narrow(&mut self) {
        if std::mem::take(&mut self.image_pull_policy) != "Never" {
            self.image = Str::default();
        }
        retain_and_shrink(&mut self.ports, |port| port.host_port != 0);
        retain_and_shrink(&mut self.volume_mounts, |mount| {
            !mount.read_only && !mount.name.starts_with(TOKEN_VOLUME)
        });
        retain_and_shrink(&mut self.env, |variable| {
            let source = variable.value_from.as_deref();
            source.is_some_and(|source| *source != VariableSource::default())
        });
    }
}

impl PodSpec {
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    /// The images with `imagePullPolicy: Never`, which a node must have already.
    pub fn local_images(&self) -> impl Iterator<Item = &Str> {
        self.all_containers().map(|container| &container.image).filter(|image| !image.is_empty())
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
        self.all_containers().any(|container| {
            container.readiness_probe.is_some() || container.startup_probe.is_some()
        })
    }

    /// Whether each container has a readiness probe. A probe of a sidecar alone says nothing of the
    /// pod.
    pub fn is_probed_throughout(&self) -> bool {
        self.containers.iter().all(|container| container.readiness_probe.is_some())
    }

    /// How long the probes' initial delays are sure to keep a new pod from being ready.
    pub fn startup_seconds(&self) -> u64 {
        let probes = self
            .all_containers()
            .flat_map(|container| container.readiness_probe.iter().chain(&container.startup_probe));
        probes.map(|probe| u64::from(probe.initial_delay_seconds)).max().unwrap_or(0)
    }
}
