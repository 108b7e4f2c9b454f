//! What a workload's replicas are to each other, and so whether a fix may add one.

use super::{Hpa, KindFields, PodSpec, Rollout, Software, Workload};
use crate::k8s::{FieldPath, Kind, Meta};
use crate::report::Change;

/// What a workload's replicas are to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replication {
    /// The replicas are interchangeable, and two already run at once, at least in each rollout.
    Stateless,
    /// The replicas work only while a majority is ready.
    Quorum,
    /// A second replica might not start, or might split the data.
    Unknown,
}

/// The field that holds a workload's fewest replicas, where a fix may raise it.
#[derive(Clone, Debug)]
pub struct ReplicaField {
    /// A change, with no edits yet, of the object that has the field.
    pub change: Change,
    pub path: FieldPath,
}

impl PodSpec {
    /// Whether a pod of this spec may be a member of a quorum: it runs software that elects by
    /// majority, or it has data of its own to vote with.
    pub fn may_be_quorum_member(&self) -> bool {
        self.software.is_some_and(Software::may_need_quorum)
            || self.claims().next().is_some()
            || self.volumes.iter().any(|volume| volume.host_path.is_some())
    }
}

impl Software {
    /// Whether the software has no set-up in which it works without a majority of its members.
    pub fn always_needs_quorum(self) -> bool {
        matches!(self, Self::Etcd | Self::ZooKeeper)
    }

    /// Whether the software elects by majority, at least in its usual set-up.
    pub fn may_need_quorum(self) -> bool {
        matches!(self, Self::Etcd | Self::ZooKeeper | Self::OtherQuorum)
    }
}

impl Workload {
    pub fn replication(&self) -> Replication {
        let spec = &self.template;
        let uses_node = !spec.node_name.is_empty()
            || spec.host_network
            || spec.volumes.iter().any(|volume| volume.host_path.is_some())
            || spec.containers.iter().any(|container| !container.ports.is_empty());
        let may_need_quorum = spec.software.is_some_and(Software::may_need_quorum);
        match &self.detail {
            KindFields::StatefulSet { .. } if may_need_quorum => Replication::Quorum,
            // A member needs a lasting name, so a Deployment can only be one member.
            KindFields::Deployment(_) if may_need_quorum && self.replicas == 1 => {
                Replication::Quorum
            }
            KindFields::Deployment(Rollout::Settled | Rollout::InProgress)
                if !uses_node && spec.claims().next().is_none() && spec.software.is_none() =>
            {
                Replication::Stateless
            }
            _ => Replication::Unknown,
        }
    }

    /// The field `spec.replicas`, unless an operator owns the workload and would undo a change.
    pub fn replica_field(&self) -> Option<Box<ReplicaField>> {
        if self.owner.is_some() {
            return None;
        }
        let metadata = Meta {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            generation: self.generation,
            ..Default::default()
        };
        let change = Change::new(self.controller.kind(), &metadata);
        Some(Box::new(ReplicaField { change, path: FieldPath::of("spec.replicas") }))
    }
}

impl Hpa {
    /// The field `spec.minReplicas`, unless that is at the maximum or an operator would undo a
    /// change.
    pub fn replica_field(&self) -> Option<Box<ReplicaField>> {
        let is_at_maximum = self.spec.min_replicas.unwrap_or(1) >= self.spec.max_replicas;
        if is_at_maximum || self.metadata.controller().is_some() {
            return None;
        }
        let change = Change::new(&Kind::HPA, &self.metadata);
        Some(Box::new(ReplicaField { change, path: FieldPath::of("spec.minReplicas") }))
    }
}
