//! What stops a roll, and how it goes on.

use crate::support::*;

/// The first node is failed and cordoned, and the second untouched.
#[track_caller]
fn assert_stopped(pool: &Pool, output: Output, id: &str) {
    let report = output.expect_code(1).json();
    assert_eq!(
        (states(&report), errors(&report)),
        (vec!["failed", "pending"], vec![id]),
        "{report:#}"
    );
    assert_eq!([0, 1].map(|node| pool.is_cordoned(node)), [true, false]);
}

#[test]
fn a_failed_command_stops_the_roll_which_only_its_own_line_resumes() {
    let pool = Pool::serving(Lab::shared(), 3);
    pool.end_with(&format!("[ $1 != {} ] || {{ echo disk full; exit 7; }}", pool.names[1]));
    let output = pool.roll("--reason kernel").run().expect_code(1);
    insta::assert_snapshot!(stable(&pool.scope, &output.stdout));
    assert_eq!([0, 1, 2].map(|node| pool.is_cordoned(node)), [false, true, false]);

    let user = pool.scope.lab().admin();
    let refusal =
        user.cmd(PLUGIN).args(["roll", &pool.names[2], "--", "true"]).run().expect_code(2);
    assert!(refusal.stderr.contains("(kernel)") && user.writes().is_empty(), "{refusal}");

    pool.scope.nodes(["late"]);
    pool.end_with("");
    assert_eq!(states(&pool.roll("-o json").run().expect_code(0).json()), ["done"; 3]);
    assert_eq!(pool.commands(), [0, 1, 1, 2].map(|node| pool.names[node].clone()));
    pool.assert_nothing_is_left();
}

#[test]
fn undo_abandons_the_whole_roll() {
    let pool = Pool::serving(Lab::shared(), 2);
    pool.end_with("exit 1");
    assert_stopped(&pool, pool.roll("-o json").run(), "command-failed");
    let run = |line: String| pool.scope.lab().cmd(PLUGIN).args(line.split(' ')).run().stdout;
    let [first, second] = &pool.names[..] else { unreachable!() };
    assert!(run(format!("drain {second} --undo")).contains("[unfinished-roll]"));
    assert!(run("audit --only drain".into()).contains("[unfinished-roll]"));
    assert!(
        run(format!("roll {second} --dry-run"))
            .contains(&format!("holds these nodes, at {first}."))
    );
    let undo = || pool.scope.lab().cmd(PLUGIN).args(["roll", &pool.names[1], "--undo"]);
    undo().arg("--dry-run").run().expect_code(0);
    assert!(pool.is_cordoned(0));
    undo().run().expect_code(0);
    pool.assert_nothing_is_left();
}

#[test]
fn a_node_that_never_returns_stops_the_roll() {
    let pool = Pool::serving(Lab::shared(), 2);
    pool.end_with(&format!("k annotate node $1 {POWER}=off; exit 255"));
    assert_stopped(
        &pool,
        pool.roll("--wait reboot --wait-timeout 8s -o json").run(),
        "node-not-back",
    );
    pool.scope.lab().boot(&pool.names[0]);
    pool.power("reboot");
    pool.roll("--wait reboot").run().expect_code(0);
    pool.assert_each_had_the_command_once();
    pool.assert_nothing_is_left();
}

#[test]
fn a_command_that_hangs_is_terminated_with_its_children() {
    let pool = Pool::serving(Lab::shared(), 2);
    let mark = pool.scope.lab().file("mark", "");
    pool.end_with(&format!(
        "(trap 'echo ended > {}; exit' TERM; while :; do sleep 0.1; done)",
        mark.display()
    ));
    assert_stopped(&pool, pool.roll("--wait-timeout 5s -o json").run(), "command-failed");
    wait_until("the child has had SIGTERM", || std::fs::read(&mark).unwrap() == b"ended\n");
}

