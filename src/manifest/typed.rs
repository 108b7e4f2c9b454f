//! A file in one of the plugin's own formats, such as a profile, read into a Rust type.
//!
//! The type decides what a scalar means, where in a manifest its spelling does. So `1.30` and `no`
//! stay as they are written wherever a text is expected.

use std::fmt;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use super::error::{Limit, Problem};
use super::yaml_events::{self, Event, Node, Parser};

/// Why a text is not a value of the type, and where.
#[derive(Debug, thiserror::Error)]
pub struct TypedError {
    cause: String,
    /// Such as `.needs[0].verbs`. It is empty for the whole document.
    field: String,
    position: Option<Position>,
}

/// A line and a column, each counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Position {
    line: usize,
    column: usize,
}

/// One value of the document. An alias shares the tree of its anchor.
struct Tree {
    position: Position,
    content: Content,
    /// About how many bytes the value has with its aliases written out.
    size: usize,
    /// How many levels the value has with its aliases written out.
    height: usize,
}

enum Content {
    Scalar {
        text: String,
        is_plain: bool,
    },
    Sequence(Vec<Rc<Tree>>),
    /// Each key is followed by its value.
    Mapping(Vec<Rc<Tree>>),
}

/// Reads the one document of a text. A text with no document is read as an empty value.
pub fn read_typed<T: DeserializeOwned>(text: &str) -> Result<T, TypedError> {
    match yaml_events::parse(text, read_document) {
        Ok(tree) => tree.read(std::marker::PhantomData),
        Err(fault) => Err(de::Error::custom(format!("{} at line {}", fault.problem, fault.line))),
    }
}

const START: Position = Position { line: 1, column: 1 };

fn read_document(parser: &mut Parser<'_>) -> Result<Rc<Tree>, Problem> {
    let Some(tree) = read_tree(parser, &mut FxHashMap::default(), 0)? else {
        let content = Content::Scalar { text: String::new(), is_plain: true };
        return Ok(Rc::new(Tree { position: START, content, size: 0, height: 0 }));
    };
    match parser.next_event()? {
        Event::StreamEnd => Ok(tree),
        _ => Err(Problem::Yaml("there is more than one document".into())),
    }
}

/// The next value, or `None` at the end of a collection or of the text.
fn read_tree(
    parser: &mut Parser<'_>,
    anchors: &mut FxHashMap<String, Rc<Tree>>,
    depth: usize,
) -> Result<Option<Rc<Tree>>, Problem> {
    let Event::Node { node, anchor } = parser.next_event()? else { return Ok(None) };
    if depth > Limit::Depth.value() {
        return Err(Problem::TooLarge(Limit::Depth));
    }
    let position = Position { line: parser.line(), column: parser.column() };
    let collection = match node {
        Node::Alias(name) => {
            let no_anchor = || Problem::Yaml("an alias has no anchor before it".into());
            return anchors.get(&name).cloned().map(Some).ok_or_else(no_anchor);
        }
        Node::Scalar { text, is_plain, tag } => {
            let size = text.len() + 1;
            let is_plain = is_plain && tag.as_deref() != Some("str");
            let content = Content::Scalar { text, is_plain };
            return Ok(Some(anchored(
                Tree { position, content, size, height: 0 },
                anchor,
                anchors,
            )));
        }
        Node::Sequence => Content::Sequence,
        Node::Mapping => Content::Mapping,
    };
    let mut children = Vec::new();
    let mut size = 1;
    let mut height = 0;
    while let Some(child) = read_tree(parser, anchors, depth + 1)? {
        size += child.size;
        height = height.max(child.height + 1);
        if size > Limit::Object.value() {
            return Err(Problem::TooLarge(Limit::Object));
        }
        if height > Limit::Depth.value() {
            return Err(Problem::TooLarge(Limit::Depth));
        }
        children.push(child);
    }
    let tree = Tree { position, content: collection(children), size, height };
    Ok(Some(anchored(tree, anchor, anchors)))
}

/// Records the tree under its anchor, if it has one.
fn anchored(
    tree: Tree,
    anchor: Option<String>,
    anchors: &mut FxHashMap<String, Rc<Tree>>,
) -> Rc<Tree> {
    let tree = Rc::new(tree);
    if let Some(name) = anchor {
        anchors.insert(name, tree.clone());
    }
    tree
}

impl Tree {
    /// Reads the value, and puts its position on an error that has none.
    fn read<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value, TypedError> {
        seed.deserialize(self).map_err(|mut error| {
            error.position.get_or_insert(self.position);
            error
        })
    }

    /// The text of a scalar that has no quotes.
    fn plain_text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { text, is_plain: true } => Some(text),
            _ => None,
        }
    }

    fn is_null(&self) -> bool {
        matches!(self.plain_text(), Some("" | "~" | "null" | "Null" | "NULL"))
    }

    fn is_empty(&self) -> bool {
        self.plain_text() == Some("")
    }
}

impl<'de> de::Deserializer<'de> for &Tree {
    type Error = TypedError;

