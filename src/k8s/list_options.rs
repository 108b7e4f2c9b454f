//! What a list or a watch asks for.

use super::{Selector, Str};

/// Which objects of a kind to list.
#[derive(Clone, Debug, Default)]
pub struct ListOptions {
    pub namespace: Option<Str>,
    pub labels: Selector,
    /// A field selector. It only spares the server work: files ignore it.
    pub fields: Option<String>,
    pub detail: ListContent,
}

/// How much of each object a list asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ListContent {
    #[default]
    Whole,
    /// Ask the server for `metadata` alone. Secrets are listed this way whatever is asked.
    Metadata,
}

impl ListOptions {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn namespace(namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..Self::default() }
    }

    pub fn metadata(self) -> Self {
        Self { detail: ListContent::Metadata, ..self }
    }
}
