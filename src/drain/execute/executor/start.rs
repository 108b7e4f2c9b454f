//! From a plan to a running drain: what to watch, and what to await.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::Instant;

use super::{Executor, Paused, PlannedPod};
use crate::drain::execute::nodes::{Nodes, Stage};
use crate::drain::execute::watches::{self, Watch};
use crate::drain::plan::{PdbRelease, Plan, Planner, WorkloadPlan};
use crate::drain::policy::WaitReason;
use crate::drain::policy::filters::FilterResult;
use crate::drain::scheduler::Placement;
use crate::drain::snapshot::record::NodeRecord;
use crate::drain::snapshot::{Controller, Node, Pod, WorkloadRef};
use crate::drain::writes::cordon::Intent;
use crate::k8s::Str;

impl<'r, 'a> Executor<'r, 'a> {
    pub fn new(run: Str, planner: &'r Planner<'a>, plan: &Plan<'a>, now: Instant) -> Self {
        Paused::new(run, Nodes::new(planner.options)).resume(planner, plan, now)
    }

    /// Adds the plan's nodes to those that are being drained.
    pub(super) fn add_plan(&mut self, plan: &Plan<'a>) {
        let planner = self.planner;
        let planned = planned_pods(plan);
        self.may_return |= planned.values().any(|pod| pod.returns);
        self.planned.extend(planned);
        self.forbidden.withdrawal.extend(plan.forbidden.withdrawal.iter().cloned());
        self.forbidden.reservation.extend(plan.forbidden.reservation.iter().cloned());
        for workload in &plan.workloads {
            let workload_ref = &workload.workload_ref;
            let is_new = self.surges.insert(workload_ref.clone(), workload.surge.clone()).is_none();
            if !planner.replaces_while_settling(workload) {
                self.replaced_while_settling.remove(workload_ref);
            } else if is_new {
                self.replaced_while_settling.insert(workload_ref.clone());
            }
            self.recovery.adopt(workload, &planner.guards);
            if planner.options.out_of_service {
                self.recovery.await_unready(workload_ref, returning(workload));
            }
        }
        let mut by_node: FxHashMap<&Str, Vec<_>> = FxHashMap::default();
        plan.pods.iter().for_each(|it| by_node.entry(&it.0.node).or_default().push(it));
        for node in &plan.nodes {
            self.add_node(node, &by_node.remove(&node.metadata.name).unwrap_or_default());
        }
        self.start_watches(plan);
    }

    fn add_node(&mut self, node: &Node, pods: &[&(&Pod, FilterResult)]) {
        let Planner { cluster, guards, options, .. } = self.planner;
        let (staying, leaving): (Vec<_>, Vec<_>) =
            pods.iter().copied().partition(|(_, it)| matches!(it, FilterResult::Skip(_)));
        let volumes_of = |pods: &[&(&Pod, FilterResult)]| -> BTreeSet<Str> {
            let claims = pods.iter().flat_map(|(pod, _)| {
                pod.spec
                    .claims()
                    .filter_map(|name| cluster.claims.get(&pod.namespace, name).ok()?)
            });
            claims.map(|claim| claim.spec.volume_name.clone()).filter(|it| !it.is_empty()).collect()
        };
        let mut volumes = volumes_of(&leaving);
        let serving = leaving.iter().filter(|(pod, filter)| {
            (pod.is_ready() || options.out_of_service) && *filter != FilterResult::Wait
        });
        let mut awaited: BTreeSet<_> =
            serving.map(|(pod, _)| WorkloadRef::of(pod, &cluster.workloads)).collect();

        let record = NodeRecord::on(&node.metadata).ok().flatten();
        if let Some(record) = record.filter(|_| node.spec.unschedulable) {
            volumes.extend(record.volumes);
            for earlier in &record.awaited {
                let Some(workload) = WorkloadRef::recorded(earlier) else { continue };
                self.recovery.add(&workload, workload.workload(&cluster.workloads).found());
                self.recovery.resume(&workload, earlier);
                awaited.insert(workload);
            }
        }
        // Other drains must learn of a workload whose last replica is guarded, awaited or not.
        awaited.retain(|workload| {
            let recovery = self.recovery.get(workload);
            guards.awaits_replacements(workload)
                || recovery.is_some_and(|it| guards.min_ready(workload, it.peak, it.quorum) > 0)
        });
        let kept = volumes_of(&staying);
        volumes.retain(|volume| guards.awaits_volumes(&node.object()) && !kept.contains(volume));
        let workloads = leaving.iter().map(|(pod, _)| WorkloadRef::of(pod, &cluster.workloads));
        self.nodes.add(node.metadata.name.clone(), workloads.collect(), awaited, volumes);
    }

