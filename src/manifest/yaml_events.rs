//! The events of the YAML parser. It is a port of libyaml, as kubectl's parser is.

use std::cell::Cell;
use std::io::{BufReader, Chain, Read};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use libyaml_safer::{EventData, Mark, ScalarStyle};

use super::error::{Fault, Problem};
use super::window::lines_in;

const CORE_TAGS: &str = "tag:yaml.org,2002:";

/// One step of the parser through a YAML text.
pub(super) enum Event {
    Node {
        node: Node,
        anchor: Option<String>,
    },
    /// The end of a sequence or of a mapping.
    End,
    StreamEnd,
}

/// A scalar, an alias, or the start of a collection.
pub(super) enum Node {
    /// `tag` is the name of a core tag, such as `int`, and empty for any other tag.
    Scalar {
        text: String,
        is_plain: bool,
        tag: Option<String>,
    },
    Sequence,
    Mapping,
    Alias(String),
}

/// Reads the events of one text, and knows the line of the latest.
pub(super) struct Parser<'a> {
    text: &'a str,
    libyaml: libyaml_safer::Parser<BufReader<Chain<&'a [u8], &'static [u8]>>>,
    line: usize,
    column: usize,
}

impl<'a> Parser<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        // kubectl ends the last line too, which gives a block scalar its final line feed.
        let line_end = if text.ends_with('\n') { "" } else { "\n" };
        let input = text.as_bytes().chain(line_end.as_bytes());
        let mut libyaml = libyaml_safer::Parser::new();
        // libyaml decodes all that its input offers at once, into four bytes a character.
        libyaml.set_input(BufReader::with_capacity(1024, input));
        Self { text, libyaml, line: 1, column: 1 }
    }

    /// The line of the latest event or error, counted from 1.
    pub(super) fn line(&self) -> usize {
        self.line
    }

    /// The column of the latest event, counted from 1.
    pub(super) fn column(&self) -> usize {
        self.column
    }

    /// The next event. The starts and ends of documents are passed over.
    pub(super) fn next_event(&mut self) -> Result<Event, Problem> {
        loop {
            let event = self.libyaml.parse().map_err(|error| self.problem(&error))?;
            self.line = line_of(event.start_mark);
            self.column = event.start_mark.column as usize + 1;
            return Ok(match event.data {
                EventData::Scalar { anchor, tag, value, style, .. } => {
                    let is_plain = style == ScalarStyle::Plain;
                    let tag = tag.map(|tag| tag.strip_prefix(CORE_TAGS).unwrap_or_default().into());
                    Event::Node { node: Node::Scalar { text: value, is_plain, tag }, anchor }
                }
                EventData::SequenceStart { anchor, .. } => {
                    Event::Node { node: Node::Sequence, anchor }
                }
                EventData::MappingStart { anchor, .. } => {
                    Event::Node { node: Node::Mapping, anchor }
                }
                EventData::Alias { anchor } => {
                    Event::Node { node: Node::Alias(anchor), anchor: None }
                }
                EventData::SequenceEnd | EventData::MappingEnd => Event::End,
                EventData::StreamEnd => Event::StreamEnd,
                _ => continue,
            });
        }
    }

    /// Moves to the line of libyaml's error, and returns its cause.
    fn problem(&mut self, error: &libyaml_safer::Error) -> Problem {
        if let Some(mark) = error.problem_mark() {
            self.line = line_of(mark);
        } else if let Some(offset) = self.text.find(is_forbidden_character) {
            self.line = 1 + lines_in(&self.text.as_bytes()[..offset]);
        }
        Problem::Yaml(error.problem().into())
    }
}

fn line_of(mark: Mark) -> usize {
    mark.line as usize + 1
}

fn is_forbidden_character(character: char) -> bool {
    character.is_control() && !matches!(character, '\t' | '\n' | '\r' | '\u{85}')
}

thread_local! {
    /// Whether this thread is inside [`parse`], where a panic is not printed.
    static IS_PARSING: Cell<bool> = const { Cell::new(false) };
}

/// Gives `read` a parser of `text`, and puts the line on its problem. libyaml-safer panics at some
/// invalid YAML, such as the tag before a comma in `[!, a]`. That becomes a problem too.
pub(super) fn parse<T>(
    text: &str,
    read: impl FnOnce(&mut Parser<'_>) -> Result<T, Problem>,
) -> Result<T, Fault> {
    silence_panics_while_parsing();
    let mut parser = Parser::new(text);
    IS_PARSING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| read(&mut parser)));
    IS_PARSING.set(false);
    let unreadable = || Problem::Yaml("found a tag or a character that cannot be read".into());
    outcome.unwrap_or_else(|_| Err(unreadable())).map_err(|problem| problem.on(parser.line))
}

fn silence_panics_while_parsing() {
    static INSTALL_HOOK: Once = Once::new();
    INSTALL_HOOK.call_once(|| {
        let earlier_hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_PARSING.get() {
                earlier_hook(panic);
            }
        }));
    });
}
