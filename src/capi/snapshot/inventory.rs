//! The Cluster API objects of one API group, indexed so that no check scans them all.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use super::cluster::{Cluster, Credentials, Worker, to_kubernetes_version};
use super::discovery::{Discovery, DiscoverySpec};
use super::keys::{Keys, OPENSHIFT_API_GROUP};
use super::scalable::{ClusterId, GroupKind, Scalable, ScalableObject, TemplateRef};
use crate::authz::Version;
use crate::cluster::{Gap, Known};
use crate::k8s::{Kind, Scope, Str, StringMap};

pub const DEFAULT_API_GROUP: &str = "cluster.x-k8s.io";

/// The Clusters, node groups and Machines of one API group.
///
/// Objects are added after their owners: Clusters, MachineDeployments, MachineSets, then Machines.
#[derive(Debug)]
pub(crate) struct Inventory {
    pub api_group: Str,
    pub keys: Keys,
    pub presence: Presence,
    /// The versions of the API group on the server, the preferred one first. Empty offline.
    pub served_versions: Vec<Str>,
    /// The kinds of node group that are served, all of which an autoscaler lists.
    pub served_kinds: Vec<GroupKind>,
    /// The lists that were forbidden.
    pub gaps: Vec<Gap>,
    /// MachineDeployments, MachinePools, and the MachineSets that no MachineDeployment owns.
    pub groups: Vec<Scalable>,
    /// Whether any Machine was read. Without one, Nodes cannot be traced to a cluster.
    pub has_machines: bool,
    /// The clusters with a machine that is a Node of the cluster being read.
    pub clusters_of_nodes: BTreeSet<ClusterId>,
    /// The `status.capacity` of machine templates, by API group and kind.
    pub capacities: FxHashMap<(Str, Str), Known<Capacities>>,
    /// The Cluster objects. A cluster may also be known only from its node groups.
    pub clusters: BTreeMap<ClusterId, Cluster>,
    /// The oldest version among each cluster's control-plane Machines.
    control_plane_machine_versions: FxHashMap<ClusterId, Version>,
    namespaces_by_cluster_name: FxHashMap<Str, BTreeSet<Str>>,
    /// The indexes in `groups` of the groups that pass each filter.
    groups_by_filter: FxHashMap<Filter, Vec<usize>>,
    /// The key of every label on a node group.
    label_keys: FxHashSet<Str>,
    /// For the kind, namespace and name of an object that can own Machines, its index in `groups`.
    /// A MachineDeployment's MachineSet has the index of the MachineDeployment.
    group_by_owner: FxHashMap<(GroupKind, Str, Str), usize>,
}

/// Whether the node groups of an API group could be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    Present,
    /// The server does not serve the API group.
    NotServed,
    /// No node group is in the input, or none could be listed.
    Unread,
}

/// The capacity of each machine template of one kind, by namespace and name.
pub(crate) type Capacities = FxHashMap<(Str, Str), Capacity>;

/// Which amounts a machine template states in its `status.capacity`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Capacity {
    pub has_cpu: bool,
    pub has_memory: bool,
}

/// One `key=value` pair of a discovery flag.
#[derive(Debug, PartialEq, Eq, Hash)]
enum Filter {
    Namespace(Str),
    ClusterName(Str),
    Label(Str, Str),
}

