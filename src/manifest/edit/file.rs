//! One file's text, as its documents and what stands between them.

use std::fs;
use std::io::Write;
use std::path::Path;

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::{Refusal, edit_document, is_crlf, parse, served};
use crate::k8s::{Kind, Scope, group_of};
use crate::manifest::load::is_separator;
use crate::manifest::window::lines_in;
use crate::manifest::{Format, locate, print};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The text of a YAML or JSON file, with the edits that are not saved yet.
pub struct File {
    format: Format,
    parts: Vec<Part>,
}

/// A document, or the text between two documents.
#[derive(Default)]
struct Part {
    text: String,
    /// What the text means. It is null for a part that is no document.
    value: Value,
    /// The part as it was when the file was opened, if it has changed. It is empty for a new part.
    before: Option<Box<Part>>,
}

/// Where an object is in a [`File`].
struct ObjectPosition {
    part: usize,
    /// The JSON pointer to the object in its part's value.
    pointer: String,
}

/// The objects of a file, by the namespace and the name that their text gives.
type ObjectsByName<'a> = FxHashMap<(Option<&'a str>, &'a Value), Vec<ObjectPosition>>;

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

/// A change to one object of a file.
pub struct ObjectEdit<'a> {
    /// The object as it was read, with the namespace that a server would store.
    pub original: &'a Value,
    /// Whether the object's own text names its namespace.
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

    /// Text that the file did not have when it was opened.
    fn added(text: &str, line_end: &str) -> Self {
        Self { before: Some(Box::default()), ..Self::filler(&text.replace('\n', line_end)) }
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

    /// Makes the edits, and returns the outcome of each. Those of one document succeed or fail
    /// together.
    pub fn edit(&mut self, edits: &[ObjectEdit<'_>]) -> Vec<Result<(), Refusal>> {
        let by_name = self.objects_by_name();
        let mut wanted_values: FxHashMap<usize, Value> = FxHashMap::default();
        let mut edited_parts = Vec::new();
        for edit in edits {
            let position = self.find_object(edit, &by_name);
            edited_parts.push(position.map(|position| position.part));
            let Some(ObjectPosition { part, pointer }) = position else { continue };
            let value =
                wanted_values.entry(*part).or_insert_with(|| self.parts[*part].value.clone());
            if let Some(object) = value.pointer_mut(pointer) {
                (edit.change)(object);
            }
        }
        let mut outcomes = FxHashMap::default();
        for (part, value) in wanted_values {
            outcomes.insert(part, self.set_value(part, &value));
        }
        let outcome = |part: Option<usize>| match part {
            Some(part) => outcomes[&part].clone(),
            None => Err(Refusal::Changed),
        };
        edited_parts.into_iter().map(outcome).collect()
    }

    /// Edits the first document, for a file such as a kustomization that holds no object.
    pub fn edit_first_document(&mut self, change: &dyn Fn(&mut Value)) -> Result<(), Refusal> {
        let position = self.parts.iter().position(|part| part.value.is_object());
        let position = position.ok_or(Refusal::Changed)?;
        let mut value = self.parts[position].value.clone();
        change(&mut value);
        self.set_value(position, &value)
    }

    fn objects_by_name(&self) -> ObjectsByName<'_> {
        let mut by_name = ObjectsByName::default();
        for (part, Part { value, .. }) in self.parts.iter().enumerate() {
            for (pointer, object) in objects_in(value, "") {
                let key = (namespace_of(object), &object["metadata"]["name"]);
                by_name.entry(key).or_default().push(ObjectPosition { part, pointer });
            }
        }
        by_name
    }

    /// The object that an edit is for. Of two with one identity, the later one was judged.
    fn find_object<'a, 'key>(
        &self,
        edit: &ObjectEdit<'key>,
        by_name: &'a ObjectsByName<'key>,
    ) -> Option<&'a ObjectPosition> {
        let original = edit.original;
        let namespace = if edit.names_namespace { namespace_of(original) } else { None };
        let namesakes = by_name.get(&(namespace, &original["metadata"]["name"]))?;
        namesakes.iter().rev().find(|position| {
            let written = self.parts[position.part].value.pointer(&position.pointer);
            written.is_some_and(|written| edit.is_for(written))
        })
    }

    /// Adds objects as documents of their own. A file of one JSON value stays one value: a `List`.
    pub fn append(&mut self, objects: &[&Value]) -> Result<(), Refusal> {
        if objects.is_empty() {
            return Ok(());
        }
        let text = self.text();
        let line_end = if is_crlf(&text) { "\r\n" } else { "\n" };
        let mut added = String::from(if text.ends_with('\n') { "" } else { "\n" });
        if self.format == Format::Yaml {
            if !text.lines().next_back().is_some_and(|line| is_separator(line.as_bytes())) {
                added += "---\n";
            }
            let documents: Vec<String> = objects.iter().map(|object| print::yaml(object)).collect();
            added += &documents.join("---\n");
            self.parts.push(Part::added(&added, line_end));
            return Ok(());
        }
        if let Some(list) = self.parts.iter().rposition(|part| part.value["kind"] == "List") {
            let text = with_items(&self.parts[list].text, objects, line_end);
            self.replace(list, &text.ok_or(Refusal::Syntax)?);
            return Ok(());
        }
        let is_value = |position: &usize| !self.parts[*position].value.is_null();
        let values: Vec<usize> = (0..self.parts.len()).filter(is_value).collect();
        if let [only] = values[..] {
            return self.wrap_in_list(only, objects, line_end);
        }
        added.extend(objects.iter().map(|object| format!("{object:#}\n")));
        self.parts.push(Part::added(&added, line_end));
        Ok(())
    }

    /// Makes the JSON object at `position` the first item of a `List` that holds `objects` too.
    fn wrap_in_list(
        &mut self,
        position: usize,
        objects: &[&Value],
        line_end: &str,
    ) -> Result<(), Refusal> {
        // Another program may read any other kind, such as an OpenShift Template, and take no List.
        if built_in_kind(&self.parts[position].value).is_none() {
            return Err(Refusal::OneValue);
        }
        let items: String = objects.iter().map(|object| format!(",\n{object:#}")).collect();
        self.parts.insert(position + 1, Part::added(&(items + "\n]}"), line_end));
        let opening = "{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [\n";
        self.parts.insert(position, Part::added(opening, line_end));
        Ok(())
    }

    /// Edits the text of a part so that it means `value`.
    fn set_value(&mut self, position: usize, value: &Value) -> Result<(), Refusal> {
        self.replace(position, &edit_document(&self.parts[position].text, value)?);
        Ok(())
    }

    fn replace(&mut self, position: usize, text: &str) {
        let part = &mut self.parts[position];
        let mut old = std::mem::replace(part, Part::new(text));
        part.before = Some(old.before.take().unwrap_or_else(|| Box::new(old)));
    }

    /// The documents that differ from the file as it was opened, in order.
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
            // Only root can keep another owner, as it must in a container over a mounted checkout.
            let _ = fchown(new.as_file(), Some(old.uid()), Some(old.gid()));
        }
        new.as_file().set_permissions(old.permissions())?;
        new.as_file().sync_all()?;
        new.persist(&path).map_err(|failure| failure.error)?;
        Ok(())
    }
}

