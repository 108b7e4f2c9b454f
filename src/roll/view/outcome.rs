//! The report at the end of a run: what became of each node, and how to go on.
//!
//! A *record* is the annotation in which a roll keeps a node's progress on the Node.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::COMMAND;
use crate::k8s::{Str, duration};
use crate::report::{Advice, Block, Command, Finding, PlainDetail, Report, Severity};
use crate::roll::ids;
use crate::roll::machine::{NodeOutcome, NodeState, Outcome};
use crate::roll::objects::node_ref;
use crate::roll::options::Options;
use crate::words;

/// The report of a run that has lasted for `elapsed`. Warnings that the plan had `foreseen` are left
/// out, since the user has seen them.
pub(crate) fn outcome_report(
    outcome: Outcome,
    foreseen: &[Finding],
    options: &Options,
    elapsed: Duration,
) -> Report {
    let is_finished = outcome.is_finished();
    let Outcome { nodes, findings, is_interrupted, .. } = outcome;
    let elapsed = duration::format(elapsed);
    let done = words::count(names_in_state(&nodes, NodeState::Done).len(), "node");
    let if_ok = format!("Rolled {done} in {elapsed}.");
    let mut report =
        Report::new(COMMAND, if_ok, headline_if_failed(&nodes, is_interrupted, &elapsed));

    report.subjects = nodes.iter().map(|node| node_ref(&node.name)).collect();
    // A roll whose nodes are all done has this finding if its records could not be removed.
    let has_stopped = findings.iter().any(|finding| finding.id == ids::ROLL_STOPPED);
    report.unfinished = !is_finished || has_stopped;
    report.findings = without_repeated_warnings(findings, foreseen);
    report.findings.extend(nodes.iter().filter_map(finding_if_skipped));
    if report.unfinished {
        let undo = Command::safeops([COMMAND]).args(options.pool_words()).arg("--undo");
        // The advice does not repeat the user's line, since its command may hold a secret.
        let text =
            "To go on, run the same line again. To abandon the roll, and uncordon its nodes:";
        report.epilogue.push(Advice::new(text).command(undo));
    }

    let mut detail = PlainDetail::default();
    detail.body.push(Block::Paragraph(summary_lines(&nodes).join("\n")));
    detail.json.insert("nodes".into(), nodes.iter().map(node_json).collect());
    report.with_detail(detail)
}

fn names_in_state(nodes: &[NodeOutcome], state: NodeState) -> Vec<&Str> {
    nodes.iter().filter(|node| node.state == state).map(|node| &node.name).collect()
}

fn headline_if_failed(nodes: &[NodeOutcome], is_interrupted: bool, elapsed: &str) -> String {
    let done = names_in_state(nodes, NodeState::Done).len();
    let total = words::count(nodes.len(), "node");
    let has_tried_all = nodes.iter().all(|node| {
        matches!(node.state, NodeState::Done | NodeState::Skipped | NodeState::Deleted)
    });
    if has_tried_all {
        format!("Rolled {done} of {total} in {elapsed}.")
    } else if is_interrupted {
        format!("The roll was interrupted with {done} of {total} done.")
    } else {
        format!("The roll stopped with {done} of {total} done.")
    }
}

/// Keeps every error. Any other finding stays only the first time that its id, severity and object
/// come up, in `foreseen` or in `findings`.
fn without_repeated_warnings(mut findings: Vec<Finding>, foreseen: &[Finding]) -> Vec<Finding> {
    let identity = |finding: &Finding| (finding.id.name, finding.severity, finding.object.clone());
    let mut seen: BTreeSet<_> = foreseen.iter().map(identity).collect();
    findings
        .retain(|finding| finding.severity == Severity::Error || seen.insert(identity(finding)));
    findings
}

/// The lines on the pods moved, the longest wait, and each node that is not done.
fn summary_lines(nodes: &[NodeOutcome]) -> Vec<String> {
    let moved_pods: usize = nodes.iter().map(|node| node.moved_pods).sum();
    let mut lines = vec![format!("Pods moved: {moved_pods}.")];
    let waits = nodes.iter().filter_map(|node| Some((node.longest_wait.as_ref()?, &node.name)));
    if let Some((wait, node)) = waits.max() {
        let time = duration::format(wait.duration);
        lines.push(format!("Longest wait: {time} on {node}, for {}.", wait.awaited));
    }
    for node in nodes {
        if matches!(node.state, NodeState::Failed | NodeState::Interrupted) {
            let cordon = if node.is_cordoned { " and stays cordoned" } else { "" };
            let next_step = if node.needs_command { "runs the command there" } else { "awaits it" };
            lines.push(format!("{} is not done{cordon}. Going on {next_step}.", node.name));
        }
    }
    let pending = names_in_state(nodes, NodeState::Pending);
    if !pending.is_empty() {
        lines.push(format!("Still to come: {}.", words::list(pending)));
    }
    lines
}

fn finding_if_skipped(node: &NodeOutcome) -> Option<Finding> {
    let finding = match node.state {
        NodeState::Skipped => {
            let message = "It was not rolled: it cannot be drained safely.";
            let dry_run =
                Command::safeops(["drain", &node.name, "--ignore-daemonsets", "--dry-run"]);
            Finding::new(ids::NODE_SKIPPED, Severity::Error, message)
                .hint("The same line rolls it once this passes:")
                .command(dry_run)
        }
        NodeState::Deleted => {
            Finding::new(ids::NODE_SKIPPED, Severity::Info, "It was deleted before its command.")
        }
        _ => return None,
    };
    Some(finding.on(node_ref(&node.name)))
}

fn node_json(node: &NodeOutcome) -> Value {
    let state = match node.state {
        NodeState::Done => "done",
        NodeState::Skipped | NodeState::Deleted => "skipped",
        NodeState::Failed => "failed",
        NodeState::Pending | NodeState::Interrupted => "pending",
    };
    let mut json = json!({"name": node.name, "state": state});
    if let Some(replacement) = &node.replacement {
        json["replacement"] = json!(replacement);
    }
    json
}
