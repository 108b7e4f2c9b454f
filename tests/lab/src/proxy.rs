//! A proxy between a program and the API server that fails as a test tells it to.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use futures::FutureExt;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tokio::sync::broadcast;
use tokio::task::spawn_blocking;
use tokio_rustls::TlsConnector;

use crate::cmd::Process;
use crate::serve::{self, Body, Response, Server, json_response};
use crate::wait::lock;
use crate::{Cmd, Lab, Signal, User, audit};

/// One request, before anything has been done with it.
#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    /// The bearer token; empty if there is none.
    pub token: String,
    /// Null unless it is JSON.
    pub body: Value,
    /// Its place among all requests to this proxy, from 1.
    pub number: usize,
    /// Its place among the writes, from 1. `None` for a read, a dry run or an access review.
    pub write_number: Option<usize>,
    client: Process,
}

/// What becomes of a request.
pub enum Action {
    Pass,
    /// Close the connection. The server never hears of the request.
    Drop,
    /// Let the server act, then close the connection without a reply.
    LoseReply,
    /// Never answer.
    Hang,
    /// Answer with a `Status` of this code, such as 401 or 503, without asking the server.
    Fail(u16),
    /// Answer 429 with this many seconds in `Retry-After`.
    Throttle(u32),
    /// Answer with this status and body.
    Reply(u16, Value),
    /// Let a watch run this long, then end it with a 410 event.
    ExpireAfter(Duration),
    /// Let a watch run this long, then close its connection.
    CutAfter(Duration),
    /// Let the server act, run the hook with its HTTP status, then reply. See [`Action::then`].
    Then(Box<dyn FnOnce(u16) + Send>),
    /// Kill the program with SIGKILL. The server never hears of the request.
    KillBefore,
    /// Let the server act, then kill the program with SIGKILL before it has the reply.
    KillAfter,
}

/// A running proxy. Dropping it closes its port and every connection.
pub struct Proxy<'lab> {
    lab: &'lab Lab,
    /// The user's kubeconfig, pointed at the proxy.
    pub kubeconfig: PathBuf,
    shared: Arc<Shared>,
    server: Server,
}

struct Shared {
    decide: Box<dyn Fn(&Request) -> Action + Send + Sync>,
    upstream: String,
    tls: TlsConnector,
    requests: Mutex<Vec<Request>>,
    bytes: Mutex<usize>,
    client: Mutex<Process>,
    endings: broadcast::Sender<Ending>,
}

#[derive(Clone, Copy)]
enum Ending {
    Expire,
    Cut,
}

/// The connection to the server that belongs to one connection of the client.
type Upstream = Arc<Mutex<Option<SendRequest<Full<Bytes>>>>>;

impl<'lab> User<'lab> {
    /// Starts a proxy that asks `decide` about each request. `decide` may block, and may use the
    /// lab, so it is also the hook that runs before a request. Requests are decided concurrently.
    ///
    /// ```no_run
    /// # use safeops_lab::{Action, Lab};
    /// let user = Lab::shared().admin();
    /// let proxy = user.proxy(|request| match request.write_number {
    ///     Some(1) => Action::LoseReply,
    ///     Some(3) => Action::KillAfter,
    ///     _ if request.number % 10 == 0 => Action::Throttle(1),
    ///     _ => Action::Pass,
    /// });
    /// proxy.cmd("kubectl-safeops").args(["drain", "a"]).run().expect_code(137);
    /// ```
    pub fn proxy(
        &self,
        decide: impl Fn(&Request) -> Action + Send + Sync + 'static,
    ) -> Proxy<'lab> {
        Proxy::start(self, Box::new(decide))
    }
}

