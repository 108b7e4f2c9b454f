//! What a roll tells whoever is watching it.
//!
//! The *check* before a drain simulates that drain.

use std::time::Duration;

use crate::k8s::Str;

/// Something that has happened to one node of the pool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Draining,
    /// The drain has ended, and has moved this many pods.
    Drained(usize),
    /// The check before the drain failed. It is repeated once no other node is out of service.
    Deferred,
    /// The command has started.
    Running,
    /// The command has printed this line.
    Output(String),
    /// The node of this name has taken the node's place.
    Replaced(Str),
    Uncordoned,
    /// The node is back, and keeps a cordon that is not the roll's.
    StaysCordoned,
    Soaking(Duration),
    /// The node is done. The counts are those of the pool.
    Done {
        done: usize,
        total: usize,
    },
    Skipped,
    Failed,
    /// Ctrl-C came while the command was running, and the command is left to end.
    Finishing,
}

/// How far a roll has come.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct RollProgress {
    pub done: usize,
    pub total: usize,
    pub time_left: Option<Duration>,
    /// What keeps the next node from starting, while no node is in flight.
    pub awaits: Option<String>,
    pub nodes: Vec<NodeProgress>,
}

/// How far a node in flight has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NodeProgress {
    pub name: Str,
    /// One word for the node's stage, such as "draining".
    pub activity: &'static str,
    /// For how long the node has been in that stage.
    pub elapsed: Duration,
    /// What the node is waiting for, to read after "for".
    pub awaits: Option<String>,
}

/// Whoever shows a roll to the user as it goes.
pub(crate) trait Observer {
    fn event(&self, node: &str, event: &Event);
    /// Replaces the progress that was shown before. `None` means that the run is over.
    fn progress(&self, progress: Option<&RollProgress>);
}
