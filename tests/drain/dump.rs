//! A dump made by the manual's command, beside the live cluster.

use std::collections::BTreeSet;

use crate::support::*;

/// Runs the manual's command for a dump, and returns the path of the file.
fn dump(lab: &Lab, format: &str) -> String {
    let manual = include_str!("../../docs/input.md").replace("\\\n", "");
    let line = manual
        .lines()
        .find_map(|line| line.strip_prefix("kubectl get ")?.strip_suffix(" > dump.json"))
        .unwrap();
    let dump = lab
        .kubectl()
        .arg("get")
        .args(line.split(' '))
        .args(["-o", format])
        .run()
        .expect_code(0)
        .stdout;
    lab.file("dump", &dump).display().to_string()
}

fn offline(line: &str) -> Output {
    Cmd::new(PLUGIN).arg("drain").args(line.split_whitespace()).run()
}

/// The findings that are not `unknown`, without their fixes, which from a file are whole objects.
fn known_findings(report: &Value) -> BTreeSet<String> {
    let mut known = BTreeSet::new();
    for finding in all_findings(report).iter().filter(|finding| finding["severity"] != "unknown") {
        let fields = ["severity", "id", "object", "message"].map(|key| finding[key].to_string());
        known.insert(fields.join(" "));
    }
    known
}

#[test]
fn a_dump_gives_the_live_findings_and_all_judges_each_node() {
    let lab = Lab::start(Options::default());
    let scope = lab.exact_scope("shop");
    let [node_a, node_b, node_c] = scope.nodes(["node-a", "node-b", "node-c"]);
    scope.run(scope.daemon_set("logs"));
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    scope.run_all_on(vec![scope.deployment("cart", 1), scope.stateful_set("db", 2)], &node_a);
    add_pdb(&scope, "cart", json!({"minAvailable": 1}));
    let mut pinned = scope.deployment("gpu", 1);
    pod_spec(&mut pinned)["nodeSelector"]["kubernetes.io/hostname"] = json!(node_b);
    scope.run(pinned);

    for format in ["json", "yaml"] {
        let file = dump(&lab, format);
        for nodes in [node_a.as_str(), &node_b, &node_c, "node-a node-b", "--all"] {
            let line = format!("{nodes} --ignore-daemonsets");
            let live = check(&scope, &line);
            let dumped = offline(&format!("{line} -f {file} -o json")).json();
            assert_eq!(known_findings(&dumped), known_findings(&live), "{nodes}");
            assert_eq!((&dumped["ok"], &dumped["pods"]), (&live["ok"], &live["pods"]), "{nodes}");
        }
    }
    let all = check(&scope, "--all --ignore-daemonsets");
    let blockers: Vec<_> =
        all["nodes"].as_array().unwrap().iter().map(|node| node["blockedBy"].clone()).collect();
    assert_eq!(blockers, [json!(["budget-never-allows"]), json!(["no-room"]), json!([])]);
    let table = drain(&scope, "--all --ignore-daemonsets --dry-run").run().expect_code(1).stdout;
    insta::assert_snapshot!(table.split("\n\n").take(2).collect::<Vec<_>>().join("\n\n"));

    // A fix, given as a further file, passes offline and over the live cluster.
    let line = format!("{node_a} --ignore-daemonsets -f {}", dump(&lab, "json"));
    let fix = lab.file("fix.yaml", &offline(&format!("{line} -o yaml")).expect_code(1).stdout);
    offline(&format!("{line} -f {}", fix.display())).expect_code(0);
    let user = lab.admin();
    drain_as(&user, &format!("{node_a} --ignore-daemonsets --live -f {}", fix.display()))
        .run()
        .expect_code(0);
    assert_eq!(user.writes().len(), 0);

    let bare = lab.kubectl().args(["get", "nodes,pods", "-A", "-o", "json"]).run().stdout;
    let report = offline(&format!(
        "{node_a} --ignore-daemonsets -o json -f {}",
        lab.file("bare", &bare).display()
    ))
    .expect_code(0)
    .json();
    assert_eq!(finding(&report, "budget-unknown")["severity"], "unknown");
}

#[test]
fn the_number_of_requests_does_not_grow_with_the_cluster() {
    let (scope, node_a, node_b) = two_nodes("requests");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    let requests = || {
        let user = scope.lab().admin();
        drain_as(&user, &format!("{node_a} --dry-run --chunk-size 0")).run().expect_code(0);
        user.requests().len()
    };
    let before = requests();
    let [node_c, ..] = scope.nodes(["c", "d", "e", "f"]);
    scope.run_all_on(
        (0..8).map(|number| scope.deployment(&format!("app{number}"), 1)).collect(),
        &node_c,
    );
    assert_eq!(requests(), before);
}

#[test]
fn a_check_reads_only_what_the_nodes_pods_give_a_reason_to() {
    let (scope, node_a, node_b) = two_nodes("frugal");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    scope.run_on(scope.job("report"), &node_a);
    let finished = name_of(&scope.pods("report")[0]).to_owned();
    scope.finish(&finished, "Succeeded");
    let user = scope.lab().admin();

    let report =
        drain_as(&user, &format!("{node_a} --dry-run -o json")).run().expect_code(0).json();

    assert!(report["pods"].as_array().unwrap().iter().any(|pod| pod["name"] == *finished));
    let read: BTreeSet<String> = user
        .requests()
        .into_iter()
        .map(|request| format!("{} {}", request.verb, request.resource))
        .collect();
    assert!(read.contains("list replicasets"), "{read:?}");
    for needless in ["get replicasets", "list statefulsets", "list secrets", "list csinodes"] {
        assert!(!read.contains(needless), "{needless}");
    }
}
