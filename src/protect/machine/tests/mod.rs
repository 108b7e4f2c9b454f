//! The machine in a fake cluster: one test for each rule, and seeded mixes of them all.

mod fake_cluster;

use std::time::Duration;

use super::temporary_pdbs::LIFETIME;
use super::{Input, Outcome, Recovery};
use crate::drain::protection::Protection;
use crate::protect::events::{Coverage, Event};
use fake_cluster::{FakeCluster, Fault, READY_TIMEOUT, TICK};

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn protecting(workloads: &[(&str, &[&str])]) -> FakeCluster {
    let mut cluster = FakeCluster::new(workloads);
    cluster.start(&[]);
    cluster.run_until("the protection is in place", |cluster| cluster.has_started_command);
    cluster
}

fn drain(cluster: &mut FakeCluster, node: &str) {
    cluster.set_draining(node, true);
    cluster.run_until("the node is empty", |cluster| cluster.is_empty(node));
}

fn finding_ids(outcome: &Outcome) -> Vec<&str> {
    outcome.findings.iter().map(|finding| finding.id.name).collect()
}

fn problems(cluster: &FakeCluster) -> Vec<&str> {
    let mut ids = Vec::new();
    for event in &cluster.events {
        if let Event::Problem(finding) = event {
            ids.push(finding.id.name);
        }
    }
    ids
}

#[test]
fn each_shape_of_workload_keeps_what_can_be_kept_and_lets_the_drain_finish() {
    let rows: [(&str, &[&str], bool, usize); 6] = [
        ("web", &["a"], true, 1),
        ("web", &["a", "a"], true, 1),
        ("web", &["a", "b", "spare"], true, 2),
        ("web", &["spare"], false, 1),
        ("db", &["a", "a"], true, 1),
        ("db", &["a"], false, 0),
    ];
    for (name, nodes, gets_pdb, fewest_ready) in rows {
        let mut cluster = protecting(&[(name, nodes)]);
        assert_eq!(cluster.has_temporary_pdb(name), gets_pdb, "{name} on {nodes:?}");
        drain(&mut cluster, "a");
        let outcome = cluster.finish();
        assert_eq!(cluster.fewest_ready[name], fewest_ready, "{name} on {nodes:?}");
        assert!(outcome.workloads.iter().all(|workload| workload.fewest_ready == fewest_ready));
        assert!(outcome.findings.is_empty(), "{:?}", outcome.findings);
        assert!(!cluster.has_leftovers() && cluster.count_ready(name) == nodes.len());
    }
}

#[test]
fn a_quiet_run_only_renews_its_job_and_a_killed_one_expires() {
    let mut cluster = protecting(&[("web", &["a"]), ("cart", &["a", "b"])]);
    cluster.run_for(seconds(5));
    let objects = cluster.objects.clone();
    cluster.requests = 0;
    cluster.run_for(seconds(600));
    assert_eq!(cluster.requests, 10);
    assert_eq!(cluster.objects.pdbs, objects.pdbs);

    cluster.kill();
    cluster.run_for(LIFETIME);
    assert!(!cluster.has_leftovers());
}

#[test]
fn a_temporary_pdb_gives_way_to_the_owners_and_comes_back_when_that_goes() {
    let mut cluster = protecting(&[("web", &["a", "b"])]);
    cluster.add_own_pdb("web");
    cluster.run_for(TICK);
    assert!(!cluster.has_temporary_pdb("web"));
    cluster.run_for(seconds(5));
    let is_told = |event: &Event| {
        matches!(event, Event::CoverageChanged { coverage: Coverage::OwnPdb(_), .. })
    };
    assert!(cluster.events.iter().any(is_told), "{:?}", cluster.events);

    cluster.objects.pdbs.remove("web");
    cluster.run_for(seconds(1));
    assert!(cluster.has_temporary_pdb("web"));
}

#[test]
fn the_protection_follows_arrivals_and_scaling_and_neither_is_an_outage() {
    let mut cluster = protecting(&[("db", &["a", "b"])]);
    cluster.deploy("web", &["b"]);
    cluster.scale("db", 1);
    cluster.run_for(seconds(5));
    assert!(cluster.has_temporary_pdb("web") && !cluster.has_temporary_pdb("db"));
    cluster.scale("web", 0);
    cluster.run_for(seconds(5));
    assert!(!cluster.has_temporary_pdb("web"));
    assert_eq!(finding_ids(&cluster.finish()), [""; 0]);
}

