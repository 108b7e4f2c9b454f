//! A pull request: manifests, with no cluster and no nodes.

use std::fs;

use crate::support::*;

const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  minAvailable: 1  # as agreed
  selector: {matchLabels: {app: web}}
";

#[test]
fn a_budget_over_one_replica_fails_the_gate_at_its_line_until_that_line_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("web.yaml");
    fs::write(&file, WEB).unwrap();
    let gate = |flags: &str| {
        audit(
            Cmd::new(PLUGIN).current_dir(&folder),
            &format!("-f web.yaml -n shop --strict {flags}"),
        )
    };

    let report = gate("-o json").expect_code(1).json();
    assert_eq!(findings(&report), ["error budget-never-allows web", "info single-replica web"]);
    let error = finding(&report, "budget-never-allows");
    assert_eq!(error["location"], json!({"file": "web.yaml", "line": 15}));
    assert_eq!((&error["object"]["namespace"], &error["check"]), (&json!("shop"), &json!("drain")));
    assert_eq!(ran(&report), ["drain"]);
    assert!(
        text(&report["checks"][0]["reason"]).contains("capacity, missing objects and admission")
    );

    gate("--write").expect_code(0);
    assert_eq!(fs::read_to_string(&file).unwrap(), WEB.replace("replicas: 1", "replicas: 2"));
    gate("").expect_code(0);
}

