//! Collections that one watch each keeps current, and that serve every list and watch of a long run.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::ApiError;
use super::list_cache::Take;
use super::watch_event::{Narrow, RENEWAL, WatchEvent};
use crate::k8s::{DecodeError, Kind, ListOptions, Selector, Str, StringMap, decode};

/// A follower that cannot decode an object starts anew after this long.
const AFTER_BAD_OBJECT: Duration = Duration::from_secs(1);

/// The objects of some kinds, in all namespaces.
pub(super) struct WatchCache(Vec<Collection>);

/// The objects of one kind, and those who follow them.
pub(super) struct Collection {
    pub kind: Kind,
    /// The first object seen. Objects of one kind repeat each other, so the rest are compressed
    /// against it.
    dictionary: OnceCell<Box<[u8]>>,
    objects: RefCell<BTreeMap<(Str, Str), Rc<Object>>>,
    freshness: RefCell<Freshness>,
    has_answer: Notify,
    followers: RefCell<Vec<Follower>>,
}

#[derive(Clone)]
enum Freshness {
    Starting,
    Current,
    Stale(ApiError),
}

/// One object, as compressed JSON.
pub(super) struct Object {
    head: Head,
    compressed: Box<[u8]>,
}

/// All that a query can select by.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
    metadata: HeadMeta,
    spec: HeadSpec,
    status: HeadStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HeadMeta {
    namespace: Str,
    name: Str,
    labels: StringMap,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HeadSpec {
    node_name: Str,
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HeadStatus {
    phase: Str,
}

/// A query that the cache can answer.
#[derive(Clone)]
struct Query {
    namespace: Option<Str>,
    labels: Selector,
    fields: Vec<FieldTerm>,
}

#[derive(Clone)]
struct FieldTerm {
    field: fn(&Head) -> &str,
    value: Str,
    is_equal: bool,
}

struct Follower {
    query: Query,
    events: UnboundedSender<WatchEvent<Rc<Object>>>,
}

/// One query on one cached collection.
pub(super) struct View<'c> {
    collection: &'c Collection,
    query: Query,
}

impl WatchCache {
    pub(super) fn new(kinds: impl IntoIterator<Item = Kind>) -> Self {
        Self(kinds.into_iter().map(Collection::new).collect())
    }

    pub(super) fn collections(&self) -> &[Collection] {
        &self.0
    }

    /// `None` where only the server can answer the query.
    pub(super) fn view(&self, kind: &Kind, query: &ListOptions) -> Option<View<'_>> {
        let collection = self.0.iter().find(|collection| collection.kind == *kind)?;
        Some(View { collection, query: Query::parse(query)? })
    }
}

impl View<'_> {
    /// Hands over each object. `None` where the watch is failing, so that the server must be asked.
    pub(super) async fn each(&self, take: Take<'_>) -> Option<Result<(), ApiError>> {
        let collection = self.collection;
        loop {
            let freshness = collection.freshness.borrow().clone();
            match freshness {
                Freshness::Current => break,
                // The watch reports a list that is merely slow in this way.
                Freshness::Starting | Freshness::Stale(ApiError::TimedOut(RENEWAL)) => {
                    collection.has_answer.notified().await;
                }
                Freshness::Stale(_) => return None,
            }
        }
        let objects = collection.matching(&self.query);
        let taken = objects.iter().try_for_each(|object| take(&collection.json(object)));
        Some(taken.map_err(|source| collection.malformed(source)))
    }

    /// Reports the objects and each change to them, until the future is dropped.
    pub(super) async fn follow<T>(&self, narrow: Narrow<'_, T>, report: impl Fn(WatchEvent<T>)) {
        let collection = self.collection;
        loop {
            let (events, mut inbox) = unbounded_channel();
            collection.add_follower(Follower { query: self.query.clone(), events });
            while let Some(event) = inbox.recv().await {
                match event.try_map(|object| narrow(&collection.json(&object))) {
                    Ok(event) => report(event),
                    Err(source) => {
                        report(WatchEvent::Stale(collection.malformed(source)));
                        break;
                    }
                }
            }
            tokio::time::sleep(AFTER_BAD_OBJECT).await;
        }
    }
}

