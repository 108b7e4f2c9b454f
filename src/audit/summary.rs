//! The verdict, the table of checks or contexts, and the JSON keys.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

use super::checks::{Run, Status};
use crate::k8s::Str;
use crate::report::{
    Advice, Block, Cell, CheckRun, Conclusion, Detail, Finding, NodeVerdict, Severity, Table, Tone,
};
use crate::words;

/// With more contexts than this, those with nothing amiss share a line.
const MOST_ROWS: usize = 15;

/// One context, or the only source.
pub struct Audited {
    pub context: Option<Str>,
    pub is_reached: bool,
    pub runs: Vec<Run>,
    /// How many findings the baseline holds.
    pub known: usize,
}

/// In the order of [`Severity::ALL`].
type Counts = [usize; 4];

pub struct Summary {
    all: Vec<Audited>,
    by_context: FxHashMap<Option<Str>, Counts>,
    by_check: FxHashMap<Option<&'static str>, Counts>,
}

impl Summary {
    pub fn new(all: Vec<Audited>, findings: &[Finding]) -> Self {
        let (by_context, by_check) = Default::default();
        let mut summary = Self { all, by_context, by_check };
        for Finding { context, check, severity, .. } in findings {
            summary.by_context.entry(context.clone()).or_default()[*severity as usize] += 1;
            summary.by_check.entry(*check).or_default()[*severity as usize] += 1;
        }
        summary
    }

    fn runs(&self) -> impl Iterator<Item = (&Option<Str>, &Run)> {
        self.all.iter().flat_map(|it| it.runs.iter().map(move |run| (&it.context, run)))
    }

    /// Each check of each context.
    pub fn checks(&self) -> Vec<CheckRun> {
        let mut checks = Vec::new();
        for (context, run) in self.runs() {
            let reason = match &run.status {
                Status::Skipped(why) => Some(why.clone()),
                Status::Ran(_) if run.limits.is_empty() => None,
                Status::Ran(_) => Some(run.limits.join(" ")),
            };
            let name = run.check.name();
            checks.push(CheckRun { name, context: context.clone(), ran: run.ran(), reason });
        }
        checks
    }

    /// Each node of each context.
    pub fn nodes(&self) -> Vec<NodeVerdict> {
        let mut nodes = Vec::new();
        for (context, run) in self.runs() {
            for node in &run.nodes {
                nodes.push(NodeVerdict { context: context.clone(), ..node.clone() });
            }
        }
        nodes
    }

    fn known(&self) -> usize {
        self.all.iter().map(|it| it.known).sum()
    }

    pub fn ran_nothing(&self) -> bool {
        self.by_check.is_empty() && !self.runs().any(|(_, run)| run.ran())
    }

    pub fn verdict(&self) -> Conclusion {
        let has = |severity: Severity| self.by_check.values().any(|it| it[severity as usize] > 0);
        let place = match &self.all[..] {
            [Audited { context: None, .. }] => String::new(),
            all => format!(" in {}", words::count(all.len(), "context")),
        };
        let new = if self.known() > 0 { " new" } else { "" };
        let ok = match () {
            _ if self.ran_nothing() => format!("There is nothing to check{place}."),
            _ if has(Severity::Unknown) || self.all.iter().any(|it| !it.is_reached) => {
                format!("No{new} error was found{place}, but not everything could be checked.")
            }
            _ if has(Severity::Warning) => {
                format!("No{new} error was found{place}, but something needs attention.")
            }
            _ => format!("No{new} fault was found{place}."),
        };
        let has_error = |it: &&Counts| it[Severity::Error as usize] > 0;
        let failed = match self.by_context.values().filter(has_error).count() {
            0 => format!("The audit fails{place}, as --strict counts warnings and unknowns."),
            _ if place.is_empty() => "The audit fails.".into(),
            failing => format!(
                "The audit fails in {failing} of {}.",
                words::count(self.all.len(), "context")
            ),
        };
        Conclusion { ok, failed }
    }

    /// What was left out or assumed, once for all the contexts where it holds.
    pub fn epilogue(&self) -> Vec<Advice> {
        let mut limits: BTreeMap<&str, Vec<&Str>> = BTreeMap::new();
        for (context, run) in self.runs() {
            run.limits.iter().for_each(|it| limits.entry(it).or_default().extend(context));
        }
        let lines = limits.into_iter().map(|(limit, contexts)| match contexts.len() {
            some if some == 0 || some == self.all.len() => format!("- {limit}"),
            _ => format!("- In {}: {limit}", words::list(contexts)),
        });
        let lines = Vec::from_iter(lines);
        let heading = (!lines.is_empty()).then(|| "Not run, or assumed:".to_owned());
        heading
            .into_iter()
            .chain(lines)
            .reduce(|all, line| all + "\n" + &line)
            .map(Advice::new)
            .into_iter()
            .collect()
    }

