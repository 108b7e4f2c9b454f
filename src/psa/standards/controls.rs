//! The controls of the baseline and restricted levels. Each function adds what it refuses to
//! `errors`, and applies a control only from the version of Kubernetes that introduced it.

use super::Version;
use crate::psa::field::{Field, FieldErrors, Scope};
use crate::psa::pod::{Pod, Profile, RUNTIME_DEFAULT, SeLinux, SecurityContext};

const APP_ARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";

const BASELINE_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
const RESTRICTED_VOLUMES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

/// Applies every control of the baseline level.
pub(crate) fn check_baseline(pod: &Pod, version: Version, errors: &mut FieldErrors) {
    check_host_access(pod, errors);
    for (index, sysctl) in pod.spec.security_context.sysctls.iter().enumerate() {
        if !version.allows_sysctl(&sysctl.name) {
            let message = format!("sets {}; allowed: safe sysctls", sysctl.name);
            errors.add(Field::Sysctl(index), message);
        }
    }
    check_profile_annotations(pod, version, errors);
    if version.is_at_least(34) {
        for (field, host) in pod.probed_hosts() {
            errors.add(field, format!("is {host}; allowed: unset"));
        }
    }
    for (scope, context) in pod.contexts() {
        check_baseline_context(scope, context, version, errors);
        if scope != Scope::Pod {
            check_baseline_container(pod, scope, version, errors);
        }
    }
}

/// Refuses host namespaces, host ports and hostPath volumes.
fn check_host_access(pod: &Pod, errors: &mut FieldErrors) {
    for key in pod.host_namespaces() {
        errors.add(Field::Spec(key), "is true; allowed: false");
    }
    for port in pod.host_ports() {
        // A port that `hostNetwork` implies goes away with `hostNetwork`, which is refused above.
        if !port.is_implied {
            errors.add(port.field, format!("is {}; allowed: no host port", port.port));
        }
    }
    for (field, volume) in pod.volumes() {
        if volume.source == "hostPath" {
            errors.add(field, "has type hostPath; allowed: any other");
        }
    }
}

/// Refuses AppArmor annotations, and before 1.19 seccomp annotations, that lift the confinement.
fn check_profile_annotations(pod: &Pod, version: Version, errors: &mut FieldErrors) {
    let mut annotations: Vec<_> = pod
        .metadata
        .annotations
        .iter()
        .filter(|(key, value)| key.starts_with(APP_ARMOR_PREFIX) && !value.is_empty())
        .collect();
    if !version.is_at_least(19) {
        annotations.extend(pod.contexts().filter_map(|(scope, _)| pod.seccomp_annotation(scope)));
    }
    for (key, value) in annotations {
        if !Profile::parse(value).is_some_and(|profile| profile.confines()) {
            let message = format!("is {value}; allowed: {RUNTIME_DEFAULT} or localhost/*");
            errors.add(Field::Annotation(key.clone()), message);
        }
    }
}

/// The baseline controls on the fields that both a pod and a container have.
fn check_baseline_context(
    scope: Scope,
    context: &SecurityContext,
    version: Version,
    errors: &mut FieldErrors,
) {
    if context.windows_options.host_process {
        errors.add(Field::Context(scope, "windowsOptions.hostProcess"), "is true; allowed: false");
    }
    if version.is_at_least(19) {
        check_profile(Field::Context(scope, "seccompProfile"), &context.seccomp_profile, errors);
    }
    check_profile(Field::Context(scope, "appArmorProfile"), &context.app_armor_profile, errors);
    if let Some(label) = &context.se_linux_options {
        check_se_linux(scope, label, version, errors);
    }
}

