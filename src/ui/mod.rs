//! The one owner of the terminal. Results go to stdout; progress, prompts and logs to stderr.
//!
//! Whatever text comes in, no control character of it reaches a terminal.

mod fix;
mod progress;
mod prompt;

use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use console::Term;
use indicatif::MultiProgress;
use serde_json::Value;

use crate::fix::ResolvedReport;
use crate::render::text::Fixes;
use crate::render::{self, Page, escape_controls};
use crate::report::{Block, Tone};
pub(crate) use progress::{ProgressDisplay, Row};
pub(crate) use prompt::Interrupted;

/// A handle on stdout, stderr and the terminal. Its clones share one display.
#[derive(Clone)]
pub struct Ui(Arc<Shared>);

struct Shared {
    verbose: bool,
    bars: Mutex<Option<MultiProgress>>,
    lost_output: AtomicBool,
}

/// One of the process's two output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub fn is_terminal(self) -> bool {
        match self {
            Self::Stdout => std::io::stdout().is_terminal(),
            Self::Stderr => std::io::stderr().is_terminal(),
        }
    }

    /// An empty page that suits the stream. In a pipe it has no colour and wraps nothing.
    fn page(self) -> Page {
        if !self.is_terminal() {
            return Page::new(None, false);
        }
        let term = if self == Self::Stdout { Term::stdout() } else { Term::stderr() };
        let (_, width) = term.size();
        let no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Page::new(Some(width.into()), !no_colour && term.features().colors_supported())
    }
}

fn locked<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Ui {
    pub fn detect(verbose: bool) -> Self {
        Self(Arc::new(Shared {
            verbose,
            bars: Mutex::default(),
            lost_output: AtomicBool::new(false),
        }))
    }

    /// Whether there is someone to ask.
    pub fn is_interactive(&self) -> bool {
        std::io::stdin().is_terminal() && Stream::Stderr.is_terminal()
    }

    /// Whether a [`ProgressDisplay`] would be seen.
    pub fn shows_progress(&self) -> bool {
        Stream::Stderr.is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
    }

    /// A result, on stdout. A closed pipe is no failure.
    pub fn result(&self, text: &str) {
        self.line(Stream::Stdout, text);
    }

    /// A line for the person watching, on stderr.
    pub fn status(&self, text: &str) {
        self.line(Stream::Stderr, text);
    }

    pub fn line(&self, stream: Stream, text: &str) {
        self.write(stream, &format!("{}\n", escape_controls(text, &['\n', '\t'])));
    }

    /// A line that starts with its time. On a terminal it wraps.
    pub fn stamped(&self, stream: Stream, time: &str, text: &str) {
        let mut page = stream.page();
        page.stamped(time, text);
        self.write(stream, &page.finish());
    }

    /// A line on stderr, with `-v` only.
    pub fn log(&self, text: &str) {
        if self.0.verbose {
            self.status(&format!("{} {text}", jiff::Timestamp::now().strftime("%H:%M:%S%.3f")));
        }
    }

    pub fn warn(&self, text: &str) {
        let mut page = Stream::Stderr.page();
        page.labelled("", ("warning:", Tone::Caution), text);
        self.write(Stream::Stderr, &page.finish());
    }

    pub fn error(&self, cause: &str, hint: Option<&str>) {
        let mut page = Stream::Stderr.page();
        page.labelled("", ("error:", Tone::Bad), cause);
        if let Some(hint) = hint {
            page.labelled("", ("hint:", Tone::Plain), hint);
        }
        self.write(Stream::Stderr, &page.finish());
    }

    /// Paragraphs, tables and trees outside a report.
    pub fn blocks(&self, stream: Stream, blocks: &[Block]) {
        let mut page = stream.page();
        for block in blocks {
            page.block(block);
        }
        self.write(stream, &page.finish());
    }

    pub fn report(&self, stream: Stream, resolved: &ResolvedReport, fixes: Fixes) {
        self.write(stream, &render::text::report(stream.page(), resolved, fixes));
    }

    /// One JSON value, on stdout.
    pub fn json(&self, value: &impl serde::Serialize) {
        self.document(&render::json::value(value));
    }

    /// Kubernetes objects as a YAML stream, on stdout.
    pub fn yaml<'a>(&self, objects: impl IntoIterator<Item = &'a Value>) {
        self.document(&render::yaml::stream(objects));
    }

    /// Text for another program, on stdout: byte for byte, unless a terminal would show it.
    pub fn document(&self, text: &str) {
        if Stream::Stdout.is_terminal() {
            self.write(
                Stream::Stdout,
                &escape_controls(&text.replace("\r\n", "\n"), &['\n', '\t']),
            );
        } else {
            self.write(Stream::Stdout, text);
        }
    }

    /// Whether a result could not be written, as on a full disk.
    pub fn lost_output(&self) -> bool {
        self.0.lost_output.load(Ordering::Relaxed)
    }

    /// Leaves the terminal as it was found, even in the middle of a display.
    pub fn restore(&self) {
        self.clear_progress();
    }

    fn write(&self, stream: Stream, text: &str) {
        let write = || match stream {
            Stream::Stdout => {
                let mut stdout = std::io::stdout().lock();
                stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
            }
            Stream::Stderr => std::io::stderr().write_all(text.as_bytes()),
        };
        let bars = locked(&self.0.bars).clone();
        let written = match bars {
            Some(bars) if stream.is_terminal() => bars.suspend(write),
            _ => write(),
        };
        if let Err(error) = written
            && stream == Stream::Stdout
            && error.kind() != ErrorKind::BrokenPipe
            && !self.0.lost_output.swap(true, Ordering::Relaxed)
        {
            self.error(&format!("cannot write to stdout: {error}"), None);
        }
    }
}
