//! Tries the drafts of `--write` on every unit that uses their files, before any is saved. A unit
//! must come out as it was, but for exactly its own fixes.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::place;
use crate::fix::Action;
use crate::fix::write::{Draft, FileEdit, Rejection, UnitFix};
use crate::k8s::{ObjectRef, as_served};
use crate::manifest::{FileRole, Manifests};
use crate::repository::build::Build;
use crate::repository::kustomization::Overlay;
use crate::repository::options::{Options, RenderObserver};
use crate::repository::unit::{Unit, UnitOrigin};
use crate::repository::{Repository, paths, program};

/// The new text of each drafted file, by its canonical path.
type Texts = FxHashMap<PathBuf, String>;

/// What a unit is made of, in a form that another thread can take.
enum Recipe<'a> {
    Files(&'a [PathBuf]),
    Overlay(&'a Build, &'a Overlay),
}

/// A unit that uses drafted files, and those drafts.
struct Affected<'unit, 'draft, 'fix> {
    unit: &'unit Unit,
    recipe: Recipe<'unit>,
    drafts: Vec<&'draft Draft<'fix>>,
}

/// The fixes that must not be written.
pub(super) fn review<'a>(
    repository: &Repository,
    drafts: &[Draft<'a>],
    observer: &dyn RenderObserver,
) -> Vec<Rejection<'a>> {
    let by_path = DraftsByPath::new(drafts);
    let mut rejections = by_path.repeated_files();
    for build in &repository.unrendered {
        let Build::Overlay(overlay) = build else { continue };
        let user = overlay.folder().display();
        for draft in by_path.among(overlay.files()) {
            let cause = format!("{user} uses {} too, and was not judged", draft.path.display());
            rejections.extend(draft.edits.iter().map(|(fix, _)| reject(repository, *fix, &cause)));
        }
    }
    if !rejections.is_empty() {
        return rejections;
    }

    let affected: Vec<_> =
        repository.units.iter().filter_map(|unit| by_path.affecting(unit)).collect();
    let texts: Texts =
        drafts.iter().map(|draft| (paths::canonical(&draft.path), draft.file.text())).collect();
    let recipes: Vec<&Recipe<'_>> = affected.iter().map(|affected| &affected.recipe).collect();
    let options = &repository.options;
    let rebuild = |position: usize| recipes[position].rebuild(&texts, options);
    let rebuilt = program::in_parallel(recipes.len(), &rebuild, observer);
    for (affected, objects) in affected.iter().zip(rebuilt) {
        rejections.extend(affected.rejections(repository, objects.as_ref()));
    }
    rejections
}

fn reject<'a>(repository: &Repository, fix: UnitFix<'a>, cause: &str) -> Rejection<'a> {
    Rejection {
        fix,
        reason: format!("{cause}. {}", place::advice(&repository.units[fix.unit], fix)),
    }
}

/// The drafts, by the canonical paths of their files.
struct DraftsByPath<'draft, 'fix>(FxHashMap<PathBuf, Vec<&'draft Draft<'fix>>>);

impl<'draft, 'fix> DraftsByPath<'draft, 'fix> {
    fn new(drafts: &'draft [Draft<'fix>]) -> Self {
        let mut by_path: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for draft in drafts {
            by_path.entry(paths::canonical(&draft.path)).or_default().push(draft);
        }
        Self(by_path)
    }

    /// Rejects all drafts of a file but its first. A link gives a file a second path, and saving one
    /// draft would undo the other.
    fn repeated_files(&self) -> Vec<Rejection<'fix>> {
        let mut rejections = Vec::new();
        for drafts in self.0.values() {
            let first = drafts[0].path.display();
            for (fix, _) in drafts[1..].iter().flat_map(|draft| &draft.edits) {
                rejections
                    .push(Rejection { fix: *fix, reason: format!("its file is {first} too") });
            }
        }
        rejections
    }

    fn among<'a>(&self, files: impl Iterator<Item = &'a PathBuf>) -> Vec<&'draft Draft<'fix>> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let drafts = files.filter_map(|file| self.0.get(&paths::canonical(file)));
        drafts.flatten().copied().collect()
    }

    /// The unit with its drafts, if it must be tried. Plain files that only get their own unit's
    /// fixes need not be, since each edit was read back.
    fn affecting<'unit>(&self, unit: &'unit Unit) -> Option<Affected<'unit, 'draft, 'fix>> {
        let (recipe, drafts) = match &unit.origin {
            UnitOrigin::Files(files) => (Recipe::Files(files), self.among(files.iter())),
            UnitOrigin::Rendered(build @ Build::Overlay(overlay)) => {
                (Recipe::Overlay(build, overlay), self.among(overlay.files()))
            }
            UnitOrigin::Rendered(Build::Chart(_)) => return None,
        };
        let mut fixes = drafts.iter().flat_map(|draft| &draft.edits);
        let needs_trial = fixes.any(|(fix, _)| unit.is_rendered() || fix.unit != unit.id.index);
        if needs_trial { Some(Affected { unit, recipe, drafts }) } else { None }
    }
}

impl Recipe<'_> {
    /// The objects that the drafted files would give. It is `None` if they would give none.
    fn rebuild(&self, texts: &Texts, options: &Options) -> Option<Manifests> {
        match self {
            Self::Files(files) => {
                let mut objects = Manifests::new(&options.namespace);
                for file in files.iter() {
                    if let Some(text) = texts.get(&paths::canonical(file)) {
                        objects.add_text(file, text, FileRole::Found).ok()?;
                    }
                }
                Some(objects)
            }
            Self::Overlay(build, overlay) => {
                let copy = tempfile::tempdir().ok()?;
                copy_overlay(overlay, texts, copy.path()).ok()?;
                let folder = within(copy.path(), &paths::canonical(overlay.folder()));
                build.render(&folder, options).ok()?.objects
            }
        }
    }
}

