//! What the state machine asks for, and what it is told. A `usize` is a node's place in the pool.

use std::time::Duration;

use super::lease::LeaseReading;
use crate::cluster::WatchEvent;
use crate::drain::snapshot::Service;
use crate::k8s::Str;
use crate::report::Finding;
use crate::roll::command::Host;
use crate::roll::events::Event;
use crate::roll::objects::{Node, Pod};
use crate::roll::order::Selection;
use crate::roll::record::RollRecord;
use crate::roll::writes::{self, RecordWrite};

#[derive(Debug)]
pub enum Output {
    Select(Selection),
    /// Run `--check`.
    Check,
    /// These nodes are checked together, and join the executor. Each gets a [`Reply::Drained`].
    Drain(Vec<(usize, Str)>),
    Request(usize, Request),
    /// The node's command has run out of time.
    Terminate(usize),
    Tell(Str, Event),
}

/// Each gets one [`Reply`].
#[derive(Debug)]
pub enum Request {
    Record(Box<RecordWrite>),
    /// Mark these pods, by namespace and name, not ready.
    Withdraw(Vec<(Str, Str)>),
    Run(Host),
    ReadLease(Str),
    Uncordon(Str),
    Cordon(Str),
}

#[expect(clippy::large_enum_variant, reason = "each is taken in at the next step")]
pub enum Input {
    Nodes(WatchEvent<Node>),
    Pods(WatchEvent<Pod>),
    Services(WatchEvent<Service>),
    Selected(Vec<Str>),
    /// An error says how `--check` failed.
    Checked(Result<(), String>),
    Reply(usize, Reply),
    /// What the node's drain is waiting for.
    DrainAwaits(usize, Option<String>),
    /// The time of `--until` has come.
    WindowEnded,
    Interrupted,
}

pub enum Reply {
    Recorded(Result<Option<Box<RollRecord>>, writes::Error>),
    Drained(DrainResult),
    /// An error is a refusal that another try would meet too.
    Withdrawn(Result<(), String>),
    Exited(CommandResult),
    Lease(LeaseReading),
    /// With whether the node is schedulable.
    Uncordoned(Result<bool, writes::Error>),
    Cordoned(Result<(), writes::Error>),
}

pub enum DrainResult {
    Drained {
        moved: usize,
        warnings: Vec<Finding>,
        /// How long this cluster's proxies take to drop an endpoint.
        settle: Duration,
    },
    /// Its check failed, and nothing was written.
    Refused(Vec<Finding>),
    Unfinished {
        moved: usize,
        findings: Vec<Finding>,
    },
}

pub enum CommandResult {
    Status(i32),
    /// It has no exit status. This reads after "The command".
    Ended(String),
}

impl CommandResult {
    /// How it ended, to read after "The command".
    pub fn describe(self) -> String {
        match self {
            Self::Status(status) => format!("exited with status {status}"),
            Self::Ended(how) => how,
        }
    }
}
