//! Why a request failed, with the server's refusals as data.

use std::sync::Arc;
use std::time::Duration;

use super::connect::{ConnectError, TransportError};
use crate::k8s::{DecodeError, duration};

/// The server's account of a refusal.
#[derive(Clone, Debug, Default)]
pub struct Status {
    pub code: u16,
    pub message: String,
    /// Each cause's reason and message.
    pub causes: Vec<(String, String)>,
    pub retry_after: Option<Duration>,
}

/// Why a request to the API server failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{}", .0.message)]
    Refused(Status),
    /// The server may or may not have acted.
    #[error(transparent)]
    Transport(Arc<TransportError>),
    /// Credentials could not be renewed. The server has not acted.
    #[error(transparent)]
    Credentials(Arc<ConnectError>),
    /// The server may or may not have acted.
    #[error("no answer from the server within {}", duration::format(*.0))]
    TimedOut(Duration),
    #[error("the server's answer to {path} is not as expected: {source}")]
    Malformed { path: String, source: DecodeError },
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            _ => None,
        }
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Refused(status) => status.code == 429 || status.code >= 500,
            Self::Transport(_) | Self::TimedOut(_) => true,
            Self::Credentials(_) | Self::Malformed { .. } => false,
        }
    }

    /// The next step, for a failure that ends the run.
    pub fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Refused(Status { code: 401, .. }) => {
                "They may have expired. Log in again, and check that kubectl auth whoami works."
            }
            Self::Refused(_) => return None,
            Self::Transport(transport_error) => transport_error.hint(),
            Self::Credentials(error) => return error.hint(),
            Self::TimedOut(_) => "Check the context and the network, or raise --request-timeout.",
            Self::Malformed { .. } => "Check that the address is that of a Kubernetes API server.",
        };
        Some(hint.into())
    }

    /// How long to wait after this many earlier failures: what the server asked for, or else a
    /// doubling delay with jitter.
    pub fn backoff(&self, failures: u32) -> Duration {
        match self {
            Self::Refused(Status { retry_after: Some(delay), .. }) => *delay,
            _ => Duration::from_millis(100 << failures.min(5)).mul_f64(1.0 + fastrand::f64() / 2.0),
        }
    }
}

impl From<ConnectError> for ApiError {
    fn from(error: ConnectError) -> Self {
        Self::Credentials(error.into())
    }
}

impl From<kube::core::Status> for Status {
    fn from(status: kube::core::Status) -> Self {
        let causes = status.details.into_iter().flat_map(|details| details.causes);
        Self {
            code: status.code,
            message: status.message,
            causes: causes.map(|cause| (cause.reason, cause.message)).collect(),
            retry_after: None,
        }
    }
}
