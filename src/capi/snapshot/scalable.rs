//! The objects that can be node groups, and when the autoscaler takes one.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;

use crate::authz::Version;
use crate::capi::snapshot::keys::{
    Keys, OPENSHIFT_CAPACITY, TOPOLOGY_DEPLOYMENT, TOPOLOGY_OWNED, TOPOLOGY_POOL,
};
use crate::capi::snapshot::size_bounds::{Bounds, BoundsError};
use crate::capi::snapshot::topology::TopologyEntry;
use crate::k8s::{Meta, ObjectRef, Quantity, Str, StringMap, duration, group_of};

/// A cluster's name is unique only within its namespace. It is empty in an API that has no
/// Clusters, such as OpenShift's Machine API.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClusterId {
    pub namespace: Str,
    pub name: Str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GroupKind {
    Deployment,
    Pool,
    Set,
}

/// A MachineDeployment, MachinePool or MachineSet.
#[derive(Debug)]
pub struct Scalable {
    pub kind: GroupKind,
    pub meta: Meta,
    pub cluster: ClusterId,
    pub replicas: Option<u64>,
    pub bounds: Result<Bounds, BoundsError>,
    pub paused: bool,
    /// Its own limit on the time for a machine to become a node.
    pub provision_time: Option<Duration>,
    /// The labels that a MachineDeployment hands to its MachineSets.
    pub template_labels: StringMap,
    pub kubernetes_version: Option<Version>,
    pub infrastructure: Option<TemplateRef>,
    /// A MachineDeployment's MachineSets.
    pub sets: Vec<Scalable>,
    pub machines: usize,
    /// The names of its Machines that carry the delete-machine annotation.
    pub marked: Vec<Str>,
    pub topology: Option<TopologyEntry>,
    /// A Cluster's topology asks for it, and it was not read. Its name is made up.
    pub is_planned: bool,
}

