//! A roll that colleagues see, stop and take over.

use crate::support::*;

fn status(pool: &Pool) -> Value {
    let line = format!("roll {} --status -o json", pool.names[0]);
    pool.run(&line).expect_code(0).json()["rolls"][0].clone()
}

fn has_taint(pool: &Pool) -> bool {
    pool.scope.list("Node").iter().any(|node| node["spec"].to_string().contains(RECORD))
}

#[test]
fn a_colleague_sees_a_roll_and_stops_it_but_cannot_put_its_node_in_service() {
    let pool = Pool::serving(Lab::shared(), 3);
    let [first, _, last] = &pool.names[..] else { unreachable!() };
    let gate = pool.gate();
    let mut run = pool.roll("--reason kernel -o json").spawn();
    run.wait_for_output("| started");

    let seen = status(&pool);
    let facts = json!([seen["user"], seen["reason"], seen["running"], seen["nodes"][0]]);
    assert_eq!(facts, json!(["admin-0", "kernel", true, {"name": first, "phase": "running"}]));
    let text = pool.run(&format!("roll {last} --status")).expect_code(0).stdout;
    let text = regex::Regex::new("  +").unwrap().replace_all(&text, "  ");
    insta::assert_snapshot!(
        stable(&pool.scope, &text).replace(seen["started"].as_str().unwrap(), "TIME")
    );

    // With another temporary folder, a run is as on another machine.
    let elsewhere = tempfile::tempdir().unwrap();
    for refusal in [
        pool.roll("").run(),
        pool.roll("").env("TMPDIR", elsewhere.path()).run(),
        pool.run(&format!("roll {last} --undo")),
    ] {
        assert!(refusal.code == 2 && refusal.stderr.contains("--stop"), "{refusal}");
    }
    pool.run(&format!("drain {first} --undo")).expect_code(1);
    assert!(pool.is_cordoned(0) && has_taint(&pool));

    pool.run(&format!("roll {last} --stop")).expect_code(0);
    std::fs::remove_file(gate).unwrap();
    let report = run.wait().expect_code(1).json();
    assert_eq!(
        (states(&report), errors(&report)),
        (vec!["done", "pending", "pending"], vec!["roll-stopped"])
    );
    assert!(status(&pool)["running"] == false && !has_taint(&pool));

    pool.roll("").run().expect_code(0);
    pool.assert_each_had_the_command_once();
    pool.assert_nothing_is_left();
    assert!(status(&pool).is_null());
}

#[test]
fn a_command_that_outlives_its_run_is_awaited_and_a_colleagues_drain_is_kept() {
    let pool = Pool::new(Lab::shared(), 1, |_, _| {});
    let gate = pool.scope.lab().file("gate", "");
    pool.end_with(&format!(
        "exec </dev/null; echo started; while [ -e {} ]; do sleep 0.1; done",
        gate.display()
    ));
    let mut killed = pool.roll("").spawn();
    killed.wait_for_output("| started");
    killed.signal(Signal::SIGKILL);
    killed.wait();

    let mut run = pool.roll("").spawn();
    run.wait_for_output("its command is still running");
    assert_eq!((pool.commands().len(), pool.is_cordoned(0)), (1, true));
    let second_gate = pool.gate();
    std::fs::remove_file(gate).unwrap();
    run.wait_for_output("| started");
    pool.run(&format!("drain {} --ignore-daemonsets", pool.names[0])).expect_code(0);
    std::fs::remove_file(second_gate).unwrap();
    assert!(run.wait().expect_code(0).stdout.contains("stays cordoned") && pool.is_cordoned(0));
}

#[test]
fn a_window_a_check_and_another_command_each_go_on_with_the_same_roll() {
    let pool = Pool::new(Lab::shared(), 3, |_, _| {});
    let lab = pool.scope.lab();
    let gate = pool.gate();
    let end = jiff::Timestamp::now() + std::time::Duration::from_secs(6);
    let mut run = pool.roll(&format!("--until {end} -o json")).spawn();
    run.wait_for_output("| started");
    wait_until("the window is over", || jiff::Timestamp::now() > end);
    std::fs::remove_file(gate).unwrap();
    assert_eq!(states(&run.wait().expect_code(1).json()), ["done", "pending", "pending"]);

    let unhealthy = lab.file("unhealthy", "");
    pool.end_with(&format!("echo rebuilding > {}", unhealthy.display()));
    let check = format!("sh -c '! grep . {}'", unhealthy.display());
    let mut args = pool.args("--wait-timeout 6s -o json");
    args.splice(1..1, ["--check".into(), check]);
    let report = lab.cmd(PLUGIN).args(args).run().expect_code(1).json();
    assert_eq!(
        (states(&report), errors(&report)),
        (vec!["done", "done", "pending"], vec!["check-failed"])
    );
    assert!(report["findings"].to_string().contains("rebuilding"), "{report:#}");

    let line = format!("roll -l {} --ignore-daemonsets", pool.scope.selector());
    pool.run(&format!("{line} -- echo {{node}}")).expect_code(2);
    let output = pool.run(&format!("{line} --resume -- echo {{node}}")).expect_code(0);
    assert_eq!(output.stderr.matches(" | ").count(), 1, "{output}");
    pool.assert_nothing_is_left();
}

#[test]
fn undo_finds_a_roll_whose_command_has_changed_the_pools_label() {
    let pool = Pool::new(Lab::shared(), 1, |_, _| {});
    let label = |value: &str| {
        let labels = json!({pool.scope.namespace(): value});
        pool.scope.patch("Node", &pool.names[0], json!({"metadata": {"labels": labels}}));
    };
    label("old");
    let line = format!("roll -l {}=old --ignore-daemonsets", pool.scope.namespace());
    pool.run(&format!("{line} -- false")).expect_code(1);
    label("new");
    pool.run(&format!("{line} --undo")).expect_code(0);
    pool.assert_nothing_is_left();
}

/// The nodes as the first release left them when its command failed on the second of three.
#[test]
fn a_roll_of_record_version_1_is_resumed_or_undone() {
    let lab = Lab::shared();
    let left: Value = serde_json::from_str(include_str!("data/stopped-at-version-1.json")).unwrap();
    let line = "roll -l released=v1 --ignore-daemonsets";
    for (sequel, commands) in [("-- sh patch.sh {node}", "n1\nn2\n"), ("--undo", "")] {
        let pool = Pool::new(lab, 3, |_, _| {});
        for (name, node) in pool.names.iter().zip(left.as_array().unwrap()) {
            let path = format!("{}?fieldManager=kubectl-safeops", lab.path("Node", "", name));
            assert!(lab.request("PATCH", &path, Some(node)).is_success());
        }
        assert_eq!(status(&pool)["nodes"][1]["phase"], "draining");
        pool.run(&format!("roll {} --stop", pool.names[0])).expect_code(1);
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("patch.sh"), "echo $1 >> log").unwrap();
        let roll = lab.cmd(PLUGIN).current_dir(folder.path());
        roll.args(format!("{line} {sequel}").split(' ')).run().expect_code(0);
        let log = std::fs::read_to_string(folder.path().join("log")).unwrap_or_default();
        assert_eq!(stable(&pool.scope, &log), commands);
        pool.assert_nothing_is_left();
    }
}
