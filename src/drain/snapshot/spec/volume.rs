//! The volumes and devices that a pod's spec asks for.

use super::{PodSpec, Reference};
use crate::k8s::Str;

parts! {
    /// An entry of a pod's `volumes`. At most one of its sources is set.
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

    /// A volume that a CSI driver serves.
    pub struct CsiVolume {
        pub driver: Str,
        pub volume_handle: Str,
    }

    /// A volume whose data is deleted with the pod.
    pub struct EmptyDir {
        pub medium: Str,
    }

    /// A path on the node that a pod mounts.
    pub struct HostPath {
        pub path: Str,
        pub r#type: Str,
    }

    /// A volume that combines several sources.
    pub struct Projected {
        pub sources: Vec<Projection>,
    }

    /// One source of a projected volume.
    pub struct Projection {
        pub config_map: Option<Reference>,
        pub secret: Option<Reference>,
    }
}

impl Ephemeral {
    /// The class of the volume's claim. `None` asks for the default class, and an empty name for no
    /// class.
    pub fn storage_class_name(&self) -> Option<&str> {
        self.volume_claim_template.spec.storage_class_name.as_deref()
    }
}

impl PodSpec {
    /// The names of the PersistentVolumeClaims that the pod mounts.
    pub fn claims(&self) -> impl Iterator<Item = &Str> {
        self.volumes
            .iter()
            .filter_map(|volume| Some(&volume.persistent_volume_claim.as_ref()?.name))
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

    /// Names a disk or a device, other than a PersistentVolumeClaim, that all of a workload's pods
    /// share, as in "its volume data".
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
}
