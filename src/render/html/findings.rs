//! The findings by namespace, each with what will happen and the fix to copy.

use std::collections::BTreeSet;

use super::element::{Element, element};
use super::{blocks, grouped, noun};
use crate::fix::ResolvedReport;
use crate::manifest::print;
use crate::render::text;
use crate::report::{Finding, Fix, Severity};
use crate::words;

/// A report with no more findings than this shows them open.
const MOST_OPEN: usize = 8;

/// Leads to the finding at this position in the report.
pub(super) fn link(position: usize) -> Element {
    element("a").set("href", format!("#finding-{position}"))
}

pub(super) fn section(resolved: &ResolvedReport) -> Option<Element> {
    let findings = &resolved.report.findings;
    if findings.is_empty() {
        return None;
    }
    let mut groups = grouped(findings.iter().enumerate(), |&(_, it)| namespace(it));
    groups.sort_by_key(|(namespace, found)| (found[0].1.severity, *namespace));
    let groups = groups.into_iter().map(|(namespace, found)| {
        let title = match namespace {
            Some(name) => element("h3").child(element("span.dim").text("Namespace ")).text(name),
            None => element("h3").text("Outside any namespace"),
        };
        let cards = found.into_iter().map(|(position, it)| card(resolved, position, it));
        element("section.namespace").child(title).children(cards)
    });
    let section = element("section")
        .set("id", "findings")
        .child(element("h2").text("Findings"))
        .children((findings.len() > 1).then(|| filters(findings)))
        .children(groups);
    Some(section)
}

fn namespace(finding: &Finding) -> Option<&str> {
    finding.object.as_ref()?.namespace.as_deref()
}

/// What the findings are filtered by: a field's name, its attribute, and a finding's value.
type Facet = (&'static str, &'static str, fn(&Finding) -> Option<&str>);

const FACETS: [Facet; 4] = [
    ("severity", "data-severity", |it| Some(it.severity.name())),
    ("context", "data-context", |it| it.context.as_deref()),
    ("check", "data-check", |it| it.check),
    ("namespace", "data-namespace", namespace),
];

fn filters(findings: &[Finding]) -> Element {
    let menus = FACETS.into_iter().filter_map(|(name, _, value_of)| {
        let values = BTreeSet::from_iter(findings.iter().map(value_of));
        let option = |value: &&str| element("option").set("value", value).text(value);
        let menu = element("select")
            .set("name", name)
            .set("aria-label", name)
            .child(element("option").set("value", "").text(format!("Any {name}")))
            .children(values.iter().flatten().map(option));
        (values.len() > 1).then_some(menu)
    });
    let search = element("input")
        .set("type", "search")
        .set("aria-label", "search")
        .set("placeholder", "Search for a name");
    let status = element("p")
        .child(element("output"))
        .child(element("button").set("type", "button").text("Show all"));
    element("form.scripted").child(search).children(menus).child(status)
}

fn card(resolved: &ResolvedReport, position: usize, finding: &Finding) -> Element {
    let mut card = element("details")
        .set("class", format!("finding {}", finding.severity.name()))
        .set("id", format!("finding-{position}"));
    for (_, attribute, value_of) in FACETS {
        card = card.set(attribute, value_of(finding).unwrap_or_default());
    }
    if resolved.report.findings.len() <= MOST_OPEN && finding.severity != Severity::Info {
        card = card.set("open", "");
    }
    let mut steps = blocks::advice(&finding.advice(), &resolved.connection);
    steps.extend(fixes(resolved, finding));
    if steps.is_empty() {
        steps.push(element("p").text(finding.id.fix));
    }
    let place = finding.location.iter().map(|it| element("code").text(it.to_string()));
    let body = element("div")
        .children(blocks::prose(&finding.message))
        .children(place.map(|place| element("p").text("In ").child(place)))
        .child(element("h4").text("What to do"))
        .children(steps)
        .children(related(finding))
        .child(blocks::folded(
            &format!("About {}", finding.id.name),
            blocks::prose(finding.id.meaning),
        ));
    card.child(summary(finding)).child(body)
}

fn summary(finding: &Finding) -> Element {
    let title = match &finding.object {
        Some(object) => element("strong")
            .child(element("span.dim").text(&object.kind).text(" "))
            .text(&object.name),
        None => element("strong").text(finding.id.name),
    };
    element("summary")
        .child(element("span.badge").text(noun(finding.severity)))
        .child(title)
        .children(finding.context.iter().map(|name| element("code").text(name)))
        .child(element("small").text(finding.id.summary()))
}

fn fixes(resolved: &ResolvedReport, finding: &Finding) -> Vec<Element> {
    let mut parts = Vec::new();
    for (fix, object_fix) in text::fixes_in_order(finding, &resolved.remediation) {
        let caption = match fix {
            Fix::Create(_) => format!("Create {}", object_fix.target),
            Fix::Change(_) => format!("Change these fields of {}", object_fix.target),
        };
        let yaml = print::yaml(&object_fix.excerpt(fix));
        parts.push(blocks::code(&caption, &yaml));
        if yaml.lines().any(|line| line.ends_with(": null")) {
            parts.push(element("p.dim").text("Remove each field that is null here."));
        }
        parts.extend(object_fix.caveat().iter().flat_map(|caveat| blocks::prose(caveat)));
    }
    parts
}

fn related(finding: &Finding) -> Option<Element> {
    let objects = BTreeSet::from_iter(&finding.related);
    let lines = Vec::from_iter(objects.iter().map(ToString::to_string)).join("\n");
    let summary = format!("Concerns {}", words::count(objects.len(), "other object"));
    (!objects.is_empty()).then(|| blocks::folded(&summary, [element("pre").text(lines)]))
}