#[test]
fn a_failing_replacement_is_told_at_once_and_the_last_pod_stays_protected() {
    let rows: [(&str, &[&str]); 2] = [("web", &["a"]), ("db", &["a", "a"])];
    for (name, nodes) in rows {
        let mut cluster = protecting(&[(name, nodes)]);
        cluster.pod_failure = Some("ImagePullBackOff");
        cluster.set_draining("a", true);
        cluster.run_for(seconds(4));
        assert_eq!(problems(&cluster), ["replacement-not-ready"], "{name}");
        let hold = &cluster.machine().progress().nodes[0].holds[0];
        assert_eq!(hold.awaited, "a replacement that is in ImagePullBackOff");

        cluster.run_for(3 * READY_TIMEOUT);
        assert_eq!((cluster.fewest_ready[name], problems(&cluster).len()), (1, 1), "{name}");
        cluster.is_evicting = false;
        assert_eq!(finding_ids(&cluster.finish()), ["replacement-not-ready"], "{name}");
        assert!(!cluster.has_leftovers());
    }
}

#[test]
fn a_replacement_that_is_ready_in_the_end_leaves_no_error() {
    let mut cluster = protecting(&[("web", &["a"])]);
    cluster.pod_failure = Some("ErrImagePull");
    cluster.set_draining("a", true);
    cluster.run_for(seconds(4));
    cluster.pod_failure = None;
    drain(&mut cluster, "a");
    assert_eq!((problems(&cluster).len(), cluster.finish().findings.len()), (1, 0));
}

#[test]
fn a_pod_that_no_drain_took_holds_a_drain_up_only_for_a_time() {
    let mut cluster = protecting(&[("db", &["a", "spare"])]);
    cluster.pod_failure = Some("CrashLoopBackOff");
    let uid = cluster.pods_of("db")[1].uid.clone();
    cluster.delete_pod(&uid);
    cluster.run_for(READY_TIMEOUT - seconds(5));
    assert!(cluster.has_temporary_pdb("db"));
    cluster.run_for(seconds(15));
    assert!(!cluster.has_temporary_pdb("db") && problems(&cluster).is_empty());
}

#[test]
fn a_deleted_pod_or_node_is_an_outage_of_a_protected_workload() {
    for deletes_node in [false, true] {
        let mut cluster = protecting(&[("web", &["a"])]);
        if deletes_node {
            cluster.objects.nodes.remove("a");
        } else {
            let uid = cluster.pods_of("web")[0].uid.clone();
            cluster.delete_pod(&uid);
        }
        cluster.run_for(seconds(3));
        assert_eq!(problems(&cluster), ["workload-down"]);
        let outcome = cluster.finish();
        assert!(outcome.workloads[0].went_down && outcome.workloads[0].fewest_ready == 0);
    }
}

#[test]
fn a_node_that_was_cordoned_before_is_watched_only_once_it_is_back() {
    let mut cluster = FakeCluster::new(&[("web", &["a"])]);
    cluster.is_evicting = false;
    cluster.set_draining("a", true);
    cluster.start(&["a"]);
    cluster.run_for(seconds(5));
    assert!(cluster.has_started_command && !cluster.has_leftovers() && !cluster.is_empty("a"));
    cluster.set_draining("a", false);
    cluster.run_for(seconds(2));
    cluster.is_evicting = true;
    drain(&mut cluster, "a");
    assert_eq!(cluster.fewest_ready["web"], 1);
}

#[test]
fn a_rerun_takes_over_with_no_gap_and_rolls_back_a_surge_that_no_drain_needs() {
    let mut cluster = protecting(&[("web", &["a"]), ("db", &["b", "b"])]);
    cluster.set_draining("a", true);
    cluster.set_draining("b", true);
    cluster.run_for(3 * TICK);
    cluster.kill();
    cluster.set_draining("a", false);
    assert!(cluster.pods_of("web")[0].is_detached && cluster.pods_of("db").len() == 1);

    cluster.start(&[]);
    cluster.run_for(seconds(10));
    assert_eq!((cluster.fewest_ready["web"], cluster.fewest_ready["db"]), (1, 1));
    assert!(cluster.is_empty("b") && cluster.objects.jobs.len() == 1);
    assert!(matches!(cluster.pods_of("web")[..], [pod] if !pod.is_detached && pod.node == "a"));
}

