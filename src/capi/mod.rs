//! What a cluster autoscaler with the Cluster API provider will touch, and whether it may.
//!
//! `snapshot` reads the autoscalers and the Cluster API objects. `autoscaler` decides what each
//! autoscaler does with those objects, `fixes` plans one correction for each, `checks` makes the
//! findings, and `view` makes the report. `generate` prints a new autoscaler.
//!
//! An autoscaler has two clients. The *management* client resizes node groups, and the *workload*
//! client watches the Nodes of one cluster. A node group of any other cluster is *foreign*: the
//! autoscaler finds no Node for its machines, and so deletes them.

mod autoscaler;
mod checks;
mod error;
mod fixes;
mod generate;
pub mod ids;
mod options;
mod snapshot;
mod view;

use crate::cluster::Source;
use crate::report::Report;
use checks::CheckContext;
pub use error::Error;
use fixes::Corrections;
pub use generate::{Generated, generate};
pub use options::Options;
pub use snapshot::{DEFAULT_API_GROUP, DiscoverySpec, is_absent, names};

/// Checks the autoscalers that the options select. Where there is none, the report is
/// [`Report::not_applicable`].
pub async fn check(source: &Source, options: &Options) -> Result<Report, Error> {
    let namespace = options.namespace.as_deref().unwrap_or(source.default_namespace());
    let snapshot = snapshot::gather(source, namespace, options.api_group()).await?;
    let assessments = autoscaler::assess_all(&snapshot, options)?;
    let corrections = Corrections::plan(&assessments, &snapshot.evaluator);
    let context = CheckContext {
        snapshot: &snapshot,
        options,
        assessments: &assessments,
        corrections: &corrections,
    };
    let mut findings = checks::run_all(&context);
    checks::withhold_shared_grants(source, &snapshot, &mut findings).await?;
    Ok(view::report(&context, findings))
}
