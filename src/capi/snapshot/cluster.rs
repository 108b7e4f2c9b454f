//! A Cluster and its ClusterClass, in the forms of v1beta1 and v1beta2.

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;

use super::scalable::{ClusterId, GroupKind, ObjectReference, TemplateRef};
use super::topology::{Metadata, TopologyEntry};
use crate::authz::Version;
use crate::k8s::{FieldPath, Meta, OPENSHIFT_MINOR_OFFSET, Str};

/// A Cluster, together with what its ClusterClass adds to it.
#[derive(Debug)]
pub(crate) struct Cluster {
    pub meta: Meta,
    pub is_paused: bool,
    /// The Kubernetes version of the control plane.
    pub version: Option<Version>,
    pub control_plane: Option<TemplateRef>,
    pub credentials: Credentials,
    pub workers: Vec<Worker>,
}

/// What the Secret `CLUSTER-kubeconfig` holds. The autoscaler reads a kubeconfig only once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Credentials {
    /// A client certificate, or a token that lasts.
    #[default]
    Lasting,
    /// A token that expires, and under another key a kubeconfig that names a token file.
    TokenFile,
    /// Only a token that expires.
    Expiring,
}

/// A node group that a Cluster's topology asks for.
#[derive(Debug)]
pub(crate) struct Worker {
    pub kind: GroupKind,
    pub entry: TopologyEntry,
    pub infrastructure: Option<TemplateRef>,
}

/// The spec of each ClusterClass, by namespace and name.
pub(crate) type ClusterClasses = FxHashMap<(Str, Str), ClassSpec>;

/// A Cluster as it is written.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ClusterObject {
    metadata: Meta,
    spec: ClusterSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClusterSpec {
    paused: bool,
    control_plane_ref: ObjectReference,
    topology: Option<Topology>,
}

/// `spec.topology`. v1beta2 has `classRef` in place of `class` and `classNamespace`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Topology {
    class: Str,
    class_namespace: Str,
    class_ref: Meta,
    version: Value,
    workers: Workers<WorkerTopology>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Workers<T> {
    machine_deployments: Vec<T>,
    machine_pools: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkerTopology {
    class: Str,
    name: Str,
    replicas: Option<u64>,
    metadata: Metadata,
}

/// A ClusterClass as it is written.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ClassObject {
    pub metadata: Meta,
    pub spec: ClassSpec,
}

/// The spec of a ClusterClass.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClassSpec {
    control_plane: ClassTemplate,
    workers: Workers<WorkerClass>,
}

/// A class of node group. v1beta1 keeps `metadata` and `infrastructure` under `template`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkerClass {
    class: Str,
    metadata: Metadata,
    infrastructure: ClassTemplate,
    template: Option<Box<WorkerClass>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClassTemplate {
    #[serde(alias = "ref")]
    template_ref: ObjectReference,
}

impl Credentials {
    /// The key under which Cluster API stores the kubeconfig.
    pub(crate) const KEY: &str = "value";
    /// The key of the AWS provider's second kubeconfig, which reads its token from a file.
    pub(crate) const RELATIVE_KEY: &str = "relative";
    /// The key of the token file that the second kubeconfig reads.
    pub(crate) const TOKEN_KEY: &str = "token-file";

    /// `kind` is that of a control plane, or of a control plane's template.
    fn for_control_plane(kind: &str) -> Self {
        match kind.trim_end_matches("Template") {
            "AWSManagedControlPlane" => Self::TokenFile,
            "GCPManagedControlPlane" => Self::Expiring,
            _ => Self::Lasting,
        }
    }

    /// The key of the kubeconfig that goes on working, if one does.
    pub(crate) fn lasting_key(self) -> Option<&'static str> {
        match self {
            Self::Lasting => Some(Self::KEY),
            Self::TokenFile => Some(Self::RELATIVE_KEY),
            Self::Expiring => None,
        }
    }
}

