//! Decides what OpenShift does with one pod: which SCCs it tries, in which order, and which one
//! wins. Nothing here makes a finding or a fix.

mod validation;

use super::snapshot::{Access, Namespace, NamespaceRanges, Platform, Scc, Snapshot, Workload};
use crate::k8s::Str;
use crate::psa::{ADMITTED_BY, FieldError, Pod, REQUIRED_SCC};
pub(crate) use validation::{UnmappedId, Validator};

/// SCC admission on one version of OpenShift, for one service account in one namespace.
#[derive(Clone)]
pub(crate) struct Admission<'a> {
    pub platform: &'a Platform,
    pub ranges: &'a NamespaceRanges,
    /// The SCCs that the account may use, in the order in which admission tries them.
    pub usable: Vec<&'a Scc>,
    /// The SCCs that the account may or may not be allowed to use.
    pub possibly_usable: Vec<&'a Scc>,
    pub in_exempt_namespace: bool,
    pub in_broken_namespace: bool,
}

/// What admission decides on a pod, and what each SCC that it tried says.
#[derive(Clone, Debug)]
pub(crate) struct AdmissionResult<'a> {
    pub outcome: Outcome<'a>,
    /// One for every candidate, even those that rank after the one that admits the pod.
    pub attempts: Vec<Attempt<'a>>,
}

/// One SCC that admission tried, and the fields that it refuses. With none, it accepts the pod.
#[derive(Clone, Debug)]
pub(crate) struct Attempt<'a> {
    pub scc: &'a Scc,
    pub refusals: Vec<FieldError>,
}

/// What admission decides on a pod.
#[derive(Clone, Debug)]
pub(crate) enum Outcome<'a> {
    Admitted(&'a Scc),
    Exempt(Exemption),
    Refused,
    /// The pod is pinned to this SCC, which does not exist, or which its account may not use.
    RequiredSccUnusable(Str),
    /// A broken SCC or namespace stops admission before it looks at the pod.
    Blocked,
}

/// Why SCC admission skips a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Exemption {
    Namespace,
    Windows,
}

/// One workload, and what admission does with its pods on each version of OpenShift.
pub(crate) struct Assessment<'a> {
    pub workload: &'a Workload,
    pub namespace: &'a Namespace,
    /// One for each version, the oldest first.
    pub admissions: Vec<Admission<'a>>,
    /// One for each of `admissions`.
    pub results: Vec<AdmissionResult<'a>>,
}

impl<'a> Assessment<'a> {
    /// Assesses a workload in one of the snapshot's namespaces.
    pub(crate) fn new(snapshot: &'a Snapshot, workload: &'a Workload) -> Self {
        let namespace = &snapshot.namespaces[&workload.metadata.namespace];
        let admissions: Vec<_> = snapshot
            .platforms_for(workload)
            .iter()
            .map(|platform| Admission::new(platform, namespace, workload))
            .collect();
        let results = admissions.iter().map(|admission| admission.admit(&workload.pod)).collect();
        Self { workload, namespace, admissions, results }
    }

    /// The admission and its result on each version, the oldest first.
    pub(crate) fn by_version(
        &self,
    ) -> impl DoubleEndedIterator<Item = (&Admission<'a>, &AdmissionResult<'a>)> {
        self.admissions.iter().zip(&self.results)
    }

    /// The admission and its result on each version that refuses the pods.
    pub(crate) fn refusing(&self) -> impl Iterator<Item = (&Admission<'a>, &AdmissionResult<'a>)> {
        self.by_version().filter(|(_, result)| result.refuses())
    }

    /// Whether any version refuses the pods.
    pub(crate) fn is_refused(&self) -> bool {
        self.results.iter().any(AdmissionResult::refuses)
    }
}

