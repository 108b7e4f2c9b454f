//! Which waits get a line of their own, where no display shows them.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

/// The waits that are going on, each under the line that describes it.
#[derive(Default)]
pub(crate) struct LastingWaits(FxHashMap<String, WaitState>);

enum WaitState {
    UnprintedSince(Instant),
    Printed,
}

impl LastingWaits {
    /// Takes in all the present waits. Returns those that have now lasted for `noteworthy`, each once.
    pub(crate) fn update(
        &mut self,
        lines: impl IntoIterator<Item = String>,
        noteworthy: Duration,
    ) -> Vec<String> {
        let mut earlier = std::mem::take(&mut self.0);
        let mut due = Vec::new();
        for line in lines {
            let state = match earlier.remove(&line) {
                None => WaitState::UnprintedSince(Instant::now()),
                Some(WaitState::UnprintedSince(time)) if time.elapsed() >= noteworthy => {
                    due.push(line.clone());
                    WaitState::Printed
                }
                Some(state) => state,
            };
            self.0.insert(line, state);
        }
        due
    }
}
