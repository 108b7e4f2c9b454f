//! Which pods are the endpoints of Services, and which traffic a node can leave before its command.
//! A node leaves a load balancer, and a pod its Services, only where another node serves.
//!
//! To *withdraw* a pod is to mark it not ready, so that it leaves its Services.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::cache::Cache;
use super::objects::{Node, Pod};
use crate::drain::Service;
use crate::k8s::Str;

/// A Service, and the ready pods that it selects.
pub(crate) struct Endpoints<'a> {
    pub service: &'a Service,
    pub ready_pods: Vec<&'a Pod>,
}

/// One label, in one namespace.
#[derive(PartialEq, Eq, Hash)]
struct NamespacedLabel<'a> {
    namespace: &'a str,
    key: &'a str,
    value: &'a str,
}

/// Finds the ready pods of each Service, in one pass over the pods.
pub(crate) fn endpoints<'a>(
    services: impl Iterator<Item = &'a Service>,
    pods: impl Iterator<Item = &'a Pod>,
) -> Vec<Endpoints<'a>> {
    let mut all = Vec::new();
    // Each Service is filed under one label of its selector: the one that has the fewest Services.
    let mut indexes_by_label: FxHashMap<NamespacedLabel<'a>, Vec<usize>> = FxHashMap::default();
    for service in services {
        let namespace = service.metadata.namespace.as_str();
        let selector = service.spec.selector.iter();
        let labels = selector.map(|(key, value)| NamespacedLabel { namespace, key, value });
        let rarest = labels.min_by_key(|label| indexes_by_label.get(label).map_or(0, Vec::len));
        if let Some(label) = rarest {
            indexes_by_label.entry(label).or_default().push(all.len());
        }
        all.push(Endpoints { service, ready_pods: Vec::new() });
    }
    if indexes_by_label.is_empty() {
        return all;
    }
    for pod in pods.filter(|pod| pod.is_ready()) {
        for (key, value) in pod.labels.iter() {
            let label = NamespacedLabel { namespace: &pod.namespace, key, value };
            for &index in indexes_by_label.get(&label).into_iter().flatten() {
                if all[index].service.selects(&pod.labels) {
                    all[index].ready_pods.push(pod);
                }
            }
        }
    }
    all
}

/// Whether the node is a target of a load balancer, and each such balancer has another target.
pub(crate) fn should_leave_balancers(node: &Node, cache: &Cache) -> bool {
    if !node.is_ready || node.is_excluded_from_balancers() {
        return false;
    }
    let is_other_target =
        |other: &Node| can_serve_instead(other, node) && !other.is_excluded_from_balancers();
    let balanced = || cache.services().filter(|service| is_balanced_over_nodes(service));

    // With the policy Cluster every node is a target, and with Local only those that have a pod.
    let mut is_target = balanced().any(|service| !service.is_external_local());
    let local_services = balanced().filter(|service| service.is_external_local());
    for local in endpoints(local_services, cache.pods()) {
        if local.ready_pods.iter().any(|pod| pod.node == node.name) {
            if !local.nodes(cache).any(is_other_target) {
                return false;
            }
            is_target = true;
        }
    }
    is_target && cache.nodes().any(is_other_target)
}

/// The UIDs of the node's DaemonSet pods that are behind a Service, and that each of their Services
/// can do without.
pub(crate) fn pods_to_withdraw(
    node: &Node,
    has_left_balancers: bool,
    cache: &Cache,
) -> BTreeSet<Str> {
    let daemons: Vec<&Pod> =
        cache.pods_on(&node.name).filter(|pod| pod.is_daemon() && pod.is_ready()).collect();
    // A Service that publishes unready addresses keeps a withdrawn pod, so it has no say.
    let services = cache.services().filter(|service| {
        !service.spec.publish_not_ready_addresses && daemons.iter().any(|pod| selects(service, pod))
    });
    let all = endpoints(services, cache.pods());

    let mut uids = BTreeSet::new();
    for pod in &daemons {
        let mut of_pod = all.iter().filter(|endpoints| selects(endpoints.service, pod)).peekable();
        let is_behind_service = of_pod.peek().is_some();
        if is_behind_service
            && of_pod.all(|endpoints| endpoints.can_do_without(node, has_left_balancers, cache))
        {
            uids.insert(pod.uid.clone());
        }
    }
    uids
}

impl Endpoints<'_> {
    /// The node of each ready pod.
    fn nodes<'c>(&self, cache: &'c Cache) -> impl Iterator<Item = &'c Node> {
        self.ready_pods.iter().filter_map(|pod| cache.node(&pod.node))
    }

    /// Whether the Service loses no request if its pods on this node leave it. With a traffic policy
    /// of Local, the node would drop what its own pods or a load balancer send it.
    fn can_do_without(&self, node: &Node, has_left_balancers: bool, cache: &Cache) -> bool {
        let service = self.service;
        // Whatever stands in front of a NodePort may not respect the node's label.
        let gets_external_traffic = !has_left_balancers || service.spec.r#type != "LoadBalancer";
        let needs_local_pod =
            service.is_internal_local() || (service.is_external_local() && gets_external_traffic);
        !needs_local_pod && self.nodes(cache).any(|other| can_serve_instead(other, node))
    }
}

/// A cordoned node does not count, because it may be about to go down too.
fn can_serve_instead(other: &Node, node: &Node) -> bool {
    other.name != node.name && !other.is_unavailable()
}

fn selects(service: &Service, pod: &Pod) -> bool {
    service.metadata.namespace == pod.namespace && service.selects(&pod.labels)
}

/// Whether a load balancer may send the Service's requests to nodes. An Ingress does for a NodePort.
fn is_balanced_over_nodes(service: &Service) -> bool {
    ["LoadBalancer", "NodePort"].contains(&service.spec.r#type.as_str())
}
