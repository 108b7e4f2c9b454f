//! The findings that the text and Markdown tell as one.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::k8s::Str;
use crate::report::{Advice, Connection, Finding, Layout, Report};
use crate::words;

/// Findings that differ only in where they are.
pub struct Paragraph<'a> {
    pub first: &'a Finding,
    pub others: Vec<&'a Finding>,
    pub layout: Layout,
}

/// In the order of their first findings.
pub fn all(report: &Report) -> Vec<Paragraph<'_>> {
    let (mut paragraphs, mut positions) = (Vec::<Paragraph<'_>>::new(), FxHashMap::default());
    for finding in &report.findings {
        let Finding { id, severity, message, hint, object, .. } = finding;
        let cause = (id.name, severity, message, hint, object.is_some());
        let position = match report.layout {
            Layout::EachFinding => paragraphs.len(),
            Layout::ByCause => *positions.entry(cause).or_insert(paragraphs.len()),
        };
        match paragraphs.get_mut(position) {
            Some(paragraph) => paragraph.others.push(finding),
            None => paragraphs.push(Paragraph::of(report, finding)),
        }
    }
    paragraphs
}

impl<'a> Paragraph<'a> {
    pub fn of(report: &Report, first: &'a Finding) -> Self {
        Self { first, others: Vec::new(), layout: report.layout }
    }

    pub fn findings(&self) -> impl Iterator<Item = &'a Finding> {
        [self.first].into_iter().chain(self.others.iter().copied())
    }

    /// The hint, and the commands of all its findings.
    pub fn advice(&self) -> Advice {
        let mut seen = FxHashSet::default();
        let commands = self.findings().flat_map(|finding| &finding.commands);
        let commands = commands.filter(|command| seen.insert(*command));
        let text = self.first.hint.clone().unwrap_or_default();
        Advice { text, commands: commands.cloned().collect() }
    }

    /// The hint, ending with the commands of all its findings.
    pub fn hint(&self, connection: &Connection) -> Option<String> {
        Some(self.advice().lines(connection)).filter(|lines| !lines.is_empty())
    }

    pub fn title(&self) -> String {
        let count = self.others.len() + 1;
        let kind = |finding: &'a Finding| finding.object.as_ref().map(|it| it.kind.as_str());
        match kind(self.first) {
            _ if count == 1 => self.first.title(),
            None if self.first.context.is_some() => words::count(count, "context"),
            None => String::new(),
            Some(own)
                if self.findings().all(|it| kind(it) == Some(own))
                    && !own.ends_with(['s', 'y']) =>
            {
                words::count(count, own)
            }
            Some(_) => words::count(count, "object"),
        }
    }

    /// Labelled lines that name every object, and the nodes concerned.
    pub fn lists(&self) -> Vec<(String, String)> {
        if self.layout == Layout::EachFinding {
            return Vec::new();
        }
        let mut by_context: BTreeMap<Option<&Str>, Vec<&Finding>> = BTreeMap::new();
        self.findings().for_each(|it| by_context.entry(it.context.as_ref()).or_default().push(it));
        let is_alone = self.others.is_empty();
        if self.first.object.is_none() && !is_alone && self.first.context.is_some() {
            let names = by_context.into_keys().flatten().map(Str::as_str);
            return vec![("contexts:".into(), Vec::from_iter(names).join(", "))];
        }
        let mut lists = Vec::new();
        for (context, findings) in by_context {
            let place = context.filter(|_| !is_alone).map(|it| format!(" in {it}"));
            let place = place.unwrap_or_default();
            if !is_alone {
                lists.push((format!("objects{place}:"), objects(&findings)));
            }
            let nodes = BTreeSet::from_iter(findings.iter().flat_map(|it| it.nodes()));
            let nodes = match self.first.object {
                Some(_) => Vec::from_iter(nodes.into_iter().map(Str::as_str)).join(", "),
                // It may be true of every node, and is the fault of none.
                None => words::list(nodes),
            };
            lists.push((format!("nodes{place}:"), nodes));
        }
        lists.retain(|(_, names)| !names.is_empty());
        lists
    }
}

/// `Deployment a/b, a/c (c.yaml:3); StatefulSet a/d`.
fn objects(findings: &[&Finding]) -> String {
    let mut by_kind: BTreeMap<&Str, Vec<String>> = BTreeMap::new();
    for finding in findings {
        let Some(object) = &finding.object else { continue };
        let location = finding.location.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
        by_kind.entry(&object.kind).or_default().push(object.key() + &location);
    }
    let kinds = by_kind.into_iter().map(|(kind, names)| format!("{kind} {}", names.join(", ")));
    Vec::from_iter(kinds).join("; ")
}
