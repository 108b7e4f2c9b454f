//! Clusters with a topology, and node groups that are paused or annotated under another prefix.

use safeops_lab::{Value, json};

use crate::build::{self, MAX_SIZE, MIN_SIZE};
use crate::support::*;

/// Blue's MachineDeployment belongs to this entry, of class `worker` in ClusterClass `standard`.
fn with_entry(specs: &[&str], mut entry: Value) -> Vec<Value> {
    let mut objects = blue(specs);
    json_patch::merge(&mut entry, &json!({"class": "worker", "name": "general"}));
    first(&mut objects, "Cluster")["spec"]["topology"] = json!({"class": "standard", "version": "v1.32.2", "workers": {"machineDeployments": [entry]}});
    let labels = &mut first(&mut objects, "MachineDeployment")["metadata"]["labels"];
    labels["topology.cluster.x-k8s.io/deployment-name"] = json!("general");
    objects
}

fn cluster_class(namespace: &str, workers: Value) -> Value {
    let metadata = json!({"name": "standard", "namespace": namespace});
    json!({"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "ClusterClass", "metadata": metadata, "spec": {"workers": workers}})
}

fn v1beta1_class(annotations: Value) -> Value {
    let worker = json!({"class": "worker", "template": {"metadata": {"annotations": annotations}}});
    cluster_class("fleet", json!({"machineDeployments": [worker]}))
}

#[test]
fn replicas_in_the_topology_are_removed_from_the_cluster() {
    let objects = with_entry(&[BLUE], json!({"replicas": 3}));
    assert_found_and_fixed(&objects, "topology-sets-replicas");
    assert_eq!(kinds(&fix(&objects)), ["Cluster"]);
    assert_eq!(faults(&judge(&with_entry(&[BLUE], json!({})))), [""; 0]);
}

#[test]
fn a_bad_size_is_corrected_on_the_object_that_owns_it() {
    let bad = json!({MAX_SIZE: "six"});
    let in_entry = with_entry(&[BLUE], json!({"metadata": {"annotations": bad}}));
    let in_class = [with_entry(&[BLUE], json!({})), vec![v1beta1_class(bad)]].concat();
    let mut on_group = [with_entry(&[BLUE], json!({})), vec![v1beta1_class(json!({}))]].concat();
    first(&mut on_group, "MachineDeployment")["metadata"]["annotations"][MAX_SIZE] = json!("six");
    for (objects, kind) in
        [(in_entry, "Cluster"), (in_class, "Cluster"), (on_group, "MachineDeployment")]
    {
        assert_found_and_fixed(&objects, "invalid-size-annotation");
        assert_eq!(kinds(&fix(&objects)), [kind]);
    }
}

#[test]
fn a_cluster_that_has_no_node_group_yet_is_within_reach() {
    let sizes = json!({"annotations": {MIN_SIZE: "1", MAX_SIZE: "4"}});
    let v1beta1 = json!({"class": "standard", "workers": {"machineDeployments": [{"class": "worker", "name": "general"}]}});
    let v1beta2 = json!({
        "classRef": {"name": "standard", "namespace": "classes"},
        "workers": {"machinePools": [{"class": "worker", "name": "general"}]},
    });
    let v1beta2_class =
        cluster_class("classes", json!({"machinePools": [{"class": "worker", "metadata": sizes}]}));
    for (topology, class) in
        [(v1beta1, v1beta1_class(sizes["annotations"].clone())), (v1beta2, v1beta2_class)]
    {
        let mut amber = build::cluster("fleet", "amber");
        amber["spec"]["topology"] = topology;
        let mut objects = blue(&["clusterapi:namespace=fleet"]);
        objects.retain(|object| !object["metadata"]["name"].as_str().unwrap().starts_with("green"));
        objects.push(amber);
        assert!(text(&judge(&objects), "autoscaler-unchecked", "message").contains("ClusterClass"));

        objects.push(class);
        assert!(text(&judge(&objects), "foreign-node-groups", "message").contains("fleet/amber"));
        assert_eq!(faults(&judge_fixed(&objects)), ["node-group-unmanaged"]);
    }
}

#[test]
fn a_pause_stops_cluster_api_and_not_the_autoscaler() {
    let mut annotated = blue(&[BLUE]);
    first(&mut annotated, "MachineDeployment")["metadata"]["annotations"]["cluster.x-k8s.io/paused"] =
        json!("");
    let mut whole = blue(&[BLUE]);
    first(&mut whole, "Cluster")["spec"]["paused"] = json!(true);
    for objects in [annotated, whole] {
        assert_eq!(faults(&judge(&objects)), ["node-group-paused"]);
    }
}

#[test]
fn a_foreign_group_that_only_a_pause_hides_is_a_warning() {
    let mut objects = blue(&["clusterapi:namespace=fleet"]);
    container(&mut objects[0])["image"] = json!("cluster-autoscaler:v1.36.0");
    let green = objects.iter_mut().find(|object| object["metadata"]["name"] == "green-md").unwrap();
    green["metadata"]["annotations"]["cluster.x-k8s.io/paused"] = json!("");
    assert_eq!(finding(&judge(&objects), "foreign-node-groups")["severity"], "warning");
    assert!(!faults(&judge_fixed(&objects)).contains(&"foreign-node-groups"));
}

#[test]
fn obsolete_size_keys_count_before_1_25_and_are_replaced_after() {
    let mut objects = blue(&[BLUE]);
    let [min, max] = [MIN_SIZE, MAX_SIZE].map(|key| key.replace("x-k8s", "k8s"));
    first(&mut objects, "MachineDeployment")["metadata"]["annotations"] =
        json!({min: "1", max: "9"});
    assert_found_and_fixed(&objects, "size-annotation-ignored");

    let unscoped = build::autoscaler(
        "fleet",
        "green-ca",
        Some("green-kubeconfig"),
        &["clusterapi:namespace=fleet"],
    );
    assert_eq!(fix(&[&objects[..], &[unscoped]].concat()), [Value::Null; 0]);

    container(&mut objects[0])["image"] = json!("cluster-autoscaler:v1.24.3");
    assert_eq!(entry(&judge(&objects))["nodeGroups"], json!(["MachineDeployment/fleet/blue-md"]));
}
