//! Takes a roll's cordons, taints and records off its nodes: for `--undo`, and when it has finished.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::error::Error;
use super::objects::Node;
use super::options::Options;
use super::record::{Phase, RollRecord};
use super::writes::{self, RecordWrite};
use super::{ids, liveness, pool, run_folder, view};
use crate::cluster::{Client, Source};
use crate::drain::events::{Observer, Silent};
use crate::drain::options::DryRun;
use crate::drain::undo;
use crate::k8s::{Kind, ObjectRef};
use crate::report::{Block, Finding, PlainDetail, Report, Severity};
use crate::words;

/// Abandons each roll that holds a node of the pool, on all of that roll's nodes. `tell` learns
/// what it waits for first.
pub async fn undo(
    source: &Source,
    client: &Client,
    options: &Options,
    observer: &mut impl Observer,
    tell: impl Fn(&str),
) -> Result<Report, Error> {
    let mut nodes = pool::nodes_of_rolls(source, &options.drain.targets).await?;
    let mut runs = Vec::new();
    if options.drain.dry_run == DryRun::None && !nodes.is_empty() {
        let records = nodes.iter().filter_map(Node::record);
        for roll in BTreeSet::from_iter(records.map(|record| &record.roll)) {
            runs.extend(liveness::await_end(source, roll, options.wait_timeout, &tell).await?);
        }
        nodes = pool::nodes_of_rolls(source, &options.drain.targets).await?;
    }
    let is_unseen = |record: &RollRecord| {
        record.phase == Phase::Running
            && runs.iter().any(|ended| ended.is_out_of_sight && ended.run == record.run)
    };
    let unseen = nodes.iter().filter(|node| node.record().is_some_and(is_unseen));
    let unseen = Vec::from_iter(unseen.map(|node| node.name.clone()));
    if !unseen.is_empty() && !options.drain.force {
        return Err(Error::CommandMayRun(unseen));
    }
    let findings = release(source, client, options, &nodes, observer).await?;
    if findings.is_empty() {
        runs.iter().for_each(|ended| run_folder::remove(&ended.run));
    }

    let (done, rest): (Vec<&Node>, Vec<_>) =
        nodes.iter().partition(|it| it.phase() == Some(Phase::Done));
    let ok = match (nodes.len(), options.drain.dry_run) {
        (0, _) => "No roll holds these nodes.".into(),
        (count, DryRun::None) => {
            format!("The roll of {} is abandoned.", words::count(count, "node"))
        }
        (count, _) => format!("The roll of {} would be abandoned.", words::count(count, "node")),
    };
    let mut detail = PlainDetail::default();
    for (label, nodes) in [("Rolled", &done), ("Not rolled", &rest)] {
        let names = words::list(nodes.iter().map(|node| &node.name));
        detail
            .body
            .extend((!nodes.is_empty()).then(|| Block::Paragraph(format!("{label}: {names}."))));
    }
    let states = done.iter().map(|it| (it, "done")).chain(rest.iter().map(|it| (it, "pending")));
    let states = states.map(|(node, state)| json!({"name": node.name, "state": state}));
    detail.json.insert("nodes".into(), states.collect());
    let report = Report::new(view::COMMAND, ok, "Not everything was undone.");
    Ok(Report { unfinished: !findings.is_empty(), findings, ..report }.with_detail(detail))
}

/// Leaves nothing of a finished roll. Returns what could not be removed.
pub(super) async fn finish(
    source: &Source,
    client: &Client,
    options: &Options,
    record: &RollRecord,
) -> Vec<Finding> {
    let started = Instant::now();
    loop {
        let attempt = async {
            let mut nodes = pool::read_nodes(source).await?;
            nodes.retain(|node| node.is_in_roll(&record.roll));
            release(source, client, options, &nodes, &mut Silent).await
        };
        match attempt.await {
            Ok(findings) => return findings,
            Err(Error::Drain(error))
                if error.is_transient() && started.elapsed() < writes::PATIENCE =>
            {
                sleep(writes::RETRY).await;
            }
            Err(error) => {
                let message = format!("The roll's records could not be removed: {error}");
                return vec![Finding::new(ids::ROLL_STOPPED, Severity::Error, message)];
            }
        }
    }
}

async fn release(
    source: &Source,
    client: &Client,
    options: &Options,
    nodes: &[Node],
    observer: &mut impl Observer,
) -> Result<Vec<Finding>, Error> {
    let begun = nodes.iter().filter(|node| node.phase().is_some_and(Phase::is_under_way));
    let (found, ours): (Vec<&Node>, Vec<_>) =
        begun.partition(|node| node.is_cordoned && !node.has_cordon_of_roll());
    let drain = options.drain_of(ours.into_iter().map(|node| node.name.clone()).collect());
    let mut findings = undo::undo_for_roll(source, client, &drain, observer).await?;
    for node in found {
        findings.extend(undo::restore_pods(source, client, &node.name, &drain, observer).await?);
    }
    // The records stay, so that the next attempt knows whose cordons these are.
    if !findings.is_empty() || options.drain.dry_run != DryRun::None {
        return Ok(findings);
    }
    let remove = async |node: &Node| match RecordWrite::on(node, None)
        .send(client, writes::PATIENCE)
        .await
    {
        Ok(_) | Err(writes::Error::Deleted) => None,
        Err(error) => {
            let message = format!("The roll's record could not be removed: {error}");
            let finding = Finding::new(ids::ROLL_STOPPED, Severity::Error, message);
            Some(finding.on(ObjectRef::of(&Kind::NODE, "", &node.name)))
        }
    };
    // While a record is left the same line resumes, and it then passes over nodes with none.
    let removals = stream::iter(nodes).map(remove).buffer_unordered(writes::AT_ONCE);
    Ok(removals.filter_map(async |finding| finding).collect().await)
}
