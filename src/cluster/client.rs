//! Requests to the API server: bounded in number and in time.

use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::sync::{OnceCell, Semaphore};

use super::connect::{
    self, ConnectError, Connector, ExportedKubeconfig, Observer, Options, Terminal,
};
use super::list_cache::{ListCache, Take};
use super::watch_cache::WatchCache;
use super::{ApiError, Request, Status};
use crate::k8s::{DecodeError, Kind, ListOptions, Str, decode};

/// Each request occupies a connection, as the client speaks HTTP/1.1.
const CONCURRENT_REQUESTS: usize = 16;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// A server that has never answered gets less time, so that a wrong address fails soon.
const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// A connection to one API server. Its clones share the connection and its caches.
#[derive(Clone)]
pub struct Client {
    connector: Arc<Connector>,
    slots: Arc<Semaphore>,
    request_timeout: Option<Duration>,
    /// By path, the answers that hold for the whole run.
    cache: Arc<Mutex<FxHashMap<String, Arc<OnceCell<Bytes>>>>>,
    pub(super) list_cache: Option<Rc<ListCache>>,
    pub(super) watch_cache: Option<Rc<WatchCache>>,
    kubeconfig: Rc<ExportedKubeconfig>,
    /// Objects per page of a list; 0 turns paging off.
    pub page_size: u64,
}

impl Client {
    pub(super) const READ_ATTEMPTS: u32 = 6;

    /// Contacts no server, but may run a credential plugin.
    pub async fn connect(
        options: &Options,
        terminal: Terminal,
        observer: Observer,
    ) -> Result<Self, ConnectError> {
        let (connector, kubeconfig) = connect::open(options, terminal, observer).await?;
        Ok(Self {
            connector: connector.into(),
            kubeconfig: kubeconfig.into(),
            cache: Arc::default(),
            slots: Arc::new(Semaphore::new(CONCURRENT_REQUESTS)),
            request_timeout: options.request_timeout,
            list_cache: None,
            watch_cache: None,
            page_size: 500,
        })
    }

    /// A client through which a [`super::Source`] lists each kind once, and sees no later change.
    /// With a namespace, it reads others only where it is asked to.
    pub fn listing_once(&self, namespace: Option<&str>) -> Self {
        Self { list_cache: Some(Rc::new(ListCache::new(namespace))), ..self.clone() }
    }

    /// The context's namespace, or that of `-n`.
    pub fn default_namespace(&self) -> &str {
        self.connector.namespace()
    }

    /// The kubeconfig context, if there is one.
    pub fn context(&self) -> Option<&str> {
        self.connector.context()
    }

    /// For a program that must reach the same cluster as the same user.
    pub fn kubeconfig(&self) -> &ExportedKubeconfig {
        &self.kubeconfig
    }

    pub fn address(&self) -> String {
        self.connector.address()
    }

    /// Whether `--as` or the kubeconfig names a user to impersonate.
    pub fn is_impersonating(&self) -> bool {
        self.connector.is_impersonating()
    }

    /// Sends a request once, and returns the whole reply.
    pub async fn send(&self, request: &Request) -> Result<Bytes, ApiError> {
        let _slot = self.slots.acquire().await;
        let body = self.open(request).await?;
        self.in_time(body.collect_bytes()).await
    }

    /// One attempt at a reply that goes on, such as a watch. Only its start is timed. A 401 means
    /// that the server did nothing, so it is sent again if there is a newer credential.
    pub async fn open(&self, request: &Request) -> Result<kube::client::Body, ApiError> {
        let current = self.connector.current().await?;
        let answer = self.respond(&current.client, request).await;
        if answer.as_ref().is_err_and(|error| error.code() == Some(401))
            && let Some(renewed) = self.connector.renew(&current).await?
        {
            return self.respond(&renewed.client, request).await;
        }
        answer
    }

    /// The error for a connection that broke, as in the middle of a watch.
    pub fn broken(&self, error: &kube::Error) -> ApiError {
        ApiError::Transport(self.connector.transport_error(error).into())
    }

    /// Runs one part of a request within `--request-timeout`.
    async fn in_time<T>(&self, work: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
        let limit = match self.request_timeout {
            Some(Duration::ZERO) => Duration::MAX,
            Some(limit) => limit,
            None if self.connector.has_answered() => REQUEST_TIMEOUT,
            None => FIRST_ANSWER_TIMEOUT,
        };
        let done = tokio::time::timeout(limit, work).await.or(Err(ApiError::TimedOut(limit)))?;
        done.map_err(|error| self.broken(&error))
    }

