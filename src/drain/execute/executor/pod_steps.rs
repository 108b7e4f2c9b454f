//! Keeps an eviction for each pod that must leave, as pods come and go, and sends what the policy decides.

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::Executor;
use crate::drain::execute::cache::Listed;
use crate::drain::execute::evictions::{EvictionState, Observation, PodEviction, Reservation};
use crate::drain::execute::messages::{Output, PodWrite};
use crate::drain::execute::nodes::NodeHealth;
use crate::drain::execute::pdb_gates::GateKey;
use crate::drain::execute::watches::Watch;
use crate::drain::ids;
use crate::drain::plan::{Planner, Surge, surge};
use crate::drain::policy::filters::{FilterResult, SkipReason, classify};
use crate::drain::policy::{self, Decision, Health, LeavingPod, WaitReason};
use crate::drain::snapshot::record::Detached;
use crate::drain::snapshot::{Controller, KindFields, Pod, Taint, WorkloadRef};
use crate::k8s::Str;
use crate::report::{Finding, Severity};

fn filter(planner: &Planner<'_>, pod: &Pod, is_planned: bool) -> FilterResult {
    let workloads = &planner.cluster.workloads;
    // The DaemonSet of a pod that has just arrived may be newer than the plan, but it exists.
    if !is_planned && WorkloadRef::of(pod, workloads).is(Controller::DaemonSet) {
        return FilterResult::Skip(SkipReason::DaemonSet);
    }
    match classify(pod, workloads, &planner.guards.filters, Timestamp::now()) {
        FilterResult::Evict(_) if !is_planned && may_fail_job(planner, pod) => FilterResult::Wait,
        result => result,
    }
}

/// Whether evicting a pod that the check has not seen may fail its Job for good. The pod may itself be
/// a retry that the Job's status did not count yet, so the Job must be known to spare two.
fn may_fail_job(planner: &Planner<'_>, pod: &Pod) -> bool {
    let workloads = &planner.cluster.workloads;
    let job = WorkloadRef::of(pod, workloads);
    if !job.is(Controller::Job) || !pod.is_active() || !planner.guards.protects_job(&job) {
        return false;
    }
    match job.workload(workloads).found().map(|found| &found.detail) {
        Some(KindFields::Job(retries)) => retries.after_evicting(&[pod, pod]).is_some(),
        _ => true,
    }
}

impl Executor<'_, '_> {
    fn filter(&self, pod: &Pod) -> FilterResult {
        filter(self.planner, pod, self.planned.contains_key(&pod.uid))
    }

    /// Whether a drained node must not hold this pod.
    pub(super) fn must_leave(&self, pod: &Pod) -> bool {
        !self.tolerated.contains(&pod.uid) && !matches!(self.filter(pod), FilterResult::Skip(_))
    }

    pub(super) fn sync_pods(&mut self, node: usize) {
        let it = &self.nodes.all()[node];
        let (health, is_node_deleted) = (it.health, it.health == NodeHealth::Deleted);
        let is_new = |pod: &&Pod| {
            self.evictions.get(&pod.uid).is_none_or(|it| it.state == EvictionState::Spared)
        };
        let arrived = self.cache.pods_on(&it.name).map(|seen| &seen.pod).filter(is_new);
        let arrived: Vec<Pod> =
            arrived.filter(|pod| !is_node_deleted && self.must_leave(pod)).cloned().collect();
        if !arrived.is_empty() {
            arrived.into_iter().for_each(|pod| self.on_arrival(node, pod));
            self.order_pods(node);
        }

        let (planner, planned, cache) = (self.planner, &self.planned, &self.cache);
        let seen: FxHashMap<&Str, _> =
            cache.pods_on(&self.nodes.all()[node].name).map(|it| (&it.pod.uid, it)).collect();
        let observe = |eviction: &PodEviction| {
            let (pod, seen) = (&eviction.pod, seen.get(&eviction.pod.uid).copied());
            let is_in_endpoints = || {
                let services = if seen.is_some_and(|it| it.pod.is_withdrawn()) {
                    planner.services.respecting_readiness(pod)
                } else {
                    Vec::new()
                };
                services.iter().any(|it| match cache.endpoints(&pod.namespace, &it.metadata.name) {
                    Listed::NotYet => true,
                    Listed::Unreadable => false,
                    Listed::Yes(ready) => ready.is_some_and(|ready| ready.contains(&pod.uid)),
                })
            };
            Observation {
                seen: seen.map(|it| (it, filter(planner, &it.pod, planned.contains_key(&pod.uid)))),
                node: health,
                is_in_endpoints: !planner.guards.settle.is_zero() && is_in_endpoints(),
            }
        };
        let events = self.evictions.sync(node, observe, self.now);
        self.outputs.extend(events.into_iter().map(Output::Tell));
    }

