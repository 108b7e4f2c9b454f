//! Whether a pod stays on its node when the node is drained.

use super::{Controller, Pod, Taint};

/// The annotation that the kubelet puts on the mirror of a static pod.
pub(crate) const MIRROR: &str = "kubernetes.io/config.mirror";

/// What binds a pod to its node, so that an eviction cannot move the pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeBinding {
    /// The pod is the mirror of a static pod, which the kubelet runs from a file.
    Mirror,
    DaemonSet,
    /// A custom controller, such as OpenKruise's DaemonSet, pins the pod to the node as a DaemonSet
    /// does, and lets it tolerate a cordon.
    CustomController,
}

impl Pod {
    pub fn node_binding(&self) -> Option<NodeBinding> {
        if self.annotations.contains(MIRROR) {
            return Some(NodeBinding::Mirror);
        }
        match Controller::of(self.controller.as_deref()?) {
            Some(Controller::DaemonSet) => Some(NodeBinding::DaemonSet),
            None if self.spec.names_node_by_field() && self.spec.tolerates(&Taint::CORDON) => {
                Some(NodeBinding::CustomController)
            }
            _ => None,
        }
    }

    /// Whether the pod is on its node after a drain, and no replacement starts elsewhere.
    pub fn stays_on_node(&self) -> bool {
        match self.node_binding() {
            Some(NodeBinding::Mirror | NodeBinding::DaemonSet) => true,
            // A controller does not put back a pod that does one piece of work.
            Some(NodeBinding::CustomController) => !self.can_finish(),
            None => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::drain::sample::{self, with};

    fn owned_by(api_version: &str, kind: &str) -> Value {
        let owner = json!({"apiVersion": api_version, "kind": kind, "controller": true});
        json!({"metadata": {"ownerReferences": [owner]}})
    }

    #[test]
    fn only_a_pod_that_is_put_back_stays() {
        let name = json!({"key": "metadata.name", "operator": "In", "values": ["a"]});
        let pinned = json!({
            "tolerations": [{"operator": "Exists"}],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution":
                {"nodeSelectorTerms": [{"matchFields": [name]}]}}},
        });
        let pinned_task = with(pinned.clone(), json!({"restartPolicy": "Never"}));
        let kruise = owned_by("apps.kruise.io/v1alpha1", "DaemonSet");
        for (patch, spec, stays) in [
            (json!({}), pinned.clone(), false),
            (owned_by("apps/v1", "DaemonSet"), json!({}), true),
            (json!({"metadata": {"annotations": {MIRROR: "1"}}}), json!({}), true),
            (owned_by("v1", "Node"), json!({}), false),
            (kruise.clone(), pinned, true),
            (kruise.clone(), pinned_task, false),
            (kruise, json!({}), false),
        ] {
            let pod = with(sample::pod("agent-1", "a", spec), patch);
            let cluster = sample::cluster([sample::node("a"), pod.clone()]);
            assert_eq!(cluster.pods.all()[0].stays_on_node(), stays, "{pod}");
        }
    }
}
