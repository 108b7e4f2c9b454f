//! Reads the scale of custom controllers.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::cluster::{self, Discovery, Gap, Known, Request, Source};
use crate::concurrent::try_join_all;
use crate::drain::snapshot::{Controller, Listing, Pdb, Pod};
use crate::k8s::{OwnerReference, Str};

/// Reads the replicas of each custom controller of a pod with a PDB, which the PDB's arithmetic
/// needs. Returns them by the controller's UID.
pub(crate) async fn custom_scales(
    source: &Source,
    pods: &[&Pod],
    pdbs: &Listing<Pdb>,
) -> Result<Vec<(Str, Known<Option<u32>>)>, cluster::Error> {
    let mut owners: BTreeMap<&Str, (&Str, &OwnerReference)> = BTreeMap::new();
    for pod in pods {
        if let Some(owner) = pod.controller.as_deref()
            && Controller::of(owner).is_none()
            && pdbs.within(&pod.namespace).is_ok_and(|mut pdbs| pdbs.any(|pdb| pdb.covers(pod)))
        {
            owners.insert(&owner.uid, (&pod.namespace, owner));
        }
    }
    let read = owners.into_iter().map(async |(uid, (namespace, owner))| {
        Ok((uid.clone(), scale(source, namespace, owner).await?))
    });
    try_join_all(read).await
}

/// Reads a controller's `scale` subresource. The inner `Ok(None)` means that it has none.
async fn scale(
    source: &Source,
    namespace: &str,
    owner: &OwnerReference,
) -> Result<Known<Option<u32>>, cluster::Error> {
    let Some(server) = &source.server else {
        return Ok(Err(Gap::NotInInput { kind: format!("scale of {}", owner.kind).into() }));
    };
    let kind = match Discovery::of(server).kind(&owner.api_version, &owner.kind).await {
        Ok(Some(kind)) => kind,
        Ok(None) => return Ok(Ok(None)),
        Err(error) if error.code() == Some(403) => {
            let resource = format!("the discovery document of {}", owner.api_version);
            return Ok(Err(Gap::Forbidden { verb: "get", resource, namespace: None }));
        }
        Err(error) => return Err(error.into()),
    };
    let path = format!("{}/scale", kind.object_path(namespace, &owner.name));
    match server.read_as::<Value>(&Request::get(&path)).await {
        Ok(scale) => Ok(Ok(scale["spec"]["replicas"].as_u64().unwrap_or(0).try_into().ok())),
        Err(error) if error.code() == Some(404) => Ok(Ok(None)),
        Err(error) if error.code() == Some(403) => Ok(Err(Gap::Forbidden {
            verb: "get",
            resource: format!("{}/scale", kind.resource()),
            namespace: Some(namespace.into()),
        })),
        Err(error) => Err(error.into()),
    }
}