    fn on_arrival(&mut self, node: usize, pod: Pod) {
        let Planner { cluster, guards, services, surge_rules, .. } = self.planner;
        let workload = WorkloadRef::of(&pod, &cluster.workloads);
        if self.has_returned(node, &pod, &workload) {
            if !guards.refuses_returning_pods(&workload) {
                self.tolerated.insert(pod.uid);
            } else if self.nodes.all()[node].is_draining() {
                self.findings.push(returned(&pod, &workload));
                self.fail(node);
            }
            return;
        }
        self.recovery.add(&workload, workload.workload(&cluster.workloads).found());
        if workload.replica_controller().is_some() && !self.cache.is_watching(&workload) {
            self.watch_replicas(std::slice::from_ref(&workload));
        }
        let surges = self.surges_if_single(&workload);
        if surges && surge_rules.obstacle(&workload, [(&pod, &*pod.spec)].into_iter()).is_none() {
            self.recovery.allow_surge(&workload);
        }
        let needs_endpoints = surges || pod.detached().is_some() || !guards.settle.is_zero();
        if needs_endpoints && !services.selecting(&pod).is_empty() {
            self.watch(Watch::EndpointSlices(pod.namespace.clone()));
        }
        let is_replaced =
            self.planned.get(&pod.uid).map_or(pod.controller.is_some(), |it| it.is_replaced);
        let (filter, gate) = (self.filter(&pod), self.gate_of(&pod, &workload));
        let mut eviction = PodEviction::new(pod, node, workload, filter, is_replaced, gate);
        eviction.may_settle =
            self.planner.why_not_settled(&eviction.pod, &self.forbidden).is_none();
        eviction.reservation = self.reservation_of(&eviction.pod);
        if self.planner.options.leaves_to_taint(&eviction.pod) {
            (eviction.state, eviction.is_requested) = (EvictionState::Evicted, true);
        }
        self.evictions.add(eviction);
    }

    /// Whether the workload is surged, should it come down to one replica in the course of the drain.
    fn surges_if_single(&self, workload: &WorkloadRef) -> bool {
        let Planner { guards, surge_rules, .. } = self.planner;
        match self.surges.get(workload) {
            Some(Surge::Unfit(_) | Surge::Blocked(..) | Surge::Possible) => false,
            _ if self.planner.is_surge_asked() => true,
            // The check has not asked whether a quota has room for the extra pod.
            _ => {
                guards.may_surge(workload)
                    && surge_rules.suits_unasked_surge(workload)
                    && surge_rules.has_no_quota(workload)
            }
        }
    }

    fn reservation_of(&self, pod: &Pod) -> Reservation {
        let is_writable = self.planner.options.heeds_pdbs(pod)
            && !self.forbidden.reservation.contains(&pod.namespace);
        match self.planner.pdbs.most_specific(pod) {
            // A run that was killed has left the place.
            Some(pdb) if is_writable && pdb.lists_as_disrupted(pod) => Reservation::Held,
            Some(_) if is_writable => Reservation::NotHeld,
            _ => Reservation::Unavailable,
        }
    }

    /// The record with which to detach a pod as it is withdrawn, where that is to be done.
    fn detach_while_settling(&self, eviction: &PodEviction) -> Option<Detached> {
        // Without a reserved place, a PDB counts the pod and its replacement whenever both are ready.
        if !self.replaced_while_settling.contains(&eviction.workload)
            || eviction.settles_unreserved()
        {
            return None;
        }
        let ready = self.recovery.get(&eviction.workload)?.goal(0);
        surge::record_for(&eviction.pod, &self.planner.cluster.workloads, ready.max(1))
    }

    /// A pod that was bound just before the cordon took hold is evicted like the rest.
    fn has_returned(&self, node: usize, pod: &Pod, workload: &WorkloadRef) -> bool {
        let mut evicted = self
            .evictions
            .of(workload)
            .filter(|it| it.node == node && (it.is_requested || it.is_surged));
        let returns = |it: &PodEviction| {
            it.is_late || self.planned.get(&it.pod.uid).is_some_and(|it| it.returns)
        };
        !self.planned.contains_key(&pod.uid)
            && pod.is_active()
            && evicted.any(|earlier| pod.spec.tolerates(&Taint::CORDON) || returns(earlier))
    }

    /// A pod from a later node can land on one that is already drained.
    pub(super) fn check_still_empty(&mut self, node: usize) {
        let (it, Planner { cluster, guards, .. }) = (&self.nodes.all()[node], self.planner);
        let pods = self
            .cache
            .pods_on(&it.name)
            .map(|seen| &seen.pod)
            .filter(|_| it.health != NodeHealth::Deleted);
        let arrived = pods
            .filter(|pod| {
                pod.is_active() && self.evictions.get(&pod.uid).is_none() && self.must_leave(pod)
            })
            .map(|pod| (pod, WorkloadRef::of(pod, &cluster.workloads)))
            .find(|(_, workload)| guards.refuses_returning_pods(workload));
        if let Some(finding) = arrived.map(|(pod, workload)| returned(pod, &workload)) {
            self.findings.push(finding);
            self.nodes.fail(node);
        }
    }

