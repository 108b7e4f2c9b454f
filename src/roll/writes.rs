//! The requests by which a roll stores a node's record, and takes its cordon off and on. Each is
//! repeated while the API server is unreachable or is starting, or while the user's login fails.
//!
//! A node's *turn* lasts from its drain until it is back in service. A *record* is the annotation
//! in which a roll keeps a node's progress on the Node.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::marks;
use super::objects::Node;
use super::record::{self, Phase, RollRecord};
use crate::cluster::{ApiError, Client, Request, retry, retry_with};
use crate::drain::{self, CordonError};
use crate::k8s::{Kind, Str, decode};

/// The limit on a request at a time when the API server is expected to be reachable.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(120);
/// A series of requests that has met an outage starts again after this long.
pub(crate) const RETRY_DELAY: Duration = Duration::from_secs(1);
/// How many nodes are written to at a time.
pub(crate) const CONCURRENCY: usize = 16;
/// For this long, a server that has just started may refuse a caller whom it then accepts.
const WARM_UP: Duration = Duration::from_secs(10);
/// A login that has failed is tried again after this long.
const LOGIN_RETRY_DELAY: Duration = Duration::from_secs(3);

/// Why a write to a node was not made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Cordon(#[from] CordonError),
    #[error("the node has been deleted")]
    Deleted,
    #[error("another run has taken the node over, or has undone the roll")]
    TakenOver,
    #[error("someone has uncordoned the node, so pods may have come back")]
    Uncordoned,
    #[error("{0} has asked the roll to stop")]
    StopRequested(Str),
}

/// A change of one node's record, which is made only if the node is still this run's.
#[derive(Clone, Debug)]
pub(crate) struct RecordWrite {
    pub node: Str,
    pub uid: Str,
    /// The record that the node should hold before the write.
    pub expected: Option<RollRecord>,
    /// The record to store. `None` removes the record.
    pub record: Option<RollRecord>,
}

impl RecordWrite {
    /// A write that expects the record which the node was seen to hold.
    pub(crate) fn replacing_record_of(node: &Node, record: Option<RollRecord>) -> Self {
        let expected = node.record().cloned();
        Self { node: node.name.clone(), uid: node.uid.clone(), expected, record }
    }

    /// The record to store on the node as the server has it now, or the reason not to write.
    pub(crate) fn decide(&self, node: &Node) -> Result<Option<RollRecord>, Error> {
        if node.uid != self.uid {
            return Err(Error::Deleted);
        }
        // The node has the new record already if an earlier attempt went through and its reply was lost.
        let is_still_ours = has_same_run_and_phase(node.record(), self.expected.as_ref())
            || has_same_run_and_phase(node.record(), self.record.as_ref());
        if node.record.is_err() || !is_still_ours {
            return Err(Error::TakenOver);
        }
        let Some(mut record) = self.record.clone() else { return Ok(None) };
        record.stop = match node.record() {
            Some(present) if present.run == record.run => present.stop.clone(),
            _ => None,
        };
        let old_phase = self.expected.as_ref().map(|expected| expected.phase);
        match (old_phase, record.phase) {
            // The node's turn begins.
            (Some(Phase::Pending), Phase::Draining) => {
                if let Some(user) = record.stop {
                    return Err(Error::StopRequested(user));
                }
            }
            // The command is about to start.
            (Some(Phase::Draining), Phase::Running) => {
                if !node.is_cordoned {
                    return Err(Error::Uncordoned);
                }
                record.boot_id = Some(node.boot_id.clone());
                record.drain_run = node.drain_run.clone();
            }
            _ => record.was_cordoned |= node.is_drained_by_colleague(&record),
        }
        Ok(Some(record))
    }

    /// Stores the record with the present time, and the marks that go with it. Returns what it stored.
    pub(crate) async fn send(
        &self,
        client: &Client,
        timeout: Duration,
    ) -> Result<Option<RollRecord>, Error> {
        let decide = |node: &Node| {
            let renewed = Some(record::now());
            Ok(self.decide(node)?.map(|record| RollRecord { renewed, ..record }))
        };
        store_record(client, &self.node, timeout, &decide).await
    }
}