/// Converts the 4.N that hosted OpenShift writes where the version of Kubernetes belongs.
pub(crate) fn to_kubernetes_version(version: Version) -> Version {
    match version.major {
        4 => Version::new(1, version.minor.saturating_add(OPENSHIFT_MINOR_OFFSET), 0),
        _ => version,
    }
}

/// Reads a `version` field. A number is not trusted, since YAML reads 1.30 as 1.3.
pub(crate) fn parse_version_field(field: &Value) -> Option<Version> {
    field.as_str()?.parse().ok().map(to_kubernetes_version)
}

impl<T> Workers<T> {
    fn of_kind(&self, kind: GroupKind) -> &[T] {
        match kind {
            GroupKind::Deployment => &self.machine_deployments,
            GroupKind::Pool => &self.machine_pools,
            GroupKind::Set => &[],
        }
    }
}

impl Topology {
    /// The ClusterClass that the topology names, by default in the Cluster's namespace.
    fn find_class<'a>(
        &self,
        cluster_namespace: &Str,
        classes: &'a ClusterClasses,
    ) -> Option<&'a ClassSpec> {
        let namespace =
            first_set(&[&self.class_ref.namespace, &self.class_namespace, cluster_namespace])?;
        let name = first_set(&[&self.class_ref.name, &self.class])?;
        classes.get(&(namespace, name))
    }

    fn workers(&self, class: Option<&ClassSpec>) -> Vec<Worker> {
        let lists =
            [(GroupKind::Deployment, "machineDeployments"), (GroupKind::Pool, "machinePools")];
        let mut workers = Vec::new();
        for (kind, list_key) in lists {
            let list_path = FieldPath::of("spec.topology.workers").key(list_key);
            for (index, written) in self.workers.of_kind(kind).iter().enumerate() {
                let worker_class = class.and_then(|class| class.worker_class(kind, &written.class));
                let entry = TopologyEntry {
                    name: written.name.clone(),
                    path: list_path.index(index),
                    replicas: written.replicas,
                    metadata: written.metadata.clone(),
                    class_metadata: worker_class.map(|class| class.metadata.clone()),
                };
                let infrastructure =
                    worker_class.and_then(|class| class.infrastructure.template_ref.target());
                workers.push(Worker { kind, entry, infrastructure });
            }
        }
        workers
    }
}

/// The first of the fields that is not empty.
fn first_set(fields: &[&Str]) -> Option<Str> {
    fields.iter().copied().find(|field| !field.is_empty()).cloned()
}

impl ClassSpec {
    fn worker_class(&self, kind: GroupKind, name: &str) -> Option<&WorkerClass> {
        let class = self.workers.of_kind(kind).iter().find(|worker| worker.class == name)?;
        Some(class.template.as_deref().unwrap_or(class))
    }
}

impl ClusterObject {
    pub(crate) fn has_topology(&self) -> bool {
        self.spec.topology.is_some()
    }

    pub(crate) fn into_cluster(self, classes: &ClusterClasses) -> Cluster {
        let Self { metadata: meta, spec } = self;
        let topology = spec.topology.unwrap_or_default();
        let class = topology.find_class(&meta.namespace, classes);
        let control_plane = spec.control_plane_ref.target();
        // A new Cluster has no control plane yet, and its class shows which kind it will get.
        let control_plane_template =
            class.and_then(|class| class.control_plane.template_ref.target());
        let credentials = match control_plane.as_ref().or(control_plane_template.as_ref()) {
            Some(reference) => Credentials::for_control_plane(&reference.kind),
            None => Credentials::default(),
        };
        Cluster {
            is_paused: spec.paused,
            version: parse_version_field(&topology.version),
            credentials,
            workers: topology.workers(class),
            control_plane,
            meta,
        }
    }
}

impl Cluster {
    pub(crate) fn id(&self) -> ClusterId {
        ClusterId { namespace: self.meta.namespace.clone(), name: self.meta.name.clone() }
    }
}
