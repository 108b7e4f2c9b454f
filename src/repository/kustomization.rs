//! Reads which files a kustomization uses, and whether building it would fetch or run anything.
//! It builds nothing.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::paths::{self, Folders};
use crate::manifest;

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The fields that list manifests and other kustomizations. kustomize reads keys in any case.
const RESOURCE_FIELDS: [&str; 3] = ["resources", "bases", "components"];
/// The fields that list the settings of plugins, which may be kustomize's built-in ones.
const PLUGIN_FIELDS: [&str; 3] = ["generators", "transformers", "validators"];
/// The other fields that lead to files: in a kustomization, in a plugin's settings, or below either.
const FILE_FIELDS: [&str; 15] = [
    "configmapgenerator",
    "configurations",
    "crds",
    "env",
    "envs",
    "files",
    "openapi",
    "patches",
    "patchesjson6902",
    "patchesstrategicmerge",
    "path",
    "paths",
    "replacements",
    "secretgenerator",
    "targetfilepath",
];
/// Those of [`FILE_FIELDS`] whose files kustomize reads as YAML documents, such as patches.
const DOCUMENT_FIELDS: [&str; 3] = ["patchesstrategicmerge", "path", "paths"];
const UTF16_BYTE_ORDER_MARKS: [[u8; 2]; 2] = [[0xff, 0xfe], [0xfe, 0xff]];
/// The fields of a kustomization that does nothing but list its resources.
const LIST_FIELDS: [&str; 4] = ["apiVersion", "kind", "metadata", "resources"];

/// One kustomization file, and the paths in it that exist.
#[derive(Default)]
pub(super) struct Kustomization {
    pub folder: PathBuf,
    pub file: PathBuf,
    pub value: Value,
    /// The manifests that it lists.
    pub resources: Vec<PathBuf>,
    /// The folders of the kustomizations that it lists.
    pub bases: Vec<PathBuf>,
    /// The folders of the kustomizations that list the settings of its plugins.
    plugin_folders: Vec<PathBuf>,
    /// Its patches, the files of its generators, and so on, each by the path that it gives.
    pub other_files: FxHashMap<String, PathBuf>,
    pub obstacle: Option<Obstacle>,
    /// Those of its files from which kustomize would drop documents, with no error.
    pub cut_short_files: Vec<PathBuf>,
    has_missing_path: bool,
    /// Whether it names a file outside its folder, which kustomize refuses by default.
    has_file_outside_folder: bool,
    has_path_outside_repository: bool,
}

/// Why kustomize is not called for a kustomization.
#[derive(Clone)]
pub(super) enum Obstacle {
    /// It needs the network for this address.
    Remote(String),
    HelmCharts,
    /// It runs the plugin that has this kind, or whose settings are at this path.
    Plugin(String),
    /// The kustomization cannot be read from this line on, so what it would do is unknown.
    Invalid {
        line: usize,
    },
}

/// A kustomization with all those that it uses.
#[derive(Clone)]
pub(super) struct Overlay {
    /// Each kustomization comes after those that it uses, so the overlay's own is the last.
    pub layers: Vec<Arc<Kustomization>>,
    /// Whether some kustomization is reached twice, or through itself.
    has_repeated_layer: bool,
}

/// Reads each kustomization once.
pub(super) struct Scanner<'a> {
    folders: &'a Folders,
    by_folder: FxHashMap<PathBuf, Arc<Kustomization>>,
}

/// Whether kustomize would read this file as its folder's kustomization. Flux has a custom resource
/// of the same kind, which some keep under the same name.
pub(super) fn is_kustomization_file(path: &Path) -> bool {
    if !FILE_NAMES.iter().any(|name| path.ends_with(name)) {
        return false;
    }
    let value = read_first_document(path).unwrap_or_default();
    !value["apiVersion"].as_str().is_some_and(|version| version.contains("fluxcd.io"))
}

/// The error is the line at fault.
fn read_first_document(path: &Path) -> Result<Value, usize> {
    manifest::first_document(&manifest::whole_text(path).map_err(|_| 1_usize)?)
}

