//! Whether the watch on pods has shown every change. After a sleep, an outage of the server or expired
//! credentials it lists the pods again, and what happened to them meanwhile is lost.

use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::WatchEvent;

/// In less time than this, a pod is unlikely both to go and to be replaced by a ready one.
const LONG_GAP: Duration = Duration::from_secs(10);
/// Within this time a watch that has lost its connection fails or lists again.
const NOTICING_TIME: Duration = Duration::from_secs(20);

/// How the watch on pods stands.
#[derive(Clone, Copy, Default)]
pub(crate) enum PodWatch {
    #[default]
    Current,
    /// The run was suspended, and it is not yet known whether the watch has outlasted that.
    InDoubt {
        since: Instant,
        resumed_at: Instant,
    },
    Failing {
        since: Instant,
    },
}

impl PodWatch {
    /// Takes in the times of the last step and of this one.
    pub(crate) fn pass_time(&mut self, before: Instant, now: Instant) {
        match *self {
            Self::Failing { .. } => {}
            _ if now - before >= LONG_GAP => {
                *self = Self::InDoubt { since: self.since().unwrap_or(before), resumed_at: now };
            }
            Self::InDoubt { resumed_at, .. } if now - resumed_at >= NOTICING_TIME => {
                *self = Self::Current;
            }
            Self::InDoubt { .. } | Self::Current => {}
        }
    }

    pub(crate) fn observe<T>(&mut self, event: &WatchEvent<T>, now: Instant) {
        match event {
            WatchEvent::Stale(_) => *self = Self::Failing { since: self.since().unwrap_or(now) },
            WatchEvent::Replaced(_) => *self = Self::Current,
            WatchEvent::Applied(_) | WatchEvent::Deleted(_) => {}
        }
    }

    pub(crate) fn is_in_doubt(self) -> bool {
        matches!(self, Self::InDoubt { .. })
    }

    /// Whether an outage could have come and gone since the watch was last known to be current.
    pub(crate) fn has_long_gap(self, now: Instant) -> bool {
        self.since().is_some_and(|since| now - since >= LONG_GAP)
    }

    fn since(self) -> Option<Instant> {
        match self {
            Self::Current => None,
            Self::InDoubt { since, .. } | Self::Failing { since } => Some(since),
        }
    }
}
