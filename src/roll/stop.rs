//! The use case of `--stop`, which asks the run of a roll, on whichever machine, to start no further
//! node.
//!
//! A node's *turn* lasts from its drain until it is back in service. A *record* is the annotation
//! in which a roll keeps a node's progress on the Node.

use serde_json::json;

use super::error::Error;
use super::liveness::Liveness;
use super::objects::Node;
use super::record::{Phase, RollRecord};
use super::{pool, view, writes};
use crate::authz::caller;
use crate::cluster::{Client, Source};
use crate::concurrent::join_limited;
use crate::drain::Targets;
use crate::k8s::Str;
use crate::report::{Advice, PlainDetail, Report};
use crate::words;

/// A node whose record has the request to stop.
struct StoppedNode<'n> {
    name: &'n Str,
    /// The node's phase when the request was written.
    phase: Phase,
}

/// Writes the request into the record of each node that is not done. A node's turn begins with a
/// write of that same record, so none begins once this function has returned.
pub(crate) async fn stop(
    source: &Source,
    client: &Client,
    targets: &Targets,
) -> Result<Report, Error> {
    let nodes = pool::nodes_of_rolls(source, targets).await?;
    let user: Str = match caller(client).await {
        Ok(Some(subject)) => subject.user.into(),
        Ok(None) | Err(_) => "someone".into(),
    };
    let unfinished = nodes.iter().filter(|node| !node.is_done());
    let requests = unfinished.map(|node| request_stop(client, &node.name, &user));
    // A failure on one node keeps the request from no other.
    let mut stopped: Vec<StoppedNode<'_>> = Vec::new();
    for answer in join_limited(writes::CONCURRENCY, requests).await {
        stopped.extend(answer?);
    }

    let liveness = Liveness::from_records(nodes.iter().filter_map(Node::record));
    let headline = if nodes.is_empty() {
        "No roll holds these nodes.".into()
    } else {
        describe_effect(liveness, &stopped)
    };
    let mut detail = PlainDetail::default();
    let phases = stopped.iter().map(|node| json!({"name": node.name, "phase": node.phase}));
    detail.json.insert("nodes".into(), phases.collect());
    let mut report = Report::new(view::COMMAND, &headline, &headline).with_detail(detail);
    report.unfinished = liveness == Liveness::Unknown;
    if !nodes.is_empty() {
        report.epilogue.push(Advice::new("Its own line resumes it."));
    }
    Ok(report)
}

/// Returns `None` if the node, or its record, is gone by now.
async fn request_stop<'n>(
    client: &Client,
    name: &'n Str,
    user: &Str,
) -> Result<Option<StoppedNode<'n>>, Error> {
    let add_request = |record: &mut RollRecord| record.stop = Some(user.clone());
    match writes::amend_record(client, name, writes::TIMEOUT, add_request).await {
        Ok(record) => Ok(record.map(|record| StoppedNode { name, phase: record.phase })),
        Err(error) => Err(Error::Record { node: name.clone(), source: error.into() }),
    }
}

/// The sentence that says what the request does to the roll's run.
fn describe_effect(liveness: Liveness, stopped: &[StoppedNode<'_>]) -> String {
    let in_flight: Vec<&Str> =
        stopped.iter().filter(|node| node.phase.is_under_way()).map(|node| node.name).collect();
    match liveness {
        Liveness::Unknown => {
            "An older release began this roll. If its run is alive, only Ctrl-C stops it.".into()
        }
        Liveness::Ended | Liveness::CommandAlive => "The roll has stopped already.".into(),
        _ if in_flight.is_empty() => "The roll starts no further node.".into(),
        _ => format!("The roll starts no further node, and ends after {}.", words::list(in_flight)),
    }
}
