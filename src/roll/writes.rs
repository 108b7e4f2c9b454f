//! The requests by which a roll records its progress on a node, takes its cordon off and on, and
//! takes its DaemonSet pods out of their Services.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::marks;
use super::objects::Node;
use super::record::{self, Phase, RollRecord};
use crate::cluster::retry;
use crate::cluster::{ApiError, Client, Request};
use crate::drain::snapshot::Interner;
use crate::drain::writes::{MANAGER, cordon, pod};
use crate::k8s::{Kind, Str, decode};

/// For a write at a time when the API server is not expected to be away.
pub const PATIENCE: Duration = Duration::from_secs(120);
pub const RETRY: Duration = Duration::from_secs(1);
/// How many nodes are written to at a time.
pub const AT_ONCE: usize = 16;
/// A server that has just started may refuse a caller whom it accepts a moment later.
const WARM_UP: Duration = Duration::from_secs(10);
/// A login that has failed is tried again after this long.
const LOGIN_RETRY: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Cordon(#[from] cordon::Error),
    #[error("the node has been deleted")]
    Deleted,
    #[error("another run has taken the node over, or has undone the roll")]
    TakenOver,
    #[error("someone has uncordoned the node, so pods may have come back")]
    Uncordoned,
    #[error("{0} has asked the roll to stop")]
    StopRequested(Str),
}

/// A change of one node's record. It is decided anew on the node as the server has it.
#[derive(Clone, Debug)]
pub struct RecordWrite {
    pub node: Str,
    pub uid: Str,
    /// What the node holds, unless this write has gone through already.
    pub expected: Option<RollRecord>,
    pub record: Option<RollRecord>,
}

impl RecordWrite {
    /// In place of what the node was seen to hold.
    pub fn on(node: &Node, record: Option<RollRecord>) -> Self {
        let expected = node.record().cloned();
        Self { node: node.name.clone(), uid: node.uid.clone(), expected, record }
    }

    /// What is to be stored.
    pub fn decide(&self, node: Option<&Node>) -> Result<Option<RollRecord>, Error> {
        let node = node.filter(|it| it.uid == self.uid).ok_or(Error::Deleted)?;
        let owner = |record: Option<&RollRecord>| record.map(|it| (it.run.clone(), it.phase));
        let known = [self.expected.as_ref(), self.record.as_ref()].map(owner);
        if node.record.is_err() || !known.contains(&owner(node.record())) {
            return Err(Error::TakenOver);
        }
        let Some(mut record) = self.record.clone() else { return Ok(None) };
        let present = node.record().filter(|present| present.run == record.run);
        record.stop = present.and_then(|present| present.stop.clone());
        match (self.expected.as_ref().map(|expected| expected.phase), record.phase) {
            (Some(Phase::Pending), Phase::Draining) => {
                if let Some(user) = record.stop {
                    return Err(Error::StopRequested(user));
                }
            }
            (Some(Phase::Draining), Phase::Running) => {
                if !node.is_cordoned {
                    return Err(Error::Uncordoned);
                }
                record.boot_id = Some(node.boot_id.clone());
                record.drain_run = node.drain_run.clone();
            }
            _ => record.was_cordoned |= node.is_drained_anew(&record),
        }
        Ok(Some(record))
    }

    /// Stores the record and the marks that go with it. Returns what it stored.
    pub async fn send(
        &self,
        client: &Client,
        patience: Duration,
    ) -> Result<Option<RollRecord>, Error> {
        let decide = |node: &Node| {
            let renewed = Some(record::now());
            Ok(self.decide(Some(node))?.map(|record| RollRecord { renewed, ..record }))
        };
        store(client, &self.node, patience, decide).await
    }
}

/// Changes whatever record the node has. Returns it, or `None` if the node has none or is gone.
pub async fn amend(
    client: &Client,
    node: &str,
    patience: Duration,
    change: impl Fn(&mut RollRecord),
) -> Result<Option<RollRecord>, Error> {
    let decide = |node: &Node| {
        let mut record = node.record().cloned().ok_or(Error::TakenOver)?;
        change(&mut record);
        Ok(Some(record))
    };
    match store(client, node, patience, decide).await {
        Err(Error::Deleted | Error::TakenOver) => Ok(None),
        stored => stored,
    }
}

/// Reads the node, decides on its record and writes that, until it holds.
async fn store(
    client: &Client,
    name: &str,
    patience: Duration,
    decide: impl Fn(&Node) -> Result<Option<RollRecord>, Error>,
) -> Result<Option<RollRecord>, Error> {
    let path = Kind::NODE.object_path("", name);
    let read_and_write = async || {
        let json = match client.read(&Request::get(&path)).await {
            Err(error) if error.code() == Some(404) => return Err(Error::Deleted),
            json => json?,
        };
        let malformed = |source| ApiError::Malformed { path: path.clone(), source };
        let node = Node::decode(&json).map_err(malformed)?;
        let whole: Value = decode(&json).map_err(malformed)?;
        let mut record = decide(&node)?;
        if record.is_some() && record.as_ref() == node.record() {
            return Ok(record);
        }
        let added = node.record().map(|present| present.added.clone()).unwrap_or_default();
        let patch = Request::merge_patch(&path, &marks::patch(&whole, added, record.as_mut()));
        client.send(&patch.parameter("fieldManager", MANAGER)).await?;
        Ok(record)
    };
    let attempt = async || match read_and_write().await {
        Err(Error::Api(error)) => Err(error),
        outcome => Ok(outcome),
    };
    through_refusals(patience, async || retry(patience, attempt).await?).await
}

/// Marks the pod not ready, if it is ready.
pub async fn withdraw(client: &Client, namespace: &str, name: &str) -> Result<(), ApiError> {
    let path = Kind::POD.object_path(namespace, name);
    let pod = Interner::default().pod(client.read_as(&Request::get(&path)).await?);
    if pod.is_ready() {
        client.send(&pod::withdraw(&pod)).await?;
    }
    Ok(())
}

/// Lifts the cordon if it is a drain's. Returns whether the node is schedulable.
pub async fn uncordon(client: &Client, node: &str, patience: Duration) -> Result<bool, Error> {
    let lift = async || cordon::lift(client, node, patience).await?.ok_or(Error::Deleted);
    through_refusals(patience, lift).await.map(|before| !before.cordoned || before.is_ours())
}

pub async fn cordon(client: &Client, node: &str, intent: &cordon::Intent) -> Result<(), Error> {
    let place = async || Ok(cordon::place(client, node, intent, PATIENCE, |_| {}).await?);
    through_refusals(PATIENCE, place).await.map(drop)
}

/// Repeats a write that a starting server refuses, or for which the user could not be logged in.
async fn through_refusals<T>(
    patience: Duration,
    write: impl AsyncFn() -> Result<T, Error>,
) -> Result<T, Error> {
    let started = Instant::now();
    let mut first_refusal = None;
    loop {
        match write().await {
            Err(Error::Api(error) | Error::Cordon(cordon::Error::Api(error)))
                if matches!(error.code(), Some(401 | 403))
                    && first_refusal.get_or_insert_with(Instant::now).elapsed()
                        < WARM_UP.min(patience) =>
            {
                sleep(error.backoff(2)).await;
            }
            Err(
                Error::Api(ApiError::Credentials(_))
                | Error::Cordon(cordon::Error::Api(ApiError::Credentials(_))),
            ) if started.elapsed() + LOGIN_RETRY < patience => sleep(LOGIN_RETRY).await,
            outcome => return outcome,
        }
    }
}
