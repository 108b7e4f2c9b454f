//! `--contexts`.

use std::fs;
use std::path::Path;

use safeops_lab::Action;

use crate::support::*;

/// One kubeconfig with a context of each name, which reaches what the kubeconfig at its path does.
fn merged(contexts: &[(&str, &Path)]) -> String {
    let mut clusters = Vec::new();
    let mut users = Vec::new();
    let mut entries = Vec::new();
    for (name, path) in contexts {
        let config: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        clusters.push(json!({"name": name, "cluster": config["clusters"][0]["cluster"]}));
        users.push(json!({"name": name, "user": config["users"][0]["user"]}));
        entries.push(json!({"name": name, "context": {"cluster": name, "user": name}}));
    }
    json!({"clusters": clusters, "users": users, "contexts": entries}).to_string()
}

#[test]
fn each_context_has_its_own_findings_and_fixes_and_one_that_hangs_stops_no_other() {
    let labs = [(); 2].map(|()| Lab::start(Options::api_server_only()));
    for (lab, replicas) in labs.iter().zip([1, 3]) {
        lab.exact_scope("shop");
        lab.create(deployment("web", replicas));
        lab.create(pdb("web", json!({"minAvailable": replicas})));
        lab.create(deployment("cart", 2));
        lab.create(pdb("cart", json!({"minAvailable": 2})));
    }
    let hanging = labs[0].admin().proxy(|_| Action::Hang);
    let kubeconfig = labs[0].file(
        "fleet",
        &merged(&[
            ("prod-eu", labs[0].kubeconfig()),
            ("prod-us", labs[1].kubeconfig()),
            ("prod/down", &hanging.kubeconfig),
            ("staging", labs[1].kubeconfig()),
        ]),
    );
    let run = |flags: &str| audit(labs[0].cmd(PLUGIN).kubeconfig(&kubeconfig), flags);

    let output = run("--contexts prod* --request-timeout 3s -o json").expect_code(1);
    let report = output.json();
    assert_eq!(
        faults(&report),
        [
            "error budget-never-allows cart in prod-eu",
            "error budget-never-allows cart in prod-us",
            "error budget-never-allows web in prod-eu",
            "error budget-never-allows web in prod-us",
            "error context-unreachable in prod/down",
        ]
    );
    let of_web =
        elements(&report["findings"]).iter().filter(|finding| finding["object"]["name"] == "web");
    let specs: Vec<_> = of_web.map(|finding| &finding["remediation"][0]["spec"]).collect();
    assert_eq!([&specs[0]["replicas"], &specs[1]["minAvailable"]], [2, 2]);
    let drains = elements(&report["checks"]).iter().filter(|check| check["name"] == "drain");
    assert_eq!(
        drains.map(|check| (text(&check["context"]), check["ran"] == true)).collect::<Vec<_>>(),
        [("prod-eu", true), ("prod-us", true), ("prod/down", false)]
    );

    insta::assert_snapshot!(run("--contexts prod-eu,prod-??").expect_code(1).stdout);
    for format in ["junit", "sarif", "markdown"] {
        let shown = run(&format!("--contexts prod-* -o {format}")).stdout;
        assert!(shown.contains("PodDisruptionBudget shop/web in context prod-us"), "{shown}");
    }

    let baseline = format!("--baseline {}", labs[0].file("baseline", &output.stdout).display());
    let new = run(&format!("--contexts prod-*,staging {baseline} -o json")).json();
    let expected =
        ["error budget-never-allows cart in staging", "error budget-never-allows web in staging"];
    assert_eq!(findings(&new), expected);
    run(&format!("--context prod-us {baseline}")).expect_code(0);

    let cmd = labs[0].cmd(PLUGIN).kubeconfig(&kubeconfig);
    let scaled_up = cmd.stdin(stream(&[deployment("web", 2), deployment("cart", 3)]));
    let report = audit(scaled_up, "--contexts prod-* -f - --live -o json").json();
    assert_eq!(faults(&report), ["error budget-never-allows web in prod-us"]);

    assert!(
        run("--contexts prod-*,dev").expect_code(2).stderr.contains("no context matches \"dev\"")
    );
}
