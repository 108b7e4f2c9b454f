//! A run's private folder on its own machine. It has the kubeconfig for the run's commands, and the
//! files that show a later run whether this one, or one of its commands, is still alive.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde_json::Value;

use super::process_group;
use crate::cluster::connect::ExportedKubeconfig;

/// A folder's name is this, followed by the name of its run.
const FOLDER_PREFIX: &str = "kubectl-safeops-roll-";
const KUBECONFIG: &str = "kubeconfig";
/// The run holds a lock on this file for as long as it lives.
const RUN_LOCK: &str = "run";
/// This empty file is each command's stdin, so a command that outlives the run holds a lock on it.
const COMMAND_LOCK: &str = "command";
/// A command may close its stdin, so each also has a file whose name is this and its process id.
const PROCESS_PREFIX: &str = "process-";

/// The path of the kubeconfig that this process has written.
static OWN_KUBECONFIG: OnceLock<PathBuf> = OnceLock::new();

/// The folder of this run. Dropping it removes its kubeconfig and releases the run's lock.
pub(crate) struct RunFolder {
    path: PathBuf,
    /// The value of `KUBECONFIG` for a command.
    kubeconfig_list: OsString,
    _run_lock: File,
}

/// What is still alive of a run that was started on this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Survivor {
    Run,
    /// The run was killed, and one of its commands goes on.
    Command,
    Nothing,
}

impl RunFolder {
    /// Creates the folder of the run in the temporary folder, for this user alone.
    pub(crate) fn create(run: &str, kubeconfig: &ExportedKubeconfig) -> io::Result<Self> {
        remove_orphaned_kubeconfigs(&std::env::temp_dir());
        let path = folder_of(run).ok_or(io::ErrorKind::InvalidFilename)?;
        let folder = Self::create_at(std::path::absolute(path)?, kubeconfig)?;
        OWN_KUBECONFIG.get_or_init(|| folder.path.join(KUBECONFIG));
        Ok(folder)
    }

    fn create_at(path: PathBuf, kubeconfig: &ExportedKubeconfig) -> io::Result<Self> {
        let files = [path.join(KUBECONFIG)].into_iter().chain(kubeconfig.rest.iter().cloned());
        let kubeconfig_list = std::env::join_paths(files).map_err(io::Error::other)?;
        create_private_folder(&path)?;
        let run_lock = File::create(path.join(RUN_LOCK))?;
        run_lock.lock_shared()?;
        File::create(path.join(COMMAND_LOCK))?;
        let folder = Self { path, kubeconfig_list, _run_lock: run_lock };
        // Some programs warn of a kubeconfig that others may read.
        let file = create_private_file(&folder.path.join(KUBECONFIG))?;
        serde_json::to_writer(file, &kubeconfig.first)?;
        Ok(folder)
    }

    /// The value of `KUBECONFIG` for a command.
    pub(crate) fn kubeconfig(&self) -> &OsStr {
        &self.kubeconfig_list
    }

    /// The file whose presence says that this process is a command that has not ended.
    pub(crate) fn process_file(&self, process_id: u32) -> PathBuf {
        self.path.join(format!("{PROCESS_PREFIX}{process_id}"))
    }

    /// The stdin for a command, with a lock that lasts for as long as the command keeps it open.
    pub(crate) fn locked_stdin(&self) -> io::Result<File> {
        // If a cleaner of temporary files has removed the kubeconfig, no command may start: its
        // kubectl would reach another cluster.
        fs::metadata(self.path.join(KUBECONFIG))?;
        let file = File::open(self.path.join(COMMAND_LOCK))?;
        file.lock_shared()?;
        Ok(file)
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.path.join(KUBECONFIG));
    }
}

fn create_private_folder(path: &Path) -> io::Result<()> {
    let builder = &mut DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
    builder.create(path)
}

fn create_private_file(path: &Path) -> io::Result<File> {
    let options = &mut File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
    options.write(true).create_new(true).open(path)
}

/// The path of the run's folder. A run's name comes from an annotation, so a name that could lead to
/// another folder gets `None`.
fn folder_of(run: &str) -> Option<PathBuf> {
    is_plain_name(run).then(|| std::env::temp_dir().join(format!("{FOLDER_PREFIX}{run}")))
}

fn is_plain_name(run: &str) -> bool {
    run.bytes().all(|byte| byte.is_ascii_lowercase())
}

/// What is still alive of the run. `None` if it was on another machine, or was another user's.
pub(crate) fn survivor(run: &str) -> Option<Survivor> {
    survivor_in(&folder_of(run)?)
}

