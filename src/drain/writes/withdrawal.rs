//! The requests that take a pod out of its Services ahead of its eviction.
//!
//! A detached pod has been taken from its ReplicaSet, which then starts another. A withdrawn pod is
//! marked not ready, and then settles: it runs on until the proxies have dropped it.

use super::eviction::{self, EvictionResponse, Precondition};
use super::pod;
use super::reservation::{self, Place};
use crate::cluster::{ApiError, Client, Status};
use crate::drain::options::Options;
use crate::drain::snapshot::Pod;
use crate::drain::snapshot::record::Detached;
use crate::k8s::{PartialObjectMeta, Str, decode};

/// What goes with marking a pod not ready, in the order of the requests.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Withdrawal {
    /// Whether to dry-run the eviction, so that admission and the pod's PDB can refuse.
    pub dry_runs_eviction: bool,
    /// The PDB in which to reserve the pod's place.
    pub reserve_in: Option<Str>,
    /// The record with which to detach the pod, so that its replacement starts while it settles.
    pub detach: Option<Detached>,
}

impl Withdrawal {
    /// Sends the requests in order, and stops at the first that is refused.
    pub(crate) async fn send(
        &self,
        client: &Client,
        pod: &Pod,
        options: &Options,
    ) -> EvictionResponse {
        if self.dry_runs_eviction {
            let request = eviction::request(pod, Precondition::Uid, options).dry_run();
            match EvictionResponse::from(client.send(&request).await) {
                EvictionResponse::Accepted => {}
                // The PDB may be full only because this pod has a place. The reservation will tell.
                EvictionResponse::Pdb { .. } if self.reserve_in.is_some() => {}
                refusal => return refusal,
            }
        }
        if let Some(pdb) = &self.reserve_in
            && let Err(refusal) = reserve_place(client, pod, pdb).await
        {
            return refusal;
        }
        let reply = client.send(&pod::withdraw(pod)).await;
        if let Some(record) = &self.detach
            && let Ok(json) = &reply
            && let Ok(PartialObjectMeta { metadata }) = decode(json)
        {
            let withdrawn = Pod { resource_version: metadata.resource_version, ..pod.clone() };
            // If this fails, the replacement starts after the eviction, as it otherwise does.
            let _ = client.send(&pod::detach(&withdrawn, record, options)).await;
        }
        EvictionResponse::from(reply)
    }
}

/// Reserves the pod's place in the PDB, or says why not as the Eviction API would have.
async fn reserve_place(client: &Client, pod: &Pod, pdb: &Str) -> Result<(), EvictionResponse> {
    match reservation::reserve(client, pod, pdb).await {
        Ok(Place::Held | Place::Free { .. }) => Ok(()),
        Ok(Place::Refused(cause)) => Err(EvictionResponse::Pdb { cause, retry_after: None }),
        Ok(Place::OnlyWhileReady) => Err(EvictionResponse::OnlyWhileReady),
        Err(error @ ApiError::Refused(Status { code: 400 | 403 | 422, .. })) => {
            Err(EvictionResponse::Failed(error))
        }
        Err(error) => Err(EvictionResponse::Busy(error)),
    }
}
