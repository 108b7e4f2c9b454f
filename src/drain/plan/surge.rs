//! Decides which workloads of a plan are surged, that is, get their replacement before they lose a pod.
//!
//! A detached pod has been taken from its ReplicaSet, which then starts another. A pod is stuck if
//! the simulated drain would make it wait for ever.

use std::time::Duration;

use rustc_hash::FxHashSet;

pub(crate) use super::surge_rules::record_for;
use super::{Plan, Planner, PodPosition, Surge, WorkloadPlan};
use crate::drain::quota::{self, QuotaChange};
use crate::drain::scheduler::Placement;
use crate::drain::snapshot::{DryRuns, Pdb, Pod};
use crate::k8s::Str;

impl<'a> Planner<'a> {
    /// Fills in [`WorkloadPlan::surge`] for each workload of a plan that was simulated with none.
    pub(super) fn decide_surges(&self, plan: &mut Plan<'a>, dry_runs: &DryRuns) {
        let possibilities = self.surge_possibilities(plan, dry_runs);
        for (workload, surge) in plan.workloads.iter_mut().zip(possibilities) {
            workload.surge = surge;
        }
        self.place_beside_old_pods(plan);
        let stuck_on_pdb = plan.simulation.stuck_on_pdb();
        for workload in &mut plan.workloads {
            if self.is_surge_asked() {
                self.decide_asked_surge(workload);
            } else {
                self.decide_default_surge(workload, &stuck_on_pdb);
            }
        }
    }

    /// For each workload, whether a surge would help it and could work. None is planned yet.
    fn surge_possibilities(&self, plan: &Plan<'a>, dry_runs: &DryRuns) -> Vec<Surge> {
        let mut freed_by_surge: FxHashSet<&Str> = FxHashSet::default();
        for outcome in plan.simulation.pdbs.iter().filter(|outcome| outcome.needs_one_more_pod()) {
            freed_by_surge.extend(outcome.pods.iter().map(|pod| &pod.uid));
        }
        // The workloads are sorted by namespace, so each namespace's sums are worked out once.
        let mut quota_change: Option<QuotaChange<'_>> = None;
        let mut possibilities = Vec::new();
        for workload in &plan.workloads {
            if let Some(surge) = self.rule_out_surge(workload, &freed_by_surge) {
                possibilities.push(surge);
                continue;
            }
            let namespace = &workload.workload_ref.namespace;
            quota_change.take_if(|change| change.namespace != namespace);
            let change = quota_change.get_or_insert_with(|| plan.quota_change(namespace));
            possibilities.push(self.admit_extra_pod(workload, change, dry_runs));
        }
        possibilities
    }

    /// Says so if a surge would not help the workload, or if the workload must not run an extra pod.
    /// `freed_by_surge` has the UIDs of the pods that their PDB would let go after a surge.
    fn rule_out_surge(
        &self,
        workload: &WorkloadPlan<'a>,
        freed_by_surge: &FxHashSet<&Str>,
    ) -> Option<Surge> {
        let gets_past_pdb = workload
            .replacements()
            .any(|(pod, _)| pod.is_ready() && freed_by_surge.contains(&pod.uid));
        if !gets_past_pdb && !workload.has_downtime() {
            return Some(Surge::Needless);
        }
        let obstacle =
            self.surge_rules.obstacle(&workload.workload_ref, workload.replacement_specs());
        if let Some(reason) = obstacle {
            return Some(Surge::Unfit(reason));
        }
        // A lack of room has a finding of its own. Only under a spread constraint, which counts the
        // old pod, can a replacement have more room while that pod runs.
        let may_gain_room = self.is_surge_asked() && has_spread_constraint(workload);
        if workload.lacks_room() && !may_gain_room {
            return Some(Surge::Needless);
        }
        None
    }

    /// Whether the namespace's quotas and the server let the workload run one extra pod.
    fn admit_extra_pod(
        &self,
        workload: &WorkloadPlan<'a>,
        quota_change: &QuotaChange<'_>,
        dry_runs: &DryRuns,
    ) -> Surge {
        let Some((extra, _)) = workload.replacements().next() else { return Surge::Needless };
        if let Some((reason, fix)) =
            quota::against_surge(self.cluster, quota_change, &extra.spec, dry_runs)
        {
            return Surge::Blocked(reason, Some(fix));
        }
        match dry_runs.detach_refusals.get(&workload.workload_ref) {
            Some(refusal) => {
                Surge::Blocked(format!("the server refuses to detach its pod: {refusal}"), None)
            }
            None => Surge::Possible,
        }
    }

