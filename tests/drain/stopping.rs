//! A drain that cannot finish says why, and leaves the node in a known state.

use crate::support::*;

/// Three replicas, one of them on node a, under a budget that is spent until the test says otherwise.
fn with_spent_pdb(name: &str) -> (Scope<'static>, String) {
    let (scope, node_a, node_b) = two_nodes(name);
    scope.run_across(scope.deployment("web", 3), &[&node_a, &node_b, &node_b]);
    scope.set_ready(name_of(&scope.pods_on(&node_b)[0]), false);
    add_pdb(&scope, "web", json!({"minAvailable": 2}));
    (scope, node_a)
}

#[test]
fn a_timeout_names_the_budget_and_puts_an_untouched_node_back() {
    let (scope, node_a) = with_spent_pdb("timeout");

    let output = drain(&scope, &format!("{node_a} --timeout 2s")).run().expect_code(1);

    insta::assert_snapshot!(with_stable_names(&scope, &output.stdout));
    assert_in_service(&scope, &node_a);
}

#[test]
fn no_allowance_turns_an_unfinished_drain_into_a_success() {
    let (scope, node_a) = with_spent_pdb("allowed");
    let line = format!("{node_a} --timeout 1s --allow drain-stopped,eviction-refused -o json");
    assert_eq!(drain(&scope, &line).run().expect_code(1).json()["ok"], false);
}

#[test]
fn a_spent_budget_is_awaited() {
    let (scope, node_a) = with_spent_pdb("spent");
    assert_eq!(check(&scope, &node_a)["pods"][0]["action"], "wait");

    let mut running = drain(&scope, &node_a).spawn();
    running.wait_for_output("waiting for");
    let unready = scope.pods("web").into_iter().find(|pod| !is_ready(pod)).unwrap();
    scope.set_ready(name_of(&unready), true);

    running.wait().expect_code(0);
}

#[test]
fn a_signal_says_what_is_stuck_and_exits_130() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let (scope, node_a) = with_spent_pdb("signal");
        let mut running = drain(&scope, &node_a).spawn();
        running.wait_for_output("waiting for");

        running.signal(signal);

        let output = running.wait().expect_code(130);
        assert!(output.stdout.contains("PDB web"), "{output}");
        assert_in_service(&scope, &node_a);
    }
}

#[test]
fn an_early_signal_blames_no_pod_that_is_only_on_its_way() {
    let (scope, node_a, _) = two_nodes("early");
    scope.run_on(scope.deployment("web", 2), &node_a);
    scope.behave(Behaviour::never_ready());
    let mut running = drain(&scope, &node_a).spawn();
    running.wait_for_output("evicting pod");

    running.signal(Signal::SIGINT);

    let output = running.wait().expect_code(130);
    assert_eq!(output.stdout.matches("error: ").count(), 1, "{output}");
    assert!(output.stdout.contains("The drain was interrupted."), "{output}");
}

#[test]
fn keep_cordon_keeps_it_and_undo_removes_it() {
    let (scope, node_a) = with_spent_pdb("keep");
    drain(&scope, &format!("{node_a} --timeout 1s --keep-cordon")).run().expect_code(1);
    let dry_run = drain(&scope, &format!("{node_a} --undo --dry-run")).run().expect_code(0);
    assert_eq!(dry_run.stdout, format!("node/{node_a} uncordoned (dry run)\n"));
    assert!(is_cordoned(&scope, &node_a));

    assert_eq!(
        drain(&scope, &format!("{node_a} --undo")).run().expect_code(0).stdout,
        format!("node/{node_a} uncordoned\n")
    );
    assert_in_service(&scope, &node_a);
}

#[test]
fn a_cordon_that_was_there_is_never_removed() {
    let (scope, node_a) = with_spent_pdb("theirs");
    scope.set_cordon(&node_a, true);
    let output = drain(&scope, &format!("{node_a} --timeout 1s")).run().expect_code(1);
    assert!(output.stdout.contains("already cordoned"));
    drain(&scope, &format!("{node_a} --undo")).run().expect_code(0);
    assert!(is_cordoned(&scope, &node_a));
}

#[test]
fn a_cordon_that_someone_set_after_removing_ours_is_theirs() {
    let (scope, node_a, _) = two_nodes("again");
    assert_drains(&scope, &node_a, "");
    for verb in ["uncordon", "cordon"] {
        scope.lab().kubectl().args([verb, &node_a]).run().expect_code(0);
    }
    drain(&scope, &format!("{node_a} --undo")).run().expect_code(0);
    assert!(is_cordoned(&scope, &node_a));
}

#[test]
fn a_finalizer_is_named_and_the_printed_commands_resume_and_undo() {
    let (scope, node_a, node_b) = two_nodes("finalizer");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    let pod = name_of(&scope.pods_on(&node_a)[0]).to_owned();
    scope.patch("Pod", &pod, json!({"metadata": {"finalizers": ["example.com/hold"]}}));

    let output =
        drain(&scope, &format!("{node_a} --timeout 5s --context lab")).run().expect_code(1);

    assert!(output.stdout.contains("example.com/hold") && is_cordoned(&scope, &node_a), "{output}");
    scope.patch("Pod", &pod, json!({"metadata": {"finalizers": null}}));
    let printed: Vec<_> = output
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix("  kubectl safeops drain "))
        .collect();
    assert_eq!(
        printed,
        [format!("{node_a} --timeout 5s --context=lab"), format!("{node_a} --undo --context=lab")]
    );
    assert!(drain(&scope, printed[0]).run().expect_code(0).stdout.contains("drained"));
    drain(&scope, printed[1]).run().expect_code(0);
    assert_in_service(&scope, &node_a);
}

#[test]
fn a_dead_kubelet_is_named() {
    let (scope, node_a, node_b) = two_nodes("dead");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    scope.lab().kill_kubelet(&node_a);

    let report = drain(&scope, &format!("{node_a} --timeout 5s --grace-period 1 -o json"))
        .run()
        .expect_code(1)
        .json();

    assert!(text(&finding(&report, "pod-stuck")["message"]).contains("kubelet"), "{report:#}");
    assert_eq!(finding(&report, "node-not-ready")["severity"], "warning");
    drain(&scope, &format!("{node_a} --skip-wait-for-delete-timeout 1")).run().expect_code(0);
}

#[test]
fn a_denying_webhook_is_named() {
    let (scope, node_a, node_b) = two_nodes("denied");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    let webhook =
        scope.webhook(Admits::Eviction, |_| Verdict::Deny(403, "change freeze \u{1b}[2J".into()));

    let output = drain(&scope, &format!("{node_a} --timeout 3s")).run().expect_code(1);

    assert!(
        output.stdout.contains(&webhook.name) && !output.to_string().contains('\u{1b}'),
        "{output}"
    );
}

#[test]
fn an_uncordon_meanwhile_stops_the_drain() {
    let (scope, node_a) = with_spent_pdb("uncordoned");
    let mut running = drain(&scope, &node_a).spawn();
    running.wait_for_output(&format!("{node_a} cordoned"));
    scope.set_cordon(&node_a, false);
    assert!(running.wait().expect_code(1).stdout.contains("Someone uncordoned it"));
}
