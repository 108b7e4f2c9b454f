//! The verdict, the table of checks or contexts, and the JSON keys.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

use super::outcome::{CheckOutcome, ContextOutcome};
use crate::k8s::Str;
use crate::report::{
    Advice, Block, Cell, CheckRun, Conclusion, Detail, Finding, NodeVerdict, Severity, Table, Tone,
};
use crate::repository::{INPUT_CHECK, Inventory};
use crate::words;

/// With more contexts than this, those with nothing amiss share a line.
const MOST_ROWS: usize = 15;

/// How many findings there are of each severity, in the order of [`Severity::ALL`].
type Counts = [usize; 4];

/// The audit's own part of its report.
pub(super) struct Summary {
    contexts: Vec<ContextOutcome>,
    inventory: Option<Inventory>,
    by_context: FxHashMap<Option<Str>, Counts>,
    by_check: FxHashMap<Option<&'static str>, Counts>,
}

impl Summary {
    pub(super) fn new(
        contexts: Vec<ContextOutcome>,
        inventory: Option<Inventory>,
        findings: &[Finding],
    ) -> Self {
        let mut by_context: FxHashMap<_, Counts> = FxHashMap::default();
        let mut by_check: FxHashMap<_, Counts> = FxHashMap::default();
        for Finding { context, check, severity, .. } in findings {
            by_context.entry(context.clone()).or_default()[*severity as usize] += 1;
            by_check.entry(*check).or_default()[*severity as usize] += 1;
        }
        Self { contexts, inventory, by_context, by_check }
    }

    /// The outcome of each check, with the name of its context.
    fn outcomes(&self) -> impl Iterator<Item = (&Option<Str>, &CheckOutcome)> {
        self.contexts.iter().flat_map(|audited| {
            audited.checks.iter().map(move |outcome| (&audited.context, outcome))
        })
    }

    /// Each check of each context.
    pub(super) fn checks(&self) -> Vec<CheckRun> {
        let mut checks = Vec::new();
        for (context, outcome) in self.outcomes() {
            let mut reason = outcome.why_skipped.clone();
            if outcome.ran() && !outcome.limits.is_empty() {
                reason = Some(outcome.limits.join(" "));
            }
            let name = outcome.check.name();
            checks.push(CheckRun { name, context: context.clone(), ran: outcome.ran(), reason });
        }
        checks
    }

    /// Each node of each context.
    pub(super) fn nodes(&self) -> Vec<NodeVerdict> {
        let mut nodes = Vec::new();
        for (context, outcome) in self.outcomes() {
            for node in &outcome.nodes {
                nodes.push(NodeVerdict { context: context.clone(), ..node.clone() });
            }
        }
        nodes
    }

    fn in_baseline(&self) -> usize {
        self.contexts.iter().map(|audited| audited.in_baseline).sum()
    }

    fn is_fleet(&self) -> bool {
        self.contexts.iter().any(|audited| audited.context.is_some())
    }

    fn has_finding(&self, severity: Severity) -> bool {
        self.by_check.values().any(|counts| counts[severity as usize] > 0)
    }

    fn ran_any_check(&self) -> bool {
        self.outcomes().any(|(_, outcome)| outcome.ran())
    }

    /// Whether no check ran, and there is no finding.
    pub(super) fn ran_nothing(&self) -> bool {
        self.by_check.is_empty() && !self.ran_any_check()
    }

    pub(super) fn verdict(&self) -> Conclusion {
        let contexts = words::count(self.contexts.len(), "context");
        let place = if self.is_fleet() { format!(" in {contexts}") } else { String::new() };
        let failed = if !self.has_finding(Severity::Error) {
            format!("The audit fails{place}, as --strict counts warnings and unknowns.")
        } else {
            let has_error = |(context, counts): &(&Option<Str>, &Counts)| {
                context.is_some() && counts[Severity::Error as usize] > 0
            };
            match self.by_context.iter().filter(has_error).count() {
                0 => "The audit fails.".into(),
                failing => format!("The audit fails in {failing} of {contexts}."),
            }
        };
        Conclusion { ok: self.passing_verdict(&place), failed }
    }

    /// The first line of a run that exits with 0. `place` is empty, or such as " in 3 contexts".
    fn passing_verdict(&self, place: &str) -> String {
        let new = if self.in_baseline() > 0 { " new" } else { "" };
        let is_any_unreached = self.contexts.iter().any(|audited| !audited.is_reached);
        if self.ran_nothing() {
            format!("There is nothing to check{place}.")
        } else if !self.ran_any_check() {
            format!("No workload could be judged{place}.")
        } else if self.has_finding(Severity::Unknown) || is_any_unreached {
            format!("No{new} error was found{place}, but not everything could be checked.")
        } else if self.has_finding(Severity::Warning) {
            format!("No{new} error was found{place}, but something needs attention.")
        } else {
            format!("No{new} fault was found{place}.")
        }
    }

    /// What was left out or assumed, each thing once for all the contexts where it holds.
    pub(super) fn limits(&self) -> Option<Advice> {
        let mut contexts_by_limit: BTreeMap<&str, Vec<&Str>> = BTreeMap::new();
        for (context, outcome) in self.outcomes() {
            for limit in &outcome.limits {
                contexts_by_limit.entry(limit).or_default().extend(context);
            }
        }
        if contexts_by_limit.is_empty() {
            return None;
        }
        let mut text = String::from("Not run, or assumed:");
        for (limit, contexts) in contexts_by_limit {
            if contexts.is_empty() || contexts.len() == self.contexts.len() {
                text += &format!("\n- {limit}");
            } else {
                text += &format!("\n- In {}: {limit}", words::list(contexts));
            }
        }
        Some(Advice::new(text))
    }

