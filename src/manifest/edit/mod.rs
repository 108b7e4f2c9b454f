//! Edits the user's files in place. Only the changed values differ afterwards, and each result is
//! read back before it counts.

mod file;
mod splice;
#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::k8s::as_served;
pub use file::{ChangedDocument, File, ObjectEdit};

/// Why a file, or a document in it, was left as it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the field comes from an anchor that may be shared")]
    SharedAnchor,
    #[error("the edit would change more than that, as through a shared anchor")]
    ReadBack,
    #[error("the edit would remove a comment")]
    Comment,
    #[error("its YAML is written in a way that cannot be edited")]
    Syntax,
    #[error("the file is one JSON value, which has no place for another object")]
    OneValue,
    #[error("the file has changed since it was checked")]
    Changed,
    #[error("the file is not in UTF-8")]
    Encoding,
    #[error("the file is read-only")]
    ReadOnly,
    #[error("{0}")]
    Io(String),
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Self::Io(error.to_string())
    }
}

/// The text of one YAML or JSON document, changed to mean `after`. A null in `after` is absent.
fn edit_document(text: &str, after: &Value) -> Result<String, Refusal> {
    let before = parse(text).ok_or(Refusal::Syntax)?;
    let edited = if is_crlf(text) {
        splice::splice(&text.replace("\r\n", "\n"), &before, after)?.replace('\n', "\r\n")
    } else {
        splice::splice(text, &before, after)?
    };
    let means_after = parse(&edited).map(served) == Some(served(after.clone()));
    if !means_after || (is_json(text) && !is_json(&edited)) {
        return Err(Refusal::ReadBack);
    }
    if !keeps_comment_lines(text, &edited) {
        return Err(Refusal::Comment);
    }
    Ok(edited)
}

/// Whether `edited` has each comment that is on a line of its own in `text`. A comment behind a
/// removed field may go with that field.
fn keeps_comment_lines(text: &str, edited: &str) -> bool {
    let mut edited_lines = edited.lines();
    let mut comments = text.lines().map(str::trim).filter(|line| line.starts_with('#'));
    comments.all(|comment| edited_lines.any(|line| line.contains(comment)))
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// The value of one JSON or YAML document.
fn parse(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().or_else(|| super::first_document(text).ok())
}

/// The value as a server would return it, so that two spellings of one object compare equal.
fn served(mut value: Value) -> Value {
    as_served(&mut value);
    value
}

/// Whether every line ends with CRLF.
fn is_crlf(text: &str) -> bool {
    text.contains('\n') && text.matches('\n').count() == text.matches("\r\n").count()
}
