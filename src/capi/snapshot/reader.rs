//! Lists the autoscalers, the Nodes and the Cluster API objects.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::cluster::{ClassObject, ClusterClasses, ClusterObject, parse_version_field};
use super::discovery::is_dns_name;
use super::installation::{Autoscaler, PodOwner, may_be_autoscaler};
use super::inventory::{Capacities, Capacity, DEFAULT_API_GROUP, Inventory, Presence, custom_kind};
use super::scalable::{GroupKind, TemplateRef};
use crate::cluster::{Error, Gap, Known, Source};
use crate::concurrent::try_join_all;
use crate::k8s::{ConfigMaps, Kind, ListOptions, Meta, PartialObjectMeta, Quantity, Str};

/// A source of objects that falls back to one namespace where a cluster-wide list is forbidden.
pub(crate) struct Reader<'a> {
    pub source: &'a Source,
    pub fallback_namespace: &'a str,
    /// The versions of each API group on the server, the preferred one first.
    pub served_versions: BTreeMap<Str, Vec<Str>>,
}

impl Reader<'_> {
    /// Passes each object of a kind to `take`. If the list is forbidden, `take` gets the objects of
    /// the fallback namespace, and the gap is still returned.
    async fn each<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        query: ListOptions,
        mut take: impl FnMut(T),
    ) -> Result<Known<()>, Error> {
        let listed = self.source.each(kind, &query, &mut take).await?;
        // With `--live`, the first list has already passed on the objects in the files. A second
        // list would pass them on again.
        let is_in_files = self.source.files.as_ref().is_some_and(|files| files.holds(kind));
        if matches!(listed, Err(Gap::Forbidden { .. })) && !is_in_files {
            let query = ListOptions { namespace: Some(self.fallback_namespace.into()), ..query };
            let _ignored_gap = self.source.each(kind, &query, take).await?;
        }
        Ok(listed)
    }

    /// The Cluster API autoscalers, and the reads of workloads that were forbidden.
    pub(crate) async fn autoscalers(
        &self,
        query: &ListOptions,
    ) -> Result<(Vec<Autoscaler>, Vec<Gap>), Error> {
        let mut candidates = Vec::new();
        let mut gaps = Vec::new();
        let mut keep_if_candidate = |workload: PodOwner| {
            if workload.pod.containers.iter().any(may_be_autoscaler) {
                candidates.push(workload);
            }
        };
        for kind in [Kind::DEPLOYMENT, Kind::STATEFUL_SET, Kind::DAEMON_SET] {
            let take = |workload| keep_if_candidate(PodOwner::from_workload(&kind, workload));
            gaps.extend(self.each(&kind, query.clone(), take).await?.err());
        }
        for pod in self.bare_pods(query, &mut gaps).await? {
            keep_if_candidate(pod);
        }
        gaps.retain(is_forbidden);
        gaps.dedup();

        let config_maps = self.config_maps(&candidates).await?;
        let autoscalers = candidates
            .into_iter()
            .filter_map(|workload| Autoscaler::recognise(workload, &config_maps))
            .collect();
        Ok((autoscalers, gaps))
    }

    /// The pods that have no controller, and the static pods that are named like an autoscaler.
    /// Pods are many and large, so only their metadata is listed, and the few are then read whole.
    async fn bare_pods(
        &self,
        query: &ListOptions,
        gaps: &mut Vec<Gap>,
    ) -> Result<Vec<PodOwner>, Error> {
        let kind = Kind::POD;
        let mut names = Vec::new();
        let take = |PartialObjectMeta { metadata }| {
            let is_wanted = match metadata.controller() {
                Some(owner) => owner.kind == "Node" && metadata.name.contains("autoscaler"),
                None => true,
            };
            if is_wanted {
                names.push((metadata.namespace, metadata.name));
            }
        };
        gaps.extend(self.each(&kind, query.clone().metadata(), take).await?.err());

        let reads = names.iter().map(|(namespace, name)| self.source.get(&kind, namespace, name));
        let mut pods = Vec::new();
        for read in try_join_all(reads).await? {
            match read {
                Ok(pod) => pods.extend(pod.map(PodOwner::from_pod)),
                Err(gap) => gaps.push(gap),
            }
        }
        Ok(pods)
    }

    /// The ConfigMaps from which a container that may be an autoscaler takes variables.
    async fn config_maps(&self, workloads: &[PodOwner]) -> Result<ConfigMaps, Error> {
        let mut names = BTreeSet::new();
        for workload in workloads {
            for container in &workload.pod.containers {
                if !may_be_autoscaler(container) {
                    continue;
                }
                for name in container.config_maps() {
                    names.insert((workload.meta.namespace.clone(), name.clone()));
                }
            }
        }
        self.source.config_maps(names).await
    }

    /// The metadata of the Nodes, and their provider IDs.
    pub(crate) async fn nodes(&self) -> Result<(Known<Vec<Meta>>, FxHashSet<Str>), Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Node {
            metadata: Meta,
            spec: NodeSpec,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct NodeSpec {
            #[serde(rename = "providerID")]
            provider_id: Str,
        }

        let mut nodes = Vec::new();
        let mut provider_ids = FxHashSet::default();
        let take = |Node { metadata, spec }| {
            nodes.push(metadata);
            if !spec.provider_id.is_empty() {
                provider_ids.insert(spec.provider_id);
            }
        };
        let listed = self.source.each(&Kind::NODE, &ListOptions::all(), take).await?;
        Ok((listed.map(|()| nodes), provider_ids))
    }

    /// Reads the Clusters, node groups, Machines and machine templates of one API group.
    pub(crate) async fn inventory(
        &self,
        api_group: &str,
        reads_obsolete_sizes: bool,
        node_provider_ids: &FxHashSet<Str>,
    ) -> Result<Inventory, Error> {
        let versions = self.served_versions.get(api_group).cloned().unwrap_or_default();
        let mut inventory = Inventory::new(api_group, versions);
        inventory.keys.reads_obsolete_sizes = reads_obsolete_sizes;
        let is_live = self.source.server.is_some();
        if is_live && inventory.served_versions.is_empty() && !self.files_hold_group(api_group) {
            inventory.presence = Presence::NotServed;
            return Ok(inventory);
        }

        let mut gaps = Vec::new();
        gaps.extend(self.read_clusters(&mut inventory).await?.err());
        for kind in GroupKind::ALL {
            gaps.extend(self.read_groups(&mut inventory, kind, node_provider_ids).await?.err());
        }
        let machine_kind = inventory.kind("Machine");
        let take = |machine| inventory.add_machine(machine, node_provider_ids);
        gaps.extend(self.each(&machine_kind, ListOptions::all(), take).await?.err());
        gaps.retain(is_forbidden);

        // After a forbidden list, a group that a topology asks for may exist unseen.
        if gaps.is_empty() {
            inventory.add_planned_groups();
        }
        inventory.gaps = gaps;
        self.read_capacities(&mut inventory).await?;
        Ok(inventory)
    }

    fn files_hold_group(&self, api_group: &str) -> bool {
        let Some(files) = &self.source.files else { return false };
        files.kinds().any(|(group, _)| group == api_group)
    }

    /// Adds the Clusters to the inventory. A ClusterClass or a control plane that cannot be read is
    /// no gap here: the check that needs it says so.
    async fn read_clusters(&self, inventory: &mut Inventory) -> Result<Known<()>, Error> {
        let mut objects: Vec<ClusterObject> = Vec::new();
        let take = |cluster| objects.push(cluster);
        let listed = self.each(&inventory.kind("Cluster"), ListOptions::all(), take).await?;

        let mut classes = ClusterClasses::default();
        if objects.iter().any(ClusterObject::has_topology) {
            let kind = Kind { plural: "clusterclasses".into(), ..inventory.kind("ClusterClass") };
            let take = |ClassObject { metadata, spec }| {
                classes.insert((metadata.namespace, metadata.name), spec);
            };
            let _ignored_gap = self.each(&kind, ListOptions::all(), take).await?;
        }
        for object in objects {
            let cluster = object.into_cluster(&classes);
            inventory.add_cluster_name(&cluster.id());
            inventory.clusters.insert(cluster.id(), cluster);
        }
        self.read_control_plane_versions(inventory).await?;
        Ok(listed)
    }

    /// Gives each Cluster whose topology states no version that of its `controlPlaneRef`.
    async fn read_control_plane_versions(&self, inventory: &mut Inventory) -> Result<(), Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct ControlPlane {
            metadata: Meta,
            spec: Value,
        }

        let unversioned: Vec<_> =
            inventory.clusters.values_mut().filter(|cluster| cluster.version.is_none()).collect();
        let references = unversioned.iter().filter_map(|cluster| cluster.control_plane.as_ref());
        let kinds = self.referenced_kinds(references);

        let mut versions = BTreeMap::new();
        for kind in kinds.iter().filter(|kind| is_safe_in_url(kind)) {
            let take = |ControlPlane { metadata, spec }| {
                let key = (kind.name.clone(), metadata.namespace, metadata.name);
                versions.insert(key, parse_version_field(&spec["version"]));
            };
            let _ignored_gap = self.each(kind, ListOptions::all(), take).await?;
        }
        for cluster in unversioned {
            if let Some(TemplateRef { kind, name, .. }) = cluster.control_plane.clone() {
                let key = (kind, cluster.meta.namespace.clone(), name);
                cluster.version = versions.get(&key).copied().flatten();
            }
        }
        Ok(())
    }

    /// Adds the objects of one kind of node group to the inventory, and notes if the kind is served.
    async fn read_groups(
        &self,
        inventory: &mut Inventory,
        group_kind: GroupKind,
        node_provider_ids: &FxHashSet<Str>,
    ) -> Result<Known<()>, Error> {
        let kind = inventory.kind(group_kind.name());
        let take = |object| inventory.add_scalable(group_kind, object, node_provider_ids);
        let listed = self.each(&kind, ListOptions::all(), take).await?;
        let is_served = match listed {
            Err(Gap::NotServed { .. }) => false,
            Err(Gap::NotInInput { .. }) => self.seems_served(&kind),
            _ => true,
        };
        if is_served {
            inventory.served_kinds.push(group_kind);
        }
        if listed.is_ok() || !inventory.groups.is_empty() {
            inventory.presence = Presence::Present;
        }
        Ok(listed)
    }

    /// Guesses whether a kind is served, where the files hold no object of it. CRDs in the files
    /// settle the matter. Otherwise Cluster API serves every kind, and an API that is derived from
    /// it serves only MachineSets.
    fn seems_served(&self, kind: &Kind) -> bool {
        let has_crd = |plural: &str| {
            self.source.is_from_file(&Kind::CRD, "", &format!("{plural}.{}", kind.group))
        };
        if has_crd("machines") {
            return has_crd(&kind.plural);
        }
        kind.group == DEFAULT_API_GROUP || kind.name == GroupKind::Set.name()
    }

    /// Reads the machine templates of the groups without replicas. No other group depends on one.
    async fn read_capacities(&self, inventory: &mut Inventory) -> Result<(), Error> {
        let references = inventory
            .groups
            .iter()
            .filter(|group| group.replicas == Some(0))
            .filter_map(|group| group.infrastructure.as_ref());
        for kind in self.referenced_kinds(references) {
            let capacities = self.capacities(&kind).await?;
            inventory.capacities.insert((kind.group, kind.name), capacities);
        }
        Ok(())
    }

    /// The `status.capacity` of every machine template of one kind.
    async fn capacities(&self, kind: &Kind) -> Result<Known<Capacities>, Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Template {
            metadata: Meta,
            status: Value,
        }

        if !is_safe_in_url(kind) {
            return Ok(Err(Gap::NotServed { resource: kind.resource() }));
        }
        let mut capacities = Capacities::default();
        let take = |Template { metadata, status }| {
            let states = |resource: &str| {
                let amount = status["capacity"][resource].as_str();
                amount.is_some_and(|amount| amount.parse::<Quantity>().is_ok())
            };
            let capacity = Capacity { has_cpu: states("cpu"), has_memory: states("memory") };
            capacities.insert((metadata.namespace, metadata.name), capacity);
        };
        let listed = self.each(kind, ListOptions::all(), take).await?;
        Ok(listed.map(|()| capacities))
    }

    /// The kinds that the references lead to, each once. A kind has the version that is referred
    /// to if the server serves that, and otherwise the server's preferred version.
    fn referenced_kinds<'r>(&self, references: impl Iterator<Item = &'r TemplateRef>) -> Vec<Kind> {
        let mut referred_versions = BTreeMap::new();
        for reference in references {
            referred_versions.insert((&reference.group, &reference.kind), &reference.version);
        }
        let mut kinds = Vec::new();
        for ((group, name), referred) in referred_versions {
            let served = self.served_versions.get(group).map_or(&[][..], Vec::as_slice);
            let version =
                referred.as_ref().filter(|version| served.contains(version)).or(served.first());
            kinds.push(custom_kind(group, version.map_or("v1", Str::as_str), name));
        }
        kinds
    }
}

/// Whether a kind that some object's spec names may go into the path of a request.
fn is_safe_in_url(kind: &Kind) -> bool {
    is_dns_name(&kind.group) && is_dns_name(&kind.plural)
}

fn is_forbidden(gap: &Gap) -> bool {
    matches!(gap, Gap::Forbidden { .. })
}
