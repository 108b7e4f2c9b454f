//! The reports of `protect`: what would be protected, and how each workload fared.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::command::CommandResult;
use super::ids;
use super::machine::{NodeOutcome, Outcome, WorkloadOutcome};
use crate::drain::protection::{Assessment, PdbSlot, Protection};
use crate::k8s::{Kind, ObjectRef, Str};
use crate::report::{Block, Cell, Finding, Layout, PlainDetail, Report, Severity, Table, Tone};
use crate::words;

pub(crate) const COMMAND: &str = "protect";

const CANNOT_START: &str = "These nodes cannot be protected.";

/// The report for a caller who lacks a right.
pub(crate) fn forbidden(finding: Finding) -> Report {
    let mut detail = PlainDetail::default();
    detail.json.insert("workloads".into(), json!([]));
    detail.json.insert("nodes".into(), json!([]));
    let mut report = Report::new(COMMAND, CANNOT_START, CANNOT_START).with_detail(detail);
    report.findings.push(finding);
    report
}

/// The report of a check.
pub(crate) fn plan(
    nodes: &[Str],
    left_alone: &BTreeSet<Str>,
    assessments: &[Assessment],
    findings: Vec<Finding>,
) -> Report {
    let mut table = Table::new(["WORKLOAD", "READY", "PDB", "IN A DRAIN"]);
    for assessment in assessments {
        table.rows.push(vec![
            Tone::Plain.cell(assessment.object.key()),
            Tone::Plain.cell(assessment.ready.to_string()),
            Tone::Plain.cell(pdb_kind(assessment)),
            protection_cell(&assessment.protection),
        ]);
    }
    let watched = nodes.iter().map(|name| json!({"name": name, "state": "watched"}));
    let unwatched = left_alone.iter().map(|name| json!({"name": name, "state": "leftAlone"}));
    let mut detail = detail_with(table);
    detail.json.insert("workloads".into(), assessments.iter().map(workload_json).collect());
    detail.json.insert("nodes".into(), watched.chain(unwatched).collect());

    let goes_down = |assessment: &&Assessment| not_protected(assessment).is_some();
    let verdict = format!(
        "{} of {} on {} can be kept up.",
        assessments.len() - assessments.iter().filter(goes_down).count(),
        words::count(assessments.len(), "workload"),
        words::count(nodes.len(), "node"),
    );
    let report = Report {
        findings,
        subjects: nodes.iter().map(|name| ObjectRef::of(&Kind::NODE, "", name)).collect(),
        layout: Layout::ByCause,
        ..Report::new(COMMAND, verdict, "A drain of these nodes would hang or do harm.")
    };
    report.with_detail(detail)
}

/// The report of a check after which nothing was done.
pub(crate) fn not_started(mut report: Report) -> Report {
    report.unfinished = true;
    report.verdict.failed += " Nothing was changed.";
    report
}

/// The report at the end of a run. `command` is `None` if no command was started.
pub(crate) fn outcome(outcome: Outcome, command: Option<CommandResult>) -> Report {
    let Outcome { workloads, nodes, mut findings, unobserved, was_placed } = outcome;
    let mut table = Table::new(["WORKLOAD", "READY", "FEWEST", "PDB", "IN A DRAIN"]);
    let mut entries = Vec::new();
    for WorkloadOutcome { assessment, ready, fewest_ready, went_down } in &workloads {
        let tone = if *went_down { Tone::Bad } else { Tone::Plain };
        table.rows.push(vec![
            Tone::Plain.cell(assessment.object.key()),
            Tone::Plain.cell(ready.to_string()),
            tone.cell(fewest_ready.to_string()),
            Tone::Plain.cell(pdb_kind(assessment)),
            protection_cell(&assessment.protection),
        ]);
        let mut entry = workload_json(assessment);
        entry["ready"] = json!(ready);
        entry["fewestReady"] = json!(fewest_ready);
        entries.push(entry);
        findings.extend(not_protected(assessment));
    }
    let mut detail = detail_with(table);
    detail.json.insert("workloads".into(), entries.into());
    detail.json.insert("nodes".into(), nodes.iter().map(node_json).collect());
    detail.json.insert("exitStatus".into(), json!(command.as_ref().and_then(CommandResult::code)));

    let drained = nodes.iter().filter(|node| node.was_drained).count();
    let drains = words::count(drained, "node");
    let failure = command.and_then(|result| result.failure());
    let verdict = if !was_placed {
        "The protection was not put in place, so nothing was started.".into()
    } else if workloads.iter().any(|workload| workload.went_down) {
        format!("A protected workload went down, in the drains of {drains}.")
    } else if !unobserved.is_empty() {
        "A protected workload may have gone down while the run could not watch.".into()
    } else if failure.is_some() {
        "The command failed. No protected workload went down.".into()
    } else if drained == 0 {
        "The protection has ended before any watched node was drained.".into()
    } else {
        let others = match workloads.iter().filter(|one| went_down_unprotected(one)).count() {
            0 => String::new(),
            count => format!("; {} did", words::count(count, "other")),
        };
        format!("No protected workload went down, in the drains of {drains}{others}.")
    };
    findings.extend(not_observed(&unobserved));
    if let Some(message) = failure {
        let finding = Finding::new(ids::UPGRADE_FAILED, Severity::Error, message);
        findings.push(Finding { is_final: true, ..finding });
    }
    let report = Report {
        findings,
        unfinished: !was_placed || !unobserved.is_empty(),
        layout: Layout::ByCause,
        ..Report::new(COMMAND, verdict.clone(), verdict)
    };
    report.with_detail(detail)
}

