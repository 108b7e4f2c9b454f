use std::os::unix::fs::PermissionsExt;

use safeops_lab::{LEASE, POWER, json};

use crate::shop;
use crate::stage::Stage;

const LINE: &str = "kubectl safeops roll -l pool=web --ignore-daemonsets --max-unavailable 2 \\
    -- ./patch.sh {node}";

pub(crate) fn play(stage: &Stage) {
    let shop = stage.lab.exact_scope("shop");
    let nodes = shop.nodes(["node-a", "node-b", "node-c", "node-d"]);
    for node in &nodes {
        shop.patch(
            "Node",
            node,
            json!({"metadata": {"labels": {"pool": "web"}, "annotations": {LEASE: "40"}}}),
        );
    }
    shop.run(shop.daemon_set("logs"));
    for (app, nodes) in [("web", &nodes[..2]), ("cart", &nodes[2..])] {
        shop.run_across(shop.deployment(app, 2), &[&nodes[0], &nodes[1]]);
        shop.run(shop.pdb(app, json!({"maxUnavailable": 1})));
    }
    shop::take_time(&shop);
    // A failure keeps further nodes from starting, so node-d fails only once node-b has started.
    let script = format!(
        "#!/bin/sh\ntouch \"$1.started\"\n\
         if [ -e \"$1.full\" ]; then\n\
           for _ in $(seq 30); do [ -e node-b.started ] || sleep 1; done\n\
           echo 'No space left on device'; exit 1\n\
         fi\n\
         echo 'Upgraded 3 packages. Rebooting.'\n\
         kubectl annotate node \"$1\" {POWER}=reboot >/dev/null\n"
    );
    let path = stage.folder().join("patch.sh");
    std::fs::write(&path, script).expect("room for a script");
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).expect("our own file");
    std::fs::write(stage.folder().join("node-d.full"), "").expect("room for a file");

    stage.for_page("roll", || {
        stage.say("Patch and reboot four nodes, two at a time. The disk of node-d is full.");
        stage.run(LINE, 1);
        stage.say("Make room there. The same line goes on where it stopped.");
        std::fs::remove_file(stage.folder().join("node-d.full")).expect("our own file");
        stage.run(LINE, 0);
    });
}
