//! Pods leave their Services before they stop.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::support::*;
use crate::surge::cart_under_zero_budget;

const SETTLE: Duration = Duration::from_secs(1);
/// The recorder hears of each change a little late.
const LAG: Duration = Duration::from_millis(400);

/// The user's writes to the status of a pod.
fn withdrawals(user: &User) -> Vec<AuditEvent> {
    user.writes()
        .into_iter()
        .filter(|write| write.resource == "pods" && write.subresource == "status")
        .collect()
}

/// Creates the app's Service, and waits until that has this many ready endpoints.
fn add_service(scope: &Scope, app: &str, endpoints: usize) {
    scope.run(scope.service(app));
    let slices = scope.record("EndpointSlice");
    wait_until("the Service has its endpoints", || {
        let slices = slices.series(|slices| json!(slices).to_string());
        slices.last().unwrap().1.matches("\"ready\":true").count() == endpoints
    });
}

/// Asserts that each deleted pod had been unready for the settle time. Returns how many were deleted.
#[track_caller]
fn settled_deletions(pods: &Recorder) -> usize {
    let mut unready_since = std::collections::BTreeMap::<String, Instant>::new();
    let mut deleted = BTreeSet::new();
    for event in pods.events() {
        let name = name_of(&event.object).to_owned();
        if event.object["metadata"]["deletionTimestamp"].is_string() {
            let settled =
                unready_since.get(&name).is_some_and(|since| *since + SETTLE <= event.at + LAG);
            let is_first_sign = deleted.insert(name.clone());
            assert!(!is_first_sign || settled, "{name} was deleted too soon");
        } else if is_ready(&event.object) {
            unready_since.remove(&name);
        } else {
            unready_since.entry(name).or_insert(event.at);
        }
    }
    deleted.len()
}

#[test]
fn replicas_settle_one_by_one_within_their_budget() {
    let (scope, node_a, node_b) = two_nodes("settle");
    scope.run_across(scope.stateful_set("db", 3), &[&node_a, &node_a, &node_b]);
    add_service(&scope, "db", 3);
    add_pdb(&scope, "db", json!({"maxUnavailable": 1}));
    let user = scope.lab().admin();
    let pods = scope.record("Pod");

    drain_as(&user, &format!("{node_a} --settle 1s")).run().expect_code(0);

    assert_eq!((settled_deletions(&pods), pods.least_ready("db")), (2, 2));
    let is_unready =
        |write: &AuditEvent| write.body["status"]["conditions"][0]["status"] == "False";
    assert!(withdrawals(&user).iter().all(is_unready));
}

#[test]
fn a_rerun_counts_the_replica_that_ctrl_c_left_out_of_its_service() {
    for make in [Scope::stateful_set, Scope::deployment] {
        let (scope, node_a, _) = two_nodes("left-out");
        scope.run_on(make(&scope, "app", 2), &node_a);
        add_service(&scope, "app", 2);
        let status_period = Some(Duration::from_secs(600));
        scope.behave(Behaviour { status_period, ..Behaviour::delays(SETTLE, SETTLE) });
        let user = scope.lab().admin();
        let pods = scope.record("Pod");
        let before = findings(&check(&scope, &node_a));
        let mut run = drain_as(&user, &format!("{node_a} --surge=false --settle 8s")).spawn();
        wait_until("a pod is not ready", || ready(&scope, "app") == 1);
        run.signal(Signal::SIGINT);
        run.wait().expect_code(130);
        assert_in_service(&scope, &node_a);

        assert_eq!(findings(&check(&scope, &node_a)), before);
        let output = drain_as(&user, &format!("{node_a} --settle 1s")).run().expect_code(0);

        assert_eq!((pods.least_ready("app"), ready(&scope, "app")), (1, 2), "{output}");
    }
}

/// Marks the node's one pod as a drain does, for longer than any test lasts. Returns its name.
fn withdraw_pod_on(scope: &Scope, node: &str) -> String {
    let status_period = Some(Duration::from_secs(600));
    scope.behave(Behaviour { status_period, ..Behaviour::delays(SETTLE, SETTLE) });
    let mut pod = scope.pods_on(node).remove(0);
    let mut conditions = pod["status"]["conditions"].as_array_mut().unwrap().iter_mut();
    *conditions.find(|condition| condition["type"] == "Ready").unwrap() =
        json!({"type": "Ready", "status": "False", "reason": "SafeopsDrain"});
    let name = name_of(&pod).to_owned();
    let status = format!("/api/v1/namespaces/{}/pods/{name}/status", scope.namespace());
    assert!(scope.lab().request("PUT", &status, Some(&pod)).is_success());
    name
}

