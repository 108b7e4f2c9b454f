//! What to judge, against what, and how to fix it.

use crate::cluster::Source;
use crate::k8s::Str;
use crate::report::FailurePolicy;
use crate::scc::id_range::IdRange;
use crate::scc::openshift_version::OpenShiftVersion;
use crate::scc::target::Target;

/// What the user asked about.
#[derive(Debug, Default)]
pub struct Options {
    /// None means all.
    pub targets: Vec<Target>,
    /// None means that of the context.
    pub namespace: Option<Str>,
    pub all_namespaces: bool,
    /// None means the cluster's own or, offline, the newest.
    pub openshift_versions: Vec<OpenShiftVersion>,
    /// If any, the only SCCs that count, as if granted.
    pub only: Vec<Str>,
    pub uid_range: Option<IdRange>,
    pub preference: Option<Preference>,
    pub policy: FailurePolicy,
}

/// The one kind of fix that may be printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preference {
    Workload,
    Grant,
}

impl Options {
    pub fn namespace<'a>(&'a self, source: &'a Source) -> &'a str {
        self.namespace.as_deref().unwrap_or(source.default_namespace())
    }
}
