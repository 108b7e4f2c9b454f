//! The cluster as the watches show it now.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::Instant;

use super::LONGEST_OUTAGE;
use super::objects::{CordonedNode, Object, ObservedPod, ObservedWorkload, pdb_key};
use super::watches::Watch;
use crate::cluster::{ApiError, WatchEvent};
use crate::drain::snapshot::{Pdb, WorkloadRef, Workloads};
use crate::k8s::Str;

/// The objects of every open watch.
#[derive(Default)]
pub(crate) struct Cache {
    /// One store for each watch that was ever opened. That of a closed watch is empty.
    stores: Vec<Store>,
    /// For each open watch, its index in `stores`.
    open_watches: BTreeMap<Watch, usize>,
    /// For each workload, the index of the store that has its pods.
    replica_stores: FxHashMap<WorkloadRef, usize>,
    /// The essential watches that are not current.
    stale_watches: BTreeSet<Watch>,
    /// When an essential watch last failed.
    last_watch_error: Option<Instant>,
}

/// A watch that is not current.
pub(crate) struct StaleWatch {
    pub since: Instant,
    /// `None` while the watch awaits its first list.
    pub cause: Option<ApiError>,
}

/// An answer from a watch that the drain can do without.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Listed<T> {
    /// The watch has not delivered its first list.
    NotYet,
    /// The watch is forbidden, or has been failing for longer than an outage may last.
    Unreadable,
    Yes(T),
}

/// One pod of a workload, on any node.
#[derive(Clone, Copy)]
pub(crate) struct Replica<'c> {
    pub observed: &'c ObservedPod,
    /// When the executor first saw the pod ready. The pod's own time is by its node's clock.
    pub ready_at: Option<Instant>,
}

/// The objects of one watch, by [`Object::key`].
#[derive(Default)]
struct Store {
    objects: BTreeMap<Str, Object>,
    has_listed: bool,
    stale: Option<StaleWatch>,
    /// The UIDs of each workload's pods, each with its [`Replica::ready_at`].
    pods_by_workload: FxHashMap<WorkloadRef, BTreeMap<Str, Option<Instant>>>,
    /// By UID, the key under which each pod is in `pods_by_workload`.
    workload_of_pod: FxHashMap<Str, WorkloadRef>,
    /// The names of each Service's EndpointSlices.
    slices_by_service: FxHashMap<Str, BTreeSet<Str>>,
}

impl Cache {
    /// Makes a store for the watch. Returns whether the watch is new, and so must be started.
    pub(crate) fn open(&mut self, watch: &Watch, now: Instant) -> bool {
        if self.open_watches.contains_key(watch) {
            return false;
        }
        self.open_watches.insert(watch.clone(), self.stores.len());
        let stale = Some(StaleWatch { since: now, cause: None });
        self.stores.push(Store { stale, ..Store::default() });
        if watch.is_essential() {
            self.stale_watches.insert(watch.clone());
        }
        true
    }

    /// Drops the watch's objects. Returns whether the watch was open, and so must be stopped.
    pub(crate) fn close(&mut self, watch: &Watch) -> bool {
        let Some(index) = self.open_watches.remove(watch) else { return false };
        self.stores[index] = Store::default();
        self.stale_watches.remove(watch);
        true
    }

    /// From now on the pods of these workloads are those that this open watch shows.
    pub(crate) fn assign(&mut self, watch: &Watch, workloads: Vec<WorkloadRef>) {
        let Some(&index) = self.open_watches.get(watch) else { return };
        for workload in workloads {
            self.replica_stores.insert(workload, index);
        }
    }

