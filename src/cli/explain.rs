//! `explain`: what a finding means.

use serde_json::{Value, json};

use super::catalog::{self, CATALOG};
use super::complete::values;
use super::global::Output;
use super::{Error, Session};
use crate::report::{Block, Exit, FindingId, Table, Tone};
use crate::ui::Stream;

/// Say what a finding means, and how to fix or allow it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # List every finding
  kubectl safeops explain

  # Explain one
  kubectl safeops explain no-room")]
pub(crate) struct Args {
    /// The id that a report shows in brackets. Without it, all are listed
    #[arg(add = values::finding_ids())]
    id: Option<String>,
}

pub(crate) fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let wanted = args.id.map(|name| catalog::find(name.trim_matches(['[', ']'])));
    let wanted = wanted.transpose().map_err(Error::new)?;
    let mut entries = Vec::new();
    for &(command, ids) in CATALOG {
        for &id in ids {
            if wanted.is_none_or(|wanted| wanted == id) {
                entries.push((command, id));
            }
        }
    }
    match (session.global.output.without_report("explain")?, wanted) {
        (Output::Text, Some(id)) => session.ui.blocks(Stream::Stdout, &page(id)),
        (Output::Text, None) => session.ui.blocks(Stream::Stdout, &[index(&entries)]),
        (Output::Json, _) => session.ui.json(&data(&entries)),
        _ => session.ui.yaml([&data(&entries)]),
    }
    Ok(Exit::Ok)
}

fn page(FindingId { name, meaning, fix }: &FindingId) -> [Block; 3] {
    [
        format!("{name}: {meaning}"),
        format!("To fix it: {fix}"),
        format!(
            "To accept it, so that it does not fail the run:\n  --allow {name}\n  --allow {name}=NS/NAME"
        ),
    ]
    .map(Block::Paragraph)
}

fn index(entries: &[(&str, &FindingId)]) -> Block {
    let mut table = Table::new(["ID", "COMMAND", "MEANING"]);
    for (command, id) in entries {
        table.rows.push([id.name, command, id.summary()].map(|text| Tone::Plain.cell(text)).into());
    }
    Block::Table(table)
}

fn data(entries: &[(&str, &FindingId)]) -> Value {
    let explanations = entries.iter().map(|(command, id)| {
        json!({"id": id.name, "command": command, "meaning": id.meaning, "fix": id.fix})
    });
    json!({"schemaVersion": 1, "command": "explain", "explanations": explanations.collect::<Value>()})
}
