//! Remediation as the rules state it. [`crate::fix`] turns it into objects.

use serde_json::{Value, json};

use crate::k8s::{FieldPath, Kind, Meta, Segment, Str};

/// What must be created or changed for a finding to go away.
#[derive(Clone, Debug, PartialEq)]
pub enum Fix {
    /// A whole object of our own making, such as a Role.
    Create(Value),
    /// Edits to an object that the user has.
    Change(Change),
}

/// The edits to one existing object.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub kind: Kind,
    pub namespace: Str,
    pub name: Str,
    /// The generation that was judged; 0 where there is none.
    pub generation: i64,
    pub edits: Vec<Edit>,
    pub sequence: Sequence,
}

/// When a [`Change`] is made, relative to the other fixes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sequence {
    /// Printed ahead of all else. `--apply` awaits this workload's rollout before it goes on.
    RollOutFirst,
    Any,
}

/// A new value for one field.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub path: FieldPath,
    /// Null removes the field.
    pub value: Value,
}

impl Change {
    pub fn new(kind: &Kind, meta: &Meta) -> Self {
        Self {
            kind: kind.clone(),
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
            generation: meta.generation,
            edits: Vec::new(),
            sequence: Sequence::Any,
        }
    }

    pub fn set(mut self, path: FieldPath, value: impl Into<Value>) -> Self {
        self.edits.push(Edit { path, value: value.into() });
        self
    }

    pub fn remove(self, path: FieldPath) -> Self {
        self.set(path, Value::Null)
    }
}

/// Makes the edits in a whole object. A removed field becomes an explicit null.
pub(crate) fn edit(object: &mut Value, edits: &[Edit]) {
    for Edit { path, value } in edits {
        if value.is_null() && path.get(object).is_none() {
            continue;
        }
        if let Some(field) = path.0.iter().try_fold(&mut *object, descend) {
            *field = value.clone();
        }
    }
    // List elements are removed last, so that each edit above finds its element at the old index.
    for Edit { path, .. } in edits.iter().filter(|edit| edit.value.is_null()) {
        if let Some((Segment::Index(_) | Segment::Named { .. }, list)) = path.0.split_last()
            && list.iter().try_fold(&*object, |value, step| step.get(value)).is_some()
            && let Some(Value::Array(list)) = list.iter().try_fold(&mut *object, descend)
        {
            list.retain(|element| !element.is_null());
        }
    }
}

/// The value that one step of a path leads to. A missing key or named element is created.
fn descend<'a>(value: &'a mut Value, step: &Segment) -> Option<&'a mut Value> {
    match step {
        Segment::Key(key) => {
            if !value.is_object() {
                *value = json!({});
            }
            Some(&mut value[key.as_str()])
        }
        Segment::Index(index) => value.get_mut(index),
        Segment::Named { name, .. } => {
            if !value.is_array() {
                *value = json!([]);
            }
            let list = value.as_array_mut()?;
            let index = list.iter().position(|element| element["name"] == name.as_str());
            let index = index.unwrap_or_else(|| {
                list.push(json!({ "name": name }));
                list.len() - 1
            });
            list.get_mut(index)
        }
    }
}