    /// Closes the watches that serve none of these workloads, and returns those watches.
    pub(crate) fn keep_only(&mut self, workloads: &BTreeSet<WorkloadRef>) -> Vec<Watch> {
        self.replica_stores.retain(|workload, _| workloads.contains(workload));
        let stores_in_use: FxHashSet<usize> = self.replica_stores.values().copied().collect();
        let namespaces: FxHashSet<&Str> =
            workloads.iter().map(|workload| &workload.namespace).collect();
        let mut unused = Vec::new();
        for (watch, index) in &self.open_watches {
            let is_used = match watch {
                Watch::Replicas(..) => stores_in_use.contains(index),
                Watch::Pdbs(Some(namespace))
                | Watch::EndpointSlices(namespace)
                | Watch::Workloads(_, namespace)
                | Watch::WarningEvents(namespace) => namespaces.contains(namespace),
                Watch::CordonedNodes
                | Watch::PodsOn(_)
                | Watch::Pdbs(None)
                | Watch::VolumeAttachments => true,
            };
            if !is_used {
                unused.push(watch.clone());
            }
        }
        for watch in &unused {
            self.close(watch);
        }
        unused
    }

    /// Takes in one event of a watch. `workloads` tell which workload a pod belongs to.
    pub(crate) fn apply(
        &mut self,
        watch: &Watch,
        event: WatchEvent<Object>,
        workloads: &Workloads,
        now: Instant,
    ) {
        let Some(&index) = self.open_watches.get(watch) else { return };
        let store = &mut self.stores[index];
        match event {
            WatchEvent::Replaced(objects) => {
                store.replace(objects, workloads, now);
                self.stale_watches.remove(watch);
            }
            WatchEvent::Applied(object) => store.put(object, workloads, now),
            WatchEvent::Deleted(object) => store.remove(&object.key()),
            WatchEvent::Stale(error) => {
                let stale = store.stale.get_or_insert(StaleWatch { since: now, cause: None });
                stale.cause = Some(error);
                if watch.is_essential() {
                    self.stale_watches.insert(watch.clone());
                    self.last_watch_error = Some(now);
                }
            }
        }
    }

    /// Of the watches that evictions depend on, the one that has been stale for longest.
    pub(crate) fn stale(&self) -> Option<&StaleWatch> {
        self.stale_watches
            .iter()
            .filter_map(|watch| self.store(watch)?.stale.as_ref())
            .min_by_key(|stale| stale.since)
    }

    /// When a watch that evictions depend on last failed.
    pub(crate) fn last_watch_error(&self) -> Option<Instant> {
        self.last_watch_error
    }

    fn store(&self, watch: &Watch) -> Option<&Store> {
        Some(&self.stores[*self.open_watches.get(watch)?])
    }

