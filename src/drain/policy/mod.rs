//! The eviction policy: which pods leave a node, in which order, and whether one may go now.
//!
//! It has no clock and does no I/O. The check plays it to the end on a snapshot, and the executor
//! plays it on watches, so both fill a [`DrainState`] and call [`next_steps`].

mod decision;
mod exceptions;
pub mod filters;
mod guards;
mod order;
mod state;
#[cfg(test)]
mod tests;

pub use decision::{Decision, WaitReason, next_steps};
pub use guards::Guards;
pub use order::{LeavingPod, Wave, eviction_order, waves};
pub use state::{
    DrainState, EvictionStage, Health, PdbState, PodId, PodState, Replicas, ServiceState,
    SurgeRule, expected_replicas, is_starting,
};
