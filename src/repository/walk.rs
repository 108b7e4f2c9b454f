//! Lists what a folder holds, without what its ignore files match.

use std::io;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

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
    for ancestor in paths::canonical(folder).ancestors() {
        refuse_ignore_file_in_utf16(ancestor)?;
    }
    let mut listing = Listing::default();
    for entry in walker(folder, recursive).build() {
        let entry = match entry {
            Ok(entry) => entry,
            // A pattern that an ignore file gets wrong is passed over, as Git does.
            Err(error) if !error.is_io() => continue,
            Err(error) => {
                listing.errors.push(io::Error::other(error));
                continue;
            }
        };
        if recursive && entry.file_type().is_some_and(|file_type| file_type.is_dir()) {
            refuse_ignore_file_in_utf16(entry.path())?;
        }
        let is_file = entry.file_type().is_some_and(|file_type| file_type.is_file());
        // A link to a device or a pipe might never end.
        if is_file || (entry.path_is_symlink() && entry.path().is_file()) {
            listing.add_file(paths::without_dots(entry.path()));
        }
    }
    listing.kustomizations.dedup();
    Ok(listing)
}

/// Fails if the folder's `.safeopsignore` has the NUL bytes of UTF-16. The walker would report no
/// error, and match nothing. A `.gitignore` is not checked, since Git reads no UTF-16 either.
fn refuse_ignore_file_in_utf16(folder: &Path) -> Result<(), InputError> {
    let file = folder.join(IGNORE_FILE);
    if file.is_file() && std::fs::read(&file).is_ok_and(|bytes| bytes.contains(&0)) {
        let source = io::Error::other("it must be saved as UTF-8");
        return Err(InputError::Unreadable { file: manifest::name(&file), source });
    }
    Ok(())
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
