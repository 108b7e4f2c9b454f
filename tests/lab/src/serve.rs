//! An HTTPS server on loopback with a certificate of the lab, for the proxy and the webhook.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::future::BoxFuture;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{AbortHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::Lab;

/// The body of a reply, whole or streamed.
pub(crate) type Body = UnsyncBoxBody<Bytes, anyhow::Error>;
/// A request that the server has received.
pub(crate) type Request = http::Request<Incoming>;
/// A reply of the server.
pub(crate) type Response = http::Response<Body>;

/// Answers the requests of one connection. An error closes the connection without a reply.
pub(crate) type Handler =
    Box<dyn Fn(Request) -> BoxFuture<'static, anyhow::Result<Response>> + Send>;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("an async runtime")
});

/// Dropping it closes the port and every connection.
pub(crate) struct Server {
    pub url: String,
    task: AbortHandle,
}

impl Server {
    pub(crate) fn start(lab: &Lab, connected: Box<dyn Fn() -> Handler + Send>) -> Self {
        let identity = lab.plane.authority.server();
        let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes());
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).expect("a key");
        let config = rustls::ServerConfig::builder_with_provider(crate::pki::provider())
            .with_safe_default_protocol_versions()
            .expect("a TLS version")
            .with_no_client_auth()
            .with_single_cert(vec![certificate.expect("a certificate")], key)
            .expect("a certificate that matches its key");
        let acceptor = TlsAcceptor::from(Arc::new(config));

        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a port on loopback");
        listener.set_nonblocking(true).expect("a non-blocking socket");
        let url = format!("https://{}", listener.local_addr().expect("a bound address"));
        let task = RUNTIME.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).expect("a listener");
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let acceptor = acceptor.clone();
                let handler = connected();
                connections.spawn(async move {
                    socket.set_nodelay(true)?;
                    let stream = TokioIo::new(acceptor.accept(socket).await?);
                    let service = hyper::service::service_fn(handler);
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(stream, service)
                        .await?;
                    anyhow::Ok(())
                });
                while connections.try_join_next().is_some() {}
            }
        });
        Self { url, task: task.abort_handle() }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub(crate) fn json_response(status: u16, body: &Value) -> anyhow::Result<Response> {
    let body = Full::from(format!("{body}\n")).map_err(|never| match never {}).boxed_unsync();
    Ok(http::Response::builder()
        .status(status)
        .header("content-type", "application/json")
        .body(body)?)
}
