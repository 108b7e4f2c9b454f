//! The report on a drain that has run: what moved, what did not, and how to go on from there.
//!
//! The check is the simulation that runs before the drain.

use serde_json::{Value, json};

use super::COMMAND;
use crate::drain::execute::{NodeOutcome, NodeResult, Outcome};
use crate::drain::ids;
use crate::report::{Advice, Block, Command, Finding, PlainDetail, Report, Severity};
use crate::words;

/// The command that finishes an unfinished drain, and the one that takes it back.
pub struct NextCommands {
    pub resume: Command,
    pub undo: Command,
}

pub fn report(outcome: Outcome, next_commands: NextCommands) -> Report {
    let Outcome { nodes, findings, interrupted } = outcome;
    let (drained, undrained): (Vec<_>, Vec<_>) =
        nodes.iter().partition(|node| node.result == NodeResult::Drained);
    let names = |nodes: &[&NodeOutcome]| words::list(nodes.iter().map(|node| &node.name));
    let how_it_ended = if interrupted { "was interrupted" } else { "did not finish" };
    // A drain that has emptied every node can still fail, such as on a replacement that is not ready.
    let failing = if undrained.is_empty() { &drained } else { &undrained };
    let ok = format!("Drained {}.", names(&drained));
    let failed = format!("The drain of {} {how_it_ended}.", names(failing));
    let mut report = Report { findings, ..Report::new(COMMAND, ok, failed) };
    if !undrained.is_empty() {
        report.unfinished = true;
        if report.findings.is_empty() {
            let message = format!("The drain {how_it_ended}.");
            report.findings.push(Finding::new(ids::DRAIN_STOPPED, Severity::Error, message));
        }
        report.epilogue = vec![
            Advice::new("To go on:").command(next_commands.resume),
            Advice::new("To put the nodes back in service:").command(next_commands.undo),
        ];
    }
    let lines: Vec<String> = nodes.iter().map(node_line).collect();
    let mut detail = PlainDetail::default();
    detail.body.push(Block::Paragraph(lines.join("\n")));
    detail.json.insert("nodes".into(), nodes.iter().map(node_json).collect());
    report.with_detail(detail)
}

/// Adds to the report on an outcome the plan and the findings of the check that came before it. A
/// finding that the outcome repeats is kept in the outcome's words.
pub fn with_check(mut outcome: Report, mut check: Report) -> Report {
    check.findings.retain(|foreseen| {
        let is_same = |met: &Finding| met.id == foreseen.id && met.object == foreseen.object;
        !outcome.findings.iter().any(is_same)
    });
    outcome.findings.extend(check.findings);
    outcome.subjects = check.subjects;
    let body = outcome.detail.body().into_owned();
    let mut json = outcome.detail.json().into_owned();
    json.extend(check.detail.json().into_owned());
    outcome.with_detail(PlainDetail { body, json })
}

/// Such as "node-a is drained. Moved: shop/web-1."
fn node_line(node: &NodeOutcome) -> String {
    let state = match node.result {
        NodeResult::Drained => "is drained",
        NodeResult::Cordoned => "stays cordoned",
        NodeResult::Unchanged => "is as it was",
    };
    let mut line = format!("{} {state}.", node.name);
    for (label, pods) in [("Moved", &node.moved), ("Not moved", &node.remaining)] {
        if !pods.is_empty() {
            line += &format!(" {label}: {}.", words::list(pods));
        }
    }
    line
}

/// An entry of the JSON report's `nodes`.
fn node_json(node: &NodeOutcome) -> Value {
    json!({"name": node.name, "state": node.result, "moved": node.moved, "remaining": node.remaining})
}
