//! Random clusters on the lab: a drain that passes its check finishes, and keeps to its plan.
//! The executor's unit tests do the same for thousands of seeds on a fake cluster.

use fastrand::Rng;

use crate::support::*;

const DRAINS: usize = 5;

/// Builds the cluster of this seed, and drains it if the check passes. Returns whether that was so.
fn drain_random_cluster(seed: u64) -> bool {
    let mut rng = Rng::with_seed(seed);
    let scope = Lab::shared().scope("random");
    let nodes = scope.nodes(["a", "b", "c", "d"]);
    let mut guarded = 0;
    for app in ["web", "cart", "db"] {
        let mut pod_nodes: Vec<&str> =
            (0..rng.usize(1..4)).map(|_| nodes[rng.usize(..3)].as_str()).collect();
        pod_nodes.sort_unstable();
        let replicas = pod_nodes.len() as u32;
        let mut workload = if app == "db" {
            scope.stateful_set(app, replicas)
        } else {
            scope.deployment(app, replicas)
        };
        if rng.u8(..3) > 0 {
            workload["spec"]["template"]["metadata"]["labels"]["tier"] = json!("guarded");
            guarded += pod_nodes.len();
        }
        if rng.u8(..4) == 0 {
            pod_spec(&mut workload)["priorityClassName"] = json!("system-cluster-critical");
        }
        scope.run_across(workload, &pod_nodes);
    }
    if rng.bool() {
        let mut bare = scope.pod("bare", &nodes[rng.usize(..2)]);
        bare["metadata"]["labels"]["tier"] = json!("guarded");
        scope.run(bare);
        guarded += 1;
    }
    let least = guarded.saturating_sub(rng.usize(..3));
    scope.run(scope.pdb(
        "tier",
        json!({"minAvailable": least, "selector": {"matchLabels": {"tier": "guarded"}}}),
    ));
    let surge = if rng.bool() { "--surge" } else { "" };
    let line =
        format!("{} {} --force --max-unavailable {} {surge}", nodes[0], nodes[1], rng.usize(1..3));
    let plan = check(&scope, &line);
    if findings(&plan).iter().any(|finding| !finding.starts_with("warning")) {
        return false;
    }
    set_pod_delays(&scope, 200);
    let pods = scope.record("Pod");

    drain(&scope, &format!("{line} --timeout 90s")).run().expect_code(0);

    for workload in
        plan["workloads"].as_array().unwrap().iter().filter(|entry| entry["kind"] != "Pod")
    {
        let fewest = pods.least_ready(text(&workload["name"]));
        assert!(
            fewest as u64 >= workload["fewestReady"].as_u64().unwrap(),
            "seed {seed}: {fewest} of {workload}"
        );
    }
    let is_healthy = |pod: &Value| {
        is_ready(pod)
            && pod["metadata"]["labels"]["tier"] == "guarded"
            && pod["metadata"]["deletionTimestamp"].is_null()
    };
    let healthy = pods.series(|pods| pods.iter().filter(|pod| is_healthy(pod)).count());
    assert!(healthy.into_iter().all(|(_, count)| count >= least), "seed {seed} broke the PDB");
    true
}

#[test]
fn a_drain_that_passes_its_check_finishes_and_keeps_the_pods_that_it_says() {
    assert_eq!(
        (0..4 * DRAINS as u64).filter(|seed| drain_random_cluster(*seed)).take(DRAINS).count(),
        DRAINS
    );
}
