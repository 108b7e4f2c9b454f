//! What becomes of the PDBs, Jobs and surges of a run that is killed.

use crate::support::*;

/// A pool whose run was killed in the middle of a surge on `a`.
fn killed_in_a_surge() -> Pool<'static> {
    let pool = Pool::new(Lab::shared(), &[("single", 1)]);
    pool.scope.behave(Behaviour::never_ready());
    let running = pool.start("");
    pool.scope.set_cordon(&pool.a, true);
    wait_until("the replacement exists", || pool.scope.pods("single").len() == 2);
    drop(running);
    pool
}

#[test]
fn the_pdb_goes_when_its_job_expires() {
    let pool = Pool::new(Lab::shared(), &[("single", 1)]);
    drop(pool.start(""));
    let job = pool.scope.list("Job").remove(0);
    assert_eq!(job["spec"]["ttlSecondsAfterFinished"], 240);
    // This stands for the four minutes.
    pool.scope.patch("Job", name_of(&job), json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    wait_until("the PDB has gone", || pool.temporary_pdbs().is_empty());
    assert_eq!(pool.scope.list("Pod").len(), 1);
}

#[test]
fn undo_removes_it_all_at_once_and_leaves_the_cordon() {
    let pool = killed_in_a_surge();
    let other = Pool::new(Lab::shared(), &[("single", 1)]);
    drop(other.start(""));

    let preview = pool.protect("--undo --dry-run").run().expect_code(0);
    assert!(preview.stdout.contains("would remove 1 temporary PDB and 1 Job"), "{preview}");
    assert_eq!((pool.temporary_pdbs().len(), pool.detached_pods().len()), (1, 1));
    let output = pool.scope.lab().cmd(PLUGIN).args(["protect", &pool.a, "--undo"]).run();
    insta::assert_snapshot!(pool.stable(&output.expect_code(0).stdout));
    pool.assert_nothing_is_left();
    assert_eq!(pool.scope.get("Node", &pool.a)["spec"]["unschedulable"], true);
    assert_eq!(other.temporary_pdbs().len(), 1);
}

#[test]
fn a_rerun_takes_the_pdb_over_and_finishes_the_surge() {
    let pool = killed_in_a_surge();
    let pods = pool.scope.record("Pod");
    let pdb = pool.temporary_pdbs().remove(0);
    let running = pool.start("");
    wait_until("the earlier Job has gone", || pool.scope.list("Job").len() == 1);
    assert_eq!(pool.temporary_pdbs()[0]["metadata"]["uid"], pdb["metadata"]["uid"]);

    pool.scope.set_ready(name_of(&pool.scope.pods_on(&pool.b)[0]), true);
    wait_until("the pod has moved", || pool.scope.pods_on(&pool.a).is_empty());
    interrupt(running).expect_code(0);
    assert_eq!(pods.least_ready("single"), 1);
    pool.assert_nothing_is_left();
}

#[test]
fn the_objects_of_version_1_are_removed_and_those_of_a_newer_release_are_not() {
    let lab = Lab::start(Options::api_server_only());
    let scope = lab.exact_scope("shop");
    let objects: Vec<Value> =
        serde_json::from_str(include_str!("data/left-at-version-1.json")).unwrap();
    let undo = || lab.cmd(PLUGIN).args(["protect", "-l", "pool=web", "--undo", "-o", "json"]).run();
    for object in &objects {
        scope.create(object.clone());
    }
    assert_eq!(undo().expect_code(0).json()["removed"].as_array().unwrap().len(), 2);
    assert!(scope.list("Job").is_empty() && scope.list("PodDisruptionBudget").is_empty());

    let mut newer = objects[1].clone();
    newer["metadata"]["annotations"][RECORD] = json!(r#"{"version":2}"#);
    scope.create(newer);
    assert!(undo().expect_code(2).stderr.contains("from a newer release"));
    assert_eq!(scope.list("PodDisruptionBudget").len(), 1);
}
