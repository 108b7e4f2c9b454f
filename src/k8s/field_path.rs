//! A field of an object, and the line of a file that holds it.

use std::fmt;

use serde_json::Value;

use super::Str;

/// A field of an object, from its root.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FieldPath(pub Vec<Segment>);

/// One step of a [`FieldPath`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Segment {
    Key(Str),
    /// An element of a list that the API merges by `name`: containers, volumes, env.
    Named {
        index: usize,
        name: Str,
    },
    /// An element of any other list. An edit below it prints that list whole.
    Index(usize),
}

impl FieldPath {
    /// From keys joined by dots, such as `spec.template.spec`.
    pub fn of(dotted: &str) -> Self {
        Self(dotted.split('.').map(|key| Segment::Key(key.into())).collect())
    }

    pub fn key(&self, key: &str) -> Self {
        self.then(Segment::Key(key.into()))
    }

    pub fn named(&self, index: usize, name: &str) -> Self {
        self.then(Segment::Named { index, name: name.into() })
    }

    pub fn index(&self, index: usize) -> Self {
        self.then(Segment::Index(index))
    }

    /// The field in an object, if it is there.
    pub fn get<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(object, |value, step| step.get(value))
    }

    fn then(&self, step: Segment) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }
}

impl Segment {
    /// What this step leads to, if it is there.
    pub fn get<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Key(key) => value.get(key.as_str()),
            Self::Index(index) => value.get(index),
            Self::Named { name, .. } => {
                value.as_array()?.iter().find(|element| element["name"] == name.as_str())
            }
        }
    }
}

/// Such as `spec.containers[0].securityContext` or `metadata.labels["a.io/b"]`.
impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Segment::Key(key) if key.contains(['.', '/']) => write!(f, "[{key:?}]")?,
                Segment::Key(key) if position == 0 => f.write_str(key)?,
                Segment::Key(key) => write!(f, ".{key}")?,
                Segment::Named { index, .. } | Segment::Index(index) => write!(f, "[{index}]")?,
            }
        }
        Ok(())
    }
}

/// A line of an input file.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Location {
    pub file: Str,
    pub line: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
