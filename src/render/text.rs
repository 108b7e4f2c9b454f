//! A report as people read it: the verdict, the body, then each finding with its cause and its fix.

use rustc_hash::FxHashSet;

use super::page::Page;
use super::paragraph::{self, Paragraph};
use crate::fix::{ObjectFix, Remediation, ResolvedReport};
use crate::manifest::print;
use crate::report::{Connection, Exit, FieldRole, Finding, Fix, Layout, Report, Severity, Tone};
use crate::words;

/// Whether the text holds the fixes, or they are printed on another stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fixes {
    Shown,
    Elsewhere,
}

pub(crate) fn report(mut page: Page, resolved: &ResolvedReport, fixes: Fixes) -> String {
    let ResolvedReport { report, remediation, connection, .. } = resolved;
    let tone = match resolved.exit() {
        Exit::Ok if report.needs_attention() => Tone::Caution,
        Exit::Ok => Tone::Good,
        _ => Tone::Bad,
    };
    page.heading(tone, resolved.verdict());
    page.prose("", &tally(report));
    for block in report.detail.body().iter() {
        page.block(block);
    }

    let mut shown = FxHashSet::default();
    for paragraph in paragraph::all(report) {
        page.gap();
        heading(&mut page, &paragraph);
        cause(&mut page, &paragraph, connection);
        if fixes == Fixes::Shown {
            fix(&mut page, &paragraph, remediation, &mut shown);
        }
        caveats(&mut page, &paragraph, remediation);
    }
    let is_one_cluster = remediation.conflict().is_none()
        && report.findings.iter().all(|finding| finding.context.is_none());
    if fixes == Fixes::Shown && remediation.has_objects() && is_one_cluster {
        page.gap();
        let advice = "Each fix shows just its change. -o yaml prints them for kubectl apply -f -.";
        page.cells("", "", &[Tone::Dim.cell(advice)]);
    }
    if !report.epilogue.is_empty() {
        page.gap();
        for advice in &report.epilogue {
            page.prose("", &advice.lines(connection));
        }
    }
    page.finish()
}

/// One finding without its heading, as plain text for another format to carry.
pub(super) fn explanation(resolved: &ResolvedReport, finding: &Finding) -> String {
    let mut page = Page::new(None, false);
    let paragraph = Paragraph::alone(&resolved.report, finding);
    cause(&mut page, &paragraph, &resolved.connection);
    fix(&mut page, &paragraph, &resolved.remediation, &mut FxHashSet::default());
    caveats(&mut page, &paragraph, &resolved.remediation);
    let text = page.finish();
    let lines: Vec<_> = text.lines().map(|line| line.strip_prefix("  ").unwrap_or(line)).collect();
    lines.join("\n")
}

/// A unified diff, after an empty line.
pub(crate) fn diff(mut page: Page, diff: &str) -> String {
    for line in [""].into_iter().chain(diff.lines()) {
        let tone = match line.chars().next() {
            Some('+') => Tone::Good,
            Some('-') => Tone::Bad,
            Some('@') => Tone::Dim,
            _ => Tone::Plain,
        };
        page.verbatim("", tone, line);
    }
    page.finish()
}

/// How many findings there are of each severity. It follows the verdict, so that a run with
/// unknowns does not read as a plain pass.
pub(super) fn tally(report: &Report) -> String {
    let mut parts = Vec::new();
    for severity in Severity::ALL {
        let count = report.count(severity);
        if count == 0 {
            continue;
        }
        parts.push(match severity {
            Severity::Error | Severity::Warning => words::count(count, severity.name()),
            Severity::Unknown => format!("{} that could not be made", words::count(count, "check")),
            Severity::Info => words::count(count, "note"),
        });
    }
    if parts.is_empty() { String::new() } else { format!("{}.", words::list(parts)) }
}

