//! The findings on PodDisruptionBudgets and their fixes, for small clusters.

use serde_json::{Value, json};

use crate::drain::checks;
use crate::drain::options::Options;
use crate::drain::plan::Planner;
use crate::drain::sample::{self, node, object, pod, replica_set, with};
use crate::drain::snapshot::DryRuns;
use crate::k8s::Kind;
use crate::report::{Connection, Finding, Fix, Severity};

fn pdb(name: &str, spec: Value) -> Value {
    let spec = with(json!({"selector": {"matchLabels": {"app": "web"}}}), spec);
    object("policy/v1", "PodDisruptionBudget", name, spec)
}

/// A ReplicaSet with one pod for each letter: on node `a` or `b`, and unready in capitals.
fn web(pods: &str) -> Vec<Value> {
    let mut objects = Vec::new();
    for (number, letter) in pods.chars().enumerate() {
        let node = letter.to_ascii_lowercase().to_string();
        let ready = pod(&format!("web-{number}"), &node, json!({}));
        let unready = json!({"status": {"conditions": []}});
        objects.push(if letter.is_lowercase() { ready } else { with(ready, unready) });
    }
    plus(objects, [replica_set("web", pods.len())])
}

fn plus(objects: Vec<Value>, more: impl IntoIterator<Item = Value>) -> Vec<Value> {
    objects.into_iter().chain(more).collect()
}

/// The findings on PDBs, for a drain of node `a`.
fn check(objects: &[Value]) -> Vec<Finding> {
    let cluster = sample::cluster(plus(vec![node("a"), node("b")], objects.to_vec()));
    let options = Options { force: true, ..Options::default() };
    let nodes = ["a".into()];
    let planner = Planner::new(&cluster, &options, &nodes);
    let dry_runs = DryRuns::default();
    let mut findings = checks::run(&planner, &planner.plan(&nodes, &dry_runs), &dry_runs).findings;
    findings.retain(|finding| finding.id.name.starts_with("budget"));
    findings
}

/// With a ReplicaSet that is being deleted, and so replaces no pod.
fn unreplaced(objects: Vec<Value>) -> Vec<Value> {
    let deleting = json!({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}});
    let delete = |object: Value| {
        if object["kind"] == "ReplicaSet" { with(object, deleting.clone()) } else { object }
    };
    objects.into_iter().map(delete).collect()
}

fn ids(findings: &[Finding]) -> String {
    findings.iter().map(|finding| finding.id.name).collect::<Vec<_>>().join(" ")
}

/// The objects once the findings' fixes are made, the withheld ones too.
fn fixed(objects: &[Value], findings: &[Finding]) -> Vec<Value> {
    let mut objects = objects.to_vec();
    let fixes = findings.iter().flat_map(|finding| match &finding.risky_fix {
        Some(risky_fix) => &risky_fix.fixes,
        None => &finding.fixes,
    });
    for fix in fixes {
        let Fix::Change(change) = fix else { panic!("a budget is never created") };
        let named = |object: &&mut Value| {
            object["kind"] == "PodDisruptionBudget" && object["metadata"]["name"] == *change.name
        };
        let object = objects.iter_mut().find(named).unwrap();
        crate::report::edit(object, &change.edits);
        crate::k8s::drop_nulls(object);
    }
    objects
}

/// The spec of the last object, which is a PDB, without its selector.
fn limits(objects: &[Value]) -> Value {
    with(objects.last().unwrap()["spec"].clone(), json!({"selector": null}))
}

#[test]
fn each_setting_gets_its_verdict_and_its_least_fix() {
    let never = "budget-never-allows";
    let pins = "budget-pins-unready-pod";
    let always = "unhealthyPodEvictionPolicy";
    for (pods, spec, expected, fix) in [
        ("aab", json!({"maxUnavailable": 1}), "", json!({})),
        ("aaa", json!({"minAvailable": 2}), "", json!({})),
        ("aab", json!({"maxUnavailable": "1%"}), "", json!({})),
        ("bb", json!({"maxUnavailable": 0}), "", json!({})),
        ("a", json!({"minAvailable": 1, "selector": null}), "budget-selects-nothing", json!({})),
        ("a", json!({"minAvailable": 1}), never, json!({"minAvailable": 0})),
        ("ab", json!({"minAvailable": 5}), never, json!({"minAvailable": 1})),
        ("abb", json!({"minAvailable": "67%"}), never, json!({"minAvailable": "66%"})),
        ("abb", json!({"maxUnavailable": 0}), never, json!({"maxUnavailable": 1})),
        ("abb", json!({"maxUnavailable": "0%"}), never, json!({"maxUnavailable": 1})),
        ("abb", json!({}), "budget-failing", json!({"minAvailable": 2})),
        ("abB", json!({"maxUnavailable": 1}), "budget-spent", json!({})),
        ("Abb", json!({"maxUnavailable": 1}), "", json!({})),
        ("A", json!({"maxUnavailable": 1}), pins, json!({always: "AlwaysAllow"})),
        ("ABb", json!({"maxUnavailable": 1}), pins, json!({always: "AlwaysAllow"})),
        ("A", json!({"maxUnavailable": 1, always: "AlwaysAllow"}), "", json!({})),
    ] {
        let objects = plus(web(pods), [pdb("web", spec.clone())]);
        let findings = check(&objects);
        assert_eq!(ids(&findings), expected, "{pods} {spec}");
        assert_eq!(
            limits(&fixed(&objects, &findings)),
            with(limits(&objects), fix),
            "{pods} {spec}"
        );
    }
}

