//! The cluster as the watches show it now.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::Instant;

use super::OUTAGE;
use super::objects::{CordonedNode, Object, ObservedPod, ObservedWorkload, pdb_key};
use super::watches::Watch;
use crate::cluster::{ApiError, WatchEvent};
use crate::drain::snapshot::{Pdb, WorkloadRef, Workloads};
use crate::k8s::Str;

#[derive(Default)]
pub struct Cache {
    stores: Vec<Store>,
    positions: BTreeMap<Watch, usize>,
    /// The store that has each workload's pods.
    replica_stores: FxHashMap<WorkloadRef, usize>,
    last_watch_error: Option<Instant>,
}

/// A watch that is not current.
pub struct StaleWatch {
    pub since: Instant,
    /// `None` before its first list.
    pub cause: Option<ApiError>,
}

/// What a watch that the drain can do without has to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listed<T> {
    NotYet,
    /// Forbidden, or failing for longer than an outage.
    Unreadable,
    Yes(T),
}

#[derive(Default)]
struct Store {
    objects: BTreeMap<Str, Object>,
    has_listed: bool,
    stale: Option<StaleWatch>,
    /// For pods: their UIDs, each with when it became ready by our own clock, as the node's may differ.
    by_workload: FxHashMap<WorkloadRef, BTreeMap<Str, Option<Instant>>>,
    /// By UID, the key under which each pod is in `by_workload`.
    workload_of: FxHashMap<Str, WorkloadRef>,
}

impl Cache {
    /// Returns whether the watch is new, and so must be started.
    pub fn open(&mut self, watch: &Watch, now: Instant) -> bool {
        let is_new = !self.positions.contains_key(watch);
        if is_new {
            self.positions.insert(watch.clone(), self.stores.len());
            self.stores.push(Store {
                stale: Some(StaleWatch { since: now, cause: None }),
                ..Store::default()
            });
        }
        is_new
    }

    /// Returns whether it was open.
    pub fn close(&mut self, watch: &Watch) -> bool {
        self.positions.remove(watch).map(|at| std::mem::take(&mut self.stores[at])).is_some()
    }

    /// From now on the pods of these workloads are those that this open watch shows.
    pub fn assign(&mut self, watch: &Watch, workloads: Vec<WorkloadRef>) {
        if let Some(position) = self.positions.get(watch) {
            self.replica_stores.extend(workloads.into_iter().map(|it| (it, *position)));
        }
    }

    /// Closes the watches that serve none of these workloads, and returns them.
    pub fn keep_only(&mut self, workloads: &BTreeSet<WorkloadRef>) -> Vec<Watch> {
        self.replica_stores.retain(|workload, _| workloads.contains(workload));
        let in_use: FxHashSet<usize> = self.replica_stores.values().copied().collect();
        let namespaces: FxHashSet<&Str> =
            workloads.iter().map(|workload| &workload.namespace).collect();
        let is_unused = |(watch, position): &(&Watch, &usize)| match watch {
            Watch::Replicas(..) => !in_use.contains(position),
            Watch::Pdbs(Some(namespace))
            | Watch::EndpointSlices(namespace)
            | Watch::Workloads(_, namespace)
            | Watch::WarningEvents(namespace) => !namespaces.contains(namespace),
            _ => false,
        };
        let unused = self.positions.iter().filter(is_unused).map(|(watch, _)| watch.clone());
        let mut unused = Vec::from_iter(unused);
        unused.retain(|watch| self.close(watch));
        unused
    }

    pub fn apply(
        &mut self,
        watch: &Watch,
        event: WatchEvent<Object>,
        workloads: &Workloads,
        now: Instant,
    ) {
        let Some(store) = self.positions.get(watch).map(|at| &mut self.stores[*at]) else { return };
        match event {
            WatchEvent::Replaced(objects) => {
                let listed: FxHashSet<Str> = objects.iter().map(Object::key).collect();
                let gone: Vec<Str> =
                    store.objects.keys().filter(|key| !listed.contains(*key)).cloned().collect();
                for key in gone {
                    store.remove(&key);
                }
                objects.into_iter().for_each(|object| store.put(object, workloads, now));
                (store.has_listed, store.stale) = (true, None);
            }
            WatchEvent::Applied(object) => store.put(object, workloads, now),
            WatchEvent::Deleted(object) => drop(store.remove(&object.key())),
            WatchEvent::Stale(error) => {
                store.stale.get_or_insert(StaleWatch { since: now, cause: None }).cause =
                    Some(error);
                self.last_watch_error =
                    watch.is_essential().then_some(now).or(self.last_watch_error);
            }
        }
    }

