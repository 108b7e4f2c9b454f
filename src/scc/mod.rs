//! Whether OpenShift and Pod Security admit a pod, why not, and the smallest fix.

mod admission;
mod checks;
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
pub use crate::scc::error::Error;
pub use crate::scc::id_range::IdRange;
pub use crate::scc::openshift_version::OpenShiftVersion;
pub use crate::scc::options::{Options, Preference};
pub use crate::scc::snapshot::constraint::{Scc, SccObject};
pub use crate::scc::snapshot::default_sccs::sccs as default_sccs;
pub use crate::scc::target::Target;

/// With no workload, or on a cluster without SCCs, the report is [`Report::not_applicable`].
pub async fn check(source: &Source, options: &Options) -> Result<Report, Error> {
    Ok(checks::judge(snapshot::gather(source, options).await?, options))
}
