//! Time that goes on while a laptop sleeps, as it does for the cluster. The system's timers stop.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

/// The two clocks are read one after the other, so a smaller difference between them is no sleep.
const SHORTEST_SLEEP: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(200);

/// The monotonic clock, plus the time that the machine has slept.
pub(crate) struct Clock {
    last_instant: Instant,
    last_wall_time: SystemTime,
    slept: Duration,
}

impl Clock {
    pub(crate) fn start() -> Self {
        Self {
            last_instant: Instant::now(),
            last_wall_time: SystemTime::now(),
            slept: Duration::ZERO,
        }
    }

    pub(crate) fn now(&mut self) -> Instant {
        self.advance(Instant::now(), SystemTime::now())
    }

    fn advance(&mut self, instant: Instant, wall_time: SystemTime) -> Instant {
        let passed = wall_time.duration_since(self.last_wall_time).unwrap_or_default();
        let uncounted = passed.saturating_sub(instant - self.last_instant);
        if uncounted >= SHORTEST_SLEEP {
            self.slept += uncounted;
        }
        self.last_instant = instant;
        self.last_wall_time = wall_time;
        instant + self.slept
    }
}

/// Returns at this time by the wall clock. With no time it never returns.
pub(crate) async fn sleep_until(time: Option<Timestamp>) {
    let Some(time) = time else { return std::future::pending().await };
    while Timestamp::now() < time {
        sleep(POLL).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sleep_counts_and_a_wall_clock_that_is_set_back_does_not() {
        let seconds = Duration::from_secs;
        let mut clock = Clock::start();
        let start = clock.last_instant;
        let wall_time = clock.last_wall_time;
        assert_eq!(clock.advance(start + seconds(5), wall_time + seconds(5)), start + seconds(5));
        assert_eq!(clock.advance(start + seconds(6), wall_time + seconds(96)), start + seconds(96));
        assert_eq!(clock.advance(start + seconds(7), wall_time), start + seconds(97));
    }
}
