//! An installed autoscaler: the settings that its workload gives it.

mod flags;
mod mounts;
mod pod;
mod volume;

use std::time::Duration;

use super::discovery::{Discovery, DiscoverySpec, SpecError};
use super::inventory::DEFAULT_API_GROUP;
use crate::authz::{Subject, Version};
use crate::k8s::{ConfigMaps, Container, Environment, FieldPath, Kind, ObjectRef, Str, duration};
use crate::report::Command;
use flags::Flags;
pub(crate) use flags::{Flag, FlagChange};
pub(crate) use mounts::PathDefect;
use mounts::{MountedPath, MountedSecret};
pub(crate) use pod::{PodOwner, may_be_autoscaler};

pub(crate) const DEFAULT_LEASE: &str = "cluster-autoscaler";
pub(crate) const DEFAULT_STATUS_CONFIG_MAP: &str = "cluster-autoscaler-status";
const DEFAULT_PROVISION_TIME: Duration = Duration::from_secs(15 * 60);
/// The first minor version with the Cluster API provider. A lower tag is a vendor's own numbering.
const FIRST_MINOR_VERSION: u32 = 18;

/// A workload that runs the cluster autoscaler with the Cluster API provider.
#[derive(Debug)]
pub(crate) struct Autoscaler {
    pub workload: PodOwner,
    container_index: usize,
    pub flags: Flags,
    /// The version in the image's tag.
    pub version: Option<Version>,
    /// `CAPI_GROUP`, or its default.
    pub api_group: Str,
    /// `CAPI_VERSION`.
    pub api_version: Option<Str>,
    /// The client that watches nodes and pods.
    pub workload_client: Client,
    /// The client that reads and resizes node groups.
    pub management_client: Client,
    /// The discovery flags, including what could be recovered from the malformed ones.
    pub discovery: Discovery,
    /// Each discovery value that does not parse, with the reason.
    pub malformed_specs: Vec<(String, SpecError)>,
    /// A clause that names a setting whose value cannot be seen, such as one from a Secret.
    pub hidden_setting: Option<String>,
}

/// How one of the autoscaler's two clients connects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Client {
    /// As the service account, to the cluster where the pod runs.
    InCluster,
    Kubeconfig {
        file: String,
        secret: Option<MountedSecret>,
        defect: Option<PathDefect>,
    },
}

impl Autoscaler {
    /// `None` for any other workload, and for the autoscaler of another cloud provider.
    pub(crate) fn recognise(workload: PodOwner, config_maps: &ConfigMaps) -> Option<Self> {
        for (index, container) in workload.pod.containers.iter().enumerate() {
            if !may_be_autoscaler(container) {
                continue;
            }
            let environment = Environment::of(workload.pod_fields(), container, config_maps);
            let flags = Flags::read(container, &environment);
            if may_use_cluster_api(container, &flags) {
                return Some(Self::new(workload, index, flags, &environment));
            }
        }
        None
    }

    fn new(
        workload: PodOwner,
        container_index: usize,
        flags: Flags,
        environment: &Environment,
    ) -> Self {
        let container = &workload.pod.containers[container_index];
        let kubeconfig_client = |file| Client::from_kubeconfig(&workload, container, file);
        let workload_client =
            flags.get(Flag::Kubeconfig).map_or(Client::InCluster, kubeconfig_client);
        let management_client = match flags.get(Flag::CloudConfig) {
            Some(file) => kubeconfig_client(file),
            None if flags.boolean(Flag::Authoritative) == Some(true) => Client::InCluster,
            None => workload_client.clone(),
        };

        let mut discovery = Discovery::default();
        let mut malformed_specs = Vec::new();
        for value in flags.values(Flag::Discovery) {
            match DiscoverySpec::parse(&value.text) {
                Ok(spec) => discovery.specs.push(spec),
                Err(error) => {
                    malformed_specs.push((value.text.clone(), error));
                    discovery.specs.push(DiscoverySpec::parse_lossy(&value.text));
                }
            }
        }

        Self {
            version: version_in_tag(&container.image),
            api_group: variable(environment, "CAPI_GROUP").unwrap_or(DEFAULT_API_GROUP.into()),
            api_version: variable(environment, "CAPI_VERSION"),
            hidden_setting: flags.describe_hidden().or(describe_hidden_variable(environment)),
            workload_client,
            management_client,
            discovery,
            malformed_specs,
            container_index,
            flags,
            workload,
        }
    }

