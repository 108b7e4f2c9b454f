//! Rolls a surge back.
//!
//! A detached pod has been taken from its ReplicaSet, which then starts another. A withdrawn pod is
//! marked not ready, and then settles: it runs on until the proxies have dropped it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use super::{pod, surplus};
use crate::cluster::{ApiError, Client, retry};
use crate::concurrent::join_all;
use crate::drain::events::{Event, Observer};
use crate::drain::snapshot::Pod;
use crate::k8s::Str;

/// Gives detached pods back to their ReplicaSets, each once its replacement has been out of its
/// Services for `settle`. `timeout` limits each write.
///
/// Returns the pods in order of name, each with whether it was still there to be given back.
pub(crate) async fn restore_all<'p>(
    client: &Client,
    pods: &'p [Pod],
    settle: Duration,
    timeout: Duration,
    observer: &mut dyn Observer,
) -> Vec<(&'p Pod, Result<bool, ApiError>)> {
    // Two pods of one ReplicaSet would count on the same surplus pod, so they take turns.
    let mut by_replica_set: BTreeMap<Option<Str>, Vec<&Pod>> = BTreeMap::new();
    for pod in pods {
        by_replica_set.entry(replica_set_uid(pod)).or_default().push(pod);
    }
    let observer = RefCell::new(observer);
    let tell = |event: Event| observer.borrow_mut().event(&event);
    let restore_in_turn = async |pods: Vec<&'p Pod>| {
        let mut results = Vec::new();
        for pod in pods {
            surplus::withdraw(client, pod, settle, timeout, &tell).await;
            let restored = restore(client, pod, timeout).await;
            if matches!(restored, Ok(true)) {
                tell(Event::Restored(pod.name.clone()));
            }
            results.push((pod, restored));
        }
        results
    };
    let results = join_all(by_replica_set.into_values().map(restore_in_turn)).await;
    let mut results: Vec<_> = results.into_iter().flatten().collect();
    results.sort_by_key(|(pod, _)| pod.key());
    results
}

/// The pod may have been seen last before its detach, and then still has its controller.
fn replica_set_uid(pod: &Pod) -> Option<Str> {
    match pod.detached() {
        Some(record) => Some(record.replica_set.uid),
        None => pod.controller.as_deref().map(|owner| owner.uid.clone()),
    }
}

/// Returns whether the pod was detached, and now is not.
async fn restore(client: &Client, pod: &Pod, timeout: Duration) -> Result<bool, ApiError> {
    let mut has_sent_patch = false;
    let attempt = async || {
        let Some(current) = pod::read_again(client, pod).await? else { return Ok(false) };
        // If the record has gone after a patch was sent, only that patch's reply was lost.
        let Some(record) = current.detached() else { return Ok(has_sent_patch) };
        has_sent_patch = true;
        client.send(&pod::restore(&current, &record)).await?;
        Ok(true)
    };
    retry(timeout, attempt).await
}