/// A soak watches the whole cluster, so this test has its own.
#[test]
fn a_soak_that_sees_harm_stops_the_roll_and_an_absent_api_server_does_not() {
    let lab = Lab::start(Options::default());
    let pool = Pool::serving(&lab, 2);
    let mut run = pool.roll("--soak 10m -o json").spawn();
    run.wait_for_output("soaking");
    let pod = name_of(&pool.scope.pods("web")[0]).to_owned();
    pool.scope.set_ready(&pod, false);
    assert_stopped(&pool, run.wait(), "soak-failed");

    let report = pool.roll("--ready-timeout 1s -o json").run();
    assert_stopped(&pool, report, "replacement-not-ready");
    pool.scope.set_ready(&pod, true);

    let release = lab.file("release", "");
    pool.end_with(&format!(
        "echo restarting; while [ -e {} ]; do sleep 0.1; done",
        release.display()
    ));
    let mut run = pool.roll("--soak 300ms").spawn();
    run.wait_for_output("restarting");
    lab.without_api_server(|| {
        std::fs::remove_file(&release).unwrap();
        std::thread::sleep(std::time::Duration::from_secs(1));
    });
    run.wait().expect_code(0);
    pool.assert_each_had_the_command_once();
    pool.assert_nothing_is_left();
}

#[test]
fn ctrl_c_lets_the_command_end_and_a_second_one_reaches_it() {
    let pool = Pool::serving(Lab::shared(), 3);
    let release = pool.scope.lab().file("release", "");
    let mark = pool.scope.lab().file("mark", "");
    pool.end_with(&format!(
        "trap 'echo interrupted > {}; exit' INT; exec 2>/dev/null; echo started; while [ -e {} ]; do sleep 0.1; done",
        mark.display(),
        release.display()
    ));
    let interrupted = || {
        std::fs::write(&release, "").unwrap();
        let mut run = pool.roll("").spawn();
        run.wait_for_output("| started");
        run.signal(Signal::SIGINT);
        run.wait_for_output("letting its command end");
        run
    };
    let run = interrupted();
    std::fs::remove_file(&release).unwrap();
    run.wait().expect_code(130);
    assert!(["waiting", "done"].contains(&pool.phase(&pool.names[0]).as_str()));
    assert_eq!((pool.commands().len(), std::fs::read(&mark).unwrap().len()), (1, 0));

    let mut run = interrupted();
    std::thread::sleep(std::time::Duration::from_millis(1200));
    run.signal(Signal::SIGINT);
    run.wait().expect_code(130);
    wait_until("the command has had SIGINT", || !std::fs::read(&mark).unwrap().is_empty());

    pool.end_with("");
    pool.roll("").run().expect_code(0);
    assert_eq!(pool.commands(), [0, 1, 1, 2].map(|node| pool.names[node].clone()));
}

#[test]
fn a_node_that_is_half_done_is_never_skipped() {
    let pool = Pool::serving(Lab::shared(), 2);
    pool.end_with("exit 1");
    assert_stopped(&pool, pool.roll("-o json").run(), "command-failed");
    pool.scope.run(pool.scope.pod("bare", &pool.names[0]));
    let report = pool.roll("--on-blocked skip -o json").run().expect_code(1).json();
    assert_eq!((states(&report), pool.is_cordoned(0)), (vec!["failed", "pending"], true));
}

#[test]
fn undo_rolls_a_surge_back_even_on_a_node_that_someone_has_uncordoned() {
    let pool = Pool::new(Lab::shared(), 2, |scope, nodes| {
        drop(scope.run_on(scope.deployment("cart", 1), nodes[0]))
    });
    pool.scope.behave(Behaviour::never_ready());
    let mut run = pool.roll("--surge").spawn();
    wait_until("the replacement exists", || pool.scope.pods("cart").len() == 2);
    run.signal(Signal::SIGKILL);
    run.wait();
    pool.scope.set_cordon(&pool.names[0], false);
    pool.scope.lab().cmd(PLUGIN).args(["roll", &pool.names[0], "--undo"]).run().expect_code(0);
    pool.assert_nothing_is_left();
    wait_until("the ReplicaSet has its pod back", || pool.scope.pods("cart").len() == 1);
}

#[test]
fn the_drain_of_a_dead_node_gives_up() {
    let pool = Pool::new(Lab::shared(), 3, |scope, nodes| {
        drop(scope.run_across(scope.deployment("web", 0), nodes))
    });
    pool.scope.lab().kill_kubelet(&pool.names[0]);
    let report = pool.roll("--ready-timeout 2s -o json").run().expect_code(1).json();
    assert_eq!(states(&report), ["failed", "pending", "pending"]);
    assert!(report["findings"].to_string().contains("has not reported for 2s"), "{report:#}");
}
