//! Orders of eviction in which a drain finishes, where the obvious one would hang.

use crate::support::*;

#[test]
fn infrastructure_goes_with_the_pod_that_must_run_beside_it() {
    let (scope, node_a, _) = two_nodes("beside");
    let mut cache = scope.deployment("cache", 1);
    pod_spec(&mut cache)["priorityClassName"] = json!("system-cluster-critical");
    scope.run_on(cache, &node_a);
    let mut web = scope.deployment("web", 1);
    let beside = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "cache"}}}]);
    pod_spec(&mut web)["affinity"] =
        json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": beside}});
    scope.run_on(web, &node_a);

    assert_drains(&scope, &node_a, "--ready-timeout 40s");
}

#[test]
fn a_bare_pod_takes_the_last_place_in_a_budget_last_as_the_dry_run_says() {
    let (scope, node_a, _) = two_nodes("bare-last");
    scope.run_on(scope.deployment("web", 2), &node_a);
    let mut bare = scope.pod("web", &node_a);
    bare["metadata"]["name"] = json!("a-first-by-name");
    scope.run(bare);
    add_pdb(&scope, "web", json!({"minAvailable": 2}));
    let evictions = |output: Output| -> Vec<String> {
        let lines = output.stdout.lines().filter(|line| line.starts_with("evicting"));
        lines.map(|line| line.replace(" (dry run)", "")).collect()
    };
    let announced = evictions(drain(&scope, &format!("{node_a} --force --dry-run")).run());

    assert_eq!(evictions(assert_drains(&scope, &node_a, "--force --timeout 60s")), announced);
    assert!(announced[2].ends_with("a-first-by-name"));
}
