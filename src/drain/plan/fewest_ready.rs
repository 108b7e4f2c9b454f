//! The fewest ready pods that each workload is left with, whatever the order of the server's replies.
//!
//! A surge starts a pod's replacement before the pod is evicted. A node's turn is its position in
//! the order of the drain. A PDB's attainable pods are those that are ready once all have started.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Plan, Planner, PodPlan, WorkloadPlan};
use crate::drain::options::Cordoning;
use crate::k8s::Str;

/// How many of the pods under one PDB can be down at once.
#[derive(Clone, Copy, PartialEq, Eq)]
struct PdbLimit {
    /// The PDB's index in the simulation, which tells two PDBs with equal limits apart.
    pdb: usize,
    most_down: usize,
}

/// The limit of each pod's PDB, by the pod's UID.
type PdbLimits<'a> = FxHashMap<&'a Str, PdbLimit>;

impl<'a> Planner<'a> {
    /// Fills in [`WorkloadPlan::fewest_ready`] for each workload of a simulated plan.
    pub(super) fn count_fewest_ready(&self, plan: &mut Plan<'a>) {
        let limits = self.pdb_limits(plan);
        for workload in &mut plan.workloads {
            workload.fewest_ready = self.fewest_ready(workload, &limits);
        }
    }

    fn fewest_ready(&self, workload: &WorkloadPlan<'a>, limits: &PdbLimits<'a>) -> usize {
        // A surged pod is replaced before it goes, so it lowers no count.
        let evicted: Vec<&PodPlan<'a>> = workload
            .pods
            .iter()
            .filter(|pod_plan| pod_plan.pod.is_ready() && !workload.surges(pod_plan.pod))
            .collect();
        let lost = evicted.iter().filter(|pod_plan| !pod_plan.is_replaced()).count();
        let mut most_down = self.most_being_replaced(workload, &evicted) + lost;
        if let Some(limit) = shared_limit(&evicted, limits) {
            most_down = most_down.min(limit.most_down);
        }
        let ready = workload.ready_replicas();
        let kept_by_policy = workload.replicas(&self.guards).min_ready.min(ready);
        ready.saturating_sub(most_down).max(kept_by_policy)
    }

    /// The most of the `evicted` pods whose replacements can be starting at the same time.
    fn most_being_replaced(&self, workload: &WorkloadPlan<'a>, evicted: &[&PodPlan<'a>]) -> usize {
        let replaced = evicted.iter().filter(|pod_plan| pod_plan.is_replaced());
        if !self.guards.awaits_replacements(&workload.workload_ref) {
            return replaced.count();
        }
        if workload.replicas(&self.guards).one_at_a_time {
            return replaced.count().min(1);
        }
        // With `--cordon each` a replacement can land on a later node, and leave again with its pods.
        let is_node_by_node =
            self.options.nodes_at_once.get() == 1 && self.options.cordoning == Cordoning::AllFirst;
        if !is_node_by_node {
            return replaced.count();
        }
        let mut by_turn: FxHashMap<usize, usize> = FxHashMap::default();
        for pod_plan in replaced {
            *by_turn.entry(pod_plan.turn).or_default() += 1;
        }
        by_turn.into_values().max().unwrap_or(0)
    }

    /// Leaves out the PDBs that cannot be computed, and those on which a pod is stuck.
    fn pdb_limits(&self, plan: &Plan<'a>) -> PdbLimits<'a> {
        let mut surged: FxHashSet<&Str> = FxHashSet::default();
        for workload in &plan.workloads {
            surged.extend(workload.pods().filter(|pod| workload.surges(pod)).map(|pod| &pod.uid));
        }
        let mut limits = PdbLimits::default();
        for (index, outcome) in plan.simulation.pdbs.iter().enumerate() {
            let status = self.pdbs.status(outcome.pdb);
            let Ok(terms) = &status.terms else { continue };
            if outcome.most_required.is_some() {
                continue;
            }
            let spare = usize::try_from(status.attainable - terms.desired_healthy).unwrap_or(0);
            // A surge allows one more disruption, which the server gives to whichever pod asks first.
            let from_surges = outcome.pods.iter().filter(|pod| surged.contains(&pod.uid)).count();
            let limit = PdbLimit { pdb: index, most_down: spare + from_surges };
            limits.extend(outcome.pods.iter().map(|pod| (&pod.uid, limit)));
        }
        limits
    }
}

/// The limit of the one PDB that selects all of these pods, if there is such a PDB.
fn shared_limit(pods: &[&PodPlan<'_>], limits: &PdbLimits<'_>) -> Option<PdbLimit> {
    let first = limits.get(&pods.first()?.pod.uid)?;
    let is_shared = pods.iter().all(|pod_plan| limits.get(&pod_plan.pod.uid) == Some(first));
    is_shared.then_some(*first)
}
