//! What an audit asks about the workloads, and the answer.

use crate::k8s::{ObjectRef, Str};
use crate::report::{FailurePolicy, Finding, NodeVerdict, Severity};

/// What an audit asks of the drain's checks.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The one namespace to judge. `None` means all.
    pub namespace: Option<Str>,
    pub lose: Option<Loss>,
    /// Whether the manifests are meant for OpenShift, where `scc-fit` judges Pod Security.
    pub is_openshift: bool,
    pub policy: FailurePolicy,
}

/// The nodes whose loss is to be judged: those with this value of a label, or with no value given,
/// those with each value in turn.
#[derive(Clone, Debug)]
pub struct Loss {
    pub label: Str,
    pub value: Option<Str>,
}

/// What the drain's checks conclude in an audit.
#[derive(Default)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    pub nodes: Vec<NodeVerdict>,
    /// The workloads and PodDisruptionBudgets that were judged.
    pub subjects: Vec<ObjectRef>,
    /// A sentence for each thing that was not checked, and that the right to read would not tell.
    pub not_run: Vec<String>,
    /// Why the loss that was asked about could not be judged.
    pub loss_unjudged: Option<String>,
}

impl Options {
    /// Whether a finding is about the namespace that was asked about, or may be.
    pub(super) fn concerns(&self, finding: &Finding) -> bool {
        let mut objects = finding.object.iter().chain(&finding.related);
        self.namespace.is_none()
            || objects.any(|object| object.namespace == self.namespace)
            || (finding.object.is_none() && finding.severity == Severity::Unknown)
    }
}
