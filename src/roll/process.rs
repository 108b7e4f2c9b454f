//! Runs the user's commands. Each has a session of its own, and so no terminal to ask on.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, PipeReader, Read};
use std::pin::pin;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::mpsc::{Receiver, channel};
use tokio::time::{Instant, interval, timeout_at};

use super::command::{Host, NodeCommand};
use super::run_folder::RunFolder;

/// With this first argument the plugin starts a session and becomes the program that follows. Safe
/// Rust has no other way to start a child in a new session.
pub const NEW_SESSION: &str = "__new-session";

const POLL: Duration = Duration::from_millis(20);
/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(10);
/// A process that the command left behind, such as ssh's control master, may never close the pipe.
const LAST_OUTPUT: Duration = Duration::from_millis(200);
const LONGEST_LINE: u64 = 64 * 1024;

/// The commands that are running. Each has a process group of its own, which Ctrl-C does not reach.
#[derive(Clone, Default)]
pub struct ProcessGroups(Arc<Mutex<BTreeSet<u32>>>);

/// What a process group can be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Interrupt,
    Terminate,
    Kill,
}

/// Starts the commands of one run.
pub(super) struct Launcher<'l> {
    pub groups: &'l ProcessGroups,
    pub folder: &'l RunFolder,
}

/// A command that has been started. If nobody waits for its end, it is killed.
struct Process<'l> {
    child: Child,
    groups: &'l ProcessGroups,
    folder: &'l RunFolder,
}

impl Launcher<'_> {
    /// Runs the command to its end. It is terminated, with its process group, once `stop` ends.
    pub async fn run(
        &self,
        command: &NodeCommand,
        host: &Host,
        stop: impl Future<Output = ()>,
        mut print: impl FnMut(String),
    ) -> std::io::Result<ExitStatus> {
        let (mut process, output) = self.spawn(command, host)?;
        let group = process.child.id();
        let mut lines = lines(output);
        let mut stop = pin!(stop);
        let mut poll = interval(POLL);
        let mut stopped: Option<Instant> = None;
        let status = loop {
            tokio::select! {
                biased;
                () = &mut stop, if stopped.is_none() => {
                    signal(group, Signal::Terminate);
                    stopped = Some(Instant::now());
                }
                _ = poll.tick() => {
                    let is_overdue = stopped.is_some_and(|since| since.elapsed() > GRACE);
                    if is_overdue {
                        process.kill();
                    }
                    if let Some(status) = process.child.try_wait().transpose()
                        && (stopped.is_none() || is_overdue || !has_members(group))
                    {
                        break status;
                    }
                }
                Some(line) = lines.recv() => print(line),
            }
        };
        drop(process);
        let deadline = Instant::now() + LAST_OUTPUT;
        while let Ok(Some(line)) = timeout_at(deadline, lines.recv()).await {
            print(line);
        }
        status
    }

    fn spawn(
        &self,
        command: &NodeCommand,
        host: &Host,
    ) -> std::io::Result<(Process<'_>, PipeReader)> {
        if command.uses_address() && host.address.is_none() {
            return Err(std::io::Error::other("the node has no address"));
        }
        let (output, input) = std::io::pipe()?;
        let mut words = command.words_for(host);
        let mut child = in_new_session(words.next().unwrap_or_default())?;
        child.args(words).stdin(self.folder.stdin()?).stdout(input.try_clone()?).stderr(input);
        child.env("KUBECONFIG", self.folder.kubeconfig());
        if !host.name.is_empty() {
            child.env("SAFEOPS_NODE", host.name.as_str());
            child.env("SAFEOPS_ADDRESS", host.address.as_deref().unwrap_or_default());
        }
        let child = child.spawn()?;
        self.groups.change(|all| all.insert(child.id()));
        // Without the file, the lock on its stdin still shows the command.
        let _ = std::fs::write(self.folder.process_file(child.id()), "");
        Ok((Process { child, groups: self.groups, folder: self.folder }, output))
    }
}

impl Process<'_> {
    fn kill(&mut self) {
        signal(self.child.id(), Signal::Kill);
        let _ = self.child.kill();
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.kill();
        }
        self.groups.change(|all| all.remove(&self.child.id()));
        let _ = std::fs::remove_file(self.folder.process_file(self.child.id()));
    }
}

fn lines(output: PipeReader) -> Receiver<String> {
    let (sender, lines) = channel(256);
    std::thread::spawn(move || {
        let mut output = BufReader::new(output);
        let mut line = Vec::new();
        while output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|n| n > 0) {
            // What a process prints after the command has ended is read, so that it does not block.
            let _ = sender.blocking_send(String::from_utf8_lossy(&line).trim_end().into());
            line.clear();
        }
    });
    lines
}

impl ProcessGroups {
    fn change<T>(&self, change: impl FnOnce(&mut BTreeSet<u32>) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn signal(&self, which: Signal) {
        self.change(|all| all.iter().for_each(|group| signal(*group, which)));
    }
}

#[cfg(unix)]
fn in_new_session(program: String) -> std::io::Result<Command> {
    // On Linux this still leads to the running program after an upgrade has replaced its file.
    let plugin =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(plugin);
    command.arg(NEW_SESSION).arg(program);
    Ok(command)
}

/// The other half of [`NEW_SESSION`]. It returns only if the program could not be run.
#[cfg(unix)]
pub fn become_program() -> std::io::Error {
    let mut words = std::env::args_os().skip(2);
    if let Err(error) = rustix::process::setsid() {
        return error.into();
    }
    let mut command = Command::new(words.next().unwrap_or_default());
    std::os::unix::process::CommandExt::exec(command.args(words))
}

#[cfg(unix)]
fn group_id(group: u32) -> Option<rustix::process::Pid> {
    group.try_into().ok().and_then(rustix::process::Pid::from_raw)
}

#[cfg(unix)]
fn signal(group: u32, signal: Signal) {
    let signal = match signal {
        Signal::Interrupt => rustix::process::Signal::INT,
        Signal::Terminate => rustix::process::Signal::TERM,
        Signal::Kill => rustix::process::Signal::KILL,
    };
    if let Some(group) = group_id(group) {
        let _ = rustix::process::kill_process_group(group, signal);
    }
}

#[cfg(unix)]
fn has_members(group: u32) -> bool {
    group_id(group).is_some_and(|group| rustix::process::test_kill_process_group(group).is_ok())
}

#[cfg(windows)]
fn in_new_session(program: String) -> std::io::Result<Command> {
    Ok(Command::new(program))
}

/// The console has sent Ctrl-C to every process already.
#[cfg(windows)]
fn signal(_group: u32, _signal: Signal) {}

#[cfg(windows)]
fn has_members(_group: u32) -> bool {
    false
}
