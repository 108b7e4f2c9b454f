//! Pods leave their Services before they stop.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::support::*;
use crate::surge::pinned_cart;

const SETTLE: Duration = Duration::from_secs(1);
/// The recorder hears of each change a little late.
const LAG: Duration = Duration::from_millis(400);

fn withdrawals(user: &User) -> Vec<AuditEvent> {
    user.writes()
        .into_iter()
        .filter(|write| write.resource == "pods" && write.subresource == "status")
        .collect()
}

fn serve(scope: &Scope, app: &str, endpoints: usize) {
    scope.run(scope.service(app));
    let slices = scope.record("EndpointSlice");
    wait_until("the Service has its endpoints", || {
        let slices = slices.series(|slices| json!(slices).to_string());
        slices.last().unwrap().1.matches("\"ready\":true").count() == endpoints
    });
}

/// Each deleted pod had been not ready for the settle time. Returns how many there were.
#[track_caller]
fn settled_deletions(pods: &Recorder) -> usize {
    let mut unready_since = std::collections::BTreeMap::<String, Instant>::new();
    let mut deleted = BTreeSet::new();
    for event in pods.events() {
        let name = name_of(&event.object).to_owned();
        if event.object["metadata"]["deletionTimestamp"].is_string() {
            let settled = unready_since.get(&name).is_some_and(|it| *it + SETTLE <= event.at + LAG);
            assert!(!deleted.insert(name.clone()) || settled, "{name} was deleted too soon");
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
    let (scope, a, b) = two_nodes("settle");
    scope.run_across(scope.stateful_set("db", 3), &[&a, &a, &b]);
    serve(&scope, "db", 3);
    budget(&scope, "db", json!({"maxUnavailable": 1}));
    let (user, pods) = (scope.lab().admin(), scope.record("Pod"));

    drain_as(&user, &format!("{a} --settle 1s")).run().expect_code(0);

    assert_eq!((settled_deletions(&pods), pods.least_ready("db")), (2, 2));
    let is_unready = |it: &AuditEvent| it.body["status"]["conditions"][0]["status"] == "False";
    assert!(withdrawals(&user).iter().all(is_unready));
}

#[test]
fn a_rerun_counts_the_replica_that_ctrl_c_left_out_of_its_service() {
    for make in [Scope::stateful_set, Scope::deployment] {
        let (scope, a, _) = two_nodes("left-out");
        scope.run_on(make(&scope, "app", 2), &a);
        serve(&scope, "app", 2);
        let status_period = Some(Duration::from_secs(600));
        scope.behave(Behaviour { status_period, ..Behaviour::delays(SETTLE, SETTLE) });
        let (user, pods) = (scope.lab().admin(), scope.record("Pod"));
        let before = findings(&check(&scope, &a));
        let mut run = drain_as(&user, &format!("{a} --surge=false --settle 8s")).spawn();
        wait_until("a pod is not ready", || ready(&scope, "app") == 1);
        run.signal(Signal::SIGINT);
        run.wait().expect_code(130);
        assert_in_service(&scope, &a);

        assert_eq!(findings(&check(&scope, &a)), before);
        let output = drain_as(&user, &format!("{a} --settle 1s")).run().expect_code(0);

        assert_eq!((pods.least_ready("app"), ready(&scope, "app")), (1, 2), "{output}");
    }
}

/// Marks the node's one pod as a drain does, for longer than any test lasts. Returns its name.
fn withdraw_pod_on(scope: &Scope, node: &str) -> String {
    let status_period = Some(Duration::from_secs(600));
    scope.behave(Behaviour { status_period, ..Behaviour::delays(SETTLE, SETTLE) });
    let mut pod = scope.pods_on(node).remove(0);
    let mut conditions = pod["status"]["conditions"].as_array_mut().unwrap().iter_mut();
    *conditions.find(|it| it["type"] == "Ready").unwrap() =
        json!({"type": "Ready", "status": "False", "reason": "SafeopsDrain"});
    let name = name_of(&pod).to_owned();
    let status = format!("/api/v1/namespaces/{}/pods/{name}/status", scope.namespace());
    assert!(scope.lab().request("PUT", &status, Some(&pod)).is_success());
    name
}

#[test]
fn the_last_replica_is_held_while_another_drain_has_withdrawn_the_other() {
    for make in [Scope::stateful_set, Scope::deployment] {
        let (scope, a, b) = two_nodes("withdrawn-elsewhere");
        scope.run_across(make(&scope, "app", 2), &[&a, &b]);
        serve(&scope, "app", 2);
        let (user, other) = (scope.lab().admin(), withdraw_pod_on(&scope, &a));

        let output = drain_as(&user, &format!("{b} --ready-timeout 2s")).run().expect_code(1);

        assert!(output.to_string().contains("last-replica"), "{output}");
        assert_eq!((removals(&user).len(), ready(&scope, "app")), (0, 1));
        scope.set_ready(&other, true);
        drain_as(&user, &b).run().expect_code(0);
    }
}

#[test]
fn a_plain_drain_takes_a_withdrawn_replica_within_its_budget() {
    let (scope, a, b) = two_nodes("withdrawn-plain");
    scope.run_across(scope.deployment("app", 2), &[&a, &b]);
    serve(&scope, "app", 2);
    budget(&scope, "app", json!({"maxUnavailable": 1}));
    withdraw_pod_on(&scope, &a);

    let output = drain(&scope, &format!("{a} --settle 0s")).run().expect_code(0);

    assert!(!output.to_string().contains("warning:"), "{output}");
    assert_eq!(ready(&scope, "app"), 2, "{output}");
}

#[test]
fn a_refused_eviction_of_a_withdrawn_replica_is_not_sent_again_at_once() {
    let (scope, a, b) = two_nodes("withdrawn-refused");
    scope.run_across(scope.deployment("app", 3), &[&a, &b, &b]);
    budget(&scope, "app", json!({"maxUnavailable": 1}));
    withdraw_pod_on(&scope, &a);
    scope.set_ready(name_of(&scope.pods_on(&b)[0]), false);
    let pdb = format!("/apis/policy/v1/namespaces/{}/poddisruptionbudgets/app", scope.namespace());
    wait_until("the budget misses both", || {
        scope.lab().request("GET", &pdb, None).body["status"]["currentHealthy"] == 1
    });
    let proxy = scope.lab().admin().proxy(|_| Action::Pass);

    let output = drain_through(&proxy, &format!("{a} --timeout 4s")).run().expect_code(1);

    let evictions = proxy.requests().iter().filter(|it| it.is_eviction()).count();
    assert!((1..=5).contains(&evictions), "{evictions} evictions: {output}");
}

#[test]
fn a_withdrawn_single_replica_is_warned_of_and_surged() {
    let (scope, a, _) = two_nodes("withdrawn-single");
    scope.run_on(scope.deployment("app", 1), &a);
    serve(&scope, "app", 1);
    let (user, old) = (scope.lab().admin(), withdraw_pod_on(&scope, &a));
    assert_eq!(
        finding(&check(&scope, &format!("{a} --surge=false")), "single-replica")["severity"],
        "warning"
    );

    let run = drain_as(&user, &format!("{a} --surge --settle 1s")).spawn();
    wait_until("the node is cordoned", || is_cordoned(&scope, &a));
    std::thread::sleep(SETTLE * 2);
    scope.set_ready(&old, true);
    let pods = scope.record("Pod");

    run.wait().expect_code(0);
    assert_eq!(pods.least_ready("app"), 1);
}

#[test]
fn a_plain_drain_and_a_last_endpoint_get_no_such_step() {
    for (replicas, flags) in [(2, "--settle 0s"), (1, "--surge=false")] {
        let (scope, a, _) = two_nodes("unsettled");
        scope.run_on(scope.deployment("web", replicas), &a);
        serve(&scope, "web", replicas as usize);
        let user = scope.lab().admin();
        drain_as(&user, &format!("{a} {flags}")).run().expect_code(0);
        assert_eq!((withdrawals(&user).len(), removals(&user).len()), (0, replicas as usize));
    }
}

#[test]
fn a_pod_that_the_kubelet_puts_back_settles_again() {
    let (scope, a) = pinned_cart("again");
    let (old, pods) = (name_of(&scope.pods_on(&a)[0]).to_owned(), scope.record("Pod"));
    let user = scope.lab().admin();
    let mut running = drain_as(&user, &format!("{a} --surge --settle 2s")).spawn();
    running.wait_for_output("out of its Services");

    scope.set_ready(&old, true);

    running.wait().expect_code(0);
    assert!(withdrawals(&user).len() >= 2);
    assert_eq!((settled_deletions(&pods), pods.least_ready("cart")), (1, 1));
}

#[test]
fn a_pod_put_back_just_before_its_eviction_keeps_its_place_in_the_budget() {
    let (scope, a) = pinned_cart("charged");
    let (old, pods) = (name_of(&scope.pods_on(&a)[0]).to_owned(), scope.record("Pod"));
    let status = format!("/api/v1/namespaces/{}/pods/{old}/status", scope.namespace());
    let (namespace, is_first) = (scope.namespace().to_owned(), AtomicBool::new(true));
    let proxy = scope.lab().admin().proxy(move |call| {
        if call.is_eviction() && call.write_number.is_some() && is_first.swap(false, SeqCst) {
            let put_back = || {
                let mut pod = Lab::shared().request("GET", &status, None).body;
                let conditions = pod["status"]["conditions"].as_array_mut().unwrap().iter_mut();
                conditions.for_each(|it| *it = json!({"type": it["type"], "status": "True"}));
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

    drain_through(&proxy, &format!("{a} --surge --settle 1s --timeout 40s")).run().expect_code(0);

    let evictions =
        proxy.requests().into_iter().filter(|it| it.is_eviction() && it.write_number.is_some());
    assert!(evictions.count() >= 2);
    assert_eq!((settled_deletions(&pods), pods.least_ready("cart")), (1, 1));
}

#[test]
fn a_rollback_settles_a_replacement_that_serves() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let (scope, a) = pinned_cart("serving");
        scope.behave(Behaviour { status_period: Some(SETTLE * 4), ..Behaviour::default() });
        let (old, pods) = (names(&scope.pods("cart")), scope.record("Pod"));
        let endpoints = scope.record("EndpointSlice");
        let mut running = drain(&scope, &format!("{a} --surge --settle 1s")).spawn();
        running.wait_for_output("out of its Services");

        running.signal(signal);
        running.wait();
        if signal == Signal::SIGKILL {
            drain(&scope, &format!("{a} --undo --settle 1s")).run().expect_code(0);
        }

        assert_tidy(&scope, "cart", 1);
        assert_eq!(names(&scope.pods("cart")), old);
        assert_eq!((settled_deletions(&pods), endpoints.least_ready("cart")), (1, 1));
    }
}

#[test]
fn without_the_right_it_promises_nothing_and_prints_the_grant() {
    let (scope, a) = pinned_cart("unpermitted");
    let user = scope.lab().user();
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["patch"]},
        {"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]},
    ]);
    user.grant("", rules);
    let promises = || {
        let output = drain_as(&user, &format!("{a} --surge --dry-run=client")).run();
        output.expect_code(0).to_string().contains("out of its Services (dry run)")
    };
    assert!(!promises());
    let report = drain_as(&user, &format!("{a} --surge -o json")).run().expect_code(0).json();
    let note = finding(&report, "settle-forbidden");
    assert_eq!(note["severity"], "info");
    assert_eq!(note["remediation"][0]["rules"][0]["resources"], json!(["pods/status"]));

    drain(&scope, &format!("{a} --undo")).run().expect_code(0);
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
    let [a, b] = scope.nodes(["a", "b"]);
    scope.run_across(scope.deployment("web", 2), &[&a, &b]);
    serve(&scope, "web", 2);
    budget(&scope, "web", json!({"maxUnavailable": 1}));
    let config = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "kube-proxy", "namespace": "kube-system"},
        "data": {"config.conf": "iptables:\n  minSyncPeriod: 8s\n"},
    });
    lab.kubectl_apply(&config.to_string());
    let user = lab.admin();
    let old = name_of(&scope.pods_on(&a)[0]).to_owned();
    let pods = scope.record("Pod");

    let output = drain_as(&user, &a).run().expect_code(0);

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
        let (scope, a, b) = two_nodes("reserved");
        scope.run_across(scope.stateful_set("db", 3), &[&a, &b, &b]);
        serve(&scope, "db", 3);
        budget(&scope, "db", json!({"maxUnavailable": 1}));
        let mut running = drain(&scope, &format!("{a} --settle 1m")).spawn();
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
            let output = drain(&scope, &format!("{a} {sequel} --timeout 40s")).run().expect_code(0);
            assert!(!output.to_string().contains("warning:"), "{output}");
        }
        assert_eq!(disrupted_pods(&scope, "db"), [""; 0], "after {sequel:?}");
    }
}

