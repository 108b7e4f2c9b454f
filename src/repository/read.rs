//! Reads the paths of `-f` into the units of a [`Repository`].

use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::build::{Build, Output};
use super::chart::Chart;
use super::kustomization::Scanner;
use super::options::{Error, Options, RenderObserver};
use super::paths::Folders;
use super::summary::Inventory;
use super::unit::{Unit, UnitOrigin};
use super::walk::{self, Listing};
use super::{Repository, environments, findings, plain_files, program};
use crate::cluster::{Client, Source};
use crate::k8s::Str;
use crate::manifest::{self, FileRole, InputError, Manifests};
use crate::report::{Finding, UnitId};
use crate::words;

/// A file that was read, and its number in [`Reader::files`].
struct ReadFile {
    number: usize,
    path: PathBuf,
}

/// A kustomization or a chart to be rendered.
struct PlannedBuild {
    build: Build,
    /// How many files come before its folder on the command line.
    files_before: usize,
}

/// The state of one reading of the folders and files of `-f`.
struct Reader<'a> {
    options: &'a Options,
    folders: &'a Folders,
    /// Every named file and every plain one, in the order of the command line.
    files: Manifests,
    named: Vec<ReadFile>,
    /// The plain files that are manifests.
    found: Vec<ReadFile>,
    /// Whether `files` has objects that must not be judged, such as those of a broken file.
    has_stray_objects: bool,
    builds: Vec<PlannedBuild>,
    inventory: Inventory,
    findings: Vec<Finding>,
}

impl Repository {
    /// Reads the paths of `-f`, and renders the kustomizations and charts in its folders. With a
    /// `server`, each unit is laid over that cluster.
    pub(crate) fn read(
        options: Options,
        server: Option<Client>,
        observer: &dyn RenderObserver,
    ) -> Result<Self, Error> {
        manifest::check_paths(&options.paths)?;
        if let Some(path) = options.values.iter().find(|path| !manifest::is_regular_file(path)) {
            return Err(Error::NoValuesFile(manifest::name(path)));
        }
        if options.paths.iter().any(|path| manifest::is_folder(path)) {
            return Self::read_with_folders(options, server, FxHashMap::default(), observer);
        }
        if !options.values.is_empty() {
            return Err(Error::NoChart);
        }
        let files = Manifests::read(&options.paths, &options.namespace)?;
        Ok(Self::of_source(Source { files: Some(files), server }))
    }

    /// The same folders and files, as they are now.
    pub(crate) fn read_again(&self, observer: &dyn RenderObserver) -> Result<Self, Error> {
        let options = self.options.clone();
        Self::read_with_folders(options, self.server.clone(), self.pipes.clone(), observer)
    }

    fn read_with_folders(
        options: Options,
        server: Option<Client>,
        mut pipes: FxHashMap<PathBuf, Manifests>,
        observer: &dyn RenderObserver,
    ) -> Result<Self, Error> {
        let folders = Folders::new(options.paths.iter().filter(|path| manifest::is_folder(path)));
        let mut reader = Reader::new(&options, &folders);
        reader.read_paths(&mut pipes)?;
        let is_chart = |planned: &PlannedBuild| matches!(planned.build, Build::Chart(_));
        if !options.values.is_empty() && !reader.builds.iter().any(is_chart) {
            return Err(Error::NoChart);
        }
        let repository = reader.into_repository(server.as_ref(), observer);
        Ok(Self { roots: folders.roots(), options, server, pipes, ..repository })
    }
}

impl<'a> Reader<'a> {
    fn new(options: &'a Options, folders: &'a Folders) -> Self {
        Self {
            options,
            folders,
            files: Manifests::new(&options.namespace),
            named: Vec::new(),
            found: Vec::new(),
            has_stray_objects: false,
            builds: Vec::new(),
            inventory: Inventory::default(),
            findings: Vec::new(),
        }
    }

    /// Reads the named and the plain files, and plans the builds.
    fn read_paths(&mut self, pipes: &mut FxHashMap<PathBuf, Manifests>) -> Result<(), InputError> {
        let mut listings = Vec::new();
        for path in &self.options.paths {
            listings.push(self.list(path)?);
        }
        // A kustomization of one folder may use those of another, so all are scanned together.
        let mut seen = FxHashSet::default();
        let all = listings.iter().flatten().flat_map(|listing| &listing.kustomizations);
        let kustomizations: Vec<PathBuf> =
            all.filter(|folder| seen.insert(*folder)).cloned().collect();
        let mut overlays = Scanner::new(self.folders).outermost_overlays(&kustomizations);
        // This holds the files of the overlays, and then what is read, so that nothing is read twice.
        let mut taken: FxHashSet<PathBuf> =
            overlays.iter().flat_map(|overlay| overlay.files()).cloned().collect();

        for (path, listing) in self.options.paths.iter().zip(listings) {
            let Some(listing) = listing else {
                self.read_named_file(path, pipes)?;
                continue;
            };
            let own_folders: FxHashSet<&Path> =
                listing.kustomizations.iter().map(PathBuf::as_path).collect();
            let files_before = self.files.file_count();
            for overlay in overlays.extract_if(.., |overlay| own_folders.contains(overlay.folder()))
            {
                self.builds.push(PlannedBuild { build: Build::Overlay(overlay), files_before });
            }
            self.read_listing(listing, &mut taken);
        }
        self.drop_files_without_objects();
        if self.named.is_empty()
            && self.found.is_empty()
            && self.builds.is_empty()
            && self.findings.is_empty()
        {
            let names = self.options.paths.iter().map(|path| manifest::name(path));
            return Err(InputError::NoManifest(words::list(names)));
        }
        Ok(())
    }

