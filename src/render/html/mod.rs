//! The report of `-o html`: one file that makes no request, for a reader who does not know the
//! tool. The script only filters and copies, so the page also reads where scripts are off.

mod blocks;
mod element;
mod findings;
mod grid;
mod nodes;

use base64::Engine;
use serde::Deserialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::fix::ResolvedReport;
use crate::report::{Block, Exit, Report, Severity};
use element::{Element, element};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

pub fn report(resolved: &ResolvedReport) -> String {
    let title = element("title").text(resolved.verdict());
    let (header, main) = (header(resolved), main(resolved));
    let footer = element("footer").text(format!(
        "Made by kubectl-safeops {}, a kubectl plugin that finds an outage before it happens.",
        env!("CARGO_PKG_VERSION")
    ));
    // A browser hashes them with the line ends that it normalises to, whatever Git checked out.
    let [style, script] = [STYLE, SCRIPT].map(|text| text.replace('\r', ""));
    let [style_hash, script_hash] =
        [&style, &script].map(|text| base64::prelude::BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'">
<link rel="icon" href="data:,">
{title}
<style>{style}</style>
</head>
<body>
{header}
{main}
{footer}
<script>{script}</script>
</body>
</html>
"#
    )
}

fn header(resolved: &ResolvedReport) -> Element {
    let report = &resolved.report;
    let doubts = report.count(Severity::Warning) + report.count(Severity::Unknown);
    let (class, result) = match resolved.exit() {
        Exit::Ok if report.not_applicable.is_some() => ("info", "Does not apply"),
        Exit::Ok if doubts == 0 => ("ok", "Passed"),
        Exit::Ok => ("warning", "Passed, with doubts"),
        _ => ("error", "Failed"),
    };
    let run = element("p.run")
        .child(element("span.badge").text(result))
        .child(element("code").text(format!("kubectl safeops {}", report.command)))
        .children(report.context.iter().map(|name| element("span").text(format!("on {name}"))));
    let tiles = element("div.tiles").children(Severity::ALL.map(|it| tile(report, it)));
    element("header")
        .set("class", class)
        .child(run)
        .child(element("h1").text(resolved.verdict()))
        .children((!report.findings.is_empty()).then_some(tiles))
}

fn tile(report: &Report, severity: Severity) -> Element {
    let meaning = match severity {
        Severity::Error => "Something will fail or cause harm",
        Severity::Warning => "Wrong now, or likely to do harm",
        Severity::Unknown => "The check could not be made",
        Severity::Info => "Advice on a set-up that works",
    };
    let count = report.count(severity);
    let tile = match report.findings.iter().position(|it| it.severity == severity) {
        Some(first) => findings::link(first)
            .set("class", severity.name())
            .set("data-severity", severity.name()),
        None => element("div.dim"),
    };
    tile.child(element("b").text(count.to_string()))
        .child(element("strong").text(noun(severity)).text(if count == 1 { "" } else { "s" }))
        .child(element("small").text(meaning))
}

fn main(resolved: &ResolvedReport) -> Element {
    let report = &resolved.report;
    let detail = report.detail.json();
    let grid = grid::section(&rows(&detail, "checks"), report);
    let map = nodes::section(&rows(&detail, "nodes"), report);
    let is_pictured = grid.is_some() || map.is_some();

    // The grid and the map say most of what the text's tables do.
    let body = report.detail.body();
    let (tables, shown): (Vec<_>, Vec<_>) =
        body.iter().partition(|block| is_pictured && matches!(block, Block::Table(_)));
    let tables = (!tables.is_empty())
        .then(|| blocks::folded("As tables", tables.into_iter().flat_map(blocks::block)));
    let epilogue =
        report.epilogue.iter().flat_map(|advice| blocks::advice(advice, &resolved.connection));
    element("main")
        .children(grid)
        .children(map)
        .children(shown.into_iter().flat_map(blocks::block))
        .children(tables)
        .children(findings::section(resolved))
        .children(epilogue)
}

/// The entries under a key of the JSON report. Subcommands give one key different shapes.
fn rows<'a, T: Deserialize<'a>>(detail: &'a Map<String, Value>, key: &str) -> Vec<T> {
    detail.get(key).and_then(|list| Vec::deserialize(list).ok()).unwrap_or_default()
}

/// The items of each key, with the keys in the order of their first items.
fn grouped<K: Copy + Eq + std::hash::Hash, T>(
    items: impl IntoIterator<Item = T>,
    key_of: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let (mut groups, mut positions) = (Vec::new(), rustc_hash::FxHashMap::default());
    for item in items {
        let key = key_of(&item);
        let position = *positions.entry(key).or_insert_with(|| {
            groups.push((key, Vec::new()));
            groups.len() - 1
        });
        groups[position].1.push(item);
    }
    groups
}

fn noun(severity: Severity) -> &'static str {
    if severity == Severity::Info { "note" } else { severity.name() }
}
