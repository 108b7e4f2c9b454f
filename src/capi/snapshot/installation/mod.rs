//! An autoscaler, as its workload describes it.

pub mod flags;
pub mod mounts;
pub mod pod;
pub mod volume;

use std::time::Duration;

use crate::capi::snapshot::installation::flags::Flags;
pub use crate::capi::snapshot::installation::flags::{Flag, Replacement};
pub use crate::capi::snapshot::installation::mounts::PathDefect;
use crate::capi::snapshot::installation::mounts::{MountedPath, MountedSecret};
use crate::capi::snapshot::installation::pod::PodOwner;

use crate::authz::{Subject, Version};
use crate::capi::snapshot::discovery::{Discovery, Spec, SpecError};
use crate::capi::snapshot::inventory::DEFAULT_API_GROUP;
use crate::k8s::{ConfigMaps, Container, Environment, FieldPath, Kind, ObjectRef, Str, duration};
use crate::report::Command;

pub const DEFAULT_LEASE: &str = "cluster-autoscaler";
pub const DEFAULT_STATUS: &str = "cluster-autoscaler-status";
const DEFAULT_PROVISION_TIME: Duration = Duration::from_secs(15 * 60);
/// A tag below the first release with the provider is someone's own numbering.
const FIRST_MINOR: u32 = 18;

#[derive(Debug)]
pub struct Autoscaler {
    pub workload: PodOwner,
    pub container_index: usize,
    pub flags: Flags,
    /// From the image's tag.
    pub version: Option<Version>,
    pub api_group: Str,
    pub api_version: Option<Str>,
    /// The client that watches nodes and pods.
    pub workload_client: Client,
    /// The client that reads and resizes node groups.
    pub management_client: Client,
    /// With what can be recovered of the malformed specs.
    pub discovery: Discovery,
    pub malformed: Vec<(String, SpecError)>,
    /// What of its settings cannot be seen.
    pub hidden: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Client {
    /// The service account, in the cluster where the pod runs.
    Pod,
    Kubeconfig {
        file: String,
        secret: Option<MountedSecret>,
        defect: Option<PathDefect>,
    },
}

impl Autoscaler {
    /// `None` for any other workload, and for the autoscaler of another cloud provider.
    pub fn recognise(workload: PodOwner, maps: &ConfigMaps) -> Option<Self> {
        let containers = workload.pod.containers.iter().enumerate();
        let (container_index, container, environment, flags) = containers
            .filter(|(_, container)| pod::may_be_autoscaler(container))
            .map(|(index, container)| {
                let environment = Environment::of(workload.pod_fields(), container, maps);
                let flags = Flags::of(container, &environment);
                (index, container, environment, flags)
            })
            .find(|(_, container, _, flags)| match flags.all(Flag::CloudProvider).last() {
                Some(provider) if provider.hidden.is_none() => provider.text == "clusterapi",
                _ => flags.hidden().is_some() && container.image.contains("cluster-autoscaler"),
            })?;

        let client = |flag| {
            let file = flags.get(flag)?;
            let path = MountedPath::of(&workload, container, file);
            Some(Client::Kubeconfig {
                file: file.into(),
                secret: path.as_ref().and_then(MountedPath::secret),
                defect: path.map_or(Some(PathDefect::NotMounted), |path| path.defect()),
            })
        };
        let workload_client = client(Flag::Kubeconfig).unwrap_or(Client::Pod);
        let management_client = match (client(Flag::CloudConfig), flags.switch(Flag::Authoritative))
        {
            (Some(client), _) => client,
            (None, Some(true)) => Client::Pod,
            (None, _) => workload_client.clone(),
        };

        let (mut discovery, mut malformed) = (Discovery::default(), Vec::new());
        for value in flags.all(Flag::Discovery) {
            discovery.0.push(Spec::parse(&value.text).unwrap_or_else(|error| {
                malformed.push((value.text.clone(), error));
                Spec::parse_lossy(&value.text)
            }));
        }

        let hidden_variable = ["CAPI_GROUP", "CAPI_VERSION"].into_iter().find_map(|name| {
            Some(format!("{name} comes from {}", environment.get(name)?.hidden.as_ref()?))
        });
        let variable = |name| {
            let value = environment.get(name).filter(|value| value.hidden.is_none())?;
            Some(Str::from(&value.text))
        };
        Some(Self {
            version: version_of(&container.image),
            api_group: variable("CAPI_GROUP").unwrap_or(DEFAULT_API_GROUP.into()),
            api_version: variable("CAPI_VERSION"),
            hidden: flags.hidden().or(hidden_variable),
            workload_client,
            management_client,
            discovery,
            malformed,
            container_index,
            flags,
            workload,
        })
    }

