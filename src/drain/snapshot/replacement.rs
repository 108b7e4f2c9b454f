//! The pod that a controller will create for one that is evicted.

use std::sync::Arc;

use super::{Pod, PodSpec, Workload};
use crate::k8s::StringMap;

/// The pod that will take the place of `old`.
#[derive(Clone, Debug)]
pub struct Replacement<'a> {
    pub old: &'a Pod,
    /// The controller whose template is used. Without one, the new pod is taken to be like the old.
    pub owner: Option<&'a Workload>,
    pub labels: Arc<StringMap>,
    pub spec: Arc<PodSpec>,
}
