//! The writes to a node. Each changes the cordon and its record together, guarded by the version
//! of the node that it was decided on.

use std::time::Duration;

use serde_json::{Value, json};

use super::MANAGER;
use crate::cluster::retry;
use crate::cluster::{ApiError, Client, Request};
use crate::drain::snapshot::record::{self, Acknowledged, Awaited, Cordon, NodeRecord, Unreadable};
use crate::drain::snapshot::{Node, Taint};
use crate::k8s::{Kind, Str, decode};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Record(#[from] Unreadable),
    #[error("its kubelet reports again, so its machine is running")]
    Running,
}

/// A node's cordon, and what is recorded about it.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub cordoned: bool,
    /// A record counts only while the node is cordoned.
    pub record: Option<NodeRecord>,
    pub is_ready: bool,
    is_unreachable: bool,
    /// It has an out-of-service taint that a drain put there, whatever has become of the cordon.
    pub has_our_taint: bool,
    pub is_in_roll: bool,
    taints: Vec<Value>,
    annotation: Option<Str>,
    version: Str,
}

/// What a write leaves on the node.
struct Wanted {
    cordoned: bool,
    has_our_taint: bool,
    annotation: Option<Str>,
}

impl Wanted {
    fn recorded(record: &NodeRecord) -> Self {
        Self {
            cordoned: true,
            has_our_taint: record.out_of_service,
            annotation: Some(record::write(record).into()),
        }
    }
}

impl State {
    fn parse(json: &[u8], path: &str) -> Result<Self, Error> {
        let malformed = |source| ApiError::Malformed { path: path.into(), source };
        let (node, mut whole): (Node, Value) =
            (decode(json).map_err(malformed)?, decode(json).map_err(malformed)?);
        let (cordoned, record) = (node.spec.unschedulable, NodeRecord::on(&node.metadata)?);
        let taints: Vec<Value> =
            serde_json::from_value(whole["spec"]["taints"].take()).unwrap_or_default();
        let has_our_taint = taints.iter().any(is_out_of_service)
            && record.as_ref().is_some_and(|it| it.out_of_service);
        let mut record = record.filter(|_| cordoned);
        // After an uncordon and a new cordon by someone else, the field has another manager.
        let taken_over =
            whole["metadata"]["managedFields"].as_array().into_iter().flatten().any(|entry| {
                entry["manager"] != MANAGER
                    && entry["fieldsV1"]["f:spec"]["f:unschedulable"].is_object()
            });
        if let Some(record) = record.as_mut().filter(|_| taken_over) {
            record.cordon = Cordon::Found;
        }
        Ok(Self {
            cordoned,
            record,
            is_ready: node.is_ready(),
            is_unreachable: node.is_unreachable(),
            has_our_taint,
            is_in_roll: node.metadata.annotations.contains(record::OF_ROLL),
            taints,
            annotation: node.metadata.annotations.get(record::ON_NODE).map(Str::from),
            version: node.metadata.resource_version,
        })
    }

    /// The whole list, as a merge patch needs it.
    fn taints_with(&self, has_our_taint: bool) -> Vec<Value> {
        let Taint { key, value, effect } = Taint::OUT_OF_SERVICE;
        let others = self.taints.iter().filter(|it| !is_out_of_service(it)).cloned();
        others
            .chain(has_our_taint.then(|| json!({"key": key, "value": value, "effect": effect})))
            .collect()
    }

    /// Its volumes may be in use elsewhere until its kubelet has come back and cleaned up.
    pub fn must_keep_taint(&self) -> bool {
        self.has_our_taint && !self.is_ready
    }

    pub fn is_ours(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.cordon == Cordon::Ours)
    }

    fn written_by(&self, run: &str) -> Option<&NodeRecord> {
        self.record.as_ref().filter(|record| record.run == run)
    }
}

/// With another effect than NoExecute, the taint deletes no pod.
fn is_out_of_service(taint: &Value) -> bool {
    let Taint { key, effect, .. } = Taint::OUT_OF_SERVICE;
    taint["key"] == key.as_str() && taint["effect"] == json!(effect)
}

