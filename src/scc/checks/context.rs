//! What every check is given, and the parts of a finding that several checks share.

use crate::psa::FieldError;
use crate::psa::standards::Version;
use crate::report::{Finding, FindingId, Severity};
use crate::scc::admission::Admission;
use crate::scc::options::Preference;
use crate::scc::snapshot::{AccountUsers, Snapshot, Workload};

/// What the checks of all workloads share.
pub(crate) struct CheckContext<'a> {
    pub snapshot: &'a Snapshot,
    /// The kind of fix to look for. `None` leaves the choice to the rules.
    pub preference: Option<Preference>,
    /// Whether the user has named a namespace with `-n`.
    pub is_namespace_given: bool,
    pub account_users: &'a AccountUsers<'a>,
}

impl CheckContext<'_> {
    /// The version of Pod Security to judge by: the server's, or else that of the admission's
    /// version of OpenShift.
    pub(crate) fn pod_security_version(&self, admission: Option<&Admission<'_>>) -> Version {
        let of_openshift = admission.map(|admission| admission.platform.version.kubernetes());
        self.snapshot.server_version.or(of_openshift).unwrap_or(Version::TESTED)
    }
}

/// A finding whose object is the workload.
pub(crate) fn workload_finding(
    workload: &Workload,
    id: &'static FindingId,
    severity: Severity,
    message: String,
) -> Finding {
    Finding::new(id, severity, message).on(workload.object_ref())
}

/// Lines to append to a message, one for each field: its path, its value, and what is allowed.
pub(crate) fn describe_fields(workload: &Workload, errors: &[FieldError]) -> String {
    let line =
        |error: &FieldError| format!("\n- {} {}", workload.path(&error.field), error.message);
    errors.iter().map(line).collect()
}

/// Names the refused fields in a finding, each once, so that the report can show their lines.
pub(crate) fn point_at_fields(
    mut finding: Finding,
    workload: &Workload,
    errors: &[FieldError],
) -> Finding {
    // A name that several objects have could lead to the lines of another one.
    if workload.shares_generate_name {
        return finding;
    }
    for error in errors {
        let path = workload.path(&error.field);
        if !finding.fields.iter().any(|known| known.path == path) {
            finding = finding.field(workload.object_ref(), path);
        }
    }
    finding
}
