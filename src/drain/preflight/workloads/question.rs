//! What is asked about the workloads, and the answer.

use crate::k8s::{ObjectRef, Str};
use crate::report::NodeVerdict;
use crate::report::{FailurePolicy, Finding, Severity};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// None means all.
    pub namespace: Option<Str>,
    pub lose: Option<Loss>,
    pub policy: FailurePolicy,
}

/// The nodes with this value of a label, or without a value, those with each in turn.
#[derive(Clone, Debug)]
pub struct Loss {
    pub label: Str,
    pub value: Option<Str>,
}

#[derive(Default)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    /// The findings on the loss that was asked about.
    pub of_loss: Vec<Finding>,
    pub nodes: Vec<NodeVerdict>,
    /// The workloads and PodDisruptionBudgets.
    pub subjects: Vec<ObjectRef>,
    /// A sentence for each thing that the right to read would not have told either.
    pub not_run: Vec<String>,
    /// Why the loss that was asked about could not be judged.
    pub loss_unjudged: Option<String>,
}

impl Options {
    /// Whether a finding is about the namespace that was asked about, or may be.
    pub(super) fn concerns(&self, finding: &Finding) -> bool {
        let mut objects = finding.object.iter().chain(&finding.related);
        self.namespace.is_none()
            || objects.any(|it| it.namespace == self.namespace)
            || (finding.object.is_none() && finding.severity == Severity::Unknown)
    }
}
