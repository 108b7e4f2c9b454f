//! Which workloads can safely run an extra pod.
//!
//! A surge detaches a Deployment's pod from its ReplicaSet by removing the label `pod-template-hash`.
//! The ReplicaSet then creates a replacement while the old pod goes on serving.

use rustc_hash::FxHashMap;

use super::WorkloadPlan;
use crate::cluster::Gap;
use crate::drain::snapshot::record::{Detached, HASH, Identity};
use crate::drain::snapshot::{
    Controller, KindFields, Lookup, Pod, PodSpec, Rollout, Snapshot, Workload, WorkloadRef,
    Workloads,
};
use crate::k8s::{Meta, Selector, Str};

/// Says of any workload in a snapshot whether it can safely be surged.
pub struct SurgeRules<'a> {
    cluster: &'a Snapshot,
    /// By namespace.
    hash_selectors: FxHashMap<&'a str, Vec<HashSelector<'a>>>,
}

/// An object that selects pods by `pod-template-hash`, and so may lose or gain a detached pod.
struct HashSelector<'a> {
    kind: &'static str,
    name: &'a Str,
    selector: Selector,
}

impl<'a> SurgeRules<'a> {
    pub fn new(cluster: &'a Snapshot) -> Self {
        let mut rules = Self { cluster, hash_selectors: FxHashMap::default() };
        for service in cluster.services.seen() {
            if service.spec.selector.contains(HASH) {
                let selector = Selector::from(&service.spec.selector);
                rules.index_selector("Service", &service.metadata, &selector);
            }
        }
        for pdb in cluster.pdbs.seen() {
            if let Some(selector) = &pdb.spec.selector {
                rules.index_selector("PodDisruptionBudget", &pdb.metadata, selector);
            }
        }
        for policy in cluster.network_policies.seen() {
            for selector in policy.pod_selectors() {
                rules.index_selector("NetworkPolicy", &policy.metadata, selector);
            }
        }
        rules
    }

    /// Keeps the object's selector if it mentions the hash label.
    fn index_selector(&mut self, kind: &'static str, metadata: &'a Meta, selector: &Selector) {
        if selector.mentions(HASH) {
            let entry = HashSelector { kind, name: &metadata.name, selector: selector.clone() };
            self.hash_selectors.entry(&metadata.namespace).or_default().push(entry);
        }
    }