fn heading(page: &mut Page, paragraph: &Paragraph<'_>) {
    let finding = paragraph.first;
    let tone = match finding.severity {
        Severity::Error => Tone::Bad,
        Severity::Warning | Severity::Unknown => Tone::Caution,
        Severity::Info => Tone::Plain,
    };
    let heading = [
        tone.cell(format!("{}:", finding.severity.name())),
        Tone::Plain.cell(paragraph.title()),
        Tone::Dim.cell(format!("[{}]", finding.id.name)),
    ];
    page.cells("", "    ", &heading);
}

fn cause(page: &mut Page, paragraph: &Paragraph<'_>, connection: &Connection) {
    let finding = paragraph.first;
    page.prose("  ", &finding.message);
    for line in paragraph.object_lines() {
        page.verbatim("  - ", Tone::Plain, &line);
    }
    for list in paragraph.lists() {
        page.labelled("  ", (&list.label, Tone::Plain), &list.names);
    }
    let at_fault = finding.fields.iter().filter(|field| field.role == FieldRole::AtFault);
    let mut locations: Vec<_> = at_fault.filter_map(|field| field.location.as_ref()).collect();
    if paragraph.layout == Layout::ByCause {
        locations.extend(&finding.location);
    }
    locations.sort_by_key(|location| (&location.file, location.line));
    locations.dedup();
    if !locations.is_empty() && paragraph.others.is_empty() {
        page.labelled("  ", ("at:", Tone::Plain), &words::list(locations));
    }
    if let Some(hint) = &paragraph.hint(connection) {
        page.labelled("  ", ("hint:", Tone::Plain), hint);
    }
}

/// Adds what the user must know before applying the fixes, such as that Helm owns the object.
fn caveats(page: &mut Page, paragraph: &Paragraph<'_>, remediation: &Remediation) {
    let mut shown = FxHashSet::default();
    for finding in paragraph.findings() {
        for caveat in remediation.of(finding).into_iter().filter_map(ObjectFix::caveat) {
            if paragraph.others.is_empty() || shown.insert(caveat.clone()) {
                page.labelled("  ", ("note:", Tone::Plain), &caveat);
            }
        }
    }
}

/// A finding's fixes, each with the object that it corrects, in the order of applying them.
pub(super) fn fixes_in_order<'a>(
    finding: &'a Finding,
    remediation: &'a Remediation,
) -> Vec<(&'a Fix, &'a ObjectFix)> {
    let mut fixes = Vec::new();
    for fix in &finding.fixes {
        if let Some(object_fix) = remediation.of_fix(finding, fix) {
            fixes.push((fix, object_fix));
        }
    }
    fixes.sort_by_key(|(_, object_fix)| object_fix.sequence());
    fixes
}

/// Adds the YAML of a paragraph's fixes. `shown` holds what the report has printed so far, which is
/// named and not printed again.
fn fix(
    page: &mut Page,
    paragraph: &Paragraph<'_>,
    remediation: &Remediation,
    shown: &mut FxHashSet<String>,
) {
    let mut documents = Vec::new();
    let mut repeated = Vec::new();
    let mut in_paragraph = FxHashSet::default();
    for finding in paragraph.findings() {
        for (fix, object_fix) in fixes_in_order(finding, remediation) {
            let document = print::yaml(&object_fix.excerpt(fix));
            if shown.insert(document.clone()) {
                in_paragraph.insert(document.clone());
                documents.push(document);
            } else if paragraph.others.is_empty() || !in_paragraph.contains(&document) {
                repeated.push(&object_fix.target);
            }
        }
    }
    let as_above = match (repeated.is_empty(), documents.is_empty()) {
        (true, true) => return,
        (true, false) => String::new(),
        (false, true) => format!("{}, as above", words::list(repeated)),
        (false, false) => format!("{}, as above, and", words::list(repeated)),
    };
    page.labelled("  ", ("fix:", Tone::Good), &as_above);
    for line in documents.join("---\n").lines() {
        page.verbatim("    ", Tone::Plain, line);
    }
}
