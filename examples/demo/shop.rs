//! A small shop on three nodes.

use std::time::Duration;

use safeops_lab::{Behaviour, Lab, Scope, Value, json, pod_spec};

/// Opens the namespace `shop` on `node-a`, `node-b` and `node-c`.
pub(crate) fn open(lab: &Lab) -> Scope<'_> {
    let shop = lab.exact_scope("shop");
    let [a, b, c] = shop.nodes(["node-a", "node-b", "node-c"]);
    shop.run(shop.daemon_set("logs"));
    shop.run_across(probed(shop.deployment("web", 3)), &[&a, &a, &b]);
    shop.run_on(shop.deployment("cart", 2), &a);
    shop.run_across(probed(shop.stateful_set("db", 3)), &[&a, &b, &c]);
    for app in ["web", "db"] {
        shop.run(shop.service(app));
        shop.run(shop.pdb(app, json!({"maxUnavailable": 1})));
    }
    take_time(&shop);
    shop
}

/// From now on, pods take a second to start and a second to stop.
pub(crate) fn take_time(shop: &Scope<'_>) {
    shop.behave(Behaviour::delays(Duration::from_secs(1), Duration::from_secs(1)));
}

/// The workload with a readiness probe, as one behind a Service should have.
pub(crate) fn probed(mut workload: Value) -> Value {
    pod_spec(&mut workload)["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 80}});
    workload
}
