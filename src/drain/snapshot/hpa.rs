//! HorizontalPodAutoscalers, which set the number of a workload's replicas.

use crate::k8s::{Meta, OwnerReference};

objects! {
    /// A HorizontalPodAutoscaler.
    pub struct Hpa {
        pub metadata: Meta,
        pub spec: HpaSpec,
    }

    /// The workload that a HorizontalPodAutoscaler scales, and the limits on its replicas.
    pub struct HpaSpec {
        pub min_replicas: Option<u32>,
        pub max_replicas: u32,
        pub scale_target_ref: OwnerReference,
    }
}
