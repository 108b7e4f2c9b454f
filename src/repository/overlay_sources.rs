//! Finds the file that an overlay's object comes from, and the file that sets each of its fields.
//!
//! These are guesses from kinds and names. `--write` builds a copy before it trusts one.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::kustomization::{Kustomization, Overlay};
use crate::k8s::{FieldPath, Location, ObjectRef, Segment};
use crate::manifest::{self, FileRole, Manifests, WrittenObject};

/// The fields that list patches, in the order in which kustomize applies them.
const PATCH_FIELDS: [&str; 3] = ["patchesStrategicMerge", "patches", "patchesJson6902"];

/// Reads each resource and each patch once, for all overlays.
#[derive(Default)]
pub(super) struct SourceFiles(RefCell<FxHashMap<PathBuf, Rc<Manifests>>>);

/// An object as a resource or a strategic merge patch has it.
pub(super) struct SourceObject {
    pub path: PathBuf,
    pub object: WrittenObject,
    file: Rc<Manifests>,
}

/// Where an overlay's field gets its value.
pub(super) enum Setter {
    /// A resource, or a strategic merge patch in a file of its own.
    Object(SourceObject),
    /// The entry at `index` of a kustomization's `replicas`.
    Replicas { file: PathBuf, index: usize, line: usize },
    /// A JSON patch, or a patch within a kustomization.
    OtherPatch(Location),
}

/// Looks up the sources of one object of one overlay.
pub(super) struct SourceFinder<'a> {
    overlay: &'a Overlay,
    files: &'a SourceFiles,
    built: &'a ObjectRef,
    /// The names that the object may have had, from its built one to the shortest.
    names: Vec<&'a str>,
}

impl SourceFiles {
    /// The objects of a file. Those before a fault count, and a JSON patch has none.
    fn get(&self, path: &Path) -> Rc<Manifests> {
        let read = || {
            let mut objects = Manifests::new("");
            let _ = objects.add_file(path, FileRole::Found);
            Rc::new(objects)
        };
        self.0.borrow_mut().entry(path.into()).or_insert_with(read).clone()
    }

    fn objects(
        &self,
        path: &Path,
        kind: &str,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Vec<SourceObject> {
        let file = self.get(path);
        let objects = file.written_objects(kind, is_wanted).into_iter();
        objects
            .map(|object| SourceObject { path: path.into(), object, file: file.clone() })
            .collect()
    }
}

impl SourceObject {
    pub(super) fn names_namespace(&self) -> bool {
        self.file.writes_namespace(&self.object.reference)
    }

    /// Where a field of the built object is in this source, or else its nearest ancestor.
    fn locate(&self, path: &FieldPath) -> Option<Location> {
        // An element may have another position here than in the built object.
        let mut own_path = path.clone();
        let mut value = &self.object.value;
        for step in &mut own_path.0 {
            if let Segment::Named { index, name } = step {
                let mut elements = value.as_array().into_iter().flatten();
                let position = elements.position(|element| element["name"] == name.as_str());
                *index = position.unwrap_or(value.as_array().map_or(0, Vec::len));
            }
            value = step.get(value).unwrap_or(&Value::Null);
        }
        self.file.locate(&self.object.reference, &own_path)
    }
}

impl Setter {
    pub(super) fn locate(&self, path: &FieldPath) -> Option<Location> {
        match self {
            Self::Object(source) => source.locate(path),
            Self::Replicas { file, line, .. } => {
                Some(Location { file: manifest::name(file), line: *line })
            }
            Self::OtherPatch(location) => Some(location.clone()),
        }
    }
}

impl<'a> SourceFinder<'a> {
    pub(super) fn new(overlay: &'a Overlay, files: &'a SourceFiles, built: &'a ObjectRef) -> Self {
        let mut names = vec![built.name.as_str()];
        for layer in overlay.layers.iter().rev() {
            let prefix = layer.value["namePrefix"].as_str().unwrap_or_default();
            let suffix = layer.value["nameSuffix"].as_str().unwrap_or_default();
            for name in names.clone() {
                let earlier = name.strip_prefix(prefix).and_then(|name| name.strip_suffix(suffix));
                names.extend(earlier.filter(|earlier| !names.contains(earlier)));
            }
        }
        Self { overlay, files, built, names }
    }

    /// The resource that the object comes from. A generated object has none.
    pub(super) fn resource(&self) -> Option<SourceObject> {
        let by_affixes = self.resources_named(&|name| self.names.contains(&name));
        if !by_affixes.is_empty() {
            return by_affixes.into_iter().min_by_key(|source| {
                (source.object.reference.name.len(), !self.gets_built_namespace(source))
            });
        }
        // A patch or a component may have added to the name.
        let by_part = self.resources_named(&|name| self.built.name.contains(name));
        by_part.into_iter().max_by_key(|source| source.object.reference.name.len())
    }

    /// The resources of the object's kind whose name `is_wanted`.
    fn resources_named(&self, is_wanted: &dyn Fn(&str) -> bool) -> Vec<SourceObject> {
        let paths = self.overlay.resources();
        paths.flat_map(|path| self.files.objects(path, &self.built.kind, is_wanted)).collect()
    }

