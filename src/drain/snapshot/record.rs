//! What a drain stores on nodes and pods, so that any later run can finish or undo it.
//! docs/drain.md describes the format. Every later release must read each version.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A withdrawn pod is marked not ready, and then
//! settles: it runs on until the proxies have dropped it. A workload is awaited if the drain ends
//! only once its replacements are ready.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Pod;
use crate::k8s::{Meta, ObjectRef, Str, StringMap};

/// The annotation that holds a [`NodeRecord`].
pub const ON_NODE: &str = "kubectl-safeops/drain";
/// The annotation that holds a [`Detached`] record.
pub(crate) const ON_POD: &str = "kubectl-safeops/detached";
/// The annotation that holds a roll's record. A drain only reports that a node has one.
pub const OF_ROLL: &str = "kubectl-safeops/roll";
/// The label and the annotation on the PDBs and Jobs that `protect` makes.
pub const OF_PROTECT: &str = "kubectl-safeops/protect";
/// The label by which a Deployment's ReplicaSet holds its pods.
pub(crate) const HASH: &str = "pod-template-hash";
/// The reason in the `Ready` condition of a pod that a drain has marked not ready.
pub(crate) const WITHDRAWN: &str = "SafeopsDrain";

/// A value that is stored in an annotation, as JSON with a version.
pub trait Record: Serialize + DeserializeOwned {
    /// The newest version that this release reads.
    const NEWEST: u64;

    /// The oldest version whose readers make no mistake with this record.
    fn version(&self) -> u64 {
        1
    }
}

impl Record for Detached {
    const NEWEST: u64 = 1;
}

impl Record for NodeRecord {
    const NEWEST: u64 = 2;

    /// A reader of version 1 would undo the cordon and leave the taint.
    fn version(&self) -> u64 {
        if self.out_of_service { 2 } else { 1 }
    }
}

/// What a drain has done to a node, and what the drain still waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeRecord {
    pub cordon: Cordon,
    /// The run that wrote the record last.
    pub run: Str,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaited: Vec<Awaited>,
    /// The PersistentVolumes that must detach.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<Str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acknowledged: Option<Acknowledged>,
    /// Whether a drain added the node's out-of-service taint.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub out_of_service: bool,
    /// The text of `--reason`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Str>,
}

/// A run's statement that it has seen other drains of the same workloads, and counts on none of
/// their pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acknowledged {
    /// The nodes of those drains.
    pub nodes: BTreeSet<Str>,
    /// The runs of those drains. The statement does not cover a later run on one of the nodes.
    #[serde(default)]
    pub runs: BTreeSet<Str>,
    /// The UIDs of this run's ready pods whose eviction had not begun at the time of the statement.
    pub pods: BTreeSet<Str>,
}

/// Whether a drain cordoned the node, or found the node cordoned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cordon {
    Ours,
    Found,
}

/// A workload that had pods on the node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Awaited {
    pub kind: Str,
    pub namespace: Str,
    pub name: Str,
    /// The workload's ready pods before the drain.
    pub ready: usize,
    /// How many must be ready again: fewer where replacements have no room.
    pub goal: usize,
}

/// A pod taken from its ReplicaSet, so that a replacement starts while it still serves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Detached {
    pub hash: Str,
    pub deployment: Identity,
    pub replica_set: Identity,
    /// The Deployment's ready pods before the surge.
    pub ready: usize,
}

/// The name and UID of an object in the pod's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub name: Str,
    pub uid: Str,
}

/// An annotation whose record this release cannot read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the annotation {key} on {object} {flaw}")]
pub struct Unreadable {
    pub object: ObjectRef,
    pub key: &'static str,
    pub flaw: Flaw,
}

/// Why a record cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("has version {0}, from a newer release")]
    Newer(u64),
    #[error("is damaged: {0}")]
    Damaged(String),
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u64,
    #[serde(flatten)]
    record: T,
}

/// The text of a record's annotation.
pub fn write(record: &impl Record) -> String {
    serde_json::json!(Versioned { version: record.version(), record }).to_string()
}

