//! Ties processes and a temporary folder to the life of this program.
//!
//! Destructors do not run for statics or after a signal, so two small shells do the cleaning. The
//! anchor leads the process group that every server joins, and kills the group when its stdin
//! closes: the kernel closes it however this program ends. The janitor, outside that group, then
//! sees the anchor's stdout close and removes the folder.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// The temporary folder of a lab, and the two shells that clean up after it.
pub(crate) struct Supervisor {
    folder: PathBuf,
    anchor: Child,
    janitor: Child,
}

impl Supervisor {
    pub(crate) fn new() -> io::Result<Self> {
        let (closed, open) = io::pipe()?;
        let anchor =
            shell("read -r _; kill -s KILL 0").stdin(Stdio::piped()).stdout(open).spawn()?;
        let folder = tempfile::Builder::new().prefix("safeops-lab-").tempdir()?;
        // A dying server can still create a file while the first pass runs.
        let janitor = shell(r#"read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#)
            .arg(folder.path())
            .stdin(closed)
            .stdout(Stdio::null())
            .spawn()?;
        Ok(Self { folder: folder.keep(), anchor, janitor })
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Starts `command` in the supervised group, with its output appended to `log`.
    pub(crate) fn spawn(&self, command: &mut Command, log: &Path) -> io::Result<Child> {
        let log = File::options().create(true).append(true).open(log)?;
        command
            .process_group(self.anchor.id().cast_signed())
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // Waiting closes the anchor's stdin first.
        let _ = self.anchor.wait();
        let _ = self.janitor.wait();
    }
}

/// A shell in a process group of its own, out of reach of the terminal's Ctrl-C.
fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).process_group(0).stderr(Stdio::null());
    command
}
