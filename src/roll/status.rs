//! `--status`: each unfinished roll, from the records on its nodes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::error::Error;
use super::liveness::Liveness;
use super::objects::Node;
use super::record::{Phase, RollRecord};
use super::{pool, view};
use crate::cluster::Source;
use crate::drain::snapshot::gather::Targets;
use crate::k8s::Str;
use crate::report::{Block, PlainDetail, Report, Table, Tone};
use crate::words;

/// With no pool, it shows every roll of the cluster.
pub async fn status(source: &Source, pool: Option<&Targets>) -> Result<Report, Error> {
    let nodes = match pool {
        Some(pool) => pool::nodes_of_rolls(source, pool).await?,
        None => pool::read_nodes(source).await?,
    };
    let mut rolls: BTreeMap<&Str, Vec<(&Node, &RollRecord)>> = BTreeMap::new();
    for node in &nodes {
        if let Some(record) = node.record.as_ref().map_err(Clone::clone)? {
            rolls.entry(&record.roll).or_default().push((node, record));
        }
    }
    let mut rolls = Vec::from_iter(rolls.into_values());
    rolls.sort_by_key(|nodes| nodes[0].1.started);

    let mut detail = PlainDetail::default();
    let described = Vec::from_iter(rolls.iter().map(|nodes| describe(nodes, &mut detail.body)));
    detail.json.insert("rolls".into(), Value::Array(described));
    let verdict = match rolls.len() {
        0 => "There is no unfinished roll.".into(),
        1 => "There is 1 unfinished roll.".into(),
        count => format!("There are {count} unfinished rolls."),
    };
    Ok(Report::new(view::COMMAND, &verdict, &verdict).with_detail(detail))
}

/// Adds one roll to the text, and returns its JSON.
fn describe(nodes: &[(&Node, &RollRecord)], body: &mut Vec<Block>) -> Value {
    let records = || nodes.iter().map(|(_, record)| *record);
    let RollRecord { user, started, reason, selector, .. } = nodes[0].1;
    let liveness = Liveness::of(records());
    let stop = records().find_map(|record| record.stop.as_ref());

    let pool = match selector {
        Some(selector) => format!("-l {selector}"),
        None => words::count(nodes.len(), "node"),
    };
    let by = user.as_ref().map(|user| format!(", begun by {user}")).unwrap_or_default();
    let at = started.map(|time| format!(" at {time}")).unwrap_or_default();
    let mut lines = vec![format!("The roll of {pool}{by}{at}.")];
    lines.extend(reason.as_ref().map(|reason| format!("Reason: {reason}")));
    lines.push(match (liveness, stop) {
        (Liveness::Ended, _) => "No run is alive. Its own line resumes it.".into(),
        (Liveness::Silent(time), _) => format!("Its run has shown no sign of life since {time}."),
        (Liveness::Unknown, _) => "An older release began it, so a run may be alive.".into(),
        (Liveness::CommandAlive, _) => "Its run was killed, and a command is still running.".into(),
        (_, Some(user)) => format!("A run is alive, and {user} has asked it to stop."),
        (_, None) => "A run is alive.".into(),
    });
    body.push(Block::Paragraph(lines.join("\n")));

    let mut table = Table::new(["NODE", "PHASE"]);
    let mut phases = Vec::new();
    for (node, record) in nodes {
        // The user need not know that a roll records its pool in two passes.
        let phase =
            json!(if record.phase == Phase::Selected { Phase::Pending } else { record.phase });
        let cells = [node.name.as_str(), phase.as_str().unwrap_or_default()];
        table.rows.push(cells.map(|text| Tone::Plain.cell(text)).into());
        phases.push(json!({"name": node.name, "phase": phase}));
    }
    body.push(Block::Table(table));
    json!({
        "user": user,
        "started": started,
        "reason": reason,
        "running": liveness.is_running(),
        "nodes": phases,
    })
}
