//! A role's rule: what it matches, and the fewest rules that match a set of permissions.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize};

use super::permission::{Permission, Resource, Target, verb_order};

/// One item of a role's `rules`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PolicyRule {
    #[serde(deserialize_with = "nullable_strings", skip_serializing_if = "Vec::is_empty")]
    pub api_groups: Vec<String>,
    #[serde(deserialize_with = "nullable_strings", skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    #[serde(deserialize_with = "nullable_strings", skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
    #[serde(
        rename = "nonResourceURLs",
        deserialize_with = "nullable_strings",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub paths: Vec<String>,
    #[serde(deserialize_with = "nullable_strings")]
    pub verbs: Vec<String>,
}

/// Reads as the API server does: a null list is empty, and so is a null item, which is how charts
/// often spell the core group.
fn nullable_strings<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let items = Option::<Vec<Option<String>>>::deserialize(deserializer)?;
    Ok(items.into_iter().flatten().map(Option::unwrap_or_default).collect())
}

impl PolicyRule {
    /// Whether the rule matches, leaving aside the namespace, which is the binding's concern.
    pub fn matches(&self, permission: &Permission) -> bool {
        self.has_verb(&permission.verb) && self.has_target(&permission.target)
    }

    pub fn has_verb(&self, verb: &str) -> bool {
        self.verbs.iter().any(|written| written == "*" || written == verb)
    }

    pub fn has_target(&self, target: &Target) -> bool {
        match target {
            Target::Resource(resource) => {
                self.has_group(&resource.group)
                    && self.has_resource(resource)
                    && self.has_name(resource)
            }
            Target::Path(path) => self.paths.iter().any(|written| {
                written == path
                    || (written.ends_with('*') && path.starts_with(written.trim_end_matches('*')))
            }),
        }
    }

    pub fn has_group(&self, group: &str) -> bool {
        self.api_groups.iter().any(|written| written == "*" || written == group)
    }

    /// Whether the rule covers the resource. `*` and `*/scale` are wildcards; `pods/*` is not.
    pub fn has_resource(&self, resource: &Resource) -> bool {
        let subresource = resource.split().1;
        self.resources.iter().any(|written| {
            written == "*"
                || *written == resource.resource
                || (subresource.is_some() && written.strip_prefix("*/") == subresource)
        })
    }

    pub fn has_name(&self, resource: &Resource) -> bool {
        let name = resource.name.as_deref().unwrap_or_default();
        self.resource_names.is_empty() || self.resource_names.iter().any(|written| written == name)
    }

    /// Every combination that the rule spells out, at the cluster scope. Wildcards stay literal.
    pub fn permissions(&self) -> Vec<Permission> {
        let names: Vec<Option<&str>> = match self.resource_names.as_slice() {
            [] => vec![None],
            names => names.iter().map(|name| Some(name.as_str())).collect(),
        };
        let mut all = Vec::new();
        for verb in &self.verbs {
            all.extend(self.paths.iter().map(|path| Permission::on_path(verb, path)));
            for group in &self.api_groups {
                for resource in &self.resources {
                    all.extend(
                        names
                            .iter()
                            .map(|name| Permission::new(verb, group, resource).with_name(*name)),
                    );
                }
            }
        }
        all
    }

    /// Rules that match these permissions and no others, leaving aside their namespaces.
    pub fn merge<'a>(permissions: impl IntoIterator<Item = &'a Permission>) -> Vec<Self> {
        let mut verbs_on: BTreeMap<Target, BTreeSet<(usize, &str)>> = BTreeMap::new();
        for permission in permissions {
            let target = permission.clone().with_namespace(None).target;
            verbs_on.entry(target).or_default().insert(verb_order(&permission.verb));
        }
        Self::merge_targets(verbs_on)
    }

    /// `verbs_on` has the verbs of each target, each with its place from [`verb_order`].
    fn merge_targets(verbs_on: BTreeMap<Target, BTreeSet<(usize, &str)>>) -> Vec<Self> {
        // First the names that share verbs on one resource, then the resources that share both.
        let mut names_of: BTreeMap<_, Vec<String>> = BTreeMap::new();
        let mut paths_of: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for (target, verbs) in &verbs_on {
            match target {
                Target::Path(path) => paths_of.entry(verbs).or_default().push(path.clone()),
                Target::Resource(resource) => {
                    let key = (&resource.group, &resource.resource, resource.name.is_some(), verbs);
                    names_of.entry(key).or_default().extend(resource.name.clone());
                }
            }
        }
        let mut resources_of: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for ((group, resource, _, verbs), names) in names_of {
            resources_of.entry((group, names, verbs)).or_default().push(resource.clone());
        }

        let verb_list = |verbs: &BTreeSet<(usize, &str)>| {
            verbs.iter().map(|(_, verb)| (*verb).to_owned()).collect()
        };
        let mut rules: Vec<Self> = resources_of
            .into_iter()
            .map(|((group, resource_names, verbs), resources)| Self {
                api_groups: vec![group.clone()],
                resources,
                resource_names,
                paths: Vec::new(),
                verbs: verb_list(verbs),
            })
            .collect();
        rules.sort();
        rules.extend(paths_of.into_iter().map(|(verbs, paths)| Self {
            paths,
            verbs: verb_list(verbs),
            ..Self::default()
        }));
        rules
    }
}
