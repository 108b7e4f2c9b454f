//! A drain as the user sees it: its plan before, and its outcome after.

mod action;
pub(crate) mod all_nodes;
pub(crate) mod missing_flags;
pub(crate) mod node_findings;
pub(crate) mod outcome;
pub(crate) mod plan;

/// The subcommand, as reports name it.
pub(crate) const COMMAND: &str = "drain";
