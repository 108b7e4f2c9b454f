//! Follows a collection by a list and a watch, or by polling where a watch is not to be had.

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};

use super::watch_cache::{Collection, View, WatchCache};
use super::watch_event::{Narrow, RENEWAL, WatchEvent};
use super::{ApiError, Client, Request};
use crate::k8s::{Kind, ListOptions, PartialObjectMeta, Str, decode};

/// The server ends each watch after this long, which tells a quiet one from a dead one.
const WATCH_LIFE: Duration = Duration::from_secs(10);
const WATCH_GRACE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(500);
/// A server that has just started can refuse what it allows a moment later.
const AFTER_REFUSAL: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct Event<'a> {
    r#type: EventType,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

impl Client {
    /// A client that reads these kinds from one shared watch each. The caller must poll
    /// [`Self::keep_cache_current`] for as long as it uses the client.
    pub fn with_watch_cache(&self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        let mut client = self.clone();
        client.watch_cache = Some(Rc::new(WatchCache::new(kinds)));
        client
    }

    /// Runs the watches of [`Self::with_watch_cache`]. It never ends.
    pub async fn keep_cache_current(&self) {
        let keep_current = async |collection: &Collection| {
            let compress = |json: &[u8]| collection.compress(json);
            let apply = |event| collection.apply(event);
            self.list_and_watch_server(&collection.kind, &ListOptions::all(), &compress, apply)
                .await;
        };
        let collections = self.watch_cache.iter().flat_map(|cache| cache.collections());
        join_all(collections.map(keep_current)).await;
        std::future::pending().await
    }

    /// `None` where only the server can answer the query.
    pub(super) fn cached(&self, kind: &Kind, query: &ListOptions) -> Option<View<'_>> {
        self.watch_cache.as_ref()?.view(kind, query)
    }

    /// Reports the collection and each change to it, until the future is dropped.
    pub async fn list_and_watch<T>(
        &self,
        kind: &Kind,
        query: &ListOptions,
        narrow: Narrow<'_, T>,
        report: impl Fn(WatchEvent<T>),
    ) {
        match self.cached(kind, query) {
            Some(view) => view.follow(narrow, report).await,
            None => self.list_and_watch_server(kind, query, narrow, report).await,
        }
    }

    async fn list_and_watch_server<T>(
        &self,
        kind: &Kind,
        query: &ListOptions,
        narrow: Narrow<'_, T>,
        report: impl Fn(WatchEvent<T>),
    ) {
        let (mut failures, mut may_watch) = (0, Instant::now());
        loop {
            let (started, mut items) = (Instant::now(), Vec::new());
            let listed = {
                let mut keep = |json: &[u8]| narrow(json).map(|item| items.push(item));
                let mut list = pin!(self.list(kind, query, &mut keep));
                match timeout(RENEWAL, &mut list).await {
                    Ok(listed) => listed,
                    Err(_) => {
                        report(WatchEvent::Stale(ApiError::TimedOut(RENEWAL)));
                        list.await
                    }
                }
            };
            let mut version = match listed {
                Ok(version) => version,
                Err(error) => {
                    let pause = error.backoff(failures);
                    report(WatchEvent::Stale(error));
                    failures += 1;
                    sleep(pause).await;
                    continue;
                }
            };
            report(WatchEvent::Replaced(items));
            failures = 0;
            // Lists take at most a quarter of the time, however large the collection.
            let next_list = Instant::now() + POLL.max(started.elapsed() * 3);
            while may_watch <= Instant::now() {
                match self.watch(kind, query, &mut version, narrow, &report).await {
                    Ok(()) => {}
                    Err(Some(error)) if error.code() == Some(403) => {
                        may_watch = Instant::now() + AFTER_REFUSAL;
                    }
                    Err(Some(error)) if error.code() == Some(429) => {
                        may_watch = Instant::now() + error.backoff(0);
                    }
                    Err(_) => break,
                }
            }
            tokio::time::sleep_until(next_list).await;
        }
    }

    /// One watch. After `Ok`, the next may go on from `version`; otherwise events may be missing.
    async fn watch<T>(
        &self,
        kind: &Kind,
        query: &ListOptions,
        version: &mut Str,
        narrow: Narrow<'_, T>,
        report: &impl Fn(WatchEvent<T>),
    ) -> Result<(), Option<ApiError>> {
        let request = Request::collection(kind, query)
            .parameter("watch", true)
            .parameter("allowWatchBookmarks", true)
            .parameter("resourceVersion", &version)
            .parameter("timeoutSeconds", WATCH_LIFE.as_secs());
        let started = Instant::now();
        let mut body = timeout(WATCH_GRACE, self.open(&request)).await.or(Err(None))??;
        let (mut buffer, end) = (Vec::new(), started + WATCH_LIFE + WATCH_GRACE);
        while let Some(frame) = tokio::time::timeout_at(end, body.frame()).await.or(Err(None))? {
            buffer.extend_from_slice(&frame.or(Err(None))?.into_data().unwrap_or_default());
            let whole = memchr::memrchr(b'\n', &buffer).map_or(0, |last| last + 1);
            for event in serde_json::Deserializer::from_slice(&buffer[..whole]).into_iter() {
                let Event { r#type, object } = event.or(Err(None))?;
                let json = object.get().as_bytes();
                match r#type {
                    EventType::Added | EventType::Modified => {
                        report(WatchEvent::Applied(narrow(json).or(Err(None))?));
                    }
                    EventType::Deleted => report(WatchEvent::Deleted(narrow(json).or(Err(None))?)),
                    EventType::Bookmark => {}
                    EventType::Error => return Err(None),
                }
                *version =
                    decode::<PartialObjectMeta>(json).or(Err(None))?.metadata.resource_version;
            }
            buffer.drain(..whole);
        }
        // Something between us and the server that ends each watch at once would hide every change.
        if started.elapsed() < RENEWAL { Err(None) } else { Ok(()) }
    }
}
