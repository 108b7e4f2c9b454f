//! A SecurityContextConstraints object as it is written, and the server's defaults for it.

use serde::Deserialize;

use super::{GroupRule, LabelRule, Scc, UserRule, Volumes};
use crate::k8s::{Meta, Str};
use crate::psa::{FlexVolume, SeLinux};
use crate::scc::defect::Defect;
use crate::scc::id_range::IdRange;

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
    allowed_flex_volumes: Vec<FlexVolume>,
    allowed_unsafe_sysctls: Vec<Str>,
    forbidden_sysctls: Vec<Str>,
}

/// The fields of any of an SCC's four strategies: for the user, the two kinds of group and SELinux.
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
    /// The defect of a strategy whose `type` is missing, or is none of the `known` ones.
    fn bad_type(&self, field: &str, known: &str) -> Defect {
        let field = format!("{field}.type");
        if self.r#type.is_empty() {
            return Defect::missing(field);
        }
        Defect::malformed(field, format!("is {:?}; known: {known}", self.r#type))
    }

    fn user_rule(&self) -> Result<UserRule, Defect> {
        match (self.r#type.as_str(), self.uid_range_min, self.uid_range_max) {
            ("RunAsAny", ..) => Ok(UserRule::Any),
            ("MustRunAsNonRoot", ..) => Ok(UserRule::NonRoot),
            ("MustRunAs", ..) => {
                self.uid.map(UserRule::Exactly).ok_or_else(|| Defect::missing("runAsUser.uid"))
            }
            ("MustRunAsRange", None, None) => Ok(UserRule::OfNamespace),
            ("MustRunAsRange", None, _) => Err(Defect::missing("runAsUser.uidRangeMin")),
            ("MustRunAsRange", _, None) => Err(Defect::missing("runAsUser.uidRangeMax")),
            ("MustRunAsRange", Some(min), Some(max)) => Ok(UserRule::Range(IdRange::new(min, max))),
            _ => {
                let known = "MustRunAs, MustRunAsRange, MustRunAsNonRoot, RunAsAny";
                Err(self.bad_type("runAsUser", known))
            }
        }
    }

    fn group_rule(self, field: &str) -> Result<GroupRule, Defect> {
        match self.r#type.as_str() {
            "" | "RunAsAny" => Ok(GroupRule::Any),
            "MustRunAs" if self.ranges.is_empty() => Ok(GroupRule::OfNamespace),
            "MustRunAs" => Ok(GroupRule::Ranges(self.ranges)),
            _ => Err(self.bad_type(field, "MustRunAs, RunAsAny")),
        }
    }

    fn label_rule(self) -> Result<LabelRule, Defect> {
        match self.r#type.as_str() {
            "RunAsAny" => Ok(LabelRule::Any),
            "MustRunAs" => Ok(LabelRule::Exactly(self.se_linux_options)),
            _ => Err(self.bad_type("seLinuxContext", "MustRunAs, RunAsAny")),
        }
    }
}

impl TryFrom<SccObject> for Scc {
    type Error = Defect;

    fn try_from(object: SccObject) -> Result<Self, Defect> {
        let requires_user_namespace = match object.user_namespace_level.as_str() {
            "" | "AllowHostLevel" => false,
            "RequirePodLevel" => true,
            other => {
                let problem = format!("is {other:?}; known: AllowHostLevel, RequirePodLevel");
                return Err(Defect::malformed("userNamespaceLevel", problem));
            }
        };
        let lists_host_path = object
            .volumes
            .as_ref()
            .is_none_or(|types| types.iter().any(|name| name == "hostPath" || name == "*"));
        Ok(Self {
            name: object.metadata.name,
            priority: object.priority,
            users: object.users,
            groups: object.groups,
            is_from_chart: false,
            host_path_is_disabled: lists_host_path && !object.allow_host_dir_volume_plugin,
            allows_privileged: object.allow_privileged_container,
            allows_escalation: object.allow_privilege_escalation.unwrap_or(true),
            default_escalation: object.default_allow_privilege_escalation,
            allows_host_network: object.allow_host_network,
            allows_host_ports: object.allow_host_ports,
            allows_host_pid: object.allow_host_pid,
            allows_host_ipc: object.allow_host_ipc,
            requires_read_only_root: object.read_only_root_filesystem,
            requires_user_namespace,
            run_as_user: object.run_as_user.user_rule()?,
            fs_group: object.fs_group.group_rule("fsGroup")?,
            supplemental_groups: object.supplemental_groups.group_rule("supplementalGroups")?,
            se_linux: object.se_linux_context.label_rule()?,
            allowed_capabilities: object.allowed_capabilities,
            added_capabilities: object.default_add_capabilities,
            dropped_capabilities: object.required_drop_capabilities,
            seccomp_profiles: object.seccomp_profiles,
            volumes: Volumes::new(object.volumes, object.allow_host_dir_volume_plugin),
            flex_drivers: object.allowed_flex_volumes.into_iter().map(|flex| flex.driver).collect(),
            allowed_unsafe_sysctls: object.allowed_unsafe_sysctls,
            forbidden_sysctls: object.forbidden_sysctls,
        })
    }
}
