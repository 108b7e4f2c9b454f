//! Prepares the rollback of a surge, so that it loses no request.
//!
//! A ReplicaSet that gets a detached pod back has one pod too many. It deletes this *surplus* pod at
//! once, and picks one that is not ready. So a replacement that already serves is first taken out of
//! its Services, which also makes it the pod that the ReplicaSet picks.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A withdrawn pod is marked not ready, and then
//! settles: it runs on until the proxies have dropped it.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::{pod, reservation};
use crate::cluster::{ApiError, Client, Request};
use crate::drain::events::Event;
use crate::drain::settle_timer::SettleTimer;
use crate::drain::snapshot::record::{Detached, HASH};
use crate::drain::snapshot::{Pod, Service};
use crate::k8s::{Kind, ListOptions, Operator, Requirement, Selector, Str, decode};

const POLL: Duration = Duration::from_millis(250);
/// Time for two of the kubelet's status passes: one puts the detached pod back into its Services,
/// and one may undo a withdrawal.
const TWO_STATUS_PASSES: Duration = Duration::from_secs(22);
/// The label by which an EndpointSlice names its Service.
const SERVICE_NAME: &str = "kubernetes.io/service-name";

struct Replica {
    pod: Pod,
    /// The names of the Services that send the pod requests.
    serves: BTreeSet<Str>,
}

/// A detached pod and its ReplicaSet at one moment.
struct Observation {
    detached: Replica,
    /// The ReplicaSet's active pods.
    attached: Vec<Replica>,
    /// The ReplicaSet's `spec.replicas`.
    desired: usize,
    /// The names of the Services that have any of these pods as an endpoint, ready or not.
    services: BTreeSet<Str>,
}

