//! Why a drain could not run.

use super::snapshot::gather;
use super::snapshot::record::Unreadable;
use super::writes::cordon;
use crate::cluster::{self, ApiError, Gap};
use crate::report::{Advice, Command};

/// A failure to check a drain, or to start or undo one. A drain that stops midway has findings instead.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Gather(#[from] gather::Error),
    #[error(transparent)]
    Record(#[from] Unreadable),
    #[error(transparent)]
    Cordon(cordon::Error),
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Gather(gather::Error::Source(cluster::Error::Api(error))) => error.is_transient(),
            _ => false,
        }
    }

    /// What the user can do next. A [`cluster::Error`] gives its own advice, so it gets none here.
    pub fn advice(&self) -> Advice {
        use gather::Error::{NoMatch, NoSuchNode, Source};
        let list_nodes = Command::kubectl(["get", "nodes"]);
        match self {
            Self::Gather(Source(_)) | Self::Cordon(_) => Advice::default(),
            Self::Gather(NoSuchNode { nearest: Some(nearest), .. }) => {
                Advice::new(format!("Did you mean {nearest}? To list the nodes:"))
                    .command(list_nodes)
            }
            Self::Gather(NoSuchNode { .. }) => {
                Advice::new("To list the nodes:").command(list_nodes)
            }
            Self::Gather(NoMatch(_)) => {
                Advice::new("To list the nodes' labels:").command(list_nodes.arg("--show-labels"))
            }
            Self::Gather(gather::Error::Unreadable(Gap::NotInInput { .. })) => Advice::new(
                "A drain is judged from a dump with the nodes and their pods, or with --live.",
            ),
            Self::Gather(gather::Error::Unreadable(_)) => {
                Advice::new("To print the role that grants the missing right:")
                    .command(Command::safeops(["can-i-profile", "safeops-drain"]))
            }
            Self::Record(Unreadable { object, key, .. }) => {
                let annotate =
                    Command::kubectl(["annotate", &object.kind.to_lowercase(), &object.name]);
                let remove = annotate.namespace(object.namespace.as_deref().unwrap_or_default());
                Advice::new(
                    "Nothing was changed. Use the release that wrote the annotation, or remove it:",
                )
                .command(remove.arg(format!("{key}-")))
            }
        }
    }
}

impl From<cluster::Error> for Error {
    fn from(error: cluster::Error) -> Self {
        Self::Gather(error.into())
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        cluster::Error::from(error).into()
    }
}

impl From<cordon::Error> for Error {
    fn from(error: cordon::Error) -> Self {
        match error {
            cordon::Error::Api(error) => error.into(),
            cordon::Error::Record(error) => error.into(),
            cordon::Error::Running => Self::Cordon(error),
        }
    }
}
