//! The findings by namespace, each with what will happen and the fix to copy. Unknowns follow
//! the errors and warnings, and notes come last.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::{NumberedFinding, blocks, noun, numbered};
use crate::fix::ResolvedReport;
use crate::manifest::print;
use crate::render::groups::grouped;
use crate::render::paragraph::is_on_path;
use crate::render::text;
use crate::report::{Finding, Fix, Severity};
use crate::words;

/// A report with no more findings than this shows them open.
const MOST_OPEN: usize = 8;

pub(super) fn section(resolved: &ResolvedReport) -> Markup {
    let findings = &resolved.report.findings;
    let of_severities = |severities: &[Severity]| -> Vec<_> {
        let entries = numbered(&resolved.report);
        entries.filter(|entry| severities.contains(&entry.finding.severity)).collect()
    };
    html! {
        @if !findings.is_empty() {
            section #findings {
                h2 { "Findings" }
                @if findings.len() > 1 { (filters(findings)) }
                (by_namespace(resolved, of_severities(&[Severity::Error, Severity::Warning])))
                @for (title, severity) in [("Not checked", Severity::Unknown), ("Notes", Severity::Info)] {
                    @let entries = of_severities(&[severity]);
                    @if !entries.is_empty() {
                        section.namespace { h2 { (title) } (by_namespace(resolved, entries)) }
                    }
                }
            }
        }
    }
}

/// A section for each namespace. The one with the worst finding is first.
fn by_namespace(resolved: &ResolvedReport, entries: Vec<NumberedFinding<'_>>) -> Markup {
    let mut groups = grouped(entries, |entry| namespace(entry.finding));
    groups.sort_by_key(|(namespace, entries)| (entries[0].finding.severity, *namespace));
    html! {
        @for (namespace, entries) in groups {
            section.namespace {
                @if let Some(name) = namespace {
                    h3 { span.dim { "Namespace " } (name) }
                } @else {
                    h3 { "Outside any namespace" }
                }
                @for entry in entries { (card(resolved, entry)) }
            }
        }
    }
}

fn namespace(finding: &Finding) -> Option<&str> {
    finding.object.as_ref()?.namespace.as_deref()
}

/// The search box and the menus. The script matches a menu's name to a card's `data-` attribute.
fn filters(findings: &[Finding]) -> Markup {
    html! {
        form.scripted {
            input type="search" aria-label="search" placeholder="Search for a name";
            (menu("severity", findings, |finding| Some(finding.severity.name())))
            (menu("context", findings, |finding| finding.context.as_deref()))
            (menu("check", findings, |finding| finding.check))
            (menu("namespace", findings, namespace))
            p { output {} button type="button" { "Show all" } }
        }
    }
}

/// Empty where all findings have the same value, so that there is nothing to choose.
fn menu(name: &str, findings: &[Finding], value_of: fn(&Finding) -> Option<&str>) -> Markup {
    let values: BTreeSet<_> = findings.iter().map(value_of).collect();
    html! {
        @if values.len() > 1 {
            select name=(name) aria-label=(name) {
                option value="" { "Any " (name) }
                @for value in values.iter().flatten() { option value=(value) { (value) } }
            }
        }
    }
}

fn card(resolved: &ResolvedReport, entry: NumberedFinding<'_>) -> Markup {
    let finding = entry.finding;
    let is_open = resolved.report.findings.len() <= MOST_OPEN && finding.severity != Severity::Info;
    html! {
        details class={ "finding " (finding.severity.name()) } id=(entry.id())
            data-severity=(finding.severity.name())
            data-context=(finding.context.as_deref().unwrap_or_default())
            data-check=(finding.check.unwrap_or_default())
            data-namespace=(namespace(finding).unwrap_or_default())
            open[is_open]
        {
            (closed_row(finding))
            div {
                (blocks::prose(&finding.message))
                @if let Some(location) = &finding.location { p { "In " code { (location) } } }
                @if finding.found_in().next().is_some() {
                    p { "Found in " (words::list(finding.found_in())) }
                }
                h4 { "What to do" }
                (what_to_do(resolved, finding))
                (related(finding))
                (blocks::folded(
                    &format!("About {}", finding.id.name),
                    blocks::prose(finding.id.meaning),
                ))
            }
        }
    }
}

/// What a closed card shows: the severity, the object, where it is, and the finding's own cause.
fn closed_row(finding: &Finding) -> Markup {
    html! {
        summary {
            span.badge { (noun(finding.severity)) }
            @if let Some(object) = &finding.object {
                strong { span.dim { (object.kind) " " } (object.name) }
            } @else {
                strong { (finding.id.name) }
            }
            @if let Some(context) = &finding.context {
                code { (context) }
            } @else if let Some(location) = finding.location.as_ref().filter(|_| !is_on_path(finding)) {
                code { (location.file) }
            }
            small { (finding.message) }
        }
    }
}

/// The hint and the fixes, or the id's general advice where the finding has neither.
fn what_to_do(resolved: &ResolvedReport, finding: &Finding) -> Markup {
    let steps = html! {
        (blocks::advice(&finding.advice(), &resolved.connection))
        @for (fix, object_fix) in text::fixes_in_order(finding, &resolved.remediation) {
            @let yaml = print::yaml(&object_fix.excerpt(fix));
            @let action = match fix {
                Fix::Create(_) => "Create",
                Fix::Change(_) => "Change these fields of",
            };
            (blocks::code(&format!("{action} {}", object_fix.target), &yaml))
            @if yaml.lines().any(|line| line.ends_with(": null")) {
                p.dim { "Remove each field that is null here." }
            }
            @if let Some(caveat) = object_fix.caveat() { (blocks::prose(&caveat)) }
        }
    };
    if steps.0.is_empty() {
        html! { p { (finding.id.fix) } }
    } else {
        steps
    }
}

fn related(finding: &Finding) -> Markup {
    let objects: BTreeSet<_> = finding.related.iter().collect();
    if objects.is_empty() {
        return html! {};
    }
    let lines: Vec<_> = objects.iter().map(ToString::to_string).collect();
    let summary = format!("Concerns {}", words::count(objects.len(), "other object"));
    blocks::folded(&summary, html! { pre { (lines.join("\n")) } })
}
