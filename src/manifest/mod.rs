//! The one manifest reader: it reads what kubectl reads, with the same meaning.
//!
//! YAML becomes JSON, and JSON is split into objects that are kept as compressed text. An object is
//! decoded only when a check asks for its kind, so the other objects cost little, and a mistyped
//! field in one of them stops no run.

mod ambiguity;
mod assemble;
mod block_store;
mod documents;
pub mod edit;
mod error;
mod inventory;
mod json;
mod load;
mod locate;
mod open;
pub mod print;
mod provenance;
mod query;
mod scalar;
mod template;
#[cfg(test)]
mod tests;
mod typed;
mod window;
mod yaml;
mod yaml_events;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::k8s::{Kind, Scope, Str};
use crate::words;
pub use ambiguity::Duplicate;
pub(crate) use block_store::{BlockStore, Slot};
pub use documents::{Document, Format, split_documents};
pub use error::{InputError, Limit, Problem};
pub use inventory::{ObjectEntry, WrittenObject};
pub use open::{
    check_paths, expand, has_manifest_extension, is_folder, is_regular_file, name, text,
    text_of_any_size, whole_text,
};
pub use query::MistypedField;
pub use typed::{TypedError, read_typed};

/// How many bytes are read at a time.
const READ_SIZE: usize = 1 << 20;

/// The objects of every `-f`. A later object replaces an earlier one of the same identity.
#[derive(Clone, Default)]
pub struct Manifests {
    default_namespace: Str,
    files: Vec<InputFile>,
    /// The position in `tables` of each API group and kind.
    kinds: BTreeMap<(Str, Str), usize>,
    tables: Vec<KindTable>,
    /// The objects and the YAML documents, in the order of the input.
    entries: Vec<Entry>,
    /// The YAML documents as they were written.
    yaml_texts: BlockStore,
    /// What the checks could not decode in the files that the user did not name. Clones share it.
    mistyped_fields: Arc<Mutex<Vec<MistypedField>>>,
}

/// A file, stdin, or a text in memory that objects were read from.
#[derive(Clone)]
struct InputFile {
    /// What messages call the file.
    name: Str,
    /// `None` for a text in memory.
    path: Option<PathBuf>,
    role: FileRole,
    /// The API group and the kind of each list of one kind, such as a `PodList`.
    listed_kinds: Vec<(Str, Str)>,
}

/// How a file came to be in the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileRole {
    /// The user named the file, so a mistyped field in it ends the run.
    Named,
    /// The file was found in a folder.
    Found,
    /// The text is one document that kustomize or Helm printed.
    Rendered,
}

/// The objects of one kind, in the order of the input.
#[derive(Clone, Default)]
struct KindTable {
    /// `None` for a kind that is not built in, whose scope is unknown.
    scope: Option<Scope>,
    records: Vec<Record>,
    /// The position in `records` of the last object with each namespace and name.
    index: FxHashMap<(Str, Str), u32>,
    store: BlockStore,
}

/// One object: its identity, its JSON, and where it is written.
#[derive(Clone)]
struct Record {
    namespace: Str,
    /// The object's `generateName`, if it has no name.
    name: Str,
    has_generated_name: bool,
    /// Whether the text names a namespace.
    has_namespace: bool,
    /// Whether the text holds the prefix of our annotations. Other objects are not decoded for them.
    mentions_safeops: bool,
    /// Whether a later object has the same identity.
    is_replaced: bool,
    json: Slot,
    /// The position in `Manifests::files`.
    file: u32,
    document: u32,
    line: u32,
}

/// One step of the input.
#[derive(Clone, Copy)]
enum Entry {
    Object {
        table: u32,
        record: u32,
    },
    /// A YAML document, which holds the `object_count` objects just before this entry.
    Yaml {
        text: Slot,
        object_count: usize,
    },
}

impl Manifests {
    /// Holds no object yet. An object that names no namespace will be put in `default_namespace`.
    pub fn new(default_namespace: &str) -> Self {
        Self { default_namespace: default_namespace.into(), ..Self::default() }
    }

    /// Reads files, as [`expand`] lists them.
    pub fn read(paths: &[PathBuf], default_namespace: &str) -> Result<Self, InputError> {
        let mut manifests = Self::new(default_namespace);
        let mut documents = 0;
        for path in paths {
            documents += manifests.add_file(path, FileRole::Named)?;
        }
        // One empty file among others is fine: it is what `-o yaml` prints with nothing to fix.
        if documents == 0 && !paths.is_empty() {
            let names = manifests.files.iter().map(|file| &file.name);
            return Err(InputError::Empty(words::list(names)));
        }
        Ok(manifests)
    }

