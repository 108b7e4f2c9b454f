//! What the executor keeps of each object that a watch shows.
//!
//! A node's record is the annotation in which a drain notes its cordon and what it awaits.

use jiff::Timestamp;
use k8s_openapi::api::{core, discovery};
use rustc_hash::FxHashSet;
use serde_json::Value;

use super::watches::Watch;
use crate::drain::snapshot::record::NodeRecord;
use crate::drain::snapshot::{Attachment, Interner, Node, Pdb, Pod};
use crate::k8s::{DecodeError, Str, decode};

/// An object from any of the executor's watches.
#[derive(Clone, Debug)]
pub(crate) enum Object {
    Node(CordonedNode),
    Pod(Box<ObservedPod>),
    Pdb(Box<Pdb>),
    VolumeAttachment(Box<Attachment>),
    EndpointSlice(EndpointSlice),
    Workload(ObservedWorkload),
    Event(WarningEvent),
}

/// A node that this drain or anyone else has cordoned.
#[derive(Clone, Debug)]
pub(crate) struct CordonedNode {
    pub name: Str,
    pub is_ready: bool,
    /// The record of the drain that cordoned the node, if there is one that can be read.
    pub record: Option<NodeRecord>,
}

/// A pod as a watch shows it.
#[derive(Clone, Debug)]
pub(crate) struct ObservedPod {
    pub pod: Pod,
    /// Why the pod is not ready, in the words of the scheduler or the kubelet.
    pub reason: Option<String>,
}

/// One EndpointSlice of a Service.
#[derive(Clone, Debug)]
pub(crate) struct EndpointSlice {
    pub name: Str,
    pub service: Str,
    /// The UIDs of the slice's ready pods.
    pub ready: FxHashSet<Str>,
}

/// A Deployment, a StatefulSet or another controller of replicas, as a watch shows it.
#[derive(Clone, Debug)]
pub(crate) struct ObservedWorkload {
    pub name: Str,
    /// `spec.replicas`, or zero for a workload that is being deleted.
    pub desired: usize,
    /// Why the controller cannot create a pod.
    pub failure: Option<String>,
}

/// An Event of the type `Warning`.
#[derive(Clone, Debug)]
pub(crate) struct WarningEvent {
    pub name: Str,
    /// The UID of the object that the Event is about.
    pub involved_uid: Str,
    pub message: String,
    pub last_seen: Option<Timestamp>,
}

impl Object {
    /// Decodes one object of this watch.
    pub(crate) fn decode(
        watch: &Watch,
        json: &[u8],
        interner: &mut Interner,
    ) -> Result<Self, DecodeError> {
        Ok(match watch {
            Watch::CordonedNodes => Self::Node(CordonedNode::new(decode(json)?)),
            Watch::PodsOn(_) | Watch::Replicas(..) => {
                Self::Pod(Box::new(ObservedPod::decode(json, interner)?))
            }
            Watch::Pdbs(_) => Self::Pdb(decode(json)?),
            Watch::VolumeAttachments => Self::VolumeAttachment(decode(json)?),
            Watch::EndpointSlices(_) => Self::EndpointSlice(EndpointSlice::new(decode(json)?)),
            Watch::Workloads(..) => Self::Workload(ObservedWorkload::new(&decode(json)?)),
            Watch::WarningEvents(_) => Self::Event(WarningEvent::new(decode(json)?)),
        })
    }

    /// What tells the object from the others of its watch.
    pub(crate) fn key(&self) -> Str {
        match self {
            Self::Pod(observed) => observed.pod.uid.clone(),
            Self::Pdb(pdb) => pdb_key(&pdb.metadata.namespace, &pdb.metadata.name),
            Self::VolumeAttachment(attachment) => attachment.metadata.name.clone(),
            Self::Node(CordonedNode { name, .. })
            | Self::EndpointSlice(EndpointSlice { name, .. })
            | Self::Workload(ObservedWorkload { name, .. })
            | Self::Event(WarningEvent { name, .. }) => name.clone(),
        }
    }