impl<'lab> Proxy<'lab> {
    fn start(user: &User<'lab>, decide: Box<dyn Fn(&Request) -> Action + Send + Sync>) -> Self {
        let lab = user.lab;
        let mut roots = rustls::RootCertStore::empty();
        let authority = CertificateDer::from_pem_slice(lab.plane.authority.pem().as_bytes());
        roots.add(authority.expect("a certificate")).expect("the lab's authority");
        let tls = rustls::ClientConfig::builder_with_provider(crate::pki::provider())
            .with_safe_default_protocol_versions()
            .expect("a TLS version")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let shared = Arc::new(Shared {
            decide,
            upstream: lab.url().trim_start_matches("https://").into(),
            tls: Arc::new(tls).into(),
            requests: Mutex::default(),
            bytes: Mutex::default(),
            client: Mutex::default(),
            endings: broadcast::channel(16).0,
        });
        let for_server = shared.clone();
        let server = Server::start(
            lab,
            Box::new(move || {
                let shared = for_server.clone();
                let upstream = Upstream::default();
                Box::new(move |request| shared.clone().handle(upstream.clone(), request).boxed())
            }),
        );
        let kubeconfig = lab.plane.kubeconfig(&server.url, &user.token).to_string();
        Self { lab, kubeconfig: lab.file("kubeconfig", &kubeconfig), shared, server }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// A program that goes through the proxy. From now on it is the one that gets signals.
    pub fn cmd(&self, program: impl AsRef<Path>) -> Cmd {
        let cmd = self.lab.cmd(program).kubeconfig(&self.kubeconfig);
        *lock(&self.shared.client) = cmd.process.clone();
        cmd
    }

    /// The requests so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.shared.requests).clone()
    }

    /// The size of the bodies that the server has sent so far, compressed where they came so.
    pub fn bytes_received(&self) -> usize {
        *lock(&self.shared.bytes)
    }

    /// Ends every open watch with a 410 event.
    pub fn expire_watches(&self) {
        let _ = self.shared.endings.send(Ending::Expire);
    }

    /// Closes the connection of every open watch.
    pub fn cut_watches(&self) {
        let _ = self.shared.endings.send(Ending::Cut);
    }
}

impl Action {
    pub fn then(hook: impl FnOnce(u16) + Send + 'static) -> Self {
        Self::Then(Box::new(hook))
    }
}

impl Request {
    pub fn is_write(&self) -> bool {
        self.write_number.is_some()
    }

    pub fn is_watch(&self) -> bool {
        self.query.split('&').any(|pair| matches!(pair, "watch=true" | "watch=1"))
    }

    /// Whether it is a real eviction, not a dry run.
    pub fn is_eviction(&self) -> bool {
        self.is_write() && self.path.ends_with("/eviction")
    }

    /// Signals the program of the latest [`Proxy::cmd`], if it still runs.
    pub fn signal(&self, signal: Signal) {
        self.client.signal(signal);
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}?{} {}", self.method, self.path, self.query, self.body)
    }
}

impl Shared {
    async fn handle(
        self: Arc<Self>,
        upstream: Upstream,
        request: serve::Request,
    ) -> Result<Response> {
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let request = self.note(&head, &body);
        let shared = self.clone();
        let asked = request.clone();
        let action = spawn_blocking(move || (shared.decide)(&asked)).await?;

        let limit = match action {
            Action::Drop => bail!("dropped"),
            Action::KillBefore => {
                request.signal(Signal::SIGKILL);
                bail!("killed");
            }
            Action::Hang => return std::future::pending().await,
            Action::Fail(code) => return json_response(code, &status(code)),
            Action::Reply(code, body) => return json_response(code, &body),
            Action::Throttle(seconds) => {
                let mut status = status(429);
                status["details"] = json!({"retryAfterSeconds": seconds});
                let mut response = json_response(429, &status)?;
                response.headers_mut().insert("retry-after", seconds.into());
                return Ok(response);
            }
            Action::ExpireAfter(time) => Some((time, Ending::Expire)),
            Action::CutAfter(time) => Some((time, Ending::Cut)),
            Action::Pass | Action::LoseReply | Action::Then(_) | Action::KillAfter => None,
        };

        if request.is_watch() {
            // An event is spliced into the stream, so it must be plain.
            head.headers.remove("accept-encoding");
        }
        let endings = self.endings.subscribe();
        let response =
            self.forward(&upstream, http::Request::from_parts(head, body.into())).await?;
        let code = response.status().as_u16();
        match action {
            Action::LoseReply => bail!("lost"),
            Action::KillAfter => {
                request.signal(Signal::SIGKILL);
                bail!("killed");
            }
            Action::Then(hook) => spawn_blocking(move || hook(code)).await?,
            _ => {}
        }
        let count = move |frame: Frame<Bytes>| {
            *lock(&self.bytes) += frame.data_ref().map_or(0, Bytes::len);
            frame
        };
        let response = response.map(|body| match code {
            200 if request.is_watch() => relay_watch(body, endings, limit),
            _ => body.map_err(Into::into).boxed_unsync(),
        });
        Ok(response.map(|body| body.map_frame(count).boxed_unsync()))
    }

