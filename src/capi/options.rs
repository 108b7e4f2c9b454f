//! Which autoscalers to judge.

use crate::authz::Version;
use crate::capi::snapshot::installation::Autoscaler;
use crate::capi::snapshot::inventory::DEFAULT_API_GROUP;

/// What the user asked about, and told.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// For an image whose tag does not tell.
    pub version: Option<Version>,
    /// `NAMESPACE/NAME`, or a name that only one cluster has.
    pub workload_cluster: Option<String>,
    /// An API group to read even if no autoscaler uses it. None means that of Cluster API.
    pub api_group: Option<String>,
}

impl Options {
    pub fn is_narrowed(&self) -> bool {
        self.namespace.is_some() || self.name.is_some()
    }

    pub fn api_group(&self) -> &str {
        self.api_group.as_deref().unwrap_or(DEFAULT_API_GROUP)
    }

    pub fn picks(&self, autoscaler: &Autoscaler) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| autoscaler.namespace() == namespace)
            && self.name.as_ref().is_none_or(|name| autoscaler.name() == name)
    }
}
