//! Which pods are taken out of their Services before their eviction, and which are replaced meanwhile.
//!
//! These are the facts that hold for a pod throughout a drain. Whether its Services have other
//! endpoints when its turn comes is for the policy to decide.

use std::time::Duration;

use super::{Planner, WorkloadPlan};
use crate::drain::scheduler::Placement;
use crate::drain::snapshot::{ForbiddenWrites, Pod, PodSpec};

/// Why a pod behind a Service is evicted as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotSettled {
    /// It goes on serving for the settle time after its deletion.
    PreStopSleep,
    /// Its requests come from a balancer that does not heed the `Ready` condition.
    DirectBalancer,
    /// It may share a PDB that cannot be read with other pods that settle.
    UnknownPdb,
    Forbidden,
}

impl<'a> Planner<'a> {
    pub fn why_not_settled(&self, pod: &Pod, forbidden: &ForbiddenWrites) -> Option<NotSettled> {
        let grace = self.options.grace_period.or(pod.spec.termination_grace_period_seconds);
        let serves_on = pod.spec.shortest_pre_stop_seconds().min(grace.unwrap_or(u64::MAX));
        let direct = self.services.direct_balancers(pod);
        let respects_pdbs = self.options.respects_pdbs(pod);
        let risks_pdb = respects_pdbs
            && forbidden.reservation.contains(&pod.namespace)
            && !self.pdbs.covering(pod).is_empty();
        if Duration::from_secs(serves_on) >= self.guards.settle {
            Some(NotSettled::PreStopSleep)
        } else if direct > 0 && direct >= self.services.respecting_readiness(pod).len() {
            Some(NotSettled::DirectBalancer)
        } else if respects_pdbs && self.cluster.pdbs.within(&pod.namespace).is_err() {
            Some(NotSettled::UnknownPdb)
        } else if forbidden.withdrawal.contains(&pod.namespace)
            || (risks_pdb && !self.options.asks_to_settle())
        {
            Some(NotSettled::Forbidden)
        } else {
            None
        }
    }

    /// Whether the workload's pods are detached as they are withdrawn, so that their replacements
    /// start while they settle. That only saves time, so it is done where nothing can notice the
    /// extra pod.
    pub fn replaces_while_settling(&self, workload: &WorkloadPlan<'a>) -> bool {
        let reference = &workload.workload_ref;
        let mut ready = workload.pods.iter().filter(|planned| planned.pod.is_ready());
        let specs = || workload.replacements().map(|(pod, next)| (pod, &*next.spec));
        self.guards.may_surge(reference)
            && (self.is_surge_asked() || self.surge_rules.suits_unasked_surge(reference))
            && ready.all(|planned| matches!(planned.placement, Some(Placement::Fits(_))))
            && self.surge_rules.has_no_quota(reference)
            && !specs().any(|(_, spec)| is_placed_by_old_pod(spec))
            && self.surge_rules.obstacle(reference, specs()).is_none()
    }
}

/// Whether a pod on a cordoned node can change where the scheduler puts a pod with this spec.
fn is_placed_by_old_pod(spec: &PodSpec) -> bool {
    let beyond_node = spec.affinity.as_ref().is_some_and(|affinity| {
        let mut apart = affinity.pod_anti_affinity.required.iter();
        !affinity.pod_affinity.required.is_empty()
            || apart.any(|term| term.topology_key != "kubernetes.io/hostname")
    });
    beyond_node || !spec.topology_spread_constraints.is_empty()
}