/// `None` where the node does not exist.
pub async fn read(server: &Client, node: &str) -> Result<Option<State>, Error> {
    let path = Kind::NODE.object_path("", node);
    match server.read(&Request::get(&path)).await {
        Ok(json) => State::parse(&json, &path).map(Some),
        Err(error) if error.code() == Some(404) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Reads, decides and writes until it holds. A lost reply is settled by reading again.
/// Returns the state that the last decision was made on.
async fn change(
    server: &Client,
    node: &str,
    patience: Duration,
    mut decide: impl FnMut(&State) -> Option<Wanted>,
) -> Result<Option<State>, Error> {
    let mut attempt = async || -> Result<_, Error> {
        let Some(state) = read(server, node).await? else { return Ok(None) };
        if let Some(Wanted { cordoned, has_our_taint, annotation }) = decide(&state)
            && (cordoned, has_our_taint, &annotation)
                != (state.cordoned, state.has_our_taint, &state.annotation)
        {
            let metadata = json!({
                "resourceVersion": state.version,
                "annotations": {record::ON_NODE: annotation},
            });
            let mut spec = json!({"unschedulable": cordoned.then_some(true)});
            if has_our_taint != state.has_our_taint {
                spec["taints"] = state.taints_with(has_our_taint).into();
            }
            let patch = json!({"metadata": metadata, "spec": spec});
            let call = Request::merge_patch(&Kind::NODE.object_path("", node), &patch);
            server.send(&call.parameter("fieldManager", MANAGER)).await?;
        }
        Ok(Some(state))
    };
    let attempt = async || match attempt().await {
        Err(Error::Api(error)) => Err(error),
        outcome => Ok(outcome),
    };
    retry(patience, attempt).await?
}

/// What a run notes on a node, so that the next can take over.
#[derive(Clone, Debug, Default)]
pub struct Intent {
    pub run: Str,
    pub awaited: Vec<Awaited>,
    pub volumes: Vec<Str>,
    pub out_of_service: bool,
    pub reason: Option<Str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placed {
    Recorded,
    /// The node was cordoned already, and other runs may not learn of this one.
    Unrecorded,
    NodeDeleted,
}

/// Cordons the node. `before` learns how it was found as soon as that is known, so that even an
/// attempt that is cut short can be put back.
pub async fn place(
    server: &Client,
    node: &str,
    intent: &Intent,
    patience: Duration,
    before: impl Fn(&State),
) -> Result<Placed, Error> {
    let (mut was_cordoned, mut is_running) = (false, false);
    let placed = change(server, node, patience, |state| {
        if state.written_by(&intent.run).is_some() {
            return None;
        }
        is_running = intent.out_of_service && !state.is_unreachable;
        if is_running {
            return None;
        }
        before(state);
        was_cordoned = state.cordoned;
        let ours = !state.cordoned || state.is_ours();
        let Intent { run, awaited, volumes, out_of_service, reason } = intent.clone();
        let reason = reason.or_else(|| state.record.as_ref()?.reason.clone());
        let out_of_service =
            state.has_our_taint || (out_of_service && !state.taints.iter().any(is_out_of_service));
        let needed = ours || out_of_service || !awaited.is_empty() || !volumes.is_empty();
        let cordon = if ours { Cordon::Ours } else { Cordon::Found };
        needed.then(|| {
            Wanted::recorded(&NodeRecord {
                awaited,
                volumes,
                out_of_service,
                reason,
                ..NodeRecord::new(cordon, run)
            })
        })
    });
    match placed.await {
        Ok(_) if is_running => Err(Error::Running),
        Ok(None) => Ok(Placed::NodeDeleted),
        Ok(Some(_)) if !was_cordoned || !intent.awaited.is_empty() => Ok(Placed::Recorded),
        Ok(Some(_)) => Ok(Placed::Unrecorded),
        // kubectl drains a cordoned node without the right to patch it.
        Err(Error::Api(error))
            if was_cordoned && !intent.out_of_service && error.code() == Some(403) =>
        {
            Ok(Placed::Unrecorded)
        }
        Err(error) => Err(error),
    }
}

/// Tells other drains that `run` has seen them, unless yet another run has taken the node over.
pub async fn acknowledge(
    server: &Client,
    node: &str,
    run: &str,
    acknowledged: &Acknowledged,
    patience: Duration,
) -> Result<(), Error> {
    let written = change(server, node, patience, |state| {
        let record = NodeRecord {
            acknowledged: Some(acknowledged.clone()),
            ..state.written_by(run)?.clone()
        };
        Some(Wanted::recorded(&record))
    });
    written.await.map(drop)
}

/// Leaves the node as `run` found it, unless another run has taken over. Returns whether it is so.
pub async fn put_back(
    server: &Client,
    node: &str,
    run: &str,
    before: &State,
    patience: Duration,
) -> Result<bool, Error> {
    let state = change(server, node, patience, |state| {
        state.written_by(run)?;
        let cordoned = before.cordoned || !state.is_ours();
        Some(Wanted {
            cordoned,
            has_our_taint: before.has_our_taint,
            annotation: before.annotation.clone(),
        })
    });
    let is_back =
        |state: State| !state.cordoned || state.is_ours() && state.written_by(run).is_some();
    Ok(state.await?.is_none_or(|state| before.cordoned || is_back(state)))
}

/// Drops from the record what a finished drain no longer waits for.
pub async fn tidy(server: &Client, node: &str, patience: Duration) -> Result<(), Error> {
    let tidied = change(server, node, patience, |state| {
        let record = state.record.as_ref()?;
        let bare = NodeRecord {
            out_of_service: state.has_our_taint,
            reason: record.reason.clone(),
            ..NodeRecord::new(record.cordon, record.run.clone())
        };
        let unrecorded = Wanted { cordoned: true, has_our_taint: false, annotation: None };
        Some(if state.is_ours() || state.has_our_taint {
            Wanted::recorded(&bare)
        } else {
            unrecorded
        })
    });
    tidied.await.map(drop)
}

/// Removes the record, and the cordon and the taint if they are ours, unless the node must keep the taint.
/// Returns how the node was before.
pub async fn lift(server: &Client, node: &str, patience: Duration) -> Result<Option<State>, Error> {
    let mut first = None;
    let lifted = change(server, node, patience, |state| {
        first.get_or_insert_with(|| state.clone());
        let cordoned = state.cordoned && !state.is_ours();
        (!state.must_keep_taint()).then_some(Wanted {
            cordoned,
            has_our_taint: false,
            annotation: None,
        })
    });
    Ok(lifted.await?.and(first))
}