    /// What a folder holds. It is `None` for a path that is no folder.
    fn list(&self, path: &Path) -> Result<Option<Listing>, InputError> {
        if !manifest::is_folder(path) {
            return Ok(None);
        }
        let folder = self.folders.resolve(path).unwrap_or_else(|| path.into());
        let listing = walk::list(&folder, self.options.recursive)?;
        if listing.files.is_empty()
            && listing.kustomizations.is_empty()
            && listing.charts.is_empty()
        {
            return Err(InputError::NoManifest(manifest::name(path).into()));
        }
        Ok(Some(listing))
    }

    fn read_named_file(
        &mut self,
        path: &Path,
        pipes: &mut FxHashMap<PathBuf, Manifests>,
    ) -> Result<(), InputError> {
        self.named.push(ReadFile { number: self.files.file_count(), path: path.into() });
        if manifest::is_regular_file(path) {
            return self.files.add_file(path, FileRole::Named).map(drop);
        }
        if !pipes.contains_key(path) {
            let mut objects = Manifests::new(&self.options.namespace);
            objects.add_file(path, FileRole::Named)?;
            pipes.insert(path.into(), objects);
        }
        self.files.append(&pipes[path]);
        Ok(())
    }

    /// Plans the listing's charts and reads its files, but for those that are `taken`.
    fn read_listing(&mut self, listing: Listing, taken: &mut FxHashSet<PathBuf>) {
        let files_before = self.files.file_count();
        for folder in listing.charts {
            let chart = Chart::read(&folder, self.folders);
            if !chart.is_library && taken.insert(folder) {
                self.builds.push(PlannedBuild { build: Build::Chart(chart), files_before });
            }
        }
        for error in listing.errors {
            self.findings.push(findings::not_judged(&error.to_string()));
        }
        for path in listing.files {
            if taken.insert(path.clone()) {
                self.read_found_file(path);
            }
        }
    }

    fn read_found_file(&mut self, path: PathBuf) {
        if self.folders.is_link_out_of_git(&path) {
            self.findings.push(findings::escaping_link(&path));
            self.inventory.files_not_judged += 1;
            return;
        }
        let number = self.files.file_count();
        let Err(error) = self.files.add_file(&path, FileRole::Found) else {
            self.found.push(ReadFile { number, path });
            return;
        };
        match plain_files::diagnose(&path, &error) {
            Some(finding) => {
                self.findings.push(finding);
                self.inventory.files_not_judged += 1;
                self.has_stray_objects = true;
            }
            None => self.inventory.other_files += 1,
        }
    }

    /// Passes over the files that could be read but are no manifests: the settings of a tool, which
    /// have a kind and no name, and the files that SOPS has encrypted whole.
    fn drop_files_without_objects(&mut self) {
        let mut has_entry = vec![false; self.files.file_count()];
        let mut has_object = has_entry.clone();
        for entry in self.files.entries() {
            has_entry[entry.file] = true;
            has_object[entry.file] |= !entry.name.is_empty() && !entry.kind.starts_with("ENC[");
        }
        let count_before = self.found.len();
        self.found
            .retain(|file| has_object[file.number] || self.files.has_list_of_kind(file.number));
        self.inventory.other_files += count_before - self.found.len();
        self.inventory.files = self.found.len() + self.named.len();
        for file in self.found.iter().chain(&self.named) {
            has_entry[file.number] = false;
        }
        self.has_stray_objects |= has_entry.contains(&true);
    }

