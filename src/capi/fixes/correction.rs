//! What is to change about one autoscaler.

use crate::authz::{Need, Version};
use crate::capi::snapshot::{ClusterId, Discovery, Flag, FlagChange};
use crate::report::{Change, Fix};

/// The new settings of one autoscaler, and the edits and the grant that bring them about. The
/// default changes nothing.
#[derive(Debug, Default)]
pub(crate) struct Correction {
    /// The discovery flags that replace the present ones.
    pub discovery: Option<Discovery>,
    /// The cluster whose kubeconfig takes the place of the present workload client.
    pub new_workload_cluster: Option<ClusterId>,
    /// The key to read in the kubeconfig Secret of the workload cluster.
    pub kubeconfig_key: &'static str,
    /// For each flag that names no file, the path at which its kubeconfig is really mounted.
    pub kubeconfig_paths: Vec<(Flag, String)>,
    /// The version that replaces one that is too new for the cluster.
    pub older_version: Option<Version>,
    /// Whether the management client becomes the service account.
    pub manages_in_cluster: bool,
    /// The name of a new Lease, for an autoscaler that shares its present one.
    pub lease: Option<String>,

    /// The settings above, as changes of the command line.
    pub flag_changes: Vec<FlagChange>,
    /// The edits of the workload. `None` if there are none, or if they have to be made by hand.
    pub change: Option<Change>,
    /// Whether applying `change` is enough to keep the autoscaler to its own cluster.
    pub makes_harmless: bool,
    /// The permissions that the corrected autoscaler would lack.
    pub missing_permissions: Vec<Need>,
    /// The role and binding for `missing_permissions`.
    pub grant: Vec<Fix>,
}

impl Correction {
    /// The name of the status ConfigMap that goes with a new Lease.
    pub(crate) fn status_config_map(&self) -> Option<String> {
        self.lease.as_ref().map(|lease| format!("{lease}-status"))
    }

    /// Whether the workload has to change, by the printed edits or by hand.
    pub(crate) fn changes_workload(&self) -> bool {
        !self.flag_changes.is_empty()
            || self.new_workload_cluster.is_some()
            || self.older_version.is_some()
    }
}
