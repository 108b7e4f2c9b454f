//! From the paths of `-f` to streams of UTF-8.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use ignore::WalkBuilder;

use super::error::{InputError, Limit, Problem};
use crate::k8s::Str;

const STDIN: &str = "-";

/// A file, or stdin for `-`, as UTF-8. A byte order mark selects UTF-16, and is dropped.
pub fn text(path: &Path) -> io::Result<impl Read + use<>> {
    if path != STDIN && path.metadata()?.len() > Limit::File.value() as u64 {
        return Err(io::Error::other(Problem::TooLarge(Limit::File)));
    }
    text_of_any_size(path)
}

/// As [`text`], but with no limit on the size, for a log that is read in bounded memory.
pub fn text_of_any_size(path: &Path) -> io::Result<impl Read + use<>> {
    let bytes: Box<dyn Read> =
        if path == STDIN { Box::new(io::stdin().lock()) } else { Box::new(File::open(path)?) };
    DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build_with_buffer(bytes, vec![0; 64 << 10])
}

/// All of [`text`], for a small file such as a kubeconfig or a profile.
pub fn whole_text(path: &Path) -> io::Result<String> {
    let limit = Limit::Object.value();
    let whole = io::read_to_string(text(path)?.take(limit as u64 + 1))?;
    if whole.len() > limit {
        return Err(io::Error::other(Problem::TooLarge(Limit::Object)));
    }
    Ok(whole)
}

/// Whether the path is a file that can be read twice, unlike stdin or a pipe.
pub fn is_regular_file(path: &Path) -> bool {
    path != STDIN && path.is_file()
}

/// What messages call the file at this path.
pub fn name(path: &Path) -> Str {
    if path == STDIN { "stdin".into() } else { path.to_string_lossy().into() }
}

/// Whether a path of `-f` names a folder.
pub fn is_folder(path: &Path) -> bool {
    path != STDIN && path.is_dir()
}

/// Whether a file in a folder is read: its name ends with `.yaml`, `.yml` or `.json`.
pub fn has_manifest_extension(path: &Path) -> bool {
    let extension = path.extension().and_then(|extension| extension.to_str());
    matches!(extension, Some("yaml" | "yml" | "json"))
}

/// Refuses a URL among the paths of `-f`, and stdin if it is there twice.
pub fn check_paths(paths: &[PathBuf]) -> Result<(), InputError> {
    if paths.iter().filter(|path| *path == Path::new(STDIN)).count() > 1 {
        return Err(InputError::StdinTwice);
    }
    match paths.iter().find(|path| path.starts_with("http:") || path.starts_with("https:")) {
        Some(url) => Err(InputError::Url(name(url))),
        None => Ok(()),
    }
}

/// Replaces each folder with its YAML and JSON files, in the order of their names.
pub fn expand(paths: &[PathBuf], recursive: bool) -> Result<Vec<PathBuf>, InputError> {
    check_paths(paths)?;
    let mut files = Vec::new();
    for path in paths {
        if is_folder(path) {
            files.extend(manifests_in(path, recursive)?);
        } else {
            files.push(path.clone());
        }
    }
    Ok(files)
}

fn manifests_in(folder: &Path, recursive: bool) -> Result<Vec<PathBuf>, InputError> {
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false).sort_by_file_name(Ord::cmp);
    if !recursive {
        walk.max_depth(Some(1));
    }
    let mut files = Vec::new();
    for entry in walk.build() {
        let entry = entry.map_err(|error| InputError::Unreadable {
            file: name(folder),
            source: io::Error::other(error),
        })?;
        if has_manifest_extension(entry.path()) && !entry.path().is_dir() {
            files.push(entry.into_path());
        }
    }
    if files.is_empty() {
        return Err(InputError::EmptyFolder(name(folder)));
    }
    Ok(files)
}
