//! Splits JSON into objects. A list of any length is read an item at a time.

use std::fmt;
use std::io::Read;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::error::{Fault, Limit, Problem};
use super::window::Window;
use crate::k8s::Str;

/// The fields that say which object this is. An absent field is empty.
#[derive(Clone, Default)]
pub(super) struct Identity {
    pub api_version: Str,
    pub kind: Str,
    pub names: Names,
}

/// The names in an object's `metadata`.
#[derive(Clone, Default)]
pub(super) struct Names {
    pub namespace: Str,
    pub name: Str,
    pub generate_name: Str,
}

/// Receives what a [`Splitter`] finds.
pub(super) trait Sink {
    fn add_object(&mut self, identity: Identity, json: &[u8], line: usize) -> Result<(), Problem>;
    /// Notes a list of one kind. Even an empty one tells that there are no others of that kind.
    fn add_list(&mut self, api_version: &str, item_kind: &str);
}

/// An object that names no kind. As an item of a list such as `PodList`, it takes the list's.
struct KindlessItem {
    identity: Identity,
    json: Vec<u8>,
    line: usize,
}

/// Reads one JSON document, and gives each of its objects to a [`Sink`].
pub(super) struct Splitter<'a, R> {
    window: &'a mut Window<R>,
    sink: &'a mut dyn Sink,
    has_reached_items: bool,
}

impl<'a, R: Read> Splitter<'a, R> {
    pub(super) fn new(window: &'a mut Window<R>, sink: &'a mut dyn Sink) -> Self {
        Self { window, sink, has_reached_items: false }
    }

    /// Whether the window still holds the document from its start.
    pub(super) fn can_rewind(&self) -> bool {
        !self.has_reached_items
    }

    pub(super) fn read_document(&mut self) -> Result<(), Fault> {
        match self.read_object(0)? {
            Some(kindless) => Err(Problem::Missing("kind").on(kindless.line)),
            None => Ok(()),
        }
    }

    /// Reads an object or a list into the sink. An object that names no kind is returned instead.
    fn read_object(&mut self, depth: usize) -> Result<Option<KindlessItem>, Fault> {
        let first_byte = self.window.peek()?;
        let line = self.window.mark();
        if !self.window.eat(b'{')? {
            return Err(self.window.fault(not_an_object(first_byte)));
        }
        let mut identity = Identity::default();
        let mut waiting_items = None;
        let mut has_ended = self.window.eat(b'}')?;
        while !has_ended {
            let key: Str = self.window.value(|| Problem::Json("key must be a string".into()))?;
            self.expect(b':', "expected `:`")?;
            match key.as_str() {
                "apiVersion" => identity.api_version = self.read_string("apiVersion")?,
                "kind" => identity.kind = self.read_string("kind")?,
                "metadata" => identity.names = self.read_names()?,
                // As in kubectl, whatever has items is a list.
                "items" if self.window.eat(b'[')? => {
                    waiting_items = Some(self.read_items(&identity, depth)?);
                }
                _ => {
                    self.window.value::<Skip>(|| Problem::Json("unexpected value".into()))?;
                }
            }
            has_ended = self.read_comma_or_end(b'}', "expected `,` or `}`")?;
        }

        if identity.kind.is_empty() {
            if waiting_items.is_some() {
                return Err(Problem::Missing("kind").on(line));
            }
            return Ok(Some(KindlessItem { identity, json: self.window.marked().into(), line }));
        }
        let is_empty_list = identity.kind.ends_with("List") && identity.names.name.is_empty();
        if waiting_items.is_none() && !is_empty_list {
            let json = self.window.marked();
            self.sink.add_object(identity, json, line).map_err(|problem| problem.on(line))?;
            return Ok(None);
        }
        if !identity.item_kind().is_empty() {
            self.sink.add_list(&identity.api_version, identity.item_kind());
        }
        for item in waiting_items.unwrap_or_default() {
            self.add_with_kind_of_list(&identity, item)?;
        }
        Ok(None)
    }

    /// Returns the items that must wait for the list's kind, which can come after them.
    fn read_items(&mut self, list: &Identity, depth: usize) -> Result<Vec<KindlessItem>, Fault> {
        // Each list within a list is two levels: its object and its array.
        if depth * 2 > Limit::Depth.value() {
            return Err(self.window.fault(Problem::TooLarge(Limit::Depth)));
        }
        self.has_reached_items = true;
        let mut waiting = Vec::new();
        let mut has_ended = self.window.eat(b']')?;
        while !has_ended {
            match self.read_object(depth + 1)? {
                Some(item) if list.kind.is_empty() || list.api_version.is_empty() => {
                    if waiting.len() == Limit::Documents.value() {
                        return Err(self.window.fault(Problem::TooLarge(Limit::Documents)));
                    }
                    waiting.push(item);
                }
                Some(item) => self.add_with_kind_of_list(list, item)?,
                None => {}
            }
            has_ended = self.read_comma_or_end(b']', "expected `,` or `]`")?;
        }
        Ok(waiting)
    }