    /// Where the type does not decide, a scalar means what it does in YAML 1.2.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypedError> {
        match &self.content {
            Content::Sequence(elements) => visitor.visit_seq(Children::of(elements)),
            Content::Mapping(fields) => visitor.visit_map(Children::of(fields)),
            Content::Scalar { text, is_plain: false } => visitor.visit_str(text),
            Content::Scalar { .. } if self.is_null() => visitor.visit_unit(),
            Content::Scalar { text, .. } => match (text.as_str(), text.parse()) {
                ("true" | "True" | "TRUE", _) => visitor.visit_bool(true),
                ("false" | "False" | "FALSE", _) => visitor.visit_bool(false),
                (_, Ok(number)) => visitor.visit_u64(number),
                (_, Err(_)) => visitor.visit_str(text),
            },
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypedError> {
        match &self.content {
            Content::Scalar { text, .. } => visitor.visit_str(text),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypedError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypedError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypedError> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypedError> {
        if self.is_empty() {
            return visitor.visit_seq(Children::of(&[]));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypedError> {
        match &self.content {
            _ if self.is_empty() => visitor.visit_map(Children::of(&[])),
            // serde would take a list for a struct's fields in their order.
            Content::Sequence(_) => Err(de::Error::invalid_type(de::Unexpected::Seq, &visitor)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, TypedError> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, TypedError> {
        match &self.content {
            Content::Scalar { text, .. } => visitor.visit_enum(text.as_str().into_deserializer()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypedError> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct
    }
}

/// Hands serde the children of a sequence or of a mapping, one at a time.
struct Children<'a> {
    children: &'a [Rc<Tree>],
    next: usize,
}

impl<'a> Children<'a> {
    fn of(children: &'a [Rc<Tree>]) -> Self {
        Self { children, next: 0 }
    }

    fn read_next<'de, S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, TypedError> {
        let Some(child) = self.children.get(self.next) else { return Ok(None) };
        self.next += 1;
        child.read(seed).map(Some)
    }
}

impl<'de> de::SeqAccess<'de> for Children<'_> {
    type Error = TypedError;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, TypedError> {
        let index = self.next;
        self.read_next(seed).map_err(|error| error.inside(&format!("[{index}]")))
    }
}

impl<'de> de::MapAccess<'de> for Children<'_> {
    type Error = TypedError;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, TypedError> {
        self.read_next(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<S::Value, TypedError> {
        let key = match self.children[..self.next].last().map(|key| &key.content) {
            Some(Content::Scalar { text, .. }) => text.as_str(),
            _ => "?",
        };
        let value = self.read_next(seed).map_err(|error| error.inside(&format!(".{key}")))?;
        value.ok_or_else(|| de::Error::custom("a key has no value"))
    }
}

impl TypedError {
    /// The same error, seen from the collection that holds its value at `step`.
    fn inside(mut self, step: &str) -> Self {
        self.field.insert_str(0, step);
        self
    }
}

impl de::Error for TypedError {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self { cause: cause.to_string(), field: String::new(), position: None }
    }
}

impl fmt::Display for TypedError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.field.is_empty() {
            write!(formatter, "{}: ", self.field.trim_start_matches('.'))?;
        }
        formatter.write_str(&self.cause)?;
        match self.position {
            Some(position) if position != START => {
                write!(formatter, " at line {} column {}", position.line, position.column)
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Default, PartialEq, serde::Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Sample {
        names: Vec<String>,
        others: Vec<String>,
        text: Option<String>,
        flag: bool,
    }

    #[test]
    fn the_type_decides_what_a_scalar_means() {
        let text = "names: &all [1.30, no, 007, true, ~]\nothers: *all\ntext: ~\nflag: True\n";
        let names = ["1.30", "no", "007", "true", "~"].map(String::from).to_vec();
        let expected = Sample { others: names.clone(), names, text: None, flag: true };
        assert_eq!(read_typed::<Sample>(text).unwrap(), expected);
        for empty in ["", "# nothing\n", "names:\n", "{}"] {
            assert_eq!(read_typed::<Sample>(empty).unwrap(), Sample::default(), "{empty}");
        }
    }

    #[test]
    fn an_error_names_its_field_and_position() {
        for (text, expected) in [
            (
                "names: [a, [b]]",
                "names[1]: invalid type: sequence, expected a string at line 1 column 12",
            ),
            (
                "\nflag: yes",
                "flag: invalid type: string \"yes\", expected a boolean at line 2 column 7",
            ),
            ("flag: true\nflag: false", "duplicate field `flag`"),
            ("[[a], [b]]", "invalid type: sequence, expected struct Sample"),
            ("{}\n---\n{}", "invalid YAML: there is more than one document at line 3"),
            ("names: *a", "invalid YAML: an alias has no anchor before it at line 1"),
        ] {
            assert_eq!(read_typed::<Sample>(text).unwrap_err().to_string(), expected);
        }
    }

    #[test]
    fn aliases_cannot_make_a_small_file_huge() {
        let mut text = "a0: &a0 [x, x]\n".to_owned();
        for level in 1..40 {
            text += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        }
        let error = read_typed::<serde_json::Value>(&text).unwrap_err().to_string();
        assert!(error.starts_with("it is past the limit of 64 MiB"), "{error}");
    }
}
