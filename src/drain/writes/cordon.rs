//! The writes to a node. Each changes the cordon and its record together, and is guarded by the
//! version of the node that it was decided on.
//!
//! A node's awaited workloads must have their ready pods back before it counts as drained. A node's
//! record is the annotation in which a drain notes its cordon and what it awaits.

use std::time::Duration;

use serde_json::{Value, json};

use super::MANAGER;
use crate::cluster::{ApiError, Client, Request, retry};
use crate::drain::snapshot::record::{self, Acknowledged, Awaited, Cordon, NodeRecord, Unreadable};
use crate::drain::snapshot::{Node, Taint};
use crate::k8s::{Kind, Str, decode};

/// Why a node could not be read or changed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Record(#[from] Unreadable),
    /// The node must not get the out-of-service taint.
    #[error("its kubelet reports again, so its machine is running")]
    Running,
}

/// A node's cordon, and what is recorded about it.
#[derive(Clone, Debug, Default)]
pub(crate) struct State {
    pub cordoned: bool,
    /// The drain's record, which counts only while the node is cordoned.
    pub record: Option<NodeRecord>,
    pub is_ready: bool,
    is_unreachable: bool,
    /// The node has an out-of-service taint that a drain put there, whatever has become of the cordon.
    pub has_our_taint: bool,
    /// The node has the record of a roll.
    pub is_in_roll: bool,
    taints: Vec<Value>,
    /// The text of the drain's record, even on a node that is not cordoned.
    annotation: Option<Str>,
    resource_version: Str,
}

/// What a run notes on a node, so that the next run can take over.
#[derive(Clone, Debug, Default)]
pub(crate) struct Intent {
    pub run: Str,
    /// The workloads that must recover before the node is drained.
    pub awaited: Vec<Awaited>,
    /// The PersistentVolumes that must detach before the node is drained.
    pub volumes: Vec<Str>,
    /// Whether to add the out-of-service taint.
    pub out_of_service: bool,
    pub reason: Option<Str>,
}

/// The result of [`place`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placed {
    /// The node is cordoned, and has this run's record.
    Recorded,
    /// The node was cordoned already, and other runs may not learn of this one.
    Unrecorded,
    NodeDeleted,
}

/// What a write is to leave on the node.
struct Desired {
    cordoned: bool,
    has_our_taint: bool,
    annotation: Option<Str>,
}

impl Desired {
    fn cordoned_with(record: &NodeRecord) -> Self {
        Self {
            cordoned: true,
            has_our_taint: record.out_of_service,
            annotation: Some(record::write(record).into()),
        }
    }

    fn without_record(cordoned: bool) -> Self {
        Self { cordoned, has_our_taint: false, annotation: None }
    }
}

impl State {
    fn parse(json: &[u8], path: &str) -> Result<Self, Error> {
        let malformed = |source| ApiError::Malformed { path: path.into(), source };
        let node: Node = decode(json).map_err(malformed)?;
        // A patch must repeat the taints with all their fields, which the narrow `Node` does not keep.
        let mut whole_node: Value = decode(json).map_err(malformed)?;
        let taints: Vec<Value> =
            serde_json::from_value(whole_node["spec"]["taints"].take()).unwrap_or_default();

        let cordoned = node.spec.unschedulable;
        let stored_record = NodeRecord::on(&node.metadata)?;
        let has_our_taint = taints.iter().any(is_out_of_service)
            && stored_record.as_ref().is_some_and(|record| record.out_of_service);
        let mut record = if cordoned { stored_record } else { None };
        if let Some(record) = &mut record
            && is_cordon_managed_by_other(&whole_node)
        {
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
            resource_version: node.metadata.resource_version,
        })
    }

    /// Whether our taint must stay. The node's volumes may be in use elsewhere until its kubelet has
    /// come back and cleaned up.
    pub(crate) fn must_keep_taint(&self) -> bool {
        self.has_our_taint && !self.is_ready
    }

    /// Whether a drain placed the node's cordon.
    pub(crate) fn is_ours(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.cordon == Cordon::Ours)
    }

    fn record_of_run(&self, run: &str) -> Option<&NodeRecord> {
        self.record.as_ref().filter(|record| record.run == run)
    }

    /// The merge patch that makes the node as desired, or `None` if it is so already.
    fn patch_to(&self, desired: &Desired) -> Option<Value> {
        let changes_taint = desired.has_our_taint != self.has_our_taint;
        if desired.cordoned == self.cordoned
            && desired.annotation == self.annotation
            && !changes_taint
        {
            return None;
        }
        let metadata = json!({
            "resourceVersion": self.resource_version,
            "annotations": {record::ON_NODE: desired.annotation},
        });
        let unschedulable = if desired.cordoned { Value::Bool(true) } else { Value::Null };
        let mut spec = json!({"unschedulable": unschedulable});
        if changes_taint {
            // A merge patch replaces a list whole.
            let mut taints = self.taints.clone();
            taints.retain(|taint| !is_out_of_service(taint));
            if desired.has_our_taint {
                let Taint { key, value, effect } = Taint::OUT_OF_SERVICE;
                taints.push(json!({"key": key, "value": value, "effect": effect}));
            }
            spec["taints"] = taints.into();
        }
        Some(json!({"metadata": metadata, "spec": spec}))
    }
}

