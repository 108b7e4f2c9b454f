//! Where in the input an object that a finding names is written.

use std::path::Path;

use super::{FileRole, InputFile, KindTable, Manifests, Record, locate, open, window};
use crate::k8s::{FieldPath, Location, ObjectRef, PartialObjectMeta, Segment, Str, decode};

impl Manifests {
    /// The object that a reference names. A reference has no API group, so if two kinds of one name
    /// both hold the object, the kind that comes first in the input counts.
    fn find_referenced(&self, object: &ObjectRef) -> Option<(&KindTable, &Record)> {
        let namesakes = self.kinds.iter().filter(|((_, kind), _)| *kind == object.kind);
        let found = namesakes.filter_map(|(_, &position)| {
            let table = &self.tables[position];
            let implied = if table.scope.is_some() { "" } else { &self.default_namespace };
            let namespace = object.namespace.as_deref().unwrap_or(implied);
            Some((position, table.record(namespace, &object.name)?))
        });
        let (position, record) = found.min_by_key(|(position, _)| *position)?;
        Some((&self.tables[position], record))
    }

    /// Where a field is written, or for an absent field, where its nearest ancestor is.
    pub fn locate(&self, object: &ObjectRef, path: &FieldPath) -> Option<Location> {
        let (table, record) = self.find_referenced(object)?;
        if path.0.is_empty() {
            return Some(self.object_location(record));
        }
        let steps = path.0.iter().map(|step| match step {
            Segment::Key(key) => key.clone(),
            Segment::Named { index, .. } | Segment::Index(index) => index.to_string().into(),
        });
        Some(table.store.with(record.json, |json| self.field_location(record, json, steps)))
    }

    pub(super) fn object_location(&self, record: &Record) -> Location {
        Location { file: self.files[record.file as usize].name.clone(), line: record.line as usize }
    }

    /// `json` is the record's JSON, whose keys are on the lines that they have in the file.
    pub(super) fn field_location(
        &self,
        record: &Record,
        json: &[u8],
        path: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Location {
        let mut location = self.object_location(record);
        location.line += window::lines_in(&json[..locate::start(json, path)]);
        location
    }

    /// A key that sorts objects as the input has them. They are decompressed fastest in that order.
    pub fn order_of(&self, object: &ObjectRef) -> Option<impl Ord + use<>> {
        let (_, record) = self.find_referenced(object)?;
        Some((record.file, record.document, record.line))
    }

    /// The file that holds the object, unless that is stdin or a pipe, or the object was rendered.
    pub fn path_of(&self, object: &ObjectRef) -> Option<&Path> {
        let (_, record) = self.find_referenced(object)?;
        self.files[record.file as usize].editable_path()
    }

    /// How the file that holds the object came to be in the input.
    pub fn role_of(&self, object: &ObjectRef) -> Option<FileRole> {
        let (_, record) = self.find_referenced(object)?;
        Some(self.files[record.file as usize].role)
    }

    /// The object as it is written, with no namespace filled in.
    pub fn written(&self, object: &ObjectRef) -> Option<serde_json::Value> {
        let (table, record) = self.find_referenced(object)?;
        Some(table.value(record))
    }

    /// The input's file, if it is just one, and neither stdin nor a pipe.
    pub fn only_path(&self) -> Option<&Path> {
        match &self.files[..] {
            [file] => file.editable_path(),
            _ => None,
        }
    }

    /// Whether the object's own text names its namespace.
    pub fn writes_namespace(&self, object: &ObjectRef) -> bool {
        self.find_referenced(object).is_some_and(|(_, record)| record.has_namespace)
    }

    /// One of this program's own annotations. The outer `None` is for an object that is not here.
    pub fn annotation(&self, object: &ObjectRef, key: &str) -> Option<Option<Str>> {
        let (table, record) = self.find_referenced(object)?;
        if !record.mentions_safeops {
            return Some(None);
        }
        Some(table.store.with(record.json, |json| {
            decode::<PartialObjectMeta>(json).ok()?.metadata.annotations.get(key).map(Str::from)
        }))
    }
}

impl InputFile {
    fn editable_path(&self) -> Option<&Path> {
        if self.role == FileRole::Rendered {
            return None;
        }
        self.path.as_deref().filter(|path| open::is_regular_file(path))
    }
}
