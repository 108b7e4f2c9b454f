//! The errors of `capi-scope`.

use crate::authz::Version;
use crate::capi::snapshot::ClusterId;
use crate::{cluster, words};

/// Why no autoscaler could be checked or generated.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error("no Cluster API autoscaler is named {name:?}{}", found_suffix(.found))]
    NoSuchAutoscaler { name: String, found: Vec<String> },
    #[error("there is no cluster {0:?}; name one as NAMESPACE/NAME")]
    NoSuchCluster(String),
    #[error("several clusters have that name; choose among {}", words::list(.0))]
    AmbiguousCluster(Vec<ClusterId>),
    #[error("--workload-cluster describes one autoscaler; pick it with -n and its name{}", found_suffix(.0))]
    AmbiguousAutoscaler(Vec<String>),
    #[error("{0:?} is not a valid name")]
    InvalidName(String),
    #[error("this cluster does not serve {0}; use the management cluster's context, or --offline")]
    NoClusterApi(String),
    #[error(
        "no release of the autoscaler is known for Kubernetes {0}; give one with --autoscaler-version"
    )]
    NoKnownRelease(Version),
    #[error(
        "the kubeconfig Secret of cluster {0} holds only a token that expires, and the autoscaler never reads it again; run one in that cluster instead"
    )]
    TokenExpires(ClusterId),
}

/// ` (found: a and b)`, or nothing if no autoscaler was found.
fn found_suffix(found: &[String]) -> String {
    if found.is_empty() { String::new() } else { format!(" (found: {})", words::list(found)) }
}
