//! The request that removes a pod, and what each answer to it means.
//!
//! A detached pod has been taken from its ReplicaSet, which then starts another. A withdrawn pod is
//! marked not ready, and then settles: it runs on until the proxies have dropped it.

use std::time::Duration;

use k8s_openapi::api::policy::v1::Eviction;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, ObjectMeta, Preconditions};
use serde_json::json;

use super::{pod, reservation};
use crate::cluster::{ApiError, Client, Request};
use crate::drain::options::{Options, Removal};
use crate::drain::snapshot::Pod;
use crate::k8s::{Kind, Str};

/// The requests that remove one pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PodRemoval {
    /// The pod is out of its Services, and so has taken its place in its PDB.
    pub is_withdrawn: bool,
    pub precondition: Precondition,
    /// The PDB in which the pod has a place to give back first. The server counts that place against
    /// the eviction of a ready pod.
    pub release_from: Option<Str>,
}

/// What must be unchanged for a pod to be removed. A detached or withdrawn pod goes only as it was
/// last seen: another run may have rolled its surge back, or the kubelet may have put it back into
/// its Services.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Precondition {
    /// The name must still be that of the same pod.
    #[default]
    Uid,
    /// The pod's `resourceVersion` too. The server charges the PDB before it tests the version, so a
    /// failure leaves a place to give back.
    Version,
    /// The version is compared by a read just before, for a caller who could not give a place back.
    VersionByRead,
}

/// The server's answer to a write that removes, detaches or withdraws a pod.
#[derive(Debug)]
pub(crate) enum EvictionResponse {
    Accepted,
    Gone,
    /// A precondition failed: the name is another pod's now, or a detached pod was edited.
    Changed,
    /// A PDB refuses for now. The server gives `retry_after` if the PDB's status is not current.
    Pdb {
        cause: String,
        retry_after: Option<Duration>,
    },
    /// The pod's PDB would not let it go once it is withdrawn.
    OnlyWhileReady,
    /// The namespace's deletion will take the pod.
    NamespaceTerminating,
    /// Admission refuses. An operator does so while it moves the pod itself.
    Denied {
        code: u16,
        cause: String,
    },
    /// The request is worth repeating. The server may have acted on it.
    Busy(ApiError),
    /// Repeating the request would not help.
    Failed(ApiError),
}

impl PodRemoval {
    pub(crate) async fn send(
        &self,
        client: &Client,
        pod: &Pod,
        options: &Options,
    ) -> EvictionResponse {
        if let Some(pdb) = &self.release_from
            && let Err(error) = reservation::release(client, pod, pdb).await
            && error.code() != Some(403)
        {
            return EvictionResponse::Busy(error);
        }
        if self.precondition == Precondition::VersionByRead
            && let Ok(Some(current)) = pod::read_again(client, pod).await
            && current.resource_version != pod.resource_version
        {
            return EvictionResponse::Changed;
        }
        client.send(&request(pod, self.precondition, options)).await.into()
    }
}

/// The eviction of the pod, or under `--disable-eviction` its deletion.
pub(crate) fn request(pod: &Pod, precondition: Precondition, options: &Options) -> Request {
    let mut preconditions =
        Preconditions { uid: Some(pod.uid.to_string()), resource_version: None };
    if precondition == Precondition::Version {
        preconditions.resource_version = Some(pod.resource_version.to_string());
    }
    let grace_period = options.grace_period.map(|seconds| seconds.try_into().unwrap_or(i64::MAX));
    let delete = DeleteOptions {
        preconditions: Some(preconditions),
        grace_period_seconds: grace_period,
        ..DeleteOptions::default()
    };
    let path = Kind::POD.object_path(&pod.namespace, &pod.name);
    match options.removal {
        Removal::Delete => Request::delete(&path, &json!(delete)),
        Removal::Evict => {
            let metadata = ObjectMeta {
                namespace: Some(pod.namespace.to_string()),
                name: Some(pod.name.to_string()),
                ..ObjectMeta::default()
            };
            let eviction = Eviction { metadata, delete_options: Some(delete) };
            Request::post(&format!("{path}/eviction"), &json!(eviction))
        }
    }
}

impl<T> From<Result<T, ApiError>> for EvictionResponse {
    fn from(reply: Result<T, ApiError>) -> Self {
        let Err(error) = reply else { return Self::Accepted };
        let ApiError::Refused(status) = &error else { return Self::Busy(error) };
        let cause = |wanted: &str| {
            status.causes.iter().find(|(reason, _)| reason == wanted).map(|(_, message)| message)
        };
        let says = |words: &str| status.message.contains(words);
        // A webhook chooses its own status code, so only the message shows its denial.
        if says("admission webhook") && says("denied") {
            return Self::Denied { code: status.code, cause: status.message.clone() };
        }
        match (status.code, cause("DisruptionBudget")) {
            (429, Some(cause)) => {
                Self::Pdb { cause: cause.clone(), retry_after: status.retry_after }
            }
            (404, _) => Self::Gone,
            (409, _) => Self::Changed,
            (403, _) if cause("NamespaceTerminating").is_some() => Self::NamespaceTerminating,
            (403, _) if says("DisruptedPods map too big") => Self::Busy(error),
            (500, _) if says("more than one PodDisruptionBudget") => Self::Failed(error),
            _ if error.is_transient() => Self::Busy(error),
            _ => Self::Failed(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Status;

    #[test]
    fn each_refusal_has_its_meaning() {
        let rows = [
            (404, "pods \"a\" not found", "", "Gone"),
            (409, "Precondition failed: UID in precondition", "", "Changed"),
            (429, "Cannot evict pod", "DisruptionBudget", "Pdb"),
            (429, "Too many requests", "", "Busy"),
            (429, "admission webhook \"virt\" denied the request: migrating", "", "Denied"),
            (500, "admission webhook \"strimzi\" denied the request: rolling", "", "Denied"),
            (404, "admission webhook \"odd\" denied the request", "", "Denied"),
            (500, "This pod has more than one PodDisruptionBudget", "", "Failed"),
            (500, "failed calling webhook \"down\"", "", "Busy"),
            (503, "the server is shutting down", "", "Busy"),
            (403, "namespace is being terminated", "NamespaceTerminating", "NamespaceTerminating"),
            (403, "DisruptedPods map too big - too many evictions", "", "Busy"),
            (403, "User \"a\" cannot create resource \"pods/eviction\"", "", "Failed"),
            (401, "Unauthorized", "", "Failed"),
        ];
        for (code, message, cause, expected) in rows {
            let status = Status {
                code,
                message: message.into(),
                causes: vec![(cause.into(), String::new())],
                ..Status::default()
            };
            let answer =
                format!("{:?}", EvictionResponse::from(Err::<(), _>(ApiError::Refused(status))));
            assert!(answer.starts_with(expected), "{code} {message}: {answer}");
        }
    }
}
