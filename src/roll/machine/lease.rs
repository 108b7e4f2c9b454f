//! Tells from a node's Lease whether its kubelet has stayed up since the command.
//!
//! A command that reboots a node returns before the machine goes down, and the Node stays Ready for
//! 40 s or more after that. So only renewals of the Lease show that there was no reboot.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

/// The kubelet's default for `nodeLeaseDurationSeconds`.
pub(crate) const DEFAULT_LEASE_DURATION: Duration = Duration::from_secs(40);
/// How long the node lifecycle controller may take to mark a rebooting Node not Ready: 20 s for the
/// shutdown, a grace period of up to 50 s, its own period of 5 s, and a margin.
const TIME_UNTIL_NOT_READY: Duration = Duration::from_secs(80);
/// The longest time between two reads of the Lease.
const LONGEST_POLL: Duration = Duration::from_secs(1);

/// The answer to one read of a node's Lease.
#[derive(Clone, Copy, Debug)]
pub(crate) enum LeaseReading {
    /// The Lease's `renewTime`, by the node's clock, and its `leaseDurationSeconds`.
    Held {
        renewed: Timestamp,
        duration: Duration,
    },
    Absent,
    Forbidden,
    Failed,
}

/// What the reads of one node's Lease have shown since its command ended.
pub(crate) struct LeaseEvidence {
    /// When a reboot would begin, if the command has caused one.
    expected_reboot: Instant,
    /// `None` while a read is under way.
    next_read: Option<Instant>,
    last_read: Option<LeaseRead>,
    /// For each renewal that counts, the time of the last read before it. These times are by this
    /// machine's clock, since the node's clock may differ.
    renewals: Vec<Instant>,
    is_conclusive: bool,
}

/// The `renewTime` that a read has returned, and when it did.
#[derive(Clone, Copy)]
struct LeaseRead {
    renewed: Timestamp,
    time: Instant,
}

impl LeaseEvidence {
    /// Starts with no evidence. The command may have put a reboot off by `reboot_delay` from now.
    pub(crate) fn new(now: Instant, reboot_delay: Duration) -> Self {
        Self {
            expected_reboot: now + reboot_delay,
            next_read: Some(now),
            last_read: None,
            renewals: Vec::new(),
            is_conclusive: false,
        }
    }

    /// Whether a reboot would have shown by now.
    pub(crate) fn is_conclusive(&self) -> bool {
        self.is_conclusive
    }

    /// Whether the caller must read the Lease now. If so, no other read is due until its answer.
    pub(crate) fn start_read_if_due(&mut self, now: Instant) -> bool {
        !self.is_conclusive && self.next_read.take_if(|due| *due <= now).is_some()
    }

    /// Takes in the answer to a read. A command may schedule its reboot unseen, typically for a minute
    /// later. So renewals count only after an extra wait, which is 70 s for a Lease of the default
    /// duration, and never more than `max_extra_wait`.
    pub(crate) fn on_reading(
        &mut self,
        reading: LeaseReading,
        max_extra_wait: Duration,
        now: Instant,
    ) {
        let extra_wait = |lease_duration: Duration| max_extra_wait.min(lease_duration * 7 / 4);
        self.next_read = Some(now + LONGEST_POLL);
        match reading {
            LeaseReading::Absent => self.is_conclusive = true,
            LeaseReading::Forbidden => {
                let latest_reboot = self.expected_reboot + extra_wait(DEFAULT_LEASE_DURATION);
                self.is_conclusive = now >= latest_reboot + TIME_UNTIL_NOT_READY;
            }
            LeaseReading::Failed => {}
            LeaseReading::Held { renewed, duration } => {
                self.next_read = Some(now + LONGEST_POLL.min(duration / 20));
                // A kubelet renews four times in the Lease's duration, and one that is shutting down
                // may renew once more.
                let counts_from = self.expected_reboot + extra_wait(duration) + duration / 4;
                if let Some(previous) = self.last_read.replace(LeaseRead { renewed, time: now })
                    && previous.renewed != renewed
                    && previous.time >= counts_from
                {
                    self.count_renewal(previous.time, now, duration);
                }
            }
        }
    }

    /// One renewal proves nothing, because a kubelet that has just booted may renew before it reports
    /// its new bootID. It takes two renewals with none missed between them, or any three.
    fn count_renewal(&mut self, previous_read: Instant, now: Instant, lease_duration: Duration) {
        let follows_closely =
            self.renewals.last().is_some_and(|last| now - *last <= lease_duration / 2);
        self.renewals.push(previous_read);
        self.is_conclusive = follows_closely || self.renewals.len() >= 3;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second at which the evidence is conclusive, for a kubelet that renews at these seconds.
    fn conclusive_at(renewals: &[i64], delay: u64, max_extra_wait: u64) -> Option<u64> {
        let start = Instant::now();
        let mut evidence = LeaseEvidence::new(start, Duration::from_secs(delay));
        (0..200).find(|second| {
            let last = renewals.iter().rfind(|renewal| **renewal <= *second as i64).unwrap_or(&-9);
            let renewed = Timestamp::from_second(*last).unwrap();
            let reading = LeaseReading::Held { renewed, duration: Duration::from_secs(40) };
            let now = start + Duration::from_secs(*second);
            evidence.on_reading(reading, Duration::from_secs(max_extra_wait), now);
            evidence.is_conclusive()
        })
    }

    #[test]
    fn only_a_kubelet_that_goes_on_renewing_has_outlived_the_command() {
        for (renewals, delay, expected) in [
            (&[1, 11, 21, 31][..], 0, Some(21)),
            (&[9, 19, 29], 0, Some(29)),
            (&[], 0, None),
            (&[5, 15], 0, None),
            (&[5, 15, 70, 80], 0, Some(80)),
            (&[15, 45, 75], 0, Some(75)),
            (&[5, 15, 25, 35, 45, 55, 65], 60, None),
        ] {
            assert_eq!(conclusive_at(renewals, delay, 0), expected, "{renewals:?}");
        }
        let steady: Vec<i64> = (1..200).step_by(10).collect();
        assert_eq!(conclusive_at(&steady, 0, 600), Some(91));
        assert_eq!(conclusive_at(&steady, 0, 20), Some(41));
    }

    #[test]
    fn with_no_lease_to_read_it_waits_only_if_there_may_be_one() {
        for (reading, seconds, is_conclusive) in [
            (LeaseReading::Absent, 0, true),
            (LeaseReading::Forbidden, 60, false),
            (LeaseReading::Forbidden, 80, true),
            (LeaseReading::Failed, 900, false),
        ] {
            let start = Instant::now();
            let mut evidence = LeaseEvidence::new(start, Duration::ZERO);
            evidence.on_reading(reading, Duration::ZERO, start + Duration::from_secs(seconds));
            assert_eq!(evidence.is_conclusive(), is_conclusive, "{reading:?} {seconds}");
        }
    }
}
