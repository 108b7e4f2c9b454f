//! A ReplicaSet that gets a detached pod back deletes its surplus pod at once, and picks one that is
//! not ready. So a replacement that already serves is first taken out of its Services.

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
use crate::drain::snapshot::{Interner, Pod, Service};
use crate::k8s::{Kind, ListOptions, Operator, Requirement, Selector, Str, decode};

const POLL: Duration = Duration::from_millis(250);
/// Time for two of the kubelet's status passes: one puts the detached pod back into its Services,
/// and one may undo a withdrawal.
const STATUS_PASSES: Duration = Duration::from_secs(22);
const SERVICE_NAME: &str = "kubernetes.io/service-name";

struct Replica {
    pod: Pod,
    /// The Services that send it requests.
    serves: BTreeSet<Str>,
}

struct Observation {
    detached: Replica,
    /// The ReplicaSet's active pods.
    attached: Vec<Replica>,
    desired: usize,
    /// The Services that select any of them.
    services: BTreeSet<Str>,
}

enum Step<'o> {
    Restore,
    Wait,
    Withdraw(&'o Pod),
    /// The surplus pod is out of its Services.
    Settle(&'o Pod),
}

/// Returns once the detached pod can go back with no request lost, or nothing more can be done about
/// that: the restore matters more. `patience` is for each request.
pub async fn withdraw(
    client: &Client,
    detached: &Pod,
    settle: Duration,
    patience: Duration,
    tell: &impl Fn(Event),
) {
    let started = Instant::now();
    let local = timeout(patience, local_services(client, detached)).await.unwrap_or_default();
    let mut services = BTreeSet::new();
    let mut timer = SettleTimer::default();
    let mut told = None;
    let mut version = None;
    while started.elapsed() < STATUS_PASSES.saturating_add(settle) {
        let Ok(Ok(Some(seen))) = timeout(patience, observe(client, detached, &services)).await
        else {
            return;
        };
        match seen.next_step(&local) {
            Step::Restore => return,
            _ if settle.is_zero() && !seen.detached.pod.is_withdrawn() => return,
            Step::Wait => timer.note_back(Instant::now()),
            Step::Withdraw(surplus) => {
                timer.note_back(Instant::now());
                let _ = timeout(patience, reserve(client, surplus)).await;
                match timeout(patience, client.send(&pod::withdraw(surplus))).await {
                    Ok(Ok(_)) if told.replace(surplus.key()) != Some(surplus.key()) => {
                        tell(Event::Withdrawing(surplus.key()));
                    }
                    Ok(Ok(_)) => {}
                    Ok(Err(error)) if error.is_transient() || error.code() == Some(409) => {}
                    _ => return,
                }
            }
            Step::Settle(surplus) => {
                let now = Instant::now();
                // The kubelet and another run could each have written since the last look.
                let earlier = version.replace(surplus.resource_version.clone());
                if earlier.as_ref() != Some(&surplus.resource_version) {
                    timer.note_back(now);
                }
                timer.note_out(now);
                if timer.has_settled(settle, now) {
                    return;
                }
            }
        }
        services = seen.services;
        sleep(POLL).await;
    }
}

/// Keeps other evictors from the place that the surplus pod makes in its PDB, where that can be done.
async fn reserve(client: &Client, surplus: &Pod) {
    let pdbs = reservation::pdbs(client, &ListOptions::namespace(&surplus.namespace)).await;
    if let Some(pdb) = pdbs.iter().flatten().find(|pdb| pdb.covers(surplus)) {
        let _ = reservation::reserve(client, surplus, &pdb.metadata.name).await;
    }
}

/// The `Local` Services of the pod's namespace, as far as they can be read.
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
    /// `local` are the Services that need an endpoint on each node that gets their requests.
    fn next_step(&self, local: &BTreeSet<Str>) -> Step<'_> {
        let all = || self.attached.iter().chain([&self.detached]);
        let has_failed_pod = all().any(|it| !it.pod.is_ready() && !it.pod.is_withdrawn());
        let is_replaced = self.attached.len() >= self.desired;
        // Of two pods that are not ready, the ReplicaSet may as well delete the healthy one.
        if is_replaced && has_failed_pod && self.detached.pod.is_withdrawn() {
            return Step::Wait;
        }
        if self.services.is_empty() || !is_replaced || has_failed_pod {
            return Step::Restore;
        }
        // The detached pod is itself the surplus where a rollout has emptied its ReplicaSet.
        let surplus =
            self.attached.iter().max_by_key(|it| (it.pod.is_withdrawn(), it.pod.ready_since));
        let surplus = surplus.unwrap_or(&self.detached);
        let others = || all().filter(|it| it.pod.uid != surplus.pod.uid);
        let is_spare = |service| others().any(|it| it.serves.contains(service));
        let is_spare_on_node = |service| {
            others()
                .any(|other| other.pod.node == surplus.pod.node && other.serves.contains(service))
        };
        if others().any(|it| it.pod.is_withdrawn()) {
            Step::Wait
        } else if surplus.pod.is_withdrawn() {
            if surplus.serves.is_empty() { Step::Settle(&surplus.pod) } else { Step::Wait }
        } else if self.attached.is_empty() {
            Step::Restore
        } else if !surplus.serves.iter().all(is_spare) {
            Step::Wait
        } else if surplus.serves.intersection(local).all(is_spare_on_node) {
            Step::Withdraw(&surplus.pod)
        } else {
            Step::Restore
        }
    }
}