#[test]
fn the_last_replica_is_held_while_another_drain_has_withdrawn_the_other() {
    for make in [Scope::stateful_set, Scope::deployment] {
        let (scope, node_a, node_b) = two_nodes("withdrawn-elsewhere");
        scope.run_across(make(&scope, "app", 2), &[&node_a, &node_b]);
        add_service(&scope, "app", 2);
        let user = scope.lab().admin();
        let other = withdraw_pod_on(&scope, &node_a);

        let output = drain_as(&user, &format!("{node_b} --ready-timeout 2s")).run().expect_code(1);

        assert!(output.to_string().contains("last-replica"), "{output}");
        assert_eq!((removals(&user).len(), ready(&scope, "app")), (0, 1));
        scope.set_ready(&other, true);
        drain_as(&user, &node_b).run().expect_code(0);
    }
}

#[test]
fn a_plain_drain_takes_a_withdrawn_replica_within_its_budget() {
    let (scope, node_a, node_b) = two_nodes("withdrawn-plain");
    scope.run_across(scope.deployment("app", 2), &[&node_a, &node_b]);
    add_service(&scope, "app", 2);
    add_pdb(&scope, "app", json!({"maxUnavailable": 1}));
    withdraw_pod_on(&scope, &node_a);

    let output = drain(&scope, &format!("{node_a} --settle 0s")).run().expect_code(0);

    assert!(!output.to_string().contains("warning:"), "{output}");
    assert_eq!(ready(&scope, "app"), 2, "{output}");
}

#[test]
fn a_refused_eviction_of_a_withdrawn_replica_is_not_sent_again_at_once() {
    let (scope, node_a, node_b) = two_nodes("withdrawn-refused");
    scope.run_across(scope.deployment("app", 3), &[&node_a, &node_b, &node_b]);
    add_pdb(&scope, "app", json!({"maxUnavailable": 1}));
    withdraw_pod_on(&scope, &node_a);
    scope.set_ready(name_of(&scope.pods_on(&node_b)[0]), false);
    let pdb = format!("/apis/policy/v1/namespaces/{}/poddisruptionbudgets/app", scope.namespace());
    wait_until("the budget misses both", || {
        scope.lab().request("GET", &pdb, None).body["status"]["currentHealthy"] == 1
    });
    let proxy = scope.lab().admin().proxy(|_| Action::Pass);

    let output = drain_through(&proxy, &format!("{node_a} --timeout 4s")).run().expect_code(1);

    let evictions = proxy.requests().iter().filter(|call| call.is_eviction()).count();
    assert!((1..=5).contains(&evictions), "{evictions} evictions: {output}");
}

#[test]
fn a_withdrawn_single_replica_is_warned_of_and_surged() {
    let (scope, node_a, _) = two_nodes("withdrawn-single");
    scope.run_on(scope.deployment("app", 1), &node_a);
    add_service(&scope, "app", 1);
    let user = scope.lab().admin();
    let old = withdraw_pod_on(&scope, &node_a);
    assert_eq!(
        finding(&check(&scope, &format!("{node_a} --surge=false")), "single-replica")["severity"],
        "warning"
    );

    let run = drain_as(&user, &format!("{node_a} --surge --settle 1s")).spawn();
    wait_until("the node is cordoned", || is_cordoned(&scope, &node_a));
    std::thread::sleep(SETTLE * 2);
    scope.set_ready(&old, true);
    let pods = scope.record("Pod");

    run.wait().expect_code(0);
    assert_eq!(pods.least_ready("app"), 1);
}

#[test]
fn a_plain_drain_and_a_last_endpoint_get_no_such_step() {
    for (replicas, flags) in [(2, "--settle 0s"), (1, "--surge=false")] {
        let (scope, node_a, _) = two_nodes("unsettled");
        scope.run_on(scope.deployment("web", replicas), &node_a);
        add_service(&scope, "web", replicas as usize);
        let user = scope.lab().admin();
        drain_as(&user, &format!("{node_a} {flags}")).run().expect_code(0);
        assert_eq!((withdrawals(&user).len(), removals(&user).len()), (0, replicas as usize));
    }
}

