//! The drain's checks on the dump of a cluster of the largest size that Kubernetes supports.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use safeops_lab::{Cmd, Value, json};

use crate::table::{Figures, Table, Target};

const PODS_A_NODE: usize = 30;
const REPLICAS: usize = 10;
const WORKLOADS_A_NAMESPACE: usize = 30;
const CREATED: &str = "2025-01-01T00:00:00Z";

/// How a generated Deployment keeps its replicas apart.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spreading {
    None,
    AntiAffinity,
    OverZones,
    OverHosts,
}

/// A Deployment of a generated dump.
pub(crate) struct Deployment {
    pub number: usize,
    pub namespace: String,
    pub replicas: usize,
    pub spreading: Spreading,
    /// Its PodDisruptionBudget's spec, less the selector.
    pub budget: Value,
}

pub(crate) fn run(plugin: &Path) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let dump = folder.path().join("dump.json");
    let plan = |nodes: &str| {
        Figures::of(3, 0, || Cmd::new(plugin).args(["drain", nodes, "--dry-run", "-f"]).arg(&dump))
    };
    let jq = || Figures::of(3, 0, || Cmd::new("jq").arg("empty").arg(&dump));
    let table = Table::start("Drain checks on a dump", "jq empty");

    let size = write(&dump, 500).expect("room for the dump");
    let tenth = plan("node-7");
    table.row(&format!("One of 500 nodes, {size} MB"), tenth, Some(jq()), &[]);

    let size = write(&dump, 5000).expect("room for the dump");
    let one = plan("node-7");
    let jq = jq();
    let targets =
        [Target::TimesFaster(2.0), Target::MibUnder(300.0), Target::Within(tenth.wall * 13)];
    table.row(&format!("One of 5,000 nodes, {size} MB"), one, Some(jq), &targets);
    table.row("`--all` on that dump", plan("--all"), Some(jq), &[Target::Within(one.wall * 3)]);
}

/// Returns its size in MB.
pub(crate) fn write(path: &Path, nodes: usize) -> std::io::Result<u64> {
    let workloads = nodes * PODS_A_NODE / REPLICAS;
    let namespaces = (0..workloads.div_ceil(WORKLOADS_A_NAMESPACE)).flat_map(namespace);
    let objects = (0..nodes)
        .map(node)
        .chain(namespaces)
        .chain((0..workloads).flat_map(|number| Deployment::mixed(number).objects(nodes)));
    save(path, objects)
}

/// Returns the size of the list in MB.
pub(crate) fn save(path: &Path, objects: impl Iterator<Item = Value>) -> std::io::Result<u64> {
    let mut file = BufWriter::new(File::create(path)?);
    file.write_all(br#"{"apiVersion":"v1","items":["#)?;
    for (position, object) in objects.enumerate() {
        file.write_all(if position == 0 { b"\n" } else { b",\n" })?;
        serde_json::to_writer(&mut file, &object)?;
    }
    file.write_all(br#"],"kind":"List"}"#)?;
    Ok(file.into_inner()?.metadata()?.len() / 1_000_000)
}

fn uid(name: &str) -> String {
    let seed =
        name.bytes().fold(0, |hash: u64, byte| hash.wrapping_mul(131).wrapping_add(byte.into()));
    format!("{:032x}", fastrand::Rng::with_seed(seed).u128(..))
}

pub(crate) fn object(
    api_version: &str,
    kind: &str,
    namespace: &str,
    name: &str,
    labels: &Value,
) -> Value {
    let mut metadata = json!({
        "creationTimestamp": CREATED, "generation": 1, "labels": labels, "name": name,
        "resourceVersion": "123456789", "uid": uid(&format!("{kind}{name}")),
    });
    if !namespace.is_empty() {
        metadata["namespace"] = json!(namespace);
    }
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

fn owned_by(mut object: Value, owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    object["metadata"]["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"], "blockOwnerDeletion": true, "controller": true,
        "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"],
    }]);
    object
}

fn conditions(types: &[&str]) -> Value {
    let condition = |kind| json!({"lastProbeTime": null, "lastTransitionTime": CREATED, "status": "True", "type": kind});
    types.iter().map(condition).collect()
}

pub(crate) fn node(number: usize) -> Value {
    let name = format!("node-{number}");
    let labels = json!({
        "kubernetes.io/hostname": name, "kubernetes.io/os": "linux",
        "topology.kubernetes.io/zone": format!("zone-{}", number % 3),
    });
    let mut node = object("v1", "Node", "", &name, &labels);
    let resources =
        json!({"cpu": "16", "ephemeral-storage": "100Gi", "memory": "64Gi", "pods": "110"});
    node["spec"] = json!({"providerID": format!("cloud:///{}", uid(&name))});
    node["status"] = json!({"allocatable": resources, "capacity": resources, "conditions": conditions(&["Ready"])});
    node
}

