//! The story of `protect`: another tool drains a node, and no workload goes down.

use safeops_lab::json;

use crate::shop;
use crate::stage::Stage;

pub(crate) fn play(stage: &Stage) {
    let shop = stage.lab.exact_scope("shop");
    let [node_a, node_b] = shop.nodes(["node-a", "node-b"]);
    for node in [&node_a, &node_b] {
        shop.patch("Node", node, json!({"metadata": {"labels": {"pool": "web"}}}));
    }
    let workloads =
        vec![shop.deployment("cart", 1), shop.deployment("web", 2), shop.stateful_set("db", 1)];
    shop.run_all_on(workloads, &node_a);
    shop::take_time(&shop);
    // Which of a workload's pods kubectl evicts first differs from run to run.
    let script = "echo 'Upgrading node-a.'\nkubectl drain node-a >/dev/null 2>&1\n\
                  kubectl delete node node-a >/dev/null\nsleep 1\necho 'Upgraded.'\n";
    std::fs::write(stage.folder().join("upgrade.sh"), script).expect("room for a script");

    stage.for_page("protect", || {
        stage.say("upgrade.sh runs kubectl drain on node-a, which has every pod of the shop.");
        stage.run("kubectl safeops protect -l pool=web -- sh upgrade.sh", 0);
    });
}
