//! Waits until no pod of a workload's old template is left.

use std::time::Duration;

use serde::de::IgnoredAny;

use super::Error;
use super::object_write::Write;
use crate::cluster::{Client, Request};
use crate::k8s::{Kind, ListOptions, PartialObjectMeta, RolloutState, Workload, decode};
use crate::words;

const POLL: Duration = Duration::from_millis(300);

/// Waits for the workload that `write` changed. A `limit` of zero is none.
pub(super) async fn wait(server: &Client, write: &Write, limit: Duration) -> Result<(), Error> {
    let started = tokio::time::Instant::now();
    while let Some(obstacle) = obstacle(server, write).await? {
        if !limit.is_zero() && started.elapsed() >= limit {
            return Err(Error::Rollout { target: write.target.clone(), limit, obstacle });
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

/// What the rollout still waits for, if anything. New pods need not be ready:
/// they may be waiting for a right that the next fix grants.
async fn obstacle(server: &Client, write: &Write) -> Result<Option<String>, Error> {
    let workload: Workload<IgnoredAny> = server.read_as(&Request::get(&write.path())).await?;
    match workload.rollout() {
        RolloutState::Unobserved => {
            return Ok(Some("its controller has not seen the change".into()));
        }
        RolloutState::InProgress { old_pods } => {
            let old = words::count(old_pods as usize, "pod");
            return Ok(Some(format!("it still has {old} of the old template")));
        }
        RolloutState::Complete => {}
    }
    // The status does not count a pod that is terminating, but its process still runs.
    let query =
        ListOptions { labels: workload.spec.selector, ..ListOptions::namespace(write.namespace()) }
            .metadata();
    let mut terminating = 0;
    let mut count = |json: &[u8]| {
        decode(json).map(|pod: PartialObjectMeta| {
            terminating += usize::from(pod.metadata.deletion_timestamp.is_some())
        })
    };
    server.list(&Kind::POD, &query, &mut count).await?;
    if terminating == 0 {
        return Ok(None);
    }
    Ok(Some(format!("it still has {} terminating", words::count(terminating, "pod"))))
}
