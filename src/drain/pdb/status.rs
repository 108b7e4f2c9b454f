//! A PDB's arithmetic, as the disruption controller does it.
//!
//! The status is worked out from the pods and their owners, so that a manifest has one too.

use rustc_hash::FxHashMap;

use crate::drain::snapshot::{
    Controller, IntOrPercent, Lookup, Pdb, Pod, ReportedStatus, Snapshot, Workload,
};
use crate::k8s::{OwnerReference, StringMap};

/// What the disruption controller would compute for one PDB.
pub struct PdbStatus<'a> {
    /// Every pod that the budget selects.
    pub pods: Vec<&'a Pod>,
    pub current_healthy: i64,
    /// How many are healthy once every pod has started and every missing one is replaced.
    pub attainable: i64,
    pub terms: Result<Terms, StatusError>,
}

/// How many pods a PDB expects, and how many of them must be healthy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub expected_pods: i64,
    pub desired_healthy: i64,
}

/// Why a PDB has no [`Terms`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StatusError {
    /// The controller allows nothing, for this reason.
    SyncFailed(String),
    Unknown(String),
}

/// The workload whose scale counts for a pod.
struct Scaled<'a> {
    replicas: i64,
    /// The labels of its new pods, where they are known.
    labels: Option<&'a StringMap>,
    /// The workload's kind and name.
    identity: (&'a str, &'a str),
}

impl IntOrPercent {
    /// The number of pods out of `total`. A percentage rounds up.
    pub fn of(self, total: i64) -> i64 {
        match self {
            Self::Count(count) => count.into(),
            Self::Percent(percent) => total.saturating_mul(percent.into()).saturating_add(99) / 100,
        }
    }
}

impl Pdb {
    /// The status, if the controller wrote it for this spec.
    pub fn current_status(&self) -> Option<&ReportedStatus> {
        let generation = self.metadata.generation.max(1);
        self.status.as_ref().filter(|status| status.observed_generation >= generation)
    }

    pub fn always_allows_unready(&self) -> bool {
        self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
    }

    /// Whether the controller has yet to see the PDB's latest spec.
    pub fn is_stale(&self) -> bool {
        let behind =
            |status: &ReportedStatus| status.observed_generation < self.metadata.generation;
        self.status.as_ref().is_some_and(behind)
    }

    pub fn counts_as_healthy(&self, pod: &Pod) -> bool {
        pod.is_ready() && !self.lists_as_disrupted(pod)
    }
}

