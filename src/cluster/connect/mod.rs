//! From kubectl's connection flags to a connection.

mod address;
mod connector;
mod context;
mod credential;
mod error;
mod export;
pub mod kubeconfig;
mod kuberc;
mod options;
mod plugin;
mod proxy;
mod renewal;

use std::sync::Arc;
use std::time::Duration;

use http::header::{HeaderValue, USER_AGENT};
use http::uri::Scheme;
use kube::config::{AuthInfo, Cluster, ExecAuthCluster};

pub(super) use connector::Connector;
use context::ResolvedContext;
pub use error::{ConnectError, TransportError};
pub use export::ExportedKubeconfig;
pub use options::Options;
use renewal::Renewal;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// What the user may want to hear of while requests are made.
#[derive(Clone, Copy, Debug)]
pub enum Notice<'a> {
    /// A request, with its outcome and duration.
    Request(&'a str),
    /// A `Warning` header, the first time that it comes.
    Warning(&'a str),
}

/// A function that is told of each [`Notice`].
pub type Observer = Arc<dyn Fn(Notice<'_>) + Send + Sync>;

/// What a credential plugin may do with the terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Terminal {
    /// It may ask the user to log in.
    Interactive,
    /// It may print, but not read.
    Absent,
    /// It may do neither, as during completion.
    Silent,
}

pub(super) async fn open(
    options: &Options,
    terminal: Terminal,
    observer: Observer,
) -> Result<(Connector, ExportedKubeconfig), ConnectError> {
    let resolved = context::resolve(options)?;
    let exported = ExportedKubeconfig::new(&resolved, options);
    let ResolvedContext { name, cluster, mut user, namespace, .. } = resolved;
    let server =
        address::with_scheme("https", cluster.server.as_deref().unwrap_or_default().trim())
            .filter(|server| matches!(server.scheme_str(), Some("http" | "https")))
            .ok_or(ConnectError::Address)?;
    if server.scheme() == Some(&Scheme::HTTP) && !address::is_loopback(&server) {
        user = without_credentials(user);
    }
    let renewal = Renewal::take_from(&mut user, &cluster, options, terminal)?;

    // kube's own way from a kubeconfig to this has other rules for NO_PROXY.
    let mut config = kube::Config::new(server.clone());
    config.default_namespace = namespace.unwrap_or(config.default_namespace);
    config.root_cert = authorities(&cluster)?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.disable_compression = cluster.disable_compression.unwrap_or(false);
    config.tls_server_name = cluster.tls_server_name;
    config.auth_info = user;
    config.proxy_url = proxy::choose(cluster.proxy_url, &server, |name| std::env::var(name).ok())?;
    // kube would repeat a refused eviction for minutes without a word.
    config.default_retry = false;
    config.connect_timeout = Some(options.request_timeout.unwrap_or_default().max(CONNECT_TIMEOUT));
    let agent = concat!("kubectl-safeops/", env!("CARGO_PKG_VERSION"));
    config.headers.push((USER_AGENT, HeaderValue::from_static(agent)));
    Ok((Connector::open(config, name, renewal, observer).await?, exported))
}

/// Like kubectl, send no credential across a network in the clear.
fn without_credentials(user: AuthInfo) -> AuthInfo {
    AuthInfo {
        impersonate: user.impersonate,
        impersonate_uid: user.impersonate_uid,
        impersonate_groups: user.impersonate_groups,
        impersonate_user_extra: user.impersonate_user_extra,
        ..AuthInfo::default()
    }
}

/// The certificates that the cluster's entry trusts, in DER. Without any, the system's are used.
fn authorities(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>, ConnectError> {
    let Some(bundle) = ExecAuthCluster::try_from(cluster)?.certificate_authority_data else {
        return Ok(None);
    };
    let blocks = pem::parse_many(bundle)
        .map_err(|_| ConnectError::Setup("the certificate authority is not in PEM".into()))?;
    let certificates = blocks.into_iter().filter(|block| block.tag() == "CERTIFICATE");
    Ok(Some(certificates.map(pem::Pem::into_contents).collect()))
}
