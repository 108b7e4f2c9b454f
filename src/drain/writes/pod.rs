//! The patches by which a drain detaches a pod, restores it, and takes it out of its Services.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::MANAGER;
use crate::cluster::{ApiError, Client, Request};
use crate::drain::snapshot::record::{self, Detached, HASH, Identity, WITHDRAWN};
use crate::drain::snapshot::{Interner, Pod, WirePod};
use crate::k8s::Kind;

/// Holds only if the pod is still as it was seen.
fn patch(pod: &Pod, subresource: &str, mut patch: Value) -> Request {
    patch["metadata"]["resourceVersion"] = json!(pod.resource_version);
    let path = Kind::POD.object_path(&pod.namespace, &pod.name) + subresource;
    Request::strategic_patch(&path, &patch).parameter("fieldManager", MANAGER)
}

fn reference(kind: &str, owner: &Identity) -> Value {
    json!({"apiVersion": "apps/v1", "kind": kind, "name": owner.name, "uid": owner.uid})
}

/// The reference lets the garbage collector take the pod with its Deployment.
pub fn detach(pod: &Pod, detached: &Detached) -> Request {
    let metadata = json!({
        "labels": {HASH: null},
        "annotations": {record::ON_POD: record::write(detached)},
        "ownerReferences": [reference("Deployment", &detached.deployment)],
    });
    patch(pod, "", json!({"metadata": metadata}))
}

/// The ReplicaSet adopts the pod by its label; if it is gone, the reference takes the pod too.
pub fn restore(pod: &Pod, detached: &Detached) -> Request {
    let metadata = json!({
        "labels": {HASH: detached.hash},
        "annotations": {record::ON_POD: null},
        "ownerReferences": [
            {"$patch": "delete", "uid": detached.deployment.uid},
            reference("ReplicaSet", &detached.replica_set),
        ],
    });
    patch(pod, "", json!({"metadata": metadata}))
}

/// It needs no undo: the kubelet sets `Ready` back at its next status pass.
pub fn withdraw(pod: &Pod) -> Request {
    let not_ready = json!({
        "type": "Ready",
        "status": "False",
        "reason": WITHDRAWN,
        "message": "Taken out of its Services ahead of its eviction",
        "lastTransitionTime": api_time(Timestamp::now()),
    });
    patch(pod, "/status", json!({"status": {"conditions": [not_ready]}}))
}

/// A time as the API stores it, in whole seconds.
pub(super) fn api_time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// The pod as the server has it now, unless it is terminating or gone.
pub(super) async fn read_again(client: &Client, pod: &Pod) -> Result<Option<Pod>, ApiError> {
    let get = Request::get(&Kind::POD.object_path(&pod.namespace, &pod.name));
    let current = match client.read_as::<WirePod>(&get).await {
        Err(error) if error.code() == Some(404) => return Ok(None),
        read => Interner::default().pod(read?),
    };
    Ok((current.uid == pod.uid && current.deletion.is_none()).then_some(current))
}
