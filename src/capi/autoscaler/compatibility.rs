//! Which release of the autoscaler goes with which version of Kubernetes.

use crate::authz::Version;

/// The latest known patch release of each minor version.
const LATEST: [(u32, u32); 10] =
    [(27, 8), (28, 7), (29, 5), (30, 7), (31, 5), (32, 7), (33, 5), (34, 4), (35, 1), (36, 0)];

/// An API for whose caches the autoscaler waits, whatever its flags say.
#[derive(Debug, PartialEq, Eq)]
pub struct RequiredApi {
    pub group: &'static str,
    pub version: &'static str,
    /// The minor version of the autoscaler that first needs it.
    pub needed_since: u32,
    /// The minor version of Kubernetes that first serves it.
    pub served_since: u32,
}

const DYNAMIC_RESOURCES: RequiredApi =
    RequiredApi { group: "resource.k8s.io", version: "v1", needed_since: 35, served_since: 34 };

/// The newest release that needs no such API.
pub const WITHOUT_REQUIRED_API: Version = Version::new(1, 34, 4);

/// Whether an autoscaler can start on its workload cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compatibility {
    Compatible,
    /// With the control plane's version, if that is known.
    TooNew(&'static RequiredApi, Option<Version>),
    Unknown(&'static RequiredApi),
}

pub fn release_for(kubernetes: Version) -> Option<Version> {
    let (minor, patch) = LATEST.into_iter().find(|(minor, _)| *minor == kubernetes.minor)?;
    (kubernetes.major == 1).then_some(Version::new(1, minor, patch))
}

/// An image's tag.
pub fn tag(Version { major, minor, patch }: Version) -> String {
    format!("v{major}.{minor}.{patch}")
}

/// The API that this release needs and that a supported cluster may lack.
pub fn required_api(release: Version) -> Option<&'static RequiredApi> {
    (release.minor >= DYNAMIC_RESOURCES.needed_since).then_some(&DYNAMIC_RESOURCES)
}

impl RequiredApi {
    /// Workers may lag behind the control plane, so their version proves only that it is served.
    pub fn on(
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