/// A Machine. Machines are most of the input, so only the fields that are used are decoded.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Machine {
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
    pub(crate) fn new(api_group: &str, served_versions: Vec<Str>) -> Self {
        Self {
            api_group: api_group.into(),
            keys: Keys::new(api_group),
            presence: Presence::Unread,
            served_versions,
            served_kinds: Vec::new(),
            gaps: Vec::new(),
            groups: Vec::new(),
            has_machines: false,
            clusters_of_nodes: BTreeSet::new(),
            capacities: FxHashMap::default(),
            clusters: BTreeMap::new(),
            control_plane_machine_versions: FxHashMap::default(),
            namespaces_by_cluster_name: FxHashMap::default(),
            groups_by_filter: FxHashMap::default(),
            label_keys: FxHashSet::default(),
            group_by_owner: FxHashMap::default(),
        }
    }

    /// The kind of this name in the inventory's API group, in the preferred version.
    pub(crate) fn kind(&self, name: &str) -> Kind {
        let version = self.served_versions.first().map_or("v1beta1", Str::as_str);
        custom_kind(&self.api_group, version, name)
    }

    /// Records that a cluster exists, whether or not its Cluster object was read.
    pub(crate) fn add_cluster_name(&mut self, cluster: &ClusterId) {
        let namespaces = self.namespaces_by_cluster_name.entry(cluster.name.clone()).or_default();
        namespaces.insert(cluster.namespace.clone());
    }

    /// Adds an object as a node group, or as a MachineSet of the MachineDeployment that owns it.
    pub(crate) fn add_scalable(
        &mut self,
        kind: GroupKind,
        object: ScalableObject,
        node_provider_ids: &FxHashSet<Str>,
    ) {
        let entry = self.topology_worker(kind, &object).map(|worker| worker.entry.clone());
        let has_node_here = object.provider_ids().iter().any(|id| node_provider_ids.contains(id));
        let scalable = object.into_scalable(kind, &self.keys, entry);
        self.add_cluster_name(&scalable.cluster);
        if has_node_here {
            self.clusters_of_nodes.insert(scalable.cluster.clone());
        }
        match scalable.owning_deployment().cloned() {
            Some(deployment) => self.add_machine_set(scalable, deployment),
            None => self.add_group(scalable),
        }
    }

    /// The worker in the topology of the object's Cluster from which the object was made.
    fn topology_worker(&self, kind: GroupKind, object: &ScalableObject) -> Option<&Worker> {
        let name = object.metadata.labels.get(kind.topology_label())?;
        let workers = &self.clusters.get(&object.cluster(&self.keys))?.workers;
        workers.iter().find(|worker| worker.kind == kind && worker.entry.name == name)
    }

    /// Puts a MachineSet under its MachineDeployment. If that was not read, the set is left out.
    fn add_machine_set(&mut self, mut set: Scalable, deployment_name: Str) {
        let namespace = set.meta.namespace.clone();
        let deployment_key = (GroupKind::Deployment, namespace.clone(), deployment_name);
        let Some(&index) = self.group_by_owner.get(&deployment_key) else { return };
        self.group_by_owner.insert((GroupKind::Set, namespace, set.meta.name.clone()), index);
        let deployment = &mut self.groups[index];
        if let Some(entry) = &deployment.topology {
            set.meta.labels = entry.labels_over(&set.meta.labels);
        }
        deployment.machine_sets.push(set);
    }

    /// Adds the node groups that the topologies ask for, and that were not among those read.
    pub(crate) fn add_planned_groups(&mut self) {
        let mut existing = FxHashSet::default();
        for group in &self.groups {
            if let Some(entry) = &group.topology {
                existing.insert((&group.cluster, group.kind, &entry.name));
            }
        }
        let mut planned = Vec::new();
        for (id, cluster) in &self.clusters {
            if cluster.meta.deletion_timestamp.is_some() {
                continue;
            }
            for Worker { kind, entry, infrastructure } in &cluster.workers {
                if existing.contains(&(id, *kind, &entry.name)) {
                    continue;
                }
                let object = ScalableObject::planned(*kind, id, entry, &self.keys);
                let mut group = object.into_scalable(*kind, &self.keys, Some(entry.clone()));
                group.infrastructure = infrastructure.clone();
                group.is_planned = true;
                planned.push(group);
            }
        }
        for group in planned {
            self.add_group(group);
        }
    }

    fn add_group(&mut self, group: Scalable) {
        let index = self.groups.len();
        let meta = &group.meta;
        let mut filters = vec![
            Filter::Namespace(meta.namespace.clone()),
            Filter::ClusterName(group.cluster.name.clone()),
        ];
        for (key, value) in meta.labels.iter() {
            self.label_keys.insert(key.clone());
            filters.push(Filter::Label(key.clone(), value.clone()));
        }
        for filter in filters {
            self.groups_by_filter.entry(filter).or_default().push(index);
        }
        self.group_by_owner.insert((group.kind, meta.namespace.clone(), meta.name.clone()), index);
        self.groups.push(group);
    }

    /// Counts a Machine toward its node group, and notes what it shows about its cluster.
    pub(crate) fn add_machine(&mut self, machine: Machine, node_provider_ids: &FxHashSet<Str>) {
        let Machine { metadata, spec } = machine;
        self.has_machines = true;
        let cluster = ClusterId::from_spec_or_label(
            &metadata.namespace,
            spec.cluster_name,
            &metadata.labels,
            &self.keys,
        );
        if metadata.labels.contains(&self.keys.control_plane)
            && let Ok(version) = spec.version.parse().map(to_kubernetes_version)
        {
            let versions = &mut self.control_plane_machine_versions;
            let oldest = versions.entry(cluster.clone()).or_insert(version);
            *oldest = version.min(*oldest);
        }
        if node_provider_ids.contains(&spec.provider_id) {
            self.add_cluster_name(&cluster);
            self.clusters_of_nodes.insert(cluster);
        }

        let group_index = metadata.owner_references.into_iter().find_map(|owner| {
            let kind = GroupKind::ALL.into_iter().find(|kind| owner.kind == kind.name())?;
            self.group_by_owner.get(&(kind, metadata.namespace.clone(), owner.name))
        });
        if let Some(&index) = group_index {
            let group = &mut self.groups[index];
            group.machine_count += 1;
            if metadata.annotations.contains(&self.keys.delete_machine) {
                group.marked_machines.push(metadata.name);
            }
        }
    }

    /// Whether every node group was read.
    pub(crate) fn is_complete(&self) -> bool {
        self.presence == Presence::Present && self.gaps.is_empty()
    }

    pub(crate) fn is_openshift(&self) -> bool {
        self.api_group == OPENSHIFT_API_GROUP
    }

    /// The Kubernetes version that a Cluster states, or else that of its control-plane Machines.
    pub(crate) fn control_plane_version(&self, cluster: &ClusterId) -> Option<Version> {
        let stated = self.clusters.get(cluster).and_then(|cluster| cluster.version);
        stated.or(self.control_plane_machine_versions.get(cluster).copied())
    }

    /// The Kubernetes version of a cluster's newest node group. The control plane is no older.
    pub(crate) fn workers_version(&self, cluster: &ClusterId) -> Option<Version> {
        let groups = self.matching(&Discovery::default().confined_to(cluster));
        groups.iter().filter_map(|group| group.kubernetes_version).map(to_kubernetes_version).max()
    }

    pub(crate) fn credentials(&self, cluster: &ClusterId) -> Credentials {
        self.clusters.get(cluster).map(|cluster| cluster.credentials).unwrap_or_default()
    }

    pub(crate) fn has_clusters(&self) -> bool {
        !self.namespaces_by_cluster_name.is_empty()
    }

    pub(crate) fn has_cluster(&self, cluster: &ClusterId) -> bool {
        let namespaces = self.namespaces_by_cluster_name.get(&cluster.name);
        namespaces.is_some_and(|namespaces| namespaces.contains(&cluster.namespace))
    }

    /// The clusters of this name in every namespace.
    pub(crate) fn clusters_named(&self, name: &str) -> Vec<ClusterId> {
        let namespaces = self.namespaces_by_cluster_name.get(name).into_iter().flatten().cloned();
        namespaces.map(|namespace| ClusterId { namespace, name: name.into() }).collect()
    }

    /// Whether any node group has a label with this key.
    pub(crate) fn has_label(&self, key: &str) -> bool {
        self.label_keys.contains(key)
    }

    /// The groups that the discovery flags match, sorted by cluster, kind and name.
    pub(crate) fn matching(&self, discovery: &Discovery) -> Vec<&Scalable> {
        let candidates_by_spec: Option<Vec<&[usize]>> =
            discovery.specs.iter().map(|spec| self.fewest_candidates(spec)).collect();
        let candidates: BTreeSet<usize> = match candidates_by_spec {
            Some(lists) if !lists.is_empty() => lists.into_iter().flatten().copied().collect(),
            _ => (0..self.groups.len()).collect(),
        };
        let mut groups: Vec<_> = candidates
            .into_iter()
            .map(|index| &self.groups[index])
            .filter(|group| discovery.matches(group))
            .collect();
        groups.sort_by_key(|group| (&group.cluster, group.kind, &group.meta.name));
        groups
    }

    /// The indexes of the groups that pass the spec's narrowest filter. `None` if it has no filter.
    fn fewest_candidates(&self, spec: &DiscoverySpec) -> Option<&[usize]> {
        let mut filters = Vec::new();
        filters.extend(spec.namespace.clone().map(Filter::Namespace));
        filters.extend(spec.cluster_name.clone().map(Filter::ClusterName));
        for (key, value) in &spec.labels {
            filters.push(Filter::Label(key.clone(), value.clone()));
        }
        filters
            .iter()
            .map(|filter| self.groups_by_filter.get(filter).map_or(&[][..], Vec::as_slice))
            .min_by_key(|indexes| indexes.len())
    }

    /// What a machine template states. A template that does not exist states nothing.
    pub(crate) fn capacity(
        &self,
        namespace: &Str,
        template: &TemplateRef,
    ) -> Result<Capacity, &Gap> {
        match self.capacities.get(&(template.group.clone(), template.kind.clone())) {
            Some(Ok(capacities)) => {
                let capacity = capacities.get(&(namespace.clone(), template.name.clone()));
                Ok(capacity.copied().unwrap_or_default())
            }
            Some(Err(Gap::NotServed { .. })) | None => Ok(Capacity::default()),
            Some(Err(gap)) => Err(gap),
        }
    }
}

/// A namespaced custom kind, whose plural is guessed as the autoscaler guesses it.
pub(crate) fn custom_kind(group: &str, version: &str, name: &str) -> Kind {
    Kind {
        group: group.into(),
        version: version.into(),
        name: name.into(),
        plural: format!("{}s", name.to_lowercase()).into(),
        scope: Scope::Namespaced,
    }
}
