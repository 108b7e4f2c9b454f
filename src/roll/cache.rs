//! What the watches of nodes, pods and Services show.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::objects::{Node, Pod, PodState};
use crate::cluster::WatchEvent;
use crate::drain::snapshot::Service;
use crate::k8s::{ObjectRef, Str};

#[derive(Default)]
pub struct Cache {
    nodes: BTreeMap<Str, Node>,
    /// By UID, as are the indexes below.
    pods: FxHashMap<Str, Pod>,
    by_node: FxHashMap<Str, BTreeSet<Str>>,
    unready: BTreeSet<Str>,
    ready: FxHashMap<ObjectRef, usize>,
    /// By UID. A roll goes on without them where it may not list them.
    services: BTreeMap<Str, Service>,
    has_services_answer: bool,
    nodes_watch: Watch,
    pods_watch: Watch,
}

#[derive(Default)]
enum Watch {
    #[default]
    Starting,
    Current,
    Stale(String),
}

impl Cache {
    pub fn apply_node(&mut self, event: WatchEvent<Node>) {
        match event {
            WatchEvent::Replaced(nodes) => {
                self.nodes = nodes.into_iter().map(|node| (node.name.clone(), node)).collect();
                self.nodes_watch = Watch::Current;
            }
            WatchEvent::Applied(node) => drop(self.nodes.insert(node.name.clone(), node)),
            WatchEvent::Deleted(node) => drop(self.nodes.remove(&node.name)),
            WatchEvent::Stale(error) => self.nodes_watch = Watch::Stale(error.to_string()),
        }
    }

    pub fn apply_service(&mut self, event: WatchEvent<Service>) {
        let keyed = |service: Service| (service.metadata.uid.clone(), service);
        match event {
            WatchEvent::Replaced(services) => {
                self.services = services.into_iter().map(keyed).collect();
                self.has_services_answer = true;
            }
            WatchEvent::Applied(service) => self.services.extend([keyed(service)]),
            WatchEvent::Deleted(service) => drop(self.services.remove(&service.metadata.uid)),
            WatchEvent::Stale(error) => self.has_services_answer |= !error.is_transient(),
        }
    }

    pub fn apply_pod(&mut self, event: WatchEvent<Pod>) {
        match event {
            WatchEvent::Replaced(pods) => {
                let earlier = std::mem::take(&mut self.pods);
                (self.by_node, self.unready, self.ready) = Default::default();
                for pod in pods {
                    let before = earlier.get(&pod.uid).map(|it| it.state);
                    self.insert(pod, before);
                }
                self.pods_watch = Watch::Current;
            }
            WatchEvent::Applied(pod) => {
                let before = self.remove(&pod.uid);
                self.insert(pod, before);
            }
            WatchEvent::Deleted(pod) => drop(self.remove(&pod.uid)),
            WatchEvent::Stale(error) => self.pods_watch = Watch::Stale(error.to_string()),
        }
    }

    fn insert(&mut self, mut pod: Pod, before: Option<PodState>) {
        match (before, pod.state) {
            (Some(PodState::Ready | PodState::Withdrawn), PodState::Starting) => {
                pod.state = PodState::Failing("no longer Ready");
            }
            // A container that crashes runs for a moment between its back-offs.
            (Some(failing @ PodState::Failing(_)), PodState::Starting) => pod.state = failing,
            _ if pod.is_ready() => *self.ready.entry(pod.workload.clone()).or_default() += 1,
            _ => {}
        }
        self.unready.extend(pod.is_unready().then(|| pod.uid.clone()));
        self.by_node.entry(pod.node.clone()).or_default().insert(pod.uid.clone());
        self.pods.insert(pod.uid.clone(), pod);
    }

    fn remove(&mut self, uid: &Str) -> Option<PodState> {
        let pod = self.pods.remove(uid)?;
        self.unready.remove(uid);
        self.by_node.get_mut(&pod.node).map(|uids| uids.remove(uid));
        if let Some(ready) = self.ready.get_mut(&pod.workload) {
            *ready -= usize::from(pod.is_ready());
        }
        Some(pod.state)
    }

    /// Why nothing may be concluded from it now.
    pub fn staleness(&self) -> Option<String> {
        let services_watch =
            if self.has_services_answer { Watch::Current } else { Watch::Starting };
        [&self.nodes_watch, &self.pods_watch, &services_watch].into_iter().find_map(|watch| {
            match watch {
                Watch::Starting => Some("the API server".into()),
                Watch::Current => None,
                Watch::Stale(cause) => Some(format!("the API server: {cause}")),
            }
        })
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values()
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.get(name)
    }

    pub fn services(&self) -> impl Iterator<Item = &Service> {
        self.services.values()
    }

    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values()
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Pod> + use<'_> {
        self.by_node.get(node).into_iter().flatten().filter_map(|uid| self.pods.get(uid))
    }

    pub fn unready_pods(&self) -> impl Iterator<Item = &Pod> {
        self.unready.iter().filter_map(|uid| self.pods.get(uid))
    }

    pub fn ready(&self, workload: &ObjectRef) -> usize {
        self.ready.get(workload).copied().unwrap_or_default()
    }

    /// The same for every workload.
    pub fn all_ready(&self) -> &FxHashMap<ObjectRef, usize> {
        &self.ready
    }

    pub fn has_unscheduled_pod(&self, workload: &ObjectRef) -> bool {
        self.pods_on("").any(|pod| pod.is_unready() && pod.workload == *workload)
    }
}
