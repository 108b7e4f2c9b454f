//! Looks up the objects that were read, by kind, namespace and name.

use std::sync::PoisonError;

use serde_json::Value;

use super::error::InputError;
use super::{FileRole, KindTable, Manifests, Record, json, locate};
use crate::k8s::{DecodeError, Kind, ListOptions, ObjectRef, PartialObjectMeta, Scope, decode};

/// Receives the JSON of one object, and fails if it cannot decode that.
type Take<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), DecodeError>;

/// A field that a check could not decode, and for which its object was left out of that check.
#[derive(Clone, Debug)]
pub struct MistypedField {
    pub object: ObjectRef,
    pub error: DecodeError,
}

impl Manifests {
    /// The mistyped fields that were met since the last call. One field may be listed many times.
    pub fn take_mistyped_fields(&self) -> Vec<MistypedField> {
        std::mem::take(&mut self.mistyped_fields.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The namespace of the objects that name none.
    pub fn default_namespace(&self) -> &str {
        &self.default_namespace
    }

    /// The API group and the name of every kind in the input.
    pub fn kinds(&self) -> impl Iterator<Item = (&str, &str)> {
        self.kinds.keys().map(|(group, name)| (group.as_str(), name.as_str()))
    }

    /// The kinds of the input's custom resources. Their plural and their scope are guesses.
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

    /// Whether the input has an object of this kind, or an empty list of it.
    pub fn holds(&self, kind: &Kind) -> bool {
        self.table(kind).is_some()
    }

    pub fn contains(&self, kind: &Kind, namespace: &str, name: &str) -> bool {
        self.find(kind, namespace, name).is_some()
    }

    /// Whether the object's own text names its namespace.
    pub fn names_namespace(&self, kind: &Kind, namespace: &str, name: &str) -> bool {
        self.find(kind, namespace, name).is_some_and(|(_, record)| record.has_namespace)
    }

    /// The namespace and the name of each object of a kind, in no order.
    pub fn names(&self, kind: &Kind) -> impl Iterator<Item = (&str, &str)> {
        let is_namespaced = kind.scope == Scope::Namespaced;
        let keys = self.table(kind).into_iter().flat_map(|table| table.index.keys());
        keys.map(move |(namespace, name)| {
            (if is_namespaced { namespace.as_str() } else { "" }, name.as_str())
        })
    }

    /// Gives `take` each object that the query selects, with the namespace that a server would store.
    pub fn each(&self, kind: &Kind, query: &ListOptions, take: Take<'_>) -> Result<(), InputError> {
        let Some(table) = self.table(kind) else { return Ok(()) };
        let namespace = match kind.scope {
            Scope::Namespaced => query.namespace.as_ref(),
            Scope::Cluster => None,
        };
        let mut take_if_selected = |json: &[u8]| {
            let is_selected = query.labels.is_empty()
                || query.labels.matches(&decode::<PartialObjectMeta>(json)?.metadata.labels);
            if is_selected { take(json) } else { Ok(()) }
        };
        for record in &table.records {
            if !record.is_replaced && namespace.is_none_or(|wanted| *wanted == record.namespace) {
                self.give(kind, table, record, &mut take_if_selected)?;
            }
        }
        Ok(())
    }

    /// Gives `take` one object, as [`Self::each`] would. It is not called if there is none.
    pub fn get(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
        take: Take<'_>,
    ) -> Result<(), InputError> {
        match self.find(kind, namespace, name) {
            Some((table, record)) => self.give(kind, table, record, take),
            None => Ok(()),
        }
    }

    fn table(&self, kind: &Kind) -> Option<&KindTable> {
        self.tables.get(*self.kinds.get(&(kind.group.clone(), kind.name.clone()))?)
    }

    fn find(&self, kind: &Kind, namespace: &str, name: &str) -> Option<(&KindTable, &Record)> {
        let table = self.table(kind)?;
        let namespace = match (kind.scope, table.scope) {
            (Scope::Namespaced, _) => namespace,
            (Scope::Cluster, Some(_)) => "",
            // The reader did not know the scope, and filed the object as a namespaced one.
            (Scope::Cluster, None) => &self.default_namespace,
        };
        Some((table, table.record(namespace, name)?))
    }

    /// Gives `take` the object with the namespace that a server would store. If it cannot decode an
    /// object of a named file, that is an error. Of any other file, the object is noted and left out.
    fn give(
        &self,
        kind: &Kind,
        table: &KindTable,
        record: &Record,
        take: Take<'_>,
    ) -> Result<(), InputError> {
        table.store.with(record.json, |json| {
            let taken = match kind.scope {
                Scope::Namespaced if !record.has_namespace && !record.name.is_empty() => {
                    take(&with_namespace(json, &record.namespace))
                }
                Scope::Cluster if record.has_namespace => {
                    without_namespace(json).and_then(|json| take(&json))
                }
                _ => take(json),
            };
            let Err(error) = taken else { return Ok(()) };
            if self.files[record.file as usize].role == FileRole::Named {
                return Err(InputError::Field {
                    location: self.field_location(record, json, error.steps()),
                    document: record.document as usize,
                    object: format!("{} {}", kind.name, record.name),
                    source: error.into(),
                });
            }
            let object = ObjectRef::new(&kind.name, &record.namespace, &record.name);
            let mut fields = self.mistyped_fields.lock().unwrap_or_else(PoisonError::into_inner);
            fields.push(MistypedField { object, error });
            Ok(())
        })
    }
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
