//! The one manifest reader: what kubectl reads, with the same meaning.
//!
//! YAML becomes JSON, and JSON is split into objects that are kept as compressed text. An object is
//! decoded only when a check asks for its kind, so the others cost little and cannot be at fault.

mod ambiguity;
mod block_store;
pub mod edit;
mod error;
mod json;
mod load;
mod locate;
mod open;
pub mod print;
mod provenance;
mod scalar;
mod template;
#[cfg(test)]
mod tests;
mod window;
mod yaml;
mod yaml_events;

use std::collections::BTreeMap;
use std::path::PathBuf;

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::k8s::{DecodeError, Kind, ListOptions, PartialObjectMeta, Scope, Str, decode};
use crate::words;
pub use ambiguity::Duplicate;
pub(crate) use block_store::{BlockStore, Slot};
pub use error::{InputError, Limit, Problem};
pub use open::{expand, name, text, text_of_any_size, whole_text};

/// How many bytes are read at a time.
const STEP: usize = 1 << 20;

/// The objects of every `-f`. A later object replaces an earlier one of the same identity.
#[derive(Clone, Default)]
pub struct Manifests {
    namespace: Str,
    file_names: Vec<Str>,
    /// Those of `-f`, which come first in `file_names`.
    paths: Vec<PathBuf>,
    /// From a group and a kind to a position in `objects`.
    kinds: BTreeMap<(Str, Str), usize>,
    objects: Vec<Objects>,
    entries: Vec<Entry>,
    yaml: BlockStore,
}

/// The objects of one kind, in the order of the input.
#[derive(Clone, Default)]
struct Objects {
    /// Unknown for a kind that is not built in.
    scope: Option<Scope>,
    records: Vec<Record>,
    index: FxHashMap<(Str, Str), u32>,
    store: BlockStore,
}

#[derive(Clone)]
struct Record {
    namespace: Str,
    /// Its `generateName`, if it has no name.
    name: Str,
    /// Whether the text names a namespace.
    has_namespace: bool,
    /// Whether the text holds the prefix of our annotations. Few do, so few are decoded for them.
    names_safeops: bool,
    replaced: bool,
    json: Slot,
    file: u32,
    document: u32,
    line: u32,
}

/// The input in its order.
#[derive(Clone, Copy)]
enum Entry {
    Object {
        kind: u32,
        record: u32,
    },
    /// A YAML document, which holds this many of the objects just before it.
    Yaml {
        text: Slot,
        objects: usize,
    },
}

/// A document as it was written. Each item of a JSON list counts as one.
#[derive(Clone, Debug)]
pub struct Document {
    /// Without the `---` line before it.
    pub text: String,
    pub format: Format,
    /// Several for a list, and none for a document of comments. No namespace is filled in.
    pub objects: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Json,
}

type Take<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), DecodeError>;

impl Manifests {
    /// Reads files, as [`expand`] lists them. An object that names no namespace is put in `namespace`.
    pub fn read(paths: &[PathBuf], namespace: &str) -> Result<Self, InputError> {
        let mut files =
            Self { namespace: namespace.into(), paths: paths.into(), ..Self::default() };
        let mut documents = 0;
        for path in paths {
            let file = open::name(path);
            documents += match text(path) {
                Ok(text) => files.load(file, text, STEP)?,
                Err(source) => return Err(InputError::Unreadable { file, source }),
            };
        }
        // One empty file among others is fine: it is what `-o yaml` prints with nothing to fix.
        if documents == 0 && !paths.is_empty() {
            return Err(InputError::Empty(words::list(&files.file_names)));
        }
        Ok(files)
    }

    /// The same files as they are now. `None` if one, such as stdin, can be read only once.
    pub fn read_again(&self) -> Option<Result<Self, InputError>> {
        let are_files = self.paths.iter().all(|path| open::is_file(path));
        are_files.then(|| Self::read(&self.paths, &self.namespace))
    }

