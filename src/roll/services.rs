//! Services, and the pods that are their endpoints.

use rustc_hash::FxHashMap;

use super::objects::Pod;
use crate::drain::snapshot::Service;

pub fn selects(service: &Service, pod: &Pod) -> bool {
    service.metadata.namespace == pod.namespace && service.selects(&pod.labels)
}

/// Whether a load balancer may send its requests to nodes. An Ingress does so for a NodePort.
pub fn is_balanced_over_nodes(service: &Service) -> bool {
    ["LoadBalancer", "NodePort"].contains(&service.spec.r#type.as_str())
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
                if service.selects(&pod.labels) {
                    ready.push(pod);
                }
            }
        }
    }
    all
}