/// Whether a file is in UTF-16, and has content after its first YAML document. kustomize looks for
/// the `---` between documents in the undecoded bytes, finds none, and so reads only the first.
fn is_cut_short_by_kustomize(path: &Path) -> bool {
    let mut start = [0; 2];
    let is_read = File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    if !is_read || !UTF16_BYTE_ORDER_MARKS.contains(&start) {
        return false;
    }
    let text = manifest::whole_text(path).unwrap_or_default();
    let has_content = |yaml: &str| manifest::first_document(yaml) != Ok(Value::Null);
    // A directive, such as `%YAML 1.1`, comes before a `---` and is no document.
    let is_directive = |part: &str| part.lines().any(|line| line.starts_with('%'));
    let parts = manifest::split_documents(&text).into_iter();
    let written = parts.filter(|part| !is_directive(part) && has_content(part)).count();
    let read = usize::from(has_content(&text));
    written > read
}

impl<'a> Scanner<'a> {
    pub(super) fn new(folders: &'a Folders) -> Self {
        Self { folders, by_folder: FxHashMap::default() }
    }

    /// The overlays of these folders that no other uses. Each kustomization is in at least one.
    pub(super) fn outermost_overlays(&mut self, folders: &[PathBuf]) -> Vec<Overlay> {
        let overlays: Vec<Overlay> = folders.iter().map(|folder| self.overlay(folder)).collect();
        let mut used = FxHashSet::default();
        // A component is never built by itself, so what only such a one uses must be.
        for overlay in overlays.iter().filter(|overlay| !overlay.is_component()) {
            let inner_layers = &overlay.layers[..overlay.layers.len() - 1];
            used.extend(inner_layers.iter().map(|layer| layer.folder.clone()));
        }
        let (mut outermost, inner): (Vec<_>, Vec<_>) =
            overlays.into_iter().partition(|overlay| !used.contains(overlay.folder()));
        // Kustomizations that use each other in a circle are in no other overlay.
        let mut reached: FxHashSet<PathBuf> = outermost.iter().flat_map(Overlay::folders).collect();
        for overlay in inner {
            if !reached.contains(overlay.folder()) {
                reached.extend(overlay.folders());
                outermost.push(overlay);
            }
        }
        outermost
    }

    fn overlay(&mut self, folder: &Path) -> Overlay {
        let mut overlay = Overlay { layers: Vec::new(), has_repeated_layer: false };
        self.add_layers(folder, &mut FxHashSet::default(), &mut overlay);
        overlay
    }

    fn add_layers(&mut self, folder: &Path, seen: &mut FxHashSet<PathBuf>, overlay: &mut Overlay) {
        if !seen.insert(folder.into()) {
            overlay.has_repeated_layer = true;
            return;
        }
        let read = || Arc::new(Kustomization::read(folder, self.folders));
        let kustomization = self.by_folder.entry(folder.into()).or_insert_with(read).clone();
        for inner in kustomization.bases.iter().chain(&kustomization.plugin_folders) {
            self.add_layers(inner, seen, overlay);
        }
        overlay.layers.push(kustomization);
    }
}

impl Overlay {
    /// The overlay's own kustomization.
    pub(super) fn top(&self) -> &Kustomization {
        &self.layers[self.layers.len() - 1]
    }

    pub(super) fn folder(&self) -> &Path {
        &self.top().folder
    }

    fn folders(&self) -> Vec<PathBuf> {
        self.layers.iter().map(|layer| layer.folder.clone()).collect()
    }

    pub(super) fn is_component(&self) -> bool {
        self.top().value["kind"] == "Component"
    }

    /// The manifests that the layers list.
    pub(super) fn resources(&self) -> impl Iterator<Item = &PathBuf> {
        self.layers.iter().flat_map(|layer| &layer.resources)
    }

    /// Every file that a build reads.
    pub(super) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.layers.iter().flat_map(|layer| {
            [&layer.file].into_iter().chain(&layer.resources).chain(layer.other_files.values())
        })
    }

    /// Whether a build would give just the objects of [`Self::resources`], unchanged.
    pub(super) fn only_lists_files(&self) -> bool {
        !self.has_repeated_layer && self.layers.iter().all(|layer| layer.only_lists_files())
    }

    /// Whether kustomize must be let read files outside a kustomization's folder, as Flux lets it.
    /// It never is if a path leaves the repository.
    pub(super) fn needs_files_outside_folders(&self) -> bool {
        self.layers.iter().any(|layer| layer.has_file_outside_folder)
            && !self.layers.iter().any(|layer| layer.has_path_outside_repository)
    }
}

