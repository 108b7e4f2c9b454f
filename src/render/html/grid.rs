//! The grid of contexts by checks. A cell links to its findings.

use maud::{Markup, html};

use super::{NumberedFinding, blocks, noun, numbered};
use crate::render::groups::grouped;
use crate::report::{CheckRun, Report, Severity};
use crate::words;

/// One context, or the only input.
struct Row<'a> {
    context: Option<&'a str>,
    /// The worst is first, as in the report.
    findings: Vec<NumberedFinding<'a>>,
}

/// What a check asks, for a reader who has not met its name.
fn question(check: &str) -> &'static str {
    match check {
        "input" => "Could every file be read and rendered?",
        "drain" => "Can the pods be moved for node maintenance?",
        "rbac" => "Do the components have the permissions they need?",
        "capi" => "Does each autoscaler keep to its own machines?",
        "scc" => "Will OpenShift admit the pods?",
        _ => "",
    }
}

pub(super) fn section(report: &Report) -> Markup {
    if report.checks.is_empty() {
        return html! {};
    }
    let columns = columns(report);
    html! {
        section {
            h2 { "Checks" }
            div.panel.scrolls {
                table.grid {
                    thead {
                        tr { th {} @for check in &columns { th { (check) small { (question(check)) } } } }
                    }
                    tbody { @for row in rows(report) { (row_markup(report, &columns, &row)) } }
                }
            }
            (left_out(&report.checks))
        }
    }
}

/// The names of the checks that ran in any context, or that have a finding.
fn columns(report: &Report) -> Vec<&'static str> {
    let ran = report.checks.iter().filter(|check| check.ran).map(|check| check.name);
    let with_findings = report.findings.iter().filter_map(|finding| finding.check);
    let mut columns = Vec::new();
    for name in ran.chain(with_findings) {
        if !columns.contains(&name) {
            columns.push(name);
        }
    }
    columns
}

/// A row for each context. The one with the worst finding is first.
fn rows(report: &Report) -> Vec<Row<'_>> {
    let mut rows = Vec::new();
    for (context, _) in grouped(&report.checks, |check| check.context.as_deref()) {
        // Findings name no context where the report has only one.
        let findings = numbered(report).filter(|entry| {
            entry.finding.context.is_none() || entry.finding.context.as_deref() == context
        });
        rows.push(Row { context, findings: findings.collect() });
    }
    rows.sort_by_key(|row| {
        row.findings.first().map_or(Severity::Info, |worst| worst.finding.severity)
    });
    rows
}

fn row_markup(report: &Report, columns: &[&str], row: &Row<'_>) -> Markup {
    let name = row.context.or(report.context.as_deref()).unwrap_or("Your input");
    html! {
        tr {
            // A finding belongs to no check where, for one, the context could not be reached.
            th scope="row" { (name) @if let Some(link) = link_to_findings(row, None) { (link) } }
            @for check in columns { td { (cell(report, row, check)) } }
        }
    }
}

fn cell(report: &Report, row: &Row<'_>, check: &str) -> Markup {
    if let Some(link) = link_to_findings(row, Some(check)) {
        return link;
    }
    let run =
        report.checks.iter().find(|run| run.name == check && run.context.as_deref() == row.context);
    if run.is_some_and(|run| run.ran) {
        return html! { span.cell.ok { "Passed" } };
    }
    let reason = run.and_then(|run| run.reason.as_deref());
    html! { span.cell.dim title=[reason] { "Not run" } }
}

/// Counts one check's findings by severity, and links to the worst. `None` where it has none.
fn link_to_findings(row: &Row<'_>, check: Option<&str>) -> Option<Markup> {
    let entries: Vec<_> =
        row.findings.iter().filter(|entry| entry.finding.check == check).collect();
    let worst = entries.first()?;
    let mut counts = entries
        .chunk_by(|one, next| one.finding.severity == next.finding.severity)
        .map(|same| words::count(same.len(), noun(same[0].finding.severity)));
    let count_of_worst = counts.next()?;
    Some(html! {
        a href=(worst.href()) class={ "cell " (worst.finding.severity.name()) }
            data-context=(worst.finding.context.as_deref().unwrap_or_default())
            data-check=(check.unwrap_or_default())
        {
            (count_of_worst)
            @for count in counts { small { (count) } }
        }
    })
}

/// The checks that did not run or that left something out, each reason once.
fn left_out(checks: &[CheckRun]) -> Markup {
    let limited = checks.iter().filter(|check| !check.ran || check.reason.is_some());
    let by_reason = grouped(limited, |check| (check.name, check.reason.as_deref()));
    if by_reason.is_empty() {
        return html! {};
    }
    let list = html! {
        ul {
            @for ((name, reason), checks) in by_reason {
                li {
                    strong { (name) }
                    @if let Some(reason) = reason { ": " (reason) " " }
                    span.dim { (words::list(checks.iter().filter_map(|check| check.context.as_ref()))) }
                }
            }
        }
    };
    blocks::folded("What was not checked, or assumed", list)
}
