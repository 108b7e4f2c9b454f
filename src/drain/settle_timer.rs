//! When a pod has been out of its Services for long enough.
//!
//! Every 10 s the kubelet marks a withdrawn pod ready again, and the drain withdraws it anew within
//! some milliseconds. A proxy that looks in between keeps the pod until its next sync. So the timer
//! starts again with each withdrawal, as far as the time between two of the kubelet's passes allows.
//!
//! A withdrawn pod is marked not ready, and then settles: it runs on until the proxies have dropped
//! it.

use std::time::Duration;

use tokio::time::Instant;

/// The longest that a pod can be kept out without a break: the kubelet's status period, less the
/// time for a withdrawal to reach the EndpointSlices.
const LONGEST_UNBROKEN: Duration = Duration::from_secs(8);
/// A pod that was back in its Services for longer than this settles from the start.
const LONGEST_BREAK: Duration = Duration::from_secs(2);
/// How often a pod is withdrawn, beyond what the length of the settle time calls for.
const BASE_WITHDRAWALS: u64 = 3;

/// The time that one pod has spent out of its EndpointSlices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SettleTimer {
    #[default]
    NotStarted,
    /// The pod first left at `first`, and last left at `latest`.
    Out { first: Instant, latest: Instant },
    /// The pod first left at `first`, and has been back since `since`.
    Back { first: Instant, since: Instant },
}

impl SettleTimer {
    /// Notes that the pod is out of every EndpointSlice now.
    pub fn note_out(&mut self, now: Instant) {
        *self = match *self {
            out @ Self::Out { .. } => out,
            Self::Back { first, since } if now - since <= LONGEST_BREAK => {
                Self::Out { first, latest: now }
            }
            Self::Back { .. } | Self::NotStarted => Self::Out { first: now, latest: now },
        };
    }

    /// Notes that the pod is in an EndpointSlice now, or may be.
    pub fn note_back(&mut self, now: Instant) {
        if let Self::Out { first, .. } = *self {
            *self = Self::Back { first, since: now };
        }
    }

    /// Whether the pod was out when it was last seen.
    pub fn is_running(self) -> bool {
        matches!(self, Self::Out { .. })
    }

    /// Whether the pod first left at least `settle` ago, and has been out for long enough since its last
    /// break. A break is a time that it spent back in its Services.
    pub fn has_settled(self, settle: Duration, now: Instant) -> bool {
        matches!(self, Self::Out { first, .. } if now - first >= settle)
            && self.has_settled_since_break(settle, now)
    }

    /// Whether the pod has been out for as much of the settle time as fits between two breaks.
    pub fn has_settled_since_break(self, settle: Duration, now: Instant) -> bool {
        matches!(self, Self::Out { latest, .. } if now - latest >= settle.min(LONGEST_UNBROKEN))
    }
}

/// After this many withdrawals, a pod that the kubelet keeps putting back is evicted as it is.
pub(crate) fn most_withdrawals(settle: Duration) -> u64 {
    BASE_WITHDRAWALS + settle.as_secs() / LONGEST_UNBROKEN.as_secs()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tenth of a second at which a pod has settled, if it is back in these tenths.
    fn settles_at(settle: u64, back: &[std::ops::Range<u64>]) -> Option<u64> {
        let start = Instant::now();
        let mut timer = SettleTimer::default();
        (0..600).find(|tenth| {
            let now = start + Duration::from_millis(tenth * 100);
            if back.iter().any(|range| range.contains(tenth)) {
                timer.note_back(now);
            } else {
                timer.note_out(now);
            }
            timer.has_settled(Duration::from_secs(settle), now)
        })
    }

    #[test]
    fn a_pod_settles_for_the_whole_time_and_for_as_long_as_it_can_after_each_break() {
        for (settle, back, expected) in [
            (3, [50..51, 150..151], Some(30)),
            (3, [20..21, 120..121], Some(51)),
            (13, [40..41, 140..141], Some(130)),
            (13, [90..91, 190..191], Some(171)),
            (13, [10..11, 110..111], Some(191)),
            (13, [40..80, 900..901], Some(210)),
            (u64::MAX, [0..1, 1..2], None),
        ] {
            assert_eq!(settles_at(settle, &back), expected, "{settle} s, back in {back:?}");
        }
    }
}
