//! Carries a plan out.
//!
//! The executor is told of each reply and watch event, asks the policy for the next steps on the
//! cluster as it is now, and returns the requests to send. It does no I/O and reads no clock: `driver`
//! and `requests` do that. `shared` runs one executor for all the nodes of a roll.
//!
//! # Terms
//!
//! - A *run* is the life of one executor. Its random name is in each record that it writes.
//! - A node is named by its *index*, which is its position in the run.
//! - A node's *record* is the annotation that says who cordoned it, and what the drain awaits.
//! - A workload is *awaited* if the node is drained only once it has *recovered*, which is when it
//!   has its *goal* of ready pods again.
//! - A PDB's *gate* lets one request at a time ask that PDB, and says when to ask again.
//! - A request is *unconfirmed* if it got no clear answer, so that the server may have acted.
//!
//! `policy` explains detaching, surging, withdrawing and settling.
//!
//! # Invariants
//!
//! - The plan only supplies facts that no watch shows. Every decision is made on the watches.
//! - No pod is touched while a watch of nodes or pods is stale, or before the watch has shown the
//!   cordon of the pod's node.
//! - A pod has at most one write in flight.
//! - A pod that a request may have taken out of service is not counted as ready.
//! - A node is drained only once a fresh list has shown no pod on it that must leave.
//! - A run that stops rolls back its surges and gives back its places in PDBs. It removes a cordon
//!   only from a node that has lost no pod.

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
mod policy_input;
mod progress;
mod recovery;
mod requests;
mod run_view;
mod shared;
#[cfg(test)]
mod tests;
mod watches;

use std::time::Duration;

use crate::k8s::Str;
use crate::report::Finding;
pub(crate) use driver::execute;
pub use shared::{Joining, execute_shared};

/// How long the server may be out of reach before the drain gives up.
const LONGEST_OUTAGE: Duration = Duration::from_secs(120);
/// For this long, a server that has just started may refuse a caller whom it then accepts.
const SERVER_WARM_UP: Duration = Duration::from_secs(10);

/// How a drain ended.
pub struct Outcome {
    pub nodes: Vec<NodeOutcome>,
    pub findings: Vec<Finding>,
    /// A signal ended the drain.
    pub interrupted: bool,
}

/// How the drain of one node ended.
pub struct NodeOutcome {
    pub name: Str,
    pub result: NodeResult,
    /// The pods that have left, as `NS/NAME`.
    pub moved: Vec<String>,
    /// The pods that should have left and have not, as `NS/NAME`.
    pub remaining: Vec<String>,
}

/// The state in which a drain leaves a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeResult {
    Drained,
    /// The node is not drained, and is still cordoned.
    Cordoned,
    /// The node is as the drain found it.
    Unchanged,
}

/// A random name for a run, which tells its records from those of other runs.
pub fn new_run() -> Str {
    std::iter::repeat_with(fastrand::lowercase).take(8).collect()
}
