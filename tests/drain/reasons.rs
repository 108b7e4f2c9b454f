//! A refusal is found before the cordon where it can be, and comes with the cluster's own reason.

use crate::support::*;

#[test]
fn a_denial_with_no_operator_behind_it_is_an_error_before_the_cordon() {
    let (scope, node_a, node_b) = two_nodes("freeze");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    let webhook = scope.webhook(Admits::Eviction, |_| Verdict::Deny(403, "change freeze".into()));
    let report = assert_refused(&scope, &node_a, "eviction-refused");
    assert!(text(&finding(&report, "eviction-refused")["message"]).contains(&webhook.name));
    assert_eq!(report["pods"][0]["action"], "blocked");
}

#[test]
fn kubevirts_denial_of_a_machine_that_cannot_migrate_is_no_wait() {
    let (scope, node_a, node_b) = two_nodes("machine");
    let mut launchers = scope.deployment("launcher", 2);
    launchers["spec"]["template"]["metadata"]["labels"]["kubevirt.io"] = json!("virt-launcher");
    scope.run_across(launchers, &[&node_a, &node_b]);
    let denial = "VMI win is configured with an eviction strategy but is not live-migratable";
    let _webhook = scope.webhook(Admits::Eviction, |_| Verdict::Deny(429, denial.into()));
    assert_refused(&scope, &node_a, "eviction-refused");
}

#[test]
fn a_replacement_that_is_not_created_has_its_controllers_reason() {
    let (scope, node_a, node_b) = two_nodes("seats");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    scope.run_across(scope.stateful_set("db", 2), &[&node_a, &node_b]);
    let _webhook =
        scope.webhook(Admits::PodCreate, |_| Verdict::Deny(403, "no seat is free".into()));

    let line = format!("{node_a} --allow admission-refused --ready-timeout 6s -o json");
    let report = drain(&scope, &line).run().expect_code(1).json();

    let mut quoted = Vec::new();
    for finding in all_findings(&report) {
        if finding["id"] == "replacement-not-ready" {
            let has_reason = text(&finding["message"]).contains("no seat is free");
            quoted.push((text(&finding["object"]["name"]), has_reason));
        }
    }
    assert_eq!(quoted, [("db", true), ("web", true)], "{report:#}");
}

#[test]
fn a_replacement_that_finds_no_node_has_the_schedulers_reason() {
    let (scope, node_a, node_b) = two_nodes("tainted");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    let lab = scope.lab();
    let proxy = lab.admin().proxy(move |call| {
        if call.write_number == Some(1) {
            lab.kubectl()
                .args(["taint", "node", &node_b, "repair:NoSchedule"])
                .run()
                .expect_code(0);
        }
        Action::Pass
    });
    let output =
        drain_through(&proxy, &format!("{node_a} --ready-timeout 4s")).run().expect_code(1);
    assert!(output.stdout.contains("untolerated taint"), "{output}");
}

#[test]
fn a_suggested_command_reaches_the_cluster_of_the_run() {
    let (scope, node_a, node_b) = two_nodes("context");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    add_pdb(&scope, "web", json!({"maxUnavailable": 1}));
    scope.run(
        scope
            .pdb("twin", json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}})),
    );
    let report = check(&scope, &format!("{node_a} --context lab"));
    assert!(
        text(&finding(&report, "budgets-overlap")["hint"]).ends_with("--context=lab"),
        "{report:#}"
    );
}
