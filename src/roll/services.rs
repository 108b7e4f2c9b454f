//! Services, and the pods that are their endpoints.

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::objects::Pod;
use crate::k8s::{DecodeError, Meta, StringMap, decode};

/// What a roll keeps of a Service.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Service {
    pub metadata: Meta,
    pub spec: ServiceSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec {
    /// Empty selects no pod.
    selector: StringMap,
    r#type: ServiceType,
    external_traffic_policy: TrafficPolicy,
    pub publish_not_ready_addresses: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
enum ServiceType {
    LoadBalancer,
    NodePort,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
enum TrafficPolicy {
    Local,
    #[default]
    #[serde(other)]
    Cluster,
}

impl Service {
    pub fn decode(json: &[u8]) -> Result<Self, DecodeError> {
        decode(json)
    }

    pub fn selects(&self, pod: &Pod) -> bool {
        let selector = &self.spec.selector;
        self.metadata.namespace == pod.namespace
            && !selector.is_empty()
            && selector.iter().all(|(key, value)| pod.labels.get(key) == Some(value.as_str()))
    }

    /// Whether a load balancer may send its requests to nodes. An Ingress does so for a NodePort.
    pub fn is_balanced_over_nodes(&self) -> bool {
        self.spec.r#type != ServiceType::Other
    }

    /// Whether a node passes a load balancer's requests only to its own pods.
    pub fn is_node_local(&self) -> bool {
        self.spec.external_traffic_policy == TrafficPolicy::Local
    }
}

/// Each Service with its ready pods.
pub fn endpoints<'s, 'p>(
    services: impl Iterator<Item = &'s Service>,
    pods: impl Iterator<Item = &'p Pod>,
) -> Vec<(&'s Service, Vec<&'p Pod>)> {
    let mut all = Vec::from_iter(services.map(|service| (service, Vec::new())));
    // By namespace, and by the least crowded label of the selector.
    let mut by_label: FxHashMap<(&str, &str, &str), Vec<usize>> = FxHashMap::default();
    for (position, (service, _)) in all.iter().enumerate() {
        let service: &'s Service = service;
        let namespace = service.metadata.namespace.as_str();
        let labels = service.spec.selector.iter();
        let labels = labels.map(|(key, value)| (namespace, key.as_str(), value.as_str()));
        if let Some(label) = labels.min_by_key(|label| by_label.get(label).map_or(0, Vec::len)) {
            by_label.entry(label).or_default().push(position);
        }
    }
    if by_label.is_empty() {
        return all;
    }
    for pod in pods.filter(|pod| pod.is_ready()) {
        for (key, value) in pod.labels.iter() {
            let label = (pod.namespace.as_str(), key.as_str(), value.as_str());
            for position in by_label.get(&label).into_iter().flatten() {
                let (service, ready) = &mut all[*position];
                if service.selects(pod) {
                    ready.push(pod);
                }
            }
        }
    }
    all
}
