//! What the executor asks for, and what it is told. A field `node` holds a node's index in the run.
//!
//! A detached pod has been taken from its ReplicaSet, which then starts another. A withdrawn pod is
//! marked not ready, and then settles: it runs on until the proxies have dropped it. A node's
//! record is the annotation in which a drain notes its cordon and what it awaits.

use jiff::Timestamp;
use tokio::time::Instant;

use super::objects::Object;
use super::watches::Watch;
use crate::cluster::{ApiError, WatchEvent};
use crate::drain::events::Event;
use crate::drain::snapshot::record::{Acknowledged, Detached};
use crate::drain::snapshot::{Pod, Retries, WorkloadRef};
use crate::drain::writes::cordon::{self, Intent, Placed};
use crate::drain::writes::eviction::{EvictionResponse, PodRemoval};
use crate::drain::writes::withdrawal::Withdrawal;
use crate::k8s::Str;

/// One moment, by both clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Time {
    /// For the executor's own timers.
    pub instant: Instant,
    /// For comparisons with the times in objects.
    pub timestamp: Timestamp,
}

/// Something that the executor wants done.
pub(crate) enum Output {
    StartWatch(Watch),
    StopWatch(Watch),
    /// Cordon the node, and write its record.
    Cordon {
        node: usize,
        name: Str,
        intent: Intent,
    },
    /// Add to the node's record which other drains this run has seen.
    Acknowledge {
        node: usize,
        name: Str,
        acknowledged: Acknowledged,
    },
    /// Read whether the node exists, and is cordoned.
    GetNode {
        node: usize,
        name: Str,
    },
    /// Read the node as `GetNode` does, and list its pods.
    Verify {
        node: usize,
        name: Str,
    },
    /// Read the Job of the pod with this UID.
    GetJob {
        uid: Str,
        job: WorkloadRef,
    },
    Write(Box<Pod>, PodWrite),
    /// Show the user an event.
    Tell(Event),
}

/// A change to one pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PodWrite {
    Detach(Detached),
    Withdraw(Withdrawal),
    Evict(PodRemoval),
}

/// A watch event, or the reply to an [`Output`].
pub(crate) enum Input {
    Watched(Watch, WatchEvent<Object>),
    Cordoned {
        node: usize,
        result: Result<Cordoned, cordon::Error>,
    },
    Acknowledged {
        node: usize,
    },
    Node {
        node: usize,
        presence: Result<Presence, ApiError>,
    },
    Pods {
        node: usize,
        pods: Result<Vec<Pod>, ApiError>,
    },
    /// `Ok(None)` means that the Job of the pod with this UID has been deleted.
    Job {
        uid: Str,
        retries: Result<Option<Retries>, ApiError>,
    },
    Written {
        uid: Str,
        response: EvictionResponse,
    },
}

/// The result of a request to cordon a node.
#[derive(Clone, Debug)]
pub(crate) struct Cordoned {
    pub placed: Placed,
    pub was_cordoned: bool,
    /// The run whose record was on the node before.
    pub earlier_run: Option<Str>,
}

/// What a read shows of a node that is being drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    Cordoned,
    Schedulable,
    Deleted,
}
