//! The use case of `--status`, which shows each unfinished roll from the records on its nodes.
//!
//! A *record* is the annotation in which a roll keeps a node's progress on the Node.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::error::Error;
use super::liveness::Liveness;
use super::objects::Node;
use super::record::{Phase, RollRecord};
use super::{pool, view};
use crate::cluster::Source;
use crate::drain::Targets;
use crate::k8s::Str;
use crate::report::{Block, PlainDetail, Report, Table, Tone};
use crate::words;

/// The nodes of one unfinished roll, of which there is at least one.
struct UnfinishedRoll<'n> {
    /// The name of each node, with its record.
    nodes: Vec<(&'n Str, &'n RollRecord)>,
    liveness: Liveness,
}

/// Reports the rolls that hold one of the targets. With no targets, it reports every roll.
pub(crate) async fn status(source: &Source, targets: Option<&Targets>) -> Result<Report, Error> {
    let nodes = match targets {
        Some(targets) => pool::nodes_of_rolls(source, targets).await?,
        None => pool::read_nodes(source).await?,
    };
    let rolls = group_by_roll(&nodes)?;

    let mut detail = PlainDetail::default();
    for roll in &rolls {
        detail.body.push(Block::Paragraph(roll.summary()));
        detail.body.push(Block::Table(roll.phase_table()));
    }
    detail.json.insert("rolls".into(), rolls.iter().map(UnfinishedRoll::to_json).collect());
    let headline = match rolls.len() {
        0 => "There is no unfinished roll.".into(),
        1 => "There is 1 unfinished roll.".into(),
        count => format!("There are {count} unfinished rolls."),
    };
    Ok(Report::new(view::COMMAND, &headline, &headline).with_detail(detail))
}

/// The rolls that the nodes are in, oldest first. A record that cannot be read is an error.
fn group_by_roll(nodes: &[Node]) -> Result<Vec<UnfinishedRoll<'_>>, Error> {
    let mut nodes_by_roll: BTreeMap<&Str, Vec<(&Str, &RollRecord)>> = BTreeMap::new();
    for node in nodes {
        if let Some(record) = node.record.as_ref().map_err(Clone::clone)? {
            nodes_by_roll.entry(&record.roll).or_default().push((&node.name, record));
        }
    }
    let mut rolls = Vec::new();
    for nodes in nodes_by_roll.into_values() {
        let liveness = Liveness::from_records(nodes.iter().map(|(_, record)| *record));
        rolls.push(UnfinishedRoll { nodes, liveness });
    }
    rolls.sort_by_key(|roll| roll.first_record().started);
    Ok(rolls)
}

impl UnfinishedRoll<'_> {
    /// Any record has the facts about the roll as a whole.
    fn first_record(&self) -> &RollRecord {
        let (_, record) = self.nodes[0];
        record
    }

    /// The lines that say who began the roll, when and why, and whether a run is alive.
    fn summary(&self) -> String {
        let RollRecord { user, started, reason, selector, .. } = self.first_record();
        let pool = match selector {
            Some(selector) => format!("-l {selector}"),
            None => words::count(self.nodes.len(), "node"),
        };
        let by_user = user.as_ref().map(|user| format!(", begun by {user}")).unwrap_or_default();
        let at_time = started.map(|time| format!(" at {time}")).unwrap_or_default();
        let mut lines = vec![format!("The roll of {pool}{by_user}{at_time}.")];
        if let Some(reason) = reason {
            lines.push(format!("Reason: {reason}"));
        }
        lines.push(self.describe_run());
        lines.join("\n")
    }

    fn describe_run(&self) -> String {
        match self.liveness {
            Liveness::Ended => "No run is alive. Its own line resumes it.".into(),
            Liveness::SilentSince(time) => {
                format!("Its run has shown no sign of life since {time}.")
            }
            Liveness::Unknown => "An older release began it, so a run may be alive.".into(),
            Liveness::CommandAlive => "Its run was killed, and a command is still running.".into(),
            Liveness::Alive | Liveness::RecentlyRenewed => {
                match self.nodes.iter().find_map(|(_, record)| record.stop.as_ref()) {
                    Some(user) => format!("A run is alive, and {user} has asked it to stop."),
                    None => "A run is alive.".into(),
                }
            }
        }
    }

    fn phase_table(&self) -> Table {
        let mut table = Table::new(["NODE", "PHASE"]);
        for (name, record) in &self.nodes {
            table
                .rows
                .push(vec![Tone::Plain.cell(name.as_str()), Tone::Plain.cell(phase_name(record))]);
        }
        table
    }

    fn to_json(&self) -> Value {
        let RollRecord { user, started, reason, .. } = self.first_record();
        let nodes = self
            .nodes
            .iter()
            .map(|(name, record)| json!({"name": name, "phase": phase_name(record)}));
        json!({
            "user": user,
            "started": started,
            "reason": reason,
            "running": self.liveness.is_running(),
            "nodes": nodes.collect::<Value>(),
        })
    }
}

fn phase_name(record: &RollRecord) -> &'static str {
    match record.phase {
        // The user need not know that a roll records its pool in two passes.
        Phase::Selected | Phase::Pending => "pending",
        Phase::Draining => "draining",
        Phase::Running => "running",
        Phase::Waiting => "waiting",
        Phase::Done => "done",
    }
}
