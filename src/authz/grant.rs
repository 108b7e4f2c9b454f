//! The least roles and bindings that give a subject what it lacks.
//!
//! A role's name ends in a digest of its subject and rules. So the same fix always has the same
//! name, and a different one never overwrites it, even where the earlier one cannot be read.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::objects::RoleId;
use super::permission::Permission;
use super::rule::PolicyRule;
use super::subject::{Subject, is_catch_all};
use crate::report::Fix;

const GROUP: &str = "rbac.authorization.k8s.io";
/// With the prefix and the digest, a name stays within the 63 characters of a label value.
const STEM_LENGTH: usize = 44;

/// A Role and RoleBinding for each namespace, and a ClusterRole and binding for the rest.
#[derive(Clone, Debug, Default)]
pub struct Grant {
    objects: BTreeMap<Option<String>, [Value; 2]>,
}

/// Why no grant is offered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GrantError {
    #[error(
        "a grant to system:anonymous would go to anyone who can reach the server; the client needs credentials"
    )]
    Anonymous,
    #[error("{0} is a group that stands for everyone, not a user to grant to")]
    CatchAll(String),
    #[error(
        "it is the kubelet of node {0}, which the Node authorizer confines to what its own pods use, and a role would undo that"
    )]
    Node(String),
    #[error("the user's name is not known, so there is no one to bind a role to")]
    Nameless,
    #[error("granting {0} would take a wildcard")]
    Wildcard(Box<Permission>),
}

impl Grant {
    /// The grant of the `missing` permissions. `stem` says what the grant is for, and becomes part
    /// of each name.
    pub fn new<'a>(
        subject: &Subject,
        missing: impl IntoIterator<Item = &'a Permission>,
        stem: &str,
    ) -> Result<Self, GrantError> {
        Self::of_set(subject, missing.into_iter().collect(), stem)
    }

    fn of_set(
        subject: &Subject,
        missing: BTreeSet<&Permission>,
        stem: &str,
    ) -> Result<Self, GrantError> {
        let grantee = grantee(subject)?;
        if let Some(permission) = missing.iter().find(|permission| permission.has_wildcard()) {
            return Err(GrantError::Wildcard(Box::new((*permission).clone())));
        }
        let mut by_namespace: BTreeMap<Option<&str>, Vec<&Permission>> = BTreeMap::new();
        for permission in &missing {
            if !permission.wider().any(|wider| missing.contains(&wider)) {
                by_namespace.entry(permission.namespace()).or_default().push(permission);
            }
        }
        let objects = by_namespace.into_iter().map(|(namespace, permissions)| {
            let rules = json!(PolicyRule::merge(permissions));
            let name = generated_name(stem, &json!([subject.user, namespace.is_some(), rules]));
            (namespace.map(str::to_owned), role_and_binding(namespace, &name, rules, &grantee))
        });
        Ok(Self { objects: objects.collect() })
    }

    /// Each role, then its binding.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.objects.values().flatten()
    }

    pub fn fixes(&self) -> Vec<Fix> {
        self.objects().cloned().map(Fix::Create).collect()
    }
}

/// The subject as an item of a binding's `subjects`, or why nothing may be bound to it.
fn grantee(subject: &Subject) -> Result<Value, GrantError> {
    if let Some(node) = subject.as_node() {
        return Err(GrantError::Node(node.into()));
    }
    match subject.as_service_account() {
        Some((namespace, name)) => {
            Ok(json!({"kind": "ServiceAccount", "name": name, "namespace": namespace}))
        }
        None if subject.is_anonymous() => Err(GrantError::Anonymous),
        None if subject.user.is_empty() => Err(GrantError::Nameless),
        None if is_catch_all(&subject.user) => Err(GrantError::CatchAll(subject.user.clone())),
        None => Ok(json!({"apiGroup": GROUP, "kind": "User", "name": subject.user})),
    }
}

/// `safeops-`, the words of `stem`, and a digest of `content`.
pub fn generated_name(stem: &str, content: &Value) -> String {
    let digest = Sha256::digest(content.to_string());
    let digest: String = digest.iter().take(5).map(|byte| format!("{byte:02x}")).collect();
    let stem: String = stem
        .strip_prefix("safeops-")
        .unwrap_or(stem)
        .to_lowercase()
        .chars()
        .take(STEM_LENGTH)
        .collect();
    let words = stem
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    ["safeops"].into_iter().chain(words).chain([digest.as_str()]).collect::<Vec<_>>().join("-")
}

/// A binding of the subject to a role that exists, in a namespace or, given none, cluster-wide.
pub fn binding_to(
    role: &RoleId,
    subject: &Subject,
    namespace: Option<&str>,
) -> Result<Value, GrantError> {
    let role = role.object();
    let name = generated_name(&role.name, &json!([subject.user, role, namespace]));
    Ok(binding(namespace, &name, (&role.kind, &role.name), &grantee(subject)?))
}

/// The metadata of an object that this program makes.
pub(super) fn metadata(namespace: Option<&str>, name: &str) -> Value {
    let mut metadata = json!({"name": name});
    if let Some(namespace) = namespace {
        metadata["namespace"] = namespace.into();
    }
    metadata["labels"] = json!({"app.kubernetes.io/managed-by": "kubectl-safeops"});
    metadata
}

fn role_and_binding(
    namespace: Option<&str>,
    name: &str,
    rules: Value,
    grantee: &Value,
) -> [Value; 2] {
    let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
    let metadata = metadata(namespace, name);
    [
        json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": metadata, "rules": rules}),
        binding(namespace, name, (kind, name), grantee),
    ]
}

fn binding(
    namespace: Option<&str>,
    name: &str,
    (role_kind, role_name): (&str, &str),
    grantee: &Value,
) -> Value {
    json!({
        "apiVersion": format!("{GROUP}/v1"),
        "kind": if namespace.is_some() { "RoleBinding" } else { "ClusterRoleBinding" },
        "metadata": metadata(namespace, name),
        "roleRef": {"apiGroup": GROUP, "kind": role_kind, "name": role_name},
        "subjects": [grantee],
    })
}