    fn note(&self, head: &http::request::Parts, body: &[u8]) -> Request {
        let body = serde_json::from_slice(body).unwrap_or_default();
        let uri = head.uri.to_string();
        let writes = !head.method.is_safe()
            && !audit::is_dry_run(head.method.as_str(), &uri, &body)
            && !audit::is_review(&uri);
        let authorization = head.headers.get("authorization").and_then(|value| value.to_str().ok());
        let mut requests = lock(&self.requests);
        let request = Request {
            method: head.method.to_string(),
            path: head.uri.path().into(),
            query: head.uri.query().unwrap_or_default().into(),
            token: authorization.unwrap_or_default().trim_start_matches("Bearer ").into(),
            body,
            number: requests.len() + 1,
            write_number: writes
                .then(|| requests.iter().filter(|request| request.is_write()).count() + 1),
            client: lock(&self.client).clone(),
        };
        requests.push(request.clone());
        request
    }

    async fn forward(
        &self,
        upstream: &Upstream,
        request: http::Request<Full<Bytes>>,
    ) -> Result<http::Response<Incoming>> {
        let mut kept = lock(upstream).take();
        if let Some(sender) = &mut kept
            && sender.ready().await.is_err()
        {
            kept = None;
        }
        let mut sender = match kept {
            Some(sender) => sender,
            None => {
                let socket = tokio::net::TcpStream::connect(&self.upstream).await?;
                socket.set_nodelay(true)?;
                let stream = self.tls.connect("127.0.0.1".try_into()?, socket).await?;
                let (sender, connection) = handshake(TokioIo::new(stream)).await?;
                tokio::spawn(connection);
                sender
            }
        };
        let response = sender.send_request(request).await?;
        *lock(upstream) = Some(sender);
        Ok(response)
    }
}

/// Passes on whole events until the watch is told to end.
fn relay_watch(
    body: Incoming,
    mut endings: broadcast::Receiver<Ending>,
    limit: Option<(Duration, Ending)>,
) -> Body {
    let (time, timed) = limit.unwrap_or((Duration::MAX, Ending::Cut));
    let ending = async move {
        let told = tokio::time::timeout(time, endings.recv()).await;
        told.map_or(timed, |told| told.unwrap_or(Ending::Cut))
    };
    let frames = futures::stream::unfold(Some((body, Vec::new(), ending.boxed())), async |state| {
        let (mut body, mut partial, mut ending) = state?;
        loop {
            let frame = tokio::select! {
                biased;
                ending = &mut ending => return Some((ending.frame(), None)),
                frame = body.frame() => frame?,
            };
            match frame {
                Ok(frame) => partial.extend_from_slice(&frame.into_data().unwrap_or_default()),
                Err(error) => return Some((Err(error.into()), None)),
            }
            if let Some(end) = partial.iter().rposition(|&byte| byte == b'\n') {
                let rest = partial.split_off(end + 1);
                return Some((Ok(Frame::data(partial.into())), Some((body, rest, ending))));
            }
        }
    });
    StreamBody::new(frames).boxed_unsync()
}

impl Ending {
    fn frame(self) -> Result<Frame<Bytes>> {
        let event = json!({"type": "ERROR", "object": status(410)});
        match self {
            Self::Expire => Ok(Frame::data(format!("{event}\n").into())),
            Self::Cut => Err(anyhow!("cut")),
        }
    }
}

/// What the API server itself sends with each code.
fn status(code: u16) -> Value {
    let (reason, message) = match code {
        401 => ("Unauthorized", "Unauthorized"),
        403 => ("Forbidden", "forbidden"),
        404 => ("NotFound", "the server could not find the requested resource"),
        409 => ("Conflict", "the object has been modified"),
        410 => ("Expired", "too old resource version"),
        429 => ("TooManyRequests", "Too many requests, please try again later."),
        503 => ("ServiceUnavailable", "the server is currently unable to handle the request"),
        504 => ("Timeout", "Timeout: request did not complete within the allotted timeout"),
        _ => ("InternalError", "Internal error occurred: etcdserver: leader changed"),
    };
    json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "message": message, "reason": reason, "code": code})
}
