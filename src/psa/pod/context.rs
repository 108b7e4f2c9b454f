//! A security context and its parts.

use serde::{Deserialize, Serialize};

use crate::k8s::Str;

pub(crate) const RUNTIME_DEFAULT: &str = "runtime/default";
pub(crate) const UNCONFINED: &str = "unconfined";

/// The security context of a pod or of a container.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SecurityContext {
    // Fields of both a pod and a container.
    pub run_as_user: Option<i64>,
    pub run_as_non_root: Option<bool>,
    pub se_linux_options: Option<Box<SeLinux>>,
    pub seccomp_profile: Option<Profile>,
    pub app_armor_profile: Option<Profile>,
    pub windows_options: WindowsOptions,

    // Fields of a pod only.
    pub fs_group: Option<i64>,
    pub supplemental_groups: Vec<i64>,
    pub sysctls: Vec<Sysctl>,

    // Fields of a container only.
    pub privileged: bool,
    pub allow_privilege_escalation: Option<bool>,
    pub read_only_root_filesystem: Option<bool>,
    pub capabilities: Capabilities,
    pub proc_mount: Option<Str>,
}

/// An SELinux label, as `seLinuxOptions` gives it. A part that is not set is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct SeLinux {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub user: Str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub role: Str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub r#type: Str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub level: Str,
}

/// A seccomp or AppArmor profile.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Profile {
    pub r#type: Str,
    localhost_profile: Str,
}

/// The Linux capabilities that a container adds to the runtime's defaults, and drops from them.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Capabilities {
    pub add: Vec<Str>,
    pub drop: Vec<Str>,
}

/// The `windowsOptions` of a security context.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WindowsOptions {
    pub host_process: bool,
}

/// A sysctl that a pod sets. Admission judges only its name.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Sysctl {
    pub name: Str,
}

impl SeLinux {
    /// Whether the label gives a container no more than the default label does.
    pub fn is_ordinary(&self) -> bool {
        matches!(&*self.r#type, "" | "container_t")
            && matches!(&*self.user, "" | "system_u")
            && matches!(&*self.role, "" | "system_r")
    }
}

impl SecurityContext {
    /// Whether the kernel lets the container gain privileges whatever its context says.
    pub(crate) fn always_escalates(&self) -> bool {
        let is_admin = |name: &Str| matches!(name.as_str(), "SYS_ADMIN" | "CAP_SYS_ADMIN");
        self.privileged || self.capabilities.add.iter().any(is_admin)
    }
}

impl Capabilities {
    pub(crate) fn drops_all(&self) -> bool {
        self.drop.iter().any(|name| name == "ALL")
    }
}

impl Profile {
    /// Reads a profile as annotations and SCCs spell it, such as `localhost/FILE`.
    pub(crate) fn parse(spelled: &str) -> Option<Self> {
        let (r#type, file) = match spelled {
            UNCONFINED => ("Unconfined", ""),
            _ if is_runtime_default(spelled) => ("RuntimeDefault", ""),
            _ => ("Localhost", spelled.strip_prefix("localhost/")?),
        };
        Some(Self { r#type: r#type.into(), localhost_profile: file.into() })
    }

    /// The profile as annotations and SCCs spell it.
    pub(super) fn to_annotation_value(&self) -> Str {
        match self.r#type.as_str() {
            "RuntimeDefault" => RUNTIME_DEFAULT.into(),
            "Unconfined" => UNCONFINED.into(),
            "Localhost" => format!("localhost/{}", self.localhost_profile).into(),
            // The API rejects any other type, so no SCC should appear to accept it.
            other => other.into(),
        }
    }

    /// Whether the profile restricts the container at all.
    pub(crate) fn confines(&self) -> bool {
        matches!(self.r#type.as_str(), "RuntimeDefault" | "Localhost")
    }
}

/// Whether an annotation's value names the runtime's default profile, in either spelling.
pub(crate) fn is_runtime_default(profile: &str) -> bool {
    matches!(profile, RUNTIME_DEFAULT | "docker/default")
}
