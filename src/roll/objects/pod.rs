//! What a roll keeps of a Pod.
//!
//! To *withdraw* a pod is to mark it not ready, so that it leaves its Services.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ContainerState;
use serde::Deserialize;

use crate::drain::{self, Lifecycle, PodFacts};
use crate::k8s::{DecodeError, Kind, ObjectRef, Str, StringMap, decode};

/// A Pod, reduced to what a roll reads.
#[derive(Clone, Debug)]
pub(crate) struct Pod {
    pub uid: Str,
    pub namespace: Str,
    pub name: Str,
    pub labels: Arc<StringMap>,
    /// The name of its node, which is empty until the pod is scheduled.
    pub node: Str,
    pub workload: ObjectRef,
    pub lifecycle: Lifecycle,
    pub state: PodState,
    /// When the first of its running containers started, by its node's clock. This is read only for
    /// a pod that stays on its node.
    pub started: Option<Timestamp>,
    /// Whether a drain has taken the pod out of its ReplicaSet, so that a replacement starts first.
    pub is_detached: bool,
    /// Whether the labels of a known operator say that the pod is a primary.
    pub is_operators_primary: bool,
    pub is_etcd_member: bool,
}

/// How healthy a pod is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PodState {
    Starting,
    Ready,
    /// The pod is healthy, but a drain or a roll has marked it not ready.
    Withdrawn,
    /// The text is the kubelet's reason, or "no longer Ready".
    Failing(&'static str),
    /// The pod is terminating, or has finished.
    Ending,
}

/// The fields of a Pod's JSON that the drain's own type leaves out.
#[derive(Default, Deserialize)]
#[serde(default)]
struct WirePod {
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    container_statuses: Vec<WireContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireContainerStatus {
    state: ContainerState,
}

/// When the first of the pod's running containers started.
fn decode_first_start(json: &[u8]) -> Result<Option<Timestamp>, DecodeError> {
    let containers = decode::<WirePod>(json)?.status.container_statuses;
    let starts = containers.into_iter().filter_map(|container| container.state.running?.started_at);
    Ok(starts.map(|time| time.0).min())
}

impl Pod {
    pub(crate) fn decode(json: &[u8]) -> Result<Self, DecodeError> {
        let mut pod = Self::from_snapshot(&drain::decode_pod(json)?);
        if pod.stays_on_node() {
            pod.started = decode_first_start(json)?;
        }
        Ok(pod)
    }

    /// The pod of a drain's snapshot, which does not know when the containers started.
    pub(crate) fn from_snapshot(pod: &drain::Pod) -> Self {
        let facts = PodFacts::new(pod);
        let state = if !pod.is_active() {
            PodState::Ending
        } else if pod.is_ready() {
            PodState::Ready
        } else if pod.is_withdrawn() {
            PodState::Withdrawn
        } else {
            facts.failure.map_or(PodState::Starting, PodState::Failing)
        };
        Self {
            uid: pod.uid.clone(),
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            labels: pod.labels.clone(),
            node: pod.node.clone(),
            workload: facts.workload,
            lifecycle: facts.lifecycle,
            state,
            started: None,
            is_detached: pod.detached().is_some(),
            is_operators_primary: facts.is_operators_primary,
            is_etcd_member: facts.is_etcd_member,
        }
    }

    /// A withdrawn pod counts as ready, since its kubelet is about to mark it ready again.
    pub(crate) fn is_ready(&self) -> bool {
        matches!(self.state, PodState::Ready | PodState::Withdrawn)
    }

    /// Whether the pod should be ready, and is not. A pod that runs once need never be.
    pub(crate) fn is_unready(&self) -> bool {
        matches!(self.state, PodState::Starting | PodState::Failing(_))
            && self.lifecycle != Lifecycle::RunsOnce
    }

    /// Whether a drain leaves the pod where it is, like a DaemonSet's pod or a static pod.
    pub(crate) fn stays_on_node(&self) -> bool {
        self.lifecycle == Lifecycle::StaysOnNode
    }

    /// Whether a controller keeps the pod on its node, as opposed to the kubelet with a static pod.
    pub(crate) fn is_daemon(&self) -> bool {
        self.stays_on_node() && self.workload.kind != Kind::POD.name
    }

    /// Whether a controller replaces the pod on another node.
    pub(crate) fn is_replica(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::ReplacedAtOnce | Lifecycle::ReplacedWhenGone)
    }
}
