//! A Cluster and its ClusterClass, in the forms of v1beta1 and v1beta2.

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;

use crate::authz::Version;
use crate::capi::snapshot::scalable::{ClusterId, GroupKind, ObjectReference, TemplateRef};
use crate::capi::snapshot::topology::{Metadata, TopologyEntry};
use crate::k8s::{FieldPath, Meta, OPENSHIFT_MINOR_OFFSET, Str};

#[derive(Debug)]
pub struct Cluster {
    pub meta: Meta,
    pub paused: bool,
    /// Its control plane's version of Kubernetes.
    pub version: Option<Version>,
    pub control_plane: Option<TemplateRef>,
    pub credentials: Credentials,
    pub workers: Vec<Worker>,
}

/// What the Secret `CLUSTER-kubeconfig` holds. The autoscaler reads a kubeconfig only once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Credentials {
    /// A client certificate, or a token that lasts.
    #[default]
    Lasting,
    /// A token that expires, and under another key a kubeconfig that names a token file.
    TokenFile,
    /// Only a token that expires.
    Expiring,
}

/// A node group that the topology asks for.
#[derive(Debug)]
pub struct Worker {
    pub kind: GroupKind,
    pub entry: TopologyEntry,
    pub infrastructure: Option<TemplateRef>,
}

/// By namespace and name.
pub type ClusterClasses = FxHashMap<(Str, Str), ClassSpec>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClusterObject {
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

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Topology {
    class: Str,
    class_namespace: Str,
    class_ref: Meta,
    version: Value,
    workers: Workers<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Workers<T> {
    machine_deployments: Vec<T>,
    machine_pools: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    class: Str,
    name: Str,
    replicas: Option<u64>,
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClassObject {
    pub metadata: Meta,
    pub spec: ClassSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClassSpec {
    control_plane: ClassTemplate,
    workers: Workers<WorkerClass>,
}

/// v1beta1 keeps `metadata` and `infrastructure` under `template`.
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
    pub const KEY: &str = "value";
    pub const RELATIVE_KEY: &str = "relative";
    pub const TOKEN_KEY: &str = "token-file";

    /// By the kind of a control plane, or of its template.
    fn of(kind: &str) -> Self {
        match kind.trim_end_matches("Template") {
            "AWSManagedControlPlane" => Self::TokenFile,
            "GCPManagedControlPlane" => Self::Expiring,
            _ => Self::Lasting,
        }
    }

    /// The key of the kubeconfig that goes on working, if one does.
    pub fn lasting_key(self) -> Option<&'static str> {
        match self {
            Self::Lasting => Some(Self::KEY),
            Self::TokenFile => Some(Self::RELATIVE_KEY),
            Self::Expiring => None,
        }
    }
}

/// Hosted OpenShift writes its own version where that of Kubernetes belongs.
pub fn as_kubernetes(version: Version) -> Version {
    match version.major {
        4 => Version::new(1, version.minor.saturating_add(OPENSHIFT_MINOR_OFFSET), 0),
        _ => version,
    }
}

/// A `version` field. Some providers take one that YAML reads as a number, which is not trusted.
pub fn version_in(field: &Value) -> Option<Version> {
    field.as_str()?.parse().ok().map(as_kubernetes)
}

impl<T> Workers<T> {
    fn lists(&self) -> [(GroupKind, &'static str, &[T]); 2] {
        [
            (GroupKind::Deployment, "machineDeployments", &self.machine_deployments),
            (GroupKind::Pool, "machinePools", &self.machine_pools),
        ]
    }
}

impl Topology {
    fn class<'a>(&self, namespace: &Str, classes: &'a ClusterClasses) -> Option<&'a ClassSpec> {
        let first = |names: &[&Str]| names.iter().find(|it| !it.is_empty()).map(|it| (*it).clone());
        let namespace = first(&[&self.class_ref.namespace, &self.class_namespace, namespace])?;
        classes.get(&(namespace, first(&[&self.class_ref.name, &self.class])?))
    }

    fn workers(&self, class: Option<&ClassSpec>) -> Vec<Worker> {
        let mut workers = Vec::new();
        for (kind, key, entries) in self.workers.lists() {
            let list = FieldPath::of("spec.topology.workers").key(key);
            for (index, entry) in entries.iter().enumerate() {
                let worker_class = class.and_then(|class| class.worker(kind, &entry.class));
                let entry = TopologyEntry {
                    name: entry.name.clone(),
                    path: list.index(index),
                    replicas: entry.replicas,
                    metadata: entry.metadata.clone(),
                    class_metadata: worker_class.map(|it| it.metadata.clone()),
                };
                let infrastructure =
                    worker_class.and_then(|it| it.infrastructure.template_ref.read());
                workers.push(Worker { kind, entry, infrastructure });
            }
        }
        workers
    }
}

impl ClassSpec {
    fn worker(&self, kind: GroupKind, name: &str) -> Option<&WorkerClass> {
        let (.., classes) = self.workers.lists().into_iter().find(|(own, ..)| *own == kind)?;
        let class = classes.iter().find(|class| class.class == name)?;
        Some(class.template.as_deref().unwrap_or(class))
    }
}

impl ClusterObject {
    pub fn has_topology(&self) -> bool {
        self.spec.topology.is_some()
    }

    pub fn read(self, classes: &ClusterClasses) -> Cluster {
        let Self { metadata: meta, spec } = self;
        let topology = spec.topology.unwrap_or_default();
        let class = topology.class(&meta.namespace, classes);
        let control_plane = spec.control_plane_ref.read();
        let planned = class.and_then(|class| class.control_plane.template_ref.read());
        let kind = control_plane.as_ref().or(planned.as_ref()).map(|it| it.kind.as_str());
        Cluster {
            paused: spec.paused,
            version: version_in(&topology.version),
            credentials: kind.map(Credentials::of).unwrap_or_default(),
            workers: topology.workers(class),
            control_plane,
            meta,
        }
    }
}

impl Cluster {
    pub fn id(&self) -> ClusterId {
        ClusterId { namespace: self.meta.namespace.clone(), name: self.meta.name.clone() }
    }
}