fn check_profile(field: Field, profile: &Option<Profile>, errors: &mut FieldErrors) {
    if let Some(profile) = profile
        && !profile.confines()
    {
        errors.add(field, format!("is {}; allowed: RuntimeDefault or Localhost", profile.r#type));
    }
}

fn check_se_linux(scope: Scope, label: &SeLinux, version: Version, errors: &mut FieldErrors) {
    if !version.allows_se_linux_type(&label.r#type) {
        let message =
            format!("is {}; allowed: a container type, such as container_t", label.r#type);
        errors.add(Field::Context(scope, "seLinuxOptions.type"), message);
    }
    for (key, value) in [("seLinuxOptions.user", &label.user), ("seLinuxOptions.role", &label.role)]
    {
        if !value.is_empty() {
            errors.add(Field::Context(scope, key), format!("is {value}; allowed: unset"));
        }
    }
}

/// The baseline controls on the fields that only a container has.
fn check_baseline_container(pod: &Pod, scope: Scope, version: Version, errors: &mut FieldErrors) {
    if pod.context(scope).privileged {
        errors.add(Field::Context(scope, "privileged"), "is true; allowed: false");
    }
    let description = "the container runtime's default set";
    check_added_capabilities(pod, scope, &BASELINE_CAPABILITIES, description, errors);
    if !is_relaxed_by_user_namespace(pod, version) {
        check_proc_mount(pod, scope, errors);
    }
}

/// Applies the controls that the restricted level adds to the baseline.
pub(crate) fn check_restricted(pod: &Pod, version: Version, errors: &mut FieldErrors) {
    for (field, volume) in pod.volumes() {
        if !RESTRICTED_VOLUMES.contains(&volume.source.as_str()) {
            let allowed = RESTRICTED_VOLUMES.join(", ");
            errors.add(field, format!("has type {}; allowed: {allowed}", volume.source));
        }
    }
    let is_exempt_from_linux_controls = version.is_at_least(25) && pod.is_windows();
    for (scope, _) in pod.contexts() {
        if !is_relaxed_by_user_namespace(pod, version) {
            check_non_root(pod, scope, version, errors);
        }
        if scope == Scope::Pod {
            continue;
        }
        check_proc_mount(pod, scope, errors);
        if !is_exempt_from_linux_controls {
            check_linux_hardening(pod, scope, version, errors);
        }
    }
}

fn is_relaxed_by_user_namespace(pod: &Pod, version: Version) -> bool {
    version.is_at_least(35) && pod.has_user_namespace()
}

fn check_non_root(pod: &Pod, scope: Scope, version: Version, errors: &mut FieldErrors) {
    let context = pod.context(scope);
    if context.run_as_non_root == Some(false) {
        errors.add(Field::Context(scope, "runAsNonRoot"), "is false; allowed: true");
    }
    if version.is_at_least(23) && context.run_as_user == Some(0) {
        errors.add(Field::Context(scope, "runAsUser"), "is 0; allowed: any other UID");
    }
    // A missing setting that containers inherit is reported once, on the pod.
    if scope != Scope::Pod && pod.run_as_non_root(scope).is_none() {
        errors.add(Field::Context(Scope::Pod, "runAsNonRoot"), "is not set; allowed: true");
    }
}

/// Requires a container to have a seccomp profile, no privilege escalation and no capabilities.
fn check_linux_hardening(pod: &Pod, scope: Scope, version: Version, errors: &mut FieldErrors) {
    let context = pod.context(scope);
    let seccomp = pod.effective(scope, |context| context.seccomp_profile.as_ref());
    if version.is_at_least(19) && seccomp.is_none() {
        let message = "is not set; allowed: RuntimeDefault or Localhost";
        errors.add(Field::Context(Scope::Pod, "seccompProfile"), message);
    }
    if version.is_at_least(8) {
        let field = Field::Context(scope, "allowPrivilegeEscalation");
        match context.allow_privilege_escalation {
            None => errors.add(field, "is not set; allowed: false"),
            Some(true) => errors.add(field, "is true; allowed: false"),
            Some(false) => {}
        }
    }
    if version.is_at_least(22) {
        if !context.capabilities.drops_all() {
            let message = "lacks ALL; allowed: a list with ALL";
            errors.add(Field::Context(scope, "capabilities.drop"), message);
        }
        check_added_capabilities(pod, scope, &["NET_BIND_SERVICE"], "NET_BIND_SERVICE", errors);
    }
}

/// Refuses added capabilities that are not `allowed`. The message names those by `description`.
fn check_added_capabilities(
    pod: &Pod,
    scope: Scope,
    allowed: &[&str],
    description: &str,
    errors: &mut FieldErrors,
) {
    let added = pod.context(scope).capabilities.add.iter().map(|name| name.as_str());
    let refused: Vec<&str> = added.filter(|name| !allowed.contains(name)).collect();
    if !refused.is_empty() {
        let message = format!("has {}; allowed: {description}", refused.join(", "));
        errors.add(Field::Context(scope, "capabilities.add"), message);
    }
}

fn check_proc_mount(pod: &Pod, scope: Scope, errors: &mut FieldErrors) {
    if let Some(mount) = &pod.context(scope).proc_mount
        && mount != "Default"
    {
        errors.add(Field::Context(scope, "procMount"), format!("is {mount}; allowed: Default"));
    }
}