    fn objects(&self, watch: &Watch) -> impl Iterator<Item = &Object> + use<'_> {
        self.store(watch).into_iter().flat_map(|store| store.objects.values())
    }

    /// The store of a watch that the drain can do without, once the watch has listed.
    fn listed(&self, watch: &Watch) -> Listed<&Store> {
        let Some(store) = self.store(watch) else { return Listed::NotYet };
        if store.has_listed {
            return Listed::Yes(store);
        }
        let Some(StaleWatch { since, cause: Some(cause) }) = &store.stale else {
            return Listed::NotYet;
        };
        let has_outlasted_outage =
            self.last_watch_error.is_some_and(|time| time >= *since + LONGEST_OUTAGE);
        if cause.code() == Some(403) || has_outlasted_outage {
            Listed::Unreadable
        } else {
            Listed::NotYet
        }
    }

    pub(crate) fn cordoned_nodes(&self) -> impl Iterator<Item = &CordonedNode> {
        self.objects(&Watch::CordonedNodes).filter_map(Object::as_node)
    }

    pub(crate) fn cordoned_node(&self, name: &str) -> Option<&CordonedNode> {
        self.store(&Watch::CordonedNodes)?.objects.get(name)?.as_node()
    }

    pub(crate) fn pods_on(&self, node: &Str) -> impl Iterator<Item = &ObservedPod> + use<'_> {
        self.objects(&Watch::PodsOn(node.clone())).filter_map(Object::as_pod)
    }

    pub(crate) fn is_watching(&self, workload: &WorkloadRef) -> bool {
        self.replica_stores.contains_key(workload)
    }

    /// The workload's pods on any node.
    pub(crate) fn replicas(&self, workload: &WorkloadRef) -> Vec<Replica<'_>> {
        let mut replicas = Vec::new();
        let Some(&index) = self.replica_stores.get(workload) else { return replicas };
        let store = &self.stores[index];
        for (uid, &ready_at) in store.pods_by_workload.get(workload).into_iter().flatten() {
            if let Some(Object::Pod(observed)) = store.objects.get(uid) {
                replicas.push(Replica { observed, ready_at });
            }
        }
        replicas
    }

    pub(crate) fn pdb(&self, namespace: &Str, name: &str) -> Option<&Pdb> {
        let of_namespace = self.store(&Watch::Pdbs(Some(namespace.clone())));
        let store = of_namespace.or_else(|| self.store(&Watch::Pdbs(None)))?;
        match store.objects.get(&pdb_key(namespace, name))? {
            Object::Pdb(pdb) => Some(pdb),
            _ => None,
        }
    }

    /// The UIDs of the Service's ready pods, or `Yes(None)` if the Service has no EndpointSlice.
    pub(crate) fn endpoints(
        &self,
        namespace: &Str,
        service: &str,
    ) -> Listed<Option<FxHashSet<&Str>>> {
        self.listed(&Watch::EndpointSlices(namespace.clone())).map(|store| {
            let mut ready: Option<FxHashSet<&Str>> = None;
            for name in store.slices_by_service.get(service).into_iter().flatten() {
                if let Some(Object::EndpointSlice(slice)) = store.objects.get(name) {
                    ready.get_or_insert_default().extend(&slice.ready);
                }
            }
            ready
        })
    }

    /// The workload's own object, or `Yes(None)` if that has been deleted.
    pub(crate) fn workload(&self, workload: &WorkloadRef) -> Listed<Option<&ObservedWorkload>> {
        let Some(controller) = workload.replica_controller() else { return Listed::NotYet };
        let watch = Watch::Workloads(controller, workload.namespace.clone());
        self.listed(&watch).map(|store| match store.objects.get(&workload.name) {
            Some(Object::Workload(observed)) => Some(observed),
            _ => None,
        })
    }

    /// The latest warning about the object with this UID.
    pub(crate) fn warning(&self, namespace: &Str, uid: &str) -> Option<&str> {
        let latest = self
            .objects(&Watch::WarningEvents(namespace.clone()))
            .filter_map(|object| match object {
                Object::Event(event) if event.involved_uid == uid => Some(event),
                _ => None,
            })
            .max_by_key(|event| event.last_seen)?;
        Some(&latest.message)
    }

    /// Those of these PersistentVolumes that may still be attached to the node.
    pub(crate) fn attached<'v>(&self, node: &Str, volumes: &'v BTreeSet<Str>) -> Vec<&'v Str> {
        match self.listed(&Watch::VolumeAttachments) {
            Listed::NotYet => volumes.iter().collect(),
            Listed::Unreadable => Vec::new(),
            Listed::Yes(store) => {
                volumes.iter().filter(|volume| store.has_attachment(node, volume)).collect()
            }
        }
    }
}

impl<T> Listed<T> {
    fn map<U>(self, change: impl FnOnce(T) -> U) -> Listed<U> {
        match self {
            Self::NotYet => Listed::NotYet,
            Self::Unreadable => Listed::Unreadable,
            Self::Yes(value) => Listed::Yes(change(value)),
        }
    }
}

impl Store {
    /// Takes in a whole list, which makes the store current.
    fn replace(&mut self, objects: Vec<Object>, workloads: &Workloads, now: Instant) {
        let listed: FxHashSet<Str> = objects.iter().map(Object::key).collect();
        let deleted: Vec<Str> =
            self.objects.keys().filter(|key| !listed.contains(*key)).cloned().collect();
        for key in &deleted {
            self.remove(key);
        }
        for object in objects {
            self.put(object, workloads, now);
        }
        self.has_listed = true;
        self.stale = None;
    }

