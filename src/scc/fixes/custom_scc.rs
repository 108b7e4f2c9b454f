//! An SCC that allows what `restricted-v2` does, and beyond that just what one pod uses.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::authz::generated_name;
use crate::k8s::{Kind, Str};
use crate::psa::field::Field;
use crate::psa::pod::{Pod, RUNTIME_DEFAULT};
use crate::scc::admission::AdmissionContext;
use crate::scc::snapshot::constraint::Scc;
use crate::scc::snapshot::default_sccs as bootstrap;
use crate::scc::snapshot::workload::Workload;

/// Fields that the API requires are never null, because `kubectl apply` would strip them.
pub fn for_pod(admission: &AdmissionContext<'_>, workload: &Workload, pod: &Pod) -> Value {
    let (strictest, release) = (Scc::default(), admission.platform.release);
    let refusals = admission.validation(&strictest).refusals(pod);
    let refuses = |prefix: &str| {
        refusals
            .iter()
            .any(|it| matches!(it.field, Field::Context(_, key) if key.starts_with(prefix)))
    };
    let contexts = || pod.containers().map(|(_, container)| &container.security_context);
    let added: BTreeSet<&Str> = contexts().flat_map(|it| &it.capabilities.add).collect();
    // Root may rely on the runtime's default capabilities without naming them.
    let keeps_defaults = pod.asks_for_root() && !contexts().all(|it| it.capabilities.drops_all());
    let drop = if keeps_defaults { "MKNOD" } else { "ALL" };
    let dropped = (!added.iter().any(|it| *it == drop || *it == "ALL")).then_some(drop);
    let escalates =
        contexts().any(|it| it.allow_privilege_escalation == Some(true) || it.always_escalates());

    let used = pod.volumes().map(|(_, volume)| Str::from(volume.scc_type()));
    let volumes: BTreeSet<Str> = bootstrap::common_volumes(release).chain(used).collect();
    let drivers: BTreeSet<&Str> =
        pod.volumes().filter_map(|(_, volume)| volume.driver.as_ref()).collect();
    let sysctls = pod.spec.security_context.sysctls.iter().map(|sysctl| &sysctl.name);
    let sysctls: BTreeSet<&Str> = sysctls.filter(|name| !release.is_safe_sysctl(name)).collect();
    let profiles: BTreeSet<Str> =
        pod.seccomp_profiles().map(|(_, it)| it).filter(|it| it != RUNTIME_DEFAULT).collect();
    // A user namespace does not map the namespace's IDs, so it gets those of `restricted-v3`.
    let is_mapped = admission.validation(&strictest).unmapped_id(pod).is_some();
    let fs_group = match pod.spec.security_context.fs_group.filter(|_| refuses("fsGroup")) {
        Some(id) => json!({"type": "MustRunAs", "ranges": [{"min": id, "max": id}]}),
        None if is_mapped => json!({"type": "MustRunAs", "ranges": [{"min": 1000, "max": 65534}]}),
        None => json!({"type": "MustRunAs"}),
    };
    let any_user = match is_mapped {
        true => json!({"type": "MustRunAsRange", "uidRangeMin": 1000, "uidRangeMax": 65534}),
        false => json!({"type": "MustRunAsRange"}),
    };

    let mut scc = json!({
        "apiVersion": Kind::SCC.api_version(),
        "kind": Kind::SCC.name,
        "metadata": {},
        "priority": 0,
        "allowPrivilegedContainer": false,
        "allowPrivilegeEscalation": escalates,
        "allowHostNetwork": pod.spec.host_network,
        "allowHostPorts": pod.host_ports().next().is_some(),
        "allowHostPID": pod.spec.host_pid,
        "allowHostIPC": pod.spec.host_ipc,
        "allowHostDirVolumePlugin": pod.mounts_host_paths(),
        "readOnlyRootFilesystem": false,
        "allowedCapabilities": added,
        "defaultAddCapabilities": [],
        "requiredDropCapabilities": Vec::from_iter(dropped),
        "runAsUser": if refuses("runAsUser") { users(pod) } else { any_user },
        "seLinuxContext": if refuses("seLinuxOptions") { labels(pod) } else { json!({"type": "MustRunAs"}) },
        "fsGroup": fs_group,
        "supplementalGroups": {"type": "RunAsAny"},
        // The first is filled in where a pod names none.
        "seccompProfiles": Vec::from_iter([RUNTIME_DEFAULT.into()].into_iter().chain(profiles)),
        "volumes": volumes,
    });
    if !drivers.is_empty() {
        scc["allowedFlexVolumes"] =
            drivers.iter().map(|driver| json!({"driver": driver})).collect();
    }
    if !sysctls.is_empty() {
        scc["allowedUnsafeSysctls"] = json!(sysctls);
    }
    let name = generated_name(&workload.metadata.name, &scc);
    scc["metadata"] =
        json!({"name": name, "labels": {"app.kubernetes.io/managed-by": "kubectl-safeops"}});
    scc
}

fn users(pod: &Pod) -> Value {
    let uids = || pod.uids().flatten().map(|(_, uid)| uid);
    match uids().min().zip(uids().max()) {
        // A range from 0 would make root of the containers that ask for no UID.
        None | Some((0, _)) => json!({"type": "RunAsAny"}),
        Some((min, max)) if min == max => json!({"type": "MustRunAs", "uid": min}),
        Some((min, max)) => {
            json!({"type": "MustRunAsRange", "uidRangeMin": min, "uidRangeMax": max})
        }
    }
}

/// An SCC can require a label only whole, and then gives it to every container.
fn labels(pod: &Pod) -> Value {
    let mut written = pod.contexts().filter_map(|(_, context)| context.se_linux_options.as_ref());
    match &pod.spec.security_context.se_linux_options {
        Some(label) if !label.level.is_empty() && written.all(|other| other == label) => {
            json!({"type": "MustRunAs", "seLinuxOptions": label})
        }
        _ => json!({"type": "RunAsAny"}),
    }
}
