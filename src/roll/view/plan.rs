//! The reports of a roll that has written nothing: its plan, or why it did not start.

use serde_json::{Value, json};

use super::COMMAND;
use crate::drain;
use crate::k8s::Str;
use crate::report::{Block, Finding, PlainDetail, Report, Table, Tone};
use crate::roll::objects::node_ref;
use crate::roll::options::{OnBlocked, Options};
use crate::roll::plan::Plan;
use crate::roll::pool::Pool;
use crate::roll::record::Phase;
use crate::words;

/// The report that a dry run prints, and that a real roll shows before it asks.
pub(crate) fn plan_report(pool: &Pool, options: &Options, plan: Plan) -> Report {
    let mut report = Report::new(COMMAND, headline_if_ok(&plan), headline_if_failed(&plan, pool));
    let mut detail = PlainDetail { body: text_blocks(pool, &plan), ..PlainDetail::default() };
    detail.json.insert("nodes".into(), node_states(pool, &plan, options.on_blocked));
    detail.json.insert("waves".into(), json!(plan.waves));

    report.subjects = pool.nodes.iter().map(|node| node_ref(&node.name)).collect();
    // A refused roll must exit with a failure even if none of its findings fails by itself.
    report.unfinished =
        plan.is_refused && !plan.findings.iter().any(|finding| options.drain.policy.fails(finding));
    report.epilogue.extend(drain::advise_missing_flags(&plan.findings, &options.drain));
    report.findings = plan.findings;
    report.with_detail(detail)
}

fn headline_if_ok(plan: &Plan) -> String {
    let nodes = words::count(plan.waves.iter().map(Vec::len).sum(), "node");
    match plan.waves.iter().map(Vec::len).max() {
        None | Some(1) => format!("{nodes} can be rolled, one at a time."),
        Some(widest) => format!("{nodes} can be rolled, up to {widest} at a time."),
    }
}

fn headline_if_failed(plan: &Plan, pool: &Pool) -> String {
    let blocked = plan.blocked.len();
    let total = words::count(pool.nodes.len(), "node");
    if blocked == 0 {
        "The roll cannot start.".into()
    } else if plan.is_refused {
        format!("The roll cannot start: {blocked} of {total} cannot be drained safely.")
    } else {
        format!("{blocked} of {total} cannot be drained safely, and would be skipped.")
    }
}

/// The table of waves, with a paragraph for each kind of node that is in no wave.
fn text_blocks(pool: &Pool, plan: &Plan) -> Vec<Block> {
    let mut blocks = Vec::new();
    if pool.is_resumed {
        blocks.push(Block::Paragraph(describe_unfinished_roll(pool)));
    }
    if !plan.waves.is_empty() {
        let mut table = Table::new(["WAVE", "NODES"]);
        for (index, wave) in plan.waves.iter().enumerate() {
            let number = (index + 1).to_string();
            table.rows.push(vec![Tone::Plain.cell(number), Tone::Plain.cell(wave.join(", "))]);
        }
        blocks.push(Block::Table(table));
    }
    for (label, names) in [
        ("Done already", names_in_phase(pool, Phase::Done)),
        ("Awaited after the command", names_in_phase(pool, Phase::Waiting)),
        ("Blocked", plan.blocked.clone()),
    ] {
        if !names.is_empty() {
            blocks.push(Block::Paragraph(format!("{label}: {}.", names.join(", "))));
        }
    }
    blocks
}

fn describe_unfinished_roll(pool: &Pool) -> String {
    let under_way: Vec<&Str> =
        pool.nodes.iter().filter(|node| node.is_under_way()).map(|node| &node.name).collect();
    if under_way.is_empty() {
        "An unfinished roll holds these nodes.".into()
    } else {
        format!("An unfinished roll holds these nodes, at {}.", words::list(under_way))
    }
}

/// The JSON list with the `name` and `state` of each node.
fn node_states(pool: &Pool, plan: &Plan, on_blocked: OnBlocked) -> Value {
    let state_if_blocked = match on_blocked {
        OnBlocked::Skip => "skipped",
        OnBlocked::Stop => "failed",
    };
    let mut states = Vec::new();
    for (state, names) in [
        ("done", names_in_phase(pool, Phase::Done)),
        ("planned", names_in_phase(pool, Phase::Waiting)),
        ("planned", plan.waves.concat()),
        (state_if_blocked, plan.blocked.clone()),
    ] {
        states.extend(names.iter().map(|name| json!({"name": name, "state": state})));
    }
    Value::Array(states)
}

fn names_in_phase(pool: &Pool, phase: Phase) -> Vec<Str> {
    let in_phase = pool.nodes.iter().filter(|node| node.phase() == Some(phase));
    in_phase.map(|node| node.name.clone()).collect()
}

/// Turns the report of a plan into that of a real roll which was refused or declined. The waves go,
/// and each planned node becomes pending.
pub(crate) fn not_started_report(plan_report: Report) -> Report {
    let mut body = plan_report.detail.body().into_owned();
    body.retain(|block| !matches!(block, Block::Table(_)));
    let mut json = plan_report.detail.json().into_owned();
    json.remove("waves");
    if let Some(Value::Array(nodes)) = json.get_mut("nodes") {
        for node in nodes.iter_mut().filter(|node| node["state"] == "planned") {
            node["state"] = "pending".into();
        }
    }
    Report { unfinished: true, ..plan_report }.with_detail(PlainDetail { body, json })
}

/// The report for a half-done roll that the user has declined to resume, or that the findings hold up.
pub(crate) fn not_resumed_report(findings: Vec<Finding>) -> Report {
    let headline = "The roll was not resumed.";
    Report { findings, unfinished: true, ..Report::new(COMMAND, headline, headline) }
}
