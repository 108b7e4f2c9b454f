//! The parts of a message or a hint, for the formats that have markup.

use crate::report::{Advice, Connection};

const VERBATIM: &str = "  ";
const LIST_ITEM: &str = "- ";

/// One block of a message or a hint.
pub(super) enum Prose<'a> {
    Paragraph(&'a str),
    List(Vec<&'a str>),
    /// Lines that keep their layout. They may be a server's words, so they are never a command.
    Verbatim(String),
    /// Suggested commands, one on each line.
    Commands(String),
}

/// Each line is a paragraph, but for runs of list items, and of lines that start with two spaces.
pub(super) fn parse(text: &str) -> Vec<Prose<'_>> {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let runs = lines.chunk_by(|one, next| marker(one).is_some() && marker(one) == marker(next));
    let mut parts = Vec::new();
    for run in runs {
        let Some(marker) = marker(run[0]) else {
            parts.push(Prose::Paragraph(run[0]));
            continue;
        };
        let contents: Vec<_> = run.iter().map(|line| &line[marker.len()..]).collect();
        if marker == VERBATIM {
            parts.push(Prose::Verbatim(contents.join("\n")));
        } else {
            parts.push(Prose::List(contents));
        }
    }
    parts
}

/// What a line starts with, if it is verbatim or a list item.
fn marker(line: &str) -> Option<&'static str> {
    [VERBATIM, LIST_ITEM].into_iter().find(|marker| line.starts_with(marker))
}

/// The advice's text, then its commands. Only a `Command` is ever shown as one.
pub(super) fn of_advice<'a>(advice: &'a Advice, connection: &Connection) -> Vec<Prose<'a>> {
    let mut parts = parse(&advice.text);
    if !advice.commands.is_empty() {
        let lines: Vec<_> =
            advice.commands.iter().map(|command| command.line(connection)).collect();
        parts.push(Prose::Commands(lines.join("\n")));
    }
    parts
}
