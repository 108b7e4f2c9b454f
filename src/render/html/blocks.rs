//! Prose, code, tables and trees.

use super::element::{Element, element};
use crate::render::prose::{self, Prose};
use crate::report::{Advice, Block, Cell, Connection, Table, Tone, Tree};

pub(super) fn block(block: &Block) -> Vec<Element> {
    match block {
        Block::Paragraph(text) => prose(text),
        Block::Table(rows) => vec![table(rows)],
        Block::Tree(root) => vec![element("ul.tree.panel").child(tree(root))],
    }
}

pub(super) fn prose(text: &str) -> Vec<Element> {
    markup(prose::parse(text))
}

pub(super) fn advice(advice: &Advice, connection: &Connection) -> Vec<Element> {
    markup(prose::of_advice(advice, connection))
}

fn markup(parts: Vec<Prose<'_>>) -> Vec<Element> {
    Vec::from_iter(parts.into_iter().map(|part| match part {
        Prose::Paragraph(text) => element("p").text(text),
        Prose::List(items) => element("ul").children(items.iter().map(|it| element("li").text(it))),
        Prose::Verbatim(lines) => element("figure").child(element("pre").text(lines)),
        Prose::Commands(lines) => code("Shell", &lines),
    }))
}

pub(super) fn code(caption: &str, text: &str) -> Element {
    let caption = element("figcaption")
        .child(element("span").text(caption))
        .child(element("button.copy.scripted").text("Copy"));
    element("figure").child(caption).child(element("pre").text(text))
}

/// A part of the page that starts closed.
pub(super) fn folded(summary: &str, content: impl IntoIterator<Item = Element>) -> Element {
    element("details.folded").child(element("summary").text(summary)).children(content)
}

fn table(table: &Table) -> Element {
    let header = element("tr").children(table.header.iter().map(|it| element("th").text(it)));
    let row = |row: &Vec<Cell>| element("tr").children(row.iter().map(|it| cell("td", it)));
    let table = element("table")
        .child(element("thead").child(header))
        .child(element("tbody").children(table.rows.iter().map(row)));
    element("div.panel.scrolls").child(table)
}

fn tree(node: &Tree) -> Element {
    let children = element("ul").children(node.children.iter().map(tree));
    element("li")
        .children(node.label.iter().map(|it| cell("span", it).text(" ")))
        .children((!node.children.is_empty()).then_some(children))
}

fn cell(tag: &'static str, cell: &Cell) -> Element {
    let class = match cell.tone {
        Tone::Plain => return element(tag).text(&cell.text),
        Tone::Good => "toned ok",
        Tone::Caution => "toned warning",
        Tone::Bad => "toned error",
        Tone::Dim => "dim",
    };
    element(tag).set("class", class).text(&cell.text)
}
