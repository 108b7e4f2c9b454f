//! Takes a roll's cordons, marks and records off its nodes. That is the use case of `--undo`, and also
//! the last step of a roll that has finished.
//!
//! A *record* is the annotation in which a roll keeps a node's progress on the Node.

use std::collections::BTreeSet;

use serde_json::json;

use super::error::Error;
use super::liveness::{self, EndedRun};
use super::objects::{Node, node_ref};
use super::options::Options;
use super::writes::{self, RecordWrite};
use super::{ids, pool, view};
use crate::cluster::{Client, Source, retry_with};
use crate::concurrent::join_limited;
use crate::drain::{self, DryRun, Observer, Silent};
use crate::k8s::Str;
use crate::report::{Block, Finding, PlainDetail, Report, Severity};
use crate::subprocess::run_folder;
use crate::words;

/// Abandons each roll that holds a node of the pool, on all of that roll's nodes. It first waits for
/// the roll's last run to end, and `show_wait` gets a sentence on that wait.
pub(crate) async fn undo(
    source: &Source,
    client: &Client,
    options: &Options,
    observer: &mut impl Observer,
    show_wait: &dyn Fn(&str),
) -> Result<Report, Error> {
    let mut nodes = pool::nodes_of_rolls(source, &options.drain.targets).await?;
    let mut ended_runs = Vec::new();
    if options.drain.dry_run == DryRun::None && !nodes.is_empty() {
        let rolls: BTreeSet<&Str> =
            nodes.iter().filter_map(Node::record).map(|record| &record.roll).collect();
        for roll in rolls {
            ended_runs
                .extend(liveness::await_end(source, roll, options.wait_timeout, show_wait).await?);
        }
        nodes = pool::nodes_of_rolls(source, &options.drain.targets).await?;
    }
    refuse_while_commands_may_run(&nodes, &ended_runs, options)?;
    let findings = release_nodes(source, client, options, &nodes, observer).await?;
    if findings.is_empty() {
        for ended in &ended_runs {
            run_folder::remove(&ended.run);
        }
    }
    Ok(undo_report(&nodes, findings, options.drain.dry_run))
}

/// A node must not take pods while its command runs. Where that command is on another machine, only
/// the user can know that it has ended, and says so with `--force`.
fn refuse_while_commands_may_run(
    nodes: &[Node],
    ended_runs: &[EndedRun],
    options: &Options,
) -> Result<(), Error> {
    let may_have_command =
        |node: &&Node| ended_runs.iter().any(|run| run.may_still_run_command_for(node));
    let names: Vec<Str> =
        nodes.iter().filter(may_have_command).map(|node| node.name.clone()).collect();
    if names.is_empty() || options.drain.force { Ok(()) } else { Err(Error::CommandMayRun(names)) }
}

/// The report of `--undo` on these nodes, with the `findings` on what could not be undone.
fn undo_report(nodes: &[Node], findings: Vec<Finding>, dry_run: DryRun) -> Report {
    let node_count = words::count(nodes.len(), "node");
    let headline = if nodes.is_empty() {
        "No roll holds these nodes.".into()
    } else if dry_run == DryRun::None {
        format!("The roll of {node_count} is abandoned.")
    } else {
        format!("The roll of {node_count} would be abandoned.")
    };
    let (done, not_done): (Vec<&Node>, Vec<&Node>) = nodes.iter().partition(|node| node.is_done());
    let mut detail = PlainDetail::default();
    let mut states = Vec::new();
    for (label, state, nodes) in [("Rolled", "done", done), ("Not rolled", "pending", not_done)] {
        if !nodes.is_empty() {
            let names = words::list(nodes.iter().map(|node| &node.name));
            detail.body.push(Block::Paragraph(format!("{label}: {names}.")));
        }
        states.extend(nodes.iter().map(|node| json!({"name": node.name, "state": state})));
    }
    detail.json.insert("nodes".into(), states.into());
    let report = Report::new(view::COMMAND, headline, "Not everything was undone.");
    Report { unfinished: !findings.is_empty(), findings, ..report }.with_detail(detail)
}

