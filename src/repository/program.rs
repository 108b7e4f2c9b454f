//! Runs the user's own programs, several at a time, and stops one that hangs.

use std::ffi::OsString;
use std::io::{self, Read};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use super::options::RenderObserver;

/// The most that a program may print on stdout, in bytes.
pub(super) const MOST_OUTPUT: u64 = 256 << 20;
/// How much of a program's stderr is kept, in bytes.
const MOST_ERROR_OUTPUT: u64 = 1 << 20;
/// kustomize can take a GiB for a large overlay, so a large machine does not run one on each core.
const MOST_AT_ONCE: usize = 8;

/// Why a program gave no output.
pub(super) enum Failure {
    /// The program is not on the `PATH`.
    Absent,
    CannotRun(io::Error),
    /// The program failed, and printed this on stderr.
    Refused(String),
    TimedOut,
    TooMuchOutput,
}

/// Runs a program to its end, and returns its stdout. A `timeout` of zero is no limit.
pub(super) fn run(
    program: &str,
    arguments: &[OsString],
    timeout: Duration,
) -> Result<String, Failure> {
    let path = which::which(program).map_err(|_| Failure::Absent)?;
    let mut child = Command::new(path)
        .args(arguments)
        // Should kustomize take some local path for a Git address, Git refuses to fetch it.
        .env("GIT_ALLOW_PROTOCOL", "none")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(Failure::CannotRun)?;
    let deadline = if timeout.is_zero() { None } else { Instant::now().checked_add(timeout) };
    let outcome = collect_output(&mut child, deadline);
    // Neither call does anything to a program that has ended.
    let _ = child.kill();
    let _ = child.wait();
    outcome
}

fn collect_output(child: &mut Child, deadline: Option<Instant>) -> Result<String, Failure> {
    let stdout = read_in_background(child.stdout.take(), MOST_OUTPUT + 1, Excess::Refused);
    let stderr = read_in_background(child.stderr.take(), MOST_ERROR_OUTPUT, Excess::Dropped);
    let time_left =
        || deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
    let output = stdout.recv_timeout(time_left()).map_err(|_| Failure::TimedOut)?;
    if output.len() as u64 > MOST_OUTPUT {
        return Err(Failure::TooMuchOutput);
    }
    let status = loop {
        match child.try_wait().map_err(Failure::CannotRun)? {
            Some(status) => break status,
            None if time_left().is_zero() => return Err(Failure::TimedOut),
            None => thread::sleep(Duration::from_millis(1)),
        }
    };
    if status.success() {
        return Ok(String::from_utf8_lossy(&output).into_owned());
    }
    let error = stderr.recv_timeout(time_left()).unwrap_or_default();
    let error = String::from_utf8_lossy(&error);
    Err(Failure::Refused(if error.trim().is_empty() { status.to_string() } else { error.into() }))
}

/// What becomes of a stream after its limit.
#[derive(PartialEq)]
enum Excess {
    /// The stream is closed.
    Refused,
    /// The stream is read to its end, so that the program can go on.
    Dropped,
}

/// Reads up to `limit` bytes on a thread that nobody waits for, since a child of the program may
/// hold the stream open.
fn read_in_background(
    stream: Option<impl Read + Send + 'static>,
    limit: u64,
    excess: Excess,
) -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        if let Some(mut stream) = stream {
            let _ = stream.by_ref().take(limit).read_to_end(&mut bytes);
            if excess == Excess::Dropped {
                let _ = io::copy(&mut stream, &mut io::sink());
            }
        }
        let _ = sender.send(bytes);
    });
    receiver
}

/// Calls `work` with each number below `count`, on several threads. Returns the results in order.
pub(super) fn in_parallel<T: Send>(
    count: usize,
    work: &(dyn Fn(usize) -> T + Sync),
    observer: &dyn RenderObserver,
) -> Vec<T> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let next = AtomicUsize::new(0);
    let mut results: Vec<Option<T>> = Vec::new();
    results.resize_with(count, || None);
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        // A second thread keeps one render that hangs from holding up all the others.
        for _ in 0..cores.clamp(2, MOST_AT_ONCE).min(count) {
            let sender = sender.clone();
            let next = &next;
            scope.spawn(move || {
                loop {
                    let number = next.fetch_add(1, Ordering::Relaxed);
                    if number >= count || sender.send((number, work(number))).is_err() {
                        return;
                    }
                }
            });
        }
        drop(sender);
        observer.rendered(0, count);
        for (done, (number, result)) in (1..).zip(receiver) {
            results[number] = Some(result);
            observer.rendered(done, count);
        }
    });
    results.into_iter().flatten().collect()
}
