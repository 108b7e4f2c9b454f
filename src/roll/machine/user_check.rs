//! Decides when the command of `--check` is run, and for how long its success counts.

use std::time::Duration;

use tokio::time::Instant;

/// A check that has failed is run again after this long.
const RETRY_DELAY: Duration = Duration::from_secs(2);
/// A success lets nodes start for this long, unless a node starts or finishes first.
const SUCCESS_LIFE: Duration = Duration::from_secs(10);

/// What is known of the command of `--check`.
#[derive(Default)]
pub(crate) struct UserCheck {
    state: State,
    last_failure: Option<String>,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Due,
    Running,
    /// The check began before a node started or finished, so its result will not count.
    RunningOutdated,
    Passed(Instant),
    Failed(Instant),
}

impl UserCheck {
    pub(crate) fn has_just_passed(&self, now: Instant) -> bool {
        matches!(self.state, State::Passed(time) if now - time < SUCCESS_LIFE)
    }

    /// Whether the caller must run the check now. If so, it counts as running until [`Self::on_result`].
    pub(crate) fn start_if_due(&mut self, now: Instant) -> bool {
        let is_due = match self.state {
            State::Due => true,
            State::Running | State::RunningOutdated => false,
            State::Passed(time) => now - time >= SUCCESS_LIFE,
            State::Failed(time) => now - time >= RETRY_DELAY,
        };
        if is_due {
            self.state = State::Running;
        }
        is_due
    }

    pub(crate) fn on_result(&mut self, result: Result<(), String>, now: Instant) {
        self.state = match (self.state, &result) {
            (State::RunningOutdated, _) => State::Due,
            (_, Ok(())) => State::Passed(now),
            (_, Err(_)) => State::Failed(now),
        };
        self.last_failure = result.err();
    }

    /// How the check failed when it last ran, to read after "it".
    pub(crate) fn last_failure(&self) -> Option<&str> {
        self.last_failure.as_deref()
    }

    /// Call this when a node starts or finishes, since the cluster is then no longer the one checked.
    pub(crate) fn discard_result(&mut self) {
        self.state = match self.state {
            State::Running | State::RunningOutdated => State::RunningOutdated,
            State::Due | State::Passed(_) | State::Failed(_) => State::Due,
        };
    }
}
