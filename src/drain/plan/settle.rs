//! Which pods settle, and which of them are replaced meanwhile. A pod settles by being taken out of
//! its Services some seconds before its eviction.
//!
//! These facts hold for a pod throughout a drain. Whether its Services have other endpoints when
//! its turn comes is for the policy to decide.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A direct balancer sends requests to pod IPs, and not
//! through kube-proxy.

use std::time::Duration;

use super::{Planner, WorkloadPlan};
use crate::drain::scheduler::Placement;
use crate::drain::snapshot::{ForbiddenWrites, Pod, PodSpec};

/// Why a pod behind a Service is evicted without settling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotSettled {
    /// The pod's own preStop sleep keeps it serving for the settle time after its deletion.
    PreStopSleep,
    /// The pod's requests come from a load balancer that ignores the `Ready` condition.
    DirectBalancer,
    /// The PDBs of its namespace cannot be read, so settling could take more pods than one allows.
    UnknownPdb,
    /// The caller may not mark the pod not ready, or may not reserve its disruption in its PDB.
    Forbidden,
}

impl<'a> Planner<'a> {
    /// Returns what keeps the pod from settling, or `None` if it may settle.
    pub fn why_not_settled(&self, pod: &Pod, forbidden: &ForbiddenWrites) -> Option<NotSettled> {
        let grace_period = self.options.grace_period.or(pod.spec.termination_grace_period_seconds);
        let sleep = pod.spec.shortest_pre_stop_seconds().min(grace_period.unwrap_or(u64::MAX));
        if Duration::from_secs(sleep) >= self.guards.settle {
            return Some(NotSettled::PreStopSleep);
        }
        let direct_balancers = self.services.direct_balancers(pod);
        if direct_balancers > 0 && direct_balancers >= self.services.respecting_readiness(pod).len()
        {
            return Some(NotSettled::DirectBalancer);
        }
        let pdbs_apply = self.options.respects_pdbs(pod);
        if pdbs_apply && self.cluster.pdbs.within(&pod.namespace).is_err() {
            return Some(NotSettled::UnknownPdb);
        }
        // Without a reservation, another evictor could take the disruption that the pod has used.
        let risks_pdb = pdbs_apply
            && forbidden.reservation.contains(&pod.namespace)
            && !self.pdbs.covering(pod).is_empty();
        if forbidden.withdrawal.contains(&pod.namespace)
            || (risks_pdb && !self.options.asks_to_settle())
        {
            return Some(NotSettled::Forbidden);
        }
        None
    }

    /// Whether the workload's pods are detached as they are withdrawn, so that their replacements
    /// start while they settle. That only saves time, so it is done only where no quota or
    /// scheduling rule can notice the extra pod.
    pub fn replaces_while_settling(&self, workload: &WorkloadPlan<'a>) -> bool {
        let reference = &workload.workload_ref;
        let all_fit = workload.pods.iter().all(|pod_plan| {
            !pod_plan.pod.is_ready() || matches!(pod_plan.placement, Some(Placement::Fits(_)))
        });
        self.guards.may_surge(reference)
            && (self.is_surge_asked() || self.surge_rules.suits_unasked_surge(reference))
            && all_fit
            && self.surge_rules.has_no_quota(reference)
            && !workload.replacement_specs().any(|(_, spec)| placement_depends_on_old_pod(spec))
            && self.surge_rules.obstacle(reference, workload.replacement_specs()).is_none()
    }
}

/// Whether a pod on a cordoned node can change where the scheduler puts a pod with this spec.
/// Anti-affinity by hostname cannot, because it rules out only that cordoned node.
fn placement_depends_on_old_pod(spec: &PodSpec) -> bool {
    if !spec.topology_spread_constraints.is_empty() {
        return true;
    }
    let Some(affinity) = &spec.affinity else { return false };
    let mut anti_affinity = affinity.pod_anti_affinity.required.iter();
    !affinity.pod_affinity.required.is_empty()
        || anti_affinity.any(|term| term.topology_key != "kubernetes.io/hostname")
}
