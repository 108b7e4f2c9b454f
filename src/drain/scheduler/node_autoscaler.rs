//! Whether a node autoscaler is there to add a node when a replacement needs one.

use crate::drain::snapshot::{Pod, Snapshot, Software};

/// The cluster's node autoscaler, such as Karpenter.
pub(crate) struct NodeAutoscaler<'a> {
    pub name: &'static str,
    /// The autoscaler's active pods. A managed autoscaler runs outside the cluster, and has none.
    pods: Vec<&'a Pod>,
}

impl<'a> NodeAutoscaler<'a> {
    pub(crate) fn new(cluster: &'a Snapshot) -> Option<Self> {
        let is_autoscaler = |pod: &&Pod| pod.spec.software == Some(Software::NodeAutoscaler);
        let pods = cluster.pods.all().iter().filter(is_autoscaler).filter(|pod| pod.is_active());
        Some(Self { name: cluster.node_autoscaler?, pods: pods.collect() })
    }

    /// Why the autoscaler will not be running while the replacement of the `evicted` pod waits.
    pub(crate) fn obstacle(&self, evicted: Option<&Pod>) -> Option<String> {
        let mut ready = self.pods.iter().filter(|pod| pod.is_ready());
        let name = self.name;
        match (ready.next(), ready.next()) {
            (Some(only), None) if evicted.is_some_and(|pod| pod.uid == only.uid) => {
                Some(format!("{name} adds no node without this pod"))
            }
            (None, _) if !self.pods.is_empty() => {
                Some(format!("{name} has no ready pod to add one"))
            }
            _ => None,
        }
    }
}
