use safeops_lab::{json, wait_until};

use crate::stage::Stage;

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/capi/build.rs"]
mod build;

const GENERATE: &str =
    "kubectl safeops capi-scope --generate production -n fleet | kubectl apply -f -";

pub(crate) fn play(stage: &Stage) {
    let lab = &stage.lab;
    let scope = lab.exact_scope("fleet");
    lab.install(build::definitions("v1beta1"));
    for (cluster, machines) in [("staging", 2), ("production", 12)] {
        lab.create(build::cluster("fleet", cluster));
        // The MachineDeployment alone: the garbage collector would take what has a made-up owner.
        lab.create(
            build::group("fleet", cluster, &format!("{cluster}-workers"), machines).remove(0),
        );
    }
    let name = "staging-autoscaler";
    scope.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}));
    lab.create(build::administrator("fleet", name));
    scope.nodes(["management"]);
    lab.kubectl_apply(
        &build::autoscaler("fleet", name, Some("staging-kubeconfig"), &[]).to_string(),
    );

    stage.for_page("capi-scope", || {
        stage.say("Two clusters are managed here. Staging's autoscaler has no discovery filter.");
        stage.run("kubectl safeops capi-scope", 1);
        stage.say("Confine it to staging.");
        stage.run("kubectl safeops capi-scope -o yaml 2>/dev/null | kubectl apply -f -", 0);
        wait_until("the autoscaler's rollout", || {
            let pods = scope.list("Pod");
            !pods.is_empty()
                && pods.iter().all(|pod| pod["spec"].to_string().contains("clusterName"))
        });
        stage.say("Give production an autoscaler of its own.");
        stage.run(GENERATE, 0);
        stage.run("kubectl safeops capi-scope", 0);
    });
}
