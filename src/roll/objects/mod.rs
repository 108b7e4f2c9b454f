//! The few facts that a roll keeps of each node and each pod, for as long as it runs.

mod node;
mod pod;

pub use crate::drain::Lifecycle;
pub use node::{Node, node_ref};
pub use pod::{Pod, PodState};
