//! What to audit.

use super::baseline::Baseline;
use crate::drain::workloads::Loss;
use crate::k8s::Str;
use crate::report::{Connection, FailurePolicy};
use crate::scc::OpenShiftVersion;

#[derive(Default)]
pub struct Options {
    /// None means all.
    pub namespace: Option<Str>,
    /// None means all.
    pub only: Vec<Check>,
    pub lose: Option<Loss>,
    /// The OpenShift versions to judge by, whatever the cluster is.
    pub releases: Vec<OpenShiftVersion>,
    /// The files that `-f` names one by one. An object there corrects an earlier one.
    pub overlays: Vec<Str>,
    pub baseline: Baseline,
    pub policy: FailurePolicy,
    pub connection: Connection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Drain,
    Rbac,
    Capi,
    Scc,
}

impl Check {
    pub const ALL: [Self; 4] = [Self::Drain, Self::Rbac, Self::Capi, Self::Scc];

    pub fn name(self) -> &'static str {
        match self {
            Self::Drain => "drain",
            Self::Rbac => "rbac",
            Self::Capi => "capi",
            Self::Scc => "scc",
        }
    }
}

impl Options {
    pub fn includes(&self, check: Check) -> bool {
        self.only.is_empty() || self.only.contains(&check)
    }
}