fn namespace(number: usize) -> [Value; 2] {
    let name = format!("team-{number}");
    [
        object("v1", "Namespace", "", &name, &json!({})),
        object("v1", "ServiceAccount", &name, "default", &json!({})),
    ]
}

fn pod_spec(number: usize, spreading: Spreading, selector: &Value) -> Value {
    let env = (0..6).map(
        |index| json!({"name": format!("SETTING_{index}"), "value": format!("value-{number}")}),
    );
    let mut spec = json!({
        "containers": [{
            "env": env.collect::<Vec<_>>(), "image": format!("example.com/app-{number}:1.2.3"),
            "imagePullPolicy": "IfNotPresent", "name": "app", "ports": [{"containerPort": 8080, "protocol": "TCP"}],
            "resources": {"requests": {"cpu": format!("{}m", 100 + number % 5 * 100), "memory": "512Mi"}},
            "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
        }],
        "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
        "securityContext": {}, "serviceAccountName": "default", "terminationGracePeriodSeconds": 30,
    });
    if spreading == Spreading::AntiAffinity {
        let term = json!({"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"});
        spec["affinity"] =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    } else if spreading != Spreading::None {
        let key = match spreading {
            Spreading::OverHosts => "kubernetes.io/hostname",
            _ => "topology.kubernetes.io/zone",
        };
        spec["topologySpreadConstraints"] = json!([{
            "labelSelector": selector, "maxSkew": 1, "topologyKey": key,
            "whenUnsatisfiable": "DoNotSchedule",
        }]);
    }
    spec
}

impl Deployment {
    /// Of every ten, one keeps its pods apart and one spreads them over zones.
    pub(crate) fn mixed(number: usize) -> Self {
        let spreading = match number % 10 {
            1 => Spreading::AntiAffinity,
            2 => Spreading::OverZones,
            _ => Spreading::None,
        };
        let namespace = format!("team-{}", number / WORKLOADS_A_NAMESPACE);
        Self {
            number,
            namespace,
            replicas: REPLICAS,
            spreading,
            budget: json!({"maxUnavailable": 1}),
        }
    }

    /// The Deployment, its ReplicaSet, its budget, and its pods on the first `nodes` nodes.
    pub(crate) fn objects(&self, nodes: usize) -> Vec<Value> {
        let Self { number, ref namespace, replicas, spreading, .. } = *self;
        let name = format!("app-{number}");
        let selector = json!({"matchLabels": {"app": name}});
        let labels = json!({"app": name, "pod-template-hash": "5d4f8b7c9"});
        let spec = pod_spec(number, spreading, &selector);
        let controller = |kind: &str, name: &str, labels: &Value| {
            let mut controller = object("apps/v1", kind, namespace, name, labels);
            controller["spec"] = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
            controller["status"] = json!({"observedGeneration": 1, "readyReplicas": replicas, "replicas": replicas, "updatedReplicas": replicas});
            controller
        };
        let deployment = controller("Deployment", &name, &selector["matchLabels"]);
        let set =
            owned_by(controller("ReplicaSet", &format!("{name}-5d4f8b7c9"), &labels), &deployment);
        let mut budget = object("policy/v1", "PodDisruptionBudget", namespace, &name, &json!({}));
        budget["spec"] = self.budget.clone();
        budget["spec"]["selector"] = selector.clone();

        let pod = |replica: usize| {
            let name = format!("{name}-5d4f8b7c9-{replica}");
            let mut pod = owned_by(object("v1", "Pod", namespace, &name, &labels), &set);
            pod["spec"] = spec.clone();
            pod["spec"]["nodeName"] =
                json!(format!("node-{}", (number * replicas + replica) % nodes));
            let tolerate = |key| json!({"effect": "NoExecute", "key": key, "operator": "Exists", "tolerationSeconds": 300});
            pod["spec"]["tolerations"] =
                ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"]
                    .map(tolerate)
                    .into();
            pod["status"] = json!({
                "conditions": conditions(&["Initialized", "Ready", "ContainersReady", "PodScheduled"]),
                "containerStatuses": [{
                    "containerID": format!("containerd://{0}{0}", uid(&name)), "image": spec["containers"][0]["image"],
                    "name": "app", "ready": true, "restartCount": 0, "state": {"running": {"startedAt": CREATED}},
                }],
                "phase": "Running", "podIP": "10.1.2.3", "qosClass": "Burstable", "startTime": CREATED,
            });
            pod
        };
        let pods: Vec<Value> = (0..replicas).map(pod).collect();
        [vec![deployment, set, budget], pods].concat()
    }
}
