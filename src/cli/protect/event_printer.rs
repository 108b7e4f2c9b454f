//! A run of `protect` as it goes: lines with the time, and on a terminal a row for each node.

use std::cell::RefCell;
use std::time::Duration;

use crate::cli::Session;
use crate::cli::global::Output;
use crate::cli::lasting_waits::LastingWaits;
use crate::drain;
use crate::protect::{Coverage, Event, Observer, Options, Progress};
use crate::report::{Finding, Tone};
use crate::ui::{ProgressDisplay, Row, Stream, Ui};
use crate::words;

/// Without a display, a wait gets a line once it has lasted this long.
const NOTEWORTHY: Duration = Duration::from_secs(1);

/// Shows the events and the progress of one run.
pub(crate) struct EventPrinter<'a> {
    ui: &'a Ui,
    stream: Stream,
    is_dry_run: bool,
    /// Rows are redrawn in place, which would erase the output and the prompts of a command.
    may_draw_rows: bool,
    display: RefCell<Option<ProgressDisplay>>,
    waits: RefCell<LastingWaits>,
}

impl<'a> EventPrinter<'a> {
    pub(crate) fn new(session: &'a Session, options: &Options) -> Self {
        let is_text = session.global.output == Output::Text;
        Self {
            ui: &session.ui,
            stream: if is_text { Stream::Stdout } else { Stream::Stderr },
            is_dry_run: options.is_dry_run(),
            may_draw_rows: session.ui.shows_progress() && options.command.is_none(),
            display: RefCell::default(),
            waits: RefCell::default(),
        }
    }

    fn print(&self, stream: Stream, text: &str) {
        let time = jiff::Timestamp::now().strftime("%H:%M:%SZ").to_string();
        let suffix = if self.is_dry_run { " (dry run)" } else { "" };
        self.ui.stamped(stream, &time, &format!("{text}{suffix}"));
    }

    fn print_lasting_waits(&self, progress: &Progress) {
        let mut waits = Vec::new();
        for node in &progress.nodes {
            for hold in &node.holds {
                waits.push(format!(
                    "{} stays on {}, waiting for {}",
                    hold.workload, node.name, hold.awaited
                ));
            }
        }
        waits.extend(progress.awaited.iter().map(|awaited| format!("waiting for {awaited}")));

        for wait in self.waits.borrow_mut().update(waits, NOTEWORTHY) {
            self.print(Stream::Stderr, &wait);
        }
    }
}

impl Observer for EventPrinter<'_> {
    fn event(&self, event: &Event) {
        let text = match event {
            Event::Problem(finding) => return self.print(Stream::Stderr, &problem(finding)),
            Event::AwaitingCommand => {
                let text = "protecting until the command ends; Ctrl-C again exits at once";
                return self.print(Stream::Stderr, text);
            }
            Event::CommandEnded => "the command has ended; protecting as --until says".into(),
            Event::Protecting { workloads, temporary_pdbs } => format!(
                "protecting {}, with {}",
                words::count(*workloads, "workload"),
                words::count(*temporary_pdbs, "temporary PDB")
            ),
            Event::Removed { temporary_pdbs } => {
                format!("removed {}", words::count(*temporary_pdbs, "temporary PDB"))
            }
            Event::NodeJoined(node) => format!("node/{node} has joined, and is watched"),
            Event::NodeDraining(node) => format!("node/{node} is being drained"),
            Event::NodeBackInService(node) => format!("node/{node} is back in service"),
            Event::NodeDeleted(node) => format!("node/{node} has been deleted"),
            Event::CoverageChanged { workload, coverage } => {
                format!("{} {}", workload.key(), describe(coverage))
            }
            Event::Surge(step) => match step {
                drain::Event::Surging(pod) => format!("surging pod {pod}"),
                drain::Event::Withdrawing(pod) => {
                    format!("taking pod {pod} out of its Services")
                }
                drain::Event::Evicting(pod) => format!("evicting pod {pod}"),
                drain::Event::Restored(pod) => format!("pod/{pod} restored"),
                _ => return,
            },
        };
        self.print(self.stream, &text);
    }

    fn progress(&self, progress: Option<&Progress>) {
        let mut display = self.display.borrow_mut();
        match progress {
            None => *display = None,
            Some(progress) if self.may_draw_rows => {
                display.get_or_insert_with(|| self.ui.progress()).update(&rows(progress));
            }
            Some(progress) => self.print_lasting_waits(progress),
        }
    }
}

fn problem(finding: &Finding) -> String {
    let object = finding.object.as_ref().map(|object| format!("{object}: ")).unwrap_or_default();
    format!("{}: {object}{}", finding.severity.name(), finding.message.replace('\n', " "))
}

fn describe(coverage: &Coverage) -> String {
    match coverage {
        Coverage::TemporaryPdb => "is protected by a temporary PDB".into(),
        Coverage::OwnPdb(name) => format!("is left to its own PDB {name}"),
        Coverage::BlockingPdb(name) => {
            format!("will hang a drain, as its own PDB {name} allows no eviction")
        }
        Coverage::Unprotected(reason) => format!("cannot be kept up: {reason}"),
    }
}

fn rows(progress: &Progress) -> Vec<Row> {
    let row =
        |label: String, note: String, tone: Tone| Row { label, done: 0, total: 0, note, tone };
    let mut rows = Vec::new();
    for node in &progress.nodes {
        let note = match node.holds.len() {
            0 => "being drained; no pod is held".into(),
            held => format!("being drained; holding {}", words::count(held, "workload")),
        };
        rows.push(row(format!("node/{}", node.name), note, Tone::Plain));
        for hold in &node.holds {
            let note = format!("waiting for {}", hold.awaited);
            rows.push(row(format!("  {}", hold.workload), note, Tone::Caution));
        }
    }
    let label = words::count(progress.watched_nodes, "node");
    rows.push(match &progress.awaited {
        Some(awaited) => row(label, format!("waiting for {awaited}"), Tone::Caution),
        None => {
            let workloads = words::count(progress.protected_workloads, "workload");
            row(label, format!("protecting {workloads}; Ctrl-C ends that"), Tone::Plain)
        }
    });
    rows
}
