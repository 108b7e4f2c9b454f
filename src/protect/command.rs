//! The user's command, which runs once while the workloads are protected.

use std::io;
use std::path::Path;
use std::pin::pin;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use crate::subprocess;
use crate::subprocess::process_group::{self, Signal};
use crate::subprocess::run_folder::RunFolder;

const POLL: Duration = Duration::from_millis(50);

/// Flags by which a cloud's tool returns once the upgrade has been accepted.
const FLAGS_THAT_SKIP_WAIT: [&str; 3] = ["--no-wait", "--async", "--wait=false"];
/// Programs, each with a subcommand that never waits for the upgrade.
const NEVER_WAITING: [(&str, &str); 3] =
    [("aws", "update-nodegroup-version"), ("kubectl", "apply"), ("kubectl", "patch")];

/// A program and its arguments. Its `Debug` leaves out the arguments, as they may hold a secret.
#[derive(Clone)]
pub(crate) struct UpgradeCommand {
    program: String,
    arguments: Vec<String>,
    /// The command shares this program's terminal, and so gets Ctrl-C from there.
    pub has_terminal: bool,
    /// Stdout is for the report alone, so what the command prints there goes to stderr.
    pub prints_to_stderr: bool,
}

/// How the command ended, or why it did not start.
#[derive(Debug)]
pub(crate) struct CommandResult(io::Result<ExitStatus>);

impl std::fmt::Debug for UpgradeCommand {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.program())
    }
}

impl UpgradeCommand {
    /// `None` if there are no words.
    pub(crate) fn new(words: &[String]) -> Option<Self> {
        let (program, arguments) = words.split_first()?;
        Some(Self {
            program: program.clone(),
            arguments: arguments.to_vec(),
            has_terminal: false,
            prints_to_stderr: false,
        })
    }

    /// All that may be shown of the command.
    pub(crate) fn program(&self) -> &str {
        subprocess::program_name(&self.program)
    }

    /// Whether the command is known to return before the upgrade that it starts is over.
    pub(crate) fn returns_early(&self) -> bool {
        let name = Path::new(&self.program).file_stem().unwrap_or_default();
        let has_word = |word: &str| self.arguments.iter().any(|argument| argument == word);
        FLAGS_THAT_SKIP_WAIT.into_iter().any(has_word)
            || NEVER_WAITING.into_iter().any(|(program, word)| name == program && has_word(word))
    }

    pub(super) fn exists(&self) -> bool {
        which::which(&self.program).is_ok()
    }

    /// Runs the command to its end. Once `interrupt` ends, a command with no terminal gets SIGTERM.
    pub(super) async fn run(
        &self,
        folder: &RunFolder,
        interrupt: impl Future<Output = ()>,
    ) -> CommandResult {
        let mut child = match self.spawn(folder) {
            Ok(child) => child,
            Err(error) => return CommandResult(Err(error)),
        };
        let mut interrupt = pin!(interrupt);
        let mut is_interrupted = false;
        loop {
            if let Some(status) = child.try_wait().transpose() {
                return CommandResult(status);
            }
            tokio::select! {
                () = tokio::time::sleep(POLL) => {}
                () = &mut interrupt, if !is_interrupted => {
                    is_interrupted = true;
                    if !self.has_terminal {
                        process_group::send(child.id(), Signal::Terminate);
                    }
                }
            }
        }
    }

    fn spawn(&self, folder: &RunFolder) -> io::Result<Child> {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).env("KUBECONFIG", folder.kubeconfig());
        if self.prints_to_stderr {
            command.stdout(io::stderr());
        }
        // A command that outlives a killed run inherits this lock, so no later run removes the
        // kubeconfig from under it.
        let lock = folder.locked_stdin()?;
        #[cfg(unix)]
        {
            rustix::io::fcntl_setfd(&lock, rustix::io::FdFlags::empty())?;
            if !self.has_terminal {
                std::os::unix::process::CommandExt::process_group(&mut command, 0);
            }
        }
        let child = command.spawn();
        drop(lock);
        child
    }
}

impl CommandResult {
    /// The exit status, unless a signal ended the command or it never started.
    pub(crate) fn code(&self) -> Option<i32> {
        self.0.as_ref().ok()?.code()
    }

    /// A sentence on what went wrong, unless the command succeeded.
    pub(crate) fn failure(&self) -> Option<String> {
        match (&self.0, self.code()) {
            (_, Some(0)) => None,
            (_, Some(code)) => Some(format!("The command exited with status {code}.")),
            (Ok(status), None) => Some(format!("The command was ended by {status}.")),
            (Err(error), None) => Some(format!("The command could not be run: {error}")),
        }
    }
}