#[test]
fn a_pod_that_the_kubelet_puts_back_settles_again() {
    let (scope, node_a) = cart_under_zero_budget("again");
    let old = name_of(&scope.pods_on(&node_a)[0]).to_owned();
    let pods = scope.record("Pod");
    let user = scope.lab().admin();
    let mut running = drain_as(&user, &format!("{node_a} --surge --settle 2s")).spawn();
    running.wait_for_output("out of its Services");

    scope.set_ready(&old, true);

    running.wait().expect_code(0);
    assert!(withdrawals(&user).len() >= 2);
    assert_eq!((settled_deletions(&pods), pods.least_ready("cart")), (1, 1));
}

#[test]
fn a_pod_put_back_just_before_its_eviction_keeps_its_place_in_the_budget() {
    let (scope, node_a) = cart_under_zero_budget("charged");
    let old = name_of(&scope.pods_on(&node_a)[0]).to_owned();
    let pods = scope.record("Pod");
    let status = format!("/api/v1/namespaces/{}/pods/{old}/status", scope.namespace());
    let namespace = scope.namespace().to_owned();
    let is_first = AtomicBool::new(true);
    let proxy = scope.lab().admin().proxy(move |call| {
        if call.is_eviction() && call.write_number.is_some() && is_first.swap(false, SeqCst) {
            let put_back = || {
                let mut pod = Lab::shared().request("GET", &status, None).body;
                for condition in pod["status"]["conditions"].as_array_mut().unwrap() {
                    *condition = json!({"type": condition["type"], "status": "True"});
                }
                assert!(Lab::shared().request("PUT", &status, Some(&pod)).is_success());
                let pdb =
                    format!("/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets/cart");
                wait_until("the budget counts it again", || {
                    Lab::shared().request("GET", &pdb, None).body["status"]["currentHealthy"] == 2
                });
            };
            std::thread::scope(|threads| drop(threads.spawn(put_back)));
        }
        Action::Pass
    });

    drain_through(&proxy, &format!("{node_a} --surge --settle 1s --timeout 40s"))
        .run()
        .expect_code(0);

    let evictions = proxy
        .requests()
        .into_iter()
        .filter(|call| call.is_eviction() && call.write_number.is_some());
    assert!(evictions.count() >= 2);
    assert_eq!((settled_deletions(&pods), pods.least_ready("cart")), (1, 1));
}

#[test]
fn a_rollback_settles_a_replacement_that_serves() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let (scope, node_a) = cart_under_zero_budget("serving");
        scope.behave(Behaviour { status_period: Some(SETTLE * 4), ..Behaviour::default() });
        let old = names(&scope.pods("cart"));
        let pods = scope.record("Pod");
        let endpoints = scope.record("EndpointSlice");
        let mut running = drain(&scope, &format!("{node_a} --surge --settle 1s")).spawn();
        running.wait_for_output("out of its Services");

        running.signal(signal);
        running.wait();
        if signal == Signal::SIGKILL {
            drain(&scope, &format!("{node_a} --undo --settle 1s")).run().expect_code(0);
        }

        assert_only_replicas(&scope, "cart", 1);
        assert_eq!(names(&scope.pods("cart")), old);
        assert_eq!((settled_deletions(&pods), endpoints.least_ready("cart")), (1, 1));
    }
}

#[test]
fn without_the_right_it_promises_nothing_and_prints_the_grant() {
    let (scope, node_a) = cart_under_zero_budget("unpermitted");
    let user = scope.lab().user();
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["patch"]},
        {"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]},
    ]);
    user.grant("", rules);
    let promises = || {
        let output = drain_as(&user, &format!("{node_a} --surge --dry-run=client")).run();
        output.expect_code(0).to_string().contains("out of its Services (dry run)")
    };
    assert!(!promises());
    let report = drain_as(&user, &format!("{node_a} --surge -o json")).run().expect_code(0).json();
    let note = finding(&report, "settle-forbidden");
    assert_eq!(note["severity"], "info");
    assert_eq!(note["remediation"][0]["rules"][0]["resources"], json!(["pods/status"]));

    drain(&scope, &format!("{node_a} --undo")).run().expect_code(0);
    for object in note["remediation"].as_array().unwrap() {
        scope.lab().kubectl_apply(&object.to_string());
    }
    let line = format!("{} --surge --dry-run=client", scope.node_name("b"));
    wait_until("the grant holds", || {
        drain_as(&user, &line).run().to_string().contains("out of its Services (dry run)")
    });
}

