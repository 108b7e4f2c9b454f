//! What the executor keeps of each object that a watch shows.

use jiff::Timestamp;
use rustc_hash::FxHashSet;
use serde_json::Value;

use super::watches::Watch;
use crate::drain::snapshot::record::NodeRecord;
use crate::drain::snapshot::{Attachment, Interner, Node, Pdb, Pod};
use crate::k8s::{DecodeError, Str, decode};

#[derive(Clone, Debug)]
pub enum Object {
    Node(CordonedNode),
    Pod(Box<ObservedPod>),
    Pdb(Box<Pdb>),
    VolumeAttachment(Box<Attachment>),
    EndpointSlice(EndpointSlice),
    Workload(ObservedWorkload),
    Event(WarningEvent),
}

#[derive(Clone, Debug)]
pub struct CordonedNode {
    pub name: Str,
    pub is_ready: bool,
    pub record: Option<NodeRecord>,
}

#[derive(Clone, Debug)]
pub struct ObservedPod {
    pub pod: Pod,
    /// Why it is not ready, in the words of the scheduler or the kubelet.
    pub reason: Option<String>,
}

#[derive(Clone, Debug)]
pub struct EndpointSlice {
    pub name: Str,
    pub service: Str,
    /// The UIDs of its ready pods.
    pub ready: FxHashSet<Str>,
}

#[derive(Clone, Debug)]
pub struct ObservedWorkload {
    pub name: Str,
    pub desired: usize,
    /// Why its controller cannot create a pod.
    pub failure: Option<String>,
}

#[derive(Clone, Debug)]
pub struct WarningEvent {
    pub name: Str,
    /// The UID of the object that it is about.
    pub about: Str,
    pub message: String,
    pub last: Option<Timestamp>,
}

impl Object {
    pub fn decode(
        watch: &Watch,
        json: &[u8],
        interner: &mut Interner,
    ) -> Result<Self, DecodeError> {
        Ok(match watch {
            Watch::CordonedNodes => {
                let node: Node = decode(json)?;
                let record = NodeRecord::on(&node.metadata).ok().flatten();
                Self::Node(CordonedNode {
                    is_ready: node.is_ready(),
                    name: node.metadata.name,
                    record,
                })
            }
            Watch::PodsOn(_) | Watch::Replicas(..) => {
                let pod = interner.pod(decode(json)?);
                let status = if pod.is_active() && !pod.is_ready() {
                    decode::<Value>(json)?["status"].take()
                } else {
                    Value::Null
                };
                Self::Pod(ObservedPod { pod, reason: reason(&status) }.into())
            }
            Watch::Pdbs(_) => Self::Pdb(decode(json)?),
            Watch::VolumeAttachments => Self::VolumeAttachment(decode(json)?),
            Watch::EndpointSlices(_) => Self::EndpointSlice(endpoint_slice(decode(json)?)),
            Watch::Workloads(..) => Self::Workload(workload(&decode(json)?)),
            Watch::WarningEvents(_) => Self::Event(event(decode(json)?)),
        })
    }

    /// What tells it from the others of its watch.
    pub fn key(&self) -> Str {
        match self {
            Self::Pod(it) => it.pod.uid.clone(),
            Self::Pdb(it) => pdb_key(&it.metadata.namespace, &it.metadata.name),
            Self::VolumeAttachment(it) => it.metadata.name.clone(),
            Self::Node(CordonedNode { name, .. })
            | Self::EndpointSlice(EndpointSlice { name, .. })
            | Self::Workload(ObservedWorkload { name, .. })
            | Self::Event(WarningEvent { name, .. }) => name.clone(),
        }
    }
}

pub fn pdb_key(namespace: &str, name: &str) -> Str {
    format!("{namespace}/{name}").into()
}

fn items<'v>(status: &'v Value, key: &str) -> impl Iterator<Item = &'v Value> + use<'v> {
    status[key].as_array().into_iter().flatten()
}

fn condition<'v>(status: &'v Value, r#type: &str, value: &str) -> Option<&'v Value> {
    items(status, "conditions").find(|it| it["type"] == r#type && it["status"] == value)
}

fn sentence(text: &Value) -> Option<String> {
    Some(text.as_str()?.trim_end_matches('.').into())
}

fn reason(status: &Value) -> Option<String> {
    let mut containers =
        items(status, "initContainerStatuses").chain(items(status, "containerStatuses"));
    let unscheduled =
        condition(status, "PodScheduled", "False").and_then(|it| sentence(&it["message"]));
    unscheduled.or_else(|| containers.find_map(|it| sentence(&it["state"]["waiting"]["reason"])))
}

fn endpoint_slice(slice: k8s_openapi::api::discovery::v1::EndpointSlice) -> EndpointSlice {
    let ready = (slice.endpoints.into_iter().flatten())
        .filter(|it| it.conditions.as_ref().is_none_or(|it| it.ready != Some(false)))
        .filter_map(|it| Some(it.target_ref?.uid?.into()));
    let service = slice.metadata.labels.unwrap_or_default().remove("kubernetes.io/service-name");
    let name = slice.metadata.name.unwrap_or_default().into();
    EndpointSlice { name, service: service.unwrap_or_default().into(), ready: ready.collect() }
}

fn workload(object: &Value) -> ObservedWorkload {
    let is_deleted = !object["metadata"]["deletionTimestamp"].is_null();
    let replicas = object["spec"]["replicas"].as_u64().and_then(|it| it.try_into().ok());
    ObservedWorkload {
        name: object["metadata"]["name"].as_str().unwrap_or_default().into(),
        desired: if is_deleted { 0 } else { replicas.unwrap_or(1) },
        failure: condition(&object["status"], "ReplicaFailure", "True")
            .and_then(|it| sentence(&it["message"])),
    }
}

fn event(event: k8s_openapi::api::core::v1::Event) -> WarningEvent {
    WarningEvent {
        name: event.metadata.name.unwrap_or_default().into(),
        about: event.involved_object.uid.unwrap_or_default().into(),
        message: event.message.unwrap_or_default().trim_end_matches('.').into(),
        last: event.last_timestamp.map(|it| it.0).or(event.event_time.map(|it| it.0)),
    }
}
