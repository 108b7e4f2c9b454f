//! A watchdog that looks healthy, and could not act in an outage.

use safeops_lab::json;

use crate::stage::Stage;

const CHECK: &str = "kubectl safeops can-i-profile -A";
const PATCH: &str = "kubectl annotate deployment machine-controller-manager replicas=1 \
    -n shoot--foo--bar --as system:serviceaccount:garden:dependency-watchdog-prober";

pub(crate) fn play(stage: &Stage) {
    let lab = &stage.lab;
    let _garden = lab.exact_scope("garden");
    let shoot = lab.exact_scope("shoot--foo--bar");
    for (kind, plural, group) in [
        ("Cluster", "clusters", "extensions.gardener.cloud"),
        ("Machine", "machines", "machine.sapcloud.io"),
    ] {
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        lab.create(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]},
        }));
    }
    lab.kubectl_apply(include_str!("../../tests/rbac/watchdog.yaml"));
    lab.kubectl_apply(include_str!("../../tests/rbac/watchdog-deployment.yaml"));
    shoot.create(shoot.deployment("machine-controller-manager", 0));
    let log = include_str!("../../tests/rbac/logs/report-watchdog-double-json.log");
    std::fs::write(stage.folder().join("prober.log"), log).expect("a writable folder");

    stage.say("The watchdog looks healthy. This is the request that it would make in an outage.");
    stage.run(PATCH, 1);
    stage.say("Afterwards, its log would lead to the gap.");
    stage.run("kubectl safeops can-i-profile --from-log prober.log", 1);
    stage.for_page("can-i-profile", || {
        stage.say("Could everything that is installed here do its job in an outage?");
        stage.run(CHECK, 1);
        stage.say("Apply the fix.");
        stage.run(&format!("{CHECK} -o yaml 2>/dev/null | kubectl apply -f -"), 0);
        stage.run(CHECK, 0);
    });
    stage.run(PATCH, 0);
}
