//! The findings that the text and Markdown tell as one.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::groups::grouped;
use crate::k8s::Str;
use crate::report::{Advice, Connection, Finding, Layout, Report, Severity};
use crate::words;

/// Up to this many objects share a line, even if they are in several files.
const MOST_ON_ONE_LINE: usize = 3;
/// The notes of a large repository would otherwise push its errors off the screen.
const MOST_NOTE_LINES: usize = 10;
/// The kinds of the objects whose name is a path.
const PATH_KINDS: [&str; 3] = ["Chart", "File", "Kustomization"];

/// Findings that differ only in where they are.
pub(crate) struct Paragraph<'a> {
    pub first: &'a Finding,
    pub others: Vec<&'a Finding>,
    pub layout: Layout,
}

/// One line of a paragraph, such as `nodes: a, b`.
pub(crate) struct NameList {
    pub label: String,
    pub names: String,
}

/// The paragraphs of a report, in the order of their first findings.
pub(crate) fn all(report: &Report) -> Vec<Paragraph<'_>> {
    if report.layout == Layout::EachFinding {
        return report.findings.iter().map(|finding| Paragraph::alone(report, finding)).collect();
    }
    let by_cause = grouped(&report.findings, |&finding| {
        let Finding { id, severity, message, hint, object, .. } = finding;
        (id.name, severity, message, hint, object.is_some())
    });
    let mut paragraphs = Vec::new();
    for (_, mut others) in by_cause {
        let first = others.remove(0);
        paragraphs.push(Paragraph { first, others, layout: report.layout });
    }
    paragraphs
}

impl<'a> Paragraph<'a> {
    pub(crate) fn alone(report: &Report, finding: &'a Finding) -> Self {
        Self { first: finding, others: Vec::new(), layout: report.layout }
    }

