//! Lays out paragraphs, tables and trees for one width, with or without colour.

use std::slice;

use console::{Style, measure_text_width as width_of};
use textwrap::{Options, WordSeparator, WordSplitter};

use super::escape_controls;
use crate::report::{Block, Cell, Table, Tone, Tree};

/// Longer lines of prose are hard to follow, however wide the terminal.
const WIDEST_PROSE: usize = 110;
/// With less room than this beside the other columns, the last one goes on lines of its own.
const NARROWEST_COLUMN: usize = 20;
const COLUMN_GAP: usize = 2;

/// Text that is being laid out for a terminal or a pipe.
pub(crate) struct Page {
    text: String,
    width: Option<usize>,
    colour: bool,
}

impl Page {
    /// With no width, nothing is wrapped.
    pub(crate) fn new(width: Option<usize>, colour: bool) -> Self {
        Self { text: String::new(), width, colour }
    }

    pub(crate) fn finish(self) -> String {
        self.text
    }

    pub(crate) fn paint(&self, tone: Tone, text: &str) -> String {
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

    /// Adds text whose first line is indented by `first`, and its other lines by `rest`. Lines
    /// break at spaces only, so that names and flags can be copied.
    fn wrap(&mut self, first: &str, rest: &str, painted: &str) {
        let Some(width) = self.width else { return self.push(&format!("{first}{painted}")) };
        let options = Options::new(width.min(WIDEST_PROSE.max(width_of(rest) + 60)))
            .initial_indent(first)
            .subsequent_indent(rest)
            .break_words(false)
            .word_separator(WordSeparator::AsciiSpace)
            .word_splitter(WordSplitter::NoHyphenation);
        for line in textwrap::wrap(painted, options) {
            self.push(&line);
        }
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
    pub(crate) fn labelled(&mut self, indent: &str, (label, tone): (&str, Tone), text: &str) {
        let (first, rest) = match text.split_once('\n') {
            _ if text.starts_with("  ") => ("", text),
            Some(lines) => lines,
            None => (text, ""),
        };
        let label = self.styled(style(tone).bold(), label);
        self.wrap(indent, indent, &format!("{label} {}", escape_controls(first, &[])));
        self.prose(indent, rest);
    }

    /// Text that follows a time, and that stays clear of it where it wraps.
    pub(crate) fn stamped(&mut self, time: &str, text: &str) {
        let first = format!("{time} ");
        self.wrap(&first, &" ".repeat(first.len()), &escape_controls(text, &[]));
    }

    pub(crate) fn block(&mut self, block: &Block) {
        self.gap();
        match block {
            Block::Paragraph(text) => self.prose("", text),
            Block::Table(table) => self.table(table),
            Block::Tree(tree) => self.tree(tree, "", ""),
        }
    }

    fn table(&mut self, table: &Table) {
        let header: Vec<_> = table.header.iter().map(|title| Tone::Dim.cell(title)).collect();
        let rows: Vec<_> =
            std::iter::once(&header).chain(&table.rows).filter(|row| !row.is_empty()).collect();
        let widths = widths_of_leading_columns(&rows);
        let indent: usize = widths.iter().map(|width| width + COLUMN_GAP).sum();
        let room = self.width.map_or(usize::MAX, |width| width.saturating_sub(indent));

        for row in rows {
            let mut leading = String::new();
            for (cell, width) in row.iter().zip(&widths) {
                leading += &self.paint(cell.tone, &cell.text);
                leading += &" ".repeat(width + COLUMN_GAP - cell_width(cell));
            }
            let Some(last) = row.get(widths.len()) else {
                self.push(&leading);
                continue;
            };
            if cell_width(last) <= room {
                self.push(&format!("{leading}{}", self.paint(last.tone, &last.text)));
            } else if room >= NARROWEST_COLUMN {
                self.cells(&leading, &" ".repeat(indent), slice::from_ref(last));
            } else {
                self.push(&leading);
                self.cells("    ", "    ", slice::from_ref(last));
            }
        }
    }

    /// `first_prefix` precedes the tree's own label, and `prefix` each line after that.
    fn tree(&mut self, tree: &Tree, first_prefix: &str, prefix: &str) {
        let continuation = if tree.children.is_empty() { "  " } else { "│ " };
        self.cells(first_prefix, &format!("{prefix}{continuation}"), &tree.label);
        for (index, child) in tree.children.iter().enumerate() {
            if index + 1 == tree.children.len() {
                self.tree(child, &format!("{prefix}└─ "), &format!("{prefix}   "));
            } else {
                self.tree(child, &format!("{prefix}├─ "), &format!("{prefix}│  "));
            }
        }
    }
}

/// The width of each column but the last, which takes what room is left.
fn widths_of_leading_columns(rows: &[&Vec<Cell>]) -> Vec<usize> {
    let columns = rows.iter().map(|row| row.len()).max().unwrap_or_default();
    let mut widths = vec![0; columns.saturating_sub(1)];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row.iter()) {
            *width = cell_width(cell).max(*width);
        }
    }
    widths
}

fn cell_width(cell: &Cell) -> usize {
    width_of(&escape_controls(&cell.text, &[]))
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