    fn put(&mut self, object: Object, workloads: &Workloads, now: Instant) {
        let key = object.key();
        let known_ready_at = object.as_pod().and_then(|observed| self.known_ready_at(observed));
        self.remove(&key);
        match &object {
            Object::Pod(observed) => {
                let pod = &observed.pod;
                let ready_at = if pod.is_ready() { known_ready_at.or(Some(now)) } else { None };
                let workload = WorkloadRef::of(pod, workloads);
                self.workload_of_pod.insert(key.clone(), workload.clone());
                self.pods_by_workload.entry(workload).or_default().insert(key.clone(), ready_at);
            }
            Object::EndpointSlice(slice) => {
                let names = self.slices_by_service.entry(slice.service.clone()).or_default();
                names.insert(key.clone());
            }
            _ => {}
        }
        self.objects.insert(key, object);
    }

    /// When the executor first saw the pod ready, if its readiness has not changed since.
    fn known_ready_at(&self, observed: &ObservedPod) -> Option<Instant> {
        let uid = &observed.pod.uid;
        let earlier = self.objects.get(uid)?.as_pod()?;
        if earlier.pod.ready_since != observed.pod.ready_since {
            return None;
        }
        let workload = self.workload_of_pod.get(uid)?;
        *self.pods_by_workload.get(workload)?.get(uid)?
    }

    fn remove(&mut self, key: &Str) {
        if let Some(Object::EndpointSlice(slice)) = self.objects.remove(key)
            && let Some(names) = self.slices_by_service.get_mut(&slice.service)
        {
            names.remove(key);
        }
        if let Some(workload) = self.workload_of_pod.remove(key)
            && let Some(pods) = self.pods_by_workload.get_mut(&workload)
        {
            pods.remove(key);
        }
    }

    fn has_attachment(&self, node: &Str, volume: &Str) -> bool {
        self.objects.values().any(|object| match object {
            Object::VolumeAttachment(attachment) => {
                attachment.spec.node_name == *node
                    && attachment.spec.source.persistent_volume_name == *volume
            }
            _ => false,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::cluster::Status;
    use crate::drain::sample::pod;
    use crate::drain::snapshot::Interner;

    fn refused(code: u16) -> WatchEvent<Object> {
        WatchEvent::Stale(ApiError::Refused(Status { code, ..Status::default() }))
    }

    #[test]
    fn a_new_list_drops_what_it_lacks_and_keeps_when_the_rest_became_ready() {
        let workloads = Workloads::default();
        let watch = Watch::Replicas(None, None);
        let start = Instant::now();
        let object = |name| {
            let json = pod(name, "a", json!({})).to_string();
            Object::decode(&watch, json.as_bytes(), &mut Interner::default()).unwrap()
        };
        let web = WorkloadRef::of(&object("web-0").as_pod().unwrap().pod, &workloads);
        let mut cache = Cache::default();
        assert!(cache.open(&watch, start));
        assert!(!cache.open(&watch, start));
        assert!(cache.stale().is_some());
        cache.assign(&watch, vec![web.clone()]);
        let first_list = WatchEvent::Replaced(vec![object("web-0"), object("web-1")]);
        cache.apply(&watch, first_list, &workloads, start);
        assert!(cache.stale().is_none());

        let later = start + Duration::from_secs(5);
        cache.apply(&watch, refused(500), &workloads, later);
        assert_eq!(cache.stale().map(|stale| stale.since), Some(later));
        let second_list = WatchEvent::Replaced(vec![object("web-1"), object("web-2")]);
        cache.apply(&watch, second_list, &workloads, later);
        let pods: Vec<_> = cache
            .replicas(&web)
            .into_iter()
            .map(|replica| (replica.observed.pod.name.as_str(), replica.ready_at))
            .collect();
        assert_eq!(pods, [("web-1", Some(start)), ("web-2", Some(later))]);
    }

    #[test]
    fn a_volume_counts_as_attached_until_it_is_known_not_to_be_or_cannot_be() {
        let now = Instant::now();
        let volumes = BTreeSet::from(["pv".into()]);
        for (event, attached) in
            [(refused(500), 1), (refused(403), 0), (WatchEvent::Replaced(vec![]), 0)]
        {
            let mut cache = Cache::default();
            cache.open(&Watch::VolumeAttachments, now);
            cache.apply(&Watch::VolumeAttachments, event, &Workloads::default(), now);
            assert_eq!(cache.attached(&"a".into(), &volumes).len(), attached);
            assert!(cache.stale().is_none());
        }
    }
}
