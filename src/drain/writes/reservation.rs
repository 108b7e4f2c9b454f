//! Takes a pod's place in its PDB as the Eviction API does, and releases it again. A place is one of
//! the PDB's `disruptionsAllowed`.
//!
//! Marking a pod not ready uses up a place too, but the disruption controller learns of that late,
//! and forgets it whenever the kubelet marks the pod ready again. An entry in `status.disruptedPods`
//! holds at once and throughout. The controller drops the entry when the pod goes, or after two minutes.
//!
//! A withdrawn pod is marked not ready, and then settles: it runs on until the proxies have dropped
//! it.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::MANAGER;
use super::pod::{api_time, read_again};
use crate::cluster::{ApiError, Client, Request, retry};
use crate::concurrent::join_all;
use crate::drain::snapshot::{Pdb, Pod};
use crate::k8s::{Kind, ListOptions, Str, decode};

/// The limit on one change to a PDB's status, with its retries.
const TIMEOUT: Duration = Duration::from_secs(5);
/// An entry of this age is written anew, well before the disruption controller drops it.
const RENEWAL: SignedDuration = SignedDuration::from_secs(60);

/// What a PDB's status means for a pod that is to be withdrawn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// The pod has its place.
    Held,
    /// The pod gets or renews its place by an entry that leaves this many disruptions allowed.
    Free { left: i32 },
    /// There is no place for now, for this reason.
    Refused(String),
    /// The server would refuse to evict the pod once it is not ready.
    OnlyWhileReady,
}

/// A pod that stays on its node, and the PDB whose status may still list it as disrupted.
pub(crate) struct ReservedPlace {
    pub pod: Pod,
    /// The name of the PDB, which is in the pod's namespace.
    pub pdb: Str,
}

impl Place {
    /// The place that the PDB has for the pod now.
    pub(crate) fn in_pdb(pod: &Pod, pdb: &Pdb, now: Timestamp) -> Self {
        let name = &pdb.metadata.name;
        let status = match &pdb.status {
            Some(status) if !pdb.is_stale() => status,
            _ => {
                let cause = format!("The disruption budget {name} is still being processed");
                return Self::Refused(cause);
            }
        };
        let entry = status.disrupted_pods.get(&pod.name);
        // A pod with an entry is already left out of the healthy pods.
        let can_spare_pod = match entry {
            Some(_) => status.current_healthy >= status.desired_healthy,
            None => status.disruptions_allowed > 0,
        };
        if !can_spare_pod {
            return Self::Refused(format!(
                "The disruption budget {name} needs {} healthy pods and has {} currently",
                status.desired_healthy, status.current_healthy
            ));
        }
        // Under a PDB that requires no healthy pod, the Eviction API charges even for an unready pod.
        // So the eviction needs a second place, besides the one that the withdrawal takes.
        let needs_two_places = status.desired_healthy == 0 && !pdb.always_allows_unready();
        match entry {
            Some(Some(since)) if now.duration_since(*since) < RENEWAL => Self::Held,
            Some(_) => Self::Free { left: status.disruptions_allowed },
            None if needs_two_places && status.disruptions_allowed == 1 => Self::OnlyWhileReady,
            None => Self::Free { left: status.disruptions_allowed - 1 },
        }
    }
}

/// Takes the pod's place if it is free, and so never returns [`Place::Free`]. A pod that can no
/// longer be spared loses a place that it had, so that its PDB counts it again.
pub(crate) async fn reserve(client: &Client, pod: &Pod, pdb_name: &Str) -> Result<Place, ApiError> {
    retry(TIMEOUT, async || {
        let Some(pdb) = read(client, &pod.namespace, pdb_name).await? else {
            return Ok(Place::Held);
        };
        let now = Timestamp::now();
        match Place::in_pdb(pod, &pdb, now) {
            Place::Free { left } => {
                let entry = json!({pod.name.as_str(): api_time(now)});
                let status = json!({"disruptionsAllowed": left, "disruptedPods": entry});
                client.send(&status_patch(&pdb, status)).await?;
                Ok(Place::Held)
            }
            refused @ Place::Refused(_) => {
                remove_entry(client, pod, &pdb).await?;
                Ok(refused)
            }
            place => Ok(place),
        }
    })
    .await
}