    pub(crate) fn as_pod(&self) -> Option<&ObservedPod> {
        match self {
            Self::Pod(pod) => Some(pod),
            _ => None,
        }
    }

    pub(crate) fn as_node(&self) -> Option<&CordonedNode> {
        match self {
            Self::Node(node) => Some(node),
            _ => None,
        }
    }
}

/// The [`Object::key`] of a PDB. One watch may show the PDBs of several namespaces.
pub(crate) fn pdb_key(namespace: &str, name: &str) -> Str {
    format!("{namespace}/{name}").into()
}

impl CordonedNode {
    pub(crate) fn new(node: Node) -> Self {
        let record = NodeRecord::on(&node.metadata).ok().flatten();
        Self { is_ready: node.is_ready(), name: node.metadata.name, record }
    }
}

impl ObservedPod {
    fn decode(json: &[u8], interner: &mut Interner) -> Result<Self, DecodeError> {
        let pod = interner.pod(decode(json)?);
        // Only an unready pod is worth decoding a second time, for the whole of its status.
        let reason = if pod.is_active() && !pod.is_ready() {
            why_not_ready(&decode::<Value>(json)?["status"])
        } else {
            None
        };
        Ok(Self { pod, reason })
    }
}

impl EndpointSlice {
    fn new(slice: discovery::v1::EndpointSlice) -> Self {
        let mut ready = FxHashSet::default();
        for endpoint in slice.endpoints.into_iter().flatten() {
            let is_ready = endpoint.conditions.and_then(|conditions| conditions.ready);
            // The API takes a missing condition as true.
            if is_ready.unwrap_or(true)
                && let Some(uid) = endpoint.target_ref.and_then(|target| target.uid)
            {
                ready.insert(Str::from(uid));
            }
        }
        let mut labels = slice.metadata.labels.unwrap_or_default();
        Self {
            name: slice.metadata.name.unwrap_or_default().into(),
            service: labels.remove("kubernetes.io/service-name").unwrap_or_default().into(),
            ready,
        }
    }
}

impl ObservedWorkload {
    fn new(object: &Value) -> Self {
        let is_deleted = !object["metadata"]["deletionTimestamp"].is_null();
        let replicas = object["spec"]["replicas"].as_u64().and_then(|count| count.try_into().ok());
        Self {
            name: object["metadata"]["name"].as_str().unwrap_or_default().into(),
            desired: if is_deleted { 0 } else { replicas.unwrap_or(1) },
            failure: condition_message(&object["status"], "ReplicaFailure", "True"),
        }
    }
}

impl WarningEvent {
    fn new(event: core::v1::Event) -> Self {
        let last_timestamp = event.last_timestamp.map(|time| time.0);
        Self {
            name: event.metadata.name.unwrap_or_default().into(),
            involved_uid: event.involved_object.uid.unwrap_or_default().into(),
            message: event.message.unwrap_or_default().trim_end_matches('.').into(),
            last_seen: last_timestamp.or(event.event_time.map(|time| time.0)),
        }
    }
}

/// The scheduler's message for a pod with no node, or else why its first waiting container waits.
fn why_not_ready(status: &Value) -> Option<String> {
    if let Some(message) = condition_message(status, "PodScheduled", "False") {
        return Some(message);
    }
    items(&status["initContainerStatuses"])
        .iter()
        .chain(items(&status["containerStatuses"]))
        .find_map(|container| without_full_stop(&container["state"]["waiting"]["reason"]))
}

/// The message of the condition with this type, if that condition has this value.
fn condition_message(status: &Value, condition_type: &str, value: &str) -> Option<String> {
    let condition = items(&status["conditions"])
        .iter()
        .find(|condition| condition["type"] == condition_type && condition["status"] == value)?;
    without_full_stop(&condition["message"])
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn without_full_stop(text: &Value) -> Option<String> {
    Some(text.as_str()?.trim_end_matches('.').into())
}