    /// Reads one more file, and returns the number of its documents. A file that fails is counted
    /// too, with the objects before its fault.
    pub fn add_file(&mut self, path: &Path, role: FileRole) -> Result<usize, InputError> {
        let file = InputFile::on_disk(path, role);
        match text(path) {
            Ok(text) => self.load(file, text, READ_SIZE),
            Err(source) => {
                self.files.push(file);
                Err(InputError::Unreadable { file: open::name(path), source })
            }
        }
    }

    /// Like [`Self::add_file`], with `text` in place of what the file holds.
    pub fn add_text(&mut self, path: &Path, text: &str, role: FileRole) -> Result<(), InputError> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let read_size = READ_SIZE.min(text.len() + 1);
        self.load(InputFile::on_disk(path, role), text.as_bytes(), read_size).map(drop)
    }

    /// The same files as they are now. `None` if one, such as stdin, can be read only once.
    pub fn read_again(&self) -> Option<Result<Self, InputError>> {
        let paths: Vec<PathBuf> = self.files.iter().filter_map(|file| file.path.clone()).collect();
        if !paths.iter().all(|path| open::is_regular_file(path)) {
            return None;
        }
        Some(Self::read(&paths, &self.default_namespace))
    }

    /// Reads a manifest that is already in memory. Messages call it `name`.
    pub fn from_text(name: &str, text: &str, default_namespace: &str) -> Result<Self, InputError> {
        let mut manifests = Self::new(default_namespace);
        manifests.load(
            InputFile::in_memory(name),
            text.as_bytes(),
            READ_SIZE.min(text.len() + 1),
        )?;
        Ok(manifests)
    }

    /// For the tests of rules, and for judging a fix before it is printed.
    pub fn from_objects(objects: impl IntoIterator<Item = Value>) -> Self {
        Self::new("default").with(objects)
    }

    /// Adds objects as a further `-f` would. An object that has no identity is left out.
    pub fn with(mut self, objects: impl IntoIterator<Item = Value>) -> Self {
        for object in objects {
            let json = object.to_string();
            let _ = self.load(InputFile::in_memory("the fix"), json.as_bytes(), json.len() + 1);
        }
        self
    }

    /// Moves the objects that name no namespace to this one.
    pub fn with_default_namespace(mut self, namespace: &str) -> Self {
        self.default_namespace = namespace.into();
        for table in &mut self.tables {
            if table.scope == Some(Scope::Cluster) {
                continue;
            }
            table.index.clear();
            for position in 0..table.records.len() {
                let record = &mut table.records[position];
                if !record.has_namespace {
                    record.namespace = namespace.into();
                }
                record.is_replaced = false;
                if let Some(earlier) = table.index.insert(record.key(), position as u32) {
                    table.records[earlier as usize].is_replaced = true;
                }
            }
        }
        self
    }

    /// The position in `tables` of a kind's table, which is added if the kind is new.
    fn table_position(&mut self, group: &str, kind: &str) -> usize {
        *self.kinds.entry((group.into(), kind.into())).or_insert_with(|| {
            let scope = Kind::built_in(group, kind).map(|kind| kind.scope);
            self.tables.push(KindTable { scope, ..KindTable::default() });
            self.tables.len() - 1
        })
    }
}

impl InputFile {
    fn in_memory(name: &str) -> Self {
        Self { name: name.into(), path: None, role: FileRole::Named, listed_kinds: Vec::new() }
    }

    fn on_disk(path: &Path, role: FileRole) -> Self {
        Self { name: open::name(path), path: Some(path.into()), role, listed_kinds: Vec::new() }
    }
}

impl KindTable {
    /// The last object with this namespace and name.
    fn record(&self, namespace: &str, name: &str) -> Option<&Record> {
        let position = *self.index.get(&(namespace.into(), name.into()))?;
        self.records.get(position as usize)
    }

    /// The object as it is written, with no namespace filled in.
    fn value(&self, record: &Record) -> Value {
        self.store.with(record.json, |json| serde_json::from_slice(json).unwrap_or_default())
    }
}

impl Record {
    fn key(&self) -> (Str, Str) {
        (self.namespace.clone(), self.name.clone())
    }
}

/// The first document of any YAML text, with the values that kubectl gives it, or null if there is
/// none. The error is only the line at fault, since the text may hold a credential.
pub fn first_document(text: &str) -> Result<Value, usize> {
    match yaml::to_json(text, 1, yaml::TrailingText::Ignored) {
        Ok(Some(json)) => serde_json::from_slice(&json).map_err(|error| error.line()),
        Ok(None) => Ok(Value::Null),
        Err(fault) => Err(fault.line),
    }
}
