//! What a run keeps of its plans: the facts that no watch can show.
//!
//! A surge starts a pod's replacement before the pod is evicted. A withdrawn pod is marked not
//! ready, and then settles: it runs on until the proxies have dropped it. The check is the
//! simulation that runs before the drain.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::drain::plan::{PdbRelease, Plan, Planner, Surge};
use crate::drain::policy::WaitReason;
use crate::drain::scheduler::Placement;
use crate::drain::snapshot::{ForbiddenWrites, PodSpec, WorkloadRef};
use crate::k8s::Str;

/// The facts from every plan that has been added to a run.
#[derive(Default)]
pub(crate) struct PlanFacts {
    /// By UID, each pod that a plan saw on its nodes.
    pods: FxHashMap<Str, PlannedPod>,
    /// What the check decided on a surge, for each workload that it saw.
    surges: FxHashMap<WorkloadRef, Surge>,
    /// The workloads whose replacements start while their pods settle.
    replaced_while_settling: FxHashSet<WorkloadRef>,
    /// Whether any replacement ignores the cordon, and so may land on a node that is drained.
    pub may_return: bool,
    /// The optional writes that the caller has no right to.
    pub forbidden: ForbiddenWrites,
}

/// What only the plan can tell of a pod.
#[derive(Default)]
pub(crate) struct PlannedPod {
    /// The spec that the pod's replacement will have.
    pub replacement: Option<Arc<PodSpec>>,
    /// Whether a ready pod is expected to take over from this one.
    pub is_replaced: bool,
    /// No node has room for the replacement.
    pub lacks_room: bool,
    /// The replacement ignores the cordon.
    pub returns: bool,
    /// The pod's workload has a ready pod on a node that is not drained.
    pub has_replica_elsewhere: bool,
    /// The pod's PDB will never let it go.
    pub is_held_for_good: bool,
    /// The check expects the pod to be taken out of its Services before its eviction.
    pub settles: bool,
}

impl PlanFacts {
    pub(crate) fn add<'a>(&mut self, planner: &Planner<'a>, plan: &Plan<'a>) {
        self.add_pods(plan);
        self.forbidden.withdrawal.extend(plan.forbidden.withdrawal.iter().cloned());
        self.forbidden.reservation.extend(plan.forbidden.reservation.iter().cloned());
        for workload in &plan.workloads {
            let workload_ref = &workload.workload_ref;
            let is_new = self.surges.insert(workload_ref.clone(), workload.surge.clone()).is_none();
            // Pods are replaced while they settle only if every plan of their workload allows that.
            if !planner.replaces_while_settling(workload) {
                self.replaced_while_settling.remove(workload_ref);
            } else if is_new {
                self.replaced_while_settling.insert(workload_ref.clone());
            }
        }
    }

    fn add_pods(&mut self, plan: &Plan<'_>) {
        for (pod, _) in &plan.pods {
            self.pods.insert(pod.uid.clone(), PlannedPod::default());
        }
        let held_for_good = pods_held_for_good(plan);
        let withdrawn = plan.simulation.withdrawn();
        for workload in &plan.workloads {
            let has_replica_elsewhere = workload.ready_elsewhere() > 0;
            for leaving in &workload.pods {
                let uid = &leaving.pod.uid;
                let planned = PlannedPod {
                    replacement: leaving.replacement.as_ref().map(|next| next.spec.clone()),
                    is_replaced: leaving.is_replaced(),
                    lacks_room: leaving.lacks_room(),
                    returns: matches!(leaving.placement, Some(Placement::Returns(_))),
                    has_replica_elsewhere,
                    is_held_for_good: held_for_good.contains(uid),
                    settles: withdrawn.contains(uid),
                };
                self.may_return |= planned.returns;
                self.pods.insert(uid.clone(), planned);
            }
        }
    }

    /// `None` for a pod that reached its node after the check.
    pub(crate) fn pod(&self, uid: &str) -> Option<&PlannedPod> {
        self.pods.get(uid)
    }

    /// `None` for a workload that no check has seen.
    pub(crate) fn surge(&self, workload: &WorkloadRef) -> Option<&Surge> {
        self.surges.get(workload)
    }

    pub(crate) fn replaces_while_settling(&self, workload: &WorkloadRef) -> bool {
        self.replaced_while_settling.contains(workload)
    }

    pub(crate) fn forget_pod(&mut self, uid: &str) {
        self.pods.remove(uid);
    }

    pub(crate) fn keep_only(&mut self, workloads: &BTreeSet<WorkloadRef>) {
        self.surges.retain(|workload, _| workloads.contains(workload));
        self.replaced_while_settling.retain(|workload| workloads.contains(workload));
    }
}

/// The UIDs of the pods under each PDB that stopped the simulation, and that no operator will release.
fn pods_held_for_good<'a>(plan: &Plan<'a>) -> FxHashSet<&'a Str> {
    let mut stuck: FxHashSet<&Str> = FxHashSet::default();
    for (pod, reason) in &plan.simulation.stuck {
        if *reason == WaitReason::Pdb {
            stuck.insert(&pod.uid);
        }
    }
    let mut held_for_good = FxHashSet::default();
    for outcome in &plan.simulation.pdbs {
        let is_stuck = outcome.pods.iter().any(|pod| stuck.contains(&pod.uid));
        if is_stuck && matches!(outcome.release, None | Some(PdbRelease::Stays(_))) {
            held_for_good.extend(outcome.pods.iter().map(|&pod| &pod.uid));
        }
    }
    held_for_good
}