    /// Places the replacements again while the old pods of each possible surge still run. That blocks
    /// a surge whose replacement then has no room, and gives room to one that had none.
    fn place_beside_old_pods(&self, plan: &mut Plan<'a>) {
        let possible = plan.workloads.iter().filter(|workload| workload.surge == Surge::Possible);
        // The old pod is on a cordoned node, so only the rules about other pods can notice it.
        if !possible.clone().any(has_rule_about_other_pods) {
            return;
        }
        let old_pods: Vec<&Pod> =
            possible.flat_map(|workload| workload.replacements()).map(|(old, _)| old).collect();
        let placements = self.place(plan, &old_pods);
        for (position, placement) in &placements {
            self.block_surge_without_room(plan, *position, placement);
        }
        for (position, placement) in placements {
            let is_possible = plan.workloads[position.workload].surge == Surge::Possible;
            let pod_plan = plan.pod_at_mut(position);
            if is_possible && pod_plan.lacks_room() {
                pod_plan.placement = Some(placement);
            }
        }
    }

    /// Marks the workload's surge as blocked if the extra pod finds no node. `placement` is that of
    /// the pod's replacement while the pod still runs.
    fn block_surge_without_room(
        &self,
        plan: &mut Plan<'a>,
        position: PodPosition,
        placement: &Placement,
    ) {
        let fits_after_eviction =
            matches!(plan.pod_at(position).placement, Some(Placement::Fits(_)));
        let workload = &mut plan.workloads[position.workload];
        if workload.surge != Surge::Possible {
            return;
        }
        match placement {
            Placement::NoRoom(_) if workload.lacks_room() => workload.surge = Surge::Needless,
            Placement::NoRoom(why) => {
                let reason = format!("its replacement has no room while the old pod runs: {why}");
                workload.surge = Surge::Blocked(reason, None);
            }
            _ if placement.is_uncertain() && fits_after_eviction && !self.is_surge_asked() => {
                let reason = "its replacement may have no room while the old pod runs";
                workload.surge = Surge::Blocked(reason.into(), None);
            }
            _ => {}
        }
    }

    /// Under `--surge`, every possible surge is made.
    fn decide_asked_surge(&self, workload: &mut WorkloadPlan<'a>) {
        match &workload.surge {
            Surge::Possible => workload.surge = Surge::Planned,
            Surge::Blocked(reason, _) if !self.guards.requires_surge(&workload.workload_ref) => {
                workload.surge = Surge::Unfit(reason.clone());
            }
            _ => {}
        }
    }

    /// With no flag, a surge is made only to spare a single replica its downtime. It is not made to
    /// get past a PDB, since one that allows no eviction may mean that its owner wants to be asked.
    /// A temporary PDB of `protect` only asks for the surge.
    fn decide_default_surge(
        &self,
        workload: &mut WorkloadPlan<'a>,
        stuck_on_pdb: &FxHashSet<&Str>,
    ) {
        let is_held_by_owner = |pod: &Pod| {
            stuck_on_pdb.contains(&pod.uid)
                && !self.pdbs.most_specific(pod).is_some_and(Pdb::is_temporary)
        };
        let is_wanted = workload.surge == Surge::Possible
            && self.guards.may_surge(&workload.workload_ref)
            && workload.has_downtime()
            && self.surge_rules.suits_unasked_surge(&workload.workload_ref)
            && !workload.pods().any(is_held_by_owner);
        if !is_wanted {
            return;
        }
        workload.surge = if self.surge_fits_timeout(workload) {
            Surge::Planned
        } else {
            let reason = "starting the new pod before the old one stops would outlast --timeout";
            Surge::Blocked(reason.into(), None)
        };
    }

    fn surge_fits_timeout(&self, workload: &WorkloadPlan<'a>) -> bool {
        workload.replacements().all(|(pod, replacement)| {
            let startup = Duration::from_secs(replacement.spec.startup_seconds());
            let stop = Duration::from_secs(pod.spec.pre_stop_seconds());
            self.guards.has_time_to_surge(startup, stop)
        })
    }
}

fn has_spread_constraint(workload: &WorkloadPlan<'_>) -> bool {
    workload.replacement_specs().any(|(_, spec)| !spec.topology_spread_constraints.is_empty())
}

/// Whether a replacement has a spread constraint or an affinity, through which other pods may bear on
/// its placement.
fn has_rule_about_other_pods(workload: &WorkloadPlan<'_>) -> bool {
    has_spread_constraint(workload)
        || workload.replacement_specs().any(|(_, spec)| spec.affinity.is_some())
}
