//! Whose permissions are in question.

use std::collections::BTreeSet;
use std::fmt;

use super::permission::Permission;
use crate::k8s::ObjectRef;

pub(crate) const ANONYMOUS: &str = "system:anonymous";
pub(crate) const AUTHENTICATED: &str = "system:authenticated";
const UNAUTHENTICATED: &str = "system:unauthenticated";
pub(crate) const SERVICE_ACCOUNTS: &str = "system:serviceaccounts";
const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";

/// A user with every group that the API server would attach to its requests.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    pub user: String,
    pub groups: BTreeSet<String>,
}

impl Subject {
    /// A user in the groups that follow from its name. Others cannot be discovered: see
    /// [`Subject::with_groups`].
    pub fn user(name: &str) -> Self {
        let mut groups = BTreeSet::new();
        groups.insert(if name == ANONYMOUS { UNAUTHENTICATED } else { AUTHENTICATED }.to_owned());
        if let Some((namespace, _)) = split_service_account(name) {
            groups.insert(SERVICE_ACCOUNTS.to_owned());
            groups.insert(format!("{SERVICE_ACCOUNTS}:{namespace}"));
        }
        Self { user: name.to_owned(), groups }
    }

    pub fn service_account(namespace: &str, name: &str) -> Self {
        Self::user(&service_account_user(namespace, name))
    }

    pub fn with_groups(mut self, groups: impl IntoIterator<Item = String>) -> Self {
        self.groups.extend(groups);
        self
    }

    /// The namespace and name, if this is a service account.
    pub fn as_service_account(&self) -> Option<(&str, &str)> {
        split_service_account(&self.user)
    }

    pub fn object(&self) -> ObjectRef {
        match self.as_service_account() {
            Some((namespace, name)) => ObjectRef::new("ServiceAccount", namespace, name),
            None => ObjectRef::new("User", "", &self.user),
        }
    }

    /// What it takes to impersonate this user, leaving aside its groups.
    pub fn impersonation(&self) -> Permission {
        match self.as_service_account() {
            Some((namespace, name)) => {
                Permission::new("impersonate", "", "serviceaccounts").within(namespace).named(name)
            }
            None => Permission::new("impersonate", "", "users").named(&self.user),
        }
    }

    /// The node's name, if this is a kubelet.
    pub fn as_node(&self) -> Option<&str> {
        self.user.strip_prefix("system:node:")
    }

    /// Whether this is the `default` account, which every pod that names no other runs as.
    pub fn is_default_account(&self) -> bool {
        self.as_service_account().is_some_and(|(_, name)| name == "default")
    }

    pub fn is_anonymous(&self) -> bool {
        self.user == ANONYMOUS
    }

    /// Whether it has groups beyond those that follow from its name.
    pub fn has_explicit_groups(&self) -> bool {
        !self.groups.is_subset(&Self::user(&self.user).groups)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_service_account() {
            Some((namespace, name)) => write!(f, "service account {namespace}/{name}"),
            None => write!(f, "user {:?}", self.user),
        }
    }
}

/// Whether every user, or every service account of the cluster or of a namespace, is in the group.
pub fn is_catch_all(group: &str) -> bool {
    [AUTHENTICATED, UNAUTHENTICATED, SERVICE_ACCOUNTS, "system:authenticated:oauth"]
        .contains(&group)
        || group.starts_with("system:serviceaccounts:")
}

/// The user name under which a service account authenticates.
pub(crate) fn service_account_user(namespace: &str, name: &str) -> String {
    format!("{SERVICE_ACCOUNT_PREFIX}{namespace}:{name}")
}

fn split_service_account(user: &str) -> Option<(&str, &str)> {
    let (namespace, name) = user.strip_prefix(SERVICE_ACCOUNT_PREFIX)?.split_once(':')?;
    (!namespace.is_empty() && !name.is_empty() && !name.contains(':')).then_some((namespace, name))
}
