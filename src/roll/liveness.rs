//! Finds out whether a run of a roll is still alive. No other run, and no undo, touches the roll's
//! nodes until it has ended. A run on this machine is known by its folder. A run on another machine
//! is known only by the time that it keeps renewing in a node's record.
//!
//! A *record* is the annotation in which a roll keeps a node's progress on the Node.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::error::Error;
use super::objects::Node;
use super::pool;
use super::record::{Phase, RollRecord};
use crate::cluster::Source;
use crate::k8s::Str;
use crate::subprocess::run_folder::{self, Survivor};

/// How often a run renews the time in one of its records.
pub(crate) const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
/// A run on another machine that has renewed nothing for this long has ended.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// What has become of the last run of a roll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Liveness {
    Ended,
    /// The run is alive on this machine.
    Alive,
    /// The run was killed on this machine, and a command that it started goes on.
    CommandAlive,
    /// The run is on another machine, and has renewed a record a moment ago.
    RecentlyRenewed,
    /// The run is on another machine, and last renewed a record at this time, which looks long ago.
    /// That machine's clock may be behind, though.
    SilentSince(Timestamp),
    /// The records have version 1, which does not say.
    Unknown,
}

/// The last run of a roll, which has ended.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct EndedRun {
    pub run: Str,
    /// Whether it went silent on another machine, where its commands may still be running.
    pub may_have_left_commands: bool,
}

impl Liveness {
    /// Judges by the records of one roll, and by the run's folder if this machine has it.
    pub(crate) fn from_records<'r>(records: impl Iterator<Item = &'r RollRecord>) -> Self {
        last_renewed(records).map_or(Self::Ended, Self::from_last_record)
    }

    fn from_last_record(record: &RollRecord) -> Self {
        let Some(renewed) = record.renewed else {
            let has_version_1 = record.wait.is_none();
            return if has_version_1 { Self::Unknown } else { Self::Ended };
        };
        match run_folder::survivor(&record.run) {
            Some(Survivor::Run) => Self::Alive,
            Some(Survivor::Command) => Self::CommandAlive,
            Some(Survivor::Nothing) => Self::Ended,
            None if renewed > Timestamp::now() - LONGEST_SILENCE => Self::RecentlyRenewed,
            None => Self::SilentSince(renewed),
        }
    }

    pub(crate) fn is_running(self) -> bool {
        matches!(self, Self::Alive | Self::RecentlyRenewed)
    }
}

impl EndedRun {
    /// Whether this run started the node's command on another machine, and never recorded its end.
    pub(crate) fn may_still_run_command_for(&self, node: &Node) -> bool {
        let is_started =
            |record: &RollRecord| record.run == self.run && record.phase == Phase::Running;
        self.may_have_left_commands && node.record().is_some_and(is_started)
    }
}

fn last_renewed<'r>(records: impl Iterator<Item = &'r RollRecord>) -> Option<&'r RollRecord> {
    records.max_by_key(|record| record.renewed)
}

/// Waits until the roll's last run has ended, and returns that run. `None` means that the roll has
/// had no run. A run that is alive is an error, and so is a command that outlasts the timeout.
/// `show_wait` gets a sentence on what is being waited for.
pub(crate) async fn await_end(
    source: &Source,
    roll: &Str,
    timeout: Duration,
    show_wait: &dyn Fn(&str),
) -> Result<Option<EndedRun>, Error> {
    let read_nodes = async || {
        let mut nodes = pool::read_nodes(source).await?;
        nodes.retain(|node| node.is_in_roll(roll));
        Ok(nodes)
    };
    poll_until_end(read_nodes, timeout, show_wait).await
}

/// [`await_end`], with a function that reads the nodes of the roll.
async fn poll_until_end(
    mut read_nodes: impl AsyncFnMut() -> Result<Vec<Node>, Error>,
    timeout: Duration,
    show_wait: &dyn Fn(&str),
) -> Result<Option<EndedRun>, Error> {
    let started = Instant::now();
    let mut first_seen: Option<RollRecord> = None;
    loop {
        let nodes = read_nodes().await?;
        let Some(last) = last_renewed(nodes.iter().filter_map(Node::record)) else {
            return Ok(None);
        };
        let ended = |may_have_left_commands| {
            Ok(Some(EndedRun { run: last.run.clone(), may_have_left_commands }))
        };
        let still_running =
            || Err(Error::StillRunning { node: nodes[0].name.clone(), user: last.user.clone() });
        match Liveness::from_last_record(last) {
            Liveness::Ended | Liveness::Unknown => return ended(false),
            Liveness::Alive => return still_running(),
            Liveness::CommandAlive if first_seen.is_none() => show_wait(
                "The last run was killed, and its command is still running. Waiting for it.",
            ),
            Liveness::CommandAlive if started.elapsed() < timeout => {}
            Liveness::CommandAlive => return Err(Error::CommandStillRuns),
            // The two machines' clocks may differ. So only a change of the time counts, and the
            // silence is measured on this machine.
            Liveness::RecentlyRenewed | Liveness::SilentSince(_) => match &first_seen {
                None => {
                    show_wait("The last run, on another machine, may be alive. Waiting to see.")
                }
                Some(first) if first.renewed != last.renewed => return still_running(),
                Some(_) if started.elapsed() >= LONGEST_SILENCE => return ended(true),
                Some(_) => {}
            },
        }
        first_seen.get_or_insert_with(|| last.clone());
        sleep(POLL_INTERVAL).await;
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::roll::machine::tests::node;

    fn renewed_at(renewed: Option<Timestamp>) -> RollRecord {
        RollRecord { run: "elsewhere".into(), renewed, ..RollRecord::default() }
    }

    #[test]
    fn a_run_elsewhere_is_alive_while_any_of_its_records_is_renewed() {
        let with_age = |seconds: Option<u64>| {
            renewed_at(seconds.map(|seconds| Timestamp::now() - Duration::from_secs(seconds)))
        };
        for (ages, is_running) in
            [([Some(900), Some(3)], true), ([Some(900), Some(40)], false), ([None, None], false)]
        {
            let liveness = Liveness::from_records(ages.map(with_age).iter());
            assert_eq!(liveness.is_running(), is_running, "{ages:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_run_elsewhere_is_judged_by_its_renewals_whatever_its_clock_shows() {
        for (hours_ahead, is_alive) in [(-2, true), (2, true), (-2, false), (2, false)] {
            let its_clock = Timestamp::now() + SignedDuration::from_hours(hours_ahead);
            let started = Instant::now();
            let read_nodes = async || {
                let has_renewed = is_alive && started.elapsed() >= RENEWAL_INTERVAL;
                let renewed = if has_renewed { its_clock + RENEWAL_INTERVAL } else { its_clock };
                Ok(vec![Node { record: Ok(Some(renewed_at(Some(renewed)))), ..node("a") }])
            };
            let ending = poll_until_end(read_nodes, Duration::MAX, &|_| {}).await;
            if is_alive {
                assert!(matches!(ending, Err(Error::StillRunning { .. })), "{hours_ahead}");
            } else {
                assert!(ending.unwrap().unwrap().may_have_left_commands, "{hours_ahead}");
                assert!(started.elapsed() >= LONGEST_SILENCE, "{hours_ahead}");
            }
        }
    }
}
