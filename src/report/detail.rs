//! A subcommand's own part of a report.

use std::borrow::Cow;
use std::fmt::Debug;

use serde_json::{Map, Value};

use super::Block;

/// What a subcommand reports besides its findings. A format asks only for the form that it prints,
/// so the other form of a large report is never built.
pub trait Detail: Debug {
    /// What the text shows between the verdict and the findings.
    fn body(&self) -> Cow<'_, [Block]>;
    /// The subcommand's own keys in the JSON report.
    fn json(&self) -> Cow<'_, Map<String, Value>>;
    /// How much was judged, where only a table of the body says so. The HTML page folds those.
    fn judged(&self) -> Option<String> {
        None
    }
}

/// A [`Detail`] whose text and JSON are both built in advance.
#[derive(Clone, Debug, Default)]
pub(crate) struct PlainDetail {
    pub body: Vec<Block>,
    pub json: Map<String, Value>,
}

impl Detail for PlainDetail {
    fn body(&self) -> Cow<'_, [Block]> {
        Cow::Borrowed(&self.body)
    }

    fn json(&self) -> Cow<'_, Map<String, Value>> {
        Cow::Borrowed(&self.json)
    }
}
