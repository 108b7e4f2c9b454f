//! The history of a collection, to prove what never happened.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::api::items;
use crate::wait::lock;
use crate::watch::{Event, Watch, WatchEvent, by_uid, uid_of, version_of, watch};
use crate::{Api, is_ready, wait_until};

/// Every change to the objects of one kind since recording began.
///
/// Each reading first catches up with the server. Methods that take an `app` look at the pods with
/// that `app` label, or at the EndpointSlices of the Service with that name.
pub struct Recorder {
    api: Api,
    collection: String,
    history: Arc<Mutex<History>>,
    _watch: Watch,
}

#[derive(Default)]
struct History {
    start: Option<(Instant, HashMap<String, Value>)>,
    current: HashMap<String, Value>,
    /// The last version seen of every object, deleted ones included.
    versions: HashMap<String, u64>,
    events: Vec<Event>,
    gaps: usize,
}

impl History {
    fn update(&mut self, update: WatchEvent) {
        match update {
            WatchEvent::Changed(event) => self.push(event),
            WatchEvent::Replaced(objects) if self.start.is_none() => {
                self.current = by_uid(objects);
                self.versions =
                    self.current.iter().map(|(uid, o)| (uid.clone(), version_of(o))).collect();
                self.start = Some((Instant::now(), self.current.clone()));
            }
            WatchEvent::Replaced(objects) => {
                self.gaps += 1;
                let at = Instant::now();
                let mut gone = self.current.clone();
                // Gains go before losses, so that the gap itself does not look like an outage.
                let mut changed: Vec<Value> = objects
                    .into_iter()
                    .filter(|o| {
                        gone.remove(&uid_of(o)).is_none_or(|old| version_of(&old) != version_of(o))
                    })
                    .collect();
                changed.sort_by_key(|object| !is_ready(object));
                for object in changed {
                    self.push(Event { at, deleted: false, object });
                }
                for object in gone.into_values() {
                    self.push(Event { at, deleted: true, object });
                }
            }
        }
    }

    fn push(&mut self, event: Event) {
        self.versions.insert(uid_of(&event.object), version_of(&event.object));
        replay(&mut self.current, &event);
        self.events.push(event);
    }
}

impl Recorder {
    pub(crate) fn start(api: &Api, collection: String) -> Self {
        let history = Arc::new(Mutex::new(History::default()));
        let shared = history.clone();
        let watch = watch(api, collection.clone(), move |update| lock(&shared).update(update));
        wait_until("the recorder's first list", || lock(&history).start.is_some());
        Self { api: api.clone(), collection, history, _watch: watch }
    }

    /// The changes, oldest first.
    pub fn events(&self) -> Vec<Event> {
        self.catch_up();
        lock(&self.history).events.clone()
    }

    /// How often changes may have been missed. Only a restart of the API server causes that.
    pub fn gaps(&self) -> usize {
        self.catch_up();
        lock(&self.history).gaps
    }

    /// What `measure` gives for the objects at the start, and after each change.
    pub fn series<T>(&self, mut measure: impl FnMut(&[&Value]) -> T) -> Vec<(Instant, T)> {
        let events = self.events();
        let (start, mut objects) = lock(&self.history).start.clone().expect("a first list");
        let mut series = vec![(start, measure(&objects.values().collect::<Vec<_>>()))];
        for event in &events {
            replay(&mut objects, event);
            series.push((event.at, measure(&objects.values().collect::<Vec<_>>())));
        }
        series
    }

    /// The fewest ready pods or endpoints that `app` had at any moment.
    pub fn least_ready(&self, app: &str) -> usize {
        let series = self.series(|objects| count_ready(objects, app));
        series.into_iter().map(|(_, ready)| ready).min().unwrap_or(0)
    }

    /// How long `app` has been without any ready pod or endpoint.
    pub fn downtime(&self, app: &str) -> Duration {
        let series = self.series(|objects| count_ready(objects, app));
        let ends = series.iter().skip(1).map(|(at, _)| *at).chain([Instant::now()]);
        let spans = series.iter().zip(ends);
        spans.filter(|((_, ready), _)| *ready == 0).map(|((start, _), end)| end - *start).sum()
    }

    fn catch_up(&self) {
        let list = self.api.request("GET", &self.collection, None);
        assert!(list.is_success(), "cannot list {}: {}", self.collection, list.body);
        let version = version_of(&list.body);
        let listed = by_uid(items(list.body));
        wait_until("the recorder catches up", || {
            let history = lock(&self.history);
            let seen = |(uid, object)| history.versions.get(uid) >= Some(&version_of(object));
            let alive = |(uid, object)| listed.contains_key(uid) || version_of(object) > version;
            listed.iter().all(seen) && history.current.iter().all(alive)
        });
    }
}

fn replay(objects: &mut HashMap<String, Value>, event: &Event) {
    if event.deleted {
        objects.remove(&uid_of(&event.object));
    } else {
        objects.insert(uid_of(&event.object), event.object.clone());
    }
}

fn count_ready(objects: &[&Value], app: &str) -> usize {
    let mut ready = BTreeSet::new();
    for object in objects {
        let labels = &object["metadata"]["labels"];
        if object.get("addressType").is_none() {
            if labels["app"] == app && is_ready(object) {
                ready.insert(uid_of(object));
            }
        } else if labels["kubernetes.io/service-name"] == app {
            let endpoints = object["endpoints"].as_array().into_iter().flatten();
            let serving = endpoints.filter(|endpoint| endpoint["conditions"]["ready"] == true);
            ready.extend(serving.map(|endpoint| endpoint["addresses"].to_string()));
        }
    }
    ready.len()
}