fn survivor_in(folder: &Path) -> Option<Survivor> {
    if is_locked(&folder.join(RUN_LOCK))? {
        Some(Survivor::Run)
    } else if is_locked(&folder.join(COMMAND_LOCK))? || has_running_process(folder) {
        Some(Survivor::Command)
    } else {
        Some(Survivor::Nothing)
    }
}

/// `None` if the file cannot be opened, or its lock cannot be tested.
fn is_locked(file: &Path) -> Option<bool> {
    match File::open(file).ok()?.try_lock() {
        Ok(()) => Some(false),
        Err(TryLockError::WouldBlock) => Some(true),
        Err(TryLockError::Error(_)) => None,
    }
}

/// Whether a process that the folder has a file for is running. It must lead a process group, which
/// tells a command from most later processes that get the same id.
fn has_running_process(folder: &Path) -> bool {
    let ids = name_suffixes(folder, PROCESS_PREFIX);
    ids.iter().filter_map(|id| id.parse().ok()).any(process_group::is_running)
}

/// For each entry of the folder whose name starts with the prefix, the rest of that name.
fn name_suffixes(folder: &Path, prefix: &str) -> Vec<String> {
    let Ok(entries) = fs::read_dir(folder) else { return Vec::new() };
    let mut suffixes = Vec::new();
    for entry in entries.flatten() {
        if let Some(suffix) = entry.file_name().to_string_lossy().strip_prefix(prefix) {
            suffixes.push(suffix.to_owned());
        }
    }
    suffixes
}

/// Takes any credential out of this run's kubeconfig, for a process that is about to exit while
/// commands run. The context stays, so that a kubectl of theirs fails and reaches no other cluster.
pub(crate) fn remove_credentials() {
    if let Some(kubeconfig) = OWN_KUBECONFIG.get() {
        remove_users_from(kubeconfig);
    }
}

fn remove_users_from(kubeconfig: &Path) {
    let text = fs::read(kubeconfig).unwrap_or_default();
    if let Ok(Value::Object(mut config)) = serde_json::from_slice(&text)
        && config.remove("users").is_some()
    {
        let _ = fs::write(kubeconfig, Value::Object(config).to_string());
    }
}

/// Removes the kubeconfigs that killed runs have left, since each may hold a credential.
fn remove_orphaned_kubeconfigs(temporary_folder: &Path) {
    for run in name_suffixes(temporary_folder, FOLDER_PREFIX) {
        let folder = temporary_folder.join(format!("{FOLDER_PREFIX}{run}"));
        if is_plain_name(&run) && survivor_in(&folder) == Some(Survivor::Nothing) {
            let _ = fs::remove_file(folder.join(KUBECONFIG));
        }
    }
}

/// Removes the folder of a run that no node's record shows as alive any more.
pub(crate) fn remove(run: &str) {
    if let Some(folder) = folder_of(run) {
        let _ = fs::remove_dir_all(folder);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn create_in(parent: &Path, run: &str) -> RunFolder {
        let first = json!({"current-context": "prod", "users": [{"user": {"token": "hunter2"}}]});
        let path = parent.join(format!("{FOLDER_PREFIX}{run}"));
        RunFolder::create_at(path, &ExportedKubeconfig { first, rest: Vec::new() }).unwrap()
    }

    #[test]
    fn the_credential_goes_when_the_run_exits_or_ends() {
        let parent = tempfile::tempdir().unwrap();
        let folder = create_in(parent.path(), "a");
        let kubeconfig = PathBuf::from(folder.kubeconfig());
        assert!(fs::read_to_string(&kubeconfig).unwrap().contains("hunter2"));
        remove_users_from(&kubeconfig);
        assert_eq!(fs::read_to_string(&kubeconfig).unwrap(), r#"{"current-context":"prod"}"#);
        drop(folder);
        assert!(!kubeconfig.exists());
    }

    #[test]
    fn a_killed_runs_kubeconfig_goes_once_no_command_needs_it() {
        let parent = tempfile::tempdir().unwrap();
        let alive = create_in(parent.path(), "alive");
        let killed = create_in(parent.path(), "killed");
        let command = killed.locked_stdin().unwrap();
        killed._run_lock.unlock().unwrap();
        let has_kubeconfig = |folder: &RunFolder| Path::new(folder.kubeconfig()).exists();

        remove_orphaned_kubeconfigs(parent.path());
        assert_eq!(survivor_in(&killed.path), Some(Survivor::Command));
        assert!(has_kubeconfig(&alive) && has_kubeconfig(&killed));

        command.unlock().unwrap();
        remove_orphaned_kubeconfigs(parent.path());
        assert!(has_kubeconfig(&alive) && !has_kubeconfig(&killed));
        assert!(killed.locked_stdin().is_err());
    }
}
