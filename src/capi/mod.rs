//! What a cluster autoscaler with the Cluster API provider will touch, and whether it may.
//!
//! A snapshot is read, and each autoscaler in it is assessed: how it is set up, the node groups that
//! it discovers, and its correction. The checks turn assessments into findings.

mod autoscaler;
mod checks;
mod error;
mod fixes;
mod generate;
pub mod ids;
mod options;
mod snapshot;
mod view;

use crate::capi::autoscaler::Assessments;
pub use crate::capi::error::Error;
pub use crate::capi::generate::{Generated, generate};
pub use crate::capi::options::Options;
pub use crate::capi::snapshot::discovery::Spec as DiscoverySpec;
pub use crate::capi::snapshot::inventory::DEFAULT_API_GROUP;
pub use crate::capi::snapshot::{is_absent, names};
use crate::cluster::Source;
use crate::report::Report;

/// Where there is no autoscaler, the report is [`Report::not_applicable`].
pub async fn check(source: &Source, options: &Options) -> Result<Report, Error> {
    let namespace = options.namespace.as_deref().unwrap_or(source.default_namespace());
    let snapshot = snapshot::gather(source, namespace, options.api_group()).await?;
    let assessments = Assessments::new(&snapshot, options)?;
    let mut findings = checks::all(&assessments);
    checks::shared_account::withhold(source, &snapshot, &mut findings).await?;
    Ok(view::report(&assessments, findings))
}