    pub(crate) fn findings(&self) -> impl Iterator<Item = &'a Finding> {
        [self.first].into_iter().chain(self.others.iter().copied())
    }

    /// The hint that the findings share, and each of their commands once.
    pub(crate) fn advice(&self) -> Advice {
        let mut advice = Advice::new(self.first.hint.clone().unwrap_or_default());
        let mut seen = FxHashSet::default();
        for command in self.findings().flat_map(|finding| &finding.commands) {
            if seen.insert(command) {
                advice.commands.push(command.clone());
            }
        }
        advice
    }

    /// [`Self::advice`] as lines, if there is any.
    pub(crate) fn hint(&self, connection: &Connection) -> Option<String> {
        let lines = self.advice().lines(connection);
        if lines.is_empty() { None } else { Some(lines) }
    }

    /// The one object, or how many objects or contexts there are.
    pub(crate) fn title(&self) -> String {
        if self.others.is_empty() {
            return self.first.title();
        }
        let count = self.others.len() + 1;
        let Some(first) = &self.first.object else {
            if self.first.context.is_some() {
                return words::count(count, "context");
            }
            return String::new();
        };
        let is_one_kind = self
            .findings()
            .all(|finding| finding.object.as_ref().is_some_and(|object| object.kind == first.kind));
        let has_regular_plural = !first.kind.ends_with(['s', 'y']);
        if is_one_kind && has_regular_plural {
            words::count(count, &first.kind)
        } else {
            words::count(count, "object")
        }
    }

    /// Whether the objects are many, and in several files.
    fn has_line_for_each_object(&self) -> bool {
        let is_in_file = |finding: &Finding| {
            finding.object.is_some() && finding.location.is_some() && finding.context.is_none()
        };
        let locations = self.findings().filter_map(|finding| finding.location.as_ref());
        let files: BTreeSet<&Str> = locations.map(|location| &location.file).collect();
        self.findings().count() > MOST_ON_ONE_LINE
            && self.findings().all(is_in_file)
            && files.len() > 1
    }

    /// A line for each object, in the order of their files. It is empty where [`Self::lists`] names
    /// the objects.
    pub(super) fn object_lines(&self) -> Vec<String> {
        if !self.has_line_for_each_object() {
            return Vec::new();
        }
        let mut findings: Vec<&Finding> = self.findings().collect();
        findings.sort_by_key(|finding| {
            finding.location.as_ref().map(|location| (&location.file, location.line))
        });
        let mut lines: Vec<String> = findings.into_iter().filter_map(object_line).collect();
        if self.first.severity == Severity::Info && lines.len() > MOST_NOTE_LINES + 1 {
            let more = lines.split_off(MOST_NOTE_LINES).len();
            lines.push(format!("{more} more, which -o json and -o html list"));
        }
        lines
    }

    /// The lines that name the nodes concerned, and the objects that have no line of their own.
    pub(crate) fn lists(&self) -> Vec<NameList> {
        if self.layout == Layout::EachFinding {
            return Vec::new();
        }
        let mut by_context: BTreeMap<Option<&Str>, Vec<&Finding>> = BTreeMap::new();
        for finding in self.findings() {
            by_context.entry(finding.context.as_ref()).or_default().push(finding);
        }
        let is_alone = self.others.is_empty();
        if !is_alone && self.first.object.is_none() && self.first.context.is_some() {
            let contexts: Vec<_> = by_context.into_keys().flatten().map(Str::as_str).collect();
            return vec![NameList { label: "contexts:".into(), names: contexts.join(", ") }];
        }
        let mut lists = Vec::new();
        for (context, findings) in by_context {
            let in_context = match context {
                Some(context) if !is_alone => format!(" in {context}"),
                _ => String::new(),
            };
            if !is_alone && !self.has_line_for_each_object() {
                let label = format!("objects{in_context}:");
                lists.push(NameList { label, names: object_names(&findings) });
            }
            let label = format!("nodes{in_context}:");
            lists.push(NameList { label, names: self.node_names(&findings) });
        }
        lists.retain(|list| !list.names.is_empty());
        lists
    }

    fn node_names(&self, findings: &[&Finding]) -> String {
        let nodes: BTreeSet<_> = findings.iter().flat_map(|finding| finding.nodes()).collect();
        // A finding with no object may hold for every node of the cluster, so its list is cut short.
        if self.first.object.is_none() {
            return words::list(nodes);
        }
        let names: Vec<_> = nodes.into_iter().map(Str::as_str).collect();
        names.join(", ")
    }
}

/// Whether a finding is on a whole file or folder, whose name already says where it is.
pub(super) fn is_on_path(finding: &Finding) -> bool {
    let Some(object) = &finding.object else { return false };
    object.namespace.is_none() && PATH_KINDS.contains(&object.kind.as_str())
}

/// Such as `base/web.yaml:3: Deployment a/web in prod`. A file or a folder has just its location.
fn object_line(finding: &Finding) -> Option<String> {
    let location = finding.location.as_ref()?;
    let object = finding.object.as_ref()?;
    if is_on_path(finding) {
        return Some(location.to_string());
    }
    Some(format!("{location}: {object}{}", in_units(finding)))
}

/// Such as " in prod and staging". It is empty where the finding's location says as much.
fn in_units(finding: &Finding) -> String {
    let file = finding.location.as_ref().map(|location| &location.file);
    if finding.found_in().all(|unit| Some(unit) == file) {
        return String::new();
    }
    format!(" in {}", words::list(finding.found_in()))
}

/// Such as `Deployment a/b, a/c (c.yaml:3); StatefulSet a/d`.
fn object_names(findings: &[&Finding]) -> String {
    let mut by_kind: BTreeMap<&Str, Vec<String>> = BTreeMap::new();
    for finding in findings {
        let Some(object) = &finding.object else { continue };
        let mut name = format!("{}{}", object.key(), in_units(finding));
        if let Some(location) = &finding.location {
            name += &format!(" ({location})");
        }
        by_kind.entry(&object.kind).or_default().push(name);
    }
    let kinds: Vec<_> =
        by_kind.into_iter().map(|(kind, names)| format!("{kind} {}", names.join(", "))).collect();
    kinds.join("; ")
}
