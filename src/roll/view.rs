//! A roll's plan and its outcome as reports.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::ids;
use super::machine::{NodeOutcome, Outcome, Stage};
use super::options::{OnBlocked, Options};
use super::plan::Plan;
use super::pool::Pool;
use super::record::Phase;
use crate::drain::view::missing_flags;
use crate::k8s::{Kind, ObjectRef, Str, duration};
use crate::report::{Advice, Block, Command, Finding, PlainDetail, Report, Severity, Table, Tone};
use crate::words;

pub const COMMAND: &str = "roll";

fn node_ref(name: &Str) -> ObjectRef {
    ObjectRef::of(&Kind::NODE, "", name)
}

pub fn plan(pool: &Pool, options: &Options, plan: Plan) -> Report {
    let Plan { findings, waves, blocked, is_refused } = plan;
    let planned = waves.concat();
    let widest = waves.iter().map(Vec::len).max().unwrap_or(1);
    let pace =
        if widest == 1 { "one at a time".into() } else { format!("up to {widest} at a time") };
    let ok = format!("{} can be rolled, {pace}.", words::count(planned.len(), "node"));
    let total = words::count(pool.nodes.len(), "node");
    let failed = match (blocked.len(), is_refused) {
        (0, _) => "The roll cannot start.".into(),
        (count, true) => {
            format!("The roll cannot start: {count} of {total} cannot be drained safely.")
        }
        (count, false) => {
            format!("{count} of {total} cannot be drained safely, and would be skipped.")
        }
    };

    let in_phase = |phase| {
        let nodes = pool.nodes.iter().filter(|node| node.phase() == Some(phase));
        Vec::from_iter(nodes.map(|node| node.name.clone()))
    };
    let (done, waiting) = (in_phase(Phase::Done), in_phase(Phase::Waiting));
    let mut detail = PlainDetail::default();
    if pool.is_resumed {
        let begun = pool.nodes.iter().filter(|it| it.phase().is_some_and(Phase::is_under_way));
        let begun = Vec::from_iter(begun.map(|it| &it.name));
        let at =
            if begun.is_empty() { String::new() } else { format!(", at {}", words::list(begun)) };
        detail.body.push(Block::Paragraph(format!("An unfinished roll holds these nodes{at}.")));
    }
    let mut table = Table::new(["WAVE", "NODES"]);
    for (wave, number) in waves.iter().zip(1..) {
        table
            .rows
            .push(vec![Tone::Plain.cell(number.to_string()), Tone::Plain.cell(wave.join(", "))]);
    }
    detail.body.extend((!waves.is_empty()).then_some(Block::Table(table)));
    let lists =
        [("Done already", &done), ("Awaited after the command", &waiting), ("Blocked", &blocked)];
    for (label, nodes) in lists.into_iter().filter(|(_, nodes)| !nodes.is_empty()) {
        detail.body.push(Block::Paragraph(format!("{label}: {}.", nodes.join(", "))));
    }
    let if_blocked = if options.on_blocked == OnBlocked::Skip { "skipped" } else { "failed" };
    let states =
        [(&done, "done"), (&waiting, "planned"), (&planned, "planned"), (&blocked, if_blocked)];
    let states = states.into_iter().flat_map(|(nodes, state)| {
        nodes.iter().map(move |name| json!({"name": name, "state": state}))
    });
    detail.json.extend([("nodes".into(), states.collect()), ("waves".into(), json!(waves))]);
    let subjects = pool.nodes.iter().map(|node| node_ref(&node.name)).collect();
    let unfinished = is_refused && !findings.iter().any(|it| options.drain.policy.fails(it));
    let epilogue = Vec::from_iter(missing_flags::advice(&findings, &options.drain));
    Report { findings, subjects, unfinished, epilogue, ..Report::new(COMMAND, ok, failed) }
        .with_detail(detail)
}

/// The plan of a roll that was meant, and has written nothing.
pub fn not_started(plan: Report) -> Report {
    let (body, mut json) = (plan.detail.body().into_owned(), plan.detail.json().into_owned());
    json.remove("waves");
    let nodes = json.get_mut("nodes").and_then(Value::as_array_mut).into_iter().flatten();
    nodes
        .filter(|node| node["state"] == "planned")
        .for_each(|node| node["state"] = "pending".into());
    let body = body.into_iter().filter(|block| !matches!(block, Block::Table(_))).collect();
    Report { unfinished: true, ..plan }.with_detail(PlainDetail { body, json })
}