#[test]
fn a_pod_stays_out_across_the_kubelets_status_pass_for_a_slow_kube_proxy() {
    let lab = Lab::start(Options::default());
    let scope = lab.scope("slow-proxy");
    let [node_a, node_b] = scope.nodes(["a", "b"]);
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    add_service(&scope, "web", 2);
    add_pdb(&scope, "web", json!({"maxUnavailable": 1}));
    let config = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "kube-proxy", "namespace": "kube-system"},
        "data": {"config.conf": "iptables:\n  minSyncPeriod: 8s\n"},
    });
    lab.kubectl_apply(&config.to_string());
    let user = lab.admin();
    let old = name_of(&scope.pods_on(&node_a)[0]).to_owned();
    let pods = scope.record("Pod");

    let output = drain_as(&user, &node_a).run().expect_code(0);

    assert!(output.to_string().contains("Pods settle for 11s"), "{output}");
    let events = pods.events();
    let of_old = || events.iter().filter(|event| name_of(&event.object) == old);
    let withdrawn = of_old().find(|event| !is_ready(&event.object)).unwrap();
    let deleted = of_old().find(|event| event.object["metadata"]["deletionTimestamp"].is_string());
    assert!(withdrawn.at + SETTLE * 11 <= deleted.unwrap().at + LAG);
    assert!(withdrawals(&user).len() >= 2);
    assert_eq!(settled_deletions(&pods), 1);
}

fn disrupted_pods(scope: &Scope, pdb: &str) -> Vec<String> {
    let pods = scope.get("PodDisruptionBudget", pdb)["status"]["disruptedPods"].take();
    pods.as_object().into_iter().flat_map(|pods| pods.keys().cloned()).collect()
}

#[test]
fn a_settling_pod_keeps_its_place_from_a_rival_and_no_ending_leaves_it_behind() {
    for sequel in ["", "--undo", "--settle 1s", "--settle 0s"] {
        let (scope, node_a, node_b) = two_nodes("reserved");
        scope.run_across(scope.stateful_set("db", 3), &[&node_a, &node_b, &node_b]);
        add_service(&scope, "db", 3);
        add_pdb(&scope, "db", json!({"maxUnavailable": 1}));
        let mut running = drain(&scope, &format!("{node_a} --settle 1m")).spawn();
        running.wait_for_output("out of its Services");
        running.signal(Signal::SIGSTOP);
        scope.set_ready("db-0", true);

        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "db-1"}});
        let path = format!("/api/v1/namespaces/{}/pods/db-1/eviction", scope.namespace());
        let refusal = scope.lab().request("POST", &path, Some(&eviction));
        assert_eq!(refusal.body["code"], 429);
        assert_eq!(disrupted_pods(&scope, "db"), ["db-0"]);

        if sequel.is_empty() {
            running.signal(Signal::SIGINT);
            running.signal(Signal::SIGCONT);
            running.wait().expect_code(130);
        } else {
            running.signal(Signal::SIGKILL);
            running.wait();
            let output =
                drain(&scope, &format!("{node_a} {sequel} --timeout 40s")).run().expect_code(0);
            assert!(!output.to_string().contains("warning:"), "{output}");
        }
        assert_eq!(disrupted_pods(&scope, "db"), [""; 0], "after {sequel:?}");
    }
}

#[test]
fn without_the_right_to_reserve_a_pod_under_a_pdb_settles_only_on_request() {
    let (scope, node_a, node_b) = two_nodes("unreserved");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    add_service(&scope, "web", 2);
    add_pdb(&scope, "web", json!({"maxUnavailable": 1}));
    let user = scope.lab().user();
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["nodes", "pods", "pods/status"], "verbs": ["patch"]},
        {"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]},
    ]);
    user.grant("", rules);

    let unasked = drain_as(&user, &format!("{node_a} --dry-run")).run().expect_code(0).to_string();
    assert!(!unasked.contains("out of its Services (dry run)"), "{unasked}");
    assert!(unasked.contains("- poddisruptionbudgets/status"), "{unasked}");

    let pods = scope.record("Pod");
    drain_as(&user, &format!("{node_a} --settle 1s")).run().expect_code(0);
    assert_eq!(settled_deletions(&pods), 1);
}

