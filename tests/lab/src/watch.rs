//! Follows a collection through dropped connections and restarts.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::Api;
use crate::api::items;

/// One change to an object.
#[derive(Clone, Debug)]
pub struct Event {
    /// When the lab learned of it.
    pub at: Instant,
    pub deleted: bool,
    pub object: Value,
}

/// What a watch of the lab reports.
pub(crate) enum WatchEvent {
    /// The whole collection: first, and again whenever changes may have been missed.
    Replaced(Vec<Value>),
    Changed(Event),
}

/// Stops the watch when dropped.
pub(crate) struct Watch(Arc<AtomicBool>);

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub(crate) fn watch(
    api: &Api,
    collection: String,
    mut handle: impl FnMut(WatchEvent) + Send + 'static,
) -> Watch {
    let stopped = Arc::new(AtomicBool::new(false));
    let api = api.clone();
    let guard = Watch(stopped.clone());
    thread::spawn(move || {
        let mut position = None;
        while !stopped.load(Ordering::Relaxed) {
            let _ = list_and_watch(&api, &collection, &mut position, &mut handle);
            thread::sleep(Duration::from_millis(50));
        }
    });
    guard
}

fn list_and_watch(
    api: &Api,
    collection: &str,
    position: &mut Option<u64>,
    handle: &mut dyn FnMut(WatchEvent),
) -> Result<(), ureq::Error> {
    let Some(version) = *position else {
        let reply = api.send("GET", collection, None)?;
        if reply.is_success() {
            *position = Some(version_of(&reply.body));
            handle(WatchEvent::Replaced(items(reply.body)));
        }
        return Ok(());
    };
    let query = "watch=true&allowWatchBookmarks=true&timeoutSeconds=60";
    for mut line in api.stream(&format!("{collection}?{query}&resourceVersion={version}"))? {
        let object = line["object"].take();
        match line["type"].as_str() {
            Some("BOOKMARK") => *position = Some(version_of(&object)),
            Some(change @ ("ADDED" | "MODIFIED" | "DELETED")) => {
                *position = Some(version_of(&object));
                let deleted = change == "DELETED";
                handle(WatchEvent::Changed(Event { at: Instant::now(), deleted, object }));
            }
            _ if object["code"] == 410 || line["code"] == 410 => *position = None,
            _ => {}
        }
    }
    Ok(())
}

/// Resource versions are etcd revisions here, so they can be compared.
pub(crate) fn version_of(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}

pub(crate) fn uid_of(object: &Value) -> String {
    object["metadata"]["uid"].as_str().unwrap_or_default().to_owned()
}

pub(crate) fn by_uid(objects: Vec<Value>) -> HashMap<String, Value> {
    objects.into_iter().map(|object| (uid_of(&object), object)).collect()
}