fn parse<T: Record>(text: &str) -> Result<T, Flaw> {
    let damaged = |error: serde_json::Error| Flaw::Damaged(error.to_string());
    let Versioned::<serde_json::Value> { version, record } =
        serde_json::from_str(text).map_err(damaged)?;
    match version {
        0 => Err(Flaw::Damaged("there is no version 0".into())),
        newer if newer > T::NEWEST => Err(Flaw::Newer(newer)),
        _ => serde_json::from_value(record).map_err(damaged),
    }
}

/// Reads the record in the annotation `key`, if there is one. `object` names its holder in an
/// error.
pub fn read<T: Record>(
    annotations: &StringMap,
    key: &'static str,
    object: impl FnOnce() -> ObjectRef,
) -> Result<Option<T>, Unreadable> {
    let parsed = annotations.get(key).map(parse).transpose();
    parsed.map_err(|flaw| Unreadable { object: object(), key, flaw })
}

impl NodeRecord {
    /// A record that awaits nothing.
    pub fn new(cordon: Cordon, run: Str) -> Self {
        Self {
            cordon,
            run,
            awaited: Vec::new(),
            volumes: Vec::new(),
            acknowledged: None,
            out_of_service: false,
            reason: None,
        }
    }

    pub fn on(node: &Meta) -> Result<Option<Self>, Unreadable> {
        read(&node.annotations, ON_NODE, || ObjectRef::new("Node", "", &node.name))
    }
}

impl Detached {
    pub fn on(pod: &Pod) -> Result<Option<Self>, Unreadable> {
        read(&pod.annotations, ON_POD, || pod.object())
    }
}

impl Pod {
    /// The record of the pod's surge, if it has a readable one. A run refuses to start while a
    /// record is unreadable.
    pub fn detached(&self) -> Option<Detached> {
        Detached::on(self).ok().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NODE_V1: &str = r#"{"version":1,"cordon":"ours","run":"k3x9","awaited":[{"kind":"Deployment","namespace":"shop","name":"web","ready":3,"goal":2}],"volumes":["pv-7"]}"#;
    const POD_V1: &str = r#"{"version":1,"hash":"5d9f","deployment":{"name":"web","uid":"d-1"},"replicaSet":{"name":"web-5d9f","uid":"r-1"},"ready":1}"#;

    #[test]
    fn version_1_opens_whole_and_is_written_back_unchanged() {
        assert_eq!(write(&parse::<NodeRecord>(NODE_V1).unwrap()), NODE_V1);
        assert_eq!(write(&parse::<Detached>(POD_V1).unwrap()), POD_V1);
    }

    #[test]
    fn only_a_record_of_our_taint_has_version_2() {
        let v2 = r#"{"version":2,"cordon":"found","run":"k3x9","outOfService":true}"#;
        let record = parse::<NodeRecord>(v2).unwrap();
        assert_eq!(write(&record), v2);
        let untainted = NodeRecord {
            out_of_service: false,
            acknowledged: Some(Acknowledged::default()),
            ..record
        };
        assert!(write(&untainted).starts_with(r#"{"version":1,"#));
    }

    #[test]
    fn a_newer_version_is_named_whatever_its_shape() {
        assert_eq!(parse::<NodeRecord>(r#"{"version":3,"cordon":[]}"#), Err(Flaw::Newer(3)));
    }

    #[test]
    fn a_mangled_record_is_refused_or_survives_a_round_trip() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut opened = 0;
        let mut refused = 0;
        for _ in 0..20_000 {
            let mut bytes = NODE_V1.as_bytes().to_vec();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..bytes.len());
                match random.u8(..3) {
                    0 => bytes[at] = random.choice(*br#"{}[]",:0-9e\ux"#).unwrap(),
                    1 => drop(bytes.remove(at)),
                    _ => bytes.insert(at, random.u8(32..127)),
                }
            }
            match parse::<NodeRecord>(&String::from_utf8(bytes).unwrap()) {
                Ok(record) => {
                    assert_eq!(parse(&write(&record)), Ok(record));
                    opened += 1;
                }
                Err(_) => refused += 1,
            }
        }
        assert!(opened > 100 && refused > 100, "{opened} opened, {refused} refused");
    }
}
