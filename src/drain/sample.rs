//! Small clusters for the tests of the rules, read as a dump would be.

use futures::FutureExt;
use serde_json::{Value, json};

use super::snapshot::gather::{Targets, gather};
use super::snapshot::{NotReady, Pod, Snapshot};
use crate::cluster::Source;
use crate::manifest::Manifests;

/// The snapshot of a dump that holds these objects.
pub(crate) fn cluster(objects: impl IntoIterator<Item = Value>) -> Snapshot {
    let source = Source { files: Some(Manifests::from_objects(objects)), server: None };
    let gathered = gather(&source, &Targets::Each).now_or_never().expect("files need no waiting");
    gathered.expect("the sample is valid").0
}

/// Applies a JSON merge patch to an object.
pub(crate) fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// An object in the namespace `shop`, where its kind has namespaces.
pub(crate) fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let global = ["Node", "Namespace", "PersistentVolume", "CSINode"].contains(&kind);
    let metadata = json!({"name": name, "namespace": if global { "" } else { "shop" }});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// A ready node with 4 CPUs and 8 GiB.
pub(crate) fn node(name: &str) -> Value {
    let patch = json!({
        "metadata": {"labels": {"kubernetes.io/hostname": name}},
        "status": {
            "allocatable": {"cpu": 4, "memory": "8Gi", "pods": 110},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    });
    with(object("v1", "Node", name, json!({})), patch)
}

/// A ready pod. One named `web-1` is labelled `app: web` and belongs to the ReplicaSet `web`.
pub(crate) fn pod(name: &str, node: &str, spec: Value) -> Value {
    let app = name.rsplit_once('-').map_or(name, |(app, _)| app);
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "controller": true});
    let patch = json!({
        "metadata": {"labels": {"app": app}, "ownerReferences": [owner]},
        "spec": {"nodeName": node},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    });
    with(object("v1", "Pod", name, spec), patch)
}

/// `pod` once a drain has taken it out of its Services.
pub(crate) fn withdrawn(pod: Pod) -> Pod {
    let not_ready = NotReady { failure: None, since: None, is_withdrawn: true };
    Pod { ready_since: None, not_ready: Some(not_ready.into()), ..pod }
}

/// The ReplicaSet of the pods that [`pod`] makes for `app`.
pub(crate) fn replica_set(app: &str, replicas: usize) -> Value {
    let template = json!({"metadata": {"labels": {"app": app}}});
    object("apps/v1", "ReplicaSet", app, json!({"replicas": replicas, "template": template}))
}
