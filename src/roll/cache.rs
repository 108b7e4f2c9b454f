//! The cluster's nodes, pods and Services as their watches show them, indexed for the state machine.
//!
//! To *withdraw* a pod is to mark it not ready, so that it leaves its Services. An *awaited* text
//! says what is being waited for, as the user is shown it.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::objects::{Node, Pod, PodState};
use crate::cluster::WatchEvent;
use crate::drain::Service;
use crate::k8s::{ObjectRef, Str};

/// What the state machine knows of the cluster.
#[derive(Default)]
pub(crate) struct Cache {
    nodes_by_name: BTreeMap<Str, Node>,
    pods_by_uid: FxHashMap<Str, Pod>,
    /// Pods that have no node yet are under the empty name.
    pod_uids_by_node: FxHashMap<Str, BTreeSet<Str>>,
    unready_pod_uids: BTreeSet<Str>,
    ready_counts: FxHashMap<ObjectRef, usize>,
    services_by_uid: BTreeMap<Str, Service>,
    nodes_watch: WatchState,
    pods_watch: WatchState,
    /// This one never counts as failing, since a roll can go on with no Services, or with old ones.
    services_watch: WatchState,
}

#[derive(Default)]
enum WatchState {
    #[default]
    Starting,
    Current,
    /// The text is the error.
    Failing(String),
}

impl Cache {
    pub(crate) fn apply_node(&mut self, event: WatchEvent<Node>) {
        match event {
            WatchEvent::Replaced(nodes) => {
                self.nodes_by_name =
                    nodes.into_iter().map(|node| (node.name.clone(), node)).collect();
                self.nodes_watch = WatchState::Current;
            }
            WatchEvent::Applied(node) => {
                self.nodes_by_name.insert(node.name.clone(), node);
            }
            WatchEvent::Deleted(node) => {
                self.nodes_by_name.remove(&node.name);
            }
            WatchEvent::Stale(error) => self.nodes_watch = WatchState::Failing(error.to_string()),
        }
    }

    pub(crate) fn apply_service(&mut self, event: WatchEvent<Service>) {
        match event {
            WatchEvent::Replaced(services) => {
                self.services_by_uid.clear();
                for service in services {
                    self.services_by_uid.insert(service.metadata.uid.clone(), service);
                }
                self.services_watch = WatchState::Current;
            }
            WatchEvent::Applied(service) => {
                self.services_by_uid.insert(service.metadata.uid.clone(), service);
            }
            WatchEvent::Deleted(service) => {
                self.services_by_uid.remove(&service.metadata.uid);
            }
            WatchEvent::Stale(error) if error.is_transient() => {}
            // The caller may not list Services, so there is no list to wait for.
            WatchEvent::Stale(_) => self.services_watch = WatchState::Current,
        }
    }

    pub(crate) fn apply_pod(&mut self, event: WatchEvent<Pod>) {
        match event {
            WatchEvent::Replaced(pods) => {
                let old_pods = std::mem::take(&mut self.pods_by_uid);
                self.pod_uids_by_node.clear();
                self.unready_pod_uids.clear();
                self.ready_counts.clear();
                for pod in pods {
                    let old_state = old_pods.get(&pod.uid).map(|old| old.state);
                    self.insert_pod(pod, old_state);
                }
                self.pods_watch = WatchState::Current;
            }
            WatchEvent::Applied(pod) => {
                let old_state = self.remove_pod(&pod.uid).map(|old| old.state);
                self.insert_pod(pod, old_state);
            }
            WatchEvent::Deleted(pod) => {
                self.remove_pod(&pod.uid);
            }
            WatchEvent::Stale(error) => self.pods_watch = WatchState::Failing(error.to_string()),
        }
    }

    /// Adds the pod to every index. `old_state` tells a pod that is starting from one that is failing.
    fn insert_pod(&mut self, mut pod: Pod, old_state: Option<PodState>) {
        pod.state = match (old_state, pod.state) {
            (Some(PodState::Ready | PodState::Withdrawn), PodState::Starting) => {
                PodState::Failing("no longer Ready")
            }
            // A container that keeps crashing runs for a moment between two back-offs.
            (Some(failing @ PodState::Failing(_)), PodState::Starting) => failing,
            (_, state) => state,
        };
        if pod.is_ready() {
            *self.ready_counts.entry(pod.workload.clone()).or_default() += 1;
        }
        if pod.is_unready() {
            self.unready_pod_uids.insert(pod.uid.clone());
        }
        self.pod_uids_by_node.entry(pod.node.clone()).or_default().insert(pod.uid.clone());
        self.pods_by_uid.insert(pod.uid.clone(), pod);
    }

    fn remove_pod(&mut self, uid: &Str) -> Option<Pod> {
        let pod = self.pods_by_uid.remove(uid)?;
        self.unready_pod_uids.remove(uid);
        if let Some(uids) = self.pod_uids_by_node.get_mut(&pod.node) {
            uids.remove(uid);
        }
        if pod.is_ready()
            && let Some(count) = self.ready_counts.get_mut(&pod.workload)
        {
            *count -= 1;
        }
        Some(pod)
    }

    /// Whether every watch works. Nothing may be concluded from the cache otherwise.
    pub(crate) fn is_current(&self) -> bool {
        self.watches().iter().all(|watch| matches!(watch, WatchState::Current))
    }

    /// If the cache is not current, what it waits for, to read after "waiting for".
    pub(crate) fn awaited_watch(&self) -> Option<String> {
        self.watches().into_iter().find_map(|watch| match watch {
            WatchState::Current => None,
            WatchState::Starting => Some("the API server".into()),
            WatchState::Failing(error) => Some(format!("the API server: {error}")),
        })
    }

    fn watches(&self) -> [&WatchState; 3] {
        [&self.nodes_watch, &self.pods_watch, &self.services_watch]
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes_by_name.values()
    }

    pub(crate) fn node(&self, name: &str) -> Option<&Node> {
        self.nodes_by_name.get(name)
    }

    pub(crate) fn services(&self) -> impl Iterator<Item = &Service> {
        self.services_by_uid.values()
    }

    pub(crate) fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods_by_uid.values()
    }

    pub(crate) fn pods_on(&self, node: &str) -> impl Iterator<Item = &Pod> + use<'_> {
        let uids = self.pod_uids_by_node.get(node).into_iter().flatten();
        uids.filter_map(|uid| self.pods_by_uid.get(uid))
    }

    /// The pods that should be ready, and are not.
    pub(crate) fn unready_pods(&self) -> impl Iterator<Item = &Pod> {
        self.unready_pod_uids.iter().filter_map(|uid| self.pods_by_uid.get(uid))
    }

    /// How many pods of the workload are ready.
    pub(crate) fn ready_count(&self, workload: &ObjectRef) -> usize {
        self.ready_counts.get(workload).copied().unwrap_or_default()
    }

    /// How many pods of each workload are ready.
    pub(crate) fn ready_counts(&self) -> &FxHashMap<ObjectRef, usize> {
        &self.ready_counts
    }

    /// Whether a pod of the workload is waiting for a node.
    pub(crate) fn has_unscheduled_pod(&self, workload: &ObjectRef) -> bool {
        self.pods_on("").any(|pod| pod.is_unready() && pod.workload == *workload)
    }
}
