//! The volumes that may hold a kubeconfig.

use serde::Deserialize;

use crate::k8s::{FieldPath, Str};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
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

/// The keys of a Secret or a ConfigMap, as files.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Files {
    #[serde(alias = "secretName")]
    pub name: Str,
    /// None means that each key is a file of its own name.
    items: Vec<Item>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Item {
    key: Str,
    path: String,
}

impl Volume {
    /// Each Secret, with the field that names it. `root` is the path of this volume.
    pub fn secrets(&self, root: &FieldPath) -> Vec<(&Files, FieldPath)> {
        let plain = self.secret.iter().map(|files| (files, root.key("secret").key("secretName")));
        let sources = root.key("projected").key("sources");
        let projected = self.projected.sources.iter().enumerate().filter_map(|(index, source)| {
            Some((source.secret.as_ref()?, sources.index(index).key("secret").key("name")))
        });
        plain.chain(projected).collect()
    }

    /// Its Secrets and ConfigMaps. With none, nothing is known of what it holds.
    pub fn sources(&self) -> Vec<&Files> {
        let projected = self.projected.sources.iter().flat_map(|it| [&it.secret, &it.config_map]);
        [&self.secret, &self.config_map].into_iter().chain(projected).flatten().collect()
    }
}

impl Files {
    pub fn is_whole(&self) -> bool {
        self.items.is_empty()
    }

    /// The key that would be found at this path in the volume.
    pub fn key_at<'a>(&'a self, path: &'a str) -> Option<&'a str> {
        if self.is_whole() {
            return Some(path).filter(|path| !path.is_empty() && !path.contains('/'));
        }
        let item = self.items.iter().find(|item| segments(&item.path) == segments(path))?;
        Some(&item.key)
    }

    pub fn path_of<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        let item = self.items.iter().find(|item| item.key == key);
        item.map(|item| item.path.as_str()).or(self.is_whole().then_some(key))
    }
}

pub fn segments(path: &str) -> Vec<&str> {
    path.split('/').filter(|segment| !["", "."].contains(segment)).collect()
}
