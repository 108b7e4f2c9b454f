//! kubectl's lines as things happen, and progress: a display on a terminal, plain lines in a pipe.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::cli::Session;
use crate::cli::global::Output;
use crate::drain::{Activity, DryRun, Event, Observer, Options, ProgressLine, Removal};
use crate::report::Tone;
use crate::ui::{ProgressDisplay, Row, Stream, Ui};

/// In a pipe, a wait gets a line once it has lasted this long.
const NOTEWORTHY: Duration = Duration::from_secs(3);

/// The observer that shows a drain to the user.
pub(crate) struct EventPrinter<'a> {
    ui: &'a Ui,
    /// Where the lines for events go. That is stderr when stdout is for a program.
    stream: Stream,
    removal: Removal,
    dry_run: DryRun,
    display: Option<ProgressDisplay>,
    /// In a pipe: each wait that is going on, by the line that reports it.
    waits: FxHashMap<String, Wait>,
}

/// Whether a wait has had its line.
enum Wait {
    Unreported { since: Instant },
    Reported,
}

impl<'a> EventPrinter<'a> {
    pub(crate) fn new(session: &'a Session, options: &Options) -> Self {
        let stream =
            if session.global.output == Output::Text { Stream::Stdout } else { Stream::Stderr };
        Self {
            ui: &session.ui,
            stream,
            // The out-of-service taint deletes pods, and evicts none.
            removal: if options.out_of_service { Removal::Delete } else { options.removal },
            dry_run: options.dry_run,
            display: None,
            waits: FxHashMap::default(),
        }
    }

    /// Prints a line for each wait once it has lasted long enough, and forgets those that have ended.
    fn report_long_waits(&mut self, lines: &[ProgressLine]) {
        let mut earlier_waits = std::mem::take(&mut self.waits);
        for line in lines {
            let Activity::Waiting(note) = &line.activity else { continue };
            let text = format!("waiting for {}: {note}", line.label.trim_start());
            let wait = match earlier_waits.remove(&text) {
                Some(Wait::Unreported { since }) if since.elapsed() >= NOTEWORTHY => {
                    self.ui.status(&text);
                    Wait::Reported
                }
                Some(wait) => wait,
                None => Wait::Unreported { since: Instant::now() },
            };
            self.waits.insert(text, wait);
        }
    }
}

impl Observer for EventPrinter<'_> {
    fn event(&mut self, event: &Event) {
        let line = match (event, self.removal) {
            (Event::Cordoned(node), _) => format!("node/{node} cordoned"),
            (Event::AlreadyCordoned(node), _) => format!("node/{node} already cordoned"),
            (Event::Tainted(node), _) => format!("node/{node} tainted"),
            (Event::Untainted(node), _) => format!("node/{node} untainted"),
            (Event::Surging(pod), _) => format!("surging pod {pod}"),
            (Event::Withdrawing(pod), _) => format!("taking pod {pod} out of its Services"),
            // kubectl announces a deletion only in a dry run, and as an eviction.
            (Event::Evicting(_), Removal::Delete) if self.dry_run == DryRun::None => return,
            (Event::Evicting(pod), _) => format!("evicting pod {pod}"),
            (Event::Removed(pod), Removal::Evict) => format!("pod/{pod} evicted"),
            (Event::Removed(pod), Removal::Delete) => format!("pod/{pod} deleted"),
            (Event::Drained(node), _) => format!("node/{node} drained"),
            (Event::Restored(pod), _) => format!("pod/{pod} restored"),
            (Event::Uncordoned(node), _) => format!("node/{node} uncordoned"),
            (Event::StaysCordoned(node), _) => {
                self.ui.status(&format!("node/{node} stays cordoned: that cordon is not ours"));
                self.ui.status("kubectl uncordon removes any cordon.");
                return;
            }
            (Event::NotCordoned(node), _) => {
                self.ui.status(&format!("node/{node} is not cordoned"));
                return;
            }
        };
        let suffix = match self.dry_run {
            DryRun::None => "",
            DryRun::Client => " (dry run)",
            DryRun::Server => " (server dry run)",
        };
        self.ui.line(self.stream, &(line + suffix));
    }

    fn progress(&mut self, lines: &[ProgressLine]) {
        if lines.is_empty() {
            self.display = None;
            self.waits.clear();
        } else if self.ui.shows_progress() {
            let rows: Vec<Row> = lines.iter().map(row).collect();
            self.display.get_or_insert_with(|| self.ui.progress()).update(&rows);
        } else {
            self.report_long_waits(lines);
        }
    }
}

fn row(line: &ProgressLine) -> Row {
    let (note, tone) = match &line.activity {
        Activity::Moving(note) => (note.as_str(), Tone::Plain),
        Activity::Waiting(note) => (note.as_str(), Tone::Caution),
        Activity::Done => ("done", Tone::Good),
        Activity::Failed => ("failed", Tone::Bad),
    };
    Row { label: line.label.clone(), done: line.done, total: line.total, note: note.into(), tone }
}
