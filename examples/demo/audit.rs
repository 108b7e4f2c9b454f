//! A pull request that would hang every drain, and a zone that the shop cannot lose.

use safeops_lab::json;

use crate::shop;
use crate::stage::Stage;

const GATE: &str = "kubectl safeops audit -f search.yaml --strict";

pub(crate) fn play(stage: &Stage) {
    let shop = shop::open(&stage.lab);
    for (node, zone) in [("node-a", "east"), ("node-b", "west"), ("node-c", "north")] {
        shop.patch(
            "Node",
            node,
            json!({"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}}),
        );
    }
    std::fs::write(stage.folder().join("search.yaml"), include_str!("search.yaml"))
        .expect("the lab's folder");

    stage.for_page("audit", || {
        stage.say("A pull request adds a service. The gate needs no cluster.");
        stage.run(GATE, 1);
        stage.say("Correct the file. Only that line changes.");
        stage.run(&format!("{GATE} --write"), 0);
    });
    stage.say("And the cluster as it runs: what if a zone went dark?");
    stage.run("kubectl safeops audit --lose topology.kubernetes.io/zone", 1);
}
