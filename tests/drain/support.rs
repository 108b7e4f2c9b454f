//! What the drain's tests share: commands, small set-ups and assertions.

use std::collections::BTreeSet;
use std::time::Duration;

pub(crate) use safeops_lab::*;

pub(crate) const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-safeops");
/// The annotations of a drain, on a node and on a detached pod.
pub(crate) const ON_NODE: &str = "kubectl-safeops/drain";
pub(crate) const ON_POD: &str = "kubectl-safeops/detached";

/// A scope with the nodes `a` and `b`.
pub(crate) fn two_nodes(name: &str) -> (Scope<'static>, String, String) {
    let scope = Lab::shared().scope(name);
    let [node_a, node_b] = scope.nodes(["a", "b"]);
    (scope, node_a, node_b)
}

/// A surge for tests in which the settle time is not the point.
pub(crate) const SURGE: &str = "--surge --settle 100ms";

/// Pods take this many milliseconds to start, and as many to stop.
pub(crate) fn set_pod_delays(scope: &Scope, millis: u64) {
    let delay = Duration::from_millis(millis);
    scope.behave(Behaviour::delays(delay, delay));
}

/// `line` is the rest of the command, split at spaces.
pub(crate) fn drain_as(user: &User, line: &str) -> Cmd {
    user.cmd(PLUGIN).arg("drain").args(line.split_whitespace())
}

pub(crate) fn drain(scope: &Scope, line: &str) -> Cmd {
    scope.lab().cmd(PLUGIN).arg("drain").args(line.split_whitespace())
}

pub(crate) fn drain_through(proxy: &Proxy, line: &str) -> Cmd {
    proxy.cmd(PLUGIN).arg("drain").args(line.split_whitespace())
}

/// The JSON report of a dry run.
pub(crate) fn check(scope: &Scope, line: &str) -> Value {
    drain(scope, &format!("{line} --dry-run -o json")).run().json()
}

#[track_caller]
pub(crate) fn all_findings(report: &Value) -> &[Value] {
    report["findings"].as_array().unwrap()
}

/// Each finding but the notes, as `SEVERITY ID`.
pub(crate) fn findings(report: &Value) -> Vec<String> {
    all_findings(report)
        .iter()
        .filter(|finding| finding["severity"] != "info")
        .map(|finding| format!("{} {}", text(&finding["severity"]), text(&finding["id"])))
        .collect()
}

/// The first finding with this id.
#[track_caller]
pub(crate) fn finding<'a>(report: &'a Value, id: &str) -> &'a Value {
    let found = all_findings(report).iter().find(|finding| finding["id"] == id);
    found.unwrap_or_else(|| panic!("no {id} in {report:#}"))
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A real drain is refused for this reason, and writes nothing. Returns its report.
#[track_caller]
pub(crate) fn assert_refused(scope: &Scope, line: &str, id: &str) -> Value {
    let user = scope.lab().admin();
    let report =
        drain_as(&user, &format!("{line} -o json --timeout 30s")).run().expect_code(1).json();
    assert_eq!(finding(&report, id)["severity"], "error", "{report:#}");
    assert_eq!(user.writes().len(), 0, "{report:#}");
    report
}

/// `-o yaml | kubectl apply -f -`, and time for the controllers to hear of it.
#[track_caller]
pub(crate) fn apply_fix(scope: &Scope, line: &str) {
    scope.lab().kubectl_apply(&drain(scope, &format!("{line} -o yaml")).run().stdout);
    wait_until("the check passes", || check(scope, line)["ok"] == true);
}

/// A drain with these flags exits 0, and leaves none of the scope's pods on the node.
#[track_caller]
pub(crate) fn assert_drains(scope: &Scope, node: &str, flags: &str) -> Output {
    let output = drain(scope, &format!("{node} {flags}")).run().expect_code(0);
    assert_eq!(names(&scope.pods_on(node)), BTreeSet::new(), "{output}");
    output
}

pub(crate) fn names(objects: &[Value]) -> BTreeSet<String> {
    objects.iter().map(|object| name_of(object).to_owned()).collect()
}

/// How many pods of the app are ready.
pub(crate) fn ready(scope: &Scope, app: &str) -> usize {
    scope.pods(app).iter().filter(|pod| is_ready(pod)).count()
}

pub(crate) fn is_cordoned(scope: &Scope, node: &str) -> bool {
    scope.get("Node", node)["spec"]["unschedulable"] == true
}

/// The pods that the user's evictions and deletes were aimed at.
pub(crate) fn removals(user: &User) -> BTreeSet<String> {
    let removes = |write: &AuditEvent| write.subresource == "eviction" || write.verb == "delete";
    user.writes().into_iter().filter(removes).map(|write| write.name).collect()
}

/// The Deployment has its replicas, all ready and held by a ReplicaSet, and no pod more.
#[track_caller]
pub(crate) fn assert_only_replicas(scope: &Scope, app: &str, replicas: usize) {
    let is_ready_replica = |pod: &Value| {
        let owners = pod["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default();
        is_ready(pod)
            && owners.len() == 1
            && owners[0]["kind"] == "ReplicaSet"
            && owners[0]["controller"] == true
    };
    for pod in scope.pods(app).iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()) {
        assert!(pod["metadata"]["annotations"][ON_POD].is_null(), "{} is detached", name_of(pod));
    }
    wait_until("no stray pod is left", || {
        let pods = scope.pods(app);
        pods.len() == replicas && pods.iter().all(is_ready_replica)
    });
}

/// The node has neither a cordon nor the drain's record.
#[track_caller]
pub(crate) fn assert_in_service(scope: &Scope, node: &str) {
    assert!(!is_cordoned(scope, node), "{node} is cordoned");
    assert!(scope.get("Node", node)["metadata"]["annotations"][ON_NODE].is_null());
}

/// The workload, with a request for this much CPU.
pub(crate) fn requesting(mut workload: Value, cpu: &str) -> Value {
    pod_spec(&mut workload)["containers"][0]["resources"] = json!({"requests": {"cpu": cpu}});
    workload
}

/// Creates a PDB for the app, and waits until its status shows the pods.
pub(crate) fn add_pdb(scope: &Scope, app: &str, spec: Value) {
    let healthy = ready(scope, app);
    scope.run(scope.pdb(app, spec));
    wait_until("the budget counts its pods", || {
        scope.get("PodDisruptionBudget", app)["status"]["currentHealthy"] == healthy
    });
}

/// Creates the ResourceQuota `cap`, and waits until its usage has been counted.
pub(crate) fn add_quota(scope: &Scope, hard: Value) {
    scope.create(scope.object("v1", "ResourceQuota", "cap", json!({"hard": hard})));
    wait_until("the quota is counted", || {
        scope.get("ResourceQuota", "cap")["status"]["used"].is_object()
    });
}

/// The output with the names that differ from run to run made plain.
pub(crate) fn with_stable_names(scope: &Scope, output: &str) -> String {
    let output = output.replace(&scope.node_name(""), "node-").replace(scope.namespace(), "shop");
    let generated =
        regex::Regex::new(r"\b(web|cart|logs)(-[a-z0-9]{6,10})?-[a-z0-9]{5}\b").unwrap();
    let output = generated.replace_all(&output, "$1-xxxxx");
    regex::Regex::new(r"(\S) {2,}").unwrap().replace_all(&output, "$1  ").into_owned()
}
