//! Carries a plan out. The executor hears the server's replies and watches, and asks the policy for
//! the next steps on the cluster as it is now; the plan only briefs it. Only `driver` does I/O.
//! `shared` runs one executor for the nodes of a roll.

mod cache;
mod diagnosis;
mod driver;
mod evictions;
mod executor;
mod messages;
mod nodes;
mod objects;
mod other_drains;
mod pdb_gates;
mod progress;
mod recovery;
mod run_view;
mod shared;
#[cfg(test)]
mod tests;
mod watches;

use std::time::Duration;

use crate::k8s::Str;
use crate::report::Finding;
pub use driver::execute;
pub use shared::{Joining, execute_shared};

/// How long the server may be out of reach.
const OUTAGE: Duration = Duration::from_secs(120);
/// A server that has just started may refuse a caller whom it accepts a moment later.
const WARM_UP: Duration = Duration::from_secs(10);

pub struct Outcome {
    pub nodes: Vec<NodeOutcome>,
    pub findings: Vec<Finding>,
    pub interrupted: bool,
}

pub struct NodeOutcome {
    pub name: Str,
    pub result: NodeResult,
    /// As `NS/NAME`.
    pub moved: Vec<String>,
    pub remaining: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeResult {
    Drained,
    /// Not drained, and still cordoned.
    Cordoned,
    /// As it was found.
    Unchanged,
}

/// Tells one run's records from another's.
pub fn new_run() -> Str {
    std::iter::repeat_with(fastrand::lowercase).take(8).collect()
}
