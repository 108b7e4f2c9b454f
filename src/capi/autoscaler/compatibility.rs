//! Which release of the autoscaler goes with which version of Kubernetes.

use crate::authz::Version;

/// The latest known patch release of each minor version of the autoscaler.
const LATEST_PATCHES: [(u32, u32); 10] =
    [(27, 8), (28, 7), (29, 5), (30, 7), (31, 5), (32, 7), (33, 5), (34, 4), (35, 1), (36, 0)];

const DYNAMIC_RESOURCES: RequiredApi =
    RequiredApi { group: "resource.k8s.io", version: "v1", needed_since: 35, served_since: 34 };

/// The newest release that needs no [`RequiredApi`], and so starts on any cluster.
pub(crate) const NEWEST_WITHOUT_REQUIRED_API: Version = Version::new(1, 34, 4);

/// An API for whose caches the autoscaler waits, whatever its flags say.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct RequiredApi {
    pub group: &'static str,
    pub version: &'static str,
    /// The first minor version of the autoscaler that needs the API.
    pub needed_since: u32,
    /// The first minor version of Kubernetes that serves the API.
    pub served_since: u32,
}

/// Whether an autoscaler can start on its workload cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compatibility {
    Compatible,
    /// The cluster does not serve the API. The version is that of its control plane, if known.
    TooNew(&'static RequiredApi, Option<Version>),
    /// The cluster may or may not serve the API.
    Unknown(&'static RequiredApi),
}

/// The latest known release of the autoscaler for a version of Kubernetes.
pub(crate) fn latest_release_for(kubernetes: Version) -> Option<Version> {
    if kubernetes.major != 1 {
        return None;
    }
    let (minor, patch) =
        LATEST_PATCHES.into_iter().find(|(minor, _)| *minor == kubernetes.minor)?;
    Some(Version::new(1, minor, patch))
}

/// The tag of the upstream image of a release.
pub(crate) fn image_tag(Version { major, minor, patch }: Version) -> String {
    format!("v{major}.{minor}.{patch}")
}

impl RequiredApi {
    /// The API that a release of the autoscaler needs, and that a supported cluster may lack.
    pub(crate) fn needed_by(release: Version) -> Option<&'static Self> {
        (release.minor >= DYNAMIC_RESOURCES.needed_since).then_some(&DYNAMIC_RESOURCES)
    }

    /// Whether a cluster with these versions serves the API. Workers may lag behind the control
    /// plane, so their version can prove that the API is served, but not that it is missing.
    pub(crate) fn compatibility(
        &'static self,
        control_plane: Option<Version>,
        workers: Option<Version>,
    ) -> Compatibility {
        let serves = |version: Version| version.minor >= self.served_since;
        match control_plane {
            Some(version) if !serves(version) => Compatibility::TooNew(self, control_plane),
            None if !workers.is_some_and(serves) => Compatibility::Unknown(self),
            _ => Compatibility::Compatible,
        }
    }
}
