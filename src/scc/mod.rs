//! Whether OpenShift and Pod Security admit a pod, why not, and the smallest fix.
//!
//! `snapshot` reads the workloads, the namespaces, the SecurityContextConstraints (SCCs) and who may
//! use them. `admission` decides what OpenShift does with a pod, `fixes` finds the edits and grants
//! that get a refused pod in, `checks` makes the findings, and `view` makes the report.
//!
//! One run may ask about several versions of OpenShift, so each workload is judged once for each.
//! A pod is *pinned* to an SCC when its `openshift.io/required-scc` annotation names that SCC.

mod admission;
mod checks;
mod defect;
mod error;
mod fixes;
mod id_range;
pub mod ids;
mod openshift_version;
mod options;
mod snapshot;
mod target;
mod view;

use crate::cluster::Source;
use crate::report::Report;
pub use error::Error;
pub use id_range::IdRange;
pub use openshift_version::OpenShiftVersion;
pub use options::{Options, Preference};
pub use snapshot::{Scc, SccObject, default_sccs};
pub use target::Target;

/// Checks the workloads that the options select. With no workload, or on a cluster without SCCs,
/// the report is [`Report::not_applicable`].
pub async fn check(source: &Source, options: &Options) -> Result<Report, Error> {
    let snapshot = snapshot::gather(source, options).await?;
    let (findings, results) = checks::run_all(&snapshot, options);
    Ok(view::report(snapshot, options, findings, results))
}
