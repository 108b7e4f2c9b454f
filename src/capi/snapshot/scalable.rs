//! The objects that can be node groups: MachineDeployments, MachinePools and MachineSets.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;

use super::keys::{Keys, OPENSHIFT_CAPACITY, TOPOLOGY_DEPLOYMENT, TOPOLOGY_OWNED, TOPOLOGY_POOL};
use super::size_bounds::{Bounds, BoundsError};
use super::topology::TopologyEntry;
use crate::authz::Version;
use crate::k8s::{Meta, ObjectRef, Quantity, Str, StringMap, duration, group_of};

/// The namespace and name of a cluster. The name is empty in an API that has no Clusters, such as
/// OpenShift's Machine API.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClusterId {
    pub namespace: Str,
    pub name: Str,
}

/// The kind of a node group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GroupKind {
    Deployment,
    Pool,
    Set,
}

/// The kind, namespace and name that identify a node group within its API group.
pub(crate) type GroupKey<'a> = (GroupKind, &'a Str, &'a Str);

/// A MachineDeployment, MachinePool or MachineSet.
#[derive(Debug)]
pub struct Scalable {
    pub kind: GroupKind,
    pub meta: Meta,
    pub cluster: ClusterId,
    pub replicas: Option<u64>,
    pub bounds: Result<Bounds, BoundsError>,
    /// Whether the object has the `paused` annotation.
    pub is_paused: bool,
    /// The group's override of `--max-node-provision-time`.
    pub provision_time: Option<Duration>,
    /// The labels that a MachineDeployment hands to its MachineSets.
    pub template_labels: StringMap,
    pub kubernetes_version: Option<Version>,
    pub infrastructure: Option<TemplateRef>,
    /// The MachineSets that a MachineDeployment owns.
    pub machine_sets: Vec<Scalable>,
    pub machine_count: usize,
    /// The names of the Machines that carry the delete-machine annotation.
    pub marked_machines: Vec<Str>,
    pub topology: Option<TopologyEntry>,
    /// Whether the group is yet to be made from a Cluster's topology. Its name is then made up.
    pub is_planned: bool,
}

/// The object that an `infrastructureRef` or a `controlPlaneRef` names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TemplateRef {
    pub group: Str,
    pub kind: Str,
    pub name: Str,
    /// `None` for a v1beta2 reference, which names no version.
    pub version: Option<Str>,
}

/// A MachineDeployment, MachinePool or MachineSet as it is written.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ScalableObject {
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

/// A reference as it is written: with `apiVersion` in v1beta1, and with `apiGroup` in v1beta2.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ObjectReference {
    api_version: Str,
    api_group: Str,
    kind: Str,
    name: Str,
}

impl GroupKind {
    /// Every kind, with MachineDeployments before the MachineSets that they own.
    pub const ALL: [Self; 3] = [Self::Deployment, Self::Pool, Self::Set];

    pub fn name(self) -> &'static str {
        match self {
            Self::Deployment => "MachineDeployment",
            Self::Pool => "MachinePool",
            Self::Set => "MachineSet",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Deployment => "machinedeployments",
            Self::Pool => "machinepools",
            Self::Set => "machinesets",
        }
    }

    /// The label that names a group's entry in its Cluster's topology.
    pub fn topology_label(self) -> &'static str {
        if self == Self::Pool { TOPOLOGY_POOL } else { TOPOLOGY_DEPLOYMENT }
    }
}

impl ScalableObject {
    /// The object that the topology controller will make of an entry, without the entry's metadata.
    pub(crate) fn planned(
        kind: GroupKind,
        cluster: &ClusterId,
        entry: &TopologyEntry,
        keys: &Keys,
    ) -> Self {
        let labels = [
            (keys.cluster_name.as_str(), cluster.name.as_str()),
            (TOPOLOGY_OWNED, ""),
            (kind.topology_label(), entry.name.as_str()),
        ];
        let metadata = Meta {
            name: format!("{}-{}", cluster.name, entry.name).into(),
            namespace: cluster.namespace.clone(),
            labels: labels.into_iter().collect(),
            ..Meta::default()
        };
        let template = MachineTemplate { metadata: metadata.clone(), ..MachineTemplate::default() };
        let spec = ScalableSpec { replicas: entry.replicas, template, ..ScalableSpec::default() };
        Self { metadata, spec }
    }

    pub(crate) fn cluster(&self, keys: &Keys) -> ClusterId {
        let Meta { namespace, labels, .. } = &self.metadata;
        ClusterId::from_spec_or_label(namespace, self.spec.cluster_name.clone(), labels, keys)
    }

    /// The provider IDs that a MachinePool lists.
    pub(crate) fn provider_ids(&self) -> &[Str] {
        &self.spec.provider_ids
    }

