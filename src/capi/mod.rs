//! What a cluster autoscaler with the Cluster API provider will touch, and whether it may.
//!
//! A snapshot is read, and each autoscaler in it is assessed: how it is set up, the node groups that
//! it discovers, and its correction. The checks turn assessments into findings.

mod assessment;
mod assessments;
mod autoscaler;
mod bounds;
mod chart;
mod check;
mod clients;
mod cluster;
mod correct;
mod correction;
mod discovery;
mod error;
mod generate;
mod group;
mod helm;
pub mod ids;
mod inventory;
mod keys;
mod options;
mod permissions;
mod reader;
mod release;
mod shared_account;
mod snapshot;
mod topology;
mod version;
mod view;

use crate::cluster::Source;
use crate::report::Report;
use assessments::Assessments;
pub use discovery::Spec as DiscoverySpec;
pub use error::Error;
pub use generate::{Generated, generate};
pub use inventory::DEFAULT_API_GROUP;
pub use options::Options;
pub use snapshot::{is_absent, names};

/// Where there is no autoscaler, the report is [`Report::not_applicable`].
pub async fn check(source: &Source, options: &Options) -> Result<Report, Error> {
    let namespace = options.namespace.as_deref().unwrap_or(source.default_namespace());
    let snapshot = snapshot::gather(source, namespace, options.api_group()).await?;
    let assessments = Assessments::new(&snapshot, options)?;
    let mut findings = check::all(&assessments);
    shared_account::withhold(source, &snapshot, &mut findings).await?;
    Ok(view::report(&assessments, findings))
}