    /// Of the watches that evictions depend on, the one that has been stale for longest.
    pub fn stale(&self) -> Option<&StaleWatch> {
        let essential = self.positions.iter().filter(|(watch, _)| watch.is_essential());
        essential.filter_map(|(_, at)| self.stores[*at].stale.as_ref()).min_by_key(|it| it.since)
    }

    pub fn last_watch_error(&self) -> Option<Instant> {
        self.last_watch_error
    }

    fn store(&self, watch: &Watch) -> Option<&Store> {
        Some(&self.stores[*self.positions.get(watch)?])
    }

    fn objects(&self, watch: &Watch) -> impl Iterator<Item = &Object> + use<'_> {
        self.store(watch).into_iter().flat_map(|store| store.objects.values())
    }

    fn listed(&self, watch: &Watch) -> Listed<&Store> {
        let is_refusal = |it: &StaleWatch| {
            let has_lasted = self.last_watch_error.is_some_and(|time| time >= it.since + OUTAGE);
            it.cause.as_ref().is_some_and(|it| it.code() == Some(403) || has_lasted)
        };
        match self.store(watch) {
            Some(store) if store.has_listed => Listed::Yes(store),
            Some(store) if store.stale.as_ref().is_some_and(is_refusal) => Listed::Unreadable,
            _ => Listed::NotYet,
        }
    }

    pub fn cordoned_nodes(&self) -> impl Iterator<Item = &CordonedNode> {
        self.objects(&Watch::CordonedNodes)
            .filter_map(|it| if let Object::Node(node) = it { Some(node) } else { None })
    }

    pub fn cordoned_node(&self, name: &str) -> Option<&CordonedNode> {
        match self.store(&Watch::CordonedNodes)?.objects.get(name)? {
            Object::Node(node) => Some(node),
            _ => None,
        }
    }

    pub fn pods_on(&self, node: &Str) -> impl Iterator<Item = &ObservedPod> + use<'_> {
        self.objects(&Watch::PodsOn(node.clone())).filter_map(as_pod)
    }

    pub fn is_watching(&self, workload: &WorkloadRef) -> bool {
        self.replica_stores.contains_key(workload)
    }

    /// The workload's pods on any node, each with when it became ready.
    pub fn replicas(
        &self,
        workload: &WorkloadRef,
    ) -> impl Iterator<Item = (&ObservedPod, Option<Instant>)> + use<'_> {
        let store = self.replica_stores.get(workload).map(|at| &self.stores[*at]);
        let pods = store.and_then(|store| Some((store, store.by_workload.get(workload)?)));
        pods.into_iter().flat_map(|(store, pods)| {
            pods.iter()
                .filter_map(|(uid, ready_at)| Some((as_pod(store.objects.get(uid)?)?, *ready_at)))
        })
    }

    pub fn pdb(&self, namespace: &Str, name: &str) -> Option<&Pdb> {
        let store =
            self.store(&Watch::Pdbs(Some(namespace.clone()))).or(self.store(&Watch::Pdbs(None)))?;
        match store.objects.get(&pdb_key(namespace, name))? {
            Object::Pdb(pdb) => Some(pdb),
            _ => None,
        }
    }

    /// The UIDs of the Service's ready pods; `Yes(None)` if it has no EndpointSlice.
    pub fn endpoints(&self, namespace: &Str, service: &str) -> Listed<Option<FxHashSet<&Str>>> {
        self.listed(&Watch::EndpointSlices(namespace.clone())).map(|store| {
            let mut ready: Option<FxHashSet<&Str>> = None;
            for object in store.objects.values() {
                if let Object::EndpointSlice(slice) = object
                    && slice.service == service
                {
                    ready.get_or_insert_default().extend(&slice.ready);
                }
            }
            ready
        })
    }

    /// `Yes(None)` if it has been deleted.
    pub fn workload(&self, workload: &WorkloadRef) -> Listed<Option<&ObservedWorkload>> {
        let Some(controller) = workload.replica_controller() else { return Listed::NotYet };
        self.listed(&Watch::Workloads(controller, workload.namespace.clone())).map(|store| {
            match store.objects.get(&workload.name)? {
                Object::Workload(workload) => Some(workload),
                _ => None,
            }
        })
    }

    /// The latest warning about the object with this UID.
    pub fn warning(&self, namespace: &Str, uid: &str) -> Option<&str> {
        let events = self.objects(&Watch::WarningEvents(namespace.clone()));
        let events =
            events.filter_map(|it| if let Object::Event(event) = it { Some(event) } else { None });
        events.filter(|it| it.about == uid).max_by_key(|it| it.last).map(|it| it.message.as_str())
    }

    /// Those of these volumes that may still be attached to the node.
    pub fn attached<'v>(&self, node: &Str, volumes: &'v BTreeSet<Str>) -> Vec<&'v Str> {
        let is_attached = |volume: &&Str| {
            match self.listed(&Watch::VolumeAttachments) {
            Listed::NotYet => true,
            Listed::Unreadable => false,
            Listed::Yes(store) => store.objects.values().any(|it| {
                matches!(it, Object::VolumeAttachment(it)
                    if it.spec.node_name == *node && it.spec.source.persistent_volume_name == **volume)
            }),
        }
        };
        volumes.iter().filter(is_attached).collect()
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