    /// Interprets the object, with the labels and annotations of its topology entry written over it.
    pub(crate) fn into_scalable(
        self,
        kind: GroupKind,
        keys: &Keys,
        topology: Option<TopologyEntry>,
    ) -> Scalable {
        let cluster = self.cluster(keys);
        let Self { metadata: mut meta, mut spec } = self;
        if let Some(entry) = &topology {
            meta.labels = entry.labels_over(&meta.labels);
            meta.annotations = entry.annotations_over(&meta.annotations);
            spec.template.metadata.labels = entry.labels_over(&spec.template.metadata.labels);
        }
        let sizes = keys.written_sizes(&meta.annotations);
        let provision_time = meta.annotations.get(&keys.provision_time);
        Scalable {
            kind,
            cluster,
            replicas: spec.replicas,
            bounds: Bounds::parse(sizes.min, sizes.max),
            is_paused: meta.annotations.contains(&keys.paused),
            provision_time: provision_time.and_then(|text| duration::parse(text).ok()),
            template_labels: spec.template.metadata.labels,
            kubernetes_version: spec.template.spec.version.parse().ok(),
            infrastructure: spec.template.spec.infrastructure_ref.target(),
            machine_sets: Vec::new(),
            machine_count: 0,
            marked_machines: Vec::new(),
            topology,
            is_planned: false,
            meta,
        }
    }
}

impl ObjectReference {
    /// The object that is referred to. `None` unless the reference has an API group and a kind.
    pub(crate) fn target(&self) -> Option<TemplateRef> {
        let version = self.api_version.split_once('/').map(|(_, version)| Str::from(version));
        let group = match version {
            Some(_) => group_of(&self.api_version).into(),
            None => self.api_group.clone(),
        };
        if group.is_empty() || self.kind.is_empty() {
            return None;
        }
        Some(TemplateRef { group, kind: self.kind.clone(), name: self.name.clone(), version })
    }
}

impl TemplateRef {
    /// The plural that the autoscaler guesses for the kind, and so the resource that RBAC sees.
    pub fn plural(&self) -> String {
        format!("{}s", self.kind.to_lowercase())
    }
}

impl Scalable {
    pub fn key(&self) -> GroupKey<'_> {
        (self.kind, &self.meta.namespace, &self.meta.name)
    }

    /// `KIND/NAMESPACE/NAME`, as the autoscaler's log names a node group.
    pub fn id(&self) -> String {
        format!("{}/{}/{}", self.kind.name(), self.meta.namespace, self.meta.name)
    }

    /// The object to name in a finding: the group itself or, for a planned group, its Cluster.
    pub fn object(&self) -> ObjectRef {
        if self.is_planned {
            return self.cluster.object();
        }
        ObjectRef::new(self.kind.name(), &self.meta.namespace, &self.meta.name)
    }

    /// The name of the MachineDeployment that owns this object, if it is a MachineSet.
    pub fn owning_deployment(&self) -> Option<&Str> {
        if self.kind != GroupKind::Set {
            return None;
        }
        let owners = &self.meta.owner_references;
        let owner = owners.iter().find(|owner| owner.kind == GroupKind::Deployment.name())?;
        Some(&owner.name)
    }

    /// `spec.replicas`, or the number of Machines where that is not set.
    pub fn size(&self) -> u64 {
        self.replicas.unwrap_or(self.machine_count as u64)
    }

    /// Whether size annotations, valid or not, ask for the group to be autoscaled.
    pub fn has_size_annotations(&self) -> bool {
        !matches!(self.bounds, Ok(Bounds { max: 0, .. }))
    }

    /// Whether the capacity annotation `key` gives an amount other than zero. The error is the
    /// annotation's value, if that is no quantity.
    pub fn states_capacity(&self, key: &str) -> Result<bool, &str> {
        match self.meta.annotations.get(key) {
            None | Some("") => Ok(false),
            Some(text) => match text.parse::<Quantity>() {
                Ok(amount) => Ok(amount != Quantity::ZERO),
                Err(_) => Err(text),
            },
        }
    }

    /// Whether both of OpenShift's capacity annotations hold a number.
    pub fn states_openshift_capacity(&self) -> bool {
        OPENSHIFT_CAPACITY.iter().all(|key| {
            self.meta.annotations.get(key).is_some_and(|amount| amount.parse::<u64>().is_ok())
        })
    }
}

impl fmt::Display for Scalable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.topology {
            Some(entry) if self.is_planned => {
                write!(f, "the {} of topology entry {}", self.kind.name(), entry.name)
            }
            _ => write!(f, "{} {}", self.kind.name(), self.meta.name),
        }
    }
}

impl ClusterId {
    /// The cluster of an object: its `spec.clusterName`, or else its cluster-name label.
    pub fn from_spec_or_label(
        namespace: &Str,
        spec_cluster_name: Option<Str>,
        labels: &StringMap,
        keys: &Keys,
    ) -> Self {
        let name = spec_cluster_name.or_else(|| labels.get(&keys.cluster_name).map(Str::from));
        Self { namespace: namespace.clone(), name: name.unwrap_or_default() }
    }

    pub fn object(&self) -> ObjectRef {
        ObjectRef::new("Cluster", &self.namespace, &self.name)
    }

    /// The name of the Secret in which Cluster API stores the cluster's kubeconfig.
    pub fn kubeconfig_secret(&self) -> String {
        format!("{}-kubeconfig", self.name)
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.name.is_empty() { "(unnamed)" } else { &self.name };
        write!(f, "{}/{name}", self.namespace)
    }
}
