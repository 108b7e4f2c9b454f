//! The Services and pods that answer admission webhooks.

use std::collections::BTreeMap;

use super::{Phase, Pod, PodIndex, Service, Snapshot, Webhook, WebhookConfiguration};
use crate::cluster::Gap;
use crate::k8s::{Selector, Str};

/// The Services behind admission webhooks.
pub struct Backends<'a>(Vec<Backend<'a>>);

/// One Service, with the webhooks that call it and the pods that answer.
pub struct Backend<'a> {
    pub namespace: &'a Str,
    pub name: &'a Str,
    /// `Ok(None)` for a Service that does not exist.
    pub service: Result<Option<&'a Service>, &'a Gap>,
    pub webhooks: Vec<(&'a WebhookConfiguration, &'a Webhook)>,
    /// The active pods that the Service selects.
    pub pods: Vec<&'a Pod>,
}

impl<'a> Backends<'a> {
    pub fn new(cluster: &'a Snapshot) -> Self {
        let mut by_service: BTreeMap<(&Str, &Str), Vec<_>> = BTreeMap::new();
        for configuration in cluster.webhooks.iter().flatten() {
            for webhook in &configuration.webhooks {
                if let Some(service) = &webhook.client_config.service {
                    let key = (&service.namespace, &service.name);
                    by_service.entry(key).or_default().push((configuration, webhook));
                }
            }
        }
        let index = PodIndex::new(&cluster.pods);
        let mut backends = Vec::new();
        for ((namespace, name), webhooks) in by_service {
            let service = cluster.services.get(namespace, name);
            let mut pods = match service {
                // Without a selector, something else writes the endpoints, so their pods are
                // unknown.
                Ok(Some(found)) if found.spec.selector.is_empty() => continue,
                Ok(Some(found)) => {
                    index.matching(Some(namespace), &Selector::from(&found.spec.selector))
                }
                Ok(None) | Err(_) => Vec::new(),
            };
            pods.retain(|pod| pod.is_active());
            backends.push(Backend { namespace, name, service, webhooks, pods });
        }
        Self(backends)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Backend<'a>> {
        self.0.iter()
    }

    /// Whether the Service of some webhook selects the pod.
    pub fn include(&self, pod: &Pod) -> bool {
        self.0.iter().any(|backend| backend.includes(pod))
    }
}

impl<'a> Backend<'a> {
    /// Whether the Service selects the pod.
    pub fn includes(&self, pod: &Pod) -> bool {
        *self.namespace == pod.namespace
            && matches!(self.service, Ok(Some(service)) if service.selects(&pod.labels))
    }

    /// The pods that get the Service's requests.
    pub fn serving(&self) -> impl Iterator<Item = &'a Pod> {
        let unready_too =
            matches!(self.service, Ok(Some(service)) if service.spec.publish_not_ready_addresses);
        let serves =
            move |pod: &&Pod| pod.is_ready() || (unready_too && pod.phase == Phase::Running);
        self.pods.iter().copied().filter(serves)
    }
}