    /// Reads a manifest that is already in memory. `name` is for messages.
    pub fn from_text(name: &str, text: &str, namespace: &str) -> Result<Self, InputError> {
        let mut files = Self { namespace: namespace.into(), ..Self::default() };
        files.load(name.into(), text.as_bytes(), STEP)?;
        Ok(files)
    }

    /// For rules' tests, and for judging a fix before it is printed.
    pub fn from_objects(objects: impl IntoIterator<Item = Value>) -> Self {
        Self { namespace: "default".into(), ..Self::default() }.with(objects)
    }

    /// As if the objects were in a further `-f`. One that has no identity is left out.
    pub fn with(mut self, objects: impl IntoIterator<Item = Value>) -> Self {
        for object in objects {
            let json = object.to_string();
            let _ = self.load("the fix".into(), json.as_bytes(), json.len() + 1);
        }
        self
    }

    /// As if the input had been read with this namespace for the objects that name none.
    pub fn with_default_namespace(mut self, namespace: &str) -> Self {
        self.namespace = namespace.into();
        for objects in self.objects.iter_mut().filter(|it| it.scope != Some(Scope::Cluster)) {
            objects.index.clear();
            for position in 0..objects.records.len() {
                let record = &mut objects.records[position];
                if !record.has_namespace {
                    record.namespace = namespace.into();
                }
                record.replaced = false;
                let key = (record.namespace.clone(), record.name.clone());
                if let Some(earlier) = objects.index.insert(key, position as u32) {
                    objects.records[earlier as usize].replaced = true;
                }
            }
        }
        self
    }

    fn position(&mut self, group: &str, name: &str) -> usize {
        *self.kinds.entry((group.into(), name.into())).or_insert_with(|| {
            let scope = Kind::built_in(group, name).map(|kind| kind.scope);
            self.objects.push(Objects { scope, ..Objects::default() });
            self.objects.len() - 1
        })
    }

    fn of(&self, kind: &Kind) -> Option<&Objects> {
        self.objects.get(*self.kinds.get(&(kind.group.clone(), kind.name.clone()))?)
    }

    fn find(&self, kind: &Kind, namespace: &str, name: &str) -> Option<(&Objects, &Record)> {
        let objects = self.of(kind)?;
        let namespace = match (kind.scope, objects.scope) {
            (Scope::Namespaced, _) => namespace,
            (Scope::Cluster, Some(_)) => "",
            (Scope::Cluster, None) => &self.namespace,
        };
        let record = *objects.index.get(&(namespace.into(), name.into()))?;
        Some((objects, objects.records.get(record as usize)?))
    }

    /// The namespace of the objects that name none.
    pub fn default_namespace(&self) -> &str {
        &self.namespace
    }

    /// The group and name of every kind in the input.
    pub fn kinds(&self) -> impl Iterator<Item = (&str, &str)> {
        self.kinds.keys().map(|(group, name)| (group.as_str(), name.as_str()))
    }

    /// The kinds of its custom resources. Their plural and their scope are guesses.
    pub fn custom_kinds(&self) -> impl Iterator<Item = Kind> {
        let custom = self.kinds().filter(|(group, name)| Kind::built_in(group, name).is_none());
        custom.map(|(group, name)| Kind {
            group: group.into(),
            version: Default::default(),
            name: name.into(),
            plural: format!("{}s", name.to_lowercase()).into(),
            scope: Scope::Namespaced,
        })
    }

    pub fn holds(&self, kind: &Kind) -> bool {
        self.of(kind).is_some()
    }

    pub fn contains(&self, kind: &Kind, namespace: &str, name: &str) -> bool {
        self.find(kind, namespace, name).is_some()
    }

    /// Whether the object's own text says where it goes.
    pub fn names_namespace(&self, kind: &Kind, namespace: &str, name: &str) -> bool {
        self.find(kind, namespace, name).is_some_and(|(_, record)| record.has_namespace)
    }

