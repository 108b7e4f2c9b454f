//! The requests by which a drain changes nodes, pods and the status of PDBs.

pub(crate) mod cordon;
pub(crate) mod eviction;
pub(crate) mod node_event;
pub(crate) mod pod;
pub(crate) mod reservation;
pub(crate) mod restore;
mod surplus;
pub(crate) mod withdrawal;

/// The field manager of every write.
pub const MANAGER: &str = "kubectl-safeops";
