//! The requests that create, renew and remove temporary PDBs and their Jobs.
//!
//! A PDB that a killed run leaves would hang the next upgrade, so each is owned by a Job of its
//! namespace. That Job has `completions: 0`, so it makes no pod and is complete at once. The run keeps
//! raising its `ttlSecondsAfterFinished`. When that stops the Job expires, and the garbage collector
//! takes its PDBs.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::ids;
use super::record::{self, RunRecord};
use crate::authz::generated_name;
use crate::cluster::{ApiError, Client, Request, retry};
use crate::concurrent::join_limited;
use crate::drain::FIELD_MANAGER;
use crate::k8s::{Kind, ObjectRef, Selector, Str};
use crate::report::{Finding, Severity};

/// Fewer than the client's connections, so that a surge's requests get through.
pub(crate) const AT_ONCE: usize = 8;
/// How long a removal is tried. What is left then expires.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(30);

/// One change to a temporary PDB or to a Job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Write {
    CreateJob {
        job: ObjectRef,
        ttl_seconds: u64,
    },
    RenewJob {
        job: ObjectRef,
        ttl_seconds: u64,
    },
    CreatePdb(TemporaryPdb),
    /// It also takes over a PDB of an earlier run.
    UpdatePdb(TemporaryPdb),
    Delete(Deletion),
}

/// A temporary PDB as it is to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TemporaryPdb {
    pub object: ObjectRef,
    pub selector: Selector,
    pub min_available: usize,
    /// The UID of the run's Job in the same namespace.
    pub job_uid: Str,
}

/// The removal of a temporary PDB or of a Job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Deletion {
    pub object: ObjectRef,
    /// `None` for an object that no watch has shown yet.
    pub uid: Option<Str>,
}

/// The name of a workload's temporary PDB. Every run uses the same, so no two can both create one.
pub(crate) fn pdb_name(workload: &ObjectRef) -> Str {
    let stem = format!("protect {}", workload.name);
    generated_name(&stem, &json!([workload.kind, workload.name])).into()
}

impl Write {
    pub(crate) fn object(&self) -> &ObjectRef {
        match self {
            Self::CreateJob { job, .. } | Self::RenewJob { job, .. } => job,
            Self::CreatePdb(pdb) | Self::UpdatePdb(pdb) => &pdb.object,
            Self::Delete(deletion) => &deletion.object,
        }
    }

    /// Makes one attempt.
    pub(crate) async fn send(&self, client: &Client, record: &RunRecord) -> Result<(), ApiError> {
        let object = self.object();
        let collection = kind_of(object).collection_path(object.namespace.as_deref());
        let request = match self {
            Self::CreateJob { ttl_seconds, .. } => {
                Request::post(&collection, &job_manifest(record, *ttl_seconds))
            }
            Self::RenewJob { ttl_seconds, .. } => {
                let patch = json!({"spec": {"ttlSecondsAfterFinished": ttl_seconds}});
                Request::merge_patch(&path_of(object), &patch)
            }
            Self::CreatePdb(pdb) => Request::post(&collection, &pdb.manifest(record)),
            Self::UpdatePdb(pdb) => Request::merge_patch(&path_of(object), &pdb.manifest(record)),
            Self::Delete(deletion) => return deletion.send(client).await,
        };
        client.send(&request.parameter("fieldManager", FIELD_MANAGER)).await.map(drop)
    }
}

impl Deletion {
    pub(crate) fn is_of_pdb(&self) -> bool {
        self.object.kind == Kind::PDB.name
    }

    /// Makes one attempt. An object that is gone, or has been made anew by another run, is no failure.
    async fn send(&self, client: &Client) -> Result<(), ApiError> {
        let options =
            json!({"propagationPolicy": "Background", "preconditions": {"uid": self.uid}});
        match client.send(&Request::delete(&path_of(&self.object), &options)).await {
            Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error),
            _ => Ok(()),
        }
    }
}

/// Deletes these objects, and returns a finding for each that stays.
pub(crate) async fn delete_all(client: &Client, deletions: &[Deletion]) -> Vec<Finding> {
    let deadline = tokio::time::Instant::now() + REMOVAL_TIMEOUT;
    let delete = async |deletion: &Deletion| {
        // While the server is out of reach, each of many objects must not take the whole time.
        let time_left = deadline.saturating_duration_since(tokio::time::Instant::now());
        let timeout = time_left.max(Duration::from_secs(1));
        let error = retry(timeout, async || deletion.send(client).await).await.err()?;
        let message = format!("It could not be removed, and expires within five minutes: {error}");
        Some(
            Finding::new(ids::PROTECTION_LEFT, Severity::Error, message)
                .on(deletion.object.clone()),
        )
    };
    let results = join_limited(AT_ONCE, deletions.iter().map(delete)).await;
    results.into_iter().flatten().collect()
}

fn kind_of(object: &ObjectRef) -> Kind {
    if object.kind == Kind::JOB.name { Kind::JOB } else { Kind::PDB }
}

fn path_of(object: &ObjectRef) -> String {
    kind_of(object).object_path(object.namespace.as_deref().unwrap_or_default(), &object.name)
}

fn metadata(name: &str, record: &RunRecord) -> Value {
    json!({
        "name": name,
        "labels": {"app.kubernetes.io/managed-by": FIELD_MANAGER, record::KEY: record.run},
        "annotations": {record::KEY: record.to_annotation()},
    })
}

impl TemporaryPdb {
    /// The selector has only expressions, which a merge patch replaces whole.
    fn manifest(&self, record: &RunRecord) -> Value {
        let record = RunRecord { left_alone: BTreeSet::new(), ..record.clone() };
        let mut metadata = metadata(&self.object.name, &record);
        metadata["ownerReferences"] = json!([{
            "apiVersion": Kind::JOB.api_version(),
            "kind": Kind::JOB.name,
            "name": record.job_name(),
            "uid": self.job_uid,
        }]);
        let mut expressions = Vec::new();
        for requirement in &self.selector.0 {
            expressions.push(json!({
                "key": requirement.key,
                "operator": format!("{:?}", requirement.operator),
                "values": requirement.values,
            }));
        }
        json!({
            "apiVersion": Kind::PDB.api_version(),
            "kind": Kind::PDB.name,
            "metadata": metadata,
            "spec": {
                "selector": {"matchExpressions": expressions},
                "minAvailable": self.min_available,
                "unhealthyPodEvictionPolicy": "AlwaysAllow",
            },
        })
    }
}

/// No pod is ever made from the template. It is written to pass the usual admission policies.
fn job_manifest(record: &RunRecord, ttl_seconds: u64) -> Value {
    let amounts = json!({"cpu": "1m", "memory": "8Mi"});
    let container = json!({
        "name": "never-runs",
        "image": "registry.k8s.io/pause:3.10",
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
            "runAsNonRoot": true,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    });
    json!({
        "apiVersion": Kind::JOB.api_version(),
        "kind": Kind::JOB.name,
        "metadata": metadata(&record.job_name(), record),
        "spec": {
            "completions": 0,
            "ttlSecondsAfterFinished": ttl_seconds,
            "template": {"spec": {
                "restartPolicy": "Never",
                "automountServiceAccountToken": false,
                "containers": [container],
            }},
        },
    })
}
