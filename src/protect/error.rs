//! Why `protect` could not run.

use crate::cluster::{self, ApiError};
use crate::drain;

/// A failure before any write.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Drain(#[from] drain::Error),
    #[error("there is no program named {0:?}")]
    NoProgram(String),
    #[error("the command's kubeconfig could not be written to a temporary folder: {0}")]
    RunFolder(std::io::Error),
}

impl From<cluster::Error> for Error {
    fn from(error: cluster::Error) -> Self {
        Self::Drain(error.into())
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Self::Drain(error.into())
    }
}
