//! What a drain tells whoever is watching it.

use crate::k8s::Str;

/// One step of a drain, or of its undoing. A `Str` is the name of a node or a pod. A `String` is a
/// pod's `NS/NAME`, which is used wherever kubectl prints that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Cordoned(Str),
    AlreadyCordoned(Str),
    /// The node has got the out-of-service taint.
    Tainted(Str),
    /// The node has lost the out-of-service taint.
    Untainted(Str),
    /// The pod is being taken from its ReplicaSet, so that its replacement starts first.
    Surging(String),
    /// The pod is being taken out of its Services.
    Withdrawing(String),
    Evicting(String),
    /// The evicted pod has gone.
    Removed(Str),
    Drained(Str),
    /// The detached pod has been given back to its ReplicaSet.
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
    /// `node/NAME`, or a workload's `NS/NAME` with an indent.
    pub label: String,
    /// How many of the `total` pods have left.
    pub done: usize,
    pub total: usize,
    pub activity: Activity,
}

/// What a node or a workload is doing now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Going as expected.
    Moving(String),
    /// Held up by something that the user may need to look at.
    Waiting(String),
    Done,
    Failed,
}

/// Whoever shows a drain to the user as it goes.
pub trait Observer {
    fn event(&mut self, event: &Event);
    /// Replaces the lines of the last call. An empty list means that the drain is over.
    fn progress(&mut self, lines: &[ProgressLine]);
}

/// The observer for work whose steps nobody is shown.
pub struct Silent;

impl Observer for Silent {
    fn event(&mut self, _: &Event) {}
    fn progress(&mut self, _: &[ProgressLine]) {}
}
