//! The requests by which a drain changes nodes, pods and the status of PDBs.

pub mod cordon;
pub mod eviction;
pub mod node_event;
pub mod pod;
pub mod reservation;
pub mod restore;
mod surplus;
pub mod withdrawal;

/// The field manager of every write.
pub const MANAGER: &str = "kubectl-safeops";