fn has_same_run_and_phase(left: Option<&RollRecord>, right: Option<&RollRecord>) -> bool {
    match (left, right) {
        (Some(left), Some(right)) => left.run == right.run && left.phase == right.phase,
        (None, None) => true,
        _ => false,
    }
}

/// Changes whatever record the node has. Returns the result, or `None` if the node has no record or
/// is gone.
pub(crate) async fn amend_record(
    client: &Client,
    node: &str,
    timeout: Duration,
    change: impl Fn(&mut RollRecord),
) -> Result<Option<RollRecord>, Error> {
    let decide = |node: &Node| {
        let mut record = node.record().cloned().ok_or(Error::TakenOver)?;
        change(&mut record);
        Ok(Some(record))
    };
    match store_record(client, node, timeout, &decide).await {
        Err(Error::Deleted | Error::TakenOver) => Ok(None),
        stored => stored,
    }
}

/// Gives the record to store on a node as the server has it, or the reason not to write.
type DecideRecord<'d> = &'d dyn Fn(&Node) -> Result<Option<RollRecord>, Error>;

/// Repeats [`read_and_write_record`] until the server takes the write, or `decide` refuses it.
async fn store_record(
    client: &Client,
    name: &str,
    timeout: Duration,
    decide: DecideRecord<'_>,
) -> Result<Option<RollRecord>, Error> {
    let path = Kind::NODE.object_path("", name);
    // Only the server's errors are for `retry` to judge. Any other outcome is final.
    let attempt = async || match read_and_write_record(client, &path, decide).await {
        Err(Error::Api(error)) => Err(error),
        outcome => Ok(outcome),
    };
    retry_refusals(timeout, async || retry(timeout, attempt).await?).await
}

/// Reads the Node at the path, and patches it on the condition that it has not changed since.
async fn read_and_write_record(
    client: &Client,
    path: &str,
    decide: DecideRecord<'_>,
) -> Result<Option<RollRecord>, Error> {
    let json = match client.read(&Request::get(path)).await {
        Err(error) if error.code() == Some(404) => return Err(Error::Deleted),
        json => json?,
    };
    let malformed = |source| ApiError::Malformed { path: path.into(), source };
    let node = Node::decode(&json).map_err(malformed)?;
    let mut record = decide(&node)?;
    if record.is_some() && record.as_ref() == node.record() {
        return Ok(record);
    }
    let whole_node: Value = decode(&json).map_err(malformed)?;
    let added = node.record().map(|present| present.added.clone()).unwrap_or_default();
    let patch = Request::merge_patch(path, &marks::patch(&whole_node, added, record.as_mut()));
    client.send(&patch.parameter("fieldManager", drain::FIELD_MANAGER)).await?;
    Ok(record)
}

/// Lifts the node's cordon if a drain has placed it. Returns whether the node is schedulable then.
pub(crate) async fn uncordon(
    client: &Client,
    node: &str,
    timeout: Duration,
) -> Result<bool, Error> {
    let attempt = async || drain::uncordon_node(client, node, timeout).await?.ok_or(Error::Deleted);
    retry_refusals(timeout, attempt).await
}

/// Cordons the node in the name of the roll.
pub(crate) async fn cordon(
    client: &Client,
    node: &str,
    roll: &Str,
    reason: &Str,
) -> Result<(), Error> {
    let attempt = async || Ok(drain::cordon_node(client, node, roll, reason, TIMEOUT).await?);
    retry_refusals(TIMEOUT, attempt).await
}

/// Repeats a write that a starting server refuses, or for which the user could not be logged in.
async fn retry_refusals<T>(
    timeout: Duration,
    write: impl AsyncFnMut() -> Result<T, Error>,
) -> Result<T, Error> {
    let mut first_refusal = None;
    let delay_after = |error: &Error| {
        let (Error::Api(error) | Error::Cordon(CordonError::Api(error))) = error else {
            return None;
        };
        if matches!(error, ApiError::Credentials(_)) {
            return Some(LOGIN_RETRY_DELAY);
        }
        let may_be_warming_up = matches!(error.code(), Some(401 | 403))
            && first_refusal.get_or_insert_with(Instant::now).elapsed() < WARM_UP;
        may_be_warming_up.then(|| error.backoff(2))
    };
    retry_with(timeout, write, delay_after).await
}
