//! What to read, who watches, and why the reading may fail.

use std::path::PathBuf;
use std::time::Duration;

use crate::k8s::Str;
use crate::manifest::InputError;

/// How a repository is read and rendered.
#[derive(Clone, Default)]
pub(crate) struct Options {
    /// The paths of `-f`.
    pub paths: Vec<PathBuf>,
    pub recursive: bool,
    /// The namespace of the objects that name none.
    pub namespace: Str,
    /// Whether `-n` or a cluster's context gave that namespace.
    pub is_namespace_given: bool,
    /// The files of `--values`, which every chart gets.
    pub values: Vec<PathBuf>,
    /// How long one render may take. Zero is no limit.
    pub render_timeout: Duration,
    /// Whether a chart is told that the cluster has SecurityContextConstraints.
    pub is_openshift: bool,
    /// The subcommand that a suggested pipe ends with.
    pub command: &'static str,
}

impl Options {
    /// The namespace that charts are rendered for. OpenShift exempts `default` from its SCCs, so
    /// there a chart would pass that any real namespace refuses.
    pub(super) fn release_namespace(&self) -> &str {
        if self.is_openshift && !self.is_namespace_given {
            "release-namespace"
        } else {
            &self.namespace
        }
    }
}

/// Is told how far the rendering has come.
pub(crate) trait RenderObserver {
    /// `done` of `total` kustomizations and charts are rendered.
    fn rendered(&self, done: usize, total: usize);
}

/// Why a repository could not be read at all.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("--values is for a chart, and -f names no folder that holds one")]
    NoChart,
    #[error("--values takes a file, and {0} is none")]
    NoValuesFile(Str),
}
