//! Whom does a replacement preempt, and where do they go?

use crate::support::*;

fn cpu(amount: &str) -> Value {
    resources(json!({"requests": {"cpu": amount}}))
}

#[test]
fn a_preemption_names_its_victim_and_says_whether_that_has_room() {
    let preempts = || dump("replacement-preempts-a-service");
    preempts()
        .finds(&["error replacement-preempts cart"])
        .says("Deployment shop/billing goes down");
    preempts()
        .node("node-c", json!({"kubernetes.io/os": "linux"}))
        .pod_spec("cart", json!({"nodeSelector": {"kubernetes.io/hostname": "node-b"}}))
        .finds(&["warning replacement-preempts cart"])
        .says("Another node has room");
    preempts()
        .pod_spec("billing", json!({"priority": -10}))
        .finds(&["unknown placement-unknown cart"]);
    preempts()
        .patch("PriorityClass/high", json!({"preemptionPolicy": "Never"}))
        .finds(&["error no-room cart"]);
}

#[test]
fn victims_share_the_room_that_is_left() {
    let with_spare = |spare: &str| {
        dump("replacement-preempts-a-service")
            .copy("Pod/billing-gmnd-a", "billing-gmnd-b", json!({}))
            .pod_spec("billing", cpu("2"))
            .node("node-c", json!({}))
            .patch("Node/node-c", json!({"status": {"allocatable": {"cpu": spare}}}))
            .pod_spec("cart", json!({"nodeSelector": {"kubernetes.io/hostname": "node-b"}}))
    };
    let preempts = ["warning replacement-preempts cart"];
    with_spare("4").finds(&preempts).says("Another node has room");
    let mut with_port = cpu("2");
    with_port["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
    with_spare("4").pod_spec("billing", with_port).finds(&preempts).says("may rule out every");
    with_spare("3").finds(&preempts).says("No other node takes shop/billing-gmnd-b.");
}

#[test]
fn replacements_share_their_victims() {
    let pair =
        || dump("replacement-preempts-a-service").copy("Pod/cart-cdvh-a", "cart-cdvh-b", json!({}));
    let second_victim = pair().node("node-c", json!({})).copy(
        "Pod/billing-gmnd-a",
        "billing-gmnd-b",
        on_node("node-c"),
    );
    second_victim.drain("node-a").says("Deployment shop/billing goes down");
    pair().drain("node-a").says("No room for 1 of 2 replacements");
    let small = pair().pod_spec("cart", cpu("2")).drain("node-a");
    assert!(!small.says("billing goes down").0.to_string().contains("no-room"));
}

#[test]
fn an_autoscaler_is_no_help_to_a_victim_on_a_local_disk() {
    let line = "node-a --node-autoscaler=yes";
    let preempts = dump("replacement-preempts-a-service");
    preempts.drain(line).finds(&["warning replacement-preempts cart"]).says("may add one");
    let claim =
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let stateful = preempts
        .pod_spec("billing", claim)
        .add(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"namespace": "shop", "name": "data"}, "spec": {"volumeName": "disk"}}));
    stateful.drain(line).says("could not be read");
    let on_b = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-b"]}]});
    let local = stateful
        .add(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"},
            "spec": {"local": {"path": "/disk"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [on_b]}}}}));
    local.drain(line).finds(&["error replacement-preempts cart"]).says("billing goes down");
}