impl Kustomization {
    fn read(folder: &Path, folders: &Folders) -> Self {
        let mut kustomization = Self::without_paths(folder);
        let value = kustomization.value.take();
        for (key, field) in value.as_object().into_iter().flatten() {
            kustomization.add_field(&key.to_lowercase(), field, folders);
        }
        kustomization.value = value;
        kustomization
    }

    /// Reads the file, and follows none of its paths. A folder that has no such file is left for
    /// kustomize to refuse.
    fn without_paths(folder: &Path) -> Self {
        let candidates = FILE_NAMES.map(|name| paths::without_dots(&folder.join(name)));
        let file = candidates.iter().find(|file| file.is_file());
        let mut kustomization = Self {
            folder: folder.into(),
            file: file.unwrap_or(&candidates[0]).clone(),
            ..Self::default()
        };
        match file.map(|file| read_first_document(file)) {
            Some(Ok(value)) => kustomization.value = value,
            Some(Err(line)) => kustomization.obstacle = Some(Obstacle::Invalid { line }),
            None => kustomization.has_missing_path = true,
        }
        kustomization
    }

    fn only_lists_files(&self) -> bool {
        let Value::Object(fields) = &self.value else { return false };
        let listed = self.value["resources"].as_array().map_or(0, Vec::len);
        fields.keys().all(|key| LIST_FIELDS.contains(&key.as_str()))
            && (self.value["kind"].is_null() || self.value["kind"] == "Kustomization")
            && listed > 0
            && listed == self.resources.len() + self.bases.len()
            && !self.has_missing_path
            && !self.has_path_outside_repository
    }

    /// Whether an entry is YAML or JSON itself, and neither a path nor a URL.
    fn is_inline(&self, entry: &str) -> bool {
        (entry.contains('\n') || entry.starts_with(['{', '[']))
            && !entry.starts_with("http")
            && !paths::join_as_kustomize(&self.folder, entry).exists()
    }

    fn block(&mut self, obstacle: Obstacle) {
        self.obstacle.get_or_insert(obstacle);
    }

    fn note_if_cut_short(&mut self, file: &Path) {
        if is_cut_short_by_kustomize(file) {
            self.cut_short_files.push(file.into());
        }
    }

    /// `key` is in lower case.
    fn add_field(&mut self, key: &str, field: &Value, folders: &Folders) {
        let entries = field.as_array().map_or(&[][..], Vec::as_slice);
        if RESOURCE_FIELDS.contains(&key) {
            for entry in entries.iter().filter_map(Value::as_str) {
                match self.resolve(entry, folders) {
                    Some(path) if path.is_dir() => self.bases.push(path),
                    Some(path) => {
                        self.note_if_cut_short(&path);
                        self.resources.push(path);
                    }
                    None => {}
                }
            }
        } else if PLUGIN_FIELDS.contains(&key) {
            for entry in entries.iter().filter_map(Value::as_str) {
                self.add_plugin_entry(entry, folders);
            }
        } else if key.starts_with("helmchart") && !entries.is_empty() {
            self.block(Obstacle::HelmCharts);
        } else {
            self.add_files_of_field(key, field, folders);
        }
    }

