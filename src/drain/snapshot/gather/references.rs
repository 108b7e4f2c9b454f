//! Reads what the replacements refer to, in just the namespaces where one does.

use std::collections::{BTreeMap, BTreeSet};

use futures::try_join;
use serde::de::IgnoredAny;

use super::reader::Reader;
use super::{longhorn, secrets};
use crate::cluster::{self, Known, Source};
use crate::drain::snapshot::{
    CsiNode, Listing, Longhorn, Pod, PodSpec, Pods, PriorityClass, Pvc, RuntimeClass, SecretKeys,
    ServiceAccount, StorageClass, VirtualMachineInstance, Volume, Workloads,
};
use crate::k8s::{Kind, ListOptions, Meta, Scope, Str, decode};

/// The specs that replacements may come from, each with its namespace.
pub(crate) struct References<'a> {
    source: &'a Source,
    specs: Vec<(&'a Str, &'a PodSpec)>,
}

/// Everything that the replacements refer to.
pub(crate) struct Referenced {
    pub named: Named,
    pub storage: Storage,
    pub longhorn: BTreeMap<Str, Known<Longhorn>>,
    pub virtual_machines: Listing<VirtualMachineInstance>,
    pub dra_resources: BTreeSet<Str>,
    pub priority_classes: Listing<PriorityClass>,
    pub runtime_classes: Listing<RuntimeClass>,
}

/// The claims, volumes and CSI objects that decide where a replacement can run.
pub(crate) struct Storage {
    pub claims: Listing<Pvc>,
    pub volumes: Listing<Volume>,
    pub csi_nodes: Listing<CsiNode>,
    pub classes: Listing<StorageClass>,
}

/// The ConfigMaps, Secrets and ServiceAccounts that specs name. The snapshot has the same fields.
pub(crate) struct Named {
    pub config_maps: Listing<()>,
    pub config_map_keys: Listing<BTreeSet<Str>>,
    pub secrets: Listing<SecretKeys>,
    pub service_accounts: Listing<ServiceAccount>,
}

