//! Workloads as their templates declare them, whether or not they have pods.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{
    Controller, Interner, Listing, Parent, Pdb, Pod, Pods, ReplicaField, Replication, Snapshot,
    WirePod, WireWorkload, Workload, WorkloadRef, Workloads,
};
use crate::cluster::Gap;
use crate::k8s::{FieldPath, ObjectRef, OwnerReference, Selector, Str, StringMap};

/// The workloads and PDBs that a cluster or a set of manifests declares.
pub(crate) struct Templates {
    pub all: BTreeMap<ObjectRef, Template>,
    /// The controller of each ReplicaSet, ReplicationController and Job that has one.
    pub owners: FxHashMap<ObjectRef, OwnerReference>,
    pub pdbs: Vec<Pdb>,
    /// The namespaces in which an operator or a chart is asked for pods whose labels are not known.
    pub operated: BTreeSet<Str>,
    /// The kinds that may not be listed.
    pub gaps: Vec<Gap>,
}

/// One workload as it is declared.
pub(crate) struct Template {
    pub object: ObjectRef,
    /// The labels of the workload's pods.
    pub labels: Arc<StringMap>,
    /// Whether the workload comes from a manifest, and so is a proposal and not what runs now.
    pub is_manifest: bool,
    /// The workload's own `spec.replicas`, whatever an autoscaler's minimum is.
    pub stated: u32,
    pub scale: Scale,
    pub replication: Replication,
    /// Whether its pods are the members of an etcd or a ZooKeeper.
    pub needs_quorum: bool,
    /// Whether its pods have lasting names or data of their own, as the members of a quorum have.
    pub may_be_quorum: bool,
    /// The workload's `spec.selector`, or an empty one where that is no label selector.
    pub selector: Selector,
    /// Whether another object, such as an operator's resource, controls the workload.
    pub has_owner: bool,
}

/// How many pods a workload runs.
pub(crate) enum Scale {
    Replicas(Replicas),
    EachNode,
    RunsOnce,
    Unknown,
}

/// The fewest replicas that a workload runs, and the field that says so.
pub(crate) struct Replicas {
    pub count: u32,
    pub object: ObjectRef,
    pub field: FieldPath,
    pub is_manifest: bool,
    /// The field that a fix may change to raise the count, if there is one.
    pub raisable: Option<Box<ReplicaField>>,
}

impl Template {
    pub(crate) fn replicas(&self) -> Option<&Replicas> {
        match &self.scale {
            Scale::Replicas(replicas) => Some(replicas),
            _ => None,
        }
    }

    /// Takes an autoscaler's minimum as the count. An autoscaler leaves a workload at zero alone.
    pub(crate) fn autoscale(&mut self, minimum: Replicas) {
        let has_replicas = self.replicas().is_some_and(|replicas| replicas.count > 0);
        if has_replicas || matches!(self.scale, Scale::Unknown) {
            self.scale = Scale::Replicas(minimum);
        }
    }

    /// `KIND/NAME`, which is unique within a namespace.
    fn key(&self) -> Str {
        format!("{}/{}", self.object.kind, self.object.name).into()
    }
}

impl Templates {
    /// The object whose template a pod was created from, if the pod has a controller. That is the
    /// pod's workload, or the CronJob where the workload is one of its Jobs.
    pub(crate) fn workload_of(&self, pod: &Pod) -> Option<ObjectRef> {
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
    pub(crate) fn behind(&self, pod: &Pod) -> Option<&Template> {
        let (kind, name) = pod.controller.as_deref()?.name.split_once('/')?;
        self.all.get(&ObjectRef::new(kind, &pod.namespace, name))
    }

    /// A cluster without nodes, for the arithmetic of the PodDisruptionBudgets. Besides the `bare`
    /// pods, one pod stands for each DaemonSet, and one for all replicas of each other workload.
    pub(crate) fn snapshot<'p>(&self, bare: impl Iterator<Item = &'p Pod>) -> Snapshot {
        let mut interner = Interner::default();
        let blank_pod = interner.pod(WirePod::default());
        let blank_set =
            Workload::new(Controller::ReplicaSet, WireWorkload::default(), &mut interner);
        let mut pods: Vec<Pod> = bare.cloned().collect();
        let mut replica_sets = Listing::empty();
        for template in self.all.values() {
            let key = template.key();
            let namespace = template.object.namespace.clone().unwrap_or_default();
            let controller = match &template.scale {
                Scale::EachNode => Controller::DaemonSet,
                Scale::Replicas(Replicas { count: replicas @ 1.., .. }) => {
                    let template_labels = template.labels.clone();
                    let set =
                        Workload { replicas: *replicas, template_labels, ..blank_set.clone() };
                    replica_sets.insert(namespace.clone(), key.clone(), set);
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
        let mut pdbs = Listing::empty();
        for pdb in &self.pdbs {
            // A PDB's status counts the pods that run now, and not the declared ones.
            let without_status = Pdb { status: None, ..pdb.clone() };
            pdbs.insert(pdb.metadata.namespace.clone(), pdb.metadata.name.clone(), without_status);
        }
        let built_in = [(Controller::ReplicaSet, replica_sets)].into();
        let workloads = Workloads { built_in, ..Workloads::default() };
        Snapshot { pods: Pods::new(pods), pdbs, workloads, ..Snapshot::empty() }
    }
}