    pub fn container(&self) -> &Container {
        &self.workload.pod.containers[self.container_index]
    }

    pub fn namespace(&self) -> &Str {
        &self.workload.meta.namespace
    }

    pub fn name(&self) -> &Str {
        &self.workload.meta.name
    }

    pub fn object(&self) -> ObjectRef {
        ObjectRef::of(&self.workload.kind, self.namespace(), self.name())
    }

    pub fn subject(&self) -> Subject {
        Subject::service_account(self.namespace(), self.workload.service_account())
    }

    pub fn is_stopped(&self) -> bool {
        self.workload.replicas == Some(0)
    }

    /// The namespace of its Lease and status ConfigMap, in the workload cluster.
    pub fn own_namespace(&self) -> &str {
        self.flags.get(Flag::Namespace).unwrap_or("kube-system")
    }

    pub fn lease(&self) -> Option<&str> {
        (self.flags.switch(Flag::LeaderElect) != Some(false))
            .then(|| self.flags.get(Flag::LeaseName).unwrap_or(DEFAULT_LEASE))
    }

    pub fn status_config_map(&self) -> Option<&str> {
        (self.flags.switch(Flag::WriteStatus) != Some(false))
            .then(|| self.flags.get(Flag::StatusName).unwrap_or(DEFAULT_STATUS))
    }

    /// How long a machine may be without a node before it is deleted.
    pub fn provision_time(&self) -> Duration {
        let given = self.flags.get(Flag::ProvisionTime).and_then(|text| duration::parse(text).ok());
        given.unwrap_or(DEFAULT_PROVISION_TIME)
    }

    /// The clients that have a kubeconfig of their own, by flag.
    pub fn kubeconfigs(&self) -> impl Iterator<Item = (Flag, &Client)> {
        [(Flag::Kubeconfig, &self.workload_client), (Flag::CloudConfig, &self.management_client)]
            .into_iter()
            .filter(|(flag, _)| self.flags.get(*flag).is_some())
    }

    /// Where it finds this key of the Secret behind a flag's kubeconfig.
    pub fn path_of_key(&self, flag: Flag, key: &str) -> Option<String> {
        MountedPath::of(&self.workload, self.container(), self.flags.get(flag)?)?.path_of_key(key)
    }

    pub fn stop_command(&self) -> Command {
        let kind = &self.workload.kind;
        let word = kind.name.to_lowercase();
        let command = match [Kind::DEPLOYMENT, Kind::STATEFUL_SET].contains(kind) {
            true => Command::kubectl(["scale", &word, self.name(), "--replicas=0"]),
            false => Command::kubectl(["delete", &word, self.name()]),
        };
        command.namespace(self.namespace())
    }

    pub fn container_path(&self) -> FieldPath {
        let containers = self.workload.pod_spec_path().key("containers");
        containers.named(self.container_index, &self.container().name)
    }

    /// Where each use of the flag is written. One that is not given, or stands in a script, is
    /// placed at the container.
    pub fn flag_paths(&self, flag: Flag) -> Vec<FieldPath> {
        let (container, in_command) = (self.container_path(), self.container().command.len());
        let path = |position: usize| match position.checked_sub(in_command) {
            Some(index) => container.key("args").index(index),
            None => container.key("command").index(position),
        };
        let paths: Vec<_> = self.flags.positions(flag).map(path).collect();
        if paths.is_empty() || self.flags.scripted { vec![container] } else { paths }
    }
}

impl Client {
    pub fn defect(&self) -> Option<PathDefect> {
        match self {
            Self::Pod => None,
            Self::Kubeconfig { defect, .. } => *defect,
        }
    }

    pub fn names_no_file(&self) -> bool {
        self.defect().is_some_and(PathDefect::is_fatal)
    }

    pub fn secret(&self) -> Option<&MountedSecret> {
        match self {
            Self::Pod => None,
            Self::Kubeconfig { secret, .. } => secret.as_ref(),
        }
    }
}

fn version_of(image: &str) -> Option<Version> {
    let (_, tag) = image.split('@').next()?.rsplit('/').next()?.split_once(':')?;
    let version: Version = tag.split('_').next()?.parse().ok()?;
    (version.major == 1 && version.minor >= FIRST_MINOR).then_some(version)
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
            assert_eq!(version_of(image).map(|own| own.to_string()).as_deref(), version, "{image}");
        }
    }
}
