//! `--stop`, `--until`, `--check` and `--resume`, and a colleague's drain.

use super::*;

fn stopped_after_the_first(id: &'static str) -> (Vec<NodeState>, Vec<&'static str>) {
    (vec![NodeState::Done, NodeState::Pending], vec![id])
}

#[test]
fn no_node_starts_once_its_record_has_a_request_to_stop() {
    for second in 1..30 {
        let mut cluster = two_nodes();
        let mut was_pending = false;
        let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, _| {
            if let Ok(Some(record)) = &mut cluster.nodes.get_mut("b").unwrap().record
                && cluster.clock.as_secs() == second
            {
                was_pending = record.phase == Phase::Pending;
                record.stop = Some("oncall".into());
            }
            true
        });
        assert_eq!(outcome.unwrap().is_finished(), !was_pending, "{second}");
        assert_eq!(cluster.commands_on("b"), usize::from(!was_pending), "{second}");
        assert!(cluster.nodes.values().all(|node| !node.is_cordoned), "{second}");
        assert!(run_to_end(&mut cluster, &options(Wait::Ready, 1)).is_finished());
    }
}

#[test]
fn the_node_in_flight_finishes_when_the_window_ends() {
    let mut cluster = two_nodes();
    let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, inputs| {
        if cluster.nodes["a"].is_cordoned {
            inputs.push(Input::WindowEnded);
        }
        true
    });
    assert_eq!(states_and_findings(&outcome.unwrap()), stopped_after_the_first("roll-stopped"));
}

#[test]
fn the_check_must_succeed_before_each_node_and_after_the_last() {
    let options =
        Options { check: NodeCommand::new(vec!["true".into()]), ..options(Wait::Ready, 1) };
    // After how many commands the check fails, and where that leaves the nodes.
    for (commands, stages) in [
        (0, [NodeState::Pending; 2]),
        (1, [NodeState::Done, NodeState::Pending]),
        (2, [NodeState::Done; 2]),
    ] {
        let mut cluster = two_nodes();
        let outcome = cluster.run(&options, |cluster, _| {
            cluster.check_passes = cluster.commands.len() < commands;
            true
        });
        let outcome = outcome.unwrap();
        assert_eq!(states_and_findings(&outcome), (stages.into(), vec!["check-failed"]));
        assert!(!outcome.is_finished() && cluster.clock > 30 * MINUTE);
        cluster.check_passes = true;
        assert!(run_to_end(&mut cluster, &options).is_finished());
        assert_eq!(cluster.commands.len(), 2);
    }
}

#[test]
fn a_node_that_is_half_done_does_not_wait_for_the_check_that_it_fails() {
    let options =
        Options { check: NodeCommand::new(vec!["true".into()]), ..options(Wait::Ready, 1) };
    let mut cluster = two_nodes();
    cluster.command = FakeCommand::without_effect(Some(1));
    assert_eq!(
        states_and_findings(&run_to_end(&mut cluster, &options)),
        stopped_by("command-failed")
    );
    cluster.command = FakeCommand::without_effect(Some(0));
    let outcome = cluster.run(&options, |cluster, _| {
        cluster.check_passes = !cluster.nodes["a"].is_cordoned;
        true
    });
    assert!(outcome.unwrap().is_finished());
}

#[test]
fn a_node_that_a_colleague_drains_during_its_command_stays_cordoned() {
    let mut cluster = FakeCluster::new([node("a")], 0);
    let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, _| {
        let run = if cluster.commands.is_empty() { "roll" } else { "colleague" };
        cluster.nodes.get_mut("a").unwrap().drain_run = Some(run.into());
        true
    });
    assert!(outcome.unwrap().is_finished() && cluster.nodes["a"].is_cordoned);
}
