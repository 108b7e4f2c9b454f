//! Lists the objects of the input, whatever their kinds.

use serde_json::Value;

use super::Manifests;
use crate::k8s::ObjectRef;

/// The identity of one object of the input.
pub struct ObjectEntry<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    /// The namespace that a server would store. It is empty for a built-in kind that has none.
    pub namespace: &'a str,
    /// It is empty for what has a kind but is no object, such as the settings of `kind` or Skaffold.
    pub name: &'a str,
    /// The number of the object's file, in the order of reading.
    pub file: usize,
    /// Whether a later object has the same identity.
    pub is_replaced: bool,
}

/// An object, and its value with no namespace filled in.
pub struct WrittenObject {
    pub reference: ObjectRef,
    pub value: Value,
}

impl ObjectEntry<'_> {
    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new(self.kind, self.namespace, self.name)
    }
}

impl Manifests {
    /// Every object, kind by kind. None is decoded.
    pub fn entries(&self) -> impl Iterator<Item = ObjectEntry<'_>> {
        self.kinds.iter().flat_map(|((group, kind), &position)| {
            self.tables[position].records.iter().map(move |record| ObjectEntry {
                group,
                kind,
                namespace: &record.namespace,
                name: &record.name,
                file: record.file as usize,
                is_replaced: record.is_replaced,
            })
        })
    }

    /// The objects whose kind has this name, in any API group, and whose name `is_wanted`.
    pub fn written_objects(
        &self,
        kind: &str,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Vec<WrittenObject> {
        let mut objects = Vec::new();
        for (_, &position) in self.kinds.iter().filter(|((_, name), _)| name == kind) {
            let table = &self.tables[position];
            for record in &table.records {
                if !record.is_replaced && is_wanted(&record.name) {
                    let reference = ObjectRef::new(kind, &record.namespace, &record.name);
                    objects.push(WrittenObject { reference, value: table.value(record) });
                }
            }
        }
        objects
    }
}