    pub(crate) fn container(&self) -> &Container {
        &self.workload.pod.containers[self.container_index]
    }

    pub(crate) fn namespace(&self) -> &Str {
        &self.workload.meta.namespace
    }

    pub(crate) fn name(&self) -> &Str {
        &self.workload.meta.name
    }

    /// `NAMESPACE/NAME`.
    pub(crate) fn full_name(&self) -> String {
        format!("{}/{}", self.namespace(), self.name())
    }

    pub(crate) fn object(&self) -> ObjectRef {
        ObjectRef::of(&self.workload.kind, self.namespace(), self.name())
    }

    /// The service account, as an RBAC subject.
    pub(crate) fn subject(&self) -> Subject {
        Subject::service_account(self.namespace(), self.workload.service_account())
    }

    /// Whether either client connects as the service account.
    pub(crate) fn uses_service_account(&self) -> bool {
        self.workload_client == Client::InCluster || self.management_client == Client::InCluster
    }

    pub(crate) fn is_scaled_to_zero(&self) -> bool {
        self.workload.replicas == Some(0)
    }

    /// Whether every setting that the checks read could be seen.
    pub(crate) fn settings_are_known(&self) -> bool {
        self.hidden_setting.is_none()
    }

    /// Whether the autoscaler is old enough to read sizes under the prefix `cluster.k8s.io`.
    pub(crate) fn reads_obsolete_sizes(&self) -> bool {
        self.version.is_some_and(|version| version.minor < 25)
    }

    /// The namespace of the Lease and the status ConfigMap, which are in the workload cluster.
    pub(crate) fn lease_namespace(&self) -> &str {
        self.flags.get(Flag::Namespace).unwrap_or("kube-system")
    }

    /// The name of the Lease. `None` if leader election is off.
    pub(crate) fn lease_name(&self) -> Option<&str> {
        if self.flags.boolean(Flag::LeaderElect) == Some(false) {
            return None;
        }
        Some(self.flags.get(Flag::LeaseName).unwrap_or(DEFAULT_LEASE))
    }

    /// The name of the status ConfigMap. `None` if the autoscaler writes none.
    pub(crate) fn status_config_map(&self) -> Option<&str> {
        if self.flags.boolean(Flag::WriteStatus) == Some(false) {
            return None;
        }
        Some(self.flags.get(Flag::StatusName).unwrap_or(DEFAULT_STATUS_CONFIG_MAP))
    }

    /// How long a machine may be without a node before the autoscaler deletes it.
    pub(crate) fn provision_time(&self) -> Duration {
        let given = self.flags.get(Flag::ProvisionTime).and_then(|text| duration::parse(text).ok());
        given.unwrap_or(DEFAULT_PROVISION_TIME)
    }

    /// Each of `--kubeconfig` and `--cloud-config` that is given, with the client that it sets up.
    pub(crate) fn kubeconfigs(&self) -> impl Iterator<Item = (Flag, &Client)> {
        [(Flag::Kubeconfig, &self.workload_client), (Flag::CloudConfig, &self.management_client)]
            .into_iter()
            .filter(|(flag, _)| self.flags.has(*flag))
    }

    /// The path in the container of another key of the Secret that holds a flag's kubeconfig.
    pub(crate) fn path_of_secret_key(&self, flag: Flag, key: &str) -> Option<String> {
        let file = self.flags.get(flag)?;
        MountedPath::trace(&self.workload, self.container(), file)?.path_of_secret_key(key)
    }

    /// The kubectl command that stops the autoscaler.
    pub(crate) fn stop_command(&self) -> Command {
        let kind = &self.workload.kind;
        let resource = kind.name.to_lowercase();
        let command = if [Kind::DEPLOYMENT, Kind::STATEFUL_SET].contains(kind) {
            Command::kubectl(["scale", &resource, self.name(), "--replicas=0"])
        } else {
            Command::kubectl(["delete", &resource, self.name()])
        };
        command.namespace(self.namespace())
    }

