//! A SecurityContextConstraints object, normalised as the server stores it.

pub mod object;

use std::cmp::Reverse;

use crate::k8s::{Kind, ObjectRef, Str};
use crate::psa::pod::SeLinux;
use crate::psa::volume::Volume;
use crate::scc::id_range::IdRange;
pub use crate::scc::snapshot::constraint::object::SccObject;

/// The default allows nothing, and takes every ID from the namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scc {
    pub name: Str,
    pub priority: i32,
    pub users: Vec<Str>,
    pub groups: Vec<Str>,
    /// It comes with the workloads in the files, and is neither a default nor from a dump.
    pub is_from_chart: bool,

    pub privileged: bool,
    pub escalation: bool,
    pub default_escalation: Option<bool>,
    pub host_network: bool,
    pub host_ports: bool,
    pub host_pid: bool,
    pub host_ipc: bool,
    pub needs_read_only_root: bool,
    pub needs_user_namespace: bool,

    pub user: UserRule,
    pub fs_group: GroupRule,
    pub supplemental_groups: GroupRule,
    pub label: LabelRule,

    pub allowed_capabilities: Vec<Str>,
    pub added_capabilities: Vec<Str>,
    pub dropped_capabilities: Vec<Str>,
    pub seccomp_profiles: Vec<Str>,
    pub volumes: Volumes,
    /// `volumes` includes `hostPath`, and `allowHostDirVolumePlugin` takes it out again.
    pub host_path_is_disabled: bool,
    pub flex_drivers: Vec<Str>,
    pub unsafe_sysctls: Vec<Str>,
    pub forbidden_sysctls: Vec<Str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UserRule {
    Exactly(i64),
    #[default]
    OfNamespace,
    Range(IdRange),
    NonRoot,
    Any,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum GroupRule {
    #[default]
    OfNamespace,
    Ranges(Vec<IdRange>),
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LabelRule {
    /// An empty level is that of the namespace.
    Exactly(SeLinux),
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Volumes {
    /// Sorted.
    Only(Vec<Str>),
    AllButHostPath,
    All,
}

/// A field that keeps admission from using an SCC or a namespace.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} {problem}")]
pub struct Defect {
    pub field: String,
    pub problem: String,
    pub kind: DefectKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefectKind {
    Malformed,
    Incomplete,
}

impl Default for LabelRule {
    fn default() -> Self {
        Self::Exactly(SeLinux::default())
    }
}

impl Default for Volumes {
    fn default() -> Self {
        Self::Only(Vec::new())
    }
}

impl Scc {
    pub fn object_ref(&self) -> ObjectRef {
        ObjectRef::of(&Kind::SCC, "", &self.name)
    }

    /// Admission tries the lowest first.
    pub fn rank(&self) -> (Reverse<i32>, u32, &str) {
        (Reverse(self.priority), self.breadth(), &self.name)
    }

    /// OpenShift's score for how much the SCC allows.
    pub fn breadth(&self) -> u32 {
        let flags = [
            (self.privileged, 1_600_000),
            (self.host_ports, 800_000),
            (self.host_network, 400_000),
        ];
        let flags: u32 = flags.iter().map(|&(on, points)| u32::from(on) * points).sum();
        let user = match self.user {
            UserRule::Exactly(_) => 10_000,
            UserRule::OfNamespace | UserRule::Range(_) => 20_000,
            UserRule::NonRoot => 30_000,
            UserRule::Any => 40_000,
        };
        let label = if self.label == LabelRule::Any { 40_000 } else { 10_000 };
        flags + self.volumes.breadth() + user + label + self.capability_breadth()
    }

    fn capability_breadth(&self) -> u32 {
        let has = |list: &[Str], name: &str| list.iter().any(|it| it.eq_ignore_ascii_case(name));
        let (allowed, dropped) = (&self.allowed_capabilities, &self.dropped_capabilities);
        let allowed =
            if has(allowed, "*") || has(allowed, "ALL") { 4000 } else { 10 * allowed.len() };
        let dropped = if has(dropped, "ALL") { 3000 } else { 50 * dropped.len() };
        let points = 5000 + 300 * self.added_capabilities.len() + allowed;
        points.saturating_sub(dropped).min(9999) as u32
    }
}

impl Volumes {
    /// The flag, not the list, decides on `hostPath`.
    pub fn new(listed: Option<Vec<Str>>, host_paths: bool) -> Self {
        let Some(mut listed) = listed.filter(|listed| !listed.iter().any(|it| it == "*")) else {
            return if host_paths { Self::All } else { Self::AllButHostPath };
        };
        listed.retain(|it| it != "hostPath" && it != "none");
        listed.extend(host_paths.then(|| "hostPath".into()));
        listed.sort();
        listed.dedup();
        Self::Only(listed)
    }

    pub fn allow(&self, volume: &Volume) -> bool {
        self.include(volume.scc_type()) || (volume.is_token && self.include("secret"))
    }

    pub fn include(&self, name: &str) -> bool {
        match self {
            Self::Only(listed) => listed.iter().any(|it| it == name),
            Self::AllButHostPath => name != "hostPath",
            Self::All => true,
        }
    }

    fn breadth(&self) -> u32 {
        let trivial = ["secret", "configMap", "emptyDir", "downwardAPI", "projected"];
        match self {
            _ if self.include("hostPath") => 200_000,
            Self::Only(listed) if listed.iter().all(|it| trivial.contains(&it.as_str())) => 0,
            _ => 100_000,
        }
    }
}

impl Defect {
    pub fn malformed(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into(), kind: DefectKind::Malformed }
    }

    pub fn missing(field: impl Into<String>) -> Self {
        Self { field: field.into(), problem: "is missing".into(), kind: DefectKind::Incomplete }
    }
}
