//! Runs a program cut off from the developer's own kubeconfig, home and proxies.

use std::ffi::OsStr;
use std::fmt;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use crate::TIMEOUT;
use crate::wait::lock;

/// A command whose environment holds only `PATH` and an empty `HOME`. It has no terminal.
#[must_use = "a command does nothing until it is run"]
pub struct Cmd {
    command: Command,
    stdin: Vec<u8>,
    timeout: Duration,
    home: PathBuf,
    pub(crate) process: Process,
    _scratch: Option<TempDir>,
}

/// How a program ended.
#[derive(Clone, Debug)]
pub struct Output {
    /// The exit status, or 128 plus the signal that killed it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

/// A program that has been started. Dropping it kills the program.
pub struct Running {
    pid: u32,
    started: Instant,
    stdout: Capture,
    stderr: Capture,
    cmd: Cmd,
}

/// A command's process, once started. The lock keeps it from being reaped during a signal.
#[derive(Clone, Default)]
pub(crate) struct Process(Arc<Mutex<Option<Child>>>);

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Cmd {
    /// A command with no kubeconfig. It needs no lab.
    pub fn new(program: impl AsRef<Path>) -> Self {
        let scratch = TempDir::with_prefix("safeops-home-").expect("a temporary folder");
        let cmd = Self::at_home(program.as_ref(), scratch.path().to_owned());
        Self { _scratch: Some(scratch), ..cmd }
    }

    pub(crate) fn at_home(program: &Path, home: PathBuf) -> Self {
        std::fs::create_dir_all(&home).expect("a home folder");
        let mut command = Command::new(program);
        command.env_clear().env("HOME", &home).envs(std::env::var_os("PATH").map(|v| ("PATH", v)));
        Self {
            command,
            stdin: Vec::new(),
            timeout: TIMEOUT,
            home,
            process: Process::default(),
            _scratch: None,
        }
    }

    /// The folder that `HOME` names.
    pub fn home(&self) -> &Path {
        &self.home
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(key, value);
        self
    }

    /// Sets `KUBECONFIG`.
    pub fn kubeconfig(self, path: impl AsRef<Path>) -> Self {
        self.env("KUBECONFIG", path.as_ref())
    }

    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        self.stdin = input.as_ref().to_vec();
        self
    }

    /// How long the program may run before the test fails; by default [`TIMEOUT`].
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The underlying command, to run with streams of the caller's choice.
    pub fn command(&mut self) -> &mut Command {
        &mut self.command
    }

    /// Runs the program to its end.
    #[track_caller]
    pub fn run(self) -> Output {
        self.spawn().wait()
    }

    #[track_caller]
    pub fn spawn(mut self) -> Running {
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let started = Instant::now();
        let process = self.process.clone();
        let mut slot = lock(&process.0);
        let mut child = match self.command.spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot start {:?}: {error}", self.command.get_program()),
        };
        let mut stdin = child.stdin.take().expect("a pipe");
        let input = std::mem::take(&mut self.stdin);
        // The program is free not to read it.
        thread::spawn(move || stdin.write_all(&input));
        let stdout = Capture::start(Box::new(child.stdout.take().expect("a pipe")));
        let stderr = Capture::start(Box::new(child.stderr.take().expect("a pipe")));
        let pid = slot.insert(child).id();
        Running { pid, started, stdout, stderr, cmd: self }
    }
}

impl Output {
    /// Stdout, which must be one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not one JSON value: {error}\n{self}"),
        }
    }

    /// Asserts the exit status, showing the output if it differs.
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit status {code}\n{self}");
        self
    }
}

/// A transcript, fit for a snapshot.
impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "exit status {}\n--- stdout\n{}--- stderr\n{}",
            self.code, self.stdout, self.stderr
        )
    }
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn signal(&mut self, signal: Signal) {
        self.cmd.process.signal(signal);
    }

    pub fn is_running(&mut self) -> bool {
        self.cmd.process.status().is_none()
    }

    /// Stdout so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// Stderr so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Waits until stdout or stderr contains `text`. Panics if the program ends without it.
    #[track_caller]
    pub fn wait_for_output(&mut self, text: &str) {
        loop {
            let closed = self.is_closed();
            if self.stdout().contains(text) || self.stderr().contains(text) {
                return;
            }
            assert!(!closed, "it ended without printing `{text}`\n{}", self.so_far());
            self.pause(&format!("print `{text}`"));
        }
    }

    /// Waits for the program to end.
    #[track_caller]
    pub fn wait(mut self) -> Output {
        while self.is_running() || !self.is_closed() {
            self.pause("end");
        }
        let status = self.cmd.process.status().expect("the status of our child");
        Output {
            code: status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)),
            stdout: self.stdout(),
            stderr: self.stderr(),
            elapsed: self.started.elapsed(),
        }
    }

    fn is_closed(&self) -> bool {
        self.stdout.reader.is_finished() && self.stderr.reader.is_finished()
    }

    #[track_caller]
    fn pause(&self, goal: &str) {
        let elapsed = self.started.elapsed();
        let timeout = self.cmd.timeout;
        assert!(elapsed < timeout, "it did not {goal} within {timeout:?}\n{}", self.so_far());
        thread::sleep((elapsed / 20).clamp(Duration::from_millis(1), Duration::from_millis(20)));
    }

    fn so_far(&self) -> String {
        let args: Vec<_> = self.cmd.command.get_args().collect();
        format!("{args:?}\n--- stdout\n{}--- stderr\n{}", self.stdout(), self.stderr())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = lock(&self.cmd.process.0).as_mut() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Process {
    pub(crate) fn signal(&self, signal: Signal) {
        if let Some(child) = lock(&self.0).as_mut()
            && matches!(child.try_wait(), Ok(None))
        {
            kill(Pid::from_raw(child.id().cast_signed()), signal).expect("a signal to our child");
        }
    }

    fn status(&self) -> Option<ExitStatus> {
        lock(&self.0).as_mut()?.try_wait().expect("the status of our child")
    }
}

impl Capture {
    fn start(mut stream: Box<dyn Read + Send>) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let shared = bytes.clone();
        let reader = thread::spawn(move || {
            let mut buffer = [0; 16384];
            while let Ok(length @ 1..) = stream.read(&mut buffer) {
                lock(&shared).extend_from_slice(&buffer[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&lock(&self.bytes)).into_owned()
    }
}
