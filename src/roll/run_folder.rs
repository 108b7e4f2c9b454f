//! A run's private folder on its own machine. It has the kubeconfig for the run's commands, and two
//! locks that show whether the run, or a command of its, is still alive.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde_json::Value;

use crate::cluster::connect::ExportedKubeconfig;

const PREFIX: &str = "kubectl-safeops-roll-";
const KUBECONFIG: &str = "kubeconfig";
const RUN_LOCK: &str = "run";
/// An empty file that is each command's stdin, so a command that outlives the run holds its lock.
const COMMAND_LOCK: &str = "command";
/// A command may close its stdin, so each also has a file that is named for its process.
const PROCESS_PREFIX: &str = "process-";

/// The kubeconfig of this process's run.
static OWN_KUBECONFIG: OnceLock<PathBuf> = OnceLock::new();

/// The folder of this run. Its kubeconfig goes when it is dropped, and its locks are released.
pub struct RunFolder {
    path: PathBuf,
    kubeconfig: OsString,
    _lock: File,
}

/// What the folder of a run on this machine shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Survivor {
    Run,
    Command,
    Nothing,
}

impl RunFolder {
    pub fn create(run: &str, exported: &ExportedKubeconfig) -> io::Result<Self> {
        remove_orphaned_kubeconfigs();
        let path = std::path::absolute(path_of(run).ok_or(io::ErrorKind::InvalidFilename)?)?;
        let files = [path.join(KUBECONFIG)].into_iter().chain(exported.rest.iter().cloned());
        let kubeconfig = std::env::join_paths(files).map_err(io::Error::other)?;
        let builder = &mut DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
        builder.create(&path)?;
        let lock = File::create(path.join(RUN_LOCK))?;
        lock.lock_shared()?;
        File::create(path.join(COMMAND_LOCK))?;
        // Some programs warn of a kubeconfig that others may read.
        let options = &mut File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
        let file = options.write(true).create_new(true).open(path.join(KUBECONFIG))?;
        OWN_KUBECONFIG.get_or_init(|| path.join(KUBECONFIG));
        serde_json::to_writer(file, &exported.first)?;
        Ok(Self { path, kubeconfig, _lock: lock })
    }

    /// The value of `KUBECONFIG` for a command.
    pub fn kubeconfig(&self) -> &OsStr {
        &self.kubeconfig
    }

    /// The file whose presence says that this process is a command that has not ended.
    pub fn process_file(&self, process: u32) -> PathBuf {
        self.path.join(format!("{PROCESS_PREFIX}{process}"))
    }

    pub fn stdin(&self) -> io::Result<File> {
        // A cleaner of old temporary files must not send a command to another cluster.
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

/// A run's name comes from an annotation, so it must not lead to another folder.
fn path_of(run: &str) -> Option<PathBuf> {
    let is_plain = run.bytes().all(|byte| byte.is_ascii_lowercase());
    is_plain.then(|| std::env::temp_dir().join(format!("{PREFIX}{run}")))
}

/// `None` where the run was on another machine, or was another user's.
pub fn survivor(run: &str) -> Option<Survivor> {
    let path = path_of(run)?;
    if is_locked(&path.join(RUN_LOCK))? {
        Some(Survivor::Run)
    } else if is_locked(&path.join(COMMAND_LOCK))? || has_live_process(&path) {
        Some(Survivor::Command)
    } else {
        Some(Survivor::Nothing)
    }
}

/// What follows the prefix in the names of a folder's files.
fn names_after(folder: &Path, prefix: &str) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Some(entry.file_name().to_str()?.strip_prefix(prefix)?.into()))
        .collect()
}

fn has_live_process(folder: &Path) -> bool {
    names_after(folder, PROCESS_PREFIX).iter().filter_map(|id| id.parse().ok()).any(leads_group)
}

/// A command leads a process group, which tells it from most later processes with its id.
#[cfg(unix)]
fn leads_group(id: i32) -> bool {
    let Some(process) = rustix::process::Pid::from_raw(id.max(0)) else { return false };
    // In a container nothing may ever reap a process that has ended.
    let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
    rustix::process::test_kill_process_group(process).is_ok() && !status.contains("State:\tZ")
}

#[cfg(windows)]
fn leads_group(_id: i32) -> bool {
    false
}

/// For a process that is about to exit with commands running. They keep the context, so that a
/// kubectl of theirs fails and does not reach another cluster.
pub fn remove_credentials() {
    let Some(path) = OWN_KUBECONFIG.get() else { return };
    let text = fs::read(path).unwrap_or_default();
    if let Ok(Value::Object(mut config)) = serde_json::from_slice(&text)
        && config.remove("users").is_some()
    {
        let _ = fs::write(path, Value::Object(config).to_string());
    }
}

/// A run that is killed leaves its kubeconfig, which may hold a credential.
fn remove_orphaned_kubeconfigs() {
    for run in names_after(&std::env::temp_dir(), PREFIX) {
        if let (Some(Survivor::Nothing), Some(path)) = (survivor(&run), path_of(&run)) {
            let _ = fs::remove_file(path.join(KUBECONFIG));
        }
    }
}

fn is_locked(file: &Path) -> Option<bool> {
    match File::open(file).ok()?.try_lock() {
        Ok(()) => Some(false),
        Err(TryLockError::WouldBlock) => Some(true),
        Err(TryLockError::Error(_)) => None,
    }
}

/// For a run that no node's record shows as alive any more.
pub fn remove(run: &str) {
    if let Some(path) = path_of(run) {
        let _ = fs::remove_dir_all(path);
    }
}
