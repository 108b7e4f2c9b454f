//! Which file a fix belongs in, and what it does there.

use std::path::PathBuf;

use serde_json::Value;

use crate::fix::correct::ReadFrom;
use crate::fix::{Action, ObjectFix};
use crate::k8s::{ObjectRef, Str};
use crate::manifest::Manifests;
use crate::report::{Edit, Finding};

const NO_FILE: &str = "it belongs to no file that can be edited, as when it comes from stdin or \
                       the cluster. -o yaml prints its fix";

/// One object's fix in one unit of the input.
#[derive(Clone, Copy)]
pub(crate) struct UnitFix<'a> {
    /// The unit's index. Any input but a repository is unit 0.
    pub unit: usize,
    /// What a message calls the unit, if the input has others.
    pub unit_name: Option<&'a Str>,
    pub object_fix: &'a ObjectFix,
    /// The first finding that asks for the fix.
    pub finding: &'a Finding,
}

/// An edit, and the file that it is made in.
pub(crate) struct Placement {
    pub path: PathBuf,
    pub edit: FileEdit,
}

/// What a fix does to one file.
#[derive(PartialEq)]
pub(crate) enum FileEdit {
    /// Edits the object that was read as `original`.
    Change {
        original: Value,
        names_namespace: bool,
        edits: Vec<Edit>,
    },
    /// Merges `object` into an earlier fix, such as a Role, that was read as `original`.
    Merge {
        original: Value,
        names_namespace: bool,
        object: Value,
    },
    Append(Value),
    /// Edits the file's first document, which is no object.
    ChangeDocument(Vec<Edit>),
}

impl UnitFix<'_> {
    /// The objects that the finding is about. A new object goes into the file of one of them.
    pub(crate) fn served_objects(&self) -> impl Iterator<Item = &ObjectRef> {
        self.finding.object.iter().chain(&self.finding.related)
    }

    /// The edit that appends the new `object` to the file of the `served` one. If that file leaves
    /// the namespace to whoever applies it, so does the new object.
    fn append_beside(&self, object: &Value, served: &ObjectRef, names_namespace: bool) -> FileEdit {
        let mut object = object.clone();
        if !names_namespace
            && served.namespace == self.object_fix.target.namespace
            && let Some(metadata) = object["metadata"].as_object_mut()
        {
            metadata.shift_remove("namespace");
        }
        FileEdit::Append(object)
    }
}

/// Places a fix in the very file that its object was read from. The error says why there is none.
pub(crate) fn place_in_files(fix: UnitFix<'_>, files: &Manifests) -> Result<Placement, String> {
    let target = &fix.object_fix.target;
    let names_namespace = files.writes_namespace(target);
    let edit = match &fix.object_fix.action {
        Action::Change { original, change, .. } if original.read_from == ReadFrom::File => {
            let original = original.object().clone();
            FileEdit::Change { original, names_namespace, edits: change.edits.clone() }
        }
        Action::Create(object) => match files.written(target) {
            Some(original) => FileEdit::Merge { original, names_namespace, object: object.clone() },
            None => return place_new_object(fix, object, files),
        },
        _ => return Err(NO_FILE.into()),
    };
    Ok(Placement { path: files.path_of(target).ok_or(NO_FILE)?.into(), edit })
}

fn place_new_object(
    fix: UnitFix<'_>,
    object: &Value,
    files: &Manifests,
) -> Result<Placement, String> {
    for served in fix.served_objects() {
        if let Some(path) = files.path_of(served) {
            let edit = fix.append_beside(object, served, files.writes_namespace(served));
            return Ok(Placement { path: path.into(), edit });
        }
    }
    let path = files.only_path().ok_or(NO_FILE)?;
    Ok(Placement { path: path.into(), edit: FileEdit::Append(object.clone()) })
}
