use safeops_lab::{
    Behaviour, Lab, NEVER_READY, Value, annotate_pods, is_ready, json, name_of, wait_until,
};

fn nodes_of(pods: &[Value]) -> Vec<&str> {
    let mut nodes: Vec<_> =
        pods.iter().filter_map(|pod| pod["spec"]["nodeName"].as_str()).collect();
    nodes.sort_unstable();
    nodes
}

#[test]
fn every_kind_of_workload_runs_where_it_is_put_and_goes_with_its_scope() {
    let lab = Lab::shared();
    let scope = lab.scope("kinds");
    let [a, b] = scope.nodes(["a", "b"]);
    scope.run_on(scope.deployment("web", 3), &a);
    scope.run_across(scope.stateful_set("db", 3), &[&a, &b, &b]);
    scope.run_on(scope.job("report"), &b);
    scope.run(scope.daemon_set("logs"));
    scope.run(scope.pod("bare", &a));
    scope.run(scope.mirror_pod("static", &a));
    let budget = scope.run(scope.pdb("web", json!({"maxUnavailable": 1})));

    assert_eq!(nodes_of(&scope.pods("web")), [&a, &a, &a]);
    assert_eq!(nodes_of(&scope.pods("db")), [&a, &b, &b]);
    assert_eq!(nodes_of(&scope.pods("report")), [&b]);
    assert_eq!(nodes_of(&scope.pods("logs")), [&a, &b]);
    assert_eq!(budget["status"]["disruptionsAllowed"], 1);
    assert!(scope.list("Node").iter().all(|node| node["spec"] == json!({})));

    let namespace = scope.namespace().to_owned();
    drop(scope);
    assert_eq!(lab.try_get("Node", "", &a), None);
    wait_until("the pods are gone", || lab.list("Pod", &namespace, "").is_empty());
}

#[test]
fn recorders_see_an_outage_that_is_already_over() {
    let scope = Lab::shared().scope("outage");
    scope.nodes(["a"]);
    scope.run(scope.deployment("web", 1));
    scope.run(scope.service("web"));
    let pods = scope.record("Pod");
    let slices = scope.record("EndpointSlice");
    assert_eq!((pods.least_ready("web"), slices.least_ready("web")), (1, 1));

    scope.behave(Behaviour::never_ready());
    scope.delete("Pod", name_of(&scope.pods("web")[0]));
    wait_until("the endpoint is lost", || slices.least_ready("web") == 0);
    scope.behave(Behaviour::default());
    wait_until("the replacement is ready", || scope.pods("web").iter().any(is_ready));

    assert_eq!(pods.least_ready("web"), 0);
    assert!(!pods.downtime("web").is_zero());
}

#[test]
fn the_kubelet_can_be_steered() {
    let lab = Lab::shared();
    let scope = lab.scope("kubelet");
    let [a, b] = scope.nodes(["a", "b"]);
    let mut sick = scope.pod("sick", &a);
    annotate_pods(&mut sick, NEVER_READY, "true");
    scope.create(sick);
    wait_until("it runs", || scope.get("Pod", "sick")["status"]["phase"] == "Running");
    assert!(!is_ready(&scope.get("Pod", "sick")));

    scope.run(scope.pod("done", &a));
    scope.set_ready("done", false);
    assert!(!is_ready(&scope.get("Pod", "done")));
    scope.finish("done", "Succeeded");
    assert_eq!(scope.get("Pod", "done")["status"]["phase"], "Succeeded");

    scope.run(scope.pod("stuck", &b));
    lab.kill_kubelet(&b);
    scope.delete("Pod", "stuck");
    scope.delete("Pod", "sick");
    wait_until("the live node's pod stops", || scope.try_get("Pod", "sick").is_none());
    assert!(scope.try_get("Pod", "stuck").is_some());
    lab.revive_kubelet(&b);
    wait_until("the revived node's pod stops", || scope.try_get("Pod", "stuck").is_none());
}

#[test]
fn the_audit_log_tells_writes_from_dry_runs_and_reviews() {
    let lab = Lab::shared();
    let scope = lab.scope("audit");
    let user = lab.user();
    let kubectl =
        |line: &str| user.kubectl().args(["-n", scope.namespace()]).args(line.split(' ')).run();
    kubectl("auth can-i create configmaps").expect_code(1);
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]}]);
    user.grant(scope.namespace(), rules);
    kubectl("create configmap trial --dry-run=server").expect_code(0);
    kubectl("create configmap real").expect_code(0);

    let writes: Vec<_> =
        user.writes().into_iter().map(|write| (write.name, write.status)).collect();
    assert_eq!(writes, [("real".to_owned(), Some(201))]);
    assert!(user.requests().iter().any(|request| request.is_review()));
    assert!(user.requests().iter().any(|request| request.is_dry_run()));
}

#[test]
fn a_service_account_has_a_working_token() {
    let scope = Lab::shared().scope("account");
    let account = scope.lab().service_account(scope.namespace(), "robot");
    let output = account.kubectl().args(["auth", "whoami", "-o", "json"]).run();
    assert_eq!(output.json()["status"]["userInfo"]["username"], account.name);
}

#[test]
fn the_taint_of_a_cordon_does_not_come_back_after_the_uncordon() {
    let scope = Lab::shared().scope("cordon");
    let [a] = scope.nodes(["a"]);
    let nodes = scope.lab().record("Node", "");

    for cordoned in [true, false].repeat(100) {
        scope.set_cordon(&a, cordoned);
    }

    let events = nodes.events();
    let specs = events
        .iter()
        .filter(|event| name_of(&event.object) == a)
        .map(|event| &event.object["spec"]);
    let mut tainted: Vec<_> = specs.map(|spec| spec["taints"][0].is_object()).collect();
    tainted.dedup();
    assert_eq!(tainted.iter().filter(|&&is_tainted| is_tainted).count(), 100);
}
