//! The SCCs that each version of OpenShift installs, and who may use them. Each SCC is a function
//! that gives its difference from another.

use super::constraint::{GroupRule, LabelRule, Scc, UserRule, Volumes};
use crate::k8s::Str;
use crate::psa::{RUNTIME_DEFAULT, SeLinux};
use crate::scc::id_range::IdRange;
use crate::scc::openshift_version::OpenShiftVersion;

/// The volume types that every default SCC allows, each with the first minor version that does.
const COMMON_VOLUMES: [(&str, u32); 9] = [
    ("configMap", 0),
    ("downwardAPI", 0),
    ("emptyDir", 0),
    ("persistentVolumeClaim", 0),
    ("projected", 0),
    ("secret", 0),
    ("ephemeral", 12),
    ("csi", 13),
    ("image", 20),
];

/// The SCCs of a new cluster of this version.
pub fn default_sccs(version: OpenShiftVersion) -> Vec<Scc> {
    let mut sccs = vec![
        restricted(version),
        nonroot(version),
        anyuid(version),
        hostnetwork(version),
        hostaccess(version),
        hostmount_anyuid(version),
        privileged(version),
    ];
    if version.is_at_least(11) {
        sccs.extend([restricted(version), nonroot(version), hostnetwork(version)].map(to_v2));
    }
    if version.is_at_least(17) {
        sccs.push(hostmount_anyuid_v2(version));
    }
    if version.is_at_least(20) {
        sccs.extend([restricted_v3(version), nested_container(version)]);
    }
    sccs
}

/// What `restricted` allows, under another name and granted to no one.
fn base(name: &str, version: OpenShiftVersion) -> Scc {
    Scc {
        name: name.into(),
        allows_escalation: true,
        supplemental_groups: GroupRule::Any,
        dropped_capabilities: list(&["KILL", "MKNOD", "SETUID", "SETGID"]),
        volumes: common_volumes_and(&[], version),
        ..Scc::default()
    }
}

fn restricted(version: OpenShiftVersion) -> Scc {
    let groups = if version.is_at_least(11) { Vec::new() } else { list(&["system:authenticated"]) };
    Scc { groups, ..base("restricted", version) }
}

fn nonroot(version: OpenShiftVersion) -> Scc {
    Scc { run_as_user: UserRule::NonRoot, fs_group: GroupRule::Any, ..base("nonroot", version) }
}

fn anyuid(version: OpenShiftVersion) -> Scc {
    Scc {
        priority: 10,
        groups: list(&["system:cluster-admins"]),
        run_as_user: UserRule::Any,
        fs_group: GroupRule::Any,
        dropped_capabilities: list(&["MKNOD"]),
        ..base("anyuid", version)
    }
}

fn hostnetwork(version: OpenShiftVersion) -> Scc {
    Scc {
        allows_host_network: true,
        allows_host_ports: true,
        supplemental_groups: GroupRule::OfNamespace,
        ..base("hostnetwork", version)
    }
}

fn hostaccess(version: OpenShiftVersion) -> Scc {
    Scc {
        allows_host_network: true,
        allows_host_ports: true,
        allows_host_pid: true,
        allows_host_ipc: true,
        volumes: common_volumes_and(&["hostPath"], version),
        ..base("hostaccess", version)
    }
}

fn hostmount_anyuid(version: OpenShiftVersion) -> Scc {
    Scc {
        users: list(&["system:serviceaccount:openshift-infra:pv-recycler-controller"]),
        run_as_user: UserRule::Any,
        fs_group: GroupRule::Any,
        dropped_capabilities: list(&["MKNOD"]),
        volumes: common_volumes_and(&["hostPath", "nfs"], version),
        ..base("hostmount-anyuid", version)
    }
}

fn hostmount_anyuid_v2(version: OpenShiftVersion) -> Scc {
    Scc {
        name: "hostmount-anyuid-v2".into(),
        users: Vec::new(),
        se_linux: LabelRule::Any,
        ..hostmount_anyuid(version)
    }
}

