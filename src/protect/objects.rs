//! What a run keeps of each object that its watches show.

use std::sync::Arc;

use serde::Deserialize;

use super::options::Options;
use super::record::RunRecord;
use crate::drain::protection::{is_replica, workload_key};
use crate::drain::{self, Condition, IntOrPercent, PodFacts};
use crate::k8s::{DecodeError, Kind, Meta, ObjectRef, Scope, Selector, Str, StringMap, decode};

/// A node of the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Node {
    pub name: Str,
    /// The run's arguments name it.
    pub is_selected: bool,
    /// It is cordoned, or tainted for removal.
    pub is_draining: bool,
}

/// Karpenter's record of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NodeClaim {
    /// Empty until the node has registered.
    pub node: Str,
    /// The node no longer matches its NodePool, so Karpenter means to replace it.
    pub is_drifted: bool,
}

/// A pod of the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pod {
    pub uid: Str,
    /// See [`workload_key`].
    pub workload: ObjectRef,
    /// See [`is_replica`].
    pub is_replica: bool,
    /// Empty until the pod is scheduled.
    pub node: Str,
    pub labels: Arc<StringMap>,
    /// It is neither finished nor terminating.
    pub is_active: bool,
    pub is_ready: bool,
    /// A surge has taken it from its ReplicaSet.
    pub is_detached: bool,
    /// The kubelet's reason that its containers have failed to start.
    pub failure: Option<&'static str>,
}

/// A PodDisruptionBudget, whether temporary or a workload's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pdb {
    pub namespace: Str,
    pub name: Str,
    pub uid: Str,
    pub generation: i64,
    pub selector: Option<Selector>,
    /// `minAvailable`, where that is a number.
    pub min_available: Option<usize>,
    pub allows_eviction: bool,
    /// The UID of its first owner, which for a temporary PDB is a Job.
    pub owner_uid: Option<Str>,
    /// Only a temporary PDB has one.
    pub record: Option<RunRecord>,
}

/// A Job that owns temporary PDBs, so that they go when it expires.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Job {
    pub namespace: Str,
    pub name: Str,
    pub uid: Str,
    /// `ttlSecondsAfterFinished`.
    pub ttl_seconds: u64,
    pub record: RunRecord,
}

/// How many pods a workload wants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Scale {
    pub workload: ObjectRef,
    pub replicas: usize,
}

/// The fields that are read of a Job or of a workload.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Controller {
    metadata: Meta,
    spec: ControllerSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ControllerSpec {
    replicas: Option<usize>,
    ttl_seconds_after_finished: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNodeClaim {
    status: NodeClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeClaimStatus {
    node_name: Str,
    conditions: Vec<Condition>,
}

impl NodeClaim {
    pub(crate) const KIND: Kind =
        Kind::new("karpenter.sh", "v1", "NodeClaim", "nodeclaims", Scope::Cluster);

    pub(crate) fn decode(json: &[u8]) -> Result<Self, DecodeError> {
        let WireNodeClaim { status } = decode(json)?;
        let is_drifted = status.conditions.iter().any(|condition| condition.is("Drifted"));
        Ok(Self { node: status.node_name, is_drifted })
    }
}

impl Node {
    pub(crate) fn decode(json: &[u8], options: &Options) -> Result<Self, DecodeError> {
        let node: drain::Node = decode(json)?;
        Ok(Self {
            is_selected: options.selects(&node.metadata),
            is_draining: node.is_being_drained(),
            name: node.metadata.name,
        })
    }
}

impl Pod {
    pub(crate) fn decode(json: &[u8]) -> Result<Self, DecodeError> {
        let pod = drain::decode_pod(json)?;
        Ok(Self {
            workload: workload_key(&pod),
            is_replica: is_replica(&pod),
            is_active: pod.is_active(),
            is_ready: pod.is_ready(),
            is_detached: pod.detached().is_some(),
            failure: PodFacts::new(&pod).failure,
            uid: pod.uid,
            node: pod.node,
            labels: pod.labels,
        })
    }

    pub(crate) fn namespace(&self) -> &str {
        self.workload.namespace.as_deref().unwrap_or_default()
    }
}

impl Pdb {
    /// A PDB whose record cannot be read is taken for its workload's own, and so is never changed.
    pub(crate) fn decode(json: &[u8]) -> Result<Self, DecodeError> {
        let drain::Pdb { metadata, spec, status } = decode(json)?;
        let min_available = match spec.min_available {
            Some(IntOrPercent::Count(count)) => Some(count as usize),
            _ => None,
        };
        Ok(Self {
            record: RunRecord::read(&Kind::PDB, &metadata).ok().flatten(),
            owner_uid: metadata.owner_references.first().map(|owner| owner.uid.clone()),
            allows_eviction: status.is_some_and(|status| status.disruptions_allowed > 0),
            min_available,
            selector: spec.selector,
            generation: metadata.generation,
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
        })
    }

    /// Whether it has a say in the eviction of this pod of its namespace.
    pub(crate) fn selects(&self, pod: &Pod) -> bool {
        pod.is_active
            && self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }
}

impl Job {
    /// `None` for a Job with no record that this release can read.
    pub(crate) fn decode(json: &[u8]) -> Result<Option<Self>, DecodeError> {
        let Controller { metadata, spec } = decode(json)?;
        let Ok(Some(record)) = RunRecord::read(&Kind::JOB, &metadata) else { return Ok(None) };
        Ok(Some(Self {
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            ttl_seconds: spec.ttl_seconds_after_finished,
            record,
        }))
    }
}

impl Scale {
    /// `None` for a Deployment's ReplicaSet, whose pods count as the Deployment's.
    pub(crate) fn decode(kind: &Kind, json: &[u8]) -> Result<Option<Self>, DecodeError> {
        let Controller { metadata, spec } = decode(json)?;
        let has_deployment =
            metadata.controller().is_some_and(|owner| owner.kind == Kind::DEPLOYMENT.name);
        if *kind == Kind::REPLICA_SET && has_deployment {
            return Ok(None);
        }
        let is_deleted = metadata.deletion_timestamp.is_some();
        Ok(Some(Self {
            workload: ObjectRef::of(kind, &metadata.namespace, &metadata.name),
            replicas: if is_deleted { 0 } else { spec.replicas.unwrap_or(1) },
        }))
    }
}