/// What to do next in a rollback.
enum Step<'o> {
    /// Give the detached pod back now.
    Restore,
    Wait,
    /// Mark this surplus pod not ready.
    Withdraw(&'o Pod),
    /// This surplus pod is out of its Services, and its settle time is running.
    Settle(&'o Pod),
}

/// Returns once the detached pod can go back with no request lost, or once nothing more can be done
/// about that, since the restore matters more.
pub(crate) async fn withdraw(
    client: &Client,
    detached: &Pod,
    settle: Duration,
    request_timeout: Duration,
    tell: &dyn Fn(Event),
) {
    let started = Instant::now();
    let local_services =
        timeout(request_timeout, local_services(client, detached)).await.unwrap_or_default();
    let mut known_services = BTreeSet::new();
    let mut timer = SettleTimer::default();
    let mut announced_pod = None;
    let mut settling_version = None;
    while started.elapsed() < TWO_STATUS_PASSES.saturating_add(settle) {
        let read = timeout(request_timeout, observe(client, detached, &known_services)).await;
        let Ok(Ok(Some(observation))) = read else { return };
        // With no settle time, the only thing to await is that the detached pod serves again.
        if settle.is_zero() && !observation.detached.pod.is_withdrawn() {
            return;
        }
        match observation.next_step(&local_services) {
            Step::Restore => return,
            Step::Wait => timer.note_back(Instant::now()),
            Step::Withdraw(surplus) => {
                timer.note_back(Instant::now());
                let _ = timeout(request_timeout, reserve_place(client, surplus)).await;
                match timeout(request_timeout, client.send(&pod::withdraw(surplus))).await {
                    Ok(Ok(_)) if announced_pod != Some(surplus.key()) => {
                        announced_pod = Some(surplus.key());
                        tell(Event::Withdrawing(surplus.key()));
                    }
                    Ok(Ok(_)) => {}
                    Ok(Err(error)) if error.is_transient() || error.code() == Some(409) => {}
                    Ok(Err(_)) | Err(_) => return,
                }
            }
            Step::Settle(surplus) => {
                let now = Instant::now();
                // A new version may mean that the kubelet put the pod back between two polls, and that
                // another run withdrew it again.
                if settling_version.as_ref() != Some(&surplus.resource_version) {
                    settling_version = Some(surplus.resource_version.clone());
                    timer.note_back(now);
                }
                timer.note_out(now);
                if timer.has_settled(settle, now) {
                    return;
                }
            }
        }
        known_services = observation.services;
        sleep(POLL).await;
    }
}

/// Keeps other evictors from the place that the surplus pod makes in its PDB, where that can be done.
async fn reserve_place(client: &Client, surplus: &Pod) {
    let namespace = ListOptions::namespace(&surplus.namespace);
    let pdbs = reservation::list_pdbs(client, &namespace).await.unwrap_or_default();
    if let Some(pdb) = pdbs.iter().find(|pdb| pdb.covers(surplus)) {
        let _ = reservation::reserve(client, surplus, &pdb.metadata.name).await;
    }
}

/// The names of the `Local` Services in the pod's namespace, as far as they can be read.
async fn local_services(client: &Client, pod: &Pod) -> BTreeSet<Str> {
    let mut names = BTreeSet::new();
    let mut keep = |json: &[u8]| {
        let service: Service = decode(json)?;
        if service.is_local() {
            names.insert(service.metadata.name);
        }
        Ok(())
    };
    let _ = client.list(&Kind::SERVICE, &ListOptions::namespace(&pod.namespace), &mut keep).await;
    names
}

impl Observation {
    fn replicas(&self) -> impl Iterator<Item = &Replica> {
        self.attached.iter().chain([&self.detached])
    }

    /// `local_services` are those that need an endpoint on each node that gets their requests.
    fn next_step(&self, local_services: &BTreeSet<Str>) -> Step<'_> {
        let has_failed_pod =
            self.replicas().any(|replica| !replica.pod.is_ready() && !replica.pod.is_withdrawn());
        let is_replaced = self.attached.len() >= self.desired;
        // While both are unready, the ReplicaSet may delete the withdrawn pod and keep the failed one.
        if is_replaced && has_failed_pod && self.detached.pod.is_withdrawn() {
            return Step::Wait;
        }
        // The ReplicaSet will delete no pod, or none that gets requests.
        if self.services.is_empty() || !is_replaced || has_failed_pod {
            return Step::Restore;
        }

        let surplus = self.surplus();
        let others: Vec<&Replica> =
            self.replicas().filter(|replica| replica.pod.uid != surplus.pod.uid).collect();
        let has_other_endpoint =
            |service| others.iter().any(|other| other.serves.contains(service));
        let has_other_endpoint_on_node = |service| {
            others
                .iter()
                .any(|other| other.pod.node == surplus.pod.node && other.serves.contains(service))
        };
        if others.iter().any(|other| other.pod.is_withdrawn()) {
            Step::Wait
        } else if surplus.pod.is_withdrawn() {
            if surplus.serves.is_empty() { Step::Settle(&surplus.pod) } else { Step::Wait }
        } else if self.attached.is_empty() {
            Step::Restore
        } else if !surplus.serves.iter().all(has_other_endpoint) {
            Step::Wait
        } else if surplus.serves.intersection(local_services).all(has_other_endpoint_on_node) {
            Step::Withdraw(&surplus.pod)
        } else {
            // Withdrawing a node's last endpoint of a `Local` Service would lose more requests.
            Step::Restore
        }
    }

    /// The pod that is to go: one that is withdrawn already, or else the one that became ready last.
    /// Where a rollout has emptied the ReplicaSet, that is the detached pod itself.
    fn surplus(&self) -> &Replica {
        self.attached
            .iter()
            .max_by_key(|replica| (replica.pod.is_withdrawn(), replica.pod.ready_since))
            .unwrap_or(&self.detached)
    }

    /// Notes which of the pods the slice has, and which of those it sends requests to.
    fn add_endpoints(&mut self, slice: &EndpointSlice) {
        let labels = slice.metadata.labels.as_ref();
        let Some(service) = labels.and_then(|labels| labels.get(SERVICE_NAME)) else { return };
        for endpoint in slice.endpoints.iter().flatten() {
            let uid = endpoint.target_ref.as_ref().and_then(|target| target.uid.as_deref());
            let mut replicas = self.attached.iter_mut().chain([&mut self.detached]);
            let Some(replica) = replicas.find(|replica| uid == Some(replica.pod.uid.as_str()))
            else {
                continue;
            };
            self.services.insert(Str::from(service));
            if is_serving(endpoint) {
                replica.serves.insert(Str::from(service));
            }
        }
    }
}

/// Reads the pod, its ReplicaSet and their EndpointSlices. Returns `None` if the pod is gone or is no
/// longer detached. `known_services` narrows the list of slices, unless it is empty.
async fn observe(
    client: &Client,
    pod: &Pod,
    known_services: &BTreeSet<Str>,
) -> Result<Option<Observation>, ApiError> {
    let by_name = ListOptions {
        fields: Some(format!("metadata.name={}", pod.name)),
        ..ListOptions::namespace(&pod.namespace)
    };
    let listed = pod::list(client, &by_name).await?;
    let current = listed.into_iter().find(|current| current.uid == pod.uid && current.is_active());
    let Some(detached) = current else { return Ok(None) };
    let Some(record) = detached.detached() else { return Ok(None) };

    let by_hash = with_label(&pod.namespace, HASH, vec![record.hash.clone()]);
    let by_service =
        with_label(&pod.namespace, SERVICE_NAME, known_services.iter().cloned().collect());
    let (mut attached, slices, desired) = futures::try_join!(
        pod::list(client, &by_hash),
        list_endpoint_slices(client, &by_service),
        desired_replicas(client, &pod.namespace, &record)
    )?;
    attached.retain(|pod| {
        let owner = pod.controller.as_deref();
        pod.is_active() && owner.is_some_and(|owner| owner.uid == record.replica_set.uid)
    });
    let replica = |pod| Replica { pod, serves: BTreeSet::new() };
    let mut observation = Observation {
        detached: replica(detached),
        attached: attached.into_iter().map(replica).collect(),
        desired,
        services: BTreeSet::new(),
    };
    for slice in &slices {
        observation.add_endpoints(slice);
    }
    Ok(Some(observation))
}