#[test]
fn without_the_right_to_reserve_a_pod_under_a_pdb_settles_only_on_request() {
    let (scope, a, b) = two_nodes("unreserved");
    scope.run_across(scope.deployment("web", 2), &[&a, &b]);
    serve(&scope, "web", 2);
    budget(&scope, "web", json!({"maxUnavailable": 1}));
    let user = scope.lab().user();
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["nodes", "pods", "pods/status"], "verbs": ["patch"]},
        {"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]},
    ]);
    user.grant("", rules);

    let unasked = drain_as(&user, &format!("{a} --dry-run")).run().expect_code(0).to_string();
    assert!(!unasked.contains("out of its Services (dry run)"), "{unasked}");
    assert!(unasked.contains("- poddisruptionbudgets/status"), "{unasked}");

    let pods = scope.record("Pod");
    drain_as(&user, &format!("{a} --settle 1s")).run().expect_code(0);
    assert_eq!(settled_deletions(&pods), 1);
}

#[test]
fn a_nodes_last_pod_of_a_local_service_is_evicted_as_it_is() {
    let (scope, a, b) = two_nodes("local");
    scope.run_across(scope.deployment("edge", 3), &[&a, &a, &b]);
    let mut service = scope.service("edge");
    service["spec"]["type"] = json!("NodePort");
    service["spec"]["externalTrafficPolicy"] = json!("Local");
    scope.create(service);
    wait_until("the Service has endpoints", || !scope.list("EndpointSlice").is_empty());
    let user = scope.lab().admin();

    let output = drain_as(&user, &format!("{a} --settle 1s -o json")).run().expect_code(0);

    let withdrawn: BTreeSet<String> =
        withdrawals(&user).into_iter().map(|write| write.name).collect();
    assert_eq!((withdrawn.len(), removals(&user).len()), (1, 2));
    assert_eq!(finding(&output.json(), "no-prestop-hook")["severity"], "info");
}

