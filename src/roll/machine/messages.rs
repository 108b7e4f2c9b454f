//! What the state machine asks of the driver, and what the driver tells it. Each `usize` is the
//! index of a node in the pool.
//!
//! The *driver* does all I/O for the roll's state machine. The *check* before a drain simulates
//! that drain. The *settle time* is how long proxies take to drop an endpoint. To *withdraw* a pod
//! is to mark it not ready, so that it leaves its Services.

use std::time::Duration;

use super::lease::LeaseReading;
use crate::cluster::WatchEvent;
use crate::drain::Service;
use crate::k8s::Str;
use crate::report::Finding;
use crate::roll::command::Host;
use crate::roll::events::Event;
use crate::roll::objects::{Node, Pod};
use crate::roll::order::Selection;
use crate::roll::record::RollRecord;
use crate::roll::writes::{self, RecordWrite};

/// Something that the driver must do.
#[derive(Debug)]
pub(crate) enum Output {
    /// Select the candidates that can start, and answer with [`Input::Selected`].
    Select(Selection),
    /// Run `--check`, and answer with [`Input::Checked`].
    Check,
    /// Check these nodes together and drain them. Each gets a [`Reply::Drained`].
    Drain(Vec<DrainRequest>),
    Request(usize, Request),
    /// Terminate the node's command, which has run out of time.
    Terminate(usize),
    /// Show the user what has happened to the node of this name.
    Event(Str, Event),
}

/// A node that is to be drained.
#[derive(Debug)]
pub(crate) struct DrainRequest {
    pub index: usize,
    pub name: Str,
}

/// A request for one node. The driver answers each with one [`Reply`].
#[derive(Debug)]
pub(crate) enum Request {
    Record(Box<RecordWrite>),
    /// Mark these pods not ready, so that they leave their Services.
    Withdraw(Vec<PodName>),
    /// Run the user's command.
    Run(Host),
    ReadLease(Str),
    Uncordon(Str),
    Cordon(Str),
}

/// The namespace and name of a pod.
#[derive(Debug)]
pub(crate) struct PodName {
    pub namespace: Str,
    pub name: Str,
}

/// Something that has happened since the last step.
#[expect(clippy::large_enum_variant, reason = "an input lives only until the next step")]
pub(crate) enum Input {
    Nodes(WatchEvent<Node>),
    Pods(WatchEvent<Pod>),
    Services(WatchEvent<Service>),
    /// The names of the candidates that can start.
    Selected(Vec<Str>),
    /// `--check` has ended. The error says how it failed, to read after "it".
    Checked(Result<(), String>),
    Reply(usize, Reply),
    /// What the node's drain is waiting for now, if anything.
    DrainAwaits(usize, Option<String>),
    /// The check before the drain of the nodes with these indexes has passed, with these warnings.
    DrainCheckWarned(Vec<usize>, Vec<Finding>),
    /// Drains that have ended have these findings, besides the errors of a [`DrainResult`].
    DrainsReported(Vec<Finding>),
    /// The time of `--until` has come.
    WindowEnded,
    /// The user has pressed Ctrl-C.
    Interrupted,
}

/// The answer to a [`Request`], or the end of a node's drain.
pub(crate) enum Reply {
    /// The record as the Node holds it now.
    Recorded(Result<Option<Box<RollRecord>>, writes::Error>),
    Drained(DrainResult),
    /// The error is a refusal by the server, which another try would meet too.
    Withdrawn(Result<(), String>),
    Exited(CommandEnd),
    Lease(LeaseReading),
    /// Whether the node is schedulable now. It is not if the cordon was someone else's.
    Uncordoned(Result<bool, writes::Error>),
    Cordoned(Result<(), writes::Error>),
}

/// How a node's drain has ended.
pub(crate) enum DrainResult {
    Drained {
        moved_pods: usize,
        /// How long this cluster's proxies take to drop an endpoint.
        settle_time: Duration,
    },
    /// The check before the drain failed, and nothing was written.
    Refused(Vec<Finding>),
    /// The drain failed or was interrupted.
    Unfinished { moved_pods: usize, findings: Vec<Finding> },
}

/// What is known of a node's command once it has ended.
pub(crate) struct CommandEnd {
    pub result: CommandResult,
    /// Whether its output said that the node is going to reboot.
    pub has_announced_reboot: bool,
}

/// How a command has ended.
pub(crate) enum CommandResult {
    Status(i32),
    /// The command got a signal, or could not start. The text reads after "The command".
    NoStatus(String),
}

impl CommandResult {
    /// How the command ended, to read after "The command".
    pub(crate) fn describe(self) -> String {
        match self {
            Self::Status(status) => format!("exited with status {status}"),
            Self::NoStatus(description) => description,
        }
    }
}
