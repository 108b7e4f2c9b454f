//! `--stop`, `--until`, `--check` and `--resume`, and a colleague's drain.

use super::*;

fn stopped_after_the_first(id: &'static str) -> (Vec<Stage>, Vec<&'static str>) {
    (vec![Stage::Done, Stage::Pending], vec![id])
}

#[test]
fn no_node_starts_once_its_record_has_a_request_to_stop() {
    for second in 1..30 {
        let mut cluster = pair();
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
        assert!(finish(&mut cluster, &options(Wait::Ready, 1)).is_finished());
    }
}

#[test]
fn the_node_in_flight_finishes_when_the_window_ends() {
    let mut cluster = pair();
    let outcome = cluster.run(&options(Wait::Ready, 1), |cluster, inputs| {
        inputs.extend(cluster.nodes["a"].is_cordoned.then_some(Input::WindowEnded));
        true
    });
    assert_eq!(summary(&outcome.unwrap()), stopped_after_the_first("roll-stopped"));
}

#[test]
fn the_check_must_succeed_before_each_node_and_after_the_last() {
    let options =
        Options { check: NodeCommand::new(vec!["true".into()]), ..options(Wait::Ready, 1) };
    // After how many commands it fails.
    for (commands, stages) in
        [(0, [Stage::Pending; 2]), (1, [Stage::Done, Stage::Pending]), (2, [Stage::Done; 2])]
    {
        let mut cluster = pair();
        let outcome = cluster.run(&options, |cluster, _| {
            cluster.check_passes = cluster.commands.len() < commands;
            true
        });
        let outcome = outcome.unwrap();
        assert_eq!(summary(&outcome), (stages.into(), vec!["check-failed"]));
        assert!(!outcome.is_finished() && cluster.clock > 30 * MINUTE);
        cluster.check_passes = true;
        assert!(finish(&mut cluster, &options).is_finished());
        assert_eq!(cluster.commands.len(), 2);
    }
}

#[test]
fn a_node_that_is_half_done_does_not_wait_for_the_check_that_it_fails() {
    let options =
        Options { check: NodeCommand::new(vec!["true".into()]), ..options(Wait::Ready, 1) };
    let mut cluster = pair();
    cluster.command = (Some(1), false);
    assert_eq!(summary(&finish(&mut cluster, &options)), stopped_by("command-failed"));
    cluster.command = (Some(0), false);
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
