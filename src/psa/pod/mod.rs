//! The parts of a pod that admission reads.

mod context;

use serde::Deserialize;

use super::field::{Field, Scope};
use super::volume::{CLAIM_VOLUME, TOKEN_VOLUME, Volume};
use crate::k8s::{Str, StringMap};
use context::Capabilities;
pub(crate) use context::{
    Profile, RUNTIME_DEFAULT, SeLinux, SecurityContext, UNCONFINED, is_runtime_default,
};

/// The annotation that names the only SCC that may admit the pod.
pub(crate) const REQUIRED_SCC: &str = "openshift.io/required-scc";
/// The annotation that admission sets to the SCC that admitted the pod.
pub(crate) const ADMITTED_BY: &str = "openshift.io/scc";
const POD_SECCOMP: &str = "seccomp.security.alpha.kubernetes.io/pod";
const CONTAINER_SECCOMP_PREFIX: &str = "container.seccomp.security.alpha.kubernetes.io/";

/// A Pod or a pod template.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Pod {
    pub metadata: PodMeta,
    pub spec: PodSpec,
    /// The names of a StatefulSet's claim templates.
    #[serde(skip)]
    pub claims: Vec<Str>,
    /// Whether the service account turns off the token volume.
    #[serde(skip)]
    pub account_withholds_token: bool,
}

/// The metadata of a pod, of which admission reads only the annotations.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct PodMeta {
    pub annotations: StringMap,
}

/// The fields of a pod's spec that admission reads.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodSpec {
    service_account_name: Str,
    /// The older spelling of `serviceAccountName`, which the API still accepts.
    service_account: Str,
    automount_service_account_token: Option<bool>,
    pub host_network: bool,
    #[serde(rename = "hostPID")]
    pub host_pid: bool,
    #[serde(rename = "hostIPC")]
    pub host_ipc: bool,
    pub host_users: Option<bool>,
    os: PodOs,
    pub security_context: SecurityContext,
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
    volumes: Vec<Volume>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct PodOs {
    name: Str,
}

/// The fields of a container that admission reads.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
    pub name: Str,
    pub security_context: SecurityContext,
    ports: Vec<Port>,
    liveness_probe: Handler,
    readiness_probe: Handler,
    startup_probe: Handler,
    lifecycle: Lifecycle,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    container_port: i32,
    host_port: i32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Lifecycle {
    post_start: Handler,
    pre_stop: Handler,
}

/// A probe or a lifecycle hook.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Handler {
    http_get: Action,
    tcp_socket: Action,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Action {
    host: Str,
}

/// A port that a pod opens on its node.
pub(crate) struct HostPort {
    pub field: Field,
    pub port: i32,
    /// Whether the port is not written, but set by the API because of `hostNetwork`.
    pub is_implied: bool,
}

/// The value of a setting that applies to a container, and the security context that sets it.
pub(crate) struct Effective<T> {
    pub set_in: Scope,
    pub value: T,
}

impl Pod {
    /// Adds a container that asks for nothing, if the pod has none. It stands for the containers
    /// that an operator adds to a template, which inherit the pod's settings.
    pub(crate) fn with_placeholder_container(mut self) -> Self {
        if self.spec.containers.is_empty() {
            let security_context = SecurityContext {
                allow_privilege_escalation: Some(false),
                capabilities: Capabilities { drop: vec!["ALL".into()], add: Vec::new() },
                ..SecurityContext::default()
            };
            self.spec.containers.push(Container { security_context, ..Container::default() });
        }
        self
    }

