//! Lists what a folder holds, without what its ignore files match.

use std::io;
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};

use super::{chart, kustomization, paths};
use crate::manifest::{self, InputError};

const IGNORE_FILE: &str = ".safeopsignore";

/// What a folder holds, in the order of the names.
#[derive(Default)]
pub(super) struct Listing {
    /// The YAML and JSON files that neither describe a kustomization nor belong to a chart.
    pub files: Vec<PathBuf>,
    /// The folders that hold a kustomization.
    pub kustomizations: Vec<PathBuf>,
    /// The folders of the charts, without those that are another chart's dependencies.
    pub charts: Vec<PathBuf>,
    /// The folders that could not be listed.
    pub errors: Vec<io::Error>,
}

pub(super) fn list(folder: &Path, recursive: bool) -> Result<Listing, InputError> {
    if let Err(source) = folder.read_dir() {
        return Err(InputError::Unreadable { file: manifest::name(folder), source });
    }
    let mut listing = Listing::default();
    for entry in walker(folder, recursive).build() {
        // The walker reports an ignore file's faults with its folder, or alone if it is in a parent.
        let fault = entry.as_ref().map_or_else(Some, DirEntry::error);
        if let Some(file) = fault.and_then(ignore_file_not_in_utf8) {
            let source = io::Error::other("it must be saved as UTF-8");
            return Err(InputError::Unreadable { file: manifest::name(file), source });
        }
        let entry = match entry {
            Ok(entry) => entry,
            // A pattern that an ignore file gets wrong is passed over, as Git does.
            Err(error) if !error.is_io() || is_not_utf8(&error) => continue,
            Err(error) => {
                listing.errors.push(io::Error::other(error));
                continue;
            }
        };
        let is_file = entry.file_type().is_some_and(|file_type| file_type.is_file());
        // A link to a device or a pipe might never end.
        if is_file || (entry.path_is_symlink() && entry.path().is_file()) {
            listing.add_file(paths::without_dots(entry.path()));
        }
    }
    listing.kustomizations.dedup();
    Ok(listing)
}

/// The `.safeopsignore` in which the walker has met a line that is not UTF-8. Such a line of a
/// `.gitignore` is passed over, since Git reads no UTF-16 either.
fn ignore_file_not_in_utf8(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::Partial(errors) => errors.iter().find_map(ignore_file_not_in_utf8),
        ignore::Error::WithPath { path, err }
            if path.ends_with(IGNORE_FILE) && is_not_utf8(err) =>
        {
            Some(path)
        }
        _ => None,
    }
}

fn is_not_utf8(error: &ignore::Error) -> bool {
    error.io_error().is_some_and(|source| source.kind() == io::ErrorKind::InvalidData)
}

/// Only the repository's own ignore files count, so that every machine reads the same files.
fn walker(folder: &Path, recursive: bool) -> WalkBuilder {
    let is_in_git = paths::git_root(&paths::canonical(folder)).is_some();
    let mut walker = WalkBuilder::new(folder);
    walker
        .standard_filters(false)
        .git_ignore(true)
        .parents(true)
        // Within a Git repository, this stops the search for ignore files at its top.
        .require_git(is_in_git)
        .add_custom_ignore_filename(IGNORE_FILE)
        .max_depth(if recursive { None } else { Some(1) })
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| {
            entry.depth() == 0
                || (entry.file_name() != ".git" && !chart::is_part_of_chart(entry.path()))
        });
    walker
}

impl Listing {
    fn add_file(&mut self, path: PathBuf) {
        if path.ends_with(chart::CHART_FILE) {
            self.charts.push(paths::folder_of(&path));
        } else if kustomization::is_kustomization_file(&path) {
            self.kustomizations.push(paths::folder_of(&path));
        } else if manifest::has_manifest_extension(&path) {
            self.files.push(path);
        }
    }
}
