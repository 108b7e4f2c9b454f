//! A SecurityContextConstraints object, normalised as the server stores it, and its rank.

mod object;

use std::cmp::Reverse;

use crate::k8s::{Kind, ObjectRef, Str};
use crate::psa::{SeLinux, Volume};
use crate::scc::id_range::IdRange;
pub use object::SccObject;

/// An SCC. The default one allows nothing, and takes every ID from the namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scc {
    pub name: Str,
    pub priority: i32,
    /// The users that may use the SCC without an RBAC grant.
    pub users: Vec<Str>,
    /// The groups that may use the SCC without an RBAC grant.
    pub groups: Vec<Str>,
    /// Whether the SCC comes with the workloads in the files: it is no default, and not from a dump.
    pub is_from_chart: bool,

    pub allows_privileged: bool,
    pub allows_escalation: bool,
    /// The `allowPrivilegeEscalation` that admission fills in.
    pub default_escalation: Option<bool>,
    pub allows_host_network: bool,
    pub allows_host_ports: bool,
    pub allows_host_pid: bool,
    pub allows_host_ipc: bool,
    pub requires_read_only_root: bool,
    pub requires_user_namespace: bool,

    pub run_as_user: UserRule,
    pub fs_group: GroupRule,
    pub supplemental_groups: GroupRule,
    pub se_linux: LabelRule,

    pub allowed_capabilities: Vec<Str>,
    /// The capabilities that admission adds to every container.
    pub added_capabilities: Vec<Str>,
    /// The capabilities that admission drops from every container.
    pub dropped_capabilities: Vec<Str>,
    pub seccomp_profiles: Vec<Str>,
    pub volumes: Volumes,
    /// Whether the list of volumes has `hostPath`, and `allowHostDirVolumePlugin` takes it out.
    pub host_path_is_disabled: bool,
    /// The drivers that a `flexVolume` may use. With none, it may use any.
    pub flex_drivers: Vec<Str>,
    pub allowed_unsafe_sysctls: Vec<Str>,
    pub forbidden_sysctls: Vec<Str>,
}

/// The UIDs that an SCC allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UserRule {
    Exactly(i64),
    #[default]
    OfNamespace,
    Range(IdRange),
    NonRoot,
    Any,
}

/// The group IDs that an SCC allows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum GroupRule {
    #[default]
    OfNamespace,
    Ranges(Vec<IdRange>),
    Any,
}

/// The SELinux labels that an SCC allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LabelRule {
    /// One label. An empty level stands for the level of the namespace.
    Exactly(SeLinux),
    Any,
}

/// The types of volume that an SCC allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Volumes {
    /// The types in this sorted list.
    Only(Vec<Str>),
    AllButHostPath,
    All,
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

impl GroupRule {
    /// The ranges that the rule allows in a namespace with these. `None` if it allows any ID.
    pub fn ranges<'a>(&'a self, of_namespace: &'a [IdRange]) -> Option<&'a [IdRange]> {
        match self {
            Self::OfNamespace => Some(of_namespace),
            Self::Ranges(ranges) => Some(ranges),
            Self::Any => None,
        }
    }
}

/// Sorts SCCs into the order in which admission tries them.
pub(crate) fn sort_by_rank(sccs: &mut [Scc]) {
    sccs.sort_by(|left, right| left.rank().cmp(&right.rank()));
}

impl Scc {
    pub fn object_ref(&self) -> ObjectRef {
        ObjectRef::of(&Kind::SCC, "", &self.name)
    }

    /// The key by which admission orders SCCs: the highest priority, then the narrowest, then by name.
    pub fn rank(&self) -> (Reverse<i32>, u32, &str) {
        (Reverse(self.priority), self.breadth(), &self.name)
    }

    /// OpenShift's score for how much the SCC allows. The points are those of its admission code.
    pub fn breadth(&self) -> u32 {
        let mut points = self.volumes.breadth() + self.capability_breadth();
        if self.allows_privileged {
            points += 1_600_000;
        }
        if self.allows_host_ports {
            points += 800_000;
        }
        if self.allows_host_network {
            points += 400_000;
        }
        points += match self.run_as_user {
            UserRule::Exactly(_) => 10_000,
            UserRule::OfNamespace | UserRule::Range(_) => 20_000,
            UserRule::NonRoot => 30_000,
            UserRule::Any => 40_000,
        };
        points += match self.se_linux {
            LabelRule::Exactly(_) => 10_000,
            LabelRule::Any => 40_000,
        };
        points
    }

    fn capability_breadth(&self) -> u32 {
        let has =
            |list: &[Str], name: &str| list.iter().any(|item| item.eq_ignore_ascii_case(name));
        let allowed = &self.allowed_capabilities;
        let dropped = &self.dropped_capabilities;
        let for_allowed =
            if has(allowed, "*") || has(allowed, "ALL") { 4000 } else { 10 * allowed.len() };
        let for_dropped = if has(dropped, "ALL") { 3000 } else { 50 * dropped.len() };
        let points = 5000 + 300 * self.added_capabilities.len() + for_allowed;
        points.saturating_sub(for_dropped).min(9999) as u32
    }
}

impl Volumes {
    /// Combines an SCC's `volumes`, where null means all, with its `allowHostDirVolumePlugin`. That
    /// flag alone decides on `hostPath`.
    pub fn new(listed: Option<Vec<Str>>, allows_host_path: bool) -> Self {
        let mut types = match listed {
            Some(types) if !types.iter().any(|name| name == "*") => types,
            _ if allows_host_path => return Self::All,
            _ => return Self::AllButHostPath,
        };
        types.retain(|name| name != "hostPath" && name != "none");
        if allows_host_path {
            types.push("hostPath".into());
        }
        types.sort();
        types.dedup();
        Self::Only(types)
    }

    /// Whether a pod may have this volume. `secret` also allows the service account's token.
    pub fn allow(&self, volume: &Volume) -> bool {
        self.include(volume.scc_type()) || (volume.is_token && self.include("secret"))
    }

    pub fn include(&self, volume_type: &str) -> bool {
        match self {
            Self::Only(types) => types.iter().any(|name| name == volume_type),
            Self::AllButHostPath => volume_type != "hostPath",
            Self::All => true,
        }
    }

    fn breadth(&self) -> u32 {
        if self.include("hostPath") {
            return 200_000;
        }
        let trivial = ["secret", "configMap", "emptyDir", "downwardAPI", "projected"];
        match self {
            Self::Only(types) if types.iter().all(|name| trivial.contains(&name.as_str())) => 0,
            _ => 100_000,
        }
    }
}
