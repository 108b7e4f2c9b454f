//! The report of `-o html`: one file that makes no request, for a reader who does not know the
//! tool. The script only filters and copies, so the page also reads where scripts are off.

mod blocks;
mod findings;
mod grid;
mod nodes;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::escape_controls;
use crate::fix::ResolvedReport;
use crate::report::{Block, Exit, Finding, Report, Severity};
use crate::words;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// What a page was made from, and when, for a reader who gets it later.
pub(crate) struct Provenance {
    /// The names of the files and folders of `-f`.
    pub inputs: Vec<String>,
    pub made_at: Timestamp,
}

/// A finding and its index in the report, which is its address on the page.
#[derive(Clone, Copy)]
struct NumberedFinding<'a> {
    index: usize,
    finding: &'a Finding,
}

impl NumberedFinding<'_> {
    fn id(self) -> String {
        format!("finding-{}", self.index)
    }

    fn href(self) -> String {
        format!("#{}", self.id())
    }
}

fn numbered(report: &Report) -> impl Iterator<Item = NumberedFinding<'_>> {
    report.findings.iter().enumerate().map(|(index, finding)| NumberedFinding { index, finding })
}

pub(crate) fn report(resolved: &ResolvedReport, provenance: &Provenance) -> String {
    // A browser turns CRLF into LF before it hashes a style or a script, and Git may check out CRLF.
    let style = STYLE.replace('\r', "");
    let script = SCRIPT.replace('\r', "");
    let policy = format!(
        "default-src 'none'; img-src data:; style-src 'sha256-{}'; script-src 'sha256-{}'",
        BASE64_STANDARD.encode(Sha256::digest(&style)),
        BASE64_STANDARD.encode(Sha256::digest(&script)),
    );
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(policy);
                link rel="icon" href="data:,";
                title { (resolved.verdict()) }
                style { (PreEscaped(style)) }
            }
            body {
                (header(resolved, provenance))
                (main(resolved))
                footer {
                    "Made by kubectl-safeops " (env!("CARGO_PKG_VERSION"))
                    ", a kubectl plugin that finds an outage before it happens."
                }
                script { (PreEscaped(script)) }
            }
        }
        "\n"
    };
    escape_controls(&page.into_string(), &['\n']).into_owned()
}

fn header(resolved: &ResolvedReport, provenance: &Provenance) -> Markup {
    let report = &resolved.report;
    let (class, result) = match resolved.exit() {
        Exit::Ok if report.not_applicable.is_some() => ("info", "Does not apply"),
        Exit::Ok if report.needs_attention() => ("warning", "Passed, with doubts"),
        Exit::Ok => ("ok", "Passed"),
        _ => ("error", "Failed"),
    };
    html! {
        header class=(class) {
            p.run {
                span.badge { (result) }
                code { "kubectl safeops " (report.command) }
                @if !provenance.inputs.is_empty() { span { "of " (words::list(&provenance.inputs)) } }
                @if let Some(context) = &report.context { span { "on " (context) } }
                time { (provenance.made_at.strftime("%Y-%m-%d %H:%M UTC")) }
            }
            h1 { (resolved.verdict()) }
            @if !report.findings.is_empty() {
                div.tiles { @for severity in Severity::ALL { (tile(report, severity)) } }
            }
        }
    }
}

/// The number of findings of one severity, as a link to the first of them.
fn tile(report: &Report, severity: Severity) -> Markup {
    let meaning = match severity {
        Severity::Error => "Something will fail or cause harm",
        Severity::Warning => "Wrong now, or likely to do harm",
        Severity::Unknown => "The check could not be made",
        Severity::Info => "Advice on a set-up that works",
    };
    let count = report.count(severity);
    let content = html! {
        b { (count) }
        strong { (noun(severity)) @if count != 1 { "s" } }
        small { (meaning) }
    };
    match numbered(report).find(|entry| entry.finding.severity == severity) {
        Some(first) => html! {
            a href=(first.href()) class=(severity.name()) data-severity=(severity.name()) { (content) }
        },
        None => html! { div.dim { (content) } },
    }
}

fn main(resolved: &ResolvedReport) -> Markup {
    let report = &resolved.report;
    // The grid and the map of nodes say most of what the text's tables do, so those start closed.
    let has_picture = !report.checks.is_empty() || !report.nodes.is_empty();
    let body = report.detail.body();
    let (tables, shown): (Vec<_>, Vec<_>) =
        body.iter().partition(|block| has_picture && matches!(block, Block::Table(_)));
    html! {
        main {
            (grid::section(report))
            (nodes::section(report))
            @if let Some(judged) = report.detail.judged() { p { "Judged: " (judged) "." } }
            @for block in shown { (blocks::block(block)) }
            @if !tables.is_empty() {
                (blocks::folded("As tables", html! { @for table in tables { (blocks::block(table)) } }))
            }
            (findings::section(resolved))
            @for advice in &report.epilogue { (blocks::advice(advice, &resolved.connection)) }
        }
    }
}

/// What the page calls a finding of this severity.
fn noun(severity: Severity) -> &'static str {
    if severity == Severity::Info { "note" } else { severity.name() }
}
