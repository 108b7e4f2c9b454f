//! The drain decides from the cluster as it is now.

use std::time::Duration;

use crate::support::*;

#[test]
fn a_deployment_that_rolls_out_before_its_turn_is_still_surged() {
    let scope = Lab::shared().scope("rolled");
    let [node_a, node_b, node_c] = scope.nodes(["a", "b", "c"]);
    let mut slow = scope.job("slow");
    annotate_pods(&mut slow, "cluster-autoscaler.kubernetes.io/safe-to-evict", "on-completion");
    scope.run_on(slow, &node_a);
    scope.run_on(scope.deployment("web", 1), &node_b);
    let old = names(&scope.pods("web"));
    let mut running = drain(&scope, &format!("{node_a} {node_b} --surge --cordon each")).spawn();
    running.wait_for_output("cordoned");

    scope.set_cordon(&node_c, true);
    scope.patch(
        "Deployment",
        "web",
        json!({"spec": {"template": {"metadata": {"annotations": {"release": "2"}}}}}),
    );
    wait_until("the rollout ends", || {
        names(&scope.pods("web")).is_disjoint(&old) && ready(&scope, "web") == 1
    });
    scope.set_cordon(&node_c, false);
    set_pod_delays(&scope, 300);
    let pods = scope.record("Pod");
    scope.finish(name_of(&scope.pods("slow")[0]), "Succeeded");

    assert!(running.wait().expect_code(0).stdout.contains("surging pod"));
    assert_eq!(pods.least_ready("web"), 1);
}

#[test]
fn a_jobs_pod_that_arrives_after_the_check_is_awaited_unless_the_job_has_a_retry_left() {
    let scope = Lab::shared().scope("late-job");
    let [node_a, node_b, _] = scope.nodes(["a", "b", "c"]);
    let mut slow = scope.job("slow");
    annotate_pods(&mut slow, "cluster-autoscaler.kubernetes.io/safe-to-evict", "on-completion");
    scope.run_on(slow, &node_a);
    let user = scope.lab().admin();
    let mut running = drain_as(&user, &format!("{node_a} {node_b} --cordon each")).spawn();
    running.wait_for_output("cordoned");
    let mut late = scope.job("late");
    late["spec"]["backoffLimit"] = json!(0);
    scope.run_on(late, &node_b);
    let late = name_of(&scope.pods("late")[0]).to_owned();
    let mut retrying = scope.job("retrying");
    retrying["spec"]["backoffLimit"] = json!(1);
    scope.run_on(retrying, &node_b);
    let retrying = name_of(&scope.pods("retrying")[0]).to_owned();

    scope.finish(name_of(&scope.pods("slow")[0]), "Succeeded");

    running.wait_for_output("/late: awaited until it finishes");
    assert!(!removals(&user).contains(&late));
    assert!(removals(&user).contains(&retrying));
    scope.finish(&late, "Succeeded");
    running.wait().expect_code(0);
}

#[test]
fn two_runs_on_different_nodes_never_take_the_last_two_replicas() {
    let scope = Lab::shared().scope("two-runs");
    let [node_a, node_b, _] = scope.nodes(["a", "b", "c"]);
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    set_pod_delays(&scope, 500);
    // Each eviction is long under way, so that neither run would see the other's in time.
    let _webhook = scope.webhook(Admits::Eviction, |_| {
        std::thread::sleep(Duration::from_secs(1));
        Verdict::Allow
    });
    let pods = scope.record("Pod");

    let runs =
        [&node_a, &node_b].map(|node| drain(&scope, &format!("{node} --timeout 40s")).spawn());

    for run in runs {
        run.wait().expect_code(0);
    }
    assert_eq!(pods.least_ready("web"), 1);
}

#[test]
fn a_restored_pod_that_its_replica_set_has_yet_to_adopt_is_no_bare_pod() {
    let (scope, node_a, _) = two_nodes("adoption");
    scope.run_on(scope.deployment("web", 1), &node_a);
    let mut objects: Vec<Value> =
        ["Node", "Deployment", "ReplicaSet"].iter().flat_map(|kind| scope.list(kind)).collect();
    let mut pod = scope.pods("web").remove(0);
    pod["metadata"]["ownerReferences"][0]["controller"].take();
    objects.push(pod);
    let dump = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();

    let report =
        drain(&scope, &format!("{node_a} -f - -o json")).stdin(&dump).run().expect_code(0).json();

    assert_eq!(finding(&report, "single-replica")["object"]["kind"], "Deployment");
}

#[test]
fn under_nohup_a_hangup_is_ignored() {
    let (scope, node_a, _) = two_nodes("nohup");
    scope.run_on(scope.deployment("web", 1), &node_a);
    set_pod_delays(&scope, 1500);
    let mut running = scope.lab().cmd("nohup").args([PLUGIN, "drain", &node_a]).spawn();
    running.wait_for_output("evicting");
    running.signal(Signal::SIGHUP);
    running.wait().expect_code(0);
}

#[test]
fn progress_shows_no_count_before_the_pods_are_read() {
    let (scope, node_a, node_b) = two_nodes("counts");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    let proxy = scope.lab().admin().proxy(|call| {
        if call.query.contains("labelSelector") && !call.is_watch() {
            std::thread::sleep(Duration::from_secs(4));
        }
        Action::Pass
    });
    let stderr = drain_through(&proxy, &node_a).run().expect_code(0).stderr;
    let calls = proxy.requests();
    assert!(
        calls.iter().any(|call| call.path.ends_with("/pods") && call.query.contains("labelSel"))
    );
    assert!(!stderr.contains("0 of"), "{stderr}");
}

#[test]
fn waits_are_watched_and_not_polled() {
    let (scope, node_a, _) = two_nodes("watched");
    let apps = ["web", "cart", "mail"];
    scope.run_all_on(apps.map(|app| scope.deployment(app, 1)).into(), &node_a);
    for app in apps {
        scope.run(scope.service(app));
    }
    set_pod_delays(&scope, 3000);
    let proxy = scope.lab().admin().proxy(|_| Action::Pass);

    drain_through(&proxy, &format!("{node_a} --surge --settle 0")).run().expect_code(0);

    let lists = proxy
        .requests()
        .into_iter()
        .filter(|call| call.path.ends_with("/endpointslices") && !call.is_watch());
    assert_eq!(lists.count(), 1);
}
