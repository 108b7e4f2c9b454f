//! Keeps an eviction for each pod that must leave a node, as pods come and go.
//!
//! A surge starts a pod's replacement before the pod is evicted. A withdrawn pod is marked not
//! ready, and then settles: it runs on until the proxies have dropped it. The check is the
//! simulation that runs before the drain. A PDB's gate lets one request at a time ask that PDB.

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::Executor;
use super::jobs::{JobPod, is_of_protected_job};
use super::plan_facts::PlanFacts;
use crate::drain::execute::cache::{Cache, Listed};
use crate::drain::execute::evictions::{EvictionState, Observation, PodEviction, Reservation};
use crate::drain::execute::nodes::NodeHealth;
use crate::drain::execute::pdb_gates::GateKey;
use crate::drain::execute::watches::Watch;
use crate::drain::ids;
use crate::drain::plan::{Planner, Surge};
use crate::drain::policy::filters::{FilterResult, SkipReason, classify};
use crate::drain::policy::{self, LeavingPod};
use crate::drain::snapshot::{Controller, Pod, Taint, WorkloadRef};
use crate::k8s::Str;
use crate::report::{Finding, Severity};

impl Executor<'_, '_> {
    fn filter(&self, pod: &Pod) -> FilterResult {
        filter(pod, self.planner, &self.run.planned, &self.run.job_pods, self.now.timestamp)
    }

    /// Whether a drained node must not have this pod.
    pub(super) fn must_leave(&self, pod: &Pod) -> bool {
        !self.run.tolerated_pods.contains(&pod.uid)
            && !matches!(self.filter(pod), FilterResult::Skip(_))
    }

    /// Brings the node's evictions up to date with the watch of its pods.
    pub(super) fn sync_pods(&mut self, node: usize) {
        let arrived = self.pods_without_eviction(node);
        if !arrived.is_empty() {
            for pod in arrived {
                self.on_arrival(node, pod);
            }
            self.order_pods(node);
        }
        self.observe_pods(node);
    }

    /// The pods on the node that must leave, and that the run is not removing yet.
    fn pods_without_eviction(&self, node: usize) -> Vec<Pod> {
        let node = &self.run.nodes[node];
        let mut pods = Vec::new();
        if node.health == NodeHealth::Deleted {
            return pods;
        }
        for observed in self.run.cache.pods_on(&node.name) {
            let eviction = self.run.evictions.get(&observed.pod.uid);
            let is_new = eviction.is_none_or(|eviction| eviction.state == EvictionState::Spared);
            if is_new && self.must_leave(&observed.pod) {
                pods.push(observed.pod.clone());
            }
        }
        pods
    }

    fn observe_pods(&mut self, node: usize) {
        let planner = self.planner;
        let now = self.now;
        let run = &mut self.run;
        let drain = &run.nodes[node];
        let pods_by_uid: FxHashMap<&Str, &Pod> = run
            .cache
            .pods_on(&drain.name)
            .map(|observed| (&observed.pod.uid, &observed.pod))
            .collect();
        let observe = |eviction: &PodEviction| {
            let Some(&pod) = pods_by_uid.get(&eviction.pod.uid) else {
                return Observation { current: None, node: drain.health, is_in_endpoints: false };
            };
            let filter = filter(pod, planner, &run.planned, &run.job_pods, now.timestamp);
            let is_settling = pod.is_withdrawn() && !planner.guards.settle.is_zero();
            Observation {
                current: Some((pod, filter)),
                node: drain.health,
                is_in_endpoints: is_settling && is_in_endpoints(&eviction.pod, planner, &run.cache),
            }
        };
        for event in run.evictions.sync(node, observe, now.instant) {
            self.tell(event);
        }
    }