/// Whether another tool manages `spec.unschedulable`, as it does once someone has uncordoned the node
/// and cordoned it again.
fn is_cordon_managed_by_other(node: &Value) -> bool {
    let Some(managed_fields) = node["metadata"]["managedFields"].as_array() else { return false };
    managed_fields.iter().any(|entry| {
        entry["manager"] != MANAGER && entry["fieldsV1"]["f:spec"]["f:unschedulable"].is_object()
    })
}

/// The effect counts too, since with another effect than `NoExecute` the taint deletes no pod.
fn is_out_of_service(taint: &Value) -> bool {
    let Taint { key, effect, .. } = Taint::OUT_OF_SERVICE;
    taint["key"] == key.as_str() && taint["effect"] == json!(effect)
}

/// The node's state, or `None` if the node does not exist.
pub(crate) async fn read(client: &Client, node: &str) -> Result<Option<State>, Error> {
    let path = Kind::NODE.object_path("", node);
    match client.read(&Request::get(&path)).await {
        Ok(json) => State::parse(&json, &path).map(Some),
        Err(error) if error.code() == Some(404) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Reads the node, has `decide` say what it should be, and writes that. After a conflict or a lost
/// reply all three are repeated, until `timeout`.
///
/// Returns the state that the last decision was made on, or `None` if the node does not exist.
async fn change(
    client: &Client,
    node: &str,
    timeout: Duration,
    decide: &mut dyn FnMut(&State) -> Option<Desired>,
) -> Result<Option<State>, Error> {
    // The outer error is the server's, which `retry` judges. The inner one is final.
    let attempt = async || -> Result<Result<Option<State>, Error>, ApiError> {
        let state = match read(client, node).await {
            Ok(Some(state)) => state,
            Err(Error::Api(error)) => return Err(error),
            deleted_or_unreadable => return Ok(deleted_or_unreadable),
        };
        if let Some(patch) = decide(&state).and_then(|desired| state.patch_to(&desired)) {
            let request = Request::merge_patch(&Kind::NODE.object_path("", node), &patch);
            client.send(&request.parameter("fieldManager", MANAGER)).await?;
        }
        Ok(Ok(Some(state)))
    };
    retry(timeout, attempt).await?
}

/// Cordons the node, and records the intent on it. `on_found` is told how the node was found before
/// any write is sent, so that even an attempt that is cut short can be undone.
pub(crate) async fn place(
    client: &Client,
    node: &str,
    intent: &Intent,
    timeout: Duration,
    on_found: impl Fn(&State),
) -> Result<Placed, Error> {
    let mut was_cordoned = false;
    let mut is_running = false;
    let mut decide = |state: &State| {
        // An earlier attempt has succeeded, and only its reply was lost.
        if state.record_of_run(&intent.run).is_some() {
            return None;
        }
        is_running = intent.out_of_service && !state.is_unreachable;
        if is_running {
            return None;
        }
        on_found(state);
        was_cordoned = state.cordoned;
        Some(Desired::cordoned_with(&record_for(intent, state)?))
    };
    match change(client, node, timeout, &mut decide).await {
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

/// The record to write on a node in this state. There is none if the cordon is someone else's and the
/// intent has nothing that a later run would need.
fn record_for(intent: &Intent, state: &State) -> Option<NodeRecord> {
    let is_our_cordon = !state.cordoned || state.is_ours();
    let adds_taint = intent.out_of_service && !state.taints.iter().any(is_out_of_service);
    let out_of_service = state.has_our_taint || adds_taint;
    let awaits_nothing = intent.awaited.is_empty() && intent.volumes.is_empty();
    if !is_our_cordon && !out_of_service && awaits_nothing {
        return None;
    }
    let earlier_reason = state.record.as_ref().and_then(|record| record.reason.clone());
    let cordon = if is_our_cordon { Cordon::Ours } else { Cordon::Found };
    Some(NodeRecord {
        awaited: intent.awaited.clone(),
        volumes: intent.volumes.clone(),
        out_of_service,
        reason: intent.reason.clone().or(earlier_reason),
        ..NodeRecord::new(cordon, intent.run.clone())
    })
}

/// Tells other drains that `run` has seen them, unless yet another run has taken the node over.
pub(crate) async fn acknowledge(
    client: &Client,
    node: &str,
    run: &str,
    acknowledged: &Acknowledged,
    timeout: Duration,
) -> Result<(), Error> {
    let mut decide = |state: &State| {
        let mut record = state.record_of_run(run)?.clone();
        record.acknowledged = Some(acknowledged.clone());
        Some(Desired::cordoned_with(&record))
    };
    change(client, node, timeout, &mut decide).await?;
    Ok(())
}

/// Leaves the node as `run` has `found` it, unless another run has taken the node over. Returns
/// whether the node's cordon is now as it was found.
pub(crate) async fn put_back(
    client: &Client,
    node: &str,
    run: &str,
    found: &State,
    timeout: Duration,
) -> Result<bool, Error> {
    let mut decide = |state: &State| {
        state.record_of_run(run)?;
        Some(Desired {
            cordoned: found.cordoned || !state.is_ours(),
            has_our_taint: found.has_our_taint,
            annotation: found.annotation.clone(),
        })
    };
    let Some(before_write) = change(client, node, timeout, &mut decide).await? else {
        return Ok(true);
    };
    let has_uncordoned = before_write.is_ours() && before_write.record_of_run(run).is_some();
    Ok(found.cordoned || !before_write.cordoned || has_uncordoned)
}

/// Drops from the record what a finished drain no longer waits for. If neither the cordon nor a taint
/// is ours, the whole record goes.
pub(crate) async fn tidy(client: &Client, node: &str, timeout: Duration) -> Result<(), Error> {
    let mut decide = |state: &State| {
        let record = state.record.as_ref()?;
        if !state.is_ours() && !state.has_our_taint {
            return Some(Desired::without_record(true));
        }
        Some(Desired::cordoned_with(&NodeRecord {
            out_of_service: state.has_our_taint,
            reason: record.reason.clone(),
            ..NodeRecord::new(record.cordon, record.run.clone())
        }))
    };
    change(client, node, timeout, &mut decide).await?;
    Ok(())
}

/// Removes the record, and the cordon and the taint if they are ours. A node that must keep its taint
/// is left alone. Returns how the node was before, or `None` if it does not exist.
pub(crate) async fn lift(
    client: &Client,
    node: &str,
    timeout: Duration,
) -> Result<Option<State>, Error> {
    // After a lost reply, a later attempt reads the node as this function has left it.
    let mut first_read = None;
    let mut decide = |state: &State| {
        first_read.get_or_insert_with(|| state.clone());
        if state.must_keep_taint() {
            return None;
        }
        Some(Desired::without_record(state.cordoned && !state.is_ours()))
    };
    let exists = change(client, node, timeout, &mut decide).await?.is_some();
    Ok(if exists { first_read } else { None })
}
