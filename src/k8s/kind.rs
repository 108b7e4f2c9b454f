//! Kinds of object, and where the API serves them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Str;

/// Whether a kind's objects live in namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    Namespaced,
    Cluster,
}

impl Scope {
    pub fn of(is_namespaced: bool) -> Self {
        if is_namespaced { Self::Namespaced } else { Self::Cluster }
    }
}

/// A kind of object. In files it matches by group and name, whatever the version.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind {
    pub group: Str,
    pub version: Str,
    pub name: Str,
    pub plural: Str,
    pub scope: Scope,
}

macro_rules! built_in {
    ($($constant:ident = $group:literal $version:literal $name:literal $plural:literal $scope:ident;)*) => {
        impl Kind {
            $(pub const $constant: Kind = Kind::new($group, $version, $name, $plural, Scope::$scope);)*
            const BUILT_IN: &[Kind] = &[$(Kind::$constant),*];
        }
    };
}

built_in! {
    CONFIG_MAP = "" "v1" "ConfigMap" "configmaps" Namespaced;
    EVENT = "" "v1" "Event" "events" Namespaced;
    NAMESPACE = "" "v1" "Namespace" "namespaces" Cluster;
    NODE = "" "v1" "Node" "nodes" Cluster;
    PV = "" "v1" "PersistentVolume" "persistentvolumes" Cluster;
    PVC = "" "v1" "PersistentVolumeClaim" "persistentvolumeclaims" Namespaced;
    POD = "" "v1" "Pod" "pods" Namespaced;
    REPLICATION_CONTROLLER = "" "v1" "ReplicationController" "replicationcontrollers" Namespaced;
    LIMIT_RANGE = "" "v1" "LimitRange" "limitranges" Namespaced;
    QUOTA = "" "v1" "ResourceQuota" "resourcequotas" Namespaced;
    SECRET = "" "v1" "Secret" "secrets" Namespaced;
    SERVICE = "" "v1" "Service" "services" Namespaced;
    SERVICE_ACCOUNT = "" "v1" "ServiceAccount" "serviceaccounts" Namespaced;
    MUTATING_WEBHOOKS = "admissionregistration.k8s.io" "v1" "MutatingWebhookConfiguration" "mutatingwebhookconfigurations" Cluster;
    VALIDATING_WEBHOOKS = "admissionregistration.k8s.io" "v1" "ValidatingWebhookConfiguration" "validatingwebhookconfigurations" Cluster;
    CRD = "apiextensions.k8s.io" "v1" "CustomResourceDefinition" "customresourcedefinitions" Cluster;
    DAEMON_SET = "apps" "v1" "DaemonSet" "daemonsets" Namespaced;
    DEPLOYMENT = "apps" "v1" "Deployment" "deployments" Namespaced;
    REPLICA_SET = "apps" "v1" "ReplicaSet" "replicasets" Namespaced;
    STATEFUL_SET = "apps" "v1" "StatefulSet" "statefulsets" Namespaced;
    DEPLOYMENT_CONFIG = "apps.openshift.io" "v1" "DeploymentConfig" "deploymentconfigs" Namespaced;
    HPA = "autoscaling" "v2" "HorizontalPodAutoscaler" "horizontalpodautoscalers" Namespaced;
    CRON_JOB = "batch" "v1" "CronJob" "cronjobs" Namespaced;
    JOB = "batch" "v1" "Job" "jobs" Namespaced;
    ENDPOINT_SLICE = "discovery.k8s.io" "v1" "EndpointSlice" "endpointslices" Namespaced;
    NETWORK_POLICY = "networking.k8s.io" "v1" "NetworkPolicy" "networkpolicies" Namespaced;
    RUNTIME_CLASS = "node.k8s.io" "v1" "RuntimeClass" "runtimeclasses" Cluster;
    PDB = "policy" "v1" "PodDisruptionBudget" "poddisruptionbudgets" Namespaced;
    CLUSTER_ROLE = "rbac.authorization.k8s.io" "v1" "ClusterRole" "clusterroles" Cluster;
    CLUSTER_ROLE_BINDING = "rbac.authorization.k8s.io" "v1" "ClusterRoleBinding" "clusterrolebindings" Cluster;
    ROLE = "rbac.authorization.k8s.io" "v1" "Role" "roles" Namespaced;
    ROLE_BINDING = "rbac.authorization.k8s.io" "v1" "RoleBinding" "rolebindings" Namespaced;
    PRIORITY_CLASS = "scheduling.k8s.io" "v1" "PriorityClass" "priorityclasses" Cluster;
    SCC = "security.openshift.io" "v1" "SecurityContextConstraints" "securitycontextconstraints" Cluster;
    CSI_NODE = "storage.k8s.io" "v1" "CSINode" "csinodes" Cluster;
    STORAGE_CLASS = "storage.k8s.io" "v1" "StorageClass" "storageclasses" Cluster;
    VOLUME_ATTACHMENT = "storage.k8s.io" "v1" "VolumeAttachment" "volumeattachments" Cluster;
}

/// What must be escaped for a name to stay one segment of a path.
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

impl Kind {
    pub const fn new(
        group: &'static str,
        version: &'static str,
        name: &'static str,
        plural: &'static str,
        scope: Scope,
    ) -> Self {
        Self {
            group: Str::new_static(group),
            version: Str::new_static(version),
            name: Str::new_static(name),
            plural: Str::new_static(plural),
            scope,
        }
    }

    pub fn built_in(group: &str, name: &str) -> Option<&'static Kind> {
        Self::BUILT_IN.iter().find(|kind| kind.name == name && kind.group == group)
    }

    /// The built-in kind of this name, in whatever group.
    pub fn named(name: &str) -> Option<&'static Kind> {
        Self::BUILT_IN.iter().find(|kind| kind.name == name)
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.to_string()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// As kubectl names it: `deployments.apps`, `pods`.
    pub fn resource(&self) -> String {
        if self.group.is_empty() {
            self.plural.to_string()
        } else {
            format!("{}.{}", self.plural, self.group)
        }
    }

    /// The path of the collection, in one namespace or in all.
    pub fn collection_path(&self, namespace: Option<&str>) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let api_version = self.api_version();
        let plural = &self.plural;
        match namespace {
            Some(namespace) if self.scope == Scope::Namespaced => {
                let namespace = utf8_percent_encode(namespace, SEGMENT);
                format!("/{root}/{api_version}/namespaces/{namespace}/{plural}")
            }
            _ => format!("/{root}/{api_version}/{plural}"),
        }
    }

    /// The path of one object. A cluster-scoped kind ignores `namespace`.
    pub fn object_path(&self, namespace: &str, name: &str) -> String {
        let name = utf8_percent_encode(name, SEGMENT);
        format!("{}/{name}", self.collection_path(Some(namespace)))
    }
}