    /// Sends the request and returns the body of a reply that is a success.
    async fn respond(
        &self,
        client: &kube::Client,
        request: &Request,
    ) -> Result<kube::client::Body, ApiError> {
        let http = request.to_http().map_err(|error| self.broken(&error))?;
        let line = format!("{} {}", http.method(), http.uri());
        let started = Instant::now();
        let response = self.in_time(client.send(http)).await;
        let outcome = match &response {
            Ok(response) => response.status().to_string(),
            Err(error) => error.to_string(),
        };
        self.connector.log(&format!("{line}: {outcome} in {} ms", started.elapsed().as_millis()));

        let (head, body) = response?.into_parts();
        self.connector.note_answer();
        // The check that sent a dry run reports what it learns from it, so its warnings are not shown.
        if !request.is_dry_run() {
            for warning in head.headers.get_all(header::WARNING) {
                self.connector.warn(&String::from_utf8_lossy(warning.as_bytes()));
            }
        }
        if head.status.is_success() {
            return Ok(body);
        }
        let body = self.in_time(body.collect_bytes()).await?;
        Err(ApiError::Refused(self.refusal(&head, &body)))
    }

    /// Reads a reply that is no success. A proxy's reply may have no Status in its body.
    fn refusal(&self, head: &http::response::Parts, body: &[u8]) -> Status {
        let mut status = serde_json::from_slice::<kube::core::Status>(body)
            .map(Status::from)
            .unwrap_or_default();
        status.code = head.status.as_u16();
        if status.code == 401 {
            status.message =
                format!("{} does not accept your credentials (401 Unauthorized)", self.address());
        } else if status.message.is_empty() {
            status.message = format!("the server answered {}", head.status);
        }
        let retry_after = head.headers.get(header::RETRY_AFTER);
        let seconds = retry_after.and_then(|value| value.to_str().ok()?.parse::<u16>().ok());
        status.retry_after = seconds.map(|seconds| Duration::from_secs(seconds.into()));
        status
    }

    /// A request that is safe to repeat (a get, a review, a dry run), retried through brief faults.
    pub async fn read(&self, request: &Request) -> Result<Bytes, ApiError> {
        self.read_at_most(request, Self::READ_ATTEMPTS).await
    }

    /// A get whose first answer is kept for this client and its clones. A failure is not kept.
    pub(super) async fn read_cached(&self, path: &str, attempts: u32) -> Result<Bytes, ApiError> {
        let answer = {
            let mut answers = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
            answers.entry(path.into()).or_default().clone()
        };
        let request = Request::get(path);
        answer.get_or_try_init(|| self.read_at_most(&request, attempts)).await.cloned()
    }

    async fn read_at_most(&self, request: &Request, attempts: u32) -> Result<Bytes, ApiError> {
        let mut failures = 0;
        loop {
            match self.send(request).await {
                Err(error @ ApiError::TimedOut(_)) => return Err(error),
                Err(ApiError::Transport(transport_error))
                    if transport_error.is_before_request() && !self.connector.has_answered() =>
                {
                    return Err(ApiError::Transport(transport_error));
                }
                Err(error) if error.is_transient() && failures + 1 < attempts => {
                    tokio::time::sleep(error.backoff(failures)).await;
                    failures += 1;
                }
                answer => return answer,
            }
        }
    }

    /// [`Self::read`], decoded.
    pub async fn read_as<T: DeserializeOwned>(&self, request: &Request) -> Result<T, ApiError> {
        decode(&self.read(request).await?)
            .map_err(|source| ApiError::Malformed { path: request.path().into(), source })
    }

    /// Hands over each object of a list, from the watch cache or else the list cache, if either has it.
    pub(super) async fn list_through_caches(
        &self,
        kind: &Kind,
        query: &ListOptions,
        take: Take<'_>,
    ) -> Result<(), ApiError> {
        let list = async |query: &ListOptions, take: Take<'_>| {
            if let Some(view) = self.cached(kind, query)
                && let Some(taken) = view.each(take).await
            {
                return taken;
            }
            self.list(kind, query, take).await?;
            Ok(())
        };
        match &self.list_cache {
            Some(cache) if self.cached(kind, query).is_none() => {
                cache.list(list, kind, query, take).await
            }
            _ => list(query, take).await,
        }
    }

    /// Hands over each object of every page, and returns the list's resource version.
    pub async fn list(
        &self,
        kind: &Kind,
        query: &ListOptions,
        take: &mut dyn FnMut(&[u8]) -> Result<(), DecodeError>,
    ) -> Result<Str, ApiError> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: PageMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct PageMeta {
            resource_version: Str,
            r#continue: String,
        }

        let first = Request::collection(kind, query).parameter("limit", self.page_size);
        let malformed = |source| ApiError::Malformed { path: first.path().into(), source };
        let mut request = first.clone();
        loop {
            let json = self.read(&request).await?;
            let page: Page<'_> = serde_json::from_slice(&json).map_err(|error| {
                malformed(DecodeError { field: ".".into(), problem: error.to_string() })
            })?;
            for item in page.items.unwrap_or_default() {
                take(item.get().as_bytes()).map_err(malformed)?;
            }
            if page.metadata.r#continue.is_empty() {
                return Ok(page.metadata.resource_version);
            }
            request = first.clone().parameter("continue", page.metadata.r#continue);
        }
    }
}
