//! What became of each workload, kept for the report's table and JSON.

use super::context::CheckContext;
use crate::k8s::Str;
use crate::psa::FieldError;
use crate::psa::standards::Level;
use crate::scc::admission::{AdmissionResult, Assessment, Exemption, Outcome};

/// The verdicts of SCC admission and of Pod Security on one workload.
#[derive(Debug)]
pub(crate) struct WorkloadResult {
    /// One for each version of OpenShift, the oldest first.
    pub by_version: Vec<VersionResult>,
    /// The strictest level that the pod meets as it is written.
    pub pod_security_level: Level,
    /// Whether the pod meets the level that its namespace enforces.
    pub passes_pod_security: bool,
}

/// The verdict of SCC admission on one version of OpenShift.
#[derive(Debug)]
pub(crate) struct VersionResult {
    pub status: Status,
    /// The name of each usable SCC that refuses the pod, with the fields that it refuses.
    pub refusals: Vec<(Str, Vec<FieldError>)>,
}

/// Whether SCC admission lets a pod in.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Status {
    /// The SCC of this name admits the pod.
    Admitted(Str),
    Exempt(Exemption),
    Refused,
    /// The pod is refused, unless something that could not be read admits it.
    Unknown,
}

impl WorkloadResult {
    pub(super) fn new(
        context: &CheckContext<'_>,
        assessment: Assessment<'_>,
        refusal_is_certain: bool,
        passes_pod_security: bool,
    ) -> Self {
        let version = context.pod_security_version(assessment.admissions.last());
        let pod_security_level = Level::met_by(&assessment.workload.pod, version);
        let by_version = assessment
            .results
            .into_iter()
            .map(|result| VersionResult::new(result, refusal_is_certain))
            .collect();
        Self { by_version, pod_security_level, passes_pod_security }
    }

    /// Whether Pod Security, or SCC admission on some version, certainly refuses the pods.
    pub(crate) fn is_refused(&self) -> bool {
        !self.passes_pod_security
            || self.by_version.iter().any(|result| result.status == Status::Refused)
    }

    pub(crate) fn may_be_refused(&self) -> bool {
        self.by_version.iter().any(|result| result.status == Status::Unknown)
    }

    /// Whether the pods are refused, or may be, on the version at this index.
    pub(crate) fn fails_on(&self, version_index: usize) -> bool {
        !self.passes_pod_security
            || self.by_version.get(version_index).is_some_and(|result| !result.admits())
    }
}

impl VersionResult {
    fn new(result: AdmissionResult<'_>, refusal_is_certain: bool) -> Self {
        let status = match result.outcome {
            Outcome::Admitted(scc) => Status::Admitted(scc.name.clone()),
            Outcome::Exempt(exemption) => Status::Exempt(exemption),
            _ if result.refuses() && !refusal_is_certain => Status::Unknown,
            _ => Status::Refused,
        };
        let refusals = result
            .attempts
            .into_iter()
            .filter(|attempt| !attempt.refusals.is_empty())
            .map(|attempt| (attempt.scc.name.clone(), attempt.refusals))
            .collect();
        Self { status, refusals }
    }

    pub(crate) fn admits(&self) -> bool {
        matches!(self.status, Status::Admitted(_) | Status::Exempt(_))
    }
}
