//! The stand-in for the machines under the nodes: they reboot, go off or are replaced.

use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::api::{JSON, MERGE, STRATEGIC, items};
use crate::builders::{condition, node_readiness, now};
use crate::kubelet::{Switch, retainted, running};
use crate::watch::{Watch, WatchEvent, watch};
use crate::{Api, is_ready, name_of, wait_until};

/// Node annotation, which the machine removes as it obeys: `reboot`, `off`, or `replace`. A
/// replacement has the old node's labels, and its name with `-new`.
///
/// A reboot goes as a real one that is too short for the node lifecycle controller to notice. The
/// Node stays Ready, and only its Lease stops. The node then gets a new `bootID` while its pods still
/// have their old statuses. Their containers restart a moment later, and are ready after another.
pub const POWER: &str = "lab.safeops/power";
/// Node annotation: the kubelet keeps a Lease of this many seconds, and renews it four times in that.
pub const LEASE: &str = "lab.safeops/lease";
/// Node annotation: how long a reboot takes until the kubelet is back, such as `2s`.
pub const BOOT_TIME: &str = "lab.safeops/boot-time";

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
/// With the stale statuses that follow it is over a second, so a container's `startedAt` changes.
const DEFAULT_BOOT_TIME: Duration = Duration::from_millis(800);

/// How long each step takes by which a machine comes back.
const BOOT: Duration = Duration::from_millis(300);

pub(crate) fn start(api: &Api, kubelets: Switch) -> Watch {
    let own = api.clone();
    thread::spawn({
        let api = api.clone();
        let kubelets = kubelets.clone();
        move || renew_leases(&api, &kubelets)
    });
    watch(api, "/api/v1/nodes".into(), move |event| {
        let WatchEvent::Changed(event) = event else { return };
        if let (Some(order), false) =
            (event.object["metadata"]["annotations"][POWER].as_str(), event.deleted)
        {
            let api = own.clone();
            let order = order.to_owned();
            let node = name_of(&event.object).to_owned();
            let kubelets = kubelets.clone();
            thread::spawn(move || obey(&api, &kubelets, &node, &order));
        }
    })
}

fn renew_leases(api: &Api, kubelets: &Switch) {
    let seconds =
        |node: &Value| node["metadata"]["annotations"][LEASE].as_str()?.parse::<u32>().ok();
    let mut due: HashMap<String, Instant> = HashMap::new();
    while let Some(nodes) = kubelets.running(|node| seconds(node).is_some()) {
        for node in &nodes {
            let name = name_of(node);
            let seconds = seconds(node).unwrap_or_default();
            if due.get(name).is_some_and(|due| *due > Instant::now()) {
                continue;
            }
            due.insert(name.into(), Instant::now() + Duration::from_secs(seconds.into()) / 4);
            let time = format!("{:.6}", jiff::Timestamp::now());
            let spec =
                json!({"holderIdentity": name, "leaseDurationSeconds": seconds, "renewTime": time});
            let lease = json!({"metadata": {"name": name}, "spec": spec});
            let renewed = api.send("PATCH", &format!("{LEASES}/{name}"), Some((MERGE, &lease)));
            if renewed.is_ok_and(|reply| reply.status == 404) {
                let _ = api.send("POST", LEASES, Some((JSON, &lease)));
            }
        }
        thread::sleep(Duration::from_millis(50));
    }
}

