//! Rolls that finish.

use crate::support::*;

#[test]
fn each_wait_rolls_every_node_once_and_leaves_nothing() {
    for (wait, power) in [("ready", "reboot"), ("reboot", "reboot"), ("replacement", "replace")] {
        let pool = Pool::serving(Lab::shared(), 4);
        pool.power(power);
        let output = pool.roll(&format!("--wait {wait} --max-unavailable 50% -o json")).run();
        let report = output.expect_code(0).json();
        assert_eq!((states(&report), &report["findings"]), (vec!["done"; 4], &json!([])), "{wait}");
        pool.assert_each_had_the_command_once();
        pool.assert_nothing_is_left();
        assert_eq!((pool.widest(), pool.pods.least_ready("web")), (2, 3), "{wait}");
        for node in pool.scope.list("Node") {
            assert!(is_ready(&node) && pool.scope.pods_on(name_of(&node)).iter().all(is_ready));
            assert_eq!(node["status"]["nodeInfo"]["bootID"] != "0", wait != "replacement");
            assert_eq!(name_of(&node).ends_with("-new"), wait == "replacement");
        }
    }
}

#[test]
fn a_routine_roll_tells_each_step_and_moves_pods_to_finished_nodes() {
    let pool = Pool::serving(Lab::shared(), 3);
    pool.end_with(r#"printf 'patched %s\r\n\033[2Jat %s' $SAFEOPS_NODE $SAFEOPS_ADDRESS >&2"#);
    let output = pool.roll("").run().expect_code(0);
    insta::assert_snapshot!(stable(
        &pool.scope,
        &format!("{}---\n{}", output.stderr, output.stdout)
    ));
    // Only the pod of the first node had nowhere better to go.
    assert!(output.stdout.contains("Pods moved: 4."), "{output}");
    assert!(pool.scope.pods("web").iter().all(|pod| pod["spec"]["nodeName"] != pool.names[2]));
    pool.roll("").run().expect_code(0);
    assert_eq!(pool.commands().len(), 6, "the same line rolls anew");
}

#[test]
fn a_cordon_that_was_there_stays_and_takes_a_slot() {
    let pool = Pool::serving(Lab::shared(), 3);
    pool.scope
        .lab()
        .cmd(PLUGIN)
        .args(["drain", &pool.names[2], "--ignore-daemonsets"])
        .run()
        .expect_code(0);
    assert_eq!(
        errors(&pool.roll("-o json").run().expect_code(1).json()),
        ["max-unavailable-reached"]
    );
    pool.roll("--max-unavailable 2").run().expect_code(0);
    assert_eq!(pool.commands()[0], pool.names[2]);
    assert_eq!(
        ([0, 1, 2].map(|node| pool.is_cordoned(node)), pool.widest()),
        ([false, false, true], 2)
    );
}

#[test]
fn the_reason_is_in_the_records_and_the_events_and_the_command_is_not() {
    let pool = Pool::serving(Lab::shared(), 2);
    let lab = pool.scope.lab();
    let user = lab.admin();
    user.cmd(PLUGIN).args(pool.args("--reason CVE-1")).arg("hunter2").run().expect_code(0);
    user.cmd(PLUGIN)
        .args(["drain", &pool.names[0], "--ignore-daemonsets", "--reason", "new disk"])
        .run()
        .expect_code(0);

    let history: String =
        pool.nodes.events().iter().map(|event| event.object.to_string()).collect();
    assert!(history.contains("CVE-1") && !history.contains("hunter2"));
    let node = pool.scope.get("Node", &pool.names[0]);
    assert!(
        node["metadata"]["annotations"]["kubectl-safeops/drain"].to_string().contains("new disk")
    );
    let described = lab.kubectl().args(["describe", "node", &pool.names[0]]).run().stdout;
    for message in ["Cordoned for a drain by {}: CVE-1", "Rolled by {}: CVE-1", "by {}: new disk"] {
        assert!(described.contains(&message.replace("{}", &user.name)), "{described}");
    }
}

#[test]
fn the_profiles_required_needs_are_enough_with_no_watch_and_no_event() {
    let pool = Pool::serving(Lab::shared(), 2);
    let lab = pool.scope.lab();
    let namespace = pool.scope.namespace();
    let user = lab.service_account(namespace, "roller");
    let refusal = user.cmd(PLUGIN).args(pool.args("")).run().expect_code(2);
    assert!(refusal.stderr.contains("can-i-profile safeops-drain"), "{refusal}");

    let line =
        format!("can-i-profile safeops-drain --serviceaccount {namespace}:roller -A -o yaml");
    let grant = lab.cmd(PLUGIN).args(line.split(' ')).run().stdout;
    lab.kubectl_apply(&grant);
    wait_until("the grant holds", || user.may(json!({"verb": "patch", "resource": "nodes"})));
    pool.power("reboot");
    user.cmd(PLUGIN)
        .args(pool.args("--reason x --soak 10ms --allow soak-failed"))
        .run()
        .expect_code(0);
    assert!(
        user.requests()
            .iter()
            .any(|request| request.resource == "events" && request.status == Some(403))
    );
    pool.assert_nothing_is_left();
}
