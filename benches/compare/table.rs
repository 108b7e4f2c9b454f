//! Repeats a measurement, and prints it beside its peer's as Markdown. A missed target goes to stderr.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use safeops_lab::{Cmd, Measurement};

static MISSED: AtomicBool = AtomicBool::new(false);

/// The median wall time and the highest peak memory of several runs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Figures {
    pub wall: Duration,
    pub peak_mib: f64,
}

/// The limit that a benchmark must hold.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    /// The peer takes at least this many times as long.
    TimesFaster(f64),
    Within(Duration),
    MibUnder(f64),
    /// The peer's peak memory is higher.
    LessMemory,
}

/// One printed table. Its column "Time ratio" is the peer's time divided by the plugin's.
pub(crate) struct Table {
    extra_columns: usize,
}

impl Figures {
    /// Measures the command that `prepare` returns, `runs` times. Preparing is not timed. Each run
    /// must end with the exit status `code`.
    pub(crate) fn of(runs: usize, code: i32, mut prepare: impl FnMut() -> Cmd) -> Self {
        Self::of_runs(runs, || {
            let measurement = prepare().measure();
            assert!(measurement.output.code == code, "expected {code}\n{}", measurement.output);
            measurement
        })
    }

    /// Like [`Figures::of`], for a run that calls [`Cmd::measure`] and checks the result itself.
    pub(crate) fn of_runs(runs: usize, mut run: impl FnMut() -> Measurement) -> Self {
        let runs = std::env::var("SAFEOPS_BENCH_RUNS")
            .map_or(runs, |text| text.parse().expect("SAFEOPS_BENCH_RUNS is a number"));
        let (mut walls, peaks): (Vec<_>, Vec<_>) =
            (0..runs.max(1)).map(|_| run()).map(|run| (run.wall, run.peak_mib)).unzip();
        walls.sort();
        Self { wall: walls[walls.len() / 2], peak_mib: peaks.into_iter().fold(0.0, f64::max) }
    }

    fn cell(self) -> String {
        format!("{}, {:.0} MiB", time(self.wall), self.peak_mib)
    }
}

impl Table {
    pub(crate) fn start(title: &str, peer: &str) -> Self {
        Self::start_with(title, peer, &[])
    }

    /// A table with further columns, which [`Table::row_with`] fills.
    pub(crate) fn start_with(title: &str, peer: &str, extra: &[&str]) -> Self {
        let header = [&["Work", "safeops", peer, "Time ratio"], extra].concat();
        println!("\n### {title}\n\n| {} |\n|{}", header.join(" | "), "---|".repeat(header.len()));
        Self { extra_columns: extra.len() }
    }

    pub(crate) fn row(&self, work: &str, ours: Figures, peer: Option<Figures>, targets: &[Target]) {
        self.row_with(work, ours, peer, targets, &[]);
    }

    pub(crate) fn row_with(
        &self,
        work: &str,
        ours: Figures,
        peer: Option<Figures>,
        targets: &[Target],
        extra: &[String],
    ) {
        assert_eq!(extra.len(), self.extra_columns, "a cell for each further column");
        let speed_up = peer.map(|peer| peer.wall.div_duration_f64(ours.wall));
        let mut cells = vec![
            work.to_owned(),
            ours.cell(),
            peer.map(Figures::cell).unwrap_or_default(),
            speed_up.map(|times| format!("{times:.1}×")).unwrap_or_default(),
        ];
        cells.extend_from_slice(extra);
        println!("| {} |", cells.join(" | "));
        for target in targets.iter().filter(|target| !target.is_met(ours, peer)) {
            MISSED.store(true, Ordering::Relaxed);
            eprintln!("That row misses its target: {target:?}");
        }
    }
}

impl Target {
    fn is_met(self, ours: Figures, peer: Option<Figures>) -> bool {
        match self {
            Self::TimesFaster(times) => {
                peer.is_some_and(|peer| peer.wall.div_duration_f64(ours.wall) >= times)
            }
            Self::LessMemory => peer.is_some_and(|peer| ours.peak_mib < peer.peak_mib),
            Self::Within(limit) => ours.wall <= limit,
            Self::MibUnder(limit) => ours.peak_mib < limit,
        }
    }
}

/// For a target that no [`Target`] can state.
pub(crate) fn require(is_met: bool, target: &str) {
    if !is_met {
        MISSED.store(true, Ordering::Relaxed);
        eprintln!("That row misses its target: {target}");
    }
}

pub(crate) fn missed_a_target() -> bool {
    MISSED.load(Ordering::Relaxed)
}

fn time(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds if seconds < 1.0 => format!("{:.0} ms", seconds * 1000.0),
        seconds => format!("{seconds:.1} s"),
    }
}
