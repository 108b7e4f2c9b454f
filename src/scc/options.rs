//! Which workloads to judge, against what, and how to fix them.

use super::id_range::IdRange;
use super::openshift_version::OpenShiftVersion;
use super::target::Target;
use crate::cluster::Source;
use crate::k8s::Str;
use crate::report::FailurePolicy;

/// The options of `scc-fit`.
#[derive(Debug, Default)]
pub struct Options {
    /// The workloads that the user named. With none, all are judged.
    pub targets: Vec<Target>,
    /// `None` means the namespace of the kubeconfig's context.
    pub namespace: Option<Str>,
    pub all_namespaces: bool,
    /// With none, the version is the cluster's own or, offline, the newest.
    pub openshift_versions: Vec<OpenShiftVersion>,
    /// `--scc`: if there are any, every account may use these SCCs and no others.
    pub only_sccs: Vec<Str>,
    /// The IDs of a namespace that has no range of its own.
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
    pub(super) fn namespace<'a>(&'a self, source: &'a Source) -> &'a str {
        self.namespace.as_deref().unwrap_or(source.default_namespace())
    }

    /// The kind of fix to look for. `None` leaves the choice to the rules.
    pub(super) fn fix_preference(&self) -> Option<Preference> {
        // A grant cannot change the outcome of `--scc`.
        if self.only_sccs.is_empty() { self.preference } else { Some(Preference::Workload) }
    }
}
