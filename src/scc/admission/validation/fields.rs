//! Checks each group of a pod's fields against an SCC. Each function adds what the SCC refuses to
//! `errors`, with a message that gives the value and what is allowed.

use super::Validator;
use crate::k8s::Str;
use crate::psa::{Field, FieldErrors, Pod, Scope, Volume, is_runtime_default};
use crate::scc::id_range::{IdRange, same_level};
use crate::scc::snapshot::{GroupRule, UserRule, Volumes};

impl Validator<'_> {
    /// Words for IDs that come from the namespace, such as its `range`. Assumed IDs are not shown.
    fn describe_namespace_ids(self, ids: &[IdRange], noun: &str) -> String {
        if self.ranges.ids_are_assumed {
            format!("the namespace's {noun}")
        } else {
            format!("{}, the namespace's {noun}", join(ids))
        }
    }

    /// Checks the UID of each container. The pod's own counts only where a container inherits it.
    pub(super) fn check_users(self, pod: &Pod, errors: &mut FieldErrors) {
        let rule = self.scc.run_as_user;
        for (scope, _) in pod.containers() {
            if rule == UserRule::NonRoot
                && let Some(non_root) = pod.run_as_non_root(scope)
                && !non_root.value
            {
                let field = Field::Context(non_root.set_in, "runAsNonRoot");
                errors.add(field, "is false; allowed: true");
                continue;
            }
            let Some(uid) = pod.run_as_user(scope) else { continue };
            let allowed = match self.uid_range() {
                Some(range) if range.contains(uid.value) => continue,
                Some(range) if rule == UserRule::OfNamespace => {
                    self.describe_namespace_ids(&[range], "range")
                }
                Some(range) => range.to_string(),
                None if rule == UserRule::NonRoot && uid.value == 0 => "any other UID".into(),
                None => continue,
            };
            let message = format!("is {}; allowed: {allowed}", uid.value);
            errors.add(Field::Context(uid.set_in, "runAsUser"), message);
        }
    }

    pub(super) fn check_fs_group(self, pod: &Pod, errors: &mut FieldErrors) {
        let Some(id) = pod.spec.security_context.fs_group else { return };
        let of_namespace = [self.ranges.fs_group()];
        let allowed = match &self.scc.fs_group {
            GroupRule::OfNamespace if !of_namespace[0].contains(id) => {
                self.describe_namespace_ids(&of_namespace, "first group")
            }
            GroupRule::Ranges(ranges) if !ranges.iter().any(|range| range.contains(id)) => {
                join(ranges)
            }
            _ => return,
        };
        errors.add(Field::Context(Scope::Pod, "fsGroup"), format!("is {id}; allowed: {allowed}"));
    }

    pub(super) fn check_supplemental_groups(self, pod: &Pod, errors: &mut FieldErrors) {
        let groups = pod.spec.security_context.supplemental_groups.iter().copied();
        let refused: Vec<i64> = groups.filter(|&id| !self.accepts_supplemental_group(id)).collect();
        if refused.is_empty() {
            return;
        }
        let allowed = match &self.scc.supplemental_groups {
            GroupRule::Ranges(ranges) => join(ranges),
            _ => self.describe_namespace_ids(&self.ranges.groups, "groups"),
        };
        let message = format!("has {}; allowed: {allowed}", join(refused));
        errors.add(Field::Context(Scope::Pod, "supplementalGroups"), message);
    }

    /// Checks each written SELinux label. Admission fills in a label only where it is wholly absent,
    /// so a partial one fails on the parts that it leaves out.
    pub(super) fn check_se_linux(self, pod: &Pod, errors: &mut FieldErrors) {
        for (scope, context) in pod.contexts() {
            let Some(written) = &context.se_linux_options else { continue };
            let Some(required) = self.required_label() else { return };
            let mut refuse = |key, value: &str, allowed: &str| {
                let value = if value.is_empty() { "not set" } else { value };
                let allowed = if allowed.is_empty() { "unset" } else { allowed };
                errors.add(Field::Context(scope, key), format!("is {value}; allowed: {allowed}"));
            };
            if !same_level(&written.level, &required.level) {
                let allowed = if self.requires_assumed_level() {
                    "the namespace's level"
                } else {
                    &required.level
                };
                refuse("seLinuxOptions.level", &written.level, allowed);
            }
            for (key, value, allowed) in [
                ("seLinuxOptions.role", &written.role, &required.role),
                ("seLinuxOptions.type", &written.r#type, &required.r#type),
                ("seLinuxOptions.user", &written.user, &required.user),
            ] {
                if value != allowed {
                    refuse(key, value, allowed);
                }
            }
        }
    }

    /// Checks the host's namespaces, including its user namespace, and its ports.
    pub(super) fn check_host_access(self, pod: &Pod, errors: &mut FieldErrors) {
        let scc = self.scc;
        for (key, is_used, is_allowed) in [
            ("hostNetwork", pod.spec.host_network, scc.allows_host_network),
            ("hostPID", pod.spec.host_pid, scc.allows_host_pid),
            ("hostIPC", pod.spec.host_ipc, scc.allows_host_ipc),
        ] {
            if is_used && !is_allowed {
                errors.add(Field::Spec(key), "is true; allowed: false");
            }
        }
        if !scc.allows_host_ports {
            for port in pod.host_ports() {
                let cause = if port.is_implied { ", set by hostNetwork" } else { "" };
                errors.add(port.field, format!("is {}{cause}; allowed: no host port", port.port));
            }
        }
        if scc.requires_user_namespace && !pod.has_user_namespace() {
            let value = if pod.spec.host_users.is_some() { "true" } else { "not set" };
            errors.add(Field::Spec("hostUsers"), format!("is {value}; allowed: false"));
        }
    }

    /// Checks each container's `privileged`, escalation, root file system and added capabilities.
    pub(super) fn check_privileges(self, pod: &Pod, errors: &mut FieldErrors) {
        let scc = self.scc;
        for (scope, container) in pod.containers() {
            let context = &container.security_context;
            let field = |key| Field::Context(scope, key);
            if context.privileged && !scc.allows_privileged {
                errors.add(field("privileged"), "is true; allowed: false");
            }
            if context.allow_privilege_escalation == Some(true) && !scc.allows_escalation {
                errors.add(field("allowPrivilegeEscalation"), "is true; allowed: false");
            }
            if context.read_only_root_filesystem == Some(false) && scc.requires_read_only_root {
                errors.add(field("readOnlyRootFilesystem"), "is false; allowed: true");
            }
            let added = context.capabilities.add.iter();
            let refused: Vec<&Str> = added.filter(|name| !self.accepts_capability(name)).collect();
            if !refused.is_empty() {
                let allowed =
                    join_or_none(scc.allowed_capabilities.iter().chain(&scc.added_capabilities));
                let message = format!("has {}; allowed: {allowed}", join(refused));
                errors.add(field("capabilities.add"), message);
            }
        }
    }

    fn accepts_capability(self, name: &Str) -> bool {
        self.scc.allowed_capabilities.iter().any(|allowed| allowed == "*" || allowed == name)
            || self.scc.added_capabilities.contains(name)
    }

    pub(super) fn check_seccomp(self, pod: &Pod, errors: &mut FieldErrors) {
        let profiles = &self.scc.seccomp_profiles;
        for (field, profile) in pod.seccomp_profiles() {
            let accepts_profile = |allowed: &Str| {
                allowed == "*"
                    || *allowed == profile
                    || (is_runtime_default(allowed) && is_runtime_default(&profile))
            };
            if !profiles.iter().any(accepts_profile) {
                let allowed =
                    if profiles.is_empty() { "no profile".into() } else { join(profiles) };
                errors.add(field, format!("is {profile}; allowed: {allowed}"));
            }
        }
    }

    /// Checks each volume's type, and the driver of a `flexVolume`.
    pub(super) fn check_volumes(self, pod: &Pod, errors: &mut FieldErrors) {
        let drivers = &self.scc.flex_drivers;
        for (field, volume) in pod.volumes() {
            if !self.scc.volumes.allow(volume) {
                // A claim template or the token setting is no volume itself, but adds one.
                let verb =
                    if matches!(field, Field::Volume(_)) { "has" } else { "adds a volume of" };
                let allowed = self.describe_allowed_volumes(volume);
                errors.add(field, format!("{verb} type {}; allowed: {allowed}", volume.scc_type()));
            } else if let Field::Volume(index) = field
                && let Some(driver) = &volume.driver
                && !drivers.is_empty()
                && !drivers.contains(driver)
            {
                let message = format!("is {driver}; allowed: {}", join(drivers));
                errors.add(Field::FlexDriver(index), message);
            }
        }
    }

    fn describe_allowed_volumes(self, refused: &Volume) -> String {
        if self.scc.host_path_is_disabled && refused.source == "hostPath" {
            return "not while the SCC's allowHostDirVolumePlugin is false, whatever its volumes list"
                .into();
        }
        match &self.scc.volumes {
            Volumes::Only(types) => join_or_none(types),
            Volumes::AllButHostPath | Volumes::All => "any other".into(),
        }
    }

    /// A sysctl passes if it is not forbidden, and is either safe or among the allowed unsafe ones.
    pub(super) fn check_sysctls(self, pod: &Pod, errors: &mut FieldErrors) {
        let forbidden = &self.scc.forbidden_sysctls;
        let allowed_unsafe = &self.scc.allowed_unsafe_sysctls;
        for (index, sysctl) in pod.spec.security_context.sysctls.iter().enumerate() {
            let name = &sysctl.name;
            let matches_name = |pattern: &Str| match pattern.strip_suffix('*') {
                Some(prefix) => name.starts_with(prefix),
                None => pattern == name,
            };
            let allowed = if forbidden.iter().any(matches_name) {
                format!("none that matches {}", join(forbidden))
            } else if self.version.is_safe_sysctl(name) || allowed_unsafe.iter().any(matches_name) {
                continue;
            } else {
                join(["safe sysctls"].into_iter().chain(allowed_unsafe.iter().map(Str::as_str)))
            };
            errors.add(Field::Sysctl(index), format!("sets {name}; allowed: {allowed}"));
        }
    }
}

/// `a, b, c`.
fn join<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn join_or_none<'a>(names: impl IntoIterator<Item = &'a Str>) -> String {
    let text = join(names);
    if text.is_empty() { "none".into() } else { text }
}