    /// Takes on a pod that must leave the node, whether or not the plan has seen it.
    fn on_arrival(&mut self, node: usize, pod: Pod) {
        let planner = self.planner;
        let workload = WorkloadRef::of(&pod, &planner.cluster.workloads);
        if self.has_returned(node, &pod, &workload) {
            if !planner.guards.refuses_returning_pods(&workload) {
                self.run.tolerated_pods.insert(pod.uid);
            } else if self.run.nodes[node].is_draining() {
                self.run.findings.push(returned_pod_finding(&pod, &workload));
                self.fail_node(node);
            }
            return;
        }
        self.follow_workload(&pod, &workload);
        let is_replaced = match self.run.planned.pod(&pod.uid) {
            Some(planned) => planned.is_replaced,
            None => pod.controller.is_some(),
        };
        if self.run.planned.pod(&pod.uid).is_none() && is_of_protected_job(planner, &pod) {
            self.read_job(&pod, &workload);
        }

        let filter = self.filter(&pod);
        let gate = self.gate_of(&pod, &workload);
        let mut eviction = PodEviction::new(pod, node, workload, filter, is_replaced, gate);
        eviction.may_settle =
            planner.why_not_settled(&eviction.pod, &self.run.planned.forbidden).is_none();
        eviction.reservation = self.reservation_of(&eviction.pod);
        if planner.options.leaves_to_taint(&eviction.pod) {
            eviction.state = EvictionState::Evicted;
            eviction.is_requested = true;
        }
        self.run.evictions.add(eviction);
    }

    /// Starts what the policy needs in order to decide on the pod: the counts of its workload, the
    /// workload's rule on surges, and the pod's EndpointSlices.
    fn follow_workload(&mut self, pod: &Pod, workload: &WorkloadRef) {
        let Planner { cluster, guards, services, surge_rules, .. } = self.planner;
        self.run.recovery.add_if_unknown(workload, workload.workload(&cluster.workloads).found());
        if workload.replica_controller().is_some() && !self.run.cache.is_watching(workload) {
            self.watch_replicas(std::slice::from_ref(workload));
        }
        let may_surge = self.surges_if_single(workload);
        if may_surge && surge_rules.obstacle(workload, [(pod, &*pod.spec)].into_iter()).is_none() {
            self.run.recovery.allow_surge(workload);
        }
        let needs_endpoints = may_surge || pod.detached().is_some() || !guards.settle.is_zero();
        if needs_endpoints && !services.selecting(pod).is_empty() {
            self.watch(Watch::EndpointSlices(pod.namespace.clone()));
        }
    }

    /// Whether the workload is surged if it comes down to one replica in the course of the drain.
    fn surges_if_single(&self, workload: &WorkloadRef) -> bool {
        let Planner { guards, surge_rules, .. } = self.planner;
        let is_ruled_out = matches!(
            self.run.planned.surge(workload),
            Some(Surge::Unfit(_) | Surge::Blocked(..) | Surge::Possible)
        );
        if is_ruled_out {
            return false;
        }
        // The check has not asked whether a quota has room for the extra pod, so there must be none.
        self.planner.is_surge_asked()
            || (guards.may_surge(workload)
                && surge_rules.suits_unasked_surge(workload)
                && surge_rules.has_no_quota(workload))
    }

    fn reservation_of(&self, pod: &Pod) -> Reservation {
        let may_reserve = self.planner.options.respects_pdbs(pod)
            && !self.run.planned.forbidden.reservation.contains(&pod.namespace);
        match self.planner.pdbs.most_specific(pod) {
            // A run that was killed has left the pod's entry in the PDB.
            Some(pdb) if may_reserve && pdb.lists_as_disrupted(pod) => Reservation::Held,
            Some(_) if may_reserve => Reservation::NotHeld,
            _ => Reservation::Unavailable,
        }
    }

    fn gate_of(&self, pod: &Pod, workload: &WorkloadRef) -> Option<GateKey> {
        if !self.planner.options.respects_pdbs(pod) {
            return None;
        }
        if self.planner.cluster.pdbs.within(&pod.namespace).is_err() {
            return Some(GateKey::Workload(workload.clone()));
        }
        let pdb = self.planner.pdbs.most_specific(pod)?;
        Some(GateKey::Pdb { namespace: pod.namespace.clone(), name: pdb.metadata.name.clone() })
    }

    /// Whether the pod is a replacement that has come back in spite of the cordon. A pod that was only
    /// bound just before the cordon took hold has not, and is evicted like the rest. But if the
    /// replacement of such a late pod arrives too, the cordon does not keep its workload out.
    fn has_returned(&self, node: usize, pod: &Pod, workload: &WorkloadRef) -> bool {
        if self.run.planned.pod(&pod.uid).is_some() || !pod.is_active() {
            return false;
        }
        self.run.evictions.of_workload(workload).any(|earlier| {
            let is_being_replaced =
                earlier.node == node && (earlier.is_requested || earlier.is_surged);
            let planned = self.run.planned.pod(&earlier.pod.uid);
            let ignores_cordon = pod.spec.tolerates(&Taint::CORDON)
                || earlier.arrived_late
                || planned.is_some_and(|planned| planned.returns);
            is_being_replaced && ignores_cordon
        })
    }