    fn checks_table(&self) -> Vec<Block> {
        let mut table = table("CHECK", "JUDGED");
        for (_, run) in self.runs() {
            let counts = self.by_check.get(&Some(run.check.name())).copied();
            let (counts, last) = match &run.status {
                Status::Ran(what) => (counts.or(Some(Counts::default())), Tone::Plain.cell(what)),
                Status::Skipped(why) => (counts, Tone::Dim.cell(format!("Not run. {why}"))),
            };
            table.rows.push(row(run.check.name(), counts, last));
        }
        vec![Block::Table(table)]
    }

    fn contexts_table(&self) -> Vec<Block> {
        let (mut table, mut sound) = (table("CONTEXT", "CHECKS"), Vec::new());
        for audited in &self.all {
            let name = audited.context.as_deref().unwrap_or_default();
            let counts = self.by_context.get(&audited.context).copied().unwrap_or_default();
            let ran =
                Vec::from_iter(audited.runs.iter().filter(|it| it.ran()).map(|it| it.check.name()));
            let [errors, warnings, unknowns, _] = counts;
            let last = match ran.is_empty() {
                _ if !audited.is_reached => Tone::Bad.cell("could not be audited"),
                true => Tone::Dim.cell("none applies"),
                false if errors + warnings + unknowns == 0 && self.all.len() > MOST_ROWS => {
                    sound.push(name);
                    continue;
                }
                false => Tone::Plain.cell(ran.join(", ")),
            };
            table.rows.push(row(name, Some(counts), last));
        }
        let sound = (!sound.is_empty()).then(|| format!("No fault in {}.", sound.join(", ")));
        let table = (!table.rows.is_empty()).then_some(Block::Table(table));
        table.into_iter().chain(sound.map(Block::Paragraph)).collect()
    }

    fn remarks(&self) -> Option<Block> {
        let nodes = || self.runs().flat_map(|(_, run)| &run.nodes);
        let total = words::count(nodes().count(), "node");
        let of_nodes = nodes().next().map(|_| match nodes().filter(|it| it.is_blocked()).count() {
            0 => format!("Nothing was found that blocks the drain of any of {total}."),
            blocked => format!("{blocked} of {total} cannot be drained safely."),
        });
        let known = Some(self.known()).filter(|count| *count > 0);
        let known =
            known.map(|it| format!("Not shown: {} in the baseline.", words::count(it, "finding")));
        let lines = Vec::from_iter(of_nodes.into_iter().chain(known));
        (!lines.is_empty()).then(|| Block::Paragraph(lines.join("\n")))
    }
}

fn table(first: &str, last: &str) -> Table {
    Table::new([first, "ERRORS", "WARNINGS", "UNKNOWN", "NOTES", last])
}

fn row(name: &str, counts: Option<Counts>, last: Cell) -> Vec<Cell> {
    let tones = [Tone::Bad, Tone::Caution, Tone::Caution, Tone::Plain].into_iter().enumerate();
    let counts = tones.map(|(position, tone)| match counts.map(|it| it[position]) {
        None => Tone::Dim.cell("-"),
        Some(0) => Tone::Dim.cell("0"),
        Some(count) => tone.cell(count.to_string()),
    });
    [Tone::Plain.cell(name)].into_iter().chain(counts).chain([last]).collect()
}

impl Detail for Summary {
    fn body(&self) -> Cow<'_, [Block]> {
        let is_fleet = self.all.iter().any(|it| it.context.is_some());
        let mut blocks = if is_fleet { self.contexts_table() } else { self.checks_table() };
        blocks.extend(self.remarks());
        blocks.into()
    }

    fn json(&self) -> Cow<'_, Map<String, Value>> {
        let nodes = self.nodes().into_iter().map(|node| {
            let mut entry = node.json();
            entry["context"] = json!(node.context);
            entry
        });
        Cow::Owned(Map::from_iter([
            ("checks".into(), json!(self.checks())),
            ("nodes".into(), nodes.collect()),
            ("inBaseline".into(), self.known().into()),
        ]))
    }
}

impl fmt::Debug for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Summary").field("by_context", &self.by_context).finish_non_exhaustive()
    }
}