fn privileged(version: OpenShiftVersion) -> Scc {
    Scc {
        name: "privileged".into(),
        users: list(&["system:admin", "system:serviceaccount:openshift-infra:build-controller"]),
        groups: list(&["system:cluster-admins", "system:nodes", "system:masters"]),
        allows_privileged: true,
        run_as_user: UserRule::Any,
        fs_group: GroupRule::Any,
        se_linux: LabelRule::Any,
        allowed_capabilities: list(&["*"]),
        dropped_capabilities: Vec::new(),
        seccomp_profiles: list(&["*"]),
        allowed_unsafe_sysctls: list(&["*"]),
        volumes: Volumes::All,
        ..hostaccess(version)
    }
}

fn restricted_v3(version: OpenShiftVersion) -> Scc {
    let scc = Scc { name: "restricted-v3".into(), ..to_v2(restricted(version)) };
    require_user_namespace(scc, IdRange::new(1000, 65534))
}

fn nested_container(version: OpenShiftVersion) -> Scc {
    let label = SeLinux { r#type: "container_engine_t".into(), ..SeLinux::default() };
    let scc = Scc {
        se_linux: LabelRule::Exactly(label),
        allowed_capabilities: list(&["SETUID", "SETGID"]),
        dropped_capabilities: Vec::new(),
        seccomp_profiles: list(&["*"]),
        ..base("nested-container", version)
    };
    require_user_namespace(scc, IdRange::new(0, 65534))
}

/// The hardened `-v2` form of an SCC, which 4.11 introduced.
fn to_v2(scc: Scc) -> Scc {
    Scc {
        name: format!("{}-v2", scc.name).into(),
        allows_escalation: false,
        allowed_capabilities: list(&["NET_BIND_SERVICE"]),
        dropped_capabilities: list(&["ALL"]),
        seccomp_profiles: list(&[RUNTIME_DEFAULT]),
        ..scc
    }
}

/// The same SCC for pods in a user namespace, with these user and group IDs.
fn require_user_namespace(scc: Scc, ids: IdRange) -> Scc {
    Scc {
        requires_user_namespace: true,
        run_as_user: UserRule::Range(ids),
        fs_group: GroupRule::Ranges(vec![ids]),
        supplemental_groups: GroupRule::Ranges(vec![ids]),
        ..scc
    }
}

fn list(names: &[&str]) -> Vec<Str> {
    names.iter().copied().map(Str::from).collect()
}

/// The volume types that every default SCC of this version allows.
pub(crate) fn common_volume_types(version: OpenShiftVersion) -> impl Iterator<Item = Str> {
    COMMON_VOLUMES
        .into_iter()
        .filter(move |&(_, first_minor)| version.is_at_least(first_minor))
        .map(|(name, _)| name.into())
}

fn common_volumes_and(more: &[&str], version: OpenShiftVersion) -> Volumes {
    let types = common_volume_types(version).chain(list(more)).collect();
    Volumes::new(Some(types), more.contains(&"hostPath"))
}

/// Whether any version installs an SCC of this name.
pub(crate) fn is_default_scc(name: &str) -> bool {
    default_sccs(OpenShiftVersion::NEWEST).iter().any(|scc| scc.name == name)
}

/// Whether a new cluster that has this SCC lets every authenticated user use it, through RBAC.
pub(crate) fn is_bound_to_everyone(name: &str) -> bool {
    matches!(name, "restricted-v2" | "restricted-v3")
}

/// The name of the ClusterRole that grants one default SCC.
pub(crate) fn cluster_role_name(scc: &str) -> String {
    format!("system:openshift:scc:{scc}")
}

/// Whether this version installs the ClusterRole of a default SCC.
pub(crate) fn ships_cluster_role(version: OpenShiftVersion, scc: &str) -> bool {
    scc != "hostmount-anyuid" || version.is_at_least(15)
}
