//! From a plan to a running drain: what to watch, and what each node awaits.
//!
//! An open node is one whose outcome the run has not handed over yet. A node's awaited workloads
//! must have their ready pods back before it counts as drained. The check is the simulation that
//! runs before the drain. A node's record is the annotation in which a drain notes its cordon and
//! what it awaits.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Executor;
use crate::drain::execute::nodes::{PlannedNode, Stage};
use crate::drain::execute::watches::{self, ReplicaWatch, Watch};
use crate::drain::plan::{Plan, WorkloadPlan};
use crate::drain::policy::filters::FilterResult;
use crate::drain::snapshot::record::NodeRecord;
use crate::drain::snapshot::{Controller, Node, Pod, Snapshot, WorkloadRef};
use crate::drain::writes::cordon::Intent;
use crate::k8s::Str;

impl<'a> Executor<'_, 'a> {
    /// Adds the plan's nodes to those that are being drained.
    pub(super) fn add_plan(&mut self, plan: &Plan<'a>) {
        let planner = self.planner;
        self.run.planned.add(planner, plan);
        for workload in &plan.workloads {
            self.run.recovery.add_planned(workload, &planner.guards);
            if planner.options.out_of_service {
                let returning = unready_pods_to_await(workload);
                self.run.recovery.await_unready(&workload.workload_ref, returning);
            }
        }
        let mut pods_by_node: FxHashMap<&Str, Vec<(&Pod, &FilterResult)>> = FxHashMap::default();
        for (pod, filter) in &plan.pods {
            pods_by_node.entry(&pod.node).or_default().push((pod, filter));
        }
        for node in &plan.nodes {
            let pods = pods_by_node.remove(&node.metadata.name).unwrap_or_default();
            self.add_node(node, &pods);
        }
        self.start_watches(plan);
    }

    /// Works out which workloads and volumes the node awaits, given all of its pods.
    fn add_node(&mut self, node: &Node, pods: &[(&Pod, &FilterResult)]) {
        let planner = self.planner;
        let mut planned =
            PlannedNode { name: node.metadata.name.clone(), ..PlannedNode::default() };
        let mut volumes_that_stay = BTreeSet::new();
        for &(pod, filter) in pods {
            if matches!(filter, FilterResult::Skip(_)) {
                volumes_that_stay.extend(persistent_volumes(pod, planner.cluster));
                continue;
            }
            planned.volumes.extend(persistent_volumes(pod, planner.cluster));
            let workload = WorkloadRef::of(pod, &planner.cluster.workloads);
            // The pods of a node that is out of service are unready, and are awaited all the same.
            let was_serving = pod.is_ready() || planner.options.out_of_service;
            if was_serving && *filter != FilterResult::Wait {
                planned.awaited.insert(workload.clone());
            }
            planned.workloads.insert(workload);
        }
        if node.spec.unschedulable
            && let Ok(Some(record)) = NodeRecord::on(&node.metadata)
        {
            self.take_over_record(record, &mut planned);
        }

        planned.awaited.retain(|workload| self.is_guarded(workload));
        if planner.guards.awaits_volumes(&node.object()) {
            planned.volumes.retain(|volume| !volumes_that_stay.contains(volume));
        } else {
            planned.volumes.clear();
        }
        self.run.nodes.add(planned);
    }

    /// Awaits what an unfinished drain of the node was waiting for.
    fn take_over_record(&mut self, record: NodeRecord, planned: &mut PlannedNode) {
        planned.volumes.extend(record.volumes);
        for awaited in &record.awaited {
            let Some(workload) = WorkloadRef::recorded(awaited) else { continue };
            let object = workload.workload(&self.planner.cluster.workloads).found();
            self.run.recovery.add_if_unknown(&workload, object);
            self.run.recovery.resume(&workload, awaited);
            planned.awaited.insert(workload);
        }
    }

    /// Whether the workload belongs in the node's record: its replacements are awaited, or its last
    /// replica is held, which other drains must learn of.
    fn is_guarded(&self, workload: &WorkloadRef) -> bool {
        let guards = &self.planner.guards;
        let recovery = self.run.recovery.get(workload);
        guards.awaits_replacements(workload)
            || recovery.is_some_and(|recovery| {
                guards.min_ready(workload, recovery.peak, recovery.quorum) > 0
            })
    }

    fn start_watches(&mut self, plan: &Plan<'a>) {
        self.watch(Watch::CordonedNodes);

        let mut counted: BTreeSet<&WorkloadRef> = BTreeSet::new();
        for workload in &plan.workloads {
            if workload.workload_ref.replica_controller().is_some() || workload.quorum > 0 {
                counted.insert(&workload.workload_ref);
            }
        }
        counted.extend(self.run.nodes.open().flat_map(|(_, node)| &node.awaited));
        counted.retain(|workload| !self.run.cache.is_watching(workload));
        let unwatched: Vec<WorkloadRef> = counted.into_iter().cloned().collect();
        self.watch_replicas(&unwatched);

        let pdbs = plan.simulation.pdbs.iter();
        let pdb_namespaces = pdbs.map(|outcome| &outcome.pdb.metadata.namespace).collect();
        for scope in watches::scopes(pdb_namespaces) {
            self.watch(Watch::Pdbs(scope));
        }
        if self.run.nodes.open().any(|(_, node)| !node.volumes.is_empty()) {
            self.watch(Watch::VolumeAttachments);
        }
    }

    /// Starts to follow the pods of these workloads on all nodes.
    pub(super) fn watch_replicas(&mut self, workloads: &[WorkloadRef]) {
        let known = &self.planner.cluster.workloads;
        for ReplicaWatch { watch, workloads } in watches::replica_watches(workloads, known) {
            self.watch(watch.clone());
            self.run.cache.assign(&watch, workloads);
        }
    }

    /// What the node's record is to say, so that a later run can take over.
    pub(super) fn intent(&self, index: usize) -> Intent {
        let node = &self.run.nodes[index];
        let mut awaited: BTreeSet<&WorkloadRef> = node.awaited.iter().collect();
        // With `--cordon each`, replacements from earlier nodes may have landed here since the check.
        for (_, earlier) in self.run.nodes.open().take_while(|(other, _)| *other < index) {
            if earlier.stage != Stage::Cordoning {
                let workloads = earlier.awaited.iter();
                awaited.extend(workloads.filter(|workload| self.has_pod_on(workload, &node.name)));
            }
        }
        let recovery = &self.run.recovery;
        Intent {
            run: self.run.name.clone(),
            awaited: awaited.into_iter().filter_map(|workload| recovery.record(workload)).collect(),
            volumes: node.volumes.iter().cloned().collect(),
            out_of_service: self.planner.options.out_of_service,
            reason: self.planner.options.reason.clone(),
        }
    }

    fn has_pod_on(&self, workload: &WorkloadRef, node: &Str) -> bool {
        self.run.cache.replicas(workload).iter().any(|replica| {
            let pod = &replica.observed.pod;
            pod.node == *node && pod.is_active()
        })
    }
}

/// The names of the PersistentVolumes that are bound to the pod's claims.
fn persistent_volumes(pod: &Pod, cluster: &Snapshot) -> Vec<Str> {
    let mut volumes = Vec::new();
    for name in pod.spec.claims() {
        if let Ok(Some(claim)) = cluster.claims.get(&pod.namespace, name)
            && !claim.spec.volume_name.is_empty()
        {
            volumes.push(claim.spec.volume_name.clone());
        }
    }
    volumes
}

/// How many of a workload's unready pods on nodes that are out of service will come back elsewhere.
fn unready_pods_to_await(workload: &WorkloadPlan<'_>) -> usize {
    // A StatefulSet replaces a terminating pod once that is gone. Other controllers have done so already.
    let is_stateful_set = workload.workload_ref.is(Controller::StatefulSet);
    let returning = workload.pods.iter().filter(|leaving| {
        let awaits_deletion = is_stateful_set && leaving.pod.deletion.is_some();
        !leaving.pod.is_ready() && (leaving.is_replaced() || awaits_deletion)
    });
    returning.count()
}
