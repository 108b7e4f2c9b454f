//! Prose, code, tables and trees as HTML.

use maud::{Markup, html};

use crate::render::prose::{self, Prose};
use crate::report::{Advice, Block, Connection, Table, Tone, Tree};

pub(super) fn block(block: &Block) -> Markup {
    match block {
        Block::Paragraph(text) => prose(text),
        Block::Table(rows) => table(rows),
        Block::Tree(root) => html! { ul.tree.panel { (tree(root)) } },
    }
}

pub(super) fn prose(text: &str) -> Markup {
    markup(prose::parse(text))
}

pub(super) fn advice(advice: &Advice, connection: &Connection) -> Markup {
    markup(prose::of_advice(advice, connection))
}

fn markup(parts: Vec<Prose<'_>>) -> Markup {
    html! {
        @for part in parts {
            @match part {
                Prose::Paragraph(text) => p { (text) },
                Prose::List(items) => ul { @for item in items { li { (item) } } },
                Prose::Verbatim(lines) => figure { pre { (lines) } },
                Prose::Commands(lines) => (code("Shell", &lines)),
            }
        }
    }
}

/// Text with a Copy button.
pub(super) fn code(caption: &str, text: &str) -> Markup {
    html! {
        figure {
            figcaption { span { (caption) } button.copy.scripted { "Copy" } }
            pre { (text) }
        }
    }
}

/// A part of the page that starts closed.
pub(super) fn folded(summary: &str, content: Markup) -> Markup {
    html! { details.folded { summary { (summary) } (content) } }
}

fn table(table: &Table) -> Markup {
    html! {
        div.panel.scrolls {
            table {
                thead { tr { @for title in &table.header { th { (title) } } } }
                tbody {
                    @for row in &table.rows {
                        tr { @for cell in row { td class=[class(cell.tone)] { (cell.text) } } }
                    }
                }
            }
        }
    }
}

fn tree(parent: &Tree) -> Markup {
    html! {
        li {
            @for cell in &parent.label { span class=[class(cell.tone)] { (cell.text) " " } }
            @if !parent.children.is_empty() {
                ul { @for child in &parent.children { (tree(child)) } }
            }
        }
    }
}

fn class(tone: Tone) -> Option<&'static str> {
    match tone {
        Tone::Plain => None,
        Tone::Good => Some("toned ok"),
        Tone::Caution => Some("toned warning"),
        Tone::Bad => Some("toned error"),
        Tone::Dim => Some("dim"),
    }
}
