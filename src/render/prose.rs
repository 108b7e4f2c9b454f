//! The parts of a message or a hint, for the formats that have markup.

use crate::report::{Advice, Connection};

pub(super) enum Prose<'a> {
    Paragraph(&'a str),
    List(Vec<&'a str>),
    /// Lines that keep their layout. They may be a server's words, so they are never a command.
    Verbatim(String),
    /// One on each line.
    Commands(String),
}

/// Each line is a paragraph, but for runs of list items, and of lines that start with two spaces.
pub(super) fn parse(text: &str) -> Vec<Prose<'_>> {
    let lines = Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()));
    let marker = |line: &str| ["  ", "- "].into_iter().find(|marker| line.starts_with(marker));
    let runs = lines.chunk_by(|one, next| marker(one).is_some() && marker(one) == marker(next));
    Vec::from_iter(runs.map(|run| {
        let contents = Vec::from_iter(run.iter().map(|&line| line.get(2..).unwrap_or_default()));
        match marker(run[0]) {
            Some("  ") => Prose::Verbatim(contents.join("\n")),
            Some(_) => Prose::List(contents),
            None => Prose::Paragraph(run[0]),
        }
    }))
}

/// The advice's text, then its commands. Only a `Command` is ever shown as one.
pub(super) fn of_advice<'a>(advice: &'a Advice, connection: &Connection) -> Vec<Prose<'a>> {
    let mut parts = parse(&advice.text);
    if !advice.commands.is_empty() {
        let lines = Vec::from_iter(advice.commands.iter().map(|command| command.line(connection)));
        parts.push(Prose::Commands(lines.join("\n")));
    }
    parts
}
