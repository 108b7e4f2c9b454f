//! One item of a profile file's `needs`, and what makes it invalid.

use std::fmt;
use std::sync::Arc;

use serde::de::{self, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer};

use super::needs::{Entry, Purpose, Scope};
use super::setting::one_or_more;
use super::settings::{Conditions, references};
use super::version::Version;
use crate::authz::permission::Permission;
use crate::authz::rule::PolicyRule;

/// One item of `needs`, as the file spells it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Item {
    #[serde(default)]
    step: String,
    api_groups: Option<Vec<String>>,
    #[serde(default)]
    resources: Vec<String>,
    #[serde(default)]
    resource_names: Vec<String>,
    #[serde(default, rename = "nonResourceURLs")]
    paths: Vec<String>,
    verbs: Vec<String>,
    scope: Option<ScopeName>,
    namespace: Option<String>,
    consequence: String,
    #[serde(default)]
    optional: bool,
    #[serde(default)]
    separate: bool,
    since: Option<Version>,
    before: Option<Version>,
    #[serde(default, deserialize_with = "one_or_more")]
    when: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    unless: Vec<String>,
    listed_in: Option<String>,
    depends_on: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum ScopeName {
    Cluster,
    Target,
    Own,
    Watched,
}

impl Item {
    fn into_entry(self) -> Result<Entry, String> {
        let on_resources = !self.resources.is_empty()
            || self.api_groups.is_some()
            || !self.resource_names.is_empty();
        if on_resources != self.paths.is_empty() {
            return Err("give either `resources` or `nonResourceURLs`".into());
        }
        let default_groups = if on_resources { vec![String::new()] } else { Vec::new() };
        let rule = PolicyRule {
            api_groups: self.api_groups.unwrap_or(default_groups),
            resources: self.resources,
            resource_names: self.resource_names,
            paths: self.paths,
            verbs: self.verbs,
        };
        check_rule(&rule)?;
        let (scope, namespace) = resolve_scope(self.scope, self.namespace, on_resources)?;
        let Self {
            step,
            optional,
            separate,
            since,
            before,
            when,
            unless,
            listed_in,
            depends_on,
            ..
        } = self;
        if since.zip(before).is_some_and(|(since, before)| since >= before) {
            return Err("`since` is not below `before`, so no version has this need".into());
        }
        if separate && step.is_empty() {
            return Err("a `separate` need is picked by its `step`, and this one has none".into());
        }
        let consequence = self.consequence.trim().to_owned();
        let purpose =
            Arc::new(Purpose { step, consequence, optional, separate, ..Purpose::default() });
        let conditions = Conditions { when, unless };
        Ok(Entry {
            rule,
            scope,
            purpose,
            since,
            before,
            conditions,
            namespace,
            listed_in,
            depends_on,
        })
    }
}

/// A need's scope, and the namespace with a `$(SETTING)` that may take the scope's place.
fn resolve_scope(
    scope: Option<ScopeName>,
    namespace: Option<String>,
    on_resources: bool,
) -> Result<(Scope, Option<String>), String> {
    Ok(match (scope, namespace) {
        (None | Some(ScopeName::Cluster), None) if !on_resources => (Scope::Cluster, None),
        _ if !on_resources => {
            return Err("nonResourceURLs have no namespace, so their scope is `cluster`".into());
        }
        (Some(_), Some(namespace)) if references(&namespace).next().is_none() => {
            return Err("give `scope` or `namespace`, not both".into());
        }
        (None, None) => {
            return Err("give `scope` (cluster, target, own or watched) or `namespace`".into());
        }
        (None, Some(namespace)) if namespace.is_empty() => {
            return Err("`namespace` is empty".into());
        }
        (None, Some(namespace)) => (Scope::Namespace(namespace), None),
        (Some(ScopeName::Cluster), namespace) => (Scope::Cluster, namespace),
        (Some(ScopeName::Target), namespace) => (Scope::Target, namespace),
        (Some(ScopeName::Own), namespace) => (Scope::Own, namespace),
        (Some(ScopeName::Watched), namespace) => (Scope::Watched, namespace),
    })
}

/// Refuses what the API server would accept in a role and never match.
pub(super) fn check_rule(rule: &PolicyRule) -> Result<(), String> {
    let PolicyRule { api_groups, resources, resource_names, paths, verbs } = rule;
    if verbs.is_empty() || (paths.is_empty() && (resources.is_empty() || api_groups.is_empty())) {
        return Err("`verbs`, `resources` and `apiGroups` cannot be empty lists".into());
    }
    let misspelt = |word: &&String| {
        word.chars().any(|letter| letter.is_uppercase() || letter.is_whitespace() || letter == ',')
    };
    let blank = verbs.iter().chain(resources).find(|word| word.is_empty());
    if let Some(word) = verbs.iter().chain(resources).chain(api_groups).find(misspelt).or(blank) {
        return Err(format!(
            "{word:?} matches no request: write one lower-case word for each item"
        ));
    }
    if let Some(group) = api_groups
        .iter()
        .find(|group| ["core", "v1"].contains(&group.as_str()) || group.contains('/'))
    {
        return Err(format!(
            "{group:?} is not an API group: leave out the version, and write the core group as \"\""
        ));
    }
    if let Some(resource) = resources.iter().find(|resource| resource.ends_with("/*")) {
        return Err(format!("{resource:?} matches no request: name each subresource"));
    }
    if let Some(path) = paths.iter().find(|path| !path.starts_with('/') && *path != "*") {
        return Err(format!("the path {path:?} does not start with /"));
    }
    if !resource_names.is_empty() && rule.permissions().iter().any(Permission::creates_object) {
        return Err("`resourceNames` never permits `create`: give `create` a need of its own, without names".into());
    }
    Ok(())
}

/// Validates inside the visitor, because only an error raised there gets the item's own line.
impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Checked;
        impl<'de> de::Visitor<'de> for Checked {
            type Value = Entry;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a need, with the keys resources, verbs, scope and consequence")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Entry, A::Error> {
                Item::deserialize(MapAccessDeserializer::new(map))?
                    .into_entry()
                    .map_err(de::Error::custom)
            }
        }
        deserializer.deserialize_map(Checked)
    }
}
