//! Follows a collection by a list and a watch, or by polling where a watch is not to be had.

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::watch_cache::{Collection, View, WatchCache};
use super::watch_event::{Narrow, RENEWAL, WatchEvent};
use super::{ApiError, Client, Request};
use crate::concurrent::join_all;
use crate::k8s::{DecodeError, Kind, ListOptions, PartialObjectMeta, Str, decode};

/// The server ends each watch after this long, which tells a quiet one from a dead one.
const WATCH_LIFE: Duration = Duration::from_secs(10);
const WATCH_GRACE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(500);
/// How long to poll after a watch is forbidden, before trying it again. A server that has just
/// started can refuse what it allows a moment later.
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

/// A function that is given each object that was added, modified or deleted.
type ReportChange<'a> = &'a dyn Fn(EventType, &[u8]) -> Result<(), DecodeError>;

/// Why a watch ended such that events may be missing.
enum WatchFailure {
    /// The request for the watch failed.
    Refused(ApiError),
    /// The watch stalled, was cut, or sent an error or something that cannot be read.
    Broken,
}

impl Client {
    /// A client that reads these kinds from one shared watch each. It works only within
    /// [`Self::while_cache_is_current`].
    pub fn with_watch_cache(&self, kinds: impl IntoIterator<Item = Kind>) -> Self {
        let mut client = self.clone();
        client.watch_cache = Some(Rc::new(WatchCache::new(kinds)));
        client
    }

    /// Runs the watches of [`Self::with_watch_cache`] until `work` has ended.
    pub async fn while_cache_is_current<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::select! {
            biased;
            () = self.keep_cache_current() => unreachable!("the watches never end"),
            result = work => result,
        }
    }

    /// It never ends.
    async fn keep_cache_current(&self) {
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

    /// Lists the collection and then watches it. Whenever events may have been missed, it lists again.
    async fn list_and_watch_server<T>(
        &self,
        kind: &Kind,
        query: &ListOptions,
        narrow: Narrow<'_, T>,
        report: impl Fn(WatchEvent<T>),
    ) {
        let mut failures = 0;
        let mut next_watch = Instant::now();
        loop {
            let started = Instant::now();
            let mut items = Vec::new();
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
            let report_change = |change: EventType, json: &[u8]| {
                match change {
                    EventType::Deleted => report(WatchEvent::Deleted(narrow(json)?)),
                    _ => report(WatchEvent::Applied(narrow(json)?)),
                }
                Ok(())
            };
            while next_watch <= Instant::now() {
                match self.watch(kind, query, &mut version, &report_change).await {
                    Ok(()) => {}
                    Err(WatchFailure::Refused(error)) if error.code() == Some(403) => {
                        next_watch = Instant::now() + AFTER_REFUSAL;
                    }
                    Err(WatchFailure::Refused(error)) if error.code() == Some(429) => {
                        next_watch = Instant::now() + error.backoff(0);
                    }
                    Err(_) => break,
                }
            }
            tokio::time::sleep_until(next_list).await;
        }
    }

    /// Runs one watch to its end. After `Ok`, the next watch may go on from `version`.
    async fn watch(
        &self,
        kind: &Kind,
        query: &ListOptions,
        version: &mut Str,
        report_change: ReportChange<'_>,
    ) -> Result<(), WatchFailure> {
        let request = Request::collection(kind, query)
            .parameter("watch", true)
            .parameter("allowWatchBookmarks", true)
            .parameter("resourceVersion", &version)
            .parameter("timeoutSeconds", WATCH_LIFE.as_secs());
        let started = Instant::now();
        let opened =
            timeout(WATCH_GRACE, self.open(&request)).await.or(Err(WatchFailure::Broken))?;
        let mut body = opened.map_err(WatchFailure::Refused)?;
        let deadline = started + WATCH_LIFE + WATCH_GRACE;
        let mut buffer = Vec::new();
        loop {
            let frame = match timeout_at(deadline, body.frame()).await {
                Ok(Some(Ok(frame))) => frame,
                Ok(None) => break,
                Ok(Some(Err(_))) | Err(_) => return Err(WatchFailure::Broken),
            };
            buffer.extend_from_slice(&frame.into_data().unwrap_or_default());
            let whole_lines = memchr::memrchr(b'\n', &buffer).map_or(0, |last| last + 1);
            report_events(&buffer[..whole_lines], version, report_change)?;
            buffer.drain(..whole_lines);
        }
        // A proxy that ends each watch at once would hide every change, so the caller polls instead.
        if started.elapsed() < RENEWAL { Err(WatchFailure::Broken) } else { Ok(()) }
    }
}

/// Reports each event in some whole lines of a watch, and advances `version` past it.
fn report_events(
    lines: &[u8],
    version: &mut Str,
    report_change: ReportChange<'_>,
) -> Result<(), WatchFailure> {
    for event in serde_json::Deserializer::from_slice(lines).into_iter() {
        let Event { r#type, object } = event.or(Err(WatchFailure::Broken))?;
        let json = object.get().as_bytes();
        match r#type {
            EventType::Error => return Err(WatchFailure::Broken),
            EventType::Bookmark => {}
            change => report_change(change, json).or(Err(WatchFailure::Broken))?,
        }
        let object: PartialObjectMeta = decode(json).or(Err(WatchFailure::Broken))?;
        *version = object.metadata.resource_version;
    }
    Ok(())
}
