//! The ConfigMaps and Secrets that a pod requires.

use std::collections::BTreeSet;

use super::{PodSpec, PodVolume, Projection, Reference, VariableSource, Variables};
use crate::k8s::Str;

impl PodSpec {
    /// The ConfigMaps without which a container cannot start.
    pub fn required_config_maps(&self) -> BTreeSet<&Str> {
        self.config_map_references().map(|reference| &reference.name).collect()
    }

    /// The keys without which a container cannot start, each after the name of its ConfigMap.
    pub fn required_config_map_keys(&self) -> BTreeSet<(&Str, &Str)> {
        let mut required = BTreeSet::new();
        for reference in self.config_map_references() {
            let keys = reference.items.iter().map(|item| &item.key).chain([&reference.key]);
            required.extend(keys.filter(|key| !key.is_empty()).map(|key| (&reference.name, key)));
        }
        required
    }

    /// The Secrets without which a container cannot start.
    pub fn required_secrets(&self) -> BTreeSet<&Str> {
        let references =
            self.required(|v| &v.secret, |p| &p.secret, |e| &e.secret_key_ref, |e| &e.secret_ref);
        references.map(|reference| &reference.name).collect()
    }

    fn config_map_references(&self) -> impl Iterator<Item = &Reference> {
        self.required(
            |v| &v.config_map,
            |p| &p.config_map,
            |e| &e.config_map_key_ref,
            |e| &e.config_map_ref,
        )
    }

    fn required(
        &self,
        volume: fn(&PodVolume) -> &Option<Reference>,
        projection: fn(&Projection) -> &Option<Reference>,
        variable: fn(&VariableSource) -> &Option<Reference>,
        variables: fn(&Variables) -> &Option<Reference>,
    ) -> impl Iterator<Item = &Reference> {
        let projections =
            self.volumes.iter().flat_map(|volume| &volume.projected).flat_map(|all| &all.sources);
        let env = self
            .all_containers()
            .flat_map(|container| &container.env)
            .flat_map(|env| env.value_from.as_deref());
        (self.volumes.iter().map(volume))
            .chain(projections.map(projection))
            .chain(env.map(variable))
            .chain(self.all_containers().flat_map(|container| &container.env_from).map(variables))
            .flatten()
            .filter(|reference| !reference.optional && !reference.name.is_empty())
    }
}
