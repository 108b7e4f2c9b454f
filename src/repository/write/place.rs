//! Chooses the files for a fix of one unit, or says where the fix belongs if none can be edited.

use serde_json::Value;

use crate::fix::Action;
use crate::fix::write::{FileEdit, Placement, UnitFix, place_in_files};
use crate::k8s::{FieldPath, ObjectRef};
use crate::manifest::{Manifests, WrittenObject};
use crate::report::Edit;
use crate::repository::build::Build;
use crate::repository::chart::{self, Chart};
use crate::repository::kustomization::Overlay;
use crate::repository::overlay_sources::{Setter, SourceFinder};
use crate::repository::unit::{Unit, UnitOrigin};

/// The edits that make up a fix. The error says why it cannot be written.
pub(super) fn place(unit: &Unit, fix: UnitFix<'_>) -> Result<Vec<Placement>, String> {
    let files = unit.source.files.as_ref().ok_or("no file was read")?;
    let target = &fix.object_fix.target;
    // A new object goes beside the one that it serves.
    let mut objects = [target].into_iter().chain(fix.served_objects());
    let in_input = objects.find(|object| files.role_of(object).is_some()).unwrap_or(target);
    let is_new = matches!(fix.object_fix.action, Action::Create(_));
    match unit.build_of(if is_new { in_input } else { target }) {
        None => Ok(vec![place_in_files(fix, files)?]),
        Some(Build::Chart(chart)) => Err(place_in_chart(chart, fix, files)),
        Some(Build::Overlay(overlay)) => place_in_overlay(unit, overlay, fix, in_input),
    }
}

/// The sentence that says where a unit's own fix belongs, if no shared file can take it.
pub(super) fn advice(unit: &Unit, fix: UnitFix<'_>) -> String {
    let UnitOrigin::Rendered(Build::Overlay(overlay)) = &unit.origin else {
        return "Give this environment its own copy of the object, and change that".into();
    };
    let file = overlay.top().file.display();
    let folder = overlay.folder().display();
    match fix.object_fix.action {
        Action::Create(_) => {
            format!("Add it to the resources of {file}; -f {folder} -o yaml prints it")
        }
        _ => {
            format!("Save what -f {folder} -o patch prints, and list that under patches in {file}")
        }
    }
}

/// The sentence that says where in a chart a fix belongs. Templates and values are never edited.
fn place_in_chart(chart: &Chart, fix: UnitFix<'_>, files: &Manifests) -> String {
    let target = &fix.object_fix.target;
    let folder = chart.folder.display();
    let (Action::Change { change, .. }, Some(template)) =
        (&fix.object_fix.action, files.locate(target, &FieldPath::default()))
    else {
        return format!("it needs a template in the chart {folder}, or a value that turns one on");
    };
    let find = |path: &FieldPath| chart::find_in_template(&template.file, &target.kind, path);
    let lines: Vec<_> = change.edits.iter().map(|edit| find(&edit.path)).collect();
    let line = lines.iter().find(|line| line.value_name.is_some()).or(lines.first());
    match line {
        Some(chart::TemplateLine { location, value_name: Some(name) }) => {
            format!("Helm renders it. Change the value {name}, which {location} takes")
        }
        Some(line) => {
            format!("Helm renders it. Change {}, or the values that it takes", line.location)
        }
        None => format!("Helm renders it. Change the chart {folder}"),
    }
}

/// `in_input` is the fixed object, or for a new one, the object that it serves.
fn place_in_overlay(
    unit: &Unit,
    overlay: &Overlay,
    fix: UnitFix<'_>,
    in_input: &ObjectRef,
) -> Result<Vec<Placement>, String> {
    let finder = SourceFinder::new(overlay, &unit.source_files, in_input);
    let no_file = || format!("no file holds it as it is built. {}", advice(unit, fix));
    let (change, built) = match &fix.object_fix.action {
        Action::Change { change, original, .. } => (change, original.object()),
        Action::Create(object) if *in_input != fix.object_fix.target => {
            let source = finder.resource().ok_or_else(no_file)?;
            let object = as_source_would_write(object, in_input, &source.object);
            return Ok(vec![Placement { path: source.path, edit: FileEdit::Append(object) }]);
        }
        _ => return Err(no_file()),
    };
    let mut placements: Vec<Placement> = Vec::new();
    for edit in &change.edits {
        let path = path_that_decides_file(edit, &change.edits, built);
        let placement = match finder.setter(path).ok_or_else(no_file)? {
            Setter::Object(source) => {
                let names_namespace = source.names_namespace();
                let original = source.object.value;
                let edit =
                    FileEdit::Change { original, names_namespace, edits: vec![edit.clone()] };
                Placement { path: source.path, edit }
            }
            Setter::Replicas { file, index, .. } => {
                let path = FieldPath::of("replicas").index(index).key("count");
                let edits = vec![Edit { path, value: edit.value.clone() }];
                Placement { path: file, edit: FileEdit::ChangeDocument(edits) }
            }
            Setter::OtherPatch(location) => {
                return Err(format!("the patch at {location} sets {path}. Change it there"));
            }
        };
        add_placement(&mut placements, placement);
    }
    Ok(placements)
}

/// A new object without what the overlay adds to it: the namespace, the name's affixes and the
/// labels that the overlay gave the `served` object, whose own text is `source`.
fn as_source_would_write(object: &Value, served: &ObjectRef, source: &WrittenObject) -> Value {
    let mut object = object.clone();
    if let Some(metadata) = object["metadata"].as_object_mut() {
        if metadata.get("name").is_some_and(|name| *name == served.name.as_str()) {
            metadata.insert("name".into(), source.reference.name.as_str().into());
        }
        if metadata.get("namespace").and_then(Value::as_str) == served.namespace.as_deref() {
            match &source.reference.namespace {
                Some(namespace) => metadata.insert("namespace".into(), namespace.as_str().into()),
                None => metadata.shift_remove("namespace"),
            };
        }
    }
    let source_labels = &source.value["spec"]["template"]["metadata"]["labels"];
    if let Some(Value::Object(selector)) = object.pointer_mut("/spec/selector/matchLabels")
        && selector.keys().any(|key| !source_labels[key].is_null())
    {
        selector.retain(|key, value| {
            value.clone_from(&source_labels[key]);
            !value.is_null()
        });
    }
    object
}

/// The field whose file an edit goes into. A new field goes beside an edited sibling, as
/// `maxUnavailable` goes where the `minAvailable` that it replaces is.
fn path_that_decides_file<'a>(edit: &'a Edit, all: &'a [Edit], built: &Value) -> &'a FieldPath {
    let exists = |edit: &Edit| edit.path.get(built).is_some();
    let parent = |edit: &'a Edit| edit.path.0.split_last().map(|(_, parent)| parent);
    if exists(edit) {
        return &edit.path;
    }
    let sibling = all.iter().find(|other| exists(other) && parent(other) == parent(edit));
    &sibling.unwrap_or(edit).path
}

/// Joins the edits of one source object, since an index in one means what it meant before the others.
fn add_placement(placements: &mut Vec<Placement>, new: Placement) {
    if let FileEdit::Change { original: new_original, edits: new_edits, .. } = &new.edit {
        for earlier in placements.iter_mut().filter(|earlier| earlier.path == new.path) {
            if let FileEdit::Change { original, edits, .. } = &mut earlier.edit
                && original == new_original
            {
                edits.extend(new_edits.iter().cloned());
                return;
            }
        }
    }
    placements.push(new);
}