/// An `infrastructureRef` or a `controlPlaneRef`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TemplateRef {
    pub group: Str,
    pub kind: Str,
    pub name: Str,
    /// A v1beta2 reference has none.
    pub version: Option<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ScalableObject {
    pub metadata: Meta,
    spec: ScalableSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScalableSpec {
    cluster_name: Option<Str>,
    replicas: Option<u64>,
    template: MachineTemplate,
    #[serde(rename = "providerIDList")]
    provider_ids: Vec<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MachineTemplate {
    metadata: Meta,
    spec: MachineSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MachineSpec {
    version: Str,
    infrastructure_ref: ObjectReference,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectReference {
    api_version: Str,
    api_group: Str,
    kind: Str,
    name: Str,
}

impl GroupKind {
    pub const ALL: [Self; 3] = [Self::Deployment, Self::Pool, Self::Set];

    pub fn name(self) -> &'static str {
        match self {
            Self::Deployment => "MachineDeployment",
            Self::Pool => "MachinePool",
            Self::Set => "MachineSet",
        }
    }

    /// The label that names a group's entry in its Cluster's topology.
    pub fn topology_label(self) -> &'static str {
        if self == Self::Pool { TOPOLOGY_POOL } else { TOPOLOGY_DEPLOYMENT }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Deployment => "machinedeployments",
            Self::Pool => "machinepools",
            Self::Set => "machinesets",
        }
    }
}

impl ScalableObject {
    /// What the topology controller will make of an entry, before the entry's own metadata.
    pub fn planned(
        kind: GroupKind,
        cluster: &ClusterId,
        entry: &TopologyEntry,
        keys: &Keys,
    ) -> Self {
        let labels = [
            (&*keys.cluster_name, &*cluster.name),
            (TOPOLOGY_OWNED, ""),
            (kind.topology_label(), &entry.name),
        ];
        let metadata = Meta {
            name: format!("{}-{}", cluster.name, entry.name).into(),
            namespace: cluster.namespace.clone(),
            labels: labels.into_iter().collect(),
            ..Meta::default()
        };
        let template = MachineTemplate { metadata: metadata.clone(), ..MachineTemplate::default() };
        Self {
            metadata,
            spec: ScalableSpec { replicas: entry.replicas, template, ..ScalableSpec::default() },
        }
    }

    pub fn cluster(&self, keys: &Keys) -> ClusterId {
        let Meta { namespace, labels, .. } = &self.metadata;
        ClusterId::of(namespace, self.spec.cluster_name.clone(), labels, keys)
    }

    /// The object, and the provider IDs that a MachinePool lists.
    pub fn read(
        self,
        kind: GroupKind,
        keys: &Keys,
        topology: Option<TopologyEntry>,
    ) -> (Scalable, Vec<Str>) {
        let cluster = self.cluster(keys);
        let Self { metadata: mut meta, mut spec } = self;
        if let Some(entry) = &topology {
            meta.labels = entry.labels_over(&meta.labels);
            meta.annotations = entry.annotations_over(&meta.annotations);
            spec.template.metadata.labels = entry.labels_over(&spec.template.metadata.labels);
        }
        let [min, max] = keys.sizes(&meta.annotations);
        let annotation = |key: &str| meta.annotations.get(key);
        let scalable = Scalable {
            kind,
            cluster,
            replicas: spec.replicas,
            bounds: Bounds::parse(min, max),
            paused: annotation(&keys.paused).is_some(),
            provision_time: annotation(&keys.provision_time)
                .and_then(|text| duration::parse(text).ok()),
            template_labels: spec.template.metadata.labels,
            kubernetes_version: spec.template.spec.version.parse().ok(),
            infrastructure: spec.template.spec.infrastructure_ref.read(),
            sets: Vec::new(),
            machines: 0,
            marked: Vec::new(),
            topology,
            is_planned: false,
            meta,
        };
        (scalable, spec.provider_ids)
    }
}

impl ObjectReference {
    pub fn read(&self) -> Option<TemplateRef> {
        let version = self.api_version.split_once('/').map(|(_, version)| Str::from(version));
        let group = if version.is_some() {
            group_of(&self.api_version).into()
        } else {
            self.api_group.clone()
        };
        (!group.is_empty() && !self.kind.is_empty()).then_some(TemplateRef {
            group,
            kind: self.kind.clone(),
            name: self.name.clone(),
            version,
        })
    }
}

impl TemplateRef {
    /// The autoscaler's own guess, which is the one that RBAC sees.
    pub fn plural(&self) -> String {
        format!("{}s", self.kind.to_lowercase())
    }
}

impl Scalable {
    /// Whether someone meant it to be scaled.
    pub fn is_annotated(&self) -> bool {
        !matches!(self.bounds, Ok(Bounds { max: 0, .. }))
    }

    /// Whether a capacity annotation gives an amount, or its value if that is no quantity.
    pub fn states_capacity(&self, key: &str) -> Result<bool, &str> {
        match self.meta.annotations.get(key) {
            None | Some("") => Ok(false),
            Some(text) => {
                text.parse().map(|amount: Quantity| amount != Quantity::ZERO).or(Err(text))
            }
        }
    }

    /// As the autoscaler's log names it.
    pub fn id(&self) -> String {
        format!("{}/{}/{}", self.kind.name(), self.meta.namespace, self.meta.name)
    }

    pub fn states_openshift_capacity(&self) -> bool {
        let annotations = &self.meta.annotations;
        OPENSHIFT_CAPACITY
            .iter()
            .all(|key| annotations.get(key).is_some_and(|it| it.parse::<u64>().is_ok()))
    }

    /// For a planned group, its Cluster.
    pub fn object(&self) -> ObjectRef {
        if self.is_planned {
            return self.cluster.object();
        }
        ObjectRef::new(self.kind.name(), &self.meta.namespace, &self.meta.name)
    }
}

impl fmt::Display for Scalable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.topology.as_ref().filter(|_| self.is_planned) {
            Some(entry) => write!(f, "the {} of topology entry {}", self.kind.name(), entry.name),
            None => write!(f, "{} {}", self.kind.name(), self.meta.name),
        }
    }
}

impl ClusterId {
    /// That of an object, by its `spec.clusterName` or else its label.
    pub fn of(namespace: &Str, named: Option<Str>, labels: &StringMap, keys: &Keys) -> Self {
        let name = named.or_else(|| labels.get(&keys.cluster_name).map(Str::from));
        Self { namespace: namespace.clone(), name: name.unwrap_or_default() }
    }

    pub fn object(&self) -> ObjectRef {
        ObjectRef::new("Cluster", &self.namespace, &self.name)
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.name.is_empty() { "(unnamed)" } else { &self.name };
        write!(f, "{}/{name}", self.namespace)
    }
}
