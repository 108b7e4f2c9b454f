//! The client, rebuilt whenever its credential is renewed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError};

use rustc_hash::FxHashSet;
use tokio::sync::Mutex;

use super::address::without_userinfo;
use super::credential::Credential;
use super::renewal::Renewal;
use super::{ConnectError, Notice, Observer, TransportError};

/// The settings of a connection, and the HTTP client that has the newest credential.
pub(crate) struct Connector {
    config: kube::Config,
    context: Option<String>,
    renewal: Option<Renewal>,
    current: Mutex<Arc<Current>>,
    answered: AtomicBool,
    observer: Observer,
    warned: std::sync::Mutex<FxHashSet<String>>,
}

/// An HTTP client, and the credential that it was built with.
pub(crate) struct Current {
    pub client: kube::Client,
    credential: Option<Credential>,
}

impl Current {
    async fn new(
        config: &kube::Config,
        renewal: Option<&Renewal>,
        stale: Option<&Credential>,
    ) -> Result<Self, ConnectError> {
        let mut config = config.clone();
        let mut credential = None;
        if let Some(renewal) = renewal {
            let fetched = renewal.fetch(stale).await?;
            fetched.put_in(&mut config.auth_info);
            credential = Some(fetched);
        }
        Ok(Self { client: config.try_into()?, credential })
    }
}

/// Makes X25519 the first key exchange of TLS. The default, P-384, costs milliseconds for each of a
/// run's many connections.
#[allow(deprecated, reason = "it is the provider that kube is built with")]
fn prefer_x25519() {
    use rustls::crypto::ring::{default_provider, kx_group};
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    // Only the first of several contexts installs it.
    let _ = rustls::crypto::CryptoProvider { kx_groups, ..default_provider() }.install_default();
}

impl Connector {
    pub(super) async fn open(
        config: kube::Config,
        context: Option<String>,
        renewal: Option<Renewal>,
        observer: Observer,
    ) -> Result<Self, ConnectError> {
        prefer_x25519();
        let current = Mutex::new(Arc::new(Current::new(&config, renewal.as_ref(), None).await?));
        let answered = AtomicBool::new(false);
        let warned = std::sync::Mutex::default();
        Ok(Self { config, context, renewal, current, answered, observer, warned })
    }

    pub(crate) fn context(&self) -> Option<&str> {
        self.context.as_deref()
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// The server's address, fit to be shown.
    pub(crate) fn address(&self) -> String {
        without_userinfo(self.config.cluster_url.to_string().trim_end_matches('/'))
    }

    /// A client whose credential has not expired.
    pub(crate) async fn current(&self) -> Result<Arc<Current>, ConnectError> {
        let current = self.current.lock().await.clone();
        if current.credential.as_ref().is_some_and(Credential::has_expired) {
            return Ok(self.renew(&current).await?.unwrap_or(current));
        }
        Ok(current)
    }

    /// A client with another credential than `stale` has, if there is one. Requests that were
    /// refused together share one renewal.
    pub(crate) async fn renew(
        &self,
        stale: &Arc<Current>,
    ) -> Result<Option<Arc<Current>>, ConnectError> {
        let mut current = self.current.lock().await;
        if self.renewal.is_some() && Arc::ptr_eq(&current, stale) {
            *current = Arc::new(
                Current::new(&self.config, self.renewal.as_ref(), stale.credential.as_ref())
                    .await?,
            );
        }
        Ok((current.credential != stale.credential).then(|| current.clone()))
    }

    pub(crate) fn is_impersonating(&self) -> bool {
        self.config.auth_info.impersonate.is_some()
    }

    /// Whether the server has ever answered. Until then a fault is more likely a wrong address
    /// than a passing one.
    pub(crate) fn has_answered(&self) -> bool {
        self.answered.load(Ordering::Relaxed)
    }

    pub(crate) fn note_answer(&self) {
        self.answered.store(true, Ordering::Relaxed);
    }

    pub(crate) fn transport_error(&self, error: &kube::Error) -> TransportError {
        TransportError::new(self.address(), self.config.proxy_url.is_some(), error)
    }

    pub(crate) fn log(&self, request: &str) {
        (self.observer)(Notice::Request(request));
    }

    /// Takes the value of a `Warning` header, such as `299 - "text"`.
    pub(crate) fn warn(&self, header: &str) {
        let Some(quoted) = header.strip_prefix("299 - ") else { return };
        let text: String = serde_json::from_str(quoted).unwrap_or_else(|_| quoted.into());
        if self.warned.lock().unwrap_or_else(PoisonError::into_inner).insert(text.clone()) {
            (self.observer)(Notice::Warning(&text));
        }
    }
}
