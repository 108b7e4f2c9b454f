use crate::stage::Stage;

const CHECK: &str = "kubectl safeops scc-fit -f operator.yaml --openshift-version 4.20";

pub(crate) fn play(stage: &Stage) {
    stage.lab.exact_scope("operators");
    std::fs::write(stage.folder().join("operator.yaml"), include_str!("operator.yaml"))
        .expect("the lab's folder");
    stage.for_page("scc-fit", || {
        stage.say("An operator's new release sets a fixed UID. Would OpenShift take it?");
        stage.run(CHECK, 1);
        stage.say("Correct the file.");
        stage.run(&format!("{CHECK} --write"), 0);
    });
    stage.say("Install it, and ask whether everything on this cluster would move.");
    stage.run("kubectl apply -f operator.yaml", 0);
    stage.run("kubectl safeops scc-fit -A --openshift-version 4.10,4.20", 0);
}
