//! Reads the Cluster API objects of one API group, with one list of each kind.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::capi::snapshot::cluster::{ClassObject, ClusterClasses, ClusterObject, version_in};
use crate::capi::snapshot::discovery::is_dns_name;
use crate::capi::snapshot::inventory::{
    Capacities, Capacity, DEFAULT_API_GROUP, Inventory, Presence, custom_kind,
};
use crate::capi::snapshot::scalable::{GroupKind, TemplateRef};
use crate::cluster::{Error, Gap, Known, Source};
use crate::k8s::{Kind, ListOptions, Meta, Quantity, Str};

pub struct Reader<'a> {
    pub source: &'a Source,
    /// Where to list what may not be listed cluster-wide.
    pub fallback: &'a str,
    /// The versions of each API group on the server, the preferred one first.
    pub versions: BTreeMap<Str, Vec<Str>>,
}

impl Reader<'_> {
    /// After a refusal, hands over what the fallback namespace holds and still reports the gap.
    pub async fn each<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        query: ListOptions,
        mut take: impl FnMut(T),
    ) -> Result<Known<()>, Error> {
        let listed = self.source.each(kind, &query, &mut take).await?;
        // Files laid over the server have arrived already, and must not come twice.
        let from_files = self.source.files.as_ref().is_some_and(|files| files.holds(kind));
        if matches!(listed, Err(Gap::Forbidden { .. })) && !from_files {
            let query = ListOptions { namespace: Some(self.fallback.into()), ..query };
            let _still_partial = self.source.each(kind, &query, take).await?;
        }
        Ok(listed)
    }

    pub async fn inventory(
        &self,
        api_group: &str,
        reads_obsolete: bool,
        nodes: &FxHashSet<Str>,
    ) -> Result<Inventory, Error> {
        let versions = self.versions.get(api_group).cloned().unwrap_or_default();
        let mut inventory = Inventory::new(api_group, versions);
        inventory.keys.reads_obsolete = reads_obsolete;
        let live = self.source.server.is_some();
        let in_files = self
            .source
            .files
            .as_ref()
            .is_some_and(|files| files.kinds().any(|(group, _)| group == api_group));
        if live && inventory.versions.is_empty() && !in_files {
            inventory.presence = Presence::NotServed;
            return Ok(inventory);
        }

        let mut results = vec![self.clusters(&mut inventory).await?];
        for kind in GroupKind::ALL {
            let listing = inventory.kind(kind.name());
            let take = |object| inventory.add_scalable(kind, object, nodes);
            let listed = self.each(&listing, ListOptions::all(), take).await?;
            let served = match listed {
                Err(Gap::NotServed { .. }) => false,
                Err(Gap::NotInInput { .. }) => self.seems_served(&listing),
                _ => true,
            };
            inventory.served.extend(served.then_some(kind));
            if listed.is_ok() || !inventory.groups.is_empty() {
                inventory.presence = Presence::Present;
            }
            results.push(listed);
        }
        let machine = inventory.kind("Machine");
        let take = |machine| inventory.add_machine(machine, nodes);
        results.push(self.each(&machine, ListOptions::all(), take).await?);
        inventory.gaps = results.into_iter().filter_map(Result::err).filter(is_refusal).collect();

        if inventory.gaps.is_empty() {
            inventory.add_planned_groups();
        }

        // Only a group without replicas depends on its template.
        let empty = inventory.groups.iter().filter(|group| group.replicas == Some(0));
        for kind in self.kinds(empty.filter_map(|group| group.infrastructure.as_ref())) {
            let capacities = self.capacities(&kind).await?;
            inventory.capacities.insert((kind.group, kind.name), capacities);
        }
        Ok(inventory)
    }

    /// The kinds that these references lead to, each once, in a version that is served.
    fn kinds<'r>(&self, references: impl Iterator<Item = &'r TemplateRef>) -> Vec<Kind> {
        let versions: BTreeMap<_, _> =
            references.map(|it| ((&it.group, &it.kind), &it.version)).collect();
        let kind = |((group, kind), version): ((&Str, &Str), &Option<Str>)| {
            let version = self.versions.get(group).and_then(|served| {
                served.iter().find(|own| Some(*own) == version.as_ref()).or(served.first())
            });
            custom_kind(group, version.map_or("v1", Str::as_str), kind)
        };
        versions.into_iter().map(kind).collect()
    }

    /// A ClusterClass or a control plane that cannot be read is told by the check that misses it.
    async fn clusters(&self, inventory: &mut Inventory) -> Result<Known<()>, Error> {
        let mut objects: Vec<ClusterObject> = Vec::new();
        let listed = self
            .each(&inventory.kind("Cluster"), ListOptions::all(), |it| objects.push(it))
            .await?;
        let mut classes = ClusterClasses::default();
        if objects.iter().any(ClusterObject::has_topology) {
            let kind = Kind { plural: "clusterclasses".into(), ..inventory.kind("ClusterClass") };
            let take = |ClassObject { metadata, spec }| {
                classes.insert((metadata.namespace, metadata.name), spec);
            };
            let _else_unknown = self.each(&kind, ListOptions::all(), take).await?;
        }
        for cluster in objects.into_iter().map(|object| object.read(&classes)) {
            inventory.add_cluster(&cluster.id());
            inventory.clusters.insert(cluster.id(), cluster);
        }
        self.control_plane_versions(inventory).await?;
        Ok(listed)
    }

    async fn control_plane_versions(&self, inventory: &mut Inventory) -> Result<(), Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct ControlPlane {
            metadata: Meta,
            spec: Value,
        }

        let mut clusters: Vec<_> =
            inventory.clusters.values_mut().filter(|it| it.version.is_none()).collect();
        let mut versions = BTreeMap::new();
        let kinds = self.kinds(clusters.iter().filter_map(|it| it.control_plane.as_ref()));
        for kind in kinds.iter().filter(|kind| is_valid(kind)) {
            let take = |ControlPlane { metadata, spec }| {
                let key = (kind.name.clone(), metadata.namespace, metadata.name);
                versions.insert(key, version_in(&spec["version"]));
            };
            let _else_unknown = self.each(kind, ListOptions::all(), take).await?;
        }
        for cluster in &mut clusters {
            let Some(TemplateRef { kind, name, .. }) = cluster.control_plane.clone() else {
                continue;
            };
            cluster.version =
                versions.get(&(kind, cluster.meta.namespace.clone(), name)).copied().flatten();
        }
        Ok(())
    }

    /// For a kind of which the files hold no object. Cluster API itself serves MachinePools, and
    /// the APIs derived from it mostly do not. Definitions in the input settle the matter.
    fn seems_served(&self, kind: &Kind) -> bool {
        let defined = |plural: &str| {
            self.source.is_from_file(&Kind::CRD, "", &format!("{plural}.{}", kind.group))
        };
        if defined("machines") {
            return defined(&kind.plural);
        }
        kind.group == DEFAULT_API_GROUP || kind.name == GroupKind::Set.name()
    }

    async fn capacities(&self, kind: &Kind) -> Result<Known<Capacities>, Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Template {
            metadata: Meta,
            status: Value,
        }

        if !is_valid(kind) {
            return Ok(Err(Gap::NotServed { resource: kind.resource() }));
        }
        let mut capacities = Capacities::default();
        let take = |Template { metadata, status }| {
            let states = |resource: &str| {
                let amount = status["capacity"][resource].as_str();
                amount.is_some_and(|amount| amount.parse::<Quantity>().is_ok())
            };
            let capacity = Capacity { cpu: states("cpu"), memory: states("memory") };
            capacities.insert((metadata.namespace, metadata.name), capacity);
        };
        Ok(self.each(kind, ListOptions::all(), take).await?.map(|()| capacities))
    }
}

/// Both parts come from an object's spec, and go into the path of a request.
fn is_valid(kind: &Kind) -> bool {
    is_dns_name(&kind.group) && is_dns_name(&kind.plural)
}

pub fn is_refusal(gap: &Gap) -> bool {
    matches!(gap, Gap::Forbidden { .. })
}
