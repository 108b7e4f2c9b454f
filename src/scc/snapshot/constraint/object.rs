//! A SecurityContextConstraints object as it is written, and the server's defaults for it.

use serde::Deserialize;

use crate::k8s::{Meta, Str};
use crate::psa::pod::SeLinux;
use crate::psa::volume::Flex;
use crate::scc::id_range::IdRange;
use crate::scc::snapshot::constraint::{Defect, GroupRule, LabelRule, Scc, UserRule, Volumes};

/// An SCC as it is written.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SccObject {
    pub metadata: Meta,
    priority: i32,
    users: Vec<Str>,
    groups: Vec<Str>,
    allow_privileged_container: bool,
    allow_privilege_escalation: Option<bool>,
    default_allow_privilege_escalation: Option<bool>,
    allow_host_network: bool,
    allow_host_ports: bool,
    #[serde(rename = "allowHostPID")]
    allow_host_pid: bool,
    #[serde(rename = "allowHostIPC")]
    allow_host_ipc: bool,
    allow_host_dir_volume_plugin: bool,
    read_only_root_filesystem: bool,
    user_namespace_level: Str,
    run_as_user: Strategy,
    fs_group: Strategy,
    supplemental_groups: Strategy,
    se_linux_context: Strategy,
    allowed_capabilities: Vec<Str>,
    default_add_capabilities: Vec<Str>,
    required_drop_capabilities: Vec<Str>,
    seccomp_profiles: Vec<Str>,
    volumes: Option<Vec<Str>>,
    allowed_flex_volumes: Vec<Flex>,
    allowed_unsafe_sysctls: Vec<Str>,
    forbidden_sysctls: Vec<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: Str,
    uid: Option<i64>,
    uid_range_min: Option<i64>,
    uid_range_max: Option<i64>,
    ranges: Vec<IdRange>,
    se_linux_options: SeLinux,
}

impl Strategy {
    fn unknown(&self, field: &str, known: &str) -> Defect {
        let field = format!("{field}.type");
        if self.r#type.is_empty() {
            return Defect::missing(field);
        }
        Defect::malformed(field, format!("is {:?}; known: {known}", self.r#type))
    }

    fn user(&self) -> Result<UserRule, Defect> {
        match (self.r#type.as_str(), self.uid_range_min, self.uid_range_max) {
            ("RunAsAny", ..) => Ok(UserRule::Any),
            ("MustRunAsNonRoot", ..) => Ok(UserRule::NonRoot),
            ("MustRunAs", ..) => {
                (self.uid.map(UserRule::Exactly)).ok_or_else(|| Defect::missing("runAsUser.uid"))
            }
            ("MustRunAsRange", None, None) => Ok(UserRule::OfNamespace),
            ("MustRunAsRange", None, _) => Err(Defect::missing("runAsUser.uidRangeMin")),
            ("MustRunAsRange", _, None) => Err(Defect::missing("runAsUser.uidRangeMax")),
            ("MustRunAsRange", Some(min), Some(max)) => Ok(UserRule::Range(IdRange::new(min, max))),
            _ => {
                Err(self
                    .unknown("runAsUser", "MustRunAs, MustRunAsRange, MustRunAsNonRoot, RunAsAny"))
            }
        }
    }

    fn groups(self, field: &str) -> Result<GroupRule, Defect> {
        match self.r#type.as_str() {
            "" | "RunAsAny" => Ok(GroupRule::Any),
            "MustRunAs" if self.ranges.is_empty() => Ok(GroupRule::OfNamespace),
            "MustRunAs" => Ok(GroupRule::Ranges(self.ranges)),
            _ => Err(self.unknown(field, "MustRunAs, RunAsAny")),
        }
    }

    fn label(self) -> Result<LabelRule, Defect> {
        match self.r#type.as_str() {
            "RunAsAny" => Ok(LabelRule::Any),
            "MustRunAs" => Ok(LabelRule::Exactly(self.se_linux_options)),
            _ => Err(self.unknown("seLinuxContext", "MustRunAs, RunAsAny")),
        }
    }
}

impl TryFrom<SccObject> for Scc {
    type Error = Defect;

    fn try_from(object: SccObject) -> Result<Self, Defect> {
        let needs_user_namespace = match object.user_namespace_level.as_str() {
            "" | "AllowHostLevel" => false,
            "RequirePodLevel" => true,
            other => {
                let problem = format!("is {other:?}; known: AllowHostLevel, RequirePodLevel");
                return Err(Defect::malformed("userNamespaceLevel", problem));
            }
        };
        let lists_host_path = (object.volumes.as_ref())
            .is_none_or(|all| all.iter().any(|it| it == "hostPath" || it == "*"));
        Ok(Self {
            name: object.metadata.name,
            priority: object.priority,
            users: object.users,
            groups: object.groups,
            is_from_chart: false,
            host_path_is_disabled: lists_host_path && !object.allow_host_dir_volume_plugin,
            privileged: object.allow_privileged_container,
            escalation: object.allow_privilege_escalation.unwrap_or(true),
            default_escalation: object.default_allow_privilege_escalation,
            host_network: object.allow_host_network,
            host_ports: object.allow_host_ports,
            host_pid: object.allow_host_pid,
            host_ipc: object.allow_host_ipc,
            needs_read_only_root: object.read_only_root_filesystem,
            needs_user_namespace,
            user: object.run_as_user.user()?,
            fs_group: object.fs_group.groups("fsGroup")?,
            supplemental_groups: object.supplemental_groups.groups("supplementalGroups")?,
            label: object.se_linux_context.label()?,
            allowed_capabilities: object.allowed_capabilities,
            added_capabilities: object.default_add_capabilities,
            dropped_capabilities: object.required_drop_capabilities,
            seccomp_profiles: object.seccomp_profiles,
            volumes: Volumes::new(object.volumes, object.allow_host_dir_volume_plugin),
            flex_drivers: object.allowed_flex_volumes.into_iter().map(|it| it.driver).collect(),
            unsafe_sysctls: object.allowed_unsafe_sysctls,
            forbidden_sysctls: object.forbidden_sysctls,
        })
    }
}
