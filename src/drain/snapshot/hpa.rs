//! HorizontalPodAutoscalers.

use crate::k8s::{Meta, OwnerReference};

objects! {
    pub struct Hpa {
        pub metadata: Meta,
        pub spec: HpaSpec,
    }

    pub struct HpaSpec {
        pub min_replicas: Option<u32>,
        pub max_replicas: u32,
        pub scale_target_ref: OwnerReference,
    }
}
