//! The diffs that `--write` and `--apply` show. None holds a Secret's data or an unchanged `env` value.

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::conceal::{conceal, is_sensitive};
use super::remediation::reference_to;
use crate::manifest::edit::ChangedDocument;
use crate::manifest::print;

const CONTEXT_LINES: usize = 3;

/// The hunks between two versions of an object, as this program prints it. Null is no object.
pub(super) fn of_objects(before: &Value, after: &Value) -> String {
    let old = concealed_yaml(before, after);
    let new = concealed_yaml(after, before);
    hunks(&old, &new, &|old, new| line_numbers(old, new, (0, 0)))
}

/// The hunks of one document of a file.
pub(super) fn of_document(document: &ChangedDocument<'_>) -> String {
    let ChangedDocument { before, after, lines_above } = document;
    // Each changed item of a list is compared by itself, which keeps a long list linear.
    if let (Some(old), Some(new)) =
        (before.value["items"].as_array(), after.value["items"].as_array())
    {
        let old = old.iter().chain(std::iter::repeat(&Value::Null));
        let changed = old.zip(new).filter(|(old, new)| old != new);
        return changed.map(|(old, new)| hunks_headed_by_name(old, new)).collect();
    }
    // A value has too many spellings to be found and hidden in the user's own text.
    if is_sensitive(&mut before.value.clone()) {
        return hunks_headed_by_name(before.value, after.value);
    }
    hunks(before.text, after.text, &|old, new| line_numbers(old, new, *lines_above))
}

/// The hunks of an object whose lines are not the file's, each headed by the object's name.
fn hunks_headed_by_name(before: &Value, after: &Value) -> String {
    let object = reference_to(after);
    let old = concealed_yaml(before, after);
    let new = concealed_yaml(after, before);
    hunks(&old, &new, &|_, _| object.to_string())
}

/// The YAML of one side of a diff. `other` is the object on the other side.
fn concealed_yaml(object: &Value, other: &Value) -> String {
    if object.is_null() {
        return String::new();
    }
    let mut object = object.clone();
    conceal(&mut object, other);
    print::yaml(&object)
}

type Lines = std::ops::Range<usize>;

/// The heading of a hunk, such as `-3,7 +3,8`, in a document with so many lines above it.
fn line_numbers(old: Lines, new: Lines, (old_above, new_above): (usize, usize)) -> String {
    let span = |lines: Lines, above: usize| match lines.len() {
        0 => format!("{},0", above + lines.start),
        1 => format!("{}", above + lines.start + 1),
        length => format!("{},{length}", above + lines.start + 1),
    };
    format!("-{} +{}", span(old, old_above), span(new, new_above))
}

/// A unified diff without its two file names. `heading` gives the text between each `@@` pair.
fn hunks(old: &str, new: &str, heading: &dyn Fn(Lines, Lines) -> String) -> String {
    let diff = TextDiff::from_lines(old, new);
    let mut text = String::new();
    for hunk in diff.grouped_ops(CONTEXT_LINES) {
        let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else { continue };
        let old_lines = first.old_range().start..last.old_range().end;
        let new_lines = first.new_range().start..last.new_range().end;
        text += &format!("@@ {} @@\n", heading(old_lines, new_lines));
        for change in hunk.iter().flat_map(|operation| diff.iter_changes(operation)) {
            text.push(match change.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            });
            text += change.value().trim_end_matches(['\r', '\n']);
            text.push('\n');
        }
    }
    text
}