/// For a roll that was not resumed after all.
pub fn not_resumed() -> Report {
    let verdict = "The roll was not resumed.";
    Report { unfinished: true, ..Report::new(COMMAND, verdict, verdict) }
}

/// The findings that were `foreseen` are left out.
pub fn outcome(
    outcome: Outcome,
    foreseen: &[Finding],
    options: &Options,
    took: Duration,
) -> Report {
    let is_finished = outcome.is_finished();
    let Outcome { nodes, mut findings, is_interrupted, .. } = outcome;
    let key = |it: &Finding| (it.id.name, it.severity, it.object.clone());
    let mut seen: BTreeSet<_> = foreseen.iter().map(key).collect();
    findings.retain(|it| it.severity == Severity::Error || seen.insert(key(it)));
    let is_left_over = findings.iter().any(|it| it.id == ids::ROLL_STOPPED);
    findings.extend(nodes.iter().filter_map(skipped));

    let named = |stages: &[Stage]| {
        let nodes = nodes.iter().filter(|it| stages.contains(&it.stage));
        Vec::from_iter(nodes.map(|it| &it.name))
    };
    let (done, total) = (named(&[Stage::Done]).len(), words::count(nodes.len(), "node"));
    let ok = format!("Rolled {} in {}.", words::count(done, "node"), duration::format(took));
    let has_tried_all = named(&[Stage::Done, Stage::Skipped, Stage::Deleted]).len() == nodes.len();
    let failed = if has_tried_all {
        format!("Rolled {done} of {total} in {}.", duration::format(took))
    } else if is_interrupted {
        format!("The roll was interrupted with {done} of {total} done.")
    } else {
        format!("The roll stopped with {done} of {total} done.")
    };
    let mut lines =
        vec![format!("Pods moved: {}.", nodes.iter().map(|it| it.moved).sum::<usize>())];
    let waits = nodes.iter().filter_map(|it| Some((it.longest_wait.as_ref()?, &it.name)));
    lines.extend(waits.max().map(|((time, cause), node)| {
        format!("Longest wait: {} on {node}, for {cause}.", duration::format(*time))
    }));
    let stopped = nodes.iter().filter(|it| matches!(it.stage, Stage::Failed | Stage::Interrupted));
    lines.extend(stopped.map(|it| {
        let cordon = if it.is_cordoned { " and stays cordoned" } else { "" };
        let command = if it.needs_command { "runs the command there" } else { "awaits it" };
        format!("{} is not done{cordon}. Going on {command}.", it.name)
    }));
    let pending = named(&[Stage::Pending]);
    lines
        .extend((!pending.is_empty()).then(|| format!("Still to come: {}.", words::list(pending))));

    let mut report = Report { findings, ..Report::new(COMMAND, ok, failed) };
    report.subjects = nodes.iter().map(|it| node_ref(&it.name)).collect();
    report.unfinished = !is_finished || is_left_over;
    if report.unfinished {
        let undo = Command::safeops([COMMAND]).args(options.pool_words()).arg("--undo");
        // The line is not repeated, as its command may hold a secret.
        let text =
            "To go on, run the same line again. To abandon the roll, and uncordon its nodes:";
        report.epilogue.push(Advice::new(text).command(undo));
    }
    let states = nodes.iter().map(node_json).collect();
    let json = [("nodes".into(), states)].into_iter().collect();
    report.with_detail(PlainDetail { body: vec![Block::Paragraph(lines.join("\n"))], json })
}

fn skipped(node: &NodeOutcome) -> Option<Finding> {
    let finding = |severity, message| Finding::new(ids::NODE_SKIPPED, severity, message);
    let finding = match node.stage {
        Stage::Skipped => {
            finding(Severity::Error, "It was not rolled: it cannot be drained safely.")
                .hint("The same line rolls it once this passes:")
                .command(Command::safeops([
                    "drain",
                    &node.name,
                    "--ignore-daemonsets",
                    "--dry-run",
                ]))
        }
        Stage::Deleted => finding(Severity::Info, "It was deleted before its command."),
        _ => return None,
    };
    Some(finding.on(node_ref(&node.name)))
}

fn node_json(node: &NodeOutcome) -> Value {
    let state = match node.stage {
        Stage::Done => "done",
        Stage::Skipped | Stage::Deleted => "skipped",
        Stage::Failed => "failed",
        _ => "pending",
    };
    let mut json = json!({"name": node.name, "state": state});
    if let Some(replacement) = &node.replacement {
        json["replacement"] = json!(replacement);
    }
    json
}
