//! Whether a kubelet has outlived the command, by its Lease. A Node stays Ready for 40 s or more after
//! its machine goes down, and a command that reboots it returns before it does.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

/// Where the Lease may not be read, the node lifecycle controller must have had time to notice: a
/// shutdown's 20 s, that controller's grace period of up to 50 s, and its period of 5 s.
const WITHOUT_LEASE: Duration = Duration::from_secs(80);
/// A kubelet's default.
pub const USUAL_DURATION: Duration = Duration::from_secs(40);
const SLOWEST_POLL: Duration = Duration::from_secs(1);

/// The answer to one read of a node's Lease.
#[derive(Clone, Copy, Debug)]
pub enum LeaseReading {
    Held { renewed: Timestamp, duration: Duration },
    Absent,
    Forbidden,
    Failed,
}

/// Follows one node's Lease from the end of its command.
pub struct LeaseEvidence {
    /// A reboot that the command caused begins at about this time.
    since: Instant,
    /// `None` while a read is under way.
    next_read: Option<Instant>,
    /// The Lease's `renewTime`, and when it was last read.
    last: Option<(Timestamp, Instant)>,
    /// For each renewal that counts, a time before it. They are by our clock, as the node's may differ.
    renewals: Vec<Instant>,
    is_conclusive: bool,
}

impl LeaseEvidence {
    /// `delay` is how long from now a reboot is scheduled.
    pub fn new(now: Instant, delay: Duration) -> Self {
        Self {
            since: now + delay,
            next_read: Some(now),
            last: None,
            renewals: Vec::new(),
            is_conclusive: false,
        }
    }

    /// Whether a reboot would have shown by now.
    pub fn is_conclusive(&self) -> bool {
        self.is_conclusive
    }

    /// Whether to send a read now.
    pub fn start_read(&mut self, now: Instant) -> bool {
        !self.is_conclusive && self.next_read.take_if(|due| *due <= now).is_some()
    }

    /// A command may schedule its reboot, typically for a minute later. While that is not ruled out,
    /// the Lease is watched for 70 s more, or for `most_extra` if that is less.
    pub fn on_reading(&mut self, reading: LeaseReading, most_extra: Duration, now: Instant) {
        let extra = |duration: Duration| most_extra.min(duration * 7 / 4);
        self.next_read = Some(now + SLOWEST_POLL);
        match reading {
            LeaseReading::Absent => self.is_conclusive = true,
            LeaseReading::Forbidden => {
                self.is_conclusive = now >= self.since + extra(USUAL_DURATION) + WITHOUT_LEASE;
            }
            LeaseReading::Failed => {}
            LeaseReading::Held { renewed, duration } => {
                self.next_read = Some(now + SLOWEST_POLL.min(duration / 20));
                if let Some((earlier, read)) = self.last.replace((renewed, now))
                    && earlier != renewed
                    && read >= self.since + extra(duration) + duration / 4
                {
                    self.on_renewal(read, now, duration);
                }
            }
        }
    }

    /// A kubelet renews four times in the Lease's duration, and one that is shutting down may renew
    /// once more. The first renewal after a boot may come before the new bootID, so it takes two with
    /// none missed between them, or three.
    fn on_renewal(&mut self, after: Instant, now: Instant, duration: Duration) {
        let follows_closely = self.renewals.last().is_some_and(|last| now - *last <= duration / 2);
        self.renewals.push(after);
        self.is_conclusive = follows_closely || self.renewals.len() >= 3;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second at which the evidence is conclusive, for a kubelet that renews at these seconds.
    fn conclusive_at(renewals: &[i64], delay: u64, most_extra: u64) -> Option<u64> {
        let start = Instant::now();
        let mut evidence = LeaseEvidence::new(start, Duration::from_secs(delay));
        (0..200).find(|second| {
            let last = renewals.iter().rfind(|renewal| **renewal <= *second as i64).unwrap_or(&-9);
            let renewed = Timestamp::from_second(*last).unwrap();
            let reading = LeaseReading::Held { renewed, duration: Duration::from_secs(40) };
            let now = start + Duration::from_secs(*second);
            evidence.on_reading(reading, Duration::from_secs(most_extra), now);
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
        let steady = Vec::from_iter((1..200).step_by(10));
        assert_eq!([600, 20].map(|most| conclusive_at(&steady, 0, most)), [Some(91), Some(41)]);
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
