//! Splits JSON into objects. A list of any length is read an item at a time.

use std::fmt;
use std::io::Read;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::error::{Fault, Limit, Problem};
use super::window::Window;
use crate::k8s::Str;

/// What says which object this is. An absent field is empty.
#[derive(Clone, Default)]
pub(super) struct Head {
    pub api_version: Str,
    pub kind: Str,
    pub names: Names,
}

#[derive(Clone, Default)]
pub(super) struct Names {
    pub namespace: Str,
    pub name: Str,
    pub generate_name: Str,
}

pub(super) trait Sink {
    fn object(&mut self, head: Head, json: &[u8], line: usize) -> Result<(), Problem>;
    /// A list of one kind, which tells that there are no others even when it is empty.
    fn listed(&mut self, api_version: &str, kind: &str);
}

/// An item that has no kind of its own, as in the API's `PodList`, and takes its list's.
struct Untyped {
    head: Head,
    json: Vec<u8>,
    line: usize,
}

/// How far a document was read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    /// The window still holds all of it.
    Opening,
    Items,
}

pub(super) struct Splitter<'a, R> {
    window: &'a mut Window<R>,
    sink: &'a mut dyn Sink,
    pub progress: Progress,
}

impl<'a, R: Read> Splitter<'a, R> {
    pub(super) fn new(window: &'a mut Window<R>, sink: &'a mut dyn Sink) -> Self {
        Self { window, sink, progress: Progress::Opening }
    }

    pub(super) fn document(&mut self) -> Result<(), Fault> {
        match self.object(0)? {
            Some(untyped) => Err(Problem::Missing("kind").on(untyped.line)),
            None => Ok(()),
        }
    }

    fn object(&mut self, depth: usize) -> Result<Option<Untyped>, Fault> {
        let first = self.window.peek()?;
        let line = self.window.mark();
        if !self.window.eat(b'{')? {
            return Err(self.window.fault(match first {
                None => Problem::Truncated,
                Some(b'[') => Problem::NotAnObject("an array"),
                Some(b'"') => Problem::NotAnObject("plain text"),
                Some(b']' | b'}' | b',' | b':') => Problem::Json("expected an object".into()),
                Some(_) => Problem::NotAnObject("a single value"),
            }));
        }
        let mut head = Head::default();
        let mut items = None;
        let mut ended = self.window.eat(b'}')?;
        while !ended {
            let key: Str = self.window.value(|| Problem::Json("key must be a string".into()))?;
            self.expect(b':', "expected `:`")?;
            match key.as_str() {
                "apiVersion" => head.api_version = self.string("apiVersion")?,
                "kind" => head.kind = self.string("kind")?,
                "metadata" => head.names = self.names()?,
                // As in kubectl, whatever has items is a list.
                "items" if self.window.eat(b'[')? => items = Some(self.items(&head, depth)?),
                _ => {
                    self.window.value(|| Problem::Json("unexpected value".into())).map(|Skip| ())?
                }
            }
            ended = self.ends(b'}', "expected `,` or `}`")?;
        }

        if head.kind.is_empty() {
            let json = self.window.marked().into();
            return match items {
                None => Ok(Some(Untyped { head, json, line })),
                Some(_) => Err(Problem::Missing("kind").on(line)),
            };
        }
        if items.is_none() && !(head.kind.ends_with("List") && head.names.name.is_empty()) {
            let added = self.sink.object(head, self.window.marked(), line);
            return added.map(|()| None).map_err(|problem| problem.on(line));
        }
        if !head.item_kind().is_empty() {
            self.sink.listed(&head.api_version, head.item_kind());
        }
        items.into_iter().flatten().try_for_each(|item| self.adopt(&head, item))?;
        Ok(None)
    }

    /// Returns the items that must wait for the list's kind, which can come after them.
    fn items(&mut self, list: &Head, depth: usize) -> Result<Vec<Untyped>, Fault> {
        if depth * 2 > Limit::Depth.value() {
            return Err(self.window.fault(Problem::TooLarge(Limit::Depth)));
        }
        self.progress = Progress::Items;
        let mut waiting = Vec::new();
        let mut ended = self.window.eat(b']')?;
        while !ended {
            match self.object(depth + 1)? {
                Some(item) if list.kind.is_empty() || list.api_version.is_empty() => {
                    if waiting.len() == Limit::Documents.value() {
                        return Err(self.window.fault(Problem::TooLarge(Limit::Documents)));
                    }
                    waiting.push(item);
                }
                Some(item) => self.adopt(list, item)?,
                None => {}
            }
            ended = self.ends(b']', "expected `,` or `]`")?;
        }
        Ok(waiting)
    }

    fn adopt(&mut self, list: &Head, item: Untyped) -> Result<(), Fault> {
        let Untyped { head, json, line } = item;
        let (api_version, kind) = (list.api_version.clone(), Str::from(list.item_kind()));
        if kind.is_empty() {
            return Err(Problem::Missing("kind").on(line));
        }
        let json = with_field(&with_field(&json, "apiVersion", &api_version), "kind", &kind);
        let head = Head { api_version, kind, ..head };
        self.sink.object(head, &json, line).map_err(|problem| problem.on(line))
    }

    fn string(&mut self, field: &'static str) -> Result<Str, Fault> {
        let mistyped = || Problem::Mistyped { field, expected: "a string" };
        self.window.value(mistyped).map(Option::unwrap_or_default)
    }

    fn names(&mut self) -> Result<Names, Fault> {
        let expected = "a map whose name and namespace are strings";
        let mistyped = || Problem::Mistyped { field: "metadata", expected };
        self.window.value(mistyped).map(Option::unwrap_or_default)
    }

    fn expect(&mut self, byte: u8, otherwise: &str) -> Result<(), Fault> {
        if self.window.eat(byte)? {
            return Ok(());
        }
        let ended = self.window.peek()?.is_none();
        Err(self.window.fault(if ended {
            Problem::Truncated
        } else {
            Problem::Json(otherwise.into())
        }))
    }

    /// Moves past the comma or the `bracket` that follows a value.
    fn ends(&mut self, bracket: u8, otherwise: &str) -> Result<bool, Fault> {
        if self.window.eat(b',')? {
            return Ok(false);
        }
        self.expect(bracket, otherwise).map(|()| true)
    }
}

impl Head {
    fn item_kind(&self) -> &str {
        self.kind.strip_suffix("List").unwrap_or_default()
    }
}

/// A JSON object with one more field. It goes last, where it overrides and moves no line.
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

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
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

/// Any value. Unlike serde's `IgnoredAny`, it is held to the limit on nesting.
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

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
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
