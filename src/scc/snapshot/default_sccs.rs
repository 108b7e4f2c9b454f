//! The SCCs that each release installs, each as its difference from another, and who may use them.

use crate::k8s::Str;
use crate::psa::pod::{RUNTIME_DEFAULT, SeLinux};
use crate::scc::id_range::IdRange;
use crate::scc::openshift_version::OpenShiftVersion;
use crate::scc::snapshot::constraint::{GroupRule, LabelRule, Scc, UserRule, Volumes};

/// The volume types that every default SCC allows, and since when.
const VOLUMES: [(&str, u32); 9] = [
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

fn list(names: &[&str]) -> Vec<Str> {
    names.iter().copied().map(Str::from).collect()
}

pub fn common_volumes(release: OpenShiftVersion) -> impl Iterator<Item = Str> {
    let known = VOLUMES.into_iter().filter(move |&(_, minor)| release.since(minor));
    known.map(|(name, _)| name.into())
}

pub fn sccs(release: OpenShiftVersion) -> Vec<Scc> {
    let volumes = |more: &[&str]| {
        let listed = common_volumes(release).chain(list(more)).collect();
        Volumes::new(Some(listed), more.contains(&"hostPath"))
    };
    let named = |name: &str, base: &Scc| Scc { name: name.into(), ..base.clone() };
    let hardened = |base: &Scc| Scc {
        escalation: false,
        allowed_capabilities: list(&["NET_BIND_SERVICE"]),
        dropped_capabilities: list(&["ALL"]),
        seccomp_profiles: list(&[RUNTIME_DEFAULT]),
        ..named(&format!("{}-v2", base.name), base)
    };

    let base = Scc {
        name: "restricted".into(),
        escalation: true,
        supplemental_groups: GroupRule::Any,
        dropped_capabilities: list(&["KILL", "MKNOD", "SETUID", "SETGID"]),
        volumes: volumes(&[]),
        ..Scc::default()
    };
    let restricted = Scc {
        groups: list(if release.since(11) { &[] } else { &["system:authenticated"] }),
        ..base.clone()
    };
    let nonroot =
        Scc { user: UserRule::NonRoot, fs_group: GroupRule::Any, ..named("nonroot", &base) };
    let host_network = Scc {
        host_network: true,
        host_ports: true,
        supplemental_groups: GroupRule::OfNamespace,
        ..named("hostnetwork", &base)
    };
    let host_access = Scc {
        host_pid: true,
        host_ipc: true,
        supplemental_groups: GroupRule::Any,
        volumes: volumes(&["hostPath"]),
        ..named("hostaccess", &host_network)
    };
    let any_id =
        Scc { user: UserRule::Any, dropped_capabilities: list(&["MKNOD"]), ..nonroot.clone() };
    let any_uid =
        Scc { priority: 10, groups: list(&["system:cluster-admins"]), ..named("anyuid", &any_id) };
    let host_mount = Scc {
        volumes: volumes(&["hostPath", "nfs"]),
        users: list(&["system:serviceaccount:openshift-infra:pv-recycler-controller"]),
        ..named("hostmount-anyuid", &any_id)
    };
    let host_mount_v2 = Scc {
        label: LabelRule::Any,
        users: Vec::new(),
        ..named("hostmount-anyuid-v2", &host_mount)
    };
    let privileged = Scc {
        privileged: true,
        user: UserRule::Any,
        fs_group: GroupRule::Any,
        label: LabelRule::Any,
        allowed_capabilities: list(&["*"]),
        dropped_capabilities: Vec::new(),
        seccomp_profiles: list(&["*"]),
        unsafe_sysctls: list(&["*"]),
        volumes: Volumes::All,
        users: list(&["system:admin", "system:serviceaccount:openshift-infra:build-controller"]),
        groups: list(&["system:cluster-admins", "system:nodes", "system:masters"]),
        ..named("privileged", &host_access)
    };
    let in_user_namespace = |name: &str, first_id: i64, base: &Scc| {
        let ids = IdRange::new(first_id, 65534);
        Scc {
            needs_user_namespace: true,
            user: UserRule::Range(ids),
            fs_group: GroupRule::Ranges(vec![ids]),
            supplemental_groups: GroupRule::Ranges(vec![ids]),
            ..named(name, base)
        }
    };
    let nested = Scc {
        label: LabelRule::Exactly(SeLinux {
            r#type: "container_engine_t".into(),
            ..SeLinux::default()
        }),
        allowed_capabilities: list(&["SETUID", "SETGID"]),
        dropped_capabilities: Vec::new(),
        seccomp_profiles: list(&["*"]),
        ..in_user_namespace("nested-container", 0, &base)
    };

    let since = [
        (11, hardened(&base)),
        (11, hardened(&nonroot)),
        (11, hardened(&host_network)),
        (17, host_mount_v2),
        (20, in_user_namespace("restricted-v3", 1000, &hardened(&base))),
        (20, nested),
    ];
    let later = since.into_iter().filter(|&(minor, _)| release.since(minor));
    [restricted, nonroot, any_uid, host_network, host_access, host_mount, privileged]
        .into_iter()
        .chain(later.map(|(_, scc)| scc))
        .collect()
}

pub fn is_default_scc(name: &str) -> bool {
    sccs(OpenShiftVersion::NEWEST).iter().any(|scc| scc.name == name)
}

/// Whether a fresh cluster lets every authenticated user use the SCC, where it has that SCC.
pub fn is_bound_to_everyone(name: &str) -> bool {
    matches!(name, "restricted-v2" | "restricted-v3")
}

/// The name of the ClusterRole that grants one default SCC.
pub fn role_name(scc: &str) -> String {
    format!("system:openshift:scc:{scc}")
}

pub fn has_role(release: OpenShiftVersion, scc: &str) -> bool {
    scc != "hostmount-anyuid" || release.since(15)
}
