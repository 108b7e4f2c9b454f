//! What OpenShift does with one pod: which SCCs it tries, in which order, and which one wins.

pub mod validation;

use crate::k8s::Str;
use crate::psa::field::FieldError;
use crate::psa::pod::{ADMITTED_BY, Pod, REQUIRED_SCC};
use crate::scc::admission::validation::{UnmappedId, Validation};
use crate::scc::snapshot::constraint::Scc;
use crate::scc::snapshot::namespace::{NamespaceRanges, Project};
use crate::scc::snapshot::platform::{Access, Platform};
use crate::scc::snapshot::workload::{Origin, Workload};

/// A workload's namespace and account on one release.
#[derive(Clone)]
pub struct AdmissionContext<'a> {
    pub platform: &'a Platform,
    pub ranges: &'a NamespaceRanges,
    /// In the order in which admission tries them.
    pub usable: Vec<&'a Scc>,
    /// Those that it may or may not be allowed to use.
    pub doubtful: Vec<&'a Scc>,
    pub in_exempt_namespace: bool,
    pub in_broken_namespace: bool,
}

#[derive(Clone, Debug)]
pub struct AdmissionResult<'a> {
    pub outcome: Outcome<'a>,
    /// Every candidate with what it refuses, those after the one that admits too.
    pub validations: Vec<(&'a Scc, Vec<FieldError>)>,
}

#[derive(Clone, Debug)]
pub enum Outcome<'a> {
    Admitted(&'a Scc),
    Exempt(Exemption),
    Refused,
    /// It requires an SCC that does not exist, or that it may not use.
    RequiredSccUnusable(Str),
    /// A broken SCC or namespace stops admission before it looks at the pod.
    Blocked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Exemption {
    Namespace,
    Windows,
}

pub fn all_admit(admissions: &[AdmissionContext<'_>], pod: &Pod) -> bool {
    admissions.iter().all(|admission| admission.admit(pod).admits())
}

impl<'a> AdmissionContext<'a> {
    pub fn new(platform: &'a Platform, project: &'a Project, workload: &Workload) -> Self {
        // A pod that exists was let in with its creator's rights too, which left this trace.
        let admitted_by =
            workload.pod.annotation(ADMITTED_BY).filter(|_| workload.is_existing_pod());
        let (mut usable, mut doubtful) = (Vec::new(), Vec::new());
        for (scc, access) in platform.sccs.iter().zip(platform.access(&workload.account())) {
            match access {
                _ if admitted_by == Some(&scc.name) => usable.push(scc),
                Access::Granted => usable.push(scc),
                Access::Unknown => doubtful.push(scc),
                Access::Denied => {}
            }
        }
        Self {
            platform,
            ranges: &project.ranges,
            usable,
            doubtful,
            in_exempt_namespace: project.exempt && workload.origin != Origin::FileWithoutNamespace,
            in_broken_namespace: project.defect.is_some(),
        }
    }

    /// As if the account might use these too, in place of their namesakes.
    pub fn granting(&self, sccs: impl IntoIterator<Item = &'a Scc>) -> Self {
        let mut admission = self.clone();
        for scc in sccs {
            admission.usable.retain(|it| it.name != scc.name);
            admission.usable.push(scc);
        }
        admission.usable.sort_by(|a, b| a.rank().cmp(&b.rank()));
        admission
    }

    pub fn validation(&self, scc: &'a Scc) -> Validation<'a> {
        Validation { scc, ranges: self.ranges, release: self.platform.release }
    }

    /// The SCC that the pod requires, where the release heeds that.
    pub fn pin<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        pod.annotation(REQUIRED_SCC).filter(|_| self.platform.release.honours_required_scc())
    }

    pub fn admit(&self, pod: &Pod) -> AdmissionResult<'a> {
        let unvalidated = |outcome| AdmissionResult { outcome, validations: Vec::new() };
        if self.in_exempt_namespace {
            return unvalidated(Outcome::Exempt(Exemption::Namespace));
        }
        if pod.is_windows() && self.platform.release.exempts_windows() {
            return unvalidated(Outcome::Exempt(Exemption::Windows));
        }
        let pin = self.pin(pod);
        let is_candidate = |name: &Str| pin.is_none_or(|pin| pin == name);
        if self.in_broken_namespace
            || self.platform.broken.iter().any(|(name, _)| is_candidate(name))
        {
            return unvalidated(Outcome::Blocked);
        }
        let candidates = self.usable.iter().filter(|scc| is_candidate(&scc.name));
        let validations: Vec<_> =
            candidates.map(|&scc| (scc, self.validation(scc).refusals(pod))).collect();
        let outcome = match (validations.iter().find(|(_, refusals)| refusals.is_empty()), pin) {
            (Some((scc, _)), _) => Outcome::Admitted(scc),
            (None, Some(pin)) if validations.is_empty() => Outcome::RequiredSccUnusable(pin.into()),
            (None, _) => Outcome::Refused,
        };
        AdmissionResult { outcome, validations }
    }

    pub fn may_use(&self, scc: &str) -> bool {
        self.usable.iter().any(|it| it.name == scc)
    }

    /// The SCC that admits the pod with an ID on which its containers cannot start.
    pub fn unmapped_id(&self, pod: &Pod) -> Option<(&'a Scc, UnmappedId)> {
        let scc = pod.has_own_users().then(|| self.admit(pod).admitting_scc())??;
        Some((scc, self.validation(scc).unmapped_id(pod)?))
    }

    /// The pod as Pod Security then sees it, if it gets that far.
    pub fn filled(&self, pod: &Pod) -> Option<Pod> {
        match self.admit(pod).outcome {
            Outcome::Admitted(scc) => Some(self.validation(scc).fill(pod)),
            Outcome::Exempt(_) => Some(pod.clone()),
            _ => None,
        }
    }
}

impl<'a> AdmissionResult<'a> {
    pub fn admitting_scc(&self) -> Option<&'a Scc> {
        match self.outcome {
            Outcome::Admitted(scc) => Some(scc),
            _ => None,
        }
    }

    pub fn admits(&self) -> bool {
        matches!(self.outcome, Outcome::Admitted(_) | Outcome::Exempt(_))
    }

    /// Whether the pod itself, and not a broken cluster, is the reason that it stays out.
    pub fn refuses(&self) -> bool {
        matches!(self.outcome, Outcome::Refused | Outcome::RequiredSccUnusable(_))
    }
}
