//! The operators, as their source and documents describe them. To add one, add a row here, a line
//! to `docs/drain-checks.md`, and a test.

use super::operator::PdbMark::{Named, Selects};
use super::operator::{Operator, Peers, ReleaseRule, Role};

const ANY: &[&str] = &["*"];
const ABSENT: &[&str] = &[];

const DEFAULTS: Operator = Operator {
    name: "",
    labels: &[],
    pdb_marks: &[],
    role: Role::Replica,
    peers: None,
    release: ReleaseRule::Never,
    final_denial: None,
    setting: "",
};

const STRIMZI_SETTING: &str = "template.podDisruptionBudget in the Strimzi resource";
const ROOK_SETTING: &str = "spec.disruptionManagement.managePodBudgets in the CephCluster";
const LONGHORN_SETTING: &str = "the setting node-drain-policy";
const MOUNT_POD_SETTING: &str = "the driver's settings for mount pods";

/// Each kind of pod of each known operator. The first row that describes a pod counts.
pub(crate) static OPERATORS: &[Operator] = &[
    Operator {
        name: "CloudNativePG",
        labels: &[
            ("cnpg.io/cluster", ANY),
            ("cnpg.io/poolerName", ABSENT),
            ("cnpg.io/jobRole", ABSENT),
        ],
        pdb_marks: &[
            Selects(&["cnpg.io/cluster", "cnpg.io/instanceRole"]),
            Selects(&["cnpg.io/cluster", "role"]),
        ],
        peers: Some(Peers::By("cnpg.io/cluster")),
        release: ReleaseRule::Switchover {
            primary: &[("cnpg.io/instanceRole", &["primary"]), ("role", &["primary"])],
            deletes_pods: false,
        },
        setting: "spec.instances or spec.enablePDB in the Cluster",
        ..DEFAULTS
    },
    Operator {
        name: "the Zalando Postgres operator",
        labels: &[("spilo-role", ANY), ("connection-pooler", ABSENT)],
        pdb_marks: &[Selects(&["spilo-role"]), Selects(&["critical-operation"])],
        // The name of the label that holds a cluster's name can be configured.
        peers: Some(Peers::ByController),
        release: ReleaseRule::Switchover {
            primary: &[("spilo-role", &["master", "primary"])],
            deletes_pods: true,
        },
        setting: "spec.numberOfInstances in the postgresql object, or the operator's enable_pod_disruption_budget",
        ..DEFAULTS
    },
    Operator {
        name: "Strimzi",
        labels: &[
            ("strimzi.io/kind", &["Kafka"]),
            ("strimzi.io/name", &["*-kafka", "*-zookeeper"]),
        ],
        peers: Some(Peers::By("strimzi.io/name")),
        release: ReleaseRule::OnEviction {
            how: "restarts the pod itself",
            webhook: Some("strimzi-drain-cleaner"),
        },
        setting: STRIMZI_SETTING,
        ..DEFAULTS
    },
    Operator {
        name: "Strimzi",
        labels: &[("strimzi.io/kind", ANY)],
        setting: STRIMZI_SETTING,
        ..DEFAULTS
    },
    Operator {
        name: "Rook",
        labels: &[("app", &["rook-ceph-mon"])],
        pdb_marks: &[Named("rook-ceph-mon-pdb")],
        peers: Some(Peers::Deployments { by: "app", has_quorum: true }),
        setting: ROOK_SETTING,
        ..DEFAULTS
    },
    Operator {
        name: "Rook",
        labels: &[("app", &["rook-ceph-osd"])],
        pdb_marks: &[Named("rook-ceph-osd")],
        peers: Some(Peers::Deployments { by: "app", has_quorum: false }),
        release: ReleaseRule::ByFailureDomain {
            healthy: "Ceph's placement groups are clean",
            domains: &["topology-location-zone", "topology-location-rack"],
        },
        setting: ROOK_SETTING,
        ..DEFAULTS
    },
    Operator {
        name: "Rook",
        labels: &[("app", &["rook-ceph-mgr"])],
        pdb_marks: &[Named("rook-ceph-mgr-pdb")],
        peers: Some(Peers::Deployments { by: "app", has_quorum: false }),
        setting: ROOK_SETTING,
        ..DEFAULTS
    },
    Operator {
        name: "Rook",
        labels: &[("app", &["rook-ceph-mds"])],
        pdb_marks: &[Selects(&["rook_file_system"])],
        peers: Some(Peers::Deployments { by: "rook_file_system", has_quorum: false }),
        setting: ROOK_SETTING,
        ..DEFAULTS
    },
    Operator {
        name: "Rook",
        labels: &[("app", &["rook-ceph-crashcollector", "rook-ceph-exporter"])],
        role: Role::OfNode,
        setting: ROOK_SETTING,
        ..DEFAULTS
    },
    Operator {
        name: "ECK",
        labels: &[("elasticsearch.k8s.elastic.co/cluster-name", ANY)],
        peers: Some(Peers::By("elasticsearch.k8s.elastic.co/cluster-name")),
        release: ReleaseRule::WhenHealthy {
            healthy: "the cluster's health is green",
            needs_two_of: &[
                ("elasticsearch.k8s.elastic.co/node-master", &["true"]),
                ("elasticsearch.k8s.elastic.co/node-data", &["true"]),
                ("elasticsearch.k8s.elastic.co/node-ingest", &["true"]),
            ],
        },
        setting: "spec.podDisruptionBudget in the Elasticsearch",
        ..DEFAULTS
    },
    Operator {
        name: "Longhorn",
        labels: &[("longhorn.io/component", &["instance-manager"])],
        pdb_marks: &[Selects(&["longhorn.io/component"])],
        role: Role::OfNode,
        release: ReleaseRule::ByReplicas,
        setting: LONGHORN_SETTING,
        ..DEFAULTS
    },
    Operator {
        name: "Longhorn",
        labels: &[("longhorn.io/component", &["backing-image-manager"])],
        role: Role::PutBack,
        setting: LONGHORN_SETTING,
        ..DEFAULTS
    },
    Operator {
        name: "Longhorn",
        labels: &[("longhorn.io/component", &["share-manager"])],
        setting: LONGHORN_SETTING,
        ..DEFAULTS
    },
    Operator {
        name: "the Mountpoint for Amazon S3 CSI driver",
        labels: &[("s3.csi.aws.com/mountpoint-version", ANY)],
        role: Role::NodeHelper,
        setting: MOUNT_POD_SETTING,
        ..DEFAULTS
    },
    Operator {
        name: "the JuiceFS CSI driver",
        labels: &[("app.kubernetes.io/name", &["juicefs-mount"])],
        role: Role::NodeHelper,
        setting: MOUNT_POD_SETTING,
        ..DEFAULTS
    },
    Operator {
        name: "KubeVirt",
        labels: &[("kubevirt.io", &["virt-launcher"])],
        release: ReleaseRule::OnEviction { how: "migrates the virtual machine", webhook: None },
        final_denial: Some("not live-migratable"),
        setting: "evictionStrategy in the virtual machine",
        ..DEFAULTS
    },
    Operator {
        name: "KubeVirt",
        labels: &[("kubevirt.io", &["hotplug-disk"])],
        role: Role::OfPod,
        setting: "evictionStrategy in the virtual machine",
        ..DEFAULTS
    },
];
