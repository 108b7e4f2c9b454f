//! The check of each group of fields.

use crate::k8s::Str;
use crate::psa::field::{Field, FieldErrors, Scope};
use crate::psa::pod::{Pod, is_runtime_default};
use crate::scc::admission::validation::{Validation, ranges};
use crate::scc::id_range::{IdRange, same_level};
use crate::scc::snapshot::constraint::{GroupRule, UserRule, Volumes};

impl Validation<'_> {
    fn describe(self, allowed: &[IdRange], of_namespace: bool, what: &str) -> String {
        match (of_namespace, self.ranges.assumed.ids) {
            (true, true) => format!("the namespace's {what}"),
            (true, false) => format!("{}, the namespace's {what}", join(allowed)),
            (false, _) => join(allowed),
        }
    }

    /// A pod-level value counts only where a container inherits it.
    pub fn check_users(self, pod: &Pod, found: &mut FieldErrors) {
        for (scope, _) in pod.containers() {
            let non_root = pod.effective(scope, |it| it.run_as_non_root);
            let needs_non_root = self.scc.user == UserRule::NonRoot;
            if let (true, Some((origin, false))) = (needs_non_root, non_root) {
                found.add(Field::Context(origin, "runAsNonRoot"), "is false; allowed: true");
                continue;
            }
            let Some((origin, uid)) = pod.effective(scope, |it| it.run_as_user) else {
                continue;
            };
            let allowed = match self.uids() {
                Some(range) if !range.contains(uid) => {
                    self.describe(&[range], self.scc.user == UserRule::OfNamespace, "range")
                }
                None if needs_non_root && uid == 0 => "any other UID".into(),
                _ => continue,
            };
            found.add(Field::Context(origin, "runAsUser"), format!("is {uid}; allowed: {allowed}"));
        }
    }

    pub fn check_groups(self, pod: &Pod, found: &mut FieldErrors) {
        let (scc, context) = (self.scc, &pod.spec.security_context);
        let mut check = |key, verb, ids: &[i64], rule: &GroupRule, allocated: &[IdRange], what| {
            let Some(allowed) = ranges(rule, allocated) else {
                return;
            };
            let refused =
                join(ids.iter().filter(|&&id| !allowed.iter().any(|range| range.contains(id))));
            if !refused.is_empty() {
                let allowed = self.describe(allowed, *rule == GroupRule::OfNamespace, what);
                found.add(
                    Field::Context(Scope::Pod, key),
                    format!("{verb} {refused}; allowed: {allowed}"),
                );
            }
        };
        let (first, all) = ([self.ranges.fs_group()], &self.ranges.groups);
        check("fsGroup", "is", context.fs_group.as_slice(), &scc.fs_group, &first, "first group");
        check(
            "supplementalGroups",
            "has",
            &context.supplemental_groups,
            &scc.supplemental_groups,
            all,
            "groups",
        );
    }

    /// A label is filled in only where it is wholly absent, so a partial one fails on the rest.
    pub fn check_labels(self, pod: &Pod, found: &mut FieldErrors) {
        for (scope, context) in pod.contexts() {
            let Some((written, required)) =
                context.se_linux_options.as_ref().and_then(|it| Some((it, self.label()?)))
            else {
                continue;
            };
            let mut refuse = |key, value: &str, allowed: &str| {
                let value = if value.is_empty() { "not set" } else { value };
                let allowed = if allowed.is_empty() { "unset" } else { allowed };
                found.add(Field::Context(scope, key), format!("is {value}; allowed: {allowed}"));
            };
            if !same_level(&written.level, &required.level) {
                let allowed =
                    if self.level_is_assumed() { "the namespace's level" } else { &required.level };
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

    pub fn check_host(self, pod: &Pod, found: &mut FieldErrors) {
        let (scc, spec) = (self.scc, &pod.spec);
        for (key, used, allowed) in [
            ("hostNetwork", spec.host_network, scc.host_network),
            ("hostPID", spec.host_pid, scc.host_pid),
            ("hostIPC", spec.host_ipc, scc.host_ipc),
        ] {
            if used && !allowed {
                found.add(Field::Spec(key), "is true; allowed: false");
            }
        }
        for port in pod.host_ports().filter(|_| !scc.host_ports) {
            let cause = if port.implied { ", set by hostNetwork" } else { "" };
            found.add(port.field, format!("is {}{cause}; allowed: no host port", port.port));
        }
        if scc.needs_user_namespace && !pod.has_own_users() {
            let value = if spec.host_users.is_some() { "true" } else { "not set" };
            found.add(Field::Spec("hostUsers"), format!("is {value}; allowed: false"));
        }
    }

    pub fn check_privileges(self, pod: &Pod, found: &mut FieldErrors) {
        let scc = self.scc;
        let allowed = || scc.allowed_capabilities.iter().chain(&scc.added_capabilities);
        let allows_any = scc.allowed_capabilities.iter().any(|it| it == "*");
        for (scope, container) in pod.containers() {
            let (context, at) = (&container.security_context, |key| Field::Context(scope, key));
            if context.privileged && !scc.privileged {
                found.add(at("privileged"), "is true; allowed: false");
            }
            if context.allow_privilege_escalation == Some(true) && !scc.escalation {
                found.add(at("allowPrivilegeEscalation"), "is true; allowed: false");
            }
            if context.read_only_root_filesystem == Some(false) && scc.needs_read_only_root {
                found.add(at("readOnlyRootFilesystem"), "is false; allowed: true");
            }
            let added = context.capabilities.add.iter();
            let refused: Vec<&Str> =
                added.filter(|&name| !allows_any && !allowed().any(|it| it == name)).collect();
            if !refused.is_empty() {
                found.add(
                    at("capabilities.add"),
                    format!("has {}; allowed: {}", join(refused), or_none(allowed())),
                );
            }
        }
    }

    pub fn check_seccomp(self, pod: &Pod, found: &mut FieldErrors) {
        let allowed = &self.scc.seccomp_profiles;
        for (field, profile) in pod.seccomp_profiles() {
            let matches = |it: &Str| {
                it == "*"
                    || *it == profile
                    || (is_runtime_default(it) && is_runtime_default(&profile))
            };
            if !allowed.iter().any(matches) {
                let allowed = if allowed.is_empty() { "no profile".into() } else { join(allowed) };
                found.add(field, format!("is {profile}; allowed: {allowed}"));
            }
        }
    }

    pub fn check_volumes(self, pod: &Pod, found: &mut FieldErrors) {
        let (volumes, drivers) = (&self.scc.volumes, &self.scc.flex_drivers);
        for (field, volume) in pod.volumes() {
            if !volumes.allow(volume) {
                let allowed = match volumes {
_ if self.scc.host_path_is_disabled && volume.source == "hostPath" => "not while the SCC's allowHostDirVolumePlugin is false, whatever its volumes list".into(),
                    Volumes::Only(listed) => or_none(listed),
                    Volumes::AllButHostPath | Volumes::All => "any other".into(),
                };
                let verb =
                    if matches!(field, Field::Volume(_)) { "has" } else { "adds a volume of" };
                found.add(field, format!("{verb} type {}; allowed: {allowed}", volume.scc_type()));
            } else if let (Field::Volume(index), Some(driver)) = (field, &volume.driver)
                && !(drivers.is_empty() || drivers.contains(driver))
            {
                found.add(
                    Field::FlexDriver(index),
                    format!("is {driver}; allowed: {}", join(drivers)),
                );
            }
        }
    }

    pub fn check_sysctls(self, pod: &Pod, found: &mut FieldErrors) {
        let scc = self.scc;
        for (index, sysctl) in pod.spec.security_context.sysctls.iter().enumerate() {
            let name = &sysctl.name;
            let matches = |pattern: &Str| {
                pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
            };
            let allowed = if scc.forbidden_sysctls.iter().any(matches) {
                format!("none that matches {}", join(&scc.forbidden_sysctls))
            } else if self.release.is_safe_sysctl(name) || scc.unsafe_sysctls.iter().any(matches) {
                continue;
            } else {
                join(["safe sysctls"].into_iter().chain(scc.unsafe_sysctls.iter().map(Str::as_str)))
            };
            found.add(Field::Sysctl(index), format!("sets {name}; allowed: {allowed}"));
        }
    }
}

fn join<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn or_none<'a>(names: impl IntoIterator<Item = &'a Str>) -> String {
    Some(join(names)).filter(|text| !text.is_empty()).unwrap_or_else(|| "none".into())
}
