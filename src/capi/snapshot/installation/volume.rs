//! The volumes that may hold a kubeconfig.

use serde::Deserialize;

use crate::k8s::{FieldPath, Str};

/// A pod's volume, with the Secrets and ConfigMaps that fill it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Volume {
    pub name: Str,
    secret: Option<Files>,
    config_map: Option<Files>,
    projected: Projected,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Projected {
    sources: Vec<Projection>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Projection {
    secret: Option<Files>,
    config_map: Option<Files>,
}

/// The files that a volume makes of the keys of one Secret or ConfigMap.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Files {
    /// The name of the Secret or ConfigMap.
    #[serde(alias = "secretName")]
    pub name: Str,
    /// With no items, each key is a file of the same name.
    items: Vec<KeyToPath>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct KeyToPath {
    key: Str,
    path: String,
}

/// One Secret in a volume.
pub(crate) struct SecretSource<'a> {
    pub files: &'a Files,
    /// The field of the workload that holds the Secret's name.
    pub name_field: FieldPath,
}

impl Volume {
    /// The volume's Secrets. `volume_field` is the volume's own field in the workload.
    pub(crate) fn secrets(&self, volume_field: &FieldPath) -> Vec<SecretSource<'_>> {
        let mut secrets = Vec::new();
        if let Some(files) = &self.secret {
            let name_field = volume_field.key("secret").key("secretName");
            secrets.push(SecretSource { files, name_field });
        }
        let sources_field = volume_field.key("projected").key("sources");
        for (index, source) in self.projected.sources.iter().enumerate() {
            if let Some(files) = &source.secret {
                let name_field = sources_field.index(index).key("secret").key("name");
                secrets.push(SecretSource { files, name_field });
            }
        }
        secrets
    }

    /// The volume's Secrets and ConfigMaps. With none, nothing is known of its files.
    pub(crate) fn sources(&self) -> Vec<&Files> {
        let mut sources = vec![&self.secret, &self.config_map];
        for projection in &self.projected.sources {
            sources.extend([&projection.secret, &projection.config_map]);
        }
        sources.into_iter().flatten().collect()
    }
}

impl Files {
    pub(crate) fn mounts_every_key(&self) -> bool {
        self.items.is_empty()
    }

    /// The key that would be found at this path in the volume.
    pub(crate) fn key_at<'a>(&'a self, path: &'a str) -> Option<&'a str> {
        if self.mounts_every_key() {
            let is_file_name = !path.is_empty() && !path.contains('/');
            return is_file_name.then_some(path);
        }
        let item =
            self.items.iter().find(|item| path_segments(&item.path) == path_segments(path))?;
        Some(&item.key)
    }

    /// The path in the volume at which this key would be found.
    pub(crate) fn path_of<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        if self.mounts_every_key() {
            return Some(key);
        }
        let item = self.items.iter().find(|item| item.key == key)?;
        Some(&item.path)
    }
}

/// The names in a file path, so that `a//b/` and `./a/b` compare as equal.
pub(crate) fn path_segments(path: &str) -> Vec<&str> {
    path.split('/').filter(|segment| !["", "."].contains(segment)).collect()
}
