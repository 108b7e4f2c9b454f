//! The errors of `scc-fit`.

use super::defect::Defect;
use super::target::Target;
use crate::cluster::{self, Gap};
use crate::k8s::{ObjectRef, Str};

/// Why no workload could be judged.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error("the input holds no workload {0}")]
    NotInInput(Target),
    #[error("there is no {0} in namespace {1}")]
    NotFound(Target, Str),
    #[error("the server has no resource of the type of {0}")]
    UnknownType(Target),
    #[error("{0} holds no pod template")]
    NoTemplate(Target),
    #[error("there is no namespace {0}")]
    NoNamespace(Str),
    #[error("no workload could be read: {0}")]
    Unread(Gap),
    #[error("{0}: {1}")]
    Malformed(Box<ObjectRef>, Defect),
    #[error("no SCC is named {0}; {1}")]
    UnknownScc(Str, String),
}

impl Error {
    /// What the user can do about the error.
    pub fn hint(&self) -> Option<&'static str> {
        match self {
            Self::NotFound(..) | Self::NoNamespace(_) => Some("Name the namespace with -n."),
            Self::NoTemplate(_) => Some("Name the Deployment or the Pod that its operator makes."),
            _ => None,
        }
    }
}
