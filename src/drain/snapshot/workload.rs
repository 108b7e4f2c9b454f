//! The controllers that replace pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::{IntOrPercent, Interner, Listing, PodSpec, Retries, Spec};
use crate::cluster::{Gap, Known};
use crate::k8s::{self, Kind, ObjectRef, OwnerReference, RolloutState, Selector, Str, StringMap};

/// A built-in kind of controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(clippy::enum_variant_names, reason = "the variants are the names of kinds")]
pub enum Controller {
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    DaemonSet,
    Job,
}

/// One object of a built-in kind of controller.
#[derive(Clone, Debug)]
pub struct Workload {
    pub controller: Controller,
    pub namespace: Str,
    pub name: Str,
    pub uid: Str,
    pub generation: i64,
    pub deleting: bool,
    /// A Deployment whose rollout is past its `progressDeadlineSeconds`.
    pub past_deadline: bool,
    /// What controls this workload in turn.
    pub owner: Option<Box<OwnerReference>>,
    pub replicas: u32,
    pub min_ready_seconds: u32,
    pub selector: Selector,
    pub template_labels: Arc<StringMap>,
    pub template: Arc<PodSpec>,
    pub detail: KindFields,
}

/// What only one kind of controller has.
#[derive(Clone, Debug)]
pub enum KindFields {
    Deployment(Rollout),
    StatefulSet { claim_templates: Vec<Str>, ordered: bool, revisions: Box<Revisions> },
    Job(Retries),
    None,
}

/// Which of a StatefulSet's revisions its pods are created at.
#[derive(Clone, Debug)]
pub struct Revisions {
    pub current: Str,
    /// The revision of the StatefulSet's template.
    pub update: Str,
    /// Pods with a lower ordinal are created at the current revision.
    pub first_updated: u32,
}

/// Whether a Deployment may run an extra pod now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollout {
    Settled,
    /// Settled, but its `maxUnavailable` lets a rollout stop every old pod before a new one is
    /// ready.
    StopsFirst,
    Recreate,
    NoSurge,
    Paused,
    InProgress,
}

/// The controllers of the pods that a drain concerns.
#[derive(Default)]
pub struct Workloads {
    pub built_in: BTreeMap<Controller, Listing<Workload>>,
    /// The replicas of each custom controller whose pods have a PDB, by UID. `Ok(None)` means that
    /// the controller has no `scale` subresource.
    pub custom_scales: FxHashMap<Str, Known<Option<u32>>>,
    /// Whole pod templates for the dry runs. Keeping them from the lists spares a request for each.
    pub templates: FxHashMap<(Controller, Str, Str), Value>,
    /// The UIDs of the leaving pods that never restart and yet are servers: an operator replaces
    /// them.
    pub servers: FxHashSet<Str>,
}

/// What became of the controller that a reference names.
#[derive(Clone, Copy, Debug)]
pub enum Lookup<'a> {
    Found(&'a Workload),
    Gone,
    Unknown(&'a Gap),
    /// Not a built-in kind.
    Custom,
}

/// Any built-in controller as the API writes it.
pub(crate) type WireWorkload = k8s::Workload<Spec>;

impl Controller {
    pub const ALL: [Self; 6] = [
        Self::Deployment,
        Self::ReplicaSet,
        Self::ReplicationController,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::Job,
    ];

    pub fn kind(self) -> &'static Kind {
        static KINDS: [Kind; 6] = [
            Kind::DEPLOYMENT,
            Kind::REPLICA_SET,
            Kind::REPLICATION_CONTROLLER,
            Kind::STATEFUL_SET,
            Kind::DAEMON_SET,
            Kind::JOB,
        ];
        &KINDS[self as usize]
    }

    /// The built-in kind that an owner reference names, or `None` for a custom kind.
    pub fn of(owner: &OwnerReference) -> Option<Self> {
        Self::ALL.into_iter().find(|controller| {
            controller.kind().name == owner.kind && controller.kind().group == owner.group()
        })
    }
}

impl Workload {
    pub fn new(controller: Controller, wire: WireWorkload, interner: &mut Interner) -> Self {
        let detail = wire.kind_fields(controller);
        let WireWorkload { metadata, mut spec, status } = wire;
        let replicas = spec.replicas.unwrap_or(1);
        let min_ready_seconds = spec.min_ready_seconds;
        let selector = std::mem::take(&mut spec.selector);
        let template = spec.into_template();
        let mut conditions = status.iter().flat_map(|status| &status.conditions);
        Self {
            controller,
            owner: metadata.controller().cloned().map(Box::new),
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            generation: metadata.generation,
            deleting: metadata.deletion_timestamp.is_some(),
            past_deadline: conditions
                .any(|condition| condition.reason == "ProgressDeadlineExceeded"),
            replicas,
            min_ready_seconds,
            selector,
            template_labels: Arc::new(template.metadata.labels),
            template: interner.spec(template.spec.0),
            detail,
        }
    }

