//! What a roll does for a node's traffic and its autoscaler, and what it asks of the API server.

use std::time::Duration;

use crate::support::*;

const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// A roll reads every Service, so a LoadBalancer would slow the other tests. This one has its own lab.
#[test]
fn a_rebooting_node_is_out_of_balancers_and_services_and_safe_from_autoscalers() {
    let lab = Lab::start(Options::default());
    let pool = Pool::new(&lab, 2, |scope, _| {
        let mut service = scope.service("logs");
        service["spec"]["type"] = json!("LoadBalancer");
        scope.create(service);
    });
    let during = lab.file("during", "");
    pool.end_with(&format!(
        "k get node/$1 -o json >> {0}; k get pods -n {1} --field-selector spec.nodeName=$1 -o json >> {0}
        k annotate node $1 {POWER}=reboot",
        during.display(),
        pool.scope.namespace(),
    ));
    pool.scope
        .behave(Behaviour { status_period: Some(Duration::from_secs(600)), ..<_>::default() });
    let user = lab.admin();
    user.cmd(PLUGIN).args(pool.args("--settle 200ms")).run().expect_code(0);

    let text = std::fs::read_to_string(during).unwrap();
    let seen: Vec<Value> =
        serde_json::Deserializer::from_str(&text).into_iter().flatten().collect();
    assert_eq!(seen.len(), 4);
    for [node, pods] in seen.as_chunks().0 {
        let annotations = &node["metadata"]["annotations"];
        assert_eq!(annotations["karpenter.sh/do-not-disrupt"], "true");
        assert_eq!(annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"], "true");
        assert_eq!(node["metadata"]["labels"][EXCLUDED], "true");
        assert!(!is_ready(&pods["items"][0]), "{pods:#}");
    }
    assert_eq!(pool.pods.least_ready("logs"), 1);
    pool.assert_nothing_is_left();

    // What a killed run has added goes too.
    let gate = pool.gate();
    let mut run = pool.roll("--settle 200ms").spawn();
    run.wait_for_output("| started");
    run.signal(Signal::SIGKILL);
    run.wait();
    std::fs::remove_file(gate).unwrap();
    pool.run(&format!("roll {} --undo", pool.names[0])).expect_code(0);
    pool.assert_nothing_is_left();
}

#[test]
fn a_pod_whose_status_is_from_before_the_reboot_is_not_back() {
    let pool = Pool::new(Lab::shared(), 3, |_, _| {});
    pool.power("reboot");
    pool.roll("").run().expect_code(0);
    let restarts = |pod: &Value| pod["status"]["containerStatuses"][0]["restartCount"].clone();
    assert!(pool.scope.pods("logs").iter().all(|pod| is_ready(pod) && restarts(pod) == 1));
    assert_eq!(pool.pods.least_ready("logs"), 2);
}

#[test]
fn a_wide_roll_lists_the_clusters_pods_once_and_shares_each_pdb() {
    let pool =
        Pool::new(Lab::shared(), 6, |scope, nodes| {
            scope.run_across(scope.deployment("web", 0), nodes);
            scope.create(scope.service("web"));
            scope.run(scope.pdb(
                "web",
                json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}),
            ));
        });
    let user = pool.scope.lab().admin();
    user.cmd(PLUGIN).args(pool.args("--max-unavailable 3 --settle 200ms")).run().expect_code(0);
    assert_eq!((pool.widest(), pool.pods.least_ready("web")), (3, 5));
    let lists = user.requests().into_iter().filter(|request| {
        request.verb == "list" && request.resource == "pods" && !request.uri.contains("nodeName")
    });
    assert_eq!(lists.count(), 1);
}