fn as_pod(object: &Object) -> Option<&ObservedPod> {
    if let Object::Pod(pod) = object { Some(pod) } else { None }
}

impl Store {
    fn put(&mut self, object: Object, workloads: &Workloads, now: Instant) {
        let key = object.key();
        let earlier = self.remove(&key);
        if let Some(ObservedPod { pod, .. }) = as_pod(&object) {
            let is_same = |(old, _): &(Object, _)| {
                as_pod(old).is_some_and(|it| it.pod.ready_since == pod.ready_since)
            };
            let ready_at =
                earlier.filter(is_same).and_then(|(_, ready_at)| ready_at).unwrap_or(now);
            let workload = WorkloadRef::of(pod, workloads);
            self.workload_of.insert(key.clone(), workload.clone());
            let pods = self.by_workload.entry(workload).or_default();
            pods.insert(key.clone(), pod.is_ready().then_some(ready_at));
        }
        self.objects.insert(key, object);
    }

    fn remove(&mut self, key: &Str) -> Option<(Object, Option<Instant>)> {
        let object = self.objects.remove(key)?;
        let workload = self.workload_of.remove(key);
        let pods = workload.and_then(|workload| self.by_workload.get_mut(&workload));
        let ready_at = pods.and_then(|pods| pods.remove(key)).flatten();
        Some((object, ready_at))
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
        let (workloads, watch, start) =
            (Workloads::default(), Watch::Replicas(None, None), Instant::now());
        let object = |name| {
            Object::decode(
                &watch,
                pod(name, "a", json!({})).to_string().as_bytes(),
                &mut Interner::default(),
            )
            .unwrap()
        };
        let web = WorkloadRef::of(&as_pod(&object("web-0")).unwrap().pod, &workloads);
        let mut cache = Cache::default();
        assert!(cache.open(&watch, start) && !cache.open(&watch, start) && cache.stale().is_some());
        cache.assign(&watch, vec![web.clone()]);
        cache.apply(
            &watch,
            WatchEvent::Replaced(vec![object("web-0"), object("web-1")]),
            &workloads,
            start,
        );
        assert!(cache.stale().is_none());

        let later = start + Duration::from_secs(5);
        cache.apply(&watch, refused(500), &workloads, later);
        assert_eq!(cache.stale().map(|it| it.since), Some(later));
        cache.apply(
            &watch,
            WatchEvent::Replaced(vec![object("web-1"), object("web-2")]),
            &workloads,
            later,
        );
        let pods: Vec<_> =
            cache.replicas(&web).map(|(it, at)| (it.pod.name.as_str(), at)).collect();
        assert_eq!(pods, [("web-1", Some(start)), ("web-2", Some(later))]);
    }

    #[test]
    fn a_volume_counts_as_attached_until_it_is_known_not_to_be_or_cannot_be() {
        let (workloads, now, volumes) =
            (Workloads::default(), Instant::now(), BTreeSet::from(["pv".into()]));
        for (event, attached) in
            [(refused(500), 1), (refused(403), 0), (WatchEvent::Replaced(vec![]), 0)]
        {
            let mut cache = Cache::default();
            cache.open(&Watch::VolumeAttachments, now);
            cache.apply(&Watch::VolumeAttachments, event, &workloads, now);
            assert_eq!(cache.attached(&"a".into(), &volumes).len(), attached);
            assert!(cache.stale().is_none());
        }
    }
}
