//! `--stop`: asks the run of a roll, on whichever machine, to start no further node.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::error::Error;
use super::liveness::Liveness;
use super::objects::Node;
use super::record::{Phase, RollRecord};
use super::{pool, view, writes};
use crate::authz::caller;
use crate::cluster::{Client, Source};
use crate::drain::snapshot::gather::Targets;
use crate::k8s::Str;
use crate::report::{Advice, PlainDetail, Report};
use crate::words;

/// The request goes into the record of each node that is not done. A node starts by a write of that
/// record, so none starts once this has returned.
pub async fn stop(source: &Source, client: &Client, pool: &Targets) -> Result<Report, Error> {
    let nodes = pool::nodes_of_rolls(source, pool).await?;
    let user = caller(client).await.ok().flatten();
    let user = user.map_or(Str::from("someone"), |subject| subject.user.into());
    let ask = async |node: &Node| {
        let request = |record: &mut RollRecord| record.stop = Some(user.clone());
        match writes::amend(client, &node.name, writes::PATIENCE, request).await {
            Ok(record) => Ok(record.map(|record| (node.name.clone(), record.phase))),
            Err(source) => Err(Error::Record { node: node.name.clone(), source: source.into() }),
        }
    };
    let unfinished = nodes.iter().filter(|node| node.phase() != Some(Phase::Done));
    let asked = stream::iter(unfinished).map(ask).buffered(writes::AT_ONCE);
    let phases: Vec<Option<(Str, Phase)>> = asked.try_collect().await?;
    let phases = Vec::from_iter(phases.into_iter().flatten());

    let under_way = phases.iter().filter(|(_, phase)| phase.is_under_way());
    let under_way = words::list(under_way.map(|(node, _)| node));
    let liveness = Liveness::of(nodes.iter().filter_map(Node::record));
    let verdict = if nodes.is_empty() {
        "No roll holds these nodes.".into()
    } else if liveness == Liveness::Unknown {
        "An older release began this roll. If its run is alive, only Ctrl-C stops it.".into()
    } else if matches!(liveness, Liveness::Ended | Liveness::CommandAlive) {
        "The roll has stopped already.".into()
    } else if under_way.is_empty() {
        "The roll starts no further node.".into()
    } else {
        format!("The roll starts no further node, and ends after {under_way}.")
    };
    let mut detail = PlainDetail::default();
    let listed = phases.iter().map(|(node, phase)| json!({"name": node, "phase": phase}));
    detail.json.insert("nodes".into(), listed.collect());
    let mut report = Report::new(view::COMMAND, &verdict, &verdict).with_detail(detail);
    report.unfinished = liveness == Liveness::Unknown;
    if !nodes.is_empty() {
        report.epilogue.push(Advice::new("Its own line resumes it."));
    }
    Ok(report)
}
