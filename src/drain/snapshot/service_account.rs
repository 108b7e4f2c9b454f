//! ServiceAccounts, and the image pull secrets that pods get from them.

use super::{Pod, PodSpec, Reference, Snapshot};
use crate::k8s::Meta;

objects! {
    /// A ServiceAccount, reduced to the image pull secrets that it gives to pods.
    pub struct ServiceAccount {
        pub metadata: Meta,
        pub image_pull_secrets: Vec<Reference>,
    }
}

impl PodSpec {
    /// The name of the pod's ServiceAccount.
    pub fn account_name(&self) -> &str {
        if self.service_account_name.is_empty() { "default" } else { &self.service_account_name }
    }
}

impl Snapshot {
    /// The image pull secrets of a pod with this spec that replaces `old`. Admission gives a pod
    /// that names none those of its ServiceAccount.
    pub fn pull_secrets<'a>(&'a self, old: &'a Pod, spec: &'a PodSpec) -> &'a [Reference] {
        if !spec.image_pull_secrets.is_empty() {
            return &spec.image_pull_secrets;
        }
        match self.service_accounts.get(&old.namespace, spec.account_name()) {
            Ok(Some(account)) => &account.image_pull_secrets,
            // The account is not known, but the old pod got its secrets from the same one.
            _ if old.spec.account_name() == spec.account_name() => &old.spec.image_pull_secrets,
            _ => &[],
        }
    }
}
