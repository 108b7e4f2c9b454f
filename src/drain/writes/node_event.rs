//! Events on a node, by which colleagues see who took it out of service, and why.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};

use super::MANAGER;
use crate::authz::caller;
use crate::cluster::{Client, Request};
use crate::k8s::Kind;

/// Where the Events of cluster-scoped objects are kept.
const NAMESPACE: &str = "default";
/// An Event is not worth holding a drain up for longer than this.
const TIMEOUT: Duration = Duration::from_secs(2);

/// What has happened to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeEvent {
    Draining,
    Rolled,
    RollStopped,
}

/// Creates an Event that names the caller and says `why`. Nothing depends on an Event, so a failure is
/// ignored.
pub async fn create(client: &Client, node: &str, event: NodeEvent, why: &str) {
    let send = async {
        let by_user = match caller(client).await {
            Ok(Some(caller)) => format!(" by {}", caller.user),
            Ok(None) | Err(_) => String::new(),
        };
        let object = event.to_object(node, &by_user, why);
        let path = Kind::EVENT.collection_path(Some(NAMESPACE));
        client.send(&Request::post(&path, &serde_json::json!(object))).await
    };
    let _ = tokio::time::timeout(TIMEOUT, send).await;
}

impl NodeEvent {
    fn to_object(self, node: &str, by_user: &str, why: &str) -> Event {
        let (event_type, reason, summary) = match self {
            Self::Draining => ("Normal", "SafeopsDrain", "Cordoned for a drain"),
            Self::Rolled => ("Normal", "SafeopsRolled", "Rolled"),
            Self::RollStopped => ("Warning", "SafeopsRollStopped", "Not fully rolled"),
        };
        let now = Some(Time(jiff::Timestamp::now()));
        let generate_name = Some(format!("{node}-"));
        Event {
            metadata: ObjectMeta { generate_name, ..ObjectMeta::default() },
            involved_object: ObjectReference {
                api_version: Some(Kind::NODE.api_version().to_string()),
                kind: Some(Kind::NODE.name.to_string()),
                name: Some(node.into()),
                // The kubelet puts the name here too, and `kubectl describe node` looks for that.
                uid: Some(node.into()),
                ..ObjectReference::default()
            },
            type_: Some(event_type.into()),
            reason: Some(reason.into()),
            message: Some(format!("{summary}{by_user}: {why}")),
            source: Some(EventSource { component: Some(MANAGER.into()), host: None }),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            ..Event::default()
        }
    }
}
