//! Reads what the replacements refer to, in just the namespaces where one does.

use std::collections::{BTreeMap, BTreeSet};

use futures::try_join;
use serde::de::IgnoredAny;

use super::reader::Reader;
use crate::cluster::{self, Source};
use crate::drain::snapshot::{
    CsiNode, Listing, Pod, PodSpec, Pods, Pvc, ServiceAccount, StorageClass, Volume, Workloads,
};
use crate::k8s::{Kind, ListOptions, Meta, Scope, Str, decode};

/// The specs that replacements may come from, each with its namespace.
pub struct References<'a> {
    source: &'a Source,
    specs: Vec<(&'a Str, &'a PodSpec)>,
}

pub struct Storage {
    pub claims: Listing<Pvc>,
    pub volumes: Listing<Volume>,
    pub csi_nodes: Listing<CsiNode>,
    pub classes: Listing<StorageClass>,
}

/// The objects that a spec names, as the fields of the snapshot with the same names hold them.
pub struct Named {
    pub names: BTreeMap<Kind, Listing<()>>,
    pub config_map_keys: Listing<BTreeSet<Str>>,
    pub service_accounts: Listing<ServiceAccount>,
}

objects! {
    struct ConfigMap {
        metadata: Meta,
        data: BTreeMap<Str, IgnoredAny>,
        binary_data: BTreeMap<Str, IgnoredAny>,
    }

    struct DeviceClass {
        metadata: Meta,
        spec: DeviceClassSpec,
    }

    struct DeviceClassSpec {
        extended_resource_name: Option<Str>,
    }
}

const DEVICE_CLASS: Kind =
    Kind::new("resource.k8s.io", "v1", "DeviceClass", "deviceclasses", Scope::Cluster);

impl<'a> References<'a> {
    pub fn new(source: &'a Source, pods: &[&'a Pod], workloads: &'a Workloads) -> Self {
        let mut specs = Vec::new();
        for pod in pods {
            let owner = pod.controller.as_ref().map(|owner| workloads.get(&pod.namespace, owner));
            let template = owner.and_then(|owner| owner.found()).map(|owner| &*owner.template);
            specs.extend(template.into_iter().chain([&*pod.spec]).map(|it| (&pod.namespace, it)));
        }
        // Replicas share their specs.
        specs.sort_unstable_by_key(|(namespace, spec)| (std::ptr::from_ref(*spec), *namespace));
        specs.dedup_by_key(|(namespace, spec)| (std::ptr::from_ref(*spec), *namespace));
        specs.shrink_to_fit();
        Self { source, specs }
    }

    /// For the namespaces in which a spec refers to something.
    pub fn reader(&self, refers: impl Fn(&PodSpec) -> bool) -> Reader<'a> {
        let referring = self.specs.iter().filter(|(_, spec)| refers(spec));
        Reader { source: self.source, namespaces: referring.map(|(it, _)| *it).collect() }
    }

    /// Which ConfigMaps, Secrets and service accounts exist. Of a Secret only the metadata is read.
    pub async fn named(&self) -> Result<Named, cluster::Error> {
        let mounting = self.reader(|spec| !spec.required_config_maps().is_empty());
        let picking = self.reader(|spec| !spec.required_config_map_keys().is_empty());
        let keys = |json: &[u8]| {
            let ConfigMap { metadata, data, binary_data } = decode(json)?;
            let keys = data.into_keys().chain(binary_data.into_keys());
            Ok((metadata.namespace, metadata.name, keys.collect()))
        };
        let (config_maps, config_map_keys, (service_accounts, secrets)) = try_join!(
            mounting.metadata(Kind::CONFIG_MAP, drop),
            picking.read(Kind::CONFIG_MAP, ListOptions::all(), keys),
            self.accounts_and_secrets(),
        )?;
        let names = [(Kind::CONFIG_MAP, config_maps), (Kind::SECRET, secrets)].into();
        Ok(Named { names, config_map_keys, service_accounts })
    }

    async fn accounts_and_secrets(
        &self,
    ) -> Result<(Listing<ServiceAccount>, Listing<()>), cluster::Error> {
        let all = self.reader(|_| true);
        let accounts =
            all.whole(Kind::SERVICE_ACCOUNT, |account: &ServiceAccount| &account.metadata).await?;
        let mut reader = self.reader(|spec| {
            !spec.required_secrets().is_empty() || !spec.image_pull_secrets.is_empty()
        });
        for (namespace, spec) in &self.specs {
            if let Ok(Some(account)) = accounts.get(namespace, spec.account_name())
                && !account.image_pull_secrets.is_empty()
            {
                reader.namespaces.insert(namespace);
            }
        }
        Ok((accounts, reader.metadata(Kind::SECRET, drop).await?))
    }

    pub async fn storage(&self, pods: &'a Pods) -> Result<Storage, cluster::Error> {
        let mut reader = self.reader(PodSpec::uses_storage);
        let users = || pods.all().iter().filter(|pod| pod.spec.uses_storage());
        // Where a preempted pod can go depends on its volumes.
        let highest = self.specs.iter().map(|(_, spec)| spec.priority.unwrap_or(0)).max();
        let preemptible = users().filter(|pod| Some(pod.spec.priority.unwrap_or(0)) < highest);
        reader.namespaces.extend(preemptible.map(|pod| &pod.namespace));
        let ephemeral = self.reader(|spec| spec.ephemeral_volumes().next().is_some());
        let (csi_nodes, volumes, classes) = try_join!(
            reader.whole(Kind::CSI_NODE, |it: &CsiNode| &it.metadata),
            reader.whole(Kind::PV, |it: &Volume| &it.metadata),
            ephemeral.whole(Kind::STORAGE_CLASS, |it: &StorageClass| &it.metadata),
        )?;
        // An attach limit counts the volumes of every pod on the node.
        if csi_nodes.seen().flat_map(|it| &it.spec.drivers).any(|it| it.limit().is_some()) {
            reader.namespaces.extend(users().map(|pod| &pod.namespace));
        }
        let claims = reader.whole(Kind::PVC, |it: &Pvc| &it.metadata).await?;
        Ok(Storage { claims, volumes, csi_nodes, classes })
    }

    /// The extended resources that a DeviceClass provides.
    pub async fn dra_resources(&self) -> Result<BTreeSet<Str>, cluster::Error> {
        let reader = self.reader(|spec| spec.requests().iter().any(|(name, _)| name.contains('/')));
        let classes = reader.whole(DEVICE_CLASS, |it: &DeviceClass| &it.metadata).await?;
        let names = classes.seen().flat_map(|class| {
            let implicit = format!("deviceclass.resource.kubernetes.io/{}", class.metadata.name);
            class.spec.extended_resource_name.clone().into_iter().chain([implicit.into()])
        });
        Ok(names.collect())
    }
}
