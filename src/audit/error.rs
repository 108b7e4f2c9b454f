//! Why an audit could not run.

use crate::cluster::connect::ConnectError;
use crate::k8s::Str;
use crate::{capi, cluster, drain, rbac, scc};

/// A failure that ends the audit of one context.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error(transparent)]
    Drain(#[from] drain::Error),
    #[error(transparent)]
    Rbac(#[from] rbac::Error),
    #[error(transparent)]
    Capi(#[from] capi::Error),
    #[error(transparent)]
    Scc(#[from] scc::Error),
    #[error("its thread failed: {0}")]
    Thread(#[from] std::io::Error),
    #[error("there is no namespace {0}")]
    NoNamespace(Str),
    #[error("--lose has nothing to judge: {0}")]
    NothingToLose(String),
}

impl Error {
    /// The next step after a fault of the connection or the input.
    pub fn hint(&self) -> Option<String> {
        match self {
            Self::Connect(error) => error.hint(),
            Self::Cluster(error)
            | Self::Drain(drain::Error::Gather(drain::GatherError::Source(error)))
            | Self::Rbac(rbac::Error::Cluster(error))
            | Self::Capi(capi::Error::Cluster(error))
            | Self::Scc(scc::Error::Cluster(error)) => match error {
                cluster::Error::Api(error) => error.hint(),
                cluster::Error::Input(error) => error.hint().map(Into::into),
            },
            _ => None,
        }
    }
}