    fn add_with_kind_of_list(&mut self, list: &Identity, item: KindlessItem) -> Result<(), Fault> {
        let KindlessItem { mut identity, json, line } = item;
        identity.api_version = list.api_version.clone();
        identity.kind = list.item_kind().into();
        if identity.kind.is_empty() {
            return Err(Problem::Missing("kind").on(line));
        }
        let json = with_field(&json, "apiVersion", &identity.api_version);
        let json = with_field(&json, "kind", &identity.kind);
        self.sink.add_object(identity, &json, line).map_err(|problem| problem.on(line))
    }

    /// Reads the value of `field`. A null is the empty string.
    fn read_string(&mut self, field: &'static str) -> Result<Str, Fault> {
        let mistyped = || Problem::Mistyped { field, expected: "a string" };
        self.window.value(mistyped).map(Option::unwrap_or_default)
    }

    fn read_names(&mut self) -> Result<Names, Fault> {
        let expected = "a map whose name and namespace are strings";
        let mistyped = || Problem::Mistyped { field: "metadata", expected };
        self.window.value(mistyped).map(Option::unwrap_or_default)
    }

    /// Moves past `byte`, or fails with `message` if something else comes next.
    fn expect(&mut self, byte: u8, message: &str) -> Result<(), Fault> {
        if self.window.eat(byte)? {
            return Ok(());
        }
        let problem = match self.window.peek()? {
            Some(_) => Problem::Json(message.into()),
            None => Problem::Truncated,
        };
        Err(self.window.fault(problem))
    }

    /// Moves past the comma or the `bracket` that follows a value, and returns whether it was the
    /// bracket.
    fn read_comma_or_end(&mut self, bracket: u8, message: &str) -> Result<bool, Fault> {
        if self.window.eat(b',')? {
            return Ok(false);
        }
        self.expect(bracket, message)?;
        Ok(true)
    }
}

/// What is wrong with a value that starts with this byte where an object was expected.
fn not_an_object(first_byte: Option<u8>) -> Problem {
    match first_byte {
        None => Problem::Truncated,
        Some(b'[') => Problem::NotAnObject("an array"),
        Some(b'"') => Problem::NotAnObject("plain text"),
        Some(b']' | b'}' | b',' | b':') => Problem::Json("expected an object".into()),
        Some(_) => Problem::NotAnObject("a single value"),
    }
}

impl Identity {
    /// `Pod` for a `PodList`. It is empty for a `List`, and for a kind that is no list.
    fn item_kind(&self) -> &str {
        self.kind.strip_suffix("List").unwrap_or_default()
    }
}

/// A JSON object with one more field. The field goes last, where it overrides an earlier one of
/// its key and moves no line.
pub(super) fn with_field(object: &[u8], key: &str, value: &str) -> Vec<u8> {
    let open = object.strip_suffix(b"}").unwrap_or(object);
    let comma = if open.trim_ascii() == b"{" { "" } else { "," };
    [open, format!("{comma}\"{key}\":{}}}", serde_json::Value::from(value)).as_bytes()].concat()
}

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Names {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(key) = fields.next_key::<Str>()? {
            let field = match key.as_str() {
                "name" => &mut self.name,
                "namespace" => &mut self.namespace,
                "generateName" => &mut self.generate_name,
                _ => {
                    fields.next_value::<Skip>()?;
                    continue;
                }
            };
            *field = fields.next_value::<Option<Str>>()?.unwrap_or_default();
        }
        Ok(self)
    }
}

/// Any value, which is read and dropped. Unlike serde's `IgnoredAny`, it is held to the limit on nesting.
struct Skip;

impl<'de> Deserialize<'de> for Skip {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! skip_scalars {
    ($($visit:ident($($type:ty)?))*) => {
        $(fn $visit<E>(self $(, _: $type)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Skip {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    skip_scalars! {
        visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Self, A::Error> {
        while elements.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        while fields.next_entry::<serde::de::IgnoredAny, Self>()?.is_some() {}
        Ok(self)
    }
}