    /// The value of an annotation, unless that is empty.
    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).filter(|value| !value.is_empty())
    }

    pub(crate) fn service_account(&self) -> &str {
        [&self.spec.service_account_name, &self.spec.service_account]
            .into_iter()
            .find(|name| !name.is_empty())
            .map_or("default", Str::as_str)
    }

    pub(crate) fn is_windows(&self) -> bool {
        self.spec.os.name == "windows"
    }

    pub(crate) fn has_user_namespace(&self) -> bool {
        self.spec.host_users == Some(false)
    }

    pub(crate) fn is_privileged(&self) -> bool {
        self.containers().any(|(_, container)| container.security_context.privileged)
    }

    /// Every container, with the init containers first, as admission visits them.
    pub(crate) fn containers(&self) -> impl Iterator<Item = (Scope, &Container)> {
        let init = self.spec.init_containers.iter().enumerate();
        let main = self.spec.containers.iter().enumerate();
        init.map(|(index, container)| (Scope::Init(index), container))
            .chain(main.map(|(index, container)| (Scope::Container(index), container)))
    }

    pub(crate) fn container(&self, scope: Scope) -> Option<&Container> {
        match scope {
            Scope::Pod => None,
            Scope::Init(index) => self.spec.init_containers.get(index),
            Scope::Container(index) => self.spec.containers.get(index),
        }
    }

    /// The pod's security context, then each container's.
    pub(crate) fn contexts(&self) -> impl Iterator<Item = (Scope, &SecurityContext)> {
        let of_containers =
            self.containers().map(|(scope, container)| (scope, &container.security_context));
        std::iter::once((Scope::Pod, &self.spec.security_context)).chain(of_containers)
    }

    pub(crate) fn context(&self, scope: Scope) -> &SecurityContext {
        match self.container(scope) {
            Some(container) => &container.security_context,
            None => &self.spec.security_context,
        }
    }

    pub(crate) fn context_mut(&mut self, scope: Scope) -> &mut SecurityContext {
        let container = match scope {
            Scope::Pod => None,
            Scope::Init(index) => self.spec.init_containers.get_mut(index),
            Scope::Container(index) => self.spec.containers.get_mut(index),
        };
        match container {
            Some(container) => &mut container.security_context,
            None => &mut self.spec.security_context,
        }
    }

    /// The setting that `read` picks, from a container's own context or else from the pod's.
    pub(crate) fn effective<'a, T>(
        &'a self,
        container: Scope,
        read: impl Fn(&'a SecurityContext) -> Option<T>,
    ) -> Option<Effective<T>> {
        for set_in in [container, Scope::Pod] {
            if let Some(value) = read(self.context(set_in)) {
                return Some(Effective { set_in, value });
            }
        }
        None
    }

    pub(crate) fn run_as_user(&self, container: Scope) -> Option<Effective<i64>> {
        self.effective(container, |context| context.run_as_user)
    }

    pub(crate) fn run_as_non_root(&self, container: Scope) -> Option<Effective<bool>> {
        self.effective(container, |context| context.run_as_non_root)
    }

    /// Whether `runAsNonRoot: true` applies to a container.
    pub(crate) fn must_run_as_non_root(&self, container: Scope) -> bool {
        self.run_as_non_root(container).is_some_and(|setting| setting.value)
    }

    /// The UID that each container asks for, if it asks for one.
    pub(crate) fn uids(&self) -> impl Iterator<Item = Option<i64>> {
        self.containers().map(|(scope, _)| self.run_as_user(scope).map(|uid| uid.value))
    }

    pub(crate) fn has_container_without_uid(&self) -> bool {
        self.uids().any(|uid| uid.is_none())
    }

    pub(crate) fn asks_for_root(&self) -> bool {
        self.uids().any(|uid| uid == Some(0))
    }

    /// The host namespaces that the pod joins, by their keys in the spec.
    pub(crate) fn host_namespaces(&self) -> impl Iterator<Item = &'static str> {
        let settings = [
            ("hostNetwork", self.spec.host_network),
            ("hostPID", self.spec.host_pid),
            ("hostIPC", self.spec.host_ipc),
        ];
        settings.into_iter().filter(|(_, is_on)| *is_on).map(|(key, _)| key)
    }

    pub(crate) fn host_ports(&self) -> Vec<HostPort> {
        let mut host_ports = Vec::new();
        for (scope, container) in self.containers() {
            for (index, written) in container.ports.iter().enumerate() {
                let is_implied = written.host_port == 0 && self.spec.host_network;
                let port = if is_implied { written.container_port } else { written.host_port };
                if port > 0 {
                    let field = Field::HostPort(scope, index);
                    host_ports.push(HostPort { field, port, is_implied });
                }
            }
        }
        host_ports
    }

    /// The volumes of the pod as it is created. A StatefulSet's claims come first and replace the
    /// volumes of the same name, and the service account's token comes last.
    pub(crate) fn volumes(&self) -> impl Iterator<Item = (Field, &Volume)> {
        let claims = (0..self.claims.len()).map(|index| (Field::Claim(index), &CLAIM_VOLUME));
        let written = self
            .spec
            .volumes
            .iter()
            .enumerate()
            .filter(|(_, volume)| !self.claims.contains(&volume.name))
            .map(|(index, volume)| (Field::Volume(index), volume));
        let mounts_token =
            self.spec.automount_service_account_token.unwrap_or(!self.account_withholds_token);
        let token =
            mounts_token.then_some((Field::Spec("automountServiceAccountToken"), &TOKEN_VOLUME));
        claims.chain(written).chain(token)
    }

    pub(crate) fn mounts_host_paths(&self) -> bool {
        self.volumes().any(|(_, volume)| volume.source == "hostPath")
    }

    /// Each seccomp profile that admission sees, as SCCs spell it, with the field that sets it.
    pub(crate) fn seccomp_profiles(&self) -> impl Iterator<Item = (Field, Str)> {
        self.contexts().filter_map(|(scope, _)| self.seccomp_profile(scope))
    }

    /// The pod's field overrides the pod's annotation, but a container's annotation overrides the
    /// container's field.
    fn seccomp_profile(&self, scope: Scope) -> Option<(Field, Str)> {
        let in_field = self.context(scope).seccomp_profile.as_ref().map(|profile| {
            (Field::Context(scope, "seccompProfile"), profile.to_annotation_value())
        });
        let in_annotation = self
            .seccomp_annotation(scope)
            .map(|(key, profile)| (Field::Annotation(key.clone()), profile.clone()));
        let winner = match scope {
            Scope::Pod => in_field.or(in_annotation),
            _ => in_annotation.or(in_field),
        };
        winner.filter(|(_, profile)| !profile.is_empty())
    }

    /// The key and value of the legacy seccomp annotation for the pod or for one container.
    pub(crate) fn seccomp_annotation(&self, scope: Scope) -> Option<(&Str, &Str)> {
        let container = self.container(scope);
        self.metadata.annotations.iter().find(|(key, _)| match container {
            Some(container) => key.strip_prefix(CONTAINER_SECCOMP_PREFIX) == Some(&container.name),
            None => *key == POD_SECCOMP,
        })
    }

    /// The `host` of each probe and lifecycle hook that names one.
    pub(crate) fn probed_hosts(&self) -> Vec<(Field, &Str)> {
        let mut hosts = Vec::new();
        for (scope, container) in self.containers() {
            for (handler, written) in container.handlers() {
                for (action, Action { host }) in
                    [("httpGet", &written.http_get), ("tcpSocket", &written.tcp_socket)]
                {
                    if !host.is_empty() {
                        hosts.push((Field::ProbedHost { scope, handler, action }, host));
                    }
                }
            }
        }
        hosts
    }
}

impl Container {
    /// The container's probes and lifecycle hooks, by their keys.
    fn handlers(&self) -> [(&'static str, &Handler); 5] {
        [
            ("livenessProbe", &self.liveness_probe),
            ("readinessProbe", &self.readiness_probe),
            ("startupProbe", &self.startup_probe),
            ("lifecycle.postStart", &self.lifecycle.post_start),
            ("lifecycle.preStop", &self.lifecycle.pre_stop),
        ]
    }
}
