//! What the user asked of a roll.

use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::Duration;

use jiff::{Timestamp, Zoned, civil};
use serde::{Deserialize, Serialize};

use super::command::NodeCommand;
use crate::drain::{self, Targets};
use crate::k8s::{Str, duration};

/// The settings of one run, as the command line gives them.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// The settings for each node's drain. Their targets are the pool.
    pub drain: drain::Options,
    /// The command for each node. A dry run or an undo needs none.
    pub command: Option<NodeCommand>,
    /// How long after the command's end a reboot may come that the command is seen to schedule.
    pub reboot_delay: Duration,
    pub max_unavailable: MaxUnavailable,
    pub wait: Wait,
    /// The limit on a node's command and the wait for the node together.
    pub wait_timeout: Duration,
    pub soak: Duration,
    /// The node label of `--by`. One of its values is finished before the next begins.
    pub group_label: Option<Str>,
    pub on_blocked: OnBlocked,
    /// The command of `--check`, which must succeed before each node and after the last.
    pub check: Option<NodeCommand>,
    /// No node starts after this time.
    pub until: Option<Timestamp>,
    /// `--resume`: go on with the roll that holds the pool, whatever its command line was.
    pub resumes_any: bool,
}

/// What ends a node's maintenance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Wait {
    Ready,
    Reboot,
    Replacement,
}

/// What a roll does about a node that cannot be drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnBlocked {
    Stop,
    Skip,
}

/// The most nodes of the pool that may be out of service at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MaxUnavailable {
    Nodes(NonZeroUsize),
    Percent(usize),
}

/// A text that is no value for `--max-unavailable`.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("write a number of nodes from 1, or a percentage from 1% to 100%")]
pub(crate) struct MaxUnavailableError;

impl FromStr for MaxUnavailable {
    type Err = MaxUnavailableError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some(percent) = text.strip_suffix('%') else {
            return text.parse().map(Self::Nodes).or(Err(MaxUnavailableError));
        };
        match percent.parse() {
            Ok(percent @ 1..=100) => Ok(Self::Percent(percent)),
            _ => Err(MaxUnavailableError),
        }
    }
}

impl MaxUnavailable {
    /// The number of nodes, for a pool of this size. A percentage rounds down, to at least 1.
    pub(crate) fn resolve(self, pool_size: usize) -> NonZeroUsize {
        match self {
            Self::Nodes(count) => count,
            Self::Percent(percent) => {
                NonZeroUsize::new(pool_size * percent / 100).unwrap_or(NonZeroUsize::MIN)
            }
        }
    }
}

/// Why a text is no value for `--until`.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum UntilError {
    #[error("write a duration such as 2h, a local time such as 05:30, or 2030-01-31T05:30:00Z")]
    Malformed,
    #[error("that time has passed, so no node would start")]
    Past,
}

/// Reads the value of `--until`: a duration from now, the next time that the local clock shows `HH:MM`, or RFC 3339.
pub(crate) fn parse_until(text: &str, now: &Zoned) -> Result<Timestamp, UntilError> {
    let time = if let Ok(duration) = duration::parse(text) {
        now.timestamp().checked_add(duration)
    } else if let Ok(time) = civil::Time::strptime("%H:%M", text) {
        next_time_of_day(time, now)
    } else {
        text.parse()
    };
    match time {
        Ok(time) if time > now.timestamp() => Ok(time),
        Ok(_) => Err(UntilError::Past),
        Err(_) => Err(UntilError::Malformed),
    }
}

fn next_time_of_day(time: civil::Time, now: &Zoned) -> Result<Timestamp, jiff::Error> {
    let day = if time > now.time() { now.date() } else { now.date().tomorrow()? };
    Ok(day.to_datetime(time).to_zoned(now.time_zone().clone())?.timestamp())
}

impl Options {
    /// The settings for a drain of these nodes.
    pub(crate) fn for_drain_of(&self, nodes: Vec<Str>) -> drain::Options {
        drain::Options { targets: Targets::Named(nodes), ..self.drain.clone() }
    }

    /// The arguments that name the pool.
    pub(crate) fn pool_words(&self) -> Vec<String> {
        self.drain.targets.words()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_ends_at_the_next_such_time() {
        let now: Zoned = "2030-01-31T22:00:00+01:00[+01:00]".parse().unwrap();
        for (text, expected) in [
            ("90m", Ok("2030-01-31T22:30:00Z")),
            ("23:15", Ok("2030-01-31T22:15:00Z")),
            ("05:30", Ok("2030-02-01T04:30:00Z")),
            ("2030-02-01T06:00:00+02:00", Ok("2030-02-01T04:00:00Z")),
            ("2030-01-31T20:00:00Z", Err(UntilError::Past)),
            ("0", Err(UntilError::Past)),
            ("25:00", Err(UntilError::Malformed)),
            ("2030-02-01T06:00:00", Err(UntilError::Malformed)),
            ("5", Err(UntilError::Malformed)),
            ("", Err(UntilError::Malformed)),
        ] {
            let expected = expected.map(|time| time.parse().unwrap());
            assert_eq!(parse_until(text, &now), expected, "{text}");
        }
    }

    #[test]
    fn a_percentage_rounds_down_to_at_least_one() {
        for (text, pool, nodes) in [("25%", 12, 3), ("25%", 11, 2), ("1%", 3, 1), ("7", 3, 7)] {
            assert_eq!(
                text.parse::<MaxUnavailable>().unwrap().resolve(pool).get(),
                nodes,
                "{text}"
            );
        }
        for text in ["0", "0%", "101%", "-1", "%", "", "1.5", "2 %"] {
            assert_eq!(text.parse::<MaxUnavailable>(), Err(MaxUnavailableError), "{text}");
        }
    }
}