    /// Notes the files that a field names, if it is one of [`FILE_FIELDS`].
    fn add_files_of_field(&mut self, key: &str, field: &Value, folders: &Folders) {
        // Go takes some letters outside ASCII, such as the long s, for those within it.
        if !key.is_ascii() {
            self.block(Obstacle::Invalid { line: 1 });
        }
        if !FILE_FIELDS.contains(&key) {
            return;
        }
        match field {
            Value::String(entry) if key == "files" || !self.is_inline(entry) => {
                // A generator's file may be given as KEY=PATH.
                let named =
                    entry.split_once('=').filter(|(name, _)| key == "files" && !is_remote(name));
                let entry = named.map_or(entry.as_str(), |(_, path)| path);
                if let Some(path) = self.resolve(entry, folders) {
                    if DOCUMENT_FIELDS.contains(&key) {
                        self.note_if_cut_short(&path);
                    }
                    self.other_files.insert(entry.into(), path);
                }
            }
            Value::Array(entries) => {
                for entry in entries {
                    self.add_files_of_field(key, entry, folders);
                }
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.add_files_of_field(&key.to_lowercase(), field, folders);
                }
            }
            _ => {}
        }
    }

    /// Reads an entry of [`PLUGIN_FIELDS`]: settings, a file of settings, or a folder that lists such
    /// files.
    fn add_plugin_entry(&mut self, entry: &str, folders: &Folders) {
        if self.is_inline(entry) {
            return self.add_plugin_settings(entry, "its own text", folders);
        }
        let Some(path) = self.resolve(entry, folders) else { return };
        let mut files = vec![path.clone()];
        if path.is_dir() {
            let mut list = Self::without_paths(&path);
            let resources = list.value["resources"].clone();
            list.add_field("resources", &resources, folders);
            // Any other kustomization could change the settings into some that fetch.
            if !list.only_lists_files() || !list.bases.is_empty() {
                return self.block(Obstacle::Plugin(entry.into()));
            }
            files = list.resources;
            self.plugin_folders.push(path);
        } else {
            self.other_files.insert(entry.into(), path);
        }
        for file in files {
            self.note_if_cut_short(&file);
            match manifest::whole_text(&file) {
                Ok(text) => self.add_plugin_settings(&text, entry, folders),
                Err(_) => self.block(Obstacle::Plugin(entry.into())),
            }
        }
    }

    /// Takes the settings of built-in plugins, and is blocked by any others. `name` says where they are.
    fn add_plugin_settings(&mut self, text: &str, name: &str, folders: &Folders) {
        let Ok(settings) = manifest::Manifests::from_text(name, text, "") else {
            return self.block(Obstacle::Plugin(name.into()));
        };
        for plugin in settings.documents().into_iter().flat_map(|document| document.objects) {
            let kind = plugin["kind"].as_str().unwrap_or(name);
            if plugin["apiVersion"] != "builtin" {
                self.block(Obstacle::Plugin(kind.into()));
            } else if kind.starts_with("HelmChart") {
                self.block(Obstacle::HelmCharts);
            }
            for (key, field) in plugin.as_object().into_iter().flatten() {
                self.add_files_of_field(&key.to_lowercase(), field, folders);
            }
        }
    }

    /// The file or the folder that an entry names. It is `None` for one that is remote or missing.
    fn resolve(&mut self, entry: &str, folders: &Folders) -> Option<PathBuf> {
        let written = paths::join_as_kustomize(&self.folder, entry);
        // kustomize reads a local file first, but looks for a Git address before a local folder.
        if entry.contains("://") || (is_remote(entry) && !written.is_file()) {
            self.block(Obstacle::Remote(without_credentials(entry)));
            return None;
        }
        let Some(path) = folders.resolve(&written).filter(|path| path.is_file() || path.is_dir())
        else {
            self.has_missing_path = true;
            return None;
        };
        if path.is_file() && !paths::canonical(&path).starts_with(paths::canonical(&self.folder)) {
            self.has_file_outside_folder = true;
            self.has_path_outside_repository |= !folders.contains(&path);
        }
        Some(path)
    }
}

/// Whether kustomize may take an entry for a URL or a Git address.
fn is_remote(entry: &str) -> bool {
    let entry = entry.to_lowercase();
    let first_part = entry.split('/').next().unwrap_or_default();
    first_part.contains(['@', ':']) || first_part == "github.com" || entry.contains("?ref=")
}