pub(crate) fn all_admit(admissions: &[Admission<'_>], pod: &Pod) -> bool {
    admissions.iter().all(|admission| admission.admit(pod).admits())
}

impl<'a> Admission<'a> {
    pub(crate) fn new(
        platform: &'a Platform,
        namespace: &'a Namespace,
        workload: &Workload,
    ) -> Self {
        // A pod that exists may have been admitted with its creator's rights, which are not known.
        // Its annotation shows which SCC those gave it.
        let admitted_by =
            if workload.is_existing_pod() { workload.pod.annotation(ADMITTED_BY) } else { None };
        let mut usable = Vec::new();
        let mut possibly_usable = Vec::new();
        for (scc, access) in platform.access(&workload.account()) {
            if access == Access::Granted || admitted_by == Some(&scc.name) {
                usable.push(scc);
            } else if access == Access::Unknown {
                possibly_usable.push(scc);
            }
        }
        Self {
            platform,
            ranges: &namespace.ranges,
            usable,
            possibly_usable,
            // A workload that names no namespace is not headed for `default`.
            in_exempt_namespace: namespace.is_exempt && !workload.lacks_namespace(),
            in_broken_namespace: namespace.defect.is_some(),
        }
    }

    /// Admission as if the account might use these SCCs too, each in place of any of the same name.
    pub(crate) fn with_usable(&self, sccs: impl IntoIterator<Item = &'a Scc>) -> Self {
        let mut admission = self.clone();
        for scc in sccs {
            admission.usable.retain(|usable| usable.name != scc.name);
            admission.usable.push(scc);
        }
        admission.usable.sort_by(|left, right| left.rank().cmp(&right.rank()));
        admission
    }

    pub(crate) fn may_use(&self, scc: &str) -> bool {
        self.usable.iter().any(|usable| usable.name == scc)
    }

    /// An SCC as it applies in this namespace and on this version.
    pub(crate) fn validator(&self, scc: &'a Scc) -> Validator<'a> {
        Validator { scc, ranges: self.ranges, version: self.platform.version }
    }

    /// The SCC that the pod is pinned to, if this version respects pins.
    pub(crate) fn required_scc<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        if self.platform.version.supports_pinning() { pod.annotation(REQUIRED_SCC) } else { None }
    }

    /// Tries the usable SCCs in order. The first that accepts the whole pod admits it.
    pub(crate) fn admit(&self, pod: &Pod) -> AdmissionResult<'a> {
        let without_attempts = |outcome| AdmissionResult { outcome, attempts: Vec::new() };
        if self.in_exempt_namespace {
            return without_attempts(Outcome::Exempt(Exemption::Namespace));
        }
        if pod.is_windows() && self.platform.version.exempts_windows() {
            return without_attempts(Outcome::Exempt(Exemption::Windows));
        }
        let required = self.required_scc(pod);
        let is_candidate = |name: &Str| required.is_none_or(|required| required == name);
        let has_broken_scc = self.platform.broken_sccs.iter().any(|scc| is_candidate(&scc.name));
        if self.in_broken_namespace || has_broken_scc {
            return without_attempts(Outcome::Blocked);
        }

        let attempts: Vec<_> = self
            .usable
            .iter()
            .filter(|scc| is_candidate(&scc.name))
            .map(|&scc| Attempt { scc, refusals: self.validator(scc).refusals(pod) })
            .collect();
        let winner = attempts.iter().find(|attempt| attempt.refusals.is_empty());
        let outcome = match (winner, required) {
            (Some(attempt), _) => Outcome::Admitted(attempt.scc),
            (None, Some(name)) if attempts.is_empty() => Outcome::RequiredSccUnusable(name.into()),
            (None, _) => Outcome::Refused,
        };
        AdmissionResult { outcome, attempts }
    }

    /// The SCC that admits the pod with an ID on which its containers cannot start, and that ID.
    pub(crate) fn unmapped_id(&self, pod: &Pod) -> Option<(&'a Scc, UnmappedId)> {
        if !pod.has_user_namespace() {
            return None;
        }
        let scc = self.admit(pod).admitting_scc()?;
        Some((scc, self.validator(scc).unmapped_id(pod)?))
    }

    /// The pod as admission leaves it, which is what Pod Security sees. `None` if it is not admitted.
    pub(crate) fn admitted_pod(&self, pod: &Pod) -> Option<Pod> {
        match self.admit(pod).outcome {
            Outcome::Admitted(scc) => Some(self.validator(scc).fill_defaults(pod)),
            Outcome::Exempt(_) => Some(pod.clone()),
            _ => None,
        }
    }
}

impl<'a> AdmissionResult<'a> {
    pub(crate) fn admitting_scc(&self) -> Option<&'a Scc> {
        match self.outcome {
            Outcome::Admitted(scc) => Some(scc),
            _ => None,
        }
    }

    pub(crate) fn admits(&self) -> bool {
        matches!(self.outcome, Outcome::Admitted(_) | Outcome::Exempt(_))
    }

    /// Whether the pod stays out because of the pod itself, and not of a broken SCC or namespace.
    pub(crate) fn refuses(&self) -> bool {
        matches!(self.outcome, Outcome::Refused | Outcome::RequiredSccUnusable(_))
    }
}