objects! {
    struct ConfigMap {
        metadata: Meta,
        /// A key whose value is null is absent.
        data: BTreeMap<Str, Option<IgnoredAny>>,
        binary_data: BTreeMap<Str, Option<IgnoredAny>>,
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
    /// Collects the spec of each pod, and the template of its controller.
    pub(crate) fn new(source: &'a Source, pods: &[&'a Pod], workloads: &'a Workloads) -> Self {
        let mut specs = Vec::new();
        for pod in pods {
            let owner = pod.controller.as_ref().map(|owner| workloads.get(&pod.namespace, owner));
            let template = owner.and_then(|owner| owner.found()).map(|owner| &*owner.template);
            specs.extend(
                template.into_iter().chain([&*pod.spec]).map(|spec| (&pod.namespace, spec)),
            );
        }
        // Replicas share their specs.
        specs.sort_unstable_by_key(|(namespace, spec)| (std::ptr::from_ref(*spec), *namespace));
        specs.dedup_by_key(|(namespace, spec)| (std::ptr::from_ref(*spec), *namespace));
        specs.shrink_to_fit();
        Self { source, specs }
    }

    /// A reader of the namespaces that have a spec for which `refers` is true.
    pub(crate) fn reader(&self, refers: impl Fn(&PodSpec) -> bool) -> Reader<'a> {
        let referring = self.specs.iter().filter(|(_, spec)| refers(spec));
        Reader {
            source: self.source,
            namespaces: referring.map(|(namespace, _)| *namespace).collect(),
        }
    }

    /// Reads what the replacements of the `replaced` pods refer to. `pods` are all of the
    /// cluster's.
    pub(crate) async fn read(
        &self,
        pods: &'a Pods,
        replaced: &[&Pod],
    ) -> Result<Referenced, cluster::Error> {
        let with_priority = self.reader(|spec| !spec.priority_class_name.is_empty());
        let with_runtime = self.reader(|spec| !spec.runtime_class_name.is_empty());
        let (
            named,
            storage,
            longhorn,
            virtual_machines,
            dra_resources,
            priority_classes,
            runtime_classes,
        ) = try_join!(
            self.named(),
            self.storage(pods),
            longhorn::read(self.source, replaced),
            self.virtual_machines(replaced),
            self.dra_resources(),
            with_priority.whole(Kind::PRIORITY_CLASS, |class: &PriorityClass| &class.metadata),
            with_runtime.whole(Kind::RUNTIME_CLASS, |class: &RuntimeClass| &class.metadata),
        )?;
        Ok(Referenced {
            named,
            storage,
            longhorn,
            virtual_machines,
            dra_resources,
            priority_classes,
            runtime_classes,
        })
    }

    async fn virtual_machines(
        &self,
        pods: &[&Pod],
    ) -> Result<Listing<VirtualMachineInstance>, cluster::Error> {
        let launchers = pods.iter().filter(|pod| VirtualMachineInstance::owner_of(pod).is_some());
        let reader = Reader::of(self.source, launchers.copied());
        reader
            .whole(VirtualMachineInstance::KIND, |machine: &VirtualMachineInstance| {
                &machine.metadata
            })
            .await
    }

    /// Which ConfigMaps, Secrets and service accounts exist, and which keys the first two have.
    async fn named(&self) -> Result<Named, cluster::Error> {
        let with_config_maps = self.reader(|spec| !spec.required_config_maps().is_empty());
        let with_keys = self.reader(|spec| !spec.required_config_map_keys().is_empty());
        let keys = |json: &[u8]| {
            let ConfigMap { metadata, data, binary_data } = decode(json)?;
            let entries = data.into_iter().chain(binary_data);
            let keys = entries.filter(|(_, value)| value.is_some()).map(|(key, _)| key);
            Ok((metadata.namespace, metadata.name, keys.collect()))
        };
        let (config_maps, config_map_keys, (service_accounts, secrets)) = try_join!(
            with_config_maps.metadata(Kind::CONFIG_MAP, drop),
            with_keys.read(Kind::CONFIG_MAP, ListOptions::all(), keys),
            self.accounts_and_secrets(),
        )?;
        Ok(Named { config_maps, config_map_keys, secrets, service_accounts })
    }

    async fn accounts_and_secrets(
        &self,
    ) -> Result<(Listing<ServiceAccount>, Listing<SecretKeys>), cluster::Error> {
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
        Ok((accounts, secrets::read(&reader, &self.specs).await?))
    }

    /// Reads the storage of the replacements, and of the other pods that compete with them for
    /// nodes.
    async fn storage(&self, pods: &'a Pods) -> Result<Storage, cluster::Error> {
        let mut reader = self.reader(PodSpec::uses_storage);
        let storage_users = || pods.all().iter().filter(|pod| pod.spec.uses_storage());
        // Where a preempted pod can go depends on its volumes.
        let highest_priority = self.specs.iter().map(|(_, spec)| spec.priority.unwrap_or(0)).max();
        let preemptible =
            storage_users().filter(|pod| Some(pod.spec.priority.unwrap_or(0)) < highest_priority);
        reader.namespaces.extend(preemptible.map(|pod| &pod.namespace));
        let ephemeral = self.reader(|spec| spec.ephemeral_volumes().next().is_some());
        let (csi_nodes, volumes, classes) = try_join!(
            reader.whole(Kind::CSI_NODE, |csi_node: &CsiNode| &csi_node.metadata),
            reader.whole(Kind::PV, |volume: &Volume| &volume.metadata),
            ephemeral.whole(Kind::STORAGE_CLASS, |class: &StorageClass| &class.metadata),
        )?;
        // An attach limit counts the volumes of every pod on the node.
        let has_limit = |csi_node: &CsiNode| {
            csi_node.spec.drivers.iter().any(|driver| driver.limit().is_some())
        };
        if csi_nodes.seen().any(has_limit) {
            reader.namespaces.extend(storage_users().map(|pod| &pod.namespace));
        }
        let claims = reader.whole(Kind::PVC, |claim: &Pvc| &claim.metadata).await?;
        Ok(Storage { claims, volumes, csi_nodes, classes })
    }

    /// The extended resources that a DeviceClass provides.
    async fn dra_resources(&self) -> Result<BTreeSet<Str>, cluster::Error> {
        let reader = self.reader(|spec| spec.requests().iter().any(|(name, _)| name.contains('/')));
        let classes = reader.whole(DEVICE_CLASS, |class: &DeviceClass| &class.metadata).await?;
        let names = classes.seen().flat_map(|class| {
            let implicit = format!("deviceclass.resource.kubernetes.io/{}", class.metadata.name);
            class.spec.extended_resource_name.clone().into_iter().chain([implicit.into()])
        });
        Ok(names.collect())
    }
}