    pub fn object(&self) -> ObjectRef {
        ObjectRef::of(self.controller.kind(), &self.namespace, &self.name)
    }
}

impl WireWorkload {
    fn kind_fields(&self, controller: Controller) -> KindFields {
        let spec = &self.spec;
        match controller {
            Controller::Deployment => KindFields::Deployment(self.surge_rollout()),
            Controller::StatefulSet => KindFields::StatefulSet {
                claim_templates: spec
                    .volume_claim_templates
                    .iter()
                    .map(|claim| claim.metadata.name.clone())
                    .collect(),
                ordered: spec.pod_management_policy != "Parallel",
                revisions: Box::new(self.revisions()),
            },
            Controller::Job => KindFields::Job(Retries::of(self)),
            _ => KindFields::None,
        }
    }

    fn revisions(&self) -> Revisions {
        let strategy = &self.spec.strategy;
        let no_status = k8s::WorkloadStatus::default();
        let status = self.status.as_ref().unwrap_or(&no_status);
        let pods_at_current = match &strategy.rolling_update {
            Some(rolling_update) => rolling_update.partition,
            None if strategy.r#type == "RollingUpdate" => status.current_replicas,
            None => 0,
        };
        Revisions {
            current: status.current_revision.clone(),
            update: status.update_revision.clone(),
            first_updated: self.spec.ordinals.start.saturating_add(pods_at_current),
        }
    }

    /// Whether a Deployment's strategy and status allow an extra pod now.
    fn surge_rollout(&self) -> Rollout {
        if self.spec.strategy.r#type == "Recreate" {
            Rollout::Recreate
        } else if matches!(
            self.max_surge(),
            Some(IntOrPercent::Count(0) | IntOrPercent::Percent(0))
        ) {
            Rollout::NoSurge
        } else if self.spec.paused {
            Rollout::Paused
        } else if self.rollout() != RolloutState::Complete {
            Rollout::InProgress
        } else if self.max_unavailable() >= self.spec.replicas.unwrap_or(1) {
            Rollout::StopsFirst
        } else {
            Rollout::Settled
        }
    }

    fn max_surge(&self) -> Option<IntOrPercent> {
        let rolling_update = self.spec.strategy.rolling_update.as_ref()?;
        IntOrPercent::try_from(rolling_update.max_surge.clone()?).ok()
    }

    /// How many pods a Deployment's rollout may have unavailable. A percentage rounds down.
    fn max_unavailable(&self) -> u32 {
        let rolling_update = self.spec.strategy.rolling_update.as_ref();
        let given = rolling_update.and_then(|update| update.max_unavailable.clone());
        let given = given.and_then(|value| IntOrPercent::try_from(value).ok());
        match given.unwrap_or(IntOrPercent::Percent(25)) {
            IntOrPercent::Count(count) => count,
            IntOrPercent::Percent(percent) => {
                percent.saturating_mul(self.spec.replicas.unwrap_or(1)) / 100
            }
        }
    }
}

impl Workloads {
    /// The pod template as the server sent it, if it was kept.
    pub fn whole_template(&self, workload: &Workload) -> Option<&Value> {
        self.templates.get(&(
            workload.controller,
            workload.namespace.clone(),
            workload.name.clone(),
        ))
    }

    /// Looks up the controller that an owner reference names.
    pub fn get(&self, namespace: &str, owner: &OwnerReference) -> Lookup<'_> {
        match Controller::of(owner) {
            Some(controller) => self.named(controller, namespace, &owner.name),
            None => Lookup::Custom,
        }
    }

    pub fn named(&self, controller: Controller, namespace: &str, name: &str) -> Lookup<'_> {
        match self.built_in.get(&controller).map(|listing| listing.get(namespace, name)) {
            Some(Ok(Some(workload))) => Lookup::Found(workload),
            Some(Err(gap)) => Lookup::Unknown(gap),
            Some(Ok(None)) | None => Lookup::Gone,
        }
    }
}

impl<'a> Lookup<'a> {
    pub fn found(self) -> Option<&'a Workload> {
        match self {
            Self::Found(workload) => Some(workload),
            _ => None,
        }
    }
}
