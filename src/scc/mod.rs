//! Whether OpenShift and Pod Security admit a pod, why not, and the smallest fix.

mod admission;
mod bootstrap;
mod bundle;
mod chart;
mod chart_scc;
mod check;
mod constraint;
mod custom_scc;
mod edited_pod;
mod error;
mod grant;
mod hook;
pub mod ids;
mod options;
mod platform;
mod project;
mod range;
mod release;
mod repair;
mod reported;
mod snapshot;
mod target;
mod templates;
mod validation;
mod workload;
mod workload_fix;
mod workloads;

use crate::cluster::Source;
use crate::report::Report;
pub use bootstrap::sccs as default_sccs;
pub use constraint::{Scc, SccObject};
pub use error::Error;
pub use options::{Options, Preference};
pub use range::IdRange;
pub use release::OpenShiftVersion;
pub use target::Target;

/// With no workload, or on a cluster without SCCs, the report is [`Report::not_applicable`].
pub async fn check(source: &Source, options: &Options) -> Result<Report, Error> {
    Ok(check::judge(snapshot::gather(source, options).await?, options))
}
