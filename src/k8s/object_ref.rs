//! Names one object.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Kind, Str};

/// The kind, namespace and name of an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectRef {
    pub kind: Str,
    pub namespace: Option<Str>,
    pub name: Str,
}

impl ObjectRef {
    /// An empty namespace means a cluster-scoped object.
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        let namespace = if namespace.is_empty() { None } else { Some(namespace.into()) };
        Self { kind: kind.into(), namespace, name: name.into() }
    }

    pub fn of(kind: &Kind, namespace: &str, name: &str) -> Self {
        Self::new(&kind.name, namespace, name)
    }

    /// `NS/NAME`, or `NAME` at cluster scope.
    pub fn key(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{namespace}/{}", self.name),
            None => self.name.to_string(),
        }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key())
    }
}
