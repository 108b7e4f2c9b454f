//! The Pod Security Standards, as the API server enforces them.

mod controls;

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::field::{FieldError, FieldErrors};
use super::path::PodRoot;
use super::pod::Pod;
use crate::k8s::{DecodeError, FieldPath, StringMap, decode};
use controls::{check_baseline, check_restricted};

/// The label by which a namespace sets the level that it enforces.
pub(crate) const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
const ENFORCE_VERSION: &str = "pod-security.kubernetes.io/enforce-version";

/// A level of the standards. A stricter level compares as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    Privileged,
    Baseline,
    Restricted,
}

/// A version of the standards: the minor version of Kubernetes that defines it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32);

/// The level and the version of the standards that a namespace enforces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LevelVersion {
    pub level: Level,
    pub version: Version,
}

/// What a namespace enforces, and where one pod falls short of that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Enforcement {
    pub enforced: LevelVersion,
    /// For each refused field: its path, its value and what is allowed. Empty if the pod is admitted.
    pub violations: Vec<String>,
}

/// Judges a Pod or a pod template by the labels of its namespace. `server` is the cluster's version
/// where it is known, and else [`Version::TESTED`].
pub(crate) fn check(
    labels: &StringMap,
    pod: &Value,
    server: Version,
) -> Result<Enforcement, DecodeError> {
    let pod: Pod = decode(pod.to_string().as_bytes())?;
    let enforced = LevelVersion::enforced(labels, server);
    let root = PodRoot::Template(FieldPath::default());
    let describe =
        |error: &FieldError| format!("{} {}", error.field.path(&root, &pod), error.message);
    let violations = enforced.violations(&pod).iter().map(describe).collect();
    Ok(Enforcement { enforced, violations })
}

impl Level {
    /// The strictest level that the pod meets.
    pub(crate) fn met_by(pod: &Pod, version: Version) -> Self {
        [Self::Restricted, Self::Baseline]
            .into_iter()
            .find(|&level| LevelVersion { level, version }.violations(pod).is_empty())
            .unwrap_or(Self::Privileged)
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Privileged => "privileged",
            Self::Baseline => "baseline",
            Self::Restricted => "restricted",
        })
    }
}

impl Version {
    /// The version that the tests compare with a real server.
    pub const TESTED: Self = Self(34);

    /// Reads a label's `v1.30`, or a server's `v1.30.2+k3s1`.
    pub fn parse(text: &str) -> Option<Self> {
        let minor = text.strip_prefix("v1.")?.split('.').next()?;
        minor.parse().ok().map(Self)
    }

    fn is_at_least(self, minor: u32) -> bool {
        self.0 >= minor
    }

    fn allows_sysctl(self, name: &str) -> bool {
        let safe_since = match name.strip_prefix("net.ipv4.") {
            None if name == "kernel.shm_rmid_forced" => 0,
            Some(
                "ip_local_port_range"
                | "tcp_syncookies"
                | "ping_group_range"
                | "ip_unprivileged_port_start",
            ) => 0,
            Some("ip_local_reserved_ports") => 27,
            Some(
                "tcp_keepalive_time"
                | "tcp_fin_timeout"
                | "tcp_keepalive_intvl"
                | "tcp_keepalive_probes",
            ) => 29,
            Some("tcp_rmem" | "tcp_wmem") => 32,
            Some("tcp_slow_start_after_idle" | "tcp_notsent_lowat") => 37,
            _ => return false,
        };
        self.is_at_least(safe_since)
    }

    fn allows_se_linux_type(self, name: &str) -> bool {
        matches!(name, "" | "container_t" | "container_init_t" | "container_kvm_t")
            || (name == "container_engine_t" && self.is_at_least(31))
    }
}

impl LevelVersion {
    /// Reads a namespace's labels. Without a label nothing is enforced, unless the server's own
    /// configuration says so, which no client can read. As on the server, a label that makes no
    /// sense means the strictest level.
    pub(crate) fn enforced(labels: &StringMap, server: Version) -> Self {
        let level = match labels.get(ENFORCE) {
            None | Some("privileged") => Level::Privileged,
            Some("baseline") => Level::Baseline,
            Some(_) => Level::Restricted,
        };
        let pinned = labels.get(ENFORCE_VERSION).and_then(Version::parse);
        Self { level, version: pinned.map_or(server, |pinned| pinned.min(server)) }
    }

    /// The fields of the pod that this level refuses.
    pub(crate) fn violations(self, pod: &Pod) -> Vec<FieldError> {
        let mut errors = FieldErrors::default();
        // The stricter level goes first, so that its message is kept where both refuse a field.
        if self.level == Level::Restricted {
            check_restricted(pod, self.version, &mut errors);
        }
        if self.level >= Level::Baseline {
            check_baseline(pod, self.version, &mut errors);
        }
        errors.into_vec()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn violations(level: &str, version: &str, server: u32, spec: Value) -> Vec<String> {
        let labels = [(ENFORCE, level), (ENFORCE_VERSION, version)].into_iter().collect();
        check(&labels, &json!({ "spec": spec }), Version(server)).unwrap().violations
    }

    #[test]
    fn a_plain_pod_is_told_what_restricted_lacks() {
        let spec = json!({"containers": [{"name": "a"}], "securityContext": null});
        assert!(violations("baseline", "latest", 34, spec.clone()).is_empty());
        assert_eq!(
            violations("restricted", "latest", 34, spec),
            [
                "spec.securityContext.runAsNonRoot is not set; allowed: true",
                "spec.securityContext.seccompProfile is not set; allowed: RuntimeDefault or Localhost",
                "spec.containers[0].securityContext.allowPrivilegeEscalation is not set; allowed: false",
                "spec.containers[0].securityContext.capabilities.drop lacks ALL; allowed: a list with ALL",
            ]
        );
    }

    #[test]
    fn the_older_of_the_label_and_the_server_sets_the_version() {
        let spec = json!({"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_rmem"}]}});
        for (label, server, admitted) in
            [("latest", 32, true), ("v1.31", 34, false), ("v1.34", 31, false), ("v1.99", 34, true)]
        {
            let found = violations("baseline", label, server, spec.clone());
            assert_eq!(found.is_empty(), admitted, "{label} on 1.{server}");
        }
    }

    #[test]
    fn from_1_35_a_user_namespace_permits_root_and_at_baseline_an_unmasked_proc() {
        let context = json!({"runAsUser": 0, "procMount": "Unmasked", "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}});
        let spec =
            json!({"hostUsers": false, "containers": [{"name": "a", "securityContext": context}]});
        let count = |level, server| violations(level, "latest", server, spec.clone()).len();
        assert_eq!([count("baseline", 34), count("baseline", 35)], [1, 0]);
        assert_eq!([count("restricted", 34), count("restricted", 35)], [3, 1]);
    }
}
