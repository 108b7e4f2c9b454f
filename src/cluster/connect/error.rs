//! Why there is no connection. No message here holds a credential.

use std::error::Error;
use std::io;

use kube::config::KubeconfigError;

use crate::words;

/// Why no connection could be set up, or no credential could be had.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("no cluster is configured")]
    NoCluster,
    #[error("cannot read the kubeconfig {file}: {source}")]
    Unreadable { file: String, source: io::Error },
    #[error("the kubeconfig {file} is not valid at line {line}")]
    Invalid { file: String, line: usize },
    #[error("the kubeconfig {file} is not valid at {field}")]
    Field { file: String, field: String },
    #[error("the user has both a token and a password")]
    TokenAndPassword,
    #[error("the kubeconfig has no {what} named {name:?}")]
    NoSuch { what: &'static str, name: String, known: Vec<String> },
    #[error("--as-group and --as-uid need a user to impersonate")]
    GroupWithoutUser,
    #[error("the server's address is not an http or https URL")]
    Address,
    #[error("the proxy's address is not an http, https or socks5 URL")]
    Proxy,
    #[error("cannot read the token file {file}: {source}")]
    TokenFile { file: String, source: io::Error },
    #[error("cannot run the credential plugin {program}: {cause}")]
    PluginMissing { program: String, cause: String, install_hint: Option<String> },
    #[error("the credential plugin {program} {how}")]
    Plugin { program: String, how: String },
    #[error("the kuberc {file} does not allow the credential plugin {program}")]
    PluginForbidden { program: String, file: String },
    #[error("cannot use the kuberc {file}: {problem}")]
    Kuberc { file: String, problem: String },
    #[error("the client certificate is X.509 version 1, which this program cannot use")]
    OldCertificate,
    #[error("cannot set up the connection: {0}")]
    Setup(String),
}

/// A request that got no answer.
#[derive(Debug, thiserror::Error)]
#[error("no answer from {address}{}: {cause}", if *.proxied { " through the proxy" } else { "" })]
pub struct TransportError {
    address: String,
    proxied: bool,
    cause: String,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Credentials,
    Connecting,
    Certificate,
    Exchange,
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// The outer errors of the HTTP stack only name their layer.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    chain(error).last().unwrap_or(error).to_string()
}

impl From<KubeconfigError> for ConnectError {
    fn from(error: KubeconfigError) -> Self {
        Self::Setup(error.to_string())
    }
}

impl From<kube::Error> for ConnectError {
    fn from(error: kube::Error) -> Self {
        match error {
            // It would quote what the provider printed.
            kube::Error::Auth(kube::client::AuthError::AuthExecRun { cmd, out }) => {
                Self::Plugin { program: cmd, how: format!("failed ({})", out.status) }
            }
            _ if root_cause(&error).contains("UnsupportedCertVersion") => Self::OldCertificate,
            _ => Self::Setup(error.source().unwrap_or(&error).to_string()),
        }
    }
}

impl ConnectError {
    pub fn hint(&self) -> Option<String> {
        Some(match self {
            Self::NoCluster => {
                "Set KUBECONFIG, or pass --kubeconfig or --context. To judge files, pass -f.".into()
            }
            Self::Unreadable { .. } => "Check --kubeconfig and KUBECONFIG.".into(),
            Self::Invalid { .. } => "The line is not shown, as it may hold a credential.".into(),
            Self::Field { .. } => "The value is not shown, as it may be a credential.".into(),
            Self::TokenAndPassword => "Remove one from the kubeconfig or the flags.".into(),
            Self::NoSuch { known, .. } if known.is_empty() => "It has none.".into(),
            Self::NoSuch { name, known, .. } => match words::nearest(name, known) {
                Some(nearest) => format!("Did you mean {nearest}?"),
                None => format!("It has {}.", words::list(known)),
            },
            Self::GroupWithoutUser => "Add --as USER.".into(),
            Self::Address => "Check --server, and the cluster's server in the kubeconfig.".into(),
            Self::Proxy => {
                "Check HTTPS_PROXY, HTTP_PROXY and the cluster's proxy-url in the kubeconfig."
                    .into()
            }
            Self::PluginMissing { install_hint: Some(hint), .. } => hint.trim().into(),
            Self::PluginMissing { .. } => "Install it, or put it on PATH.".into(),
            Self::Plugin { .. } => "Log in again, and check that kubectl version works.".into(),
            Self::PluginForbidden { .. } => {
                "If you trust it, list it in credentialPluginAllowlist, under the policy Allowlist."
                    .into()
            }
            Self::Kuberc { .. } => "No credential plugin runs until it is corrected.".into(),
            Self::OldCertificate => {
                "Issue it again with an extension such as extendedKeyUsage=clientAuth, which makes \
                 it version 3, or use a token."
                    .into()
            }
            Self::TokenFile { .. } | Self::Setup(_) => {
                "Check the kubeconfig's user and cluster.".into()
            }
        })
    }
}

impl TransportError {
    pub(super) fn new(address: String, proxied: bool, error: &kube::Error) -> Self {
        let cause = root_cause(error);
        // hyper's client and rustls are kube's dependencies, so their errors are known by their text.
        let stage = if matches!(error, kube::Error::Auth(_)) {
            Stage::Credentials
        } else if cause.contains("peer certificate") {
            Stage::Certificate
        } else if chain(error).any(|error| error.to_string().contains("(Connect)")) {
            Stage::Connecting
        } else {
            Stage::Exchange
        };
        let cause = cause.replace("deadline has elapsed", "the connection timed out");
        Self { address, proxied, cause, stage }
    }

    /// Whether the request never left this machine.
    pub fn is_before_request(&self) -> bool {
        self.stage != Stage::Exchange
    }

    pub fn hint(&self) -> &'static str {
        match self.stage {
            Stage::Credentials => "Log in again, and check that kubectl version works.",
            Stage::Certificate if self.cause.contains("not valid for") => {
                "Pass --tls-server-name with a name that the certificate is valid for."
            }
            Stage::Certificate => {
                "The kubeconfig or --certificate-authority must give the authority that signed the \
                 server's certificate. The server's own certificate is not enough."
            }
            Stage::Connecting | Stage::Exchange => {
                "Check the context, and that the cluster can be reached from here (VPN, proxy)."
            }
        }
    }
}
