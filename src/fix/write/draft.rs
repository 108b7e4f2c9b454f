//! A file with its fixes made in memory.

use std::path::PathBuf;

use serde_json::Value;

use super::placement::{FileEdit, UnitFix};
use crate::manifest::edit::{File, ObjectEdit, Refusal};
use crate::report::edit;

/// A file with its edits made, and not yet saved.
pub(crate) struct Draft<'a> {
    pub path: PathBuf,
    pub file: File,
    /// Each edit, with the fix that it is a part of.
    pub edits: Vec<(UnitFix<'a>, FileEdit)>,
}

impl<'a> Draft<'a> {
    /// Makes the edits in the file, and returns the fixes whose edits were refused.
    pub(super) fn make_edits(&mut self) -> Vec<(UnitFix<'a>, Refusal)> {
        let mut refused = Vec::new();
        let mut object_edits = Vec::new();
        let mut edited_fixes = Vec::new();
        let mut new_objects = Vec::new();
        let mut appended_fixes = Vec::new();
        // Units that share the file may ask for the same edit, which is made once.
        let is_shared = self.edits.iter().any(|(fix, _)| fix.unit != self.edits[0].0.unit);
        for (position, (fix, file_edit)) in self.edits.iter().enumerate() {
            if is_shared && self.edits[..position].iter().any(|(_, other)| other == file_edit) {
                continue;
            }
            match file_edit {
                FileEdit::Change { original, names_namespace, edits } => {
                    let change = Box::new(|written: &mut Value| edit(written, edits));
                    let names_namespace = *names_namespace;
                    object_edits.push(ObjectEdit { original, names_namespace, change });
                    edited_fixes.push(*fix);
                }
                FileEdit::Merge { original, names_namespace, object } => {
                    let names_namespace = *names_namespace;
                    let change = Box::new(move |written: &mut Value| {
                        merge(written, object, names_namespace)
                    });
                    object_edits.push(ObjectEdit { original, names_namespace, change });
                    edited_fixes.push(*fix);
                }
                FileEdit::Append(object) => {
                    new_objects.push(object);
                    appended_fixes.push(*fix);
                }
                FileEdit::ChangeDocument(edits) => {
                    let outcome = self.file.edit_first_document(&|written| edit(written, edits));
                    refused.extend(outcome.err().map(|refusal| (*fix, refusal)));
                }
            }
        }
        for (fix, outcome) in edited_fixes.into_iter().zip(self.file.edit(&object_edits)) {
            refused.extend(outcome.err().map(|refusal| (fix, refusal)));
        }
        if let Err(refusal) = self.file.append(&new_objects) {
            refused.extend(appended_fixes.into_iter().map(|fix| (fix, refusal.clone())));
        }
        refused
    }
}

/// Merges `object` into the `written` one, which goes on naming no namespace if it named none.
fn merge(written: &mut Value, object: &Value, names_namespace: bool) {
    json_patch::merge(written, object);
    if !names_namespace && let Some(metadata) = written["metadata"].as_object_mut() {
        metadata.shift_remove("namespace");
    }
}
