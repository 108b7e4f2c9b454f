//! The ConfigMaps and Secrets that a pod requires.

use std::collections::{BTreeMap, BTreeSet};

use super::{PodSpec, Reference};
use crate::k8s::Str;

/// Keys, by the name of their ConfigMap or Secret.
type KeysByName<'a> = BTreeMap<&'a Str, BTreeSet<&'a Str>>;

#[derive(Clone, Copy)]
enum Referent {
    ConfigMap,
    Secret,
}

impl PodSpec {
    /// The ConfigMaps without which a container cannot start.
    pub fn required_config_maps(&self) -> BTreeSet<&Str> {
        self.required(Referent::ConfigMap).map(|reference| &reference.name).collect()
    }

    /// The keys of ConfigMaps without which a container cannot start.
    pub fn required_config_map_keys(&self) -> KeysByName<'_> {
        self.required_keys(Referent::ConfigMap)
    }

    /// The Secrets without which a container cannot start.
    pub fn required_secrets(&self) -> BTreeSet<&Str> {
        self.required(Referent::Secret).map(|reference| &reference.name).collect()
    }

    /// The keys of Secrets without which a container cannot start.
    pub fn required_secret_keys(&self) -> KeysByName<'_> {
        self.required_keys(Referent::Secret)
    }

    fn required_keys(&self, referent: Referent) -> KeysByName<'_> {
        let mut required = KeysByName::new();
        for reference in self.required(referent) {
            let keys = reference.items.iter().map(|item| &item.key).chain([&reference.key]);
            for key in keys.filter(|key| !key.is_empty()) {
                required.entry(&reference.name).or_default().insert(key);
            }
        }
        required
    }

    /// The references to one kind, from volumes and from the environment, that are not optional.
    fn required(&self, referent: Referent) -> impl Iterator<Item = &Reference> {
        let volumes = self.volumes.iter().map(|volume| (&volume.config_map, &volume.secret));
        let projections = self
            .volumes
            .iter()
            .flat_map(|volume| &volume.projected)
            .flat_map(|projected| &projected.sources)
            .map(|source| (&source.config_map, &source.secret));
        let env = self
            .all_containers()
            .flat_map(|container| &container.env)
            .filter_map(|variable| variable.value_from.as_deref())
            .map(|source| (&source.config_map_key_ref, &source.secret_key_ref));
        let env_from = self
            .all_containers()
            .flat_map(|container| &container.env_from)
            .map(|source| (&source.config_map_ref, &source.secret_ref));
        let sources = volumes.chain(projections).chain(env).chain(env_from);
        sources
            .filter_map(move |(config_map, secret)| match referent {
                Referent::ConfigMap => config_map.as_ref(),
                Referent::Secret => secret.as_ref(),
            })
            .filter(|reference| !reference.optional && !reference.name.is_empty())
    }
}
