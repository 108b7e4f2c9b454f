//! Roles and bindings: as the API spells them, and as the evaluator holds them.

use std::fmt;

use serde::Deserialize;

use super::rule::PolicyRule;
use super::subject::{Subject, service_account_user};
use crate::k8s::{Meta, ObjectRef, Selector, Str, StringMap};

/// A Role, or without a namespace a ClusterRole.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RoleId {
    pub namespace: Option<Str>,
    pub name: Str,
}

/// A Role or ClusterRole with its rules, before aggregation.
#[derive(Clone, Debug)]
pub(crate) struct Role {
    pub id: RoleId,
    pub labels: StringMap,
    pub rules: Vec<PolicyRule>,
    /// Selects the ClusterRoles whose rules replace this role's own.
    pub aggregates: Vec<Selector>,
}

/// A RoleBinding, or without a namespace a ClusterRoleBinding.
#[derive(Clone, Debug)]
pub struct Binding {
    pub namespace: Option<Str>,
    pub name: Str,
    pub role: RoleId,
    pub subjects: Vec<BindingSubject>,
}

/// A binding's subject. A service account is held as its user name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BindingSubject {
    User(String),
    Group(String),
}

/// A Role, ClusterRole, RoleBinding or ClusterRoleBinding, as the API spells it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RbacObject {
    pub kind: Str,
    metadata: Meta,
    rules: Vec<PolicyRule>,
    aggregation_rule: Aggregation,
    role_ref: Reference,
    subjects: Vec<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Aggregation {
    cluster_role_selectors: Vec<Selector>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: Str,
    name: Str,
    namespace: Str,
}

impl RbacObject {
    pub(crate) fn into_role(self, namespaced: bool) -> Role {
        let Meta { namespace, name, labels, .. } = self.metadata;
        let aggregates =
            if namespaced { Vec::new() } else { self.aggregation_rule.cluster_role_selectors };
        Role {
            id: RoleId { namespace: namespaced.then_some(namespace), name },
            labels,
            rules: self.rules,
            aggregates,
        }
    }

    pub(crate) fn into_binding(self, namespaced: bool) -> Binding {
        let namespace = namespaced.then_some(self.metadata.namespace);
        // No role has an empty namespace, so a reference that the API would refuse resolves to
        // none.
        let role_namespace = match self.role_ref.kind.as_str() {
            "ClusterRole" => None,
            "Role" => Some(namespace.clone().unwrap_or_default()),
            _ => Some(Str::default()),
        };
        let bound = |subject: &Reference| match subject.kind.as_str() {
            "User" => Some(BindingSubject::User(subject.name.to_string())),
            "Group" => Some(BindingSubject::Group(subject.name.to_string())),
            "ServiceAccount" => {
                // In a RoleBinding, a service account's namespace defaults to that of the binding.
                let home = if subject.namespace.is_empty() {
                    namespace.as_ref()?
                } else {
                    &subject.namespace
                };
                Some(BindingSubject::User(service_account_user(home, &subject.name)))
            }
            _ => None,
        };
        let mut subjects: Vec<BindingSubject> = self.subjects.iter().filter_map(bound).collect();
        subjects.sort();
        subjects.dedup();
        Binding {
            namespace,
            name: self.metadata.name,
            role: RoleId { namespace: role_namespace, name: self.role_ref.name },
            subjects,
        }
    }
}

impl RoleId {
    pub fn object(&self) -> ObjectRef {
        match &self.namespace {
            Some(namespace) => ObjectRef::new("Role", namespace, &self.name),
            None => ObjectRef::new("ClusterRole", "", &self.name),
        }
    }
}

impl BindingSubject {
    pub fn includes(&self, subject: &Subject) -> bool {
        match self {
            Self::User(user) => *user == subject.user,
            Self::Group(group) => subject.groups.contains(group),
        }
    }

    pub fn object(&self) -> ObjectRef {
        match self {
            Self::User(user) => Subject::user(user).object(),
            Self::Group(group) => ObjectRef::new("Group", "", group),
        }
    }
}

impl Binding {
    /// Whether the binding names the subject itself, and not just one of its groups.
    pub fn names(&self, subject: &Subject) -> bool {
        let is_subject = |bound: &BindingSubject| matches!(bound, BindingSubject::User(user) if *user == subject.user);
        self.subjects.iter().any(is_subject)
    }

    pub fn object(&self) -> ObjectRef {
        match &self.namespace {
            Some(namespace) => ObjectRef::new("RoleBinding", namespace, &self.name),
            None => ObjectRef::new("ClusterRoleBinding", "", &self.name),
        }
    }
}

impl fmt::Display for RoleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object().fmt(f)
    }
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object().fmt(f)
    }
}