#[test]
fn a_run_that_ends_in_a_drain_first_lets_the_held_pods_move() {
    let rows: [(&str, &[&str]); 2] = [("web", &["a"]), ("db", &["a", "a"])];
    for (name, nodes) in rows {
        let mut cluster = protecting(&[(name, nodes)]);
        cluster.set_draining("a", true);
        cluster.run_for(3 * TICK);
        assert_eq!(finding_ids(&cluster.finish()), [""; 0], "{name}");
        cluster.run_for(seconds(5));
        assert_eq!(cluster.fewest_ready[name], 1, "{name}");
        assert!(cluster.is_empty("a") && !cluster.has_leftovers(), "{name}");
    }
}

#[test]
fn ctrl_c_rolls_a_surge_back_only_while_its_replacement_is_not_ready() {
    for is_ready in [false, true] {
        let mut cluster = protecting(&[("web", &["a"])]);
        cluster.is_evicting = false;
        cluster.is_settling = true;
        cluster.set_draining("a", true);
        cluster.run_for(if is_ready { seconds(3) } else { 3 * TICK });
        cluster.send(Input::End(Recovery::Skipped));
        cluster.run_for(seconds(2));
        cluster.is_settling = false;
        cluster.finish();
        let has_moved = cluster.pods_of("web").iter().all(|pod| pod.node != "a");
        assert_eq!(has_moved, is_ready);
        assert!(!cluster.has_leftovers());
    }
}

#[test]
fn after_a_sleep_only_a_workload_that_has_kept_its_pods_is_known_to_have_stayed_up() {
    let mut cluster = protecting(&[("web", &["a"]), ("cart", &["b"])]);
    cluster.set_draining("a", true);
    cluster.suspend_for(2 * LIFETIME);
    assert_eq!((cluster.fewest_ready["web"], cluster.count_ready("web")), (0, 1));
    cluster.run_for(seconds(2));
    assert!(cluster.has_temporary_pdb("web") && cluster.has_temporary_pdb("cart"));
    let unobserved = cluster.finish().unobserved;
    assert_eq!(unobserved.iter().map(|workload| workload.key()).collect::<Vec<_>>(), ["shop/web"]);
}

#[test]
fn a_workload_that_went_down_unprotected_is_reported_so_though_it_is_protected_again() {
    let mut cluster = protecting(&[("db", &["a"])]);
    drain(&mut cluster, "a");
    cluster.scale("db", 2);
    cluster.run_for(seconds(5));
    assert!(cluster.has_temporary_pdb("db"));
    let db = cluster.finish().workloads.remove(0);
    assert!(db.fewest_ready == 0 && matches!(db.assessment.protection, Protection::Impossible(_)));
}

#[test]
fn a_refused_pdb_keeps_the_command_from_starting() {
    for code in [403, 500] {
        let mut cluster = FakeCluster::new(&[("web", &["a"])]);
        cluster.next_fault = Box::new(move || Fault::Refused(code));
        cluster.start(&[]);
        cluster.run_until("the run is over", |cluster| cluster.machine().is_over());
        assert!(!cluster.has_started_command, "{code}");
        let outcome = cluster.finish();
        assert_eq!(
            (finding_ids(&outcome), outcome.was_placed),
            (vec!["protection-refused"], false)
        );
    }
}

#[test]
fn no_mix_of_drains_faults_and_kills_takes_a_workload_down_or_leaves_anything() {
    let workloads: [(&str, &[&str]); 4] =
        [("web", &["a"]), ("api", &["b"]), ("cart", &["a", "a"]), ("db", &["a", "b"])];
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut cluster = protecting(&workloads);
        let mut faults = random.fork();
        cluster.next_fault = Box::new(move || match faults.u8(..10) {
            0 => Fault::Refused(500),
            1 => Fault::LostReply,
            _ => Fault::None,
        });
        // The spare node is not watched, so no pod may have to move there.
        let mut drained = "a";
        for _ in 0..12 {
            match random.u8(..6) {
                0 | 1 => cluster.set_draining(drained, true),
                2 => {
                    cluster.set_draining(drained, false);
                    drained = if drained == "a" { "b" } else { "a" };
                }
                3 => cluster.start(&[]),
                4 if !cluster.objects.pdbs.contains_key("cart") => cluster.add_own_pdb("cart"),
                _ => {}
            }
            cluster.run_for(TICK * random.u32(1..25));
        }
        drain(&mut cluster, drained);
        cluster.run_until("the protection is in place", |cluster| cluster.has_started_command);
        let outcome = cluster.finish();
        assert!(cluster.fewest_ready.values().all(|fewest| *fewest >= 1), "seed {seed}");
        assert!(outcome.findings.is_empty(), "seed {seed}: {:?}", outcome.findings);
        assert!(!cluster.has_leftovers(), "seed {seed}");
    }
}
