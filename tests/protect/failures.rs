//! Drains that are given up, replacements that fail, and commands that do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use crate::support::*;

fn pod_names(pool: &Pool<'_>) -> Vec<String> {
    pool.scope.pods("single").iter().map(|pod| name_of(pod).to_owned()).collect()
}

#[test]
fn an_uncordon_rolls_the_surge_back() {
    let pool = Pool::new(Lab::shared(), &[("single", 1)]);
    let old_pod = name_of(&pool.scope.pods("single")[0]).to_owned();
    pool.scope.behave(Behaviour::never_ready());
    let mut running = pool.start("");
    pool.scope.set_cordon(&pool.a, true);
    running.wait_for_output("waiting for a replacement to be ready");
    pool.scope.set_cordon(&pool.a, false);
    running.wait_for_output(&format!("pod/{old_pod} restored"));
    wait_until("the replacement has gone", || pool.scope.pods("single").len() == 1);
    let pod = &pool.scope.pods("single")[0];
    assert_eq!(name_of(pod), old_pod);
    assert!(pod["metadata"]["labels"]["pod-template-hash"].is_string(), "{pod}");
    assert_eq!(pool.temporary_pdbs().len(), 1);
    interrupt(running).expect_code(0);
    pool.assert_nothing_is_left();
}

#[test]
fn a_replacement_that_is_never_ready_is_an_error_and_its_old_pod_stays_protected() {
    let pool = Pool::new(Lab::shared(), &[("single", 1)]);
    let pods = pool.scope.record("Pod");
    pool.scope.behave(Behaviour::never_ready());
    let gate = pool.scope.lab().file("gate", "");
    let wait = pool.script(&format!("while [ -e '{}' ]; do sleep 0.1; done", gate.display()));
    let mut running = pool.protect("--ready-timeout 1s -o json").args(wait).spawn();
    running.wait_for_output(" protecting ");
    pool.scope.set_cordon(&pool.a, true);
    running.wait_for_output("error: Deployment");
    // The surge stays while the node is being drained, since a rollback would race with an eviction.
    let both = pod_names(&pool);
    assert_eq!(both.len(), 2);
    for _ in 0..10 {
        assert!(!pool.evict_all(&pool.a));
        assert_eq!(pod_names(&pool), both);
        sleep(Duration::from_millis(300));
    }
    std::fs::remove_file(gate).unwrap();
    let output = running.wait().expect_code(1);
    let report = output.json();
    assert_eq!(finding_ids(&report, "error"), ["replacement-not-ready"]);
    let told = output.stderr.lines().find(|line| line.contains("error: Deployment")).unwrap();
    let findings = report["findings"].as_array().unwrap();
    let error = findings.iter().find(|finding| finding["severity"] == "error").unwrap();
    assert!(told.ends_with(&error["message"].as_str().unwrap().replace('\n', " ")), "{output}");
    assert_eq!(pods.least_ready("single"), 1);
    pool.assert_nothing_is_left();
}

#[test]
fn a_surge_that_admission_comes_to_refuse_does_not_hang_the_drain() {
    let pool = Pool::new(Lab::shared(), &[("single", 1)]);
    let running = pool.start("-o json");
    let deny = |_: &Value| Verdict::Deny(403, "a pod's labels are fixed".into());
    let _webhook = pool.scope.webhook(Admits::PodUpdate, deny);
    pool.scope.set_cordon(&pool.a, true);
    pool.empty(&pool.a);
    let report = interrupt(running).expect_code(0).json();
    assert_eq!(by_workload(&report, "protection"), json!({"single": "none"}));
    pool.assert_nothing_is_left();
}

#[test]
fn the_commands_status_and_a_forced_deletion_decide_the_exit_status() {
    let pool = Pool::new(Lab::shared(), &[("single", 1)]);
    let failed = pool.protect("-o json").args(pool.script("echo upgrading; exit 3")).run();
    let report = failed.clone().expect_code(1).json();
    assert!(failed.stderr.contains("upgrading\n"), "{failed}");
    assert_eq!(
        (finding_ids(&report, "error"), &report["exitStatus"]),
        (vec!["upgrade-failed"], &json!(3))
    );

    let delete = format!("k delete pods --all -n {}", pool.scope.namespace());
    let report = pool.protect("-o json").args(pool.script(&delete)).run().expect_code(1).json();
    assert_eq!(finding_ids(&report, "error"), ["workload-down"]);
    assert_eq!(by_workload(&report, "fewestReady"), json!({"single": 0}));
    pool.assert_nothing_is_left();
}

#[test]
fn a_signal_ends_a_command_that_has_no_terminal_and_until_ends_a_run_that_has_none() {
    let pool = Pool::new(Lab::shared(), &[("single", 1)]);
    let mut running = pool.protect("").args(pool.script("echo upgrading; sleep 600")).spawn();
    running.wait_for_output("upgrading");
    running.signal(Signal::SIGTERM);
    running.wait().expect_code(130);
    pool.assert_nothing_is_left();

    let output = pool.protect("--until 8s").run().expect_code(0);
    assert!(output.stdout.contains("removed 1 temporary PDB"), "{output}");
}

#[test]
fn a_quota_that_refuses_the_job_keeps_the_command_from_starting() {
    let pool = Pool::new(Lab::shared(), &[("pair", 2)]);
    let hard = json!({"hard": {"count/jobs.batch": 0}});
    pool.scope.create(pool.scope.object("v1", "ResourceQuota", "no-jobs", hard));
    let run = |flags| pool.protect(flags).args(pool.script("echo upgrading")).run();
    let refused = run("-o json").expect_code(1);
    assert_eq!(finding_ids(&refused.json(), "error"), ["protection-refused"]);
    assert!(!refused.stderr.contains("upgrading"), "{refused}");
    assert!(run("--allow protection-refused").expect_code(0).stdout.contains("upgrading"));
}

#[test]
fn an_outage_while_the_credentials_are_refused_is_not_reported_as_none() {
    let pool = Pool::new(Lab::shared(), &[("single", 1)]);
    let is_refused = Arc::new(AtomicBool::new(false));
    let is_refused_now = is_refused.clone();
    let user = pool.scope.lab().admin();
    let proxy = user.proxy(move |_| {
        if is_refused_now.load(Ordering::Relaxed) { Action::Fail(401) } else { Action::Pass }
    });
    let mut running = proxy.cmd(PLUGIN).args(pool.args("-o json")).spawn();
    running.wait_for_output(" protecting ");
    is_refused.store(true, Ordering::Relaxed);
    running.wait_for_output("waiting for the API server");
    // A watch that is open lasts for up to ten more seconds, and only a gap of as many counts.
    sleep(Duration::from_secs(11));
    pool.scope.delete("Pod", &pod_names(&pool)[0]);
    sleep(Duration::from_secs(11));
    is_refused.store(false, Ordering::Relaxed);

    let report = interrupt(running).expect_code(130).json();
    assert_eq!(finding_ids(&report, "unknown"), ["workload-unobserved"]);
    assert_eq!(report["ok"], false);
    pool.assert_nothing_is_left();
}