impl Collection {
    fn new(kind: Kind) -> Self {
        Self {
            kind,
            dictionary: OnceCell::new(),
            objects: RefCell::default(),
            freshness: RefCell::new(Freshness::Starting),
            has_answer: Notify::new(),
            followers: RefCell::default(),
        }
    }

    pub(super) fn compress(&self, json: &[u8]) -> Result<Rc<Object>, DecodeError> {
        let dictionary = self.dictionary.get_or_init(|| json.into());
        let compressed = lz4_flex::block::compress_prepend_size_with_dict(json, dictionary);
        Ok(Rc::new(Object { head: decode(json)?, compressed: compressed.as_slice().into() }))
    }

    fn json(&self, object: &Object) -> Vec<u8> {
        let dictionary = self.dictionary.get().map_or(&[][..], Box::as_ref);
        lz4_flex::block::decompress_size_prepended_with_dict(&object.compressed, dictionary)
            .expect("the cache compressed this object itself")
    }

    fn malformed(&self, source: DecodeError) -> ApiError {
        ApiError::Malformed { path: self.kind.collection_path(None), source }
    }

    fn matching(&self, query: &Query) -> Vec<Rc<Object>> {
        self.objects.borrow().values().filter(|object| query.matches(object)).cloned().collect()
    }

    fn add_follower(&self, follower: Follower) {
        let first = match self.freshness.borrow().clone() {
            Freshness::Starting => None,
            Freshness::Current => Some(WatchEvent::Replaced(self.matching(&follower.query))),
            Freshness::Stale(error) => Some(WatchEvent::Stale(error)),
        };
        if let Some(event) = first {
            let _ = follower.events.send(event);
        }
        self.followers.borrow_mut().push(follower);
    }

    pub(super) fn apply(&self, event: WatchEvent<Rc<Object>>) {
        match event {
            WatchEvent::Replaced(objects) => {
                self.objects.replace(objects.into_iter().map(|new| (new.key(), new)).collect());
                self.set_freshness(Freshness::Current);
                self.notify_followers(|query| Some(WatchEvent::Replaced(self.matching(query))));
            }
            WatchEvent::Applied(new) => {
                let old = self.objects.borrow_mut().insert(new.key(), new.clone());
                self.notify_followers(|query| {
                    if query.matches(&new) {
                        return Some(WatchEvent::Applied(new.clone()));
                    }
                    // As on a server, an object that leaves a selection is deleted from it.
                    old.clone().filter(|old| query.matches(old)).map(WatchEvent::Deleted)
                });
            }
            WatchEvent::Deleted(last) => {
                let old = self.objects.borrow_mut().remove(&last.key()).unwrap_or(last);
                self.notify_followers(|query| {
                    query.matches(&old).then(|| WatchEvent::Deleted(old.clone()))
                });
            }
            WatchEvent::Stale(error) => {
                self.set_freshness(Freshness::Stale(error.clone()));
                self.notify_followers(|_| Some(WatchEvent::Stale(error.clone())));
            }
        }
    }

    fn set_freshness(&self, freshness: Freshness) {
        self.freshness.replace(freshness);
        self.has_answer.notify_waiters();
    }

    /// Sends each follower the event that its query calls for, if any.
    fn notify_followers(&self, event_for: impl Fn(&Query) -> Option<WatchEvent<Rc<Object>>>) {
        let mut followers = self.followers.borrow_mut();
        followers.retain(|follower| !follower.events.is_closed());
        for follower in followers.iter() {
            if let Some(event) = event_for(&follower.query) {
                let _ = follower.events.send(event);
            }
        }
    }
}

impl Object {
    fn key(&self) -> (Str, Str) {
        (self.head.metadata.namespace.clone(), self.head.metadata.name.clone())
    }
}

impl Query {
    fn parse(options: &ListOptions) -> Option<Self> {
        let terms = options.fields.iter().flat_map(|fields| fields.split(','));
        Some(Self {
            namespace: options.namespace.clone(),
            labels: options.labels.clone(),
            fields: terms.map(FieldTerm::parse).collect::<Option<_>>()?,
        })
    }

