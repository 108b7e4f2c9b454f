//! One file's text, as its documents and what stands between them.

use std::fs;
use std::io::Write;
use std::path::Path;

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::{Refusal, document, is_crlf, parse, served};
use crate::k8s::{Kind, Scope, group_of};
use crate::manifest::load::is_separator;
use crate::manifest::window::lines_in;
use crate::manifest::{Format, locate, print};

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub struct File {
    format: Format,
    parts: Vec<Part>,
}

#[derive(Default)]
struct Part {
    text: String,
    /// Null for what is no document.
    value: Value,
    /// What it was when the file was opened, if it has changed. That is empty for a new part.
    before: Option<Box<Part>>,
}

/// A document that an edit has changed or added.
pub struct ChangedDocument<'a> {
    pub before: DocumentText<'a>,
    pub after: DocumentText<'a>,
    /// How many lines the file has above it, before and after.
    pub lines_above: (usize, usize),
}

/// A document as it is written, and what it means.
pub struct DocumentText<'a> {
    pub text: &'a str,
    pub value: &'a Value,
}

pub struct ObjectEdit<'a> {
    /// The object as it was read, with the namespace that a server would store.
    pub original: &'a Value,
    pub names_namespace: bool,
    pub change: Box<dyn Fn(&mut Value) + 'a>,
}

impl Part {
    fn new(text: &str) -> Self {
        Self { text: text.into(), value: parse(text).unwrap_or_default(), before: None }
    }

    /// Text that stands between documents.
    fn filler(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    fn as_document(&self) -> DocumentText<'_> {
        DocumentText { text: &self.text, value: &self.value }
    }
}

impl File {
    pub fn open(path: &Path) -> Result<Self, Refusal> {
        if fs::metadata(path)?.permissions().readonly() {
            return Err(Refusal::ReadOnly);
        }
        Ok(Self::new(&String::from_utf8(fs::read(path)?).or(Err(Refusal::Encoding))?))
    }

    pub fn new(text: &str) -> Self {
        let body = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let (format, mut parts) = match json_values(body) {
            Some(parts) => (Format::Json, parts),
            None => (Format::Yaml, yaml_documents(body)),
        };
        parts.insert(0, Part::filler(&text[..text.len() - body.len()]));
        Self { format, parts }
    }

    pub fn text(&self) -> String {
        self.parts.iter().map(|part| part.text.as_str()).collect()
    }

    /// The outcome of each edit. Those of one document succeed or fail together.
    pub fn edit(&mut self, edits: &[ObjectEdit<'_>]) -> Vec<Result<(), Refusal>> {
        // By the namespace and the name that an object's text gives.
        let mut by_name: FxHashMap<_, Vec<(usize, String)>> = FxHashMap::default();
        for (position, part) in self.parts.iter().enumerate() {
            for (pointer, object) in objects(&part.value, "") {
                let key = (namespace_of(object), &object["metadata"]["name"]);
                by_name.entry(key).or_default().push((position, pointer));
            }
        }
        let mut wanted: FxHashMap<usize, Value> = FxHashMap::default();
        let mut place = |edit: &ObjectEdit<'_>| {
            let name = &edit.original["metadata"]["name"];
            let namesakes = by_name.get(&(edit.written_namespace(), name))?;
            // Of two objects with one identity, the later one was judged.
            let (position, pointer) = namesakes.iter().rev().find(|(position, pointer)| {
                let written = self.parts[*position].value.pointer(pointer);
                written.is_some_and(|written| edit.is_for(written))
            })?;
            let value =
                wanted.entry(*position).or_insert_with(|| self.parts[*position].value.clone());
            (edit.change)(value.pointer_mut(pointer)?);
            Some(*position)
        };
        let positions = Vec::from_iter(edits.iter().map(&mut place));
        let outcomes: FxHashMap<_, _> =
            wanted.iter().map(|(&position, value)| (position, self.set(position, value))).collect();
        let outcome = |position: Option<usize>| outcomes.get(&position?).cloned();
        positions.into_iter().map(|it| outcome(it).unwrap_or(Err(Refusal::Changed))).collect()
    }

    /// Adds objects as documents of their own. A file of one JSON value stays one value: a `List`.
    pub fn append(&mut self, objects: &[&Value]) -> Result<(), Refusal> {
        if objects.is_empty() {
            return Ok(());
        }
        let text = self.text();
        let line_end = if is_crlf(&text) { "\r\n" } else { "\n" };
        let added = |text: String| Part {
            before: Some(Box::default()),
            ..Part::filler(&text.replace('\n', line_end))
        };
        let mut new = String::from(if text.ends_with('\n') { "" } else { "\n" });
        if self.format == Format::Yaml {
            if !text.lines().next_back().is_some_and(|line| is_separator(line.as_bytes())) {
                new += "---\n";
            }
            new += &Vec::from_iter(objects.iter().map(|object| print::yaml(object))).join("---\n");
            self.parts.push(added(new));
            return Ok(());
        }
        if let Some(position) = self.parts.iter().rposition(|part| part.value["kind"] == "List") {
            let text = with_items(&self.parts[position].text, objects, line_end);
            self.replace(position, &text.ok_or(Refusal::Syntax)?);
            return Ok(());
        }
        let values =
            (0..self.parts.len()).filter(|position| !self.parts[*position].value.is_null());
        let [only] = Vec::from_iter(values)[..] else {
            new.extend(objects.iter().map(|object| format!("{object:#}\n")));
            self.parts.push(added(new));
            return Ok(());
        };
        // Another program may read any other kind, such as an OpenShift Template, and take no List.
        if built_in_kind(&self.parts[only].value).is_none() {
            return Err(Refusal::OneValue);
        }
        let items = String::from_iter(objects.iter().map(|object| format!(",\n{object:#}")));
        self.parts.insert(only + 1, added(items + "\n]}"));
        let opening = "{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [\n";
        self.parts.insert(only, added(opening.into()));
        Ok(())
    }

