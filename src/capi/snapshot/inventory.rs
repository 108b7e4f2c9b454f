//! The Cluster API objects of one API group, indexed so that no check scans them all.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use crate::authz::Version;
use crate::capi::snapshot::cluster::{Cluster, Credentials, Worker, as_kubernetes};
use crate::capi::snapshot::discovery::{Discovery, Spec};
use crate::capi::snapshot::keys::{Keys, OPENSHIFT_API_GROUP};
use crate::capi::snapshot::scalable::{
    ClusterId, GroupKind, Scalable, ScalableObject, TemplateRef,
};
use crate::cluster::{Gap, Known};
use crate::k8s::{Kind, Scope, Str, StringMap};

pub const DEFAULT_API_GROUP: &str = "cluster.x-k8s.io";

#[derive(Debug)]
pub struct Inventory {
    pub api_group: Str,
    pub keys: Keys,
    pub presence: Presence,
    /// The versions that the server offers, the preferred one first. Empty offline.
    pub versions: Vec<Str>,
    /// The kinds that the autoscaler would find served, and so lists.
    pub served: Vec<GroupKind>,
    /// What could not be listed in full.
    pub gaps: Vec<Gap>,
    /// MachineDeployments, MachinePools, and the MachineSets that no MachineDeployment owns.
    pub groups: Vec<Scalable>,
    /// Whether any Machine was read, without which Nodes cannot be traced to a cluster.
    pub has_machines: bool,
    /// The clusters with a machine that is a Node of the cluster being read.
    pub hosts: BTreeSet<ClusterId>,
    /// The `status.capacity` of infrastructure templates, by API group and kind.
    pub capacities: FxHashMap<(Str, Str), Known<Capacities>>,
    /// The Cluster objects. A cluster may also be known only from its node groups.
    pub clusters: BTreeMap<ClusterId, Cluster>,
    /// The oldest version among each cluster's control-plane Machines.
    machine_versions: FxHashMap<ClusterId, Version>,
    namespaces_of: FxHashMap<Str, BTreeSet<Str>>,
    index: FxHashMap<Term, Vec<usize>>,
    label_keys: FxHashSet<Str>,
    /// The node group of each object that can own a Machine.
    owners: FxHashMap<(GroupKind, Str, Str), usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Present,
    /// The server does not serve the API group.
    NotServed,
    /// No node group is in the input, or none could be listed.
    Unread,
}

/// By namespace and name.
pub type Capacities = FxHashMap<(Str, Str), Capacity>;