    /// Renders the builds, and makes a unit of each and of each environment of the plain files.
    fn into_repository(
        mut self,
        server: Option<&Client>,
        observer: &dyn RenderObserver,
    ) -> Repository {
        let builds = std::mem::take(&mut self.builds);
        let options = self.options;
        let run = |position: usize| builds[position].build.run(options);
        let outputs = program::in_parallel(builds.len(), &run, observer);
        let is_only_build = builds.len() == 1 && self.found.is_empty();

        let mut units = Vec::new();
        let mut unrendered = Vec::new();
        let mut unplaced: FxHashSet<usize> = self.named.iter().map(|file| file.number).collect();
        for (planned, Output { objects, is_rendered, findings }) in builds.into_iter().zip(outputs)
        {
            self.findings.extend(findings);
            self.count_build(&planned.build, objects.is_some());
            let Some(objects) = objects else {
                unrendered.push(planned.build);
                continue;
            };
            let named = self.named_files_for(&objects, is_only_build);
            unplaced.retain(|number| !named.contains(number));
            let objects = self.with_named_files(objects, &named, planned.files_before);
            // A sentence that names the current folder would seem to end at a lone dot.
            let folder = planned.build.folder();
            let name = if folder == "." { "./".into() } else { manifest::name(folder) };
            let origin = match planned.build {
                Build::Overlay(overlay) if !is_rendered => {
                    UnitOrigin::Files(overlay.resources().cloned().collect())
                }
                build => UnitOrigin::Rendered(build),
            };
            units.push(new_unit(objects, origin, Some(name)));
        }
        if !self.found.is_empty() || !unplaced.is_empty() || units.is_empty() {
            units.splice(..0, self.plain_units());
        }

        let is_one_unit = units.len() == 1;
        let source_files = Rc::default();
        for (index, unit) in units.iter_mut().enumerate() {
            unit.id.index = index;
            if is_one_unit {
                unit.id.name = None;
            }
            unit.source.server = server.cloned();
            unit.source_files = Rc::clone(&source_files);
        }
        let inventory = Some(self.inventory);
        Repository {
            units,
            unrendered,
            findings: self.findings,
            inventory,
            ..Repository::default()
        }
    }

    fn count_build(&mut self, build: &Build, is_judged: bool) {
        let inventory = &mut self.inventory;
        let count = match build {
            Build::Overlay(_) if is_judged => &mut inventory.kustomizations,
            Build::Overlay(_) => &mut inventory.kustomizations_not_judged,
            Build::Chart(_) if is_judged => &mut inventory.charts,
            Build::Chart(_) => &mut inventory.charts_not_judged,
        };
        *count += 1;
    }

    /// The numbers of the named files that are judged with a build's objects: those that hold one
    /// of the objects too, as a fix does, or all of them if there is nothing else.
    fn named_files_for(&self, objects: &Manifests, is_only_build: bool) -> Vec<usize> {
        let mut numbers: Vec<usize> = self.named.iter().map(|file| file.number).collect();
        if is_only_build || numbers.is_empty() {
            return numbers;
        }
        let mut overlapping = FxHashSet::default();
        for entry in self.files.entries() {
            if numbers.contains(&entry.file) && objects.role_of(&entry.reference()).is_some() {
                overlapping.insert(entry.file);
            }
        }
        numbers.retain(|number| overlapping.contains(number));
        numbers
    }

    /// A build's objects between the named files that come before and after its folder.
    fn with_named_files(
        &self,
        objects: Manifests,
        named: &[usize],
        files_before: usize,
    ) -> Manifests {
        if named.is_empty() {
            return objects;
        }
        let (earlier, later) =
            named.split_at(named.partition_point(|&number| number < files_before));
        let mut joined = Manifests::new(&self.options.namespace);
        joined.append_files(&self.files, earlier);
        joined.append(&objects);
        joined.append_files(&self.files, later);
        joined
    }

    /// One unit for each environment of the plain files. The named files are in each.
    fn plain_units(&mut self) -> Vec<Unit> {
        let found: Vec<_> =
            self.found.iter().map(|file| (file.number, file.path.as_path())).collect();
        let rivals = self.files.rival_files();
        let environments = environments::split(&found, &rivals);
        let mut appearances: FxHashMap<usize, usize> = FxHashMap::default();
        for number in environments.iter().flatten() {
            *appearances.entry(*number).or_default() += 1;
        }
        let environment_count = environments.len();
        let is_whole_input = environments.len() == 1 && !self.has_stray_objects;
        let paths: FxHashMap<usize, &PathBuf> =
            self.found.iter().chain(&self.named).map(|file| (file.number, &file.path)).collect();
        let mut units = Vec::new();
        for mut numbers in environments {
            let own = numbers.iter().filter(|number| appearances[number] < environment_count);
            let environment_files = own.map(|number| manifest::name(paths[number])).collect();
            numbers.extend(self.named.iter().map(|file| file.number));
            numbers.sort_unstable();
            let mut objects = Manifests::new(&self.options.namespace);
            if is_whole_input {
                std::mem::swap(&mut objects, &mut self.files);
            } else {
                objects.append_files(&self.files, &numbers);
            }
            let paths = numbers.iter().map(|number| paths[number].clone()).collect();
            units.push(Unit {
                environment_files,
                ..new_unit(objects, UnitOrigin::Files(paths), None)
            });
        }
        units
    }
}

/// A unit that has no index and no server yet.
fn new_unit(objects: Manifests, origin: UnitOrigin, name: Option<Str>) -> Unit {
    let unit = Unit::of_source(Source { files: Some(objects), server: None });
    Unit { id: UnitId { index: 0, name }, origin, ..unit }
}
