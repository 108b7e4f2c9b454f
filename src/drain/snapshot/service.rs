//! Services, and how each routes requests to its pods.

use crate::k8s::{Meta, Selector, Str, StringMap};

objects! {
    /// A Service.
    pub struct Service {
        pub metadata: Meta,
        pub spec: ServiceSpec,
    }

    /// The pods that a Service selects, and how requests reach them.
    pub struct ServiceSpec {
        /// An empty selector selects no pod.
        pub selector: StringMap,
        pub r#type: Str,
        #[serde(rename = "clusterIP")]
        cluster_ip: Str,
        pub publish_not_ready_addresses: bool,
        external_traffic_policy: Str,
        internal_traffic_policy: Str,
    }
}

impl Service {
    pub fn is_headless(&self) -> bool {
        self.spec.cluster_ip == "None"
    }

    /// Whether a node forwards requests from outside the cluster only to its own pods.
    pub fn is_external_local(&self) -> bool {
        self.spec.external_traffic_policy == "Local"
    }

    /// Whether clients in the cluster reach only the pods of their own node.
    pub fn is_internal_local(&self) -> bool {
        self.spec.internal_traffic_policy == "Local"
    }

    /// Whether each node needs an endpoint of its own.
    pub fn is_local(&self) -> bool {
        self.is_external_local() || self.is_internal_local()
    }

    pub fn selects(&self, labels: &StringMap) -> bool {
        !self.spec.selector.is_empty() && Selector::from(&self.spec.selector).matches(labels)
    }
}
