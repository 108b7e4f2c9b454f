//! The eviction policy: which pods leave a node, in which order, and whether one may go now.
//!
//! The policy has no clock and does no I/O. The check runs it to the end on a snapshot, and the
//! executor runs it on what the watches show. Both fill a [`DrainState`] and call [`next_steps`].
//!
//! # Terms
//!
//! - To *detach* a pod is to take it from its ReplicaSet, which then starts a replacement while the
//!   pod still serves. A *surge* is a detach, a wait for that replacement, and then the eviction.
//! - To *withdraw* a pod is to mark it not ready, so that it leaves its Services. The pod then
//!   *settles*: it keeps running until every proxy has stopped sending it requests.
//! - A pod's *place* in its PDB is one of the disruptions that the PDB allows.
//! - A *wave* is a group of one node's pods that leave before those of the next group.
//! - A node's *turn* is its position among the nodes that are being drained.
//!
//! # Invariants
//!
//! - No two steps count on the same spare replica, the same place in a PDB or the same endpoint.
//! - No step takes a workload below its [`Replicas::min_ready`], except under `--best-effort`.
//! - The last ready endpoint of a Service is never withdrawn.
//! - A pod that nothing replaces goes after the pods of its workload and its PDB that are replaced.
//! - No pod waits for a later node, so nodes that drain together finish if they would one by one.

mod decision;
mod exceptions;
pub(crate) mod filters;
mod guards;
mod order;
mod queue;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use decision::{Decision, WaitReason, next_steps};
pub(crate) use guards::Guards;
pub(crate) use order::{LeavingPod, Wave, eviction_order, waves};
pub use state::Health;
pub use state::PdbState;
pub(crate) use state::{
    DrainState, EvictionStage, PodId, PodState, Replicas, ServiceState, SurgeRule,
    expected_replicas, is_starting,
};
