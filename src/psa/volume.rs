//! Reads the type of a pod's volume, which is all that admission judges of most volumes.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::k8s::Str;

/// A volume of a pod.
#[derive(Clone, Debug)]
pub struct Volume {
    pub name: Str,
    /// The key of the volume's source, such as `hostPath`.
    pub source: Str,
    /// The driver of a `flexVolume`.
    pub driver: Option<Str>,
    /// Whether the volume projects nothing but what the service account's token volume does.
    pub is_token: bool,
    /// A key that is no type of volume. The server refuses it or drops it, so no policy sees it.
    pub unknown_key: Option<Str>,
}

/// The types of volume in Kubernetes 1.34.
const SOURCES: &str = "awsElasticBlockStore azureDisk azureFile cephfs cinder configMap csi \
    downwardAPI emptyDir ephemeral fc flexVolume flocker gcePersistentDisk gitRepo glusterfs \
    hostPath image iscsi nfs persistentVolumeClaim photonPersistentDisk portworxVolume projected \
    quobyte rbd scaleIO secret storageos vsphereVolume";

/// The volume that a StatefulSet makes of a claim template.
pub(crate) static CLAIM_VOLUME: Volume = Volume::unnamed("persistentVolumeClaim");
/// The volume that the API adds for the service account's token.
pub(crate) static TOKEN_VOLUME: Volume = Volume {
    name: Str::new_static(""),
    source: Str::new_static("projected"),
    driver: None,
    is_token: true,
    unknown_key: None,
};

/// A `flexVolume` of a pod, or an entry of an SCC's `allowedFlexVolumes`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct FlexVolume {
    pub driver: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Projected {
    sources: Vec<Projection>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Projection {
    service_account_token: Option<Token>,
    config_map: Option<Files>,
    #[serde(rename = "downwardAPI")]
    downward_api: Option<Files>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Token {
    path: Str,
    audience: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Files {
    name: Str,
    items: Vec<File>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct File {
    key: Str,
    path: Str,
    field_ref: FieldRef,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FieldRef {
    field_path: Str,
}

impl Volume {
    const fn unnamed(source: &'static str) -> Self {
        Self {
            name: Str::new_static(""),
            source: Str::new_static(source),
            driver: None,
            is_token: false,
            unknown_key: None,
        }
    }

    /// The volume's type as SCCs spell it.
    pub fn scc_type(&self) -> &str {
        match self.source.as_str() {
            "cephfs" => "cephFS",
            "vsphereVolume" => "vsphere",
            "storageos" => "storageOS",
            same => same,
        }
    }
}

impl Projection {
    /// Whether this is one of the sources that the API puts in the service account's token volume.
    fn belongs_to_token_volume(&self) -> bool {
        if let Some(token) = &self.service_account_token {
            token.path == "token" && token.audience.is_empty()
        } else if let Some(map) = &self.config_map {
            let file = match map.name.as_str() {
                "kube-root-ca.crt" => "ca.crt",
                "openshift-service-ca.crt" => "service-ca.crt",
                _ => return false,
            };
            matches!(&map.items[..], [item] if item.key == file && item.path == file)
        } else {
            let is_namespace = |item: &File| {
                item.path == "namespace" && item.field_ref.field_path == "metadata.namespace"
            };
            self.downward_api.as_ref().is_some_and(|api| api.items.iter().all(is_namespace))
        }
    }
}

impl<'de> Deserialize<'de> for Volume {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(VolumeVisitor)
    }
}

/// Finds a volume's type among its keys, and decodes only the sources whose contents are judged.
struct VolumeVisitor;

impl<'de> Visitor<'de> for VolumeVisitor {
    type Value = Volume;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a volume")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Volume, A::Error> {
        // The API makes an `emptyDir` of a volume without a source.
        let mut volume = Volume::unnamed("emptyDir");
        while let Some(key) = fields.next_key::<Str>()? {
            match key.as_str() {
                "name" => {
                    volume.name = fields.next_value()?;
                    continue;
                }
                "flexVolume" => volume.driver = Some(fields.next_value::<FlexVolume>()?.driver),
                "projected" => {
                    let Projected { sources } = fields.next_value()?;
                    volume.is_token = sources.iter().all(Projection::belongs_to_token_volume);
                }
                _ if fields.next_value::<Option<IgnoredAny>>()?.is_none() => continue,
                _ if SOURCES.split_ascii_whitespace().any(|source| key == source) => {}
                _ => {
                    volume.unknown_key = Some(key);
                    continue;
                }
            }
            volume.source = key;
        }
        Ok(volume)
    }
}