/// Gives back the place of a pod that stays. The controller then works out what is allowed.
pub(crate) async fn release(client: &Client, pod: &Pod, pdb_name: &Str) -> Result<(), ApiError> {
    retry(TIMEOUT, async || match read(client, &pod.namespace, pdb_name).await? {
        Some(pdb) => remove_entry(client, pod, &pdb).await,
        None => Ok(()),
    })
    .await
}

/// Gives back as many of these places as it can. The rest expire within two minutes.
pub(crate) async fn release_all(client: &Client, places: &[ReservedPlace]) {
    join_all(places.iter().map(|place| release(client, &place.pod, &place.pdb))).await;
}

pub(crate) async fn list_pdbs(client: &Client, query: &ListOptions) -> Result<Vec<Pdb>, ApiError> {
    let mut pdbs = Vec::new();
    let mut keep = |json: &[u8]| decode(json).map(|pdb| pdbs.push(pdb));
    client.list(&Kind::PDB, query, &mut keep).await?;
    Ok(pdbs)
}

/// Reads one PDB by a list, since `list` is the one right on PDBs that a drain asks for.
async fn read(client: &Client, namespace: &str, name: &Str) -> Result<Option<Pdb>, ApiError> {
    let fields = Some(format!("metadata.name={name}"));
    let by_name = ListOptions { fields, ..ListOptions::namespace(namespace) };
    Ok(list_pdbs(client, &by_name).await?.pop())
}

/// Removes the pod's entry from the PDB's status. The entry of a terminating pod stays, as the
/// controller may still count that pod as healthy.
async fn remove_entry(client: &Client, pod: &Pod, pdb: &Pdb) -> Result<(), ApiError> {
    if pdb.lists_as_disrupted(pod) && read_again(client, pod).await?.is_some() {
        client
            .send(&status_patch(pdb, json!({"disruptedPods": {pod.name.as_str(): null}})))
            .await?;
    }
    Ok(())
}

/// A patch that the server applies only if the PDB is still as it was read.
fn status_patch(pdb: &Pdb, status: Value) -> Request {
    let path = Kind::PDB.object_path(&pdb.metadata.namespace, &pdb.metadata.name) + "/status";
    let metadata = json!({"resourceVersion": pdb.metadata.resource_version});
    Request::merge_patch(&path, &json!({"metadata": metadata, "status": status}))
        .parameter("fieldManager", MANAGER)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::drain::sample::{self, node, pod, with};

    #[test]
    fn a_place_is_free_only_where_the_eviction_api_would_give_it() {
        let cluster = sample::cluster([node("a"), pod("web-0", "a", json!({}))]);
        let now: Timestamp = "2030-01-01T00:02:00Z".parse().unwrap();
        let entry = |time: &str| json!({"disruptionsAllowed": 0, "disruptedPods": {"web-0": time}});
        let fresh = entry("2030-01-01T00:01:30Z");
        let counts = json!({"currentHealthy": 3, "desiredHealthy": 2, "disruptionsAllowed": 1});
        let base = json!({"status": with(counts, json!({"observedGeneration": 2}))});
        for (status, expected) in [
            (json!({}), "Free { left: 0 }"),
            (json!({"disruptionsAllowed": 0}), "Refused"),
            (json!({"observedGeneration": 1}), "Refused"),
            (Value::Null, "Refused"),
            (fresh.clone(), "Held"),
            (with(fresh, json!({"currentHealthy": 1})), "Refused"),
            (entry("2030-01-01T00:00:30Z"), "Free { left: 0 }"),
            (json!({"desiredHealthy": 0}), "OnlyWhileReady"),
            (json!({"desiredHealthy": 0, "disruptionsAllowed": 3}), "Free { left: 2 }"),
        ] {
            let pdb = with(base.clone(), json!({"metadata": {"generation": 2}, "status": status}));
            let place =
                Place::in_pdb(&cluster.pods.all()[0], &serde_json::from_value(pdb).unwrap(), now);
            assert!(format!("{place:?}").starts_with(expected), "{status}: {place:?}");
        }
    }
}
