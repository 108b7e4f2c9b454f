//! What a roll tells whoever is watching it.

use std::time::Duration;

use crate::k8s::Str;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Draining,
    /// With the number of pods that it lost.
    Drained(usize),
    /// Its check failed, and is repeated once no other node is out of service.
    Deferred,
    Running,
    /// A line that the command printed.
    Output(String),
    /// This node has taken its place.
    Replaced(Str),
    Uncordoned,
    /// Its cordon is not the roll's.
    StaysCordoned,
    Soaking(Duration),
    Done {
        done: usize,
        total: usize,
    },
    Skipped,
    Failed,
    /// Ctrl-C came while its command was running.
    Finishing,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub done: usize,
    pub total: usize,
    pub time_left: Option<Duration>,
    /// What keeps the next node from starting, where no node is in flight.
    pub awaits: Option<String>,
    pub nodes: Vec<NodeProgress>,
}

/// A node in flight.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeProgress {
    pub name: Str,
    pub phase: &'static str,
    /// For how long it has been in that phase.
    pub elapsed: Duration,
    pub awaits: Option<String>,
}

pub trait Observer {
    fn event(&self, node: &str, event: &Event);
    /// Replaces what was told before. `None` means that the roll is over.
    fn progress(&self, progress: Option<&Progress>);
}