    fn start_watches(&mut self, plan: &Plan<'a>) {
        self.watch(Watch::CordonedNodes);
        let counted = plan
            .workloads
            .iter()
            .filter(|it| it.workload_ref.replica_controller().is_some() || it.quorum > 0);
        let awaited = self.nodes.all().iter().flat_map(|node| &node.awaited);
        let mut workloads: BTreeSet<_> =
            counted.map(|it| &it.workload_ref).chain(awaited).cloned().collect();
        workloads.retain(|workload| !self.cache.is_watching(workload));
        self.watch_replicas(&Vec::from_iter(workloads));
        let guarded = plan.simulation.pdbs.iter().map(|it| &it.pdb.metadata.namespace);
        watches::scopes(guarded.collect())
            .into_iter()
            .for_each(|scope| self.watch(Watch::Pdbs(scope)));
        if self.nodes.all().iter().any(|node| !node.volumes.is_empty()) {
            self.watch(Watch::VolumeAttachments);
        }
    }

    pub(super) fn watch_replicas(&mut self, workloads: &[WorkloadRef]) {
        for (watch, members) in watches::replica_watches(workloads, &self.planner.cluster.workloads)
        {
            self.watch(watch.clone());
            self.cache.assign(&watch, members);
        }
    }

    /// What the node's record is to say, so that a later run can take over.
    pub(super) fn intent(&self, node: usize) -> Intent {
        // With `--cordon each`, replacements may have arrived since the plan was made.
        let name = &self.nodes.all()[node].name;
        let earlier = self.nodes.all()[..node].iter().filter(|it| it.stage != Stage::Cordoning);
        let has_arrived = |workload: &&WorkloadRef| {
            self.cache
                .replicas(workload)
                .any(|(seen, _)| seen.pod.node == *name && seen.pod.is_active())
        };
        let arrived: BTreeSet<_> = earlier.flat_map(|it| &it.awaited).filter(has_arrived).collect();
        let node = &self.nodes.all()[node];
        let awaited: BTreeSet<_> = node.awaited.iter().chain(arrived).collect();
        Intent {
            run: self.run.clone(),
            awaited: awaited.into_iter().filter_map(|it| self.recovery.record(it)).collect(),
            volumes: node.volumes.iter().cloned().collect(),
            out_of_service: self.planner.options.out_of_service,
            reason: self.planner.options.reason.clone(),
        }
    }
}

/// How many of a workload's pods on dead nodes will come back elsewhere.
fn returning(workload: &WorkloadPlan<'_>) -> usize {
    // Any other controller has already replaced a pod that is terminating.
    let is_due =
        |pod: &Pod| pod.deletion.is_some() && workload.workload_ref.is(Controller::StatefulSet);
    workload
        .pods
        .iter()
        .filter(|it| !it.pod.is_ready() && (it.is_replaced() || is_due(it.pod)))
        .count()
}

fn planned_pods(plan: &Plan<'_>) -> FxHashMap<Str, PlannedPod> {
    let stuck = plan.simulation.stuck.iter().filter(|(_, reason)| *reason == WaitReason::Pdb);
    let stuck: FxHashSet<&Str> = stuck.map(|(pod, _)| &pod.uid).collect();
    let mut held_for_good: FxHashSet<&Str> = FxHashSet::default();
    for outcome in &plan.simulation.pdbs {
        let is_stuck = outcome.pods.iter().any(|pod| stuck.contains(&pod.uid));
        if is_stuck && matches!(outcome.hold, None | Some(PdbRelease::Stays(_))) {
            held_for_good.extend(outcome.pods.iter().map(|pod| &pod.uid));
        }
    }
    let mut pods: FxHashMap<_, _> =
        plan.pods.iter().map(|(pod, _)| (pod.uid.clone(), PlannedPod::default())).collect();
    for workload in &plan.workloads {
        let has_replica_elsewhere = workload.ready_elsewhere() > 0;
        pods.extend(workload.pods.iter().map(|it| {
            let planned = PlannedPod {
                replacement: it.replacement.as_ref().map(|it| it.spec.clone()),
                is_replaced: it.is_replaced(),
                lacks_room: it.lacks_room(),
                returns: matches!(it.placement, Some(Placement::Returns(_))),
                has_replica_elsewhere,
                is_held_for_good: held_for_good.contains(&it.pod.uid),
            };
            (it.pod.uid.clone(), planned)
        }));
    }
    pods
}