    /// Why the workload is not to be surged, if it is not. Each pod comes with the spec of its
    /// replacement. What cannot be read is an obstacle too.
    pub fn obstacle<'p>(
        &self,
        workload: &WorkloadRef,
        pods: impl Iterator<Item = (&'p Pod, &'p PodSpec)>,
    ) -> Option<String> {
        self.known_obstacle(workload, pods)
            .unwrap_or_else(|gap| Some(format!("it is not known to be safe, as {gap}")))
    }

    /// Whether only the caller's lack of a right keeps the workload from being known to be safe.
    pub fn lacks_right_to_judge(&self, workload: &WorkloadPlan<'_>) -> bool {
        match self.known_obstacle(&workload.workload_ref, workload.replacement_specs()) {
            Ok(Some(_)) => false,
            Ok(None) => self.may_not_list_quotas(&workload.workload_ref),
            Err(gap) => matches!(gap, Gap::Forbidden { .. }),
        }
    }

    /// Whether a surge that nobody asked for would finish. Where a Deployment's own rollouts may stop
    /// its pod first, the new pod may become ready only once the old one has given up a lock.
    pub fn suits_unasked_surge(&self, workload: &WorkloadRef) -> bool {
        let detail = workload.workload(&self.cluster.workloads).found().map(|found| &found.detail);
        matches!(detail, Some(KindFields::Deployment(Rollout::Settled)))
            && !self.may_not_list_quotas(workload)
    }

    /// Whether the workload's namespace is known to have no ResourceQuota.
    pub fn has_no_quota(&self, workload: &WorkloadRef) -> bool {
        let quotas = self.cluster.quotas.within(&workload.namespace);
        quotas.is_ok_and(|mut quotas| quotas.next().is_none())
    }

    fn may_not_list_quotas(&self, workload: &WorkloadRef) -> bool {
        matches!(self.cluster.quotas.within(&workload.namespace), Err(Gap::Forbidden { .. }))
    }

    /// Why two copies must not run, or why removing the hash label would change more than a pod's
    /// owner. The error is an object that this depends on and that could not be read.
    fn known_obstacle<'p>(
        &self,
        workload: &WorkloadRef,
        pods: impl Iterator<Item = (&'p Pod, &'p PodSpec)>,
    ) -> Result<Option<String>, &'a Gap> {
        let rollout = match workload.workload(&self.cluster.workloads) {
            Lookup::Found(Workload { detail: KindFields::Deployment(rollout), .. }) => *rollout,
            Lookup::Unknown(gap) if workload.is(Controller::Deployment) => return Err(gap),
            _ => {
                let kind = workload.kind();
                return Ok(Some(format!("only a Deployment can be surged, and it is a {kind}")));
            }
        };
        if let Some(reason) = obstacle_in_rollout(rollout) {
            return Ok(Some(reason.into()));
        }
        for (pod, spec) in pods {
            if let Some(reason) = self.obstacle_in_pod(pod, spec)? {
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }

    /// Returns what in the pod forbids running it twice, if anything does. `spec` is that of the
    /// pod's replacement.
    fn obstacle_in_pod(&self, pod: &Pod, spec: &PodSpec) -> Result<Option<String>, &'a Gap> {
        let cluster = self.cluster;
        if let Some(owner) = pod.controller.as_deref()
            && let Lookup::Unknown(gap) = cluster.workloads.get(&pod.namespace, owner)
        {
            return Err(gap);
        }
        if record_for(pod, &cluster.workloads, 0).is_none() {
            return Ok(Some(format!("its ReplicaSet does not hold its pods by {HASH}")));
        }
        for name in spec.claims() {
            if cluster.claims.get(&pod.namespace, name)?.is_none_or(|claim| !claim.is_shared()) {
                return Ok(Some(format!("only one node at a time can use its claim {name}")));
            }
        }
        if let Some(device) = spec.exclusive_device() {
            return Ok(Some(format!("only one node at a time can use {device}")));
        }
        Ok(self.selector_changed_by_detach(pod)?.map(|HashSelector { kind, name, .. }| {
            format!("{kind} {name} selects its pods by {HASH}, which a surge removes")
        }))
    }

    /// An object that would start or stop selecting the pod once the hash label is removed.
    fn selector_changed_by_detach(&self, pod: &Pod) -> Result<Option<&HashSelector<'a>>, &'a Gap> {
        // The index is complete only if each kind that can select a pod was read.
        let _ = self.cluster.services.within(&pod.namespace)?;
        let _ = self.cluster.pdbs.within(&pod.namespace)?;
        let _ = self.cluster.network_policies.within(&pod.namespace)?;
        let Some(selectors) = self.hash_selectors.get(pod.namespace.as_str()) else {
            return Ok(None);
        };
        let mut detached_labels = (*pod.labels).clone();
        detached_labels.remove(HASH);
        Ok(selectors.iter().find(|entry| {
            entry.selector.matches(&pod.labels) != entry.selector.matches(&detached_labels)
        }))
    }
}

fn obstacle_in_rollout(rollout: Rollout) -> Option<&'static str> {
    match rollout {
        Rollout::Settled | Rollout::StopsFirst => None,
        Rollout::Recreate => Some("its strategy is Recreate, so it must never run two copies"),
        Rollout::NoSurge => Some("its maxSurge is 0, so it must never run an extra pod"),
        Rollout::Paused => Some("it is paused"),
        Rollout::InProgress => Some("it is in the middle of a rollout"),
    }
}

/// The record to leave on a pod when it is detached. `ready` is how many ready pods its Deployment
/// has. `None` unless the pod belongs to a Deployment whose ReplicaSet selects it by the hash label.
pub(crate) fn record_for(pod: &Pod, workloads: &Workloads, ready: usize) -> Option<Detached> {
    let owner = pod.controller.as_deref()?;
    // A ReplicaSet that is newer than `workloads` is taken to select by the hash, as is usual.
    let replica_set = workloads.get(&pod.namespace, owner).found();
    if replica_set.is_some_and(|set| !set.selector.mentions(HASH)) {
        return None;
    }
    let deployment = WorkloadRef::of(pod, workloads).workload(workloads).found()?;
    if deployment.controller != Controller::Deployment {
        return None;
    }
    Some(Detached {
        hash: pod.labels.get(HASH)?.into(),
        deployment: Identity { name: deployment.name.clone(), uid: deployment.uid.clone() },
        replica_set: Identity { name: owner.name.clone(), uid: owner.uid.clone() },
        ready,
    })
}