    fn set(&mut self, position: usize, value: &Value) -> Result<(), Refusal> {
        self.replace(position, &document(&self.parts[position].text, value)?);
        Ok(())
    }

    fn replace(&mut self, position: usize, text: &str) {
        let part = &mut self.parts[position];
        let mut old = std::mem::replace(part, Part::new(text));
        part.before = Some(old.before.take().unwrap_or_else(|| Box::new(old)));
    }

    /// What differs from the file as it was opened, in order.
    pub fn changes(&self) -> Vec<ChangedDocument<'_>> {
        let mut changes = Vec::new();
        let mut lines_above = (0, 0);
        for part in &self.parts {
            let before = part.before.as_deref().unwrap_or(part).as_document();
            let old_lines = lines_in(before.text.as_bytes());
            if before.text != part.text {
                changes.push(ChangedDocument { before, after: part.as_document(), lines_above });
            }
            lines_above.0 += old_lines;
            lines_above.1 += lines_in(part.text.as_bytes());
        }
        changes
    }

    /// Replaces the file in one step. A symbolic link stays one, and the permissions stay.
    pub fn save(&self, path: &Path) -> Result<(), Refusal> {
        let path = fs::canonicalize(path)?;
        let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        new.write_all(self.text().as_bytes())?;
        let old = fs::metadata(&path)?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may, as in a container over a mounted checkout.
            let _ = fchown(new.as_file(), Some(old.uid()), Some(old.gid()));
        }
        new.as_file().set_permissions(old.permissions())?;
        new.as_file().sync_all()?;
        new.persist(&path).map_err(|failure| failure.error)?;
        Ok(())
    }
}

impl ObjectEdit<'_> {
    fn written_namespace(&self) -> Option<&str> {
        if self.names_namespace { namespace_of(self.original) } else { None }
    }

    fn is_for(&self, written: &Value) -> bool {
        let namespace = written["metadata"]["namespace"].as_str().filter(|it| !it.is_empty());
        let mut filled = written.clone();
        // An item of a list of one kind may leave out its own.
        for key in ["apiVersion", "kind"].into_iter().filter(|key| written[key].is_null()) {
            filled[key] = self.original[key].clone();
        }
        let stored = &self.original["metadata"]["namespace"];
        if namespace.is_none() || stored.is_null() {
            filled["metadata"]["namespace"] = stored.clone();
        }
        namespace.is_some() == self.names_namespace
            && served(filled) == served(self.original.clone())
    }
}

/// The JSON text of a list with more items, each on a line of its own.
fn with_items(list: &str, objects: &[&Value], line_end: &str) -> Option<String> {
    let start = list.len() - list.trim_start().len();
    let items = locate::nearest(&list.as_bytes()[start..], ["items"]);
    let head = list[..start + items.end].strip_suffix(']')?.trim_end();
    let comma = if head.ends_with('[') { "" } else { "," };
    let added = Vec::from_iter(objects.iter().map(|object| format!("{line_end}{object}")));
    Some(format!("{head}{comma}{}{}", added.join(","), &list[head.len()..]))
}

fn built_in_kind(object: &Value) -> Option<&'static Kind> {
    Kind::built_in(group_of(object["apiVersion"].as_str()?), object["kind"].as_str()?)
}

/// Charts often put a namespace on an object that has none, such as a ClusterRole.
fn namespace_of(object: &Value) -> Option<&str> {
    if built_in_kind(object).is_some_and(|kind| kind.scope == Scope::Cluster) {
        return None;
    }
    object["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
}

/// The objects of a document, each with its JSON pointer.
fn objects<'a>(value: &'a Value, pointer: &str) -> Vec<(String, &'a Value)> {
    let items = value["items"].as_array().into_iter().flatten().enumerate();
    let items = items.flat_map(|(index, item)| objects(item, &format!("{pointer}/items/{index}")));
    value["metadata"]
        .is_object()
        .then(|| (pointer.into(), value))
        .into_iter()
        .chain(items)
        .collect()
}

/// `None` unless the whole text is JSON values in a row.
fn json_values(text: &str) -> Option<Vec<Part>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut parts, mut start) = (Vec::new(), 0);
    while let Some(value) = values.next() {
        let (value, end) = (value.ok()?, values.byte_offset());
        parts.push(Part { text: text[start..end].into(), value, before: None });
        start = end;
    }
    parts.push(Part::filler(&text[start..]));
    (start > 0).then_some(parts)
}

fn yaml_documents(text: &str) -> Vec<Part> {
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    let is_content = |line: &str| !is_separator(line.as_bytes());
    let runs = lines.chunk_by(|one, next| is_content(one) == is_content(next));
    runs.map(|lines| Part::new(&lines.concat())).collect()
}