fn went_down_unprotected(workload: &WorkloadOutcome) -> bool {
    workload.fewest_ready == 0
        && matches!(workload.assessment.protection, Protection::Impossible(_))
}

fn not_observed(workloads: &BTreeSet<ObjectRef>) -> Option<Finding> {
    if workloads.is_empty() {
        return None;
    }
    let message = format!(
        "For a time the run could not watch the pods, so it cannot tell whether {} stayed up.",
        words::list(workloads.iter().map(ObjectRef::key))
    );
    let finding = Finding::new(ids::WORKLOAD_UNOBSERVED, Severity::Unknown, message)
        .related(workloads.iter().cloned())
        .hint("A laptop's sleep, a lost network and expired credentials each do that.");
    Some(finding)
}

/// The warning on a workload that nothing keeps up.
pub(crate) fn not_protected(assessment: &Assessment) -> Option<Finding> {
    let Protection::Impossible(reason) = &assessment.protection else { return None };
    let message = format!("It cannot be kept up in a drain: {reason}.");
    Some(Finding::new(ids::NOT_PROTECTED, Severity::Warning, message).on(assessment.object.clone()))
}

fn detail_with(table: Table) -> PlainDetail {
    let mut detail = PlainDetail::default();
    if !table.rows.is_empty() {
        detail.body.push(Block::Table(table));
    }
    detail
}

fn pdb_kind(assessment: &Assessment) -> &'static str {
    match assessment.pdb {
        PdbSlot::Taken(_) => "own",
        PdbSlot::Free(_) if assessment.protection.min_ready() > 0 => "temporary",
        PdbSlot::Free(_) | PdbSlot::Unusable(_) => "none",
    }
}

fn protection_cell(protection: &Protection) -> Cell {
    match protection {
        Protection::Needless => Tone::Dim.cell("nothing to hold"),
        Protection::LeftToOwner => Tone::Plain.cell("left to its PDB"),
        Protection::Paced { min_ready } => Tone::Good.cell(format!("keeps {min_ready} ready")),
        Protection::Surged => Tone::Good.cell("is surged"),
        Protection::Blocked => Tone::Bad.cell("blocks it"),
        Protection::Impossible(_) => Tone::Caution.cell("not protected"),
    }
}

fn workload_json(assessment: &Assessment) -> Value {
    let (protection, reason) = match &assessment.protection {
        Protection::Needless => ("needless", None),
        Protection::LeftToOwner => ("owner", None),
        Protection::Paced { .. } => ("pace", None),
        Protection::Surged => ("surge", None),
        Protection::Blocked => ("blocked", None),
        Protection::Impossible(reason) => ("none", Some(reason)),
    };
    json!({
        "kind": assessment.object.kind,
        "namespace": assessment.object.namespace,
        "name": assessment.object.name,
        "ready": assessment.ready,
        "pdb": pdb_kind(assessment),
        "protection": protection,
        "minReady": assessment.protection.min_ready(),
        "reason": reason,
    })
}

fn node_json(node: &NodeOutcome) -> Value {
    let state = if node.was_drained {
        "drained"
    } else if node.is_left_alone {
        "leftAlone"
    } else {
        "watched"
    };
    json!({"name": node.name, "state": state})
}
