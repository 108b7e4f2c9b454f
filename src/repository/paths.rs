//! Gives each file one path, whichever way leads to it, and makes that the path that messages show.

use std::path::{Component, Path, PathBuf};

/// The folders of `-f`, by which paths are named.
pub(super) struct Folders {
    folders: Vec<Folder>,
    current: Option<PathBuf>,
}

struct Folder {
    /// The path as `-f` gives it.
    given: PathBuf,
    canonical: PathBuf,
    /// The top of the Git repository that holds the folder, or else the folder itself.
    root: PathBuf,
}

impl Folders {
    pub(super) fn new<'a>(given: impl Iterator<Item = &'a PathBuf>) -> Self {
        let mut folders = Vec::new();
        for path in given {
            let canonical = canonical(path);
            let root = git_root(&canonical).unwrap_or(&canonical).to_owned();
            folders.push(Folder { given: path.clone(), canonical, root });
        }
        Self { folders, current: Path::new(".").canonicalize().ok() }
    }

    /// The one path of a file or a folder: below a folder of `-f` as that was given, or else from
    /// the current folder. It is `None` if nothing is there.
    pub(super) fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let canonical = path.canonicalize().ok()?;
        for folder in &self.folders {
            if let Ok(below) = canonical.strip_prefix(&folder.canonical) {
                return Some(without_dots(&folder.given.join(below)));
            }
        }
        let below_current =
            self.current.as_ref().and_then(|current| canonical.strip_prefix(current).ok());
        Some(without_dots(below_current.unwrap_or(&canonical)))
    }

    /// Whether a path stays within the repositories that `-f` leads into.
    pub(super) fn contains(&self, path: &Path) -> bool {
        let canonical = canonical(path);
        self.folders.iter().any(|folder| canonical.starts_with(&folder.root))
    }

    /// Whether a path is a symbolic link that leads out of the Git repository that holds it.
    pub(super) fn is_link_out_of_git(&self, path: &Path) -> bool {
        path.is_symlink()
            && !self.contains(path)
            && git_root(&canonical(&folder_of(path))).is_some()
    }

    pub(super) fn roots(&self) -> Vec<PathBuf> {
        self.folders.iter().map(|folder| folder.root.clone()).collect()
    }
}

/// The absolute path with no symbolic link in it, or the path itself if nothing is there.
pub(super) fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// The top of the Git repository that holds a canonical path.
pub(super) fn git_root(canonical: &Path) -> Option<&Path> {
    canonical.ancestors().find(|folder| folder.join(".git").exists())
}

/// `a/b` for `./a/./b/`. The current folder stays `.`.
pub(super) fn without_dots(path: &Path) -> PathBuf {
    let path: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    if path.as_os_str().is_empty() { ".".into() } else { path }
}

/// Where an entry of a folder's kustomization leads. kustomize has `..` take back the name before
/// it, even if that name is a symbolic link or is not there.
pub(super) fn join_as_kustomize(folder: &Path, entry: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for part in canonical(folder).join(entry).components() {
        if part == Component::ParentDir {
            path.pop();
        } else {
            path.push(part);
        }
    }
    path
}

/// The folder that holds a file.
pub(super) fn folder_of(file: &Path) -> PathBuf {
    without_dots(file.parent().unwrap_or(file))
}

/// A folder as a program's argument. With `./` before it, it cannot be taken for a flag, a Git
/// address or a chart of a Helm repository.
pub(super) fn as_argument(folder: &Path) -> PathBuf {
    match folder.components().next() {
        Some(Component::Normal(_)) => Path::new(".").join(folder),
        _ => folder.into(),
    }
}
