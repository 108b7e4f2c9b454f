//! One YAML document as the JSON that kubectl makes of it, with each key on the line that it was on.
//!
//! No serde library agrees with kubectl on merge keys, so this works from the parser's events. The
//! fields of a merge are written where its `<<` stands. The last of a repeated key wins in JSON, so
//! they override the keys before it and yield to the keys after it, as in kubectl.

use base64::Engine;
use rustc_hash::FxHashMap;
use serde_json::value::RawValue;

use super::error::{Fault, Limit, Problem};
use super::scalar::Scalar;
use super::yaml_events::{self, Event, Node, Parser};

/// What becomes of the text after the first document.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TrailingText {
    /// It is an error, since kubectl would drop it from a manifest without a word.
    Refused,
    Ignored,
}

/// Writes JSON for the events of a parser.
struct Converter<'a, 'text> {
    parser: &'a mut Parser<'text>,
    json: Vec<u8>,
    /// The line that `json` has reached.
    written_line: usize,
    /// The JSON of each anchor's value, on one line.
    anchors: FxHashMap<String, Vec<u8>>,
    /// How many bytes were copied for anchors and aliases.
    repeated_bytes: usize,
}

/// Returns `None` for a document that holds nothing. The text starts on `first_line` of its file.
pub(super) fn to_json(
    text: &str,
    first_line: usize,
    trailing_text: TrailingText,
) -> Result<Option<Vec<u8>>, Fault> {
    let converted = yaml_events::parse(text, |parser| {
        let mut converter = Converter {
            parser,
            json: Vec::with_capacity(text.len()),
            written_line: 1,
            anchors: FxHashMap::default(),
            repeated_bytes: 0,
        };
        converter.write_document(trailing_text)?;
        Ok(converter.json)
    });
    let json = converted.map_err(|fault| fault.problem.on(first_line + fault.line - 1))?;
    if matches!(json.trim_ascii(), b"" | b"null") {
        return Ok(None);
    }
    Ok(Some(json))
}

fn invalid(cause: &str) -> Problem {
    Problem::Yaml(cause.into())
}

fn on_one_line(json: &[u8]) -> Vec<u8> {
    json.iter().copied().filter(|&byte| byte != b'\n').collect()
}

impl Converter<'_, '_> {
    fn write_document(&mut self, trailing_text: TrailingText) -> Result<(), Problem> {
        let event = self.parser.next_event()?;
        if let Event::StreamEnd = event {
            return Ok(());
        }
        self.advance_to_parser_line();
        self.write_node(event, 0)?;
        if trailing_text == TrailingText::Ignored {
            return Ok(());
        }
        match self.parser.next_event() {
            Ok(Event::StreamEnd) => Ok(()),
            Err(Problem::Yaml(cause)) if !cause.contains("<document start>") => {
                Err(invalid(&cause))
            }
            _ => Err(invalid("a new document must follow a line that holds only ---")),
        }
    }

    /// Adds line feeds until the JSON is on the line of the parser's latest event.
    fn advance_to_parser_line(&mut self) {
        while self.written_line < self.parser.line() {
            self.json.push(b'\n');
            self.written_line += 1;
        }
    }

    fn write_node(&mut self, event: Event, depth: usize) -> Result<(), Problem> {
        if depth > Limit::Depth.value() {
            return Err(Problem::TooLarge(Limit::Depth));
        }
        let Event::Node { node, anchor } = event else { return Err(invalid("expected a value")) };
        let start = self.json.len();
        match node {
            Node::Scalar { text, is_plain, tag } => {
                self.write_scalar(typed_scalar(text, is_plain, tag)?)?;
            }
            Node::Sequence => self.write_sequence(depth)?,
            Node::Mapping => self.write_mapping(depth)?,
            Node::Alias(name) => {
                let Some(anchored) = self.anchors.get(&name) else {
                    return Err(invalid("an alias has no anchor before it"));
                };
                self.json.extend(anchored);
                self.repeated_bytes += anchored.len();
            }
        }
        if let Some(name) = anchor {
            self.repeated_bytes += self.json.len() - start;
            self.anchors.insert(name, on_one_line(&self.json[start..]));
        }
        if self.repeated_bytes > Limit::Aliases.value() {
            return Err(Problem::TooLarge(Limit::Aliases));
        }
        Ok(())
    }

