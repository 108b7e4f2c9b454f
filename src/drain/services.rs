//! Which Services send requests to a pod, as the EndpointSlice controller would have it.

use rustc_hash::FxHashMap;

use super::snapshot::{Pod, PodIndex, Service, Snapshot};
use crate::k8s::{Selector, Str};

/// The readiness gates that a balancer puts on pods to which it sends directly. Such a balancer
/// keeps a pod that is marked not ready until the pod terminates.
const DIRECT_BALANCER_GATES: [&str; 3] = [
    "target-health.elbv2.k8s.aws/",
    "target-health.alb.ingress.k8s.aws/",
    "cloud.google.com/load-balancer-neg-ready",
];

/// The annotations that show such a balancer on a Service, each with a part of its value. GKE puts
/// `cloud.google.com/neg: {"ingress": true}` on Services that no balancer uses, so that is no sign.
const DIRECT_BALANCER_ANNOTATIONS: [(&str, &str); 4] = [
    ("service.beta.kubernetes.io/aws-load-balancer-nlb-target-type", "ip"),
    ("service.beta.kubernetes.io/aws-load-balancer-type", "nlb-ip"),
    ("cloud.google.com/neg-status", ""),
    ("cloud.google.com/neg", "exposed_ports"),
];

/// The cluster's Services, indexed by the pods that they select.
pub struct Services<'a> {
    /// Each Service under its namespace and one label of its selector: the one that had the fewest.
    by_label: FxHashMap<(&'a str, &'a str, &'a str), Vec<&'a Service>>,
    pods: PodIndex<'a>,
}

impl<'a> Services<'a> {
    pub fn new(cluster: &'a Snapshot) -> Self {
        let mut by_label: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for service in cluster.services.seen() {
            let namespace = service.metadata.namespace.as_str();
            let labels = service.spec.selector.iter();
            let labels = labels.map(|(key, value)| (namespace, key.as_str(), value.as_str()));
            if let Some(label) = labels.min_by_key(|label| by_label.get(label).map_or(0, Vec::len))
            {
                by_label.entry(label).or_default().push(service);
            }
        }
        Self { by_label, pods: PodIndex::new(&cluster.pods) }
    }

    /// The Services that select the pod, in order of name.
    pub fn selecting(&self, pod: &Pod) -> Vec<&'a Service> {
        let labels = pod.labels.iter();
        let labels = labels.map(|(key, value)| (&*pod.namespace, key.as_str(), value.as_str()));
        let candidates = labels.filter_map(|label| self.by_label.get(&label)).flatten();
        let mut services: Vec<_> =
            candidates.copied().filter(|service| service.selects(&pod.labels)).collect();
        services.sort_by_key(|service| &service.metadata.name);
        services
    }

    /// The pod's Services that stop sending it requests once it is not ready.
    pub fn respecting_readiness(&self, pod: &Pod) -> Vec<&'a Service> {
        let mut services = self.selecting(pod);
        services.retain(|service| !service.spec.publish_not_ready_addresses);
        services
    }

    /// How many of the pod's Services are behind a balancer that sends straight to the pod.
    pub fn direct_balancers(&self, pod: &Pod) -> usize {
        let is_direct = |service: &&Service| {
            DIRECT_BALANCER_ANNOTATIONS.iter().any(|(key, part)| {
                service.metadata.annotations.get(key).is_some_and(|value| value.contains(part))
            })
        };
        let has_gate = pod.spec.readiness_gates.iter().any(|gate| {
            DIRECT_BALANCER_GATES.iter().any(|prefix| gate.condition_type.starts_with(prefix))
        });
        self.selecting(pod).into_iter().filter(is_direct).count().max(has_gate.into())
    }

    /// Counts the Service's ready pods on this node, or with `None`, on any.
    pub fn ready_endpoints(&self, service: &Service, node: Option<&Str>) -> usize {
        let selector = Selector::from(&service.spec.selector);
        let pods = self.pods.matching(Some(&service.metadata.namespace), &selector);
        let is_counted = |pod: &Pod| pod.is_ready() && node.is_none_or(|node| pod.node == *node);
        pods.iter().filter(|pod| is_counted(pod)).count()
    }
}

/// The sets of endpoints that must each keep a ready one while a pod is withdrawn: all those of
/// each of its Services, and for a `Local` Service also those on the pod's node.
pub(crate) fn endpoint_sets<'s, 'p>(
    services: Vec<&'s Service>,
    pod: &'p Pod,
) -> Vec<(&'s Service, Option<&'p Str>)> {
    let mut sets = Vec::new();
    for service in services {
        sets.push((service, None));
        if service.is_local() {
            sets.push((service, Some(&pod.node)));
        }
    }
    sets
}
