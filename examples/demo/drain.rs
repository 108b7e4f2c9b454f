use crate::shop;
use crate::stage::Stage;

const PODS: &str =
    "kubectl get pods -n shop -o custom-columns=POD:.metadata.name,NODE:.spec.nodeName";

pub fn play(stage: &Stage) {
    shop::open(&stage.lab);
    stage.say("A shop runs on three nodes. Both replicas of cart are on node-a.");
    stage.run(PODS, 0);
    stage.say("Drain node-a.");
    stage.run("kubectl safeops drain node-a --ignore-daemonsets --yes", 0);
    stage.say("Only the DaemonSet's pod is left there.");
    stage.run(PODS, 0);
}