    fn matches(&self, object: &Object) -> bool {
        let head = &object.head;
        self.namespace.as_ref().is_none_or(|namespace| *namespace == head.metadata.namespace)
            && self.fields.iter().all(|term| ((term.field)(head) == term.value) == term.is_equal)
            && self.labels.matches(&head.metadata.labels)
    }
}

impl FieldTerm {
    fn parse(text: &str) -> Option<Self> {
        let (left, value) = text.split_once('=')?;
        let field: fn(&Head) -> &str = match left.trim_end_matches('!') {
            "metadata.name" => |head| &head.metadata.name,
            "spec.nodeName" => |head| &head.spec.node_name,
            "spec.unschedulable" => |head| if head.spec.unschedulable { "true" } else { "false" },
            "status.phase" => |head| &head.status.phase,
            _ => return None,
        };
        Some(Self { field, value: value.into(), is_equal: !left.ends_with('!') })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::Status;

    fn pod(pods: &Collection, name: &str, node: &str, phase: &str) -> Rc<Object> {
        let metadata = json!({"namespace": "shop", "name": name, "labels": {"app": name}});
        let pod =
            json!({"metadata": metadata, "spec": {"nodeName": node}, "status": {"phase": phase}});
        pods.compress(pod.to_string().as_bytes()).unwrap()
    }

    fn fields(text: &str) -> Option<Query> {
        Query::parse(&ListOptions { fields: Some(text.into()), ..ListOptions::all() })
    }

    #[test]
    fn a_follower_hears_what_a_watch_with_its_selector_would() {
        let pods = Collection::new(Kind::POD);
        pods.apply(WatchEvent::Replaced(vec![
            pod(&pods, "a", "n1", "Running"),
            pod(&pods, "b", "", "Pending"),
        ]));
        let (events, mut inbox) = unbounded_channel();
        let query = fields("spec.nodeName=n1,status.phase!=Failed").unwrap();
        pods.add_follower(Follower { query, events });
        pods.apply(WatchEvent::Applied(pod(&pods, "c", "n2", "Running")));
        pods.apply(WatchEvent::Applied(pod(&pods, "b", "n1", "Pending")));
        pods.apply(WatchEvent::Applied(pod(&pods, "a", "n1", "Failed")));
        pods.apply(WatchEvent::Deleted(pod(&pods, "a", "n1", "Failed")));
        pods.apply(WatchEvent::Deleted(pod(&pods, "b", "n1", "Failed")));
        pods.apply(WatchEvent::Stale(ApiError::TimedOut(RENEWAL)));

        let heard = std::iter::from_fn(|| inbox.try_recv().ok()).map(|event| match event {
            WatchEvent::Replaced(all) => format!("{} listed", all.len()),
            WatchEvent::Applied(pod) => format!("+{}", pod.key().1),
            WatchEvent::Deleted(pod) => format!("-{}", pod.key().1),
            WatchEvent::Stale(_) => "stale".into(),
        });
        assert_eq!(heard.collect::<Vec<_>>(), ["1 listed", "+b", "-a", "-b", "stale"]);
    }

    #[tokio::test]
    async fn the_server_is_asked_where_the_cache_cannot_answer() {
        assert!(fields("spec.serviceAccountName=web").is_none());
        let pods = Collection::new(Kind::POD);
        let view = View { collection: &pods, query: fields("metadata.name=b").unwrap() };
        let listed = vec![pod(&pods, "a", "n1", "Running"), pod(&pods, "b", "n2", "Running")];
        pods.apply(WatchEvent::Replaced(listed));
        let mut nodes = Vec::new();
        let mut take = |json: &[u8]| decode::<Head>(json).map(|pod| nodes.push(pod.spec.node_name));
        assert!(matches!(view.each(&mut take).await, Some(Ok(()))));
        pods.apply(WatchEvent::Stale(ApiError::Refused(Status::default())));
        assert!(view.each(&mut take).await.is_none());
        assert_eq!(nodes, ["n2"]);
    }
}