    /// A row for each check, after one for the input if it has folders or findings of its own.
    fn checks_table(&self) -> Block {
        let mut table = counts_table("CHECK", "JUDGED");
        let of_input = self.by_check.get(&Some(INPUT_CHECK)).copied();
        if self.inventory.is_some() || of_input.is_some() {
            let judged = self.inventory.as_ref().map(Inventory::judged).unwrap_or_default();
            let counts = of_input.unwrap_or_default();
            table.rows.push(counts_row(INPUT_CHECK, Some(counts), Tone::Plain.cell(judged)));
        }
        for (_, outcome) in self.outcomes() {
            let name = outcome.check.name();
            let counts = self.by_check.get(&Some(name)).copied();
            table.rows.push(match &outcome.why_skipped {
                Some(why) => counts_row(name, counts, Tone::Dim.cell(format!("Not run. {why}"))),
                None => {
                    let judged = Tone::Plain.cell(outcome.describe_subjects());
                    counts_row(name, Some(counts.unwrap_or_default()), judged)
                }
            });
        }
        Block::Table(table)
    }

    /// A row for each context. In a large fleet, the contexts with nothing amiss share a line.
    fn contexts_table(&self) -> Vec<Block> {
        let mut table = counts_table("CONTEXT", "CHECKS");
        let mut sound = Vec::new();
        for audited in &self.contexts {
            let name = audited.context.as_deref().unwrap_or_default();
            let counts = self.by_context.get(&audited.context).copied().unwrap_or_default();
            let ran = audited.checks.iter().filter(|outcome| outcome.ran());
            let ran: Vec<&str> = ran.map(|outcome| outcome.check.name()).collect();
            let [errors, warnings, unknowns, _] = counts;
            let checks = if !audited.is_reached {
                Tone::Bad.cell("could not be audited")
            } else if ran.is_empty() {
                Tone::Dim.cell("none applies")
            } else if errors + warnings + unknowns == 0 && self.contexts.len() > MOST_ROWS {
                sound.push(name);
                continue;
            } else {
                Tone::Plain.cell(ran.join(", "))
            };
            table.rows.push(counts_row(name, Some(counts), checks));
        }
        let mut blocks = Vec::new();
        if !table.rows.is_empty() {
            blocks.push(Block::Table(table));
        }
        if !sound.is_empty() {
            blocks.push(Block::Paragraph(format!("No fault in {}.", sound.join(", "))));
        }
        blocks
    }

    /// The lines below the table: on the input, on the nodes and on the baseline.
    fn remarks(&self) -> Vec<String> {
        let mut lines: Vec<String> = self.inventory.iter().flat_map(Inventory::remarks).collect();
        let nodes: Vec<_> = self.outcomes().flat_map(|(_, outcome)| &outcome.nodes).collect();
        if !nodes.is_empty() {
            let total = words::count(nodes.len(), "node");
            lines.push(match nodes.iter().filter(|node| node.is_blocked()).count() {
                0 => format!("Nothing was found that blocks the drain of any of {total}."),
                blocked => format!("{blocked} of {total} cannot be drained safely."),
            });
        }
        if self.in_baseline() > 0 {
            let findings = words::count(self.in_baseline(), "finding");
            lines.push(format!("Not shown: {findings} in the baseline."));
        }
        lines
    }
}

/// An empty table with a column for each severity between its first and its last.
fn counts_table(first_heading: &str, last_heading: &str) -> Table {
    Table::new([first_heading, "ERRORS", "WARNINGS", "UNKNOWN", "NOTES", last_heading])
}

/// A row of a [`counts_table`]. Without counts, it has dashes.
fn counts_row(name: &str, counts: Option<Counts>, last: Cell) -> Vec<Cell> {
    let mut row = vec![Tone::Plain.cell(name)];
    let tones = [Tone::Bad, Tone::Caution, Tone::Caution, Tone::Plain];
    for (position, tone) in tones.into_iter().enumerate() {
        row.push(match counts.map(|counts| counts[position]) {
            None => Tone::Dim.cell("-"),
            Some(0) => Tone::Dim.cell("0"),
            Some(count) => tone.cell(count.to_string()),
        });
    }
    row.push(last);
    row
}

impl Detail for Summary {
    fn body(&self) -> Cow<'_, [Block]> {
        let mut blocks =
            if self.is_fleet() { self.contexts_table() } else { vec![self.checks_table()] };
        let remarks = self.remarks();
        if !remarks.is_empty() {
            blocks.push(Block::Paragraph(remarks.join("\n")));
        }
        blocks.into()
    }

    fn judged(&self) -> Option<String> {
        self.inventory.as_ref().map(Inventory::judged)
    }

    fn json(&self) -> Cow<'_, Map<String, Value>> {
        let nodes = self.nodes().into_iter().map(|node| {
            let mut entry = node.json();
            entry["context"] = json!(node.context);
            entry
        });
        let mut keys = Map::new();
        keys.insert("checks".into(), json!(self.checks()));
        keys.insert("nodes".into(), nodes.collect());
        keys.insert("inBaseline".into(), self.in_baseline().into());
        if let Some(inventory) = &self.inventory {
            keys.insert("input".into(), json!(inventory));
        }
        Cow::Owned(keys)
    }
}

impl fmt::Debug for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Summary")
            .field("by_context", &self.by_context)
            .finish_non_exhaustive()
    }
}