    fn gate_of(&self, pod: &Pod, workload: &WorkloadRef) -> Option<GateKey> {
        if !self.planner.options.heeds_pdbs(pod) {
            return None;
        }
        if self.planner.cluster.pdbs.within(&pod.namespace).is_err() {
            return Some(GateKey::Workload(workload.clone()));
        }
        let pdb = self.planner.pdbs.most_specific(pod)?;
        Some(GateKey::Pdb { namespace: pod.namespace.clone(), name: pdb.metadata.name.clone() })
    }

    fn order_pods(&mut self, node: usize) {
        let planned = &self.planned;
        let leaving = self.evictions.on(node).map(|it| {
            let planned = planned.get(&it.pod.uid);
            let spec = planned.and_then(|it| it.replacement.as_ref()).unwrap_or(&it.pod.spec);
            LeavingPod { pod: &it.pod, spec, lacks_room: planned.is_some_and(|it| it.lacks_room) }
        });
        let waves = policy::waves(
            &leaving.collect::<Vec<_>>(),
            self.planner.cluster,
            &self.planner.backends,
        );
        self.evictions.reorder(node, waves, |it| {
            let elsewhere = planned.get(&it.pod.uid).is_none_or(|it| it.has_replica_elsewhere);
            policy::eviction_order(&it.pod, it.wave, elsewhere)
        });
    }

    pub(super) fn move_pods(&mut self, nodes: &[usize]) {
        if nodes.is_empty() {
            return;
        }
        let (mut state, evictions) = self.state().drain_state(nodes);
        let steps = policy::next_steps(&mut state, &self.planner.guards).into_iter();
        let steps: Vec<_> = steps
            .map(|(id, step)| (evictions[id].pod.uid.clone(), evictions[id].node, step))
            .collect();
        for (uid, node, step) in steps {
            match step {
                _ if !self.nodes.all()[node].is_draining() => {}
                Decision::Wait(reason) => self.evictions.set_wait(&uid, Some(reason)),
                Decision::Blocked(blocker) => {
                    self.evictions.block(&uid, blocker);
                    if !self.is_best_effort() {
                        self.fail(node);
                    }
                }
                _ if !self.evictions.may_write(self.now) => self.evictions.set_wait(&uid, None),
                step => self.write(&uid, step),
            }
        }
    }

    fn write(&mut self, uid: &Str, step: Decision) {
        let Some(eviction) = self.evictions.get(uid) else { return };
        let (pod, workload) = (eviction.pod.clone(), eviction.workload.clone());
        let counts = self.state().counts(&workload);
        let write = match step {
            Decision::Detach => match surge::record_for(
                &pod,
                &self.planner.cluster.workloads,
                counts.ready_replicas.max(1),
            ) {
                Some(record) => PodWrite::Detach(record),
                // A surge never turns into a plain eviction.
                None => return self.evictions.set_wait(uid, Some(WaitReason::Surge)),
            },
            Decision::Withdraw => {
                PodWrite::Withdraw(eviction.withdrawal(self.detach_while_settling(eviction)))
            }
            _ => PodWrite::Evict(eviction.removal(self.planner.guards.settle)),
        };
        if eviction.health == Health::Ready && self.planner.guards.awaits_replacements(&workload) {
            self.nodes.await_workload(eviction.node, &workload);
        }
        if eviction.health == Health::Ready
            && !eviction.may_be_going()
            && eviction.refusal.is_none()
        {
            self.recovery.on_removal(&workload, counts.kept + counts.lost);
        }
        if eviction.is_replaced
            && policy::is_starting(&pod, Timestamp::now())
            && eviction.health != Health::Ready
        {
            self.recovery
                .on_removal_of_starting(&workload, counts.ready_replicas + counts.starting.max(1));
        }
        let event = self.evictions.request(uid, &write, eviction.pdb_in(&self.cache));
        self.outputs.extend(event.map(Output::Tell));
        self.outputs.push(Output::Write(pod.into(), write));
    }
}

fn returned(pod: &Pod, workload: &WorkloadRef) -> Finding {
    let message = format!("Its pod {} was put on {} in spite of the cordon.", pod.name, pod.node);
    Finding::new(ids::POD_RETURNS, Severity::Error, message)
        .on(workload.object())
        .related([pod.object()])
        .hint(
            "Remove its toleration of the cordon, or its nodeName. To let a pod that returns stay:",
        )
        .offer_allow()
}
