//! Cluster API objects and autoscalers as JSON, for the tests, the benchmark and the demo.

use safeops_lab::{Value, json};

pub(crate) const MIN_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
pub(crate) const MAX_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
const API: &str = "cluster.x-k8s.io/v1beta1";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io/v1beta2";
const RBAC: &str = "rbac.authorization.k8s.io";

/// Schemaless stand-ins for the definitions of Cluster API, which keep any object as it is given.
pub(crate) fn definitions(version: &str) -> Vec<Value> {
    let definition = |kind: &str| {
        let plural = format!("{}s", kind.to_lowercase());
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {
                "name": format!("{plural}.cluster.x-k8s.io"),
                "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"},
            },
            "spec": {
                "group": "cluster.x-k8s.io",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{
                    "name": version, "served": true, "storage": true,
                    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
                }],
            },
        })
    };
    ["Cluster", "Machine", "MachineSet", "MachineDeployment", "MachinePool"].map(definition).into()
}

/// A Cluster with an empty spec.
pub(crate) fn cluster(namespace: &str, name: &str) -> Value {
    json!({"apiVersion": API, "kind": "Cluster", "metadata": {"name": name, "namespace": namespace}, "spec": {}})
}

/// A MachineDeployment with bounds of 1 and 30, then its MachineSet, then its Machines.
pub(crate) fn group(namespace: &str, cluster: &str, name: &str, replicas: usize) -> Vec<Value> {
    let labels =
        json!({"cluster.x-k8s.io/cluster-name": cluster, "cluster.x-k8s.io/deployment-name": name});
    let machine_spec = |kind: &str, name: &str| {
        json!({
            "clusterName": cluster,
            "version": "v1.32.2",
            "bootstrap": {"dataSecretName": name},
            "infrastructureRef": {"apiVersion": INFRASTRUCTURE, "kind": kind, "name": name},
        })
    };
    let spec = json!({
        "clusterName": cluster,
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": machine_spec("AWSMachineTemplate", name)},
    });
    let object = |kind: &str, name: &str, spec: &Value| {
        let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
        json!({"apiVersion": API, "kind": kind, "metadata": metadata, "spec": spec})
    };
    let owned = |mut object: Value, kind: &str, owner: &str| {
        object["metadata"]["ownerReferences"] =
            json!([{"apiVersion": API, "kind": kind, "name": owner, "uid": "0"}]);
        object
    };

    let mut deployment = object("MachineDeployment", name, &spec);
    deployment["metadata"]["annotations"] = json!({MIN_SIZE: "1", MAX_SIZE: "30"});
    let set = format!("{name}-set");
    let mut objects =
        vec![deployment, owned(object("MachineSet", &set, &spec), "MachineDeployment", name)];
    objects.extend((0..replicas).map(|number| {
        let name = format!("{name}-{number}");
        let mut spec = machine_spec("AWSMachine", &name);
        spec["providerID"] = provider_id(namespace, &name).into();
        owned(object("Machine", &name, &spec), "MachineSet", &set)
    }));
    objects
}

fn provider_id(namespace: &str, machine: &str) -> String {
    format!("aws:///zone-a/{namespace}-{machine}")
}

/// The Node that this Machine became.
pub(crate) fn node(namespace: &str, machine: &str) -> Value {
    let spec = json!({"providerID": provider_id(namespace, machine)});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": machine}, "spec": spec})
}

/// A Deployment of release 1.32 whose service account has its name. It watches the cluster of the
/// `secret`, or else the one it runs in.
pub(crate) fn autoscaler(
    namespace: &str,
    name: &str,
    secret: Option<&str>,
    specs: &[&str],
) -> Value {
    let mut args = vec!["--cloud-provider=clusterapi".to_owned()];
    args.extend(specs.iter().map(|spec| format!("--node-group-auto-discovery={spec}")));
    let mut pod = json!({"serviceAccountName": name, "containers": [{
        "name": "autoscaler",
        "image": "registry.k8s.io/autoscaling/cluster-autoscaler:v1.32.3",
        "command": ["/cluster-autoscaler"],
    }]});
    if let Some(secret) = secret {
        args.extend(
            ["--kubeconfig=/mnt/workload/value", "--clusterapi-cloud-config-authoritative"]
                .map(String::from),
        );
        pod["containers"][0]["volumeMounts"] =
            json!([{"name": "workload", "mountPath": "/mnt/workload"}]);
        pod["volumes"] = json!([{"name": "workload", "secret": {"secretName": secret}}]);
    }
    pod["containers"][0]["args"] = args.into();
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
        },
    })
}

/// Makes a service account an administrator of the whole cluster.
pub(crate) fn administrator(namespace: &str, account: &str) -> Value {
    json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "ClusterRoleBinding",
        "metadata": {"name": format!("{namespace}-{account}")},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    })
}

/// A Role and binding for all that the management side needs in one namespace.
pub(crate) fn role(namespace: &str, account: &str) -> [Value; 2] {
    let metadata = json!({"name": account, "namespace": namespace});
    let rules = json!([{
        "apiGroups": ["cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io"],
        "resources": ["*"],
        "verbs": ["get", "list", "watch", "update", "patch"],
    }]);
    [
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": "Role", "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": account},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
        }),
    ]
}

/// A cluster with one node group, and a correctly scoped autoscaler with its Role.
pub(crate) fn tenant(namespace: &str, name: &str, machines: usize) -> Vec<Value> {
    let account = format!("{name}-ca");
    let spec = format!("clusterapi:namespace={namespace},clusterName={name}");
    let mut objects = vec![cluster(namespace, name)];
    objects.extend(group(namespace, name, &format!("{name}-md"), machines));
    objects.push(autoscaler(namespace, &account, Some(&format!("{name}-kubeconfig")), &[&spec]));
    objects.extend(role(namespace, &account));
    objects
}
