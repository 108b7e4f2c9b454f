//! Versions of OpenShift, and what their admission does differently.

use std::fmt;
use std::str::FromStr;

use crate::k8s::OPENSHIFT_MINOR_OFFSET;
use crate::psa::standards::Version;

/// OpenShift 4.N, held as the minor version N.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OpenShiftVersion(u32);

/// A text that names no known version of OpenShift.
#[derive(Debug, thiserror::Error)]
#[error("the known versions are {}", list_known_versions())]
pub struct UnknownVersion;

fn list_known_versions() -> String {
    let versions: Vec<_> = OpenShiftVersion::all().map(|version| version.to_string()).collect();
    versions.join(", ")
}

impl OpenShiftVersion {
    const OLDEST: Self = Self(8);
    pub const NEWEST: Self = Self(22);

    pub fn all() -> impl Iterator<Item = Self> {
        (Self::OLDEST.0..=Self::NEWEST.0).map(Self)
    }

    /// The known version of OpenShift that is nearest to this version of Kubernetes.
    pub fn built_on(kubernetes: Version) -> Self {
        Self(kubernetes.0.saturating_sub(OPENSHIFT_MINOR_OFFSET)).clamp(Self::OLDEST, Self::NEWEST)
    }

    /// The version of Kubernetes that this version is built on.
    pub fn kubernetes(self) -> Version {
        Version(self.0 + OPENSHIFT_MINOR_OFFSET)
    }

    /// Whether this is version 4.`minor` or later.
    pub fn is_at_least(self, minor: u32) -> bool {
        self.0 >= minor
    }

    /// Whether admission reads the annotation `openshift.io/required-scc`.
    pub fn supports_pinning(self) -> bool {
        self.is_at_least(14)
    }

    pub fn enforces_pod_security(self) -> bool {
        self.is_at_least(11)
    }

    pub fn has_user_namespaces(self) -> bool {
        self.is_at_least(20)
    }

    pub fn exempts_windows(self) -> bool {
        self.is_at_least(11)
    }

    /// Whether every SCC allows a sysctl unless it forbids it. SCC admission keeps its own list of
    /// safe sysctls, which trails that of Pod Security.
    pub fn is_safe_sysctl(self, name: &str) -> bool {
        match name.strip_prefix("net.ipv4.") {
            None => name == "kernel.shm_rmid_forced",
            Some(
                "ip_local_port_range"
                | "tcp_syncookies"
                | "ping_group_range"
                | "ip_unprivileged_port_start",
            ) => true,
            Some(
                "tcp_fin_timeout"
                | "tcp_keepalive_time"
                | "tcp_keepalive_intvl"
                | "tcp_keepalive_probes",
            ) => self.is_at_least(16),
            Some("ip_local_reserved_ports" | "tcp_rmem" | "tcp_wmem") => self.is_at_least(21),
            Some(_) => false,
        }
    }
}

/// Reads `4.16`, `v4.16` or `4.16.3`.
impl FromStr for OpenShiftVersion {
    type Err = UnknownVersion;

    fn from_str(text: &str) -> Result<Self, UnknownVersion> {
        let text = text.trim();
        let rest = text.strip_prefix('v').unwrap_or(text).strip_prefix("4.");
        let minor = rest.and_then(|rest| rest.split('.').next());
        Self::all().find(|version| minor == Some(&version.0.to_string())).ok_or(UnknownVersion)
    }
}

impl fmt::Display for OpenShiftVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "4.{}", self.0)
    }
}