/// Which amounts a template states.
#[derive(Clone, Copy, Debug, Default)]
pub struct Capacity {
    pub cpu: bool,
    pub memory: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Term {
    Namespace(Str),
    Cluster(Str),
    Label(Str, Str),
}

/// Machines are most of the input, so only what is used is read.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Machine {
    metadata: MachineMeta,
    spec: MachineSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MachineMeta {
    name: Str,
    namespace: Str,
    labels: StringMap,
    annotations: StringMap,
    owner_references: Vec<MachineOwner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MachineOwner {
    kind: Str,
    name: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MachineSpec {
    cluster_name: Option<Str>,
    version: Str,
    #[serde(rename = "providerID")]
    provider_id: Str,
}

impl Inventory {
    pub fn new(api_group: &str, versions: Vec<Str>) -> Self {
        Self {
            api_group: api_group.into(),
            keys: Keys::of(api_group),
            presence: Presence::Unread,
            versions,
            served: Vec::new(),
            gaps: Vec::new(),
            groups: Vec::new(),
            has_machines: false,
            hosts: BTreeSet::new(),
            capacities: FxHashMap::default(),
            clusters: BTreeMap::new(),
            machine_versions: FxHashMap::default(),
            namespaces_of: FxHashMap::default(),
            index: FxHashMap::default(),
            label_keys: FxHashSet::default(),
            owners: FxHashMap::default(),
        }
    }

    pub fn kind(&self, name: &str) -> Kind {
        custom_kind(&self.api_group, self.versions.first().map_or("v1beta1", Str::as_str), name)
    }

    pub fn add_cluster(&mut self, cluster: &ClusterId) {
        let namespaces = self.namespaces_of.entry(cluster.name.clone()).or_default();
        namespaces.insert(cluster.namespace.clone());
    }

    /// Clusters must come first, and MachineDeployments before MachineSets. `nodes` are provider IDs.
    pub fn add_scalable(
        &mut self,
        kind: GroupKind,
        object: ScalableObject,
        nodes: &FxHashSet<Str>,
    ) {
        let entry = self.worker(kind, &object).map(|worker| worker.entry.clone());
        let (mut object, provider_ids) = object.read(kind, &self.keys, entry);
        self.add_cluster(&object.cluster);
        if provider_ids.iter().any(|id| nodes.contains(id)) {
            self.hosts.insert(object.cluster.clone());
        }
        let (namespace, name) = (object.meta.namespace.clone(), object.meta.name.clone());
        let owner = (object.meta.owner_references.iter())
            .find(|owner| kind == GroupKind::Set && owner.kind == GroupKind::Deployment.name());
        if let Some(owner) = owner {
            let key = (GroupKind::Deployment, namespace.clone(), owner.name.clone());
            if let Some(&position) = self.owners.get(&key) {
                self.owners.insert((kind, namespace, name), position);
                let group = &mut self.groups[position];
                if let Some(entry) = &group.topology {
                    object.meta.labels = entry.labels_over(&object.meta.labels);
                }
                group.sets.push(object);
            }
            return;
        }
        self.add_group(object);
    }

    fn worker(&self, kind: GroupKind, object: &ScalableObject) -> Option<&Worker> {
        let name = object.metadata.labels.get(kind.topology_label())?;
        let workers = &self.clusters.get(&object.cluster(&self.keys))?.workers;
        workers.iter().find(|worker| worker.kind == kind && worker.entry.name == name)
    }

    /// Adds the node groups that the topologies ask for, and that were not among those read.
    pub fn add_planned_groups(&mut self) {
        let made: FxHashSet<_> = (self.groups.iter())
            .filter_map(|group| Some((&group.cluster, group.kind, &group.topology.as_ref()?.name)))
            .collect();
        let mut planned = Vec::new();
        for (id, cluster) in
            self.clusters.iter().filter(|(_, it)| it.meta.deletion_timestamp.is_none())
        {
            for Worker { kind, entry, infrastructure } in &cluster.workers {
                if !made.contains(&(id, *kind, &entry.name)) {
                    let object = ScalableObject::planned(*kind, id, entry, &self.keys);
                    let (group, _) = object.read(*kind, &self.keys, Some(entry.clone()));
                    planned.push(Scalable {
                        infrastructure: infrastructure.clone(),
                        is_planned: true,
                        ..group
                    });
                }
            }
        }
        planned.into_iter().for_each(|group| self.add_group(group));
    }

    fn add_group(&mut self, object: Scalable) {
        let (kind, position) = (object.kind, self.groups.len());
        let (namespace, name) = (object.meta.namespace.clone(), object.meta.name.clone());
        let labels = object.meta.labels.iter();
        self.label_keys.extend(object.meta.labels.iter().map(|(key, _)| key.clone()));
        for term in [Term::Namespace(namespace.clone()), Term::Cluster(object.cluster.name.clone())]
            .into_iter()
            .chain(labels.map(|(key, value)| Term::Label(key.clone(), value.clone())))
        {
            self.index.entry(term).or_default().push(position);
        }
        self.owners.insert((kind, namespace, name), position);
        self.groups.push(object);
    }

    /// Machines must come after their owners.
    pub fn add_machine(&mut self, Machine { metadata, spec }: Machine, nodes: &FxHashSet<Str>) {
        self.has_machines = true;
        let cluster =
            ClusterId::of(&metadata.namespace, spec.cluster_name, &metadata.labels, &self.keys);
        if metadata.labels.contains(&self.keys.control_plane)
            && let Ok(version) = spec.version.parse().map(as_kubernetes)
        {
            let oldest = self.machine_versions.entry(cluster.clone()).or_insert(version);
            *oldest = version.min(*oldest);
        }
        if nodes.contains(&spec.provider_id) {
            self.add_cluster(&cluster);
            self.hosts.insert(cluster);
        }
        let position = metadata.owner_references.into_iter().find_map(|owner| {
            let kind = GroupKind::ALL.into_iter().find(|kind| owner.kind == kind.name())?;
            self.owners.get(&(kind, metadata.namespace.clone(), owner.name))
        });
        if let Some(&position) = position {
            let group = &mut self.groups[position];
            group.machines += 1;
            if metadata.annotations.contains(&self.keys.delete_machine) {
                group.marked.push(metadata.name);
            }
        }
    }

    /// Whether every node group was read.
    pub fn is_complete(&self) -> bool {
        self.presence == Presence::Present && self.gaps.is_empty()
    }

    pub fn is_openshift(&self) -> bool {
        self.api_group == OPENSHIFT_API_GROUP
    }

    pub fn control_plane_version(&self, cluster: &ClusterId) -> Option<Version> {
        let stated = self.clusters.get(cluster).and_then(|cluster| cluster.version);
        stated.or(self.machine_versions.get(cluster).copied())
    }

    /// That of the newest node group. The control plane is no older.
    pub fn workers_version(&self, cluster: &ClusterId) -> Option<Version> {
        let groups = self.matching(&Discovery::default().confined_to(cluster));
        groups.iter().filter_map(|group| group.kubernetes_version).map(as_kubernetes).max()
    }

    pub fn credentials(&self, cluster: &ClusterId) -> Credentials {
        self.clusters.get(cluster).map(|cluster| cluster.credentials).unwrap_or_default()
    }

    pub fn has_clusters(&self) -> bool {
        !self.namespaces_of.is_empty()
    }

    pub fn has_cluster(&self, cluster: &ClusterId) -> bool {
        self.namespaces_of.get(&cluster.name).is_some_and(|all| all.contains(&cluster.namespace))
    }

    pub fn clusters_named(&self, name: &str) -> Vec<ClusterId> {
        let namespaces = self.namespaces_of.get(name).into_iter().flatten().cloned();
        namespaces.map(|namespace| ClusterId { namespace, name: name.into() }).collect()
    }

    /// Whether any node group has a label with this key.
    pub fn has_label(&self, key: &str) -> bool {
        self.label_keys.contains(key)
    }

    /// The groups that discovery picks, by cluster, kind and name.
    pub fn matching(&self, discovery: &Discovery) -> Vec<&Scalable> {
        let narrowed: Option<Vec<&[usize]>> =
            discovery.0.iter().map(|spec| self.fewest_candidates(spec)).collect();
        let positions: BTreeSet<usize> = match narrowed {
            Some(lists) if !lists.is_empty() => lists.into_iter().flatten().copied().collect(),
            _ => (0..self.groups.len()).collect(),
        };
        let candidates = positions.into_iter().map(|position| &self.groups[position]);
        let mut groups: Vec<_> = candidates.filter(|group| discovery.matches(group)).collect();
        groups.sort_by_key(|group| (&group.cluster, group.kind, &group.meta.name));
        groups
    }

    /// `None` for a spec that filters nothing.
    fn fewest_candidates(&self, spec: &Spec) -> Option<&[usize]> {
        let labels = spec.labels.iter().cloned().map(|(key, value)| Term::Label(key, value));
        (spec.namespace.clone().map(Term::Namespace).into_iter())
            .chain(spec.cluster.clone().map(Term::Cluster))
            .chain(labels)
            .map(|term| self.index.get(&term).map_or(&[][..], Vec::as_slice))
            .min_by_key(|positions| positions.len())
    }

    /// A template that does not exist states nothing.
    pub fn capacity(&self, namespace: &Str, template: &TemplateRef) -> Result<Capacity, &Gap> {
        match self.capacities.get(&(template.group.clone(), template.kind.clone())) {
            Some(Ok(all)) => Ok(all
                .get(&(namespace.clone(), template.name.clone()))
                .copied()
                .unwrap_or_default()),
            Some(Err(Gap::NotServed { .. })) | None => Ok(Capacity::default()),
            Some(Err(gap)) => Err(gap),
        }
    }
}

pub fn custom_kind(group: &str, version: &str, name: &str) -> Kind {
    Kind {
        group: group.into(),
        version: version.into(),
        name: name.into(),
        plural: format!("{}s", name.to_lowercase()).into(),
        scope: Scope::Namespaced,
    }
}
