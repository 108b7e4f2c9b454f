//! Remediation as the rules state it. [`super::correct`] turns it into objects.

use std::fmt;

use serde_json::Value;

use crate::api::{Kind, Meta, Str};

#[derive(Clone, Debug, PartialEq)]
pub enum Fix {
    /// A whole object of our own making, such as a Role.
    Create(Value),
    /// Edits to an object that the user has.
    Change(Change),
}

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sequence {
    /// Printed ahead of all else. `--apply` awaits this workload's rollout before it goes on.
    RollOutFirst,
    Any,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub path: Path,
    /// Null removes the field.
    pub value: Value,
}

/// A field of an object, from its root.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Path(pub Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Step {
    Key(Str),
    /// An element of a list that the API merges by `name`: containers, volumes, env.
    Named {
        index: usize,
        name: Str,
    },
    /// An element of any other list. An edit below it prints that list whole.
    Index(usize),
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

    pub fn set(mut self, path: Path, value: impl Into<Value>) -> Self {
        self.edits.push(Edit { path, value: value.into() });
        self
    }

    pub fn remove(self, path: Path) -> Self {
        self.set(path, Value::Null)
    }
}

impl Path {
    /// From keys joined by dots, such as `spec.template.spec`.
    pub fn of(dotted: &str) -> Self {
        Self(dotted.split('.').map(|key| Step::Key(key.into())).collect())
    }

    pub fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.into()))
    }

    pub fn named(&self, index: usize, name: &str) -> Self {
        self.then(Step::Named { index, name: name.into() })
    }

    pub fn index(&self, index: usize) -> Self {
        self.then(Step::Index(index))
    }

    fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }
}

/// Such as `spec.containers[0].securityContext` or `metadata.labels["a.io/b"]`.
impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if key.contains(['.', '/']) => write!(f, "[{key:?}]")?,
                Step::Key(key) if position == 0 => f.write_str(key)?,
                Step::Key(key) => write!(f, ".{key}")?,
                Step::Named { index, .. } | Step::Index(index) => write!(f, "[{index}]")?,
            }
        }
        Ok(())
    }
}
