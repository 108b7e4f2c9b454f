//! One test's share of a control plane.

use std::collections::BTreeSet;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::api::JSON;
use crate::builders::condition;
use crate::kubelet::{Target, finished, retainted, running};
use crate::wait::lock;
use crate::{Behaviour, Lab, Recorder, is_ready, name_of, wait_for, wait_until};

/// The label on a scope's namespace and nodes. Its value is the namespace.
pub const SCOPE_LABEL: &str = "lab.safeops/scope";

/// Emptied when a scope is dropped, owners first, whoever created what they hold.
const SWEPT: [&str; 8] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "Job",
    "ReplicationController",
    "ReplicaSet",
    "PodDisruptionBudget",
    "Pod",
];

/// A namespace, and nodes that only its pods are scheduled to.
///
/// Dropping it removes its nodes, its workloads and whatever was created through it. The emptied
/// namespace stays, because deleting one costs the server hundreds of requests.
pub struct Scope<'lab> {
    lab: &'lab Lab,
    namespace: String,
    node_prefix: String,
    created: Mutex<Vec<String>>,
}

impl<'lab> Scope<'lab> {
    pub(crate) fn new(lab: &'lab Lab, namespace: String, node_prefix: String) -> Self {
        lab.apply(json!({"apiVersion": "v1", "kind": "Namespace",
            "metadata": {"name": namespace, "labels": {SCOPE_LABEL: namespace}}}));
        lab.ensure_service_account(&namespace, "default");
        Self { lab, namespace, node_prefix, created: Mutex::default() }
    }

    pub fn lab(&self) -> &'lab Lab {
        self.lab
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The label selector that matches the scope's nodes.
    pub fn selector(&self) -> String {
        format!("{SCOPE_LABEL}={}", self.namespace)
    }

    /// The full name of the node that the scope calls `name`.
    pub fn node_name(&self, name: &str) -> String {
        format!("{}{name}", self.node_prefix)
    }

    /// Creates plain nodes and returns their full names. For others, `create` a changed `node`.
    pub fn nodes<const N: usize>(&self, names: [&str; N]) -> [String; N] {
        names.map(|name| name_of(&self.create(self.node(name))).to_owned())
    }