#[test]
fn a_replacement_starts_while_its_pod_settles_unless_surges_are_off() {
    for (flags, most_pods) in [("", 3), ("--surge=false", 2)] {
        let (scope, a, b) = two_nodes("overlap");
        scope.run_across(scope.deployment("web", 2), &[&a, &b]);
        serve(&scope, "web", 2);
        budget(&scope, "web", json!({"maxUnavailable": 1}));
        let pods = scope.record("Pod");

        drain(&scope, &format!("{a} --settle 2s {flags}")).run().expect_code(0);

        assert_tidy(&scope, "web", 2);
        let is_active = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_null();
        let active = pods.series(|pods| pods.iter().filter(|pod| is_active(pod)).count());
        assert_eq!(active.into_iter().map(|(_, count)| count).max(), Some(most_pods));
        assert_eq!(settled_deletions(&pods), 1);
    }
}

#[test]
fn a_rollback_keeps_a_settling_pod_whose_replacement_is_not_ready() {
    let (scope, a, b) = two_nodes("kept");
    scope.run_across(scope.deployment("web", 3), &[&a, &a, &b]);
    serve(&scope, "web", 3);
    let old = names(&scope.pods("web"));
    scope.behave(Behaviour { status_period: Some(SETTLE * 5), ..Behaviour::never_ready() });
    let mut running = drain(&scope, &format!("{a} --settle 1m")).spawn();
    let runs = |pod: &&Value| pod["status"]["phase"] == "Running";
    wait_until("the replacements run", || scope.pods("web").iter().filter(runs).count() == 5);

    running.signal(Signal::SIGINT);

    running.wait().expect_code(130);
    assert_tidy(&scope, "web", 3);
    assert_eq!(names(&scope.pods("web")), old);
}

#[test]
fn a_leader_that_shares_its_service_settles_and_awaits_no_replacement() {
    let (scope, a, b) = two_nodes("leader");
    let mut leader = scope.deployment("web", 1);
    leader["spec"]["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 1}});
    scope.run_on(leader, &a);
    let mut canary = scope.pod("canary", &b);
    canary["metadata"]["labels"]["app"] = json!("web");
    scope.run(canary);
    serve(&scope, "web", 2);

    let (user, old) = (scope.lab().admin(), names(&scope.pods_on(&a)));
    drain_as(&user, &format!("{a} --settle 100ms")).run().expect_code(0);

    assert!(!withdrawals(&user).is_empty() && removals(&user) == old);
    assert!(
        !user.writes().iter().any(|write| write.resource == "pods" && write.subresource.is_empty())
    );
}

#[test]
fn a_pod_that_is_selected_by_its_hash_leaves_although_a_surge_removes_that() {
    let (scope, a, _) = two_nodes("by-hash");
    scope.run_on(scope.deployment("web", 1), &a);
    let hash = scope.pods("web")[0]["metadata"]["labels"]["pod-template-hash"].clone();
    assert_drains(&scope, &a, &format!("--pod-selector pod-template-hash={}", text(&hash)));
}