#[test]
fn a_nodes_last_pod_of_a_local_service_is_evicted_as_it_is() {
    let (scope, node_a, node_b) = two_nodes("local");
    scope.run_across(scope.deployment("edge", 3), &[&node_a, &node_a, &node_b]);
    let mut service = scope.service("edge");
    service["spec"]["type"] = json!("NodePort");
    service["spec"]["externalTrafficPolicy"] = json!("Local");
    scope.create(service);
    wait_until("the Service has endpoints", || !scope.list("EndpointSlice").is_empty());
    let user = scope.lab().admin();

    let output = drain_as(&user, &format!("{node_a} --settle 1s -o json")).run().expect_code(0);

    let withdrawn: BTreeSet<String> =
        withdrawals(&user).into_iter().map(|write| write.name).collect();
    assert_eq!((withdrawn.len(), removals(&user).len()), (1, 2));
    assert_eq!(finding(&output.json(), "no-prestop-hook")["severity"], "info");
}

#[test]
fn a_replacement_starts_while_its_pod_settles_unless_surges_are_off() {
    for (flags, most_pods) in [("", 3), ("--surge=false", 2)] {
        let (scope, node_a, node_b) = two_nodes("overlap");
        scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
        add_service(&scope, "web", 2);
        add_pdb(&scope, "web", json!({"maxUnavailable": 1}));
        let pods = scope.record("Pod");

        drain(&scope, &format!("{node_a} --settle 2s {flags}")).run().expect_code(0);

        assert_only_replicas(&scope, "web", 2);
        let is_active = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_null();
        let active = pods.series(|pods| pods.iter().filter(|pod| is_active(pod)).count());
        assert_eq!(active.into_iter().map(|(_, count)| count).max(), Some(most_pods));
        assert_eq!(settled_deletions(&pods), 1);
    }
}

#[test]
fn a_rollback_keeps_a_settling_pod_whose_replacement_is_not_ready() {
    let (scope, node_a, node_b) = two_nodes("kept");
    scope.run_across(scope.deployment("web", 3), &[&node_a, &node_a, &node_b]);
    add_service(&scope, "web", 3);
    let old = names(&scope.pods("web"));
    scope.behave(Behaviour { status_period: Some(SETTLE * 5), ..Behaviour::never_ready() });
    let mut running = drain(&scope, &format!("{node_a} --settle 1m")).spawn();
    let runs = |pod: &&Value| pod["status"]["phase"] == "Running";
    wait_until("the replacements run", || scope.pods("web").iter().filter(runs).count() == 5);

    running.signal(Signal::SIGINT);

    running.wait().expect_code(130);
    assert_only_replicas(&scope, "web", 3);
    assert_eq!(names(&scope.pods("web")), old);
}

#[test]
fn a_leader_that_shares_its_service_settles_and_awaits_no_replacement() {
    let (scope, node_a, node_b) = two_nodes("leader");
    let mut leader = scope.deployment("web", 1);
    leader["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 1}});
    scope.run_on(leader, &node_a);
    let mut canary = scope.pod("canary", &node_b);
    canary["metadata"]["labels"]["app"] = json!("web");
    scope.run(canary);
    add_service(&scope, "web", 2);

    let user = scope.lab().admin();
    let old = names(&scope.pods_on(&node_a));
    drain_as(&user, &format!("{node_a} --settle 100ms")).run().expect_code(0);

    assert!(!withdrawals(&user).is_empty() && removals(&user) == old);
    assert!(
        !user.writes().iter().any(|write| write.resource == "pods" && write.subresource.is_empty())
    );
}

#[test]
fn a_pod_that_is_selected_by_its_hash_leaves_although_a_surge_removes_that() {
    let (scope, node_a, _) = two_nodes("by-hash");
    scope.run_on(scope.deployment("web", 1), &node_a);
    let hash = scope.pods("web")[0]["metadata"]["labels"]["pod-template-hash"].clone();
    assert_drains(&scope, &node_a, &format!("--pod-selector pod-template-hash={}", text(&hash)));
}