/// Removes all that a finished roll has put on its nodes. Returns a finding for what is left.
pub(super) async fn clean_up(
    source: &Source,
    client: &Client,
    options: &Options,
    roll: &Str,
) -> Vec<Finding> {
    let attempt = async || {
        let mut nodes = pool::read_nodes(source).await?;
        nodes.retain(|node| node.is_in_roll(roll));
        release_nodes(source, client, options, &nodes, &mut Silent).await
    };
    let delay_after = |error: &Error| match error {
        Error::Drain(error) if error.is_transient() => Some(writes::RETRY_DELAY),
        _ => None,
    };
    retry_with(writes::TIMEOUT, attempt, delay_after).await.unwrap_or_else(|error| {
        let message = format!("The roll's records could not be removed: {error}");
        vec![Finding::new(ids::ROLL_STOPPED, Severity::Error, message)]
    })
}

/// Undoes the drains of the nodes that are under way, and then removes every node's record. A cordon
/// that is not the roll's stays. Returns a finding for each thing that could not be undone.
async fn release_nodes(
    source: &Source,
    client: &Client,
    options: &Options,
    nodes: &[Node],
    observer: &mut impl Observer,
) -> Result<Vec<Finding>, Error> {
    let mut to_uncordon = Vec::new();
    let mut staying_cordoned = Vec::new();
    for node in nodes.iter().filter(|node| node.is_under_way()) {
        if node.is_cordoned && !node.has_cordon_of_roll() {
            staying_cordoned.push(&node.name);
        } else {
            to_uncordon.push(node.name.clone());
        }
    }
    let drain_options = options.for_drain_of(to_uncordon);
    let mut findings = drain::undo_for_roll(source, client, &drain_options, observer).await?;
    for name in staying_cordoned {
        findings.extend(drain::restore_pods(source, client, name, &drain_options, observer).await?);
    }
    // After a failure the records stay, so that the next attempt knows whose cordons these are.
    if !findings.is_empty() || options.drain.dry_run != DryRun::None {
        return Ok(findings);
    }
    let removals = nodes.iter().map(|node| remove_record(client, node));
    let failures = join_limited(writes::CONCURRENCY, removals).await;
    Ok(failures.into_iter().flatten().collect())
}

/// Removes the node's record with its marks. Returns a finding if that fails.
async fn remove_record(client: &Client, node: &Node) -> Option<Finding> {
    match RecordWrite::replacing_record_of(node, None).send(client, writes::TIMEOUT).await {
        Ok(_) | Err(writes::Error::Deleted) => None,
        Err(error) => {
            let message = format!("The roll's record could not be removed: {error}");
            Some(Finding::new(ids::ROLL_STOPPED, Severity::Error, message).on(node_ref(&node.name)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::roll::machine::tests::{node, options};
    use crate::roll::options::Wait;
    use crate::roll::record::{Phase, RollRecord};

    #[test]
    fn a_node_whose_command_may_run_on_another_machine_is_released_only_with_force() {
        for (phase, may_have_left_commands, force, is_refused) in [
            (Phase::Running, true, false, true),
            (Phase::Running, true, true, false),
            (Phase::Running, false, false, false),
            (Phase::Draining, true, false, false),
            (Phase::Waiting, true, false, false),
        ] {
            let record = RollRecord { run: "killed".into(), phase, ..RollRecord::default() };
            let nodes = [Node { record: Ok(Some(record)), ..node("a") }];
            let runs = [EndedRun { run: "killed".into(), may_have_left_commands }];
            let mut options = options(Wait::Ready, 1);
            options.drain.force = force;
            let result = refuse_while_commands_may_run(&nodes, &runs, &options);
            assert_eq!(result.is_err(), is_refused, "{phase:?} {may_have_left_commands} {force}");
        }
    }
}
