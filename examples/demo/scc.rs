use crate::stage::Stage;

pub fn play(stage: &Stage) {
    stage.lab.exact_scope("operators");
    std::fs::write(stage.folder().join("operator.yaml"), include_str!("operator.yaml"))
        .expect("the lab's folder");
    stage.say("An operator's new release sets a fixed UID. Plain Kubernetes takes it.");
    stage.run("kubectl apply -f operator.yaml", 0);
    stage.say("Would OpenShift? No cluster is needed to know.");
    stage.run("kubectl safeops scc-fit -f operator.yaml --openshift-version 4.10,4.20", 1);
    stage.say("Correct it on its way in, and ask the cluster whether all of it would now move.");
    stage.run(
        "kubectl safeops scc-fit -f operator.yaml --rewrite 2>/dev/null | kubectl apply -f -",
        0,
    );
    stage.run("kubectl safeops scc-fit -A --openshift-version 4.20", 0);
}
