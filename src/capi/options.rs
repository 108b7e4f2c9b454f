//! Which autoscalers to check, and what the user knows about them.

use super::snapshot::{Autoscaler, DEFAULT_API_GROUP};
use crate::authz::Version;

/// The options of `capi-scope`.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub namespace: Option<String>,
    /// The name of the autoscaler's workload.
    pub name: Option<String>,
    /// The autoscaler's version, for an image whose tag gives none.
    pub version: Option<Version>,
    /// The cluster that the autoscaler watches: `NAMESPACE/NAME`, or a name that only one has.
    pub workload_cluster: Option<String>,
    /// An API group to read even if no autoscaler uses it. `None` means that of Cluster API.
    pub api_group: Option<String>,
}

impl Options {
    /// Whether the user asked about a name or a namespace, and not about the whole cluster.
    pub(super) fn is_narrowed(&self) -> bool {
        self.namespace.is_some() || self.name.is_some()
    }

    pub(super) fn api_group(&self) -> &str {
        self.api_group.as_deref().unwrap_or(DEFAULT_API_GROUP)
    }

    pub(super) fn selects(&self, autoscaler: &Autoscaler) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| autoscaler.namespace() == namespace)
            && self.name.as_ref().is_none_or(|name| autoscaler.name() == name)
    }
}
