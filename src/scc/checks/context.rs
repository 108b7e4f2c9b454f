//! What the checks are given: the snapshot, and one workload with its admission on each release.

use rustc_hash::FxHashMap;

use crate::psa::field::FieldError;
use crate::psa::standards::Version;
use crate::report::{FailurePolicy, Finding, FindingId, Severity};
use crate::scc::admission::{AdmissionContext, AdmissionResult};
use crate::scc::options::{Options, Preference};
use crate::scc::snapshot::Snapshot;
use crate::scc::snapshot::namespace::Project;
use crate::scc::snapshot::platform::Account;
use crate::scc::snapshot::workload::Workload;

/// What all assessments share.
pub struct CheckContext<'a> {
    pub snapshot: &'a Snapshot,
    /// None lets the rules choose.
    pub preference: Option<Preference>,
    pub policy: FailurePolicy,
    pub by_account: FxHashMap<Account, Vec<AccountUser<'a>>>,
}

/// A workload that runs as a service account.
#[derive(Clone, Copy)]
pub struct AccountUser<'a> {
    pub workload: &'a Workload,
    /// Whether the user asked about it. No other workload is changed.
    pub is_judged: bool,
}

/// One workload on every release.
pub struct Assessment<'a> {
    pub workload: &'a Workload,
    pub project: &'a Project,
    pub admissions: Vec<AdmissionContext<'a>>,
    /// One for each release.
    pub results: Vec<AdmissionResult<'a>>,
}

impl<'a> CheckContext<'a> {
    pub fn new(snapshot: &'a Snapshot, options: &Options) -> Self {
        let mut by_account: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (workloads, is_judged) in
            [(&snapshot.workloads.judged, true), (&snapshot.workloads.others, false)]
        {
            for workload in workloads {
                let user = AccountUser { workload, is_judged };
                by_account.entry(workload.account()).or_default().push(user);
            }
        }
        // A grant cannot change the outcome of `--scc`.
        let preference =
            if options.only.is_empty() { options.preference } else { Some(Preference::Workload) };
        Self { snapshot, preference, policy: options.policy.clone(), by_account }
    }

    /// The other workloads that run as this one's account.
    pub fn others_of_account(&self, workload: &Workload) -> impl Iterator<Item = &AccountUser<'a>> {
        let users = self.by_account.get(&workload.account()).into_iter().flatten();
        users.filter(|user| !user.workload.is_in_same_object_as(workload))
    }

    pub fn assess(&self, project: &'a Project, workload: &'a Workload) -> Assessment<'a> {
        let admissions = self.admissions(project, workload);
        let results = admissions.iter().map(|admission| admission.admit(&workload.pod)).collect();
        Assessment { workload, project, admissions, results }
    }

    pub fn admissions(
        &self,
        project: &'a Project,
        workload: &Workload,
    ) -> Vec<AdmissionContext<'a>> {
        let platforms = self.snapshot.platforms_for(workload).iter();
        platforms.map(|platform| AdmissionContext::new(platform, project, workload)).collect()
    }

    /// The version of Pod Security on a release or, without one, on the server.
    pub fn version(&self, admission: Option<&AdmissionContext<'_>>) -> Version {
        let of_release = admission.map(|admission| admission.platform.release.kubernetes());
        self.snapshot.version.or(of_release).unwrap_or(Version::TESTED)
    }
}

impl<'a> Assessment<'a> {
    pub fn each(&self) -> impl Iterator<Item = (&AdmissionContext<'a>, &AdmissionResult<'a>)> {
        self.admissions.iter().zip(&self.results)
    }

    pub fn finding(&self, id: &'static FindingId, severity: Severity, message: String) -> Finding {
        Finding::new(id, severity, message).on(self.workload.object_ref())
    }

    /// A line for each field: its path, its value, and what is allowed.
    pub fn lines(&self, errors: &[FieldError]) -> String {
        let line =
            |it: &FieldError| format!("\n- {} {}", self.workload.path(&it.field), it.message);
        errors.iter().map(line).collect()
    }

    /// Names the fields, unless the object's name would lead to another object's lines.
    pub fn with_fields(&self, mut finding: Finding, errors: &[FieldError]) -> Finding {
        for error in errors.iter().filter(|_| !self.workload.shares_generate_name) {
            let path = self.workload.path(&error.field);
            if !finding.fields.iter().any(|known| known.path == path) {
                finding = finding.field(self.workload.object_ref(), path);
            }
        }
        finding
    }
}
