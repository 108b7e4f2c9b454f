//! Versions of OpenShift, and what their admission does differently.

use std::fmt;
use std::str::FromStr;

use crate::k8s::OPENSHIFT_MINOR_OFFSET;
use crate::psa::standards::Version;

/// OpenShift 4.N.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OpenShiftVersion(u32);

#[derive(Debug, thiserror::Error)]
#[error("the known versions are {}", OpenShiftVersion::all().map(|it| it.to_string()).collect::<Vec<_>>().join(", "))]
pub struct UnknownRelease;

impl OpenShiftVersion {
    const OLDEST: Self = Self(8);
    pub const NEWEST: Self = Self(22);

    pub fn all() -> impl Iterator<Item = Self> {
        (Self::OLDEST.0..=Self::NEWEST.0).map(Self)
    }

    /// The known release nearest to this version of Kubernetes.
    pub fn built_on(kubernetes: Version) -> Self {
        Self(kubernetes.0.saturating_sub(OPENSHIFT_MINOR_OFFSET)).clamp(Self::OLDEST, Self::NEWEST)
    }

    pub fn kubernetes(self) -> Version {
        Version(self.0 + OPENSHIFT_MINOR_OFFSET)
    }

    pub fn since(self, minor: u32) -> bool {
        self.0 >= minor
    }

    pub fn honours_required_scc(self) -> bool {
        self.since(14)
    }

    pub fn enforces_pod_security(self) -> bool {
        self.since(11)
    }

    pub fn has_user_namespaces(self) -> bool {
        self.since(20)
    }

    pub fn exempts_windows(self) -> bool {
        self.since(11)
    }

    /// SCC admission keeps its own list, which trails that of Pod Security.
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
            ) => self.since(16),
            Some("ip_local_reserved_ports" | "tcp_rmem" | "tcp_wmem") => self.since(21),
            Some(_) => false,
        }
    }
}

/// `4.16`, `v4.16` or `4.16.3`.
impl FromStr for OpenShiftVersion {
    type Err = UnknownRelease;

    fn from_str(text: &str) -> Result<Self, UnknownRelease> {
        let text = text.trim();
        let rest = text.strip_prefix('v').unwrap_or(text).strip_prefix("4.");
        let minor = rest.and_then(|rest| rest.split('.').next());
        Self::all().find(|release| minor == Some(&release.0.to_string())).ok_or(UnknownRelease)
    }
}

impl fmt::Display for OpenShiftVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "4.{}", self.0)
    }
}
