//! Rolls a surge back.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;

use super::{pod, surplus};
use crate::cluster::retry;
use crate::cluster::{ApiError, Client};
use crate::drain::events::{Event, Observer};
use crate::drain::snapshot::Pod;

/// Gives detached pods back to their ReplicaSets, each once its replacement has been out of its
/// Services for `settle`. Returns for each whether there was one to give back.
pub async fn restore_all<'p>(
    client: &Client,
    pods: &'p [Pod],
    settle: Duration,
    patience: Duration,
    observer: &mut impl Observer,
) -> Vec<(&'p Pod, Result<bool, ApiError>)> {
    // Two pods of one ReplicaSet would count on the same surplus pod, so they take turns.
    let mut by_replica_set: BTreeMap<_, Vec<&Pod>> = BTreeMap::new();
    for pod in pods {
        let owner = pod.controller.as_deref().map(|it| it.uid.clone());
        let owner = pod.detached().map(|it| it.replica_set.uid).or(owner);
        by_replica_set.entry(owner).or_default().push(pod);
    }
    let observer = RefCell::new(observer);
    let tell = |event: Event| observer.borrow_mut().event(&event);
    let in_turn = async |pods: Vec<&'p Pod>| {
        let mut results = Vec::new();
        for pod in pods {
            surplus::withdraw(client, pod, settle, patience, &tell).await;
            let restored = restore(client, pod, patience).await;
            if matches!(restored, Ok(true)) {
                tell(Event::Restored(pod.name.clone()));
            }
            results.push((pod, restored));
        }
        results
    };
    let results = join_all(by_replica_set.into_values().map(in_turn)).await;
    let mut results: Vec<_> = results.into_iter().flatten().collect();
    results.sort_by_key(|(pod, _)| pod.key());
    results
}

async fn restore(client: &Client, pod: &Pod, patience: Duration) -> Result<bool, ApiError> {
    let mut tried = false;
    let attempt = async || {
        let Some(now) = pod::read_again(client, pod).await? else { return Ok(false) };
        let Some(record) = now.detached() else { return Ok(tried) };
        tried = true;
        client.send(&pod::restore(&now, &record)).await.map(|_| true)
    };
    retry(patience, attempt).await
}