#[test]
fn each_budget_is_judged_at_the_count_that_the_manifests_give() {
    let least = |count: Value| pdb("web", json!({"minAvailable": count}));
    let most = |count: Value| pdb("web", json!({"maxUnavailable": count}));
    let hpa = |min: Value| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let spec = json!({"minReplicas": min, "maxReplicas": 9, "scaleTargetRef": target});
        object("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec)
    };
    let keda = json!({"minReplicaCount": 3, "scaleTargetRef": {"name": "web"}});
    let keda = object("keda.sh/v1alpha1", "ScaledObject", "web", keda);
    let rollout =
        with(workload("Rollout", "web", 2), json!({"apiVersion": "argoproj.io/v1alpha1"}));
    let canary = json!({"spec": {"template": {"metadata": {"labels": {"app": "web"}}}}});
    let canary = with(deployment("canary", 1), canary);
    let job = with(workload("Job", "web", ()), json!({"apiVersion": "batch/v1"}));
    let test = json!({"restartPolicy": "Never", "containers": [{"name": "test"}]});
    let test =
        with(object("v1", "Pod", "test", test), json!({"metadata": {"labels": {"app": "web"}}}));
    let everything = with(
        most(json!(1)),
        json!({"metadata": {"name": "all"}, "spec": {"selector": {"matchLabels": null}}}),
    );
    let first_pod = json!({"matchLabels": {"statefulset.kubernetes.io/pod-name": "web-0"}});
    let first_pod = with(most(json!(1)), json!({"spec": {"selector": first_pod}}));
    let elsewhere = with(deployment("web", 3), json!({"metadata": {"namespace": "other"}}));
    let accepted =
        json!({"metadata": {"annotations": {"kubectl-safeops/allow": "budget-never-allows"}}});

    let never = "error budget-never-allows web";
    let nothing = "warning budget-selects-nothing web";
    for (row, (objects, expected)) in [
        (vec![deployment("web", 2), least(json!(1))], ""),
        (vec![deployment("web", 2), least(json!(2))], never),
        (vec![deployment("web", ()), least(json!(1))], never),
        (vec![deployment("web", 3), least(json!("66%"))], ""),
        (vec![deployment("web", 3), least(json!("67%"))], never),
        (vec![deployment("web", 1), most(json!("1%"))], ""),
        (vec![workload("StatefulSet", "web", 5), most(json!(0))], never),
        (vec![deployment("web", 0), least(json!(1))], ""),
        (vec![deployment("web", 0), hpa(json!(1)), least(json!(1))], ""),
        (vec![deployment("web", ()), hpa(json!(2)), least(json!(1))], ""),
        (vec![deployment("web", 5), hpa(Value::Null), least(json!(1))], never),
        (vec![deployment("web", ()), keda, least(json!(2))], ""),
        (vec![rollout, least(json!(2))], never),
        (vec![deployment("web", 1), canary, least(json!(1))], ""),
        (vec![deployment("web", 2), job.clone(), most(json!(1))], ""),
        (vec![deployment("web", 2), test.clone(), most(json!(1))], ""),
        (vec![deployment("web", 1), test.clone(), least(json!(1))], never),
        (vec![test, most(json!(0))], ""),
        (vec![job, most(json!(0))], ""),
        (vec![workload("DaemonSet", "web", ()), most(json!(0))], ""),
        (
            vec![workload("DaemonSet", "web", ()), deployment("web", 2), most(json!(1))],
            "error budget-failing web",
        ),
        (
            vec![deployment("web", 2), deployment("cart", 2), most(json!(1)), everything],
            "error budgets-overlap all",
        ),
        (vec![deployment("cart", 2), least(json!(1))], nothing),
        (vec![elsewhere, least(json!(1))], nothing),
        (vec![workload("StatefulSet", "web", 2), first_pod], ""),
        (
            vec![deployment("web", 1), with(least(json!(1)), accepted)],
            "warning budget-never-allows web",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let report = offline(&objects, "-o json").json();
        assert_eq!(faults(&report).join(", "), expected, "row {row}");
        if expected.starts_with("error") {
            let fix = elements(&report["findings"][0]["remediation"]);
            let fixed = offline(&[&objects, fix].concat(), "-o json --strict").expect_code(0);
            assert_eq!(faults(&fixed.json()), [""; 0], "row {row}");
        }
    }
}

fn shop() -> Vec<Value> {
    let singles = (1..=7).map(|number| deployment(&format!("app-{number}"), 1));
    let pdbs = ["app-1", "app-2", "gone"].map(|app| pdb(app, json!({"minAvailable": 1})));
    singles.chain(pdbs).collect()
}

#[test]
fn the_text_opens_with_a_summary_and_tells_each_cause_once() {
    insta::assert_snapshot!(offline(&shop(), "").expect_code(1).stdout);
    let markdown = offline(&shop(), "-o markdown").stdout;
    assert_eq!(markdown.matches("### ").count(), 3);
    assert!(markdown.contains("shop/app-7"), "{markdown}");
}

#[test]
fn a_baseline_hides_what_it_holds_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let baseline = folder.path().join("baseline.json");
    let flag = format!("--strict --baseline {}", baseline.display());
    // As PowerShell saves it.
    let saved = offline(&shop(), "-o json").stdout.replace('\n', "\r\n");
    fs::write(&baseline, format!("\u{feff}{saved}")).unwrap();
    let shown = offline(&shop(), &flag).expect_code(0).stdout;
    assert!(shown.contains("10 findings in the baseline") && !shown.contains("app-1"), "{shown}");

    let objects = [shop(), vec![pdb("app-3", json!({"minAvailable": 1}))]].concat();
    let report = offline(&objects, &format!("{flag} -o json")).expect_code(1).json();
    assert_eq!(findings(&report), ["error budget-never-allows app-3"]);
    assert_eq!(report["inBaseline"], 10);

    fs::write(&baseline, "{}").unwrap();
    assert!(offline(&shop(), &flag).expect_code(2).stderr.contains("is not a report of -o json"));
}

#[test]
fn flags_choose_the_namespace_and_the_checks() {
    let uid = json!({"spec": {"template": {"spec": {"securityContext": {"runAsUser": 1000}}}}});
    let elsewhere = json!({"metadata": {"namespace": "other"}});
    let objects = [
        with(deployment("web", 2), uid.clone()),
        with(with(deployment("cart", 2), uid), elsewhere.clone()),
        with(pdb("cart", json!({"minAvailable": 2})), elsewhere),
    ];
    let never = "error budget-never-allows cart";
    let cart = "error scc-refused cart";
    let web = "error scc-refused web";
    let left_out = "unknown not-judged other";
    for (flags, expected) in [
        ("", vec![never]),
        ("-n shop", vec![left_out]),
        ("--openshift-version 4.20", vec![never, cart, web]),
        ("--openshift-version 4.20 -n shop", vec![web, left_out]),
        ("--openshift-version 4.20 --only scc,rbac", vec![cart, web]),
    ] {
        assert_eq!(
            faults(&offline(&objects, &format!("{flags} -o json")).json()),
            expected,
            "{flags}"
        );
    }
}

