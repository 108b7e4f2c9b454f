//! What a drain tells whoever is watching it.

use crate::k8s::Str;

/// Each holds a node's name, a pod's name, or where kubectl prints that, a pod's `NS/NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Cordoned(Str),
    AlreadyCordoned(Str),
    /// The node has got the out-of-service taint, or has lost it.
    Tainted(Str),
    Untainted(Str),
    Surging(String),
    /// The pod is being taken out of its Services.
    Withdrawing(String),
    Evicting(String),
    Removed(Str),
    Drained(Str),
    Restored(Str),
    Uncordoned(Str),
    /// `--undo` found a cordon that is not ours.
    StaysCordoned(Str),
    /// `--undo` found no cordon.
    NotCordoned(Str),
}

/// One line of progress, for a node or a workload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProgressLine {
    pub label: String,
    pub done: usize,
    pub total: usize,
    pub activity: Activity,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Going as expected.
    Moving(String),
    /// Held up by something that the user may need to look at.
    Waiting(String),
    Done,
    Failed,
}

pub trait Observer {
    fn event(&mut self, event: &Event);
    /// Replaces what was told before. No lines means that the drain is over.
    fn progress(&mut self, lines: &[ProgressLine]);
}

/// For work whose steps nobody is shown.
pub struct Silent;

impl Observer for Silent {
    fn event(&mut self, _: &Event) {}
    fn progress(&mut self, _: &[ProgressLine]) {}
}
