//! NetworkPolicies, as far as they select pods.

use crate::k8s::{Meta, Selector};

objects! {
    /// A NetworkPolicy, reduced to its pod selectors.
    pub struct NetworkPolicy {
        pub metadata: Meta,
        spec: NetworkPolicySpec,
    }

    struct NetworkPolicySpec {
        pod_selector: Selector,
        ingress: Vec<NetworkRule>,
        egress: Vec<NetworkRule>,
    }

    struct NetworkRule {
        #[serde(alias = "from", alias = "to")]
        peers: Vec<NetworkPeer>,
    }

    struct NetworkPeer {
        pod_selector: Selector,
    }
}

impl NetworkPolicy {
    /// The selectors of the pods that the policy applies to, and of their peers.
    pub fn pod_selectors(&self) -> impl Iterator<Item = &Selector> {
        let peers = self.spec.ingress.iter().chain(&self.spec.egress).flat_map(|rule| &rule.peers);
        peers.map(|peer| &peer.pod_selector).chain([&self.spec.pod_selector])
    }
}