    /// Fails a node that is drained already if a replacement from a later node has landed on it.
    pub(super) fn fail_if_pod_returned(&mut self, node: usize) {
        if let Some(finding) = self.find_returned_pod(node) {
            self.run.findings.push(finding);
            self.run.nodes.fail(node);
        }
    }

    fn find_returned_pod(&self, node: usize) -> Option<Finding> {
        let node = &self.run.nodes[node];
        if node.health == NodeHealth::Deleted {
            return None;
        }
        for observed in self.run.cache.pods_on(&node.name) {
            let pod = &observed.pod;
            let is_new = pod.is_active() && self.run.evictions.get(&pod.uid).is_none();
            if !is_new || !self.must_leave(pod) {
                continue;
            }
            let workload = WorkloadRef::of(pod, &self.planner.cluster.workloads);
            if self.planner.guards.refuses_returning_pods(&workload) {
                return Some(returned_pod_finding(pod, &workload));
            }
        }
        None
    }

    /// Gives each of the node's pods its wave, and sorts them into the order of eviction.
    fn order_pods(&mut self, node: usize) {
        let facts = &self.run.planned;
        let mut leaving = Vec::new();
        for eviction in self.run.evictions.on_node(node) {
            let pod = &eviction.pod;
            let planned = facts.pod(&pod.uid);
            let replacement = planned.and_then(|planned| planned.replacement.as_ref());
            let lacks_room = planned.is_some_and(|planned| planned.lacks_room);
            leaving.push(LeavingPod { pod, spec: replacement.unwrap_or(&pod.spec), lacks_room });
        }
        let waves = policy::waves(&leaving, self.planner.cluster, &self.planner.backends);
        self.run.evictions.reorder(node, waves, |eviction| {
            let planned = facts.pod(&eviction.pod.uid);
            let has_replica_elsewhere = planned.is_none_or(|planned| planned.has_replica_elsewhere);
            policy::eviction_order(&eviction.pod, eviction.wave, has_replica_elsewhere)
        });
    }
}

/// What the filters make of the pod now, with two more rules for a pod that the check has not seen.
fn filter(
    pod: &Pod,
    planner: &Planner<'_>,
    planned: &PlanFacts,
    job_pods: &FxHashMap<Str, JobPod>,
    now: Timestamp,
) -> FilterResult {
    let workloads = &planner.cluster.workloads;
    let result = classify(pod, workloads, &planner.guards.filters, now);
    if planned.pod(&pod.uid).is_some() {
        return result;
    }
    // The pod's DaemonSet exists, though it may be too new to be in the snapshot.
    if WorkloadRef::of(pod, workloads).is(Controller::DaemonSet) {
        return FilterResult::Skip(SkipReason::DaemonSet);
    }
    let may_fail_job = matches!(result, FilterResult::Evict(_))
        && is_of_protected_job(planner, pod)
        && job_pods.get(&pod.uid) != Some(&JobPod::Evictable);
    if may_fail_job { FilterResult::Wait } else { result }
}

/// Whether a Service that respects readiness may still be sending requests to the pod.
fn is_in_endpoints(pod: &Pod, planner: &Planner<'_>, cache: &Cache) -> bool {
    let services = planner.services.respecting_readiness(pod);
    services.iter().any(|service| match cache.endpoints(&pod.namespace, &service.metadata.name) {
        Listed::NotYet => true,
        Listed::Unreadable | Listed::Yes(None) => false,
        Listed::Yes(Some(ready)) => ready.contains(&pod.uid),
    })
}

fn returned_pod_finding(pod: &Pod, workload: &WorkloadRef) -> Finding {
    let message = format!("Its pod {} was put on {} in spite of the cordon.", pod.name, pod.node);
    let hint =
        "Remove its toleration of the cordon, or its nodeName. To let a pod that returns stay:";
    Finding::new(ids::POD_RETURNS, Severity::Error, message)
        .on(workload.object())
        .related([pod.object()])
        .hint(hint)
        .offer_allow()
}
