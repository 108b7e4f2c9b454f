//! The few facts that a roll keeps of each node and each pod, for as long as it runs.

mod node;
mod pod;

pub(crate) use crate::drain::Lifecycle;
pub(crate) use node::{Node, node_ref};
pub(crate) use pod::{Pod, PodState};
