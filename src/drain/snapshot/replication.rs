//! What a workload's replicas are to each other, and so whether a fix may add one.

use super::{Hpa, KindFields, Rollout, Software, Workload};
use crate::k8s::{FieldPath, Kind, Meta};
use crate::report::Change;

/// What a workload's replicas are to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replication {
    /// They are interchangeable, and two already run at once, at least in each rollout.
    Stateless,
    /// They work only while a majority is ready.
    Quorum,
    /// A second one might not start, or might split the data.
    Unknown,
}

/// The field that holds a workload's fewest replicas, where a fix may raise it.
#[derive(Clone, Debug)]
pub struct ReplicaField {
    /// An empty change of its object.
    pub change: Change,
    pub path: FieldPath,
}

impl Software {
    /// Whether its members elect by majority, at least in its usual set-up.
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
        let elects = spec.software.is_some_and(Software::may_need_quorum);
        match &self.detail {
            KindFields::StatefulSet { .. } if elects => Replication::Quorum,
            // A member needs a lasting name, so a Deployment can only be one member.
            KindFields::Deployment(_) if elects && self.replicas == 1 => Replication::Quorum,
            KindFields::Deployment(Rollout::Settled | Rollout::InProgress)
                if !uses_node && spec.claims().next().is_none() && spec.software.is_none() =>
            {
                Replication::Stateless
            }
            _ => Replication::Unknown,
        }
    }

    /// None where an operator would set it back.
    pub fn replica_field(&self) -> Option<Box<ReplicaField>> {
        let metadata = Meta {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            generation: self.generation,
            ..Default::default()
        };
        let change = Change::new(self.controller.kind(), &metadata);
        self.owner
            .is_none()
            .then(|| Box::new(ReplicaField { change, path: FieldPath::of("spec.replicas") }))
    }
}

impl Hpa {
    /// None where its maximum leaves no room, or an operator would set it back.
    pub fn replica_field(&self) -> Option<Box<ReplicaField>> {
        let has_room = self.spec.max_replicas > self.spec.min_replicas.unwrap_or(1);
        (has_room && self.metadata.controller().is_none()).then(|| {
            Box::new(ReplicaField {
                change: Change::new(&Kind::HPA, &self.metadata),
                path: FieldPath::of("spec.minReplicas"),
            })
        })
    }
}
