//! What to audit.

use super::baseline::Baseline;
use crate::drain::workloads::Loss;
use crate::k8s::Str;
use crate::report::{Connection, FailurePolicy};
use crate::scc::OpenShiftVersion;

/// The flags of one audit.
#[derive(Default)]
pub(crate) struct Options {
    /// The one namespace to audit. `None` stands for all.
    pub namespace: Option<Str>,
    /// The checks to run. An empty list stands for all.
    pub only: Vec<Check>,
    pub lose: Option<Loss>,
    /// The OpenShift versions to judge by, whatever the cluster is.
    pub openshift_versions: Vec<OpenShiftVersion>,
    pub baseline: Baseline,
    pub policy: FailurePolicy,
    pub connection: Connection,
}

/// One of the questions that an audit asks. Each is that of another subcommand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Check {
    Drain,
    Rbac,
    Capi,
    Scc,
}

impl Check {
    pub(crate) const ALL: [Self; 4] = [Self::Drain, Self::Rbac, Self::Capi, Self::Scc];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Drain => "drain",
            Self::Rbac => "rbac",
            Self::Capi => "capi",
            Self::Scc => "scc",
        }
    }
}

impl Options {
    /// Whether `--only` lets the check run.
    pub(crate) fn includes(&self, check: Check) -> bool {
        self.only.is_empty() || self.only.contains(&check)
    }
}