#[test]
fn a_finding_gives_the_numbers_and_what_protection_remains() {
    let finding = check(&plus(web("abb"), [pdb("web", json!({"minAvailable": "100%"}))])).remove(0);
    assert_eq!(
        finding.message,
        "The drain would hang. With minAvailable: 100% this PDB requires 3 pods ready and has only 3, so it never allows the \
         eviction of web-0."
    );
    assert_eq!(finding.hint.unwrap(), "With minAvailable: 66%, it still keeps 2 of 3 pods ready.");
}

#[test]
fn a_fix_that_would_keep_no_pod_is_withheld() {
    let lax = pdb("lax", json!({"minAvailable": 0}));
    let broad = pdb("all", json!({"minAvailable": 2, "selector": {"matchLabels": null}}));
    for objects in [
        plus(web("a"), [pdb("web", json!({"minAvailable": "80%"}))]),
        plus(unreplaced(web("aa")), [pdb("web", json!({"maxUnavailable": 1}))]),
        plus(web("ab"), [pod("db-0", "b", json!({})), replica_set("db", 1), lax, broad]),
    ] {
        let finding = check(&objects).remove(0);
        assert!(finding.fixes.is_empty() && finding.risky_fix.is_some(), "{finding:?}");
    }
}

#[test]
fn a_fix_that_may_open_a_quorum_of_two_is_withheld() {
    let with_spec = |spec: Value| {
        let member = |name, node| pod(name, node, spec.clone());
        vec![member("web-0", "a"), member("web-1", "b"), replica_set("web", 2)]
    };
    let service =
        |spec| object("v1", "Service", "web", with(json!({"selector": {"app": "web"}}), spec));
    let claim = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    for (objects, is_relaxed) in [
        (web("ab"), true),
        (plus(web("ab"), [service(json!({}))]), true),
        (plus(web("ab"), [service(json!({"clusterIP": "None"}))]), false),
        (with_spec(json!({"containers": [{"name": "main", "image": "etcd:3"}]})), false),
        (with_spec(json!({"volumes": [{"name": "data", "hostPath": {"path": "/data"}}]})), false),
        (with_spec(json!({"volumes": [claim]})), false),
    ] {
        let finding = check(&plus(objects, [pdb("web", json!({"minAvailable": 2}))])).remove(0);
        let changes_pdb =
            |fix: &Fix| matches!(fix, Fix::Change(change) if change.kind == Kind::PDB);
        assert_eq!(finding.fixes.iter().any(changes_pdb), is_relaxed, "{finding:?}");
        assert_eq!(finding.risky_fix.is_none(), is_relaxed, "{finding:?}");
    }
}

#[test]
fn pods_that_do_not_come_back_use_a_budget_up() {
    let objects = plus(unreplaced(web("aab")), [pdb("web", json!({"maxUnavailable": 1}))]);
    let findings = check(&objects);
    assert_eq!(ids(&findings), "budget-runs-out");
    assert_eq!(limits(&fixed(&objects, &findings)), json!({"maxUnavailable": 2}));
}

#[test]
fn a_bare_pod_leaves_the_spare_place_to_the_replicas_first() {
    let bare = with(
        pod("a-0", "a", json!({})),
        json!({"metadata": {"ownerReferences": [], "labels": {"app": "web"}}}),
    );
    for (least, expected) in [(2, ""), (3, "budget-never-allows")] {
        let objects = plus(web("aa"), [bare.clone(), pdb("web", json!({"minAvailable": least}))]);
        assert_eq!(ids(&check(&objects)), expected);
    }
}

#[test]
fn pending_finished_and_terminating_pods_meet_no_budget() {
    for patch in [
        json!({"status": {"phase": "Pending"}}),
        json!({"status": {"phase": "Failed"}}),
        json!({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}),
    ] {
        let strict = |name| pdb(name, json!({"minAvailable": 1}));
        let objects = [with(pod("web-0", "a", json!({})), patch), strict("one"), strict("two")];
        assert_eq!(ids(&check(&objects)), "");
    }
}