#[test]
fn what_cannot_be_asked_is_refused() {
    for (flags, cause) in [
        ("--only drian", "drain"),
        ("--lose zone", "the input holds no Node"),
        ("--lose =a", "name a label"),
        ("--lose zone --only rbac", "--only leaves out"),
        ("--contexts a", "add --live"),
        ("--contexts a --live -o yaml", "-o yaml is for one cluster"),
        ("--baseline absent.json", "cannot read the baseline"),
    ] {
        let refusal = offline(&shop(), flags).expect_code(2).stderr;
        assert!(refusal.contains(cause), "{flags}: {refusal}");
    }
    let settings = offline(&[object("v1", "ConfigMap", "settings", Value::Null)], "--strict");
    assert!(settings.expect_code(0).stdout.starts_with("There is nothing to check."));
}

#[test]
fn a_later_file_replaces_an_object_only_if_it_is_named() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in
        [("prod.yaml", WEB.into()), ("test.yaml", WEB.replace("replicas: 1", "replicas: 2"))]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let faults = |files: &str| {
        faults(&audit(Cmd::new(PLUGIN).current_dir(&folder), &format!("{files} -o json")).json())
    };
    assert_eq!(faults("-f ."), ["error budget-never-allows web"]);
    assert_eq!(faults("-f prod.yaml -f test.yaml"), [""; 0]);

    let twice = format!("{WEB}---\n{}", WEB.replace("replicas: 1", "replicas: 2"));
    fs::write(folder.path().join("prod.yaml"), twice).unwrap();
    assert_eq!(faults("-f ."), ["unknown audit-unchecked web"]);
}

#[test]
fn a_named_kustomization_that_changes_its_resources_must_be_built_first() {
    let head = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n";
    for (text, code) in [
        (format!("{head}resources: [web.yaml]"), 1),
        (format!("{head}resources: [../base]"), 2),
        (format!("{head}resources: [web.yaml]\nreplicas: [{{name: web, count: 2}}]"), 2),
        ("resources: [web.yaml]".into(), 2),
    ] {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("web.yaml"), WEB).unwrap();
        fs::write(folder.path().join("kustomization.yaml"), text).unwrap();
        let flags = "-f kustomization.yaml -f web.yaml";
        let output = audit(Cmd::new(PLUGIN).current_dir(&folder), flags).expect_code(code);
        assert_eq!(output.stderr.contains("kubectl kustomize FOLDER"), code == 2, "{output}");
    }
}

#[test]
fn custom_resources_that_make_pods_are_counted_or_not_held_against_a_pdb() {
    let rollout = |replicas: u32| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        object(
            "argoproj.io/v1alpha1",
            "Rollout",
            "web",
            json!({"replicas": replicas, "workloadRef": target}),
        )
    };
    let prometheus =
        object("monitoring.coreos.com/v1", "Prometheus", "web", json!({"replicas": 2}));
    for (mut objects, expected) in [
        (vec![deployment("web", 0), rollout(1)], vec!["error budget-never-allows web"]),
        (vec![deployment("web", Value::Null), rollout(3)], vec![]),
        (vec![prometheus], vec![]),
    ] {
        objects.push(pdb("web", json!({"minAvailable": 1})));
        assert_eq!(faults(&offline(&objects, "-o json").json()), expected);
    }
}

#[test]
fn no_fix_undoes_what_is_accepted_or_leaves_a_pdb_that_selects_nothing() {
    let accepted =
        json!({"metadata": {"annotations": {"kubectl-safeops/allow": "budget-never-allows"}}});
    let objects = [deployment("web", 1), with(pdb("web", json!({"minAvailable": 1})), accepted)];
    assert_eq!(offline(&objects, "-o patch").expect_code(0).stdout, "");

    let one = pdb("web", json!({"maxUnavailable": 1}));
    let text = stream(&[
        deployment("web", 3),
        with(one.clone(), json!({"metadata": {"name": "old"}})),
        one,
    ]);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &text).unwrap();
    let output =
        audit(Cmd::new(PLUGIN), &format!("-f {} --write", file.path().display())).expect_code(1);
    assert!(output.stderr.contains("delete it from its file"), "{output}");
    assert_eq!(fs::read_to_string(&file).unwrap(), text);
}
