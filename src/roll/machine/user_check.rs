//! When `--check` is run, and for how long its success counts.

use std::time::Duration;

use tokio::time::Instant;

use super::messages::Output;

const RETRY: Duration = Duration::from_secs(2);
/// A success lets nodes start for this long, unless a node starts or finishes first.
const SUCCESS_LIFE: Duration = Duration::from_secs(10);

/// The state of the user's check.
#[derive(Default)]
pub struct UserCheck {
    state: State,
    /// How it last failed, to read after "it".
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Due,
    Running,
    /// It began before a node started or finished, so its success would say nothing.
    RunningOutdated,
    Passed(Instant),
    Failed(Instant),
}

impl UserCheck {
    /// Whether it has just succeeded. If not, it is run when that is due.
    pub fn passes(&mut self, now: Instant, outputs: &mut Vec<Output>) -> bool {
        match self.state {
            State::Passed(time) if now - time < SUCCESS_LIFE => return true,
            State::Failed(time) if now - time < RETRY => {}
            State::Running | State::RunningOutdated => {}
            State::Due | State::Passed(_) | State::Failed(_) => {
                self.state = State::Running;
                outputs.push(Output::Check);
            }
        }
        false
    }

    pub fn on_result(&mut self, result: Result<(), String>, now: Instant) {
        self.state = match (self.state, &result) {
            (State::RunningOutdated, _) => State::Due,
            (_, Ok(())) => State::Passed(now),
            (_, Err(_)) => State::Failed(now),
        };
        self.failure = result.err();
    }

    /// A node has started or finished.
    pub fn outdate(&mut self) {
        self.state = match self.state {
            State::Running | State::RunningOutdated => State::RunningOutdated,
            _ => State::Due,
        };
    }
}
