//! Which resources exist, and which of them live in namespaces.
//!
//! An access review knows neither: it passes for a resource that does not exist, and for nodes
//! "in" a namespace.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{ApiResource, Client, Discovery, Error, Source};
use crate::concurrent::join_all;
use crate::k8s::resources::built_in_scope;
use crate::k8s::{Kind, ListOptions, Scope};

type Resources = BTreeMap<String, Scope>;

/// The custom resources that a server or the input has, and the scope of each.
#[derive(Debug, Default)]
pub struct ResourceScopes {
    /// Every resource of each group that the server described. An absent group has none.
    discovered: BTreeMap<String, Resources>,
    /// From CustomResourceDefinitions, where the input has any.
    defined: BTreeMap<String, Resources>,
    /// The groups that the server did not describe, and why.
    pub undiscovered: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Definition {
    spec: DefinitionSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DefinitionSpec {
    group: String,
    scope: String,
    names: DefinitionNames,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DefinitionNames {
    plural: String,
}

impl ResourceScopes {
    /// Takes pairs of a group and a resource, and asks only about those that are not built in.
    pub async fn gather<'a>(
        source: &Source,
        resources: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, Error> {
        let mut groups = BTreeSet::new();
        for (group, resource) in resources {
            if group != "*" && built_in_scope(group, resource).is_none() {
                groups.insert(group);
            }
        }
        let mut scopes = Self::default();
        if let Some(server) = &source.server {
            scopes.discover(server, &groups).await;
        }
        let has_definitions = source.files.as_ref().is_some_and(|files| files.holds(&Kind::CRD));
        if has_definitions && !groups.is_empty() {
            let define = |Definition { spec }| {
                let resources = scopes.defined.entry(spec.group).or_default();
                resources.insert(spec.names.plural, Scope::of(spec.scope != "Cluster"));
            };
            source.each(&Kind::CRD, &ListOptions::all(), define).await?.ok();
        }
        Ok(scopes)
    }

    async fn discover(&mut self, server: &Client, groups: &BTreeSet<&str>) {
        let requests = groups.iter().map(|group| Discovery::of(server).group_resources(group));
        for (group, reply) in groups.iter().zip(join_all(requests).await) {
            match reply {
                Ok(resources) => {
                    let scopes = self.discovered.entry(group.to_string()).or_default();
                    for ApiResource { kind, .. } in resources {
                        scopes.insert(kind.plural.into(), kind.scope);
                    }
                }
                Err(error) => {
                    self.undiscovered.insert(group.to_string(), error.to_string());
                }
            }
        }
    }

    pub fn scope(&self, group: &str, resource: &str) -> Option<Scope> {
        let mut known = [&self.defined, &self.discovered].into_iter();
        built_in_scope(group, resource)
            .or_else(|| known.find_map(|groups| groups.get(group)?.get(resource).copied()))
    }

    /// Whether the server is known not to have the resource.
    pub fn lacks(&self, group: &str, resource: &str) -> bool {
        self.discovered.contains_key(group)
            && resource != "*"
            && self.scope(group, resource).is_none()
    }

    /// The resources that the server has in a group.
    pub fn members(&self, group: &str) -> impl Iterator<Item = &str> {
        self.discovered.get(group).into_iter().flat_map(BTreeMap::keys).map(String::as_str)
    }
}