impl<'a> PdbStatus<'a> {
    /// The status of a PDB that selects these pods.
    pub fn new(cluster: &'a Snapshot, pdb: &Pdb, pods: Vec<&'a Pod>) -> Self {
        let current_healthy = pods.iter().filter(|pod| pdb.counts_as_healthy(pod)).count() as i64;
        let mut workloads: FxHashMap<(&str, &str), (Scaled<'_>, i64)> = FxHashMap::default();
        // The active pods that have no workload with a known scale.
        let mut unscaled = 0;
        let mut scale_error = None;
        for pod in &pods {
            let active = i64::from(pod.is_active());
            match pod.controller.as_ref().map(|owner| scaled_workload(cluster, pod, owner)) {
                Some(Ok(scaled)) => {
                    let (_, active_pods) = workloads.entry(scaled.identity).or_insert((scaled, 0));
                    *active_pods += active;
                }
                Some(Err(cause)) => {
                    unscaled += active;
                    scale_error.get_or_insert(cause);
                }
                None => unscaled += active,
            }
        }
        // A budget may select just some pods of a workload, such as its primary.
        let selects =
            |labels| pdb.spec.selector.as_ref().is_some_and(|selector| selector.matches(labels));
        let pods_at_rest = workloads.values().map(|(scaled, active)| match scaled.labels {
            Some(labels) if selects(labels) => scaled.replicas,
            _ => *active,
        });
        let attainable = current_healthy.max(unscaled + pods_at_rest.sum::<i64>());
        let scale = workloads.values().map(|(scaled, _)| scaled.replicas).sum();
        let terms = terms(pdb, pods.len() as i64, scale_error.map_or(Ok(scale), Err));
        Self { terms: reconcile(pdb, terms), pods, current_healthy, attainable }
    }
}

/// The terms of a PDB that selects this many `pods`. `scale` is the sum of their workloads'
/// replicas.
fn terms(pdb: &Pdb, pods: i64, scale: Result<i64, StatusError>) -> Result<Terms, StatusError> {
    let (expected_pods, desired_healthy) = match (pdb.spec.max_unavailable, pdb.spec.min_available)
    {
        (Some(most), _) => scale.map(|scale| (scale, (scale - most.of(scale)).max(0)))?,
        (None, Some(IntOrPercent::Count(least))) => {
            return Ok(Terms { expected_pods: pods, desired_healthy: least.into() });
        }
        (None, Some(least)) => scale.map(|scale| (scale, least.of(scale)))?,
        (None, None) => {
            return Err(StatusError::SyncFailed(
                "it sets neither minAvailable nor maxUnavailable".into(),
            ));
        }
    };
    if expected_pods == 0 {
        return Err(StatusError::SyncFailed("no workload with replicas owns its pods".into()));
    }
    Ok(Terms { expected_pods, desired_healthy })
}

/// Corrects the computed terms by the PDB's reported status. The controller may see owners that
/// could not be read, and may fail for reasons of its own.
fn reconcile(pdb: &Pdb, computed: Result<Terms, StatusError>) -> Result<Terms, StatusError> {
    let needs_scale = !matches!(pdb.spec.min_available, Some(IntOrPercent::Count(_)));
    match (computed, pdb.sync_failure(), pdb.current_status()) {
        (Ok(_) | Err(StatusError::Unknown(_)), Some(failure), _) if needs_scale => {
            Err(StatusError::SyncFailed(format!("its controller reports {failure:?}")))
        }
        (Err(_), None, Some(status)) if status.expected_pods > 0 => Ok(Terms {
            expected_pods: status.expected_pods.into(),
            desired_healthy: status.desired_healthy.into(),
        }),
        (computed, ..) => computed,
    }
}

/// The workload whose replicas the disruption controller counts for a pod with this owner.
fn scaled_workload<'a>(
    cluster: &'a Snapshot,
    pod: &Pod,
    owner: &'a OwnerReference,
) -> Result<Scaled<'a>, StatusError> {
    let OwnerReference { kind, name, .. } = owner;
    let no_scale =
        || StatusError::SyncFailed(format!("{kind} {name}, which owns its pods, has no scale"));
    if matches!(Controller::of(owner), Some(Controller::DaemonSet | Controller::Job)) {
        return Err(no_scale());
    }
    match cluster.workloads.get(&pod.namespace, owner) {
        Lookup::Found(Workload {
            controller: Controller::ReplicaSet, owner: Some(above), ..
        }) if Controller::of(above) == Some(Controller::Deployment) => {
            scaled_workload(cluster, pod, above)
        }
        Lookup::Found(workload) => Ok(Scaled {
            replicas: workload.replicas.into(),
            labels: Some(&workload.template_labels),
            identity: (kind, name),
        }),
        Lookup::Gone => {
            Err(StatusError::SyncFailed(format!("{kind} {name}, which owned its pods, is gone")))
        }
        Lookup::Unknown(gap) => Err(StatusError::Unknown(gap.to_string())),
        Lookup::Custom => match cluster.workloads.custom_scales.get(&owner.uid) {
            Some(Ok(Some(replicas))) => {
                Ok(Scaled { replicas: (*replicas).into(), labels: None, identity: (kind, name) })
            }
            Some(Ok(None)) => Err(no_scale()),
            Some(Err(gap)) => Err(StatusError::Unknown(gap.to_string())),
            None => Err(StatusError::Unknown(format!("the scale of {kind} {name} was not read"))),
        },
    }
}
