//! Runs the user's commands. Each runs in a session of its own, and so has no terminal on which a
//! prompt could stop it unseen.

use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::pin::pin;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use tokio::sync::mpsc::{Receiver, channel};
use tokio::time::{Instant, interval, timeout_at};

use super::command::{Host, NodeCommand};
use crate::subprocess::process_group::{self, ProcessGroups, Signal};
use crate::subprocess::run_folder::RunFolder;

/// With this first argument the plugin starts a session and becomes the program that follows. Safe
/// Rust has no other way to start a child in a new session.
#[cfg(unix)]
pub(crate) const NEW_SESSION: &str = "__new-session";

/// How often a command is asked whether it has ended.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// The time from SIGTERM to SIGKILL.
const GRACE_PERIOD: Duration = Duration::from_secs(10);
/// How long output is still shown after a command has ended. A process that the command left behind,
/// such as ssh's control master, may never close the pipe.
const LAST_OUTPUT_TIME: Duration = Duration::from_millis(200);
/// A line of output with more bytes than this is split.
const LONGEST_LINE: u64 = 64 * 1024;

/// Starts the commands of one run.
pub(crate) struct Launcher<'l> {
    pub groups: &'l ProcessGroups,
    pub folder: &'l RunFolder,
}

/// A command that has been started. If it is dropped while it runs, it is killed.
struct Process<'l> {
    child: Child,
    launcher: &'l Launcher<'l>,
    /// When its process group was sent SIGTERM.
    terminated_at: Option<Instant>,
}

impl Launcher<'_> {
    /// Runs the command to its end, and hands each line of its output to `print`. Once `stop` ends,
    /// the command is terminated with its process group.
    pub(crate) async fn run(
        &self,
        command: &NodeCommand,
        host: &Host,
        stop: impl Future<Output = ()>,
        mut print: impl FnMut(String),
    ) -> io::Result<ExitStatus> {
        let (mut process, output) = self.spawn(command, host)?;
        let mut lines = read_lines_in_background(output);
        let mut stop = pin!(stop);
        let mut poll = interval(POLL_INTERVAL);
        let status = loop {
            tokio::select! {
                biased;
                () = &mut stop, if process.terminated_at.is_none() => process.terminate(),
                _ = poll.tick() => {
                    if let Some(status) = process.poll_end() {
                        break status;
                    }
                }
                Some(line) = lines.recv() => print(line),
            }
        };
        drop(process);
        let deadline = Instant::now() + LAST_OUTPUT_TIME;
        while let Ok(Some(line)) = timeout_at(deadline, lines.recv()).await {
            print(line);
        }
        status
    }

    /// Starts the command, and returns it with the pipe that has both its stdout and its stderr.
    fn spawn(&self, command: &NodeCommand, host: &Host) -> io::Result<(Process<'_>, PipeReader)> {
        if command.uses_address() && host.address.is_none() {
            return Err(io::Error::other("the node has no address"));
        }
        let (reader, writer) = io::pipe()?;
        let mut words = command.words_for(host).into_iter();
        let mut child = command_in_new_session(words.next().unwrap_or_default())?;
        child.args(words);
        child.stdin(self.folder.locked_stdin()?).stdout(writer.try_clone()?).stderr(writer);
        child.env("KUBECONFIG", self.folder.kubeconfig());
        if !host.name.is_empty() {
            child.env("SAFEOPS_NODE", host.name.as_str());
            child.env("SAFEOPS_ADDRESS", host.address.as_deref().unwrap_or_default());
        }
        let child = child.spawn()?;
        self.groups.insert(child.id());
        // A later run sees the command by this file, or by the lock on its stdin. The lock covers the
        // moment before the child leads a process group, and a file that could not be written.
        let _ = std::fs::write(self.folder.process_file(child.id()), "");
        Ok((Process { child, launcher: self, terminated_at: None }, reader))
    }
}

impl Process<'_> {
    fn terminate(&mut self) {
        process_group::send(self.child.id(), Signal::Terminate);
        self.terminated_at = Some(Instant::now());
    }

    fn kill(&mut self) {
        process_group::send(self.child.id(), Signal::Kill);
        let _ = self.child.kill();
    }

    /// The command's status, if it has ended. A terminated command has ended only once its whole
    /// process group has, or has been killed at the end of the grace period.
    fn poll_end(&mut self) -> Option<io::Result<ExitStatus>> {
        let is_grace_over = self.terminated_at.is_some_and(|time| time.elapsed() > GRACE_PERIOD);
        if is_grace_over {
            self.kill();
        }
        let status = self.child.try_wait().transpose()?;
        let is_in_grace = self.terminated_at.is_some() && !is_grace_over;
        if is_in_grace && process_group::exists(self.child.id()) {
            return None;
        }
        Some(status)
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.kill();
        }
        self.launcher.groups.remove(self.child.id());
        let _ = std::fs::remove_file(self.launcher.folder.process_file(self.child.id()));
    }
}

/// Sends each line of the pipe on a channel. The thread reads on when nobody listens any more, so
/// that a process which the command has left behind never blocks on a full pipe.
fn read_lines_in_background(pipe: PipeReader) -> Receiver<String> {
    let (sender, lines) = channel(256);
    std::thread::spawn(move || {
        let mut pipe = BufReader::new(pipe);
        let mut line = Vec::new();
        while let Ok(1..) = pipe.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line) {
            let _ = sender.blocking_send(String::from_utf8_lossy(&line).trim_end().into());
            line.clear();
        }
    });
    lines
}

/// A command that runs this plugin with [`NEW_SESSION`], which then becomes the program.
#[cfg(unix)]
fn command_in_new_session(program: String) -> io::Result<Command> {
    // On Linux, /proc/self/exe leads to the running plugin even after an upgrade has replaced its file.
    let plugin =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(plugin);
    command.arg(NEW_SESSION).arg(program);
    Ok(command)
}

#[cfg(windows)]
fn command_in_new_session(program: String) -> io::Result<Command> {
    Ok(Command::new(program))
}

/// Starts a session, and replaces this process with the program that follows [`NEW_SESSION`] among
/// its arguments. Returns only if that fails.
#[cfg(unix)]
pub(crate) fn become_program() -> io::Error {
    if let Err(error) = rustix::process::setsid() {
        return error.into();
    }
    let mut words = std::env::args_os().skip(2);
    let mut command = Command::new(words.next().unwrap_or_default());
    std::os::unix::process::CommandExt::exec(command.args(words))
}