/// Copies an overlay's files below `root`, with the drafted texts in place of theirs.
fn copy_overlay(overlay: &Overlay, texts: &Texts, root: &Path) -> io::Result<()> {
    for file in overlay.files() {
        let file = paths::canonical(file);
        let copy = within(root, &file);
        fs::create_dir_all(copy.parent().unwrap_or(root))?;
        match texts.get(&file) {
            Some(text) => fs::write(copy, text)?,
            None => fs::write(copy, fs::read(file)?)?,
        }
    }
    Ok(())
}

/// Where an absolute path is in a copy of the file system below `root`.
fn within(root: &Path, path: &Path) -> PathBuf {
    let names = path.components().filter(|part| matches!(part, Component::Normal(_)));
    root.join(names.collect::<PathBuf>())
}

impl<'fix> Affected<'_, '_, 'fix> {
    fn edits(&self) -> impl Iterator<Item = (&Draft<'fix>, UnitFix<'fix>, &FileEdit)> {
        let edits = self.drafts.iter().map(|&draft| (draft, &draft.edits));
        edits.flat_map(|(draft, edits)| edits.iter().map(move |(fix, edit)| (draft, *fix, edit)))
    }

    /// The fixes that are to blame for how the unit was `rebuilt`.
    fn rejections(
        &self,
        repository: &Repository,
        rebuilt: Option<&Manifests>,
    ) -> Vec<Rejection<'fix>> {
        let user = match &self.unit.id.name {
            Some(name) => name.to_string(),
            None if self.unit.is_rendered() => "the kustomization".into(),
            None => "another environment".into(),
        };
        let wrong_objects = rebuilt.map(|rebuilt| self.wrong_objects(rebuilt));
        let mut rejections = Vec::new();
        for object in wrong_objects.iter().flatten() {
            let mut suspects: Vec<_> =
                self.edits().filter(|(_, _, edit)| may_change(edit, object)).collect();
            if suspects.is_empty() {
                suspects.extend(self.edits());
            }
            for (draft, fix, _) in suspects {
                let file = draft.path.display();
                let cause = if fix.unit == self.unit.id.index {
                    format!("an edit of {file} would not build into just that fix")
                } else {
                    format!("an edit of {file} would change {user} too")
                };
                rejections.push(reject(repository, fix, &cause));
            }
        }
        if wrong_objects.is_none() {
            for (draft, fix, _) in self.edits() {
                let cause =
                    format!("{user} might not build after an edit of {}", draft.path.display());
                rejections.push(reject(repository, fix, &cause));
            }
        }
        // The harm to another unit is the better reason, and only the first reason is shown.
        rejections.sort_by_key(|rejection| rejection.fix.unit == self.unit.id.index);
        rejections
    }

    /// The objects that differ from what the unit's own fixes ask for.
    fn wrong_objects(&self, rebuilt: &Manifests) -> Vec<ObjectRef> {
        let Some(before) = &self.unit.source.files else { return Vec::new() };
        let mut own_fixes = FxHashMap::default();
        for (_, fix, _) in self.edits().filter(|(_, fix, _)| fix.unit == self.unit.id.index) {
            own_fixes.insert(&fix.object_fix.target, &fix.object_fix.action);
        }
        let mut objects: Vec<ObjectRef> =
            rebuilt.entries().map(|entry| entry.reference()).collect();
        objects.extend(own_fixes.keys().map(|&target| target.clone()));
        let mut seen = FxHashSet::default();
        objects.retain(|object| {
            // An object of a named file replaces the one that is built.
            let is_replaced =
                self.unit.is_rendered() && before.role_of(object) == Some(FileRole::Named);
            let fix = own_fixes.get(object).copied();
            seen.insert(object.clone())
                && !is_replaced
                && !is_as_wanted(before.written(object), fix, rebuilt.written(object))
        });
        objects
    }
}

/// Whether an object that was `before` is `after` what its `fix`, if it has one, makes of it.
fn is_as_wanted(before: Option<Value>, fix: Option<&Action>, after: Option<Value>) -> bool {
    let Some(mut after) = after else { return false };
    let mut wanted = match (fix, before) {
        // An overlay may add to a new object, as it adds labels to all.
        (Some(Action::Create(created)), _) => {
            let mut wanted = after.clone();
            json_patch::merge(&mut wanted, created);
            wanted["metadata"]["namespace"] = after["metadata"]["namespace"].clone();
            wanted
        }
        (Some(Action::Change { change, .. }), Some(mut wanted)) => {
            crate::report::edit(&mut wanted, &change.edits);
            wanted
        }
        (_, Some(before)) => before,
        (_, None) => return false,
    };
    as_served(&mut wanted);
    as_served(&mut after);
    wanted == after
}

/// Whether an edit is of an object from which the `built` one may come, by its kind and its name.
fn may_change(edit: &FileEdit, built: &ObjectRef) -> bool {
    let (FileEdit::Change { original: object, .. }
    | FileEdit::Merge { object, .. }
    | FileEdit::Append(object)) = edit
    else {
        return false;
    };
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    object["kind"] == built.kind.as_str() && built.name.contains(name)
}