/// An address without the user, the password and the query, any of which may be a token.
fn without_credentials(address: &str) -> String {
    let address = address.split('?').next().unwrap_or_default();
    let Some((scheme, rest)) = address.split_once("://") else { return address.into() };
    let host_end = rest.find('/').unwrap_or(rest.len());
    let host_start = rest[..host_end].rfind('@').map_or(0, |position| position + 1);
    format!("{scheme}://{}", &rest[host_start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A kustomization that has these fields, beside a file `settings.yaml`. No program is called.
    fn kustomization_with(fields: &str, settings: &[u8]) -> Kustomization {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("kustomization.yaml"), fields).unwrap();
        std::fs::write(folder.path().join("settings.yaml"), settings).unwrap();
        let path = folder.path().to_owned();
        Kustomization::read(&path, &Folders::new([&path].into_iter()))
    }

    /// What stops the build of a kustomization that has these fields.
    fn obstacle_of(fields: &str, settings: &str) -> String {
        match kustomization_with(fields, settings.as_bytes()).obstacle {
            Some(Obstacle::Remote(address)) => format!("fetches {address}"),
            Some(Obstacle::HelmCharts) => "helm".into(),
            Some(Obstacle::Plugin(name)) => format!("runs {name}"),
            Some(Obstacle::Invalid { line }) => format!("line {line}"),
            None => String::new(),
        }
    }

    #[test]
    fn whatever_would_fetch_or_run_a_plugin_is_found_beforehand() {
        let url = "fetches https://a.invalid/b";
        let plugin = "transformers: [settings.yaml]";
        let built_in = "apiVersion: builtin\nmetadata: {name: a}\nkind: ";
        for (fields, settings, expected) in [
            ("resources: [settings.yaml, missing.yaml]", "", ""),
            ("commonAnnotations: {path: 'https://a.invalid/b'}", "", ""),
            ("configMapGenerator: [{literals: ['a=https://a.invalid/b']}]", "", ""),
            ("patches: [{patch: '[{op: add, path: /a, value: \"https://a.invalid\"}]'}]", "", ""),
            ("resources: ['https://me:token@a.invalid/b?key=token']", "", url),
            ("Bases: [github.com/a/b]", "", "fetches github.com/a/b"),
            ("components: ['git@a.invalid:b']", "", "fetches git@a.invalid:b"),
            ("patches: [{path: 'https://a.invalid/b'}]", "", url),
            ("openapi: {path: 'https://a.invalid/b'}", "", url),
            ("secretGenerator: [{files: ['key=https://a.invalid/b']}]", "", url),
            ("secretGenerator: [{files: ['https://a.invalid/b?c=d']}]", "", url),
            ("helmCharts: [{name: a}]", "", "helm"),
            (plugin, "apiVersion: a.io/v1\nkind: ksops\nmetadata: {name: a}", "runs ksops"),
            (plugin, &format!("{built_in}LabelTransformer\nfieldSpecs: [{{path: 'a:b'}}]"), ""),
            (plugin, &format!("{built_in}PatchTransformer\npath: https://a.invalid/b"), url),
            (plugin, &format!("{built_in}HelmChartInflationGenerator"), "helm"),
            ("resources:\n\t- a", "", "line 2"),
        ] {
            assert_eq!(obstacle_of(fields, settings), expected, "{fields} {settings}");
        }
    }

    #[test]
    fn a_file_in_utf16_is_noted_only_where_kustomize_would_drop_a_document() {
        let resource = "resources: [settings.yaml]";
        let two = "kind: A\r\n---\r\nkind: B\r\n";
        for (fields, text, noted) in [
            (resource, two, 1),
            (resource, "---\n# An empty document.\n---\nkind: A\n", 1),
            ("patches: [{path: settings.yaml}]", two, 1),
            ("patchesStrategicMerge: [settings.yaml]", two, 1),
            ("transformers: [settings.yaml]", two, 1),
            (resource, "# A comment.\r\n---\r\nkind: A\r\n---\r\n", 0),
            (resource, "%YAML 1.1\n---\nkind: A\n", 0),
            ("configMapGenerator: [{files: [settings.yaml]}]", two, 0),
        ] {
            let marked = format!("\u{feff}{text}");
            for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
                let bytes: Vec<u8> = marked.encode_utf16().flat_map(to_bytes).collect();
                let files = kustomization_with(fields, &bytes).cut_short_files;
                assert_eq!(files.len(), noted, "{fields} {text}");
            }
            assert!(kustomization_with(fields, marked.as_bytes()).cut_short_files.is_empty());
        }
    }
}
