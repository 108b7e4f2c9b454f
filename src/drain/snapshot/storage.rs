//! Claims, volumes and their attachments.

use serde::de::IgnoredAny;

use super::{CsiVolume, NodeAffinity, StorageClass};
use crate::k8s::{Meta, Str};

objects! {
    /// A PersistentVolumeClaim.
    pub struct Pvc {
        pub metadata: Meta,
        pub spec: ClaimSpec,
    }

    /// The volume that a claim is bound to, and how the claim may be mounted.
    pub struct ClaimSpec {
        pub volume_name: Str,
        pub access_modes: Vec<Str>,
    }

    /// A PersistentVolume.
    pub struct Volume {
        pub metadata: Meta,
        pub spec: VolumeSpec,
        pub status: VolumeStatus,
    }

    /// Whether a PersistentVolume is available, bound or released.
    pub struct VolumeStatus {
        pub phase: Str,
    }

    /// Where a PersistentVolume's data is, and which nodes reach the data.
    pub struct VolumeSpec {
        pub node_affinity: NodeAffinity,
        pub storage_class_name: Str,
        #[serde(alias = "hostPath")]
        pub local: Option<IgnoredAny>,
        pub csi: Option<CsiVolume>,
        aws_elastic_block_store: Option<Box<InTreeDisk>>,
        gce_persistent_disk: Option<Box<InTreeDisk>>,
        azure_disk: Option<Box<InTreeDisk>>,
        cinder: Option<Box<InTreeDisk>>,
        vsphere_volume: Option<Box<InTreeDisk>>,
        portworx_volume: Option<Box<InTreeDisk>>,
    }

    struct InTreeDisk {
        #[serde(alias = "volumeID", alias = "pdName", alias = "diskURI", alias = "volumePath")]
        id: Str,
    }

    /// A CSINode: the CSI drivers of the node with the same name.
    pub struct CsiNode {
        pub metadata: Meta,
        pub spec: CsiNodeSpec,
    }

    /// The drivers that have registered on a node.
    pub struct CsiNodeSpec {
        pub drivers: Vec<CsiDriver>,
    }

    /// One CSI driver on one node.
    pub struct CsiDriver {
        pub name: Str,
        allocatable: AttachLimit,
    }

    struct AttachLimit {
        count: Option<usize>,
    }

    /// A VolumeAttachment.
    pub(crate) struct Attachment {
        pub metadata: Meta,
        pub spec: AttachmentSpec,
    }

    /// A volume, and the node that the volume is attached to.
    pub(crate) struct AttachmentSpec {
        pub node_name: Str,
        pub source: AttachmentSource,
    }

    /// The PersistentVolume of a VolumeAttachment.
    pub(crate) struct AttachmentSource {
        pub persistent_volume_name: Str,
    }
}

type InTreeSource = fn(&VolumeSpec) -> &Option<Box<InTreeDisk>>;

/// The in-tree plugins whose volumes a CSI driver now serves. Each row has the plugin's
/// provisioner, the driver, and the plugin's field in a PersistentVolume.
const MIGRATED: [(&str, &str, InTreeSource); 6] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com", |spec| &spec.aws_elastic_block_store),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", |spec| &spec.gce_persistent_disk),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com", |spec| &spec.azure_disk),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org", |spec| &spec.cinder),
    ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com", |spec| &spec.vsphere_volume),
    ("kubernetes.io/portworx-volume", "pxd.portworx.com", |spec| &spec.portworx_volume),
];

impl Pvc {
    /// Whether pods on two nodes can use the claim at once.
    pub fn is_shared(&self) -> bool {
        self.spec.access_modes.iter().any(|mode| mode == "ReadWriteMany" || mode == "ReadOnlyMany")
    }
}

impl Volume {
    /// The CSI driver that serves the volume, and the volume's handle.
    pub fn csi_source(&self) -> Option<(&str, &str)> {
        if let Some(csi) = &self.spec.csi {
            return Some((&csi.driver, &csi.volume_handle));
        }
        for (_, driver, field) in MIGRATED {
            if let Some(disk) = field(&self.spec) {
                return Some((driver, &disk.id));
            }
        }
        None
    }
}

impl StorageClass {
    /// The CSI driver of the class's volumes, or else the name of its provisioner.
    pub fn driver(&self) -> &str {
        let migrated = MIGRATED.iter().find(|(provisioner, ..)| self.provisioner == *provisioner);
        migrated.map_or(&self.provisioner, |(_, driver, _)| driver)
    }
}

impl CsiNode {
    pub fn driver(&self, name: &str) -> Option<&CsiDriver> {
        self.spec.drivers.iter().find(|driver| driver.name == name)
    }
}

impl CsiDriver {
    /// The most volumes that the driver attaches to the node.
    pub fn limit(&self) -> Option<usize> {
        self.allocatable.count
    }
}
