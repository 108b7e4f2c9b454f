//! The patches by which a drain detaches a pod, restores it, and takes it out of its Services, and the
//! reads that those patches are based on.
//!
//! A detached pod has been taken from its ReplicaSet, which then starts another.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::MANAGER;
use crate::cluster::{ApiError, Client, Request};
use crate::drain::options::Options;
use crate::drain::snapshot::record::{self, Detached, HASH, Identity, WITHDRAWN};
use crate::drain::snapshot::{Interner, Pod, WirePod};
use crate::k8s::{Kind, ListOptions, decode};

/// A patch that the server applies only if the pod is still as it was seen.
fn guarded_patch(pod: &Pod, subresource: &str, mut patch: Value) -> Request {
    patch["metadata"]["resourceVersion"] = json!(pod.resource_version);
    let path = Kind::POD.object_path(&pod.namespace, &pod.name) + subresource;
    Request::strategic_patch(&path, &patch).parameter("fieldManager", MANAGER)
}

fn owner_reference(kind: &str, owner: &Identity) -> Value {
    json!({"apiVersion": "apps/v1", "kind": kind, "name": owner.name, "uid": owner.uid})
}

/// Takes the pod from its ReplicaSet, by removing the label that the ReplicaSet selects it by. The new
/// owner reference lets the garbage collector delete the pod along with its Deployment.
pub(crate) fn detach(pod: &Pod, detached: &Detached, options: &Options) -> Request {
    let mut owners = vec![owner_reference("Deployment", &detached.deployment)];
    // `kubectl drain` gives up on a node that has a pod with no controller. A pod can have only one.
    if options.has_other_drainer {
        owners[0]["controller"] = json!(true);
        owners.push(json!({"$patch": "delete", "uid": detached.replica_set.uid}));
    }
    let metadata = json!({
        "labels": {HASH: null},
        "annotations": {record::ON_POD: record::write(detached)},
        "ownerReferences": owners,
    });
    guarded_patch(pod, "", json!({"metadata": metadata}))
}

/// Gives a detached pod back. Its ReplicaSet adopts the pod by the label. If that ReplicaSet is gone,
/// the owner reference has the garbage collector delete the pod.
pub(crate) fn restore(pod: &Pod, detached: &Detached) -> Request {
    let metadata = json!({
        "labels": {HASH: detached.hash},
        "annotations": {record::ON_POD: null},
        "ownerReferences": [
            {"$patch": "delete", "uid": detached.deployment.uid},
            owner_reference("ReplicaSet", &detached.replica_set),
        ],
    });
    guarded_patch(pod, "", json!({"metadata": metadata}))
}

/// Marks the pod not ready, which takes it out of its Services. This needs no undo: the kubelet sets
/// `Ready` back at its next status pass.
pub(crate) fn withdraw(pod: &Pod) -> Request {
    let not_ready = json!({
        "type": "Ready",
        "status": "False",
        "reason": WITHDRAWN,
        "message": "Taken out of its Services ahead of its eviction",
        "lastTransitionTime": api_time(Timestamp::now()),
    });
    guarded_patch(pod, "/status", json!({"status": {"conditions": [not_ready]}}))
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
    if current.uid != pod.uid || current.deletion.is_some() {
        return Ok(None);
    }
    Ok(Some(current))
}

pub(crate) async fn list(client: &Client, query: &ListOptions) -> Result<Vec<Pod>, ApiError> {
    let mut pods = Vec::new();
    let mut interner = Interner::default();
    let mut keep = |json: &[u8]| {
        pods.push(interner.pod(decode(json)?));
        Ok(())
    };
    client.list(&Kind::POD, query, &mut keep).await?;
    Ok(pods)
}