    fn write_scalar(&mut self, scalar: Scalar) -> Result<(), Problem> {
        let literal = match scalar {
            Scalar::Text(text) => {
                serde_json::to_writer(&mut self.json, &text).map_err(std::io::Error::from)?;
                return Ok(());
            }
            Scalar::Null => "null".into(),
            Scalar::Bool(value) => value.to_string(),
            Scalar::Integer(value) => value.to_string(),
            Scalar::Float(value) if value.is_finite() => value.to_string(),
            Scalar::Float(_) => {
                return Err(invalid("a number must be finite; quote it if it is text"));
            }
        };
        self.json.extend(literal.as_bytes());
        Ok(())
    }

    fn write_sequence(&mut self, depth: usize) -> Result<(), Problem> {
        self.json.push(b'[');
        loop {
            let event = self.parser.next_event()?;
            if let Event::End = event {
                self.close_collection(b']');
                return Ok(());
            }
            self.advance_to_parser_line();
            self.write_node(event, depth + 1)?;
            self.json.push(b',');
        }
    }

    fn write_mapping(&mut self, depth: usize) -> Result<(), Problem> {
        self.json.push(b'{');
        loop {
            match self.parser.next_event()? {
                Event::End => {
                    self.close_collection(b'}');
                    return Ok(());
                }
                Event::Node { node: Node::Scalar { text, is_plain: true, .. }, .. }
                    if text == "<<" =>
                {
                    self.write_merged_fields(depth)?;
                }
                key => {
                    self.advance_to_parser_line();
                    self.write_key(key, depth)?;
                    let value = self.parser.next_event()?;
                    self.write_node(value, depth + 1)?;
                    self.json.push(b',');
                }
            }
        }
    }

    fn close_collection(&mut self, bracket: u8) {
        self.json.pop_if(|last| *last == b',');
        self.json.push(bracket);
    }

    /// Writes a key and its colon. A number or a boolean becomes a string, as in kubectl.
    fn write_key(&mut self, event: Event, depth: usize) -> Result<(), Problem> {
        let start = self.json.len();
        self.write_node(event, depth + 1)?;
        match self.json.get(start) {
            Some(b'"') => {}
            Some(b'{') => {
                return Err(invalid("a key is a map, as in a template that was not rendered"));
            }
            Some(b'[' | b'n') => return Err(invalid("a key is a list or null")),
            _ => {
                self.json.insert(start, b'"');
                self.json.push(b'"');
            }
        }
        self.json.push(b':');
        Ok(())
    }

    /// Writes the fields of the map, or of the list of maps, that follows `<<`. The first map of a
    /// list overrides the others, so it is written last.
    fn write_merged_fields(&mut self, depth: usize) -> Result<(), Problem> {
        let start = self.json.len();
        let line_before = self.written_line;
        let event = self.parser.next_event()?;
        self.write_node(event, depth + 1)?;
        let merged = on_one_line(&self.json.split_off(start));
        self.written_line = line_before;
        let maps = match serde_json::from_slice::<Vec<&RawValue>>(&merged) {
            Ok(maps) => maps.into_iter().rev().map(|map| map.get().as_bytes()).collect(),
            Err(_) => vec![merged.as_slice()],
        };
        for map in maps {
            match map {
                b"{}" => {}
                [b'{', fields @ .., b'}'] => self.json.extend(fields.iter().chain(b",")),
                _ => return Err(invalid("<< takes a map or a list of maps")),
            }
        }
        Ok(())
    }
}

/// The value of a scalar, by its tag if it has one, and otherwise by how it is written.
fn typed_scalar(text: String, is_plain: bool, tag: Option<String>) -> Result<Scalar, Problem> {
    let Some(tag) = tag else {
        return Ok(if is_plain { Scalar::from_plain(text) } else { Scalar::Text(text) });
    };
    match tag.as_str() {
        "null" | "bool" | "int" | "float" => match Scalar::from_plain(text) {
            Scalar::Text(_) => Err(invalid("a value does not fit its tag")),
            scalar => Ok(scalar),
        },
        "binary" => {
            let bytes = base64::prelude::BASE64_STANDARD.decode(text.replace('\n', ""));
            let bytes = bytes.map_err(|_| invalid("a !!binary value is not base64"))?;
            Ok(Scalar::Text(String::from_utf8_lossy(&bytes).into_owned()))
        }
        _ => Ok(Scalar::Text(text)),
    }
}
