//! Workloads as their templates declare them, whether or not they have pods.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::{
    Controller, Interner, Listing, Parent, Pdb, Pod, Pods, ReplicaField, Replication, Snapshot,
    WirePod, WireWorkload, Workload, WorkloadRef, Workloads,
};
use crate::cluster::Gap;
use crate::k8s::{FieldPath, ObjectRef, OwnerReference, Str, StringMap};

pub struct Templates {
    pub all: BTreeMap<ObjectRef, Template>,
    /// The controller of each ReplicaSet, ReplicationController and Job that has one.
    pub owners: FxHashMap<ObjectRef, OwnerReference>,
    pub pdbs: Vec<Pdb>,
    /// The namespaces in which an operator is asked for pods whose labels are not known.
    pub operated: BTreeSet<Str>,
    /// The kinds that may not be listed.
    pub gaps: Vec<Gap>,
}

pub struct Template {
    pub object: ObjectRef,
    /// Of its pods.
    pub labels: Arc<StringMap>,
    /// It says what will be, and not what is.
    pub is_manifest: bool,
    /// Its own `spec.replicas`.
    pub stated: u32,
    pub scale: Scale,
    pub replication: Replication,
}

pub enum Scale {
    Replicas(Replicas),
    EachNode,
    RunsOnce,
    Unknown,
}

/// The fewest replicas that a workload runs, and the field that says so.
pub struct Replicas {
    pub count: u32,
    pub object: ObjectRef,
    pub field: FieldPath,
    pub is_manifest: bool,
    /// None where no fix may raise the count.
    pub raisable: Option<Box<ReplicaField>>,
}

impl Template {
    pub fn replicas(&self) -> Option<&Replicas> {
        match &self.scale {
            Scale::Replicas(replicas) => Some(replicas),
            _ => None,
        }
    }

    /// An autoscaler leaves alone a workload that is scaled to zero.
    pub fn autoscale(&mut self, least: Replicas) {
        if matches!(self.scale, Scale::Unknown) || self.replicas().is_some_and(|it| it.count > 0) {
            self.scale = Scale::Replicas(least);
        }
    }

    /// Unique within its namespace.
    fn key(&self) -> Str {
        format!("{}/{}", self.object.kind, self.object.name).into()
    }
}

impl Templates {
    /// The object whose template a pod was created from, if the pod has a controller. That is the
    /// pod's workload, or the CronJob where the workload is one of its Jobs.
    pub fn workload_of(&self, pod: &Pod) -> Option<ObjectRef> {
        pod.controller.as_ref()?;
        let parent_of = |owner: &OwnerReference| {
            let object = ObjectRef::new(&owner.kind, &pod.namespace, &owner.name);
            match self.owners.get(&object) {
                Some(parent) => Parent::Known(parent),
                None if self.all.contains_key(&object) => Parent::None,
                None => Parent::Unknown,
            }
        };
        let workload = WorkloadRef::from_owners(pod, &parent_of).object();
        match self.owners.get(&workload) {
            Some(parent) => Some(ObjectRef::new(&parent.kind, &pod.namespace, &parent.name)),
            None => Some(workload),
        }
    }

    /// The template that a pod of [`Self::snapshot`] stands for.
    pub fn behind(&self, pod: &Pod) -> Option<&Template> {
        let (kind, name) = pod.controller.as_deref()?.name.split_once('/')?;
        self.all.get(&ObjectRef::new(kind, &pod.namespace, name))
    }

    /// A cluster without nodes, for the arithmetic of the PodDisruptionBudgets. Besides the `bare`
    /// pods, one pod stands for each DaemonSet, and one for all replicas of each other workload.
    pub fn snapshot<'p>(&self, bare: impl Iterator<Item = &'p Pod>) -> Snapshot {
        let mut interner = Interner::default();
        let blank_pod = interner.pod(WirePod::default());
        let blank_set =
            Workload::new(Controller::ReplicaSet, WireWorkload::default(), &mut interner);
        let (mut pods, mut sets) = (Vec::from_iter(bare.cloned()), Listing::new(Ok(())));
        for template in self.all.values() {
            let (key, namespace) =
                (template.key(), template.object.namespace.clone().unwrap_or_default());
            let controller = match &template.scale {
                Scale::EachNode => Controller::DaemonSet,
                Scale::Replicas(Replicas { count: replicas @ 1.., .. }) => {
                    let template_labels = template.labels.clone();
                    let set =
                        Workload { replicas: *replicas, template_labels, ..blank_set.clone() };
                    sets.insert(namespace.clone(), key.clone(), set);
                    Controller::ReplicaSet
                }
                _ => continue,
            };
            let owner = OwnerReference {
                api_version: controller.kind().api_version().into(),
                kind: controller.kind().name.clone(),
                name: key.clone(),
                ..OwnerReference::default()
            };
            pods.push(Pod {
                uid: format!("{namespace}/{key}").into(),
                namespace,
                name: template.object.name.clone(),
                labels: template.labels.clone(),
                controller: Some(owner.into()),
                ..blank_pod.clone()
            });
        }
        let mut pdbs = Listing::new(Ok(()));
        for pdb in &self.pdbs {
            let (namespace, name) = (pdb.metadata.namespace.clone(), pdb.metadata.name.clone());
            // Its status is about the pods that run now.
            pdbs.insert(namespace, name, Pdb { status: None, ..pdb.clone() });
        }
        let built_in = [(Controller::ReplicaSet, sets)].into();
        let workloads = Workloads { built_in, ..Workloads::default() };
        Snapshot { pods: Pods::new(pods), pdbs, workloads, ..empty() }
    }
}

fn empty() -> Snapshot {
    fn none<T>() -> Listing<T> {
        Listing::new(Ok(()))
    }
    let now = Timestamp::now();
    Snapshot {
        now,
        taken: now,
        nodes: Vec::new(),
        other_nodes: Ok(()),
        pods: Pods::default(),
        namespaces: none(),
        workloads: Workloads::default(),
        pdbs: none(),
        claims: none(),
        volumes: none(),
        csi_nodes: none(),
        services: none(),
        network_policies: none(),
        quotas: none(),
        limit_ranges: none(),
        hpas: none(),
        virtual_machines: none(),
        priority_classes: none(),
        runtime_classes: none(),
        storage_classes: none(),
        dra_resources: Default::default(),
        webhooks: Ok(Vec::new()),
        names: BTreeMap::new(),
        config_map_keys: none(),
        service_accounts: none(),
        longhorn: BTreeMap::new(),
        node_autoscaler: None,
        proxy_sync_period: Default::default(),
    }
}