    /// The path of the autoscaler's container in its workload.
    pub(crate) fn container_path(&self) -> FieldPath {
        let containers = self.workload.pod_spec_path().key("containers");
        containers.named(self.container_index, &self.container().name)
    }

    /// The path of each use of a flag in the workload. For a flag that is not given, or that stands
    /// in a script, the one path is that of the container.
    pub(crate) fn flag_paths(&self, flag: Flag) -> Vec<FieldPath> {
        let container_path = self.container_path();
        let command_length = self.container().command.len();
        let mut paths = Vec::new();
        for position in self.flags.positions(flag) {
            paths.push(match position.checked_sub(command_length) {
                Some(index) => container_path.key("args").index(index),
                None => container_path.key("command").index(position),
            });
        }
        if paths.is_empty() || self.flags.are_in_script { vec![container_path] } else { paths }
    }
}

impl Client {
    fn from_kubeconfig(workload: &PodOwner, container: &Container, file: &str) -> Self {
        let path = MountedPath::trace(workload, container, file);
        Self::Kubeconfig {
            file: file.into(),
            secret: path.as_ref().and_then(MountedPath::secret),
            defect: path.map_or(Some(PathDefect::NotMounted), |path| path.defect()),
        }
    }

    /// Why the pod spec puts no file at the path of the client's kubeconfig.
    pub(crate) fn path_defect(&self) -> Option<PathDefect> {
        match self {
            Self::InCluster => None,
            Self::Kubeconfig { defect, .. } => *defect,
        }
    }

    /// Whether the path of the client's kubeconfig is certainly no file.
    pub(crate) fn names_no_file(&self) -> bool {
        matches!(self.path_defect(), Some(PathDefect::Directory | PathDefect::NotInVolume))
    }

    /// The Secret that holds the client's kubeconfig.
    pub(crate) fn secret(&self) -> Option<&MountedSecret> {
        match self {
            Self::InCluster => None,
            Self::Kubeconfig { secret, .. } => secret.as_ref(),
        }
    }
}

/// Whether the cloud provider is `clusterapi`, or is hidden in an image of the autoscaler.
fn may_use_cluster_api(container: &Container, flags: &Flags) -> bool {
    match flags.values(Flag::CloudProvider).last() {
        Some(provider) if provider.hidden.is_none() => provider.text == "clusterapi",
        _ => flags.describe_hidden().is_some() && container.image.contains("cluster-autoscaler"),
    }
}

/// The value of an environment variable, if it is set and can be seen.
fn variable(environment: &Environment, name: &str) -> Option<Str> {
    let value = environment.get(name).filter(|value| value.hidden.is_none())?;
    Some(Str::from(&value.text))
}

/// A clause that says where `CAPI_GROUP` or `CAPI_VERSION` comes from, if it cannot be seen.
fn describe_hidden_variable(environment: &Environment) -> Option<String> {
    ["CAPI_GROUP", "CAPI_VERSION"].into_iter().find_map(|name| {
        let source = environment.get(name)?.hidden.as_ref()?;
        Some(format!("{name} comes from {source}"))
    })
}

/// The version in an image's tag, if that can be a release of the autoscaler.
fn version_in_tag(image: &str) -> Option<Version> {
    let without_digest = image.split('@').next()?;
    let (_, tag) = without_digest.rsplit('/').next()?.split_once(':')?;
    let version: Version = tag.split('_').next()?.parse().ok()?;
    (version.major == 1 && version.minor >= FIRST_MINOR_VERSION).then_some(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_the_tag_if_that_can_be_a_release() {
        for (image, version) in [
            ("registry.example:5000/ca:v1.30.7", Some("1.30.7")),
            ("ca:1.33.1-vendor.2@sha256:00", Some("1.33.1")),
            ("ca:v1.29.2_vendor.1", Some("1.29.2")),
            ("registry.example:5000/ca", None),
            ("ca@sha256:1", None),
            ("ca:latest", None),
            ("ca:v4.16", None),
            ("ca:v1.2.3", None),
        ] {
            let found = version_in_tag(image).map(|version| version.to_string());
            assert_eq!(found.as_deref(), version, "{image}");
        }
    }
}
