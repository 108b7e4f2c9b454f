//! The parts of a container that tell what it runs, and how.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Str;

/// The fields of a container that say which program runs, and with which settings.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: Str,
    pub image: String,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub env: Vec<EnvVar>,
    pub env_from: Vec<EnvFromSource>,
    pub volume_mounts: Vec<VolumeMount>,
}

/// An entry of a container's `env`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvVar {
    pub name: String,
    pub value: String,
    pub value_from: Option<EnvVarSource>,
}

/// A variable's `valueFrom`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvVarSource {
    pub field_ref: Option<ObjectFieldSelector>,
    pub config_map_key_ref: Option<KeySelector>,
    pub secret_key_ref: Option<KeySelector>,
}

/// An entry of a container's `envFrom`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvFromSource {
    pub prefix: String,
    pub config_map_ref: Option<KeySelector>,
    pub secret_ref: Option<KeySelector>,
}

/// A field of the pod, as the downward API names it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectFieldSelector {
    pub field_path: String,
}

/// A ConfigMap or a Secret, and the key in it where one is named.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct KeySelector {
    pub name: Str,
    pub key: String,
    pub optional: bool,
}

/// The text data of a ConfigMap.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ConfigMap {
    pub data: BTreeMap<String, String>,
}

/// An entry of a container's `volumeMounts`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeMount {
    pub name: Str,
    pub mount_path: String,
    pub sub_path: String,
    pub sub_path_expr: String,
}

impl Container {
    pub fn words(&self) -> impl Iterator<Item = &String> {
        self.command.iter().chain(&self.args)
    }

    /// The ConfigMaps that its variables come from.
    pub fn config_maps(&self) -> impl Iterator<Item = &Str> {
        let single =
            self.env.iter().filter_map(|env| env.value_from.as_ref()?.config_map_key_ref.as_ref());
        let whole = self.env_from.iter().filter_map(|set| set.config_map_ref.as_ref());
        single.chain(whole).map(|reference| &reference.name)
    }
}
