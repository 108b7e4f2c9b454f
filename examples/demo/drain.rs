use safeops_lab::{is_ready, json, wait_until};

use crate::shop;
use crate::stage::Stage;

const PODS: &str =
    "kubectl get pods -n shop -o custom-columns=POD:.metadata.name,NODE:.spec.nodeName";

pub(crate) fn play(stage: &Stage) {
    shop::open(&stage.lab);
    stage.say("A shop runs on three nodes. Both replicas of cart are on node-a.");
    stage.run(PODS, 0);
    stage.say("Drain node-a.");
    stage.run("kubectl safeops drain node-a --ignore-daemonsets --yes", 0);
    stage.say("Only the DaemonSet's pod is left there.");
    stage.run(PODS, 0);
}

pub(crate) fn blocked(stage: &Stage) {
    const DRAIN: &str = "kubectl safeops drain node-a --ignore-daemonsets";
    let shop = shop::open(&stage.lab);
    let pdb = shop.pdb("cart", json!({"minAvailable": 2}));
    shop.run(pdb.clone());
    stage.lab.kubectl_apply(&pdb.to_string());
    stage.say("kubectl sees no trouble with node-a.");
    stage.run("kubectl drain node-a --ignore-daemonsets --dry-run=client", 0);
    stage.for_page("drain", || {
        stage.say("kubectl drain would hang on this node. This stops before it changes anything.");
        stage.run(DRAIN, 1);
        stage.say("Apply the fix, and drain.");
        stage.run(&format!("{DRAIN} -o yaml 2>/dev/null |\n    kubectl apply -f -"), 0);
        wait_until("the PDB's new status", || {
            shop.get("PodDisruptionBudget", "cart")["status"]["disruptionsAllowed"] == 1
        });
        stage.run(&format!("{DRAIN} --yes"), 0);
    });
}

pub(crate) fn surge(stage: &Stage) {
    let shop = stage.lab.exact_scope("shop");
    let [a, _] = shop.nodes(["node-a", "node-b"]);
    shop.run_on(shop::probed(shop.deployment("checkout", 1)), &a);
    shop.run(shop.service("checkout"));
    shop.run(shop.pdb("checkout", json!({"maxUnavailable": 0})));
    shop::take_time(&shop);
    let endpoints = shop.record("EndpointSlice");

    stage.say("checkout has one replica, and a PodDisruptionBudget that lets none go.");
    stage.run(PODS, 0);
    stage.say("With --surge, its replacement is serving before it leaves.");
    stage.run("kubectl safeops drain node-a --surge --yes", 0);
    stage.run(PODS, 0);
    let fewest = endpoints.least_ready("checkout");
    stage.say(&format!("The fewest ready endpoints that its Service had at any moment: {fewest}."));
    assert_eq!(fewest, 1);
}

pub(crate) fn dead_node(stage: &Stage) {
    let shop = stage.lab.exact_scope("shop");
    let [a, b] = shop.nodes(["node-a", "node-b"]);
    shop.run_on(shop.stateful_set("db", 1), &a);
    stage.lab.kill_kubelet(&a);

    stage.say("node-a has lost power, with the database on it. No eviction would bring that back.");
    stage.run("kubectl safeops drain node-a", 1);
    stage.say("You have seen that the machine is off, so say so.");
    stage.run("kubectl safeops drain node-a --out-of-service --yes", 0);
    stage.run(PODS, 0);
    assert!(shop.pods_on(&b).iter().any(is_ready));
    stage.say("Once the machine is back, so is the node.");
    stage.lab.revive_kubelet(&a);
    stage.run("kubectl safeops drain node-a --undo", 0);
}