impl ObjectEdit<'_> {
    /// Whether an object of the file is the one that was judged, and has not changed since.
    fn is_for(&self, written: &Value) -> bool {
        let namespace = written["metadata"]["namespace"].as_str().filter(|name| !name.is_empty());
        let mut filled = written.clone();
        // An item of a list of one kind may leave out its apiVersion and its kind.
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
    let added: Vec<String> = objects.iter().map(|object| format!("{line_end}{object}")).collect();
    Some(format!("{head}{comma}{}{}", added.join(","), &list[head.len()..]))
}

fn built_in_kind(object: &Value) -> Option<&'static Kind> {
    Kind::built_in(group_of(object["apiVersion"].as_str()?), object["kind"].as_str()?)
}

/// The namespace that an object's text names. The one that charts often put on a cluster-scoped
/// object, such as a ClusterRole, does not count.
fn namespace_of(object: &Value) -> Option<&str> {
    if built_in_kind(object).is_some_and(|kind| kind.scope == Scope::Cluster) {
        return None;
    }
    object["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
}

/// The objects of a document, each with its JSON pointer.
fn objects_in<'a>(value: &'a Value, pointer: &str) -> Vec<(String, &'a Value)> {
    let mut objects = Vec::new();
    if value["metadata"].is_object() {
        objects.push((pointer.into(), value));
    }
    for (index, item) in value["items"].as_array().into_iter().flatten().enumerate() {
        objects.extend(objects_in(item, &format!("{pointer}/items/{index}")));
    }
    objects
}

/// The parts of a text that is JSON values in a row. `None` for any other text.
fn json_values(text: &str) -> Option<Vec<Part>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let mut parts = Vec::new();
    let mut start = 0;
    while let Some(value) = values.next() {
        let value = value.ok()?;
        let end = values.byte_offset();
        parts.push(Part { text: text[start..end].into(), value, before: None });
        start = end;
    }
    parts.push(Part::filler(&text[start..]));
    if start > 0 { Some(parts) } else { None }
}

/// The parts of a YAML text: its documents, and the `---` lines between them.
fn yaml_documents(text: &str) -> Vec<Part> {
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let is_content = |line: &str| !is_separator(line.as_bytes());
    let runs = lines.chunk_by(|one, next| is_content(one) == is_content(next));
    runs.map(|lines| Part::new(&lines.concat())).collect()
}