    /// Whether a resource names the built object's namespace, or its own kustomization does.
    fn gets_built_namespace(&self, source: &SourceObject) -> bool {
        let namespace = self.built.namespace.as_deref();
        source.object.reference.namespace.as_deref() == namespace
            || self.overlay.layers.iter().any(|layer| {
                layer.value["namespace"].as_str() == namespace
                    && layer.resources.contains(&source.path)
            })
    }

    /// The last patch that sets the field, or else the resource.
    pub(super) fn setter(&self, path: &FieldPath) -> Option<Setter> {
        if !path.0.is_empty() {
            for layer in self.overlay.layers.iter().rev() {
                if let Some(setter) = self.setter_in_layer(layer, path) {
                    return Some(setter);
                }
            }
        }
        self.resource().map(Setter::Object)
    }

    fn setter_in_layer(&self, layer: &Kustomization, path: &FieldPath) -> Option<Setter> {
        if *path == FieldPath::of("spec.replicas") && self.built.kind != "PodDisruptionBudget" {
            let mut entries = layer.value["replicas"].as_array().into_iter().flatten();
            if let Some(index) = entries.position(|entry| self.has_name(&entry["name"])) {
                let line = line_of_key(&layer.file, "replicas");
                return Some(Setter::Replicas { file: layer.file.clone(), index, line });
            }
        }
        for field in PATCH_FIELDS.iter().rev() {
            for entry in layer.value[field].as_array().into_iter().flatten().rev() {
                if let Some(setter) = self.setter_in_patch(layer, field, entry, path) {
                    return Some(setter);
                }
            }
        }
        None
    }

    /// `entry` is one element of the kustomization's `field`, which is one of [`PATCH_FIELDS`].
    fn setter_in_patch(
        &self,
        layer: &Kustomization,
        field: &str,
        entry: &Value,
        path: &FieldPath,
    ) -> Option<Setter> {
        let target = &entry["target"];
        if !self.may_be_target(target) {
            return None;
        }
        let patch = entry.as_str().or(entry["path"].as_str()).or(entry["patch"].as_str())?;
        let Some(file) = layer.other_files.get(patch) else {
            if !self.patch_sets(&manifest::first_document(patch).ok()?, target, path) {
                return None;
            }
            let line = line_of_key(&layer.file, field);
            return Some(Setter::OtherPatch(Location { file: manifest::name(&layer.file), line }));
        };
        // A patch that has a target need not have the object's name.
        let is_wanted = |name: &str| target.is_object() || self.names.contains(&name);
        let patches = self.files.objects(file, &self.built.kind, &is_wanted);
        if !patches.is_empty() {
            let sets_field = |source: &SourceObject| path.get(&source.object.value).is_some();
            return patches.into_iter().rfind(sets_field).map(Setter::Object);
        }
        if !target.is_object() {
            return None;
        }
        let patch = manifest::first_document(&manifest::whole_text(file).ok()?).ok()?;
        if !self.patch_sets(&patch, target, path) {
            return None;
        }
        Some(Setter::OtherPatch(Location { file: manifest::name(file), line: 1 }))
    }

    fn has_name(&self, name: &Value) -> bool {
        name.as_str().is_some_and(|name| self.names.contains(&name))
    }

    /// Whether a patch's `target`, which may be absent, can select the object. A pattern may.
    fn may_be_target(&self, target: &Value) -> bool {
        let is_any =
            |key: &str| target[key].as_str().is_none_or(|text| text.contains(['*', '|', '[']));
        (is_any("kind") || target["kind"] == self.built.kind.as_str())
            && (is_any("name") || self.has_name(&target["name"]))
    }

    /// Whether a JSON patch or a strategic merge patch sets the object's field.
    fn patch_sets(&self, patch: &Value, target: &Value, path: &FieldPath) -> bool {
        if let Value::Array(operations) = patch {
            let pointer = json_pointer(path);
            let mut written = operations.iter().filter_map(|operation| operation["path"].as_str());
            return written.any(|written| pointer.starts_with(&format!("{written}/")));
        }
        let names_object =
            patch["kind"] == self.built.kind.as_str() && self.has_name(&patch["metadata"]["name"]);
        (target.is_object() || names_object) && path.get(patch).is_some()
    }
}

/// A field's JSON pointer, with a slash after each step.
fn json_pointer(path: &FieldPath) -> String {
    let mut pointer = String::from("/");
    for step in &path.0 {
        match step {
            Segment::Key(key) => pointer += &key.replace('~', "~0").replace('/', "~1"),
            Segment::Named { index, .. } | Segment::Index(index) => pointer += &index.to_string(),
        }
        pointer.push('/');
    }
    pointer
}

/// The line of a kustomization on which a top-level key is, or else its first.
fn line_of_key(file: &Path, key: &str) -> usize {
    let text = manifest::whole_text(file).unwrap_or_default();
    let start = format!("{key}:");
    text.lines().position(|line| line.starts_with(&start)).unwrap_or(0) + 1
}