/// Unlike `ready`, `serving` follows the pod even under `publishNotReadyAddresses`.
fn is_serving(endpoint: &Endpoint) -> bool {
    let conditions = endpoint.conditions.as_ref();
    conditions.and_then(|conditions| conditions.serving.or(conditions.ready)).unwrap_or(true)
}

/// A query for the objects that have one of these values of a label, or with no values, for all.
fn with_label(namespace: &str, key: &str, values: Vec<Str>) -> ListOptions {
    let mut query = ListOptions::namespace(namespace);
    if !values.is_empty() {
        query.labels =
            Selector(vec![Requirement { key: key.into(), operator: Operator::In, values }]);
    }
    query
}

async fn list_endpoint_slices(
    client: &Client,
    query: &ListOptions,
) -> Result<Vec<EndpointSlice>, ApiError> {
    let mut slices = Vec::new();
    let mut keep = |json: &[u8]| decode(json).map(|slice| slices.push(slice));
    client.list(&Kind::ENDPOINT_SLICE, query, &mut keep).await?;
    Ok(slices)
}

/// The `spec.replicas` of the detached pod's ReplicaSet. For a caller who may not read that, the number
/// of ready pods before the surge stands in.
async fn desired_replicas(
    client: &Client,
    namespace: &str,
    record: &Detached,
) -> Result<usize, ApiError> {
    let get = Request::get(&Kind::REPLICA_SET.object_path(namespace, &record.replica_set.name));
    let replica_set = match client.read_as::<Value>(&get).await {
        Err(error) if error.code() == Some(403) => return Ok(record.ready),
        read => read?,
    };
    let replicas = replica_set["spec"]["replicas"].as_u64();
    Ok(replicas.and_then(|count| count.try_into().ok()).unwrap_or(1))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::drain::sample::{self, node, pod};

    /// A pod is `s`erving, `j`oining its Service, `l`eaving it, `w`ithdrawn, or `f`ailing.
    fn replica(position: usize, state: char) -> Replica {
        let cluster = sample::cluster([node("a"), pod(&position.to_string(), "a", json!({}))]);
        let mut pod = Pod { ready_since: None, ..cluster.pods.all()[0].clone() };
        match state {
            's' | 'j' => pod.ready_since = jiff::Timestamp::from_second(position as i64).ok(),
            'l' | 'w' => pod = sample::withdrawn(pod),
            _ => {}
        }
        let mut serves = BTreeSet::new();
        if matches!(state, 's' | 'l') {
            serves.insert("web".into());
        }
        Replica { pod, serves }
    }

    #[test]
    fn a_nodes_last_endpoint_of_a_local_service_is_not_withdrawn() {
        let services = BTreeSet::from([Str::from("web")]);
        for (node, is_withdrawn) in [("a", true), ("b", false)] {
            let mut replacement = replica(1, 's');
            replacement.pod.node = node.into();
            let observation = Observation {
                detached: replica(0, 's'),
                attached: vec![replacement],
                desired: 1,
                services: services.clone(),
            };
            assert_eq!(matches!(observation.next_step(&services), Step::Withdraw(_)), is_withdrawn);
        }
    }

    #[test]
    fn the_newest_replica_is_withdrawn_only_while_the_others_serve() {
        // The detached pod comes first.
        for (pods, desired, expected) in [
            ("ss", 1, "withdraw 1"),
            ("sj", 1, "withdraw 1"),
            ("sss", 2, "withdraw 2"),
            ("sl", 1, "wait"),
            ("sw", 1, "settle 1"),
            ("sws", 2, "settle 1"),
            ("ws", 1, "wait"),
            ("js", 1, "wait"),
            ("ww", 1, "wait"),
            ("wf", 1, "wait"),
            ("sf", 1, "restore"),
            ("fs", 1, "restore"),
            ("ss", 2, "restore"),
            ("s", 1, "restore"),
            ("s", 0, "restore"),
        ] {
            let mut replicas =
                pods.chars().enumerate().map(|(position, state)| replica(position, state));
            let detached = replicas.next().unwrap();
            let attached = replicas.collect();
            let observation =
                Observation { detached, attached, desired, services: ["web".into()].into() };
            let step = match observation.next_step(&BTreeSet::new()) {
                Step::Restore => "restore".into(),
                Step::Wait => "wait".into(),
                Step::Withdraw(pod) => format!("withdraw {}", pod.name),
                Step::Settle(pod) => format!("settle {}", pod.name),
            };
            assert_eq!(step, expected, "{pods} of {desired}");
        }
    }
}
