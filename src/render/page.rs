//! Lays out paragraphs, tables and trees for one width, with or without colour.

use std::borrow::Cow;

use console::{Style, measure_text_width as width_of};
use textwrap::{Options, WordSeparator, WordSplitter};

use super::escape_controls;
use crate::report::{Block, Cell, Table, Tone, Tree};

/// Longer lines of prose are hard to follow, however wide the terminal.
const WIDEST_PROSE: usize = 110;
/// With less room than this beside the other columns, the last one goes on lines of its own.
const NARROWEST_COLUMN: usize = 20;

pub struct Page {
    text: String,
    width: Option<usize>,
    colour: bool,
}

impl Page {
    /// With no width, nothing is wrapped.
    pub fn new(width: Option<usize>, colour: bool) -> Self {
        Self { text: String::new(), width, colour }
    }

    pub fn finish(self) -> String {
        self.text
    }

    pub fn paint(&self, tone: Tone, text: &str) -> String {
        self.styled(style(tone), text)
    }

    fn styled(&self, style: Style, text: &str) -> String {
        style.force_styling(self.colour).apply_to(escape_controls(text, &[])).to_string()
    }

    fn push(&mut self, line: &str) {
        self.text.push_str(line.trim_end_matches(' '));
        self.text.push('\n');
    }

    /// One empty line between what came before and what follows.
    pub(super) fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// Breaks at spaces only, so that names and flags can be copied.
    fn wrap(&mut self, first: &str, rest: &str, painted: &str) {
        let Some(width) = self.width else { return self.push(&format!("{first}{painted}")) };
        let options = Options::new(width.min(WIDEST_PROSE.max(width_of(rest) + 60)))
            .initial_indent(first)
            .subsequent_indent(rest)
            .break_words(false)
            .word_separator(WordSeparator::AsciiSpace)
            .word_splitter(WordSplitter::NoHyphenation);
        textwrap::wrap(painted, options).iter().for_each(|line| self.push(line));
    }

    /// A line that is never wrapped.
    pub(super) fn verbatim(&mut self, indent: &str, tone: Tone, line: &str) {
        self.push(&format!("{indent}{}", self.paint(tone, line)));
    }

    pub(super) fn heading(&mut self, tone: Tone, text: &str) {
        for line in text.lines() {
            self.wrap("", "", &self.styled(style(tone).bold(), line));
        }
    }

    /// Cells joined by spaces.
    pub(super) fn cells(&mut self, first: &str, rest: &str, cells: &[Cell]) {
        let cells = cells.iter().filter(|cell| !cell.text.is_empty());
        let painted: Vec<_> = cells.map(|cell| self.paint(cell.tone, &cell.text)).collect();
        self.wrap(first, rest, &painted.join(" "));
    }

    /// Prose. A line that starts with two spaces is a command, and is never wrapped.
    pub(super) fn prose(&mut self, indent: &str, text: &str) {
        for line in text.lines() {
            if line.starts_with("  ") {
                self.verbatim(indent, Tone::Plain, line);
            } else {
                let hanging = if line.starts_with("- ") { "  " } else { "" };
                self.wrap(indent, &format!("{indent}{hanging}"), &escape_controls(line, &[]));
            }
        }
    }

    /// Prose that starts with a label such as `hint:`.
    pub fn labelled(&mut self, indent: &str, (label, tone): (&str, Tone), text: &str) {
        let (first, rest) = match text.split_once('\n') {
            _ if text.starts_with("  ") => ("", text),
            Some(lines) => lines,
            None => (text, ""),
        };
        let label = self.styled(style(tone).bold(), label);
        self.wrap(indent, indent, &format!("{label} {}", escape_controls(first, &[])));
        self.prose(indent, rest);
    }

    pub fn block(&mut self, block: &Block) {
        self.gap();
        match block {
            Block::Paragraph(text) => self.prose("", text),
            Block::Table(table) => self.table(table),
            Block::Tree(tree) => self.tree(tree, "", ""),
        }
    }

    fn table(&mut self, table: &Table) {
        let header: Vec<_> = table.header.iter().map(|title| Tone::Dim.cell(title)).collect();
        let rows = || std::iter::once(&header).chain(&table.rows).filter(|row| !row.is_empty());
        let shown = |cell: &Cell| width_of(&escape_controls(&cell.text, &[]));
        let columns = rows().map(Vec::len).max().unwrap_or_default();
        let widths: Vec<usize> = (0..columns.saturating_sub(1))
            .map(|column| rows().filter_map(|row| row.get(column)).map(shown).max().unwrap_or(0))
            .collect();
        let fixed: usize = widths.iter().map(|width| width + 2).sum();
        let room = self.width.map_or(usize::MAX, |width| width.saturating_sub(fixed));

        for row in rows() {
            let mut start = String::new();
            for (cell, width) in row.iter().zip(&widths) {
                start += &self.paint(cell.tone, &cell.text);
                start += &" ".repeat(width + 2 - shown(cell));
            }
            match row.get(widths.len()..).unwrap_or_default() {
                [last] if shown(last) <= room => {
                    self.push(&format!("{start}{}", self.paint(last.tone, &last.text)));
                }
                last @ [_] if room >= NARROWEST_COLUMN => {
                    self.cells(&start, &" ".repeat(fixed), last);
                }
                last @ [_] => {
                    self.push(&start);
                    self.cells("    ", "    ", last);
                }
                _ => self.push(&start),
            }
        }
    }

    fn tree(&mut self, tree: &Tree, branch: &str, trunk: &str) {
        let hanging: Cow<'_, str> = if tree.children.is_empty() {
            format!("{trunk}  ").into()
        } else {
            format!("{trunk}│ ").into()
        };
        self.cells(branch, &hanging, &tree.label);
        for (position, child) in tree.children.iter().enumerate() {
            let last = position + 1 == tree.children.len();
            let (twig, below) = if last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            self.tree(child, &format!("{trunk}{twig}"), &format!("{trunk}{below}"));
        }
    }
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Good => Style::new().green(),
        Tone::Caution => Style::new().yellow(),
        Tone::Bad => Style::new().red(),
        Tone::Dim => Style::new().dim(),
    }
}
