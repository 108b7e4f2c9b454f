//! Shows a roll as it goes: in a live display on a terminal, and as lines with the time in a pipe.

use std::cell::RefCell;
use std::time::Duration;

use crate::cli::Session;
use crate::cli::global::Output;
use crate::cli::lasting_waits::LastingWaits;
use crate::k8s::duration;
use crate::report::Tone;
use crate::roll::{Event, Observer, RollProgress};
use crate::ui::{ProgressDisplay, Row, Stream, Ui};
use crate::words;

/// In a pipe, a wait gets a line once it has lasted this long.
const NOTEWORTHY_WAIT: Duration = Duration::from_secs(3);

/// The observer of a roll that prints its events and its progress.
pub(crate) struct EventPrinter<'a> {
    ui: &'a Ui,
    /// Where events go. That is stderr if stdout is for a report in JSON.
    stream: Stream,
    display: RefCell<Option<ProgressDisplay>>,
    waits: RefCell<LastingWaits>,
}

impl<'a> EventPrinter<'a> {
    pub(crate) fn new(session: &'a Session) -> Self {
        let stream =
            if session.global.output == Output::Text { Stream::Stdout } else { Stream::Stderr };
        Self { ui: &session.ui, stream, display: RefCell::default(), waits: RefCell::default() }
    }

    fn print_line(&self, stream: Stream, text: &str) {
        let time = jiff::Timestamp::now().strftime("%H:%M:%SZ");
        self.ui.line(stream, &format!("{time} {text}"));
    }

    /// Prints one line for each wait, once that has lasted for long enough.
    fn print_long_waits(&self, progress: &RollProgress) {
        for line in self.waits.borrow_mut().update(describe_waits(progress), NOTEWORTHY_WAIT) {
            self.print_line(Stream::Stderr, &line);
        }
    }
}

impl Observer for EventPrinter<'_> {
    fn event(&self, node: &str, event: &Event) {
        let is_in_display = self.ui.shows_progress() && self.stream.is_terminal();
        let description = match event {
            Event::Output(line) => {
                return self.print_line(Stream::Stderr, &format!("{node} | {line}"));
            }
            Event::Finishing => {
                let text = format!("{node}: letting its command end; Ctrl-C again stops it");
                return self.print_line(Stream::Stderr, &text);
            }
            Event::Draining | Event::Running | Event::Uncordoned | Event::Soaking(_)
                if is_in_display =>
            {
                return;
            }
            Event::Draining => "draining".into(),
            Event::Drained(pods) => format!("drained of {}", words::count(*pods, "pod")),
            Event::Deferred => "cannot be drained while other nodes are out, so it waits".into(),
            Event::Running => "running the command".into(),
            Event::Replaced(new) => format!("replaced by {new}"),
            Event::Uncordoned => "uncordoned".into(),
            Event::StaysCordoned => "stays cordoned, as that cordon is not the roll's".into(),
            Event::Soaking(time) => format!("soaking for {}", duration::format(*time)),
            Event::Done { done, total } => format!("done ({done} of {total})"),
            Event::Skipped => "skipped".into(),
            Event::Failed => "failed, so no further node starts".into(),
        };
        self.print_line(self.stream, &format!("node/{node} {description}"));
    }

    fn progress(&self, progress: Option<&RollProgress>) {
        match progress {
            None => *self.display.borrow_mut() = None,
            Some(progress) if self.ui.shows_progress() => {
                let mut display = self.display.borrow_mut();
                display.get_or_insert_with(|| self.ui.progress()).update(&display_rows(progress));
            }
            Some(progress) => self.print_long_waits(progress),
        }
    }
}

/// A line for each node that is waiting for something, and for the roll if it is.
fn describe_waits(progress: &RollProgress) -> Vec<String> {
    let mut lines = Vec::new();
    for node in &progress.nodes {
        if let Some(awaited) = &node.awaits {
            lines.push(format!("node/{} waiting for {awaited}", node.name));
        }
    }
    if let Some(awaited) = &progress.awaits {
        lines.push(format!("waiting for {awaited}"));
    }
    lines
}

/// A row for each node in flight, and a last one for the pool.
fn display_rows(progress: &RollProgress) -> Vec<Row> {
    let format_time = |time: Duration| duration::format(time.max(Duration::from_secs(1)));
    let mut rows = Vec::new();
    for node in &progress.nodes {
        let activity = format!("{} {}", node.activity, format_time(node.elapsed));
        let (note, tone) = match &node.awaits {
            Some(awaited) => (format!("{activity}, for {awaited}"), Tone::Caution),
            None => (activity, Tone::Plain),
        };
        rows.push(Row { label: node.name.to_string(), done: 0, total: 0, note, tone });
    }
    let (note, tone) = match (&progress.awaits, progress.time_left) {
        (Some(awaited), _) => (format!("waiting for {awaited}"), Tone::Caution),
        (None, Some(time)) => (format!("about {} left", format_time(time)), Tone::Plain),
        (None, None) => (String::new(), Tone::Plain),
    };
    rows.push(Row { label: "pool".into(), done: progress.done, total: progress.total, note, tone });
    rows
}
