//! The one manifest reader.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use super::{DecodeError, Named, Query, decode};
use crate::api::{Kind, Scope, Str, group_of};

/// The objects of every `-f`. A later object replaces an earlier one of the same identity.
#[derive(Default)]
pub struct Files {
    kinds: BTreeMap<(Str, Str), Objects>,
}

type Objects = BTreeMap<(Str, Str), Vec<u8>>;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InputError(String);

type Take<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), DecodeError>;

impl Files {
    /// An object that names no namespace is put in `namespace`.
    pub fn read(paths: &[PathBuf], namespace: &str) -> Result<Self, InputError> {
        let mut files = Self::default();
        for path in paths {
            let failed =
                |error: &dyn std::fmt::Display| InputError(format!("{}: {error}", path.display()));
            let text = std::fs::read_to_string(path).map_err(|error| failed(&error))?;
            let documents: Vec<Value> =
                serde_saphyr::from_str_multiple(&text).map_err(|error| failed(&error))?;
            documents.into_iter().for_each(|document| files.add(document, namespace));
        }
        Ok(files)
    }

    /// For rules' tests, and for judging a fix before it is printed.
    pub fn from_objects(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut files = Self::default();
        objects.into_iter().for_each(|object| files.add(object, "default"));
        files
    }

    fn add(&mut self, mut object: Value, namespace: &str) {
        if let Some(Value::Array(items)) = object.get_mut("items").map(Value::take) {
            return items.into_iter().for_each(|item| self.add(item, namespace));
        }
        let text = |value: &Value| Str::from(value.as_str().unwrap_or_default());
        let kind = (Str::from(group_of(&text(&object["apiVersion"]))), text(&object["kind"]));
        let cluster_wide =
            Kind::built_in(&kind.0, &kind.1).is_some_and(|kind| kind.scope == Scope::Cluster);
        if !cluster_wide
            && object["metadata"].is_object()
            && object["metadata"]["namespace"].is_null()
        {
            object["metadata"]["namespace"] = namespace.into();
        }
        let key = (text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
        self.kinds.entry(kind).or_default().insert(key, object.to_string().into_bytes());
    }

    fn of(&self, kind: &Kind) -> Option<&Objects> {
        self.kinds.get(&(kind.group.clone(), kind.name.clone()))
    }

    /// The group and name of every kind in the input.
    pub fn kinds(&self) -> impl Iterator<Item = (&str, &str)> {
        self.kinds.keys().map(|(group, name)| (group.as_str(), name.as_str()))
    }

    pub fn holds(&self, kind: &Kind) -> bool {
        self.of(kind).is_some()
    }

    pub fn contains(&self, kind: &Kind, namespace: &str, name: &str) -> bool {
        self.of(kind).is_some_and(|objects| objects.contains_key(&(namespace.into(), name.into())))
    }

    pub(super) fn names(&self, kind: &Kind) -> impl Iterator<Item = (&str, &str)> {
        let keys = self.of(kind).into_iter().flat_map(BTreeMap::keys);
        keys.map(|(namespace, name)| (namespace.as_str(), name.as_str()))
    }

    pub(super) fn each(
        &self,
        kind: &Kind,
        query: &Query,
        take: Take<'_>,
    ) -> Result<(), InputError> {
        for ((namespace, name), json) in self.of(kind).into_iter().flatten() {
            let failed = |error| InputError(format!("{} {namespace}/{name}: {error}", kind.name));
            if query.namespace.as_ref().is_none_or(|wanted| wanted == namespace)
                && query.labels.matches(&decode::<Named>(json).map_err(failed)?.metadata.labels)
            {
                take(json).map_err(failed)?;
            }
        }
        Ok(())
    }

    pub(super) fn get(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
        take: Take<'_>,
    ) -> Result<(), InputError> {
        let json = self.of(kind).and_then(|objects| objects.get(&(namespace.into(), name.into())));
        json.map_or(Ok(()), |json| take(json))
            .map_err(|error| InputError(format!("{} {namespace}/{name}: {error}", kind.name)))
    }
}
