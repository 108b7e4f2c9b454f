//! A drain as the user sees it: its plan before, and its outcome after.

mod action;
pub mod all_nodes;
pub mod missing_flags;
pub mod node_findings;
pub mod outcome;
pub mod plan;

/// The subcommand, as reports name it.
pub const COMMAND: &str = "drain";
