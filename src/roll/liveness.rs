//! Whether a run of a roll is still alive. No other run, and no undo, touches its nodes until it ends.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::error::Error;
use super::pool;
use super::record::RollRecord;
use super::run_folder::{self, Survivor};
use crate::cluster::Source;
use crate::k8s::Str;

/// How often a run renews the time in one of its records.
pub const RENEWAL: Duration = Duration::from_secs(5);
/// A run on another machine that has renewed nothing for this long has ended.
const SILENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(1);

/// What has become of the last run of a roll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Ended,
    Alive,
    /// The run was killed, and a command that it started goes on.
    CommandAlive,
    /// It is on another machine, and was alive a moment ago, at this time.
    Recent(Timestamp),
    /// It is on another machine, and its last renewal looks old. That machine's clock may be behind.
    Silent(Timestamp),
    /// Its records have version 1, which does not say.
    Unknown,
}

/// The record that was renewed last.
fn newest<'r>(records: impl Iterator<Item = &'r RollRecord>) -> Option<&'r RollRecord> {
    records.max_by_key(|record| record.renewed)
}

impl Liveness {
    /// From the records of one roll.
    pub fn of<'r>(records: impl Iterator<Item = &'r RollRecord>) -> Self {
        let (run, renewed) = match newest(records) {
            Some(RollRecord { run, renewed: Some(renewed), .. }) => (run, renewed),
            Some(RollRecord { wait: None, .. }) => return Self::Unknown,
            _ => return Self::Ended,
        };
        match run_folder::survivor(run) {
            Some(Survivor::Run) => Self::Alive,
            Some(Survivor::Command) => Self::CommandAlive,
            Some(Survivor::Nothing) => Self::Ended,
            None if *renewed > Timestamp::now() - SILENCE => Self::Recent(*renewed),
            None => Self::Silent(*renewed),
        }
    }

    pub fn is_running(self) -> bool {
        matches!(self, Self::Alive | Self::Recent(_))
    }
}

/// The last run of a roll, which has ended.
pub struct EndedRun {
    pub run: Str,
    /// It went silent on another machine, where a command of its may still be running.
    pub is_out_of_sight: bool,
}

/// Returns once the roll's last run has ended. A run that is alive is
/// an error. `tell` learns what is being waited for.
pub async fn await_end(
    source: &Source,
    roll: &Str,
    limit: Duration,
    tell: impl Fn(&str),
) -> Result<Option<EndedRun>, Error> {
    let started = Instant::now();
    let mut first = None;
    loop {
        let nodes = pool::read_nodes(source).await?;
        let nodes = Vec::from_iter(nodes.iter().filter(|node| node.is_in_roll(roll)));
        let records = || nodes.iter().filter_map(|node| node.record());
        let Some(last) = newest(records()) else { return Ok(None) };
        let liveness = Liveness::of(records());
        let node = nodes[0].name.clone();
        let ended = |is_out_of_sight| Some(EndedRun { run: last.run.clone(), is_out_of_sight });
        let alive = || Error::StillRunning { node: node.clone(), user: last.user.clone() };
        match liveness {
            Liveness::Ended | Liveness::Unknown => return Ok(ended(false)),
            Liveness::Alive => return Err(alive()),
            Liveness::CommandAlive if first.is_none() => {
                tell("The last run was killed, and its command is still running. Waiting for it.");
            }
            Liveness::CommandAlive if started.elapsed() < limit => {}
            Liveness::CommandAlive => return Err(Error::CommandStillRuns),
            // The two machines' clocks may differ, so the silence is timed here.
            Liveness::Recent(_) | Liveness::Silent(_) => match first {
                None => tell("The last run, on another machine, may be alive. Waiting to see."),
                Some(renewed) if renewed != last.renewed => return Err(alive()),
                Some(_) if started.elapsed() >= SILENCE => return Ok(ended(true)),
                Some(_) => {}
            },
        }
        first.get_or_insert(last.renewed);
        sleep(POLL).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_elsewhere_is_alive_while_any_of_its_records_is_renewed() {
        let renewed = |seconds: Option<u64>| RollRecord {
            run: "elsewhere".into(),
            renewed: seconds.map(|seconds| Timestamp::now() - Duration::from_secs(seconds)),
            ..RollRecord::default()
        };
        for (ages, is_running) in
            [([Some(900), Some(3)], true), ([Some(900), Some(40)], false), ([None, None], false)]
        {
            assert_eq!(Liveness::of(ages.map(renewed).iter()).is_running(), is_running, "{ages:?}");
        }
    }
}
