//! What almost grants a denied permission, which is usually the mistake to correct.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::evaluator::Evaluator;
use super::objects::{Binding, RoleId};
use super::permission::{Permission, Resource, Target, verb_order};
use super::rule::PolicyRule;
use super::subject::Subject;
use crate::k8s::{FieldPath, ObjectRef};

/// A role that almost grants a denied permission, and how it falls short. The likeliest causes come
/// first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NearMiss {
    /// The role misspells a verb or a resource, such as `GET` for `get`.
    Spelling { role: RoleId, written: String, meant: String },
    /// The role gives other verbs on the same resource.
    OtherVerbs { role: RoleId, held: Vec<String>, on: String, lacking: Vec<String> },
    /// The rule is confined to objects of other names.
    OtherNames { role: RoleId, on: String, names: Vec<String> },
    /// The role would do, but a RoleBinding confines it.
    Confined { role: RoleId, binding: ObjectRef },
    /// The rule names the resource under another API group.
    OtherGroup { role: RoleId, resource: String, group: String, wanted: String },
    /// The rule is on the parent or on a subresource, each of which is granted apart.
    Relative { role: RoleId, held: String, wanted: String },
}

impl NearMiss {
    pub fn role(&self) -> &RoleId {
        let (Self::Spelling { role, .. }
        | Self::OtherVerbs { role, .. }
        | Self::OtherNames { role, .. }
        | Self::Confined { role, .. }
        | Self::OtherGroup { role, .. }
        | Self::Relative { role, .. }) = self;
        role
    }

    /// The field to correct.
    pub fn field(&self) -> (ObjectRef, FieldPath) {
        match self {
            Self::Confined { binding, .. } => (binding.clone(), FieldPath::of("kind")),
            _ => (self.role().object(), FieldPath::of("rules")),
        }
    }
}

impl Evaluator {
    /// For each of these denied permissions that has a near miss, the likeliest.
    pub fn near_misses<'a>(
        &self,
        subject: &Subject,
        permissions: impl IntoIterator<Item = &'a Permission>,
    ) -> Vec<NearMiss> {
        // A subject may have a binding in each of thousands of namespaces, so search them once.
        let mut confined: BTreeMap<Permission, Option<NearMiss>> = BTreeMap::new();
        let likeliest = |permission: &Permission| {
            let roles =
                self.bindings_in(subject, permission.namespace()).map(|binding| &binding.role);
            let misses = roles.flat_map(|role| {
                near_misses_in_role(role, self.rules(role).unwrap_or_default(), permission)
            });
            let elsewhere = confined
                .entry(permission.clone().with_namespace(None))
                .or_insert_with(|| self.confining_binding(subject, permission));
            misses.chain(elsewhere.clone()).min()
        };
        permissions.into_iter().filter_map(likeliest).collect()
    }

    /// A RoleBinding in another namespace whose role has the permission.
    fn confining_binding(&self, subject: &Subject, permission: &Permission) -> Option<NearMiss> {
        let would_do =
            |binding: &&Binding| binding.namespace.is_some() && self.grants(binding, permission);
        let binding = self.bindings_of(subject).find(would_do)?;
        Some(NearMiss::Confined { role: binding.role.clone(), binding: binding.object() })
    }
}

fn near_misses_in_role(
    role: &RoleId,
    rules: &[PolicyRule],
    permission: &Permission,
) -> Vec<NearMiss> {
    let mut misses = Vec::new();
    let on_target = rules.iter().filter(|rule| rule.has_target(&permission.target));
    let held: BTreeSet<_> =
        on_target.flat_map(|rule| &rule.verbs).map(|verb| verb_order(verb)).collect();
    let held: Vec<String> = held.into_iter().map(|(_, verb)| verb.to_owned()).collect();
    let role_id = role.clone();
    let verb = permission.verb.clone();
    if let Some(written) = held.iter().find(|held| held.eq_ignore_ascii_case(&verb)) {
        misses.push(NearMiss::Spelling { role: role_id, written: written.clone(), meant: verb });
    } else if !held.is_empty() {
        misses.push(NearMiss::OtherVerbs {
            role: role_id,
            held,
            on: permission.target.label(),
            lacking: vec![verb],
        });
    }
    if let Target::Resource(resource) = &permission.target {
        let with_verb = rules.iter().filter(|rule| rule.has_verb(&permission.verb));
        misses.extend(with_verb.filter_map(|rule| near_miss_in_rule(role.clone(), rule, resource)));
    }
    misses
}

/// How a rule that has the right verb misses the `wanted` resource.
fn near_miss_in_rule(role: RoleId, rule: &PolicyRule, wanted: &Resource) -> Option<NearMiss> {
    let parent = wanted.split().0;
    match (rule.has_group(&wanted.group), rule.has_resource(wanted)) {
        (true, true) => Some(NearMiss::OtherNames {
            role,
            on: wanted.qualified(),
            names: rule.resource_names.clone(),
        }),
        (false, true) if rule.resources.contains(&wanted.resource) => Some(NearMiss::OtherGroup {
            role,
            resource: wanted.resource.clone(),
            group: rule.api_groups.first()?.clone(),
            wanted: wanted.group.clone(),
        }),
        (true, false) => {
            let is_misspelt = |written: &&String| {
                let written = written.to_lowercase();
                ["", "s", "es"]
                    .iter()
                    .any(|ending| wanted.resource.strip_suffix(ending) == Some(&written))
                    || written == wanted.qualified()
            };
            if let Some(written) = rule.resources.iter().find(is_misspelt) {
                return Some(NearMiss::Spelling {
                    role,
                    written: written.clone(),
                    meant: wanted.resource.clone(),
                });
            }
            let is_relative = |written: &&String| {
                *written == parent
                    || written.split_once('/').is_some_and(|(written_parent, subresource)| {
                        written_parent == parent
                            && (subresource == "*" || parent == wanted.resource)
                    })
            };
            let held = rule.resources.iter().find(is_relative)?.clone();
            Some(NearMiss::Relative { role, held, wanted: wanted.resource.clone() })
        }
        _ => None,
    }
}

impl fmt::Display for NearMiss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Spelling { role, written, meant } => {
                write!(f, "{role} says {written:?}, which grants nothing; it must be {meant:?}")
            }
            Self::OtherVerbs { role, held, on, lacking } => {
                write!(
                    f,
                    "{role} gives {} on {on}, but not {}",
                    held.join(", "),
                    lacking.join(", ")
                )
            }
            Self::OtherNames { role, on, names } => {
                write!(f, "{role} gives it only on the {on} named {}", crate::words::list(names))
            }
            Self::Confined { role, binding } => {
                write!(f, "{role} gives it, but {binding} holds only in its own namespace")
            }
            Self::OtherGroup { role, resource, group, wanted } => {
                write!(f, "{role} gives it on {resource} in API group {group:?}, not {wanted:?}")
            }
            Self::Relative { role, held, wanted } => {
                write!(f, "{role} gives it on {held}, which does not cover {wanted}")
            }
        }
    }
}
