//! What a drain can tell from one pod alone, for a roll, which follows pods between its drains.

use super::snapshot::{
    Controller, Interner, NodeBinding, Pod, UNSCHEDULABLE, WorkloadRef, Workloads,
};
use super::{etcd, operators};
use crate::k8s::{DecodeError, ObjectRef, decode};

/// A pod's part in its workload and in the cluster.
pub struct PodFacts {
    /// The pod's workload. A static pod, and a pod with no controller, is its own.
    pub workload: ObjectRef,
    pub lifecycle: Lifecycle,
    /// The kubelet's reason that the pod fails. Waiting for a node is no failure.
    pub failure: Option<&'static str>,
    /// Whether the labels of a known operator say that the pod is a primary.
    pub is_operators_primary: bool,
    pub is_etcd_member: bool,
}

/// What becomes of a pod when its node is drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifecycle {
    /// The pod is not evicted, like a DaemonSet's pod or a static pod.
    StaysOnNode,
    /// Its replacement is created as soon as it is evicted.
    ReplacedAtOnce,
    /// Its replacement may be created only once it is gone.
    ReplacedWhenGone,
    /// It is a Job's pod, or has no controller.
    RunsOnce,
}

pub fn decode_pod(json: &[u8]) -> Result<Pod, DecodeError> {
    Ok(Interner::default().pod(decode(json)?))
}

impl PodFacts {
    pub fn new(pod: &Pod) -> Self {
        let workload = WorkloadRef::of(pod, &Workloads::default());
        let lifecycle = match workload.replica_controller() {
            _ if pod.stays_on_node() => Lifecycle::StaysOnNode,
            Some(Controller::StatefulSet) => Lifecycle::ReplacedWhenGone,
            Some(_) => Lifecycle::ReplacedAtOnce,
            None if pod.controller.is_none() || workload.is(Controller::Job) => Lifecycle::RunsOnce,
            None => Lifecycle::ReplacedWhenGone,
        };
        let is_static = pod.node_binding() == Some(NodeBinding::Mirror);
        Self {
            workload: if is_static { pod.object() } else { workload.object() },
            lifecycle,
            failure: pod.failure().filter(|reason| *reason != UNSCHEDULABLE),
            is_operators_primary: operators::is_primary(pod),
            is_etcd_member: etcd::is_member(pod),
        }
    }
}