fn reboot(api: &Api, kubelets: &Switch, node: &Value) {
    let name = name_of(node);
    let time = node["metadata"]["annotations"][BOOT_TIME].as_str();
    let time = time.and_then(|text| text.parse::<jiff::SignedDuration>().ok());
    kubelets.stop(name);
    thread::sleep(time.map_or(DEFAULT_BOOT_TIME, |time| time.unsigned_abs()));
    let mut pods = pods_on(api, name);
    pods.retain(|pod| pod["status"]["phase"] == "Running");
    let report = |pod: &Value, ready: bool| {
        let mut status = running(pod, ready, "Restarted");
        let restarts = pod["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap_or(0);
        for container in status["containerStatuses"].as_array_mut().into_iter().flatten() {
            container["restartCount"] = json!(restarts + 1);
        }
        set_pod_status(api, pod, &json!({"status": status}));
    };
    let info = json!({"bootID": jiff::Timestamp::now().as_nanosecond().to_string()});
    let path = format!("{}/status", api.path("Node", "", name));
    let _ = api.send("PATCH", &path, Some((MERGE, &json!({"status": {"nodeInfo": info}}))));
    if !pods.is_empty() {
        thread::sleep(BOOT);
        for pod in pods.iter() {
            report(pod, false);
        }
    }
    kubelets.start(name);
    thread::sleep(BOOT);
    let was_healthy = |pod: &&Value| condition(pod, "ContainersReady")["status"] == "True";
    for pod in pods.iter().filter(was_healthy) {
        report(pod, true);
    }
}

fn obey(api: &Api, kubelets: &Switch, node: &str, order: &str) {
    // Only one of the threads that saw the annotation removes it.
    let remove = json!([{"op": "remove", "path": format!("/metadata/annotations/{}", POWER.replace('/', "~1"))}]);
    let path = api.path("Node", "", node);
    let taken = api.send("PATCH", &path, Some(("application/json-patch+json", &remove)));
    let Some(old) = taken.ok().filter(|reply| reply.is_success()) else { return };
    match order {
        "off" => kill_kubelet(api, node),
        "reboot" => reboot(api, kubelets, &old.body),
        "replace" => replace(api, &old.body),
        _ => panic!("{POWER} cannot be {order}"),
    }
}

fn replace(api: &Api, old: &Value) {
    let name = name_of(old);
    let new = format!("{}-new", name_of(old));
    api.delete("Node", "", name);
    // The pod garbage collector would take a minute.
    for pod in pods_on(api, name) {
        let path = api.path(
            "Pod",
            pod["metadata"]["namespace"].as_str().unwrap_or_default(),
            name_of(&pod),
        );
        let _ = api.send("DELETE", &path, Some((JSON, &json!({"gracePeriodSeconds": 0}))));
    }
    thread::sleep(BOOT);
    let mut labels = old["metadata"]["labels"].clone();
    labels["kubernetes.io/hostname"] = json!(new);
    let metadata = json!({"name": new, "labels": labels, "annotations": {crate::KUBELET: "true"}});
    api.create(
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": old["status"]}),
    );
}

pub(crate) fn kill_kubelet(api: &Api, node: &str) {
    set_node_status(
        api,
        node,
        json!({"conditions": [node_readiness("Unknown", "NodeStatusUnknown")]}),
    );
    set_pod_readiness(api, node, is_ready, "False", Some("NodeNotReady"));
}

pub(crate) fn revive_kubelet(api: &Api, node: &str) {
    set_node_status(api, node, json!({"conditions": [node_readiness("True", "KubeletReady")]}));
    restart_pods(api, node);
}

pub(crate) fn boot(api: &Api, node: &str) {
    let info = json!({"bootID": jiff::Timestamp::now().as_nanosecond().to_string()});
    set_node_status(
        api,
        node,
        json!({"nodeInfo": info, "conditions": [node_readiness("True", "KubeletReady")]}),
    );
    thread::sleep(BOOT);
    // Their containers have started anew.
    for pod in pods_on(api, node).iter().filter(|pod| is_marked(pod)) {
        set_pod_status(api, pod, &json!({"status": running(pod, true, "")}));
    }
}

/// The node lifecycle controller has marked it not ready.
fn is_marked(pod: &Value) -> bool {
    condition(pod, "Ready")["reason"] == "NodeNotReady"
}

fn restart_pods(api: &Api, node: &str) {
    set_pod_readiness(api, node, is_marked, "True", None);
}

fn set_node_status(api: &Api, node: &str, status: Value) {
    api.merge_status("Node", "", node, status);
    wait_until("the node's taints follow", || {
        api.try_get("Node", "", node).is_none_or(|node| retainted(&node).is_none())
    });
}

fn pods_on(api: &Api, node: &str) -> Vec<Value> {
    items(
        api.request("GET", &format!("/api/v1/pods?fieldSelector=spec.nodeName={node}"), None).body,
    )
}

fn set_pod_readiness(
    api: &Api,
    node: &str,
    picks: fn(&Value) -> bool,
    status: &str,
    reason: Option<&str>,
) {
    let patch = json!({"status": {"conditions": [
        {"type": "Ready", "status": status, "reason": reason, "lastTransitionTime": now()}]}});
    for pod in pods_on(api, node).iter().filter(|pod| picks(pod)) {
        set_pod_status(api, pod, &patch);
    }
}

fn set_pod_status(api: &Api, pod: &Value, patch: &Value) {
    let namespace = pod["metadata"]["namespace"].as_str().unwrap_or_default();
    let path = format!("{}/status", api.path("Pod", namespace, name_of(pod)));
    // The pod may be gone by now.
    let _ = api.send("PATCH", &path, Some((STRATEGIC, patch)));
}
