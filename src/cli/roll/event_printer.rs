//! A roll as it goes: a display on a terminal, and lines with the time in a pipe.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::cli::Session;
use crate::cli::global::Output;
use crate::k8s::duration;
use crate::report::Tone;
use crate::roll::events::{Event, Observer, Progress};
use crate::ui::{ProgressDisplay, Row, Stream, Ui};
use crate::words;

/// In a pipe, a wait gets a line once it has lasted this long.
const NOTEWORTHY: Duration = Duration::from_secs(3);

pub struct EventPrinter<'a> {
    ui: &'a Ui,
    stream: Stream,
    display: RefCell<Option<ProgressDisplay>>,
    /// Since when each wait has lasted; `None` once it is told.
    waits: RefCell<FxHashMap<String, Option<Instant>>>,
}

impl<'a> EventPrinter<'a> {
    pub fn new(session: &'a Session) -> Self {
        let stream =
            if session.global.output == Output::Text { Stream::Stdout } else { Stream::Stderr };
        Self { ui: &session.ui, stream, display: <_>::default(), waits: <_>::default() }
    }

    fn line(&self, stream: Stream, text: &str) {
        let time = jiff::Timestamp::now().strftime("%H:%M:%SZ");
        self.ui.line(stream, &format!("{time} {text}"));
    }
}

impl Observer for EventPrinter<'_> {
    fn event(&self, node: &str, event: &Event) {
        let is_in_display = self.ui.shows_progress() && self.stream.is_terminal();
        let what = match event {
            Event::Output(line) => return self.line(Stream::Stderr, &format!("{node} | {line}")),
            Event::Finishing => {
                let text = format!("{node}: letting its command end; Ctrl-C again stops it");
                return self.line(Stream::Stderr, &text);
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
        self.line(self.stream, &format!("node/{node} {what}"));
    }

    fn progress(&self, progress: Option<&Progress>) {
        let Some(progress) = progress else { return drop(self.display.take()) };
        if self.ui.shows_progress() {
            let mut display = self.display.borrow_mut();
            return display.get_or_insert_with(|| self.ui.progress()).update(&rows(progress));
        }
        let of_nodes = (progress.nodes.iter())
            .filter_map(|it| Some(format!("node/{} waiting for {}", it.name, it.awaits.as_ref()?)));
        let mut earlier = self.waits.take();
        for wait in of_nodes.chain(progress.awaits.iter().map(|it| format!("waiting for {it}"))) {
            let mut since = earlier.remove(&wait).unwrap_or_else(|| Some(Instant::now()));
            if since.take_if(|since| since.elapsed() >= NOTEWORTHY).is_some() {
                self.line(Stream::Stderr, &wait);
            }
            self.waits.borrow_mut().insert(wait, since);
        }
    }
}

fn rows(progress: &Progress) -> Vec<Row> {
    let seconds = |time: Duration| duration::format(time.max(Duration::from_secs(1)));
    let nodes = progress.nodes.iter().map(|node| {
        let phase = format!("{} {}", node.phase, seconds(node.elapsed));
        let (note, tone) = match &node.awaits {
            Some(what) => (format!("{phase}, for {what}"), Tone::Caution),
            None => (phase, Tone::Plain),
        };
        Row { label: node.name.to_string(), done: 0, total: 0, note, tone }
    });
    let (note, tone) = match (&progress.awaits, progress.time_left) {
        (Some(what), _) => (format!("waiting for {what}"), Tone::Caution),
        (None, Some(left)) => (format!("about {} left", seconds(left)), Tone::Plain),
        (None, None) => (String::new(), Tone::Plain),
    };
    let (label, done, total) = ("pool".into(), progress.done, progress.total);
    nodes.chain([Row { label, done, total, note, tone }]).collect()
}