    /// Every document in the order of the input, those that were replaced too.
    pub fn documents(&self) -> Vec<Document> {
        let string = |text: &[u8]| String::from_utf8_lossy(text).into_owned();
        let mut documents: Vec<Document> = Vec::new();
        for entry in &self.entries {
            let document = match *entry {
                Entry::Object { kind, record } => {
                    let objects = &self.objects[kind as usize];
                    let text = objects.store.with(objects.records[record as usize].json, string);
                    let objects = serde_json::from_str(&text).into_iter().collect();
                    Document { text, format: Format::Json, objects }
                }
                Entry::Yaml { text, objects } => {
                    let held = documents.drain(documents.len() - objects..);
                    let objects = held.flat_map(|document| document.objects).collect();
                    Document { text: self.yaml.with(text, string), format: Format::Yaml, objects }
                }
            };
            documents.push(document);
        }
        documents
    }

    pub fn names(&self, kind: &Kind) -> impl Iterator<Item = (&str, &str)> {
        let namespaced = kind.scope == Scope::Namespaced;
        let keys = self.of(kind).into_iter().flat_map(|objects| objects.index.keys());
        keys.map(move |(namespace, name)| (if namespaced { &**namespace } else { "" }, &**name))
    }

    /// Hands over the JSON of each object, with the namespace that a server would store.
    pub fn each(&self, kind: &Kind, query: &ListOptions, take: Take<'_>) -> Result<(), InputError> {
        let Some(objects) = self.of(kind) else { return Ok(()) };
        let namespace = query.namespace.as_ref().filter(|_| kind.scope == Scope::Namespaced);
        let mut if_selected = |json: &[u8]| {
            let selected = query.labels.is_empty()
                || query.labels.matches(&decode::<PartialObjectMeta>(json)?.metadata.labels);
            if selected { take(json) } else { Ok(()) }
        };
        (objects.records.iter())
            .filter(|record| !record.replaced)
            .filter(|record| namespace.is_none_or(|wanted| *wanted == record.namespace))
            .try_for_each(|record| self.hand_over(kind, objects, record, &mut if_selected))
    }

    pub fn get(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
        take: Take<'_>,
    ) -> Result<(), InputError> {
        self.find(kind, namespace, name)
            .map_or(Ok(()), |(objects, record)| self.hand_over(kind, objects, record, take))
    }

    /// Gives `take` the object with the namespace that a server would store.
    fn hand_over(
        &self,
        kind: &Kind,
        objects: &Objects,
        record: &Record,
        take: Take<'_>,
    ) -> Result<(), InputError> {
        objects.store.with(record.json, |json| {
            let taken = match (kind.scope, record.has_namespace) {
                (Scope::Namespaced, false) if !record.name.is_empty() => {
                    take(&with_namespace(json, &record.namespace))
                }
                (Scope::Cluster, true) => without_namespace(json).and_then(|json| take(&json)),
                _ => take(json),
            };
            taken.map_err(|source| InputError::Field {
                location: self.location(record, json, source.steps()),
                document: record.document as usize,
                object: format!("{} {}", kind.name, record.name),
                source: source.into(),
            })
        })
    }
}

/// The first document of any YAML text, with the values that kubectl gives it. Null if there is
/// none. The error is the line at fault, and no more, as the text may hold a credential.
pub fn first_document(text: &str) -> Result<Value, usize> {
    let json = yaml::to_json(text, 1, yaml::TrailingText::Ignored).map_err(|fault| fault.line)?;
    json.map_or(Ok(Value::Null), |json| serde_json::from_slice(&json).map_err(|error| error.line()))
}

fn with_namespace(json: &[u8], namespace: &str) -> Vec<u8> {
    let metadata = locate::nearest(json, ["metadata"]);
    let filled = json::with_field(&json[metadata.clone()], "namespace", namespace);
    [&json[..metadata.start], &filled, &json[metadata.end..]].concat()
}

/// Charts often put a namespace on a ClusterRole, and the server drops it.
fn without_namespace(json: &[u8]) -> Result<Vec<u8>, DecodeError> {
    let mut object: Value = decode(json)?;
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.shift_remove("namespace");
    }
    Ok(object.to_string().into_bytes())
}
