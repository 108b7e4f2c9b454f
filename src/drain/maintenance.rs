//! The single writes that a roll makes around a node's maintenance, outside any drain.

use std::time::Duration;

use super::pod_facts::decode_pod;
pub use super::writes::cordon::Error as CordonError;
use super::writes::{cordon, pod};
use crate::cluster::{ApiError, Client, Request};
use crate::k8s::{Kind, Str};

/// Cordons the node as a drain named `run` would, so that [`uncordon_node`] can lift the cordon.
pub async fn cordon_node(
    client: &Client,
    node: &str,
    run: &Str,
    reason: &Str,
    timeout: Duration,
) -> Result<(), CordonError> {
    let intent =
        cordon::Intent { run: run.clone(), reason: Some(reason.clone()), ..Default::default() };
    cordon::place(client, node, &intent, timeout, |_| {}).await?;
    Ok(())
}

/// Lifts the node's cordon if a drain has placed it. Returns whether the node is schedulable then,
/// or `None` if it does not exist.
pub async fn uncordon_node(
    client: &Client,
    node: &str,
    timeout: Duration,
) -> Result<Option<bool>, CordonError> {
    let before = cordon::lift(client, node, timeout).await?;
    Ok(before.map(|before| !before.cordoned || before.is_ours()))
}

/// Marks the pod not ready if it is ready, so that it leaves its Services.
pub async fn withdraw_pod(client: &Client, namespace: &str, name: &str) -> Result<(), ApiError> {
    let path = Kind::POD.object_path(namespace, name);
    let json = client.read(&Request::get(&path)).await?;
    let current = decode_pod(&json).map_err(|source| ApiError::Malformed { path, source })?;
    if current.is_ready() {
        client.send(&pod::withdraw(&current)).await?;
    }
    Ok(())
}