/// `None` if the pod is no longer detached. `services` narrows the search, once they are known.
async fn observe(
    client: &Client,
    pod: &Pod,
    services: &BTreeSet<Str>,
) -> Result<Option<Observation>, ApiError> {
    let by_name = ListOptions {
        fields: Some(format!("metadata.name={}", pod.name)),
        ..ListOptions::namespace(&pod.namespace)
    };
    let same = |it: &Replica| it.pod.uid == pod.uid && it.pod.is_active();
    let Some(mut detached) = replicas(client, &by_name).await?.into_iter().find(same) else {
        return Ok(None);
    };
    let Some(record) = detached.pod.detached() else { return Ok(None) };
    let by_hash = labelled(&pod.namespace, HASH, [record.hash.clone()]);
    let by_service = labelled(&pod.namespace, SERVICE_NAME, services.iter().cloned());
    let (mut attached, slices, desired) = futures::try_join!(
        replicas(client, &by_hash),
        endpoint_slices(client, &by_service),
        desired(client, &pod.namespace, &record)
    )?;
    attached.retain(|it| {
        let owner = it.pod.controller.as_deref();
        it.pod.is_active() && owner.is_some_and(|owner| owner.uid == record.replica_set.uid)
    });
    let mut services = BTreeSet::new();
    for slice in &slices {
        let Some(service) = slice.metadata.labels.as_ref().and_then(|it| it.get(SERVICE_NAME))
        else {
            continue;
        };
        for endpoint in slice.endpoints.iter().flatten() {
            let uid = endpoint.target_ref.as_ref().and_then(|it| it.uid.as_deref());
            let mut all = attached.iter_mut().chain([&mut detached]);
            if let Some(replica) = all.find(|it| uid == Some(it.pod.uid.as_str())) {
                services.insert(Str::from(service));
                replica.serves.extend(is_serving(endpoint).then(|| Str::from(service)));
            }
        }
    }
    Ok(Some(Observation { detached, attached, desired, services }))
}

/// Unlike `ready`, `serving` follows the pod even under `publishNotReadyAddresses`.
fn is_serving(endpoint: &Endpoint) -> bool {
    endpoint.conditions.as_ref().and_then(|it| it.serving.or(it.ready)) != Some(false)
}

/// Those with one of these values of a label, or with no values, all.
fn labelled(namespace: &str, key: &str, values: impl IntoIterator<Item = Str>) -> ListOptions {
    let values = Vec::from_iter(values);
    let one_of = (!values.is_empty()).then(|| Requirement {
        key: key.into(),
        operator: Operator::In,
        values,
    });
    ListOptions { labels: Selector(Vec::from_iter(one_of)), ..ListOptions::namespace(namespace) }
}

async fn replicas(client: &Client, options: &ListOptions) -> Result<Vec<Replica>, ApiError> {
    let (mut replicas, mut interner) = (Vec::new(), Interner::default());
    let mut keep = |json: &[u8]| {
        let pod = interner.pod(decode(json)?);
        replicas.push(Replica { pod, serves: BTreeSet::new() });
        Ok(())
    };
    client.list(&Kind::POD, options, &mut keep).await?;
    Ok(replicas)
}

async fn endpoint_slices(
    client: &Client,
    options: &ListOptions,
) -> Result<Vec<EndpointSlice>, ApiError> {
    let mut slices = Vec::new();
    let mut keep = |json: &[u8]| decode(json).map(|slice| slices.push(slice));
    client.list(&Kind::ENDPOINT_SLICE, options, &mut keep).await?;
    Ok(slices)
}

async fn desired(client: &Client, namespace: &str, record: &Detached) -> Result<usize, ApiError> {
    let get = Request::get(&Kind::REPLICA_SET.object_path(namespace, &record.replica_set.name));
    let replicas = match client.read_as::<Value>(&get).await {
        Err(error) if error.code() == Some(403) => return Ok(record.ready),
        read => read?["spec"]["replicas"].as_u64(),
    };
    Ok(replicas.and_then(|it| it.try_into().ok()).unwrap_or(1))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::drain::sample::{self, node, pod};

    /// A pod is `s`erving, `j`oining its Service, `l`eaving it, `w`ithdrawn, or `f`ailing.
    fn replica(position: usize, state: char) -> Replica {
        let cluster = sample::cluster([node("a"), pod(&position.to_string(), "a", json!({}))]);
        let since = jiff::Timestamp::from_second(position as i64).ok();
        let ready_since = since.filter(|_| "sj".contains(state));
        let pod = Pod { ready_since, ..cluster.pods.all()[0].clone() };
        Replica {
            pod: if "lw".contains(state) { sample::withdrawn(pod) } else { pod },
            serves: BTreeSet::from_iter("sl".contains(state).then(|| "web".into())),
        }
    }

    #[test]
    fn a_nodes_last_endpoint_of_a_local_service_is_not_withdrawn() {
        let services = BTreeSet::from([Str::from("web")]);
        for (node, is_withdrawn) in [("a", true), ("b", false)] {
            let mut replacement = replica(1, 's');
            replacement.pod.node = node.into();
            let seen = Observation {
                detached: replica(0, 's'),
                attached: vec![replacement],
                desired: 1,
                services: services.clone(),
            };
            assert_eq!(matches!(seen.next_step(&services), Step::Withdraw(_)), is_withdrawn);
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
            let mut replicas = pods.chars().enumerate().map(|(at, state)| replica(at, state));
            let (detached, attached) = (replicas.next().unwrap(), replicas.collect());
            let seen = Observation { detached, attached, desired, services: ["web".into()].into() };
            let step = match seen.next_step(&BTreeSet::new()) {
                Step::Restore => "restore".into(),
                Step::Wait => "wait".into(),
                Step::Withdraw(pod) => format!("withdraw {}", pod.name),
                Step::Settle(pod) => format!("settle {}", pod.name),
            };
            assert_eq!(step, expected, "{pods} of {desired}");
        }
    }
}
