//! What the executor asks for, and what it is told. `node` is a node's place in the run.

use super::objects::Object;
use super::watches::Watch;
use crate::cluster::{ApiError, WatchEvent};
use crate::drain::events::Event;
use crate::drain::snapshot::Pod;
use crate::drain::snapshot::record::{Acknowledged, Detached};
use crate::drain::writes::cordon::{self, Intent, Placed};
use crate::drain::writes::eviction::{EvictionResponse, PodRemoval};
use crate::drain::writes::withdrawal::Withdrawal;
use crate::k8s::Str;

pub enum Output {
    StartWatch(Watch),
    StopWatch(Watch),
    Cordon {
        node: usize,
        name: Str,
        intent: Intent,
    },
    Acknowledge {
        node: usize,
        name: Str,
        acknowledged: Acknowledged,
    },
    /// Whether it exists, and is cordoned.
    GetNode {
        node: usize,
        name: Str,
    },
    /// The same, and the pods that it holds.
    Verify {
        node: usize,
        name: Str,
    },
    Write(Box<Pod>, PodWrite),
    Tell(Event),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodWrite {
    Detach(Detached),
    Withdraw(Withdrawal),
    Evict(PodRemoval),
}

pub enum Input {
    Cache(Watch, WatchEvent<Object>),
    Cordoned { node: usize, result: Result<Cordoned, cordon::Error> },
    Acknowledged { node: usize },
    Node { node: usize, presence: Result<Presence, ApiError> },
    Pods { node: usize, pods: Result<Vec<Pod>, ApiError> },
    Written { uid: Str, response: EvictionResponse },
}

#[derive(Clone, Debug)]
pub struct Cordoned {
    pub placed: Placed,
    pub was_cordoned: bool,
    /// The run whose record was on the node before.
    pub earlier_run: Option<Str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Cordoned,
    Schedulable,
    Deleted,
}
