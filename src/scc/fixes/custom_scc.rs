//! Writes an SCC that allows what `restricted-v2` does, and beyond that just what one pod uses.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::authz::generated_name;
use crate::k8s::{Kind, Str};
use crate::psa::{Field, Pod, RUNTIME_DEFAULT};
use crate::scc::admission::Admission;
use crate::scc::snapshot::{Scc, Workload, common_volume_types};

/// The range of IDs that `restricted-v3` gives to a pod in a user namespace.
const FIRST_USER_NAMESPACE_ID: i64 = 1000;
const LAST_USER_NAMESPACE_ID: i64 = 65534;

/// The SCC for a pod, named after its workload. No field that the API requires is null, because
/// `kubectl apply` would strip it.
pub(crate) fn custom_scc(admission: &Admission<'_>, workload: &Workload, pod: &Pod) -> Value {
    // What an SCC that allows nothing refuses is what the pod needs beyond its namespace's IDs.
    let strictest = Scc::default();
    let refusals = admission.validator(&strictest).refusals(pod);
    let is_refused = |setting: &str| {
        refusals.iter().any(
            |refusal| matches!(refusal.field, Field::Context(_, key) if key.starts_with(setting)),
        )
    };
    let needs_mapped_ids = admission.validator(&strictest).unmapped_id(pod).is_some();

    let run_as_user = if is_refused("runAsUser") {
        strategy_for_written_uids(pod)
    } else if needs_mapped_ids {
        uid_range_strategy(FIRST_USER_NAMESPACE_ID, LAST_USER_NAMESPACE_ID)
    } else {
        json!({"type": "MustRunAsRange"})
    };
    let fs_group = match pod.spec.security_context.fs_group {
        Some(id) if is_refused("fsGroup") => group_range_strategy(id, id),
        _ if needs_mapped_ids => {
            group_range_strategy(FIRST_USER_NAMESPACE_ID, LAST_USER_NAMESPACE_ID)
        }
        _ => json!({"type": "MustRunAs"}),
    };
    let se_linux = if is_refused("seLinuxOptions") {
        strategy_for_written_labels(pod)
    } else {
        json!({"type": "MustRunAs"})
    };

    let version = admission.platform.version;
    let mut volume_types: BTreeSet<Str> = common_volume_types(version).collect();
    volume_types.extend(pod.volumes().map(|(_, volume)| Str::from(volume.scc_type())));
    let mut scc = json!({
        "apiVersion": Kind::SCC.api_version(),
        "kind": Kind::SCC.name,
        "metadata": {},
        "priority": 0,
        "allowPrivilegedContainer": false,
        "allowPrivilegeEscalation": escalates(pod),
        "allowHostNetwork": pod.spec.host_network,
        "allowHostPorts": !pod.host_ports().is_empty(),
        "allowHostPID": pod.spec.host_pid,
        "allowHostIPC": pod.spec.host_ipc,
        "allowHostDirVolumePlugin": pod.mounts_host_paths(),
        "readOnlyRootFilesystem": false,
        "allowedCapabilities": added_capabilities(pod),
        "defaultAddCapabilities": [],
        "requiredDropCapabilities": capabilities_to_drop(pod),
        "runAsUser": run_as_user,
        "seLinuxContext": se_linux,
        "fsGroup": fs_group,
        "supplementalGroups": {"type": "RunAsAny"},
        "seccompProfiles": seccomp_profiles(pod),
        "volumes": volume_types,
    });

    let drivers: BTreeSet<&Str> =
        pod.volumes().filter_map(|(_, volume)| volume.driver.as_ref()).collect();
    if !drivers.is_empty() {
        scc["allowedFlexVolumes"] =
            drivers.iter().map(|driver| json!({"driver": driver})).collect();
    }
    let sysctls = pod.spec.security_context.sysctls.iter().map(|sysctl| &sysctl.name);
    let unsafe_sysctls: BTreeSet<&Str> =
        sysctls.filter(|name| !version.is_safe_sysctl(name)).collect();
    if !unsafe_sysctls.is_empty() {
        scc["allowedUnsafeSysctls"] = json!(unsafe_sysctls);
    }
    let name = generated_name(&workload.metadata.name, &scc);
    scc["metadata"] =
        json!({"name": name, "labels": {"app.kubernetes.io/managed-by": "kubectl-safeops"}});
    scc
}

/// Whether some container asks for privilege escalation, or has it whatever it asks.
fn escalates(pod: &Pod) -> bool {
    pod.containers().any(|(_, container)| {
        let context = &container.security_context;
        context.allow_privilege_escalation == Some(true) || context.always_escalates()
    })
}

fn added_capabilities(pod: &Pod) -> BTreeSet<&Str> {
    pod.containers()
        .flat_map(|(_, container)| &container.security_context.capabilities.add)
        .collect()
}

/// `ALL`, or only `MKNOD` for root, which may rely on the runtime's default capabilities without
/// naming them. The API refuses an SCC that drops what it allows.
fn capabilities_to_drop(pod: &Pod) -> Vec<&'static str> {
    let drops_all =
        pod.containers().all(|(_, container)| container.security_context.capabilities.drops_all());
    let dropped = if pod.asks_for_root() && !drops_all { "MKNOD" } else { "ALL" };
    let is_added = added_capabilities(pod).into_iter().any(|name| name == dropped || name == "ALL");
    if is_added { Vec::new() } else { vec![dropped] }
}

/// The runtime's default, then the pod's own profiles. Admission fills in the first of the list.
fn seccomp_profiles(pod: &Pod) -> Vec<Str> {
    let mut others: BTreeSet<Str> = pod.seccomp_profiles().map(|(_, profile)| profile).collect();
    others.remove(RUNTIME_DEFAULT);
    let mut profiles = vec![Str::from(RUNTIME_DEFAULT)];
    profiles.extend(others);
    profiles
}

/// The narrowest `runAsUser` strategy that allows every UID that the pod asks for.
fn strategy_for_written_uids(pod: &Pod) -> Value {
    let lowest = pod.uids().flatten().min();
    let highest = pod.uids().flatten().max();
    match lowest.zip(highest) {
        // A range from 0 would make root of the containers that ask for no UID.
        None | Some((0, _)) => json!({"type": "RunAsAny"}),
        Some((min, max)) if min == max => json!({"type": "MustRunAs", "uid": min}),
        Some((min, max)) => uid_range_strategy(min, max),
    }
}

fn uid_range_strategy(min: i64, max: i64) -> Value {
    json!({"type": "MustRunAsRange", "uidRangeMin": min, "uidRangeMax": max})
}

fn group_range_strategy(min: i64, max: i64) -> Value {
    json!({"type": "MustRunAs", "ranges": [{"min": min, "max": max}]})
}

/// The `seLinuxContext` strategy for the pod's labels. An SCC can require only one whole label,
/// which it then gives to every container.
fn strategy_for_written_labels(pod: &Pod) -> Value {
    let mut labels = pod.contexts().filter_map(|(_, context)| context.se_linux_options.as_ref());
    match &pod.spec.security_context.se_linux_options {
        Some(label) if !label.level.is_empty() && labels.all(|other| other == label) => {
            json!({"type": "MustRunAs", "seLinuxOptions": label})
        }
        _ => json!({"type": "RunAsAny"}),
    }
}
