//! What the user asked of a roll.

use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::Duration;

use jiff::{Timestamp, Zoned, civil};
use serde::{Deserialize, Serialize};

use super::command::NodeCommand;
use crate::drain;
use crate::drain::snapshot::gather::Targets;
use crate::k8s::{Str, duration};

#[derive(Clone, Debug)]
pub struct Options {
    /// For each node's drain. Its targets are the pool.
    pub drain: drain::options::Options,
    /// A check or an undo needs none.
    pub command: Option<NodeCommand>,
    pub max_unavailable: MaxUnavailable,
    pub wait: Wait,
    /// For the command and the wait together.
    pub wait_timeout: Duration,
    pub soak: Duration,
    pub by: Option<Str>,
    pub on_blocked: OnBlocked,
    /// It must succeed before each node, and after the last.
    pub check: Option<NodeCommand>,
    /// No node starts after this.
    pub until: Option<Timestamp>,
    /// Go on with the roll that holds the pool, whatever its line was.
    pub resumes_any: bool,
}

/// What ends a node's maintenance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Wait {
    Ready,
    Reboot,
    Replacement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnBlocked {
    Stop,
    Skip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaxUnavailable {
    Nodes(NonZeroUsize),
    Percent(usize),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("write a number of nodes from 1, or a percentage from 1% to 100%")]
pub struct MaxUnavailableError;

impl FromStr for MaxUnavailable {
    type Err = MaxUnavailableError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.strip_suffix('%') {
            Some(share) => {
                share.parse().ok().filter(|it| (1..=100).contains(it)).map(Self::Percent)
            }
            None => text.parse().ok().map(Self::Nodes),
        };
        parsed.ok_or(MaxUnavailableError)
    }
}

impl MaxUnavailable {
    pub fn of(self, pool: usize) -> NonZeroUsize {
        match self {
            Self::Nodes(count) => count,
            Self::Percent(share) => (pool * share / 100).try_into().unwrap_or(NonZeroUsize::MIN),
        }
    }
}

/// Why a text is no value for `--until`.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UntilError {
    #[error("write a duration such as 2h, a local time such as 05:30, or 2030-01-31T05:30:00Z")]
    Malformed,
    #[error("that time has passed, so no node would start")]
    Past,
}

/// A duration from now, the next time that the local clock shows `HH:MM`, or RFC 3339.
pub fn parse_until(text: &str, now: &Zoned) -> Result<Timestamp, UntilError> {
    let time = if let Ok(duration) = duration::parse(text) {
        now.timestamp().checked_add(duration)
    } else if let Ok(time) = civil::Time::strptime("%H:%M", text) {
        let day = if time > now.time() { Ok(now.date()) } else { now.date().tomorrow() };
        let zoned = day.and_then(|day| day.to_datetime(time).to_zoned(now.time_zone().clone()));
        zoned.map(|zoned| zoned.timestamp())
    } else {
        text.parse()
    };
    match time {
        Ok(time) if time > now.timestamp() => Ok(time),
        Ok(_) => Err(UntilError::Past),
        Err(_) => Err(UntilError::Malformed),
    }
}

impl Options {
    /// How long after the command's end the reboot comes that it schedules.
    pub fn scheduled_delay(&self) -> Duration {
        self.command.as_ref().map(NodeCommand::scheduled_delay).unwrap_or_default()
    }

    /// For a drain of these nodes.
    pub fn drain_of(&self, nodes: Vec<Str>) -> drain::options::Options {
        drain::options::Options { targets: Targets::Named(nodes), ..self.drain.clone() }
    }

    /// The arguments that name the pool.
    pub fn pool_words(&self) -> Vec<String> {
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
            assert_eq!(text.parse::<MaxUnavailable>().unwrap().of(pool).get(), nodes, "{text}");
        }
        for text in ["0", "0%", "101%", "-1", "%", "", "1.5", "2 %"] {
            assert_eq!(text.parse::<MaxUnavailable>(), Err(MaxUnavailableError), "{text}");
        }
    }
}