#[test]
fn a_budget_that_needs_a_scale_fails_without_one() {
    let job = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "web", "controller": true}]);
    for owners in [job, json!([])] {
        let owned = |name, node| {
            with(pod(name, node, json!({})), json!({"metadata": {"ownerReferences": owners}}))
        };
        let pods = vec![owned("web-0", "a"), owned("web-1", "b")];
        let objects = plus(pods, [pdb("web", json!({"maxUnavailable": 1}))]);
        let findings = check(&objects);
        assert_eq!(ids(&findings), "budget-failing");
        assert_eq!(limits(&fixed(&objects, &findings)), json!({"minAvailable": 1}));
    }
}

#[test]
fn the_status_fills_in_what_the_objects_do_not_say() {
    let status = |status| {
        let patch = json!({"metadata": {"generation": 2}, "status": status});
        with(pdb("web", json!({"maxUnavailable": 1})), patch)
    };
    let current = json!({"observedGeneration": 2, "expectedPods": 2, "desiredHealthy": 1});
    let failed = json!({"conditions": [{"reason": "SyncFailed", "message": "no"}]});
    let charged =
        with(current.clone(), json!({"disruptedPods": {"web-1": "2025-01-01T00:00:00Z"}}));
    let ownerless = || web("ab")[..2].to_vec();
    for (pods, pdb, expected) in [
        (web("ab"), Some(status(json!({"observedGeneration": 1}))), "budget-stale"),
        (web("ab"), Some(status(failed)), "budget-failing"),
        (web("ab"), Some(status(charged)), "budget-spent"),
        (web("ab"), None, "budget-unknown"),
        (ownerless(), Some(status(json!(null))), "budget-unknown"),
        (ownerless(), Some(status(current)), ""),
    ] {
        assert_eq!(ids(&check(&plus(pods, pdb))), expected);
    }
}

#[test]
fn overlapping_budgets_are_parted_in_one_pass() {
    let strict = pdb("web", json!({"maxUnavailable": 0}));
    let broad = pdb("all", json!({"maxUnavailable": 1, "selector": {"matchLabels": null}}));
    let objects =
        plus(web("ab"), [pod("db-0", "b", json!({})), replica_set("db", 1), strict, broad]);
    let findings = check(&objects);
    assert_eq!(ids(&findings), "budgets-overlap budget-never-allows");
    let objects = fixed(&objects, &findings);
    assert_eq!(
        objects.last().unwrap()["spec"]["selector"],
        json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["web"]}]})
    );
    assert_eq!(ids(&check(&objects)), "");

    let twins = ["one", "two"].map(|name| pdb(name, json!({"maxUnavailable": 1})));
    let objects = plus(web("ab"), twins);
    let findings = check(&objects);
    let hint = findings[0].full_hint(&Connection::default()).unwrap();
    assert!(hint.ends_with("delete poddisruptionbudget -n shop two"), "{hint}");
    assert_eq!(ids(&check(&fixed(&objects, &findings))), "");
}

#[test]
fn an_operators_budget_is_a_wait_if_the_operator_can_move_the_pod() {
    let labels = |role| json!({"cnpg.io/cluster": "db", "cnpg.io/instanceRole": role});
    let labelled = |name, node, labels| {
        with(
            pod(name, node, json!({})),
            json!({"metadata": {"labels": labels, "ownerReferences": []}}),
        )
    };
    let guard =
        |labels| pdb("guard", json!({"minAvailable": 1, "selector": {"matchLabels": labels}}));
    let single = vec![labelled("web-0", "a", labels("primary")), guard(labels("primary"))];
    let findings = check(&single);
    assert_eq!((ids(&findings).as_str(), findings[0].fixes.len()), ("budget-never-allows", 0));
    let standby = labelled("web-1", "b", labels("replica"));
    assert_eq!(ids(&check(&plus(single, [standby]))), "budget-handover");

    let manager = json!({"longhorn.io/component": "instance-manager"});
    assert_eq!(
        ids(&check(&[labelled("web-0", "a", manager.clone()), guard(manager)])),
        "budget-handover"
    );
}

#[test]
fn every_fix_removes_every_error() {
    let mut errors = 0;
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let pods: String = (0..rng.usize(1..8))
            .map(|_| rng.choice("aaabbbAB".chars().collect::<Vec<_>>()).unwrap())
            .collect();
        let pdbs: Vec<Value> = (0..rng.usize(1..3))
            .map(|number| {
                let share = [json!(rng.u32(0..6)), json!(format!("{}%", rng.u32(0..=100)))];
                let field = rng.choice(["minAvailable", "maxUnavailable"]).unwrap();
                pdb(&format!("b{number}"), json!({field: rng.choice(share)}))
            })
            .collect();
        let objects = plus(if rng.u8(..4) > 0 { web(&pods) } else { unreplaced(web(&pods)) }, pdbs);
        let errors_of = |objects: &[Value]| -> Vec<Finding> {
            check(objects)
                .into_iter()
                .filter(|finding| finding.severity == Severity::Error)
                .collect()
        };
        let findings = errors_of(&objects);
        errors += findings.len();
        assert_eq!(ids(&errors_of(&fixed(&objects, &findings))), "", "seed {seed}");
    }
    assert!(errors > 200);
}