    /// Creates an object, in the scope's namespace unless it names another.
    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        self.own(self.lab.create(self.placed(object)))
    }

    /// Creates or updates an object, in the scope's namespace unless it names another.
    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        self.own(self.lab.apply(self.placed(object)))
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.lab.get(kind, &self.namespace, name)
    }

    #[track_caller]
    pub fn try_get(&self, kind: &str, name: &str) -> Option<Value> {
        self.lab.try_get(kind, &self.namespace, name)
    }

    /// The objects of a kind in the namespace; for `Node`, the scope's nodes.
    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        let selector = if kind == "Node" { self.selector() } else { String::new() };
        self.lab.list(kind, &self.namespace, &selector)
    }

    /// Sends a merge patch, or a JSON patch if `patch` is an array.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.lab.patch(kind, &self.namespace, name, patch)
    }

    #[track_caller]
    pub fn patch_status(&self, kind: &str, name: &str, status: Value) -> Value {
        self.lab.patch_status(kind, &self.namespace, name, status)
    }

    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        self.lab.delete(kind, &self.namespace, name);
    }

    /// The pods labelled `app`, terminating ones included.
    pub fn pods(&self, app: &str) -> Vec<Value> {
        self.lab.list("Pod", &self.namespace, &format!("app={app}"))
    }

    /// The namespace's pods on a node, terminating ones included.
    pub fn pods_on(&self, node: &str) -> Vec<Value> {
        self.list("Pod").into_iter().filter(|pod| pod["spec"]["nodeName"] == node).collect()
    }

    /// Creates an object and waits for it to [`settle`](Scope::settle).
    #[track_caller]
    pub fn run(&self, object: Value) -> Value {
        self.settle(&self.create(object))
    }

    /// Waits until a pod or all of a workload's pods are ready, a budget has a status, a Service
    /// has an EndpointSlice or a CRD is served. Returns the object as it then is.
    #[track_caller]
    pub fn settle(&self, object: &Value) -> Value {
        let path = format!("{}/{}", self.lab.collection_of(object), name_of(object));
        wait_for(&format!("{path} settles"), || {
            Some(self.lab.request("GET", &path, None).body).filter(|live| self.is_settled(live))
        })
    }

    /// Runs a workload with all its pods on `node`, leaving its template free to go elsewhere.
    #[track_caller]
    pub fn run_on(&self, workload: Value, node: &str) -> Value {
        self.run_all_on(vec![workload], node).remove(0)
    }

    /// Like [`Scope::run_on`] for several workloads, which start together.
    #[track_caller]
    pub fn run_all_on(&self, workloads: Vec<Value>, node: &str) -> Vec<Value> {
        self.steer_to(node, || workloads.into_iter().map(|object| self.create(object)).collect())
    }

    /// Runs a workload with one replica for each entry of `nodes`, on that node.
    #[track_caller]
    pub fn run_across(&self, mut workload: Value, nodes: &[&str]) -> Value {
        let mut replicas = 0;
        let mut live = Value::Null;
        for group in nodes.chunk_by(|a, b| a == b) {
            replicas += group.len();
            workload["spec"]["replicas"] = json!(replicas);
            live = self.steer_to(group[0], || vec![self.apply(workload.clone())]).remove(0);
        }
        live
    }

    /// Cordons or uncordons a node, and waits for its taint to follow.
    pub fn set_cordon(&self, node: &str, cordoned: bool) {
        self.patch("Node", node, json!({"spec": {"unschedulable": cordoned.then_some(true)}}));
        wait_until("the taint follows the cordon", || retainted(&self.get("Node", node)).is_none());
    }

    /// Sets how the namespace's pods start and stop from now on.
    pub fn behave(&self, behaviour: Behaviour) {
        self.lab.kubelet.behave(Target::Namespace(self.namespace.clone()), behaviour);
    }

    /// Makes a running pod's readiness probe pass or fail, until this is called again.
    pub fn set_ready(&self, pod: &str, ready: bool) {
        let status = running(&self.get("Pod", pod), ready, "ReadinessProbeFailed");
        self.lab.merge_status("Pod", &self.namespace, pod, status);
    }

    /// Ends a pod in the phase `Succeeded` or `Failed`.
    pub fn finish(&self, pod: &str, phase: &str) {
        self.lab.merge_status("Pod", &self.namespace, pod, finished(&self.get("Pod", pod), phase));
    }

    /// Starts recording the namespace's objects of a kind, such as `Pod` or `EndpointSlice`.
    pub fn record(&self, kind: &str) -> Recorder {
        self.lab.record(kind, &self.namespace)
    }

    /// Cordons the other nodes while the workloads that `start` returns become ready.
    #[track_caller]
    fn steer_to(&self, node: &str, start: impl FnOnce() -> Vec<Value>) -> Vec<Value> {
        let mut others = self.list("Node");
        others.retain(|other| name_of(other) != node && other["spec"]["unschedulable"] != true);
        for other in &others {
            self.set_cordon(name_of(other), true);
        }
        let earlier: BTreeSet<String> = self.list("Pod").iter().map(crate::watch::uid_of).collect();
        let workloads = start();
        let apps: Vec<&Value> =
            workloads.iter().map(|w| &w["spec"]["template"]["metadata"]["labels"]["app"]).collect();

        // The scheduler can hear of a pod before it hears of the cordon. Such a pod starts over.
        let settled = wait_for(&format!("the pods are on {node}"), || {
            let settled: Vec<Value> = workloads.iter().map(|w| self.settle(w)).collect();
            let mut new = self.list("Pod");
            new.retain(|pod| {
                !earlier.contains(&crate::watch::uid_of(pod))
                    && apps.contains(&&pod["metadata"]["labels"]["app"])
            });
            let is_stray = |pod: &&Value| {
                pod["spec"]["nodeName"].as_str().is_some_and(|name| name != node)
                    && pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet"
            };
            let strays = new.iter().filter(is_stray).map(|pod| self.delete("Pod", name_of(pod)));
            (strays.count() == 0 && new.iter().all(is_ready)).then_some(settled)
        });
        for other in &others {
            self.set_cordon(name_of(other), false);
        }
        settled
    }

    fn is_settled(&self, live: &Value) -> bool {
        let count = |pointer| live.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
        let observed = count("/status/observedGeneration") >= count("/metadata/generation");
        match live["kind"].as_str().unwrap_or_default() {
            "Status" => false,
            "Pod" => is_ready(live),
            "Deployment" | "ReplicaSet" | "ReplicationController" | "StatefulSet" => {
                let wanted = count("/spec/replicas");
                let updated =
                    live["kind"] != "Deployment" || count("/status/updatedReplicas") == wanted;
                observed
                    && updated
                    && count("/status/replicas") == wanted
                    && count("/status/readyReplicas") == wanted
            }
            "DaemonSet" => {
                let wanted = count("/status/desiredNumberScheduled");
                observed && wanted > 0 && count("/status/numberReady") == wanted
            }
            "Job" => {
                let selector = format!("job-name={}", name_of(live));
                let pods = self.lab.list("Pod", &self.namespace, &selector);
                pods.iter().filter(|pod| is_ready(pod)).count() as u64 == count("/spec/parallelism")
            }
            // A controller that fails on a budget says so, and does not count it as observed.
            "PodDisruptionBudget" => {
                observed || condition(live, "DisruptionAllowed")["reason"] == "SyncFailed"
            }
            "Service" => {
                let selector = format!("kubernetes.io/service-name={}", name_of(live));
                !self.lab.list("EndpointSlice", &self.namespace, &selector).is_empty()
            }
            "CustomResourceDefinition" => condition(live, "Established")["status"] == "True",
            _ => true,
        }
    }

    /// The server drops the namespace from a cluster-scoped object.
    fn placed(&self, mut object: Value) -> Value {
        if object["metadata"]["namespace"].is_null() {
            object["metadata"]["namespace"] = json!(self.namespace);
        }
        object
    }

    fn own(&self, object: Value) -> Value {
        let path = format!("{}/{}", self.lab.collection_of(&object), name_of(&object));
        lock(&self.created).push(path);
        object
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        if self.node_prefix.is_empty() {
            // An exact scope lasts as long as its lab.
            return;
        }
        let now = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
        let swept = SWEPT.map(|kind| self.lab.collection(kind, &self.namespace));
        let created = lock(&self.created);
        let rest = created.iter().rev().filter(|path| !swept.iter().any(|s| path.starts_with(s)));
        for path in swept.iter().chain(rest) {
            // This may run during a panic, or with the API server stopped.
            let _ = self.lab.send("DELETE", path, Some((JSON, &now)));
        }
    }
}
